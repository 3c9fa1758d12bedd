"""The thesis's correction function φ (§5.3), shared by the matrix and the lasso code."""

import numpy as np

from factorcorr.core.types import FloatArray

EPSILON = 0.05
TAU = 2.0


def phi(t: FloatArray, epsilon: float = EPSILON, tau: float = TAU) -> FloatArray:
    """Return φ(t), a smooth step from 0 at t = 0 to ±1 at t = ±1, half way at `epsilon`."""
    power = np.abs(t) ** tau
    return np.sign(t) * (1 + epsilon**tau) * power / (power + epsilon**tau)


def correction(values: FloatArray, epsilon: float = EPSILON, tau: float = TAU) -> FloatArray:
    """Return φ of each value relative to the largest: the thesis's functions f and g."""
    largest = np.abs(values).max(initial=0.0)
    if largest == 0:
        return np.zeros_like(values, dtype=float)
    return np.clip(phi(values / largest, epsilon, tau), -1.0, 1.0)
