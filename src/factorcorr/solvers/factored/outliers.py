"""The pilot fit for data with gross errors."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from factorcorr.core.compiled import kernel
from factorcorr.core.info import RankChoice
from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.solvers.factored.edge import Evidence
from factorcorr.solvers.factored.pilot import Fit, Pilot
from factorcorr.solvers.factored.problem import principal
from factorcorr.solvers.factored.rescue import rescued
from factorcorr.solvers.factored.terms import Term

_MAD_OF_NORMAL = 0.6745
#: The lowest cut between noise and outliers, in standard deviations.
_LOWEST_CUT = 2.5
#: The standard deviation of a standard normal that is truncated there.
_TRUNCATED_SPREAD = 0.9546
_FALSE_DISCOVERY_RATE = 0.02
#: A row with more outliers than this share is more likely misfitted than corrupt.
_MOST_PER_ROW = 0.4
#: A residual of this many typical entries is an outlier in any row.
_WILD = 100
#: At a new rank, only outliers of this many standard deviations stay written off.
_FORGIVEN = 10.0
_LOCAL = 0.1
_PLENTIFUL = 0.02
_CROWD = 6
_MOST_RESCUES = 3
_MOST_SUSPECTS = 500
_SAMPLED_CELLS = 50_000


@dataclass(frozen=True, eq=False)
class OutlierFit(Fit):
    """A fit whose loss passes to the sparse part what exceeds `threshold`."""

    threshold: float
    #: The number of outliers in each row.
    flagged: FloatArray


class OutlierPilot(Pilot):
    """A pilot that also learns the threshold for outliers and the correction G."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.clustered = False
        known = np.flatnonzero(self.data.weight)
        spaced = np.linspace(0, len(known) - 1, min(len(known), _SAMPLED_CELLS)).astype(int)
        self._sampled = known[spaced]

    def assess(self, factors: FloatArray) -> OutlierFit:
        """Return the noise that `factors` leave apart from outliers, and the loss that suits it."""
        residual = self.data.residual(factors)
        sizes = np.sort(np.abs(residual[self._sampled]) * np.sqrt(self.data.weight[self._sampled]))
        inflation = self.inflation(factors.shape[1])
        spread = max(_robust_spread(sizes) * inflation, self.floor)
        threshold = max(spread * _cut(sizes, spread, self.known), 1000 * self.floor)
        inliers = sizes[sizes <= threshold]
        noise = max(math.sqrt(inliers @ inliers / max(len(inliers), 1)) * inflation, self.floor)

        cells, flagged = self.data.cells, self._flagged(residual, threshold)
        # G would release a misfitted row for good. Without G, its cells go on pulling.
        if (misfitted := (flagged > _MOST_PER_ROW * self.degrees) & (flagged > 2)).any():
            pulling = np.flatnonzero(cells.predict(1.0 * ~misfitted[:, None]) == 0)
            residual[pulling[np.abs(residual[pulling]) < _WILD * self.data.typical_size]] = 0
        loss = self._loss(residual, threshold, noise / 2)
        return OutlierFit(factors, loss, noise, threshold, flagged)

    def _flagged(self, residual: FloatArray, threshold: float) -> FloatArray:
        marks = np.empty_like(residual)
        self.data.cells.apply(_flag, residual, self.data.weight, threshold, marks)
        return self.data.cells.multiply(marks, np.ones(self.size))

    def _loss(self, residual: FloatArray, threshold: float, halfway: float) -> Term:
        # Several fits are alive at once, and an estimated threshold needs few digits.
        low, high = np.empty((2, len(residual)), np.float32)
        self.data.cells.apply(
            _thresholds, residual, self.data.weight, threshold, halfway, low, high
        )
        return replace(self.data, low=low, high=high)

    def examine(self, fit: Fit) -> Evidence:
        """Compare the residual's spectrum with the edge of the noise, or of clustered outliers.

        Outliers such as people in a video leave many directions above the noise, each confined
        to a small part of the matrix. Factors are spread out, so those directions are the edge.
        """
        found = super().examine(fit)
        assert isinstance(fit, OutlierFit)
        plentiful = fit.flagged.sum() > _PLENTIFUL * self.degrees.sum()
        if fit.rank and plentiful and np.count_nonzero(found.ratios > 1.2) >= _CROWD:
            directions = found.spectrum.vectors(_CROWD)
            clustered = self._local(directions) & ~self._local(directions, rows=5)
            if np.count_nonzero(clustered) >= 2:
                self.clustered = True
                return found._replace(
                    ratios=found.ratios / (2.5 * found.ratios[clustered.argmax()])
                )
        return found

    def explain(self, fit: Fit, left: FloatArray) -> RankChoice:
        """Give the evidence for a fit's rank."""
        choice = super().explain(fit, left)
        reason = "Further factors would be no stronger than the patterns that the outliers form."
        return replace(choice, reason=reason) if self.clustered else choice

    def extend(self, fit: Fit, directions: FloatArray, **options: float) -> Fit:
        """Add columns, and let the cells that the smaller fit had written off pull again."""
        assert isinstance(fit, OutlierFit)
        loss = self._loss(self.data.residual(fit.factors), fit.threshold, _FORGIVEN * fit.noise)
        return super().extend(replace(fit, loss=loss), directions, **options)

    def repaired(self, fit: Fit) -> Fit:
        """Rescue misfitted rows, and move to the right part what is in the wrong one."""
        if self.clustered:
            return fit
        fit = self._rescued(self._reclaimed(fit))
        if (local := self._local(fit.factors)).any():
            leaner = self._rescued(self.refit(self.assess(fit.factors[:, ~local])))
            fit = leaner if self._as_good(leaner, fit) else fit
        return super().repaired(fit)

    def _reclaimed(self, fit: Fit) -> Fit:
        """Turn outliers into factors where that describes them in far fewer numbers.

        A matrix that is mostly zero, such as one of a few blocks, first looks like outliers alone.
        """
        assert isinstance(fit, OutlierFit)
        if fit.rank or fit.flagged.sum() <= _PLENTIFUL * self.degrees.sum():
            return fit
        limit = float(np.quantile(np.abs(self.data.target[self._sampled]), 0.99))
        tamed = replace(self.data, target=self.data.target.clip(-limit, limit))
        plain = Pilot(tamed, self.height, self.rng, self.bound, self.tick).grow()[0]
        other = self.refit(self.assess(plain.factors))
        assert isinstance(other, OutlierFit)
        numbers = other.flagged.sum() / 2 + self.known - self.freedom(other.rank)
        return (
            other
            if other.rank and numbers < 0.25 * fit.flagged.sum() and self._explains(other)
            else fit
        )

    def _explains(self, fit: Fit) -> bool:
        """Tell whether the noise that a fit leaves is clearly less than the data's own size."""
        return fit.noise**2 < 0.8 * float(np.mean(self.data.target[self._sampled] ** 2))

    def _rescued(self, fit: Fit) -> Fit:
        for _ in range(_MOST_RESCUES if fit.rank else 0):
            assert isinstance(fit, OutlierFit)
            suspects = self._suspects(fit.flagged)
            better = rescued(self.data, fit.factors, suspects, fit.threshold, self.rng)
            if better is None:
                break
            fit = self.refit(self.assess(principal(better, self.height)))
        return fit

    def _squares(self, fit: Fit, judge: Fit) -> float:
        assert isinstance(judge, OutlierFit)
        sizes = np.abs(self.data.residual(fit.factors)) * np.sqrt(self.data.weight)
        return float(np.sum(np.minimum(sizes, judge.threshold) ** 2))

    def _local(self, factors: FloatArray, rows: float | None = None) -> BoolArray:
        """Mark the columns whose weight lies in a small share, or a few `rows`, of either side."""
        local = np.zeros(factors.shape[1], dtype=bool)
        for side in self._by_side(factors**2):
            local |= side.sum(axis=0) ** 2 < (rows or _LOCAL * len(side)) * np.sum(side**2, axis=0)
        return local

    def _suspects(self, flagged: FloatArray) -> IntArray:
        """Return the rows with more outliers than chance explains, worst first."""
        rate = (flagged.sum() + 1) / (self.degrees.sum() + 2)
        excess = (flagged - rate * self.degrees) / np.sqrt(rate * self.degrees + 1e-9)
        suspects = np.flatnonzero((excess > 1.5) & (flagged > 0.25 * self.degrees))
        return suspects[np.argsort(-excess[suspects])[:_MOST_SUSPECTS]]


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
        root = math.sqrt(weight[cell]) + 1e-15
        excess = max(abs(residual[cell]) * root - threshold, 0.0) / halfway
        # 1 - |g|, written so that it keeps its digits for huge outliers.
        kept = 1 / (1 + excess * excess)
        near, far = threshold / root * kept, threshold / root * (2 - kept)
        low[cell], high[cell] = (-far, near) if residual[cell] > 0 else (-near, far)
