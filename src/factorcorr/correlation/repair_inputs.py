"""The arguments of ``nearest`` as matrices on the correlation scale, in one order."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_number
from factorcorr.core.entries import Entries, as_floats
from factorcorr.core.errors import InfeasibleError, InputError
from factorcorr.core.inputs import Table, aligned, as_mask, as_square, as_symmetric, is_a
from factorcorr.core.labels import labelled, match, name
from factorcorr.core.memory import check_dense
from factorcorr.core.types import FloatArray, Labels, MatrixLike

#: A diagonal this close to one is that of a correlation matrix: single-precision rounding.
_UNIT = 1e-6
#: A correlation this close to ±1 is perfect: the rounding of a division by two deviations.
_PERFECT = 1e-15
#: Beyond this, the unit diagonal is lost in the rounding of the other entries.
_LARGEST = 1e6
#: The most that two positive weights may differ by.
_WIDEST_WEIGHTS = 1e16
#: The plainest repair holds about this many matrices at a time.
_WORKING_MATRICES = 14


@dataclass(frozen=True, eq=False)
class Given:
    """A checked matrix, with NaN for blanks. `scale` holds a covariance matrix's deviations."""

    values: FloatArray
    labels: Labels
    scale: FloatArray | None

    @classmethod
    def read(cls, matrix: MatrixLike) -> "Given":
        """Check a correlation or covariance matrix. Its diagonal says which it is."""
        table = as_symmetric(matrix, "matrix")
        size, diagonal = len(table.values), table.values.diagonal()
        check_dense((_WORKING_MATRICES, size, size), "The working storage of the repair")
        values, scale = table.values.copy(), None
        if not (np.abs(diagonal - 1) > _UNIT).any():
            np.fill_diagonal(values, 1.0)
        elif (diagonal > 0).all():
            scale = np.sqrt(diagonal)
        else:
            wrong = int(np.argmin(diagonal > 0))
            found = "blank" if np.isnan(diagonal[wrong]) else f"{diagonal[wrong]:g}"
            raise InputError(
                f"The diagonal of matrix is {found} for variable {name(table.columns, wrong)}. "
                "It must hold ones or blanks for correlations, or else positive variances."
            )
        given = cls(values, table.columns, scale)
        too_large = np.abs(given.correlations(values)) > _LARGEST
        table.refuse(too_large, "matrix", "that is far too large beside its diagonal")
        return given

    def correlations(self, cells: FloatArray) -> FloatArray:
        """Return cells in the matrix's units on the correlation scale."""
        if self.scale is None:
            return cells
        with np.errstate(over="ignore"):
            scaled = cells / np.outer(self.scale, self.scale)
        return np.where(np.abs(np.abs(scaled) - 1) <= _PERFECT, np.sign(scaled), scaled)

    def line_up(self, table: Table, what: str) -> Table:
        """Put another table in the order of this matrix."""
        return aligned(table, self.values.shape, self.labels, self.labels, what)

    def cell(self, row: int, col: int) -> str:
        """Name one cell."""
        return Table(self.values, self.labels, self.labels).cell(row, col)


def read_weights(weights: Any, given: Given) -> FloatArray:
    """Return a weight for each cell, with zero for blanks and on the diagonal."""
    known = ~np.isnan(given.values)
    np.fill_diagonal(known, False)
    if weights is None:
        return known.astype(float)
    if _is_vector(weights):
        importance = _per_variable(weights, given)
        table = Table(np.outer(importance, importance), given.labels, given.labels)
    else:
        table = given.line_up(as_symmetric(weights, "weights", allow_infinite=True), "weights")
    cells = np.where(known, table.values, 0.0)
    table.refuse(np.isinf(cells), "weights", "use fixed for an entry that must not move")
    table.refuse(~(cells >= 0), "weights", "a known entry needs a weight of zero or more")
    if known.any() and not cells.any():
        raise InputError("weights are zero for every known entry, so there is nothing to be near.")
    table.refuse(
        (cells > 0) & (cells < cells.max() / _WIDEST_WEIGHTS),
        "weights",
        f"the largest is over {_WIDEST_WEIGHTS:g} times that. Use zero, or fix the heavy entries",
    )
    return cells


