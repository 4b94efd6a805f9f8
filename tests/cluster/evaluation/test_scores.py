"""The scores that a run reports."""

import numpy as np

import rondel
from rondel.algos.policy.evaluation import Game, answered
from rondel.cluster.config.settings import RunSettings
from rondel.cluster.evaluation.job import Job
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


def test_two_games_show_that_a_goal_is_far_until_training_outweighs_a_whole_evaluation():
    """That is 20 games of 50 steps, so one is due after every 10,000 steps."""
    judge, asked = Judge(task_for(), RunSettings(stop_return=10)), []
    for steps in range(0, 21_000, 2500):
        asking = judge.evaluate({"env_steps": steps}, Purpose.REGULAR)
        asked.append(answered(asking, lambda count: [Game(0, 50)] * count).score.episodes)
    assert asked == [2, 2, 2, 2, 20, 2, 2, 2, 20]


def test_two_lucky_games_earn_only_three_more():
    returns = iter([11, 11, 0, 0, 0])
    asking = Judge(task_for(), RunSettings(stop_return=10)).evaluate(
        {"env_steps": 0}, Purpose.REGULAR
    )
    evaluation = answered(asking, lambda count: [Game(next(returns), 1) for _ in range(count)])
    assert (evaluation.score.episodes, evaluation.reached, evaluation.retest) == (5, False, None)


def test_a_failed_evaluators_games_are_dealt_again_with_other_seeds():
    job = Job(Judge(task_for(), RunSettings()), {"env_steps": 0}, Purpose.CURVE, evaluators=1)
    part = job.next_part()
    job.deal_again(part)
    again = job.next_part()
    assert again.games == part.games == 5
    assert again.seeds.generate_state(1) != part.seeds.generate_state(1)
    job.take(again, [Game(3, 1)] * 5)
    assert job.evaluation.score.mean_return == 3


def job_with_a_long_game(quick_return):
    """It is the third. Also returns how many others get played before it ends."""
    judge = Judge(task_for(), RunSettings(stop_return=10))
    job = Job(judge, {"env_steps": 0}, Purpose.REGULAR, evaluators=20)
    for _ in range(2):
        job.take(job.next_part(), [Game(20, 1)])
    long, played = job.next_part(), 2
    while part := job.next_part():
        job.take(part, [Game(quick_return, 1)] * part.games)
        played += part.games
    assert not (job.reached or job.evaluation)
    return job, long, played


def test_a_promising_policy_plays_on_during_a_long_game_and_is_confirmed_when_that_ends():
    job, long, played = job_with_a_long_game(quick_return=20)
    job.take(long, [Game(19, 1000)])
    score, retest = job.evaluation.score, job.evaluation.retest
    assert played == 199 and job.reached and (score.episodes, retest.episodes) == (60, 20)
    assert score.games[2].length == 1000 and retest.mean_return == 20


def test_a_long_bad_game_counts_however_many_quick_good_ones_came_first():
    job, long, _ = job_with_a_long_game(quick_return=20)
    job.take(long, [Game(-1000, 1000)])
    assert not job.reached and job.evaluation.score.mean_return == (4 * 20 - 1000) / 5


def test_a_refused_policy_holds_nothing_back_while_it_plays_on_as_the_best():
    job = Job(Judge(task_for(), RunSettings(stop_return=10)), {"env_steps": 0}, Purpose.REGULAR, 20)
    returns = iter([11] * 5 + [0] * 15)
    while not job.decided:
        part = job.next_part()
        job.take(part, [Game(next(returns), 1) for _ in range(part.games)])
    assert not (job.reached or job.hopeful or job.evaluation) and job.next_part()


def test_a_poor_policy_plays_no_games_ahead():
    assert job_with_a_long_game(quick_return=-20)[2] == 4


def test_two_good_games_earn_only_eight_until_more_are_known():
    job = Job(Judge(task_for(), RunSettings(stop_return=10)), {"env_steps": 0}, Purpose.REGULAR, 20)
    for _ in range(2):
        job.take(job.next_part(), [Game(20, 1)])
    assert 2 + sum(part.games for part in iter(job.next_part, None)) == 8
