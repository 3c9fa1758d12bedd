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
from factorcorr.solvers.factored.terms import box
from factorcorr.solvers.lbfgs import Iterate, descend

#: Steps between fresh preconditioners, at first. Rounds that use them all get longer.
_ROUND_STEPS = 30
#: While columns are still being added, a rough fit is enough to find the next ones.
_GROWING_STEPS = 15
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
    run = _Run(problem, start, tol, keep_rank, rng, callback)
    idle, best = 0, math.inf
    while True:
        run.descend(max_iter - run.iterations)
        run.update_multipliers()
        last = run.iterations >= max_iter or idle >= _MOST_IDLE_ROUNDS
        found = run.certify(surely=last)
        if run.error <= tol or last:
            break
        idle = 0 if run.error < 0.99 * best or run.unfinished else idle + 1
        best = min(best, run.error)
        run.prepare_next_round(found)

    callback(run.error)
    stopped = Status.ITERATION_LIMIT if run.iterations >= max_iter else Status.STALLED
    return run.solution(Status.CONVERGED if run.error <= tol else stopped)


class _Run:
    """The state of one solve, with a method for each phase of a round."""

    def __init__(
        self,
        problem: Problem,
        start: FloatArray,
        tol: float,
        keep_rank: bool,
        rng: np.random.Generator,
        callback: Callback,
    ) -> None:
        self.problem, self.tol, self.keep_rank = problem, tol, keep_rank
        self.rng, self.callback, self.scales = rng, callback, _Scales.of(problem)
        self.constraints = [Augmented.of(term) for term in problem.constraints]
        self.bounds = _bounds(problem)
        self.augmented = self.constraints + ([self.bounds] if self.bounds else [])
        self.factors = principal(start, problem.height)
        self.iterations, self.round_steps, self.growing = 0, _ROUND_STEPS, False
        # A start with columns is presumed to have enough of them, until that matters.
        self.violation = 0.0 if self.factors.size or keep_rank else math.inf
        self.aim = max(tol, 1e-2) if self.augmented or self.violation else tol / 2
        self.infeasibility = math.inf

    def descend(self, steps_left: int) -> None:
        """Minimise the augmented Lagrangian at the present rank."""
        self.stand_ins = tuple(each.term() for each in self.augmented)
        self.smooth = Smooth(self.problem, self.problem.losses + self.stand_ins)
        compliance = self.smooth.compliance(self.factors)
        budget = min(_GROWING_STEPS if self.growing else self.round_steps, steps_left)
        for steps, at in enumerate(descend(self.smooth, self.factors, compliance)):
            error = _stationarity(at, self.scales)
            if error <= self.aim or steps >= budget:
                break
            self.callback(error)
        self.iterations += max(steps, 1)
        self.unfinished = steps == budget
        self.at = self.smooth(principal(at.point, self.problem.height))
        self.factors = self.at.point
        self.error = self.stationarity = _stationarity(self.at, self.scales)

    def update_multipliers(self) -> None:
        """Move the multipliers, and measure how far the constraints are from holding."""
        for each, term in zip(self.augmented, self.stand_ins, strict=True):
            each.update(term, self.factors)
        if self.bounds and self.problem.height is not None:
            self.bounds.watch_violations(self.factors, self.problem.height, CONSTRAINT_WEIGHT)
        worst = max((each.violation for each in self.augmented), default=0.0) / self.scales.entry
        self.stuck, self.infeasibility = worst > max(self.infeasibility / 2, self.tol), worst
        self.error = max(self.error, worst)

    def certify(self, surely: bool) -> Violations:
        """Search for better directions. That is costly, so it waits until they could matter."""
        due = surely or self.unfinished or self.stuck
        if self.keep_rank or not (due or self.error <= max(self.tol, 30 * self.violation)):
            return Violations(np.zeros(0), self.factors[:, :0])
        slack = max(self.tol, 3 * self.stationarity) * self.scales.force
        wanted = max(4, self.factors.shape[1] // 2)
        found = violations(self.smooth, self.at, slack, wanted, self.rng)
        self.violation = found.worst / self.scales.force
        self.error = max(self.error, self.violation)
        return found

    def prepare_next_round(self, found: Violations) -> None:
        """Adjust the rank, the constraints' weights, and how long and how far to descend."""
        if not self.keep_rank:
            # A violation no larger than the gradient may be an artefact of the unfinished descent.
            rough = self.stationarity
            least = max(rough, min(3 * rough, self.violation / 2), self.tol / 2)
            kept = found.sizes > least * self.scales.force
            added = Violations(found.sizes[kept], found.directions[:, kept])
            self.factors = _resized(self.smooth, self.at, added, self.scales.density)
        for each in self.augmented:
            each.stiffen_if_slow(
                max(self.tol, self.stationarity, self.violation) * self.scales.entry
            )

        was_growing, self.growing = self.growing, self.factors.shape[1] > self.at.point.shape[1] + 2
        if self.unfinished and not (was_growing or self.growing):
            self.round_steps = min(self.round_steps * 3 // 2, _LONGEST_ROUND)
        # There is no use in descending far below an error that has another cause.
        reach = 0.03 if self.error > self.stationarity else 1e-3
        self.aim = max(self.tol / 2, min(self.aim, reach * self.error))

    def solution(self, status: Status) -> Solution:
        """Return the result, without the columns that are within the tolerance of zero."""
        factors, pairs = self.factors, list(zip(self.constraints, self.stand_ins, strict=False))
        objective = Smooth(self.problem, self.problem.losses)(factors).value
        objective += sum(each.cost(term, factors) for each, term in pairs)
        sparse = tuple(term.sparse(factors) for _, term in pairs)
        if not self.keep_rank:
            lengths = np.einsum("ik,ik->k", factors, factors)
            factors = factors[:, lengths * self.scales.density > 10 * self.tol * self.scales.force]
        return Solution(factors, Info(status, self.iterations, self.error, objective), sparse)


def _bounds(problem: Problem) -> Augmented | None:
    """Return a rectangle's bound, which cells join as they break it.

    A semidefinite matrix is bounded by its diagonal, and the descent itself keeps to that.
    """
    if problem.bound == math.inf or problem.height is None:
        return None
    none = np.zeros(0, dtype=int)
    return Augmented.of(box(problem.size, none, none, problem.bound, np.zeros(0)))


def _stationarity(at: Iterate, scales: _Scales) -> float:
    """Return the largest gradient per unit column, going easy on columns that are vanishing."""
    lengths = np.einsum("ik,ik->k", at.point, at.point) + 0.01 * scales.force / scales.density
    pulls = np.einsum("ik,ik->k", at.gradient, at.gradient)
    return math.sqrt((pulls / lengths).max(initial=0.0)) / scales.force


def _resized(smooth: Smooth, at: Iterate, added: Violations, density: float) -> FloatArray:
    """Take a Newton step in each direction's strength: drop what falls below zero, add the new."""
    factors, (gains, directions) = at.point, added
    lengths = np.einsum("ik,ik->k", factors, factors)
    shrinking = np.einsum("ik,ik->k", factors, at.gradient)
    if not gains.size and (shrinking <= 0.01 * density * lengths**2).all():
        return factors
    units = np.hstack([factors / np.sqrt(np.maximum(lengths, 1e-300)), directions])
    # The weights bound the curvature, even in cells that are now on a straight stretch.
    curvature = sum(term.along(units) for term in smooth.terms) + 1e-300
    old, new = np.split(curvature, [len(lengths)])
    kept = shrinking < old * lengths**2
    if kept.all() and not gains.size:
        return factors
    reach = np.sqrt(gains / np.maximum(new, 1e-3 * np.max(curvature)))
    return principal(np.hstack([factors[:, kept], directions * reach]), smooth.problem.height)
