"""Run folders, by way of runs without Ray."""

import errno
import json
import os
import random
import shutil
import zipfile

import numpy as np
import probes
import pytest
import torch
from threadpoolctl import threadpool_info, threadpool_limits

import rondel
from rondel import RondelError
from rondel.algos.training.learner import Learner
from rondel.algos.training.simulation import Simulation
from rondel.cluster.metrics.tensorboard import EventLog
from rondel.cluster.storage import locations
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.folder import RunFolder
from tests.drills import kills
from tests.support import HERE, curve, events, run_to, summary, task_for

SMALL = {"env": "CartPole-v1", "ray": False, "envs": 8, "rollout": 4, "hidden": [8], "seed": 0}
DQN = {"epsilon_steps": 20_000, "epsilon_spread": 1, "target_updates": 7, "replay_start": 200}


@pytest.fixture
def folder(tmp_path):
    rondel.train("dqn", out="run", steps=5000, **SMALL, **DQN)
    return RunFolder(tmp_path / "run")


def test_resume_goes_on_from_everything(folder):
    before, logged = folder.load().state, len(curve("run", "train/learning_rate"))
    rondel.resume("run", steps=before["env_steps"] + 100, workers=3)
    refilling = folder.load().state
    assert refilling["updates"] == before["updates"] > 100
    for key in ("weights", "average", "target", "adam_first", "adam_second", "target_version"):
        np.testing.assert_array_equal(refilling[key], before[key])
    assert refilling["observations_size"] > before["observations_size"] >= 5000
    assert curve("run", "rollout/exploration_rate")[-1][1] == pytest.approx(0.77, abs=0.02)

    assert rondel.resume("run", steps=8000).summary["updates"] > before["updates"]
    rates = [rate for _, rate in curve("run", "train/learning_rate")]
    assert len(rates) > logged and rates == sorted(rates, reverse=True)
    assert len(folder.checkpoints()) == 3


def test_a_save_and_load_changes_no_later_update(tmp_path):
    task = task_for("dqn", "CartPole-v1", envs=8, **DQN)
    simulation = Simulation(task, 1)
    run_to(simulation, 3000)
    unbroken, folder = simulation.learner, RunFolder(tmp_path)
    folder.save(Checkpoint({}, [], unbroken.state()), keep=2)
    restored = Learner.restore(task.learner_spec(), folder.load().state)
    for _ in range(10):
        push = simulation.sources[0].compute(unbroken.snapshot())
        for learner in (unbroken, restored):
            learner.receive(push, 1)
    np.testing.assert_equal(restored.state(), unbroken.state())


def test_curves_do_not_double_back(folder):
    steps, log = folder.load().state["env_steps"], EventLog(folder.path)
    log.scalars(steps + 2500, {"train/n_updates": -1})  # logged, and then lost in a crash
    log.close()
    rondel.resume("run", steps=steps + 1000)
    points = curve("run", "train/n_updates")
    assert points == sorted(points) and min(value for _, value in points) >= 0


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_checkpoint_falls_back_and_says_so(folder, damage, caplog):
    *_, older, newest = folder.checkpoints()
    data = bytearray(newest.read_bytes())
    data[data.index(folder.load().state["weights"].tobytes())] ^= 1
    newest.write_bytes({"empty": b"", "cut": data[:-99], "flipped": data}[damage])
    assert folder.load().history == Checkpoint.read(older).history
    assert f"{newest.name} is damaged" in caplog.text


def test_a_full_disk_leaves_the_checkpoints_whole(folder, monkeypatch):
    def full_at_a_checkpoint(descriptor):
        if ".npz" in os.readlink(f"/proc/self/fd/{descriptor}"):
            os.ftruncate(descriptor, 100)
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = folder.checkpoints()
    monkeypatch.setattr(os, "fsync", full_at_a_checkpoint)
    with pytest.raises(RondelError, match="No space left"):
        rondel.resume("run", steps=9000)
    assert before[-1] in folder.checkpoints()
    assert all(Checkpoint.read(path).state for path in folder.checkpoints())


def test_sigkill_leaves_a_folder_that_resumes(tmp_path):
    assert kills.drill(tmp_path / "run", 3, "--no-ray", "--hidden", "512", "512", "--envs", "8")


def test_a_pickle_in_a_checkpoint_is_never_run(folder):
    class Trap:
        def __reduce__(self):
            return os.mkdir, ("sprung",)

    with zipfile.ZipFile(folder.checkpoints()[-1], "a") as zip_, zip_.open("best.x.npy", "w") as f:
        np.save(f, np.array([Trap()]))
    assert "x" not in folder.load().best and not os.path.exists("sprung")


