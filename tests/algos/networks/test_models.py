import numpy as np
import pytest
import torch

from rondel.algos.networks.autograd import Autograd
from rondel.algos.networks.fast import kernels
from rondel.algos.networks.fast.mlp import FastMlp
from rondel.algos.networks.normalizer import Scaling
from rondel.algos.policy.policy import Policy
from rondel.algos.training.simulation import Simulation
from tests.support import run_to, task_for


def gradients(task):
    simulation = Simulation(task, 1)
    source, snapshot = simulation.sources[0], simulation.learner.snapshot()
    noise = np.random.default_rng(0).normal(0, 0.1, len(snapshot.weights)).astype(np.float32)
    snapshot = snapshot._replace(weights=snapshot.weights + noise)
    source.compute(snapshot)  # PPO has no gradient yet
    model = getattr(source.agent.model, "_model", source.agent.model)  # under any masks
    return model, [source.compute(snapshot).gradient.vector for _ in range(3)]


@pytest.mark.parametrize(
    ("algorithm", "settings"),
    [
        ("a3c", {"env": "CircularPong-v0", "envs": 150, "normalize_observations": "whiten"}),
        ("a3c", {"env": "Pendulum-v1", "hidden": [5, 6, 7]}),
        ("a3c", {"env": "Pendulum-v1", "value_hidden": [], "state_dependent_std": True}),
        ("ppo", {"env": "Pendulum-v1", "minibatch": 600, "rollout": 100}),
        ("a3c", {"env_kwargs": {"view": "multi", "move": "multi"}, "hidden": [130, 64]}),
        ("a3c", {"env": "Taxi-v3", "hidden": [63]}),
        ("dqn", {"env": "CartPole-v1", "replay_start": 1, "n_step": 2, "prioritized": True}),
        ("nstep-q", {"env": "CartPole-v1", "dueling": False}),
    ],
)
def test_the_fast_path_equals_autograd(algorithm, settings):
    fast, got = gradients(task_for(algorithm, **settings))
    plain, wanted = gradients(task_for(algorithm, fast_path=False, **settings))
    assert (type(fast), type(plain)) == (FastMlp, Autograd)
    assert np.abs(wanted).max() > 0.01
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize("rows", [0, 1, 64, 130])
@pytest.mark.parametrize("width", [1, 63, 64, 65, 128])
def test_the_kernels_equal_dense_products(rows, width):
    rng = np.random.default_rng(0)
    shapes = (rows, width), (width, 128), (1, 128), (rows, 128)
    left, weights, bias, right = (rng.standard_normal(shape, np.float32) for shape in shapes)
    left[rng.random(left.shape) < 0.5] = 0
    out, total = np.empty_like(right), weights.copy()
    kernels.forward(left, weights, bias, out, True)
    np.testing.assert_allclose(out, np.tanh(left @ weights + bias), atol=1e-5)
    kernels.backward(left, weights, right, out, True)
    np.testing.assert_allclose(out, left @ weights * (1 - right**2), atol=1e-3)
    kernels.forward(left, weights, bias, out, False)
    np.testing.assert_allclose(out, np.maximum(left @ weights + bias, 0), atol=1e-4)
    kernels.backward(left, weights, right, out, False)
    np.testing.assert_allclose(out, left @ weights * (right > 0), atol=1e-4)
    kernels.accumulate(left, right, total)
    np.testing.assert_allclose(total, weights + left.T @ right, atol=1e-4)


@pytest.mark.parametrize(("rows", "width"), [(0, 3), (1, 1), (130, 6), (65, 64)])
def test_the_normalising_kernels_equal_the_scaling(rows, width):
    rng = np.random.default_rng(0)
    shapes = (rows, width), (1, width), (width, width)
    inputs, center, matrix = (3 * rng.standard_normal(shape, np.float32) for shape in shapes)
    kernels.whiten(inputs, center, matrix, out := np.empty_like(inputs))
    np.testing.assert_allclose(out, Scaling(center, matrix, 0, 1).apply(inputs), atol=1e-3)
    kernels.standardize(inputs, center, matrix[:1], out)
    np.testing.assert_allclose(out, Scaling(center, matrix[0], 0, 1).apply(inputs), atol=1e-5)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_cached_activations_never_change_a_gradient(order):
    def loss(outputs, weights):
        return weights @ outputs.square().sum(1), {}

    task, results = task_for(env="Acrobot-v1"), []
    snapshot = Simulation(task, 1).learner.snapshot()
    steps = np.random.default_rng(0).standard_normal((2, 5, 6), np.float32)
    for acted in (steps, []):
        model = task.algorithm.model(task.spaces, 0)
        model.load(snapshot.weights, snapshot.scaling)
        model.gradient(loss, steps[0], np.ones(5))
        for rows in acted:
            model.step(rows, model.initial_state(5))
        results.append(model.gradient(loss, np.vstack(steps[order]), np.arange(10.0)).vector)
    np.testing.assert_array_equal(*results)


def test_a_policy_computes_what_was_trained():
    task = task_for(env="Acrobot-v1", hidden=[70, 9])
    simulation, policy = Simulation(task, 1), Policy(task.algorithm, task.spaces, task.seed)
    run_to(simulation, 2000)
    (source,) = simulation.sources
    policy.load(source.snapshot)
    rows = 9 * source.batch.rows  # far enough out to be clipped
    np.testing.assert_allclose(
        policy.model.predict(rows), source.agent.model.predict(rows), atol=1e-4
    )


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
@pytest.mark.parametrize("view", ["box", "nested"])
def test_cuda_equals_the_cpu(view):
    got, wanted = (
        gradients(task_for(env_kwargs={"view": view}, device=device))[1]
        for device in ("cuda", "cpu")
    )
    np.testing.assert_allclose(got, wanted, rtol=1e-2, atol=1e-3)
