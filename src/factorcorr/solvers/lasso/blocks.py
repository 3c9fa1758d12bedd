"""A working set's columns, in the form in which coordinate descent is fastest."""

from typing import Any, Protocol

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.lasso.optimality import Thresholds


class Block(Protocol):
    """The columns of one working set."""

    def sweep(self, trail: FloatArray, pull: FloatArray, thresholds: Thresholds) -> int:
        """Fill each row of `trail` by a sweep from the row above, and update `pull` in place.

        Returns the work done, in multiplications.
        """

    def product(self, step: FloatArray) -> FloatArray:
        """Multiply by the Gram matrix."""

    def gram(self, columns: IntArray) -> FloatArray:
        """Return a new array with the Gram matrix of some columns."""

    def gram_cost(self, count: int) -> float:
        """Return the work that `gram` does for this many columns."""


class GramBlock:
    """Dense columns. With their Gram matrix, a coefficient that stays at zero costs nothing."""

    def __init__(self, gram: FloatArray) -> None:
        self._gram = gram

    def sweep(self, trail: FloatArray, pull: FloatArray, thresholds: Thresholds) -> int:
        """See `Block`."""
        return _sweep_gram(self._gram, trail, pull, *thresholds)

    def product(self, step: FloatArray) -> FloatArray:
        """See `Block`."""
        return self._gram @ step

    def gram(self, columns: IntArray) -> FloatArray:
        """See `Block`."""
        return submatrix(self._gram, columns, len(columns))

    def gram_cost(self, count: int) -> float:
        """See `Block`."""
        return 4.0 * count**2


class SparseBlock:
    """Sparse columns in CSC form. Their means are kept apart, so that they stay sparse."""

    def __init__(self, columns: Any, means: FloatArray) -> None:
        self._columns, self._rows, self._means = columns, columns.T, means

    def sweep(self, trail: FloatArray, pull: FloatArray, thresholds: Thresholds) -> int:
        """See `Block`."""
        columns, fitted = self._columns, np.zeros(self._columns.shape[0])
        storage = columns.indptr, columns.indices, columns.data
        _sweep_sparse(*storage, self._means, fitted, trail, pull, *thresholds)
        pull -= self._rows @ fitted - self._means * (self._means @ (trail[-1] - trail[0]))
        return 8 * len(trail) * columns.nnz  # A scattered product costs as much as four in a row.

    def product(self, step: FloatArray) -> FloatArray:
        """See `Block`."""
        return self._rows @ (self._columns @ step) - self._means * (self._means @ step)

    def gram(self, columns: IntArray) -> FloatArray:
        """See `Block`."""
        chosen, means = self._columns[:, columns], self._means[columns]
        return (chosen.T @ chosen).toarray() - np.outer(means, means)

    def gram_cost(self, count: int) -> float:
        """See `Block`."""
        height, width = self._columns.shape
        return count**2 * (20 + 25 * (self._columns.nnz / width) ** 2 / height)


@kernel
def submatrix(square: FloatArray, chosen: IntArray, size: int) -> FloatArray:
    """Return a square of side `size` that begins with the chosen rows and columns."""
    part = np.empty((size, size))
    for i in range(len(chosen)):
        source, target = square[chosen[i]], part[i]
        for j in range(len(chosen)):
            target[j] = source[np.uintp(chosen[j])]
    return part


@kernel
def _shrink(value: float, lower: float, upper: float) -> float:
    return value - upper if value > upper else value + lower if value < -lower else 0.0


@kernel
def _sweep_gram(
    gram: FloatArray, trail: FloatArray, pull: FloatArray, lower: FloatArray, upper: FloatArray
) -> int:
    moves = 0
    for sweep in range(1, len(trail)):
        for j in range(len(pull)):
            old = trail[sweep - 1, j]
            trail[sweep, j] = _shrink(old + pull[j], lower[j], upper[j])
            step, row = trail[sweep, j] - old, gram[j]
            if step != 0:
                moves += 1
                for i in range(len(pull)):
                    pull[i] -= step * row[i]
    return moves * len(pull)


@kernel
def _sweep_sparse(
    starts: IntArray,
    rows: IntArray,
    values: FloatArray,
    means: FloatArray,
    fitted: FloatArray,
    trail: FloatArray,
    first_pull: FloatArray,
    lower: FloatArray,
    upper: FloatArray,
) -> None:
    """Sweep, and gather in `fitted` the change in the uncentred fit."""
    fitted_mean = 0.0
    for sweep in range(1, len(trail)):
        for j in range(len(means)):
            entries = range(np.uintp(starts[j]), np.uintp(starts[j + 1]))
            pull = first_pull[j] + means[j] * fitted_mean
            for at in entries:
                pull -= values[at] * fitted[np.uintp(rows[at])]
            old = trail[sweep - 1, j]
            trail[sweep, j] = _shrink(old + pull, lower[j], upper[j])
            step = trail[sweep, j] - old
            if step != 0:
                fitted_mean += step * means[j]
                for at in entries:
                    fitted[np.uintp(rows[at])] += step * values[at]
