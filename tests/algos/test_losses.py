"""Every expected value here was worked out by hand."""

from math import log, pi
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box, Discrete, MultiDiscrete
from pytest import approx
from torch import tensor

from rondel.algos.a3c import A3C, actor_critic_loss
from rondel.algos.dqn import DQN, td_loss
from rondel.algos.env_io.actions import actions_for
from rondel.algos.ppo import clipped_loss, explained_variance

TWO = actions_for(Discrete(2))
ENTROPY = -(0.25 * log(0.25) + 0.75 * log(0.75))


def test_a3c_loss_and_its_gradient():
    outputs = tensor([[1.0, 0, log(3)], [99, 5, -5]], requires_grad=True)  # the second is masked
    batch = tensor([[1], [0]]), tensor([3.0, 0]), tensor([2.0, 7]), tensor([1.0, 0])
    loss, parts = actor_critic_loss(
        outputs, *batch, space=TWO, value_weight=0.5, entropy_weight=0.1
    )
    assert loss.item() == approx(-2 * log(0.75) + 0.5 * 4 - 0.1 * ENTROPY)
    assert parts["train/value_loss"].item() == approx(4)
    loss.backward()
    by_entropy = 0.1 * 0.75 * (log(0.75) + ENTROPY)
    wanted = [[-2, 0.5 - by_entropy, -0.5 + by_entropy], [0, 0, 0]]
    np.testing.assert_allclose(outputs.grad, wanted, atol=1e-6)


def test_the_clipped_loss_and_its_gradient():
    """Both actions had probability 0.5, and now have 0.25 and 0.75: ratios of 0.5 and 1.5."""
    outputs = tensor([[0, 0, log(3)]] * 4, requires_grad=True)
    actions, advantages = tensor([[1], [1], [0], [0]]), tensor([2.0, -2, 2, -2])
    batch = actions, tensor([log(0.5)] * 4), torch.zeros(4), advantages, tensor([0.25] * 4)
    loss, parts = clipped_loss(outputs, *batch, space=TWO, clip_range=0.2)
    assert loss.item() == approx(-(1.2 * 2 - 1.5 * 2 + 0.5 * 2 - 0.8 * 2) / 4)
    assert parts["train/clip_fraction"].item() == 1
    assert parts["train/approx_kl"].item() == approx(-(log(1.5) + log(0.5)) / 2)
    loss.backward()  # only where the ratio has moved the wrong way
    assert outputs.grad[:, 2].tolist() == approx([0, 0.75 * 0.25, 0.25 * 0.75, 0])


def test_explained_variance():
    assert explained_variance(np.array([1.0, 2]), np.array([0.0, 4])) == approx(1 - 2.25 / 4)


def test_a_mean_is_pulled_back_only_from_beyond_a_real_bound():
    space = actions_for(Box(np.float32([10, 10, -np.inf]), np.float32([20, 20, np.inf])))
    scores = tensor([[-1.5, 0.9, 7, 3, 3, 3]], requires_grad=True)
    (excess := space.squared_excess(scores)).backward()
    assert excess.item() == 0.25 and scores.grad.tolist() == [[-1, 0, 0, 0, 0, 0]]


def test_the_mixture_with_random_actions_is_what_is_sampled_and_differentiated():
    logits = tensor([[0, log(3)]], requires_grad=True)
    chosen, _ = TWO.log_prob_and_entropy(logits, tensor([[1]]), uniform=0.4)
    assert chosen.item() == approx(log(0.6 * 0.75 + 0.2))
    chosen.backward()
    assert logits.grad[0, 1].item() == approx(0.6 * 0.75 * 0.25 / 0.65)
    many = np.tile(np.float32([0, log(3)]), (100_000, 1))
    for uniform, share in ((0, 0.75), (0.4, 0.65)):
        noise = TWO.noise(len(many), np.random.default_rng(0), uniform)
        assert TWO.sample(many, noise).mean() == approx(share, abs=0.01)


