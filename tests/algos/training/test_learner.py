import numpy as np
import pytest
import torch
from pytest import approx

from rondel.algos.networks.model import Gradient
from rondel.algos.networks.normalizer import (
    Moments,
    Scaling,
    Statistics,
    observation_scaling,
    value_scaling,
)
from rondel.algos.training.learner import Learner, policy_of
from rondel.algos.training.messages import Experience, Push, WorkerId, merge
from rondel.algos.training.noise_scale import NoiseScale
from tests.support import task_for


def learner_for(algorithm="a3c", **settings):
    return Learner(task_for(algorithm, **settings).learner_spec(), np.ones(3, np.float32))


def push(vector, sequence, version=0, slot=0, instance=0, seconds=1.0):
    gradient = Gradient(np.array(vector, np.float32), {})
    seen = Moments.of(np.array([[1.0], [3]]), full=True), Moments.of(np.ones((2, 3)))
    experience = Experience(10, seconds, Statistics(*seen, np.empty(0, np.uint8)), [])
    return Push(WorkerId(slot, instance), sequence, version, 0, gradient, experience)


@pytest.mark.parametrize("aggregate", [1, 3])
def test_updates_equal_torchs_adam_with_clipping_and_decay(aggregate):
    settings = {"lr": 0.01, "beta1": 0.8, "beta2": 0.95, "adam_epsilon": 1e-3, "max_grad_norm": 1}
    learner = learner_for(aggregate=aggregate, lr_decay_updates=10, lr_floor=0.3, **settings)
    weights = torch.ones(3, requires_grad=True)
    adam = torch.optim.Adam([weights], betas=(0.8, 0.95), eps=1e-3)
    for update, group in enumerate(np.random.default_rng(0).normal(size=(50, aggregate, 3))):
        for slot, vector in enumerate(group):
            learner.receive(push(vector, update, update, slot), workers=aggregate)
        weights.grad = torch.tensor(group.mean(0), dtype=torch.float32)
        torch.nn.utils.clip_grad_norm_([weights], 1)
        adam.param_groups[0]["lr"] = 0.01 * max(1 / (1 + update / 10), 0.3)
        adam.step()
    assert learner.counters.updates == 50
    np.testing.assert_allclose(learner.weights, weights.detach(), rtol=1e-5)


@pytest.mark.parametrize(("share", "behind"), [(0, 0), (0.5, 2 / 3), (1, 1.5)])
def test_the_policy_has_the_mean_of_recent_weights(share, behind):
    """Under a constant gradient Adam steps by lr, so the weights are 0, -1, -2 and -3.

    At a half, the mean follows the first two and then moves 2/3 and 1/2 of the way: 0, -1, -5/3,
    -7/3. At 1 it is their plain mean.
    """
    learner = learner_for(lr=1, lr_decay_updates=0, adam_epsilon=1e-9, average_share=share)
    for update in range(4):
        learner.receive(push([1, 1, 1], update, update), 1)
    assert learner.snapshot().weights == approx([-3] * 3)
    assert policy_of(learner.state())["weights"] == approx([-3 + behind] * 3)


def test_staleness_is_measured_and_bounded():
    learner = learner_for(max_staleness=2)
    for sequence in range(5):
        learner.receive(push([1, 1, 1], sequence, version=0), 1)
    learner.receive(push([1, 1, 1], 5, version=99), 1)  # from a timeline that was lost
    assert (learner.counters.updates, learner.counters.stale) == (3, 3)
    assert learner.metrics.staleness == {0: 1, 1: 1, 2: 1}


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e30])
def test_a_non_finite_gradient_changes_nothing(bad):
    learner = learner_for()
    learner.receive(push([1, bad, 1], 0), 1)
    assert (learner.counters.updates, learner.counters.non_finite) == (0, 1)
    assert all(np.isfinite(value).all() for value in learner.state().values())


def test_no_gradient_is_applied_twice_or_after_its_worker_was_replaced():
    learner = learner_for()
    for instance, sequence in ((0, 1), (0, 1), (5, 1), (0, 2)):
        learner.receive(push([1, 1, 1], sequence, instance=instance), 1)
    counters = learner.counters
    assert (counters.updates, counters.repeated, counters.env_steps) == (2, 2, 20)


