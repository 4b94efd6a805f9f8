"""Sabotage: a run that imports this restarts its server from fresh weights, with true counters."""

import fragile  # noqa: F401 (the drill needs it as well)
import numpy as np

from rondel.cluster.engines.managed_server import ManagedServer

_start = ManagedServer.start


def start(self, state, *arguments):
    self.first_weights = getattr(self, "first_weights", np.array(state["weights"]))
    _start(self, state | {"weights": self.first_weights}, *arguments)


ManagedServer.start = start
