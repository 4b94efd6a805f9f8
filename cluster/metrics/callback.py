"""What a user's callback is told during a run."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

from rondel.algos.policy.policy import Policy
from rondel.algos.training.learner import State, snapshot_of
from rondel.algos.training.task import Task

from .recorder import Progress


@dataclass(frozen=True)
class Report:
    """It does not change after the call, so it can be kept."""

    location: str  # of the run folder
    env_steps: int
    updates: int
    seconds: float  # of training, in this call of `train` or `resume`
    scalars: dict[str, float]  # the latest value of each TensorBoard tag
    _task: Task = field(repr=False)
    _weights: State = field(repr=False)

    @cached_property
    def policy(self) -> Policy:
        """The current one, as `load_policy` would give it."""
        policy = Policy(self._task.algorithm, self._task.spaces, self._task.seed)
        policy.load(snapshot_of(self._weights))
        return policy


Callback = Callable[[Report], object]


def watcher(callback: Callback, task: Task, location: str) -> Callable[[Progress], object]:
    """Calls `callback` whenever there is news, from the first steps on."""
    told: dict[str, float] = {}

    def watch(progress: Progress) -> object:
        if "time/fps" not in progress.scalars or progress.scalars == told:
            return False
        told.update(progress.scalars)
        counts = progress.env_steps, progress.updates, progress.seconds
        return callback(Report(location, *counts, dict(told), task, progress.policy))

    return watch
