"""What is to be learned, and the random streams that follow from its seed."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rondel.algos.algorithm import Algorithm
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.networks.normalizer import MOST_WHITENED, Moments, Statistics

from .learner_settings import LearnerSettings

ENVS, ACTING, EVALUATION, GLOBALS = range(4)


class LearnerSpec(NamedTuple):
    """All that the learner needs to know of a task. It refers to none of the user's code."""

    settings: LearnerSettings
    target_period: int
    inputs: int  # the width of the network's vector input
    declared_peaks: np.ndarray  # the largest pixel value that each image may have
    no_statistics: Statistics  # those of an empty sample
    least_share: float | None  # of the usual batch, in a gradient from one env; None with `envs`


@dataclass(frozen=True)
class Task:
    algorithm: Algorithm
    learner: LearnerSettings
    environment: Environment
    spaces: Spaces
    seed: int
    device: str = "cpu"

    def seeds(self, purpose: int, *key: int) -> np.random.SeedSequence:
        """A stream that no other purpose or key shares."""
        return np.random.SeedSequence(self.seed, spawn_key=(purpose, *key))

    def learner_spec(self) -> LearnerSpec:
        layout = self.spaces.observations
        nothing = self.statistics(layout.no_rows(), Moments.of(np.empty((0, 3))))
        period, peaks = self.algorithm.target_period, layout.declared_peaks()
        least = None if self.algorithm.envs else self.algorithm.batch_share(1)
        return LearnerSpec(self.learner, period, layout.width, peaks, nothing, least)

    def statistics(self, rows: np.ndarray, rewards: Moments) -> Statistics:
        """Those that this task's normalisation needs."""
        mode, layout = self.learner.normalize_observations, self.spaces.observations
        whiten = mode == "whiten" and not self.algorithm.network and layout.width <= MOST_WHITENED
        vectors = layout.vectors(rows)[:, : 0 if mode == "none" else layout.measured]
        peaks = np.array([image.max(initial=0) for image in layout.pixels(rows)], np.uint8)
        return Statistics(Moments.of(vectors, whiten), rewards, peaks)

    def initial_weights(self) -> np.ndarray:
        from rondel.algos.networks.modules import build_network, flatten

        architecture = self.algorithm.architecture(self.spaces)
        return flatten(
            build_network(architecture, self.spaces.observations, self.seed).parameters()
        )


def prepare_process(task: Task, instance: int) -> None:
    """Use one core, and seed the global generators, which some envs draw from."""
    threadpool_limits(1)
    seed = int(task.seeds(GLOBALS, instance).generate_state(1)[0])
    random.seed(seed)
    np.random.seed(seed)  # noqa: NPY002
    # A process that has not needed torch so far is not made to import it.
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)
        torch.default_generator.manual_seed(seed)


@contextmanager
def process_restored() -> Iterator[None]:
    """Undoes `prepare_process` on the way out, in a process that is the user's."""
    import torch

    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())  # noqa: NPY002
        stack.callback(torch.set_rng_state, torch.get_rng_state())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits())
        yield
