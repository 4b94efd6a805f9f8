"""What a worker makes of an env, whichever way that env behaves."""

import gymnasium
import numpy as np
import probes
import pytest
from gymnasium import Env
from gymnasium.spaces import Box, Discrete, MultiBinary, Text
from gymnasium.wrappers.vector import TransformObservation, TransformReward
from pytest import approx

from rondel import RondelError
from rondel.algos.env_io.make import Environment
from rondel.algos.env_io.observations import Observations
from rondel.algos.env_io.vector import LoopBatch, NativeBatch
from rondel.algos.training.gradient_source import GradientSource
from rondel.algos.training.messages import WorkerId
from rondel.algos.training.simulation import Simulation
from tests.support import run_to, task_for

FORMS = [("probes:Counter-v0", {})] + [
    ("probes:VectorCounter-v0", {"mode": mode}) for mode in ("NextStep", "SameStep", "Disabled")
]


def first_action(outputs):
    return np.zeros((len(outputs), 1), int)


def source_for(task):
    simulation = Simulation(task, 1)
    source, snapshot = simulation.sources[0], simulation.learner.snapshot()
    source.load(snapshot)
    return source, snapshot


@pytest.mark.parametrize(("env", "kwargs"), FORMS)
@pytest.mark.parametrize(("ending", "target"), [("truncated", 10), ("terminated", 1), ("both", 1)])
def test_only_a_time_limit_bootstraps_and_from_the_final_observation(env, kwargs, ending, target):
    task = task_for(env=env, env_kwargs=kwargs | {"ending": ending}, gamma=0.9, envs=2, rollout=5)
    source, _ = source_for(task)
    agent = source.agent
    agent.longest_episode = 15
    rollout = agent.collect(first_action, 5, 0.9)
    agent.model.predict = lambda rows: np.where(rows == 3, 10.0, -99).repeat(3, 1)
    returns = task.algorithm.returns(agent, rollout, np.full(10, -99.0)).reshape(5, 2)
    assert returns[2] == approx([target] * 2)


def test_a_declared_time_limit_is_known_before_any_episode_ends():
    assert source_for(task_for(env="Acrobot-v1"))[0].agent.longest_episode == 500


@pytest.mark.parametrize(
    ("given", "share"),
    [({}, 0.5 + 0.1 * 3 / 3), ({"damp_time_limits": False}, 1), ({"normalize_rewards": False}, 1)],
)
def test_a_short_time_limit_bootstraps_from_a_share_of_the_value(given, share):
    settings = {"gamma": 0.9, "envs": 1, "rollout": 3} | given
    task = task_for(env="probes:Counter-v0", env_kwargs={"ending": "truncated"}, **settings)
    source, snapshot = source_for(task)
    source.compute(snapshot)
    agent = source.agent
    rollout = agent.collect(first_action, 3, 0.9)
    agent.model.predict = lambda rows: np.full((len(rows), 3), 10.0)
    assert task.algorithm.returns(agent, rollout, np.zeros(3))[2] == approx(1 + 0.9 * share * 10)


@pytest.mark.parametrize(("env", "kwargs"), FORMS)
def test_no_transition_spans_two_episodes(env, kwargs):
    source, snapshot = source_for(task_for(env=env, env_kwargs=kwargs, envs=2, rollout=12))
    push = source.compute(snapshot).experience
    assert set(push.episodes) == {(3, 3)} and push.steps == 3 * len(push.episodes)
    rollout = source.agent.collect(first_action, 12, 0.9)
    assert (rollout.successors[rollout.real] == rollout.rows[rollout.real] + 1).all()


def test_staggering_spreads_the_envs_and_logs_no_partial_episode():
    source, snapshot = source_for(task_for(env="probes:Counter-v0", envs=30, stagger=3))
    assert set(source.batch.rows.ravel()) == {0, 1, 2}
    assert set(source.compute(snapshot).experience.episodes) == {(3, 3)}


