"""Standardised blocks of rows, grouped by their patterns of gaps."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.coverage import distinct_rows
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel.columns import Units
from factorcorr.panel.rows import RawBlock


@dataclass(frozen=True, eq=False)
class Block:
    """Rows in standard units.

    Attributes
    ----------
    values : ndarray
        The cells, with zero in the gaps.
    patterns, pattern_of : ndarray
        The distinct rows of the mask, as ones and zeros, and which of them each row has.
    weight : ndarray
        The rows that each row counts as; zero for an empty one.
    calm : ndarray
        Each row's covariance is the model's divided by this.
    """

    values: FloatArray
    patterns: FloatArray
    pattern_of: IntArray
    weight: FloatArray
    calm: FloatArray

    def by_pattern(self, amounts: FloatArray) -> FloatArray:
        """Add up an amount per row, for each pattern."""
        return np.bincount(self.pattern_of, amounts, len(self.patterns)).astype(float)


class Totals(NamedTuple):
    """The weighted sums that do not depend on the model: of rows, and of each column."""

    rows: float
    counts: FloatArray
    sums: FloatArray
    squares: FloatArray

    @property
    def presence(self) -> FloatArray:
        """The share of the rows in which each variable is observed."""
        return self.counts / self.rows

    @property
    def complete(self) -> bool:
        """Whether there are no gaps, beyond rows that are empty or weigh next to nothing."""
        return bool(self.counts.min() >= (1 - 1e-12) * self.rows)


def standardise(block: RawBlock, units: Units) -> Block:
    """Put one block in standard units."""
    patterns, pattern_of = distinct_rows(~np.isnan(block.values))
    values = standardised(block.values, units.centre, 1 / units.scale)
    weight = block.weight * (patterns.sum(axis=1) > 0)[pattern_of]
    return Block(values, patterns.astype(float), pattern_of, weight, np.ones(len(values)))


def totals(block: Block) -> Totals:
    """Return one block's totals."""
    trust = block.weight * block.calm
    counts = block.by_pattern(block.weight) @ block.patterns
    return Totals(block.weight.sum(), counts, trust @ block.values, squares(block.values, trust))


@kernel
def squares(values: FloatArray, weight: FloatArray) -> FloatArray:
    """Return each column's weighted sum of squares."""
    sums = np.zeros(values.shape[1])
    for row in range(len(values)):
        for at in range(len(sums)):
            sums[at] += weight[row] * values[row, at] ** 2
    return sums


@kernel
def standardised(values: FloatArray, centre: FloatArray, factor: FloatArray) -> FloatArray:
    """Return ``(values - centre) * factor``, with zero for NaN."""
    result = np.empty(values.shape)
    for row in range(len(values)):
        for at in range(len(centre)):
            value = values[row, at]
            result[row, at] = 0.0 if np.isnan(value) else (value - centre[at]) * factor[at]
    return result
