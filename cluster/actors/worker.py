"""A rollout worker: a Ray actor that pushes its gradient source's gradients to the server."""

import importlib
import os
import time
from contextlib import closing
from typing import Any

import numpy as np

from rondel.algos.training.gradient_source import GradientSource
from rondel.algos.training.messages import WorkerId
from rondel.algos.training.task import prepare_process
from rondel.cluster.runtime.session import PLAYING_MODULES

from .base import Actor, ActorSetup, gc_frozen
from .errors import reports_errors
from .link import ServerLink

CROWDED_NICENESS = 10  # or the server and the evaluators would queue behind all the workers


class Worker(Actor):
    @reports_errors
    def setup(self, setup: ActorSetup, worker_id: WorkerId) -> None:
        with gc_frozen():
            task, settings = self._open(setup, worker_id)
            for module in "torch", *PLAYING_MODULES:  # set-up has a longer timeout than `run`
                importlib.import_module(module)
            prepare_process(task, worker_id.instance)
            self._source = GradientSource(task, worker_id, settings.workers or 1)
        self._started = False
        if setup.session.crowded:
            os.nice(CROWDED_NICENESS)

    @reports_errors
    def initial_weights(self) -> np.ndarray:
        return self._source.task.initial_weights()

    @reports_errors
    def run(self, server: Any) -> None:
        """Push gradients until told to stop, or until the server is out of reach.

        A push whose fate is unknown is never sent again. The envs and any replay are kept for the
        next call.
        """
        source, worker_id = self._source, self._worker_id
        with self._heartbeat(server, lambda: source.batch.calls, lambda: source.sequence):
            if not self._started:
                source.start()
                self._started = True
            with closing(ServerLink(server)) as link:
                reply = link.call("join", worker_id)
                while not reply.stop:
                    if reply.snapshot is None:
                        reply = link.call("wait", worker_id, source.snapshot.target_version)
                    else:
                        source.share_with(reply.workers or source.agent.workers)
                        reply = link.push(source.compute(reply.snapshot, reply.repeats))
        time.sleep(0.1)  # the supervisor may call again at once, and must not spin

    def close(self) -> None:
        self._source.batch.close()
