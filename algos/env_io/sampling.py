"""Draws discrete actions. NumPy's argmax is slow over a short axis, and this runs at each step."""

import numpy as np
from numba import float32, float64, int64, njit

from rondel.algos.core.compiling import compiled

from .actions import is_legal

_is_legal = njit(is_legal)


@compiled(float32[:, :], float32[:, :], int64[:, :], int64[:, :])
def noisy_argmax(
    logits: np.ndarray, noise: np.ndarray, columns: np.ndarray, out: np.ndarray
) -> None:
    """out = (logits + noise)[:, columns].argmax(2)"""
    for entry, own in enumerate(columns):
        top = np.full(len(out), -np.inf, np.float32)
        best = np.zeros(len(out), np.int64)
        for choice, column in enumerate(own):
            for row in range(len(out)):
                score = logits[row, column] + noise[row, column]
                best[row] += (choice - best[row]) * (score > top[row])  # a branch would be slower
                top[row] = max(top[row], score)
        for row in range(len(out)):
            out[row, entry] = best[row]


@njit
def _legal_action(scores: np.ndarray, draw: float) -> int:
    """Each is as likely as another, for a `draw` that is uniform in [0, 1)."""
    legal = np.flatnonzero(_is_legal(scores))
    return legal[min(int(draw * len(legal)), len(legal) - 1)] if len(legal) else 0


@compiled(float32[:, :], float64[::1], float64, float64, int64[::1])
def epsilon_greedy(
    scores: np.ndarray, draws: np.ndarray, epsilon: float, hold: float, held: np.ndarray
) -> np.ndarray:
    """Actions [N, 1], from `draws` [N] in [0, 1). Updates `held`, as `EpsilonGreedy` keeps it."""
    actions = np.empty((len(scores), 1), np.int64)
    for row, own in enumerate(scores):
        draw = draws[row] * hold
        if draw < epsilon:
            held[row] = _legal_action(own, draw / epsilon)
        elif draw < 1:
            held[row] = -1
        elif held[row] >= 0 and not _is_legal(own[held[row]]):
            held[row] = _legal_action(own, (draw - 1) / (hold - 1))
        actions[row, 0] = own.argmax() if held[row] < 0 else held[row]
    return actions
