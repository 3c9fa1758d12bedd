"""``pairwise``: each pair's correlation over the rows that hold both."""

from dataclasses import dataclass

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.labels import counted, labelled
from factorcorr.core.memory import check_dense
from factorcorr.core.types import BoolArray, FloatArray, IntArray, Labelled, MatrixLike
from factorcorr.panel.blocks import standardised
from factorcorr.panel.columns import Moments, check_range
from factorcorr.panel.masked import masked_products
from factorcorr.panel.rows import RawBlock, Rows, open_rows

#: Each block adds n × n sums, so blocks are long.
BLOCK_ROWS = 2048
#: A variance that is a smaller share than this of its raw sum has lost too many digits.
_CANCELLED = 1e-4


@dataclass(frozen=True, eq=False)
class Pairwise:
    """Pairwise correlations. The matrix need not be positive semidefinite.

    Attributes
    ----------
    correlation : ndarray or DataFrame
        NaN where a pair shares fewer than two rows, or one of them is constant on those.
    overlap : ndarray or DataFrame of int
        The rows that hold both variables.
    """

    correlation: Labelled
    overlap: Labelled

    def summary(self) -> str:
        """Say how much each correlation rests on."""
        pairs = ~np.tri(len(self.overlap), dtype=bool)
        overlap = np.asarray(self.overlap)[pairs]
        opening = f"Pairwise correlations of {counted(len(pairs), 'variable')}."
        if not overlap.size:
            return opening
        blank = int(np.isnan(np.asarray(self.correlation)[pairs]).sum())
        return (
            f"{opening}\nPairs share {overlap.min():,} to {overlap.max():,} rows; "
            f"{blank:,} of {counted(overlap.size, 'pair')} are blank."
        )


def pairwise(data: MatrixLike, *, n_jobs: int | None = None) -> Pairwise:
    """Correlate each pair of columns over the rows that hold both, as ``DataFrame.corr`` does.

    Parameters
    ----------
    data : array-like, DataFrame, or Dask array or frame
        One row per observation and one column per variable, with NaN for gaps.
    n_jobs : int, optional
        The number of threads; -1 is every core. The result does not depend on it.

    Returns
    -------
    Pairwise
        The ``correlation`` and ``overlap`` matrices. For a valid matrix, use `estimate`.

    Examples
    --------
    >>> import factorcorr as fc
    >>> result = fc.pairwise([[1, 2], [2, 1], [3, 3], [4, None]])
    >>> round(float(result.correlation[0, 1]), 3), int(result.overlap[0, 1])
    (0.5, 3)
    """
    with open_rows(data, n_jobs, least_rows=BLOCK_ROWS) as rows:
        moments = rows.total(Moments.of)
        check_range(moments, rows.labels)
        correlation, overlap = correlate(rows, moments)
    matrices = correlation, overlap.astype(np.int64)
    return Pairwise(*(labelled(matrix, rows.labels, rows.labels) for matrix in matrices))


def correlate(rows: Rows, moments: Moments) -> tuple[FloatArray, FloatArray]:
    """Return the weighted pairwise correlations, and the weight of rows behind each."""
    size = len(moments.mean)
    check_dense((6, size, size), "The sums behind all pairwise correlations")
    varies = moments.least < moments.greatest
    factor = np.divide(1, moments.deviation, out=np.zeros(size), where=varies)
    products, overlap, sums, squares = rows.total(_products, moments.mean, factor)
    doubtful = np.argwhere(_finish(products, overlap, sums, squares, varies))
    if doubtful.size:
        first, second = np.ascontiguousarray(doubtful.T)
        exact = rows.total(_PairMoments.of, first, second).correlation()
        products[first, second] = products[second, first] = exact
    return products, overlap


