import json
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode

IDS = ["rondel:CircularPong-v0", "rondel:CircularPongClassic-v0"]
TRACES = json.loads(Path(__file__).with_name("game-traces.json").read_text())
HEAD_ON = {"paddle_angle": 0.0, "ball_angle": np.pi}


@pytest.mark.parametrize("name", IDS)
def test_passes_gymnasiums_checker(name):
    check_env(gymnasium.make(name, render_mode="rgb_array").unwrapped)


@pytest.mark.parametrize("trace", TRACES, ids=[trace["player"] for trace in TRACES])
def test_replays_a_recorded_game(trace):
    env = gymnasium.make(IDS[0])
    env.reset(options={key: trace[key] for key in HEAD_ON})
    steps = [env.step(int(action)) for action in trace["actions"]]
    for check in trace["checks"]:
        observation, reward, lost, truncated, info = steps[check["step"] - 1]
        np.testing.assert_allclose(observation, check["observation"], atol=1e-5)
        assert reward == pytest.approx(check["reward"], abs=1e-5)
        assert info["score"] == pytest.approx(check["score"], rel=1e-5)
        assert (lost, truncated) == (check["lost"], check["step"] == 2000)


def test_classic_view_is_two_frames_one_step_ahead():
    plain, classic = map(gymnasium.make, IDS)
    plain.reset(options=HEAD_ON)
    observation, info = classic.reset(options=HEAD_ON)
    np.testing.assert_allclose(observation, [1, 0, -1, 0, 0, 1, 0, -0.99, 0, 1 / 2.99], atol=1e-6)
    assert info["score"] == pytest.approx(plain.step(1)[1])
    for action in [1] * 193 + [1, 2, 0] * 20:
        seen, reward, _, _, info = plain.step(action)
        older = observation[5:]
        observation, classic_reward, *_ = classic.step(action)
        np.testing.assert_allclose(observation, [*older, *seen[:4], info["score"]], rtol=1e-6)
        assert classic_reward == reward
    assert info["hits"] == 1


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", IDS)
def test_native_form_equals_gymnasiums_loop_over_the_single_one(name, mode):
    native = gymnasium.make_vec(name, 1, max_episode_steps=250, autoreset_mode=mode)
    loop = gymnasium.make_vec(name, 1, "sync", {"autoreset_mode": mode}, max_episode_steps=250)
    np.testing.assert_equal(native.reset(seed=3), loop.reset(seed=3))
    endings = np.zeros(2)
    for action in np.random.default_rng(0).integers(3, size=(3000, 1)):
        ours, theirs = native.step(action), loop.step(action)
        np.testing.assert_equal(*(list(step[4].pop("final_obs", [])) for step in (ours, theirs)))
        np.testing.assert_equal(ours, theirs)
        endings += np.ravel(ours[2:4])
        if mode is AutoresetMode.DISABLED and (ended := ours[2] | ours[3]).any():
            for env in (native, loop):
                env.reset(options={"reset_mask": ended})
    assert endings.all(), "both kinds of ending should have come up"


def test_games_in_a_batch_do_not_affect_each_other():
    batch = gymnasium.make_vec(IDS[0], len(TRACES))
    batch.reset(options={key: [trace[key] for trace in TRACES] for key in HEAD_ON})
    for step in range(250):
        observations, *_ = batch.step(np.array([int(trace["actions"][step]) for trace in TRACES]))
    wanted = [next(c for c in trace["checks"] if c["step"] == 250) for trace in TRACES]
    np.testing.assert_allclose(observations, [c["observation"] for c in wanted], atol=1e-5)


def test_starts_are_on_the_far_half_of_the_rim():
    seen, _ = gymnasium.make_vec(IDS[0], 2000).reset(seed=0)
    cosines = (seen[:, :2] * seen[:, 2:4]).sum(1)
    assert -1.0001 < cosines.min() < -0.99 and -0.01 < cosines.max() < 1e-6
    assert abs(seen[:, :2].mean(0)).max() < 0.05


def test_refuses_an_action_outside_the_space():
    env = gymnasium.make(IDS[0])
    env.reset()
    with pytest.raises(ValueError, match="actions are 0, 1 and 2"):
        env.step(3)


def test_draws_the_paddle_and_the_ball_where_they_are():
    single = gymnasium.make(IDS[0], render_mode="rgb_array")
    batch = gymnasium.make_vec(IDS[0], 2, render_mode="rgb_array")
    for env in (single, batch):
        env.reset(options=HEAD_ON)
    picture = single.render()
    assert tuple(picture[200, 20]) == (255, 200, 80)
    assert tuple(picture[200, 369]) == (90, 200, 250)
    np.testing.assert_array_equal(batch.render()[1], picture)
