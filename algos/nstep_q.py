"""Asynchronous n-step Q-learning (Mnih et al., 2016, algorithm S2): no replay."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from .core.messages import Gradient
from .core.q_learning import QLearning
from .core.returns import flat, lambda_returns
from .core.settings import Size, setting

if TYPE_CHECKING:
    from .core.source import Source


@dataclass(frozen=True)
class NStepQ(QLearning):
    """Q-learning on fresh rollouts. Each step's target runs to the end of its rollout."""

    rollout: Size = setting(8, "Steps of each env for one gradient, and the longest return.")

    def gradients(self, source: Source) -> Iterator[Gradient]:
        for rollout, metrics in self.rollouts(source, keep=True):
            cuts = rollout.cuts()
            future = np.zeros(cuts.shape)
            future[cuts] = self.bootstrap(source, rollout.successors[cuts])
            rewards = source.snapshot.scaling.rewards(rollout.rewards, rollout.discounts)
            targets = lambda_returns(rewards, rollout.discounts, future, cuts, lambda_=1).ravel()
            gradient = self.td_gradient(source, flat(rollout.actions), targets, rollout.weights())
            yield Gradient(gradient.vector, gradient.metrics | metrics)


ALGORITHM = NStepQ
