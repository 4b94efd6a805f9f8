"""More workers share out the same batch."""

import numpy as np
import pytest
from pytest import approx

from rondel.algos import ppo
from rondel.algos.training.simulation import Simulation
from rondel.cluster.config.resolve import resolve
from tests.support import run_to, task_for


def simulated(algorithm, workers, steps, **settings):
    task = task_for(algorithm, "CartPole-v1", **settings)
    run_to(simulation := Simulation(task, workers), steps)
    return simulation


@pytest.mark.parametrize(("algorithm", "steps"), [("ppo", 9000), ("a3c", 6000), ("dqn", 4000)])
def test_the_updates_for_each_step_do_not_depend_on_the_workers(algorithm, steps):
    few, many = (simulated(algorithm, workers, steps, native=False) for workers in (2, 32))
    assert [source.batch.size for source in many.sources] == [1] * 32
    counters = many.learner.counters
    assert counters.updates == approx(few.learner.counters.updates, rel=0.2)
    assert counters.batches == approx(counters.updates, rel=0.02)


def test_beyond_one_env_each_the_batch_grows_and_the_rate_with_it():
    """Each of 128 gradients has 1/16 of the usual batch, and an update takes 32 of them."""
    settings = {"total_envs": 32, "rollout": 16, "lr": 0.01, "lr_decay_updates": 0}
    learner = simulated("a3c", 128, 128 * 16, native=False, **settings).learner
    assert (learner.counters.updates, learner.counters.batches) == approx((4, 8), rel=0.03)
    assert learner.metrics.means()["train/learning_rate"] == approx(0.01 * 2**0.5, rel=0.02)


@pytest.mark.parametrize(
    ("workers", "given", "steps", "clip_range"),
    [
        (2, {}, 64, 0.2),
        (4, {}, 46, 0.2 * 2**0.5),
        (8, {}, 32, 0.4),
        (12, {}, 32, 0.4),
        (8, {"rollout": 64}, 64, 0.4),
        (8, {"clip_range": 0.2}, 32, 0.2),
        (8, {"envs": 1}, 64, 0.2),
        (8, {"sync": True}, 64, 0.2),
    ],
)
def test_with_more_workers_than_envs_ppo_plays_shorter_and_clips_wider(
    workers, given, steps, clip_range, monkeypatch
):
    clipped_loss, ranges = ppo.clipped_loss, set()
    monkeypatch.setattr(
        ppo, "clipped_loss", lambda *a, **k: ranges.add(k["clip_range"]) or clipped_loss(*a, **k)
    )
    simulation = simulated("ppo", workers, 0, total_envs=2, native=False, **given)
    source, snapshot = simulation.sources[0], simulation.learner.snapshot()
    first, second = source.compute(snapshot), source.compute(snapshot)
    assert (first.experience.steps, *ranges) == approx((steps, clip_range))
    assert second.share == (None if "envs" in given else steps / 64)


def test_ppos_rollouts_follow_the_workers_as_they_come_and_go():
    simulation = simulated("ppo", 1, 0, total_envs=2, native=False)
    source, snapshot, lengths = simulation.sources[0], simulation.learner.snapshot(), []
    for workers in (2, 8, 2):
        source.share_with(workers)
        pushes = [source.compute(snapshot) for _ in range(30)]
        lengths.append([push.experience.steps for push in pushes if push.experience][-1])
    assert lengths == [64, 32, 64]


def test_envs_that_a_user_gives_are_each_workers_own():
    simulation = simulated("a3c", 8, 8 * 4 * 32, envs=4, native=False)
    assert [source.batch.size for source in simulation.sources] == [4] * 8
    assert simulation.learner.counters.updates == 2


@pytest.mark.parametrize("algorithm", ["ppo", "a3c", "dqn", "nstep-q"])
def test_a_worker_takes_its_new_share_as_others_come_and_go(algorithm):
    simulation = simulated(algorithm, 1, 2000, total_envs=32)
    (source,), counters = simulation.sources, simulation.learner.counters
    for workers, envs in ((8, 4), (7, 4), (1, 16)):
        source.share_with(workers)
        updates = counters.updates
        run_to(simulation, counters.env_steps + 3000)
        assert source.batch.size == envs and counters.updates > updates
    assert not counters.non_finite


@pytest.mark.parametrize("workers", [2, 50])
def test_dqn_still_explores_when_it_starts_to_learn(workers):
    simulation = simulated("dqn", workers, 0)
    while not simulation.learner.counters.updates:
        simulation.step()
    assert (
        simulation.sources[0].task.algorithm.epsilon(simulation.learner.counters.env_steps, 0) > 0.9
    )


