"""An evaluator: a Ray actor that plays greedy games with a policy, and records clips of it."""

import time
from typing import Any, NamedTuple

import numpy as np

from rondel.algos.policy.evaluation import Game
from rondel.algos.training.learner import State
from rondel.algos.training.messages import WorkerId
from rondel.algos.training.task import prepare_process
from rondel.cluster.evaluation.scorer import Scorer
from rondel.cluster.reports import Clip

from .base import Actor, ActorSetup, gc_frozen
from .errors import reports_errors


class Played(NamedTuple):
    games: list[Game]
    cpu_seconds: float


class Evaluator(Actor):
    @reports_errors
    def setup(self, setup: ActorSetup, worker_id: WorkerId) -> None:
        with gc_frozen():
            task, settings = self._open(setup, worker_id)
            self._scorer = Scorer(task, settings)
            self._scorer.warm_up()
        prepare_process(task, worker_id.instance)

    @reports_errors
    def play(self, server: Any, policy: State, count: int, seeds: np.random.SeedSequence) -> Played:
        began = time.process_time()
        with self._heartbeat(server, self._scorer.progress):
            return Played(self._scorer.play(policy, count, seeds), time.process_time() - began)

    @reports_errors
    def film(self, server: Any, policy: State) -> Clip | None:
        with self._heartbeat(server, self._scorer.progress):
            return self._scorer.film(policy)

    def close(self) -> None:
        self._scorer.close()
