"""A strict factor model while it is being fitted, and what it says about a block of rows."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorcorr.core import packed
from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel.blocks import Block, Totals

LEAST_NOISE = 1e-6
#: For so few factors and so many variables, BLAS spends longer packing rows than multiplying.
_THIN, _WIDE = 10, 200


class Posterior(NamedTuple):
    """The distribution of the factors in each row of a block.

    Attributes
    ----------
    scores : ndarray
        Each row's mean, followed by a one for the intercept.
    covariance, logdet : ndarray
        For each pattern, the packed covariance in a row of unit calm, and its inverse's
        log-determinant.
    misfit : ndarray
        Each row's squared Mahalanobis distance, less terms that the `Totals` supply.
    """

    scores: FloatArray
    covariance: FloatArray
    logdet: FloatArray
    misfit: FloatArray


@dataclass(frozen=True, eq=False)
class Fit:
    """Each variable's regression on the factors, in standard units.

    Attributes
    ----------
    coefficients : ndarray
        The loadings, with the mean as a last column.
    noise : ndarray
        The residual variances.
    doubt : ndarray or None
        The packed posterior covariance of each row of `coefficients`; None without a prior.
    doubt_logdet : float
        The sum of their log-determinants.
    """

    coefficients: FloatArray
    noise: FloatArray
    doubt: FloatArray | None = None
    doubt_logdet: float = -np.inf

    @classmethod
    def of(cls, loadings: FloatArray, mean: FloatArray, noise: FloatArray) -> "Fit":
        """Return a fit that has no posterior yet."""
        return cls(np.column_stack([loadings, mean]), np.maximum(noise, LEAST_NOISE))

    def __getstate__(self) -> dict[str, object]:
        return replace(self).__dict__  # Workers rebuild the cached arrays faster than they travel.

    @property
    def rank(self) -> int:
        """The number of factors."""
        return self.coefficients.shape[1] - 1

    @property
    def loadings(self) -> FloatArray:
        """The loadings."""
        return self.coefficients[:, :-1]

    @property
    def mean(self) -> FloatArray:
        """The means."""
        return self.coefficients[:, -1]

    @property
    def common(self) -> FloatArray:
        """The variance that the factors explain in each variable."""
        return np.einsum("ik,ik->i", self.loadings, self.loadings)

    @cached_property
    def information(self) -> FloatArray:
        """What observing each variable adds to the packed precision of the scores."""
        moments = packed.outer(self.coefficients)
        if self.doubt is not None:
            moments += self.doubt
        moments /= self.noise[:, None]
        return moments

    @cached_property
    def _projection(self) -> FloatArray:
        return self.loadings / self.noise[:, None]

    def _project(self, values: FloatArray) -> FloatArray:
        if self.rank <= _THIN and values.shape[1] >= _WIDE:
            return _dots(values, np.ascontiguousarray(self._projection.T))
        return values @ self._projection

    def score_covariance(self, totals: Totals) -> FloatArray:
        """Return the posterior covariance of the scores in a typical row."""
        information = packed.unpack(totals.presence @ self.information, self.rank)
        return np.linalg.inv(np.eye(self.rank) + information)

    def sharpness(self, totals: Totals) -> FloatArray:
        """Return, roughly, each variable's uncertainty from the scores over that from its noise.

        The scores are those that the other variables give in a typical row.
        """
        spread = self._projection @ self.score_covariance(totals)
        leverage = np.einsum("ik,ik->i", spread, self.loadings)
        return leverage / np.maximum(1 - totals.presence * leverage, 1e-9)

    def posterior(self, block: Block) -> Posterior:
        """Infer the factors in each row of a block."""
        rank, corner = self.rank, packed.packed_size(self.rank)
        matrices = block.patterns @ self.information
        matrices[:, :corner] += packed.pack(np.eye(rank))
        logdet = packed.invert(matrices, rank)
        of_mean = matrices[:, corner:][block.pattern_of]
        evidence = self._project(block.values) - of_mean[:, :-1]
        means = packed.times(matrices, block.pattern_of, evidence)
        misfit = of_mean[:, -1] - np.einsum("tk,tk->t", means, evidence)
        matrices[:, corner:] = 0.0
        return Posterior(np.column_stack([means, np.ones(len(means))]), matrices, logdet, misfit)

    def residuals(self, block: Block, scores: FloatArray) -> FloatArray:
        """Return what `scores` leave of each cell, with zero in the gaps."""
        predicted = scores @ self.coefficients.T
        _leave(predicted, block.values, block.patterns, block.pattern_of)
        return predicted


@kernel
def _dots(rows: FloatArray, vectors: FloatArray) -> FloatArray:
    """Return ``rows @ vectors.T``, four rows at a time so that each vector is loaded less often."""
    last, products = len(rows) - 1, np.empty((len(rows) + 3, len(vectors)))
    for top in range(0, len(rows), 4):
        a, b = rows[top], rows[min(top + 1, last)]
        c, d = rows[min(top + 2, last)], rows[min(top + 3, last)]
        for j in range(len(vectors)):
            vector, of_a, of_b, of_c, of_d = vectors[j], 0.0, 0.0, 0.0, 0.0
            for at in range(len(vector)):
                of_a += a[at] * vector[at]
                of_b += b[at] * vector[at]
                of_c += c[at] * vector[at]
                of_d += d[at] * vector[at]
            products[top, j], products[top + 1, j] = of_a, of_b
            products[top + 2, j], products[top + 3, j] = of_c, of_d
    return products[: len(rows)]


@kernel
def _leave(
    predicted: FloatArray, values: FloatArray, patterns: FloatArray, pattern_of: IntArray
) -> None:
    for row in range(len(values)):
        result, observed = predicted[row], patterns[pattern_of[row]]
        for at in range(len(result)):
            result[at] = (values[row, at] - result[at]) * observed[at]
