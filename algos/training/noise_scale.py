"""The gradient's noise scale (McCandlish et al., 2018): how far a larger batch saves updates."""

import numpy as np

MEMORY = 100  # pairs of gradients
PAIR_EVERY = 4  # gradients; a product costs the server a pass over two of them
LARGEST = 1000.0


class NoiseScale:
    """Two workers' gradients a and b have independent noise. So a·b estimates the true gradient's
    squared norm, and b·b exceeds that by the variance of b.

    An update between the two lowers a·b, so with few workers the estimate runs high.
    """

    def __init__(self) -> None:
        self._signal = self._noise = 0.0
        self._seen = 0
        self._held: tuple[int, np.ndarray, int] | None = None

    def add(self, slot: int, total: np.ndarray, square: float, count: int, batch: float) -> None:
        """`total` is a sum of `count` gradients, whose batches add up to `batch` usual ones.

        `square` is its squared norm.
        """
        self._seen += 1
        if self._held and self._held[0] != slot:
            (_, other, other_count), self._held = self._held, None
            product = float(other @ total) / (count * other_count)
            self._signal += (product - self._signal) / MEMORY
            self._noise += ((square / count**2 - product) * batch - self._noise) / MEMORY
        elif self._held or self._seen >= PAIR_EVERY:
            self._held, self._seen = (slot, total, count), 1

    @property
    def estimate(self) -> float | None:
        """In usual batches. None until two workers have pushed."""
        if not (self._signal or self._noise):
            return None
        return max(self._noise, 0) / max(self._signal, self._noise / LARGEST)
