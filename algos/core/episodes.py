"""Follows the episode under way in each env of a batch."""

import numpy as np

from .normalizer import Moments
from .returns import Rollout


class Episodes:
    def __init__(self, envs: int) -> None:
        self._totals = np.zeros((3, envs))  # return, discounted return and length
        self.whole = np.ones(envs, bool)  # whether we have seen it from its start

    def follow(self, rollout: Rollout, finished: list[tuple[float, int]]) -> Moments:
        """Add the return and length of ended episodes to `finished`.

        Returns the moments of each real step's reward, discount and discounted return so far.
        """
        total, discounted, length = self._totals
        rewards, history = rollout.rewards * rollout.real, np.empty_like(rollout.rewards)
        for t, any_ended in enumerate(np.ravel(rollout.ended.any(axis=1))):
            total += rewards[t]
            length += rollout.real[t]
            np.add(discounted, rewards[t], out=history[t])
            np.multiply(history[t], rollout.discounts[t], out=discounted)
            if any_ended:
                ended = rollout.ended[t].nonzero()[0]
                finished += [(float(total[i]), int(length[i])) for i in ended if self.whole[i]]
                self._totals[:, ended], self.whole[ended] = 0, True
        columns = [column[rollout.real] for column in (rewards, rollout.discounts, history)]
        return Moments.of(np.array(columns).T)
