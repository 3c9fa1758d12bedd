"""Least squares on a few columns, and the removal of those that noise could explain."""

import math
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrs, dpstrf, dtrtri

from factorcorr.core.errors import InputError
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.regression.inputs import Sample

#: The Gram matrix of this many columns takes 800 MB.
_MOST_COLUMNS = 10_000
#: A column is redundant when the others leave less than this share of its squared length.
_DEPENDENT = 1e-13
#: A squared error below this share of the response's is rounding.
_EXACT = 1e-14


class Refit(NamedTuple):
    """A least-squares fit, in the solver's units."""

    coef: FloatArray
    #: The columns used, which are independent, and the Cholesky factor of their Gram matrix.
    columns: IntArray
    factor: FloatArray
    squared_error: float
    #: The largest pull left on those columns, which is zero at the exact solution.
    optimality: float

    def noise(self, sample: Sample) -> float:
        """Return the residual's standard deviation, allowing for the fitted coefficients."""
        freedom = max(sample.freedom - len(self.columns), 1.0)
        return math.sqrt(max(self.squared_error, _EXACT) * sample.size / freedom)

    def score(self, sample: Sample, candidates: int) -> float:
        """Return the log of the squared error plus the columns' tolls. Lower is better."""
        tolls = _tolls(sample, len(self.columns), candidates)
        return math.log(max(self.squared_error, _EXACT)) + float(tolls.sum())


def refit(sample: Sample, columns: IntArray) -> Refit:
    """Fit by least squares on `columns`. Those that repeat others get the coefficient zero."""
    design = sample.design
    coef = np.zeros(len(design.scales))
    if not columns.size:
        return Refit(coef, columns, np.empty((0, 0)), float(design.target @ design.target), 0.0)
    if len(columns) > _MOST_COLUMNS:
        raise InputError(
            f"Least squares on {len(columns):,} columns is past the limit of {_MOST_COLUMNS:,}. "
            "Raise alpha or threshold."
        )
    factor, order, rank, _ = dpstrf(design.gram(columns), tol=_DEPENDENT)
    columns, factor = columns[order[:rank] - 1], np.triu(factor[:rank, :rank])
    pull = design.correlations[columns]
    for _ in range(2):  # The second step removes the rounding of the first.
        coef[columns] += dpotrs(factor, pull)[0]
        residual = design.residual(coef, columns)
        pull = design.correlate(residual, columns)
    return Refit(coef, columns, factor, float(residual @ residual), float(np.abs(pull).max()))


def significant(sample: Sample, fit: Refit, candidates: int) -> Refit:
    """Drop columns, weakest first, until each explains more than the luckiest noise would."""
    if not fit.columns.size:
        return fit
    # The inverse Gram matrix is root·rootᵀ, less one outer product for each column dropped.
    root = dtrtri(fit.factor)[0]
    variances, dropped = np.einsum("ij,ij->i", root, root), np.empty(root.shape)
    values, kept = fit.coef[fit.columns], np.ones(len(root), bool)
    error = max(fit.squared_error, _EXACT)
    for count, toll in enumerate(_tolls(sample, len(root), candidates)[::-1]):
        losses = np.divide(values**2, variances, out=np.full(len(root), np.inf), where=kept)
        weakest = losses.argmin()
        if math.log1p(losses[weakest] / error) > toll:
            break
        column = root @ root[weakest] - dropped[:count, weakest] @ dropped[:count]
        dropped[count] = column / math.sqrt(variances[weakest])
        values = values - column * (values[weakest] / variances[weakest])
        variances = np.maximum(variances - dropped[count] ** 2, 1.0)
        error, kept[weakest] = error + losses[weakest], False
    return fit if kept.all() else refit(sample, np.sort(fit.columns[kept]))


def _tolls(sample: Sample, columns: int, candidates: int) -> FloatArray:
    """Return how far the first, second, … column must lower the log of the squared error.

    With d degrees of freedom left, the best of n useless candidates lowers it by up to about
    2·log(n) / d.
    """
    freedom = np.maximum(sample.freedom - np.arange(1, columns + 1), 1.0)
    return 2 * math.log(max(candidates, 2)) / freedom