def read_fixed(fixed: Any, given: Given) -> FloatArray:
    """Return the values that must hold, in the matrix's units, with NaN elsewhere."""
    if isinstance(fixed, Entries):
        return _fixed_entries(fixed, given)
    mask = as_mask(given.line_up(as_square(fixed, "fixed"), "fixed"), "fixed")
    return np.where(mask | mask.T, given.values, np.nan)


def read_bound(bound: Any, what: str, given: Given) -> float | FloatArray:
    """Return one correlation, or a table in the matrix's units with NaN for no bound."""
    if isinstance(bound, Real):
        return check_number(what, bound, -np.inf, np.inf, "[]")
    # An infinite bound is none, and so must not contradict its mirror.
    square = as_square(bound, what, allow_infinite=True)
    vacuous = square.values == (-np.inf if what == "lower" else np.inf)
    cells = labelled(np.where(vacuous, np.nan, square.values), square.rows, square.columns)
    values = given.line_up(as_symmetric(cells, what), what).values
    if given.scale is not None:
        # The diagonal is never used as a bound, but it shows the units that were meant.
        ratios = values.diagonal() / given.values.diagonal()
        excludes = (ratios > 1 + _UNIT) if what == "lower" else (ratios > 0) & (ratios < 1 - _UNIT)
        if excludes.any() or (np.abs(values.diagonal()) == 1).all():
            raise InputError(
                f"The diagonal of {what} does not suit the variances in matrix. Give a table of "
                "bounds in the units of the matrix, with NaN on its diagonal if in doubt."
            )
    return values


def _is_vector(weights: Any) -> bool:
    if isinstance(weights, list | tuple):
        return all(np.ndim(weight) == 0 for weight in weights)
    return isinstance(weights, dict) or len(getattr(weights, "shape", ())) == 1


def _per_variable(weights: Any, given: Given) -> FloatArray:
    size = len(given.values)
    if isinstance(weights, dict):
        import pandas as pd

        weights = pd.Series(weights)
        if given.labels is None:
            weights = weights.iloc[match(weights.index, pd.RangeIndex(size), "weights")]
    if is_a(weights, "pandas", "Series") and given.labels is not None:
        weights = weights.iloc[match(weights.index, given.labels, "weights")]
    importance = as_floats(weights, "weights")
    if len(importance) != size:
        raise InputError(f"weights has {len(importance)} values, but there are {size} variables.")
    usable = (importance == 0) | ((importance > 1e-150) & (importance < 1e150))
    if (wrong := np.flatnonzero(~usable)).size:
        raise InputError(
            f"weights has {importance[wrong[0]]:g} for variable {name(given.labels, wrong[0])}: "
            "it must be zero, or lie between 1e-150 and 1e150."
        )
    return importance


def _fixed_entries(fixed: Entries, given: Given) -> FloatArray:
    if fixed.shape != given.values.shape:
        raise InputError(
            f"fixed has shape {fixed.shape}, but the matrix has shape {given.values.shape}."
        )
    present = ~np.isnan(fixed.values)
    rows, cols, values = fixed.rows[present], fixed.cols[present], fixed.values[present]
    row_labels = fixed.col_labels if fixed.row_labels is None else fixed.row_labels
    col_labels = row_labels if fixed.col_labels is None else fixed.col_labels
    if given.labels is not None and row_labels is not None:
        rows = np.argsort(match(row_labels, given.labels, "fixed"))[rows]
        cols = np.argsort(match(col_labels, given.labels, "fixed"))[cols]
    cells = np.full(fixed.shape, np.nan)
    cells[rows, cols] = values
    cells[cols, rows] = values
    np.fill_diagonal(cells, given.values.diagonal())
    for held in cells[rows, cols], cells[cols, rows]:
        if (clash := np.flatnonzero(held != values)).size:
            at = clash[0]
            raise InfeasibleError(
                f"{given.cell(rows[at], cols[at])} cannot be both {held[at]:.15g} and "
                f"{values[at]:.15g}, as fixed requires."
            )
    return cells
