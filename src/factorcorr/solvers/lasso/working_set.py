"""The outer loop: choose a working set, solve on it, and check every other column."""

from typing import NamedTuple

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.info import Status
from factorcorr.core.progress import ignore
from factorcorr.core.types import Callback, FloatArray, IntArray
from factorcorr.solvers.lasso.descent import descend
from factorcorr.solvers.lasso.design import Design, Pull
from factorcorr.solvers.lasso.optimality import ROUNDING, Thresholds, optimality, penalty

#: A working set takes in this many columns, and this share of the number that are nonzero.
_LEAST_ROOM, _GROWTH = 100, 0.3
#: Columns whose pull is past this share of their threshold may enter.
_NEAR = 0.97
#: Far from the solution, thresholds are raised to this share of the strongest pull left out.
_CONTINUATION = 0.3
#: The accuracy for a working set that is known to lack columns.
_ROUGH = 0.1
_MOST_SETBACKS = 10


class Solution(NamedTuple):
    """A point with the evidence for it. It can start the next solve on the same design."""

    coef: FloatArray
    pull: Pull
    status: Status = Status.CONVERGED
    iterations: int = 0
    optimality: float = 0.0
    objective: float = 0.0


def origin(design: Design) -> Solution:
    """Return the point where every coefficient is zero."""
    zeros = np.zeros(len(design.correlations))
    return Solution(zeros, Pull(design.correlations, zeros, float(design.target @ design.target)))


def solve(
    design: Design,
    thresholds: Thresholds,
    start: Solution,
    tol: float,
    max_iter: int,
    callback: Callback = ignore,
) -> Solution:
    """Solve from `start`, whose nonzero coefficients must have finite thresholds."""
    coef, pull, ceiling = start.coef, start.pull, np.inf
    error, objective = _grade(coef, pull, thresholds)
    status, iterations, setbacks = Status.CONVERGED, 0, 0
    members: IntArray = np.empty(0, np.intp)
    while not error <= tol:
        if iterations == max_iter or setbacks == _MOST_SETBACKS:
            status = Status.ITERATION_LIMIT if iterations == max_iter else Status.STALLED
            break
        # More columns may tie at their thresholds than there is room for, so room must grow.
        room = int(_LEAST_ROOM + _GROWTH * np.count_nonzero(coef)) * 4**setbacks
        chosen, left_out = _working_set(coef, pull, thresholds, room)
        # After a setback no column leaves, so the sets cannot go round in a circle.
        members = np.union1d(members, chosen) if setbacks else chosen
        # Following the path down keeps the support small, where a leap would overshoot it.
        boost = max(1.0, min(_CONTINUATION * left_out, ceiling))
        ceiling = boost / 2
        prices = Thresholds(boost * thresholds.lower[members], boost * thresholds.upper[members])
        block, block_pull = design.block(members, coef, pull)
        target = max(tol, min(_ROUGH, error / 3)) if left_out > 1 else tol / 2
        values = descend(block, coef[members], block_pull, pull.squared_error, prices, target)
        coef = np.zeros_like(coef)
        coef[members] = values
        pull = design.pull(coef, members)
        iterations += 1
        last_error, last_objective = error, objective
        error, objective = _grade(coef, pull, thresholds)
        setbacks += (
            boost == 1 and error > 0.9 * last_error and objective > last_objective * (1 - tol)
        )
        callback(error)
    return Solution(coef, pull, status, iterations, error, objective)


def _grade(coef: FloatArray, pull: Pull, thresholds: Thresholds) -> tuple[float, float]:
    """Return the optimality error and the objective."""
    objective = pull.squared_error / 2 + penalty(coef, *thresholds)
    return optimality(coef, *pull, *thresholds), objective


def _working_set(
    coef: FloatArray, pull: Pull, thresholds: Thresholds, room: int
) -> tuple[IntArray, float]:
    """Return the support and the likeliest entrants, and the largest pressure left out."""
    candidates, pressures = _candidates(coef, pull.values, pull.slack, *thresholds)
    size = room + int(np.count_nonzero(pressures == np.inf))
    if len(candidates) <= size:
        return candidates, 0.0
    order = np.argpartition(-pressures, size)
    return np.sort(candidates[order[:size]]), float(pressures[order[size]])


@kernel
def _candidates(
    coef: FloatArray, pull: FloatArray, slack: FloatArray, lower: FloatArray, upper: FloatArray
) -> tuple[IntArray, FloatArray]:
    """Return the columns that are in or near the support, and the pressure on each.

    That is its pull as a multiple of its threshold, or infinity in the support.
    """
    columns, pressures, count = np.empty(len(coef), np.intp), np.empty(len(coef)), 0
    for j in range(len(coef)):
        up, down = slack[j] + pull[j], slack[j] - pull[j]
        if coef[j] != 0 or up > _NEAR * upper[j] or down > _NEAR * lower[j]:
            # The floor ranks unpenalised columns by their pull.
            pressure = max(up / (upper[j] + ROUNDING), down / (lower[j] + ROUNDING))
            columns[count], pressures[count] = j, np.inf if coef[j] != 0 else pressure
            count += 1
    return columns[:count], pressures[:count]
