"""What was given beside what came out, cell by cell."""

from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.repair import Repair
from factorcorr.core.samples import as_entries, is_listed, take
from factorcorr.core.types import FloatArray, IntArray

#: A smaller move is within the solvers' tolerance.
UNCHANGED = 1e-6
_CELLS_AT_ONCE = 65_536


def given_entries(result: FactorModel | Decomposition, given: Any) -> Entries:
    """Return the known cells of what `complete` or `decompose` was given."""
    is_model = isinstance(result, FactorModel)
    entries = as_entries(given, "given", symmetric=is_model)
    shape = (len(result.form),) * 2 if isinstance(result, FactorModel) else result.shape
    if entries.shape != shape:
        raise InputError(f"given has shape {entries.shape}, but the result has shape {shape}.")
    known = ~np.isnan(entries.values) if is_listed(given) else np.ones(len(entries), bool)
    return take(entries, known & ((entries.rows != entries.cols) | (not is_model)))


def given_cells(
    result: FactorModel | Repair | Decomposition,
    given: Any,
    rows: IntArray | None = None,
    cols: IntArray | None = None,
) -> FloatArray:
    """Return the given matrix, or some of its rows and columns. Repeats are averaged."""
    if isinstance(result, Repair):
        return result.before if rows is None or cols is None else result.before[np.ix_(rows, cols)]
    entries = given_entries(result, given)
    (height, i), (width, j) = map(
        _renumbered, (rows, cols), (entries.rows, entries.cols), entries.shape
    )
    inside = (i >= 0) & (j >= 0)
    flat = i[inside] * width + j[inside]
    total, count = (
        np.bincount(flat, weights, height * width).reshape(height, width)
        for weights in (entries.values[inside], None)
    )
    if isinstance(result, FactorModel):
        total, count = total + total.T + np.eye(height), count + count.T + np.eye(height)
    return np.divide(total, count, out=np.full(total.shape, np.nan), where=count > 0)


def changes_table(result: FactorModel | Repair, given: Any, count: int) -> Any:
    """List the correlations that moved most, largest move first."""
    if isinstance(result, Repair):
        found = [(each.row, each.col, each.before, each.after) for each in result.changes(count)]
        rows, cols, before, after = np.array(found).reshape(-1, 4).T
    else:
        entries = given_entries(result, given)
        fitted = _fitted(result, entries)
        sizes = abs(fitted - entries.values)
        top = (
            np.argpartition(-sizes, count)[:count] if count < sizes.size else np.arange(sizes.size)
        )
        top = top[np.argsort(-sizes[top], kind="stable")]
        rows, cols, before, after = (
            each[top] for each in (entries.rows, entries.cols, entries.values, fitted)
        )
    row, column = (
        at.astype(int) if result.labels is None else result.labels[at.astype(int)].to_flat_index()
        for at in (rows, cols)
    )
    table = pd.DataFrame(
        {"row": row, "column": column, "given": before, "result": after, "change": after - before}
    )
    return table[abs(after - before) > UNCHANGED]


def _renumbered(chosen: IntArray | None, positions: IntArray, size: int) -> tuple[int, IntArray]:
    if chosen is None:
        return size, positions.astype(np.int64)
    places = np.full(size, -1)
    places[chosen] = np.arange(len(chosen))
    return len(chosen), places[positions]


def _fitted(model: FactorModel, entries: Entries) -> FloatArray:
    loadings, fitted = model.form.loadings, np.empty(len(entries))
    for start in range(0, len(entries), _CELLS_AT_ONCE):
        part = slice(start, start + _CELLS_AT_ONCE)
        rows, cols = entries.rows[part], entries.cols[part]
        common = np.einsum("ik,ik->i", loadings[rows], loadings[cols])
        fitted[part] = common + model.form.residual[rows, cols]
    return fitted
