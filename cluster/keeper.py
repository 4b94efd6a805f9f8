"""Keeps the parameter server alive, and holds a copy of its latest state."""

import logging
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from ..algos.core.environment import Environment
from ..algos.core.job import Job
from ..algos.core.learner import State
from .checkpoint import History
from .failures import Strikes, describe
from .folder import RunFolder
from .posts import spawn, this_node
from .reports import News, Report, Rewind
from .server import Server
from .settings import RunSettings

log = logging.getLogger("rondel")

REPORT_SECONDS = 0.5
LOCK_STEP_THREADS = 128


class Keeper:
    pending: Any
    heard: set[int]
    serving: bool

    def __init__(
        self, job: Job, settings: RunSettings, history: History, folder: RunFolder
    ) -> None:
        # The server needs nothing of the user's code, and must not have to import it.
        algorithm = replace(job.algorithm, network=job.algorithm.network and "user")
        self._job = replace(job, algorithm=algorithm, environment=Environment(""))
        self._settings, self._history = replace(settings, env=""), history
        self._audit = folder.audit.absolute() if settings.audit else None
        self._strikes = Strikes()
        self.latest: Report | None = None
        self.state: State = {}
        self._spawn()

    @property
    def seconds(self) -> float:
        """Of training, at the latest report."""
        return self.latest.seconds if self.latest else 0.0

    def start(self, state: State, expected: int, seconds: float = 0.0) -> None:
        self.state = state
        self._send(
            self.server.start.remote(
                self._job, self._settings, state, seconds, expected, self._audit
            )
        )

    def ask(self, stop: bool = False) -> None:
        if self.serving and (stop or (not self.pending and self._waited() > REPORT_SECONDS)):
            self._send(self.server.report.remote(stop))

    def collect(self) -> Iterator[News]:
        """Take the answer that has come, and leave in `heard` whom the server heard from."""
        reference, self.pending = self.pending, None
        try:
            answer = ray.get(reference)
        except RayError as error:
            yield self._restore(describe(error))
            return
        self._answered = time.monotonic()
        if not self.serving:
            self.serving, self._serving_since = True, self._answered
            self.ask()
            return
        self.latest, self.heard = answer
        self.state = answer[0].state
        yield answer[0]

    def check(self) -> Iterator[News]:
        if self.pending and self.serving and self._waited() > self._settings.worker_timeout:
            yield self._restore("stopped answering")

    def _restore(self, cause: str) -> Rewind:
        ray.kill(self.server)
        what = f"the parameter server {cause}"
        self._strikes.add(self._answered - (self._serving_since or self._answered), what)
        gap = time.monotonic() - self._answered
        rate = self.latest.tally.steps.total() / REPORT_SECONDS if self.latest else 0
        log.warning(
            f"{what}; restoring it from step {self.state['env_steps']:,}, update "
            f"{self.state['updates']:,}. Lost: at most {gap:.1f} s, about {rate * gap:,.0f} steps"
        )
        self._history.restarts += 1
        self._spawn()
        self.start(self.state, 0, self.seconds and self.seconds + gap)
        return Rewind(self.state["env_steps"])

    def _spawn(self) -> None:
        threads = LOCK_STEP_THREADS if self._job.algorithm.sync else 1
        self.server = spawn(Server, max_concurrency=threads, **this_node())
        self.pending = None
        self.heard = set()
        self.serving, self._serving_since = False, 0.0
        self._sent = self._answered = time.monotonic()

    def _send(self, reference: Any) -> None:
        self.pending, self._sent = reference, time.monotonic()

    def _waited(self) -> float:
        return time.monotonic() - self._sent
