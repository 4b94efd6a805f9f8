"""Deep Q-learning (Mnih et al., 2015) with a replay buffer in each worker (Nair et al., 2015)."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from .algorithm import Algorithm
from .core.errors import RondelError
from .core.settings import Count, Fraction, Hold, Positive, Size, redefault, setting
from .env_io.actions import is_legal
from .env_io.spaces import Spaces
from .networks.architecture import Architecture, Tower
from .networks.model import Gradient
from .rollout.agent import Agent
from .rollout.exploration import EpsilonGreedy, spread_over_workers
from .rollout.replay import Frames, PrioritizedReplay, Replay, check_memory, default_capacity
from .rollout.returns import NStepWindow

if TYPE_CHECKING:
    from torch import Tensor

# In updates. With less, busy cores keep gradients small, and their cost keeps the cores busy.
WANTED_STALENESS = 3
FIRST_STEPS = 2000  # of all workers together, so that ε is still high when learning starts


def q_values(outputs: Any, dueling: bool) -> Any:
    """Q-values [N, A]. Dueling outputs are a value and A advantages (Wang et al., 2016)."""
    if not dueling:
        return outputs
    value, advantages = outputs[:, 0], outputs[:, 1:]
    return advantages + (value - legal_mean(advantages))[:, None]


def legal_mean(scores: Any) -> Any:
    """The mean [N] of `scores` [N, A] over the actions that are not masked."""
    columns = scores.T  # reducing over a short last axis is slow
    legal = is_legal(columns)
    return (columns * legal).sum(0) / (legal.sum(0, dtype=columns.dtype))


def td_loss(
    outputs: Tensor,
    actions: Tensor,
    targets: Tensor,
    weights: Tensor,
    *,
    dueling: bool,
    huber: bool,
) -> tuple[Tensor, dict[str, Tensor]]:
    """Half the squared TD error, summed by `weights`; with `huber`, linear beyond an error of 1.

    Mnih et al. (2015). Shapes: `outputs` [N, K], `actions` [N, 1], the others [N].
    """
    errors = (q_values(outputs, dueling).gather(1, actions)[:, 0] - targets).abs()
    inner = errors.clamp(max=1) if huber else errors
    loss = weights @ (inner * (errors - 0.5 * inner))
    return loss, {"train/loss": loss}


@dataclass(frozen=True)
class QLearning(Algorithm):
    """What DQN shares with n-step Q-learning: ε-greedy play, the target network and the loss."""

    scores_are_q_values = True

    target_updates: Count = setting(25, "Updates between refreshes of the target network.")
    double: bool = setting(True, "The online network picks the action that the target one values.")
    dueling: bool = setting(True, "Learn a state value and action advantages.")
    loss: Literal["huber", "squared"] = setting("huber", "The penalty on the TD error.")
    epsilon_start: Fraction = setting(1.0, "The chance of a random action at the start.")
    epsilon_end: Fraction = setting(0.1, "The final chance of a random action, for worker 0.")
    epsilon_steps: Count = setting(50_000, "Env steps over which that chance falls, linearly.")
    epsilon_spread: Positive = setting(
        10.0, "Other workers' final chance is up to this many times smaller. 1 makes all alike."
    )
    epsilon_hold: Hold = setting(
        1.0, "How many steps a random action is held, on average. For envs that need momentum."
    )

    @property
    def target_period(self) -> int:
        return self.target_updates

    def architecture(self, spaces: Spaces) -> Architecture:
        tower = Tower(spaces.actions.width + self.dueling, self.hidden, self.activation)
        return Architecture((tower,), trunk=self.network, convolutions=self.convolutions)

    def read(self, outputs: Any) -> tuple[Any, Any]:
        """The scores are Q-values, and the value is their mean."""
        values = outputs[:, 0] if self.dueling else legal_mean(outputs)
        return values, q_values(outputs, self.dueling)

    def explore(self, agent: Agent, explorer: EpsilonGreedy, steps: int) -> dict[str, float]:
        """Play ε-greedily. Returns the metric that records ε."""
        explorer.epsilon = self.epsilon(agent.env_steps, agent.slot)
        agent.play(lambda outputs: explorer(self._ranks(outputs)), steps)
        return {"rollout/exploration_rate": explorer.epsilon}

    def epsilon(self, env_steps: int, slot: int) -> float:
        end = min(spread_over_workers(self.epsilon_end, self.epsilon_spread, slot), 1)
        return end + (self.epsilon_start - end) * max(1 - env_steps / self.epsilon_steps, 0)

    def bootstrap(self, agent: Agent, rows: np.ndarray) -> np.ndarray:
        """The target network's value [N] of the best action (van Hasselt et al., 2016)."""
        frozen = agent.target.predict(rows)
        best = self._ranks(agent.model.predict(rows) if self.double else frozen).argmax(1)
        return self.chosen(frozen, best)

    def chosen(self, outputs: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The Q-value [N] of each of `actions` [N]."""
        return q_values(outputs, self.dueling)[np.arange(len(actions)), actions]

    def td_gradient(
        self,
        agent: Agent,
        rows: np.ndarray,
        actions: np.ndarray,
        targets: np.ndarray,
        weights: np.ndarray,
    ) -> tuple[Gradient, np.ndarray]:
        """The gradient that moves the Q-values of `actions` toward `targets`, and the TD errors."""
        errors = np.empty(len(targets))

        def loss(outputs: Tensor, *arrays: Tensor) -> tuple[Tensor, dict[str, Tensor]]:
            # Taken from this forward pass, as another would add a fifth to the cost for images.
            errors[:] = targets - self.chosen(outputs.numpy(force=True), actions[:, 0])
            return td_loss(outputs, *arrays, dueling=self.dueling, huber=self.loss == "huber")

        gradient = agent.model.gradient(loss, rows, actions, targets, weights)
        gradient.metrics["train/mean_target"] = agent.scaling.raw_values(float(weights @ targets))
        return gradient, errors

    def check(self, spaces: Spaces, workers: int) -> None:
        if spaces.actions.reals:
            raise RondelError(
                f"Q-learning needs discrete actions, not {spaces.actions.space}; use ppo"
            )

    def _ranks(self, outputs: np.ndarray) -> np.ndarray:
        """Numbers [N, A] that order the actions as their Q-values do."""
        return outputs[:, int(self.dueling) :]


@dataclass(frozen=True)
class DQN(QLearning):
    """Deep Q-learning from replay."""

    rollout: Size = redefault(Algorithm, "rollout", 2)
    epsilon_steps: Count = redefault(QLearning, "epsilon_steps", 30_000)
    epsilon_end: Fraction = redefault(QLearning, "epsilon_end", 0.07)
    n_step: Size = setting(5, "Rewards summed before a target bootstraps.")
    replay_size: Count | None = setting(
        None,
        "Transitions that each worker keeps. Unset: its share of 100,000. With images or envs, "
        "each keeps 100,000. No worker takes over 1 GiB by default.",
    )
    replay_start: Count | None = setting(
        None, "Transitions that a worker collects before it learns. Unset: its share of 2,000."
    )
    replay_ratio: Positive = setting(
        8.0, "Steps replayed per step collected. The batch is this * envs * rollout."
    )
    prioritized: bool = setting(True, "Replay transitions with large TD errors more often.")
    priority_alpha: Fraction = setting(0.6, "Priority is the TD error to this power.")
    priority_beta: Fraction = setting(0.4, "How fully the loss corrects for prioritised sampling.")

    def gradients(self, agent: Agent) -> Iterator[Gradient]:
        replay, sharing = self.replay(agent), agent.workers
        window, explorer = NStepWindow(self.n_step), EpsilonGreedy(agent.rng, self.epsilon_hold)
        owed = 0.0  # steps to replay; the fraction carries over, which keeps the ratio exact
        began, played = time.monotonic(), 1
        while True:
            stretch = self.stretch(agent)
            metrics = self.explore(agent, explorer, stretch * self.rollout)
            yield from agent.refresh()
            rollout = agent.take_rollout(self.discount(agent.updates))
            if agent.workers != sharing:
                replay, sharing = self.replay(agent, replay), agent.workers
            replay.add(window.add(rollout))
            first_steps = self.replay_start or FIRST_STEPS / max(agent.workers, 2)
            missing = max(min(first_steps, replay.capacity) - len(replay), 0)
            played += (steps := int(rollout.real.sum()))
            metrics["time/replay_filled_in"] = missing * (time.monotonic() - began) / played
            owed += 0 if missing else self.replay_ratio * steps
            count, owed = int(owed), owed % 1
            gradient = self.replay_gradient(agent, replay, count) if count else Gradient(None, {})
            yield Gradient(gradient.vector, gradient.metrics | metrics, stretch)

    def replay(self, agent: Agent, old: Replay | None = None) -> Replay:
        """`old` if it still has the right size, or else a buffer with its latest transitions."""
        capacity, layout = self.capacity(agent.spaces, agent.workers), agent.spaces.observations
        if old is not None and old.capacity == capacity:
            return old
        frames = Frames(layout) if layout.images else None
        replay = (
            PrioritizedReplay(capacity, agent.rng, self.priority_alpha, self.priority_beta, frames)
            if self.prioritized
            else Replay(capacity, agent.rng, frames)
        )
        if old:
            replay.add(old.held())
        return replay

    def stretch(self, agent: Agent) -> int:
        """How many rollouts go into the next gradient.

        A small gradient costs nearly as much as a large one. So they grow, up to half an update's
        batch, for as long as they stay fresh. That is so where most of the time goes on the env.
        """
        if self.envs or not self.stretch_rollout:
            return 1
        share = WANTED_STALENESS / max(agent.overlap * agent.workers, 2 * WANTED_STALENESS)
        return max(int(share / self.batch_share(agent.envs.size)), 1)

    def replay_gradient(self, agent: Agent, replay: Replay, count: int) -> Gradient:
        batch, places, weights = replay.sample(count)
        rewards = agent.scaling.rewards(batch.rewards, batch.discounts)
        targets = rewards + batch.discounts * self.bootstrap(agent, batch.successors)
        gradient, errors = self.td_gradient(agent, batch.rows, batch.actions, targets, weights)
        if isinstance(replay, PrioritizedReplay):
            replay.update(places, errors)
        return gradient

    @classmethod
    def defaults(cls, spaces: Spaces) -> dict[str, Any]:
        if spaces.observations.images:
            return {"replay_ratio": 4, "hidden": (256,), "lr": 5e-4, "lr_decay_updates": 20_000}
        # One-hot inputs do not generalise to each other, so each needs every action tried often.
        pairs = sum(leaf.width for leaf in spaces.observations.codes) * spaces.actions.width
        steps = min(max(20 * pairs, cls.epsilon_steps), 200_000)
        return {"epsilon_steps": steps, "lr_decay_updates": 800, "average_share": 0.2}

    def capacity(self, spaces: Spaces, workers: int) -> int:
        """Workers share a total, or else the more they are, the older the play that they replay."""
        sharing = 1 if self.envs or spaces.observations.images else max(workers, 1)
        return self.replay_size or default_capacity(spaces.observations, sharing)

    def check(self, spaces: Spaces, workers: int) -> None:
        super().check(spaces, workers)
        check_memory(self.capacity(spaces, workers), spaces.observations, workers)
