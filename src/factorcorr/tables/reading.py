"""The readers: one for each thing that a file can be."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table
from factorcorr.core.labels import check_unique, counted
from factorcorr.core.samples import take
from factorcorr.core.types import FloatArray, Labels
from factorcorr.tables.block import Block
from factorcorr.tables.limits import check_cells
from factorcorr.tables.long import as_list, read_entries, read_long_panel
from factorcorr.tables.options import Options
from factorcorr.tables.sources import Source, open_table
from factorcorr.tables.square import read_square
from factorcorr.tables.wide import read_wide

_Content = tuple[Table | Entries, FloatArray | None]


@dataclass(frozen=True, eq=False)
class Reading:
    """What a file held.

    Attributes
    ----------
    data : pandas.DataFrame or Entries
        The values, ready for a verb. Rows and columns without labels are numbered from 1.
    weights : ndarray or None
        The weight of each entry, if a long list gives one.
    name : str
        The name of the file.
    notes : tuple of str
        Each decision that the reader took, such as the lines that it skipped.
    labelled : tuple of bool
        Whether the file labels its rows, and its columns.
    """

    data: Any
    weights: FloatArray | None
    name: str
    notes: tuple[str, ...]
    labelled: tuple[bool, bool]

    @property
    def axes(self) -> tuple[Labels, Labels]:
        """The labels of the rows and of the columns."""
        data = self.data
        return (data.row_labels, data.col_labels) if isinstance(data, Entries) else tuple(data.axes)

    def summary(self) -> str:
        """Say in plain words what was read."""
        size = "{:,} × {:,}".format(*self.data.shape)
        if isinstance(self.data, Entries):
            content = f"{counted(len(self.data), 'entry', 'entries')} of a {size} matrix"
        else:
            blank = int(np.count_nonzero(np.isnan(self.data.to_numpy())))
            content = f"a {size} table with {counted(blank, 'blank') if blank else 'no blanks'}"
        return " ".join([f"Read {content} from {os.path.basename(self.name)}.", *self.notes])

    def with_values(self, values: FloatArray) -> "Reading":
        """Return the same list of entries with other values, such as their weights."""
        return replace(self, data=replace(self.data, values=values))

    def frame(self, *, symmetric: bool = False) -> Any:
        """Return the values as a dense frame. Entries that repeat must agree."""
        data = self.data
        if not isinstance(data, Entries):
            return data
        check_cells(*data.shape)
        values, known = np.full(data.shape, np.nan), np.flatnonzero(~np.isnan(data.values))
        rows, cols = data.rows[known], data.cols[known]
        if symmetric:
            values[cols, rows] = data.values[known]
        values[rows, cols] = data.values[known]
        mirrors = values[cols, rows] if symmetric else values[rows, cols]
        if (
            clash := known[
                (values[rows, cols] != data.values[known]) | (mirrors != values[rows, cols])
            ]
        ).size:
            raise InputError(f"{self.name}: {data.cell(clash[0])} has two different values.")
        return pd.DataFrame(values, *self.axes, copy=False)


def read_matrix(source: Source, **options: Any) -> Reading:
    """Read a symmetric matrix, for `complete` or `nearest`.

    It may be whole or one triangle, with or without its diagonal and labels. A long list
    (``a, b, value[, weight]``) or a sparse Matrix Market file gives `Entries`.

    Parameters
    ----------
    source : path or binary file
        Delimited text, xlsx, Parquet, npy or Matrix Market, gzipped or not.
    **options
        The fields of `Options`. None is needed unless a message asks for it.

    Raises
    ------
    InputError
        If the file is damaged or ambiguous. The message names the line and the remedy.
    """
    return read(source, Options(**options), matrix_content)


def read_panel(source: Source, **options: Any) -> Reading:
    """Read observations, wide or long, with a column for each variable, for `estimate`.

    Dated rows come in order of time. The parameters are those of `read_matrix`.
    """
    return read(source, Options(**options), _panel_content)


def read_table(source: Source, **options: Any) -> Reading:
    """Read a rectangular matrix, for `decompose`.

    A long list or a sparse Matrix Market file gives `Entries`. The parameters are those of
    `read_matrix`.
    """
    return read(source, Options(**options), table_content)


def read(source: Source, options: Options, content: Callable[[Any], _Content]) -> Reading:
    """Open a file, take its `content`, and put its name before any error."""
    is_path = isinstance(source, str | os.PathLike)
    name = os.fspath(source) if is_path else str(getattr(source, "name", "the stream"))  # type: ignore[arg-type]
    name = "standard input" if name == "<stdin>" else name
    notes: list[str] = []
    try:
        data, weights = content(open_table(source, options, notes))
        if isinstance(data, Table):
            check_unique(data.columns, "The table")
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__
    labels = (
        (data.rows, data.columns) if isinstance(data, Table) else (data.row_labels, data.col_labels)
    )
    shape = data.values.shape if isinstance(data, Table) else data.shape
    rows, columns = (
        pd.RangeIndex(1, size + 1) if axis is None else axis
        for axis, size in zip(labels, shape, strict=True)
    )
    if isinstance(data, Table):
        data = pd.DataFrame(np.ascontiguousarray(data.values), rows, columns, copy=False)
    labelled = labels[0] is not None, labels[1] is not None
    return Reading(data, weights, name, tuple(notes), labelled)


def matrix_content(found: Any, beside: int | None = None) -> _Content:
    """Take a symmetric matrix; see `read_square` for `beside`."""
    if not isinstance(found, Block):
        if found.shape[0] != found.shape[1]:
            raise InputError("The matrix must be square, but is {:,} × {:,}.".format(*found.shape))
        return _once_each(_sparse_entries(found), None)
    if listed := as_list(found, square=True):
        return _once_each(*read_entries(*listed, square=True, is_main=beside is None))
    return read_square(found, beside), None


def table_content(found: Any) -> _Content:
    """Take a rectangular matrix."""
    if not isinstance(found, Block):
        return _sparse_entries(found), None
    if listed := as_list(found, square=False):
        block, (one, other) = listed
        return read_entries(
            block, (other, one) if block.options.transpose else (one, other), square=False
        )
    return read_wide(found, in_time=False), None


def _panel_content(found: Any) -> _Content:
    if not isinstance(found, Block):
        entries = Reading(_sparse_entries(found), None, "The matrix", (), (True, True))
        return Table(entries.frame().to_numpy()), None
    if listed := as_list(found, square=False):
        return read_long_panel(*listed), None
    return read_wide(found, in_time=True), None


def _sparse_entries(matrix: Any) -> Entries:
    rows, columns = map(partial(pd.RangeIndex, 1), np.add(matrix.shape, 1))
    return Entries(
        matrix.row, matrix.col, matrix.data, matrix.shape, row_labels=rows, col_labels=columns
    )


def _once_each(entries: Entries, weights: FloatArray | None) -> _Content:
    """Keep one triangle of a list that mirrors itself: a mirror image is not a second sample."""
    lower, upper = entries.rows > entries.cols, entries.rows < entries.cols
    if not lower.any() or np.count_nonzero(lower) != np.count_nonzero(upper):
        return entries, weights
    sides = []
    for side, rows, cols in (
        (lower, entries.rows, entries.cols),
        (upper, entries.cols, entries.rows),
    ):
        fields = [entries.values[side], cols[side], rows[side]]
        fields = fields if weights is None else [weights[side], *fields]
        sides.append(np.array(fields)[:, np.lexsort(fields)])
    with np.errstate(over="ignore"):
        is_mirrored = np.allclose(sides[0], sides[1], rtol=1e-12, atol=0, equal_nan=True)
    if not is_mirrored:
        return entries, weights
    return take(entries, ~upper), None if weights is None else weights[~upper]
