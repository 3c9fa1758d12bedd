"""Douglas and Rachford's splitting, which alternates between the cone and the bounds.

Its steps are cheap and often finish the job, but it crawls on a badly conditioned problem.
"""

from dataclasses import replace

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.anderson import Anderson
from factorcorr.solvers.nearest.lagrangian import Lagrangian
from factorcorr.solvers.nearest.problem import Stopping, clears, rounding

_MEMORY = 8
_RELAXATION = 1.6
#: For each round, the steps within which it must gain a digit. Each has a larger penalty.
_PATIENCE = (14, 14, 36)
_GROWTH = 3.5
#: Below this size Newton steps cost little more than these, so one round is enough.
_LARGE = 40


def alternate(
    function: Lagrangian, entries: FloatArray, stopping: Stopping, accept: float
) -> tuple[FloatArray, int]:
    """Return better entries and the steps taken, and leave the multipliers in `function`."""
    persist = len(function.cone.scale) >= _LARGE and not function.cone.barrier
    steps = 0
    for patience in _PATIENCE if persist else _PATIENCE[:1]:
        if steps == stopping.max_iter:
            break
        if steps:
            function.grow(_GROWTH)
        left = replace(stopping, max_iter=stopping.max_iter - steps)
        entries, taken, done = _round(function, entries, left, accept, patience)
        steps += taken
        if done:
            break
    return entries, steps


def _round(
    function: Lagrangian, entries: FloatArray, stopping: Stopping, accept: float, patience: int
) -> tuple[FloatArray, int, bool]:
    cone, weights, penalty = function.cone, function.weights, function.penalty
    coupling = penalty * function.outer
    curvature = weights + coupling * function.outer
    viewed = cone.view(function.matrix(entries))
    state: FloatArray = viewed + function.cone_shift
    accelerated, errors = Anderson(state.size, _MEMORY), list[float]()
    while True:
        excess = cone.split(state, penalty).excess
        kept = state - excess
        pull = coupling * (kept - excess - viewed)[function.pairs]
        wanted = entries + (pull - weights * (entries - function.target)) / curvature
        entries = np.clip(wanted, function.lower, function.upper)
        matrix = function.matrix(entries)
        viewed = cone.view(matrix)
        move = viewed - kept
        error = function.size((move / cone.outer).ravel())
        errors.append(error)
        stopping.callback(error)
        # The gradient that this leaves is about the penalty times the error.
        converged = error * max(penalty, 3.0) <= stopping.tol and clears(matrix, accept)
        done = converged or error <= rounding(len(matrix))
        crawling = len(errors) > patience and 10 * error > errors[-1 - patience]
        if done or crawling or len(errors) == stopping.max_iter:
            break
        state = accelerated(state, _RELAXATION * move)
    function.cone_shift = excess
    function.bound_shift = (wanted - entries) * curvature / (penalty * function.stiffness)
    return entries, len(errors), done
