"""Filling the entries that carry no weight, by the largest determinant."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg

from factorcorr.core.info import Status
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.solvers.nearest.cone import Face
from factorcorr.solvers.nearest.degeneracy import tight_blocks
from factorcorr.solvers.nearest.multipliers import Goal, method_of_multipliers
from factorcorr.solvers.nearest.problem import Outcome, Problem, Stopping, clears
from factorcorr.solvers.nearest.regression_fill import unbounded_fill

#: Eigenvalues this close to the floor count as on it.
_ON_FLOOR = 1e-5
#: Null vectors are known to about this, and so is a filling that depends on them.
_NULL_ERROR = 1e-5
#: A repair that needs a larger penalty is degenerate, and is better made behind a barrier.
_QUICK_PENALTY = 15.0
#: Known entries that need a larger penalty to be held leave no room, and have to move.
_HOLDING_PENALTY = 1e9


def fill_blanks(problem: Problem, stopping: Stopping, accept: float, face: Face | None) -> Outcome:
    """Find the least change to the weighted entries, and then the best blanks for those."""
    blank = problem.blank
    run = _Stages(stopping)
    wanted = problem.clip(problem.target)
    if not tight_blocks(wanted, ~blank, problem.floor):
        kept = unbounded_fill(problem, stopping)
        run.used = kept.iterations
        within = np.array_equal(problem.clip(kept.matrix), kept.matrix)
        if kept.status is Status.CONVERGED and within and clears(kept.matrix, accept):
            return kept
        held = _holding(problem, wanted, blank)
        kept = run.solve(held, accept, goal=Goal.DETERMINANT, largest_penalty=_HOLDING_PENALTY)
        if clears(kept.matrix, accept) and kept.status is not Status.INFEASIBLE:
            return kept

    # The weighted entries have to move, and every valid filling of them will be on the floor in
    # some directions. Those are the null vectors of the repair, unless its blanks added others.
    repair = run.solve(problem, accept, face=face, largest_penalty=_QUICK_PENALTY)
    if repair.status in (Status.INFEASIBLE, Status.ITERATION_LIMIT):
        return repair
    null = _null_vectors(problem, repair)
    forced = _forced(repair, null)
    if repair.status is Status.CONVERGED and not _unsettled(blank, forced).any():
        return repair
    if repair.status is Status.STALLED or forced.shape != null.shape:
        repair = run.solve(problem, accept, face=face, goal=Goal.CENTRED_DISTANCE)
        if repair.status is not Status.CONVERGED:
            return repair
    filled = _fill_on_face(problem, repair, blank, run)
    if not clears(filled.matrix, accept):
        # The filling barely misses the floor, so this barely moves it.
        repair = run.solve(
            problem, accept, face=face, start=filled.matrix, multiplier=repair.multiplier
        )
        filled = replace(filled, matrix=repair.matrix)
    if filled.optimality > max(stopping.tol, _NULL_ERROR):
        status = Status.STALLED if run.left else Status.ITERATION_LIMIT
        return replace(filled, status=status, iterations=run.used)
    return replace(repair, matrix=filled.matrix, iterations=run.used)


class _Stages:
    """Runs of the solver that share one budget of iterations."""

    def __init__(self, stopping: Stopping) -> None:
        self._stopping, self.used = stopping, 0

    @property
    def left(self) -> int:
        return self._stopping.max_iter - self.used

    def solve(self, problem: Problem, accept: float, **options: Any) -> Outcome:
        stopping = replace(self._stopping, max_iter=self.left)
        outcome = method_of_multipliers(problem, stopping, accept, **options)
        self.used += outcome.iterations
        return replace(outcome, iterations=self.used)


def _fill_on_face(problem: Problem, repair: Outcome, blank: BoolArray, run: _Stages) -> Outcome:
    """Maximise the determinant in the directions that the repair leaves free."""
    matrix, null = repair.matrix, _null_vectors(problem, repair)
    loose = _unsettled(blank, null)
    if not loose.any():
        return repair
    rest = np.eye(len(null)) - null @ null.T
    return run.solve(
        _holding(problem, matrix, loose),
        -np.inf,
        start=matrix,
        face=Face(null, matrix - rest @ matrix @ rest) if null.size else None,
        goal=Goal.DETERMINANT,
        noise=_NULL_ERROR,
    )


def _holding(problem: Problem, matrix: FloatArray, loose: BoolArray) -> Problem:
    """Return the problem with all but the `loose` entries fixed as in `matrix`."""
    lower, upper = (np.where(loose, bound, matrix) for bound in (problem.lower, problem.upper))
    return replace(problem, lower=lower, upper=upper)


def _null_vectors(problem: Problem, repair: Outcome) -> FloatArray:
    values, vectors = np.linalg.eigh(repair.matrix)
    return vectors[:, values <= problem.floor + _ON_FLOOR]


def _forced(repair: Outcome, null: FloatArray) -> FloatArray:
    """Return the null vectors that the multiplier presses on, which every solution shares."""
    pressures, mixes = np.linalg.eigh(null.T @ repair.multiplier @ null)
    return null @ mixes[:, pressures > 100 * repair.optimality + 1e-9]


def _unsettled(blank: BoolArray, null: FloatArray) -> BoolArray:
    """Drop the blanks that ``X @ null`` determines, one row at a time."""
    loose = blank.copy()
    pending = np.asarray(loose.any(axis=1) & (null.size > 0))
    while pending.any():
        row = pending.argmax()
        cols = np.flatnonzero(loose[row])
        directions, strengths, _ = scipy.linalg.svd(null[cols], full_matrices=False)
        seen = np.square(directions[:, strengths > 100 * _NULL_ERROR]).sum(axis=1)
        settled = cols[seen > 1 - _NULL_ERROR**2]
        loose[row, settled] = loose[settled, row] = False
        pending[row], pending[settled] = False, loose[settled].any(axis=1)
    return loose
