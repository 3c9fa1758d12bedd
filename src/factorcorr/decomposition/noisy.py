"""The noisy problems (5.5)-(5.7): the choice of penalties and corrections, and their solves."""

import math
from dataclasses import replace

import numpy as np

from factorcorr.core.correction import correction
from factorcorr.core.info import RankChoice
from factorcorr.core.samples import Sample
from factorcorr.decomposition import columns
from factorcorr.decomposition.parts import Parts, Settings
from factorcorr.decomposition.programs import Known, Penalties
from factorcorr.solvers.factored.outliers import OutlierFit
from factorcorr.solvers.factored.pilot import Fit, Pilot
from factorcorr.solvers.factored.problem import Correction
from factorcorr.solvers.factored.sample_noise import SampleNoise

_SMALL = 300


def decompose_noisy(sample: Sample, settings: Settings) -> Parts:
    """Solve (5.6) or (5.7), taking from a pilot fit whatever `settings` leaves open."""
    if (scales := columns.noise_scales(sample, settings)) is None:
        return _solved(sample, settings)
    return columns.in_own_units(_solved(columns.divided(sample, scales), settings), scales)


def _solved(sample: Sample, settings: Settings) -> Parts:
    known, count = Known(sample, settings), max(len(sample.noisy), 1)
    pilot = known.pilot(outliers=settings.sparse_penalty != math.inf)
    fit, choice = None, None
    given = settings.penalty, settings.sparse_penalty, settings.corrections
    if None in given or settings.rank is not None:
        fit, choice = _pilot_fit(pilot, sample, settings)
    penalties = _first_penalties(known, pilot, fit, count)
    parts = known.solve(penalties, fit.factors if fit else np.zeros((pilot.size, 0)))

    iterations = pilot.steps + parts.info.iterations
    for _ in range(settings.corrections or 0):
        factors, g = parts.factors(settings.psd), parts.sparse.copy()
        g.data = correction(g.data)
        penalties = replace(
            penalties,
            correction=Correction.along(factors, correction(parts.values), known.height),
            loss=known.thresholds(penalties.sparse, known.gather(g)),
        )
        parts = known.solve(penalties, factors)
        iterations += parts.info.iterations

    if choice is None or fit is None or fit.rank != len(parts.values):
        choice = RankChoice("The penalties and constraints leave this rank.", tuple(parts.values))
    noise = (fit or pilot.assess(parts.factors(settings.psd))).noise
    scatter = sample.scatter * (1 if settings.symmetric else 0.5)
    info = replace(
        parts.info,
        iterations=iterations,
        objective=(parts.info.objective + scatter) / count,
        penalty=penalties.low_rank / count,
        sparse_penalty=penalties.sparse / count,
        noise=noise if noise > pilot.floor else 0.0,
        rank_choice=choice,
    )
    return replace(parts, info=info)


def _pilot_fit(pilot: Pilot, sample: Sample, settings: Settings) -> tuple[Fit, RankChoice]:
    entries = sample.all_known()[0]
    variances = entries.values[entries.rows == entries.cols] if settings.psd else np.zeros(0)
    covariance = len(variances) == pilot.size and (variances > 0).all()
    allowance = SampleNoise(pilot, variances).allowance if covariance else None
    fit, choice = pilot.grow(settings.rank, allowance)
    if settings.rank is None and pilot.known <= _SMALL and (sharp := _sharper(pilot, fit)):
        return sharp, pilot.explain(sharp, np.zeros(0))
    if settings.rank is None and not fit.rank and pilot.largest_rank <= 3:
        reason = "The matrix is too small to tell structure from noise, so one factor is kept."
        return pilot.fill(fit, 1), replace(choice, reason=reason)
    if settings.rank is None:
        return fit, choice
    return pilot.fill(fit, settings.rank), replace(choice, reason="This rank was requested.")


def _sharper(pilot: Pilot, fit: Fit) -> Fit | None:
    """Look for a higher rank at which the misfit collapses: a short spectrum shows no edge."""
    plain = Pilot(pilot.data, pilot.height, pilot.rng)
    trial = plain.refit(plain.assess(fit.factors), shrink=0.01)
    for rank in range(fit.rank + 1, min(fit.rank + 4, pilot.largest_rank)):
        if (spare := pilot.freedom(rank)) < 1 or fit.noise <= pilot.floor:
            break
        trial = plain.fill(trial, rank)
        # Few spare entries can all be small by chance.
        if trial.noise < 0.3 * 0.001 ** (1 / spare) * fit.noise:
            return pilot.assess(trial.factors)
    return None


def _first_penalties(known: Known, pilot: Pilot, fit: Fit | None, count: int) -> Penalties:
    settings = known.settings
    if settings.penalty is not None:
        low_rank = settings.penalty * count
    else:
        low_rank = pilot.penalty(fit) if fit and settings.rank is None else 0.0
    if settings.sparse_penalty is not None:
        sparse = settings.sparse_penalty * count
    else:
        sparse = fit.threshold if isinstance(fit, OutlierFit) else math.inf
    if fit is None or settings.corrections is not None:
        return Penalties(low_rank, None, sparse, known.thresholds(sparse))

    loss = fit.loss
    if settings.sparse_penalty is not None and loss.low is not None and loss.high is not None:
        loss = known.thresholds(sparse, (loss.low + loss.high) / (loss.low - loss.high))
    return Penalties(low_rank, pilot.correction(fit.factors, low_rank), sparse, loss)