@pytest.mark.parametrize("env", ["probes:Noise-v0", "CartPole-v1"])
def test_every_env_of_every_worker_and_replacement_has_its_own_stream(env):
    task, firsts = task_for(env=env, envs=4), []
    for worker_id in (WorkerId(0, 0), WorkerId(1, 1), WorkerId(0, 2)):
        source = GradientSource(task, worker_id)
        source.start()
        firsts += source.batch.rows[:, 0].tolist()
    assert len(set(firsts)) == 12


@pytest.mark.parametrize("fault", ["observation", "reward"])
def test_nan_is_reported_before_it_reaches_the_learner(fault):
    simulation = Simulation(task_for(env="probes:Faulty-v0", env_kwargs={"fault": fault}), 1)
    with pytest.raises(RondelError, match=rf"non-finite {fault} \(NaN\) at its step 50"):
        run_to(simulation, 10_000)
    assert all(np.isfinite(value).all() for value in simulation.learner.state().values())


def test_repeats_average_several_rollouts_in_one_push():
    task = task_for(envs=2, rollout=3)
    (one, snapshot), (other, _) = source_for(task), source_for(task)
    apart = [one.compute(snapshot).gradient.vector for _ in range(2)]
    together = other.compute(snapshot, repeats=2)
    assert together.experience.steps == 12
    np.testing.assert_allclose(together.gradient.vector, np.mean(apart, 0), atol=1e-7)


def test_the_native_form_is_used_where_it_can_be():
    assert isinstance(Environment("CartPole-v1").batch(2), NativeBatch)
    assert isinstance(Environment("CartPole-v1", native=False).batch(2), LoopBatch)
    assert isinstance(Environment("probes:Counter()").batch(2), LoopBatch)


@pytest.mark.parametrize(
    ("algorithm", "observations", "actions", "named"),
    [
        ("a3c", Text(5), Discrete(2), "observation space Text"),
        ("a3c", Discrete(2), Text(2), "action space Text"),
        ("a3c", Discrete(10**9), Discrete(2), "1,000,000,000 network inputs"),
        ("dqn", Discrete(2), Box(0, 1), "discrete actions, not Box"),
        ("dqn", Discrete(2), MultiBinary(13), "up to 4,096 combinations"),
    ],
)
def test_other_spaces_are_refused_by_name(algorithm, observations, actions, named):
    odd = type("Odd", (Env,), {"observation_space": observations, "action_space": actions})
    with pytest.raises(RondelError, match=named):
        task_for(algorithm, odd)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [
        ((8, 8, 12), (2, 0, 1)),
        ((17, 9, 9), (0, 1, 2)),
        ((210, 160, 3), (2, 0, 1)),
        ((7, 7, 3), None),
    ],
)
def test_the_channels_of_an_image_are_found(shape, axes):
    assert Observations(Box(0, 255, shape, np.uint8)).leaves[0].image_axes == axes


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [(TransformReward, "rewards and flags need"), (TransformObservation, "gave 1 observations")],
)
def test_a_vector_env_that_gives_too_few_rows_is_refused(wrapper, message):
    batch = NativeBatch(wrapper(gymnasium.make_vec("CartPole-v1", 3), lambda rows: rows[:1]))
    with pytest.raises(RondelError, match=message):
        batch.reset(np.random.SeedSequence(0))
        batch.step(np.zeros((3, 1), int))


@pytest.mark.parametrize(("method", "kept"), [("reset", 0), ("step", slice(4))])
def test_an_env_with_old_gyms_answers_is_told_the_new_ones(method, kept):
    def old(self, *arguments, **options):
        return getattr(probes.Noise, method)(self, *arguments, **options)[kept]

    batch = LoopBatch(type("Old", (probes.Noise,), {method: old}), 1)
    with pytest.raises(RondelError, match=f"{method} must return .observation, "):
        batch.reset(np.random.SeedSequence(0))
        batch.step(np.zeros((1, 1), int))
