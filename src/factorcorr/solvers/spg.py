"""The spectral projected gradient method of Birgin, Martínez and Raydan, for problem (6.9)."""

from collections import deque

import numpy as np

from factorcorr.core.info import Info, Status
from factorcorr.core.progress import ignore
from factorcorr.core.types import Callback, FloatArray
from factorcorr.solvers.lbfgs import Function

_MEMORY = 10
_STEP_RANGE = (1e-10, 1e10)


def into_balls(rows: FloatArray, radius: float) -> FloatArray:
    """Shorten each row that is longer than `radius`."""
    lengths = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows * (radius / np.maximum(lengths, radius))


def spectral_projected_gradient(
    function: Function,
    start: FloatArray,
    radius: float,
    *,
    tol: float,
    max_iter: int,
    callback: Callback = ignore,
) -> tuple[FloatArray, Info]:
    """Minimise `function` over matrices whose rows are no longer than `radius`.

    The optimality error is the largest entry of a unit projected gradient step.
    """
    at = function(into_balls(start, radius))
    recent, step, status = deque([at.value], maxlen=_MEMORY), 1.0, Status.ITERATION_LIMIT
    for iteration in range(max_iter + 1):
        error = float(np.abs(into_balls(at.point - at.gradient, radius) - at.point).max(initial=0))
        callback(error)
        if error <= tol:
            status = Status.CONVERGED
        if error <= tol or iteration == max_iter:
            break
        direction = into_balls(at.point - step * at.gradient, radius) - at.point
        slope, length = float(np.vdot(at.gradient, direction)), 1.0
        # The line search need only beat the worst recent value, which lets long steps through.
        ceiling = max(recent) * (1 + 1e-14)
        while (trial := function(at.point + length * direction)).value > (
            ceiling + 1e-4 * length * slope
        ) and length > 1e-12:
            vertex = -slope * length / (2 * (trial.value - at.value - slope * length))
            length *= vertex if 0.1 <= vertex <= 0.9 else 0.5
        moved = trial.point - at.point
        curvature = np.vdot(moved, trial.gradient - at.gradient)
        step = np.clip(np.vdot(moved, moved) / curvature, *_STEP_RANGE) if curvature > 0 else 1e3
        at = trial
        recent.append(at.value)
    return at.point, Info(status, iteration, error, at.value)
