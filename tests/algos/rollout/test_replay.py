import numpy as np
import pytest
from pytest import approx

from rondel import RondelError
from rondel.algos.rollout.replay import PrioritizedReplay, Replay
from rondel.algos.rollout.returns import Transitions
from rondel.algos.training.simulation import Simulation
from tests.support import run_to, task_for


def numbered(*bounds):
    return Transitions(*[np.arange(*bounds)] * 5)


def test_ring_keeps_the_latest():
    replay = Replay(5, np.random.default_rng(0))
    for bounds, kept in (((0, 3), range(3)), ((3, 7), range(2, 7)), ((7, 20), range(15, 20))):
        replay.add(numbered(*bounds))
        assert set(replay.sample(200)[0].rewards) == set(kept)


@pytest.mark.parametrize("capacity", [3, 100_000])
def test_priorities_set_the_odds_and_the_weights(capacity):
    replay = PrioritizedReplay(capacity, np.random.default_rng(0), alpha=0.5, beta=1)
    replay.update(replay.add(numbered(3)), np.array([1, -4, 25]))
    batch, _, weights = replay.sample(50_000)
    assert np.bincount(batch.rewards) / 50_000 == approx([1 / 8, 2 / 8, 5 / 8], abs=0.01)
    assert np.bincount(batch.rewards, weights) == approx([1 / 3] * 3, abs=0.01)


def test_a_replay_too_large_for_memory_is_refused():
    task = task_for("dqn", replay_size=10**12)
    with pytest.raises(RondelError, match=r"replay_size 1,000,000,000,000 .* GiB"):
        task.algorithm.check(task.spaces, workers=2)


def test_replay_ratio_is_exact_and_images_stay_bytes(monkeypatch):
    batches, sample = [], Replay.sample
    monkeypatch.setattr(Replay, "sample", lambda *a: batches.append(sample(*a)) or batches[-1])
    settings = {"envs": 3, "rollout": 1, "n_step": 1, "replay_start": 1, "replay_ratio": 0.25}
    run_to(Simulation(task_for("dqn", env_kwargs={"view": "image"}, **settings), 1), 120)
    assert sum(len(places) for _, places, _ in batches) == 30
    assert batches[0][0].rows.dtype == np.uint8


@pytest.mark.parametrize(
    ("given", "each"),
    [
        ({}, 3125),
        ({"replay_size": 5000}, 5000),
        ({"envs": 1}, 100_000),
        ({"env_kwargs": {"view": "image"}}, None),
    ],
)
def test_32_workers_share_the_replay_unless_told_otherwise_or_it_holds_images(given, each):
    task = task_for("dqn", **given)
    alone, shared = (task.algorithm.capacity(task.spaces, workers) for workers in (1, 32))
    assert shared == (each or alone)


@pytest.mark.parametrize("prioritized", [False, True])
def test_a_replay_keeps_its_latest_transitions_as_workers_join_and_leave(prioritized):
    task = task_for("dqn", prioritized=prioritized)
    (source,) = Simulation(task, 1).sources
    source.share_with(20_000)
    replay = task.algorithm.replay(source.agent)
    for bounds in (0, 4), (4, 7):
        replay.add(numbered(*bounds))
    for workers, capacity, kept in (
        (20_000, 5, [2, 3, 4, 5, 6]),
        (50_000, 2, [5, 6]),
        (2, 50_000, [5, 6]),
    ):
        source.share_with(workers)
        replay = task.algorithm.replay(source.agent, replay)
        assert (replay.capacity, replay.held().rewards.tolist()) == (capacity, kept)
        assert set(replay.sample(200)[0].rewards) == set(kept)
