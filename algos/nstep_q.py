"""Asynchronous n-step Q-learning (Mnih et al., 2016, algorithm S2): no replay."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from .core.settings import Size, redefault
from .dqn import QLearning
from .networks.model import Gradient
from .rollout.agent import Agent
from .rollout.exploration import EpsilonGreedy
from .rollout.returns import flat, lambda_returns


@dataclass(frozen=True)
class NStepQ(QLearning):
    """Q-learning on fresh rollouts. Each step's target runs to the end of its rollout."""

    rollout: Size = redefault(QLearning, "rollout", 8)

    def stretched(self, factor: int) -> Self:
        """A longer rollout would also put more random actions into each target."""
        return self

    def gradients(self, agent: Agent) -> Iterator[Gradient]:
        explorer = EpsilonGreedy(agent.rng, self.epsilon_hold)
        while True:
            metrics = self.explore(agent, explorer, self.rollout)
            rollout = agent.take_rollout(self.discount(agent.updates))
            cuts = rollout.cuts()
            future = np.zeros(cuts.shape)
            future[cuts] = self.bootstrap(agent, rollout.successors[cuts])
            rewards = agent.scaling.rewards(rollout.rewards, rollout.discounts)
            targets = lambda_returns(rewards, rollout.discounts, future, cuts, lambda_=1).ravel()
            gradient, _ = self.td_gradient(
                agent, flat(rollout.rows), flat(rollout.actions), targets, rollout.weights()
            )
            yield Gradient(gradient.vector, gradient.metrics | metrics)
