"""What the solvers of this package take and give."""

from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from scipy.linalg.lapack import dpotrf

from factorcorr.core.info import Status
from factorcorr.core.progress import ignore
from factorcorr.core.types import BoolArray, Callback, FloatArray, IntArray

EPSILON = float(np.finfo(float).eps)

#: How far an eigenvalue may miss the floor where the constraints leave no room above it.
SLACK = 1e-11

Pairs: TypeAlias = tuple[IntArray, IntArray]


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise ``sum(weights * (X - target)**2)`` over ``lower ≤ X ≤ upper``, ``X ⪰ floor·I``.

    All four matrices are symmetric and finite. The bounds lie in [-1, 1], are equal at a fixed
    entry, and are one on the diagonal. If `floor_yields`, the floor gives way, down to zero,
    to bounds that leave no room for it.
    """

    target: FloatArray
    weights: FloatArray
    lower: FloatArray
    upper: FloatArray
    floor: float
    floor_yields: bool = False

    @property
    def free(self) -> BoolArray:
        """The entries that may move."""
        return self.lower < self.upper

    @property
    def limited(self) -> BoolArray:
        """The entries off the diagonal that are fixed or bounded."""
        limited = (self.lower > -1) | (self.upper < 1)
        np.fill_diagonal(limited, False)
        return limited

    @property
    def blank(self) -> BoolArray:
        """The entries that may move at no cost."""
        return self.free & (self.weights == 0)

    @property
    def hard_floor(self) -> float:
        """The floor below which the problem counts as infeasible."""
        return 0.0 if self.floor_yields else self.floor

    def clip(self, matrix: FloatArray) -> FloatArray:
        """Return the nearest matrix within the bounds."""
        return np.clip(matrix, self.lower, self.upper)

    def constraints_on(self, variables: IntArray) -> "Problem":
        """Return the problem of meeting the constraints among some variables, at no cost."""
        block = np.ix_(variables, variables)
        zeros = np.zeros((len(variables), len(variables)))
        lower, upper = self.lower[block], self.upper[block]
        return Problem(zeros, zeros, lower, upper, self.floor, self.floor_yields)


@dataclass(frozen=True)
class Stopping:
    """When to stop, and whom to tell of each step."""

    tol: float
    max_iter: int
    callback: Callback = ignore


@dataclass(frozen=True, eq=False)
class Outcome:
    """Where a solver ended.

    `multiplier` is that of the eigenvalue constraint, and proves that no matrix within the
    bounds has a least eigenvalue above `ceiling`. If the status is ``INFEASIBLE``, `blame`
    ranks the variables by their part in that.
    """

    matrix: FloatArray
    status: Status = Status.CONVERGED
    iterations: int = 0
    optimality: float = 0.0
    ceiling: float = 1.0
    multiplier: FloatArray = field(default_factory=lambda: np.empty((0, 0)))
    blame: FloatArray = field(default_factory=lambda: np.empty(0))


def infeasible(problem: Problem, variables: IntArray) -> Outcome:
    """Return the outcome that blames some variables, all alike."""
    blame = np.zeros(len(problem.target))
    blame[variables] = 1.0
    return Outcome(problem.target, Status.INFEASIBLE, ceiling=-np.inf, blame=blame)


def rounding(size: int) -> float:
    """Return the rounding error in an eigenvalue of a correlation matrix of this size."""
    return 4 * size * EPSILON


def clears(matrix: FloatArray, floor: float) -> bool:
    """Tell whether every eigenvalue is above `floor`, at the price of one Cholesky factor."""
    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] -= floor
    return dpotrf(shifted.T, lower=True, clean=False, overwrite_a=True)[1] == 0


def pairs_of(mask: BoolArray) -> Pairs:
    """Return the positions above the diagonal at which `mask` holds."""
    rows, cols = np.nonzero(np.triu(mask, 1))
    return rows, cols
