"""Which charts the report shows for each verb, and what it says of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import as_table, is_a
from factorcorr.core.labels import match
from factorcorr.core.repair import Repair
from factorcorr.core.types import FloatArray, IntArray, Labels
from factorcorr.plots import charts, maps
from factorcorr.plots.style import BLUE, label_texts, open_frame, set_ticks, spread
from factorcorr.tables.comparison import given_cells


@dataclass(frozen=True)
class Panel:
    """One chart of the report. `draw` takes the keyword ``ax``."""

    title: str
    caption: str
    draw: Callable[..., Any]


def panels(result: FactorModel | Repair | Decomposition, given: Any) -> list[Panel]:
    """Return the charts for a result. Those that need `given` are left out without it."""
    if isinstance(result, Repair):
        shown = _of_repair(result)
    elif isinstance(result, Decomposition):
        shown = _of_decomposition(result, given)
    else:
        shown = _of_model(result, given)
    return [
        *shown,
        Panel("Convergence", result.info.describe(), partial(charts.convergence, result)),
    ]


def _of_repair(repair: Repair) -> list[Panel]:
    chosen = spread(size := len(repair.after), maps.MOST_CELLS)
    before, after = (matrix[np.ix_(chosen, chosen)] for matrix in (repair.before, repair.after))
    caption = "A correlation matrix is valid when none of its eigenvalues is negative."
    return [
        *_before_and_after(before, after, _names(repair.labels, chosen), size, "As given."),
        Panel("Eigenvalues", caption, partial(charts.spectrum, repair)),
        Panel(
            "Largest changes", "The known pairs that moved most.", partial(charts.changes, repair)
        ),
        _gaps(repair.original(), symmetric=True),
    ]


def _of_model(model: FactorModel, given: Any) -> list[Panel]:
    chosen = spread(size := len(model.form), maps.MOST_CELLS)
    names, after = _names(model.labels, chosen), model.form.subset(chosen).dense()
    factors = [_spectrum(model), _loadings(model, "Each variable's weight on each factor")]
    if given is None:
        return [*_before_and_after(None, after, names, size, ""), *factors]
    if model.coverage is None:
        before = given_cells(model, given, chosen, chosen)
        caption = (
            "The known pairs that the model moved most. A lone long line may be a typing error."
        )
        return [
            *_before_and_after(before, after, names, size, "As given."),
            *factors,
            Panel("Largest changes", caption, partial(charts.changes, model, given)),
            _gaps(given, symmetric=True),
        ]
    before = _pairwise(model, given, chosen)
    form = model.form.subset(chosen)
    part = replace(model, form=form, labels=names, fixed=None, coverage=None)
    caption = "The pairs whose estimate is furthest from their plain correlation"
    return [
        *_before_and_after(before, after, names, size, "Each pair over the rows that it shares."),
        *factors,
        Panel(
            "Largest changes",
            caption + ("." if len(chosen) == size else ", among those shown above."),
            partial(charts.changes, part, before),
        ),
        Panel("Gaps", "The rows in which each variable is known.", partial(_rows_used, model))
        if _is_dask(given)
        else _gaps(given, symmetric=False),
    ]


def _of_decomposition(parts: Decomposition, given: Any) -> list[Panel]:
    rows, cols = (spread(size, maps.MOST_CELLS) for size in parts.shape)
    left, right = parts.left_vectors[rows] * parts.singular_values, parts.right_vectors[cols]
    down, across = maps.by_direction(left), maps.by_direction(right * parts.singular_values)
    rows, cols = rows[down], cols[across]
    after = left[down] @ right[across].T
    axes = _names(parts.row_labels, rows), _names(parts.col_labels, cols)
    note = "Like rows and like columns are side by side."
    if after.shape != parts.shape:
        note += " Shown: {} × {} of {:,} × {:,}.".format(*after.shape, *parts.shape)

    def heat(title: str, caption: str, values: FloatArray) -> Panel:
        frame = pd.DataFrame(values, *axes)
        return Panel(title, caption, partial(maps.heatmap, frame, limits=maps.colour_limits(after)))

    shown = [
        heat("After", f"The low-rank part. {note}", after),
        _spectrum(parts),
        Panel("Largest outliers", "By row and column.", partial(charts.outliers, parts)),
        _loadings(parts, "Each column's weight on each component"),
    ]
    if given is None:
        return shown
    before = heat(
        "Before", "As given. Grey cells are blank.", given_cells(parts, given, rows, cols)
    )
    return [before, *shown, _gaps(given, symmetric=False)]


def _before_and_after(
    before: FloatArray | None, after: FloatArray, names: Labels, size: int, origin: str
) -> list[Panel]:
    draw = partial(maps.heatmap, order=maps.cluster_order(after))
    note = "Related variables are side by side."
    if len(names) < size:
        note += f" Shown: {len(names)} of {size:,} variables, evenly spread."
    pictures = [("Before", f"{origin} Grey cells are blank.", before), ("After", note, after)]
    return [
        Panel(title, caption, partial(draw, pd.DataFrame(values, names, names)))
        for title, caption, values in pictures
        if values is not None
    ]


def _spectrum(result: FactorModel | Decomposition) -> Panel:
    choice = result.info.rank_choice
    caption = choice.reason if choice else "The strength of each factor."
    return Panel(f"Why rank {result.rank}", caption, partial(charts.spectrum, result))


def _loadings(result: FactorModel | Decomposition, what: str) -> Panel:
    return Panel("Loadings", f"{what}.", partial(maps.loadings, result))


def _gaps(given: Any, symmetric: bool) -> Panel:
    draw = partial(maps.gaps, given, symmetric=symmetric)
    return Panel("Gaps", "Which cells were known, in the order given.", draw)


def _names(labels: Labels, positions: IntArray) -> Labels:
    return pd.Index(positions) if labels is None else labels[positions].to_flat_index()


def _is_dask(data: Any) -> bool:
    return is_a(data, "dask.dataframe") or is_a(data, "dask.array", "Array")


def _pairwise(model: Any, data: Any, chosen: IntArray) -> FloatArray:
    """Return the plain correlations of some of a model's variables, which may omit columns."""
    from factorcorr.panel.overlap import pairwise

    if not _is_dask(data):
        table = as_table(data, "given")
        data = pd.DataFrame(table.values, columns=table.columns, copy=False)
    columns = getattr(data, "columns", pd.RangeIndex(data.shape[1]))
    kept = np.flatnonzero(~columns.isin(model.coverage.dropped))
    if model.labels is not None and len(kept) == len(model.labels) and hasattr(data, "columns"):
        kept = kept[match(columns[kept], model.labels, "given", "the model")]
    some = (
        data.iloc[:, kept[chosen].tolist()] if hasattr(data, "columns") else data[:, kept[chosen]]
    )
    return np.asarray(pairwise(some).correlation)


def _rows_used(model: Any, *, ax: Any) -> None:
    counts = model.coverage.rows_used
    ax.stairs(counts, np.arange(len(counts) + 1) - 0.5, fill=True, color=BLUE)
    places = spread(len(counts), 25)
    set_ticks(ax.xaxis, places, label_texts(model.labels, places), size="small", rotation=90)
    ax.set_ylabel("rows")
    open_frame(ax)
