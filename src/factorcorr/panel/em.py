"""Parameter-expanded EM for a strict factor model, on the observed cells.

With a prior it is variational Bayes, and its objective is minus the evidence lower bound.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.linalg

from factorcorr.core import packed
from factorcorr.core.types import FloatArray
from factorcorr.panel.blocks import Block, Totals
from factorcorr.panel.condensing import condensed
from factorcorr.panel.fit import LEAST_NOISE, Fit
from factorcorr.panel.prior import NOISE_ROWS, Belief, Prior
from factorcorr.panel.rows import Rows


@dataclass(frozen=True, eq=False)
class Problem:
    """Blocks in standard units, their totals, the prior if any, and the blocks that EM visits."""

    rows: Rows
    totals: Totals
    prior: Prior | None
    visited: Rows

    @classmethod
    def of(cls, rows: Rows, totals: Totals, prior: Prior | None, rank: int) -> "Problem":
        """Pose a problem with about `rank` factors."""
        return cls(rows, totals, prior, condensed(rows, totals, rank))


class _Sums(NamedTuple):
    """Expected sums, with g the scores and a one: ggᵀ for each variable and for all, and gx."""

    moments: FloatArray
    pooled: FloatArray
    cross: FloatArray
    misfit: float


class _Regression(NamedTuple):
    """New coefficients, the expected sum of squares of what they fit, and their posterior."""

    coefficients: FloatArray
    fitted: FloatArray
    doubt: FloatArray | None
    doubt_logdet: float


def _expect(block: Block, fit: Fit) -> _Sums:
    scores, moments, logdet, misfit = fit.posterior(block)
    trust, weights = block.weight * block.calm, block.by_pattern(block.weight)
    moments *= weights[:, None]
    packed.add_outer(moments, block.pattern_of, scores, trust)
    cross = (scores.T * trust) @ block.values
    total = float(trust @ misfit + weights @ logdet)
    return _Sums(block.patterns.T @ moments, moments.sum(axis=0), cross.T, total)


def step(problem: Problem, fit: Fit) -> tuple[float, Fit]:
    """Return the objective at `fit`, and the next EM iterate."""
    totals, prior, order = problem.totals, problem.prior, fit.rank + 1
    sums = problem.visited.total(_expect, fit)
    objective = (
        totals.counts @ np.log(2 * np.pi * fit.noise)
        + np.sum((totals.squares - 2 * fit.mean * totals.sums) / fit.noise)
        + sums.misfit
    ) / 2

    belief = None if prior is None else prior.belief(fit, totals)
    regress = _regress_alike if totals.complete else _regress_each
    coefficients, left, doubt, doubt_logdet = regress(sums, fit.noise, belief, order)
    left += totals.squares - 2 * np.einsum("ik,ik->i", coefficients, sums.cross)

    coefficients = coefficients @ _expansion(sums.pooled, order, totals.rows)
    # Turning the factors changes nothing, so take out any turn, and iterates can be compared.
    turn, _, back = np.linalg.svd(coefficients[:, :-1].T @ fit.loadings)
    coefficients[:, :-1] = coefficients[:, :-1] @ (turn @ back)
    if prior is None or belief is None:
        return objective, Fit(coefficients, np.maximum(left / totals.counts, LEAST_NOISE))
    noise = (left + NOISE_ROWS * prior.typical_noise) / (totals.counts + NOISE_ROWS)
    fit = Fit(coefficients, np.maximum(noise, LEAST_NOISE), doubt, doubt_logdet)
    return objective + belief.cost, fit


def _regress_each(sums: _Sums, noise: FloatArray, belief: Belief | None, order: int) -> _Regression:
    """Regress each variable on the scores of the rows in which it is observed."""
    doubt, right = sums.moments / noise[:, None], sums.cross / noise[:, None]
    if belief is not None:
        doubt += belief.precision
        right += belief.pull
    logdets, each = packed.invert(doubt, order), np.arange(len(noise))
    coefficients = packed.times(doubt, each, np.ascontiguousarray(right))
    fitted = np.einsum("ik,ik->i", coefficients, packed.times(sums.moments, each, coefficients))
    if belief is not None:
        fitted += (sums.moments * doubt) @ packed.multiplicity(order)
    return _Regression(coefficients, fitted, doubt, -logdets.sum())


def _regress_alike(
    sums: _Sums, noise: FloatArray, belief: Belief | None, order: int
) -> _Regression:
    """Without gaps the variables share their moments and their prior, and so one eigenbasis."""
    moments = packed.unpack(sums.pooled, order)
    if belief is None:
        coefficients = sums.cross @ np.linalg.inv(moments)
        return _Regression(coefficients, np.einsum("ik,ik->i", coefficients, sums.cross), None, 0.0)
    precision = packed.unpack(belief.precision[0], order)
    sizes, axes = scipy.linalg.eigh(moments, precision, check_finite=False)
    variances = 1 / (1 + sizes / noise[:, None])
    means = sums.cross @ axes * variances / noise[:, None]
    logdet = np.log(variances).sum() - len(noise) * np.linalg.slogdet(precision)[1]
    doubt = variances @ packed.outer(axes.T)
    return _Regression(means @ axes.T, (means**2 + variances) @ sizes, doubt, logdet)


def _expansion(pooled: FloatArray, order: int, rows: float) -> FloatArray:
    """Return the change of coefficients that gives the scores mean zero and unit covariance."""
    moments = packed.unpack(pooled, order)
    change = np.eye(order)
    change[:-1, -1] = shift = moments[:-1, -1] / moments[-1, -1]
    variances, axes = np.linalg.eigh((moments[:-1, :-1] - np.outer(shift, moments[-1, :-1])) / rows)
    change[:-1, :-1] = (axes * np.sqrt(variances)) @ axes.T
    return change
