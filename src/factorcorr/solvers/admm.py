"""The thesis's proximal ADMM for semidefinite least squares (§6.3.1)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.arguments import check_integer, check_stopping, generator
from factorcorr.core.entries import as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.info import Info, Status, warn_if_unreliable
from factorcorr.core.progress import Monitor
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import Callback, FloatArray, IntArray, Seed
from factorcorr.solvers.lanczos import lanczos

_STEP_LENGTH = 1.618
#: The convergence theorem needs β to settle, so it changes this many times at most.
_MOST_BETA_CHANGES = 60


@dataclass(frozen=True, eq=False)
class SemidefiniteSolution:
    """The solution of (6.6) and of its dual (6.8).

    Attributes
    ----------
    matrix : ndarray of shape (n, n)
        Y, positive semidefinite.
    factors : ndarray of shape (n, rank)
        Orthogonal columns, longest first, with ``matrix == factors @ factors.T``.
    eta, zeta : ndarray
        The multipliers of the least-squares term and of the constraints.
    residuals : tuple of float
        The thesis's R_P, R_D and R_O: relative infeasibility in (6.7), (6.8) and (6.6).
    info : Info
        How the solver ended. ``optimality`` is ``max(R_P, R_D / 2, R_O)``, or half the relative
        error in the optimality conditions of x and z if that is larger.
    """

    matrix: FloatArray
    factors: FloatArray
    eta: FloatArray
    zeta: FloatArray
    residuals: tuple[float, float, float]
    info: Info


def entry_operator(rows: IntArray, cols: IntArray, n: int, scale: Any = 1.0) -> Any:
    """Return the linear map that reads entries of an n × n matrix, for (6.6).

    Parameters
    ----------
    rows, cols : array-like of int
        The entries to read.
    n : int
        The order of the matrix.
    scale : float or array-like, optional
        A multiplier for each entry.

    Returns
    -------
    scipy.sparse.csr_array of shape (len(rows), n * n)
    """
    flat = np.ravel_multi_index((np.asarray(rows, int), np.asarray(cols, int)), (n, n))
    values = np.broadcast_to(np.asarray(scale, float), flat.shape)
    return scipy.sparse.csr_array((values, (np.arange(flat.size), flat)), (flat.size, n * n))


def semidefinite_least_squares(
    A: Any,
    b: Any,
    C: Any = None,
    B: Any = None,
    d: Any = None,
    *,
    n_equalities: int = 0,
    start: Any = None,
    tol: float = 1e-6,
    max_iter: int = 20_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> SemidefiniteSolution:
    """Solve problem (6.6) by the proximal ADMM, with one eigendecomposition an iteration.

    Minimises ``|A(Y) - b|² / 2 + <C, Y>`` over positive semidefinite Y, where the first
    `n_equalities` entries of ``B(Y) - d`` are zero and the rest are nonnegative.

    Parameters
    ----------
    A : array or sparse array of shape (m, n * n), or array of shape (m, n, n)
        A linear map; each row acts on ``Y.ravel()``. See `entry_operator`.
    b : array-like of shape (m,)
        The observations.
    C : array-like of shape (n, n), optional
        The linear cost.
    B, d : optional
        The constraints, in the forms of `A` and `b`.
    n_equalities : int
        How many of the constraints, from the first, are equalities.
    start : array-like of shape (n, n), optional
        The first iterate.
    tol : float
        The largest optimality error that counts as converged.
    max_iter : int
        The iteration limit.
    random_state : int or numpy.random.Generator
        Seeds the estimate of the operators' norm.
    n_jobs : int, optional
        The threads for BLAS; by default, whatever it is set to.
    progress : bool
        Whether to show a progress bar.

    Returns
    -------
    SemidefiniteSolution
    """
    fit, b = _linear_map(A, b, "A", "b")
    n = math.isqrt(fit.shape[1])
    constraints, d = _linear_map(B, d, "B", "d") if B is not None else (fit[:0], b[:0])
    if n * n != fit.shape[1] or constraints.shape[1] != n * n:
        raise InputError("A and B must each have n * n columns, one for each entry of Y.")
    check_integer("n_equalities", n_equalities, 0, len(d))
    cost, start = _square(C, n, "C"), _square(start, n, "start")
    tol, max_iter = check_stopping(tol, max_iter)
    with blas_threads(n_jobs), Monitor("ADMM", progress) as monitor:
        problem = fit, b, cost, constraints, d, n_equalities
        solution = proximal_admm(*problem, start, tol, max_iter, generator(random_state), monitor)
    warn_if_unreliable(solution.info)
    return solution


def proximal_admm(
    fit: Any,
    b: FloatArray,
    cost: FloatArray,
    constraints: Any,
    d: FloatArray,
    n_equalities: int,
    matrix: FloatArray,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    callback: Callback,
) -> SemidefiniteSolution:
    """Run `semidefinite_least_squares` on checked arrays, from the iterate `matrix`."""
    n, m = len(cost), len(b)
    both, target = scipy.sparse.vstack([fit, constraints], format="csr"), np.concatenate([b, d])

    def adjoint(vector: FloatArray, operator: Any = both) -> FloatArray:
        image = (operator.T @ vector).reshape(n, n)
        return (image + image.T) / 2

    def in_cone(vector: FloatArray) -> FloatArray:
        return np.concatenate([np.zeros(n_equalities), np.maximum(vector[n_equalities:], 0)])

    def norm(array: FloatArray) -> float:
        return float(np.linalg.norm(array))

    gram = lanczos(lambda v: both @ adjoint(v).ravel(), rng.standard_normal(len(target)), 40)
    operator_norm = gram.values[0] + gram.errors[0] or 1.0
    primal_scale, constraint_scale = max(1, norm(target)), max(1, norm(d))
    dual_scale = max(1, math.hypot(norm(adjoint(b, fit)), norm(adjoint(d, constraints))))

    beta, changes, status = 1.0, 0, Status.ITERATION_LIMIT
    multipliers, gap = np.zeros(len(target)), both @ matrix.ravel() - target
    history: list[float] = []
    while len(history) < max_iter and status is not Status.CONVERGED:
        x = (beta * gap[:m] - multipliers[:m]) / (1 + beta)
        slack = np.concatenate([x, in_cone(gap[m:] - multipliers[m:] / beta)])
        delta = 1 / (beta * operator_norm)
        pushed = adjoint(beta * (slack - gap))
        values, vectors = np.linalg.eigh(matrix + delta * (adjoint(multipliers) + pushed - cost))
        factors = (vectors[:, values > 0] * np.sqrt(values[values > 0]))[:, ::-1].copy()
        previous, matrix = matrix, factors @ factors.T
        gap = both @ matrix.ravel() - target

        outside_dual_cone = np.minimum(multipliers[m + n_equalities :], 0)
        primal = norm(gap - slack) / primal_scale
        dual = norm((previous - matrix) / delta + pushed) / dual_scale
        dual += norm(outside_dual_cone) / constraint_scale
        original = norm(gap[m:] - in_cone(gap[m:])) / constraint_scale
        multipliers = multipliers - _STEP_LENGTH * beta * (gap - slack)

        # All three residuals can vanish while x and z are still not optimal for the multipliers.
        best = np.concatenate([-multipliers[:m], in_cone(slack[m:] - multipliers[m:])])
        unsettled = max(dual, norm(slack - best) / primal_scale)
        history.append(max(primal, unsettled / 2, original))
        callback(history[-1])
        if history[-1] <= tol:
            status = Status.CONVERGED
        elif changes < _MOST_BETA_CHANGES and not 0.1 * unsettled <= primal <= 3 * unsettled:
            beta, changes = beta * (2 if primal > unsettled else 0.5), changes + 1

    objective = float(gap[:m] @ gap[:m] / 2 + np.vdot(cost, matrix))
    info = Info(status, len(history), history[-1], objective, history=tuple(history))
    residuals = primal, dual, original
    return SemidefiniteSolution(matrix, factors, multipliers[:m], multipliers[m:], residuals, info)


def _linear_map(operator: Any, values: Any, what: str, paired: str) -> tuple[Any, FloatArray]:
    if not scipy.sparse.issparse(operator):
        operator = np.atleast_2d(as_floats(operator, what))
        operator = operator.reshape(len(operator), math.prod(operator.shape[1:]))
    operator, vector = scipy.sparse.csr_array(operator, dtype=float), as_floats(values, paired)
    if vector.shape != operator.shape[:1]:
        raise InputError(f"{paired} must hold one number for each of the rows of {what}.")
    if not (np.isfinite(operator.data).all() and np.isfinite(vector).all()):
        raise InputError(f"{what} and {paired} must be finite.")
    return operator, vector


def _square(data: Any, n: int, what: str) -> FloatArray:
    matrix = np.zeros((n, n)) if data is None else as_floats(data, what)
    if matrix.shape != (n, n) or not np.isfinite(matrix).all():
        raise InputError(f"{what} must be a finite {n} × {n} matrix.")
    return (matrix + matrix.T) / 2
