"""The general path: any torch network, on any device, differentiated by autograd."""

import numpy as np
import torch
from torch import Tensor

from rondel.algos.core.errors import RondelError

from .model import Gradient, Loss, Model, Observed, Sequences
from .modules import Network, flatten
from .normalizer import Scaling


class Autograd(Model):
    def __init__(self, network: Network, device: str = "cpu", bfloat16: bool = False) -> None:
        """With `bfloat16`, a network for images runs in that where the CPU is faster at it."""
        if device == "cuda" and not torch.cuda.is_available():
            raise RondelError("the device is cuda, but this torch finds no CUDA GPU")
        self._network = network.to(device)
        self._device = torch.device(device)
        rough = bfloat16 and device == "cpu" and cpu_has_bfloat16()
        self._image_type = torch.bfloat16 if rough else torch.float32
        self._parameters = list(network.parameters())
        self._sizes = [parameter.numel() for parameter in self._parameters]
        self.size, self.state_width = sum(self._sizes), network.state_width

    @torch.no_grad()
    def predict(self, observed: Observed) -> np.ndarray:
        return self._forward(observed)[0].cpu().numpy()

    @torch.no_grad()
    def step(self, rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, after = self._forward(Sequences(rows, state, np.zeros((1, len(rows)), bool)))
        return outputs.cpu().numpy(), state if after is None else after.cpu().numpy()

    def gradient(self, loss: Loss, observed: Observed, *arrays: np.ndarray) -> Gradient:
        self._network.zero_grad()
        metrics = _differentiate(loss, self._forward(observed)[0], arrays)
        parts = [torch.zeros_like(p) if p.grad is None else p.grad for p in self._parameters]
        return Gradient(flatten(parts), metrics)

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        center = torch.tensor(scaling.pixel_center, dtype=self._image_type, device=self._device)
        self._image_scaling = scaling._replace(pixel_center=center)

    def _load(self, weights: np.ndarray) -> None:
        parts = torch.tensor(weights, device=self._device).split(self._sizes)
        for parameter, part in zip(self._parameters, parts, strict=True):
            parameter.data.copy_(part.view(parameter.shape))

    def _forward(self, observed: Observed) -> tuple[Tensor, Tensor | None]:
        rows, *memory = observed if isinstance(observed, Sequences) else (observed,)
        if self.state_width and not memory:
            raise RondelError("a network with memory needs Sequences; see Rollout.observed")
        layout, device = self._network.observations, self._device
        vectors = _tensor(self.scaling.apply(layout.vectors(rows)), device)
        # They cross to a GPU as bytes, which is a quarter of the traffic.
        pixels = [_tensor(image, device).to(self._image_type) for image in layout.pixels(rows)]
        images = self._image_scaling.scale_images(pixels)
        given = [_tensor(array, device) for array in memory] if self.state_width else []
        return self._network(vectors, images, *given)


def cpu_has_bfloat16() -> bool:
    """In hardware. Torch can emulate it on other CPUs, but slowly."""
    return torch.cpu._is_avx512_bf16_supported()


def output_gradient(
    loss: Loss, columns: np.ndarray, arrays: tuple[np.ndarray, ...]
) -> tuple[np.ndarray, dict[str, float]]:
    """The derivative of a loss by the network's outputs, both as [K, N]; and its metrics."""
    leaf = torch.from_numpy(columns).requires_grad_()
    metrics = _differentiate(loss, leaf.T, arrays)
    assert leaf.grad is not None
    return leaf.grad.numpy(), metrics


def _differentiate(loss: Loss, outputs: Tensor, arrays: tuple[np.ndarray, ...]) -> dict[str, float]:
    value, metrics = loss(outputs, *(_tensor(array, outputs.device) for array in arrays))
    value.backward()
    return {tag: metric.item() for tag, metric in metrics.items()}


def _tensor(array: np.ndarray, device: torch.device) -> Tensor:
    dtype = torch.float32 if array.dtype.kind == "f" else None
    return torch.as_tensor(array, dtype=dtype, device=device)
