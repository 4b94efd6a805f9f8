"""Follows the episode under way in each env of a batch."""

import numpy as np

from .normalizer import Moments
from .returns import Rollout


class Episodes:
    def __init__(self, envs: int) -> None:
        self._totals = np.zeros((2, envs))  # return and length
        self._discounted = np.zeros(envs)
        self.whole = np.ones(envs, bool)  # whether we have seen it from its start

    def follow(self, rollout: Rollout, finished: list[tuple[float, int]]) -> Moments:
        """Add the return and length of ended episodes to `finished`.

        Returns the moments of each real step's reward, discount and discounted return so far.
        """
        rewards = rollout.rewards * rollout.real
        self._finish(rewards, rollout, finished)
        history = rewards.copy()
        for so_far, carried in zip(history, rollout.discounts * ~rollout.ended, strict=True):
            so_far += self._discounted
            self._discounted = so_far * carried
        columns = [column[rollout.real] for column in (rewards, rollout.discounts, history)]
        return Moments.of(np.array(columns).T)

    def _finish(
        self, rewards: np.ndarray, rollout: Rollout, finished: list[tuple[float, int]]
    ) -> None:
        """Most envs only add to their totals. The few with an end are followed step by step."""
        envs = rollout.ended.any(axis=0).nonzero()[0]
        gains = np.array([rewards[:, envs], rollout.real[:, envs]])
        totals, whole = self._totals[:, envs], self.whole[envs]
        for t, ended in enumerate(rollout.ended[:, envs]):
            totals += gains[:, t]
            for i in ended.nonzero()[0].tolist():
                if whole[i]:
                    finished.append((float(totals[0, i]), int(totals[1, i])))
                totals[:, i], whole[i] = 0, True
        self._totals += rewards.sum(0), rollout.real.sum(0)
        self._totals[:, envs], self.whole[envs] = totals, True
