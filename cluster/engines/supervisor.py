"""The engine that trains on Ray. It watches the actors, and is not on the gradients' path."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import ray
from ray import cloudpickle
from ray.exceptions import RayError

from rondel.algos.training.learner import Learner
from rondel.algos.training.task import Task
from rondel.cluster.actors.base import ActorSetup
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.reports import Event, Report, Rewind
from rondel.cluster.runtime.session import Session
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.folder import RunFolder

from .evaluator_pool import EvaluatorPool
from .failures import Failure, diagnose
from .managed_actor import ManagedActor
from .managed_server import ManagedServer
from .worker_pool import WorkerPool

log = logging.getLogger("rondel")

POLL_SECONDS = 0.1
LEAST_STEPS = 100  # a worker that fails before this many steps of each env has failed early


class Supervisor:
    """Each `poll` gives idle actors their next call, takes results, and replaces what failed."""

    def __init__(
        self,
        task: Task,
        settings: RunSettings,
        start: Checkpoint,
        folder: RunFolder,
        session: Session,
    ) -> None:
        self._task, self._settings, self._start, self._session = task, settings, start, session
        setup = ActorSetup(cloudpickle.dumps((task, settings)), session)
        self._server = ManagedServer(task, settings, start.history, folder)
        self._evaluators = EvaluatorPool(task, settings, setup, start.history)
        gpus = session.gpu_share if task.device == "cuda" else 0
        self._workers = WorkerPool(settings.workers, gpus, setup, start.history)
        self._announced_nodes: dict[int, str | None] = {}
        self._training_began = time.monotonic()
        self._stopping = False

    def poll(self) -> Iterator[Event]:
        server, evaluators = self._server, self._evaluators
        if not self._stopping:
            self._workers.fill()
            evaluators.fill([w.node_id for w in self._workers if w.node_id and w.node_ip])
        self._start_server()
        server.request_report(planned_workers=self._workers.expected)
        if server.serving:
            self._assign()
        owners: list[Any] = [server, evaluators, *evaluators, *self._workers]
        pending = {owner.pending: owner for owner in owners if owner.pending}
        ready, _ = ray.wait(list(pending), timeout=POLL_SECONDS)
        if not pending:
            time.sleep(POLL_SECONDS)
        elif ready:
            ready, _ = ray.wait(list(pending), num_returns=len(pending), timeout=0)
        for owner in map(pending.__getitem__, ready):
            if owner is server:
                yield from self._from_server()
            elif owner is evaluators:
                evaluators.collect()
            else:
                yield from self._from_actor(owner)
        for event in server.restart_if_hung():
            yield event
            self._note_progress(event)
        if not server.state:  # no report will come until a worker has given initial weights
            self._replace_hung([*self._workers])

    def stop(self) -> Iterator[Event]:
        self._stopping = True
        self._server.request_report(stop=True)
        if self._server.serving and ray.wait([self._server.pending], timeout=1)[0]:
            for event in self._server.collect():
                yield event
                self._note_progress(event)

    def last_evaluation(self) -> Iterator[Event | None]:
        self._evaluators.finish()
        while not self._evaluators.done:
            yield from self.poll()
            yield None

    def close(self) -> None:
        """Give the envs a moment to close, then end every actor."""
        actors = [*self._evaluators, *self._workers]
        closing = [actor.handle.close.remote() for actor in actors if actor.ready]
        ray.wait(closing, num_returns=len(closing), timeout=0.5)
        ray.kill(self._server.handle)
        for actor in actors:
            actor.kill()

    def _start_server(self) -> None:
        """A resumed run starts from its checkpoint. A new one asks a worker for initial weights."""
        if self._server.state:
            return
        if self._start.state:
            self._server.start(self._start.state, self._workers.expected())
        for actor in self._workers:
            if actor.idle and not self._server.state:
                actor.call("initial_weights")

    def _assign(self) -> None:
        for actor in self._workers:
            if actor.idle and not self._stopping:
                self._run_worker(actor)
        if self._server.seconds or self._stopping:
            self._evaluators.assign(self._server.handle, self._now())
        else:  # there has been no update yet
            self._training_began = time.monotonic()

    def _now(self) -> float:
        return time.monotonic() - self._training_began

    def _run_worker(self, worker: ManagedActor) -> None:
        worker.call("run", self._server.handle)
        slot = worker.worker_id.slot
        if not self._session.own and self._announced_nodes.get(slot) != worker.node_ip:
            self._announced_nodes[slot] = worker.node_ip
            log.info(f"worker {slot} runs on {worker.node_ip}")

    def _from_server(self) -> Iterator[Event]:
        """Actors are judged only when the server answers, as its stall would silence them all."""
        for event in self._server.collect():
            yield event
            self._note_progress(event)
            self._replace_hung([*self._evaluators, *self._workers])

    def _note_progress(self, event: Event) -> None:
        """A restart of the server gives every actor its full timeout again."""
        if isinstance(event, Report):
            self._evaluators.backlog.add(event.milestones)
        elif isinstance(event, Rewind):
            self._evaluators.backlog.rewind(event.env_steps)
        for actor in (*self._evaluators, *self._workers):
            progressed = True
            if isinstance(event, Report):
                actor.env_steps += event.metrics.steps[actor.worker_id.slot]
                progressed = actor.worker_id.instance in self._server.progressed
            if actor.ready and progressed:
                actor.progressed_at = time.monotonic()

    def _replace_hung(self, actors: list[ManagedActor]) -> None:
        timeout = self._settings.worker_timeout
        on_node = Counter(actor.node_id for actor in (*self._evaluators, *self._workers))
        for actor in actors:
            late = actor.hung(timeout, on_node[actor.node_id])
            if late and not ray.wait([actor.pending], timeout=0)[0]:
                hung = Failure(f"is hung or cut off (worker_timeout is {timeout:g} s)")
                self._replace(actor, hung)

    def _from_actor(self, actor: ManagedActor) -> Iterator[Event]:
        if actor.pending is None or not ray.wait([actor.pending], timeout=0)[0]:
            return  # it was replaced after its result came
        try:
            event = actor.collect()
        except RayError as error:
            self._replace(actor, diagnose(error, actor.node_id))
            return
        if not isinstance(event, np.ndarray):
            yield from self._evaluators.take(actor, event, self._now()) if event else ()
        elif not self._server.state:
            state = Learner(self._task.learner_spec(), event).state()
            self._server.start(state, self._workers.expected())

    def _replace(self, actor: ManagedActor, failure: Failure) -> None:
        if self._server.serving:
            self._server.handle.remove.remote(actor.worker_id.instance)
        if actor in self._evaluators:
            self._evaluators.fail(actor, failure)
        elif self._stopping:
            actor.kill()
        else:
            envs = self._task.algorithm.envs_per_worker(self._workers.expected())
            actor.fail(failure, LEAST_STEPS * envs)
            self._workers.fill()
