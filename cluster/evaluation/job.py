"""One policy's evaluation, as parts that several evaluators can play at once."""

import time
from collections import deque
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from rondel.algos.policy.evaluation import CONFIRMING_EPISODES, Game
from rondel.algos.training.learner import State
from rondel.cluster.reports import Evaluation

from .judge import Judge, Purpose

MOST_AHEAD = 4  # games are dealt up to this many times those that have been played


class Part(NamedTuple):
    number: int
    games: int
    seeds: np.random.SeedSequence


class Job:
    """Games count in the order in which they were dealt, as the quickest are no fair sample.

    So a verdict waits for the longest of its games. If the others look good, idle evaluators
    meanwhile play those that the next verdict will need.
    """

    def __init__(self, judge: Judge, policy: State, purpose: Purpose, evaluators: int) -> None:
        self.policy, self.purpose = policy, purpose
        self.began, self.cpu_seconds = time.monotonic(), 0.0
        self.decided = self.reached = False  # a new best policy plays on after its verdict
        self.failures = 0
        self.hopeful = False  # whether the games so far look good, and there is no verdict yet
        self.evaluation: Evaluation | None = None
        self._judge, self._evaluators = judge, evaluators
        self._seeds = judge.seeds(policy, purpose)
        self._waiting: deque[Part] = deque()
        self._results: list[list[Game]] = []  # of each part; empty until it has been played
        self._dealt = self._played = self._judged = 0  # games
        self._asking = judge.evaluate(policy, purpose, self._decide)
        self._ask(next(self._asking))

    def next_part(self) -> Part | None:
        """For an idle evaluator."""
        most = min(MOST_AHEAD * self._played, CONFIRMING_EPISODES)
        if self.hopeful and not self._waiting and self._dealt < most:
            self._deal(1)
        return self._waiting.popleft() if self._waiting and not self.evaluation else None

    def take(self, part: Part, games: list[Game], cpu_seconds: float = 0) -> None:
        self._results[part.number] = games
        self.cpu_seconds += cpu_seconds / self._evaluators
        in_order = [game for part in takewhile(bool, self._results) for game in part]
        while not self.evaluation and len(in_order) >= self._wanted:
            start, self._judged = self._judged, self._wanted
            try:
                self._ask(self._asking.send(in_order[start : self._judged]))
            except StopIteration as end:
                self.evaluation, self.decided = end.value, True
        played = [game for part in self._results for game in part]
        self._played = len(played)
        self.hopeful = not self.decided and self._judge.has_hope(played, self.purpose)

    def deal_again(self, part: Part) -> None:
        """As other games, since the same ones might fail in the same way."""
        self._waiting.appendleft(part._replace(seeds=self._seeds.spawn(1)[0]))
        self.failures += 1

    def _decide(self, reached: bool) -> None:
        self.decided, self.reached = True, reached

    def _ask(self, count: int) -> None:
        self._wanted = self._judged + count
        if self._wanted > self._dealt:
            self._deal(self._wanted - self._dealt)

    def _deal(self, count: int) -> None:
        """Among several evaluators the parts are small, so that all finish together."""
        for games in np.array_split(range(count), min(count, 3 * self._evaluators - 2)):
            self._waiting.append(Part(len(self._results), len(games), self._seeds.spawn(1)[0]))
            self._results.append([])
        self._dealt += count
