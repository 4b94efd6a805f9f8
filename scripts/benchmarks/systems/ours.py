"""Rondel in a benchmark: an ordinary run, whose own evaluations share its cores."""

import time
from pathlib import Path
from typing import Any

import numpy as np

from rondel.algos.env_io.make import Environment
from rondel.algos.policy.evaluation import CONFIRMING_EPISODES, EpisodeRunner, Score
from rondel.algos.training.learner import State, snapshot_of
from rondel.cluster.config.resolve import resolve
from rondel.cluster.evaluation.trained import Trained
from rondel.cluster.metrics.recorder import Progress
from rondel.cluster.run import RunOptions, train

LATE_GAP_SHARE = 0.35  # of the time so far, between the points of a curve once its race is over


def play(
    folder: Path,
    launched: float,
    preset: str | None = None,
    curve_games: int | None = None,
    last_games: int = 0,
    race: float | None = None,
    curve_env: str | None = None,
    until: float | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """As for a peer, a score is dated to when its weights were taken.

    The scores are the run's own. With `curve_games`, the policies are kept and scored afterwards,
    in `curve_env` if that is given. The run ends when a score, unconfirmed, reaches `until`.
    """
    curve: list[list[float]] = []
    result: dict[str, Any] = {"curve": curve, "solved": None}
    steps, times, policies, watched = [], [], [], list[Progress]()

    def watch(progress: Progress) -> bool:
        steps.append(progress.env_steps)
        times.append(time.time() - launched)
        if progress.seconds:
            result.setdefault("first_update", times[-1] - progress.seconds)
        if curve_games and progress.seconds and steps[-2:-1] != steps[-1:]:
            policies.append((times[-1], progress.policy))
        if (judged := progress.evaluated_steps) and (not curve or curve[-1][1] != judged):
            when = float(np.interp(judged, steps, times))
            curve.append([when, judged, progress.scalars["eval/mean_reward"]])
            if until is not None and curve[-1][2] >= until:
                result["solved"] = result["solved"] or curve[-1]
        watched[:] = [progress]
        return bool(result["solved"])

    summary = train(resolve(settings, preset=preset), folder, RunOptions(watch=watch)).summary
    if reached := watched[0].reached_at:
        result["solved"] = [
            float(np.interp(reached, steps, times)),
            reached,
            settings["stop_return"],
        ]
    result["ended"] = time.time() - launched
    if curve_games:
        confirmed = result["solved"]
        result |= _score_afterwards(folder, policies, curve_games, last_games, race, curve_env)
        result["deserved"] = min(filter(None, (result["deserved"], confirmed)), default=None)
    return summary | result


def _score_afterwards(
    folder: Path,
    policies: list[tuple[float, State]],
    curve_games: int,
    last_games: int,
    race: float | None,
    env: str | None,
) -> dict[str, Any]:
    """The curve; then the last policy and the curve's best one, on `last_games` further games.

    With `env`, `deserved` is the first point of the curve that passes the full rule for `race`.
    """
    from .peer_evaluation import curve_schedule  # slow to import, and the launch is timed

    trained = Trained(folder, last=True)
    runner = EpisodeRunner(Environment(env) if env else trained.environment())
    seeds = np.random.SeedSequence(trained.config.run.seed)

    def score(policy: State, games: int) -> Score:
        trained.policy.load(snapshot_of(policy))
        return runner.score(trained.policy.choose, games, seeds)

    schedule = curve_schedule(None if env else curve_games)  # finer where the run's env was slow
    (first, _), (end, last) = policies[0], policies[-1]
    curve, scored, solved, deserved = [], [], None, None
    for when, policy in policies[:-1]:
        if schedule.due(when - first):
            point = score(policy, max(curve_games, last_games // 5))
            curve.append([when, policy["env_steps"], point.mean_return])
            scored.append(policy)
            if race is not None and point.mean_return >= race:
                solved = solved or curve[-1]
                if env and not deserved and point.promises(race):
                    sure = score(policy, CONFIRMING_EPISODES).surely_reaches(race)
                    deserved = curve[-1] if sure else None
            if race is None or (deserved if env else solved):
                schedule.share = LATE_GAP_SHARE
            schedule.done(when - first)
    final = best = score(last, last_games).mean_return
    if curve and max(returns := [point[2] for point in curve]) > final:
        best = max(final, score(scored[int(np.argmax(returns))], last_games).mean_return)
    curve.append([end, last["env_steps"], final])
    if race is not None and final >= race:
        solved = solved or curve[-1]
    return {"curve": curve, "solved": solved, "deserved": deserved, "last": final, "best": best}
