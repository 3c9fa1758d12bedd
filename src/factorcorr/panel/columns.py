"""Each column's moments, and the centre and scale that standardise it."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.errors import InputError
from factorcorr.core.labels import names
from factorcorr.core.types import FloatArray, IntArray, Labels
from factorcorr.panel.rows import RawBlock, Rows

#: Beyond this size, or below its reciprocal, a variance cannot be held in double precision.
_EXTREME = 1e140
_TRIM = 2.5
#: Trimming goes on while it leaves less than this share of the scale.
_SETTLED = 0.75
_MOST_TRIMS = 16
#: A cell within this many scales of its prediction is never wild, however good the prediction.
_LEEWAY = 1.5


@dataclass(frozen=True, eq=False)
class Moments:
    """Each column's count, mean, sum of squared deviations, and least and greatest value."""

    count: FloatArray
    mean: FloatArray
    squares: FloatArray
    least: FloatArray
    greatest: FloatArray

    @classmethod
    def of(
        cls, block: RawBlock, low: FloatArray | None = None, high: FloatArray | None = None
    ) -> "Moments":
        """Return the moments of a block's cells, or of those from `low` to `high`."""
        endless = np.full(block.values.shape[1], np.inf)
        bounds = -endless if low is None else low, endless if high is None else high
        return cls(*_moments(block.values, *bounds))

    def __add__(self, other: "Moments") -> "Moments":
        count = self.count + other.count
        share, gap = other.count / np.maximum(count, 1), other.mean - self.mean
        with np.errstate(over="ignore", invalid="ignore"):  # `check_range` refuses such columns.
            squares = self.squares + other.squares + self.count * share * gap * gap
        least, greatest = np.fmin(self.least, other.least), np.fmax(self.greatest, other.greatest)
        return Moments(count, self.mean + share * gap, squares, least, greatest)

    @property
    def deviation(self) -> FloatArray:
        """The standard deviation."""
        return np.sqrt(self.squares / np.maximum(self.count, 1))


class Units(NamedTuple):
    """How to standardise each column, and the least miss, in those units, that can be wild."""

    centre: FloatArray
    scale: FloatArray
    leeway: FloatArray


def check_range(moments: Moments, labels: Labels) -> None:
    """Refuse columns whose variance would overflow or vanish."""
    varies, largest = moments.least < moments.greatest, np.fmax(-moments.least, moments.greatest)
    extreme = varies & ((largest > _EXTREME) | (moments.deviation < 1 / _EXTREME))
    if extreme.any():
        raise InputError(
            f"The values in {names(labels, np.flatnonzero(extreme))} are beyond ±{_EXTREME:g} or "
            f"vary by less than {1 / _EXTREME:g}, so their variance cannot be held. Rescale them."
        )


def plain_units(moments: Moments) -> Units:
    """Return the means and standard deviations."""
    return Units(moments.mean, moments.deviation, np.full(len(moments.mean), _LEEWAY))


def robust_units(rows: Rows, moments: Moments) -> Units:
    """Return units that wild cells do not sway, by trimming until it makes little difference.

    Unlike medians, trimmed moments are sums, so they do not depend on how the rows are cut up.
    """
    centre, scale, leeway = (field.copy() for field in plain_units(moments))
    unsettled, tied = np.ones(len(centre), bool), np.zeros(len(centre), bool)
    for _ in range(_MOST_TRIMS):
        inner = rows.total(Moments.of, centre - _TRIM * scale, centre + _TRIM * scale)
        collapsed = unsettled & (inner.least == inner.greatest)
        centre[collapsed] = inner.least[collapsed]
        tied |= collapsed
        unsettled &= (inner.least < inner.greatest) & (inner.deviation < _SETTLED * scale)
        if not unsettled.any():
            break
        centre[unsettled], scale[unsettled] = inner.mean[unsettled], inner.deviation[unsettled]
    if tied.any():
        # Where most cells tie, as for a rare answer or an illiquid stock, the others are not
        # wild: judge them against each other.
        moves, log_sizes = rows.total(_moves, np.flatnonzero(tied), centre[tied])
        typical = np.exp(log_sizes / moves)
        bound = 3 * typical * np.sqrt(moves / moments.count[tied])
        scale[tied] = np.minimum(moments.deviation[tied], bound)
        leeway[tied] = 8 * typical / scale[tied]
    return Units(centre, scale, leeway)


def _moves(block: RawBlock, columns: IntArray, ties: FloatArray) -> tuple[IntArray, FloatArray]:
    sizes = np.abs(block.values[:, columns] - ties)
    moved = sizes > 0
    return moved.sum(axis=0), np.log(np.where(moved, sizes, 1.0)).sum(axis=0)


@kernel
def _moments(values: FloatArray, low: FloatArray, high: FloatArray) -> tuple[FloatArray, ...]:
    width = values.shape[1]
    count, mean, squares = np.zeros(width), np.zeros(width), np.zeros(width)
    least, greatest = np.full(width, np.inf), np.full(width, -np.inf)
    # Everything is loaded before it is chosen from, so that the loops have no branches.
    for row in range(len(values)):
        for at in range(width):
            value = values[row, at]
            inside = (value >= low[at]) & (value <= high[at])
            count[at] += inside
            mean[at] += value if inside else 0.0
    for at in range(width):
        mean[at] /= max(count[at], 1.0)
    for row in range(len(values)):
        for at in range(width):
            value, lowest, highest = values[row, at], least[at], greatest[at]
            inside, square = (value >= low[at]) & (value <= high[at]), (value - mean[at]) ** 2
            squares[at] += square if inside else 0.0
            least[at] = min(lowest, value if inside else np.inf)
            greatest[at] = max(highest, value if inside else -np.inf)
    return count, mean, squares, least, greatest
