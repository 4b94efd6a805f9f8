"""A finished or running run's policy, loaded without Ray."""

import logging
from contextlib import closing
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from ..algos.core.evaluation import Judge, Score
from ..algos.core.learner import policy_of, snapshot_of
from ..algos.core.policy import Policy
from ..algos.core.settings import Count, Whole
from ..algos.core.spaces import Spaces
from . import places
from .config import Config
from .places import Location
from .validation import convert

log = logging.getLogger("rondel")


class Trained:
    """`replacements` stand in for an `env` or `network` that the run could not record by name."""

    def __init__(self, location: Location, last: bool = False, **replacements: Any) -> None:
        self._checkpoint = checkpoint = places.load(location)
        given = {key: value for key, value in replacements.items() if value is not None}
        self.config = config = Config.of(checkpoint.config | given)
        if not (last or checkpoint.best):
            log.warning("this run has no evaluation yet, so its latest policy is used")
        spaces = Spaces.described(checkpoint.spaces)
        self.policy = Policy(config.algorithm, spaces, config.run.seed or 0)
        state = checkpoint.best if checkpoint.best and not last else policy_of(checkpoint.state)
        self.snapshot = snapshot_of(state)
        self.policy.load(self.snapshot)

    def evaluate(self, episodes: int, seed: int | None) -> Score:
        episodes = convert("episodes", Count, episodes)
        seed = convert("seed", Whole | None, seed)
        environment = self.config.environment
        self._checkpoint.check_fits(environment.inspect()[0])
        seeds = np.random.SeedSequence(seed)
        judge = Judge(environment, self.config.run.eval_max_steps, self.config.algorithm.envs)
        with closing(judge), threadpool_limits(1, "blas"):  # more only contend with a live run
            return judge.score(self.policy.choose, episodes, seeds)
