"""The outer loop: descend, update the multipliers, certify, and adjust the rank."""

import math
from dataclasses import dataclass

import numpy as np

from factorcorr.core.info import Info, Status
from factorcorr.core.progress import ignore
from factorcorr.core.types import Callback, FloatArray
from factorcorr.solvers.factored.building import CONSTRAINT_WEIGHT
from factorcorr.solvers.factored.cells import possible_cells
from factorcorr.solvers.factored.certificate import Violations, violations
from factorcorr.solvers.factored.multipliers import Augmented
from factorcorr.solvers.factored.problem import Problem, Smooth, principal
from factorcorr.solvers.factored.terms import Term, box
from factorcorr.solvers.lbfgs import Iterate, descend

#: Steps between fresh preconditioners, at first. Rounds that use them all get longer.
_ROUND_STEPS = 30
_LONGEST_ROUND = 300
_MOST_IDLE_ROUNDS = 20


@dataclass(frozen=True, eq=False)
class Solution:
    """Factors on their principal axes, and the sparse part in the cells of each constraint."""

    factors: FloatArray
    info: Info
    constrained_sparse: tuple[FloatArray, ...] = ()


@dataclass(frozen=True)
class _Scales:
    """The units in which errors are measured."""

    entry: float
    force: float
    density: float

    @classmethod
    def of(cls, problem: Problem) -> "_Scales":
        terms = problem.losses + problem.constraints
        weight = sum(float(term.weight.sum()) for term in terms)
        density = weight / max(possible_cells(problem.size, problem.height), 1.0)
        entry = max((term.typical_size for term in terms), default=0.0) or 1.0
        data = entry * math.sqrt(density * weight / problem.size)
        return cls(entry, max(problem.penalty, 1e-3 * data) or 1.0, density or 1.0)


