"""Greedy evaluation of any policy, and the rule for having reached a return."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .batches import Batch, NativeBatch
from .environment import Environment

LONGEST_EPISODE = 10_000  # for an env with no time limit of its own
NATIVE_BATCH, LOOP_BATCH = 200, 20
CONFIRMING_EPISODES = 200
CONFIRMING_ERRORS = 4

Choose = Callable[[np.ndarray], np.ndarray]  # from packed observations to rows of actions


class Score(NamedTuple):
    mean_return: float
    std_return: float
    mean_length: float
    episodes: int

    def surely_reaches(self, goal: float) -> bool:
        """Whether the margin is so wide that another 100 games are very likely to reach it too."""
        error = self.std_return / math.sqrt(self.episodes)
        return self.mean_return - CONFIRMING_ERRORS * error >= goal - 1e-9 * abs(goal)


class Judge:
    """Plays whole episodes, one per env at a time, so that short ones are not favoured."""

    def __init__(self, environment: Environment, max_steps: int | None = None) -> None:
        self._environment = environment
        spec = environment.spec()
        limit = environment.kwargs.get("max_episode_steps", spec and spec.max_episode_steps)
        self._max_steps = max_steps or (limit if limit and limit > 0 else LONGEST_EPISODE)
        self._batches = {1: environment.batch(1)}
        self._widest = NATIVE_BATCH if isinstance(self._batches[1], NativeBatch) else LOOP_BATCH

    @property
    def calls(self) -> int:
        return sum(batch.calls for batch in list(self._batches.values()))

    def score(self, choose: Choose, episodes: int, seeds: np.random.SeedSequence) -> Score:
        size = min(episodes, self._widest)
        if size not in self._batches:
            self._batches[size] = self._environment.batch(size)
        waves = seeds.spawn(math.ceil(episodes / size))
        results = [self._wave(choose, self._batches[size], wave) for wave in waves]
        returns, lengths = np.hstack(results)[:, :episodes]
        return Score(float(returns.mean()), float(returns.std()), float(lengths.mean()), episodes)

    def trial(
        self, choose: Choose, episodes: int, seeds: np.random.SeedSequence, goal: float | None
    ) -> tuple[Score, bool]:
        """A score, and whether it reaches `goal`. One that seems to is redone on more games."""
        score = self.score(choose, episodes, seeds)
        if goal is None or not score._replace(episodes=CONFIRMING_EPISODES).surely_reaches(goal):
            return score, False
        score = self.score(choose, max(episodes, CONFIRMING_EPISODES), seeds)
        return score, score.surely_reaches(goal)

    def close(self) -> None:
        for batch in self._batches.values():
            batch.close()

    def _wave(self, choose: Choose, batch: Batch, seeds: np.random.SeedSequence) -> np.ndarray:
        batch.reset(seeds)
        returns, lengths = totals = np.zeros((2, batch.size))
        playing = np.ones(batch.size, bool)
        for _ in range(self._max_steps):
            step = batch.step(choose(batch.rows), playing)
            returns += step.rewards * playing
            lengths += playing
            playing &= ~step.ended
            if not playing.any():
                break
        return totals
