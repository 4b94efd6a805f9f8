"""Training on real Ray processes, all on one private Ray."""

import logging
import os
import time
from contextlib import closing
from pathlib import Path
from unittest import mock

import gymnasium
import numpy as np
import probes
import psutil
import pytest
import ray

from rondel import RondelError, evaluate, load_policy
from rondel.algos.dqn import DQN
from rondel.cluster.config.resolve import resolve
from rondel.cluster.engines import managed_actor, managed_server, worker_pool
from rondel.cluster.engines.supervisor import Supervisor
from rondel.cluster.evaluation import schedule
from rondel.cluster.reports import Report
from rondel.cluster.run import RunOptions, resume, train
from rondel.cluster.runtime.cleanup import kill
from rondel.cluster.runtime.session import preloading, ray_session
from rondel.cluster.storage import locations
from rondel.cluster.storage.checkpoint import Checkpoint
from rondel.cluster.storage.folder import RunFolder
from rondel.cluster.storage.trust import Trust
from tests.drills import journal
from tests.support import curve, events, summary, titled, wait_for

SMALL = {"workers": 2, "envs": 4, "rollout": 8, "hidden": [8], "seed": 0}


@pytest.fixture(scope="module")
def session():
    with (
        preloading(None, resolve({}).algorithm) as forkserver_args,
        ray_session(None, 8, 8, forkserver_args, runtime_envs=False) as session,
    ):
        yield session


@pytest.fixture
def run(session):
    def run(out="run", **settings):
        return train(resolve(SMALL | settings), out, RunOptions(session=session)).summary

    return run


class Live:
    """A run that goes on for as long as the test polls it."""

    def __init__(self, session, **settings):
        config, task = resolve(SMALL | {"steps": 10**12, "audit": True} | settings).prepare()
        self.start = Checkpoint({}, [])
        self._supervisor = Supervisor(task, config.run, self.start, RunFolder(Path()), session)
        self.close = self._supervisor.close

    def until(self, condition):
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for event in self._supervisor.poll():
                if isinstance(event, Report) and condition(event):
                    return event
        pytest.fail("timed out")

    def until_all_push(self, workers=2):
        return self.until(lambda report: len(report.metrics.steps) == workers)

    def until_one_goes_on_alone(self):
        """Both workers start together. After the failure nobody polls, so no third starts."""
        supervisor = self._supervisor
        with mock.patch.object(supervisor, "_assign"):
            self.until(lambda _: all(actor.idle for actor in supervisor._workers))
        wait_for(lambda: [*supervisor.poll(), self.start.history.restarts][-1], pause=0)
        report = supervisor._server.handle.report
        ray.get(report.remote())  # covers the time before the failure
        wait_for(lambda: len(ray.get(report.remote())[0].metrics.steps) == 1)


def actors(kind):
    return titled(psutil.Process().children(recursive=True), kind)


def faulty(fault, once=True):
    kwargs = {"fault": fault, "once": os.path.abspath("struck") if once else None}
    return {"env": "probes:Faulty-v0", "env_kwargs": kwargs, "eval_max_steps": 10}


def test_two_workers_learn_the_game(session):
    result = train(
        resolve({"workers": 2, "seed": 0, "stop_return": 3000, "seconds": 90}),
        "run",
        RunOptions(session=session),
    )
    assert result.summary["status"] == "solved" and result.summary["best_eval_return"] >= 3000
    assert curve("run", "workers/00_fps") and curve("run", "workers/01_fps")
    assert max(value for _, value in curve("run", "cluster/staleness")) > 0


def test_dqn_learns_an_env_that_only_this_process_has_registered(run):
    gymnasium.register("Mine-v0", probes.Bandit)
    settings = {"epsilon_steps": 2000, "replay_start": 100, "stop_return": 1, "seconds": 60}
    assert run(algorithm="dqn", env="Mine-v0", **settings)["status"] == "solved"
    assert load_policy("run")(np.float32([[0], [1]])).tolist() == [4, 6]


def test_lock_step_repeats_bit_for_bit_with_and_without_ray(run):
    for name, on_ray in (("a", True), ("b", True), ("c", False)):
        run(name, env="CartPole-v1", sync=True, steps=5000, ray=on_ray)
    first, again, simulated = (locations.load(name).state for name in "abc")
    np.testing.assert_equal(first, again)
    np.testing.assert_equal(first, simulated)
    assert first["applied"] == 2 * first["updates"] > 100


