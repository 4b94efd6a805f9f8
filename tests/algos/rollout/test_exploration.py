"""How A3C and PPO explore before they have found a reward."""

import gymnasium
import numpy as np
import probes
import pytest
from pytest import approx

import rondel
from rondel.algos.rollout.agent import ENOUGH_SIGNALS
from rondel.algos.rollout.exploration import novelty_gains
from rondel.algos.training.simulation import Simulation
from rondel.cluster.storage import init_from
from tests.support import run_to, simulate, task_for


@pytest.mark.parametrize("algorithm", ["ppo", "a3c"])
def test_a_distant_reward_is_found_whatever_the_seed(algorithm):
    for seed in range(4):
        task = task_for(algorithm, "probes:Desert()", noise_hold=1, seed=seed)
        assert simulate(task, 10_000)[1].counters.signals > 0


def test_observations_that_are_not_normalised_give_no_bonus():
    def weights(**settings):
        task = task_for("a3c", "probes:Desert()", normalize_observations="none", **settings)
        return simulate(task, 2000)[1].weights.tolist()

    assert weights(noise_hold=1) == weights(noise_hold=1, novelty_weight=0)


@pytest.mark.parametrize("view", ["grid", "discrete", "image"])
def test_integers_give_no_bonus(view):
    simulation = Simulation(task_for(env_kwargs={"view": view}), 1)
    simulation.step()
    simulation.step()
    agent = simulation.sources[0].agent
    rollout = agent.collect(lambda outputs: np.zeros((len(outputs), 1), int), 4, 1)
    rollout = rollout._replace(successors=rollout.rows[::-1])  # as the env shows no change
    assert not novelty_gains(agent, rollout).any()


def test_the_gain_in_novelty_by_hand():
    """The env shows 0, 1, 2 and ends at 3. Normalised, those are -2, 0, 2 and 4."""
    simulation = Simulation(task_for(env="probes:Counter-v0", envs=1), 1)
    agent, scaling = simulation.sources[0].agent, simulation.learner.scaling
    scaling = scaling._replace(center=np.float32([1]), matrix=np.float32([2]))
    agent.model.load(simulation.learner.weights, scaling)
    rollout = agent.collect(lambda outputs: np.zeros((1, 1), int), 4, 1)
    assert novelty_gains(agent, rollout) == approx([-2 + 0.9 * 2 + 0.81 * 2, 2 + 0.9 * 2, 2, -2])


@pytest.mark.parametrize(("env", "held"), [("probes:Noise-v0", True), ("probes:Bandit-v0", False)])
def test_noise_is_held_only_while_there_is_nothing_to_learn_from(env, held):
    source = Simulation(task_for("a3c", env, rollout=64), 1).sources[0]
    source.compute(Simulation(source.task, 1).learner.snapshot())
    algorithm, agent = source.task.algorithm, source.agent
    actions = agent.collect(algorithm.player(algorithm.sampler(agent)), 64, 1).actions
    assert ((actions[1:] == actions[:-1]).mean() > 0.62) == held


def explores(task, state=None):
    """Whether a new worker does, after its first rollout."""
    simulation = Simulation(task, 1, state)
    simulation.step()
    return simulation.sources[0].agent.without_signal


def test_a_new_worker_leaves_alone_a_policy_that_has_learned_not_to_fail():
    """Such a policy sees equal rewards and no ends, as one that has found nothing yet does."""
    endless = task_for(env="probes:Counter-v0", env_kwargs={"ending": "truncated"})
    rondel.train("a3c", env="probes:Counter-v0", steps=20_000, ray=False, out="first")
    assert explores(endless)
    assert not explores(endless, init_from.initial_state("first", endless))


def test_rewards_that_differ_only_between_rollouts_end_the_search():
    def paying_at_random():
        env = probes.Noise()
        return gymnasium.wrappers.TransformReward(env, lambda _: env.np_random.random())

    simulation = Simulation(task_for(env=paying_at_random, envs=1, rollout=1), 2)
    run_to(simulation, 2 * ENOUGH_SIGNALS)
    assert simulation.learner.counters.signals >= ENOUGH_SIGNALS
    assert not any(source.agent.without_signal for source in simulation.sources)
