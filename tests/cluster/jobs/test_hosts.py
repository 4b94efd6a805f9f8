"""Jobs on a head and two worker nodes, each in its own namespaces, submitted from a fourth."""

import random
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from rondel import evaluate, load_policy, train
from rondel.cluster.storage import locations
from tests import hosts
from tests.drills import journal
from tests.drills.faults import Drill
from tests.support import HERE, copy_source, curve, rondel, summary, titled, wait_for

pytestmark = pytest.mark.skipif(bool(hosts.unavailable()), reason=str(hosts.unavailable()))

SUBMIT = ["submit", "--address", hosts.DASHBOARD]
# Or the first worker to start could finish a short run alone.
TOGETHER = ["--sync", "--seed", "0"]
# For jobs that ship other files, and so would compile the kernels again on every host.
UNCOMPILED = "--no-fast-path"
AWKWARD = 'it\'s a "b" $HOME; `c` é'


@pytest.fixture(scope="module")
def network():
    with hosts.Network() as network:
        yield network


def test_nodes_cannot_import_the_checkout(network):
    with pytest.raises(AssertionError, match="No module named 'rondel'"):
        network.nodes[0].run("python", "-c", "import rondel")


def test_a_submitted_job_learns_the_game_with_both_nodes(network):
    job = ["train", "--out", "runs/x", "--stop-return", 3000, "--seconds", 90, *TOGETHER]
    output = rondel(*SUBMIT, "--out", "here", "--", *job, **network.on_laptop())
    assert summary("here")["status"] == "solved" and evaluate("here", seed=0).mean_return > 2500
    assert set(re.findall(r"worker \d runs on (\S+)", output)) == {n.ip for n in network.nodes}
    assert curve("here", "workers/00_fps") and curve("here", "workers/01_fps")
    assert "stays on the cluster, in /tmp/home/rondel/runs/x" in output
    assert network.head.path("/tmp/home/rondel/runs/x/summary.json").exists()
    assert not network.nodes[0].path("/tmp/home/rondel").exists()


def test_own_env_odd_arguments_detach_attach_and_resume(network):
    laptop = network.on_laptop()
    shutil.copy(HERE / "modules" / "probes.py", "myenv.py")
    Path("my settings.yaml").write_text("env: myenv:Bandit-v0\nlr: 0.01\nfast_path: false")
    job = ["train", "--config", "my settings.yaml", "--steps", "6e3", "--out", AWKWARD, *TOGETHER]
    name = re.search(r"Job (\S+)", rondel(*SUBMIT, "--detach", "--", *job, **laptop))[1]
    rondel(*SUBMIT, "--attach", name, "--out", "here", **laptop)
    assert load_policy("here")(np.float32([[0], [1]])).tolist() == [4, 6]
    assert network.head.path(f"/tmp/home/rondel/{AWKWARD}/config.yaml").exists()

    rondel(*SUBMIT, "--out", "here", "--", "resume", AWKWARD, "--steps", "9e3", **laptop)
    assert locations.load("here").state["env_steps"] >= 9000


def test_a_users_algorithm_is_shipped_with_its_flags(network):
    shutil.copy(HERE / "modules" / "custom.py", "custom.py")
    job = [
        "train",
        "custom:Reuse",
        "--env",
        "CartPole-v1",
        "--parts",
        4,
        "--steps",
        1000,
        UNCOMPILED,
    ]
    rondel(*SUBMIT, "--out", "here", "--", *job, "--workers", 1, **network.on_laptop())
    assert summary("here")["updates"] > 3 * 1000 / (8 * 8)


def test_a_job_without_ray_starts_from_a_local_run_and_its_tables_are_mirrored(network):
    train("a3c", env="applied:Scored()", hidden=[5], steps=10, ray=False, out="first")
    job = ["train", "--env", "applied:Scored()", "--no-ray", "--steps", 100, "--init-from", "first"]
    job += ["--wrappers", "{gymnasium.wrappers:TimeLimit: {max_episode_steps: 9}}"]
    job += ["--eval-env-kwargs", "{cost: 7}", "--info-keys", "cost", UNCOMPILED]
    rondel(
        *SUBMIT, "--out", "here", "--", *job, **network.on_laptop(PYTHONPATH=str(HERE / "modules"))
    )
    assert summary("here")["last_eval_info"]["cost"] == 7
    config = locations.load("here").config
    assert (config["hidden"], config["init_from"]) == ([5], "first")
    assert "info/cost" in Path("here/evaluations.csv").read_text()


def test_failures_say_what_to_do(network):
    def refused(address, *job, **environ):
        laptop = network.on_laptop(**environ)
        submit = ["submit", "--address", address, "--out", "retried"]
        return rondel(*submit, "--", "train", *job, status=1, **laptop)

    assert "cannot reach a Ray dashboard" in refused(f"http://{hosts.HEAD}:1")
    assert "RAY_AUTH_TOKEN" in refused(hosts.DASHBOARD, RAY_AUTH_TOKEN="wrong")
    Path("needy.py").write_text(
        "import sys\nif 'default_worker' in sys.argv[0]:\n    import a_simulator\n"
    )
    output = refused(hosts.DASHBOARD, "--env", "needy:CartPole-v1", "--workers", "1", UNCOMPILED)
    assert "the module a_simulator is missing. Install" in output


def test_attaching_directly_from_a_node(network):
    copy_source("rondel", network.head.path("/tmp/code/rondel"))
    command = "python -m rondel train --env CartPole-v1 --steps 5e3 --out direct"
    command = " ".join([command, UNCOMPILED, *TOGETHER])
    output = network.head.run("sh", "-c", f"cd /tmp/code && {command} --address {hosts.HEAD}:6379")
    folder = network.head.path("/tmp/code/direct")
    assert "Finished" in output
    assert curve(folder, "workers/00_fps") and curve(folder, "workers/01_fps")


@pytest.mark.drill
def test_the_drill_fails_if_the_server_restarts_from_fresh_weights(network):
    drill = Drill(network, "sabotaged", "--env", "amnesia:CartPole-v1", UNCOMPILED)
    drill.strike("server", random.Random(0))
    with pytest.raises(AssertionError, match="a state it never had"):
        drill.finish()


@pytest.mark.drill
def test_lock_step_outlasts_a_partition_and_a_lost_node(network):
    drill, rng = Drill(network, "drilled", "dqn", "--sync"), random.Random(0)
    wait_for(lambda: curve("drilled", "time/fps"))  # the mirror is live
    for kind in ("partition", "node"):
        drill.strike(kind, rng)
    assert drill.finish() == []


def test_a_nodes_workers_merge_their_gradients_and_outlast_the_one_that_does_it(network):
    for node in network.nodes:
        node.destroy()
    network.cpus, network.nodes = 2, [network.add_node(cpus=4)]
    drill = Drill(network, "merged", "dqn", "--env", "probes:Bandit-v0", UNCOMPILED)
    wait_for(lambda: titled(network.nodes[0].processes(), "Evaluator"))  # it starts after them
    drill.strike("merger", random.Random(0))
    assert drill.finish() == []
    assert any(entry["merged"] for entry in journal.read(drill.path)[-50:])
