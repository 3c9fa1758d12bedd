"""The test of global optimality.

Let Z be ``penalty * (I - F)`` less the forces of all cells, multipliers included. The gradient
is ``Z @ V``. A feasible V solves the convex problem exactly when that vanishes and Z is positive
semidefinite, and an eigenvector with a negative eigenvalue is a column that would do better.
"""

from typing import NamedTuple

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.problem import Smooth
from factorcorr.solvers.lanczos import Spectrum, lanczos
from factorcorr.solvers.lbfgs import Iterate

_FEWEST_STEPS = 24
_MOST_STEPS = 400


class Violations(NamedTuple):
    """How far Z falls below zero along each of some unit `directions`, worst first."""

    sizes: FloatArray
    directions: FloatArray

    @property
    def worst(self) -> float:
        """The largest violation, or zero."""
        return float(self.sizes.max(initial=0.0))


def violations(
    smooth: Smooth, at: Iterate, allowed: float, wanted: int, rng: np.random.Generator
) -> Violations:
    """Find up to `wanted` directions in which Z is negative, at a point on its principal axes.

    Columns that Z maps to less than `allowed` need no search. Leaving them out keeps their
    cluster of zero eigenvalues from hiding a small negative one.
    """
    factors, problem = at.point, smooth.problem
    pulling = [(term.cells, term.forces(factors)) for term in smooth.terms]
    pulling = [(cells, forces) for cells, forces in pulling if forces.any()]

    def negated(vector: FloatArray) -> FloatArray:
        image = -problem.penalise(vector)
        image[at.pressed] -= at.pressure * vector[at.pressed]
        for cells, forces in pulling:
            image += cells.multiply(forces, vector)
        return image

    def settled(spectrum: Spectrum) -> bool:
        top, error = spectrum.values[0], spectrum.errors[0]
        if top > allowed:
            return len(spectrum.values) >= max(16, 5 * wanted) and error < top
        return len(spectrum.values) >= _FEWEST_STEPS and top + 3 * error < allowed

    lengths = np.linalg.norm(factors, axis=0)
    null = np.linalg.norm(at.gradient, axis=0) < allowed * lengths
    outside = np.linalg.qr(factors[:, null])[0]
    start = rng.standard_normal(problem.size)
    spectrum = lanczos(negated, start, _MOST_STEPS, outside=outside, settled=settled)
    count = min(int(np.sum(spectrum.values > 0)), wanted)
    return Violations(spectrum.values[:count], spectrum.vectors(count))
