"""How far a point is from optimal."""

import math
from typing import NamedTuple

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray

#: A pull is known to this share of the sum of the terms that cancel in it.
ROUNDING = 4e-15


class Thresholds(NamedTuple):
    """The price of each coefficient below and above zero. Infinity forbids that side."""

    lower: FloatArray
    upper: FloatArray


@kernel
def penalty(coef: FloatArray, lower: FloatArray, upper: FloatArray) -> float:
    """Return the penalty's value."""
    total = 0.0
    for j in range(len(coef)):
        if coef[j] != 0:
            total += abs(coef[j]) * (upper[j] if coef[j] > 0 else lower[j])
    return total


@kernel
def optimality(
    coef: FloatArray,
    pull: FloatArray,
    slack: FloatArray,
    squared_error: float,
    lower: FloatArray,
    upper: FloatArray,
) -> float:
    """Return the duality gap as a share of the objective, or the KKT error if that is larger.

    The dual point is the residual, shrunk until no pull exceeds its threshold. No shrinking
    meets a threshold of zero, so the pull on such a side counts as a KKT error. `slack` bounds
    the error in the pull on coefficients that are zero.
    """
    size = 1.0
    for j in range(len(coef)):
        size += abs(coef[j])
    rounding = ROUNDING * size
    shrink, free_pull = 1.0, 0.0
    for j in range(len(coef)):
        for force, threshold in ((pull[j] + slack[j], upper[j]), (slack[j] - pull[j], lower[j])):
            if force > threshold + rounding:
                if threshold > rounding:
                    shrink = min(shrink, (threshold + rounding) / force)
                else:
                    free_pull = max(free_pull, force)
    # Summed in this form the gap has no negative terms, so nothing cancels.
    gap = (1 - shrink) ** 2 * squared_error / 2
    for j in range(len(coef)):
        if coef[j] != 0:
            force, threshold = (pull[j], upper[j]) if coef[j] > 0 else (-pull[j], lower[j])
            gap += abs(coef[j]) * max(threshold - shrink * force - rounding, 0.0)
    objective = max(squared_error / 2 + penalty(coef, lower, upper), rounding**2)
    return max(gap / objective, free_pull / math.sqrt(2 * objective))
