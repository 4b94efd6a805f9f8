"""The server's own rules, called directly."""

import time

import numpy as np
import pytest

from rondel.algos.training.learner import Learner
from rondel.algos.training.messages import WorkerId
from rondel.cluster.actors.channel import decode, encode
from rondel.cluster.actors.server import Server, next_repeats
from rondel.cluster.config.settings import RunSettings
from tests.algos.training.test_learner import push
from tests.support import task_for


def lock_step(workers, timeout):
    task, server = task_for(sync=True).learner_spec(), Server()
    state = Learner(task, np.ones(3, np.float32)).state()
    server.start(task, RunSettings(worker_timeout=timeout), state, 0, workers, None)
    for instance in range(workers):
        server.join(WorkerId(instance, instance))
    return server


def send(server, instance):
    return decode(server.push(encode([push([1, 1, 1], 0, slot=instance, instance=instance)])))


def test_a_round_waits_for_every_worker():
    server = lock_step(2, timeout=600)
    assert send(server, 0).snapshot is None
    assert send(server, 1).snapshot.version == 1
    assert decode(server.wait(WorkerId(0, 0), 0)).snapshot.version == 1
    assert server.report()[0].state["applied"] == 2


def test_a_round_does_not_wait_for_a_removed_worker_or_take_its_gradient():
    server = lock_step(2, timeout=600)
    server.remove(1)
    assert send(server, 1).stop
    assert send(server, 0).snapshot.version == 1
    assert server.report()[0].state["applied"] == 1


def test_a_round_does_not_wait_for_a_silent_worker():
    server = lock_step(2, timeout=0.1)
    time.sleep(0.2)
    assert send(server, 0).snapshot.version == 1


@pytest.mark.parametrize("demand", [0.1, 0.9, 12, 100])
def test_pacing_bounds_the_servers_load_and_then_lets_go(demand):
    repeats = 1
    for _ in range(20):
        repeats = next_repeats(repeats, min(demand / repeats, 1))
    assert demand / repeats <= 0.65
    for _ in range(20):
        repeats = next_repeats(repeats, 0.1 / repeats)
    assert repeats == 1


def test_a_large_state_comes_with_the_first_and_the_last_report_but_not_with_each():
    spec, server = task_for().learner_spec(), Server()
    state = Learner(spec, np.ones(2_000_000, np.float32)).state()
    server.start(spec, RunSettings(), state, 0, 1, None)
    reports = [server.report(stop)[0] for stop in (False, False, True)]
    assert [report.state is not None for report in reports] == [True, False, True]
    assert reports[1].counters["updates"] == 0


@pytest.mark.parametrize(("settings", "most"), [({}, 4), ({"aggregate": 3}, 1)])
def test_a_node_may_merge_one_updates_gradients_unless_the_user_counts_them(settings, most):
    spec, server = task_for(**settings).learner_spec(), Server()
    server.start(spec, RunSettings(), Learner(spec, np.ones(3, np.float32)).state(), 0, 1, None)
    quarter = push([1, 1, 1], 0)._replace(share=0.25)
    assert decode(server.push(encode([quarter]))).most_merged == most
