"""Weights, bounds and fixed entries: files that go with a matrix, lined up with it by label."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse

from factorcorr.core.arguments import check_choice
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table
from factorcorr.core.labels import names
from factorcorr.core.samples import as_entries, take
from factorcorr.core.types import IntArray, Labels
from factorcorr.tables.block import Block, as_labels, key
from factorcorr.tables.options import Options
from factorcorr.tables.reading import Reading, matrix_content, read, table_content
from factorcorr.tables.sources import Source


def read_beside(
    source: Source, matrix: Reading, *, symmetric: bool = True, **options: Any
) -> Reading:
    """Read weights or bounds, in any form that a matrix can have, in the order of `matrix`.

    Parameters
    ----------
    source : path or binary file
        With labels, it may cover only some of the cells; the rest are blank. For a symmetric
        matrix it may be a single column, with a value for each variable.
    matrix : Reading
        The matrix that the file goes with.
    symmetric : bool
        Whether that matrix is symmetric.
    **options
        The fields of `Options`.
    """
    size = matrix.data.shape[0]
    options.setdefault("as_is", not symmetric)
    content = partial(_symmetric_content, size=size) if symmetric else table_content
    found = read(source, Options(**options), content)
    data, axes = found.data, matrix.axes
    if symmetric and data.shape[1] == 1 < size:
        values = np.full(size, np.nan)
        values[_positions(found, 0, matrix)] = data.iloc[:, 0]
        return replace(found, data=pd.Series(values, axes[0]))
    rows, cols = (_positions(found, axis, matrix) for axis in (0, 1))
    if isinstance(data, Entries):
        labels = {"row_labels": axes[0], "col_labels": axes[1]}
        data = Entries(rows[data.rows], cols[data.cols], data.values, matrix.data.shape, **labels)
    elif isinstance(matrix.data, Entries) and data.shape != matrix.data.shape:
        cells = as_entries(data.to_numpy(), found.name, symmetric=False)
        data = replace(
            matrix.data, rows=rows[cells.rows], cols=cols[cells.cols], values=cells.values
        )
    else:
        values = np.full(matrix.data.shape, np.nan)
        values[np.ix_(rows, cols)] = data
        data = pd.DataFrame(values, *axes, copy=False)
    return replace(found, data=data)


def as_fixed(found: Reading, meaning: str | None = None) -> Any:
    """Return what `read_beside` found as a verb's ``fixed`` argument.

    Parameters
    ----------
    found : Reading
        A table of 0 and 1 is a mask over the matrix. Other numbers are the values to hold.
    meaning : {"mask", "values"}, optional
        Which of the two it is. A long list of 0 and 1 needs this.

    Returns
    -------
    scipy.sparse.coo_array or Entries
        A mask, or values.
    """
    if isinstance(found.data, pd.Series):
        raise InputError(f"{found.name}: Fixed entries are pairs, but the file has one column.")
    cells = as_entries(found.data, found.name, symmetric=False)
    cells = take(cells, ~np.isnan(cells.values))
    is_flag = (cells.values == 0) | (cells.values == 1)
    if meaning is None:
        meaning = "mask" if is_flag.all() else "values"
        if meaning == "mask" and isinstance(found.data, Entries):
            raise InputError(
                f"{found.name}: The list holds only 0 and 1. Pass --fixed-as mask if 1 marks an "
                "entry to keep, or --fixed-as values if these are the values to hold."
            )
    check_choice("meaning", meaning, ("mask", "values"))
    if meaning == "values":
        return cells
    if not is_flag.all():
        raise InputError(
            f"{found.name}: A mask holds 0 or 1, and {cells.cell(is_flag.argmin())} does not."
        )
    marked = take(cells, cells.values == 1)
    return scipy.sparse.coo_array((marked.values > 0, (marked.rows, marked.cols)), marked.shape)


def _symmetric_content(found: Any, size: int) -> Any:
    """Take a matrix, or one value for each variable."""
    if not isinstance(found, Block) or size <= 2 or found.body.width > 2:
        return matrix_content(found, beside=size)
    body = found.body
    if body.width == 1:
        return Table(found.values()), None
    if body.height == size or (body.text_columns()[0] and body.height > 2):
        return Table(found.without_columns(0).values(), as_labels(found.row_texts(0))), None
    return matrix_content(found, beside=size)


def _positions(found: Reading, axis: int, matrix: Reading) -> IntArray:
    """Return where each of a file's rows or columns stands in the matrix."""
    own, wanted = found.axes[axis], matrix.axes[axis]
    if not found.labelled[axis]:
        if len(own) != len(wanted):
            side = ("rows", "columns")[axis]
            raise InputError(
                f"{found.name} has {len(own):,} {side} without labels, but {matrix.name} has "
                f"{len(wanted):,}."
            )
        return np.arange(len(own))
    positions = _looked_up(own, wanted)
    if (absent := np.flatnonzero(positions < 0)).size:
        raise InputError(f"{found.name} names {names(own, absent)}, which {matrix.name} lacks.")
    return positions


def _looked_up(own: Labels, wanted: Labels) -> IntArray:
    if own.equals(wanted):
        return np.arange(len(own))
    positions = np.full(len(own), -1)
    for spelling in str, key:
        ours, theirs = own.map(spelling), wanted.map(spelling)
        if (positions < 0).any() and ours.is_unique and theirs.is_unique:
            positions = np.where(positions < 0, theirs.get_indexer(ours), positions)
    return positions
