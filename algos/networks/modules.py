"""The torch definition of every network."""

import math
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from itertools import pairwise

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from rondel.algos.core.errors import RondelError
from rondel.algos.core.imports import resolve
from rondel.algos.env_io.observations import Leaf, Observations, nest

from .architecture import Architecture, Convolutions, Tower

CHANGE_GAIN = 4.0
# Each layer's filters, kernel and stride.
LAYERS = {
    "tiny": ((16, 3, 1), (32, 3, 2)),
    "small": ((16, 8, 4), (32, 4, 2)),
    "large": ((32, 8, 4), (64, 4, 2), (64, 3, 1)),
}


class Network(nn.Module):
    """From normalised vectors [N, D] and images to outputs [N, K] and any recurrent state."""

    def __init__(self, architecture: Architecture, observations: Observations) -> None:
        super().__init__()
        self.observations = observations
        # The state holds that of each tower's GRU, and then the last step's Box inputs.
        self._state_parts = [architecture.memory] * len(architecture.towers) + [
            observations.measured
        ]
        self.state_width = sum(self._state_parts) if architecture.memory else 0
        self.free = nn.Parameter(torch.tensor(architecture.free)) if architecture.free else None
        self.towers = nn.ModuleList(
            TowerModule(tower, architecture, observations) for tower in architecture.towers
        )
        self.eval()

    def forward(
        self,
        vectors: Tensor,
        images: Sequence[Tensor],
        state: Tensor | None = None,
        resets: Tensor | None = None,
    ) -> tuple[Tensor, Tensor | None]:
        """With memory, the N rows are T steps of N / T envs, as `Sequences` describes."""
        pairs = zip(self.observations.images, images, strict=True)
        images = [_channels_first(leaf, image) for leaf, image in pairs]
        if state is None or resets is None:
            parts = [tower(vectors, images)[0] for tower in self.towers]
        else:
            *states, before = state.split(self._state_parts, 1)
            changes, last = _changes(vectors[:, : before.shape[1]], before, resets)
            recurrent = zip(self.towers, states, strict=True)
            results = [tower(vectors, images, changes, own, resets) for tower, own in recurrent]
            parts = [outputs for outputs, _ in results]
            state = torch.cat([*(after for _, after in results), last], 1)
        if self.free is not None:
            parts.append(self.free.expand(parts[0].shape[0], -1))
        return torch.cat(parts, 1) if len(parts) > 1 else parts[0], state


def _changes(inputs: Tensor, before: Tensor, resets: Tensor) -> tuple[Tensor, Tensor]:
    """How each of `inputs` [T * N, D] differs from the step before, magnified; and the last ones.

    A GRU is slow to learn small differences by itself, and speeds are just that.
    """
    steps = inputs.unflatten(0, (len(resets), -1))
    kept = steps * ~resets[:, :, None]
    earlier = torch.cat([before[None], kept[:-1]])
    return torch.tanh(CHANGE_GAIN * (steps - earlier)).flatten(0, 1), kept[-1]


class TowerModule(nn.Module):
    """A trunk and a linear last layer. With memory, a GRU and one more hidden layer lie between."""

    def __init__(
        self, tower: Tower, architecture: Architecture, observations: Observations
    ) -> None:
        super().__init__()
        self.trunk = (
            UserTrunk(resolve(architecture.trunk)(observations.space), observations)
            if architecture.trunk
            else Trunk(observations, tower, architecture.convolutions)
        )
        self.eval()  # dropout would differ between acting and learning
        blank = [
            _channels_first(leaf, torch.zeros(1, *leaf.space.shape)) for leaf in observations.images
        ]
        features = self.trunk(torch.zeros(1, observations.width), blank)
        if features.ndim != 2:
            raise RondelError(f"a network must return [batch, features], not {features.shape}")
        width, memory = features.shape[1], architecture.memory
        self.memory = (
            Memory(width + observations.measured, memory, tower.activation) if memory else None
        )
        self.head = _initialised(nn.Linear(memory or width, tower.outputs), 0.01)

    def forward(
        self, vectors: Tensor, images: Sequence[Tensor], *recurrent: Tensor
    ) -> tuple[Tensor, Tensor | None]:
        # Images in bfloat16 ask for the trunk to run in it. What follows needs more precision.
        rough = bool(images) and images[0].dtype == torch.bfloat16
        with torch.autocast("cpu") if rough else nullcontext():
            features = self.trunk(vectors, images).float()
        features, state = self.memory(features, *recurrent) if self.memory else (features, None)
        return self.head(features), state


class Memory(nn.Module):
    """The hidden layer lets the outputs depend on how the past and the present go together."""

    def __init__(self, inputs: int, width: int, activation: str) -> None:
        super().__init__()
        self.gru, self.activation = nn.GRUCell(inputs, width), getattr(torch, activation)
        for weights in (self.gru.weight_ih, self.gru.weight_hh):
            for gate in weights.data.chunk(3):
                nn.init.orthogonal_(gate)
        self.layer = _initialised(nn.Linear(inputs + width, width))

    def forward(
        self, features: Tensor, changes: Tensor, state: Tensor, resets: Tensor
    ) -> tuple[Tensor, Tensor]:
        features = torch.cat([features, changes], 1)
        recalled, kept = [], (~resets)[:, :, None].to(state.dtype)
        for seen, keep in zip(features.unflatten(0, (len(resets), -1)), kept, strict=True):
            recalled.append(self.gru(seen, state))
            state = recalled[-1] * keep
        return self.activation(self.layer(torch.cat([features, torch.cat(recalled)], 1))), state


