"""The two halves of a Newton step: finding a direction, and going along it."""

from collections.abc import Callable
from typing import Protocol, TypeVar

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg

from factorcorr.core.types import FloatArray

_SUFFICIENT_DECREASE = 1e-4
_MOST_TRIALS = 25


class Point(Protocol):
    """A convex function evaluated at `position`. `noise` bounds the rounding in `value`."""

    position: FloatArray
    value: float
    noise: float
    gradient: FloatArray


AnyPoint = TypeVar("AnyPoint", bound=Point)


def conjugate_gradients(
    product: Callable[[FloatArray], FloatArray],
    diagonal: FloatArray,
    gradient: FloatArray,
    accuracy: float,
    max_iter: int,
) -> tuple[FloatArray, bool]:
    """Return the Newton direction, and whether it met the relative `accuracy`.

    Cut short, the direction still descends.
    """
    # Scaling both sides, unlike preconditioning, also measures the residual in fair units.
    scale = 1 / np.sqrt(diagonal)
    size = len(gradient)
    scaled = LinearOperator((size, size), lambda step: scale * product(scale * step), dtype=float)
    solution, unfinished = cg(scaled, -scale * gradient, rtol=accuracy, maxiter=max_iter)
    return scale * solution, not unfinished


def line_search(
    evaluate: Callable[[FloatArray], AnyPoint], start: AnyPoint, direction: FloatArray
) -> AnyPoint | None:
    """Return a lower point along `direction`, trying the whole step first, or None."""
    slope = float(start.gradient @ direction)
    if not slope < 0:
        return None
    length = 1.0
    for _ in range(_MOST_TRIALS):
        trial = evaluate(start.position + length * direction)
        rise, end_slope = trial.value - start.value, float(trial.gradient @ direction)
        noise = start.noise + trial.noise
        if rise + noise <= _SUFFICIENT_DECREASE * length * slope:
            return trial
        # Near the solution the values drown in rounding, but the slopes do not.
        if rise <= noise and end_slope <= -0.8 * slope:
            return trial
        secant = slope / (slope - end_slope) if end_slope > 0 else 0.5
        length *= min(max(secant, 0.2), 0.7)
    return None