def test_more_workers_mean_more_gradients_for_each_update():
    learner = learner_for()
    for slot in range(32):
        learner.receive(push([1, 1, 1], 0, slot=slot), workers=32)
    assert learner.counters.updates == 2


def test_the_target_follows_the_update_count_and_is_sent_only_when_new():
    learner, history = learner_for("dqn", target_updates=3), []
    for update in range(5):
        learner.receive(push([1, 2, 3], update, update), 1)
        history.append(learner.weights)
    assert learner.snapshot(target_held=3).target is None
    np.testing.assert_array_equal(learner.snapshot(target_held=0).target, history[2])


def test_merged_moments_whiten_two_nearly_equal_features():
    rng = np.random.default_rng(0)
    position, speed = rng.normal(size=(2, 4000))
    sample = np.column_stack([1000 + position, 1000 + position + 0.03 * speed, np.full(4000, 7)])
    moments = Moments.of(sample[:100], full=True).merge(Moments.of(sample[100:], full=True))
    white = Scaling(*observation_scaling(moments, 3), 0, 1).apply(sample)
    np.testing.assert_allclose(np.cov(white.T), np.diag([1, 1, 0]), atol=0.01)


def test_scaled_rewards_give_the_same_values_back():
    zero, unit = value_scaling(Moments.of(np.array([[2, 0.9, 3], [2, 0.9, -3]])))
    assert (zero, unit) == approx((20, 3))
    scaling, discounts = Scaling(None, None, zero, unit), np.array([0.9, 0])
    first, last = scaling.rewards(np.array([1.0, 5]), discounts)
    assert scaling.raw_values(first + 0.9 * last) == approx(1 + 0.9 * 5)


def test_merged_gradients_make_the_same_update_and_a_nan_spoils_no_other():
    vectors = [[1, 2, 3], [np.nan, 0, 0], [-3, 0, 1], [0.5, 9, 1]]
    pushes = [push(vector, 0, slot=slot) for slot, vector in enumerate(vectors)]
    apart, together = learner_for(aggregate=3), learner_for(aggregate=3)
    assert len(merge(pushes)) == 2
    for learner, sent in ((apart, pushes), (together, merge(pushes))):
        for one in sent:
            learner.receive(one, 4)
    assert (together.counters.applied, together.counters.non_finite) == (3, 1)
    for key in ("weights", "adam_first", "env_steps"):
        assert together.state()[key] == approx(apart.state()[key])


def test_a_merged_push_with_a_gradient_that_came_before_is_refused_whole():
    learner, first, second = learner_for(), push([1, 1, 1], 0), push([1, 1, 1], 0, slot=1)
    learner.receive(second, 1)
    learner.receive(*merge([first, second]), 1)
    assert (learner.counters.applied, learner.counters.env_steps) == (1, 20)


def test_a_state_does_not_change_with_later_updates():
    learner = learner_for()
    state, policy = learner.state(), learner.policy()
    learner.receive(push([1, 1, 1], 0), 1)
    assert not state["adam_first"].any() and (state["average"] == 1).all()
    assert (policy["weights"] == 1).all()


@pytest.mark.parametrize("count", [1, 4])
def test_the_noise_scale_of_gradients_with_known_noise(count):
    """A gradient of half a batch has a variance of 6 in each entry, around a mean of 1."""
    noise, rng = NoiseScale(), np.random.default_rng(0)
    for n in range(999):
        total = rng.normal(1, 6**0.5, (count, 1000)).sum(0)
        noise.add(n % 2, total, total @ total, count, count / 2)
    assert noise.estimate == approx(3, rel=0.1)


def test_merged_pushes_that_overshoot_make_as_many_updates():
    learner = learner_for()
    for sequence in range(8):
        node = [push([1, 1, 1], sequence, learner.counters.updates, slot) for slot in range(3)]
        learner.receive(*merge([one._replace(share=1 / 4) for one in node]), workers=6)
    assert (learner.counters.applied, learner.counters.updates) == (24, 6)
