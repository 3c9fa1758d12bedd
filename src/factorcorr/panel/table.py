"""A table's usable columns, after a first pass over its rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from factorcorr.core.coverage import Meetings
from factorcorr.core.errors import InputError
from factorcorr.core.labels import counted, names
from factorcorr.core.types import IntArray, Labels
from factorcorr.panel.columns import Moments, check_range
from factorcorr.panel.rows import RawBlock, Rows


class _Survey(NamedTuple):
    rows: int
    moments: Moments
    meetings: Meetings


@dataclass(frozen=True, eq=False)
class Panel:
    """The columns of a table that have a variance.

    Attributes
    ----------
    rows, labels
        The raw blocks and the names of those columns.
    count, moments, meetings
        The rows that hold anything, each column's moments, and the pairs seen together.
    kept, dropped
        The positions of those columns in the table, and the labels or positions of the others.
    """

    rows: Rows
    labels: Labels
    count: int
    moments: Moments
    meetings: Meetings
    kept: IntArray
    dropped: Any

    @classmethod
    def of(cls, rows: Rows, drop_degenerate: bool) -> "Panel":
        """Survey the rows, and refuse or drop the columns that have no variance."""
        found, labels = rows.total(_survey), rows.labels
        kept = _usable(found, labels, drop_degenerate)
        dropped = np.delete(np.arange(len(found.moments.count)), kept)
        if dropped.size:
            rows = rows.map(_select, kept)
            found = rows.total(_survey)
        if labels is not None:
            labels, dropped = labels[kept] if dropped.size else labels, labels[dropped]
        return cls(rows, labels, found.rows, found.moments, found.meetings, kept, dropped)


def _survey(block: RawBlock) -> _Survey:
    observed = ~np.isnan(block.values)
    return _Survey(int(observed.any(axis=1).sum()), Moments.of(block), Meetings.of(observed))


def _select(block: RawBlock, columns: IntArray) -> RawBlock:
    return RawBlock(block.values.take(columns, axis=1), block.weight)


def _usable(found: _Survey, labels: Labels, drop_degenerate: bool) -> IntArray:
    """Return the columns that have a variance, or say which have none."""
    if found.rows < 2:
        raise InputError(
            f"data has {counted(found.rows, 'row')} with values, but a covariance needs at least "
            "2. Rows are observations and columns are variables."
        )
    moments = found.moments
    varies = moments.least < moments.greatest
    if not varies.all() and not (drop_degenerate and varies.any()):
        faults = {
            "no values": moments.count == 0,
            "only one value": moments.count == 1,
            "a constant value": (moments.count > 1) & ~varies,
        }
        listed = "; ".join(
            f"{fault} in {names(labels, np.flatnonzero(columns))}"
            for fault, columns in faults.items()
            if columns.any()
        )
        remedy = " Pass drop_degenerate=True to fit the rest." if varies.any() else ""
        raise InputError(f"Some columns of data have no variance to estimate: {listed}.{remedy}")
    check_range(moments, labels)
    return np.flatnonzero(varies)
