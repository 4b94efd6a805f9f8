"""Action spaces, and the distribution that a network's scores [N, width] define over each.

Inside Rondel an action is a row: indices from zero, or reals scaled so that bounds are ±1.
Methods with a `constant` take arrays or tensors; it makes an array into the same kind.
"""

from __future__ import annotations

import importlib
import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, reduce
from itertools import accumulate, pairwise, product
from operator import add, or_
from typing import TYPE_CHECKING, Any

import numpy as np
from gymnasium import spaces

from rondel.algos.core.errors import RondelError

from .observations import DISCRETE, choice_counts, leaves_of

if TYPE_CHECKING:
    from torch import Tensor

Constant = Callable[[np.ndarray], Any]
LOG_STD_RANGE = (-5.0, 2.0)
MOST_SCORES, MOST_JOINT_CHOICES = 65_536, 4096
ILLEGAL = -1e20  # the score of a masked action; infinity would turn products with 0 into NaN


def library_of(array: Any) -> Any:
    """NumPy or torch, for the functions that are the same in both."""
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def is_legal(scores: Any) -> Any:
    return scores > ILLEGAL / 2


class Distribution(ABC):
    choices: Choices | None = None  # its discrete entries, whose logits come first in the scores
    reals: Reals | None = None  # and its continuous ones

    @abstractmethod
    def decode(self, actions: Any, constant: Constant = np.asarray) -> list[Any]:
        """Rows of actions as the env takes them: a batch for each leaf of its space."""

    @abstractmethod
    def log_prob_and_entropy(
        self, scores: Tensor, actions: Tensor, uniform: float = 0
    ) -> tuple[Tensor, Tensor]: ...

    def log_prob(self, scores: np.ndarray, actions: np.ndarray, uniform: float = 0) -> np.ndarray:
        """The same for arrays."""
        import torch

        tensors = torch.from_numpy(scores), torch.from_numpy(actions)
        return self.log_prob_and_entropy(*tensors, uniform)[0].numpy()


