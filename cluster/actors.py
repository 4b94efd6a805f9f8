"""The Ray actors that run users' envs: rollout workers, and the evaluator."""

import gc
import importlib
import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import ray
from ray.exceptions import RayError, RayTaskError

from ..algos.core.job import Job
from ..algos.core.messages import Seat
from ..algos.core.process import prepare_process
from ..algos.core.source import Source
from .examiner import Examiner
from .ray_session import Session
from .reports import Clip, Evaluation
from .server import Reply
from .settings import RunSettings

BEAT_SECONDS = 0.5


class Brief(NamedTuple):
    """What an actor needs. The job is pickled, because it may need the session to load."""

    job_and_settings: bytes
    session: Session


class Actor:
    def locate(self) -> str:
        """The first call: it returns once Ray has found room for the actor."""
        return str(ray.util.get_node_ip_address())

    def _open(self, brief: Brief, seat: Seat) -> tuple[Job, RunSettings]:
        brief.session.enter()
        self._seat = seat
        return pickle.loads(brief.job_and_settings)

    @contextmanager
    def _beating(self, server: Any, progress: Callable[[], int]) -> Iterator[None]:
        """Tell the server whenever `progress` has moved, so that slow is not taken for hung."""
        done = threading.Event()

        def beat() -> None:
            seen = progress()
            while not done.wait(BEAT_SECONDS):
                if seen != (seen := progress()):
                    with suppress(RayError):
                        ray.get(server.beat.remote(self._seat.life))

        threading.Thread(target=beat, daemon=True).start()
        try:
            yield
        finally:
            done.set()


class Worker(Actor):
    def setup(self, brief: Brief, seat: Seat) -> None:
        with _importing():
            job, _ = self._open(brief, seat)
            importlib.import_module("torch")  # now, while a long wait is not taken for a hang
            prepare_process(job, seat.life)
            self._source = Source(job, seat)
        self._started = False

    def initial_weights(self) -> np.ndarray:
        from ..algos.core.networks import initial_weights

        job = self._source.job
        return initial_weights(job.algorithm, job.spaces, job.seed)

    def run(self, server: Any) -> None:
        """Push gradients until told to stop, or until the server is out of reach.

        A push whose fate is unknown is never sent again. The envs and any replay live on for the
        next call.
        """
        source, seat = self._source, self._seat
        with self._beating(server, lambda: source.batch.calls):
            if not self._started:
                source.start()
                self._started = True
            reply = _ask(server.join, seat)
            while not reply.stop:
                if reply.snapshot is None:
                    reply = _ask(server.wait, seat, source.snapshot.target_version)
                else:
                    push = source.compute(reply.snapshot, reply.repeats)
                    reply = _ask(server.push, pickle.dumps(push, pickle.HIGHEST_PROTOCOL))
        time.sleep(0.1)  # the supervisor calls again at once, until it too knows why we stopped

    def close(self) -> None:
        self._source.batch.close()


class Evaluator(Actor):
    """Each method fetches the server's latest policy, and returns None if it cannot."""

    def setup(self, brief: Brief, seat: Seat) -> None:
        with _importing():
            job, settings = self._open(brief, seat)
            self._examiner = Examiner(job, settings)
            self._examiner.warm_up()
        prepare_process(job, seat.life)

    def evaluate(self, server: Any, final: bool) -> Evaluation | None:
        with self._beating(server, self._examiner.progress):
            policy = _get(server.policy.remote())
            return self._examiner.evaluate(policy, final) if policy else None

    def film(self, server: Any) -> Clip | None:
        with self._beating(server, self._examiner.progress):
            policy = _get(server.policy.remote())
            return self._examiner.film(policy) if policy else None

    def close(self) -> None:
        self._examiner.close()


@contextmanager
def _importing() -> Iterator[None]:
    """What imports create lives for good, and the garbage collector would keep searching it."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _get(reference: Any) -> Any:
    """The server's answer, or None if it is out of reach."""
    try:
        return ray.get(reference)
    except RayTaskError:
        raise
    except RayError:
        return None


def _ask(method: Any, *arguments: Any) -> Reply:
    answer = _get(method.remote(*arguments))
    return pickle.loads(answer) if answer else Reply(None, stop=True)
