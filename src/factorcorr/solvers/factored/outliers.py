"""The pilot fit for data with gross errors."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.pilot import Fit, Pilot
from factorcorr.solvers.factored.terms import Term

_MAD_OF_NORMAL = 0.6745
#: The lowest cut between noise and outliers, in standard deviations.
_LOWEST_CUT = 2.5
#: The standard deviation of a standard normal that is truncated there.
_TRUNCATED_SPREAD = 0.9546
_FALSE_DISCOVERY_RATE = 0.02
#: A row with more outliers than this share is more likely misfitted than corrupt.
_MOST_PER_ROW = 0.4
_SAMPLED_CELLS = 50_000


@dataclass(frozen=True, eq=False)
class OutlierFit(Fit):
    """A fit whose loss passes to the sparse part what exceeds `threshold`."""

    threshold: float = math.inf


class OutlierPilot(Pilot):
    """A pilot that also learns the threshold for outliers and the correction G."""

    def __post_init__(self) -> None:
        super().__post_init__()
        known = np.flatnonzero(self.data.weight)
        spaced = np.linspace(0, len(known) - 1, min(len(known), _SAMPLED_CELLS)).astype(int)
        self._sampled = known[spaced]

    def assess(self, factors: FloatArray) -> OutlierFit:
        """Return the noise that `factors` leave apart from outliers, and the loss that suits it."""
        residual = self.data.residual(factors)
        sizes = np.sort(np.abs(residual[self._sampled]) * np.sqrt(self.data.weight[self._sampled]))
        spread = _robust_spread(sizes)
        noise = max(spread * self.inflation(factors.shape[1]), self.floor)
        threshold = max(noise * _cut(sizes, noise, self.known), 1000 * self.floor)
        return OutlierFit(factors, self._huber(residual, threshold, noise), noise, threshold)

    def _huber(self, residual: FloatArray, threshold: float, noise: float) -> Term:
        cells, weight = self.data.cells, self.data.weight
        low, high = np.empty_like(residual), np.empty_like(residual)
        _flag(residual, weight, threshold, low)
        flagged = cells.multiply(low, np.ones(self.size))
        suspect = (flagged > _MOST_PER_ROW * self.degrees) & (flagged > 2)
        # G would release a suspect row for good. Without G, its cells go on pulling.
        if suspect.any():
            residual *= cells.predict(1.0 * ~suspect[:, None])
        _thresholds(residual, weight, threshold, noise / 2, low, high)
        return replace(self.data, low=low, high=high)


def _robust_spread(sizes: FloatArray) -> float:
    """Estimate the noise from sorted sizes: by the median, and then from the inliers alone."""
    spread = float(sizes[len(sizes) // 2]) / _MAD_OF_NORMAL if len(sizes) else 0.0
    for _ in range(4 if spread else 0):
        inliers = sizes[: np.searchsorted(sizes, _LOWEST_CUT * spread, side="right")]
        spread = math.sqrt(inliers @ inliers / len(inliers)) / _TRUNCATED_SPREAD
    return spread


def _cut(sizes: FloatArray, noise: float, known: int) -> float:
    """Return the lowest cut past which few cells are mere noise (Benjamini and Hochberg)."""
    cuts = np.linspace(_LOWEST_CUT, 0.5 + math.sqrt(2 * math.log(known + 10)), 32)
    beyond = len(sizes) - np.searchsorted(sizes, cuts * noise)
    enough = 2 * ndtr(-cuts) * len(sizes) <= _FALSE_DISCOVERY_RATE * beyond
    return float(cuts[enough.argmax()] if enough.any() else cuts[-1])


@kernel
def _flag(residual: FloatArray, weight: FloatArray, threshold: float, out: FloatArray) -> None:
    for cell in range(len(residual)):
        out[cell] = weight[cell] * residual[cell] ** 2 > threshold**2


@kernel
def _thresholds(
    residual: FloatArray,
    weight: FloatArray,
    threshold: float,
    halfway: float,
    low: FloatArray,
    high: FloatArray,
) -> None:
    """Write each cell's thresholds, with G as φ of its outlier in units of the noise."""
    for cell in range(len(residual)):
        root = math.sqrt(weight[cell]) + 1e-100
        excess = max(abs(residual[cell]) * root - threshold, 0.0) / halfway
        # 1 - |g|, written so that it keeps its digits for huge outliers.
        kept = 1 / (1 + excess * excess)
        near, far = threshold / root * kept, threshold / root * (2 - kept)
        low[cell], high[cell] = (-far, near) if residual[cell] > 0 else (-near, far)
