"""Turns an engine's events into the run folder's curves, checkpoints and summary."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from rondel.algos.core.errors import RondelError
from rondel.algos.env_io.info import missing_key
from rondel.algos.training.learner import State, policy_of
from rondel.algos.training.metrics import Metrics, info_tag
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.reports import Clip, Evaluation, Event, Reached, Report
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.folder import RunFolder

from .curves import Curves

log = logging.getLogger("rondel")

MOST_NON_FINITE = 100  # in a row
MOST_WORKER_CURVES = 32
KEY_PATIENCE_SECONDS = 10  # before the user hears of an info key that no game has had


@dataclass
class Progress:
    """The latest of everything, for a display."""

    env_steps: int = 0
    updates: int = 0
    seconds: float = 0.0
    best: float | None = None
    evaluated_steps: int = 0  # behind the weights of the latest evaluation
    reached_at: int | None = None  # the steps behind the policy that reached the goal
    policy: State = field(default_factory=dict)
    scalars: dict[str, float] = field(default_factory=dict)  # by TensorBoard tag


class Recorder:
    def __init__(
        self,
        folder: RunFolder,
        settings: RunSettings,
        checkpoint: Checkpoint,
        launched: float,
        watch: Callable[[Progress], object] | None,
    ) -> None:
        from .tensorboard import (
            EventLog,  # slow to import, and the forkserver should not wait for that
        )

        self._folder, self._settings, self._checkpoint = folder, settings, checkpoint
        self._history = history = checkpoint.history
        self._launched, self._watch = launched - history.wall_seconds, watch
        self._earlier = replace(history)
        if checkpoint.state and not checkpoint.tables:
            folder.set_users_tables_aside()
        self._curves = Curves(checkpoint, folder.path)
        self._events = EventLog(folder.path)
        # Also for a new run, because TensorBoard ignores the first such mark that it reads.
        self._events.rewind(checkpoint.state.get("env_steps", 0))
        self._events.describe(checkpoint.config)
        self._progress = Progress(
            checkpoint.state.get("env_steps", 0), best=history.best_eval_return
        )
        self._non_finite = checkpoint.state.get("non_finite", 0)  # as of the latest update
        self._counters = checkpoint.state
        self._speedometer = Speedometer()
        self._saved = float("-inf")
        self._unseen_keys = set(settings.info_keys)
        self.finished = self.reached = self.stopped = False

    def take(self, event: Event) -> None:
        if isinstance(event, Report):
            self._report(event)
        elif isinstance(event, Evaluation):
            self._evaluation(event)
        elif isinstance(event, Reached):
            self.finished = True
        elif isinstance(event, Clip):
            self._events.gif(event.env_steps, "eval/clip", event.gif)
        else:
            self._events.rewind(event.env_steps)
            self._curves.rewind(event.env_steps)

    def show(self) -> None:
        """Call the watcher, whose true result stops the run."""
        if self._watch and self._watch(self._progress) and not self.finished:
            self.finished = self.stopped = True

    def save(self, status: str, error: str | None = None) -> dict[str, Any]:
        """Write a checkpoint and the summary, and return the latter."""
        history, state = self._history, self._checkpoint.state
        self._saved = time.monotonic()
        history.wall_seconds = self._saved - self._launched
        steps, seconds = state.get("env_steps", 0), history.warmup_seconds + history.train_seconds
        summary = {
            "status": status,
            "env_steps": steps,
            "updates": state.get("updates", 0),
            "train_seconds": history.train_seconds,
            "wall_seconds": history.wall_seconds,
            "steps_per_second": steps / seconds if seconds else 0.0,
            "best_eval_return": history.best_eval_return,
            "last_eval_return": history.last_eval_return,
            "restarts": history.restarts,
        } | ({"error": error} if error else {})
        summary |= {"eval_games_cut": True} if history.eval_games_cut else {}
        summary |= {"last_eval_info": history.last_eval_info} if history.last_eval_info else {}
        if state:
            self._folder.save(self._checkpoint, self._settings.keep_checkpoints)
            self._folder.write_tables(self._checkpoint.tables)
        self._folder.write_summary(summary)
        return summary

    def close(self, summary: dict[str, Any]) -> None:
        if self._progress.evaluated_steps:
            self._warn_of_unseen_keys()
        scores = ("best_eval_return", "last_eval_return", "steps_per_second")
        final = {f"final/{key}": summary[key] for key in scores if summary[key] is not None}
        self._events.scalars(summary["env_steps"], final)
        self._events.close()

    def _report(self, report: Report) -> None:
        before, self._counters = self._counters, report.counters
        if report.state:
            self._checkpoint.state, self._progress.policy = report.state, policy_of(report.state)
            self._history.train_seconds = self._earlier.train_seconds + report.seconds
        self.finished |= report.finished
        self._check_finite(before, report)
        now, progress = time.monotonic(), self._progress
        if report.metrics.steps:
            self._log(report, self._speedometer.read(report.metrics, now))
            lead = max(self._speedometer.seconds - report.seconds, 0)
            self._history.warmup_seconds = self._earlier.warmup_seconds + lead
        progress.scalars["cluster/workers"] = report.workers
        progress.env_steps, progress.updates = (
            report.counters[k] for k in ("env_steps", "updates")
        )
        progress.seconds = report.seconds
        self.show()
        if report.state and now - self._saved >= self._settings.checkpoint_seconds:
            self.save("running")

    def _log(self, report: Report, speeds: dict[int, float]) -> None:
        state, metrics = report.counters, report.metrics
        scalars = metrics.means() | {
            "cluster/workers": report.workers,
            "cluster/dropped_gradients": state["stale"] + state["non_finite"] + state["repeated"],
            "cluster/server_busy": report.busy,
            "cluster/rollouts_per_push": report.repeats,
            "cluster/restarts": self._history.restarts,
            "train/n_updates": state["updates"],
            "time/fps": sum(speeds.values()),
        }
        self._curves.add_report(state["env_steps"], time.monotonic() - self._launched, scalars)
        for slot in metrics.steps:
            if slot < MOST_WORKER_CURVES:
                scalars[f"workers/{slot:02}_fps"] = speeds[slot]
        self._events.scalars(state["env_steps"], scalars)
        if metrics.staleness:
            self._events.histogram(
                state["env_steps"], "cluster/staleness_counts", metrics.staleness
            )
        self._progress.scalars |= scalars

    def _check_finite(self, before: dict[str, Any], report: Report) -> None:
        state = report.counters
        if state["non_finite"] and not before.get("non_finite"):
            log.warning("a gradient was NaN or infinite, and was dropped")
        if state["updates"] > before.get("updates", 0):
            self._non_finite = state["non_finite"]
        dropped = state["non_finite"] - self._non_finite
        if dropped > MOST_NON_FINITE or (dropped and report.finished and not state["updates"]):
            raise RondelError(
                f"the last {dropped} gradients were all NaN or infinite; "
                "check the size of the env's rewards, lr, and your network"
            )

    def _evaluation(self, evaluation: Evaluation) -> None:
        history, score = self._history, evaluation.score
        history.last_eval_return = score.mean_return
        if evaluation.retest and self._is_best(evaluation):
            self._checkpoint.best = evaluation.policy
            history.best_selection_return = score.mean_return
            history.best_eval_return = self._progress.best = evaluation.retest.mean_return
        if evaluation.reached and not self.reached:
            self.reached, self._progress.reached_at = True, evaluation.policy["env_steps"]
        history.eval_games_cut |= bool(
            score.cut_episodes or (evaluation.retest or score).cut_episodes
        )
        scalars = {"eval/mean_reward": score.mean_return, "eval/mean_ep_length": score.mean_length}
        scalars |= {"eval/cut_episodes": score.cut_episodes} if history.eval_games_cut else {}
        history.last_eval_info = score.info
        scalars |= {info_tag(key, evaluation=True): mean for key, mean in score.info.items()}
        self._unseen_keys -= score.info.keys()
        if self._progress.seconds > KEY_PATIENCE_SECONDS:
            self._warn_of_unseen_keys()
        steps = self._progress.evaluated_steps = evaluation.policy["env_steps"]
        self._events.scalars(steps, scalars)
        self._curves.add_evaluation(steps, time.monotonic() - self._launched, scalars, score.games)
        self._progress.scalars |= scalars

    def _warn_of_unseen_keys(self) -> None:
        while self._unseen_keys:
            log.warning(missing_key(self._unseen_keys.pop()))

    def _is_best(self, evaluation: Evaluation) -> bool:
        """The highest score wins, until a policy reaches the goal.

        That one has proved itself on many games, so it beats this invocation's earlier scores.
        It must still beat the best from before a resume, which may have had a higher goal.
        """
        rival = self._earlier if evaluation.reached else self._history
        if rival.best_eval_return is None or rival.best_selection_return is None:
            return not self.reached
        return not self.reached and evaluation.score.mean_return >= rival.best_selection_return


class Speedometer:
    """Workers time themselves, because a rollout may last for many reports, or a run for one."""

    def __init__(self) -> None:
        self._latest: dict[int, tuple[float, float]] = {}  # by slot: a speed, and until when
        self._played: dict[int, float] = defaultdict(float)

    @property
    def seconds(self) -> float:
        """For how long the earliest worker has played."""
        return max(self._played.values(), default=0.0)

    def read(self, metrics: Metrics, now: float) -> dict[int, float]:
        """By slot. A worker keeps its speed between pushes, until the next is twice as late."""
        for slot, seconds in metrics.seconds.items():
            self._latest[slot] = metrics.steps[slot] / seconds, now + 2 * seconds
            self._played[slot] += seconds
        return {slot: speed for slot, (speed, until) in self._latest.items() if now <= until}
