"""The problem that the engine solves, and its smooth part as a function of the factors."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.lbfgs import Iterate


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
        """Return the value and the gradient."""
        gradient = self.problem.penalise(factors)
        if self.ridge is not None:
            gradient += factors * self.ridge
        value = float(np.vdot(gradient, factors)) / 2
        for term in self.terms:
            loss, pull = term.pull(factors)
            value += loss
            gradient -= pull
        return Iterate(factors, value, gradient)

    def preconditioner(
        self, factors: FloatArray, diagonal: Term | None = None
    ) -> Callable[[FloatArray], FloatArray]:
        """Return an approximate inverse Hessian, for `factors` on their principal axes.

        Each row gets its own scale, which copes with uneven sampling and weights. The term
        `diagonal` is stiff along each row's own direction only, so it enters as a rank-one update.
        """
        stiffness = np.zeros_like(factors)
        for term in self.terms:
            if term is not diagonal:
                stiffness += term.cells.multiply(term.curvature(factors), factors**2)
        stiffness += 0.3 * self.problem.penalty + (0 if self.ridge is None else self.ridge)
        typical = stiffness.mean(axis=0)
        stiffness += 1e-2 * typical + 1e-14 * typical.max(initial=0.0) + 1e-100
        inverse = 1 / stiffness
        if diagonal is None or not (active := np.flatnonzero(diagonal.forces(factors))).size:
            return lambda gradient: gradient * inverse
        scaled = factors[active] * inverse[active]
        along = np.einsum("ik,ik->i", scaled, factors[active])
        damped = scaled / (1 / (4 * diagonal.weight[active]) + along)[:, None]

        def precondition(gradient: FloatArray) -> FloatArray:
            step = gradient * inverse
            step[active] -= damped * np.einsum("ik,ik->i", scaled, gradient[active])[:, None]
            return step

        return precondition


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
