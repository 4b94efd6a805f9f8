"""An env's two spaces, and their description as plain data for checkpoints."""

from __future__ import annotations

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from rondel.algos.core.errors import RondelError

from .actions import ILLEGAL, Joint, actions_for
from .observations import MaskPlace, Observations, leaves_of, nest


class Spaces:
    def __init__(
        self,
        observation_space: Space[Any],
        action_space: Space[Any],
        mask: MaskPlace | None = None,
        joint: bool = False,
    ) -> None:
        """With `joint`, an action of several discrete entries is scored as one choice."""
        self.actions, self.mask = actions_for(action_space, joint), mask
        self.action_leaves = list(leaves_of(action_space))
        self.mask_sizes = self.actions.choices.mask_sizes if self.actions.choices else []
        self.observations = Observations(observation_space, mask, sum(self.mask_sizes))

    def for_env(self, actions: np.ndarray) -> Any:
        """Rows of actions as a batch in the env's own nesting, shape, range and type."""
        decoded, first = self.actions.decode(actions), self.action_leaves[0]
        if not first.path:
            return np.asarray(decoded[0], first.space.dtype)
        parts = zip(self.action_leaves, decoded, strict=True)
        values = {leaf.path: np.asarray(part, leaf.space.dtype) for leaf, part in parts}
        return nest(self.actions.space, values)

    def each_action(self, batch: Any) -> Any:
        """A sequence of single actions, from a batch as `for_env` gives it."""
        if isinstance(batch, np.ndarray):
            return batch
        paths = [leaf.path for leaf in self.action_leaves]
        each = zip(*(leaf.pick(batch) for leaf in self.action_leaves), strict=True)
        return [nest(self.actions.space, dict(zip(paths, one, strict=True))) for one in each]

    def stuck(self, rows: np.ndarray) -> np.ndarray:
        """Whether each of `rows` has an action mask that allows nothing in some entry."""
        starts = np.cumsum([0, *self.mask_sizes[:-1]])
        allowed = np.logical_or.reduceat(self.observations.masks(rows), starts, axis=1)
        return (~allowed).sum(1) > 0

    def random_actions(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Rows of legal ones."""
        actions = self.actions
        scores = np.zeros((len(rows), actions.width), np.float32)
        if self.mask and actions.choices:
            legal = actions.choices.legal(self.observations.masks(rows))
            scores[:, : actions.choices.width] = ILLEGAL * ~legal
        noise = actions.noise(len(rows), rng)
        scores[:, : noise.shape[1]] += noise
        return actions.mode(scores)  # `sample` would make the driver import Numba

    def describe(self) -> list[Any]:
        options = {"mask": self.mask, "joint": isinstance(self.actions, Joint)}
        pair = [_describe(self.observations.space), _describe(self.actions.space)]
        return [*pair, options] if any(options.values()) else pair

    @staticmethod
    def described(description: list[Any]) -> Spaces:
        observations, actions, *options = description
        return Spaces(_build(observations), _build(actions), **dict(*options))

    def __str__(self) -> str:
        masked = f", with an action mask ({self.mask})" if self.mask else ""
        return f"observations {self.observations.space}, actions {self.actions.space}{masked}"


def check_same_spaces(
    learned: Spaces,
    other: Spaces,
    problem: str = "the env's spaces are not those that this run learned in",
    *,
    to_learn: bool = False,
    exactly: bool = False,
) -> None:
    """Observations' bounds may differ, and for a policy that is `to_learn` actions' may too."""
    one, two = learned.describe(), other.describe()
    alike = _without_bounds(one) == _without_bounds(two) and (to_learn or one[1] == two[1])
    if not (one == two if exactly else alike):
        raise RondelError(f"{problem}:\n  learned: {learned}\n  given:   {other}")


def _without_bounds(data: Any) -> Any:
    if isinstance(data, dict):
        return {key: _without_bounds(v) for key, v in data.items() if key not in ("low", "high")}
    return [*map(_without_bounds, data)] if isinstance(data, list) else data


def _describe(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"dict": [[key, _describe(part)] for key, part in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"tuple": [_describe(part) for part in space]}
    if isinstance(space, spaces.Discrete):
        return {"n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiBinary):
        return {"bits": list(space.shape)}
    dtype = str(space.dtype)
    if isinstance(space, spaces.MultiDiscrete):
        return {"nvec": space.nvec.tolist(), "start": space.start.tolist(), "dtype": dtype}
    low, high = (
        bound.flat[0].item() if len(np.unique(bound)) == 1 else bound.tolist()
        for bound in (space.low, space.high)
    )
    return {"low": low, "high": high, "shape": list(space.shape), "dtype": dtype}


def _build(data: dict[str, Any]) -> Space[Any]:
    if "dict" in data:
        return spaces.Dict([(key, _build(part)) for key, part in data["dict"]])
    if "tuple" in data:
        return spaces.Tuple(map(_build, data["tuple"]))
    if "n" in data:
        return spaces.Discrete(**data)
    if "bits" in data:
        return spaces.MultiBinary(data["bits"])
    if "nvec" in data:
        return spaces.MultiDiscrete(**data)
    low, high = (np.full(data["shape"], data[key], data["dtype"]) for key in ("low", "high"))
    return spaces.Box(low, high, dtype=data["dtype"])
