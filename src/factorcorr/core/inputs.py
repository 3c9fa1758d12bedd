"""Users' dense matrices, in any container, as checked arrays with their labels."""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.entries import Entries, as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.labels import cell, check_unique, match, name
from factorcorr.core.types import BoolArray, FloatArray, Labels, MatrixLike

#: Mirror entries may differ by this share of the largest entry: single-precision rounding.
_ASYMMETRY = 1e-6


@dataclass(frozen=True, eq=False)
class Table:
    """A matrix with NaN for missing cells. `values` may be the user's own: never write to it."""

    values: FloatArray
    rows: Labels = None
    columns: Labels = None

    def cell(self, row: int, col: int) -> str:
        """Name one cell."""
        return cell(self.rows, self.columns, row, col)

    def refuse(self, wrong: BoolArray, what: str, complaint: str) -> None:
        """Raise an error that names the first `wrong` cell, if there is one."""
        if wrong.any():
            row, col = np.unravel_index(wrong.argmax(), wrong.shape)
            value = self.values[row, col]
            raise InputError(
                f"{what} has {value:g} at {self.cell(int(row), int(col))}: {complaint}."
            )


def is_a(data: Any, module: str, kind: str = "DataFrame") -> bool:
    """Test for another library's type without importing that library."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], kind))


def as_table(data: MatrixLike, what: str, *, allow_infinite: bool = False) -> Table:
    """Check a two-dimensional input; `what` names it in errors."""
    if isinstance(data, Entries) or scipy.sparse.issparse(data):
        raise InputError(f"{what} must be a dense table, with NaN for missing cells.")
    if is_a(data, "polars"):
        data = _polars_to_pandas(data)
    table = _from_pandas(data, what) if is_a(data, "pandas") else Table(as_floats(data, what))
    if table.values.ndim != 2 or table.values.size == 0:
        raise InputError(
            f"{what} must be a table with rows and columns, but has shape {table.values.shape}."
        )
    if not allow_infinite:
        table.refuse(np.isinf(table.values), what, "infinite values cannot be used")
    return table


def as_square(data: MatrixLike, what: str, *, allow_infinite: bool = False) -> Table:
    """Check a square input, and put its rows in the order of its columns."""
    table = as_table(data, what, allow_infinite=allow_infinite)
    values, rows, columns = table.values, table.rows, table.columns
    if values.shape[0] != values.shape[1]:
        height, width = values.shape
        raise InputError(f"{what} must be square, but has {height} rows and {width} columns.")
    if columns is not None and not rows.equals(columns):
        if _is_positional(columns) and not rows.isin(columns).all():
            columns = rows
            check_unique(columns, what)
        elif not _is_positional(rows) or rows.isin(columns).all():
            values = values[match(rows, columns, f"the rows of {what}", "its columns")]
    return Table(values, columns, columns)


def as_symmetric(data: MatrixLike, what: str, *, allow_infinite: bool = False) -> Table:
    """Check a symmetric input, which may be one triangle with NaN or zeros in the other."""
    table = as_square(data, what, allow_infinite=allow_infinite)
    values, mirror = table.values, np.ascontiguousarray(table.values.T)
    if np.array_equal(values, mirror):
        return table
    for side, other in (values, mirror), (mirror, values):
        if not np.triu(side, 1).any() and not np.isnan(np.triu(other, 1)[_upper(other)]).all():
            return Table(np.where(_upper(side), other, side), table.rows, table.columns)
    largest = np.abs(values).max(where=np.isfinite(values), initial=0.0)
    with np.errstate(invalid="ignore"):
        disagree = np.abs(values - mirror) > _ASYMMETRY * largest
    if disagree.any():
        row, col = map(int, np.argwhere(disagree)[0])
        raise InputError(
            f"The two triangles of {what} disagree: {table.cell(row, col)} is "
            f"{values[row, col]:.9g} but {table.cell(col, row)} is {values[col, row]:.9g}."
        )
    # fmin and fmax skip NaN, so a blank takes its mirror's value.
    merged = np.fmin(values, mirror) / 2 + np.fmax(values, mirror) / 2
    return Table(merged, table.rows, table.columns)


def aligned(
    table: Table, shape: tuple[int, ...], rows: Labels, columns: Labels, what: str
) -> Table:
    """Line up weights, bounds or a mask with their matrix, by name where both have labels."""
    values = table.values
    if table.columns is not None and columns is not None:
        values = values[:, match(table.columns, columns, what)]
    if table.rows is not None and rows is not None:
        values = values[match(table.rows, rows, what)]
    if values.shape != shape:
        raise InputError(f"{what} has shape {values.shape}, but the matrix has shape {shape}.")
    return Table(np.ascontiguousarray(values), rows, columns)


def as_mask(table: Table, what: str) -> BoolArray:
    """Read a table of true and false, or of 1 and 0. A blank is false."""
    values = table.values
    table.refuse((values != 0) & (values != 1) & ~np.isnan(values), what, "a mask holds 0 or 1")
    return values == 1


def _upper(square: FloatArray) -> BoolArray:
    return ~np.tri(len(square), dtype=bool)


def _is_positional(labels: Labels) -> bool:
    return labels.dtype.kind in "iu" and np.array_equal(labels, np.arange(len(labels)))


def _from_pandas(frame: Any, what: str) -> Table:
    check_unique(frame.columns, what)
    textual = [at for at, dtype in enumerate(frame.dtypes) if dtype.kind not in "fiub"]
    if textual:
        frame = frame.copy()
    for position in textual:
        frame.isetitem(position, _numeric_column(frame, position, what))
    values = frame.to_numpy(dtype=np.float64, na_value=np.nan)
    return Table(as_floats(values, what), frame.index, frame.columns)


def _numeric_column(frame: Any, position: int, what: str) -> FloatArray:
    column = frame.iloc[:, position]
    present = column.notna().to_numpy()
    numbers = np.full(len(column), np.nan)
    for row, value in zip(np.flatnonzero(present), column[present], strict=True):
        try:
            if isinstance(value, str | bytes | complex):
                raise TypeError
            numbers[row] = float(value)
        except TypeError:
            raise InputError(
                f"Column {name(frame.columns, position)} of {what} is not numeric: it holds "
                f"{value!r}. Drop it, convert it, or make it the index."
            ) from None
    return numbers


def _polars_to_pandas(frame: Any) -> Any:
    """Polars has no index, so a first column of dates or of distinct names stands for one."""
    converted = frame.to_pandas()
    if frame.width > 1:
        first = frame.to_series(0)
        is_text = first.dtype == sys.modules["polars"].String
        if first.dtype.is_temporal() or (is_text and first.is_unique().all()):
            return converted.set_index(first.name)
    return converted
