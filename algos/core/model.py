"""A network as the algorithms use it: rows in, arrays out, and flat gradients."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from .algorithm import Algorithm
from .errors import RondelError
from .messages import Gradient
from .normalizer import Scaling
from .spaces import Spaces

if TYPE_CHECKING:
    from torch import Tensor

# Takes the network's outputs, then the algorithm's arrays as tensors; gives a loss and metrics.
Loss = Callable[..., tuple["Tensor", dict[str, "Tensor"]]]


class Model(ABC):
    """Weights are one flat array, in the order of the torch network's parameters."""

    size: int
    scaling: Scaling

    def load(self, weights: np.ndarray) -> None:
        if len(weights) != self.size:
            raise RondelError(
                f"the run has {len(weights):,} weights, but its network now has {self.size:,}"
            )
        self._load(weights)

    @abstractmethod
    def predict(self, rows: np.ndarray, keep: bool = False) -> np.ndarray:
        """Outputs [N, K]. With `keep`, these rows join the batch of the next `gradient`."""

    @abstractmethod
    def keep(self, rows: np.ndarray) -> None:
        """Add `rows` to the batch of the next `gradient`."""

    @abstractmethod
    def gradient(self, loss: Loss, *arrays: np.ndarray) -> Gradient:
        """The gradient of `loss(outputs, *arrays)`, where `outputs` are those of the kept rows."""

    @abstractmethod
    def _load(self, weights: np.ndarray) -> None: ...


def build_model(algorithm: Algorithm, spaces: Spaces, seed: int, device: str = "cpu") -> Model:
    """The fast path where it applies, else autograd. Only the latter needs torch to act."""
    plain = not (algorithm.network or spaces.observations.images)
    if plain and algorithm.fast_path and device == "cpu":
        from .fast_mlp import FastMlp

        inputs, outputs = spaces.observations.width, algorithm.outputs(spaces.actions)
        return FastMlp([inputs, *algorithm.hidden, outputs])
    from .autograd import Autograd
    from .networks import build_network

    return Autograd(build_network(algorithm, spaces, seed), device)
