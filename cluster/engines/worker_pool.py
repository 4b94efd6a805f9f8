"""Keeps a run supplied with workers: as many as were asked for, or else as many as fit."""

import logging
import time
from collections.abc import Iterator

import ray

from rondel.cluster.actors.base import ActorSetup
from rondel.cluster.actors.worker import Worker
from rondel.cluster.storage.checkpoint import History

from .managed_actor import ManagedActor
from .placement import any_node, free_places, reserved_cpus

log = logging.getLogger("rondel")

SCAN_SECONDS = 1.0
QUIET_SECONDS = 10.0  # how long workers may wait for room before the user is told


class WorkerPool:
    """Only a pool of a given `size` makes an autoscaling cluster grow."""

    def __init__(self, size: int | None, gpus: float, setup: ActorSetup, history: History) -> None:
        self._size, self._gpus = size or reserved_cpus(), gpus
        self._setup, self._history = setup, history
        self._workers: list[ManagedActor] = []
        self._scanned_at, self._had_worker_at = -SCAN_SECONDS, time.monotonic()
        self._warned = False  # since workers last had room
        for _ in range(self._size):
            self._add_slot()
        self.fill()

    def __iter__(self) -> Iterator[ManagedActor]:
        """The workers that have an actor."""
        return (worker for worker in self._workers if worker.handle is not None)

    def expected(self) -> int:
        """How many workers are likely to get a place."""
        return min(int(ray.cluster_resources().get("CPU", 0)), len([*self]))

    def fill(self) -> None:
        """Start actors in place of those that failed, and without a size, wherever one fits."""
        vacant = [worker for worker in self._workers if worker.handle is None]
        if self._size:
            for worker in vacant:
                worker.start(any_node(self._gpus))
        elif time.monotonic() - self._scanned_at > SCAN_SECONDS:
            self._scanned_at = time.monotonic()
            starting_on = [worker.node_id for worker in self if worker.unplaced]
            for place in free_places(self._gpus, starting_on):
                (vacant.pop(0) if vacant else self._add_slot()).start(place)
        if not self._setup.session.own:
            self._warn_of_waiting()

    def _add_slot(self) -> ManagedActor:
        self._workers.append(ManagedActor(Worker, len(self._workers), self._setup, self._history))
        return self._workers[-1]

    def _warn_of_waiting(self) -> None:
        now, warning = time.monotonic(), None
        if any(self):
            self._had_worker_at = now
        if now - self._had_worker_at > QUIET_SECONDS:
            warning = (
                f"no node has a free CPU{' and GPU' if self._gpus else ''}, so training waits. "
                "To have an autoscaler add nodes, give --workers"
            )
        elif waiting := sum(w.unplaced and now - w.called_at > QUIET_SECONDS for w in self):
            warning = (
                f"{waiting} of {len([*self])} workers wait for room in the cluster, "
                "and will start when there is some"
            )
        if warning and not self._warned:
            log.warning(warning)
        self._warned = warning is not None
