"""What is to be learned, and the random streams that follow from its seed."""

from dataclasses import dataclass

import numpy as np

from .algorithm import Algorithm
from .environment import Environment
from .normalizer import MOST_WHITENED, Moments
from .spaces import Spaces

ENVS, ACTING, EVALUATION, GLOBALS = range(4)


@dataclass(frozen=True)
class Job:
    algorithm: Algorithm
    environment: Environment
    spaces: Spaces
    seed: int
    device: str = "cpu"

    def seeds(self, purpose: int, *key: int) -> np.random.SeedSequence:
        """A stream that no other purpose or key shares."""
        return np.random.SeedSequence(self.seed, spawn_key=(purpose, *key))

    def observation_moments(self, vectors: np.ndarray) -> Moments:
        """The statistics of `vectors` [N, D] that this job's normalisation needs."""
        mode, observations = self.algorithm.normalize_observations, self.spaces.observations
        whiten = mode == "whiten" and not self.algorithm.network
        measured = 0 if mode == "none" else observations.measured
        return Moments.of(vectors[:, :measured], whiten and observations.width <= MOST_WHITENED)
