"""The known entries of a matrix, with their weights and fixed entries, as lists of cells."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.entries import Entries, as_floats
from factorcorr.core.errors import InfeasibleError, InputError
from factorcorr.core.inputs import aligned, as_mask, as_square, as_symmetric, as_table
from factorcorr.core.labels import match
from factorcorr.core.types import BoolArray, FloatArray, IntArray


@dataclass(frozen=True, eq=False)
class Sample:
    """Distinct cells in row order; those of a symmetric matrix lie in its upper triangle.

    Attributes
    ----------
    noisy : Entries
        The weighted mean of each cell's samples.
    weights : ndarray
        Each cell's total weight, scaled to average one.
    scatter : float
        The weighted sum of squares within cells, which no fit can change.
    fixed : Entries
        The cells that must hold exactly. None of them is among `noisy`.
    """

    noisy: Entries
    weights: FloatArray
    scatter: float
    fixed: Entries

    def all_known(self) -> tuple[Entries, FloatArray]:
        """Return the noisy and the fixed cells as one list, the fixed ones with average weight."""
        if not len(self.fixed):
            return self.noisy, self.weights
        both = replace(
            self.noisy,
            rows=np.concatenate([self.noisy.rows, self.fixed.rows]),
            cols=np.concatenate([self.noisy.cols, self.fixed.cols]),
            values=np.concatenate([self.noisy.values, self.fixed.values]),
        )
        order = np.argsort(keys(both), kind="stable")
        return take(both, order), np.concatenate([self.weights, np.ones(len(self.fixed))])[order]


def keys(entries: Entries) -> IntArray:
    """Return each entry's position in the flattened matrix."""
    return entries.rows.astype(np.int64) * entries.shape[1] + entries.cols


def take(entries: Entries, which: IntArray | BoolArray) -> Entries:
    """Return some of the entries."""
    if which.dtype == bool and which.all():
        return entries
    return replace(
        entries, rows=entries.rows[which], cols=entries.cols[which], values=entries.values[which]
    )


def upper(entries: Entries) -> Entries:
    """Return the entries of a symmetric matrix, each moved to its upper triangle."""
    rows, cols = entries.rows, entries.cols
    if (rows <= cols).all():
        return entries
    return replace(entries, rows=np.minimum(rows, cols), cols=np.maximum(rows, cols))


def refuse(entries: Entries, wrong: BoolArray, what: str, complaint: str) -> None:
    """Raise an error that names the first `wrong` entry, if there is one."""
    if wrong.any():
        at = int(wrong.argmax())
        raise InputError(f"{what} has {entries.values[at]:g} at {entries.cell(at)}: {complaint}.")


def as_entries(data: Any, what: str, *, symmetric: bool) -> Entries:
    """List the known entries of any matrix. `Entries` keep their order, and any NaN."""
    if scipy.sparse.issparse(data):
        stored = _stored(data)
        return _one_triangle(_square(stored, what), what) if symmetric else stored
    if isinstance(data, Entries):
        return upper(_square(data, what)) if symmetric else data
    table = (as_symmetric if symmetric else as_table)(data, what)
    known = ~np.isnan(table.values)
    known = np.triu(known) if symmetric else known
    height, width = known.shape
    rows = np.repeat(np.arange(height, dtype=np.int32), np.count_nonzero(known, axis=1))
    cols = np.broadcast_to(np.arange(width, dtype=np.int32), known.shape)[known]
    labels = {"row_labels": table.rows, "col_labels": table.columns}
    return Entries(rows, cols, table.values[known], (height, width), **labels)


def annotate(
    entries: Entries, weights: Any, fixed: Any, *, symmetric: bool
) -> tuple[Entries, FloatArray, Entries]:
    """Return the usable entries, the weight of each, and the fixed entries."""
    present = ~np.isnan(entries.values)
    weight: FloatArray = np.ones(len(entries))
    if weights is not None:
        weight = _per_entry(weights, entries, "weights", symmetric)
        wrong = present & ~((weight >= 0) & (weight < np.inf))
        if wrong.any():
            at = int(wrong.argmax())
            raise InputError(
                f"weights has {weight[at]:g} at {entries.cell(at)}: every known entry needs a "
                "finite weight that is not negative."
            )
    held = _fixed_entries(fixed, entries, symmetric)
    usable = present & (weight > 0)
    return take(entries, usable), weight[usable], held


