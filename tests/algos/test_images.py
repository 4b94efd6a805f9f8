"""The path for pictures, and Atari's protocol."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from PIL import Image
from pytest import approx

from rondel.algos.env_io.observations import Observations
from rondel.algos.networks.architecture import Architecture, Tower
from rondel.algos.networks.autograd import cpu_has_bfloat16
from rondel.algos.networks.modules import build_network
from rondel.algos.networks.normalizer import Moments, Scaling, pixel_scaling
from rondel.algos.rollout.replay import Frames, Replay
from rondel.algos.rollout.returns import Transitions
from rondel.algos.training.simulation import Simulation
from rondel.cluster.config.resolve import resolve
from tests.algos.training.test_gradient_source import source_for
from tests.support import task_for


def test_what_never_moves_becomes_zero():
    """One of the two pixels has a spread of 50, so their typical one is 50 / √2."""
    units, center = pixel_scaling(Moments.of(np.array([[90, 0], [90, 100]])), np.array([100]), [2])
    scaling = Scaling(None, None, 0, 1, units, torch.tensor(center))
    assert scaling.scale_images([torch.tensor([[90.0, 100]])])[0][0].tolist() == approx([0, 2**0.5])


def test_replay_holds_each_frame_once_and_gives_back_the_same_stacks():
    rng, layout = np.random.default_rng(0), Observations(Box(0, 255, (4, 64, 64), np.uint8))
    frames = rng.integers(256, size=(3007, 64 * 64), dtype=np.uint8)

    def stacks(steps):
        return frames[steps[:, None] + np.arange(4)].reshape(len(steps), -1)

    tracemalloc.start()
    replay = Replay(3000, rng, Frames(layout))
    for steps in np.arange(3000).reshape(-1, 10):
        replay.add(Transitions(stacks(steps), steps, steps, steps, stacks(steps + 3)))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1.2 * frames.nbytes
    batch = replay.sample(50)[0]
    np.testing.assert_equal(batch[::4], [stacks(batch.actions), stacks(batch.actions + 3)])


@pytest.mark.skipif(not cpu_has_bfloat16(), reason="needs a CPU with bfloat16")
def test_a_gradient_in_bfloat16_is_close_to_that_in_float32():
    gradients = []
    for rough in (True, False):
        source, snapshot = source_for(task_for(env_kwargs={"view": "nested"}, bfloat16=rough))
        gradients.append(source.compute(snapshot).gradient.vector)
    assert 0 < np.linalg.norm(gradients[0] - gradients[1]) < 0.1 * np.linalg.norm(gradients[1])


@pytest.mark.parametrize("settings", [{}, {"wrappers": ["gymnasium:Wrapper"]}])
def test_atari_learns_from_clipped_rewards_and_lives_but_reports_the_score(settings):
    task = task_for(env="ALE/SpaceInvaders-v5", envs=1, rollout=1200, **settings)
    simulation = Simulation(task, 1)
    source = simulation.sources[0]
    source.load(simulation.learner.snapshot())
    rollout = source.agent.collect(lambda _: np.ones((1, 1), int), 1200, 0.9)
    end = rollout.ended.argmax() + 1
    assert rollout.rewards.max() == 1 and (rollout.discounts[:end] == 0).sum() == 3
    score, _ = source._experience().episodes[0]
    assert score == rollout.scores[:end].sum() >= 5 * rollout.rewards[:end].sum() > 0


@pytest.mark.parametrize(
    ("settings", "kwargs"),
    [({}, {}), ({"wrappers": ["gymnasium:Wrapper"]}, {}), ({}, {"difficulty": 0})],
    ids=["vector", "single", "gymnasium's wrappers"],
)
def test_an_atari_player_sees_its_last_action_and_a_no_op_when_a_game_starts(settings, kwargs):
    kwargs = kwargs | {"max_num_frames_per_episode": 120}
    task = task_for(env="ALE/Pong-v5", env_kwargs=kwargs, atari_last_action=True, **settings)
    batch, starts = task.environment.batch(2), 0
    batch.reset(np.random.SeedSequence(0))
    assert not task.spaces.observations.vectors(batch.rows).argmax(1).any()
    for actions in np.random.default_rng(0).integers(1, 6, size=(40, 2, 1)):
        step = batch.step(actions)
        new = ~step.real if batch.rows is step.successors else step.ended
        seen = task.spaces.observations.vectors(batch.rows).argmax(1)
        np.testing.assert_equal(seen, actions[:, 0] * ~new)
        starts += new.sum()
    assert starts >= 2


@pytest.mark.parametrize(
    "settings",
    [{"atari_last_action": False}, {"wrappers": ["gymnasium:Wrapper"]}, {"network": "a:Network"}],
)
def test_users_own_code_gets_plain_atari_frames(settings):
    assert resolve({"env": "ALE/Pong-v5"}).environment.inspect().observations.width == 6
    spaces = resolve({"env": "ALE/Pong-v5"} | settings).environment.inspect()
    assert spaces.observations.space.shape == (4, 64, 64)


def test_the_atari_game_that_is_drawn_is_the_one_that_is_played():
    with task_for(env="ALE/Pong-v5").environment.make(render_mode="rgb_array") as env:
        env.reset(seed=0)
        for action in np.random.default_rng(0).integers(6, size=300):
            seen = env.step(action)[0]["frames"]
        grey = Image.fromarray(env.render()).convert("L").resize((64, 64), Image.Resampling.BOX)
    assert np.abs(np.array(grey, float) - seen[-1]).max() < 45


def test_atari_on_more_threads_plays_the_same_games():
    environment, seen = task_for(env="ALE/Pong-v5").environment, []
    for threads in (1, 3):
        batch = replace(environment, threads=threads).batch(4)
        batch.reset(np.random.SeedSequence(0))
        moves = np.random.default_rng(0).integers(6, size=(60, 4, 1))
        seen.append([batch.step(actions).successors for actions in moves])
    np.testing.assert_equal(*seen)


@pytest.mark.parametrize("shape", [(4, 64, 64), (4, 84, 84), (1, 37, 50)])
def test_the_network_sees_every_corner_of_a_picture(shape):
    network = build_network(
        Architecture((Tower(1, (8,)),)), Observations(Box(0, 255, shape, np.uint8)), 0
    )
    pictures = torch.rand(8, *shape, generator=torch.Generator().manual_seed(0), requires_grad=True)
    network(torch.zeros(8, 0), [pictures])[0].sum().backward()
    assert pictures.grad.abs().sum((0, 1)).min() > 0


def test_a_few_inputs_beside_a_picture_have_a_say():
    space = Dict(frames=Box(0, 255, (4, 64, 64), np.uint8), last_action=Discrete(6))
    network = build_network(Architecture((Tower(64, (256,)),)), Observations(space), 0)
    pictures = torch.randn(6, 4, 64, 64, generator=torch.Generator().manual_seed(0))
    by_action = network(torch.eye(6), [pictures[[0] * 6]])[0].std(0).mean()
    by_picture = network(torch.eye(6)[[0] * 6], [pictures])[0].std(0).mean()
    assert by_action > 0.3 * by_picture
