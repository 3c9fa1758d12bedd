"""What a Gaussian factor model says about rows with gaps."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri

from factorcorr.core import packed
from factorcorr.core.coverage import distinct_rows
from factorcorr.core.factor_form import FactorForm, require_regular, strips
from factorcorr.core.memory import check_dense
from factorcorr.core.types import BoolArray, FloatArray, IntArray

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
    if not form.links and form.residual.diagonal().min() >= _LEAST_UNIQUENESS:
        return _through_factors(form, values, observed)
    # Either way there is one dense system per pattern of gaps, so take the smaller.
    route = _through_covariance if observed.mean() < 0.4 else _through_precision
    return route(form, values, observed)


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


def _through_covariance(form: FactorForm, values: FloatArray, observed: BoolArray) -> Conditional:
    """Regress on the observed cells."""
    scores = np.zeros((len(values), form.loadings.shape[1]))
    variance, distance, logdet = np.ones(values.shape), *np.zeros((2, len(values)))
    for pattern, rows in _by_pattern(observed):
        if (seen := np.flatnonzero(pattern)).size:
            check_dense((len(seen), len(form)), "The correlations of a row's observed cells")
            across = form.loadings[seen] @ form.loadings.T + form.residual[seen].toarray()
            whiten, logdet[rows] = _inverse_root(across[:, seen])
            white, across = values[np.ix_(rows, seen)] @ whiten.T, whiten @ across
            scores[rows], values[rows] = white @ whiten @ form.loadings[seen], white @ across
            variance[rows] = np.maximum(1 - np.sum(across**2, axis=0), 0.0) * ~pattern
            distance[rows] = np.sum(white**2, axis=1)
    return Conditional(scores, values, variance, distance, logdet)


def _through_precision(form: FactorForm, values: FloatArray, observed: BoolArray) -> Conditional:
    """Invert the gaps' block of the precision matrix, which gives their covariance."""
    gappy = np.flatnonzero(~observed.all(axis=0))
    check_dense((len(gappy), len(gappy)), "The precision of the variables with gaps")
    precision = np.empty((len(gappy), len(gappy)))
    for strip in strips(len(gappy)):
        units = np.equal.outer(np.arange(len(form)), gappy[strip]).astype(float)
        precision[strip] = form.solve(units)[gappy].T
    pulls = form.solve(values.T)[gappy] if gappy.size else values.T[:0]

    variance, logdet = np.zeros(values.shape), np.full(len(values), form.logdet())
    for pattern, rows in _by_pattern(observed):
        if (gaps := np.flatnonzero(~pattern[gappy])).size:
            root, of_gaps = _inverse_root(precision[np.ix_(gaps, gaps)])
            cells = np.ix_(rows, gappy[gaps])
            values[cells] = -(root @ pulls[np.ix_(gaps, rows)]).T @ root
            variance[cells] = np.sum(root**2, axis=0)
            logdet[rows] += of_gaps
    solved = form.solve(values.T).T
    distance = np.einsum("ti,ti->t", solved, values)
    return Conditional(solved @ form.loadings, values, variance, distance, logdet)


def _by_pattern(observed: BoolArray) -> Iterator[tuple[BoolArray, IntArray]]:
    patterns, pattern_of = distinct_rows(observed)
    groups = np.split(np.argsort(pattern_of), np.cumsum(np.bincount(pattern_of))[:-1])
    return zip(patterns, groups, strict=True)


def _inverse_root(matrix: FloatArray) -> tuple[FloatArray, float]:
    """Return the inverse of the lower Cholesky factor, and the matrix's log-determinant."""
    root, failed = dpotrf(matrix, lower=True)
    pivots = np.diag(root) ** 2
    require_regular(0 * pivots if failed else pivots)
    return dtrtri(root, lower=True)[0], float(np.log(pivots).sum())
