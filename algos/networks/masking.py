"""Action masks: a network's score for a masked action is replaced by a hugely negative one.

So every algorithm sees such an action as one that is never the best, and has no probability.
"""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from rondel.algos.env_io.actions import ILLEGAL, Constant, library_of
from rondel.algos.env_io.spaces import Spaces

from .model import Gradient, Loss, Model, Observed, Sequences
from .normalizer import Scaling

if TYPE_CHECKING:
    from torch import Tensor


class Masking:
    def __init__(self, spaces: Spaces, score_columns: np.ndarray, outputs: int) -> None:
        assert spaces.actions.choices
        self.layout, self._choices = spaces.observations, spaces.actions.choices
        columns = score_columns[: self._choices.width]
        self._is_choice = np.isin(np.arange(outputs), columns)
        self._choice_of = np.zeros(outputs, np.int64)
        self._choice_of[columns] = np.arange(len(columns))

    def apply(self, outputs: Any, masks: Any, constant: Constant = np.asarray) -> Any:
        """For arrays or tensors. A final state's mask may allow nothing, and is then ignored."""
        legal = self._choices.legal(masks, constant)
        illegal = ~legal & (legal.sum(1) > 0)[:, None]
        blocked = illegal[:, constant(self._choice_of)] & constant(self._is_choice)
        return library_of(outputs).where(blocked, ILLEGAL, outputs)


class Masked(Model):
    """Another model, with the mask in each observation applied to its outputs."""

    def __init__(self, model: Model, masking: Masking) -> None:
        self._model, self._masking = model, masking
        self.size, self.state_width = model.size, model.state_width

    def predict(self, observed: Observed) -> np.ndarray:
        return self._masking.apply(self._model.predict(observed), self._masks(observed))

    def step(self, rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        outputs, state = self._model.step(rows, state)
        return self._masking.apply(outputs, self._masks(rows)), state

    def gradient(self, loss: Loss, observed: Observed, *arrays: np.ndarray) -> Gradient:
        import torch

        def masked_loss(outputs: Tensor, masks: Tensor, *rest: Tensor) -> Any:
            constant = partial(torch.as_tensor, device=outputs.device)
            return loss(self._masking.apply(outputs, masks, constant), *rest)

        return self._model.gradient(masked_loss, observed, self._masks(observed), *arrays)

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        self._model.rescale(scaling)

    def _load(self, weights: np.ndarray) -> None:
        self._model._load(weights)

    def _masks(self, observed: Observed) -> np.ndarray:
        rows = observed.rows if isinstance(observed, Sequences) else observed
        return self._masking.layout.masks(rows)
