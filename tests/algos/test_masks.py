"""Action masks. The envs raise on an illegal move."""

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Dict, Discrete
from pytest import approx

from rondel import RondelError
from rondel.algos import algorithms
from rondel.algos.dqn import q_values
from rondel.algos.env_io.actions import ILLEGAL, Choices
from rondel.algos.env_io.info import checked_masks
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.policy.evaluation import EpisodeRunner
from rondel.algos.rollout.exploration import EpsilonGreedy
from tests.algos.test_learning import QUICK
from tests.support import simulate, task_for


def greedy_return(algorithm, env, steps=6000, **settings):
    quick = {"envs": 8, "rollout": 4, "hidden": [32], "lr": 0.005, "stagger": 2} | QUICK[algorithm]
    task = task_for(algorithm, env, **quick | settings)
    policy, learner = simulate(task, steps)
    assert not learner.counters.non_finite
    runner = EpisodeRunner(task.environment)
    return runner.score(policy.choose, 40, np.random.SeedSequence(0)).mean_return


@pytest.mark.parametrize("place", ["entry", "info", "method"])
@pytest.mark.parametrize("algorithm", algorithms())
def test_every_learner_finds_the_mask_and_takes_the_best_legal_action(algorithm, place):
    assert greedy_return(algorithm, "applied:Menu()", env_kwargs={"place": place}) == 3


@pytest.mark.parametrize("place", ["entry", "info", "method"])
@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_a_vector_env_is_masked_in_each_autoreset_mode(mode, place):
    kwargs = {"place": place, "mode": mode}
    assert greedy_return("a3c", "applied:VectorMenu-v0", 3000, env_kwargs=kwargs) == 3


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("a3c", {"random_action_updates": 50, "fast_path": False}),
        ("dqn", {"epsilon_hold": 5, "dueling": False, "double": False}),
    ],
)
def test_other_ways_to_explore_keep_to_the_mask(algorithm, settings):
    assert greedy_return(algorithm, "applied:Menu()", **settings) == 3


@pytest.mark.parametrize("algorithm", ["ppo", "dqn"])
def test_a_mask_for_several_entries(algorithm):
    kwargs = {"kind": "multi", "masked": True}
    assert greedy_return(algorithm, "applied:Switchboard()", env_kwargs=kwargs) == 1


@pytest.mark.parametrize("algorithm", ["ppo", "a3c"])
def test_memory_and_masks_go_together(algorithm):
    settings = {
        "memory": "gru",
        "memory_size": 8,
        "value_hidden": [16],
        "envs": 32,
        "minibatch": 128,
    }
    settings = {key: v for key, v in settings.items() if key != "minibatch" or algorithm == "ppo"}
    assert greedy_return(algorithm, "applied:MaskedRecall()", 12_000, **settings) == 1


@pytest.mark.parametrize("uniform", [0, 0.5])
def test_a_masked_action_is_in_no_probability_entropy_or_gradient(uniform):
    logits = torch.tensor([[0, ILLEGAL, 0]], requires_grad=True)
    log_p, entropy = Choices(Discrete(3)).log_prob_and_entropy(logits, torch.tensor([[2]]), uniform)
    (log_p + entropy).backward()
    assert (log_p.item(), entropy.item()) == approx((-np.log(2), np.log(2)))
    assert logits.grad[0].tolist() == approx(
        [-0.5 * (1 - uniform), 0, 0.5 * (1 - uniform)], abs=1e-6
    )


def test_a_dueling_head_centres_only_the_legal_advantages():
    assert q_values(np.float32([[10, 1, ILLEGAL, 3]]), dueling=True)[0, [0, 2]].tolist() == [9, 11]


def test_random_actions_are_even_among_the_legal_ones():
    scores = np.tile(np.float32([ILLEGAL, 5, ILLEGAL, ILLEGAL, 0]), (10_000, 1))
    actions = EpsilonGreedy(np.random.default_rng(0), hold=1)(scores)
    assert np.bincount(actions.ravel()) / 10_000 == approx([0, 0.5, 0, 0, 0.5], abs=0.02)


def test_a_held_random_action_lasts_until_it_is_masked_and_is_then_drawn_evenly():
    explorer = EpsilonGreedy(np.random.default_rng(0), hold=1e6)
    explorer.epsilon = 1e6  # so that every env draws now
    explorer(np.tile(np.float32([0, ILLEGAL, ILLEGAL]), (10_000, 1)))
    explorer.epsilon = 0
    assert (explorer(np.tile(np.float32([0, 5, 0]), (10_000, 1))) == 0).mean() > 0.999
    actions = explorer(np.tile(np.float32([ILLEGAL, 5, 0]), (10_000, 1)))
    assert np.bincount(actions.ravel()) / 10_000 == approx([0, 0.5, 0.5], abs=0.02)


def test_a_state_with_no_legal_action_is_named():
    with pytest.raises(RondelError, match="allows no action at the env's step 2, though"):
        simulate(task_for(env="applied:Menu()", env_kwargs={"runs_out": True}), 100)


def test_masks_can_be_turned_off():
    with pytest.raises(AssertionError, match="an illegal move"):
        simulate(task_for(env="applied:Menu()", masks=False), 100)


def test_a_nested_mask_follows_the_action_space_and_one_in_another_order_is_refused():
    actions = Dict({"kind": Discrete(2), "amount": Discrete(3), "force": Box(0, 1)})
    spaces = Spaces(Discrete(2), actions, "separate")
    for given in ({"kind": [0, 1], "amount": [1, 0, 0]}, ([1, 0, 0], None, [0, 1])):
        assert checked_masks([given], spaces).tolist() == [[1, 0, 0, 0, 1]]
    with pytest.raises(RondelError, match=r"parts of \[2, 3\] entries"):
        checked_masks([([0, 1], [1, 0, 0])], spaces)
