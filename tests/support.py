"""Helpers that tests of every layer use."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from rondel.algos.policy.policy import Policy
from rondel.algos.training.learner import policy_of, snapshot_of
from rondel.algos.training.simulation import Simulation
from rondel.algos.training.task import prepare_process
from rondel.cluster.config.resolve import resolve

HERE = Path(__file__).parent
ROOT = HERE.parent
RONDEL = [sys.executable, "-m", "rondel"]


def task_for(algorithm="a3c", env="probes:Bandit-v0", **settings):
    given = {"algorithm": algorithm, "env": env, "seed": 0, "tuned": False} | settings
    return resolve(given).prepare()[1]


def run_to(simulation, env_steps):
    while simulation.learner.counters.env_steps < env_steps:
        simulation.step()


def simulate(task, steps, workers=2):
    """The policy after training without Ray, and the learner."""
    prepare_process(task, 0)
    simulation = Simulation(task, workers)
    run_to(simulation, steps)
    policy = Policy(task.algorithm, task.spaces, task.seed)
    policy.load(snapshot_of(policy_of(simulation.learner.state())))
    return policy, simulation.learner


def rondel(*arguments, status=0, prefix=(), timeout=300, **options):
    """Run the command line in a process of its own, and return all that it printed."""
    done = subprocess.run(
        [*prefix, *RONDEL, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=timeout,
        **options,
    )
    assert done.returncode == status, done.stdout
    assert "Traceback" not in done.stdout, done.stdout
    return done.stdout


def copy_source(name, target, **options):
    """Leaves out the caches, in which other tests' files come and go."""
    shutil.copytree(ROOT / name, target, ignore=shutil.ignore_patterns("__pycache__"), **options)


def wait_for(condition, seconds=90, pause=0.1):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {condition.__code__}"
        time.sleep(pause)
    return result


def summary(folder):
    """Empty while there is none."""
    path = Path(folder, "summary.json")
    return json.loads(path.read_text()) if path.exists() else {}


def events(folder):
    return EventAccumulator(str(folder), size_guidance={"scalars": 0}).Reload()


def curve(folder, tag):
    """(step, value) pairs, as TensorBoard would show them."""
    log = events(folder) if Path(folder).exists() else None
    known = log and tag in log.Tags()["scalars"]
    return [(event.step, event.value) for event in log.Scalars(tag)] if known else []


def alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def titled(processes, title):
    """Those of `processes` that are Ray actors of this class."""
    found = []
    for process in processes:
        try:
            if "".join(process.cmdline()[:1]).startswith(f"ray::{title}"):
                found.append(process)
        except psutil.Error:
            continue
    return found
