"""What the actors that run users' code share: set-up, and heartbeats."""

import gc
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import ray
from ray.exceptions import RayError, RayTaskError

from rondel.algos.training.messages import WorkerId
from rondel.algos.training.task import Task
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.runtime.ray_queries import allowed_cores
from rondel.cluster.runtime.session import Session

HEARTBEAT_SECONDS = 0.5


class ActorSetup(NamedTuple):
    """What an actor needs. The task is pickled, because it may need the session to load."""

    task_and_settings: bytes
    session: Session


class Actor:
    def locate(self) -> tuple[str, str, int]:
        """The node's id, address and cores. As the first call, it shows that Ray placed us."""
        node_id = ray.get_runtime_context().get_node_id()
        return node_id, str(ray.util.get_node_ip_address()), allowed_cores()

    def _open(self, setup: ActorSetup, worker_id: WorkerId) -> tuple[Task, RunSettings]:
        setup.session.enter()
        self._worker_id = worker_id
        return pickle.loads(setup.task_and_settings)

    @contextmanager
    def _heartbeat(
        self, server: Any, progress: Callable[[], int], pushes: Callable[[], int] = int
    ) -> Iterator[None]:
        """Tell the server whenever `progress` has moved, so that a slow actor is not replaced.

        If the count of `pushes` has moved too, the server knows already.
        """
        done = threading.Event()

        def beat() -> None:
            seen, pushed = progress(), pushes()
            while not done.wait(HEARTBEAT_SECONDS):
                if (seen != (seen := progress())) & (pushed == (pushed := pushes())):
                    with suppress(RayError):
                        ray.get(server.heartbeat.remote(self._worker_id.instance))

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


@contextmanager
def gc_frozen() -> Iterator[None]:
    """For imports and set-up: their objects stay, so the garbage collector need not scan them."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def result_or_none(reference: Any) -> Any:
    """The result of a call to the server, or None if the server is out of reach."""
    try:
        return ray.get(reference)
    except RayTaskError:
        raise
    except RayError:
        return None
