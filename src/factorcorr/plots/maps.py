"""Heat maps: of a matrix, of its gaps, and of loadings."""

from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.patches import Patch

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.entries import Entries
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import as_symmetric, as_table
from factorcorr.core.samples import as_entries, is_listed
from factorcorr.core.types import FloatArray, IntArray, Labels, MatrixLike
from factorcorr.plots.style import BLANK, BLUE, axes, label_texts, set_ticks, spread

#: A picture has no room for more rows or columns than this.
MOST_CELLS = 300
_MOST_TICKS = 30
_MOST_ANNOTATED = 12
_MOST_FACTORS = 12
_MOST_ORDERED_BEST = 400


def cluster_order(correlation: MatrixLike) -> IntArray:
    """Return the positions of the variables in an order that puts related ones side by side.

    Parameters
    ----------
    correlation : square table
        A blank counts as no correlation.
    """
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    values = as_table(correlation, "correlation").values
    if len(values) < 3:
        return np.arange(len(values))
    distances = squareform(
        1 - np.clip(np.nan_to_num(np.fmax(values, values.T)), -1, 1), checks=False
    )
    # The best order of the leaves takes cubic time.
    tree = hierarchy.linkage(
        distances, "average", optimal_ordering=len(values) <= _MOST_ORDERED_BEST
    )
    return hierarchy.leaves_list(tree)


def heatmap(
    matrix: MatrixLike,
    *,
    order: IntArray | None = None,
    limits: tuple[float, float] | None = (-1.0, 1.0),
    ax: Axes | None = None,
) -> Axes:
    """Draw a matrix, with blanks in grey. Of a large one, 300 evenly spread rows and columns.

    Parameters
    ----------
    matrix : table
    order : array of int, optional
        The order of both rows and columns, as from `cluster_order`.
    limits : pair of float, or None
        The ends of the colour scale. None takes them from the values.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    """
    table = as_table(matrix, "matrix")
    rows, cols = (
        np.arange(size) if order is None else np.asarray(order) for size in table.values.shape
    )
    rows, cols = (each[spread(len(each), MOST_CELLS)] for each in (rows, cols))
    values = table.values[np.ix_(rows, cols)]
    ax = axes(ax)
    _draw(ax, values, limits or colour_limits(values), digits=limits == (-1.0, 1.0))
    _label(ax, table.rows, rows, table.columns, cols)
    return ax


