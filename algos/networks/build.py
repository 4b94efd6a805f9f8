"""Chooses how a network is computed: on the fast path where that applies, else by autograd."""

from rondel.algos.env_io.observations import Observations

from .architecture import Architecture
from .model import Model


def build_model(
    architecture: Architecture,
    observations: Observations,
    seed: int,
    device: str,
    fast: bool,
    bfloat16: bool = False,
) -> Model:
    """Torch and Numba are slow to import, so each is imported only if it is needed."""
    plain = not (architecture.trunk or architecture.memory or observations.images)
    if fast and plain and device == "cpu":
        from .fast.mlp import FastMlp

        if FastMlp.suits(architecture, observations.width):
            return FastMlp(architecture, observations.width)
    from .autograd import Autograd
    from .modules import build_network

    network = build_network(architecture, observations, seed)
    return Autograd(
        network, device, bfloat16 and bool(observations.images) and not architecture.trunk
    )
