"""Observations of any supported space, packed as one flat row each.

A row holds a float32 vector: Box values first, then one-hot codes and bits, and last any action
mask. If the space has images, the row is uint8 instead: the vector's bytes, then the pixels, so
that replay keeps them small.
"""

import json
import math
import shlex
from collections.abc import Callable, Iterator
from functools import cache, reduce
from operator import getitem
from typing import Any, Literal, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from rondel.algos.core.errors import RondelError

MOST_FEATURES = 262_144
SMALLEST_IMAGE = 8

MASK = "action_mask"
DISCRETE = spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary

Path = tuple[str | int, ...]
MaskPlace = Literal["entry", "separate"]  # in a Dict observation, or given beside the observation


def choice_counts(space: Any) -> np.ndarray:
    """How many values each entry of a discrete space has."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(math.prod(space.shape), 2)
    return np.ravel(space.nvec if hasattr(space, "nvec") else space.n)


class Leaf(NamedTuple):
    """A space that holds no others, and the keys that lead to it."""

    path: Path
    space: Any

    def pick(self, observation: Any) -> Any:
        return reduce(getitem, self.path, observation)

    @property
    def image_axes(self) -> tuple[int, ...] | None:
        """For an image, its axes in the order channels..., height, width."""
        shape = self.space.shape
        if not isinstance(self.space, spaces.Box) or self.space.dtype != np.uint8:
            return None
        # Two equal neighbours are the sides of a square; otherwise channels are the shorter end.
        last = (
            len(shape) == 3
            and shape[1] != shape[2]
            and (shape[0] == shape[1] or shape[2] < shape[0])
        )
        axes = {2: (0, 1), 3: (2, 0, 1) if last else (0, 1, 2), 4: (0, 3, 1, 2)}.get(len(shape))
        return axes if axes and min(shape[a] for a in axes[-2:]) >= SMALLEST_IMAGE else None

    @property
    def choices(self) -> np.ndarray:
        return choice_counts(self.space)

    @property
    def width(self) -> int:
        if isinstance(self.space, spaces.Box | spaces.MultiBinary):
            return math.prod(self.space.shape)
        return sum(self.choices.tolist())

    def code(self, values: Any, constant: Callable[[np.ndarray], Any] = np.asarray) -> Any:
        """The boolean code [N, width] of `values` [N, entries]; an array or a tensor.

        `constant` makes an array into the same kind. Bits are their own code.
        """
        if isinstance(self.space, spaces.MultiBinary):
            return values != 0
        entries, choices = _code_columns(tuple(self.choices.tolist()))
        from_zero = values - constant(np.ravel(self.space.start).astype(np.int64))
        return from_zero[:, constant(entries)] == constant(choices)


class Observations:
    """Packs and unpacks the observations of one space."""

    def __init__(
        self, space: Space[Any], mask: MaskPlace | None = None, mask_width: int = 0
    ) -> None:
        self.space = space
        self.leaves = list(leaves_of(space))
        _refuse_unusable(self.leaves)
        in_mask = [leaf for leaf in self.leaves if mask == "entry" and leaf.path[0] == MASK]
        shown = [leaf for leaf in self.leaves if not (in_mask and leaf.path[0] == MASK)]
        self.images = [leaf for leaf in shown if leaf.image_axes]
        others = [leaf for leaf in shown if not leaf.image_axes]
        self.boxes = [leaf for leaf in others if isinstance(leaf.space, spaces.Box)]
        self.codes = [leaf for leaf in others if not isinstance(leaf.space, spaces.Box)]
        self.codes += [
            Leaf(leaf.path, spaces.MultiBinary(leaf.space.shape or 1)) for leaf in in_mask
        ]
        self.mask_width = mask_width if mask else 0
        self.separate_mask = mask == "separate"
        if in_mask:
            check_mask_width(sum(math.prod(leaf.space.shape) for leaf in in_mask), mask_width)
        self.measured = sum(leaf.width for leaf in self.boxes)  # the inputs that get normalised
        self.width = self.measured + sum(leaf.width for leaf in self.codes)
        self.width += self.mask_width * self.separate_mask
        self._plain = isinstance(space, spaces.Box) and not (self.images or mask)  # the quick way
        self.row_bytes = 4 * self.width + sum(leaf.width for leaf in self.images)
        if not self.row_bytes or self.width > MOST_FEATURES:
            raise RondelError(
                f"the observation space {space} makes {self.width:,} network inputs; "
                f"Rondel takes 1 to {MOST_FEATURES:,}, besides uint8 images"
            )

    def pack(self, batch: Any, masks: np.ndarray | None = None) -> np.ndarray:
        """New rows from a batch as a vector env gives it: arrays, in the space's nesting."""
        if self._plain:
            return _flat(self.leaves[0], batch, np.float32).copy()
        return self._pack(lambda leaf: leaf.pick(batch), masks)

    def pack_each(self, observations: list[Any], masks: np.ndarray | None = None) -> np.ndarray:
        """New rows from a list of single observations."""
        if self._plain:
            return _flat(self.leaves[0], observations, np.float32)
        return self._pack(lambda leaf: [leaf.pick(one) for one in observations], masks)

    def is_single(self, given: Any) -> bool:
        """Whether `given` is one observation, and not a batch or a list of them."""
        leaf = self.leaves[0]
        if leaf.path and isinstance(given, list):
            return False
        return np.ndim(leaf.pick(given)) == len(leaf.space.shape)

    def declared_peaks(self) -> np.ndarray:
        """The largest pixel value that each image may have."""
        return np.array([max(leaf.space.high.max(), 1) for leaf in self.images], np.uint8)

    def no_rows(self) -> np.ndarray:
        if self.images:
            return np.empty((0, self.row_bytes), np.uint8)
        return np.empty((0, self.width), np.float32)

    def vectors(self, rows: np.ndarray) -> np.ndarray:
        """The float32 part of `rows`, [N, width]."""
        if not self.images:
            return rows
        return rows[:, : 4 * self.width].copy().view(np.float32)

    def masks(self, rows: np.ndarray) -> np.ndarray:
        """The action masks in `rows`, as booleans [N, mask_width]."""
        return self.vectors(rows)[:, self.width - self.mask_width :] != 0

    def pixels(self, rows: np.ndarray) -> Iterator[np.ndarray]:
        """Each image in `rows`, in the shape of its space."""
        start = 4 * self.width
        for leaf in self.images:
            yield rows[:, start : start + leaf.width].reshape(-1, *leaf.space.shape)
            start += leaf.width

    def _pack(self, values: Callable[[Leaf], Any], masks: np.ndarray | None) -> np.ndarray:
        parts = [_flat(leaf, values(leaf), np.float32) for leaf in self.boxes]
        parts += [_checked_code(leaf, _flat(leaf, values(leaf), np.int64)) for leaf in self.codes]
        if self.separate_mask:
            parts.append(np.asarray(masks, np.float32, order="C"))
        pixels = [_flat(leaf, values(leaf), np.uint8) for leaf in self.images]
        if len(counts := {len(part) for part in parts + pixels}) > 1:
            raise RondelError(f"the parts of a batch differ in length: {sorted(counts)}")
        if not self.images:
            return np.concatenate(parts, axis=1)
        return np.concatenate([part.view(np.uint8) for part in parts] + pixels, axis=1)


