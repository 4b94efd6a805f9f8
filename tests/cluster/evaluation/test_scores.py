"""The scores that a run reports."""

import numpy as np

import rondel
from rondel.algos.policy.evaluation import Game, answered
from rondel.cluster.actors.evaluator import Played
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.engines.evaluator_pool import Job
from rondel.cluster.evaluation.judge import Judge, Purpose
from tests.support import curve, task_for

TINY = {"ray": False, "envs": 1, "rollout": 1, "hidden": [4]}


def test_the_best_return_comes_from_games_that_did_not_choose_the_policy():
    """Every policy's true return is 0, and the luckiest of ten single games is about 1.5."""
    reported, luckiest = [], []
    for seed in range(8):
        settings = {"env": "quirks:Lottery()", "steps": 700, "eval_episodes": 1, "seed": seed}
        run = rondel.train("a3c", **TINY, **settings)
        reported.append(run.summary["best_eval_return"])
        luckiest.append(max(score for _, score in curve(run.location, "eval/mean_reward")))
    assert np.mean(luckiest) > 1 and abs(np.mean(reported)) < 0.8


def test_cut_games_show_in_the_summary_and_the_curves():
    run = rondel.train("a3c", env="quirks:Year()", steps=100, eval_max_steps=9, **TINY)
    assert run.summary["eval_games_cut"] and curve(run.location, "eval/cut_episodes")[-1][1] == 20


def test_five_games_show_that_a_goal_is_far_but_every_eighth_evaluation_is_whole():
    judge, asked = Judge(task_for(), RunSettings(stop_return=10)), []
    for _ in range(8):
        evaluation = answered(
            judge.evaluate({}, Purpose.REGULAR), lambda count: [Game(0, 1)] * count
        )
        asked.append(evaluation.score.episodes)
    assert asked == [5] * 7 + [20]


def test_a_failed_evaluators_games_are_dealt_again_with_other_seeds():
    job = Job(Judge(task_for(), RunSettings()), {"env_steps": 0}, Purpose.CURVE, evaluators=1)
    count, seeds = job.parts.popleft()
    job.deal_again(count)
    again, other_seeds = job.parts.popleft()
    assert again == count == 5 and other_seeds.generate_state(1) != seeds.generate_state(1)
    assert job.take(Played([Game(3, 1)] * 5, 0)).score.mean_return == 3
