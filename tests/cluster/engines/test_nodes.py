"""Nodes that come and go, on Ray's `cluster_utils`, which needs no root."""

import subprocess
import sys

import pytest

from tests.support import ROOT

PROGRAM = """
import logging
from contextlib import closing
import ray
from ray.cluster_utils import Cluster
from rondel.cluster.runtime.session import Session
from tests.cluster.engines.test_on_ray import Live

logging.basicConfig()
cluster = Cluster(True, connect=True, head_node_args={"num_cpus": 1, "include_dashboard": False})
try:
    with closing(Live(Session(False, {}, []), env="CartPole-v1", sync=True)) as live:
        live.until(lambda report: report.seconds > 13 and len(report.metrics.steps) == 1)
        node = cluster.add_node(num_cpus=1)
        live.until_all_push()
        cluster.remove_node(node)
        live.until(lambda report: report.workers == 1 and len(report.metrics.steps) == 1)
finally:
    ray.shutdown()
    cluster.shutdown()
"""


@pytest.mark.drill
def test_workers_wait_for_room_and_lock_step_follows_nodes_in_and_out(tmp_path, quiet_environ):
    environ = quiet_environ | {"PYTHONPATH": f"{ROOT}:{quiet_environ['PYTHONPATH']}"}
    done = subprocess.run(
        [sys.executable, "-c", PROGRAM], env=environ, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    assert "1 of 2 workers wait for room" in done.stderr
