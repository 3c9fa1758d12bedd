"""The problem that the engine solves, and its smooth part as a function of the factors."""

import math
from dataclasses import dataclass

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.lbfgs import Iterate

_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Correction:
    """The rank correction F, as orthonormal eigenvectors and their eigenvalues."""

    basis: FloatArray
    weights: FloatArray

    def __matmul__(self, block: FloatArray) -> FloatArray:
        return self.basis @ ((self.basis.T @ block).T * self.weights).T

    @classmethod
    def along(cls, factors: FloatArray, weights: FloatArray, height: int | None) -> "Correction":
        """Return the correction with these weights on the principal axes `factors`."""
        basis = factors / np.linalg.norm(factors, axis=0)
        if height is None:
            return cls(basis, weights)
        # [[0, F], [F.T, 0]] has each singular value with both signs.
        mirrored = np.vstack([basis[:height], -basis[height:]])
        return cls(np.hstack([basis, mirrored]), np.concatenate([weights, -weights]))


@dataclass(frozen=True, eq=False)
class Problem:
    """Minimise the losses plus ``penalty / 2 * <I - F, V @ V.T>`` under the constraints.

    Attributes
    ----------
    size : int
        The rows of V.
    height : int or None
        The rows of U in ``V = [U; W]``, or None for a semidefinite low-rank part.
    losses, constraints : tuple of Term
        What the cells cost, and what they must meet.
    penalty : float
        The weight of the trace.
    correction : Correction or None
        F.
    bound : float
        The largest magnitude of any entry of the low-rank part.
    """

    size: int
    height: int | None
    losses: tuple[Term, ...]
    constraints: tuple[Term, ...] = ()
    penalty: float = 0.0
    correction: Correction | None = None
    bound: float = math.inf

    def penalise(self, block: FloatArray) -> FloatArray:
        """Return ``penalty * (I - F) @ block``."""
        return self.penalty * (block - self.correction @ block if self.correction else block)


@dataclass(frozen=True, eq=False)
class Smooth:
    """A problem's penalty plus some terms, and optionally a ridge on each column."""

    problem: Problem
    terms: tuple[Term, ...]
    ridge: FloatArray | None = None

    def __call__(self, factors: FloatArray) -> Iterate:
        """Return the value and the gradient, once the factors meet a bound on the diagonal."""
        bound = self.problem.bound
        if self.problem.height is not None or bound == math.inf:
            return self._unbounded(factors)
        lengths = np.einsum("ik,ik->i", factors, factors)
        if not (rows := np.flatnonzero(lengths > bound * (1 - _ROUNDING))).size:
            return self._unbounded(factors)
        factors = factors.copy()
        factors[rows] *= np.sqrt(bound / lengths[rows, None])
        at = self._unbounded(factors)
        pressure = -np.vecdot(at.gradient[rows], factors[rows]) / bound
        at = at._replace(pressed=rows[pressure > 0], pressure=pressure[pressure > 0])
        at.tangent(at.gradient)
        return at

    def _unbounded(self, factors: FloatArray) -> Iterate:
        gradient = self.problem.penalise(factors)
        if self.ridge is not None:
            gradient += factors * self.ridge
        value = float(np.vdot(gradient, factors)) / 2
        for term in self.terms:
            loss, pull = term.pull(factors)
            value += loss
            gradient -= pull
        return Iterate(factors, value, gradient)

    def compliance(self, factors: FloatArray) -> FloatArray:
        """Return the inverse of the Hessian's diagonal, for `factors` on their principal axes.

        Each row gets its own scale, which copes with uneven sampling and weights.
        """
        stiffness, squares = np.zeros_like(factors), factors**2
        for term in self.terms:
            stiffness += term.cells.multiply(term.curvature(factors), squares)
        stiffness += 0.3 * self.problem.penalty + (0 if self.ridge is None else self.ridge)
        typical = stiffness.mean(axis=0)
        stiffness += 1e-2 * typical + 1e-14 * typical.max(initial=0.0) + 1e-100
        return 1 / stiffness


def principal(factors: FloatArray, height: int | None) -> FloatArray:
    """Return factors of the same low-rank part with orthogonal columns, longest first.

    A column's squared length is an eigenvalue or, for a rectangle, twice a singular value.
    """
    if factors.shape[1] == 0:
        return factors
    if height is None:
        _, _, axes = np.linalg.svd(np.linalg.qr(factors, mode="r"), full_matrices=False)
        return factors @ axes.T
    (left, left_r), (right, right_r) = map(np.linalg.qr, (factors[:height], factors[height:]))
    u, values, vt = np.linalg.svd(left_r @ right_r.T, full_matrices=False)
    return np.vstack([left @ u, right @ vt.T]) * np.sqrt(values)


def strengths(factors: FloatArray, height: int | None) -> FloatArray:
    """Return the eigenvalues or singular values, for `factors` on their principal axes."""
    return np.einsum("ik,ik->k", factors, factors) / (1 if height is None else 2)
