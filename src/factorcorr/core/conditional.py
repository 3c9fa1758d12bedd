"""What a Gaussian factor model says about rows with gaps."""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from factorcorr.core import packed
from factorcorr.core.coverage import distinct_rows
from factorcorr.core.factor_form import FactorForm, strips
from factorcorr.core.memory import check_dense
from factorcorr.core.types import BoolArray, FloatArray

#: Woodbury's formula, which the quick path uses, keeps ten digits down to this uniqueness.
_LEAST_UNIQUENESS = 5e-7


class Conditional(NamedTuple):
    """Each row given its observed cells, in standard units.

    Attributes
    ----------
    scores : ndarray
        The expected factors.
    filled, variance : ndarray
        The mean and variance of each cell: its value and zero where it is observed.
    distance, logdet : ndarray
        The observed cells' squared Mahalanobis distance, and their correlations' log-determinant.
    """

    scores: FloatArray
    filled: FloatArray
    variance: FloatArray
    distance: FloatArray
    logdet: FloatArray


def condition(form: FactorForm, rows: FloatArray) -> Conditional:
    """Condition on standardised `rows`, which have NaN for gaps."""
    observed = ~np.isnan(rows)
    values = np.where(observed, rows, 0.0)
    if form.links or form.residual.diagonal().min() < _LEAST_UNIQUENESS:
        return _through_precision(form, values, observed)
    return _through_factors(form, values, observed)


def _through_factors(form: FactorForm, values: FloatArray, observed: BoolArray) -> Conditional:
    """With a diagonal residual, each pattern of gaps needs only a k × k system."""
    loadings, noise = form.loadings, form.residual.diagonal()
    rank, products = loadings.shape[1], packed.outer(loadings)
    patterns, pattern_of = distinct_rows(observed)
    doubt = patterns @ (products / noise[:, None]) + packed.pack(np.eye(rank))
    logdet = packed.invert(doubt, rank) + patterns @ np.log(noise)
    scores = packed.times(doubt, pattern_of, values @ (loadings / noise[:, None]))
    filled = scores @ loadings.T
    distance = np.where(observed, values - filled, 0.0) ** 2 @ (1 / noise) + np.sum(scores**2, 1)
    variance = ((doubt * packed.multiplicity(rank)) @ products.T + noise) * ~patterns
    np.copyto(filled, values, where=observed)
    return Conditional(scores, filled, variance[pattern_of], distance, logdet[pattern_of])


def _through_precision(form: FactorForm, values: FloatArray, observed: BoolArray) -> Conditional:
    """Otherwise the gaps' covariance is the inverse of their block of the precision matrix."""
    gappy = np.flatnonzero(~observed.all(axis=0))
    check_dense((len(gappy), len(gappy)), "The precision of the variables with gaps")
    precision = np.empty((len(gappy), len(gappy)))
    for strip in strips(len(gappy)):
        units = np.equal.outer(np.arange(len(form)), gappy[strip]).astype(float)
        precision[strip] = form.solve(units)[gappy].T
    pulls = form.solve(values.T)[gappy] if gappy.size else values.T[:0]

    variance, logdet = np.zeros(values.shape), np.full(len(values), form.logdet())
    patterns, pattern_of = distinct_rows(observed)
    groups = np.split(np.argsort(pattern_of), np.cumsum(np.bincount(pattern_of))[:-1])
    for pattern, rows in zip(patterns, groups, strict=True):
        if (gaps := np.flatnonzero(~pattern[gappy])).size:
            root = dtrtri(dpotrf(precision[np.ix_(gaps, gaps)], lower=True)[0], lower=True)[0]
            cells = np.ix_(rows, gappy[gaps])
            values[cells] = -(root @ pulls[np.ix_(gaps, rows)]).T @ root
            variance[cells] = np.sum(root**2, axis=0)
            logdet[rows] -= 2 * np.log(np.diag(root)).sum()
    solved = form.solve(values.T).T
    distance = np.einsum("ti,ti->t", solved, values)
    return Conditional(solved @ form.loadings, values, variance, distance, logdet)
