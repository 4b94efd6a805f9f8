"""Replay buffers: preallocated rings, sampled in batches."""

from itertools import accumulate, pairwise

import numpy as np

from rondel.algos.core.errors import RondelError
from rondel.algos.core.memory import available_bytes
from rondel.algos.env_io.observations import Leaf, Observations

from .returns import Transitions

BRANCHING = 16
DEFAULT_TRANSITIONS, DEFAULT_BYTES = 100_000, 2**30
RECENT_FRAMES = 8192


def default_capacity(layout: Observations, workers: int) -> int:
    """One worker's share. It fits even if what looks like a stack of frames is not one."""
    most = max(_transition_bytes(layout), layout.row_bytes)
    return min(-(-DEFAULT_TRANSITIONS // workers), max(DEFAULT_BYTES // most, 1))


def check_memory(capacity: int, layout: Observations, workers: int) -> None:
    needed = workers * capacity * _transition_bytes(layout)
    if needed > (free := available_bytes()):
        raise RondelError(
            f"replay_size {capacity:,} in {workers} worker(s) needs "
            f"{needed / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB is free"
        )


def _transition_bytes(layout: Observations) -> int:
    """With images, a step brings one new frame of each stack."""
    if not layout.images:
        return 2 * layout.row_bytes + 4 * 8
    frames = sum(leaf.width // _stacked(leaf) + 16 * _stacked(leaf) + 64 for leaf in layout.images)
    return 4 * layout.width + frames + 128


def _stacked(image: Leaf) -> int:
    """How many frames an image has, one after the other. Three planes are taken for colours."""
    shape = image.space.shape
    is_stack = len(shape) == 4 or (image.image_axes == (0, 1, 2) and shape[0] != 3)
    return shape[0] if is_stack else 1


class Frames:
    """Splits rows with images into frames, and gives equal recent frames the same bytes object.

    So a frame is held once, though it is in several stacks and in two transitions of each. Python
    frees it when the last of those is overwritten.
    """

    def __init__(self, layout: Observations) -> None:
        sizes = [4 * layout.width] * bool(layout.width)
        sizes += [
            leaf.width // _stacked(leaf) for leaf in layout.images for _ in range(_stacked(leaf))
        ]
        self._parts = list(pairwise(accumulate(sizes, initial=0)))
        self._recent: dict[bytes, bytes] = {}
        self._older: dict[bytes, bytes] = {}

    def split(self, rows: np.ndarray) -> np.ndarray:
        """[N, frames] objects. Call `forget_old` between batches."""
        frames = np.empty((len(rows), len(self._parts)), object)
        for i, row in enumerate(rows):
            for j, (start, end) in enumerate(self._parts):
                frames[i, j] = self._shared(row[start:end].tobytes())
        return frames

    def join(self, frames: np.ndarray) -> np.ndarray:
        return np.frombuffer(bytearray().join(frames.flat), np.uint8).reshape(len(frames), -1)

    def forget_old(self) -> None:
        if len(self._recent) > RECENT_FRAMES:
            self._recent, self._older = {}, self._recent

    def _shared(self, frame: bytes) -> bytes:
        frame = self._older.get(frame, frame)
        return self._recent.setdefault(frame, frame)


class Replay:
    """Samples uniformly from the latest `capacity` transitions."""

    _storage: Transitions

    def __init__(
        self, capacity: int, rng: np.random.Generator, frames: Frames | None = None
    ) -> None:
        self.capacity, self._frames = capacity, frames
        self._rng = rng
        self._added = 0

    def __len__(self) -> int:
        return min(self._added, self.capacity)

    def add(self, batch: Transitions) -> np.ndarray:
        """Returns where the transitions went."""
        if frames := self._frames:
            frames.forget_old()
            batch = batch._replace(
                rows=frames.split(batch.rows), successors=frames.split(batch.successors)
            )
        if not hasattr(self, "_storage"):
            # Filled, not merely reserved, so that without images memory stays flat from here on.
            self._storage = Transitions(
                *(np.full((self.capacity, *part.shape[1:]), 0, part.dtype) for part in batch)
            )
        count = min(len(batch.rewards), self.capacity)
        places = (self._added + np.arange(count)) % self.capacity
        for stored, part in zip(self._storage, batch, strict=True):
            stored[places] = part[len(part) - count :]
        self._added += count
        return places

    def held(self) -> Transitions:
        """All of its transitions, oldest first."""
        return self._at(np.arange(self._added - len(self), self._added) % self.capacity)

    def sample(self, count: int) -> tuple[Transitions, np.ndarray, np.ndarray]:
        """Transitions, their places, and their weights in the loss."""
        places, weights = self._draw(count)
        return self._at(places), places, weights

    def _at(self, places: np.ndarray) -> Transitions:
        batch = Transitions(*(part.take(places, axis=0) for part in self._storage))
        if frames := self._frames:
            batch = batch._replace(
                rows=frames.join(batch.rows), successors=frames.join(batch.successors)
            )
        return batch

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return self._rng.integers(len(self), size=count), np.full(count, 1 / count)


class PrioritizedReplay(Replay):
    """Samples in proportion to |TD error| ** alpha (Schaul et al., 2016).

    Priorities are the leaves of a sum tree, which is wide so that a batch takes few NumPy calls.
    """

    def __init__(
        self,
        capacity: int,
        rng: np.random.Generator,
        alpha: float,
        beta: float,
        frames: Frames | None = None,
    ) -> None:
        super().__init__(capacity, rng, frames)
        self._alpha, self._beta = alpha, beta
        self._highest = 1.0
        self._levels: list[np.ndarray] = []  # leaves first; a row holds one node's children
        while not self._levels or capacity > BRANCHING**3:
            capacity = -(-capacity // BRANCHING)
            self._levels.append(np.zeros((capacity, BRANCHING)))
        self._top = np.zeros(capacity)

    def add(self, batch: Transitions) -> np.ndarray:
        places = super().add(batch)
        self._set(places, self._highest)
        return places

    def update(self, places: np.ndarray, errors: np.ndarray) -> None:
        priorities = (np.abs(np.nan_to_num(errors, posinf=1, neginf=1)) + 1e-6) ** self._alpha
        self._highest = float(priorities.max())
        self._set(places, priorities)

    def _set(self, places: np.ndarray, values: np.ndarray | float) -> None:
        for level in self._levels:
            level.ravel()[places] = values
            places = places // BRANCHING
            values = level.take(places, axis=0) @ np.ones(BRANCHING)
        self._top[places] = values

    def _draw(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        ends = self._top.cumsum()
        places = ends.searchsorted((1 - self._rng.random(count)) * ends[-1])
        for level in reversed(self._levels):
            ends = level.take(places, axis=0).cumsum(axis=1)
            points = (1 - self._rng.random((count, 1))) * ends[:, -1:]
            places = places * BRANCHING + (ends >= points).argmax(axis=1)
        weights = self._levels[0].ravel()[places] ** -self._beta
        return places, weights / weights.sum()
