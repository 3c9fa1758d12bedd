"""The augmented Lagrangian of a problem with weights and bounds, as a function to minimise.

The unknowns are the free entries above the diagonal, so symmetry, the diagonal and the fixed
entries hold at every step. The bounds and the eigenvalue constraint each have a multiplier.
"""

from dataclasses import dataclass

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.cone import Cone, Curvature, Face, Split
from factorcorr.solvers.nearest.descent import conjugate_gradients
from factorcorr.solvers.nearest.problem import EPSILON, Problem, pairs_of

_FIRST_PENALTY = 1.5
#: Up to this penalty, single precision is enough to find a direction.
_SINGLE_UP_TO = 1e3
_CG_ACCURACY = 0.03
#: The limit on conjugate gradient steps is this budget over n², kept within this range.
_CG_BUDGET, _CG_STEPS = 2e7, (100, 1000)
#: The Hessian is formed if that takes fewer operations than this ...
_DIRECT_WORK = 3e7
#: ... or, once conjugate gradients have failed, if it takes fewer numbers than this.
_DIRECT_STORAGE = 1e7
_BALANCING_STEPS = 12


@dataclass(eq=False)
class Evaluation:
    """The function at some free entries. `beyond` is their excess over the bounds."""

    position: FloatArray
    value: float
    noise: float
    gradient: FloatArray
    split: Split
    beyond: FloatArray


