"""Raising the determinant one row of blanks at a time.

With the rest held, the determinant is largest when a variable's blanks are those of its
regression on the variables that it knows. Unlike a gradient step, that step does not depend on
the conditioning, and it keeps a positive definite matrix so.
"""

import numpy as np
from scipy.linalg.lapack import dposv

from factorcorr.core.info import Status
from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.problem import Outcome, Problem, Stopping, rounding

_MOST_SWEEPS = 100
_POLISHING_SWEEPS = 20


def unbounded_fill(problem: Problem, stopping: Stopping) -> Outcome:
    """Give the blanks the largest determinant, heeding neither their bounds nor the floor.

    The sweeps start with a shift of the diagonal that makes the matrix positive definite, and
    take it away as they make room. They stall if the known entries leave none.
    """
    blank = problem.blank
    matrix = np.where(blank, 0.0, problem.clip(problem.target))
    shift = max(0.0, 0.01 - 1.1 * np.linalg.eigvalsh(matrix)[0])
    sweeps, previous = 0, 0.0
    while sweeps < min(stopping.max_iter, _MOST_SWEEPS):
        change = _sweep(matrix, problem, shift, bounded=False)
        sweeps += 1
        stopping.callback(change)
        if shift > 0:
            room = np.linalg.eigvalsh(matrix)[0] + shift
            if room < 1e-3 * shift:
                break
            shift = max(0.0, shift - 0.9 * room)
            continue
        # The changes shrink geometrically, so their sum from here on is about this.
        error = change / (1 - change / previous) if change < previous else np.inf
        if change <= rounding(len(matrix)):
            error = change
        if error <= stopping.tol:
            return Outcome(matrix, Status.CONVERGED, sweeps, error)
        previous = change
    return Outcome(matrix, Status.STALLED, sweeps, np.inf)


def polished(matrix: FloatArray, problem: Problem, floor: float) -> FloatArray:
    """Return a valid matrix with better blanks, which stay within their bounds and the floor."""
    matrix = matrix.copy()
    for _ in range(_POLISHING_SWEEPS):
        _sweep(matrix, problem, -floor, bounded=True)
    return problem.clip(matrix)


def _sweep(matrix: FloatArray, problem: Problem, shift: float, bounded: bool) -> float:
    """Raise ``det(matrix + shift·I)`` in place, and return the largest change."""
    blank, largest = problem.blank, 0.0
    np.fill_diagonal(matrix, 1 + shift)
    for row in np.flatnonzero(blank.any(axis=1)):
        cols, known = np.flatnonzero(blank[row]), np.flatnonzero(~blank[row])
        known = known[known != row]
        current = matrix[row, cols]
        step = -current
        if known.size:
            rows = matrix[known]
            _, slopes, singular = dposv(rows[:, known].T, matrix[row, known], overwrite_a=True)
            if singular:
                largest = np.inf
                continue
            step += (slopes @ rows)[cols]
        if bounded:
            room = np.where(step > 0, problem.upper[row, cols], problem.lower[row, cols]) - current
            step *= np.divide(room, step, out=np.ones_like(step), where=step != 0).min(initial=1.0)
        matrix[row, cols] = matrix[cols, row] = current + step
        largest = max(largest, np.abs(step).max())
    np.fill_diagonal(matrix, 1.0)
    return float(largest)
