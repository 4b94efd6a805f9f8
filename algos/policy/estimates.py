"""What a network's outputs say beside the action, in the env's own units."""

from typing import Any

import numpy as np

from rondel.algos.algorithm import Algorithm
from rondel.algos.env_io.actions import Constant, is_legal, library_of
from rondel.algos.env_io.spaces import Spaces
from rondel.algos.networks.normalizer import Scaling


def estimates_of(
    outputs: Any,
    algorithm: Algorithm,
    spaces: Spaces,
    scaling: Scaling,
    constant: Constant = np.asarray,
) -> dict[str, Any]:
    """From a network's outputs, as arrays or tensors. A masked action's Q-value is -inf."""
    values, scores = algorithm.read(outputs)
    if not algorithm.scores_are_q_values:
        return {"value": scaling.raw_values(values)} | spaces.actions.explain(scores, constant)
    xp = library_of(scores)
    q_values = xp.where(is_legal(scores), scaling.raw_values(scores), -np.inf)
    return {"value": xp.amax(q_values, 1), "q_values": q_values}
