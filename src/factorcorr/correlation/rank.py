"""The rank of a correlation matrix, whose noise may be independent or that of a sample."""

import math
from functools import partial

import numpy as np
from scipy.special import chdtri, fdtri

from factorcorr.core.info import RankChoice
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.edge import Evidence
from factorcorr.solvers.factored.pilot import Fit, Pilot

#: Up to this size a spectrum has too few points to show an edge, so fits are compared as well.
_SMALL = 50
_LOOK_AHEAD = 4
_LEVEL = 0.005
#: With fewer spare entries than this, the residual says little about the noise.
_FEW_SPARE = 8
#: Correlations are presumed to come from at least this many observations.
_FEWEST_SAMPLES = 20


def choose_rank(
    pilot: Pilot, n_samples: float | None, *, compare_fits: bool = True
) -> tuple[Fit, RankChoice]:
    """Return the pilot fit of the rank that the known correlations support."""
    fit, choice = pilot.grow(allowance=partial(_allowance, pilot, n_samples))
    small = np.count_nonzero(pilot.degrees) <= _SMALL or pilot.known <= pilot.size
    if small and compare_fits and (better := _look_ahead(pilot, fit, n_samples)) is not fit:
        return better, pilot.explain(better, np.zeros(0))
    return fit, choice


def _uniqueness(fit: Fit) -> FloatArray:
    return np.maximum(1 - np.sum(fit.factors**2, axis=1), 0.01)


def _aspect(pilot: Pilot, fit: Fit, n_samples: float | None) -> float:
    """Return variables over observations, inferring the observations from the noise if need be."""
    if n_samples is None:
        # A sample correlation's residual has variance ψᵢ ψⱼ / observations.
        n_samples = max((_uniqueness(fit).mean() / fit.noise) ** 2, _FEWEST_SAMPLES)
    return (pilot.size - fit.rank) / max(n_samples - fit.rank, 1)


def _sample_edges(aspect: float, share: float) -> tuple[float, float]:
    """Return the spectrum's two ends for a sample's noise, over those for independent noise.

    Seeing a share of the entries adds a semicircle to the Marchenko-Pastur law. The ends are
    the turning points of the sum of their R-transforms.
    """
    skew = share * math.sqrt(aspect / share)
    z = np.geomspace(1e-2, 1e2, 200)

    def end(sign: int) -> float:
        usable = z[sign * skew * z < 1]
        curve = 1 / usable + (1 - share) * usable + share * usable / (1 - sign * skew * usable)
        return float(curve.min(initial=np.inf)) / 2

    return end(1), end(-1)


def _allowance(pilot: Pilot, n_samples: float | None, fit: Fit, found: Evidence) -> float:
    """Return how far past the independent edge the noise of a sample could reach."""
    top, bottom = _sample_edges(_aspect(pilot, fit, n_samples), pilot.share)
    if n_samples is not None or pilot.size <= _SMALL or bottom > 0.97:
        return top
    # A sample's noise also falls short at the bottom, where no missing factor can reach.
    shortfall = (1 + found.ratios[-1] * math.sqrt(pilot.inflation(fit.rank))) / (1 - bottom)
    return 1 + (top - 1) * float(np.clip(2 * shortfall, 0, 1))


def _look_ahead(pilot: Pilot, fit: Fit, n_samples: float | None) -> Fit:
    """Return the last of the next few ranks that improves the fit by more than noise would."""
    chosen, fit = fit, pilot.refit(fit, accuracy=1e-4, shrink=0.01)
    while fit.rank < min(chosen.rank + _LOOK_AHEAD, pilot.size) and fit.noise > pilot.floor:
        larger = pilot.extend(fit, pilot.examine(fit).directions(1), accuracy=1e-4, shrink=0.01)
        if larger.rank <= fit.rank:
            break
        if _significant(pilot, fit, larger, n_samples):
            chosen = larger
        fit = larger
    return chosen


def _significant(pilot: Pilot, smaller: Fit, larger: Fit, n_samples: float | None) -> bool:
    """Apply an F test that allows for the new factor's being picked to fit best."""
    before, after = (2 * pilot.data.pull(fit.factors)[0] for fit in (smaller, larger))
    spare, still_spare = (max(pilot.freedom(fit.rank), 0.0) for fit in (smaller, larger))
    left = still_spare**2 / spare if spare else 0.0
    used = max(spare - left, 1.0)

    uniqueness = _uniqueness(larger)
    # Uneven and dependent noise both lend more to the best direction than even noise does.
    reach = np.mean(uniqueness**2) / uniqueness.mean() ** 2
    reach *= _sample_edges(_aspect(pilot, larger, n_samples), pilot.share)[0] ** 2
    gain = (before - after) / reach

    measured = after / left * used * fdtri(used, left, 1 - _LEVEL) if left > 0.5 else math.inf
    if n_samples is not None:
        expected = _uniqueness(smaller).mean() ** 2 / n_samples
        variance = max(expected, after / left) if left >= _FEW_SPARE else expected
        return gain > variance * chdtri(used, _LEVEL)
    if left >= _FEW_SPARE:
        return gain > measured
    # Too little is left to measure the noise, so do not write off a large misfit as noise.
    plausible = min(0.1, pilot.data.typical_size / 4)
    exact = larger.noise <= 1e3 * pilot.floor and still_spare >= 1
    return exact or gain > measured or before - after > plausible**2 * chdtri(used, _LEVEL)
