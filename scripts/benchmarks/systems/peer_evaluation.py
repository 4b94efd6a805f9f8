"""Scores any library's policy with Rondel's own evaluator, off the clock."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from rondel.algos.env_io.make import Environment
from rondel.algos.policy.evaluation import EpisodeRunner, answered, trial
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation.schedule import Schedule
from rondel.cluster.metrics.tensorboard import EventLog

LEAST_GAP = 0.25  # seconds between evaluations

Greedy = Callable[[np.ndarray, bool], Any]  # takes rows, and whether they begin their episodes


def curve_schedule(curve_games: int | None) -> Schedule:
    """Games of a public task are slow to play, so there the gaps are longer."""
    return (
        Schedule(1.0, 0.1, due_at=1.0)
        if curve_games
        else Schedule(LEAST_GAP, 0.05, due_at=LEAST_GAP)
    )


class PeerEvaluation:
    """The goal is reached by Rondel's stopping rule, or by the plain mean of `curve_games`."""

    def __init__(
        self,
        folder: Path,
        launched: float,
        environment: Environment,
        seed: int,
        seconds: float,
        goal: float,
        curve_games: int | None = None,
    ) -> None:
        self._launched, self._seconds, self._goal = launched, seconds, goal
        self._curve_games = curve_games
        folder.mkdir(parents=True)
        self._events = EventLog(folder)
        began = time.time()
        self._runner = EpisodeRunner(environment, most_envs=curve_games)
        self._launched += time.time() - began
        self._seeds = np.random.SeedSequence(seed)
        self._schedule = curve_schedule(curve_games)
        self._start: tuple[float, int, int] | None = None
        self.result: dict[str, Any] = {"curve": [], "solved": None}

    def goes_on(self, steps: int, updates: int, greedy: Greedy) -> bool:
        """Call this often. Rates count from the first call that follows an update."""
        if not updates:
            return True
        now = time.time() - self._launched
        self._start = first, first_steps, first_updates = self._start or (now, steps, updates)
        late = now - first >= self._seconds
        if not (late or self._schedule.due(now - first)):
            return True
        self.result |= {
            "first_update": first,
            "train_seconds": now - first,
            "env_steps": steps - first_steps,
            "updates": updates - first_updates,
        }
        mean, reached = self._score(greedy)
        self.result["curve"].append(point := [now, steps, mean])
        self.result["solved"] = point if reached else None
        rate = (steps - first_steps) / (now - first)
        self._events.scalars(steps, {"eval/mean_reward": mean, "time/fps": rate})
        self._schedule.done(now - first)
        self._launched = time.time() - now
        return not (reached or late)

    def _score(self, greedy: Greedy) -> tuple[float, bool]:
        actions = self._runner.batch.spaces.actions

        def choose(rows: np.ndarray, state: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
            chosen = np.asarray(greedy(rows, state is None)).reshape(len(rows), -1)
            if actions.reals:  # Rondel's rows of actions run from -1 to 1
                low, high = actions.reals.space.low, actions.reals.space.high
                chosen = (2 * chosen - low - high) / (high - low)
            return chosen, np.empty((len(rows), 0))

        if self._curve_games:
            mean = self._runner.score(choose, self._curve_games, self._seeds).mean_return
            return mean, mean >= self._goal
        score, reached = answered(
            trial(RunSettings.eval_episodes, self._goal, stop_early=False),
            lambda count: self._runner.play(choose, count, self._seeds),
        )
        return score.mean_return, reached
