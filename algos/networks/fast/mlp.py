"""The forward and backward passes of small MLPs, in compiled kernels.

On small networks torch spends its time on dispatch. The loss stays in torch, which differentiates
it as far as the network's outputs. Hidden layers are padded to whole lanes, with units that are
always 0.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from rondel.algos.networks.architecture import Architecture, Tower
from rondel.algos.networks.model import Gradient, Loss, Model, Observed, Sequences
from rondel.algos.networks.normalizer import Scaling

from . import passes
from .lanes import LANES

MOST_WEIGHTS = 150_000  # more outgrow the cache, where torch's products are the faster
CACHE_LINE = 16  # floats


class FastMlp(Model):
    """It caches the activations of each `step` since the weights were loaded. A gradient for just
    those observations then needs no second forward pass.
    """

    def __init__(self, architecture: Architecture, inputs: int) -> None:
        self._outputs = architecture.outputs
        self._lay_out(architecture, inputs)
        self._work = self._store(passes.BLOCK)
        self._cache = self._scratch = self._store(0)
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
        if len(rows) > self._scratch.shape[1]:
            self._scratch = self._store(len(rows))
        return self._forward(rows, self._scratch).T

    def step(self, rows: np.ndarray, state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if not self._caching:
            return self.predict(rows), state
        start, end = self._cached_rows, self._cached_rows + len(rows)
        if end > self._cache.shape[1]:
            self._cache = self._store(2 * end)
            self._forward(np.concatenate([rows[:0], *self._cached_inputs()]), self._cache)
        columns = self._forward(rows, self._cache, start)
        self._cached.append((rows, columns))
        self._cached_rows = end
        return columns.T, state

    def gradient(self, loss: Loss, observed: Observed, *arrays: np.ndarray) -> Gradient:
        from rondel.algos.networks.autograd import output_gradient

        rows = _rows(observed)
        hit = self._is_cached(rows)
        columns = np.hstack([own for _, own in self._cached]) if hit else self.predict(rows).T
        # The cache is tried once after the first gradient, and then kept only while it is used.
        self._caching, self._learning = hit or not self._learning, True
        self._forget()
        deltas, metrics = output_gradient(loss, columns, arrays)
        store, deltas = self._cache if hit else self._scratch, np.ascontiguousarray(deltas)
        passes.backward(self._plan, self._weights, store, deltas, self._work, self._gradients)
        return Gradient(self._gradients.take(self._gradient_places), metrics)

    def rescale(self, scaling: Scaling) -> None:
        super().rescale(scaling)
        center, matrix = (np.array(part, ndmin=2) for part in (scaling.center, scaling.matrix))
        self._normalization = center, matrix, scaling.matrix.ndim == 2
        self._forget()

    def _load(self, weights: np.ndarray) -> None:
        self._flat[:-1] = weights
        self._flat.take(self._weight_places, out=self._weights, mode="wrap")

    def _forget(self) -> None:
        self._cached, self._cached_rows = [], 0

    def _is_cached(self, rows: np.ndarray) -> bool:
        if not self._cached or self._cached_rows != len(rows):
            return False
        return np.array_equal(np.concatenate(self._cached_inputs()), rows)

    def _cached_inputs(self) -> list[np.ndarray]:
        return [rows for rows, _ in self._cached]

    def _forward(self, rows: np.ndarray, store: np.ndarray, start: int = 0) -> np.ndarray:
        """Keeps the activations in `store`. Returns the outputs by column, [K, N]."""
        columns = np.empty((self._outputs, len(rows)), np.float32)
        passes.forward(self._plan, self._weights, *self._normalization, rows, store, start, columns)
        return columns

    def _store(self, rows: int) -> np.ndarray:
        """Room for activations, each of which starts on a cache line."""
        return _array(self._summed_widths, rows + -rows % CACHE_LINE)

    def _lay_out(self, architecture: Architecture, inputs: int) -> None:
        """Makes the plan. One `take` then loads the weights, and another gathers the gradient."""
        weights, gradients = _Buffer(), _Buffer()
        self.size, self._summed_widths = len(architecture.free), inputs
        for buffer in (weights, gradients):
            buffer.add(np.arange(self.size))
        plan, column = [], 0
        for tower in architecture.towers:
            source, tanh = 0, tower.activation == "tanh"
            for index, (m, n, padded) in enumerate(_shapes(tower, inputs)):
                matrix, bias = np.full(padded[::-1], -1), np.full(padded[1], -1)
                matrix[:n, :m] = self.size + np.arange(n * m).reshape(n, m)
                bias[:n] = self.size + n * m + np.arange(n)
                self.size += n * m + n
                is_head, unused = index == len(tower.hidden), matrix[:0]
                read = unused if is_head else matrix.T, matrix if index else unused, bias
                written = matrix if index else matrix.T, bias
                starts = [*map(weights.add, read), *map(gradients.add, written)]
                target = column if is_head else self._summed_widths
                plan.append(passes.Layer(*padded, is_head, tanh, source, target, *starts))
                source = target
                self._summed_widths += 0 if is_head else padded[1]
            column += tower.outputs
        self._plan = np.array(plan, np.int64)
        self._flat = np.zeros(self.size + 1, np.float32)  # padding reads its last entry, a zero
        self._weight_places, self._weights = weights.allocate()
        sources, self._gradients = gradients.allocate()
        self._gradient_places = sources.argsort()[-self.size :]


class _Buffer:
    """Matrices end to end in one array. Each entry stands for one flat weight, or -1 for none."""

    def __init__(self) -> None:
        self._places: list[np.ndarray] = []

    def add(self, places: np.ndarray) -> int:
        """Returns where it starts."""
        start = sum(map(len, self._places))
        self._places += [places.ravel(), np.full(-places.size % CACHE_LINE, -1)]
        return start

    def allocate(self) -> tuple[np.ndarray, np.ndarray]:
        places = np.concatenate(self._places)
        return places, _array(1, len(places))[0]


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
