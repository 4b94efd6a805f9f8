"""Adam (Kingma and Ba, 2015), and the running mean of the weights, in one pass over memory.

With a large network, memory is what limits the server. It is compiled, and needs no torch.
"""

import math

import numpy as np
from numba import float32
from numba.core.types import Array

from rondel.algos.core.compiling import compiled

from .learner_settings import LearnerSettings


def adam_step(
    weights: np.ndarray,
    gradient: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    average: np.ndarray,
    settings: LearnerSettings,
    scale: float,
    lr: float,
    count: int,
) -> np.ndarray:
    """New weights after update number `count`, from 1, with the gradient `scale * gradient`.

    The moments `first` and `second`, and `average`, are changed in place.
    """
    beta1, beta2 = settings.beta1, settings.beta2
    correction = math.sqrt(1 - beta2**count)
    rate, epsilon = lr * correction / (1 - beta1**count), settings.adam_epsilon * correction
    pull = 1 / max(settings.average_share * count, 1)
    new = np.empty_like(first)
    numbers = scale, 1 - beta1, 1 - beta2, rate, epsilon, pull
    _step(weights, gradient, first, second, average, new, *numbers)
    return new


@compiled(
    *[Array(float32, 1, "C", readonly=True)] * 2,
    *[float32[::1]] * 4,
    *[float32] * 6,
    error_model="numpy",
)
def _step(
    weights: np.ndarray,
    gradient: np.ndarray,
    first: np.ndarray,
    second: np.ndarray,
    average: np.ndarray,
    new: np.ndarray,
    scale: float,
    gain1: float,
    gain2: float,
    rate: float,
    epsilon: float,
    pull: float,
) -> None:
    for i in range(len(new)):
        g = scale * gradient[i]
        m = first[i] + gain1 * (g - first[i])
        v = second[i] + gain2 * (g * g - second[i])
        # The moments of a dead unit would decay into subnormal floats, which are slow to work on.
        first[i] = m if abs(m) > np.float32(1e-25) else np.float32(0)
        second[i] = v if v > np.float32(1e-30) else np.float32(0)
        w = weights[i] - rate * m / (np.sqrt(v) + epsilon)
        new[i] = w
        average[i] = average[i] + pull * (w - average[i]) if pull < 1 else w
