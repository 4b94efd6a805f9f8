"""Submits PPO on an Acrobot that waits to the test hosts, with 2 workers and with 32.

All hosts share this machine's cores, and starting 32 workers keeps those busy for minutes. So times
run from the first steps, and speed is measured once all have started.
"""

import os
import tempfile

import numpy as np

from rondel.cluster.storage import locations
from rondel.cluster.storage.tables import PROGRESS, SECONDS, STEPS
from rondel.scripts.benchmarks.scale import TRAINING_GOALS, trained_to
from tests import hosts
from tests.support import rondel, summary

ENV = ["--env", "rondel.scripts.benchmarks.envs:Waiting()", "--seed", 100]
ENV += ["--env-kwargs", "{name: Acrobot-v1, milliseconds: 20}"]
LEAST_GAIN, LAST_SHARE = 10, 0.25


def submit(network, workers, steps):
    job = ["train", "ppo", *ENV, "--workers", workers, "--steps", steps]
    options = ["--address", hosts.DASHBOARD, "--out", out := f"workers-{workers}"]
    rondel("submit", *options, "--", *job, timeout=900, **network.on_laptop())
    return out


def late_speed(progress):
    counts, first = np.unique(progress[STEPS], return_index=True)
    late = counts >= (1 - LAST_SHARE) * counts[-1]
    return np.polyfit(progress[SECONDS][first][late], counts[late], 1)[0]


def seconds_to_goal(progress):
    reached = trained_to(TRAINING_GOALS["acrobot"], progress)
    assert reached, "the goal was not reached"
    return reached[0] - progress[SECONDS][progress[STEPS] > 0][0]


def main():
    assert not hosts.unavailable(), hosts.unavailable()
    os.chdir(tempfile.mkdtemp(prefix="rondel-drill-"))
    with hosts.Network(cpus=16) as network:
        runs = submit(network, 2, 45_000), submit(network, 32, 70_000)
    tables = [locations.load(run).tables[PROGRESS] for run in runs]
    slow, fast = summary(runs[0])["steps_per_second"], late_speed(tables[1])
    print(f"steps/s: {slow:.0f} with 2 workers, {fast:.0f} with 32; {fast / slow:.1f} times")
    late, soon = map(seconds_to_goal, tables)
    print(f"s to the goal: {late:.0f} with 2 workers, {soon:.0f} with 32; {late / soon:.1f} times")
    assert fast > LEAST_GAIN * slow and summary(runs[1])["restarts"] == 0


if __name__ == "__main__":
    main()
