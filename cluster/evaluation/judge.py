"""Decides how many games a policy plays, and what they show. Others play them."""

import math
from collections.abc import Callable
from enum import Enum

import numpy as np

from rondel.algos.policy.evaluation import Asking, Game, Score, trial
from rondel.algos.training.learner import State
from rondel.algos.training.task import EVALUATION, Task
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.reports import Evaluation

CURVE_EPISODES = 5
GLANCES = 2, 5  # games, after which a policy that is below the goal plays no more
# However far the goal, a whole evaluation looks for a new best policy whenever the run has
# trained for this many times its steps.
WHOLE_GAP = 10
# Of the steps trained. A narrow margin that needs more is left to a later, better policy.
CONFIRMING_SHARE = 1 / 3


class Purpose(Enum):
    REGULAR = 0
    FINAL = 1  # of the last weights, when the goal no longer matters
    CURVE = 2  # for the curve; where games are costly, from too few to choose the best policy by


class Judge:
    def __init__(self, task: Task, settings: RunSettings) -> None:
        self._task, self._settings = task, settings
        self._highest, self._worst = -math.inf, math.inf  # of means, and of single games
        self._whole_at, self._game_length = 0, math.inf  # in env steps

    def seeds(self, policy: State, purpose: Purpose) -> np.random.SeedSequence:
        """For games that no other evaluation of this run has seen."""
        return self._task.seeds(EVALUATION, policy["env_steps"], purpose.value)

    def evaluate(
        self, policy: State, purpose: Purpose, on_verdict: Callable[[bool], object] = bool
    ) -> Asking[Evaluation]:
        """`on_verdict` is told at once whether a whole evaluation has reached the goal.

        The highest of many scores is mostly a lucky one. So a policy that may become the best
        plays further games, which have no say in that choice, and those are reported.
        """
        episodes = self._settings.eval_episodes
        one_by_one = not self._task.eval_environment.batches_are_cheap
        if purpose is Purpose.CURVE and one_by_one and episodes > CURVE_EPISODES:
            return Evaluation(policy, Score.of((yield CURVE_EPISODES)), reached=False)
        goal = None if purpose is Purpose.FINAL else self._settings.stop_return
        games: list[Game] = []
        if goal is not None and one_by_one and self._may_glance(policy["env_steps"]):
            for count in GLANCES:
                games += yield count - len(games)
                glance = Score.of(games)
                self._game_length = glance.mean_length
                if not glance.surely_reaches(goal, errors=0):
                    return Evaluation(policy, glance, reached=False)
        self._whole_at = max(self._whole_at, policy["env_steps"])
        most = CONFIRMING_SHARE * policy["env_steps"]
        score, reached = yield from trial(episodes, goal, one_by_one, self._worst, games, most)
        self._worst = min(self._worst, *(game.total for game in score.games))
        on_verdict(reached)
        if not reached and score.mean_return < self._highest:
            return Evaluation(policy, score, reached)
        retest = Score.of((yield episodes if one_by_one else score.episodes))
        # Only now, as an evaluation may be given up. No later policy replaces one that solved.
        self._highest = math.inf if reached else max(self._highest, score.mean_return)
        return Evaluation(policy, score, reached, retest)

    def has_hope(self, games: list[Game], purpose: Purpose) -> bool:
        """Whether a policy's games so far suggest that it will be confirmed at the goal."""
        goal = self._settings.stop_return
        if goal is None or purpose is not Purpose.REGULAR or len(games) < GLANCES[0]:
            return False
        return Score.of(games).promises(goal)

    def _may_glance(self, env_steps: int) -> bool:
        """Whether a few games may show first that the goal is still far, to spare the others."""
        episodes = self._settings.eval_episodes
        due = env_steps - self._whole_at >= WHOLE_GAP * episodes * self._game_length
        return episodes > GLANCES[-1] and not (due or self._settings.eval_every)