class Trunk(nn.Module):
    """A convolutional network for each image, then hidden layers over those and the rest."""

    def __init__(self, observations: Observations, tower: Tower, size: Convolutions) -> None:
        super().__init__()
        self.activation = getattr(torch, tower.activation)
        self.layer_norm = bool(observations.images) and size == "small"
        encoders = [_convolutions(leaf, size) for leaf in observations.images]
        self.encoders = nn.ModuleList(encoder for encoder, _ in encoders)
        features = sum(width for _, width in encoders)
        # A few inputs beside thousands of features would have next to no say, and learn it slowly.
        ratio = features / max(observations.width, 1)
        self.vector_gain = math.sqrt(ratio) / 2 if self.layer_norm and ratio > 100 else 1.0
        widths = [observations.width + features, *tower.hidden]
        self.layers = nn.ModuleList(_initialised(nn.Linear(*pair)) for pair in pairwise(widths))

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        if images:
            seen = [
                encode(_fastest_layout(image))
                for encode, image in zip(self.encoders, images, strict=True)
            ]
            parts = (
                [(self.vector_gain * vectors).to(seen[0].dtype), *seen]
                if vectors.shape[1]
                else seen
            )
            vectors = torch.cat(parts, dim=1) if len(parts) > 1 else parts[0]
        for layer in self.layers:
            vectors = layer(vectors)
            if self.layer_norm:
                vectors = nn.functional.layer_norm(vectors.float(), vectors.shape[1:])
            vectors = self.activation(vectors)
        return vectors


class UserTrunk(nn.Module):
    """Hands a user's module its inputs in the nesting of the observation space."""

    def __init__(self, module: nn.Module, observations: Observations) -> None:
        super().__init__()
        self.module = module
        self.observations = observations

    def forward(self, vectors: Tensor, images: Sequence[Tensor]) -> Tensor:
        seen = self.observations
        inputs = {leaf.path: image for leaf, image in zip(seen.images, images, strict=True)}
        start = 0
        for leaf in seen.boxes + seen.codes:
            one_hot = isinstance(leaf.space, spaces.Discrete | spaces.MultiDiscrete)
            shape = (leaf.width,) if one_hot else leaf.space.shape
            inputs[leaf.path] = vectors[:, start : start + leaf.width].reshape(-1, *shape)
            start += leaf.width
        return self.module(nest(seen.space, inputs))


def build_network(architecture: Architecture, observations: Observations, seed: int) -> Network:
    """The same seed gives the same network in every process, its buffers included."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        try:
            return Network(architecture, observations)
        except RondelError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"
            raise RondelError(f"cannot build the network: {cause}") from error


def refuse_batch_statistics(network: Network) -> None:
    """Workers share gradients and nothing else, so batch norm's statistics could never move.

    A pretrained layer is fine: it keeps the statistics that it came with.
    """
    for name, module in network.towers[0].named_modules():
        mean = getattr(module, "running_mean", None)
        by_batch = isinstance(module, nn.modules.batchnorm._BatchNorm)
        if not mean.any() if mean is not None else by_batch:
            raise RondelError(
                f"the network's layer {name.removeprefix('trunk.module.')} is a "
                f"{type(module).__name__}, whose statistics Rondel cannot train. Use LayerNorm or "
                "GroupNorm; the network's inputs are normalised already"
            )


def flatten(tensors: Iterable[Tensor]) -> np.ndarray:
    return torch.cat([tensor.detach().reshape(-1) for tensor in tensors]).cpu().numpy()


def _channels_first(leaf: Leaf, images: Tensor) -> Tensor:
    """Images as [N, C, H, W]."""
    ordered = images.permute(0, *(axis + 1 for axis in leaf.image_axes or ()))
    return ordered[:, None] if ordered.ndim == 3 else ordered.flatten(1, -3)


def _fastest_layout(images: Tensor) -> Tensor:
    """Gradients in float32 take under half the time with the channels last. Else it is no gain."""
    worth_it = images.dtype == torch.float32 and torch.is_grad_enabled()
    return images.contiguous(memory_format=torch.channels_last) if worth_it else images


def _convolutions(leaf: Leaf, size: Convolutions) -> tuple[nn.Module, int]:
    """The layers for one image, and how many features they give."""
    _, channels, height, width = _channels_first(leaf, torch.zeros(1, *leaf.space.shape)).shape
    layers: list[nn.Module] = []
    for filters, kernel, stride in LAYERS[size if min(height, width) >= 36 else "tiny"]:
        # Without padding, the stride can leave the last rows and columns unseen.
        down, across = ((kernel - side) % stride * (size == "small") for side in (height, width))
        padding = math.ceil(down / 2), math.ceil(across / 2)
        convolution = nn.Conv2d(channels, filters, kernel, stride, padding)
        layers += [_initialised(convolution), nn.ReLU(True)]
        channels, height, width = convolution(torch.zeros(channels, height, width)).shape
    return nn.Sequential(*layers, nn.Flatten()), channels * height * width


def _initialised(layer: nn.Linear | nn.Conv2d, gain: float = math.sqrt(2)) -> nn.Module:
    nn.init.orthogonal_(layer.weight, gain)
    if layer.bias is not None:
        nn.init.zeros_(layer.bias)
    return layer
