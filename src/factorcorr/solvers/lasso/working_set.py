"""The outer loop: choose a working set, solve on it, and check every other column."""

from typing import NamedTuple

import numpy as np

from factorcorr.core.info import Status
from factorcorr.core.progress import ignore
from factorcorr.core.types import Callback, FloatArray, IntArray
from factorcorr.solvers.lasso.descent import descend
from factorcorr.solvers.lasso.design import Design, Pull
from factorcorr.solvers.lasso.optimality import Thresholds, optimality, penalty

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
    while not error <= tol:
        if iterations == max_iter or setbacks == _MOST_SETBACKS:
            status = Status.ITERATION_LIMIT if iterations == max_iter else Status.STALLED
            break
        # More columns may tie at their thresholds than there is room for, so room must grow.
        room = int(_LEAST_ROOM + _GROWTH * np.count_nonzero(coef)) * 4**setbacks
        members, left_out = _working_set(coef, pull, thresholds, room)
        # Following the path down keeps the support small, where a leap would overshoot it.
        boost = max(1.0, min(_CONTINUATION * left_out, ceiling))
        ceiling = boost / 2
        prices = Thresholds(*(boost * side[members] for side in thresholds))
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
    """Return the support and the likeliest entrants, and the largest pressure left out.

    A column's pressure is its pull as a multiple of its threshold.
    """
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        pressure = np.fmax(
            (pull.slack + pull.values) / thresholds.upper,
            (pull.slack - pull.values) / thresholds.lower,
        )
    support = np.flatnonzero(coef)
    pressure[support] = 0.0
    entrants = np.flatnonzero(pressure > _NEAR)
    left_out = 0.0
    if len(entrants) > room:
        # Unpenalised columns tie at infinite pressure, and their pull tells them apart.
        ranks = np.minimum(pressure[entrants], 1e100 * np.abs(pull.values[entrants]) + 1e50)
        entrants = entrants[np.argpartition(-ranks, room)]
        entrants, left_out = entrants[:room], min(float(pressure[entrants[room]]), 1e15)
    return np.sort(np.concatenate([support, entrants])), left_out
