"""An augmented Lagrangian method with semismooth Newton steps, for weights and bounds.

The unknowns are the free entries above the diagonal, so symmetry, the diagonal and the fixed
entries hold at every step. The bounds and the eigenvalue constraint each have a multiplier.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from factorcorr.core.info import Status
from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.cone import Cone, Curvature, Face, Split
from factorcorr.solvers.nearest.descent import conjugate_gradients, line_search
from factorcorr.solvers.nearest.problem import (
    EPSILON,
    Outcome,
    Problem,
    Stopping,
    clears,
    pairs_of,
    rounding,
)

_FIRST_PENALTY = 3.0
_LARGEST_PENALTY = 1e12
_GROWTH = 4.0
_WANTED = 0.1
_INNER = 0.3
_ACC = 0.05
#: Up to this penalty, single precision is enough to find a direction.
_SINGLE_UP_TO = 1e4
#: The Newton equation is factorised if that takes fewer operations than this.
_DIRECT_WORK = 3e7
_MOST_CG_STEPS = 300
_MOST_INNER_STEPS = 30
#: Updates of the multipliers without progress after which the solver gives up.
_PATIENCE = 12
STATS = [0, 0]


@dataclass(eq=False)
class _Point:
    """The augmented Lagrangian at some free entries. `beyond` is their excess over the bounds."""

    position: FloatArray
    value: float
    noise: float
    gradient: FloatArray
    split: Split
    beyond: FloatArray


def augmented_lagrangian(
    problem: Problem,
    stopping: Stopping,
    accept: float,
    *,
    start: FloatArray | None = None,
    multiplier: FloatArray | None = None,
    face: Face | None = None,
    log_det: bool = False,
) -> Outcome:
    """Solve `problem`, less ``log det X`` in the objective if `log_det`.

    The matrix returned is always within the bounds. The status is ``CONVERGED`` only if its
    eigenvalues also exceed `accept`, which should lie a little below the problem's floor.
    """
    state = _Lagrangian(problem, face, log_det)
    if multiplier is not None:
        state.cone_shift = -multiplier / (state.penalty * state.cone.outer)
    point = state.evaluate(problem.clip(problem.target if start is None else start)[state.pairs])
    steps = inner_steps = idle = 0
    previous = best = np.inf
    while True:
        violation, slope = state.violation(point), state.slope(point)
        error = max(violation, slope)
        ceiling = 1.0
        if error <= stopping.tol and clears(state.feasible(point), accept):
            status = Status.CONVERGED
        elif (ceiling := state.ceiling(point)) < problem.floor - rounding(len(problem.target)):
            status = Status.INFEASIBLE
        elif steps >= stopping.max_iter:
            status = Status.ITERATION_LIMIT
        elif idle >= _PATIENCE:
            status = Status.STALLED
        else:
            status = None
        if status is not None:
            multiplier = state.multiplier_at(point)
            blame = multiplier.diagonal()
            return Outcome(state.feasible(point), status, steps, error, ceiling, multiplier, blame)

        if slope > _INNER * violation and inner_steps < _MOST_INNER_STEPS:
            moved = line_search(state.evaluate, point, state.direction(point, slope))
            steps, inner_steps = steps + 1, inner_steps + 1
            stopping.callback(error)
            if moved is not None:
                point = moved
                continue
        state.update(point, grow=violation > _WANTED * previous and slope <= violation)
        idle = 0 if error < 0.9 * best else idle + 1
        previous, best, inner_steps = violation, min(best, error), 0
        point = state.evaluate(point.position)


class _Lagrangian:
    """A problem in terms of its free entries, with the current multipliers and penalty."""

    def __init__(self, problem: Problem, face: Face | None, log_det: bool) -> None:
        self.problem = problem
        self.pairs = pairs = pairs_of(problem.free)
        weights, scale = _balanced(np.where(problem.free, problem.weights, 0.0))
        self.cone = Cone(problem.floor, scale, face, log_det)
        self.target, self.weights = problem.target[pairs], weights[pairs]
        # The eigenvalue constraint implies bounds of ±1, and stating them twice slows the solver.
        self.lower = np.where(problem.lower > -1, problem.lower, -np.inf)[pairs]
        self.upper = np.where(problem.upper < 1, problem.upper, np.inf)[pairs]
        self.outer = self.cone.outer[pairs]
        self.stiffness = np.maximum(self.weights, self.outer**2)
        self.units = np.sqrt(np.where(self.weights > 0, self.weights, self.outer**2)) * self.outer
        self.penalty = _FIRST_PENALTY
        # Both multipliers are kept divided by the penalty, as shifts of their constraints.
        self.cone_shift = np.zeros_like(problem.target)
        self.bound_shift = np.zeros_like(self.target)

    def matrix(self, entries: FloatArray) -> FloatArray:
        matrix = self.problem.lower.copy()
        matrix[self.pairs] = matrix[self.pairs[::-1]] = entries
        return matrix

    def feasible(self, point: _Point) -> FloatArray:
        """Return the matrix with its entries within the bounds, and on those that bind."""
        bound = np.where(point.beyond > 0, self.upper, self.lower)
        return self.problem.clip(self.matrix(np.where(point.beyond == 0, point.position, bound)))

    def evaluate(self, entries: FloatArray) -> _Point:
        STATS[0] += 1
        split = self.cone.split(
            self.cone.view(self.matrix(entries)) + self.cone_shift, self.penalty
        )
        shifted = entries + self.bound_shift
        beyond = shifted - np.clip(shifted, self.lower, self.upper)
        change = entries - self.target
        pull, push = self.weights * change, self.penalty * self.stiffness * beyond
        # Each pair stands twice in the matrix, so the cone's terms are halved.
        excess = float(np.vdot(split.excess, split.excess))
        value = (
            pull @ change + push @ beyond + self.penalty * excess / 2 + self.cone.cost(split)
        ) / 2
        spread = np.abs(split.values).max(initial=1.0)
        noise = (
            8 * EPSILON * (abs(value) + self.penalty * spread * np.sqrt(excess * len(split.excess)))
        )
        gradient = pull + push + self.penalty * self.outer * split.excess[self.pairs]
        return _Point(entries, float(value), float(noise), gradient, split, beyond)

    def direction(self, point: _Point, slope: float) -> FloatArray:
        penalty, count, size = self.penalty, len(self.target), len(self.cone.scale)
        # Entries without weight leave the Hessian singular. The damping fades with the slope.
        damping = max(min(slope, 1.0) * 0.1, 100 * EPSILON * penalty) * self.outer**2
        own = np.where(self.weights > 0, self.weights, damping)
        own += penalty * self.stiffness * (point.beyond != 0)
        if (count * size) ** 2 <= _DIRECT_WORK * (1 if penalty <= 100 else 100):
            hessian = (
                penalty * Curvature(self.cone, point.split, penalty, self.pairs, False).dense()
            )
            hessian.flat[:: count + 1] += own
            return -scipy.linalg.lu_solve(scipy.linalg.lu_factor(hessian), point.gradient)
        curvature = Curvature(
            self.cone,
            point.split,
            penalty,
            self.pairs,
            penalty <= _SINGLE_UP_TO and not self.cone.log_det,
        )

        def product(step):
            STATS[1] += 1
            return own * step + penalty * curvature(step)

        return conjugate_gradients(
            product,
            own + penalty * curvature.diagonal(),
            point.gradient,
            _ACC,
            _MOST_CG_STEPS,
        )

    def update(self, point: _Point, grow: bool) -> None:
        """Take the multipliers' step, and raise the penalty if asked."""
        growth = min(_GROWTH, _LARGEST_PENALTY / self.penalty) if grow else 1.0
        self.penalty *= growth
        self.cone_shift, self.bound_shift = point.split.excess / growth, point.beyond / growth

    def violation(self, point: _Point) -> float:
        """Return how far the constraints and complementary slackness are from holding."""
        of_cone = (point.split.excess - self.cone_shift) / self.cone.outer
        of_bounds = point.beyond - self.bound_shift
        return self._per_variable(np.vdot(of_cone, of_cone) + 2 * of_bounds @ of_bounds)

    def slope(self, point: _Point) -> float:
        """Return the size of the gradient, in units of the entries."""
        gradient = point.gradient / self.units
        force = self.penalty * np.abs(point.split.excess.diagonal()).max()
        return self._per_variable(2 * gradient @ gradient) / max(force, 1.0)

    def multiplier_at(self, point: _Point) -> FloatArray:
        return -self.penalty * self.cone.outer * point.split.excess

    def ceiling(self, point: _Point) -> float:
        """Bound the least eigenvalue of any matrix X within the bounds.

        For Z ⪰ 0, that eigenvalue is at most ``<Z, X> / trace(Z)``, which is linear in X.
        """
        multiplier = self.multiplier_at(point)
        trace = multiplier.trace()
        if not trace > 0:
            return 1.0
        corner = np.where(multiplier > 0, self.problem.upper, self.problem.lower)
        return self.cone.floor + float(np.vdot(multiplier, corner - self.cone.apex) / trace)

    def _per_variable(self, squares: float) -> float:
        return float(np.sqrt(squares / len(self.cone.scale)))


def _balanced(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weights at a typical size of one, and d with ``weights ≈ (dᵢ·dⱼ)²``.

    Seen through that scaling of the variables, weights given per variable are all equal.
    """
    weighted = weights > 0
    if not weighted.any():
        return weights, np.ones(len(weights))
    logs = np.log(weights, where=weighted, out=np.zeros_like(weights))
    typical = logs.sum() / weighted.sum()
    counts = weighted.sum(axis=1)
    rows = (logs.sum(axis=1) - typical * counts) / np.maximum(counts, 1)
    return weights / np.exp(typical), np.exp(rows / 2)