def leaves_of(space: Space[Any], path: Path = ()) -> Iterator[Leaf]:
    if isinstance(space, spaces.Dict | spaces.Tuple):
        inner = space.items() if isinstance(space, spaces.Dict) else enumerate(space)
        for key, part in inner:
            yield from leaves_of(part, (*path, key))
    else:
        yield Leaf(path, space)


def nest(space: Space[Any], values: dict[Path, Any], path: Path = ()) -> Any:
    """The value of each leaf, in the dicts and tuples of `space`."""
    if isinstance(space, spaces.Dict):
        return {key: nest(part, values, (*path, key)) for key, part in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest(part, values, (*path, i)) for i, part in enumerate(space))
    return values[path]


def check_mask_width(given: int, wanted: int) -> None:
    if given != wanted:
        raise RondelError(
            f"the action mask has {given} entries, but the action space has {wanted} choices. "
            "If it is not meant as a mask, give --no-masks"
        )


def _refuse_unusable(leaves: list[Leaf]) -> None:
    bad = [leaf for leaf in leaves if not isinstance(leaf.space, (spaces.Box, *DISCRETE))]
    if not bad:
        return
    where = "".join(f"[{key!r}]" for key in bad[0].path)
    message = (
        f"the observation space {type(bad[0].space).__name__}{where and f' of observation{where}'} "
        "is not supported; use Box, Discrete, MultiDiscrete, MultiBinary, or a Dict or Tuple"
    )
    dropped = [leaf.path[:1] for leaf in bad]
    kept = [*dict.fromkeys(leaf.path[0] for leaf in leaves if leaf.path[:1] not in dropped)]
    if kept and sum(leaf.path[:1] in dropped for leaf in leaves) == len(bad):  # nothing else goes
        wrapper = f"{{gymnasium.wrappers:FilterObservation: {{filter_keys: {json.dumps(kept)}}}}}"
        message += f". To leave that part out, add\n  --wrappers {shlex.quote(wrapper)}"
    raise RondelError(message)


def _flat(leaf: Leaf, values: Any, dtype: type) -> np.ndarray:
    array = (
        np.asarray(values, np.float32, order="C")
        if dtype is np.float32
        else _whole(leaf, values, dtype)
    )
    shape = leaf.space.shape
    if not array.ndim or array.shape[1:] != shape:
        raise RondelError(
            f"a batch of observations of {leaf.space} must have the shape "
            f"{('N', *shape)}, not {array.shape}"
        )
    return array if len(shape) == 1 else array.reshape(len(array), math.prod(shape))


def _whole(leaf: Leaf, values: Any, dtype: type) -> np.ndarray:
    """`values` as integers of this type, which must change none of them."""
    given = np.asarray(values)
    with np.errstate(invalid="ignore"):
        array: np.ndarray = np.asarray(given, dtype, order="C")
    if array.dtype != given.dtype and (changed := array != given).any():
        raise RondelError(
            f"an observation holds {given[changed][0]}, which the type {leaf.space.dtype} of its "
            f"space, {leaf.space}, cannot hold; correct the space or the observation"
        )
    return array


def _checked_code(leaf: Leaf, values: np.ndarray) -> np.ndarray:
    codes, bits = leaf.code(values), isinstance(leaf.space, spaces.MultiBinary)
    if (codes != values).any() if bits else np.count_nonzero(codes) != values.size:
        raise RondelError(f"an observation lies outside its space, {leaf.space}")
    return codes.astype(np.float32, order="C")


@cache
def _code_columns(counts: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """For each column of a one-hot code: which entry it is about, and which value of that."""
    return np.arange(len(counts)).repeat(counts), np.concatenate([np.arange(n) for n in counts])
