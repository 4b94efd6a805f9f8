"""Submits PPO on an Acrobot that waits to the test hosts, with 2 workers and with 32.

All hosts share this machine's cores, and starting 32 workers keeps those busy for a minute. So
speed is measured once all have started.
"""

import os
import tempfile

import numpy as np

from rondel.cluster.storage import locations
from rondel.cluster.storage.tables import PROGRESS, SECONDS, STEPS
from rondel.scripts.benchmarks.scale import TRAINING_GOALS, trained_to
from tests import hosts
from tests.support import rondel

ENV = ["--env", "rondel.scripts.benchmarks.envs:Waiting()", "--seed", 100]
ENV += ["--env-kwargs", "{name: Acrobot-v1, milliseconds: 20}"]
LEAST_GAIN, LAST_SHARE = 10, 0.25


def submit(network, workers, steps):
    """The run's table of progress, and its steps/s toward the end."""
    job = ["train", "ppo", *ENV, "--workers", workers, "--steps", steps]
    options = ["--address", hosts.DASHBOARD, "--out", out := f"workers-{workers}"]
    rondel("submit", *options, "--", *job, **network.on_laptop())
    table = locations.load(out).tables[PROGRESS]
    counts, first = np.unique(table[STEPS], return_index=True)
    late = counts >= (1 - LAST_SHARE) * steps if workers > 2 else counts > 0
    return table, np.polyfit(table[SECONDS][first][late], counts[late], 1)[0]


def main():
    assert not hosts.unavailable(), hosts.unavailable()
    os.chdir(tempfile.mkdtemp(prefix="rondel-drill-"))
    with hosts.Network(cpus=16) as network:
        (_, slow), (table, fast) = submit(network, 2, 6000), submit(network, 32, 80_000)
    reached = trained_to(TRAINING_GOALS["acrobot"], table)
    print(f"steps/s: {slow:.0f} with 2 workers, {fast:.0f} with 32; {fast / slow:.1f} times")
    assert reached and fast > LEAST_GAIN * slow
    print(f"32 workers reached the goal after {reached[1]:,.0f} steps")


if __name__ == "__main__":
    main()
