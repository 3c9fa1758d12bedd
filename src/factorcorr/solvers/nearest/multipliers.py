"""The method of multipliers: alternating steps while they pay, and then Newton steps."""

from dataclasses import replace
from enum import Enum, auto

import numpy as np

from factorcorr.core.info import Status
from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.cone import Face
from factorcorr.solvers.nearest.descent import line_search
from factorcorr.solvers.nearest.lagrangian import Evaluation, Lagrangian
from factorcorr.solvers.nearest.problem import Outcome, Problem, Stopping, clears, rounding
from factorcorr.solvers.nearest.splitting import alternate

_GROWTH = 4.0
_FIRST_BARRIER = 1e-2
#: The penalty grows unless an update of the multipliers shrinks the violation by this factor.
_WANTED_RATE = 0.1
_MOST_INNER_STEPS = 30
#: Updates of the multipliers without progress after which the solver gives up.
_PATIENCE = 20


class Goal(Enum):
    """What to optimise."""

    DISTANCE = auto()
    #: The distance, behind a barrier that fades. It keeps weightless entries off the cone's edge.
    CENTRED_DISTANCE = auto()
    #: The determinant, in a problem whose free entries are all weightless.
    DETERMINANT = auto()


def method_of_multipliers(
    problem: Problem,
    stopping: Stopping,
    accept: float,
    *,
    start: FloatArray | None = None,
    multiplier: FloatArray | None = None,
    face: Face | None = None,
    goal: Goal = Goal.DISTANCE,
    largest_penalty: float = 1e12,
    noise: float = 0.0,
) -> Outcome:
    """Solve `problem`, from a `start` and a `multiplier` if there are any.

    The solver stalls if it needs more than the `largest_penalty`, or once its error is within
    the `noise` in the problem and has stopped falling.

    The matrix returned is always within the bounds. The status is ``CONVERGED`` only if its
    eigenvalues also exceed `accept`, which should lie a little below the problem's floor.
    """
    fading = goal is Goal.CENTRED_DISTANCE
    if goal is Goal.DETERMINANT:
        function = Lagrangian(problem, face, barrier=1.0, lift=problem.floor)
    else:
        function = Lagrangian(problem, face, barrier=_FIRST_BARRIER * fading, lift=0.0)
    if multiplier is not None:
        function.cone_shift = -multiplier / (function.penalty * function.cone.outer)
    entries = problem.clip(problem.target if start is None else start)[function.pairs]
    rough = replace(stopping, tol=max(stopping.tol, _FIRST_BARRIER * fading))
    entries, steps = alternate(function, entries, rough, accept)
    point = function.evaluate(entries)
    # Weightless entries may drift without harm, unless they are all that there is.
    counted = function.weights > 0 if function.weights.any() else slice(None)
    # The lengths of the Newton steps since the multipliers last moved.
    lengths: list[float] = []
    previous, best, idle = np.inf, np.inf, 0
    while True:
        violation, slope = function.residuals(point, scaled=False)
        # Under a large penalty the gradient overstates the error, and the steps measure it.
        settled = max(lengths[-2:]) if len(lengths) > 1 else np.inf
        bias = function.bias(point) if fading else 0.0
        error = max(violation, min(slope, settled), bias)
        if error <= stopping.tol and clears(function.within_bounds(point), accept):
            return _outcome(function, point, Status.CONVERGED, steps, error)
        if function.ceiling(point) < problem.floor - rounding(len(problem.target)):
            return _outcome(function, point, Status.INFEASIBLE, steps, error)
        if steps >= stopping.max_iter:
            return _outcome(function, point, Status.ITERATION_LIMIT, steps, error)
        if idle >= _PATIENCE or function.exhausted:
            return _outcome(function, point, Status.STALLED, steps, error)

        scaled_violation, scaled_slope = function.residuals(point, scaled=True)
        solved = scaled_slope <= max(scaled_violation, 0.1 * bias) or settled <= 0.1 * violation
        if not solved and len(lengths) < _MOST_INNER_STEPS:
            direction, accurate = function.direction(point)
            lengths.append(function.size(direction[counted]) if accurate else np.inf)
            steps += 1
            stopping.callback(error)
            if (moved := line_search(function.evaluate, point, direction)) is not None:
                point = moved
                continue
        slow = solved and scaled_violation > _WANTED_RATE * previous
        stuck = solved and error <= noise and scaled_violation > 0.9 * previous
        if stuck or (slow and function.penalty >= largest_penalty):
            return _outcome(function, point, Status.STALLED, steps, error)
        function.update(point)
        if slow and violation > 0.3 * bias:
            function.grow(_GROWTH)
        if fading and violation <= 3 * bias:
            function.cone.barrier /= 10
        idle = 0 if error < 0.9 * best else idle + 1
        previous, best, lengths = scaled_violation, min(best, error), []
        point = function.evaluate(point.position)


def _outcome(
    function: Lagrangian, point: Evaluation, status: Status, steps: int, error: float
) -> Outcome:
    matrix, multiplier = function.within_bounds(point), function.multiplier(point)
    ceiling = function.ceiling(point)
    return Outcome(matrix, status, steps, error, ceiling, multiplier, multiplier.diagonal())
