"""Rollouts, and the learning targets made from them. Arrays are [T steps, N envs, ...]."""

from typing import NamedTuple

import numpy as np

from rondel.algos.networks.model import Observed, Sequences

USUAL_RUN = 16  # of steps through which a minibatch carries the gradient of a recurrent state


class Rollout(NamedTuple):
    rows: np.ndarray
    actions: np.ndarray
    outputs: np.ndarray  # the network's, when it acted
    successors: np.ndarray
    rewards: np.ndarray  # raw, unless they are clipped
    discounts: np.ndarray  # gamma, or 0 where the episode terminated
    ended: np.ndarray
    real: np.ndarray  # False where a vector env only reset itself, which is no transition
    states: np.ndarray  # the recurrent state before each step; its width is 0 without memory
    next_states: np.ndarray  # and after it, before any reset
    scores: np.ndarray  # the env's own rewards

    def observed(self, places: np.ndarray | None = None) -> Observed:
        """The network's batch for all steps, or for those at flat `places` from `minibatches`."""
        if not self.states.size:
            return flat(self.rows) if places is None else flat(self.rows).take(places.ravel(), 0)
        resets = self.ended | ~self.real
        if places is None:
            return Sequences(flat(self.rows), self.states[0], resets)
        rows = flat(self.rows)[places.ravel()]
        return Sequences(rows, flat(self.states)[places[0]], flat(resets)[places])

    def observed_next(self, mask: np.ndarray) -> Observed:
        """The network's batch for where the steps in `mask` [T, N] led."""
        rows = self.successors[mask]
        if not self.states.size:
            return rows
        return Sequences(rows, self.next_states[mask], np.zeros((1, len(rows)), bool))

    def minibatches(self, count: int, rng: np.random.Generator) -> list[np.ndarray]:
        """Deals the steps' flat places at random into at most `count` arrays [length, N].

        With memory each column is a run of successive steps. Without, the length is 1.
        """
        steps, envs = self.real.shape
        length = _run_length(steps) if self.states.size else 1
        runs = np.arange(steps * envs).reshape(-1, length, envs).swapaxes(0, 1).reshape(length, -1)
        shuffled = runs[:, rng.permutation(runs.shape[1])]
        return np.array_split(shuffled, min(count, runs.shape[1]), axis=1)

    def cuts(self) -> np.ndarray:
        """Where no next step of the same episode follows, so that a return must bootstrap."""
        cuts = self.ended.copy()
        cuts[-1] = True
        return cuts

    def weights(self) -> np.ndarray:
        """Flat weights that average over the real transitions."""
        return self.real.ravel() / (np.count_nonzero(self.real) or 1)


class Transitions(NamedTuple):
    """A flat batch. The target of each is reward + discount * value(successor)."""

    rows: np.ndarray
    actions: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray
    successors: np.ndarray


def lambda_returns(
    rewards: np.ndarray,
    discounts: np.ndarray,
    next_values: np.ndarray,
    cuts: np.ndarray,
    lambda_: float,
) -> np.ndarray:
    """G[t] = r[t] + discount[t] * ((1 - λ) v[t + 1] + λ G[t + 1]), with λ = 0 at a cut.

    Less the values, these are GAE's advantages (Schulman et al., 2016). With λ = 1 they are
    n-step returns, and `next_values` matters only at the cuts.
    """
    from .scan import carry_back  # imports Numba, which a driver does without

    carried = np.ascontiguousarray(discounts * lambda_ * ~cuts, float)
    returns = np.ascontiguousarray(rewards + (discounts - carried) * next_values)
    carry_back(returns, carried)
    return returns


def final_value_share(limit: int, gamma: float) -> float:
    """How much of a value can safely be bootstrapped from, at a time limit of `limit` steps.

    No episode goes on from there. If the state drifts, that value is an extrapolation of those
    before it, and they learn from it in turn. For a linear value and a steady drift, the loop dies
    down only up to this share: a half, plus what the discount takes on the way.
    """
    return min(1 / 2 + (1 - gamma) * limit / 3, 1)


class NStepWindow:
    """Turns successive rollouts into n-step transitions, shorter only where an episode ends."""

    def __init__(self, n: int) -> None:
        self._n = n
        self._waiting: Rollout | None = None  # steps whose n successors are not all known yet

    def add(self, rollout: Rollout) -> Transitions:
        if self._waiting and self._waiting.real.shape[1] == rollout.real.shape[1]:  # the same envs
            rollout = Rollout(*map(np.concatenate, zip(self._waiting, rollout, strict=True)))
        ready = max(len(rollout.rewards) - self._n + 1, 0)
        self._waiting = Rollout(*(array[ready:] for array in rollout))

        rewards, discounts = rollout.rewards[:ready].copy(), rollout.discounts[:ready].copy()
        going = ~rollout.ended[:ready]
        extra_steps = np.zeros(going.shape, np.intp)
        for k in range(1, self._n):
            ahead = slice(k, k + ready)
            rewards += going * discounts * rollout.rewards[ahead]
            np.multiply(discounts, rollout.discounts[ahead], out=discounts, where=going)
            extra_steps += going
            going &= ~rollout.ended[ahead]

        real = t, env = rollout.real[:ready].nonzero()
        successors = rollout.successors[t + extra_steps[real], env]
        return Transitions(
            rollout.rows[real], rollout.actions[real], rewards[real], discounts[real], successors
        )


def _run_length(steps: int) -> int:
    """The divisor of `steps` that is nearest to `USUAL_RUN`, by ratio."""
    divisors = np.flatnonzero(steps % np.arange(1, steps + 1) == 0) + 1
    return int(divisors[np.abs(np.log(divisors / USUAL_RUN)).argmin()])


def flat(array: np.ndarray) -> np.ndarray:
    """[T, N, ...] as [T * N, ...]."""
    return array.reshape(array.shape[0] * array.shape[1], *array.shape[2:])