def test_clips_reach_tensorboard(run, monkeypatch):
    monkeypatch.setattr(
        schedule, "REST", 0
    )  # after a slow first evaluation it could outlast the run
    run(env="CircularPong-v0", seconds=5, clip_seconds=0.01, eval_episodes=1, eval_max_steps=10)
    assert events("run").Images("eval/clip")[0].encoded_image_string.startswith(b"GIF")


def test_eight_workers_share_the_cores_and_a_slowed_server_gets_no_queue(session):
    with closing(Live(session, env="probes:Noise-v0", workers=8, eval_max_steps=10)) as live:
        live.until_all_push(8)
        (server,) = actors("Server")
        server.suspend()
        time.sleep(0.5)
        before = sum(sum(worker.cpu_times()[:2]) for worker in actors("Worker"))
        time.sleep(2)
        waited = sum(sum(worker.cpu_times()[:2]) for worker in actors("Worker")) - before
        server.resume()
        assert waited < 1, "workers with a push in flight must not pile up more"
        live.until_all_push(8)
        assert live.start.history.restarts == 0


@pytest.mark.parametrize(
    ("fault", "sync", "message"),
    [
        ("exit", False, "died"),
        ("hang", True, "is hung"),
        ("reward", False, "non-finite reward (NaN) at its step 50"),
    ],
)
def test_a_failed_worker_is_named_and_replaced(session, caplog, fault, sync, message):
    with closing(Live(session, sync=sync, worker_timeout=6, **faulty(fault))) as live:
        live.until_one_goes_on_alone()
        state = live.until_all_push().state
    (warning,) = (r.message for r in caplog.records if r.levelno == logging.WARNING)
    assert warning.startswith("worker") and message in warning
    assert all(np.isfinite(value).all() for value in state.values())


def test_an_env_that_always_crashes_stops_the_run_with_the_cause(run):
    with pytest.raises(RondelError, match=r"giving up .* died"):
        run(workers=1, seconds=200, **faulty("exit", once=False))
    assert summary("run")["status"] == "failed"


def test_an_env_that_hangs_as_it_is_made_stops_the_run_with_the_cause(run, monkeypatch):
    monkeypatch.setattr(managed_actor, "LEAST_SETUP_SECONDS", 0)
    with pytest.raises(RondelError, match=r"giving up .* worker 0 .* is hung"):
        run(workers=1, worker_timeout=1, env="probes:Stuck-v0")


def test_set_up_gets_longer_on_a_crowded_node(session, monkeypatch):
    monkeypatch.setattr(managed_actor, "LEAST_SETUP_SECONDS", 0.5)
    monkeypatch.setattr(managed_actor, "CROWD", 1e-5)
    with closing(Live(session, workers=1, worker_timeout=0.5, env="probes:Stuck-v0")) as live:
        (worker,) = live._supervisor._workers
        while not (worker.node_ip and time.monotonic() > worker.progressed_at + 1.5):
            assert not [*live._supervisor.poll()] and live.start.history.restarts == 0


def test_first_steps_get_longer_on_a_crowded_node_and_later_ones_do_not(session, monkeypatch):
    monkeypatch.setattr(managed_actor, "CROWD", 1e-5)
    settings = {"workers": 1, "rollout": 64, "worker_timeout": 3} | faulty("hang")
    with closing(Live(session, **settings)) as live:
        (worker,) = live._supervisor._workers
        live.until(lambda _: worker.ready and time.monotonic() > worker.progressed_at + 4)
        assert live.start.history.restarts == worker.env_steps == 0
        worker.env_steps = 1
        live.until(lambda _: live.start.history.restarts)


def test_workers_without_room_are_told_of_once(session, caplog, monkeypatch):
    """Their number falls one by one as they start."""
    monkeypatch.setattr(worker_pool, "QUIET_SECONDS", 0)
    with closing(Live(session._replace(own=False), workers=4)) as live:
        live.until_all_push(4)
    assert caplog.text.count("workers wait for room") == 1


def test_a_slow_worker_holds_nobody_up_and_is_not_taken_for_hung(session):
    with closing(Live(session, worker_timeout=6, **faulty("slow"))) as live:
        state = live.until(lambda report: report.state["stale"] >= 2).state
        assert state["updates"] > 64 and live.start.history.restarts == 0


