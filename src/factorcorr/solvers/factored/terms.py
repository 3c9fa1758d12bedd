"""One form of loss that serves for data, outliers, fixed entries and bounds."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.factored import kernels
from factorcorr.solvers.factored.cells import Cells, ListedCells


@dataclass(frozen=True, eq=False)
class Term:
    """A loss on cells x of the low-rank part, with the sparse part s eliminated.

    Each cell costs the least, over ``|s| <= bound``, of ``weight * ((target - x - s)**2 / 2 +
    high * max(s, 0) + low * min(s, 0))``. That is an asymmetric Huber loss, or a squared one
    without thresholds. As a constraint, a term demands ``x + s == target``, and `weight` is
    where the augmented Lagrangian starts. A cell's *force* is minus the loss's derivative.
    """

    cells: Cells
    target: FloatArray
    weight: FloatArray
    low: FloatArray | None = None
    high: FloatArray | None = None
    bound: float = math.inf

    def pull(self, factors: FloatArray) -> tuple[float, FloatArray]:
        """Return the loss and its negative gradient."""
        return self.cells.pull(self.loss, factors)

    def forces(self, factors: FloatArray) -> FloatArray:
        """Return the force on each cell."""
        values = self.cells.predict(factors)
        self.loss(values, slice(None))
        return values

    def residual(self, factors: FloatArray) -> FloatArray:
        """Return the target less the low-rank part."""
        values = self.cells.predict(factors)
        return np.subtract(self.target, values, out=values)

    def sparse(self, factors: FloatArray) -> FloatArray:
        """Return the sparse part."""
        if self.low is None or self.high is None:
            return np.zeros(self.cells.count)
        values = self.residual(factors)
        values -= np.clip(values, self.low, self.high)
        values[self.weight == 0] = 0
        return np.clip(values, -self.bound, self.bound, out=values)

    def curvature(self, factors: FloatArray) -> FloatArray:
        """Return the loss's second derivative in each cell."""
        if self.low is None:
            return self.weight
        size = np.abs(self.sparse(factors))
        return np.multiply(self.weight, (size == 0) | (size == self.bound), out=size)

    @cached_property
    def typical_size(self) -> float:
        """The median size of the nonzero targets, from a thinned sample."""
        sizes = np.abs(self.target[(self.weight > 0) & (self.target != 0)])
        return float(np.median(sizes[:: sizes.size // 4096 + 1])) if sizes.size else 0.0

    def loss(self, fitted: FloatArray, part: slice) -> float:
        """Return the loss of a stretch of cells, and turn their `fitted` values into forces."""
        target, weight = self.target[part], self.weight[part]
        if self.low is None or self.high is None:
            return kernels.squared_loss(fitted, target, weight)
        return kernels.huber_loss(
            fitted, target, weight, self.low[part], self.high[part], self.bound
        )


def box(size: int, rows: IntArray, cols: IntArray, bound: float, weight: FloatArray) -> Term:
    """Return the term that keeps cells within ``[-bound, bound]``: a sparse part at no cost."""
    zeros = np.zeros(len(rows))
    return Term(ListedCells(size, rows, cols), zeros, weight, zeros, zeros, float(bound))


def diagonal_box(size: int, bound: float, weight: float) -> Term:
    """Return the term that keeps the diagonal at or below `bound`."""
    return box(size, np.arange(size), np.arange(size), bound, np.full(size, float(weight)))
