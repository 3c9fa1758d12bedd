"""Parameter-expanded EM for a strict factor model, on the observed cells.

With a prior it is variational Bayes, and its objective is minus the evidence lower bound.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from factorcorr.core import packed
from factorcorr.core.types import Callback, FloatArray
from factorcorr.panel.blocks import Block, Totals
from factorcorr.panel.fit import LEAST_NOISE, Fit
from factorcorr.panel.prior import NOISE_ROWS, Prior
from factorcorr.panel.rows import Rows

#: One step may cut a residual variance to no less than this share of its EM update.
_BOLDEST_CUT = 0.1


@dataclass(frozen=True, eq=False)
class Problem:
    """Blocks in standard units, their totals, and the prior, if any."""

    rows: Rows
    totals: Totals
    prior: Prior | None


class Outcome(NamedTuple):
    """A fit, its objective, and how far the next step would move a loading or residual scale."""

    fit: Fit
    objective: float
    optimality: float


class _Sums(NamedTuple):
    """Expected sums, with g the scores and a one: ggᵀ for each variable and for all, and gx."""

    moments: FloatArray
    pooled: FloatArray
    cross: FloatArray
    misfit: float


def maximise(problem: Problem, fit: Fit, tol: float, max_iter: int, callback: Callback) -> Outcome:
    """Iterate from `fit` with Nesterov's momentum. A leap that does harm is taken back.

    Anderson mixing is no faster here, because it is drawn to the saddles among weak factors.
    """
    if problem.prior is not None and fit.doubt is None:
        fit = step(problem, fit)[1]
    best, retreat, slack = Outcome(fit, np.inf, np.inf), fit, 0.0
    previous, run = fit, 0
    for _ in range(max_iter):
        objective, plain = step(problem, fit)
        rise = objective - best.objective
        if fit is retreat:
            # Priors that follow the fit can make even a plain step raise the objective a little.
            slack = 10 * max(rise, 0.0)
        elif not rise <= slack + 1e-14 * np.sum(problem.totals.squares / fit.noise):
            fit, run = retreat, 0
            callback(best.optimality)
            continue
        bold = _hastened(fit, plain, problem.totals)
        best, retreat = Outcome(fit, objective, distance(fit, bold)), plain
        callback(best.optimality)
        if best.optimality <= tol:
            break
        overshot = (_flat(bold) - _flat(fit)) @ (_flat(bold) - _flat(previous)) < 0
        run = 0 if overshot else run
        fit, previous, run = _carried_on(previous, bold, run / (run + 3)), bold, run + 1
    return best


def distance(one: Fit, other: Fit) -> float:
    """Return the largest difference in a loading, a mean or a residual standard deviation."""
    in_noise = np.abs(np.sqrt(one.noise) - np.sqrt(other.noise)).max()
    return float(max(np.abs(one.coefficients - other.coefficients).max(), in_noise))


def _expect(block: Block, fit: Fit) -> _Sums:
    scores, moments, logdet, misfit = fit.posterior(block)
    trust, weights = block.weight * block.calm, block.by_pattern(block.weight)
    moments *= weights[:, None]
    packed.add_outer(moments, block.pattern_of, scores, trust)
    cross = (scores.T * trust) @ block.values
    return _Sums(
        block.patterns.T @ moments, moments.sum(axis=0), cross.T, trust @ misfit + weights @ logdet
    )


def step(problem: Problem, fit: Fit) -> tuple[float, Fit]:
    """Return the objective at `fit`, and the next EM iterate."""
    totals, prior, order = problem.totals, problem.prior, fit.rank + 1
    sums = problem.rows.total(_expect, fit)
    objective = (
        totals.counts @ np.log(2 * np.pi * fit.noise)
        + np.sum((totals.squares - 2 * fit.mean * totals.sums) / fit.noise)
        + sums.misfit
    ) / 2

    doubt, right = sums.moments / fit.noise[:, None], sums.cross / fit.noise[:, None]
    if prior is not None:
        belief = prior.belief(fit, totals)
        objective += belief.cost
        doubt += belief.precision
        right += belief.pull
    logdets = packed.invert(doubt, order)
    each = np.arange(len(right))
    coefficients = packed.times(doubt, each, np.ascontiguousarray(right))
    fitted = packed.times(sums.moments, each, coefficients)
    left = totals.squares + np.einsum("ik,ik->i", coefficients, fitted - 2 * sums.cross)

    coefficients = coefficients @ _expansion(sums.pooled, order, totals.rows)
    # Turning the factors changes nothing, so take out any turn, and iterates can be compared.
    turn, _, back = np.linalg.svd(coefficients[:, :-1].T @ fit.loadings)
    coefficients[:, :-1] = coefficients[:, :-1] @ (turn @ back)
    if prior is None:
        return objective, Fit(coefficients, np.maximum(left / totals.counts, LEAST_NOISE))
    left += (sums.moments * doubt) @ packed.multiplicity(order) + NOISE_ROWS * prior.typical_noise
    noise = np.maximum(left / (totals.counts + NOISE_ROWS), LEAST_NOISE)
    return objective, Fit(coefficients, noise, doubt, -logdets.sum())


def _expansion(pooled: FloatArray, order: int, rows: float) -> FloatArray:
    """Return the change of coefficients that gives the scores mean zero and unit covariance."""
    moments = packed.unpack(pooled, order)
    change = np.eye(order)
    change[:-1, -1] = shift = moments[:-1, -1] / moments[-1, -1]
    variances, axes = np.linalg.eigh((moments[:-1, :-1] - np.outer(shift, moments[-1, :-1])) / rows)
    change[:-1, :-1] = (axes * np.sqrt(variances)) @ axes.T
    return change


def _hastened(fit: Fit, plain: Fit, totals: Totals) -> Fit:
    """Lengthen the step of residual variances, which EM slows to a crawl as they near zero."""
    noise = fit.noise + (plain.noise - fit.noise) * (1 + fit.sharpness(totals))
    return _with_noise(plain, noise)


def _carried_on(previous: Fit, latest: Fit, momentum: float) -> Fit:
    coefficients = latest.coefficients + momentum * (latest.coefficients - previous.coefficients)
    noise = latest.noise + momentum * (latest.noise - previous.noise)
    return _with_noise(replace(latest, coefficients=coefficients), noise)


def _with_noise(fit: Fit, noise: FloatArray) -> Fit:
    least = np.maximum(_BOLDEST_CUT * fit.noise, LEAST_NOISE)
    return replace(fit, noise=np.clip(noise, least, fit.noise / _BOLDEST_CUT))


def _flat(fit: Fit) -> FloatArray:
    return np.concatenate([fit.coefficients.ravel(), fit.noise])
