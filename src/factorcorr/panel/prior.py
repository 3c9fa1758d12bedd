"""The empirical-Bayes prior on the loadings and the residual variances."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorcorr.core import packed
from factorcorr.core.types import FloatArray
from factorcorr.panel.blocks import Totals
from factorcorr.panel.fit import Fit

#: The prior on a residual variance weighs as much as this many rows.
NOISE_ROWS = 1.0


class Belief(NamedTuple):
    """Each variable's Gaussian prior in natural form, and the cost of a fit under the priors."""

    precision: FloatArray
    pull: FloatArray
    cost: float


@dataclass(frozen=True)
class Prior:
    """Loadings are Gaussian, with moments taken from the fit, and means are standard normal.

    The prior of a fully observed variable is centred on zero. The shorter a history, the more
    its prior is centred on the average variable, and the narrower it is.

    Attributes
    ----------
    typical_noise : float
        The value towards which residual variances are drawn.
    least_variance : float
        A floor on the prior variances. Without one, a factor that the data do not support fades.
    """

    typical_noise: float
    least_variance: float

    def belief(self, fit: Fit, totals: Totals) -> Belief:
        """Return the priors that suit `fit`."""
        size, rank = fit.loadings.shape
        corner = packed.packed_size(rank)
        scatter = fit.loadings.T @ fit.loadings
        if fit.doubt is not None:
            scatter += packed.unpack(fit.doubt.sum(axis=0), rank)
        variances, axes = np.linalg.eigh(scatter / size)
        variances = np.maximum(variances, self.least_variance)
        inverse = (axes / variances) @ axes.T

        # Variable i has mean shortness[i] * average, and the same second moment as the others.
        shortness = 1 - (totals.counts / totals.counts.max()) ** 2
        average = fit.loadings.sum(axis=0) / (size + 1)
        direction = inverse @ average
        reach = shortness**2 * (average @ direction)
        along = packed.pack(np.outer(direction, direction))
        precision = np.zeros((size, packed.packed_size(rank + 1)))
        precision[:, :corner] = packed.pack(inverse) + np.outer(shortness**2 / (1 - reach), along)
        precision[:, -1] = 1.0
        pull = np.zeros((size, rank + 1))
        pull[:, :-1] = np.outer(shortness / (1 - reach), direction)

        products = np.einsum("i,ij,ij->j", fit.noise, precision, fit.information)
        expected = products @ packed.multiplicity(rank + 1) - 2 * np.vdot(pull, fit.coefficients)
        normaliser = size * np.log(variances).sum() + np.sum(reach / (1 - reach) + np.log1p(-reach))
        of_noise = NOISE_ROWS * np.sum(np.log(fit.noise) + self.typical_noise / fit.noise)
        divergence = expected + normaliser - fit.doubt_logdet - size * (rank + 1)
        return Belief(precision, pull, float(divergence + of_noise) / 2)
