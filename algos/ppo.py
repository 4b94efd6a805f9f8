"""Proximal policy optimisation (Schulman et al., 2017), with gradients pushed asynchronously."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from .a3c import A3C, critic_and_regularisers
from .core.settings import Count, Positive, Size, redefault, setting
from .env_io.actions import Actions
from .env_io.spaces import Spaces
from .networks.architecture import split_first
from .networks.model import Gradient
from .rollout.agent import Agent
from .rollout.exploration import PolicySampler
from .rollout.returns import Rollout, flat

if TYPE_CHECKING:
    from torch import Tensor

LARGEST_LOG_RATIO = 10.0  # so that one very unlikely action cannot overflow a gradient
USUAL_CLIP_RANGE = 0.2
MOST_SURPLUS = 4  # a rollout that is shorter still would learn no sooner


def clipped_loss(
    outputs: Tensor,
    actions: Tensor,
    old_log_probs: Tensor,
    returns: Tensor,
    advantages: Tensor,
    weights: Tensor,
    *,
    space: Actions,
    clip_range: float,
    uniform: float = 0,
    **term_weights: float,
) -> tuple[Tensor, dict[str, Tensor]]:
    """-min(r A, clip(r, 1 - ε, 1 + ε) A), summed by `weights`, plus A3C's other terms.

    Schulman et al. (2017), equation 9. r is the action's probability now, over its probability
    when it was taken. Shapes: `outputs` [N, 1 + A], `actions` [N, entries], the others [N].
    """
    values, scores = split_first(outputs)
    log_probabilities, entropies = space.log_prob_and_entropy(scores, actions, uniform)
    log_ratios = (log_probabilities - old_log_probs).clamp(max=LARGEST_LOG_RATIO)
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    policy = -(weights @ (ratios * advantages).minimum(clipped * advantages))
    rest, metrics = critic_and_regularisers(
        values, scores, entropies, returns, weights, space, **term_weights
    )
    return policy + rest, metrics | {
        "train/policy_gradient_loss": policy,
        "train/approx_kl": weights @ (ratios.detach() - 1 - log_ratios.detach()),
        "train/clip_fraction": weights @ (ratios != clipped).float(),
    }


def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    """1 if the values predict the returns perfectly, and 0 if no better than a constant does."""
    variance = float(returns.var()) if len(returns) else 0.0
    return 1 - float((returns - values).var()) / variance if variance else np.nan


@dataclass(frozen=True)
class PPO(A3C):
    """A3C with a clipped objective, which lets it learn from each rollout many times."""

    initial_noise_norm = 1.6  # the clip keeps it steady under more noise than A3C bears
    discrete_defaults: ClassVar[dict[str, Any]] = {}

    rollout: Size = redefault(A3C, "rollout", 64)
    epochs: Size = setting(6, "Passes over each rollout.")
    minibatch: Count = setting(
        512,
        "Steps in each update. If a worker's rollout has fewer, several workers' gradients are "
        "averaged.",
    )
    fresh_advantages: bool = setting(
        True,
        "Work out values again for each pass. Off for images, where that costs a quarter more.",
    )
    clip_range: Positive | None = setting(
        None,
        "How far an action's probability may move before its gradient stops, as a share. Unset: "
        "0.2, and up to 0.4 where there are more workers than total_envs.",
    )

    def gradients(self, agent: Agent) -> Iterator[Gradient]:
        """Learns from one rollout while it plays the next, a share of the steps after each pass.

        So every worker acts with fresh weights, and none waits for another.
        """
        now, _ = self.for_next_rollout(agent)
        sampler = now.sampler(agent)
        rollout = agent.collect(self.player(sampler), now.rollout, self.discount(agent.updates))
        yield Gradient(None, {})  # so that the learner can work out the normalisation first
        while True:
            now, clip_range = self.for_next_rollout(agent)
            played_by, sampler = sampler, now.sampler(agent)
            scores, actions = self.read(flat(rollout.outputs))[1], flat(rollout.actions)
            old_log_probs = agent.spaces.actions.log_prob(scores, actions, played_by.uniform)
            for steps in np.array_split(range(now.rollout), self.epochs):
                yield from self.one_pass(agent, rollout, played_by, old_log_probs, clip_range)
                agent.play(self.player(sampler), len(steps))
                yield from agent.refresh()
            rollout = agent.take_rollout(self.discount(agent.updates))

    def for_next_rollout(self, agent: Agent) -> tuple[Self, float]:
        """The settings to play with, and the clip range.

        With k times as many workers as `total_envs`, the run has k times the envs. But the policy
        can only move so far on each rollout, however many envs play it. So rollouts become √k
        times shorter, and the clip range √k times wider, as their data is surer.
        """
        surplus = 1 if self.envs or agent.in_lock_step else agent.workers / self.total_envs
        root = math.sqrt(min(max(surplus, 1), MOST_SURPLUS))
        rollout = math.ceil(self.rollout / root) if self.stretch_rollout else self.rollout
        return replace(self, rollout=rollout), self.clip_range or USUAL_CLIP_RANGE * root

    def one_pass(
        self,
        agent: Agent,
        rollout: Rollout,
        played_by: PolicySampler,
        old_log_probs: np.ndarray,
        clip_range: float,
    ) -> Iterator[Gradient]:
        """A gradient for each minibatch. Fresh advantages follow Andrychowicz et al. (2021)."""
        actions, real = flat(rollout.actions), rollout.real.ravel()
        fresh = self.fresh_advantages
        values = self.read(
            agent.model.predict(rollout.observed()) if fresh else flat(rollout.outputs)
        )[0]
        returns = self.returns(agent, rollout, values)
        sought = returns + self.bonus(agent, rollout)
        advantages = self.advantages(sought, values, rollout.weights(), agent) * played_by.weights
        metrics = {
            "train/explained_variance": explained_variance(values[real], returns[real]),
            "rollout/exploration_rate": played_by.uniform,
        }
        loss = partial(
            clipped_loss,
            space=agent.spaces.actions,
            clip_range=clip_range,
            uniform=played_by.uniform,
            **self.term_weights(),
        )
        size = len(rollout.real) / self.rollout
        for places in rollout.minibatches(self._minibatches(rollout.real.shape[1]), agent.rng):
            arrays = actions, old_log_probs, returns, advantages, real / places.size
            batch = (array.take(places.ravel(), 0) for array in arrays)
            gradient = agent.model.gradient(loss, rollout.observed(places), *batch)
            yield Gradient(gradient.vector, gradient.metrics | metrics, size)

    def batch_share(self, envs: int) -> float:
        usual = self.envs_per_worker(2)
        return envs / self._minibatches(envs) / (usual / self._minibatches(usual))

    def most_repeats(self, envs: int) -> int:
        return self._minibatches(envs)

    def _minibatches(self, envs: int) -> int:
        return max(round(envs * self.rollout / self.minibatch), 1)

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        values = super().defaults(spaces)
        values |= {"lr": 1.5e-3, "lr_decay_updates": 5000, "average_share": 0.1}
        if spaces.observations.images:
            values |= {"lr": 1e-3, "epochs": 3, "minibatch": 256, "fresh_advantages": False}
            values["clip_range"] = USUAL_CLIP_RANGE  # a wider one is untested on images
        return values
