"""The problem on one working set: coordinate descent, extrapolation and Newton steps."""

import math

import numpy as np
from scipy.linalg.lapack import dposv, dpotrf

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray
from factorcorr.solvers.lasso.blocks import Block
from factorcorr.solvers.lasso.optimality import Thresholds, optimality, penalty

_SWEEPS_PER_ROUND = 5
_MOST_ROUNDS = 200
#: BLAS factors a matrix of side k in the time of this many times k³ multiplications in a sweep.
_FACTORING_COST = 1 / 60
#: The interpreter's share of one round, in multiplications.
_ROUND_OVERHEAD = 200_000
_LARGEST_NEWTON_STEP = 5000
#: Keeps dependent columns factorable. The step along them is then long, and ends at a zero.
_RIDGE = 1e-13


def descend(
    block: Block,
    coef: FloatArray,
    pull: FloatArray,
    squared_error: float,
    thresholds: Thresholds,
    tol: float,
) -> FloatArray:
    """Return the coefficients that are optimal on `block`, from a start and its pull and error.

    Sweeps are cheap and find the signs, but crawl on correlated columns. A Newton step ends the
    matter at a cubic cost. It is taken once the sweeps have cost as much as it would, so
    neither can waste much more than the other needs.
    """
    trail = np.empty((_SWEEPS_PER_ROUND + 1, len(coef)))
    start, first_pull, pull = coef, pull, pull.copy()
    no_slack, work = np.zeros(len(coef)), 0
    for _ in range(_MOST_ROUNDS):
        trail[0] = coef
        work += block.sweep(trail, pull, thresholds) + _ROUND_OVERHEAD
        coef = trail[-1].copy()
        active = np.count_nonzero(coef)
        if (
            0 < active <= _LARGEST_NEWTON_STEP
            and work >= (_FACTORING_COST * active + 4) * active**2
        ):
            trial, work = _newton_point(block, coef, pull, thresholds), 0
        else:
            trial = _extrapolated(trail)
        step = trial - coef
        response = block.product(step)
        saving = penalty(coef, *thresholds) - penalty(trial, *thresholds)
        if step @ (pull - response / 2) + saving >= 0:
            coef, pull = trial, pull - response
        left = max(squared_error - float((coef - start) @ (first_pull + pull)), 0.0)
        if optimality(coef, pull, no_slack, left, *thresholds) <= tol:
            break
    return coef


def _extrapolated(trail: FloatArray) -> FloatArray:
    """Return Anderson's guess at the limit of the sweeps, with no sign changed."""
    steps = trail[1:] - trail[:-1]
    products = steps @ steps.T
    products.flat[:: len(steps) + 1] *= 1 + 1e-10
    _, shares, failed = dposv(products / (products[0, 0] or 1.0), np.ones(len(steps)))
    if failed or not 0 < shares.sum() < math.inf:
        return trail[-1].copy()
    guess = (shares / shares.sum()) @ trail[1:]
    return np.where(guess * trail[-1] > 0, guess, 0.0)


def _newton_point(
    block: Block, coef: FloatArray, pull: FloatArray, thresholds: Thresholds
) -> FloatArray:
    """Return the minimum over the nonzero coefficients, less those that reach zero on the way."""
    # The smallest are the likeliest to leave, and the last columns are the cheapest to delete.
    active = np.argsort(-np.abs(coef))[: np.count_nonzero(coef)]
    values, lower, upper = coef[active], thresholds.lower[active], thresholds.upper[active]
    gram = block.gram(active)
    gram.flat[:: len(active) + 1] += _RIDGE * len(active) ** 0.5
    factor, failed = dpotrf(gram.T, lower=True, overwrite_a=True, clean=False)
    point = coef.copy()
    if not failed:
        force = pull[active] - np.where(values > 0, upper, -lower)
        _walk_face(factor.T, values, force, (lower > 0) | (upper > 0))
        point[active] = values
    return point


@kernel
def _walk_face(
    factor: FloatArray, values: FloatArray, force: FloatArray, kinked: np.ndarray
) -> None:
    """Take Newton steps, each as far as the first zero, until one is whole.

    `factor` is R in RᵀR, the Gram matrix. Row and column j go together, and are skipped once
    `values[j]` has left. Everything is changed in place.
    """
    size = len(values)
    alive, step = np.ones(size, np.bool_), np.zeros(size)
    for i in range(size):  # From here on `force` holds R⁻ᵀ times the force.
        force[i] /= factor[i, i]
        _subtract(force[i + 1 :], force[i], factor[i, i + 1 :])
    while True:
        length, leaver = 1.0, -1
        for i in range(size - 1, -1, -1):
            if alive[i]:
                step[i] = (force[i] - _dot(factor[i, i + 1 :], step[i + 1 :])) / factor[i, i]
                if (
                    kinked[i]
                    and values[i] * step[i] <= 0
                    and abs(values[i]) < length * abs(step[i])
                ):
                    length, leaver = abs(values[i] / step[i]), i
        for i in range(size):
            values[i] += length * step[i]
            force[i] *= 1 - length
        if leaver < 0:
            return
        alive[leaver], values[leaver], step[leaver] = False, 0.0, 0.0
        # Rotate the leaver's row into those below it, which keeps the factor triangular.
        for i in range(leaver + 1, size):
            if alive[i]:
                radius = math.hypot(factor[i, i], factor[leaver, i])
                cos, sin = factor[i, i] / radius, factor[leaver, i] / radius
                _rotate(factor[i, i:], factor[leaver, i:], cos, sin)
                _rotate(force[i : i + 1], force[leaver : leaver + 1], cos, sin)


@kernel
def _dot(first: FloatArray, second: FloatArray) -> float:
    total = 0.0
    for i in range(len(first)):
        total += first[i] * second[i]
    return total


@kernel
def _subtract(target: FloatArray, multiple: float, source: FloatArray) -> None:
    for i in range(len(target)):
        target[i] -= multiple * source[i]


@kernel
def _rotate(first: FloatArray, second: FloatArray, cos: float, sin: float) -> None:
    for i in range(len(first)):
        first[i], second[i] = cos * first[i] + sin * second[i], cos * second[i] - sin * first[i]
