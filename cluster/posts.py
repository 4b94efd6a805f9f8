"""A post is a job that must stay filled: when its actor fails, a new one takes over."""

import logging
import time
from functools import cache
from typing import Any

import ray
from ray.exceptions import RayError

from ..algos.core.messages import Seat
from .actors import Brief
from .checkpoint import History
from .failures import Strikes, describe

log = logging.getLogger("rondel")

LEAST_SETUP_SECONDS = 120.0


@cache
def _remote(kind: type) -> Any:
    return ray.remote(kind)


def spawn(kind: type, **options: Any) -> Any:
    """Ray never restarts our actors or repeats a call, and keeps no record of each call."""
    return (
        _remote(kind)
        .options(max_restarts=0, max_task_retries=0, enable_task_events=False, **options)
        .remote()
    )


def this_node() -> dict[str, Any]:
    """Options that put an actor beside the driver, where it takes up none of Ray's CPUs."""
    node = ray.get_runtime_context().get_node_id()
    return {
        "num_cpus": 0,
        "scheduling_strategy": "DEFAULT",
        "label_selector": {"ray.io/node-id": node},
    }


class Post:
    """Its actor waits for room, is set up, and is then idle or busy with one call."""

    pending: Any
    node: str | None
    ready: bool
    _first_called: float

    def __init__(
        self, kind: type, slot: int, options: dict[str, Any], brief: Brief, history: History
    ) -> None:
        self._kind, self._slot, self._options = kind, slot, options
        self._brief, self._history = brief, history
        self._strikes = Strikes()
        self._hire()

    @property
    def idle(self) -> bool:
        return self.ready and self.pending is None

    def call(self, method: str, *arguments: Any) -> None:
        self.pending = getattr(self.actor, method).remote(*arguments)
        self.heard = self.called = time.monotonic()
        self._first_called = self._first_called or self.called

    def collect(self) -> Any:
        """Take the answer that has come. Returns that of a `call`; raises if the actor failed."""
        reference, self.pending = self.pending, None
        answer = ray.get(reference)
        self.heard = time.monotonic()
        if self.node is None:
            self.node = answer
            self.pending = self.actor.setup.remote(self._brief, self.seat)
        elif not self.ready:
            self.ready = True
        else:
            return answer
        return None

    def overdue(self, timeout: float) -> bool:
        allowed = timeout if self.ready else max(timeout, LEAST_SETUP_SECONDS)
        placed_and_busy = self.node is not None and self.pending is not None
        return placed_and_busy and time.monotonic() - self.heard > allowed

    def replace(self, cause: RayError | str, got_going: bool) -> None:
        """Raises `RondelError` instead if this post's actors keep failing at once."""
        name = f"worker {self._slot}" if self._slot >= 0 else "the evaluator"
        what = f"{name} on {self.node or 'a node'} "
        what += cause if isinstance(cause, str) else describe(cause)
        ray.kill(self.actor)
        if "lost with its node" not in what:
            worked = self.heard - (self._first_called or self.heard)
            self._strikes.add(worked if got_going else 0, what)
        log.warning(f"{what}; replacing it")
        self._history.restarts += 1
        self._hire()

    def _hire(self) -> None:
        self.seat = Seat(self._slot, self._history.lives)
        self._history.lives += 1
        self.actor = spawn(self._kind, **self._options)
        self.pending = self.actor.locate.remote()
        self.node = None
        self.ready, self.steps = False, 0
        self.heard = self.called = time.monotonic()
        self._first_called = 0.0