class Lagrangian:
    """A problem in terms of its free entries, with the current multipliers and penalty.

    Both multipliers are kept divided by the penalty, as shifts of their constraints.
    """

    def __init__(self, problem: Problem, face: Face | None, barrier: float, lift: float) -> None:
        self.problem = problem
        self.pairs = pairs = pairs_of(problem.free)
        weights, scale = _balanced(np.where(problem.free, problem.weights, 0.0))
        self.cone = Cone(problem.floor, scale, face, barrier, lift)
        self.target, self.weights = problem.target[pairs], weights[pairs]
        # The eigenvalue constraint implies bounds of ±1, and stating them twice slows the solver.
        self.lower = np.where(problem.lower > -1, problem.lower, -np.inf)[pairs]
        self.upper = np.where(problem.upper < 1, problem.upper, np.inf)[pairs]
        self.outer = self.cone.outer[pairs]
        self.stiffness = np.maximum(self.weights, self.outer**2)
        self.penalty = _FIRST_PENALTY
        self.cone_shift = np.zeros_like(problem.target)
        self.bound_shift = np.zeros_like(self.target)
        self._units = np.sqrt(np.where(self.weights > 0, self.weights, self.outer**2))
        self._direct = (len(self.target) * len(scale)) ** 2 <= _DIRECT_WORK
        self._cg_steps = int(np.clip(_CG_BUDGET / len(scale) ** 2, *_CG_STEPS))
        self._failures = 0

    @property
    def exhausted(self) -> bool:
        """Whether conjugate gradients keep failing. Patience shrinks as their steps get dearer."""
        return self._failures > self._cg_steps // 30

    def matrix(self, entries: FloatArray) -> FloatArray:
        """Return the matrix with these free entries."""
        matrix = self.problem.lower.copy()
        matrix[self.pairs] = matrix[self.pairs[::-1]] = entries
        return matrix

    def within_bounds(self, point: Evaluation) -> FloatArray:
        """Return the matrix with its entries within the bounds, and on those that bind."""
        bound = np.where(point.beyond > 0, self.upper, self.lower)
        return self.problem.clip(self.matrix(np.where(point.beyond == 0, point.position, bound)))

    def evaluate(self, entries: FloatArray) -> Evaluation:
        """Return the value and the gradient, at the price of one eigendecomposition."""
        penalty, cone = self.penalty, self.cone
        split = cone.split(cone.view(self.matrix(entries)) + self.cone_shift, penalty)
        shifted = entries + self.bound_shift
        beyond = shifted - np.clip(shifted, self.lower, self.upper)
        change = entries - self.target
        pull, push = self.weights * change, penalty * self.stiffness * beyond
        # Each pair stands twice in the matrix, so the cone's terms are halved.
        excess = np.vdot(split.excess, split.excess)
        value = (pull @ change + push @ beyond + penalty * excess / 2 + cone.cost(split)) / 2
        spread = np.abs(split.values).max(initial=1.0)
        noise = 8 * EPSILON * (abs(value) + penalty * spread * np.sqrt(excess * len(cone.scale)))
        gradient = pull + push + penalty * self.outer * split.excess[self.pairs]
        return Evaluation(entries, float(value), float(noise), gradient, split, beyond)

    def direction(self, point: Evaluation) -> tuple[FloatArray, bool]:
        """Return the Newton direction, and whether it is as accurate as was asked."""
        penalty, count = self.penalty, len(self.target)
        # Entries without weight leave the Hessian singular. The damping fades with the gradient.
        damping = 0.1 * min(self.size(point.gradient / self._units), 1.0) + 100 * EPSILON * penalty
        own = np.where(self.weights > 0, self.weights, damping * self.outer**2)
        own += penalty * self.stiffness * (point.beyond != 0)
        single = not self._direct and not self.cone.barrier and penalty <= _SINGLE_UP_TO
        curvature = Curvature(self.cone, point.split, penalty, self.pairs, single)
        if self._direct:
            hessian = penalty * curvature.dense()
            hessian.flat[:: count + 1] += own
            return -np.linalg.solve(hessian, point.gradient), True
        direction, accurate = conjugate_gradients(
            lambda step: own * step + penalty * curvature(step),
            own + penalty * curvature.diagonal(),
            point.gradient,
            _CG_ACCURACY,
            self._cg_steps,
        )
        self._failures = 0 if accurate else self._failures + 1
        self._direct = not accurate and count * self.cone.outer.size <= _DIRECT_STORAGE
        return direction, accurate

    def update(self, point: Evaluation) -> None:
        """Take the multipliers' step."""
        self.cone_shift, self.bound_shift = point.split.excess, point.beyond

    def grow(self, factor: float) -> None:
        """Raise the penalty, and keep the multipliers."""
        self.penalty *= factor
        self.cone_shift, self.bound_shift = self.cone_shift / factor, self.bound_shift / factor

    def residuals(self, point: Evaluation, scaled: bool) -> tuple[float, float]:
        """Return how far the constraints are from holding, and the size of the gradient.

        Both are in units of a correlation or, if `scaled`, of the matrix that the cone sees.
        """
        of_cone = point.split.excess - self.cone_shift
        of_bounds = point.beyond - self.bound_shift
        gradient = point.gradient / self._units
        if scaled:
            of_bounds *= self.outer
        else:
            of_cone /= self.cone.outer
            gradient /= self.outer
        violation = np.hypot(self.size(of_cone.ravel()) / np.sqrt(2), self.size(of_bounds))
        return float(violation), self.size(gradient)

    def bias(self, point: Evaluation) -> float:
        """Return how far the barrier keeps the matrix and its multiplier from complementarity."""
        kept = point.split.kept
        return float(np.minimum(kept, self.cone.barrier / kept).max(initial=0.0))

    def size(self, entries: FloatArray) -> float:
        """Return the root mean square length of a row of the matrix that has these entries."""
        return float(np.sqrt(2 * (entries @ entries) / len(self.cone.scale)))

    def multiplier(self, point: Evaluation) -> FloatArray:
        """Return the multiplier of the eigenvalue constraint."""
        return -self.penalty * self.cone.outer * point.split.excess

    def ceiling(self, point: Evaluation) -> float:
        """Bound the least eigenvalue of any matrix X within the bounds.

        For Z ⪰ 0, that eigenvalue is at most ``<Z, X> / trace(Z)``, which is linear in X.
        """
        multiplier = self.multiplier(point)
        trace = multiplier.trace()
        if not trace > 0:
            return 1.0
        corner = np.where(multiplier > 0, self.problem.upper, self.problem.lower)
        return self.cone.floor + float(np.vdot(multiplier, corner - self.cone.apex) / trace)


def _balanced(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the weights at a typical size of one, and d with ``weights ≈ (dᵢ·dⱼ)²``.

    Seen through that scaling of the variables, weights given per variable are all equal.
    """
    weighted = weights > 0
    if not weighted.any():
        return weights, np.ones(len(weights))
    logs = np.log(weights, where=weighted, out=np.zeros_like(weights))
    typical = logs.sum() / weighted.sum()
    pattern = weighted.astype(float)
    counts = np.maximum(pattern.sum(axis=1), 1)
    means = (logs - typical * pattern).sum(axis=1) / counts
    # Fit each logarithm by the sum of two effects, in damped Jacobi steps.
    effects = means
    for _ in range(_BALANCING_STEPS):
        effects = (effects + means - pattern @ effects / counts) / 2
    return weights / np.exp(typical), np.exp(effects / 2)
