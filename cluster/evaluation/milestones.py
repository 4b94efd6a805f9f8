"""Policies that are kept at round numbers of steps, so that the curves of runs line up."""

import itertools
import logging
from collections import deque
from collections.abc import Iterable
from copy import deepcopy

from rondel.algos.training.learner import Learner, State
from rondel.cluster.config.settings import RunSettings

from .judge import Purpose
from .schedule import REST

log = logging.getLogger("rondel")

ROUND_NUMBERS = 1000, 1500, 2000, 3000, 4000, 5000, 6000, 8000  # and ten times each, and so on
MOST_WAITING_BYTES = 2**30


class Milestones:
    """Beside the learner. Without `eval_every`, a run with a goal needs none."""

    def __init__(self, settings: RunSettings, learner: Learner) -> None:
        self._every, self._learner = settings.eval_every, learner
        self._wanted = bool(self._every) or settings.stop_return is None
        self._next = self._around(learner.counters.env_steps)[1]
        self._kept: list[State] = []

    def check(self) -> None:
        """Call after each push. If one passes several milestones, only the last is kept."""
        if self._wanted and (steps := self._learner.counters.env_steps) >= self._next:
            passed, self._next = self._around(steps)
            self._kept.append(self._learner.policy() | {"env_steps": passed})

    def take(self) -> list[State]:
        kept, self._kept = self._kept, []
        return kept

    def _around(self, steps: int) -> tuple[int, int]:
        """The last milestone up to `steps`, and the one after it."""
        if self._every:
            return steps - steps % self._every, steps - steps % self._every + self._every
        numbers = (number * 10**power for power in itertools.count() for number in ROUND_NUMBERS)
        return next(
            pair for pair in itertools.pairwise(itertools.chain([0], numbers)) if pair[1] > steps
        )


class Backlog:
    """The milestones that wait for an evaluation.

    Those that the user asked for all get one. The others are skipped while they have taken more
    than `allowance` and a small share of the time so far. Time may be in any unit.
    """

    def __init__(self, settings: RunSettings, allowance: float) -> None:
        self.asked_for = bool(settings.eval_every)
        self._credit = allowance
        self._waiting: deque[State] = deque()
        self._warned = False

    def add(self, policies: Iterable[State]) -> None:
        waiting = self._waiting
        waiting.extend(map(deepcopy, policies))  # a view would pin its report in Ray's store
        while len(waiting) > 1 and len(waiting) * waiting[0]["weights"].nbytes > MOST_WAITING_BYTES:
            waiting.popleft()
            if self.asked_for and not self._warned:
                log.warning("evaluation is far behind, and skips some steps; raise eval_every")
                self._warned = True

    def rewind(self, env_steps: int) -> None:
        self._waiting = deque(one for one in self._waiting if one["env_steps"] <= env_steps)

    def next(self, now: float) -> tuple[State, Purpose] | None:
        if not self.asked_for and self._credit + now / REST < 0:
            self._waiting.clear()
        purpose = Purpose.REGULAR if self.asked_for else Purpose.CURVE
        return (self._waiting.popleft(), purpose) if self._waiting else None

    def charge(self, took: float) -> None:
        self._credit -= took

    def clear(self) -> None:
        self._waiting.clear()
