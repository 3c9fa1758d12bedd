"""``nearest``: the valid correlation matrix that differs least from a given one."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_number, check_stopping, generator, is_auto
from factorcorr.core.entries import Entries
from factorcorr.core.info import Concern, Finding, Info, Status, warn_if_unreliable
from factorcorr.core.labels import counted, names
from factorcorr.core.progress import Monitor
from factorcorr.core.repair import Repair
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import Auto, BoolArray, FloatArray, MatrixLike, Seed
from factorcorr.correlation.repair_constraints import Constraints, infeasibility
from factorcorr.correlation.repair_inputs import Given, read_weights
from factorcorr.solvers.nearest.least_change import is_valid, least_change
from factorcorr.solvers.nearest.problem import SLACK, Outcome, Problem, Stopping, clears

#: Far enough above rounding for a Cholesky factor at any size, yet invisible in the entries.
_DEFAULT_FLOOR = 1e-8


def nearest(
    matrix: MatrixLike,
    *,
    weights: Any = None,
    fixed: MatrixLike | Entries | None = None,
    lower: MatrixLike | float | None = None,
    upper: MatrixLike | float | None = None,
    min_eigenvalue: float | Auto = "auto",
    tol: float = 1e-7,
    max_iter: int = 500,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Repair:
    """Change a correlation or covariance matrix as little as makes it valid.

    Minimises ``sum(weights * (X - matrix)**2)`` over the known correlations, where X is a
    correlation matrix that meets the constraints. Blanks are then filled so that the
    determinant is largest. A matrix that meets every constraint comes back unchanged.

    Parameters
    ----------
    matrix : array-like or DataFrame, n × n
        Symmetric, or one triangle. NaN is a blank. If the diagonal is not one, it is a covariance
        matrix: its variances are kept, and its correlations are repaired.
    weights : array-like, n × n or n, optional
        What each *squared* change in a correlation is multiplied by. With one weight for each
        variable, as a vector, Series or dict, entry (i, j) weighs ``weights[i] * weights[j]``.
        An entry of weight zero is treated as a blank.
    fixed : array-like of bool or Entries, optional
        A mask of the known entries that must stay, in either triangle, or the values that some
        entries must take, in the units of `matrix`.
    lower, upper : float or array-like, optional
        Bounds off the diagonal, which hold for blanks and fixed entries too. One number bounds
        every correlation. A table is in the units of `matrix`, with NaN for no bound.
    min_eigenvalue : float or "auto", default "auto"
        A floor from 0 to 1 for the eigenvalues of the correlation matrix. ``"auto"`` is 1e-8, so
        that the result has a Cholesky factor, but gives way to constraints that only a singular
        matrix meets, such as a correlation fixed at 1.
    tol : float, default 1e-7
        The optimality error at which to stop, in units of a correlation.
    max_iter : int, default 500
        The most steps to take. Each costs about one eigendecomposition, or a few.
    random_state : int, Generator or None, default 0
        Accepted as by the other verbs. The method draws no random numbers.
    n_jobs : int, optional
        The threads for linear algebra; -1 is every core. By default, as BLAS is set.
    progress : bool, default False
        Whether to show a progress bar on long work.

    Returns
    -------
    Repair
        Its matrix is exactly symmetric, has an exact unit diagonal, and meets the fixed entries,
        the bounds and the floor, even if the solver stops early.

    Raises
    ------
    InputError
        If an argument cannot be used.
    InfeasibleError
        If no correlation matrix meets the constraints. A few conflicting variables are named.

    Examples
    --------
    >>> import factorcorr as fc
    >>> fc.nearest([[1, 1, 1], [1, 1, -1], [1, -1, 1]]).correlation().round(6)
    array([[ 1. ,  0.5,  0.5],
           [ 0.5,  1. , -0.5],
           [ 0.5, -0.5,  1. ]])
    """
    tol, max_iter = check_stopping(tol, max_iter)
    generator(random_state)
    floor_yields = is_auto(min_eigenvalue)
    floor = _DEFAULT_FLOOR if floor_yields else check_number("min_eigenvalue", min_eigenvalue, 0, 1)
    given = Given.read(matrix)
    cell_weights = read_weights(weights, given)
    constraints = Constraints.read(given, fixed, lower, upper)
    before = given.correlations(given.values)
    target = np.where(np.isnan(before), 0.0, before)
    relative = cell_weights / (cell_weights.max() or 1.0)
    problem = Problem(target, relative, constraints.lower, constraints.upper, floor, floor_yields)
    with blas_threads(n_jobs), Monitor("nearest", progress) as monitor:
        if np.array_equal(problem.clip(before), before) and is_valid(before, floor):
            outcome = Outcome(before)
        else:
            outcome = least_change(problem, Stopping(tol, max_iter, monitor))
        if outcome.status is Status.INFEASIBLE:
            raise infeasibility(given, problem, outcome, "constraints")
        after = outcome.matrix
        findings = tuple(_findings(given, problem, before, outcome))

    squares = np.square(after - target)
    objective = float(np.vdot(cell_weights, squares))
    history = tuple(monitor.history)
    info = Info(outcome.status, outcome.iterations, outcome.optimality, objective, history=history)
    warn_if_unreliable(info, findings)
    return Repair(before, after, info, given.labels, findings, _rescaled(after, given, constraints))


def _rescaled(after: FloatArray, given: Given, constraints: Constraints) -> FloatArray | None:
    """Return the covariances, with every number that was given and kept exactly as it was."""
    if given.scale is None:
        return None
    covariance = after * np.outer(given.scale, given.scale)
    for table in given.values, *constraints.tables[::-1]:
        np.copyto(covariance, table, where=given.correlations(table) == after)
    np.fill_diagonal(covariance, given.values.diagonal())
    return covariance


def _findings(
    given: Given, problem: Problem, before: FloatArray, outcome: Outcome
) -> Iterator[Finding]:
    def on_cells(concern: Concern, cells: BoolArray, noun: str, text: str) -> Iterator[Finding]:
        if cells.any():
            count = counted(int(cells.sum()) // 2, noun)
            first = given.cell(*divmod(int(cells.argmax()), len(cells)))
            message = text.format(count=count, first=first)
            yield Finding(concern, message, tuple(np.flatnonzero(cells.any(axis=0)).tolist()))

    after = outcome.matrix
    aim = "by" if outcome.status is Status.CONVERGED else "on the way to"
    yield from on_cells(
        Concern.MISFIT,
        np.abs(before) > 1 + 1e-6,
        "correlation",
        "The input has {count} outside [-1, 1], the first at {first}: check its units.",
    )
    yield from on_cells(
        Concern.IMPLIED,
        np.isnan(before) & problem.free,
        "blank",
        f"Filled {{count}}, the first at {{first}}, {aim} the largest determinant. Such a value is "
        "an assumption: feasible_range gives the others that the known entries allow.",
    )
    if problem.limited.any() and not clears(after, 2 * SLACK):
        yield from _singularity(given, problem, after)


def _singularity(given: Given, problem: Problem, after: FloatArray) -> Iterator[Finding]:
    pegs = np.triu((problem.lower == 1) | (problem.upper == -1), 1)
    if pegs.any():
        variables = np.flatnonzero((pegs | pegs.T).any(axis=0))
        row, col = np.argwhere(pegs)[0]
        reason = f"{given.cell(row, col)} is fixed at {after[row, col]:g}"
    elif problem.floor_yields:
        limited = np.flatnonzero(problem.limited.any(axis=0))
        values, vectors = np.linalg.eigh(after[np.ix_(limited, limited)])
        shares = np.square(vectors[:, values <= max(2 * SLACK, values[0])]).sum(axis=1)
        variables = limited[shares > 1e-6]
        reason = f"the constraints make {names(given.labels, variables)} linearly dependent"
    else:
        return
    message = f"The matrix is singular, and so has no Cholesky factor, because {reason}."
    yield Finding(Concern.SINGULAR, message, tuple(variables.tolist()))
