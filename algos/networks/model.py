"""A network as the algorithms use it: observations in, arrays out, and flat gradients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from rondel.algos.core.errors import RondelError

from .normalizer import Scaling

if TYPE_CHECKING:
    from torch import Tensor

# Takes the network's outputs, then the algorithm's arrays as tensors; gives a loss and metrics.
Loss = Callable[..., tuple["Tensor", dict[str, "Tensor"]]]


class Gradient(NamedTuple):
    """A flat float32 gradient, or None from a worker that is not ready to learn yet."""

    vector: np.ndarray | None
    metrics: dict[str, float]  # by TensorBoard tag
    size: float = 1  # of its batch, in multiples of the algorithm's own


class Sequences(NamedTuple):
    """A recurrent network's batch: T successive steps of N envs."""

    rows: np.ndarray  # [T * N, ...], step by step
    state: np.ndarray  # [N, H], before the first step
    resets: np.ndarray  # [T, N]; the state is set to zero after these steps


Observed = np.ndarray | Sequences  # for a network without memory, just rows of observations


class Model(ABC):
    """Its weights are one flat array, in the order of the torch network's parameters."""

    size: int
    state_width = 0
    scaling: Scaling

    def load(self, weights: np.ndarray, scaling: Scaling) -> None:
        if len(weights) != self.size:
            raise RondelError(
                f"the run has {len(weights):,} weights, but its network now has {self.size:,}"
            )
        self._load(weights)
        self.rescale(scaling)

    def rescale(self, scaling: Scaling) -> None:
        self.scaling = scaling

    def initial_state(self, count: int) -> np.ndarray:
        """The recurrent state [count, H] at an episode's start. Without memory, H is 0."""
        return np.zeros((count, self.state_width), np.float32)

    @abstractmethod
    def predict(self, observed: Observed) -> np.ndarray:
        """Outputs [N, K]."""

    @abstractmethod
    def step(self, rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Outputs [N, K] for one step of play, and the recurrent state after it."""

    @abstractmethod
    def gradient(self, loss: Loss, observed: Observed, *arrays: np.ndarray) -> Gradient:
        """The gradient of `loss(predict(observed), *arrays)` by the weights."""

    @abstractmethod
    def _load(self, weights: np.ndarray) -> None: ...
