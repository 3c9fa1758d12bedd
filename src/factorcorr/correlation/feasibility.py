"""``feasible_range``: what one correlation could be, given the others."""

import warnings
from collections.abc import Hashable
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_stopping, generator, is_integer
from factorcorr.core.errors import ConvergenceWarning, InputError
from factorcorr.core.info import Status
from factorcorr.core.labels import name
from factorcorr.core.progress import Monitor
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import MatrixLike, Seed
from factorcorr.correlation.repair_constraints import Constraints, infeasibility
from factorcorr.correlation.repair_inputs import Given
from factorcorr.solvers.nearest.entry_range import entry_range
from factorcorr.solvers.nearest.least_change import least_change
from factorcorr.solvers.nearest.problem import Problem, Stopping


def feasible_range(
    matrix: MatrixLike,
    i: Hashable,
    j: Hashable,
    *,
    tol: float = 1e-7,
    max_iter: int = 500,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> tuple[float, float]:
    """Return the least and the greatest value of one entry that the known entries allow.

    The other blanks may take any values, so the ends of two ranges need not be possible together.

    Parameters
    ----------
    matrix : array-like or DataFrame, n × n
        A correlation or covariance matrix, with NaN for blanks.
    i, j : label or int
        Two variables, by label or else by position. If their entry is known, it is left out, and
        the range says how far it could be stressed.
    tol, max_iter, random_state, n_jobs, progress
        As for `nearest`.

    Returns
    -------
    low, high : float
        The ends of the range, in the units of `matrix`. The matrix is singular at each.

    Raises
    ------
    InfeasibleError
        If the other known entries already contradict each other.

    Examples
    --------
    >>> import factorcorr as fc
    >>> low, high = fc.feasible_range([[1, 0.9, None], [0.9, 1, 0.8], [None, 0.8, 1]], 0, 2)
    >>> round(low, 4), round(high, 4)
    (0.4585, 0.9815)
    """
    tol, max_iter = check_stopping(tol, max_iter)
    generator(random_state)
    given = Given.read(matrix)
    row, col = _position(given, i), _position(given, j)
    if row == col:
        raise InputError(f"i and j must differ, but both are {name(given.labels, row)}.")
    known = ~np.isnan(given.values)
    known[row, col] = known[col, row] = False
    constraints = Constraints.read(given, known, None, None)
    zeros = np.zeros(known.shape)
    problem = Problem(zeros, zeros, constraints.lower, constraints.upper, floor=0.0)
    with blas_threads(n_jobs), Monitor("feasible_range", progress) as monitor:
        stopping = Stopping(tol, max_iter, monitor)
        whole = least_change(problem, stopping, fill=False)
        if whole.status is Status.INFEASIBLE:
            raise infeasibility(given, problem, whole, "known entries")
        ends = entry_range(problem, row, col, stopping)
    if any(end.status is not Status.CONVERGED for end in ends):
        message = "The solver stopped early, so the true range may be wider than this one."
        warnings.warn(message, ConvergenceWarning, stacklevel=2)
    # An end that was not reached is replaced by a value that is known to be possible.
    low, high = sorted(
        whole.matrix[row, col] if end.status is Status.INFEASIBLE else end.matrix[0, 1]
        for end in ends
    )
    unit = 1.0 if given.scale is None else given.scale[row] * given.scale[col]
    return float(low * unit), float(high * unit)


def _position(given: Given, variable: Hashable) -> int:
    size, labels = len(given.values), given.labels
    position: Any = variable
    if labels is not None:
        texts = labels.map(str)
        if str(variable) in texts:
            position = texts.get_loc(str(variable))
        elif texts.str.fullmatch(r"-?\d+").all():
            # Beside labels that are numbers, an unknown one is a mistake and not a position.
            position = None
    if not is_integer(position) or not -size <= position < size:
        raise InputError(f"{variable!r} is not one of the {size} variables of matrix.")
    return int(position) % size