def pooled(entries: Entries, weights: FloatArray, fixed: Entries) -> Sample:
    """Merge repeated cells, and drop the samples of cells that are fixed."""
    fixed, first, _ = _grouped(fixed)
    low, high = (extreme.reduceat(fixed.values, first) for extreme in (np.minimum, np.maximum))
    if (clash := np.flatnonzero(high - low > 1e-12 * np.maximum(abs(low), abs(high)))).size:
        at = clash[0]
        raise InfeasibleError(
            f"{fixed.cell(first[at])} is fixed at {low[at]:g} and at {high[at]:g}."
        )
    fixed = take(fixed, first)
    if len(fixed):
        free = ~np.isin(keys(entries), keys(fixed))
        entries, weights = take(entries, free), weights[free]

    entries, first, order = _grouped(entries)
    weights, scatter = weights[order] / weights.max(initial=1e-300), 0.0
    if len(first) < len(entries):
        totals = np.add.reduceat(weights, first)
        means = np.add.reduceat(weights * entries.values, first) / totals
        spread = entries.values - np.repeat(means, np.diff(first, append=len(entries)))
        entries, scatter = replace(take(entries, first), values=means), weights @ spread**2
        weights = totals
    average = weights.mean() if len(weights) else 1.0
    return Sample(entries, weights / average, float(scatter / average), fixed)


def _grouped(entries: Entries) -> tuple[Entries, IntArray, Any]:
    """Return the entries in row order, where each cell's repeats begin, and that order."""
    positions = keys(entries)
    order: Any = slice(None)
    if (positions[1:] < positions[:-1]).any():
        order = np.argsort(positions)
        entries, positions = take(entries, order), positions[order]
    return entries, np.flatnonzero(np.diff(positions, prepend=-1)), order


def _stored(matrix: Any) -> Entries:
    if matrix.ndim != 2:
        raise InputError(f"A sparse matrix must have two dimensions, not shape {matrix.shape}.")
    stored = matrix.tocoo()
    return Entries(stored.row, stored.col, stored.data, stored.shape)


def _square(entries: Entries, what: str) -> Entries:
    """Check that the matrix is square, and number its rows as its columns."""
    height, width = entries.shape
    if height != width:
        raise InputError(f"{what} must be square, but has {height} rows and {width} columns.")
    labels = entries.row_labels if entries.col_labels is None else entries.col_labels
    renumbered = _renumbered(entries, labels, labels, f"the rows of {what}", "its columns")
    return replace(renumbered, row_labels=labels, col_labels=labels)


def _renumbered(entries: Entries, row_labels: Any, col_labels: Any, *names: str) -> Entries:
    rows, cols = (
        index if own is None or wanted is None else np.argsort(match(own, wanted, *names))[index]
        for index, own, wanted in (
            (entries.rows, entries.row_labels, row_labels),
            (entries.cols, entries.col_labels, col_labels),
        )
    )
    return replace(entries, rows=rows, cols=cols)


def _one_triangle(stored: Entries, what: str) -> Entries:
    """Drop from a sparse symmetric matrix the mirror images of its entries."""
    below, entries = stored.rows > stored.cols, upper(stored)
    above = take(entries, ~below & ~np.isnan(entries.values))
    mirrors = np.where(below, _looked_up(above, entries), np.nan)
    if (disagree := np.abs(mirrors - stored.values) > 1e-6 * np.abs(mirrors)).any():
        at = int(disagree.argmax())
        raise InputError(
            f"The two triangles of {what} disagree: {entries.cell(at)} is {mirrors[at]:.9g} but "
            f"{stored.cell(at)} is {stored.values[at]:.9g}."
        )
    return take(entries, np.isnan(mirrors))


