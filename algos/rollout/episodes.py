"""Follows the episode under way in each env of a batch."""

import numpy as np
from numba import boolean, float64

from rondel.algos.core.compiling import compiled
from rondel.algos.networks.normalizer import Moments

from .returns import Rollout


class Episodes:
    def __init__(self, envs: int, whole: bool) -> None:
        """Unless `whole`, the first episodes are under way already, and are not reported."""
        self.envs = envs
        self._totals = np.zeros((envs, 3))  # return, discounted return and length
        self._whole = np.full(envs, whole)

    def follow(self, rollout: Rollout, finished: list[tuple[float, int]]) -> Moments:
        """Add the return and length of ended episodes to `finished`.

        Returns the moments of each real step's reward, discount and discounted return so far.
        """
        steps = rollout.scores, rollout.rewards, rollout.discounts, rollout.ended, rollout.real
        sample, ends = _follow(*steps, self._totals, self._whole)
        finished += [(total, int(length)) for total, length in ends.tolist()]
        return Moments.of(sample.T)


@compiled(*[float64[:, ::1]] * 3, *[boolean[:, ::1]] * 2, float64[:, ::1], boolean[::1])
def _follow(
    scores: np.ndarray,
    rewards: np.ndarray,
    discounts: np.ndarray,
    ended: np.ndarray,
    real: np.ndarray,
    totals: np.ndarray,
    whole: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    sample, ends = np.empty((3, rewards.size)), np.empty((rewards.size, 2))
    steps, episodes = np.uintp(0), 0
    for t in range(len(rewards)):
        for i in range(len(totals)):
            if real[t, i]:
                reward, discount = rewards[t, i], discounts[t, i]
                so_far = totals[i, 1] + reward
                sample[0, steps], sample[1, steps], sample[2, steps] = reward, discount, so_far
                totals[i, 0] += scores[t, i]
                totals[i, 1] = so_far * discount
                totals[i, 2] += 1
                steps += np.uintp(1)
            if ended[t, i]:
                ends[episodes, 0], ends[episodes, 1] = totals[i, 0], totals[i, 2]
                episodes += whole[i]
                totals[i, 0] = totals[i, 1] = totals[i, 2] = 0
                whole[i] = True
    return sample[:, :steps], ends[:episodes]