def gaps(data: MatrixLike | Entries, *, symmetric: bool = False, ax: Axes | None = None) -> Axes:
    """Draw which cells are known. In a large table, the shade is the share of a block of cells.

    Parameters
    ----------
    data : table, sparse array or Entries
    symmetric : bool
        Whether a known cell stands for its mirror image too.
    ax : matplotlib.axes.Axes, optional
    """
    if is_listed(data):
        entries = as_entries(data, "data", symmetric=symmetric)
        shape, row_labels, col_labels = entries.shape, entries.row_labels, entries.col_labels
        down, across = map(_block_starts, shape)
        found = _count_listed(entries, down, across, symmetric)
    else:
        table = (as_symmetric if symmetric else as_table)(data, "data")
        shape, row_labels, col_labels = table.values.shape, table.rows, table.columns
        down, across = map(_block_starts, shape)
        bands = [
            np.count_nonzero(~np.isnan(band), axis=0) for band in np.split(table.values, down[1:])
        ]
        found = np.add.reduceat(bands, across, axis=1)
    sizes = np.outer(np.diff(down, append=shape[0]), np.diff(across, append=shape[1]))
    share = np.minimum(found / sizes, 1.0)
    ax = axes(ax)
    shades = LinearSegmentedColormap.from_list("known", ["#e9ecef", BLUE])
    image = ax.imshow(
        share, cmap=shades, vmin=0, vmax=share.max() or 1, aspect="auto", interpolation="none"
    )
    if sizes.max() > 1:
        ax.figure.colorbar(image, ax=ax, label="share known", shrink=0.85)
    else:
        keys = [Patch(color=shades(1.0), label="known"), Patch(color=shades(0.0), label="blank")]
        ax.legend(handles=keys, loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    _label(ax, row_labels, down, col_labels, across)
    return ax


def loadings(result: FactorModel | Decomposition, *, ax: Axes | None = None) -> Axes:
    """Draw the first 12 factors' loadings, with like variables side by side.

    For a `Decomposition` these are the right singular vectors.

    Parameters
    ----------
    result : FactorModel or Decomposition
    ax : matplotlib.axes.Axes, optional
    """
    if isinstance(result, FactorModel):
        values, labels = np.asarray(result.loadings), result.labels
    else:
        values, labels = result.right_vectors, result.col_labels
    ax, values = axes(ax), values[:, :_MOST_FACTORS]
    if not values.size:
        ax.text(0.5, 0.5, "There are no factors.", ha="center", transform=ax.transAxes)
        ax.set_axis_off()
        return ax
    rows, factors = spread(len(values), MOST_CELLS), np.arange(values.shape[1])
    rows = rows[by_direction(values[rows])]
    largest = 1.0 if isinstance(result, FactorModel) else float(np.abs(values).max())
    _draw(ax, values[rows], (-largest, largest), digits=True, most_rows=_MOST_TICKS)
    _label(ax, labels, rows, np.array([f"F{at + 1}" for at in factors]), factors)
    return ax


def by_direction(vectors: FloatArray) -> IntArray:
    """Order vectors so that those at a small angle are side by side."""
    scaled = vectors / (np.abs(vectors).max(initial=0.0) or 1.0)
    lengths = np.linalg.norm(scaled, axis=1, keepdims=True)
    directions = scaled / np.where(lengths > 0, lengths, 1.0)
    return cluster_order(directions @ directions.T)


def colour_limits(values: FloatArray) -> tuple[float, float]:
    """Return a scale that a few wild values do not flatten, centred on zero if it spans zero."""
    known = values[np.isfinite(values)]
    low, high = np.quantile(known, [0.005, 0.995]) if known.size else (0.0, 0.0)
    if low < 0 < high or low == high:
        high = max(abs(low), abs(high)) or 1.0
        low = -high
    return float(low), float(high)


def _block_starts(size: int) -> IntArray:
    count = min(size, MOST_CELLS)
    return np.arange(count) * size // count


def _count_listed(
    entries: Entries, down: IntArray, across: IntArray, symmetric: bool
) -> FloatArray:
    known = ~np.isnan(entries.values)
    rows, cols = entries.rows[known], entries.cols[known]
    if symmetric:
        rows, cols = np.r_[rows, cols[rows != cols]], np.r_[cols, rows[rows != cols]]
    edges = np.r_[down, entries.shape[0]], np.r_[across, entries.shape[1]]
    return np.histogram2d(rows, cols, edges)[0]


def _draw(
    ax: Axes,
    values: FloatArray,
    limits: tuple[float, float],
    digits: bool,
    most_rows: int = _MOST_ANNOTATED,
) -> None:
    low, high = limits
    colours = matplotlib.colormaps["RdBu_r" if low == -high else "viridis"].with_extremes(bad=BLANK)
    image = ax.imshow(
        values, cmap=colours, vmin=low, vmax=high, aspect="auto", interpolation="none"
    )
    ax.figure.colorbar(image, ax=ax, shrink=0.85).outline.set_visible(False)
    if digits and len(values) <= most_rows and values.shape[1] <= _MOST_ANNOTATED:
        for row, col in np.argwhere(~np.isnan(values)):
            value = values[row, col]
            colour = "white" if abs(value) > 0.6 * high else "#1c2530"
            ax.text(
                col, row, f"{value:z.2f}", ha="center", va="center", color=colour, size="x-small"
            )


def _label(
    ax: Axes, row_labels: Labels, rows: IntArray, col_labels: Labels, cols: IntArray
) -> None:
    style: dict[str, Any]
    for axis, labels, positions in (ax.yaxis, row_labels, rows), (ax.xaxis, col_labels, cols):
        places = spread(len(positions), _MOST_TICKS if len(positions) <= _MOST_TICKS else 15)
        texts = label_texts(labels, positions[places])
        is_crowded = axis is ax.xaxis and len(texts) * max(map(len, texts)) > 40
        style = {"rotation": 90} if is_crowded else {}
        set_ticks(axis, places, texts, size="small", **style)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
