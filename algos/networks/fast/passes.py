"""A whole forward or backward pass in one compiled call. For a few rows, calls cost the most.

Weights, gradients and activations each lie in one flat array. A `plan` has a row for each layer,
tower after tower, which says where that layer's matrices are.
"""

from typing import NamedTuple

import numpy as np
from numba import boolean, float32, int64, njit

from rondel.algos.core.compiling import compiled

from . import kernels
from .lanes import matrix_at

BLOCK = 512  # rows taken backward at a time, so that they stay in the cache

_FLAT, _MATRIX, _PLAN = float32[::1], float32[:, ::1], int64[:, ::1]


class Layer(NamedTuple):
    """A row of a plan. Sizes include padding."""

    inputs: int
    outputs: int
    is_head: int  # a tower's last layer
    use_tanh: int
    source: int  # the summed widths of the activations before its input; 0 for the observation
    target: int  # likewise for its output; for a head, its first column in the network's outputs
    by_input: int  # where its weights start as [inputs, outputs]
    by_output: int  # and as [outputs, inputs]
    bias: int
    gradient: int  # by input for a tower's first layer, else by output
    bias_gradient: int


@njit(inline="always")
def _layer(row: np.ndarray) -> Layer:
    return Layer(
        row[0], row[1], row[2], row[3], row[4], row[5], row[6], row[7], row[8], row[9], row[10]
    )


@njit(inline="always")
def _activation(store: np.ndarray, place: int, width: int, start: int, count: int) -> np.ndarray:
    """`store` is [summed widths, capacity] in size, but holds each activation row by row."""
    return matrix_at(store, place * store.shape[1] + start * width, count, width)


@compiled(_PLAN, _FLAT, _MATRIX, _MATRIX, boolean, _MATRIX, _MATRIX, int64, _MATRIX)
def forward(
    plan: np.ndarray,
    weights: np.ndarray,
    center: np.ndarray,
    matrix: np.ndarray,
    whiten: bool,
    rows: np.ndarray,
    store: np.ndarray,
    start: int,
    columns: np.ndarray,
) -> None:
    """Fills in the outputs `columns` [K, N], and the activations in `store` from row `start`.

    The last columns, which no tower gives, are the first weights.
    """
    count, given = len(rows), 0
    normalized = _activation(store, 0, rows.shape[1], start, count)
    if whiten:
        kernels.whiten(rows, center, matrix, normalized)
    else:
        kernels.standardize(rows, center, matrix, normalized)
    for row in plan:
        layer = _layer(row)
        m, n = layer.inputs, layer.outputs
        inputs = _activation(store, layer.source, m, start, count)
        bias = matrix_at(weights, layer.bias, 1, n)
        if layer.is_head:
            given = layer.target + n
            own = columns[layer.target : given]
            kernels.head(inputs, matrix_at(weights, layer.by_output, n, m), bias, own)
        else:
            out, tanh = _activation(store, layer.target, n, start, count), layer.use_tanh != 0
            kernels.forward(inputs, matrix_at(weights, layer.by_input, m, n), bias, out, tanh)
    for k in range(given, len(columns)):
        for i in range(count):
            columns[k, i] = weights[k - given]


@compiled(_PLAN, _FLAT, _MATRIX, _MATRIX, _MATRIX, _FLAT)
def backward(
    plan: np.ndarray,
    weights: np.ndarray,
    store: np.ndarray,
    deltas: np.ndarray,
    work: np.ndarray,
    gradients: np.ndarray,
) -> None:
    """Fills in `gradients`, given the loss's derivative `deltas` [K, N] by the outputs.

    `work` is laid out like `store`, for BLOCK rows.
    """
    gradients[:] = 0
    last = _layer(plan[-1])
    for k in range(last.target + last.outputs, len(deltas)):
        gradients[k - last.target - last.outputs] = deltas[k].sum()
    for start in range(0, deltas.shape[1], BLOCK):
        count = min(BLOCK, deltas.shape[1] - start)
        ones = np.ones((count, 1), np.float32)  # the input that a bias multiplies
        for row in plan[::-1]:
            layer = _layer(row)
            m, n = layer.inputs, layer.outputs
            inputs = _activation(store, layer.source, m, start, count)
            bias_gradient = matrix_at(gradients, layer.bias_gradient, 1, n)
            if layer.is_head:
                delta = np.empty((count, n), np.float32)
                for k in range(n):
                    for i in range(count):
                        delta[i, k] = deltas[layer.target + k, start + i]
                    bias_gradient[0, k] += deltas[layer.target + k, start : start + count].sum()
            else:
                delta = _activation(work, layer.target, n, 0, count)
                kernels.accumulate(ones, delta, bias_gradient)
            if layer.source:
                own = matrix_at(weights, layer.by_output, n, m)
                below = _activation(work, layer.source, m, 0, count)
                kernels.backward(delta, own, inputs, below, layer.use_tanh != 0)
                # Deltas come first, as they have the more zeros.
                kernels.accumulate(delta, inputs, matrix_at(gradients, layer.gradient, n, m))
            else:
                kernels.accumulate(inputs, delta, matrix_at(gradients, layer.gradient, m, n))