def test_an_annealed_horizon_grows_geometrically():
    a3c = A3C(gamma_start=0.9, gamma=0.999, anneal_updates=100)
    assert [a3c.discount(n) for n in (0, 50, 100, 200)] == approx([0.9, 0.99, 0.999, 0.999])
    assert a3c.annealed_decay(1, 0.5, 0) == 0.5


def test_multi_discrete_entries_are_independent():
    space = actions_for(MultiDiscrete([2, 3], start=[10, 20]))
    logits = tensor([[0, log(3), 9, 9, 9]])
    chosen, entropy = space.log_prob_and_entropy(logits, tensor([[0, 2]]), 0)
    assert (chosen.item(), entropy.item()) == approx((log(0.25 / 3), ENTROPY + log(3)))
    assert space.decode(space.mode(np.array([[2, 1, 7, 8, 9]])))[0].tolist() == [[10, 22]]
    scores, noise = np.float32([[-2, -1, -7, -8, -9]] * 2), np.float32([[0] * 5, [2, 0, 0, 3, 3]])
    assert space.sample(scores, noise).tolist() == [[1, 0], [0, 1]]


def test_gaussian_density_and_bounds():
    space = actions_for(Box(np.float32([10, -np.inf]), np.float32([20, np.inf])))
    chosen, entropy = space.log_prob_and_entropy(tensor([[1, 0, log(2), 0]]), tensor([[3.0, 0]]), 0)
    assert chosen.item() == approx(-0.5 - log(2) - log(2 * pi))
    assert entropy.item() == approx(1 + log(2) + log(2 * pi))
    assert space.decode(np.array([[0.5, -40], [3, 7]]))[0].tolist() == [[17.5, -40], [20, 7]]


def test_advantages_are_normalised_over_real_steps_only():
    got = A3C(advantage_floor=1).advantages(
        np.array([5.0, 1, 100]), np.array([1.0, 1, 0]), np.array([0.5, 0.5, 0])
    )
    assert got[:2] == approx([2 / 3, -2 / 3])


@pytest.mark.parametrize(
    ("huber", "wanted"), [(False, 0.125 + 0.5 * 4.5), (True, 0.125 + 0.5 * 2.5)]
)
def test_td_loss(huber, wanted):
    q_values = tensor([[1.0, 50], [50, 2]])
    loss, _ = td_loss(
        q_values,
        tensor([[0], [1]]),
        tensor([1.5, -1]),
        tensor([1, 0.5]),
        dueling=False,
        huber=huber,
    )
    assert loss.item() == approx(wanted)


def test_dueling_head():
    assert DQN().read(torch.tensor([[10.0, 1, 2, 6]]))[1].tolist() == [[8, 9, 13]]


@pytest.mark.parametrize(("double", "wanted"), [(True, 2), (False, 30)])
def test_double_q_values_the_online_choice_with_the_target(double, wanted):
    agent = SimpleNamespace(
        model=SimpleNamespace(predict=lambda _: np.array([[0.0, 7, 1]])),
        target=SimpleNamespace(predict=lambda _: np.array([[1.0, 2, 30]])),
    )
    assert DQN(double=double, dueling=False).bootstrap(agent, None).tolist() == [wanted]


def test_schedules():
    dqn = DQN(epsilon_end=0.1, epsilon_steps=100, epsilon_spread=10)
    assert [dqn.epsilon(steps, 0) for steps in (0, 50, 100, 999)] == approx([1, 0.55, 0.1, 0.1])
    ends = [dqn.epsilon(100, slot) for slot in range(8)]
    assert len(set(ends)) == 8 and min(ends) >= 0.01
    assert A3C(random_action_updates=500).random_chance(500) == approx(0.1003, abs=1e-4)
    a3c = A3C(gamma_start=0.9, gamma=0.999, anneal_updates=10)
    assert [a3c.discount(updates) for updates in (0, 5, 99)] == approx([0.9, 0.99, 0.999])
