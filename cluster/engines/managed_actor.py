"""The driver's record of a worker or an evaluator, which outlasts the actor's failures."""

import logging
import time
from typing import Any

import ray

from rondel.algos.training.messages import WorkerId
from rondel.cluster.actors.base import ActorSetup
from rondel.cluster.runtime.session import CROWD
from rondel.cluster.storage.checkpoint import History

from .failures import Failure, FailureLog
from .placement import Placement, spawn

log = logging.getLogger("rondel")

LEAST_SETUP_SECONDS = 120.0  # imports, compilation and making an env can be slow


class ManagedActor:
    """Holds one Ray actor at a time, and has at most one call to it in flight.

    After `start` the actor waits for Ray to place it, runs its `setup`, and is then ready for
    `call`. After `fail` there is no actor until the next `start`.
    """

    def __init__(self, actor_class: type, slot: int, setup: ActorSetup, history: History) -> None:
        self._class, self._slot, self._setup, self._history = actor_class, slot, setup, history
        self._failures = FailureLog()
        self._clear()

    def _clear(self) -> None:
        self.handle: Any = None
        self.pending: Any = None  # the reference to the call in flight
        self.node_id: str | None = None
        self.node_ip: str | None = None  # known once the actor's process runs
        self._cores = 1  # of its node
        self.ready = False  # whether `setup` has returned
        self.env_steps = 0
        self.called_at = self.progressed_at = time.monotonic()
        self._first_called_at: float | None = None

    @property
    def idle(self) -> bool:
        return self.ready and self.pending is None

    @property
    def unplaced(self) -> bool:
        return self.handle is not None and self.node_ip is None

    def start(self, placement: Placement) -> None:
        """Each actor gets a new instance number, and with it new random streams."""
        self.worker_id = WorkerId(self._slot, self._history.instances)
        self._history.instances += 1
        self.handle, self.node_id = spawn(self._class, **placement.options), placement.node_id
        self.pending = self.handle.locate.remote()
        self.called_at = self.progressed_at = time.monotonic()

    def call(self, method: str, *arguments: Any) -> None:
        self.pending = getattr(self.handle, method).remote(*arguments)
        self.called_at = self.progressed_at = time.monotonic()
        self._first_called_at = self._first_called_at or self.called_at

    def collect(self) -> Any:
        """Take the finished call's result, or None during start-up. Raises if the call failed."""
        reference, self.pending = self.pending, None
        result = ray.get(reference)
        self.progressed_at = time.monotonic()
        if self.node_ip is None:
            self.node_id, self.node_ip, self._cores = result
            self.pending = self.handle.setup.remote(self._setup, self.worker_id)
        elif not self.ready:
            self.ready = True
        else:
            return result
        return None

    def hung(self, timeout: float, on_its_node: int) -> bool:
        """Whether a call has shown no progress for too long. Waiting for room does not count.

        Set-up and a worker's first steps keep a core busy, so they get longer where the actors
        `on_its_node` crowd the cores.
        """
        crowding = max(on_its_node / (CROWD * self._cores), 1)
        if not self.ready:
            timeout = max(timeout, LEAST_SETUP_SECONDS * crowding)
        elif self._slot >= 0 and not self.env_steps:
            timeout *= crowding
        busy = self.node_ip is not None and self.pending is not None
        return busy and time.monotonic() - self.progressed_at > timeout

    def fail(self, failure: Failure, least_steps: int) -> None:
        """End the actor and log why. Raises `RondelError` after too many early failures.

        An actor that took fewer than `least_steps` failed early, however long it ran.
        """
        name = f"worker {self._slot}" if self._slot >= 0 else "the evaluator"
        name += f" on {self.node_ip or 'a node'}"
        worked = self.progressed_at - (self._first_called_at or self.progressed_at)
        worked = worked if self.env_steps >= least_steps else 0
        self.kill()
        log.warning(self._failures.add(name, failure, worked, "replacing it"))
        self._history.restarts += 1

    def kill(self) -> None:
        if self.handle is not None:
            ray.kill(self.handle)
        self._clear()
