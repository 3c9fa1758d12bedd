"""Choosing a solver for a problem, and making sure that what it returns is valid."""

from dataclasses import dataclass, replace

import numpy as np

from factorcorr.core.info import Status
from factorcorr.core.memory import check_dense
from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.blanks import fill_blanks
from factorcorr.solvers.nearest.cone import Face
from factorcorr.solvers.nearest.degeneracy import Pegs, face_of, tight_blocks
from factorcorr.solvers.nearest.dual_newton import dual_newton
from factorcorr.solvers.nearest.multipliers import Goal, method_of_multipliers
from factorcorr.solvers.nearest.problem import (
    SLACK,
    Outcome,
    Problem,
    Stopping,
    clears,
    infeasible,
    rounding,
)
from factorcorr.solvers.nearest.regression_fill import polished

#: A fixed block whose least eigenvalue is this close to the floor leaves no room.
_NO_ROOM = 3e-8
#: The search for any valid matrix has its own budget: no result can be returned without one.
_SEARCH = Stopping(tol=np.inf, max_iter=200)
#: The method of multipliers holds about this many matrices at a time.
_WORKING_MATRICES = 45


@dataclass(frozen=True, eq=False)
class _Attempt:
    """Aim at the floor `aim`, on a face if there is one, and be content with `accept`."""

    aim: float
    accept: float
    face: Face | None = None


def least_change(problem: Problem, stopping: Stopping, fill: bool = True) -> Outcome:
    """Solve a problem and, if `fill`, give its weightless entries the largest determinant.

    Unless the status is ``INFEASIBLE``, the matrix is valid, however the solver ended.
    """
    if (crossed := np.argwhere(problem.lower > problem.upper)).size:
        return infeasible(problem, crossed[0])
    if pegs := Pegs.of(problem):
        return _with_pegs(problem, pegs, stopping, fill)
    fill = fill and bool(problem.blank.any())
    clipped = problem.clip(problem.target)
    if not fill and is_valid(clipped, problem.floor):
        return Outcome(clipped)
    if (importance := _importance(problem)) is not None:
        return dual_newton(problem.target, importance, problem.floor, stopping)
    return _constrained(problem, stopping, fill)


def is_valid(matrix: FloatArray, floor: float) -> bool:
    """Tell whether no eigenvalue is below `floor`, rounding aside."""
    return clears(matrix, floor - rounding(len(matrix)))


def _with_pegs(problem: Problem, pegs: Pegs, stopping: Stopping, fill: bool) -> Outcome:
    if problem.hard_floor > 0:
        return infeasible(problem, np.flatnonzero(pegs.groups == np.bincount(pegs.groups).argmax()))
    outcome = least_change(pegs.merge(problem), stopping, fill)
    if outcome.status is Status.INFEASIBLE:
        return replace(outcome, blame=outcome.blame[pegs.groups])
    return replace(outcome, matrix=problem.clip(pegs.expand(outcome.matrix)))


def _importance(problem: Problem) -> FloatArray | None:
    """Return w, if the weights are wᵢ·wⱼ and no entry off the diagonal is constrained."""
    size, weights = len(problem.target), problem.weights
    if problem.limited.any():
        return None
    diagonal = np.eye(size, dtype=bool)
    least = weights.min(where=~diagonal, initial=np.inf)
    if least == 0:
        return None
    if least == weights.max(where=~diagonal, initial=0.0):
        return np.ones(size)
    importance = weights[0].copy()
    importance[0] = weights[0, 1] * weights[0, 2] / weights[1, 2]
    products = np.outer(importance, importance / importance[0])
    return importance if (np.isclose(products, weights, 1e-12, 0.0) | diagonal).all() else None


def _constrained(problem: Problem, stopping: Stopping, fill: bool) -> Outcome:
    """Try the floor as given and then, if it may still be met, with a hair's breadth to spare."""
    size, floor, hard_floor = len(problem.target), problem.floor, problem.hard_floor
    check_dense((_WORKING_MATRICES, size, size), "The working storage of a constrained repair")
    margin = min(stopping.tol / 10, 1e-5, (1 - floor) / 2)
    attempts = [
        _Attempt(floor + margin, floor + min(rounding(size), margin / 2)),
        _Attempt(hard_floor - SLACK / 2, hard_floor - SLACK),
    ]
    if blocks := tight_blocks(problem.lower, ~problem.free, floor + _NO_ROOM):
        tightest = min(blocks, key=lambda block: block.values[0])
        if tightest.values[0] < hard_floor - SLACK / 2:
            return infeasible(problem, tightest.variables)
        accept = min(floor, tightest.values[0] - SLACK)
        attempts.insert(0, _Attempt(floor + margin, accept, face_of(blocks)))
    if not problem.free.any():
        return Outcome(problem.lower)
    for attempt in attempts:
        outcome = _attempt(replace(problem, floor=attempt.aim), attempt, stopping, fill)
        refuted = attempt.face is None and outcome.ceiling < hard_floor - SLACK
        if outcome.status is not Status.INFEASIBLE or refuted:
            break
    return outcome


def _attempt(problem: Problem, attempt: _Attempt, stopping: Stopping, fill: bool) -> Outcome:
    accept, face = attempt.accept, attempt.face
    if fill:
        outcome = fill_blanks(problem, stopping, accept, face)
    else:
        mixed = problem.blank.any() and problem.weights[problem.free].any()
        goal = Goal.CENTRED_DISTANCE if mixed else Goal.DISTANCE
        outcome = method_of_multipliers(problem, stopping, accept, face=face, goal=goal)
    if outcome.status in (Status.CONVERGED, Status.INFEASIBLE):
        return outcome
    matrix = outcome.matrix
    if not clears(matrix, accept):
        anchor = _any_valid_matrix(problem, attempt, matrix)
        if anchor.status is not Status.CONVERGED:
            return replace(anchor, status=Status.INFEASIBLE)
        matrix = problem.clip(_shrunk(matrix, anchor.matrix, accept))
    if fill and clears(better := polished(matrix, problem, accept), accept):
        matrix = better
    return replace(outcome, matrix=matrix)


def _any_valid_matrix(problem: Problem, attempt: _Attempt, start: FloatArray) -> Outcome:
    """Find a valid matrix near `start`, aiming well above the floor while there is room."""
    costless = replace(problem, weights=np.zeros_like(start))
    for room in 1e-2, 1e-4, 1e-6, 0.0:
        raised = replace(costless, floor=attempt.aim + room * (1 - attempt.aim))
        outcome = method_of_multipliers(
            raised, _SEARCH, attempt.accept, start=start, face=attempt.face
        )
        if outcome.status is Status.CONVERGED:
            break
    return outcome


def _shrunk(matrix: FloatArray, anchor: FloatArray, floor: float) -> FloatArray:
    """Move `matrix` towards a valid `anchor`, about as little as makes it valid too."""
    best = anchor
    for share in 0.5 ** np.arange(1, 50):
        if not clears(blend := matrix + share * (anchor - matrix), floor):
            break
        best = blend
    return best
