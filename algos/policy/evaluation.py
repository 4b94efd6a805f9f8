"""Greedy evaluation of any policy, and the rule for having reached a return."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from rondel.algos.env_io.info import SUCCESS
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.vector import Batch, NativeBatch

log = logging.getLogger("rondel")

# An env with no time limit seems endless once a game outlasts ENDLESS_STEPS. Games are then cut
# at CUT_STEPS.
ENDLESS_STEPS, CUT_STEPS = 250_000, 10_000
NATIVE_BATCH, LOOP_BATCH = 200, 20
CONFIRMING_EPISODES, CONFIRMING_ERRORS = 200, 4
# Confirming may end after fewer games, if their mean is this many standard errors off.
EARLY_LOOKS, EARLY_ERRORS_FOR, EARLY_ERRORS_AGAINST = (60, 120), 5, 1

T = TypeVar("T")
# From packed observations and any recurrent state, to rows of actions and the next state.
Choose = Callable[[np.ndarray, np.ndarray | None], tuple[np.ndarray, np.ndarray | None]]


class Game(NamedTuple):
    total: float  # the return
    length: int
    cut: bool = False  # whether it was stopped before the env ended it
    info: Mapping[str, float] = {}  # the user's metrics at its end


class Score(NamedTuple):
    mean_return: float
    std_return: float
    mean_length: float
    episodes: int
    cut_episodes: int = 0
    games: tuple[Game, ...] = ()

    @staticmethod
    def of(games: Sequence[Game]) -> Score:
        returns, lengths, cut = np.array([game[:3] for game in games]).T
        mean, spread = float(returns.mean()), float(returns.std())
        return Score(mean, spread, float(lengths.mean()), len(games), int(cut.sum()), tuple(games))

    @property
    def info(self) -> dict[str, float]:
        """The mean of each of the user's metrics, over the games that gave it."""
        values = defaultdict(list)
        for game in self.games:
            for key, value in game.info.items():
                if math.isfinite(value):
                    values[key].append(value)
        return {key: float(np.mean(each)) for key, each in values.items()}

    @property
    def success_rate(self) -> float | None:
        return self.info.get(SUCCESS)

    @property
    def interval(self) -> tuple[float, float] | None:
        """A 95% confidence interval for the mean return; None after a single game."""
        if self.episodes < 2:
            return None
        error = self.std_return / math.sqrt(self.episodes - 1)
        margin = student_t_975(self.episodes - 1) * error
        return self.mean_return - margin, self.mean_return + margin

    def __repr__(self) -> str:
        """Without the games, which may be thousands."""
        shown = (f"{name}={value!r}" for name, value in self._asdict().items() if name != "games")
        return f"Score({', '.join(shown)})"

    def surely_reaches(self, goal: float, errors: float = CONFIRMING_ERRORS) -> bool:
        """Whether the margin is so wide that another 100 games are very likely to reach it too."""
        error = self.std_return / math.sqrt(self.episodes)
        return self.mean_return - errors * error >= goal - 1e-9 * abs(goal)

    def promises(self, goal: float, errors: float = 0) -> bool:
        """Whether the full number of confirming games would do, at a mean `errors` higher."""
        hoped = self.mean_return + errors * self.std_return / math.sqrt(self.episodes)
        return self._replace(mean_return=hoped, episodes=CONFIRMING_EPISODES).surely_reaches(goal)


def student_t_975(freedom: int) -> float:
    """The 97.5% point of Student's t, to within 0.2%. SciPy is too large to need for it."""
    exact = {1: 12.706, 2: 4.303, 3: 3.182}
    return exact.get(freedom, 1.96 + 2.372 / freedom + 2.823 / freedom**2 + 2.556 / freedom**3)


# Yields how many fresh games it needs next, and is sent them.
Asking = Generator[int, list[Game], T]


def trial(
    episodes: int,
    goal: float | None,
    stop_early: bool,
    worst: float = math.inf,
    played: Sequence[Game] = (),
    most_steps: float = math.inf,
) -> Asking[tuple[Score, bool]]:
    """A score, and whether it reaches `goal`. One that seems to is tried on more games.

    Where games are costly, `stop_early` uses those already `played`, and looks for a clear answer
    on the way. Few games can miss a rare failure, so an early pass must also survive one that is as
    bad as the `worst` return known. A narrow margin is a no if the next look would take the games
    past `most_steps`.
    """
    games = [*played, *(yield episodes - len(played))]
    score = Score.of(games)
    if goal is None or not score.promises(goal):
        return score, False
    if not stop_early or episodes >= CONFIRMING_EPISODES:
        games = []
    looks = [look for look in EARLY_LOOKS if stop_early and look > episodes]
    for count, following in pairwise([*looks, CONFIRMING_EPISODES]):
        games += yield count - len(games)
        score = Score.of(games)
        clear = score.surely_reaches(goal, EARLY_ERRORS_FOR)
        reached = clear and (count * score.mean_return + min(worst, goal)) / (count + 1) > goal
        costly = not clear and following * score.mean_length > most_steps
        if reached or costly or not score.promises(goal, EARLY_ERRORS_AGAINST):
            return score, reached
    games += yield max(episodes, CONFIRMING_EPISODES) - len(games)
    score = Score.of(games)
    return score, score.surely_reaches(goal)


