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
        return self.cells.predict(factors, self.loss)

    def residual(self, factors: FloatArray) -> FloatArray:
        """Return the target less the low-rank part."""
        values = self.cells.predict(factors)
        self.cells.apply(np.subtract, self.target, values, values)
        return values

    def sparse(self, factors: FloatArray) -> FloatArray:
        """Return the sparse part."""
        return self._split(factors, curvature=False)

    def curvature(self, factors: FloatArray) -> FloatArray:
        """Return the loss's second derivative in each cell."""
        return self._split(factors, curvature=True)

    def along(self, directions: FloatArray) -> FloatArray:
        """Return the weights' curvature in the strength of a new factor along each direction."""
        squares = directions**2
        return np.einsum("ik,ik->k", squares, self.cells.multiply(self.weight, squares))

    def _split(self, factors: FloatArray, curvature: bool) -> FloatArray:
        if self.low is None or self.high is None:
            return self.weight if curvature else np.zeros(self.cells.count)
        values = self.cells.predict(factors)
        cost = self.target, self.weight, self.low, self.high, self.bound
        self.cells.apply(kernels.sparse_or_curvature, values, *cost, curvature)
        return values

    @cached_property
    def typical_size(self) -> float:
        """The median size of the nonzero targets, from a thinned sample."""
        for every in self.cells.count // 4001 + 1, 1:
            target = self.target[::every]
            if (sizes := np.abs(target[(self.weight[::every] > 0) & (target != 0)])).size:
                return float(np.median(sizes))
        return 0.0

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