def test_a_newer_format_is_refused_and_not_skipped(folder):
    np.savez(folder.checkpoints()[-1], header=json.dumps({"format": 99}).encode())
    with pytest.raises(RondelError, match=r"format 99.*upgrade"):
        folder.load()


@pytest.mark.parametrize("run", ["1/a3c", "1/dqn", "1/nstep-q", "2/a3c"])
def test_runs_of_every_format_open_and_resume(run):
    shutil.copytree(HERE / "cluster" / "storage" / f"format-{run}", "old")
    for last in (False, True):
        assert rondel.load_policy("old", last)(np.float32([[0], [1]])).tolist() == [4, 6]
    before = summary("old")
    assert (
        rondel.resume("old", steps=before["env_steps"] + 3000).summary["updates"]
        > before["updates"]
    )


def test_a_run_is_never_overwritten_or_shared(folder):
    with pytest.raises(RondelError, match="never overwrites"):
        rondel.train(out="run", steps=10, **SMALL)
    with locations.writing("run", new=False), pytest.raises(RondelError, match="another run"):
        rondel.resume("run", steps=9000)


def test_resume_takes_edits_to_the_config_but_not_a_new_shape(folder):
    with pytest.raises(RondelError, match="give a larger --steps"):
        rondel.resume("run")
    with pytest.raises(RondelError, match="hidden cannot change"):
        rondel.resume("run", steps=9000, hidden=[9])
    folder.config.write_text(folder.config.read_text().replace("steps: 5000", "steps: 6000"))
    assert 6000 <= rondel.resume("run").summary["env_steps"] < 6100


def test_best_and_last_are_both_kept():
    result = rondel.train(out="run", steps=6000, **SMALL | {"lr": 0.3})
    checkpoint, scores = locations.load("run"), curve("run", "eval/mean_reward")
    games = checkpoint.tables["evaluations"]
    full = games["env_steps"][games["game"] == 20]  # the small ones are only for the curve
    step, best = max((point for point in scores if point[0] in full), key=lambda point: point[::-1])
    assert checkpoint.best["env_steps"] == step < checkpoint.state["env_steps"]
    assert checkpoint.history.best_selection_return == pytest.approx(best)
    assert result.summary["last_eval_return"] == pytest.approx(scores[-1][1])
    assert rondel.evaluate("run", seed=0) != rondel.evaluate("run", seed=0, last=True)


def test_reaching_a_low_goal_keeps_a_better_policy_from_before(folder):
    checkpoint = folder.load()
    checkpoint.history.best_eval_return = 501
    checkpoint.history.best_selection_return = 501  # more than CartPole can give
    folder.save(checkpoint, keep=3)
    result = rondel.resume("run", stop_return=1).summary
    assert (result["status"], result["best_eval_return"]) == ("solved", 501)
    np.testing.assert_equal(folder.load().best, checkpoint.best)


def test_a_run_leaves_its_callers_threads_and_generators_as_they_were():
    def state():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()  # noqa: NPY002
        return *generators, torch.get_num_threads(), threadpool_info()

    rondel.train(out="imports", steps=10, **SMALL)
    with threadpool_limits(2):
        random.seed(1), np.random.seed(1), torch.manual_seed(1)  # noqa: NPY002
        before = state()
        rondel.train(out="run", steps=10, **SMALL)
        np.testing.assert_equal(state(), before)


def test_a_nameless_factory_trains_and_its_policy_loads_without_it():
    def factory():
        return probes.Bandit("discrete")

    rondel.train(out="run", **SMALL | {"env": factory, "lr": 0.02}, stop_return=1, seconds=60)
    assert rondel.load_policy("run")(np.array([-1, 0])).tolist() == [4, 6]
    assert rondel.evaluate("run", env=factory).mean_return == 1
    with pytest.raises(RondelError, match="pass it again"):
        rondel.evaluate("run")


def test_tensorboard_gets_its_tags(folder):
    log = events("run")
    wanted = """rollout/ep_rew_mean rollout/ep_len_mean rollout/exploration_rate eval/mean_reward
        train/loss cluster/workers cluster/staleness cluster/dropped_gradients cluster/server_busy
        cluster/restarts final/best_eval_return"""
    assert set(wanted.split()) <= set(log.Tags()["scalars"])
    assert log.Tags()["histograms"] and log.PluginTagToContent("hparams")
    assert log.PluginTagToContent("custom_scalars")


def test_a_run_that_never_started_leaves_its_folder_free():
    with pytest.raises(RondelError, match="HOST:PORT"):
        rondel.train(out="run", address="nonsense", steps=10)
    assert rondel.train(out="run", steps=10, **SMALL).summary["status"] == "finished"
