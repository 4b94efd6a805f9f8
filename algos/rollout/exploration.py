"""Ways to explore: actions that differ from the likeliest, and a pull toward unusual states."""

import numpy as np

from rondel.algos.env_io.actions import Actions, sampling

from .agent import Agent
from .returns import Rollout, flat, lambda_returns

GOLDEN = (5**0.5 - 1) / 2
NOVELTY_LAMBDA = 0.9


class PolicySampler:
    """Samples the policy for T steps of N envs, from noise that is drawn ahead all at once.

    A `greedy_share` of the steps takes the likeliest action instead; `weights` [T * N] is 0
    for them, and averages 1. With chance `uniform`, a sampled choice is uniformly random. Every
    other env keeps its noise for `hold` steps on average: that carries far, but in a maze a goal
    may need a different action at each step.
    """

    def __init__(
        self,
        actions: Actions,
        rng: np.random.Generator,
        shape: tuple[int, int],
        greedy_share: float = 0,
        uniform: float = 0,
        hold: float = 1,
    ) -> None:
        self._actions, self.uniform = actions, uniform
        sampled = rng.random(shape[0] * shape[1]) >= greedy_share
        self.weights = sampled / (1 - greedy_share)
        places = np.flatnonzero(sampled)
        drawn = actions.noise(len(places), rng, uniform)
        noise = np.zeros((drawn.shape[1], len(sampled)), np.float32)  # by column, like scores
        for column, values in zip(noise, drawn.T, strict=True):
            column[places] = values
        by_step = noise.T.reshape(*shape, -1)
        if hold > 1:
            holders = (np.arange(shape[1]) + rng.integers(2)) % 2 == 0
            for t, kept in enumerate(holders & (rng.random((shape[0] - 1, shape[1])) > 1 / hold)):
                by_step[t + 1, kept] = by_step[t, kept]
        self._noise = iter(by_step)

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return self._actions.sample(scores, next(self._noise))


class EpsilonGreedy:
    """Takes a random action with chance `epsilon`, and holds it for `hold` steps on average."""

    def __init__(self, rng: np.random.Generator, hold: float) -> None:
        self.epsilon = 1.0
        self._rng, self._hold = rng, hold
        self._held = np.full(0, -1)  # each env's random action, or -1 while it is greedy

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if len(self._held) != len(scores):
            self._held = np.full(len(scores), -1)
        scores, draws = scores.astype(np.float32, copy=False), self._rng.random(len(scores))
        return sampling().epsilon_greedy(scores, draws, self.epsilon, self._hold, self._held)


def novelty_gains(agent: Agent, rollout: Rollout) -> np.ndarray:
    """How much more unusual the observations became in the ten or so steps after each [T * N].

    Novelty is the root mean square of an observation's normalised floats; integers are often codes,
    whose size means nothing. Its gain is worked out as an advantage is, with novelty for the value
    and no rewards, so nothing has to be learned.
    """
    layout, shape = agent.spaces.observations, rollout.real.shape
    is_float = [leaf.space.dtype.kind == "f" for leaf in layout.boxes]
    floats = np.flatnonzero(np.repeat(is_float, [leaf.width for leaf in layout.boxes]))
    if not floats.size:
        return np.zeros(rollout.real.size)

    def novelty(rows: np.ndarray) -> np.ndarray:
        numbers = agent.scaling.apply(layout.vectors(flat(rows)))[:, floats]
        return np.sqrt(np.vecdot(numbers, numbers) / floats.size).reshape(shape)

    ahead = lambda_returns(
        np.zeros(shape), np.ones(shape), novelty(rollout.successors), rollout.cuts(), NOVELTY_LAMBDA
    )
    return (ahead - novelty(rollout.rows)).ravel()


def spread_over_workers(highest: float, ratio: float, slot: int) -> float:
    """A value from `highest` down to `highest / ratio`, spread evenly on a log scale."""
    return float(highest / ratio ** (slot * GOLDEN % 1))
