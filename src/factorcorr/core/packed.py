"""Many small symmetric matrices at once, each packed as its lower triangle, row by row.

The leading k × k corner of a packed matrix is its first ``packed_size(k)`` entries.
"""

from functools import cache

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray

_LANES = 64


def packed_size(order: int) -> int:
    """Return the number of entries in a packed matrix."""
    return order * (order + 1) // 2


@cache
def _triangle(order: int) -> tuple[IntArray, IntArray]:
    return np.tril_indices(order)


def pack(matrix: FloatArray) -> FloatArray:
    """Return the lower triangle of one matrix."""
    return matrix[_triangle(len(matrix))]


def unpack(packed: FloatArray, order: int) -> FloatArray:
    """Return the leading corner of one packed matrix, in full."""
    rows, cols = _triangle(order)
    matrix = np.empty((order, order))
    matrix[rows, cols] = matrix[cols, rows] = packed[: len(rows)]
    return matrix


@cache
def multiplicity(order: int) -> FloatArray:
    """Return how often each packed entry stands in the full matrix."""
    return pack(2 - np.eye(order))


def outer(vectors: FloatArray) -> FloatArray:
    """Return each row's outer product with itself."""
    count, order = vectors.shape
    products = np.zeros((count, packed_size(order)))
    add_outer(products, np.arange(count), np.ascontiguousarray(vectors), np.ones(count))
    return products


@kernel
def add_outer(
    matrices: FloatArray, which: IntArray, vectors: FloatArray, weights: FloatArray
) -> None:
    """Add each vector's weighted outer product to the matrix that `which` names for it."""
    for row in range(len(vectors)):
        vector, start = vectors[row], 0
        for i in range(len(vector)):
            scaled, target = weights[row] * vector[i], matrices[which[row], start:]
            for j in range(i + 1):
                target[j] += scaled * vector[j]
            start += i + 1


@kernel
def times(matrices: FloatArray, which: IntArray, vectors: FloatArray) -> FloatArray:
    """Multiply each vector by the leading corner of the matrix that `which` names for it."""
    products = np.zeros(vectors.shape)
    for row in range(len(vectors)):
        vector, product, start = vectors[row], products[row], 0
        for i in range(len(vector)):
            entries, along = matrices[which[row], start:], vector[i]
            total = entries[i] * along
            for j in range(i):
                total += entries[j] * vector[j]
                product[j] += entries[j] * along
            product[i] += total
            start += i + 1
    return products


@kernel
def invert(matrices: FloatArray, order: int) -> FloatArray:
    """Invert each positive definite leading corner in place; return the log-determinants it had.

    This is the sweep operator, with one matrix in each vector lane.
    """
    size = order * (order + 1) // 2
    logdets = np.zeros(len(matrices))
    tile, column = np.empty((size, _LANES)), np.empty((order, _LANES))
    reciprocal, scaled = np.empty(_LANES), np.empty(_LANES)
    for first in range(0, len(matrices), _LANES):
        lanes = min(_LANES, len(matrices) - first)
        for lane in range(lanes):
            for entry in range(size):
                tile[entry, lane] = matrices[first + lane, entry]
        for pivot in range(order):
            for i in range(order):
                entry = _position(i, pivot)
                for lane in range(lanes):
                    column[i, lane] = tile[entry, lane]
            for lane in range(lanes):
                logdets[first + lane] += np.log(column[pivot, lane])
                reciprocal[lane] = 1 / column[pivot, lane]
            for i in range(order):
                for lane in range(lanes):
                    scaled[lane] = column[i, lane] * reciprocal[lane]
                start = i * (i + 1) // 2
                for j in range(i + 1):
                    for lane in range(lanes):
                        tile[start + j, lane] -= scaled[lane] * column[j, lane]
            for i in range(order):
                entry = _position(i, pivot)
                for lane in range(lanes):
                    tile[entry, lane] = (-1.0 if i == pivot else column[i, lane]) * reciprocal[lane]
        for lane in range(lanes):
            for entry in range(size):
                matrices[first + lane, entry] = -tile[entry, lane]
    return logdets


@kernel
def _position(i: int, j: int) -> int:
    return max(i, j) * (max(i, j) + 1) // 2 + min(i, j)
