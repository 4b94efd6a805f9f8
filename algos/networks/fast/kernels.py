"""The matrix products of an MLP. They skip the zeros that ReLUs leave, which are over half.

The width of a hidden layer must be a multiple of LANES.
"""

from typing import Any

import numpy as np
from numba import float32, intp, njit, uint64, uintp
from numba.cpython.unsafe.numbers import trailing_zeros

from rondel.algos.networks.normalizer import CLIP

from .lanes import LANES, add_scaled, dot, gated, load, nonzero_bits, store, tanh, tanh_slope, zeros


@njit(inline="always")
def _terms(left: np.ndarray, row: int, start: int) -> Any:
    """Bits for the entries to use, of the next LANES in a row. A shorter rest is used whole."""
    missing = start + LANES - left.shape[1]
    return ~uint64(0) >> uint64(missing) if missing > 0 else nonzero_bits(load(left, row, start))


@njit(inline="always")
def _add_product(total: Any, left: np.ndarray, row: int, right: np.ndarray, column: int) -> Any:
    """total + (left[row] @ right)[column : column + LANES]"""
    for start in range(0, left.shape[1], LANES):
        bits = _terms(left, row, start)
        while bits:
            i = start + intp(trailing_zeros(bits))
            total = add_scaled(total, left[uintp(row), uintp(i)], load(right, i, column))
            bits &= bits - uint64(1)
    return total


@njit
def standardize(rows: np.ndarray, center: np.ndarray, scale: np.ndarray, out: np.ndarray) -> None:
    """`Scaling.apply` for a diagonal matrix."""
    for n in range(len(rows)):
        for i in range(rows.shape[1]):
            scaled = (rows[n, i] - center[0, i]) * scale[0, i]
            out[n, i] = min(max(scaled, float32(-CLIP)), float32(CLIP))


@njit
def whiten(rows: np.ndarray, center: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    """`Scaling.apply` for a full matrix. Inputs are few, so the lanes hold rows."""
    centered, scaled = np.zeros((len(matrix), LANES), np.float32), np.empty((1, LANES), np.float32)
    for top in range(0, len(rows), LANES):
        count = min(LANES, len(rows) - top)
        for i in range(len(matrix)):
            for n in range(count):
                centered[i, n] = rows[uintp(top + n), i] - center[0, i]
        for j in range(len(matrix)):
            total = zeros()
            for i in range(len(matrix)):
                total = add_scaled(total, matrix[i, j], load(centered, i, 0))
            store(scaled, 0, 0, total)
            for n in range(count):
                out[uintp(top + n), j] = min(max(scaled[0, n], float32(-CLIP)), float32(CLIP))


@njit
def forward(
    inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray, use_tanh: bool
) -> None:
    """out = activation(inputs @ weights + bias), which is a ReLU unless `use_tanh`"""
    for column in range(0, out.shape[1], LANES):
        for row in range(len(out)):
            total = _add_product(load(bias, 0, column), inputs, row, weights, column)
            store(out, row, column, tanh(total) if use_tanh else gated(total, total))


@njit
def head(inputs: np.ndarray, weights: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = weights @ inputs.T + bias.T"""
    for k in range(len(out)):
        out[k] = bias[0, k]
        for column in range(0, inputs.shape[1], LANES):
            values = load(weights, k, column)
            for row in range(len(inputs)):
                out[k, row] += dot(values, load(inputs, row, column))


@njit
def backward(
    deltas: np.ndarray, weights: np.ndarray, active: np.ndarray, out: np.ndarray, use_tanh: bool
) -> None:
    """out = deltas @ weights * the slope of the activation where it gave `active`"""
    for column in range(0, out.shape[1], LANES):
        for row in range(len(out)):
            total = _add_product(zeros(), deltas, row, weights, column)
            result = load(active, row, column)
            store(out, row, column, tanh_slope(total, result) if use_tanh else gated(total, result))


@njit(inline="always")
def _transpose(bits: np.ndarray) -> None:
    """Of a square of LANES integers, by swapping ever smaller blocks across the diagonal."""
    size, low = LANES // 2, ~uint64(0) >> uint64(LANES // 2)
    while size:
        for block in range(0, LANES, 2 * size):
            for i in range(block, block + size):
                moved = (bits[uintp(i)] >> uint64(size) ^ bits[uintp(i + size)]) & low
                bits[uintp(i)] ^= moved << uint64(size)
                bits[uintp(i + size)] ^= moved
        size //= 2
        low ^= low << uint64(size)


@njit(inline="always")
def _accumulate_whole(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """For a narrow `left`, which has no zeros worth the search."""
    for top in range(0, len(left), LANES):
        for column in range(0, out.shape[1], LANES):
            for i in range(len(out)):
                total = load(out, i, column)
                for row in range(top, min(top + LANES, len(left))):
                    total = add_scaled(total, left[uintp(row), uintp(i)], load(right, row, column))
                store(out, i, column, total)


@njit
def accumulate(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left.T @ right, a square of `left` at a time"""
    if left.shape[1] < LANES:
        _accumulate_whole(left, right, out)
        return
    square = np.empty(LANES, np.uint64)
    for top in range(0, len(left), LANES):
        for start in range(0, left.shape[1], LANES):
            for i in range(LANES):
                square[i] = _terms(left, top + i, start) if top + i < len(left) else uint64(0)
            _transpose(square)
            for column in range(0, out.shape[1], LANES):
                for i in range(start, min(start + LANES, len(out))):
                    total, bits = load(out, i, column), square[i - start]
                    while bits:
                        row = top + intp(trailing_zeros(bits))
                        factor = left[uintp(row), uintp(i)]
                        total = add_scaled(total, factor, load(right, row, column))
                        bits &= bits - uint64(1)
                    store(out, i, column, total)
