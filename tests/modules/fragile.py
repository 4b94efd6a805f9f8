"""With this imported, a worker's game raises once each time that the drill leaves it a file."""

import os

from probes import in_a_worker

from rondel.algos.env_io.vector import NativeBatch

_step = NativeBatch._step


def step(self, *arguments):
    if os.path.exists("/tmp/raise") and in_a_worker():
        os.remove("/tmp/raise")
        raise ValueError("the drill broke the env")
    return _step(self, *arguments)


NativeBatch._step = step
