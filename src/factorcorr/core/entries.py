"""Sampled entries of a matrix that is never made dense."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_integer
from factorcorr.core.errors import InputError
from factorcorr.core.labels import cell, check_unique
from factorcorr.core.types import Labels

#: What the kernels are compiled for: C order, writable, and no subclass.
_PLAIN: Any = ("C", "W", "E")


@dataclass(frozen=True, eq=False)
class Entries:
    """Sampled entries of a matrix. A position may repeat; each repeat is one more sample.

    Parameters
    ----------
    rows, cols : array-like of int
        The position of each entry, counted from zero.
    values : array-like of float
        The value of each entry. NaN marks one as missing.
    shape : tuple of int
        The shape of the whole matrix.
    row_labels, col_labels : sequence, optional
        A name for each row and each column of the whole matrix.
    """

    rows: Any
    cols: Any
    values: Any
    shape: tuple[int, int]
    _: KW_ONLY
    row_labels: Labels = None
    col_labels: Labels = None

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (2,):
            raise InputError(f"shape must be a pair of integers, not {self.shape!r}.")
        height, width = (check_integer("shape", size, 1, 2**31 - 1) for size in self.shape)
        checked = {
            "shape": (height, width),
            "rows": _positions("rows", self.rows, height),
            "cols": _positions("cols", self.cols, width),
            "values": as_floats(self.values, "values"),
            "row_labels": _index("row_labels", self.row_labels, height),
            "col_labels": _index("col_labels", self.col_labels, width),
        }
        for field, value in checked.items():
            object.__setattr__(self, field, value)
        if self.values.ndim != 1 or not self.rows.shape == self.cols.shape == self.values.shape:
            raise InputError(
                "rows, cols and values must be vectors of one length, but have shapes "
                f"{self.rows.shape}, {self.cols.shape} and {self.values.shape}."
            )
        if (infinite := np.flatnonzero(np.isinf(self.values))).size:
            raise InputError(f"The entry at {self.cell(infinite[0])} is infinite.")

    def __len__(self) -> int:
        return len(self.values)

    def cell(self, entry: int) -> str:
        """Name the cell of one entry."""
        return cell(self.row_labels, self.col_labels, self.rows[entry], self.cols[entry])


def as_floats(data: Any, what: str) -> np.ndarray:
    """Return `data` as a writable C-ordered float64 array, with NaN for masked cells.

    The array may be the caller's own, so it must never be written to.
    """
    try:
        values = np.asarray(data)
        if values.dtype.kind in "cmM":
            raise TypeError(f"its type is {values.dtype}")
        values = np.require(values, np.float64, _PLAIN)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must hold real numbers in equal rows: {error}.") from error
    if isinstance(data, np.ma.MaskedArray):
        return np.ascontiguousarray(np.where(np.ma.getmaskarray(data), np.nan, values))
    return values


def _positions(what: str, positions: Any, size: int) -> np.ndarray:
    array = np.asarray(positions)
    if array.size and array.dtype.kind not in "iu":
        raise InputError(f"{what} must be integers, not {array.dtype}.")
    if array.size and not 0 <= array.min() <= array.max() < size:
        wrong = array[(array < 0) | (array >= size)].flat[0]
        raise InputError(f"{what} holds {wrong}, outside the range 0 to {size - 1} of the shape.")
    return np.require(array, np.int32, _PLAIN)


def _index(what: str, labels: Any, size: int) -> Labels:
    if labels is None:
        return None
    import pandas as pd

    index = labels if isinstance(labels, pd.Index) else pd.Index(labels)
    if len(index) != size:
        raise InputError(f"{what} has {len(index)} labels, but the shape needs {size}.")
    check_unique(index, what)
    return index
