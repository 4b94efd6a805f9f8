"""Where gradients are applied: the master weights, and all else that workers must agree on."""

from __future__ import annotations

import importlib
import math
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rondel.algos.networks.normalizer import (
    Moments,
    Scaling,
    Statistics,
    observation_scaling,
    pixel_scaling,
    value_scaling,
)

from .messages import Experience, Push, Snapshot, WorkerId, add_up, squared_norm
from .metrics import Metrics
from .noise_scale import NoiseScale
from .task import LearnerSpec

State = dict[str, Any]  # arrays and numbers by name

WORKERS_PER_GRADIENT = 2
MOST_STALENESS = 4  # in updates, on average
OVERLAP_MEMORY = 8  # gradients of each worker
RESCALE_GROWTH = 1.005  # the scaling is worked out again when the sample has grown by this factor


@dataclass
class Counters:
    env_steps: int = 0
    updates: int = 0
    batches: float = 0  # updates, each counted by the size of its batch relative to the usual one
    applied: int = 0  # gradients
    stale: int = 0
    non_finite: int = 0
    repeated: int = 0
    target_version: int = 0
    scaled_at: int = 0  # env steps behind the current scaling
    signals: int = 0  # see `Agent.signals`


class Learner:
    """Takes pushes, and updates the weights when it has enough of them."""

    def __init__(self, spec: LearnerSpec, weights: np.ndarray) -> None:
        self.spec = spec
        self.settings = spec.settings
        self.weights = self.target = weights  # snapshots share these, so they are never changed
        self._average = weights.copy()
        self._first, self._second = np.zeros_like(weights), np.zeros_like(weights)  # Adam's
        self.counters = Counters()
        self.statistics = spec.no_statistics
        self.scaling = self._scaling()
        self.metrics = Metrics()
        self.last_applied: list[Push] = []
        self._pending: list[Push] = []
        self._pending_square = 0.0  # the squared norm of the last of them
        self._surplus = 0
        self._overlap = 1.0  # see `Agent.overlap`
        self._pooled: np.ndarray | None = None
        self._noise_scale = NoiseScale()
        self._latest: dict[int, tuple[int, int]] = {}  # by slot: the newest (instance, sequence)

    def snapshot(self, target_held: int | None = None) -> Snapshot:
        """The current weights, for a worker that holds version `target_held` of the target."""
        counters = self.counters
        needed = self.spec.target_period and target_held != counters.target_version
        return Snapshot(
            counters.updates,
            counters.env_steps,
            self.weights,
            self.scaling,
            counters.target_version,
            self.target if needed else None,
            self._pooled,
            counters.batches,
            self._overlap,
            counters.signals,
        )

    def receive(self, push: Push, workers: int) -> None:
        """Take one push without waiting for others, while `workers` are at work.

        Where workers share out the run's envs, an update waits until its gradients add up to the
        usual batch. It waits for more if the gradients would otherwise be too stale.
        """
        self._admit(push)
        parts = [part for push in self._pending for part in push.parts]
        batch = sum(part.share or 0 for part in parts)
        enough = self.gradients_per_update(workers, batch / (len(parts) or 1))
        if parts and len(parts) + self._surplus >= enough:
            # Merged pushes can overshoot. The next update makes up for that.
            self._surplus = min(len(parts) + self._surplus - enough, len(push.merged))
            missed = sum(self.counters.updates - part.version for part in parts) / workers
            weight = len(parts) / (len(parts) + OVERLAP_MEMORY * workers)
            self._overlap += weight * (min(missed, 1) - self._overlap)
            self._update(1 if self.settings.aggregate else batch or 1)
        self._rescale()

    def gradients_per_update(self, workers: int, share: float | None) -> int:
        """`share` is the part of the usual batch that each gradient holds, if that is known."""
        if self.settings.aggregate or not share:
            # Averaging more as workers are added keeps staleness, in updates, the same.
            return self.settings.aggregate or math.ceil(workers / WORKERS_PER_GRADIENT)
        return max(math.ceil(1 / share - 0.5), math.ceil(self._overlap * workers / MOST_STALENESS))

    def receive_round(self, pushes: list[Push]) -> None:
        """Make one update from a lock-step round. The order of arrival changes nothing."""
        for push in sorted(pushes, key=lambda push: push.worker_id):
            self._admit(push)
        if self._pending:
            self._update()
        self._rescale()

    @property
    def learning_rate(self) -> float:
        length = self.settings.lr_decay_updates
        decay = 1 / (1 + self.counters.batches / length) if length else 1
        return self.settings.lr * max(decay, self.settings.lr_floor)

    def take_metrics(self) -> Metrics:
        """Curves are drawn against steps, so metrics are held back until there are new steps."""
        if not self.metrics.steps:
            return Metrics()
        metrics, self.metrics = self.metrics, Metrics()
        if (noise := self._noise_scale.estimate) is not None:
            # Workers help until an update's batch is both the usual one and the noise scale.
            least = self.spec.least_share
            per_batch = MOST_STALENESS / least if least else WORKERS_PER_GRADIENT
            useful = per_batch * max(noise, 1)
            metrics.add_metrics({"cluster/noise_scale": noise, "cluster/useful_workers": useful})
        return metrics

    def policy(self) -> State:
        return policy_of(self._state()) | {"weights": self._average.copy()}

    def state(self) -> State:
        """All that outlasts the process. Gradients that still wait for an update do not."""
        state = self._state()
        return state | {key: state[key].copy() for key in ("average", "adam_first", "adam_second")}

    def _state(self) -> State:
        """Some of its arrays change with the next update."""
        state = vars(self.counters) | {
            "weights": self.weights,
            "average": self._average,
            "adam_first": self._first,
            "adam_second": self._second,
        }
        if self.spec.target_period:
            state["target"] = self.target
        observations, rewards, state["peaks"], pixels = self.statistics
        parts: dict[str, Moments | Scaling] = {
            "observations": observations,
            "rewards": rewards,
            "pixels": pixels,
            "scaling": self.scaling,
        }
        for name, part in parts.items():
            state |= {f"{name}_{key}": value for key, value in zip(part._fields, part, strict=True)}
        return state

    @staticmethod
    def restore(spec: LearnerSpec, state: State) -> Learner:
        learner = Learner(spec, state["weights"])
        learner.target = state["target" if spec.target_period else "weights"]
        learner._average[:] = state["average"]
        learner._first[:], learner._second[:] = state["adam_first"], state["adam_second"]
        learner.counters = Counters(**{key: state[key] for key in vars(Counters()) if key in state})
        learner.statistics = statistics_of(state)
        learner.scaling = snapshot_of(state).scaling
        return learner

    def _admit(self, push: Push) -> None:
        """Merged gradients cannot be told apart, so if one is refused, all are."""
        counters, vector, parts = self.counters, push.gradient.vector, push.parts
        new = [part for part in parts if not self._seen(part.worker_id, part.sequence)]
        finite = True
        for part in new:
            self.metrics.add_push(part)
            finite &= self._take_in(part.experience) if part.experience else True
        square, ages = squared_norm(vector), [counters.updates - part.version for part in parts]
        if len(new) < len(parts):
            counters.repeated += len(parts)
        elif not (finite and (vector is None or math.isfinite(square))):
            counters.non_finite += len(parts)
        elif vector is None:
            pass
        elif min(ages) < 0 or max(ages) > self.settings.max_staleness:
            counters.stale += len(parts)
        else:
            self._pending.append(push)
            self._pending_square = square
            self.metrics.staleness.update(ages)
            for values, share in filter(None, (part.to_pool for part in parts)):
                before = values if self._pooled is None else self._pooled
                self._pooled = before + share * (values - before)
            batch = sum(part.share or 1 for part in parts)
            self._noise_scale.add(push.worker_id.slot, vector, square, len(parts), batch)

    def _take_in(self, experience: Experience) -> bool:
        """Returns whether its statistics are finite.

        They count even if their gradient overflowed, because only their scaling can cure that.
        """
        self.counters.env_steps += experience.steps
        self.counters.signals += experience.signals
        with np.errstate(over="ignore", invalid="ignore"):
            merged = self.statistics.merge(experience.statistics)
            if finite := math.isfinite(merged.rewards.scatter.sum() + merged.rewards.mean[2] ** 2):
                self.statistics = merged
        return finite

    def _seen(self, worker_id: WorkerId, sequence: int) -> bool:
        """Whether this push came before, or comes from a worker that has been replaced."""
        if (worker_id.instance, sequence) <= self._latest.get(worker_id.slot, (-1, -1)):
            return True
        self._latest[worker_id.slot] = (worker_id.instance, sequence)
        return False

    def _update(self, batch: float = 1) -> None:
        """A batch of k times the usual size gets √k times the rate (Hilton et al., 2021)."""
        counters, settings = self.counters, self.settings
        self.last_applied, self._pending = self._pending, []
        count = sum(len(push.parts) for push in self.last_applied)
        total = add_up([push.gradient.vector for push in self.last_applied])
        square = self._pending_square if len(self.last_applied) == 1 else squared_norm(total)
        norm = math.sqrt(square) / count
        scale = settings.max_grad_norm / max(norm, settings.max_grad_norm) / count
        rate = self.learning_rate * math.sqrt(batch)
        before, counters.batches = round(counters.batches), counters.batches + batch
        counters.updates += 1
        counters.applied += count
        arrays = self.weights, total, self._first, self._second, self._average
        self.weights = compiled_adam().adam_step(*arrays, settings, scale, rate, counters.updates)
        period = self.spec.target_period
        if period and round(counters.batches) // period > before // period:
            self.target, counters.target_version = self.weights, counters.updates
        self.metrics.add_metrics({"train/grad_norm": norm, "train/learning_rate": rate})

    def _rescale(self) -> None:
        if self.counters.env_steps > self.counters.scaled_at * RESCALE_GROWTH:
            self.scaling, self.counters.scaled_at = self._scaling(), self.counters.env_steps

    def _scaling(self) -> Scaling:
        observations, rewards, peaks, pixels = self.statistics
        values = value_scaling(rewards) if self.settings.normalize_rewards else (0.0, 1.0)
        if self.settings.normalize_observations == "none":
            peaks = self.spec.declared_peaks
        peaks = np.where(peaks, peaks, self.spec.declared_peaks)
        images = (
            pixel_scaling(pixels, peaks, self.spec.image_sizes) if pixels.mean.size else (peaks,)
        )
        return Scaling(*observation_scaling(observations, self.spec.inputs), *values, *images)


def policy_of(state: State) -> State:
    """What it takes to act, and the statistics behind its scaling.

    The weights are the averaged ones. Each update shakes the weights, and that flips greedy actions
    wherever two are nearly tied.
    """
    keys = ["updates", "env_steps", "peaks"]
    keys += [
        key for key in state if key.startswith(("scaling_", "observations_", "rewards_", "pixels_"))
    ]
    return {key: state[key] for key in keys} | {"weights": state["average"]}


def statistics_of(state: State) -> Statistics:
    observations, rewards, pixels = (
        Moments(*(state[f"{name}_{key}"] for key in Moments._fields))
        for name in ("observations", "rewards", "pixels")
    )
    return Statistics(observations, rewards, state["peaks"], pixels)


def snapshot_of(state: State) -> Snapshot:
    scaling = Scaling(*(state[f"scaling_{key}"] for key in Scaling._fields))
    return Snapshot(state["updates"], state["env_steps"], state["weights"], scaling)


@cache
def compiled_adam() -> Any:
    """Numba is slow to import, and a driver needs this module without it."""
    return importlib.import_module(f"{__package__}.adam")
