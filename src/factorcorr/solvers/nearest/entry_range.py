"""The values that one entry can take while the fixed entries stay."""

from dataclasses import replace

import numpy as np

from factorcorr.core.info import Status
from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.solvers.nearest.interior_point import MOST_UNKNOWNS, interior_point, unknowns
from factorcorr.solvers.nearest.least_change import least_change
from factorcorr.solvers.nearest.problem import Outcome, Problem, Stopping, rounding
from factorcorr.solvers.nearest.regression_fill import unbounded_fill

_ROUGH = Stopping(tol=1e-4, max_iter=100)
#: Where rounding stops the interior-point method at this gap, no other method does better.
_CLOSE = 1e-6


def entry_range(problem: Problem, row: int, col: int, stopping: Stopping) -> list[Outcome]:
    """Return the outcomes at each end of the range, as 2 × 2 matrices of the pair.

    The problem must be feasible, with a floor of zero and no bounds but its fixed entries.
    """
    part = problem.constraints_on(_relevant(~problem.free, row, col))
    if np.count_nonzero(part.free) == 2:
        return [Outcome(np.array([[1, end], [end, 1]])) for end in _only_blank(part.lower)]
    centre = _centre(part)
    ends = (_end(part, centre, sign, stopping) for sign in (-1, 1))
    return [replace(end, matrix=end.matrix[:2, :2]) for end in ends]


def _centre(problem: Problem) -> FloatArray | None:
    """Return a start for the interior-point method, if the problem suits that method."""
    if len(unknowns(problem.free)[0]) > MOST_UNKNOWNS:
        return None
    filling = unbounded_fill(problem, _ROUGH)
    return filling.matrix if filling.status is Status.CONVERGED else None


def _end(problem: Problem, centre: FloatArray | None, sign: int, stopping: Stopping) -> Outcome:
    if centre is not None:
        outcome = interior_point(centre, problem.free, sign, stopping)
        if outcome.status is not Status.STALLED or outcome.optimality <= _CLOSE:
            return outcome
    # The value nearest to a target beyond ±1 is the end of the range.
    pair = np.zeros_like(problem.target)
    pair[0, 1] = pair[1, 0] = 1.0
    pulled = replace(problem, target=2 * sign * pair, weights=pair)
    return least_change(pulled, stopping, fill=False)


def _relevant(known: BoolArray, row: int, col: int) -> IntArray:
    """Return the pair, and then the variables that can narrow its range.

    A variable whose neighbours all know each other can be attached to any valid filling of the
    rest, so it has no say.
    """
    kept = np.ones(len(known), bool)
    pending = kept.copy()
    while True:
        pending[[row, col]] = False
        if not pending.any():
            break
        variable = pending.argmax()
        neighbours = np.flatnonzero(known[variable] & kept)
        if all(known[neighbour, neighbours].all() for neighbour in neighbours):
            kept[variable], pending[neighbours] = False, True
        pending[variable] = False
    kept[[row, col]] = False
    return np.concatenate([[row, col], np.flatnonzero(kept)])


def _only_blank(matrix: FloatArray) -> FloatArray:
    """Return the range of entry (0, 1): that at which the partial correlation is within ±1."""
    values, vectors = np.linalg.eigh(matrix[2:, 2:])
    present = values > rounding(len(matrix))
    first, second = matrix[:2, 2:] @ vectors[:, present] / np.sqrt(values[present])
    unexplained = max(1 - first @ first, 0.0) * max(1 - second @ second, 0.0)
    return np.clip(first @ second + np.sqrt(unexplained) * np.array([-1.0, 1.0]), -1.0, 1.0)
