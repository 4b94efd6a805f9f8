"""A network as the algorithms use it: rows in, arrays out, and flat gradients by autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from .errors import RondelError
from .messages import Gradient
from .networks import Network
from .normalizer import Scaling

# Takes the network's outputs, then the algorithm's arrays as tensors; gives a loss and metrics.
Loss = Callable[..., tuple[Tensor, dict[str, Tensor]]]


class Model:
    """Runs any network on any device."""

    scaling: Scaling

    def __init__(self, network: Network, device: str = "cpu") -> None:
        if device.startswith("cuda") and not torch.cuda.is_available():
            raise RondelError(f"the device is {device}, but this torch finds no CUDA GPU")
        self.network = network.to(device)
        self._device = torch.device(device)
        self._parameters = list(network.parameters())
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self._kept: list[np.ndarray] = []

    def weights(self) -> np.ndarray:
        return _flatten(self._parameters)

    def load(self, weights: np.ndarray) -> None:
        if len(weights) != sum(self._sizes):
            raise RondelError(
                f"the run has {len(weights):,} weights, but its network now has "
                f"{sum(self._sizes):,}: the network or the env's spaces have changed"
            )
        self._load(weights)

    def predict(self, rows: np.ndarray, keep: bool = False) -> np.ndarray:
        """Outputs [N, K]. With `keep`, these rows join the batch of the next `gradient`."""
        if keep:
            self.keep(rows)
        with torch.no_grad():
            return self._forward(rows).cpu().numpy()

    def keep(self, rows: np.ndarray) -> None:
        """Add `rows` to the batch of the next `gradient`."""
        self._kept.append(rows)

    def gradient(self, loss: Loss, *arrays: np.ndarray) -> Gradient:
        """The gradient of `loss(outputs, *arrays)`, where `outputs` are those of the kept rows."""
        rows, self._kept = np.concatenate(self._kept), []
        self.network.zero_grad()
        metrics = self._differentiate(loss, self._forward(rows), arrays)
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        return Gradient(_flatten(parts), metrics)

    def _load(self, weights: np.ndarray) -> None:
        parts = torch.tensor(weights, device=self._device).split(self._sizes)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.data.copy_(part.view(parameter.shape))

    def _differentiate(
        self, loss: Loss, outputs: Tensor, arrays: tuple[np.ndarray, ...]
    ) -> dict[str, float]:
        value, metrics = loss(outputs, *map(self._tensor, arrays))
        value.backward()
        return {tag: metric.item() for tag, metric in metrics.items()}

    def _forward(self, rows: np.ndarray) -> Tensor:
        observations = self.network.observations
        vectors = self._tensor(self.scaling.apply(observations.vectors(rows)))
        return self.network(vectors, [self._tensor(image) for image in observations.pixels(rows)])

    def _tensor(self, array: np.ndarray) -> Tensor:
        dtype = torch.float32 if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=self._device)


def _flatten(tensors: list[Any]) -> np.ndarray:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).cpu().numpy()
