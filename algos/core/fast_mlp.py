"""The fast path: a ReLU MLP's forward and backward passes in NumPy.

On small networks torch spends its time on dispatch. This also saves the second forward pass, by
keeping the activations from acting. The loss stays in torch, which differentiates it as far as
the network's outputs.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from .messages import Gradient
from .model import Loss, Model

BLOCK = 1024  # rows taken backward at a time, so that they stay in the cache


class FastMlp(Model):
    """Computes what a `Network` with no images and no user's module does.

    Each layer's input gets a last column of ones, which makes its bias one more row of weights.
    """

    def __init__(self, widths: Sequence[int]) -> None:
        self._matrices = [np.empty((m + 1, n), np.float32) for m, n in pairwise(widths)]
        self.size = sum(matrix.size for matrix in self._matrices)
        self._tape = self._scratch = self._buffers(0)
        self._deltas = self._buffers(BLOCK)
        self._taped = 0
        self._zeros = np.zeros(0, np.float32)

    def predict(self, rows: np.ndarray, keep: bool = False) -> np.ndarray:
        inputs, *hidden, outputs = self._room(len(rows), keep)
        inputs[:, :-1] = self.scaling.apply(rows)
        for matrix, result in zip(self._matrices, hidden, strict=False):
            np.matmul(inputs, matrix, out=result[:, :-1])
            flat = result.reshape(-1)
            np.maximum(flat, self._zeros[: len(flat)], out=flat)  # twice as fast as with a scalar
            inputs = result
        return np.matmul(inputs, self._matrices[-1], out=outputs).copy()

    def keep(self, rows: np.ndarray) -> None:
        self.predict(rows, keep=True)

    def gradient(self, loss: Loss, *arrays: np.ndarray) -> Gradient:
        from .autograd import output_gradient  # a process that only acts is spared torch

        *activations, outputs = (buffer[: self._taped] for buffer in self._tape)
        self._taped = 0
        deltas, metrics = output_gradient(loss, outputs, arrays)
        totals = [np.zeros_like(matrix) for matrix in self._matrices]
        for start in range(0, len(outputs), BLOCK):
            delta = deltas[start : start + BLOCK]
            for layer in reversed(range(len(totals))):
                inputs = activations[layer][start : start + BLOCK]
                totals[layer] += inputs.T @ delta
                if layer:
                    spare = self._deltas[layer][: len(delta)]
                    delta = np.matmul(delta, self._matrices[layer].T, out=spare)
                    delta *= inputs > 0
                    delta = delta[:, :-1]
        parts = [part for total in totals for part in (total[:-1].T.ravel(), total[-1])]
        return Gradient(np.concatenate(parts), metrics)

    def _load(self, weights: np.ndarray) -> None:
        start = 0
        for matrix in self._matrices:
            width = matrix.shape[1]
            end = start + matrix.size
            matrix[:-1] = weights[start : end - width].reshape(width, -1).T
            matrix[-1] = weights[end - width : end]
            start = end

    def _buffers(self, rows: int) -> list[np.ndarray]:
        widths = [len(matrix) for matrix in self._matrices] + [self._matrices[-1].shape[1]]
        return [np.ones((rows, width), np.float32) for width in widths]

    def _room(self, count: int, keep: bool) -> list[np.ndarray]:
        """Each layer's buffer for `count` more rows, on the tape or in scratch space."""
        if count > len(self._scratch[0]):
            self._scratch = self._buffers(count)
            self._zeros = np.zeros(max(buffer.size for buffer in self._scratch), np.float32)
        if not keep:
            return [buffer[:count] for buffer in self._scratch]
        start, self._taped = self._taped, self._taped + count
        if self._taped > len(self._tape[0]):
            more = self._buffers(self._taped)
            self._tape = [np.vstack(pair) for pair in zip(self._tape, more, strict=True)]
        return [buffer[start : self._taped] for buffer in self._tape]
