"""What workers and the learner say to each other."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from rondel.algos.networks.model import Gradient
from rondel.algos.networks.normalizer import Scaling, Statistics


class WorkerId(NamedTuple):
    """A replacement worker keeps the `slot`, and gets an `instance` number never used before."""

    slot: int
    instance: int


class Snapshot(NamedTuple):
    """All that a worker needs from the learner."""

    version: int  # the count of updates behind these weights
    env_steps: int
    weights: np.ndarray
    scaling: Scaling
    target_version: int = 0
    target: np.ndarray | None = None  # left out for a worker that has this version already
    pooled: np.ndarray | None = None  # see `Agent.pool`
    batches: float = 0  # and `Agent.updates`
    overlap: float = 1
    signals: int = 0


class Experience(NamedTuple):
    """What a worker has seen in the rollouts that it has not reported before."""

    steps: int
    seconds: float  # since it last reported any, so waiting counts
    statistics: Statistics
    episodes: list[tuple[float, int]]  # the raw return and the length of each one that ended
    env_seconds: float = 0.0  # the part of `seconds` that was spent in the envs
    gradient_seconds: float = 0.0  # and the part spent on acting and on gradients
    infos: Sequence[dict[str, float]] = ()  # the user's metrics, for episodes that ended with any
    signals: int = 0  # see `Agent.signals`


class Push(NamedTuple):
    """A gradient, where it comes from, and what its worker saw on the way."""

    worker_id: WorkerId
    sequence: int
    version: int
    target_version: int
    gradient: Gradient
    experience: Experience | None
    share: float | None = None  # of a usual update's batch; None if the user fixed a worker's envs
    seconds: float = 0.0  # that it took to compute, with any pulls just before it
    to_pool: tuple[np.ndarray, float] | None = None
    merged: tuple[Push, ...] = ()  # other workers' pushes, whose gradients are added into this one

    @property
    def parts(self) -> tuple[Push, ...]:
        return self, *self.merged

    @property
    def is_pull(self) -> bool:
        """Whether it brings nothing, and only asks for the newest weights."""
        return self.gradient.vector is None and not (self.experience or self.gradient.metrics)


def merge(pushes: list[Push]) -> list[Push]:
    """The same pushes, with all gradients added into one. A non-finite one stays apart."""
    if len(pushes) == 1:
        return pushes
    sound, rest = list[Push](), list[Push]()
    for push in pushes:
        (sound if math.isfinite(squared_norm(push.gradient.vector)) else rest).append(push)
    if len(sound) < 2:
        return pushes
    first, *others = sound
    total = add_up([push.gradient.vector for push in sound])
    bare = tuple(push._replace(gradient=push.gradient._replace(vector=None)) for push in others)
    return [first._replace(gradient=first.gradient._replace(vector=total), merged=bare), *rest]


def add_up(vectors: list[Any]) -> np.ndarray:
    """Changes none of them, and copies nothing if there is only one."""
    total = vectors[0] + vectors[1] if len(vectors) > 1 else vectors[0]
    for vector in vectors[2:]:
        total += vector
    return total


def squared_norm(vector: np.ndarray | None) -> float:
    """It is finite only if there is a vector, and all of that is finite."""
    if vector is None:
        return math.nan
    with np.errstate(over="ignore", invalid="ignore"):
        return float(vector @ vector)