@pytest.mark.parametrize("sync", [False, True])
def test_a_killed_server_comes_back_from_its_latest_state(session, caplog, sync):
    with closing(Live(session, env="CartPole-v1", sync=sync)) as live:
        before = live.until(lambda report: report.state["updates"] > 50).state
        (server,) = actors("Server")
        server.kill()
        live.until(lambda _: live.start.history.restarts)
        assert live.until_all_push().state["updates"] > before["updates"]
    assert len(journal.verify(journal.read(Path("audit.jsonl")))) == 1
    assert "Lost: at most" in caplog.text


def raising(place, **more):
    return {
        "env": "raising:Raising-v0",
        "env_kwargs": {"place": place, **more},
        "eval_max_steps": 5,
    }


@pytest.mark.parametrize(
    ("place", "actor", "awkward"),
    [
        ("step", "Worker", False),
        ("step", "Worker", True),
        ("reset", "Worker", False),
        ("constructor", "Worker", False),
        ("step", "Evaluator", False),
    ],
)
def test_an_actor_that_raises_is_replaced_and_shows_the_users_traceback(
    run, caplog, place, actor, awkward
):
    settings = raising(place, actor=actor, marker=os.path.abspath("raised"), awkward=awkward)
    result = run(workers=1, steps=200, **settings)
    assert (result["status"], result["restarts"]) == ("finished", 1)
    assert result["last_eval_return"] is not None
    (warning,) = (r.message for r in caplog.records if r.levelno == logging.WARNING)
    headline, _, traceback = warning.partition("\n")
    assert headline.startswith("worker 0" if actor == "Worker" else "the evaluator")
    assert ("Awkward" if awkward else "ValueError") + f": broken {place}" in headline
    assert 'raising.py", line' in traceback and "in users_own_function" in traceback


def test_a_network_that_always_raises_stops_the_run_with_the_cause(run, caplog):
    with pytest.raises(RondelError, match=r"giving up .* ValueError: broken network at .*raising"):
        run(workers=1, seconds=200, env="probes:Noise-v0", network="raising:network")
    assert "ValueError: broken network" in summary("run")["error"]
    assert caplog.text.count("in users_own_function") == 1, "a traceback is shown once"


def test_lock_step_waits_for_a_worker_whose_steps_take_a_third_of_the_timeout(run):
    kwargs = {"seconds": 2, "marker": os.path.abspath("slow")}
    slow = {"env": "raising:Slow-v0", "env_kwargs": kwargs, "eval_max_steps": 5}
    run(algorithm="a3c", sync=True, envs=1, rollout=1, steps=6, worker_timeout=6, **slow)
    state = locations.load("run").state
    assert (state["updates"], state["applied"]) == (3, 6)


@pytest.mark.parametrize("serving", [False, True])
def test_a_server_that_stalls_is_replaced(session, caplog, monkeypatch, serving):
    monkeypatch.setattr(managed_server, "LEAST_START_SECONDS", 0)
    with closing(Live(session, env="CartPole-v1", workers=1, worker_timeout=4)) as live:
        if serving:
            live.until_all_push(1)
        ray.get(live._supervisor._server.handle.__ray_ready__.remote())
        wait_for(lambda: len(actors("Server")) == 1)
        (server,) = actors("Server")
        server.suspend()
        try:
            live.until(lambda report: live.start.history.restarts and report.metrics.steps)
        finally:
            kill([server])
    assert f"server {'stopped answering' if serving else 'did not start'}" in caplog.text


def test_an_address_must_name_the_ray_that_is_already_started(session):
    settings = resolve(SMALL | {"env": "CartPole-v1", "workers": 1, "steps": 1})
    for other in ("127.0.0.1:1", "local"):
        with pytest.raises(RondelError, match=f"address {other}: .* already connected"):
            train(settings, "run", RunOptions(other))
    assert not Path("run").exists()
    same = ray.get_runtime_context().gcs_address
    assert train(settings, "run", RunOptions(same, session=session)).summary["status"] == "finished"