def solve(
    problem: Problem,
    start: FloatArray,
    *,
    tol: float,
    max_iter: int,
    rng: np.random.Generator,
    keep_rank: bool = False,
    callback: Callback = ignore,
) -> Solution:
    """Solve `problem` from the factors `start`.

    The optimality error is the largest of the gradient per unit column and the certificate's
    violation, both relative to the penalty, and the constraints' violation relative to a typical
    entry. With `keep_rank` there is no certificate, and the result is a stationary point.
    """
    scales, height = _Scales.of(problem), problem.height
    constraints = [Augmented.of(term) for term in problem.constraints]
    bounds = _bounds(problem, scales)
    augmented = constraints + ([bounds] if bounds else [])
    factors = principal(start, height)
    iterations, idle, round_steps = 0, 0, _ROUND_STEPS
    aim, best, status = max(tol, 1e-2), math.inf, None
    infeasibility, violation = math.inf, 0.0 if factors.size or keep_rank else math.inf

    while status is None:
        stand_ins = tuple(each.term() for each in augmented)
        smooth = Smooth(problem, problem.losses + stand_ins)
        diagonal = stand_ins[-1] if bounds and height is None else None
        budget = min(round_steps, max_iter - iterations)
        at, steps = _minimise(smooth, factors, diagonal, scales, aim, budget, callback)
        iterations += max(steps, 1)
        factors = principal(at.point, height)
        at = smooth(factors)
        error = stationarity = _stationarity(at, scales)

        if steps == round_steps:
            round_steps = min(round_steps * 3 // 2, _LONGEST_ROUND)
        before = infeasibility
        for each, term in zip(augmented, stand_ins, strict=True):
            each.update(term, factors)
        if bounds and height is not None:
            bounds.watch_violations(factors, height, CONSTRAINT_WEIGHT)
        infeasibility = max((each.violation for each in augmented), default=0.0) / scales.entry
        error = max(error, infeasibility)

        last = iterations >= max_iter or idle >= _MOST_IDLE_ROUNDS
        if not keep_rank:
            found = Violations(np.zeros(0), factors[:, :0])
            # The search is costly, so it waits until it matters or a lack of rank is suspected.
            stuck = steps == budget or infeasibility > max(before / 2, tol)
            if last or stuck or error <= max(tol, 30 * violation):
                slack = max(tol, 3 * stationarity) * scales.force
                found = violations(smooth, at, slack, max(4, factors.shape[1] // 2), rng)
                violation = found.worst / scales.force
                error = max(error, violation)
            if error > tol and not last:
                least = max(stationarity, min(3 * stationarity, violation / 2), tol / 2)
                worthwhile = found.sizes > least * scales.force
                gains, directions = found.sizes[worthwhile], found.directions[:, worthwhile]
                factors = _resized(smooth, at, gains, directions)
        for each in augmented:
            each.stiffen_if_slow(max(tol, stationarity, violation) * scales.entry)

        idle = 0 if error < 0.99 * best or steps == budget else idle + 1
        best = min(best, error)
        aim = max(0.5 * tol, min(aim, 0.03 * error if error > stationarity else 1e-3 * error))
        if error <= tol:
            status = Status.CONVERGED
        elif last:
            status = Status.ITERATION_LIMIT if iterations >= max_iter else Status.STALLED

    callback(error)
    pairs = list(zip(constraints, stand_ins, strict=False))
    objective = Smooth(problem, problem.losses)(factors).value
    objective += sum(each.cost(term, factors) for each, term in pairs)
    sparse = tuple(term.sparse(factors) for _, term in pairs)
    if not keep_rank:
        lengths = np.einsum("ik,ik->k", factors, factors)
        factors = factors[:, lengths * scales.density > 10 * tol * scales.force]
    return Solution(factors, Info(status, iterations, error, objective), sparse)


def _bounds(problem: Problem, scales: _Scales) -> Augmented | None:
    if problem.bound == math.inf:
        return None
    # A semidefinite matrix is bounded by its diagonal. A rectangle's cells join as they break.
    every = np.arange(problem.size if problem.height is None else 0)
    # About as stiff as the data are along a row. More only makes the descent stumble at the kink.
    weight = np.full(
        every.size, 1 + 0.2 * scales.density * problem.size * scales.entry / problem.bound
    )
    return Augmented.of(box(problem.size, every, every, problem.bound, weight))


def _stationarity(at: Iterate, scales: _Scales) -> float:
    """Return the largest gradient per unit column, going easy on columns that are vanishing."""
    lengths = np.einsum("ik,ik->k", at.point, at.point) + 0.01 * scales.force / scales.density
    pulls = np.einsum("ik,ik->k", at.gradient, at.gradient)
    return math.sqrt((pulls / lengths).max(initial=0.0)) / scales.force


def _minimise(
    smooth: Smooth,
    factors: FloatArray,
    diagonal: Term | None,
    scales: _Scales,
    aim: float,
    budget: int,
    callback: Callback,
) -> tuple[Iterate, int]:
    for steps, at in enumerate(descend(smooth, factors, smooth.preconditioner(factors, diagonal))):
        error = _stationarity(at, scales)
        if error <= aim or steps >= budget:
            break
        callback(error)
    return at, steps


def _resized(smooth: Smooth, at: Iterate, gains: FloatArray, directions: FloatArray) -> FloatArray:
    """Take a Newton step in each direction's strength: drop what falls below zero, add the new."""
    factors = at.point
    lengths = np.einsum("ik,ik->k", factors, factors)
    units = np.hstack([factors / np.sqrt(np.maximum(lengths, 1e-300)), directions])
    # The weights bound the curvature, even in cells that are now on a straight stretch.
    curvature = sum(term.along(units) for term in smooth.terms) + 1e-300
    old, new = np.split(curvature, [len(lengths)])
    kept = np.einsum("ik,ik->k", factors, at.gradient) < old * lengths**2
    if kept.all() and not gains.size:
        return factors
    reach = np.sqrt(gains / np.maximum(new, 1e-3 * np.max(curvature)))
    return principal(np.hstack([factors[:, kept], directions * reach]), smooth.problem.height)
