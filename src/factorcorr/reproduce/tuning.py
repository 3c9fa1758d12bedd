"""The thesis's rule for the penalty (§6.4.1), which has to be told the noise level."""

import math
from collections.abc import Iterator

import numpy as np

from factorcorr.core.correction import correction
from factorcorr.core.entries import Entries
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.building import pair_term
from factorcorr.solvers.factored.engine import solve
from factorcorr.solvers.factored.problem import Correction, Problem, strengths

_STEP = 1.25
_MOST_STEPS = 16


def tuned_by_deviation(
    known: Entries, noise_norm: float, rng: np.random.Generator
) -> Iterator[FloatArray]:
    """Yield the loadings of NPLS, ANPLS₁, ANPLS₂ and so on, each with its own penalty.

    Each penalty rises from a small value for as long as the fit deviates from the data by less
    than the noise and its rank goes on falling.
    """
    n, term = known.shape[0], pair_term(known, 1.0)
    # Theorem 6.1's order: the spectral norm of the noise.
    order = 2 * noise_norm * math.sqrt(2 / n)
    loadings: FloatArray = np.zeros((n, 0))
    f: Correction | None = None

    def fitted(penalty: float, start: FloatArray) -> tuple[FloatArray, bool]:
        problem = Problem(n, None, (term,), penalty=penalty, correction=f, bound=1.0)
        factors = solve(problem, start, tol=1e-3, max_iter=2000, rng=rng).factors
        return factors, 2 * term.pull(factors)[0] < noise_norm**2

    while True:
        penalty = 0.7 * order
        loadings, close = fitted(penalty, loadings)
        for _ in range(0 if close else _MOST_STEPS):
            penalty /= _STEP
            loadings, close_at_last = fitted(penalty, loadings)
            if close_at_last:
                break
        for _ in range(_MOST_STEPS if close else 0):
            penalty *= _STEP
            candidate, close = fitted(penalty, loadings)
            if not close or (penalty > order and candidate.shape[1] >= loadings.shape[1]):
                break
            loadings = candidate
        yield loadings
        f = Correction.along(loadings, correction(strengths(loadings, None)), None)
