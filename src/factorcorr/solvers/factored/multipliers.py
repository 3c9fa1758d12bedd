"""The augmented Lagrangian: constraints as losses whose targets shift with their multipliers."""

from dataclasses import dataclass

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.cells import ListedCells
from factorcorr.solvers.factored.terms import Term, box

_GROWTH = 4.0
_STIFFEST = 1e8


@dataclass(eq=False)
class Augmented:
    """A constraint, its multipliers, and how far its weights have been raised."""

    constraint: Term
    multipliers: FloatArray
    stiffening: float = 1.0
    violation: float = np.inf
    earlier: float = np.inf

    @classmethod
    def of(cls, constraint: Term) -> "Augmented":
        """Start with no multipliers."""
        return cls(constraint, np.zeros(constraint.cells.count))

    def term(self) -> Term:
        """Return the loss that stands in for the constraint."""
        base = self.constraint
        weight = base.weight * self.stiffening
        low, high = (
            None if end is None else end / self.stiffening for end in (base.low, base.high)
        )
        target = base.target + _per_weight(self.multipliers, weight)
        return Term(base.cells, target, weight, low, high, base.bound)

    def update(self, term: Term, factors: FloatArray) -> None:
        """Take the forces of `term` as the multipliers."""
        forces, self.earlier = term.forces(factors), self.violation
        self.violation = np.abs(_per_weight(forces - self.multipliers, term.weight)).max(
            initial=0.0
        )
        self.multipliers = forces

    def stiffen_if_slow(self, excusable: float) -> None:
        """Raise the weights, unless the violation fell fast or is no more than `excusable`."""
        if self.violation > max(excusable, self.earlier / _GROWTH):
            self.stiffening = min(self.stiffening * _GROWTH, _STIFFEST)

    def watch_violations(self, factors: FloatArray, height: int, weight: float) -> None:
        """Add to a rectangle's bound the cells that break it, in place of holding all of them."""
        size, bound, cells = len(factors), self.constraint.bound, self.constraint.cells
        assert isinstance(cells, ListedCells)
        lengths = np.linalg.norm(factors, axis=1)
        # By Cauchy-Schwarz, only long rows can reach the bound.
        rows = np.flatnonzero(lengths[:height] * lengths[height:].max() > bound)
        cols = height + np.flatnonzero(lengths[height:] * lengths[:height].max() > bound)
        found, right = [], factors[cols].T
        for part in np.array_split(rows, 1 + rows.size * cols.size // 2**20):
            i, j = np.nonzero(np.abs(factors[part] @ right) > bound)
            found.append(part[i] * size + cols[j])
        watched = cells.rows.astype(np.int64) * size + cells.cols
        fresh = np.setdiff1d(np.concatenate(found), watched)
        if fresh.size:
            rows, cols = np.divmod(np.concatenate([watched, fresh]), size)
            self.constraint = box(size, rows, cols, bound, np.full(rows.size, weight))
            self.multipliers = np.concatenate([self.multipliers, np.zeros(fresh.size)])
            excess = np.abs(self.constraint.cells.predict(factors)).max() - bound
            self.violation = max(self.violation, excess)

    def cost(self, term: Term, factors: FloatArray) -> float:
        """Return the penalty on the sparse part in the constrained cells."""
        base = self.constraint
        if base.low is None or base.high is None:
            return 0.0
        sparse = term.sparse(factors)
        used = np.flatnonzero(sparse)
        rate = np.where(sparse[used] > 0, base.high[used], base.low[used])
        return float(np.sum(base.weight[used] * rate * sparse[used]))


def _per_weight(values: FloatArray, weight: FloatArray) -> FloatArray:
    return np.divide(values, weight, out=np.zeros_like(values), where=weight > 0)