def answered(asking: Asking[T], play: Callable[[int], list[Game]]) -> T:
    """What `asking` returns when `play` provides its games."""
    try:
        count = next(asking)
        while True:
            count = asking.send(play(count))
    except StopIteration as end:
        return end.value


class Wave:
    """One game in each of the first `count` envs of a batch."""

    def __init__(self, batch: Batch, choose: Choose, count: int) -> None:
        self._batch, self._choose = batch, choose
        self._state: np.ndarray | None = None
        self.returns, self.lengths = np.zeros((2, batch.size))
        self.playing = np.arange(batch.size) < count
        self._infos: list[dict[str, float]] = [{}] * batch.size

    def advance(self, wanted: np.ndarray, limit: int) -> None:
        """Step the games in `wanted` until one of them ends, or has lasted `limit` steps."""
        steps, most = 0, limit - int(self.lengths[wanted].max())
        while True:
            actions, state = self._choose(self._batch.rows, self._state)
            if state is not None and state.size and self._state is not None:
                state = np.where(wanted[:, None], state, self._state)
            self._state = state
            step = self._batch.step(actions, wanted)
            self.returns += step.rewards * wanted
            steps += 1
            if np.count_nonzero(ended := step.ended & wanted) or steps >= most:
                break
        self.lengths += steps * wanted
        for index, info in self._batch.final_infos.items():
            if ended[index]:
                self._infos[index] = info
        self.playing = self.playing & ~ended

    def results(self) -> list[Game]:
        columns = self.returns, self.lengths.astype(int), self.playing
        each = zip(*(column.tolist() for column in columns), self._infos, strict=True)
        return [Game(*game) for game in each]


class EpisodeRunner:
    """Plays whole episodes, one per env at a time, so that short ones are not favoured."""

    def __init__(
        self, environment: Environment, max_steps: int | None = None, most_envs: int | None = None
    ) -> None:
        self._environment = environment
        self.batch = environment.batch(1)
        native = isinstance(self.batch, NativeBatch) and environment.batches_are_cheap
        self._most_envs = NATIVE_BATCH if native else min(LOOP_BATCH, most_envs or LOOP_BATCH)
        known = max_steps or self.batch.time_limit
        self._limit, self._limit_is_final = known or CUT_STEPS, bool(known)

    def score(self, choose: Choose, episodes: int, seeds: np.random.SeedSequence) -> Score:
        return Score.of(self.play(choose, episodes, seeds))

    def play(self, choose: Choose, episodes: int, seeds: np.random.SeedSequence) -> list[Game]:
        """Each call with the same `seeds` object plays other games."""
        size = min(episodes, self._most_envs)
        # Single envs can sit out a wave, but a native batch steps all of its own.
        if size > self.batch.size or (
            size < self.batch.size and isinstance(self.batch, NativeBatch)
        ):
            self.close()
            self._open(size)
        starts = range(0, episodes, size)
        waves = zip(starts, seeds.spawn(len(starts)), strict=True)
        return [
            game
            for at, wave in waves
            for game in self._play(choose, min(episodes - at, size), wave)
        ]

    def close(self) -> None:
        self.batch.close()

    @contextmanager
    def closed(self) -> Iterator[None]:
        """For the time that the process needs another copy of an env that allows only one."""
        self.close()
        try:
            yield
        finally:
            self._open(self.batch.size)

    def _open(self, size: int) -> None:
        calls, self.batch = self.batch.calls, self._environment.batch(size)
        self.batch.calls = calls

    def _play(self, choose: Choose, count: int, seeds: np.random.SeedSequence) -> list[Game]:
        self.batch.reset(seeds)
        games = Wave(self.batch, choose, count)
        while True:
            while (wanted := games.playing & (games.lengths < self._limit)).any():
                games.advance(wanted, self._limit)
            results = games.results()[:count]
            if self._limit_is_final or not games.playing.any() or not self._raise_limit(games):
                return results

    def _raise_limit(self, games: Wave) -> bool:
        """Play one unfinished game on, to learn whether the env ends it after all."""
        wanted = games.playing.copy()
        first = int(wanted.argmax())
        if not isinstance(self.batch, NativeBatch):  # which can only step all of its envs
            wanted[first + 1 :] = False
        games.advance(wanted, ENDLESS_STEPS)
        if not games.playing[wanted].all():
            self._limit = 2 * int(games.lengths[first])
            return True
        log.warning(
            f"a game did not end within {ENDLESS_STEPS:,} steps, so evaluation cuts games at "
            f"{self._limit:,}; set eval_max_steps to choose the length"
        )
        self._limit_is_final = True
        return False
