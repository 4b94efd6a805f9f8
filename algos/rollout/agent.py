"""What an algorithm's loop works with: one worker's envs and networks."""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from rondel.algos.env_io.vector import Batch
from rondel.algos.networks.model import Gradient, Model
from rondel.algos.networks.normalizer import Scaling

from .returns import Rollout

ENOUGH_SIGNALS = 32

Player = Callable[[np.ndarray], np.ndarray]  # from the network's outputs to rows of actions


class Agent:
    """The weights in `model` and `target`, and the counters, are renewed after each gradient.

    If workers join or leave the run, `envs` may be replaced by another number between rollouts.
    """

    target: Model  # only for an algorithm with a `target_period`
    updates = 0  # behind the model's weights; one with k times the usual batch counts as k
    overlap = 1.0  # the share of all workers whose gradients arrive while one is on its way
    env_steps = 0  # of all workers
    workers = 1  # in the run
    normalizes_rewards = normalizes_observations = True
    clips_rewards = in_lock_step = False
    pooled: np.ndarray | None = None  # from the learner, for `pool`
    to_pool: tuple[np.ndarray, float] | None = None  # and for the learner
    env_seconds = 0.0  # spent in the envs since the learner was last told
    # A signal is a rollout in which the reward changed, or an episode terminated. The first count
    # is the whole run's, so that a new worker does not explore with a policy that never fails.
    signals = unreported_signals = 0
    without_signal = False  # whether the latest rollout was none, in a run that has had few

    def __init__(self, envs: Batch, model: Model, rng: np.random.Generator, slot: int) -> None:
        self.envs, self.model, self.rng, self.slot = envs, model, rng, slot
        self.spaces = envs.spaces
        self.longest_episode = envs.time_limit or 0  # in steps, as far as this worker knows
        self.unreported: list[Rollout] = []  # the learner is yet to be told of these
        self.episode_infos: list[dict[str, float]] = []  # likewise
        self.next_envs: Callable[[], Batch] | None = None  # makes envs to use after this rollout
        self._state = model.initial_state(envs.size)
        self._last_reward = np.empty(0)
        self._steps: list[tuple[Any, ...]] = []

    @property
    def scaling(self) -> Scaling:
        return self.model.scaling

    def refresh(self) -> Iterator[Gradient]:
        """`yield from` this after playing, so that the next gradient has the newest weights.

        It would otherwise miss every update that others caused meanwhile. With two workers that is
        only one, which does no harm, and in lock step it is none.
        """
        if self.workers > 2 and not self.in_lock_step:
            yield Gradient(None, {})

    def pool(self, values: np.ndarray, share: float) -> np.ndarray:
        """The mean of what all workers have lately passed here, in which `values` has `share`."""
        self.to_pool = values, share
        return values if self.pooled is None else self.pooled + share * (values - self.pooled)

    def collect(self, player: Player, steps: int, discount: float) -> Rollout:
        """Play `steps` steps in each env, and return them."""
        self.play(player, steps)
        return self.take_rollout(discount)

    def play(self, player: Player, steps: int) -> None:
        """Add steps to the next rollout. An algorithm may yield gradients between two calls."""
        envs, model = self.envs, self.model
        for _ in range(steps):
            rows = envs.rows
            outputs, after = model.step(rows, self._state)
            actions = player(outputs)
            began = time.perf_counter()
            step = envs.step(actions)
            self.env_seconds += time.perf_counter() - began
            self.episode_infos += envs.final_infos.values()
            self._steps.append((rows, actions, outputs, *step))
            if model.state_width:
                self._steps[-1] += (self._state, after)
                self._state = after * (step.real & ~step.ended)[:, None]

    def take_rollout(self, discount: float) -> Rollout:
        """All that has been played since the rollout before."""
        steps, self._steps = self._steps, []
        rows, actions, outputs, successors, rewards, terminated, ended, real, *states = (
            # Unlike stacking, this keeps the outputs as they lie in memory, which is quicker.
            np.concatenate(column).reshape(len(steps), *column[0].shape)
            for column in zip(*steps, strict=True)
        )
        before, after = states or [np.empty((*real.shape, 0), np.float32)] * 2
        discounts = discount * ~terminated
        scores, rewards = rewards, rewards.clip(-1, 1) if self.clips_rewards else rewards
        rollout = Rollout(
            rows,
            actions,
            outputs,
            successors,
            rewards,
            discounts,
            ended,
            real,
            before,
            after,
            scores,
        )
        self.unreported.append(rollout)
        if self.next_envs:
            self.envs.close()
            self.envs, self.next_envs = self.next_envs(), None
            self._state = self.model.initial_state(self.envs.size)
        few = self.signals < ENOUGH_SIGNALS
        self.without_signal = few and not self._count_signal(rewards[real], terminated)
        return rollout

    def _count_signal(self, rewards: np.ndarray, terminated: np.ndarray) -> bool:
        paid = np.append(self._last_reward, rewards)
        self._last_reward = paid[-1:]
        signal = bool(terminated.any() or np.diff(paid).any())
        self.unreported_signals += signal
        return signal