class Choices(Distribution):
    """Discrete, MultiDiscrete and MultiBinary: a categorical distribution for each entry."""

    def __init__(self, space: Any) -> None:
        self.space, self.choices = space, self
        self.sizes = self.mask_sizes = choice_counts(space).tolist()
        self.width = sum(self.sizes)
        if self.width > MOST_SCORES:
            raise RondelError(f"the action space {space} has over {MOST_SCORES:,} choices")
        self._start = np.asarray(getattr(space, "start", 0), np.int64)
        self._batch_shape = (-1, *space.shape)
        # Each entry's columns, padded with its first one, which argmax then never picks.
        index = np.arange(max(self.sizes))
        self._columns = np.array([index * (index < size) for size in self.sizes])
        self._columns += np.cumsum([0, *self.sizes[:-1]])[:, None]

    def mode(self, scores: Any, constant: Constant = np.asarray) -> Any:
        if len(self.sizes) == 1:
            return scores.argmax(1)[:, None]
        return scores[:, constant(self._columns)].argmax(2)

    def decode(self, actions: Any, constant: Constant = np.asarray) -> list[Any]:
        return [actions.reshape(self._batch_shape) + constant(self._start)]

    def legal(self, masks: Any, constant: Constant = np.asarray) -> Any:
        """Which scores [N, width] the env's `masks` [N, sum(mask_sizes)] allow."""
        return masks

    def noise(self, count: int, rng: np.random.Generator, uniform: float = 0) -> np.ndarray:
        """Gumbel noise. With chance `uniform` it drowns an entry's logits, and so picks evenly."""
        gumbel = -np.log(rng.standard_exponential((count, self.width), np.float32) + 1e-30)
        if uniform:
            randomly = rng.random((count, len(self.sizes))) < uniform
            gumbel[randomly.repeat(self.sizes, axis=1)] *= 1e10
        return gumbel

    def sample(self, logits: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """A draw from softmax(logits), or the mode where `noise` is 0."""
        actions = np.empty((len(logits), len(self.sizes)), np.int64)
        sampling().noisy_argmax(logits, noise, self._columns, actions)
        return actions

    def log_prob_and_entropy(
        self, logits: Tensor, actions: Tensor, uniform: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The log-probability [N] of `actions` under `sample`, and its entropy [N]."""
        chosen, entropies = [], []
        # Choices go on the first axis: torch is slow to reduce over a short last one.
        for part, taken in zip(logits.T.split(self.sizes), actions.T, strict=True):
            log_p = part.log_softmax(0)
            if uniform:
                even = is_legal(part) / is_legal(part).sum(0)
                log_p = ((1 - uniform) * log_p.exp() + uniform * even).clamp(min=1e-30).log()
            chosen.append(log_p.gather(0, taken[None]).squeeze(0))
            entropies.append(-(log_p.exp() * log_p).sum(0))
        return reduce(add, chosen), reduce(add, entropies)

    def explain(self, logits: Any, constant: Constant = np.asarray) -> dict[str, Any]:
        """The distribution, as a user reads it."""
        xp, parts = library_of(logits), []
        for start, end in pairwise(accumulate(self.sizes, initial=0)):
            odds = xp.exp(logits[:, start:end] - xp.amax(logits[:, start:end], 1)[:, None])
            parts.append(odds / odds.sum(1)[:, None])
        return {"probabilities": xp.concatenate(parts, 1)}


class Joint(Choices):
    """Several discrete entries as one choice among all their combinations, for Q-learning."""

    def __init__(self, entries: Choices | Mixed) -> None:
        assert entries.choices
        sizes = entries.choices.sizes
        if (count := math.prod(sizes)) > MOST_JOINT_CHOICES:
            raise RondelError(
                f"Q-learning takes up to {MOST_JOINT_CHOICES:,} combinations of choices, and "
                f"{entries.space} has more; use ppo"
            )
        super().__init__(spaces.Discrete(count))
        self.space, self.mask_sizes, self._entries = entries.space, sizes, entries
        self._combinations = np.array([*product(*map(range, sizes))])
        self._mask_columns = self._combinations + np.cumsum([0, *sizes[:-1]])

    def decode(self, actions: Any, constant: Constant = np.asarray) -> list[Any]:
        return self._entries.decode(constant(self._combinations)[actions[:, 0]], constant)

    def legal(self, masks: Any, constant: Constant = np.asarray) -> Any:
        return masks[:, constant(self._mask_columns)].sum(2) == len(self.mask_sizes)


class Reals(Distribution):
    """Box: a diagonal Gaussian. The scores are its means, then its log standard deviations."""

    def __init__(self, space: spaces.Box) -> None:
        self.space, self.reals = space, self
        self.size = math.prod(space.shape)
        self.width = 2 * self.size
        low, high = space.low.astype(np.float64), space.high.astype(np.float64)
        bounded = (low > -1e30) & (high < 1e30)
        finite_low, finite_high = np.where(bounded, low, -1), np.where(bounded, high, 1)
        self._middle = np.where(bounded, (finite_low + finite_high) / 2, np.clip(0, low, high))
        self._reach = (finite_high - finite_low) / 2
        self._low, self._high = low, high
        self._limits = np.where(bounded, 1, np.inf).astype(np.float32).reshape(-1, 1)

    def mode(self, scores: Any, constant: Constant = np.asarray) -> Any:
        return scores[:, : self.size]

    def decode(self, actions: Any, constant: Constant = np.asarray) -> list[Any]:
        """They are scaled to the env's bounds, and clipped to them."""
        middle, reach, low, high = (
            constant(np.asarray(array))
            for array in (self._middle, self._reach, self._low, self._high)
        )
        values = (middle + reach * actions.reshape(-1, *self.space.shape)).clip(low, high)
        return [values if np.dtype(self.space.dtype).kind == "f" else values.round()]

    def noise(self, count: int, rng: np.random.Generator, uniform: float = 0) -> np.ndarray:
        return rng.standard_normal((count, self.size), np.float32)

    def sample(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.mode(scores) + np.exp(scores[:, self.size :].clip(*LOG_STD_RANGE)) * noise

    def log_prob_and_entropy(
        self, scores: Tensor, actions: Tensor, uniform: float = 0
    ) -> tuple[Tensor, Tensor]:
        """The log-density [N] of `actions` before clipping, and the entropy [N]."""
        # Entries go on the first axis: torch is slow to reduce over a short last one.
        mean, log_std = scores.T.chunk(2)
        log_std = log_std.clamp(*LOG_STD_RANGE)
        deviations = (actions.T.contiguous() - mean) / log_std.exp()
        entropy = log_std.sum(0) + self.size * 0.5 * math.log(2 * math.pi * math.e)
        return 0.5 * (self.size - (deviations * deviations).sum(0)) - entropy, entropy

    def squared_excess(self, scores: Tensor) -> Tensor:
        """How far the means lie beyond their bounds, squared and summed: [N].

        `scores` may have other columns before these.
        """
        mean = scores.T[-self.width : -self.size]
        limits = mean.new_tensor(self._limits)
        excess = mean - mean.detach().clamp(-limits, limits)
        return (excess * excess).sum(0)

    def explain(self, scores: Any, constant: Constant = np.asarray) -> dict[str, Any]:
        """The standard deviation of sampled actions before clipping, in the env's units."""
        spread = library_of(scores).exp(scores[:, self.size :].clip(*LOG_STD_RANGE))
        return {"std": spread * constant(np.ravel(self._reach).astype(np.float32))}


class Mixed(Distribution):
    """A Dict or Tuple. A row holds all its discrete entries, and then all its continuous ones."""

    def __init__(self, space: spaces.Dict | spaces.Tuple) -> None:
        self.space = space
        self._leaves = [actions_for(leaf.space) for leaf in leaves_of(space)]
        sizes = [size for leaf in self._leaves if leaf.choices for size in leaf.choices.sizes]
        boxes: list[Any] = [leaf.space for leaf in self._leaves if leaf.reals]
        if sizes:
            self.choices = Choices(spaces.MultiDiscrete(sizes))
        if boxes:
            low, high = (
                np.hstack([getattr(b, end).ravel() for b in boxes]) for end in ("low", "high")
            )
            self.reals = Reals(spaces.Box(low.astype(float), high.astype(float), dtype=np.float64))
        if not self._leaves:
            raise RondelError(f"the action space {space} is empty")
        # Each of the two that there is, with its columns in the scores and the noise, and in a row.
        logits, entries = sum(sizes), len(sizes)
        both = (
            (self.choices, slice(logits), slice(entries)),
            (self.reals, slice(logits, None), slice(entries, None)),
        )
        self._parts: list[tuple[Any, slice, slice]] = [part for part in both if part[0]]
        self.width = sum(part[0].width for part in self._parts)
        starts = {True: 0, False: entries}
        self._columns = []
        for leaf in self._leaves:
            start = starts[bool(leaf.choices)]
            starts[bool(leaf.choices)] = end = start + math.prod(leaf.space.shape or ())
            self._columns.append(slice(start, end))

    def mode(self, scores: Any, constant: Constant = np.asarray) -> Any:
        return self._row([part.mode(scores[:, own], constant) for part, own, *_ in self._parts])

    def decode(self, actions: Any, constant: Constant = np.asarray) -> list[Any]:
        pairs = zip(self._leaves, self._columns, strict=True)
        return [leaf.decode(actions[:, columns], constant)[0] for leaf, columns in pairs]

    def noise(self, count: int, rng: np.random.Generator, uniform: float = 0) -> np.ndarray:
        return np.hstack([part.noise(count, rng, uniform) for part, *_ in self._parts])

    def sample(self, scores: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self._row([p.sample(scores[:, own], noise[:, own]) for p, own, _ in self._parts])

    def log_prob_and_entropy(
        self, scores: Tensor, actions: Tensor, uniform: float = 0
    ) -> tuple[Tensor, Tensor]:
        terms = []
        for part, own, entries in self._parts:
            taken = actions[:, entries].long() if part.choices else actions[:, entries].float()
            terms.append(part.log_prob_and_entropy(scores[:, own], taken, uniform))
        log_probabilities, entropies = zip(*terms, strict=True)
        return reduce(add, log_probabilities), reduce(add, entropies)

    def explain(self, scores: Any, constant: Constant = np.asarray) -> dict[str, Any]:
        return reduce(
            or_, (part.explain(scores[:, own], constant) for part, own, *_ in self._parts)
        )

    @staticmethod
    def _row(parts: list[Any]) -> Any:
        xp = library_of(parts[0])
        return xp.concatenate([xp.asarray(part, dtype=parts[-1].dtype) for part in parts], 1)


Actions = Choices | Reals | Mixed


@cache
def sampling() -> Any:
    """The compiled samplers. A driver needs this module without Numba."""
    return importlib.import_module(f"{__package__}.sampling")


def actions_for(space: Any, joint: bool = False) -> Actions:
    """With `joint`, several discrete entries become one."""
    if isinstance(space, spaces.Box):
        return Reals(space)
    if not isinstance(space, (*DISCRETE, spaces.Dict, spaces.Tuple)):
        raise RondelError(
            f"the action space {type(space).__name__} is not supported; use Discrete, "
            "MultiDiscrete, MultiBinary, Box, or a Dict or Tuple of them"
        )
    entries = Choices(space) if isinstance(space, DISCRETE) else Mixed(space)
    several = not (isinstance(space, spaces.Discrete) or entries.reals)
    return Joint(entries) if joint and several else entries