def _products(block: RawBlock, mean: FloatArray, factor: FloatArray) -> tuple[FloatArray, ...]:
    """Return sums of x y, 1, x and x² over the rows that hold both; x belongs to the column."""
    values, observed = standardised(block.values, mean, factor), ~np.isnan(block.values)
    size = len(mean)
    if (block.weight != 1).any():
        masks, weighted = observed * block.weight[:, None], values * block.weight[:, None]
        return weighted.T @ values, masks.T @ observed, masks.T @ values, masks.T @ values**2
    if observed.all():
        by_column = np.full(size, float(len(values))), values.sum(0), np.sum(values**2, axis=0)
        return values.T @ values, *(np.tile(each, (size, 1)) for each in by_column)
    return values.T @ values, *masked_products(values, observed)


@kernel
def _finish(
    products: FloatArray,
    overlap: FloatArray,
    sums: FloatArray,
    squares: FloatArray,
    varies: BoolArray,
) -> BoolArray:
    """Turn `products` into correlations; mark the pairs that must be worked out again."""
    size, tile = len(products), 32
    doubtful = np.zeros((size, size), np.bool_)
    for left in range(0, size, tile):
        for i in range(left, size):
            for j in range(left, min(left + tile, i + 1)):
                count, value = overlap[i, j], np.nan
                if count > 0 and varies[i] and varies[j]:
                    ours = squares[j, i] - sums[j, i] ** 2 / count
                    theirs = squares[i, j] - sums[i, j] ** 2 / count
                    sound = (
                        ours > _CANCELLED * squares[j, i] and theirs > _CANCELLED * squares[i, j]
                    )
                    doubtful[i, j] = not sound and i != j and count != 1
                    if sound or i == j:
                        shared = products[i, j] - sums[i, j] * sums[j, i] / count
                        value = 1.0 if i == j else min(max(shared / np.sqrt(ours * theirs), -1), 1)
                products[i, j] = products[j, i] = value
    return doubtful


@dataclass(frozen=True, eq=False)
class _PairMoments:
    """Moments of some pairs about their own means, for overlaps far from the columns' means."""

    weight: FloatArray
    means: FloatArray
    squares: FloatArray
    product: FloatArray

    @classmethod
    def of(cls, block: RawBlock, first: IntArray, second: IntArray) -> "_PairMoments":
        columns = np.ascontiguousarray(block.values.T)
        found = _pair_moments(columns, block.weight, first, second)
        return cls(found[0], found[1:3], found[3:5], found[5])

    def __add__(self, other: "_PairMoments") -> "_PairMoments":
        weight = self.weight + other.weight
        share, gap = other.weight / np.maximum(weight, 1e-300), other.means - self.means
        spread = self.weight * share * gap
        squares = self.squares + other.squares + spread * gap
        product = self.product + other.product + spread[0] * gap[1]
        return _PairMoments(weight, self.means + share * gap, squares, product)

    def correlation(self) -> FloatArray:
        scale = np.sqrt(self.squares).prod(axis=0)
        blank = np.full(len(scale), np.nan)
        return np.clip(np.divide(self.product, scale, out=blank, where=scale > 0), -1, 1)


@kernel
def _pair_moments(
    columns: FloatArray, weight: FloatArray, first: IntArray, second: IntArray
) -> FloatArray:
    """Run Welford's updates; the rows are weight, two means, two squares and the product."""
    found = np.zeros((6, len(first)))
    for pair in range(len(first)):
        xs, ys = columns[first[pair]], columns[second[pair]]
        total = mean_x = mean_y = xx = yy = xy = 0.0
        for row in range(len(weight)):
            if np.isnan(xs[row] + ys[row]):
                continue
            if total == 0:
                mean_x, mean_y = xs[row], ys[row]
            dx, dy, share = xs[row] - mean_x, ys[row] - mean_y, weight[row] / (total + weight[row])
            mean_x, mean_y = mean_x + share * dx, mean_y + share * dy
            xx += total * share * dx * dx
            yy += total * share * dy * dy
            xy += total * share * dx * dy
            total += weight[row]
        found[0, pair], found[1, pair], found[2, pair] = total, mean_x, mean_y
        found[3, pair], found[4, pair], found[5, pair] = xx, yy, xy
    return found