def _looked_up(source: Entries, wanted: Entries) -> FloatArray:
    """Return the value that `source` has in each cell of `wanted`, or NaN."""
    if not len(source):
        return np.full(len(wanted), np.nan)
    source = _grouped(source)[0]
    have, want = keys(source), keys(wanted)
    at = np.minimum(np.searchsorted(have, want), len(have) - 1)
    return np.where(have[at] == want, source.values[at], np.nan)


def _alongside(data: Any, like: Entries, what: str, symmetric: bool) -> Entries:
    """Return `Entries` or a sparse array with the numbering and the labels of `like`."""
    listed = data if isinstance(data, Entries) else _stored(data)
    listed = _renumbered(listed, like.row_labels, like.col_labels, what)
    if listed.shape != like.shape:
        raise InputError(f"{what} has shape {listed.shape}, but the matrix has shape {like.shape}.")
    listed = replace(listed, row_labels=like.row_labels, col_labels=like.col_labels)
    return upper(listed) if symmetric else listed


def is_listed(data: Any) -> bool:
    """Tell whether `data` lists its entries, as against being a dense table."""
    return isinstance(data, Entries) or scipy.sparse.issparse(data)


def _is_vector(data: Any) -> bool:
    try:
        return np.ndim(data) <= 1
    except ValueError:  # Ragged rows, which the table check will name.
        return False


def _vector(data: Any, entries: Entries, what: str) -> FloatArray:
    if np.shape(data) != (len(entries),):
        raise InputError(
            f"{what} must be a matrix of shape {entries.shape}, or hold one value for each of the "
            f"{len(entries)} entries, but has shape {np.shape(data)}."
        )
    return as_floats(data, what)


def _per_entry(data: Any, entries: Entries, what: str, symmetric: bool) -> FloatArray:
    if is_listed(data):
        listed = _alongside(data, entries, what, symmetric)
        same = np.array_equal(listed.rows, entries.rows) and np.array_equal(
            listed.cols, entries.cols
        )
        return listed.values if same else _looked_up(listed, entries)
    if _is_vector(data):
        return _vector(data, entries, what)
    table = (as_symmetric if symmetric else as_table)(data, what, allow_infinite=True)
    table = aligned(table, entries.shape, entries.row_labels, entries.col_labels, what)
    return table.values[entries.rows, entries.cols]


def _fixed_entries(fixed: Any, entries: Entries, symmetric: bool) -> Entries:
    if fixed is None:
        return take(entries, np.zeros(0, dtype=int))
    if isinstance(fixed, Entries):
        held = _alongside(fixed, entries, "fixed", symmetric)
    elif not scipy.sparse.issparse(fixed) and _is_vector(fixed):
        flags = replace(entries, values=_vector(fixed, entries, "fixed"))
        refuse(flags, (flags.values != 0) & (flags.values != 1), "fixed", "a mask holds 0 or 1")
        held = take(entries, flags.values == 1)
    else:
        marked = _marked(fixed, entries, symmetric)
        absent = np.isnan(_looked_up(entries, marked))
        # A symmetric mask often covers the diagonal, whether or not the matrix lists it.
        absent &= (marked.rows != marked.cols) | (not symmetric)
        refuse(marked, absent, "fixed", "the matrix has no value there to keep")
        held = take(entries, np.isin(keys(entries), keys(marked)))
    refuse(held, np.isnan(held.values), "fixed", "a fixed entry needs a value")
    return held


def _marked(mask: Any, like: Entries, symmetric: bool) -> Entries:
    if not scipy.sparse.issparse(mask):
        table = (as_square if symmetric else as_table)(mask, "fixed")
        table = aligned(table, like.shape, like.row_labels, like.col_labels, "fixed")
        mask = scipy.sparse.coo_array(as_mask(table, "fixed"))
    flags = _alongside(mask, like, "fixed", symmetric)
    refuse(flags, (flags.values != 0) & (flags.values != 1), "fixed", "a mask holds 0 or 1")
    return take(flags, flags.values == 1)
