"""The noise level of a sparse regression, from the data alone."""

import numpy as np

from factorcorr.core.types import BoolArray
from factorcorr.regression.inputs import Sample
from factorcorr.regression.least_squares import Refit, refit, significant
from factorcorr.solvers.lasso.optimality import Thresholds
from factorcorr.solvers.lasso.working_set import origin, solve
from factorcorr.theory.lasso_bounds import lasso_penalty

#: Proposition 3.3 needs κ > 1 and c > 0. More margin than this only adds bias.
_KAPPA, _C = 1.06, 0.05
#: A search for columns runs at this share of the penalty, and again at this share if it fails.
_DEPTH = 0.65
#: True columns can hide in each other's variance, so give up only after this many proposals.
_ENOUGH_PROPOSALS = 150
_MOST_FAILURES, _MOST_SEARCHES = 10, 100
_MOST_COLUMNS = 3000
#: With at most this many columns, and twice as many rows, all are fitted at once.
_FEW_COLUMNS = 500


def noise_penalty(sample: Sample, candidates: int, noise: float) -> float:
    """Return the penalty on standardised columns that noise of this level seldom overcomes."""
    return lasso_penalty(sample.size, max(candidates, 2), noise, kappa=_KAPPA, c=_C)


def estimate_noise(sample: Sample, allowed: BoolArray) -> tuple[float, Refit]:
    """Return the noise's standard deviation and the fit that leaves it, in the solver's units.

    At first all of the response counts as noise. A lasso at that level proposes columns, least
    squares keeps the significant ones, and their residual gives a lower level. The columns kept
    are not penalised in the next search, so their shrinkage is never taken for noise.
    """
    candidates = int(np.count_nonzero(allowed))
    if candidates <= min(sample.freedom / 2, _FEW_COLUMNS):
        full = refit(sample, np.flatnonzero(allowed))
        return full.noise(sample), significant(sample, full, candidates)
    best, pilot = refit(sample, np.empty(0, np.intp)), origin(sample.design)
    most = int(min(sample.freedom / 2, _MOST_COLUMNS))
    failures = 0
    for _ in range(_MOST_SEARCHES):
        price = _DEPTH ** (1 + failures) * noise_penalty(sample, candidates, best.noise(sample))
        prices = np.where(allowed, price, np.inf)
        prices[best.columns] = 0.0
        pilot = solve(sample.design, Thresholds(prices, prices), pilot, 1e-3, 100)
        support = np.flatnonzero(pilot.coef)
        largest = support[np.argsort(-np.abs(pilot.coef[support]))[:most]]
        found = significant(sample, refit(sample, np.sort(largest)), candidates)
        if found.score(sample, candidates) < best.score(sample, candidates) - 1e-6:
            best, failures = found, 0
            continue
        failures += 1
        enough = min(len(best.columns) + _ENOUGH_PROPOSALS, 1.5 * most, 0.9 * candidates)
        if len(support) >= enough or failures == _MOST_FAILURES:
            break
    return best.noise(sample), best
