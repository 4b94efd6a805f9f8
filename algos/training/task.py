"""What is to be learned, and the random streams that follow from its seed."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from rondel.algos.algorithm import Algorithm
from rondel.algos.env_io.copies import global_generators_restored, seed_global_generators
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.networks.normalizer import MOST_WHITENED, Moments, Statistics

from .learner_settings import LearnerSettings

ENVS, ACTING, EVALUATION, GLOBALS = range(4)
PIXEL_STRIDE = 61  # between the rows whose pixels are measured; a prime, to reach every env


class LearnerSpec(NamedTuple):
    """All that the learner needs to know of a task. It refers to none of the user's code."""

    settings: LearnerSettings
    target_period: int
    inputs: int  # the width of the network's vector input
    declared_peaks: np.ndarray  # the largest pixel value that each image may have
    no_statistics: Statistics  # those of an empty sample
    least_share: float | None  # of the usual batch, in a gradient from one env; None with `envs`
    image_sizes: list[int]


@dataclass(frozen=True)
class Task:
    algorithm: Algorithm
    learner: LearnerSettings
    environment: Environment
    spaces: Spaces
    seed: int
    device: str = "cpu"
    held_out: Environment | None = None  # evaluated on, in place of `environment`

    @property
    def eval_environment(self) -> Environment:
        return self.held_out or self.environment

    def seeds(self, purpose: int, *key: int) -> np.random.SeedSequence:
        """A stream that no other purpose or key shares."""
        return np.random.SeedSequence(self.seed, spawn_key=(purpose, *key))

    def learner_spec(self) -> LearnerSpec:
        layout = self.spaces.observations
        nothing = self.statistics(layout.no_rows(), Moments.of(np.empty((0, 3))))
        period, peaks = self.algorithm.target_period, layout.declared_peaks()
        least = None if self.algorithm.envs else self.algorithm.batch_share(1)
        sizes = [leaf.width for leaf in layout.images]
        return LearnerSpec(self.learner, period, layout.width, peaks, nothing, least, sizes)

    def statistics(self, rows: np.ndarray, rewards: Moments) -> Statistics:
        """Those that this task's normalisation needs."""
        mode, layout = self.learner.normalize_observations, self.spaces.observations
        whiten = mode == "whiten" and not self.algorithm.network and layout.width <= MOST_WHITENED
        vectors = layout.vectors(rows)[:, : 0 if mode == "none" else layout.measured]
        peaks = np.array([image.max(initial=0) for image in layout.pixels(rows)], np.uint8)
        found = Statistics(Moments.of(vectors, whiten), rewards, peaks)
        if (
            not (layout.images and self.learner.center_images)
            or mode == "none"
            or self.algorithm.network
        ):
            return found
        sample = rows[PIXEL_STRIDE % max(len(rows), 1) :: PIXEL_STRIDE, 4 * layout.width :]
        return found._replace(pixels=Moments.of(sample))

    def initial_weights(self) -> np.ndarray:
        from rondel.algos.networks.modules import build_network, flatten

        architecture = self.algorithm.architecture(self.spaces)
        return flatten(
            build_network(architecture, self.spaces.observations, self.seed).parameters()
        )


def prepare_process(task: Task, instance: int) -> None:
    """Use one core, and seed the global generators, which some envs draw from."""
    threadpool_limits(1)
    seed_global_generators(int(task.seeds(GLOBALS, instance).generate_state(1)[0]))
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(1)


@contextmanager
def process_restored() -> Iterator[None]:
    """Undoes `prepare_process` on the way out, in a process that is the user's."""
    import torch

    with ExitStack() as stack:
        stack.enter_context(global_generators_restored())
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        stack.enter_context(threadpool_limits())
        yield