def test_workers_share_out_the_envs_and_again_on_resuming_with_more(session, run):
    def gradients_per_update(before):
        state = locations.load("run").state
        return (state["applied"] - before["applied"]) / (state["updates"] - before["updates"])

    run(algorithm="a3c", env="probes:Bandit-v0", envs=None, total_envs=8, steps=3000)
    assert gradients_per_update({"applied": 0, "updates": 0}) == 1
    before = locations.load("run").state
    resume("run", {"workers": 4, "steps": 6000}, Trust(), RunOptions(session=session))
    assert gradients_per_update(before) == pytest.approx(2, abs=0.2)
    assert locations.load("run").state["batches"] == pytest.approx(6000 / (4 * 8), rel=0.1)


def test_dqns_workers_share_out_the_replay(run):
    class Telling(DQN):
        def replay_gradient(self, agent, replay, count):
            gradient = super().replay_gradient(agent, replay, count)
            return gradient._replace(metrics={"train/capacity": replay.capacity})

    settings = {"algorithm": Telling, "workers": 4, "envs": None, "seconds": 2}
    run(env="probes:Bandit-v0", **settings)
    assert curve("run", "train/capacity")[-1][1] == 100_000 / 4


def test_several_evaluators_share_the_games_and_confirm_a_clear_goal_early(session, tmp_path):
    """Each copy of the env holds a seat, which an evaluator and a worker must not share."""
    seats = {
        "env": "applied:Seated()",
        "env_kwargs": {"folder": str(tmp_path)},
        "index_kwarg": "seat",
    }
    settings = SMALL | seats | {"algorithm": "a3c", "workers": 4, "stop_return": 0.9, "seconds": 90}
    counts = []

    def count_evaluators(report):
        counts.append(len(actors("Evaluator")))

    options = RunOptions(session=session, callback=count_evaluators)
    result = train(resolve(settings), "run", options).summary
    assert (result["status"], result["restarts"], counts[-1]) == ("solved", 0, 2)
    games = locations.load("run").tables["evaluations"]["game"]
    assert games.max() == 60


def test_a_crowd_of_workers_gives_way_to_the_server_and_the_evaluators(session):
    found = {}

    def note_niceness(report):
        found.update({n: {p.nice() for p in actors(n)} for n in ("Worker", "Server", "Evaluator")})
        return report.updates

    options = RunOptions(session=session._replace(crowded=True), callback=note_niceness)
    train(resolve(SMALL | {"algorithm": "a3c", "workers": 1, "seconds": 60}), "run", options)
    usual = os.nice(0)
    assert found == {"Worker": {min(usual + 10, 19)}, "Server": {usual}, "Evaluator": {usual}}


def test_one_endless_game_of_a_poor_policy_does_not_hide_a_later_good_one(run, tmp_path):
    env = {"env": "quirks:Straggler()", "eval_env_kwargs": {"folder": str(tmp_path)}}
    result = run(algorithm="a3c", workers=4, stop_return=0.8, seconds=60, **env)
    assert (result["status"], result["restarts"]) == ("solved", 0) and (tmp_path / "9").exists()


def test_every_multiple_is_evaluated_though_training_runs_ahead(run):
    run(algorithm="a3c", env="probes:Bandit-v0", steps=5000, eval_every=500)
    steps = [step for step, _ in curve("run", "eval/mean_reward")]
    assert steps[:10] == list(range(500, 5001, 500)) and len(steps) == 11
    shares = [curve("run", f"cluster/{part}_share")[-1][1] for part in ("env", "gradient", "wait")]
    assert min(shares) > 0 and sum(shares) == pytest.approx(1, abs=0.1)
    assert curve("run", "cluster/useful_workers")


def test_with_one_env_no_process_ever_has_two_open(session, tmp_path):
    solo = {"env": "applied:Solo()", "env_kwargs": {"folder": str(tmp_path)}, "envs": 1}
    settings = resolve(SMALL | solo | {"seconds": 90, "clip_seconds": 0.01})

    def until_filmed(report):
        return events("run").Tags()["images"]

    result = train(settings, "run", RunOptions(session=session, callback=until_filmed)).summary
    assert (result["status"], result["restarts"]) == ("stopped", 0)
    assert evaluate("run").episodes == 100 and not list(tmp_path.glob("second-*"))


def test_four_workers_learn_with_memory_and_a_mask_from_pulled_weights(run):
    settings = {"memory": "gru", "workers": 4, "envs": None, "stop_return": 1, "seconds": 90}
    result = run(algorithm="ppo", env="applied:MaskedRecall()", **settings)
    assert (result["status"], result["restarts"]) == ("solved", 0)