def test_advantages_of_few_envs_are_normalised_with_other_workers():
    """The four are 1, 3, 5 and 7: a mean of 4 and a variance of 5."""
    simulation = simulated("a3c", 2, 0, envs=1, rollout=2, advantage_envs=2, advantage_floor=0)
    (first, second), a3c = simulation.sources, simulation.sources[0].task.algorithm
    push = first.compute(simulation.learner.snapshot())
    a3c.advantages(np.array([1.0, 3]), np.zeros(2), np.full(2, 0.5), first.agent)
    simulation.learner.receive(push._replace(to_pool=first.agent.to_pool), 2)
    second.load(simulation.learner.snapshot())
    got = a3c.advantages(np.array([5.0, 7]), np.zeros(2), np.full(2, 0.5), second.agent)
    assert push.to_pool and got == approx([1 / 5**0.5, 3 / 5**0.5])


def test_ppo_never_averages_the_same_steps_twice_into_a_push():
    simulation = simulated("ppo", 16, 2048)
    source, snapshot = simulation.sources[0], simulation.learner.snapshot()
    assert {source.compute(snapshot, repeats=3).share for _ in range(2)} == {0, 1 / 4}


def test_a_total_wins_over_a_presets_number_for_each_worker():
    assert resolve({"total_envs": 64}, preset="classic").algorithm.envs_per_worker(4) == 16
    assert resolve({"envs": 3}).with_settings({"total_envs": 64}).algorithm.envs_per_worker(4) == 16
    assert resolve({"total_envs": 64, "envs": 3}).algorithm.envs_per_worker(4) == 3


def test_metrics_of_gradients_between_two_rollouts_wait_for_the_next_steps():
    simulation = simulated("ppo", 1, 1)
    simulation.learner.take_metrics()
    simulation.step()
    assert not simulation.learner.take_metrics().means()
    run_to(simulation, 1500)
    assert (
        simulation.learner.take_metrics().staleness.total() == simulation.learner.counters.applied
    )


def with_fresh_pulls(simulation, steps):
    """As with a slow env: no other worker pushes between one's pull and its gradient."""
    learner, sources = simulation.learner, simulation.sources
    while learner.counters.env_steps < steps:
        for source in sources:
            learner.receive(source.compute(learner.snapshot()), len(sources))


def test_ppos_gradients_miss_few_updates_of_many_workers():
    """In turns, 32 gradients from one snapshot make 4 updates, and so miss 0, 1, 2 and 3."""
    metrics = simulated("ppo", 32, 6000, native=False).learner.metrics
    assert metrics.means()["cluster/staleness"] == approx(1.5, abs=0.1)


def test_fresh_gradients_need_no_larger_batch():
    simulation = simulated("ppo", 64, 0, native=False)
    learner = simulation.learner
    assert learner.gradients_per_update(64, 1 / 8) == 16
    with_fresh_pulls(simulation, 3 * 64 * 64)
    assert learner.gradients_per_update(64, 1 / 8) == 8


@pytest.mark.parametrize(("settings", "share"), [({}, 1 / 2), ({"rollout": 2}, 1 / 16)])
def test_dqns_gradients_grow_while_they_stay_fresh_unless_rollout_is_given(settings, share):
    simulation = simulated("dqn", 32, 0, native=False, **settings)
    with_fresh_pulls(simulation, 8000)
    assert simulation.learner.last_applied[0].share == share
    counters = simulation.learner.counters
    assert counters.batches == approx((counters.env_steps - 2000) / 32, rel=0.15)


def test_in_lock_step_every_round_has_a_gradient_from_every_worker():
    counters = simulated("dqn", 4, 1000, sync=True, replay_start=1, n_step=1).learner.counters
    assert counters.applied * 8 * 2 == approx(counters.env_steps, rel=0.1)


def test_a_large_batch_counts_as_several_updates_in_schedules():
    """With 256 workers an update has four times the usual batch."""
    simulation = simulated("nstep-q", 256, 256 * 8, target_updates=8, native=False)
    snapshot, (source, *_) = simulation.learner.snapshot(), simulation.sources
    source.load(snapshot)
    assert snapshot.version == snapshot.target_version == 4 and source.agent.updates == 16


@pytest.mark.parametrize(
    ("algorithm", "env", "given", "envs", "rollout"),
    [
        ("a3c", "CartPole-v1", {}, 8, 32),
        ("a3c", "CartPole-v1", {"envs": 2}, 2, 128),
        ("a3c", "CartPole-v1", {"total_envs": 32}, 16, 32),
        ("a3c", "Pendulum-v1", {}, 16, 16),
        ("ppo", "CartPole-v1", {}, 16, 64),
    ],
)
def test_with_discrete_actions_a3c_has_fewer_envs_and_longer_rollouts(
    algorithm, env, given, envs, rollout
):
    settings = task_for(algorithm, env, **given).algorithm.for_workers(2)
    assert (settings.envs_per_worker(2), settings.rollout) == (envs, rollout)
