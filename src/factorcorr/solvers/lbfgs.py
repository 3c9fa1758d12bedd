"""Preconditioned limited-memory BFGS, as a stream of iterates.

SciPy's version takes no preconditioner, and its line search gives up once rounding hides the
decrease, well short of the gradients that a certificate needs.

A function may confine each row of its argument to a ball. Rows that press on their sphere then
slide along it, so the bound costs no outer loop.
"""

from collections import deque
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from factorcorr.core.types import FloatArray, IntArray

_MEMORY = 8
_MOST_BACKTRACKS = 30
_ROUNDING = 1e-10


class Iterate(NamedTuple):
    """A point, with the function's value and gradient there.

    The rows `pressed` are held back by their spheres. `pressure` is their Lagrange multipliers,
    and the gradient is the Lagrangian's.
    """

    point: FloatArray
    value: float
    gradient: FloatArray
    pressed: IntArray = np.zeros(0, dtype=int)
    pressure: FloatArray = np.zeros(0)

    def tangent(self, step: FloatArray, metric: FloatArray | None = None) -> FloatArray:
        """Take from `step`, in place, what would move a pressed row off its sphere."""
        if (rows := self.pressed).size:
            normals = self.point[rows]
            away = normals if metric is None else normals * metric[rows]
            step[rows] -= (
                away * (np.vecdot(normals, step[rows]) / np.vecdot(normals, away))[:, None]
            )
        return step


Function = Callable[[FloatArray], Iterate]


def descend(function: Function, start: FloatArray, compliance: FloatArray) -> Iterator[Iterate]:
    """Yield the start and then ever better iterates, until no step helps.

    `compliance` approximates the inverse of the Hessian's diagonal.
    """
    pairs: deque[tuple[FloatArray, FloatArray, float]] = deque(maxlen=_MEMORY)
    scale = 0.7
    current: Iterate | None = function(start)
    while current is not None:
        yield current
        direction = -current.gradient
        shares = []
        for step, change, curvature in reversed(pairs):
            shares.append(np.vdot(step, direction) / curvature)
            direction -= shares[-1] * change
        direction = current.tangent(direction * compliance, compliance)
        direction *= scale
        for (step, change, curvature), share in zip(pairs, reversed(shares), strict=True):
            direction += (share - np.vdot(change, direction) / curvature) * step

        previous, current = current, _backtrack(function, current, current.tangent(direction))
        if current is not None:
            step = current.point - previous.point
            change = current.tangent(current.gradient - previous.gradient)
            curvature = float(np.vdot(step, change))
            expected = float(np.vdot(change, current.tangent(change * compliance, compliance)))
            if curvature > 0 and expected > 0:
                pairs.append((step, change, curvature))
                scale = curvature / expected
            else:  # Near a saddle: longer steps leave it sooner.
                scale *= 2


def _backtrack(function: Function, current: Iterate, direction: FloatArray) -> Iterate | None:
    slope = float(np.vdot(current.gradient, direction))
    if not slope < 0:
        return None
    length = 1.0
    for _ in range(_MOST_BACKTRACKS):
        trial = function(current.point + length * direction)
        rise = trial.value - current.value
        if rise <= 1e-4 * length * slope:
            return trial
        # Where rounding hides the decrease, the slope still shows it (Hager and Zhang, 2005).
        hidden = rise <= _ROUNDING * abs(current.value)
        if hidden and np.vdot(trial.gradient, direction) <= -0.9 * slope:
            return trial
        vertex = -slope * length / (2 * (rise - slope * length))
        length *= min(vertex, 0.5) if vertex > 0.1 else 0.1
    return None
