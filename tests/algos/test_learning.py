"""Learning on probe envs, with two simulated workers. Each run repeats exactly."""

import applied
import numpy as np
import probes
import pytest
from pytest import approx

from rondel.algos import algorithms
from tests.support import simulate, task_for

QUICK = {
    "ppo": {"epochs": 2, "minibatch": 16},
    "a3c": {},
    "dqn": {"epsilon_steps": 2000, "replay_start": 100, "target_updates": 10},
    "nstep-q": {"epsilon_steps": 2000, "target_updates": 10},
}


def trained(algorithm, steps=4000, **settings):
    quick = {"envs": 8, "rollout": 4, "hidden": [16], "lr": 0.01} | QUICK[algorithm]
    return simulate(task_for(algorithm, **quick | settings), steps)[0]


def answers(policy, view):
    return policy([probes.VIEWS[view][1](side) for side in (0, 1)])


@pytest.mark.parametrize("view", probes.VIEWS)
@pytest.mark.parametrize("algorithm", algorithms())
def test_every_learner_reads_every_kind_of_observation(algorithm, view):
    policy = trained(algorithm, env_kwargs={"view": view}, lr=0.002, hidden=[64])
    assert answers(policy, view).tolist() == [4, 6]


@pytest.mark.parametrize("move", ["multi", "box"])
@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_the_actor_critics_learn_every_kind_of_action(algorithm, move):
    policy = trained(algorithm, 20_000, env_kwargs={"move": move}, lr=0.003)
    np.testing.assert_allclose(answers(policy, "box"), probes.MOVES[move][1], atol=0.5)


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("ppo", {}),
        ("ppo", {"sync": True, "greedy_share": 0.5, "random_action_updates": 20}),
        ("a3c", {}),
        ("a3c", {"sync": True, "greedy_share": 0.5, "random_action_updates": 20}),
        ("dqn", {"n_step": 1, "double": False, "dueling": False, "loss": "squared"}),
        ("dqn", {"n_step": 2, "prioritized": True, "epsilon_hold": 3}),
        ("nstep-q", {"rollout": 3}),
    ],
)
def test_a_late_reward_outweighs_a_bribe(algorithm, settings):
    policy = trained(algorithm, 10_000, env="probes:Delay-v0", gamma=0.9, **settings)
    assert policy([0]).tolist() == [1]
    assert policy.values(5) == approx(0.81, abs=0.05)


@pytest.mark.parametrize("algorithm", algorithms())
def test_a_time_limit_is_not_taken_for_the_end(algorithm):
    values = {
        ending: trained(
            algorithm, env="probes:Treadmill-v0", env_kwargs={"ending": ending}, gamma=0.8
        ).values([0])
        for ending in ("truncated", "terminated")
    }
    assert values["truncated"] == approx(5, abs=0.1) and values["terminated"] < 2.3


@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_values_stay_bounded_where_the_state_drifts_up_to_a_short_time_limit(algorithm):
    """No return is above 1."""
    policy = simulate(task_for(algorithm, "probes:Puddle()"), 40_000)[0]
    env = probes.Puddle()
    seen, reward, ended = env.reset()[0], 0, ()
    while not any(ended):
        assert 0 < policy.values(seen) < 1.2
        seen, reward, *ended, _ = env.step(policy(seen))
    assert reward == 1


@pytest.mark.parametrize("algorithm", ["a3c", "ppo"])
def test_default_settings_set_three_dials_to_a_cue(algorithm):
    """An untrained policy is off by 0.45."""
    policy = simulate(task_for(algorithm, "probes:Dials()"), 150_000)[0]
    cues = np.random.default_rng(0).uniform(-0.9, 0.9, (100, 3)).astype(np.float32)
    assert np.abs(policy(cues) - cues).mean() < 0.17


def test_ppo_makes_many_gradients_of_a_rollout_and_logs_sb3s_tags():
    task = task_for("ppo", "CartPole-v1", envs=4, rollout=10, epochs=3, minibatch=20, native=False)
    learner = simulate(task, 200, workers=1)[1]
    assert (learner.counters.env_steps, learner.counters.updates) == (200, 4 * 3 * 2 + 1)
    means = learner.metrics.means()
    assert means["train/approx_kl"] > 0 and 0 <= means["train/clip_fraction"] < 1
    assert means["train/explained_variance"] <= 1


def test_a_users_module_learns_with_its_own_buffers():
    policy = trained("a3c", env_kwargs={"view": "nested"}, network="probes:tiny_network")
    assert answers(policy, "nested").tolist() == [4, 6]


def test_simulated_asynchrony_is_stale_and_repeats_exactly():
    tasks = [task_for(env="CartPole-v1", seed=seed, aggregate=1) for seed in (1, 1, 2)]
    first, again, other = (simulate(task, 20_000, workers=4)[1] for task in tasks)
    assert first.metrics.staleness.most_common(1)[0][0] == 3
    assert first.weights.tobytes() == again.weights.tobytes() != other.weights.tobytes()


def test_atari_frames_are_preprocessed_and_give_a_gradient():
    task = task_for(env="ALE/Pong-v5", atari=True, envs=1, rollout=4)
    assert task.spaces.observations.space["frames"].shape == (4, 64, 64)
    assert simulate(task, 4, workers=1)[1].counters.updates == 1


@pytest.mark.parametrize(
    ("algorithm", "kind"),
    [
        ("ppo", "mixed"),
        ("a3c", "mixed"),
        ("ppo", "bits"),
        ("dqn", "bits"),
        ("nstep-q", "multi"),
        ("dqn", "tuple"),
    ],
)
def test_bits_and_actions_of_several_parts(algorithm, kind):
    policy = trained(
        algorithm, 12_000, env="applied:Switchboard()", env_kwargs={"kind": kind}, lr=0.004
    )
    for bits in ([0, 0], [0, 1], [1, 0], [1, 1]):
        assert applied.SWITCHBOARDS[kind][1](policy(np.int8(bits))) == approx(bits, abs=0.2)
