"""The driver's side of the parameter server: it keeps a copy of the state, to restart from."""

import logging
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import ray
from ray.exceptions import RayError

from rondel.algos.training.learner import State
from rondel.algos.training.task import Task
from rondel.cluster.actors.server import Server
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.reports import Event, Report, Rewind
from rondel.cluster.storage.checkpoint import History
from rondel.cluster.storage.folder import RunFolder

from .failures import Failure, FailureLog, diagnose
from .placement import beside_driver, for_server, spawn

log = logging.getLogger("rondel")

REPORT_SECONDS = 0.5
LEAST_START_SECONDS = 30.0  # its process may still have to start
LOCK_STEP_THREADS = 128


class ManagedServer:
    """Asks the server for a report twice a second, and replaces it if it dies or hangs."""

    pending: Any  # the reference to the call in flight
    progressed: set[int]  # the instances that showed progress between the last two reports
    serving: bool  # whether the server's `start` has returned

    def __init__(
        self, task: Task, settings: RunSettings, history: History, folder: RunFolder
    ) -> None:
        # The server needs nothing of the user's code, and must not have to import it.
        self._spec = task.learner_spec()
        self._settings, self._history = replace(settings, env=""), history
        self._audit = folder.audit.absolute() if settings.audit else None
        self._failures = FailureLog()
        self._latest: Report | None = None
        self._expected_workers = 0
        self.state: State = {}  # empty until `start`
        self._spawn()

    @property
    def seconds(self) -> float:
        """The training time at the latest report."""
        return self._latest.seconds if self._latest else 0.0

    def start(self, state: State, expected_workers: int, seconds: float = 0.0) -> None:
        """The first lock-step round waits for `expected_workers` to join."""
        self.state, self._expected_workers = state, expected_workers
        self._send(
            self.handle.start.remote(
                self._spec, self._settings, state, seconds, expected_workers, self._audit
            )
        )

    def request_report(self, stop: bool = False, planned_workers: Callable[[], int] = int) -> None:
        """If one is due. With `stop`, at once, and the server ends training."""
        if self.serving and (stop or (not self.pending and self._waited() > REPORT_SECONDS)):
            self._send(self.handle.report.remote(stop, planned_workers()))

    def collect(self) -> Iterator[Event]:
        """Take the finished call's result."""
        reference, self.pending = self.pending, None
        try:
            result = ray.get(reference)
        except RayError as error:
            yield self._restart(diagnose(error))
            return
        self._answered_at = time.monotonic()
        if not self.serving:
            self.serving, self._serving_since = True, self._answered_at
            self.request_report()
            return
        report, self.progressed = result
        self._latest = report
        if report.state:
            self.state, self._state_at = report.state, self._answered_at
        yield report

    def restart_if_hung(self) -> Iterator[Event]:
        timeout = self._settings.worker_timeout
        allowed = timeout if self.serving else max(timeout, LEAST_START_SECONDS)
        if self.pending and self._waited() > allowed:
            yield self._restart(Failure("stopped answering" if self.serving else "did not start"))

    def _restart(self, failure: Failure) -> Rewind:
        ray.kill(self.handle)
        worked = self._answered_at - (self._serving_since or self._answered_at)
        gap, lost = time.monotonic() - self._answered_at, time.monotonic() - self._state_at
        rate = self._latest.metrics.steps.total() / REPORT_SECONDS if self._latest else 0
        action = (
            f"restoring it from step {self.state['env_steps']:,}, update "
            f"{self.state['updates']:,}. Lost: at most {lost:.1f} s, about {rate * lost:,.0f} steps"
        )
        log.warning(self._failures.add("the parameter server", failure, worked, action))
        self._history.restarts += 1
        self._spawn()
        if self.seconds:
            self.start(self.state, 0, self.seconds + gap)
        else:  # the first round is still to come
            self.start(self.state, self._expected_workers)
        return Rewind(self.state["env_steps"])

    def _spawn(self) -> None:
        threads = LOCK_STEP_THREADS if self._spec.settings.sync else 1
        place = beside_driver() if self._audit else for_server()  # it writes the audit itself
        self.handle = spawn(Server, max_concurrency=threads, **place.options)
        self.pending = None
        self.progressed = set()
        self.serving, self._serving_since = False, 0.0
        self._sent_at = self._answered_at = self._state_at = time.monotonic()

    def _send(self, reference: Any) -> None:
        self.pending, self._sent_at = reference, time.monotonic()

    def _waited(self) -> float:
        return time.monotonic() - self._sent_at
