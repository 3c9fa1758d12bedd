"""The rank of a correlation matrix: by its spectrum and, where that is short, by comparing fits."""

import math

import numpy as np
from scipy.special import chdtri, fdtri

from factorcorr.core.info import RankChoice
from factorcorr.solvers.factored.pilot import Fit, Pilot
from factorcorr.solvers.factored.sample_noise import FEWEST_SAMPLES, SMALL, SampleNoise

_LOOK_AHEAD = 4
_LEVEL = 0.005
#: With fewer spare entries than this, the residual says little about the noise.
_FEW_SPARE = 8


def choose_rank(
    pilot: Pilot, n_samples: float | None, *, compare_fits: bool = True
) -> tuple[Fit, RankChoice]:
    """Return the pilot fit of the rank that the known correlations support."""
    noise = SampleNoise(pilot, 1.0, n_samples)
    fit, choice = pilot.grow(allowance=noise.allowance)
    small = np.count_nonzero(pilot.degrees) <= SMALL or pilot.known <= pilot.size
    if small and compare_fits and (better := _look_ahead(pilot, fit, noise)) is not fit:
        return better, pilot.explain(better, np.zeros(0))
    if not small and n_samples is None and noise.implied_samples(fit) < FEWEST_SAMPLES:
        # Many strong factors look like the noise of a very short sample, until they run out.
        bolder, why = pilot.grow(FEWEST_SAMPLES - 5)
        if bolder.rank < FEWEST_SAMPLES - 5 and bolder.noise < fit.noise / 4:
            return bolder, why
    return fit, choice


def _look_ahead(pilot: Pilot, fit: Fit, noise: SampleNoise) -> Fit:
    """Return the last of the next few ranks that improves the fit by more than noise would."""
    chosen, fit = fit, pilot.refit(fit, accuracy=1e-4, shrink=0.01)
    while fit.rank < min(chosen.rank + _LOOK_AHEAD, pilot.size) and fit.noise > pilot.floor:
        larger = pilot.extend(fit, pilot.examine(fit).directions(1), accuracy=1e-4, shrink=0.01)
        if larger.rank <= fit.rank:
            break
        if _significant(pilot, fit, larger, noise):
            chosen = larger
        fit = larger
    return chosen


def _significant(pilot: Pilot, smaller: Fit, larger: Fit, noise: SampleNoise) -> bool:
    """Apply an F test that allows for the new factor's being picked to fit best."""
    before, after = (2 * pilot.data.pull(fit.factors)[0] for fit in (smaller, larger))
    spare, still_spare = (max(pilot.freedom(fit.rank), 0.0) for fit in (smaller, larger))
    left = still_spare**2 / spare if spare else 0.0
    used = max(spare - left, 1.0)

    uniqueness = noise.uniqueness(larger)
    # Uneven and dependent noise both lend more to the best direction than even noise does.
    reach = np.mean(uniqueness**2) / uniqueness.mean() ** 2
    reach *= noise.ends(larger)[0] ** 2
    gain = (before - after) / reach

    measured = after / left * used * fdtri(used, left, 1 - _LEVEL) if left > 0.5 else math.inf
    if noise.n_samples is not None:
        expected = noise.uniqueness(smaller).mean() ** 2 / noise.n_samples
        variance = max(expected, after / left) if left >= _FEW_SPARE else expected
        return gain > variance * chdtri(used, _LEVEL)
    if left >= _FEW_SPARE:
        return gain > measured
    # Too little is left to measure the noise, so do not write off a large misfit as noise.
    plausible = min(0.1, pilot.data.typical_size / 4)
    exact = larger.noise <= 1e3 * pilot.floor and still_spare >= 1
    return exact or gain > measured or before - after > plausible**2 * chdtri(used, _LEVEL)
