"""Asynchronous advantage actor-critic (Mnih et al., 2016), over a batch of envs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from .algorithm import Algorithm
from .core.errors import RondelError
from .core.settings import Decay, Fraction, Hold, Positive, Size, Weight, Whole, redefault, setting
from .env_io.actions import Actions
from .env_io.spaces import Spaces
from .networks.architecture import Activation, Architecture, Tower, split_first
from .networks.model import Gradient
from .rollout.agent import Agent, Player
from .rollout.exploration import PolicySampler, novelty_gains
from .rollout.returns import Rollout, final_value_share, flat, lambda_returns

if TYPE_CHECKING:
    from torch import Tensor


def actor_critic_loss(
    outputs: Tensor,
    actions: Tensor,
    returns: Tensor,
    advantages: Tensor,
    weights: Tensor,
    *,
    space: Actions,
    uniform: float = 0,
    **term_weights: float,
) -> tuple[Tensor, dict[str, Tensor]]:
    """-advantage * log π(action), summed by `weights`, plus the terms of the function below.

    Mnih et al. (2016), section 4. Shapes: `outputs` [N, 1 + A], `actions` [N, entries], the others
    [N]. π is the policy mixed with a share `uniform` of the uniform one.
    """
    values, scores = split_first(outputs)
    log_probabilities, entropies = space.log_prob_and_entropy(scores, actions, uniform)
    policy = -((weights * advantages) @ log_probabilities)
    rest, metrics = critic_and_regularisers(
        values, scores, entropies, returns, weights, space, **term_weights
    )
    return policy + rest, metrics | {"train/policy_loss": policy}


def critic_and_regularisers(
    values: Tensor,
    scores: Tensor,
    entropies: Tensor,
    returns: Tensor,
    weights: Tensor,
    space: Actions,
    value_weight: float = 1,
    entropy_weight: float = 0,
    bound_weight: float = 0,
) -> tuple[Tensor, dict[str, Tensor]]:
    """c1 (return - value)² - c2 entropy + c3 (a mean action's excess over its bounds)².

    Beyond a bound all actions are clipped alike, so nothing else would bring a mean back.
    Shapes: `scores` [N, A], the others [N].
    """
    value = weights @ (returns - values).square()
    entropy = -(weights @ (entropies if entropy_weight else entropies.detach()))
    total = value_weight * value + entropy_weight * entropy
    if bound_weight and space.reals:
        total = total + bound_weight * (weights @ space.reals.squared_excess(scores))
    return total, {"train/value_loss": value, "train/entropy_loss": entropy}


@dataclass(frozen=True)
class A3C(Algorithm):
    """Advantage actor-critic: one gradient from each fresh rollout."""

    initial_noise_norm: ClassVar[float] = 1.2  # limits the default `initial_std`, over all entries
    # The same batch, of longer rollouts, leans less on a value network that lags behind the policy.
    discrete_defaults: ClassVar[dict[str, Any]] = {
        "total_envs": 16,
        "rollout": 32,
        "gae_lambda": 0.98,
        "lr": 2.5e-3,
        "lr_decay_updates": 2000,
    }

    gamma: Fraction = redefault(Algorithm, "gamma", 0.995)
    activation: Activation = redefault(Algorithm, "activation", "tanh")
    value_hidden: tuple[Size, ...] = setting(
        (128, 128),
        "Widths of a separate value network's ReLU layers. With none, one network gives both.",
    )
    memory: Literal["none", "gru"] = setting(
        "none", "gru adds a recurrent layer, for an env whose observations do not show all."
    )
    memory_size: Size = setting(64, "The width of that layer.")
    state_dependent_std: bool = setting(
        False,
        "For Box actions: the network outputs the standard deviation of the exploration noise. "
        "Otherwise that is one learned number for each entry.",
    )
    initial_std: Positive = setting(
        0.8,
        "The noise's standard deviation at the start, for actions scaled to ±1. The default is "
        "smaller where an action has many entries.",
    )

    gae_lambda: Fraction = setting(0.95, "GAE's lambda. 1 gives plain n-step returns.")
    gae_lambda_start: Fraction = setting(1.0, "With anneal_updates, lambda at the start, if lower.")
    damp_time_limits: bool = setting(
        True,
        "Where a short time limit ends an episode, bootstrap from a value nearer to the average "
        "one. Otherwise values can grow without bound.",
    )
    entropy_weight: Weight = setting(0.003, "The weight of the entropy bonus.")
    greedy_share: Decay = setting(
        0.0,
        "The share of steps that take the likeliest action instead of a sampled one. It keeps the "
        "policy from relying on randomness. Those steps train only the value.",
    )
    value_weight: Weight = setting(1.0, "The weight of the squared value error.")
    bound_weight: Weight = setting(
        0.1, "For Box actions: the weight of the penalty on a mean that lies beyond its bounds."
    )
    normalize_advantages: bool = setting(True, "Centre and scale each batch's advantages.")
    advantage_envs: Size = setting(
        16,
        "A worker with fewer envs than this normalises advantages over the run's latest "
        "rollouts. One env's advantages mostly rise or fall together, which centring would erase.",
    )
    advantage_floor: Weight = setting(
        0.01,
        "Added to the advantages' standard deviation before dividing by it, so that mere noise is "
        "not scaled up.",
    )
    noise_hold: Hold = setting(
        4.0,
        "While the reward stays the same and no episode terminates, half of the envs hold their "
        "exploration noise for this many steps on average, which carries further.",
    )
    novelty_weight: Weight = setting(
        1.0, "Meanwhile, how strongly actions that lead to unusual observations are preferred."
    )
    random_action_updates: Whole = setting(
        0, "Act uniformly at random with chance exp(-2.3 updates / this). 0 turns it off."
    )

    def gradients(self, agent: Agent) -> Iterator[Gradient]:
        while True:
            sampler = self.sampler(agent)
            rollout = agent.collect(
                self.player(sampler), self.rollout, self.discount(agent.updates)
            )
            values, weights = self.read(flat(rollout.outputs))[0], rollout.weights()
            returns = self.returns(agent, rollout, values)
            advantages = self.advantages(
                returns + self.bonus(agent, rollout), values, weights, agent
            )
            advantages *= sampler.weights
            loss = partial(
                actor_critic_loss,
                space=agent.spaces.actions,
                uniform=sampler.uniform,
                **self.term_weights(),
            )
            gradient = agent.model.gradient(
                loss, rollout.observed(), flat(rollout.actions), returns, advantages, weights
            )
            gradient.metrics["rollout/exploration_rate"] = sampler.uniform
            yield gradient

    def architecture(self, spaces: Spaces) -> Architecture:
        """Its outputs are the value and then the action scores, with any log deviations last."""
        actions, free = spaces.actions, []
        if actions.reals and not self.state_dependent_std:
            free = [math.log(self.initial_std)] * actions.reals.size
        memory = self.memory_size if self.memory == "gru" else 0
        scores = actions.width - len(free)
        if not self.value_hidden:
            shared = Tower(1 + scores, self.hidden, self.activation)
            return Architecture((shared,), tuple(free), self.network, memory, self.convolutions)
        towers = Tower(1, self.value_hidden, "relu"), Tower(scores, self.hidden, self.activation)
        return Architecture(towers, tuple(free), self.network, memory, self.convolutions)

    def stretched(self, factor: int) -> Self:
        pooled = math.ceil(self.advantage_envs / factor)
        return replace(super().stretched(factor), advantage_envs=pooled)

    def term_weights(self) -> dict[str, Any]:
        return {
            "value_weight": self.value_weight,
            "entropy_weight": self.entropy_weight,
            "bound_weight": self.bound_weight,
        }

    def returns(self, agent: Agent, rollout: Rollout, values: np.ndarray) -> np.ndarray:
        """Targets [T * N] for `values`. A time limit bootstraps from the final observation."""
        cuts = rollout.cuts()
        next_values = np.roll(values.reshape(cuts.shape), -1, axis=0)
        next_values[cuts] = self.read(agent.model.predict(rollout.observed_next(cuts)))[0]
        if self.damp_time_limits and agent.normalizes_rewards:  # so the average value is 0
            next_values[rollout.ended] *= final_value_share(agent.longest_episode, self.gamma)
        rewards = agent.scaling.rewards(rollout.rewards, rollout.discounts)
        lambda_ = self.annealed_decay(self.gae_lambda_start, self.gae_lambda, agent.updates)
        return lambda_returns(rewards, rollout.discounts, next_values, cuts, lambda_).ravel()

    def bonus(self, agent: Agent, rollout: Rollout) -> np.ndarray | float:
        """For the advantages of the latest rollout, if those would otherwise be mere noise."""
        if not (self.novelty_weight and agent.without_signal and agent.normalizes_observations):
            return 0.0
        return self.novelty_weight * novelty_gains(agent, rollout)

    def advantages(
        self,
        returns: np.ndarray,
        values: np.ndarray,
        weights: np.ndarray,
        agent: Agent | None = None,
    ) -> np.ndarray:
        """Normalised over this batch, and for an `agent` with few envs, over other workers' too."""
        advantages = returns - values
        if not self.normalize_advantages or np.count_nonzero(weights) < 2:
            return advantages
        moments = np.array([weights @ advantages, weights @ advantages**2])
        if agent and (share := agent.envs.size / self.advantage_envs) < 1:
            moments = agent.pool(moments, share)
        spread = math.sqrt(max(moments[1] - moments[0] ** 2, 0))
        return (advantages - moments[0]) / (spread + self.advantage_floor + 1e-12)

    def sampler(self, agent: Agent) -> PolicySampler:
        """For the next rollout."""
        greedy_share = self.greedy_share * self.annealed(agent.updates)
        shape, uniform = (self.rollout, agent.envs.size), self.random_chance(agent.updates)
        hold = self.noise_hold if agent.without_signal else 1
        return PolicySampler(agent.spaces.actions, agent.rng, shape, greedy_share, uniform, hold)

    def player(self, sampler: PolicySampler) -> Player:
        return lambda outputs: sampler(self.read(outputs)[1])

    def random_chance(self, updates: int) -> float:
        length = self.random_action_updates
        return math.exp(-2.3 * updates / length) if length else 0.0

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        values: dict[str, Any] = {"normalize_observations": "standardize"}
        if reals := spaces.actions.reals:
            values["initial_std"] = min(cls.initial_noise_norm / reals.size**0.5, cls.initial_std)
            # As the noise shrinks, a step of one size changes the policy more, and can ruin it.
            values |= {"lr": 4e-3, "lr_decay_updates": 300, "average_share": 0.25}
        elif not spaces.observations.images:
            values |= cls.discrete_defaults
        if spaces.observations.images:  # a second convolutional network would double the cost
            values |= {"value_hidden": (), "hidden": (256,), "activation": "relu"}
            values |= {
                "gamma": 0.99,
                "lr": 1e-3,
                "lr_decay_updates": 10_000,
                "entropy_weight": 0.01,
            }
        return values

    @classmethod
    def most_gamma(cls, time_limit: int) -> float:
        """A value that looks far past the limit is mostly a guess, and slow to settle."""
        return max(round(1 - 1.5 / time_limit, 4), 0.95)

    def check(self, spaces: Spaces, workers: int) -> None:
        if self.random_action_updates and spaces.actions.reals:
            raise RondelError("random_action_updates needs discrete actions, not a Box")
