"""The real parameter server's capacity and load, against pushers that compute nothing.

In the `load` rows each pusher waits for as long as a rollout would take, and they merge their
gradients in two groups, as the workers of two nodes do.
"""

import threading
import time
from typing import Any

import numpy as np
import ray

from rondel.algos.training.learner import Learner
from rondel.algos.training.messages import Push, WorkerId
from rondel.algos.training.simulation import Simulation
from rondel.cluster.actors import channel
from rondel.cluster.actors.link import ServerLink
from rondel.cluster.actors.server import Server
from rondel.cluster.config.resolve import resolve
from rondel.cluster.engines.placement import spawn
from rondel.cluster.runtime.session import ray_session

from .suite import Benchmark, Run, spread

# Weights, nodes, pushers on each, and the seconds of a rollout. With no wait, each push is applied.
ROWS = {
    "5k": (5_000, 4, 1, 0.0),
    "70k": (70_000, 4, 1, 0.0),
    "1.7M": (1_700_000, 4, 1, 0.0),
    "load-1.7M-2": (1_700_000, 2, 2, 0.3),
    "load-1.7M-16": (1_700_000, 2, 16, 0.3),
}


class Node:
    def run(self, server: Any, pushes: list[Push], seconds: float) -> int:
        """A thread for each of `pushes` sends it again and again. Returns how many were sent."""
        address, until, sent = channel.new_address(), time.monotonic() + seconds, []

        def repeat(link: ServerLink, push: Push) -> None:
            reply = link.call("join", push.worker_id)
            while reply.snapshot and time.monotonic() < until:
                time.sleep(push.seconds)
                push = push._replace(sequence=push.sequence + 1, version=reply.snapshot.version)
                reply = link.push(push)
                sent.append(push.sequence)

        threads = [
            threading.Thread(target=repeat, args=(ServerLink(server, address), push))
            for push in pushes
        ]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        return len(sent)


def measure(benchmark: Benchmark, name: str) -> list[Run]:
    weights, nodes, each, rollout = ROWS[name]
    settings = {"seconds": 10**6, "envs": 512, "aggregate": None if rollout else 1}
    config, task = resolve(settings).prepare()
    simulation = Simulation(task, 1)
    push = simulation.sources[0].compute(simulation.learner.snapshot())
    vector = np.random.default_rng(0).standard_normal(weights, np.float32)
    push = push._replace(gradient=push.gradient._replace(vector=vector), seconds=rollout)
    pushes = [push._replace(worker_id=WorkerId(n, n)) for n in range(nodes * each)]
    spec = task.learner_spec()
    runs, seconds = [], benchmark.seconds(10 if rollout else 3)
    with ray_session(None, nodes + 1, nodes):
        server, hosts = spawn(Server), [spawn(Node) for _ in range(nodes)]
        for length in [1, *(seconds for _ in benchmark.seeds(3))]:  # the first round warms up
            state = Learner(spec, vector).state()
            ray.get(server.start.remote(spec, config.run, state, 0, 0, None))
            calls = [h.run.remote(server, pushes[n::nodes], length) for n, h in enumerate(hosts)]
            count = sum(ray.get(calls))
            report, _heard = ray.get(server.report.remote())
            runs.append({"pushes_per_second": count / length, "busy": report.busy})
    return runs[1:]


def line(name: str, runs: list[Run]) -> dict[str, str]:
    return {
        "row": name,
        "gradients/s": spread(run["pushes_per_second"] for run in runs),
        "server's share of a core": spread(run["busy"] for run in runs),
        "gradients per CPU second": spread(run["pushes_per_second"] / run["busy"] for run in runs),
    }
