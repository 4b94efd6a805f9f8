"""Envs as users name, wrap and declare them."""

import io

import numpy as np
import pytest
from PIL import Image

from rondel import RondelError
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.vector import NativeBatch
from rondel.algos.policy.evaluation import EpisodeRunner
from rondel.algos.policy.video import Video
from rondel.cluster.config.resolve import resolve

SEEDS = np.random.SeedSequence(0)


def balance(rows, state):
    return (rows @ [0.1, 0.3, 5, 1] > 0).astype(int)[:, None], state


@pytest.mark.parametrize(("limit", "length"), [(-1, 700), (None, 500), (50, 50)])
def test_a_time_limit_means_what_it_does_to_gymnasium_make(limit, length):
    runner = EpisodeRunner(Environment("CartPole-v1", {"max_episode_steps": limit}), 700)
    assert isinstance(runner.batch, NativeBatch)
    assert runner.score(balance, 3, SEEDS).mean_length == length


def test_a_time_limit_of_zero_is_refused():
    with pytest.raises(RondelError, match="positive, or -1"):
        Environment("CartPole-v1", {"max_episode_steps": 0})


@pytest.mark.parametrize(
    "name", ["ALE/SpaceInvaders-v5", "ale_py:SpaceInvadersNoFrameskip-v4", "SpaceInvaders-v4"]
)
def test_every_spelling_of_an_atari_id_is_preprocessed_and_has_the_games_score(name):
    environment = resolve({"env": name, "tuned": False}).environment
    runner = EpisodeRunner(environment, 150, most_envs=1)
    assert runner.batch.spaces.observations.space["frames"].shape == (4, 64, 64)
    score = runner.score(lambda rows, state: (np.ones((1, 1), int), state), 1, SEEDS).mean_return
    assert score >= 15 and score % 5 == 0  # an invader is worth 5 points or more
    with environment.make(render_mode="rgb_array") as watched:
        assert watched.observation_space["frames"].shape == (4, 64, 64)


@pytest.mark.parametrize(("kind", "value"), [("fractions", 0.5), ("large", 256), ("code", 0.5)])
def test_an_observation_that_its_type_cannot_hold_is_named(kind, value):
    with pytest.raises(RondelError, match=f"holds {value}, which the type .* cannot hold"):
        Environment("quirks:Misdeclared()", {"kind": kind}).batch(1).reset(SEEDS)


@pytest.mark.parametrize("wrapper", ["NormalizeReward", "NormalizeObservation"])
def test_gymnasiums_own_normalisation_is_refused(wrapper):
    with pytest.raises(RondelError, match=f"remove the wrapper {wrapper}.* itself"):
        Environment("quirks:normalised()", {"wrapper": wrapper}).inspect()


def test_a_gif_shows_an_env_that_will_not_draw_for_the_dummy_driver():
    gif = Video(Environment("quirks:Shy()"), lambda *_: 0, 0).gif(2, 8)
    assert np.array(Image.open(io.BytesIO(gif)).convert("L")).min() > 150
