"""The forward and backward passes of small MLPs, in compiled kernels.

On small networks torch spends its time on dispatch. The loss stays in torch, which differentiates
it as far as the network's outputs. Hidden layers are padded to whole lanes, with units that are
always 0.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from rondel.algos.networks.architecture import Architecture, Tower
from rondel.algos.networks.model import Gradient, Loss, Model, Observed, Sequences
from rondel.algos.networks.normalizer import Scaling

from . import kernels
from .lanes import LANES

BLOCK = 512  # rows taken backward at a time, so that they stay in the cache
ONES = np.ones((BLOCK, 1), np.float32)  # the input that a bias multiplies
MOST_WEIGHTS = 150_000  # more outgrow the cache, where torch's products are the faster
CACHE_LINE = 16  # floats


class Layer(NamedTuple):
    """Padded copies of a layer's weights in the orders that kernels read, and their gradients."""

    by_input: np.ndarray  # [inputs, outputs]
    by_output: np.ndarray  # [outputs, inputs]
    bias: np.ndarray  # [1, outputs]
    gradient: np.ndarray  # by input for a tower's first layer, else by output
    bias_gradient: np.ndarray


class FastMlp(Model):
    """It caches the activations of each `step` since the weights were loaded. A gradient for just
    those observations then needs no second forward pass.
    """

    def __init__(self, architecture: Architecture, inputs: int) -> None:
        self._towers, self._outputs = architecture.towers, architecture.outputs
        self._free = len(architecture.free)
        self._lay_out(inputs)
        hidden = [_padded(width) for tower in self._towers for width in tower.hidden]
        self._widths = [inputs, *hidden]  # of the activations that a backward pass needs
        self._deltas = [_array(BLOCK, width) for width in hidden]
        self._cache = self._scratch = self._buffers(0)
        self._cached: list[tuple[np.ndarray, np.ndarray]] = []  # each step's rows and outputs
        self._cached_rows, self._caching = 0, False
        self._learning = False

    @staticmethod
    def suits(architecture: Architecture, inputs: int) -> bool:
        towers = architecture.towers
        size = sum(_padded(m) * _padded(n) for t in towers for m, n in pairwise(t.hidden))
        size += sum(inputs * _padded(t.hidden[0]) for t in towers if t.hidden)
        return all(tower.hidden for tower in towers) and size <= MOST_WEIGHTS

    def predict(self, observed: Observed) -> np.ndarray:
        rows = _rows(observed)
        return self._forward(rows, self._scratch_for(len(rows))).T

    def step(self, rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._caching:
            return self.predict(rows), state
        start, end = self._cached_rows, self._cached_rows + len(rows)
        if end > len(self._cache[0]):
            self._cache, old = self._buffers(2 * end), self._cache
            for new, earlier in zip(self._cache, old, strict=True):
                new[:start] = earlier[:start]
        columns = self._forward(rows, [buffer[start:end] for buffer in self._cache])
        self._cached.append((rows, columns))
        self._cached_rows = end
        return columns.T, state

    def gradient(self, loss: Loss, observed: Observed, *arrays: np.ndarray) -> Gradient:
        from rondel.algos.networks.autograd import output_gradient

        rows = _rows(observed)
        if hit := self._is_cached(rows):
            activations, columns = self._cache, np.hstack([c for _, c in self._cached])
        else:
            activations = self._scratch_for(len(rows))
            columns = self._forward(rows, activations)
        # The cache is tried once after the first gradient, and then kept only while it is used.
        self._caching, self._learning = hit or not self._learning, True
        self._forget()
        deltas, metrics = output_gradient(loss, columns, arrays)
        self._gradients.fill(0)
        self._backward(deltas, activations)
        return Gradient(self._gradients.take(self._gradient_places), metrics)

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        self._normalize = kernels.whiten if scaling.matrix.ndim == 2 else kernels.standardize
        self._by = [np.array(part, ndmin=2) for part in (scaling.center, scaling.matrix)]
        self._forget()

    def _load(self, weights: np.ndarray) -> None:
        self._flat[:-1] = weights
        self._flat.take(self._weight_places, out=self._weights, mode="wrap")

    def _forget(self) -> None:
        self._cached, self._cached_rows = [], 0

    def _is_cached(self, rows: np.ndarray) -> bool:
        if not self._cached or self._cached_rows != len(rows):
            return False
        return np.array_equal(np.concatenate([seen for seen, _ in self._cached]), rows)

    def _forward(self, rows: np.ndarray, activations: list[np.ndarray]) -> np.ndarray:
        """Fills in `activations`. Returns the outputs by column, [K, N]."""
        self._normalize(rows, *self._by, activations[0])
        columns = np.empty((self._outputs, len(rows)), np.float32)
        for tower, (*hidden, head), first, own in self._parts:
            values = activations[0]
            for index, layer in enumerate(hidden, first + 1):
                inputs, values = values, activations[index]
                kernels.forward(
                    inputs, layer.by_input, layer.bias, values, tower.activation == "tanh"
                )
            kernels.head(values, head.by_output, head.bias, columns[own])
        if self._free:
            columns[-self._free :] = self._flat[: self._free, None]
        return columns

    def _backward(self, deltas: np.ndarray, activations: list[np.ndarray]) -> None:
        """Adds to the layers' gradients, given the loss's derivative [K, N] by the outputs."""
        totals = deltas.sum(1)
        self._gradients[: self._free] = totals[len(totals) - self._free :]
        for tower, layers, first, own in self._parts:
            layers[-1].bias_gradient[0] = totals[own]
            by_row = np.empty(deltas[own].T.shape, np.float32)
            kernels.transpose(deltas[own], by_row)
            for start in range(0, len(by_row), BLOCK):
                delta = by_row[start : start + BLOCK]
                count = len(delta)
                for index in reversed(range(1, len(layers))):
                    layer, inputs = layers[index], activations[first + index][start : start + count]
                    given, delta = delta, self._deltas[first + index - 1][:count]
                    kernels.backward(
                        given, layer.by_output, inputs, delta, tower.activation == "tanh"
                    )
                    kernels.accumulate(given, inputs, layer.gradient)  # deltas have the more zeros
                    kernels.accumulate(ONES[:count], delta, layers[index - 1].bias_gradient)
                kernels.accumulate(activations[0][start : start + count], delta, layers[0].gradient)

    def _buffers(self, rows: int) -> list[np.ndarray]:
        return [_array(rows, width) for width in self._widths]

    def _scratch_for(self, count: int) -> list[np.ndarray]:
        if count > len(self._scratch[0]):
            self._scratch = self._buffers(count)
        return [buffer[:count] for buffer in self._scratch]

    def _lay_out(self, inputs: int) -> None:
        """Makes every `Layer` a view of two buffers, so that one `take` loads all the weights and
        another gathers the gradient.
        """
        weights, gradients = _Buffer(), _Buffer()
        gradients.add(np.arange(self._free)[None])
        self.size, views = self._free, []
        for tower in self._towers:
            for index, (m, n, padded) in enumerate(_shapes(tower, inputs)):
                matrix, bias = np.full(padded[::-1], -1), np.full((1, padded[1]), -1)
                matrix[:n, :m] = self.size + np.arange(n * m).reshape(n, m)
                bias[0, :n] = self.size + n * m + np.arange(n)
                self.size += n * m + n
                unused = matrix[:0]
                last = index == len(tower.hidden)
                read = unused if last else matrix.T, matrix if index else unused, bias
                written = matrix if index else matrix.T, bias
                views.append(([*map(weights.add, read)], [*map(gradients.add, written)]))
        self._flat = np.zeros(self.size + 1, np.float32)  # padding reads its last entry, a zero
        self._weight_places, self._weights = weights.allocate()
        sources, self._gradients = gradients.allocate()
        self._gradient_places = sources.argsort()[-self.size :]
        layers = (
            Layer(*map(weights.view, read), *map(gradients.view, written))
            for read, written in views
        )
        # For each tower: its layers, the hidden layers before its own, and its output columns.
        self._parts: list[tuple[Tower, list[Layer], int, slice]] = []
        first = column = 0
        for tower in self._towers:
            own = [next(layers) for _ in range(len(tower.hidden) + 1)]
            self._parts.append((tower, own, first, slice(column, column + tower.outputs)))
            first, column = first + len(tower.hidden), column + tower.outputs


class _Buffer:
    """Matrices end to end in one array. Each entry stands for one flat weight, or -1 for none."""

    def __init__(self) -> None:
        self._places: list[np.ndarray] = []

    def add(self, places: np.ndarray) -> tuple[int, tuple[int, ...]]:
        start = sum(map(len, self._places))
        self._places += [places.ravel(), np.full(-places.size % CACHE_LINE, -1)]
        return start, places.shape

    def allocate(self) -> tuple[np.ndarray, np.ndarray]:
        places = np.concatenate(self._places)
        self._values = _array(1, len(places))[0]
        return places, self._values

    def view(self, added: tuple[int, tuple[int, ...]]) -> np.ndarray:
        start, (rows, columns) = added
        return self._values[start : start + rows * columns].reshape(rows, columns)


def _shapes(tower: Tower, inputs: int) -> Iterator[tuple[int, int, tuple[int, int]]]:
    """Each layer's inputs and outputs, and both after padding."""
    widths = [inputs, *tower.hidden, tower.outputs]
    padded = [inputs, *map(_padded, tower.hidden), tower.outputs]
    return zip(widths, widths[1:], pairwise(padded), strict=False)


def _padded(width: int) -> int:
    return -(-width // LANES) * LANES


def _rows(observed: Observed) -> np.ndarray:
    return np.ascontiguousarray(observed.rows if isinstance(observed, Sequences) else observed)


def _array(rows: int, columns: int) -> np.ndarray:
    """Zeros, starting on a cache line."""
    memory = np.zeros(rows * columns + CACHE_LINE, np.float32)
    start = -memory.ctypes.data // memory.itemsize % CACHE_LINE
    return memory[start : start + rows * columns].reshape(rows, columns)
