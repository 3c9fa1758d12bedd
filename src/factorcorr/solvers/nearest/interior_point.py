"""A primal-dual interior-point method for one end of an entry's range.

The matrix X moves only at its blanks, and its multiplier Z only at the known entries. Both stay
positive definite, so ``<X, Z>`` bounds how far the entry still is from the end.
"""

import numpy as np
import scipy.linalg

from factorcorr.core.info import Status
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.solvers.nearest.problem import Outcome, Pairs, Stopping

#: The most unknowns for which a dense Newton equation is worth factorising.
MOST_UNKNOWNS = 4000
#: The share of the way to the cone's edge that a step may go.
_DARING = 0.95
_MOST_STEPS = 50


def unknowns(blank: BoolArray) -> Pairs:
    """Return the blank or the known entries of one triangle, whichever are fewer."""
    rows, cols = np.nonzero(min(np.triu(blank), np.triu(~blank), key=np.sum))
    return rows, cols


def interior_point(centre: FloatArray, blank: BoolArray, sign: int, stopping: Stopping) -> Outcome:
    """Maximise ``sign * X[0, 1]``, starting from the filling with the largest determinant."""
    matrix = centre
    multiplier = np.where(blank, 0.0, 2 * np.linalg.eigvalsh(centre)[-1] * np.linalg.inv(centre))
    multiplier = (multiplier + multiplier.T) / 2
    multiplier[0, 1] = multiplier[1, 0] = -sign / 2
    pairs = unknowns(blank)
    on_blanks = blank[pairs][0]
    gap, steps = np.inf, 0
    while gap > stopping.tol:
        if steps == min(stopping.max_iter, _MOST_STEPS):
            return Outcome(matrix, Status.ITERATION_LIMIT, steps, gap)
        try:
            if on_blanks:
                matrix, multiplier = _step(matrix, multiplier, pairs)
            else:
                multiplier, matrix = _step(multiplier, matrix, pairs)
        except np.linalg.LinAlgError:
            return Outcome(matrix, Status.STALLED, steps, gap)
        gap, steps = float(np.vdot(matrix, multiplier)), steps + 1
        stopping.callback(gap)
    return Outcome(matrix, Status.CONVERGED, steps, gap)


def _step(inside: FloatArray, outside: FloatArray, pairs: Pairs) -> tuple[FloatArray, FloatArray]:
    """Take Mehrotra's two-stage step, moving one matrix only at `pairs` and the other elsewhere."""
    rows, cols = pairs
    whiteners = [np.linalg.inv(np.linalg.cholesky(matrix)) for matrix in (inside, outside)]
    inverse = whiteners[0].T @ whiteners[0]
    newton = np.zeros((len(rows), len(rows)))
    for first, second in pairs, pairs[::-1]:
        left, right = outside[first], inverse[second]
        newton += left.take(rows, axis=1) * right.take(cols, axis=1)
        newton += left.take(cols, axis=1) * right.take(rows, axis=1)
    factor = scipy.linalg.cho_factor(newton.T, overwrite_a=True, check_finite=False)

    def moves(wanted: FloatArray) -> tuple[FloatArray, FloatArray]:
        half = np.zeros_like(inside)
        half[pairs] = scipy.linalg.cho_solve(factor, (wanted + wanted.T)[pairs], check_finite=False)
        move = half + half.T
        rest = wanted - outside @ move @ inverse
        rest[rows, cols] = rest[cols, rows] = 0.0
        return move, (rest + rest.T) / 2

    def moved(changes: tuple[FloatArray, FloatArray]) -> tuple[FloatArray, FloatArray]:
        first, second = (
            matrix
            + change * _DARING / max(-np.linalg.eigvalsh(white @ change @ white.T)[0], _DARING)
            for matrix, change, white in zip((inside, outside), changes, whiteners, strict=True)
        )
        return first, second

    gap = np.vdot(inside, outside)
    guess = moves(-outside)
    aim = (np.vdot(*moved(guess)) / gap) ** 2 * gap / len(inside)
    return moved(moves(aim * inverse - outside - guess[1] @ guess[0] @ inverse))
