"""Simulators that cannot have many copies in a process, or that need a number for each."""

import pickle
import subprocess
import sys

import applied
import pytest

from rondel import RondelError
from rondel.algos.env_io.copies import conflict_between_copies
from rondel.algos.env_io.make import Environment
from rondel.algos.training.simulation import Simulation
from tests.support import run_to, task_for


@pytest.mark.parametrize(
    ("env", "cause"), [("Solo", "is running already"), ("SharedWorld", "change what happens")]
)
def test_each_process_gets_one_copy_of_an_env_that_allows_no_more(caplog, env, cause):
    assert task_for(env=f"applied:{env}()").algorithm.envs == 1
    assert cause in caplog.text and "uses --envs 1" in caplog.text and not applied.Solo.open
    with pytest.raises(RondelError, match="Run on Ray, with --envs 1"):
        task_for(env=f"applied:{env}()", ray=False)


def test_more_copies_than_the_env_allows_are_refused_or_warned_of(caplog):
    with pytest.raises(RondelError, match=r"running already\)\. Give --envs 1"):
        task_for(env="applied:Solo()", envs=4)
    assert task_for(env="applied:SharedWorld()", envs=4).algorithm.envs == 4
    assert "spoils training. Give --envs 1" in caplog.text


@pytest.mark.parametrize("source", ["numpy", "own", "rare"])
def test_an_env_that_is_merely_random_raises_no_alarm(source):
    environment = Environment("applied:MerelyRandom()", {"source": source})
    assert not any(conflict_between_copies(environment) for _ in range(20))


def test_open_copies_have_different_numbers_and_a_killed_process_frees_its_own(tmp_path):
    environment = Environment("applied:Seated()", {"folder": str(tmp_path)}, index_kwarg="seat")
    program = (
        "import pickle, sys; env = pickle.loads(bytes.fromhex(sys.argv[1])).make();"
        "print(env.unwrapped.seat, flush=True); input()"
    )
    command = [sys.executable, "-c", program, pickle.dumps(environment).hex()]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
        theirs = int(other.stdout.readline())
        with environment.make() as first, environment.make() as second:
            assert len({theirs, first.unwrapped.seat, second.unwrapped.seat}) == 3
            other.kill()
            other.wait()
            with environment.make() as third:
                assert third.unwrapped.seat <= theirs


@pytest.mark.parametrize("algorithm", ["ppo", "a3c", "dqn"])
def test_one_env_a_worker_makes_the_updates_of_sixteen(algorithm):
    updates = []
    for settings in ({}, {"envs": 1}):
        task = task_for(algorithm, "probes:Noise-v0", **settings)
        run_to(simulation := Simulation(task, 2), 4200)
        updates.append(simulation.learner.counters.updates)
    assert updates[1] == pytest.approx(updates[0], rel=0.1)
    given = task_for(algorithm, "probes:Noise-v0", envs=1, rollout=5).algorithm
    assert given.for_workers(2).rollout == 5
