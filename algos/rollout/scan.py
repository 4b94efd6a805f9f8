"""The recursion behind λ-returns. With few envs, a Python loop over steps would dominate."""

import numpy as np
from numba import float64

from rondel.algos.core.compiling import compiled


@compiled(float64[:, ::1], float64[:, ::1])
def carry_back(returns: np.ndarray, carried: np.ndarray) -> None:
    """returns[t] += carried[t] * returns[t + 1], from the last step to the first."""
    for t in range(len(returns) - 2, -1, -1):
        for env in range(returns.shape[1]):
            returns[t, env] += carried[t, env] * returns[t + 1, env]
