from statistics import NormalDist

import gymnasium
import numpy as np
import pytest

from rondel.algos.env_io.make import Environment
from rondel.algos.policy import evaluation
from rondel.algos.policy.evaluation import EpisodeRunner, Game, Score, answered, trial
from tests.algos.training.test_gradient_source import FORMS, first_action


def always_first(rows, state):
    return first_action(rows), state


def score_of(environment, episodes, **options):
    runner = EpisodeRunner(environment, **options)
    return runner.score(always_first, episodes, np.random.SeedSequence(0))._replace(games=())


@pytest.mark.parametrize(("env", "kwargs"), FORMS)
def test_whole_episodes_are_counted(env, kwargs):
    assert score_of(Environment(env, kwargs), 30) == Score(3, 0, 3, 30, cut_episodes=0)


def test_an_env_that_ends_by_itself_is_played_to_its_end():
    score = score_of(Environment("quirks:Year()"), 2, most_envs=2)
    assert score == Score(35_040, 0, 35_040, 2, cut_episodes=0)


def test_an_endless_env_is_cut_and_its_score_says_so(monkeypatch, caplog):
    monkeypatch.setattr(evaluation, "ENDLESS_STEPS", 12_000)
    score = score_of(Environment("quirks:Year()", {"length": -1}), 2, most_envs=2)
    assert score == Score(10_000, 0, 10_000, 2, cut_episodes=2) and "did not end" in caplog.text


def test_a_factorys_long_time_limit_and_a_single_instance_are_honoured():
    made = []

    def factory():
        made.append(gymnasium.make("probes:Noise-v0", max_episode_steps=10_500))
        return made[-1]

    assert score_of(Environment(factory), 2, most_envs=1).mean_length == 10_500
    assert len(made) == 1


def test_a_goal_needs_a_margin_of_four_standard_errors():
    assert Score(500, 0, 1, 100).surely_reaches(500)
    assert Score(104, 10, 1, 100).surely_reaches(100)
    assert not Score(103.9, 10, 1, 100).surely_reaches(100)


def confirmations(mean, stop_early):
    """Of 1,000 trials of a policy whose returns have a spread of 1, against a goal of 0."""
    rng, played = np.random.default_rng(0), []

    def play(count):
        played.append(count)
        return [Game(total, 1) for total in rng.normal(mean, 1, count)]

    passed = sum(answered(trial(20, 0, stop_early), play)[1] for _ in range(1000))
    return passed / 1000, sum(played) / 1000


@pytest.mark.parametrize("mean", [0, 0.15, 0.3])
def test_stopping_early_confirms_a_doubtful_policy_no_more_often_than_200_games_would(mean):
    (early, few), (_, many) = confirmations(mean, True), confirmations(mean, False)
    by_200_games = NormalDist().cdf(mean * 200**0.5 - 4)
    assert by_200_games / 2 - 0.001 <= early <= by_200_games and few < many


def test_a_clear_answer_takes_few_games():
    assert confirmations(2, stop_early=True) == (1, 60)


@pytest.mark.parametrize(("goal", "games"), [(500, 200), (495, 120), (475, 60)])
def test_equal_returns_pass_early_only_with_room_for_a_rare_failure(goal, games):
    score, reached = answered(trial(20, goal, True, worst=10), lambda n: [Game(500, 1)] * n)
    assert reached and score.episodes == games


@pytest.mark.parametrize(
    ("spread", "most_steps", "answer"),
    [
        (2.5, 1199, (60, False)),
        (2.5, 1200, (120, False)),
        (2.5, 2000, (200, True)),
        (0, 0, (120, True)),
    ],
)
def test_only_a_narrow_margin_is_given_up_for_its_cost(spread, most_steps, answer):
    """A mean of 1 is 3.1, 4.4 and 5.7 standard errors at the three looks, at a spread of 2.5."""

    def play(count):
        return [Game(1 - spread, 10), Game(1 + spread, 10)] * (count // 2)

    score, reached = answered(trial(20, 0, True, worst=-100, most_steps=most_steps), play)
    assert (score.episodes, reached) == answer
