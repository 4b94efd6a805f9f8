"""A policy as one torch module, from raw observations to actions as the env takes them."""

from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rondel.algos.algorithm import Algorithm
from rondel.algos.env_io.observations import MASK, Leaf
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.networks.autograd import Autograd
from rondel.algos.networks.modules import build_network
from rondel.algos.training.messages import Snapshot

from .estimates import estimates_of


class PolicyModule(nn.Module):
    """It takes a batch for each of `examples()`, in that order, and gives tensors by name."""

    center: Tensor
    matrix: Tensor
    pixel_center: Tensor

    def __init__(self, algorithm: Algorithm, spaces: Spaces, seed: int, snapshot: Snapshot) -> None:
        super().__init__()
        self._algorithm, self._spaces, self._scaling = algorithm, spaces, snapshot.scaling
        self._masking = algorithm.masking(spaces) if spaces.mask else None
        self.network = build_network(algorithm.architecture(spaces), spaces.observations, seed)
        Autograd(self.network).load(snapshot.weights, snapshot.scaling)
        for name in ("center", "matrix", "pixel_center"):
            self.register_buffer(name, torch.tensor(getattr(snapshot.scaling, name)))
        self.eval()

    def examples(self) -> dict[str, Tensor]:
        """A batch of two for each input, by its name."""
        layout = self._spaces.observations
        inputs = {leaf_name("observation", leaf): _zeros(leaf.space) for leaf in layout.leaves}
        if layout.separate_mask:
            inputs[MASK] = torch.ones(2, layout.mask_width, dtype=torch.bool)
        if self.network.state_width:
            inputs["state"] = torch.zeros(2, self.network.state_width)
        return inputs

    def forward(self, *tensors: Tensor) -> dict[str, Tensor]:
        layout, space = self._spaces.observations, self._spaces.actions
        constant = partial(torch.as_tensor, device=self.center.device)
        scaling = self._scaling._replace(
            center=self.center, matrix=self.matrix, pixel_center=self.pixel_center
        )
        count = len(layout.leaves) + layout.separate_mask + bool(self.network.state_width)
        if len(tensors) != count:
            raise TypeError(f"this policy takes {', '.join(self.examples())}")
        given = {leaf.path: tensor for leaf, tensor in zip(layout.leaves, tensors, strict=False)}
        parts = [given[leaf.path].reshape(-1, leaf.width) for leaf in layout.boxes]
        for leaf in layout.codes:
            parts.append(
                leaf.code(given[leaf.path].reshape(-1, len(leaf.choices)).long(), constant)
            )
        if layout.separate_mask:
            parts.append(tensors[len(layout.leaves)])
        blank = self.center.new_zeros(tensors[0].shape[0], 0)
        vectors = torch.cat([part.float() for part in parts], 1) if parts else blank
        images = scaling.scale_images(
            [given[leaf.path].to(torch.float32, copy=True) for leaf in layout.images]
        )
        state = tensors[-1] if self.network.state_width else None
        resets = blank.new_zeros(1, blank.shape[0], dtype=torch.bool)
        scaled = scaling.apply(vectors) if parts else blank
        outputs, state = self.network(scaled, images, state, resets)
        if self._masking:
            outputs = self._masking.apply(outputs, vectors[:, -layout.mask_width :] != 0, constant)
        best = space.decode(space.mode(self._algorithm.read(outputs)[1], constant), constant)
        named = {
            leaf_name("action", leaf): part.to(_zeros(leaf.space).dtype)
            for leaf, part in zip(self._spaces.action_leaves, best, strict=True)
        }
        named |= estimates_of(outputs, self._algorithm, self._spaces, scaling, constant)
        return named if state is None else named | {"next_state": state}


def leaf_name(root: str, leaf: Leaf) -> str:
    return ".".join([root, *map(str, leaf.path)])


def _zeros(space: Any) -> Tensor:
    return torch.from_numpy(np.zeros((2, *space.shape), space.dtype))
