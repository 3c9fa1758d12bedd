"""Filling the entries that carry no weight, by the largest determinant."""

from dataclasses import replace
from typing import Any

import numpy as np
import scipy.linalg

from factorcorr.core.info import Status
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.solvers.nearest.cone import Face
from factorcorr.solvers.nearest.degeneracy import span, tight_blocks
from factorcorr.solvers.nearest.multipliers import method_of_multipliers
from factorcorr.solvers.nearest.problem import Outcome, Problem, Stopping, clears

#: A null vector is used if its estimated error is below this.
_TRUSTED = 1e-5
#: A blank counts as settled if the null vectors leave it less than this share of a direction.
_SETTLED = 1e-6


def fill_blanks(problem: Problem, stopping: Stopping, accept: float, face: Face | None) -> Outcome:
    """Find the least change to the weighted entries, and then the best blanks for those.

    The first stage settles the weighted entries but leaves the blanks anywhere valid. If it had
    to move anything, every valid filling is singular in certain directions, and the second
    stage maximises the determinant in the others.
    """
    blank = problem.free & (problem.weights == 0)
    run = _Stages(stopping)
    # The null vectors come from the multiplier, which must therefore be accurate.
    first = run.solve(problem, accept, tol=stopping.tol / 100, face=face)
    if first.status is Status.INFEASIBLE or first.optimality > stopping.tol:
        return first
    repaired, wanted = first.matrix, problem.clip(problem.target)
    if np.abs(repaired - wanted).max(where=~blank, initial=0.0) <= 100 * stopping.tol:
        held = _holding(problem, wanted, blank)
        kept = run.solve(held, accept, start=repaired, face=face, log_det=True)
        if kept.status is Status.CONVERGED:
            return kept

    null = _null_vectors(problem, first, blank, face, accept + 1e-6)
    loose = _unsettled(blank, null)
    if not loose.any():
        return run.stamp(first)
    rest = np.eye(len(null)) - null @ null.T
    through_repair = Face(null, repaired - rest @ repaired @ rest) if null.size else None
    held = _holding(problem, repaired, loose)
    filled = run.solve(held, -np.inf, start=repaired, face=through_repair, log_det=True)
    if filled.status is Status.INFEASIBLE:
        return run.stamp(replace(first, status=Status.STALLED, optimality=filled.optimality))
    if clears(filled.matrix, accept):
        return filled
    # The filling misses the floor by about the tolerance, so this last stage barely moves it.
    last = run.solve(problem, accept, start=filled.matrix, face=face, multiplier=first.multiplier)
    status = filled.status if last.status is Status.CONVERGED else last.status
    return replace(last, status=status, optimality=max(last.optimality, filled.optimality))


class _Stages:
    """Runs of the solver that share one budget of iterations."""

    def __init__(self, stopping: Stopping) -> None:
        self._stopping, self._used = stopping, 0

    def solve(
        self, problem: Problem, accept: float, tol: float = np.inf, **options: Any
    ) -> Outcome:
        left = self._stopping.max_iter - self._used
        stopping = replace(self._stopping, tol=min(tol, self._stopping.tol), max_iter=left)
        outcome = method_of_multipliers(problem, stopping, accept, **options)
        self._used += outcome.iterations
        return self.stamp(outcome)

    def stamp(self, outcome: Outcome) -> Outcome:
        return replace(outcome, iterations=self._used)


def _holding(problem: Problem, matrix: FloatArray, loose: BoolArray) -> Problem:
    """Return the problem with all but the `loose` entries fixed as in `matrix`."""
    lower, upper = (np.where(loose, bound, matrix) for bound in (problem.lower, problem.upper))
    return replace(problem, lower=lower, upper=upper)


def _null_vectors(
    problem: Problem, first: Outcome, blank: BoolArray, face: Face | None, level: float
) -> FloatArray:
    """Return the directions in which every valid filling is at the floor."""
    matrix, multiplier = first.matrix, first.multiplier
    # An exact multiplier is zero at each blank that is off its bounds.
    inside = blank & (problem.lower < matrix) & (matrix < problem.upper)
    error = np.linalg.norm(multiplier[inside]) + 1e-14 * np.linalg.norm(multiplier)
    found = [block.vectors for block in tight_blocks(matrix, ~blank, level)]
    if face is not None:
        rest = np.eye(len(matrix)) - face.null @ face.null.T
        multiplier = rest @ multiplier @ rest
        found.append(face.null)
    values, vectors = np.linalg.eigh(multiplier)
    return span(np.hstack([vectors[:, values * _TRUSTED > error], *found]))


def _unsettled(blank: BoolArray, null: FloatArray) -> BoolArray:
    """Drop the blanks that ``X @ null`` determines, one row at a time."""
    loose = blank.copy()
    pending = loose.any(axis=1) & (null.size > 0)
    while pending.any():
        row = pending.argmax()
        cols = np.flatnonzero(loose[row])
        directions, strengths, _ = scipy.linalg.svd(null[cols], full_matrices=False)
        seen = np.square(directions[:, strengths > _TRUSTED]).sum(axis=1)
        settled = cols[seen > 1 - _SETTLED**2]
        loose[row, settled] = loose[settled, row] = False
        pending[row], pending[settled] = False, loose[settled].any(axis=1)
    return loose
