"""The result of ``decompose``."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcorr.core.display import as_html
from factorcorr.core.errors import InputError
from factorcorr.core.info import Finding, Info
from factorcorr.core.labels import cell, counted, labelled
from factorcorr.core.memory import check_dense
from factorcorr.core.types import FloatArray, IntArray, Labelled, Labels

_OUTLIERS_IN_SUMMARY = 5
_CELLS_AT_ONCE = 65_536


@dataclass(frozen=True, eq=False, repr=False)
class Decomposition:
    """A matrix split into a low-rank part and a sparse part.

    The low-rank part is ``left * singular_values @ right.T``. Only `low_rank` builds it densely.

    Attributes
    ----------
    singular_values : ndarray of shape (rank,)
        Largest first.
    sparse : scipy.sparse.csr_array
        The sparse part: the outliers.
    info : Info
        How the solver ended, and the penalties and noise level that it used.
    findings : tuple of Finding
        What to know before relying on the result.
    row_labels, col_labels : pandas.Index or None
        The names of the rows and columns.
    column_scales : ndarray or None
        Each column's noise relative to ``info.noise``, if the columns differ widely.
    """

    left_vectors: FloatArray
    singular_values: FloatArray
    right_vectors: FloatArray
    sparse: Any
    info: Info
    source: str
    row_labels: Labels = None
    col_labels: Labels = None
    findings: tuple[Finding, ...] = ()
    column_scales: FloatArray | None = None

    def __repr__(self) -> str:
        height, width = self.shape
        outliers = counted(self.sparse.nnz, "outlier")
        status = self.info.status.value
        return f"<Decomposition: {height:,} × {width:,}, rank {self.rank}, {outliers}, {status}>"

    def _repr_html_(self) -> str:
        return as_html(self, "Right singular vectors", self.right_vectors, self.col_labels, None)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return len(self.left_vectors), len(self.right_vectors)

    @property
    def rank(self) -> int:
        """The rank of the low-rank part."""
        return len(self.singular_values)

    @property
    def left(self) -> Labelled:
        """The left singular vectors, as columns."""
        return labelled(self.left_vectors.copy(), self.row_labels)

    @property
    def right(self) -> Labelled:
        """The right singular vectors, as columns."""
        return labelled(self.right_vectors.copy(), self.col_labels)

    def low_rank(self) -> Labelled:
        """Return the low-rank part as a dense matrix, with every gap filled."""
        check_dense(self.shape, "The low-rank part")
        dense = self.left_vectors * self.singular_values @ self.right_vectors.T
        return labelled(dense, self.row_labels, self.col_labels)

    def predict(self, rows: Any, cols: Any) -> FloatArray:
        """Return some cells of the low-rank part, without building the rest.

        Parameters
        ----------
        rows, cols : array-like
            Positions or labels, broadcast against each other. Where the labels are themselves
            integers, integers are read as labels.

        Returns
        -------
        ndarray
        """
        i, j = np.broadcast_arrays(
            _positions(rows, self.row_labels, self.shape[0], "rows"),
            _positions(cols, self.col_labels, self.shape[1], "cols"),
        )
        return self.low_rank_at(i.ravel(), j.ravel()).reshape(i.shape)

    def low_rank_at(self, rows: IntArray, cols: IntArray) -> FloatArray:
        """Do as `predict` for two vectors of positions, whatever the labels."""
        left, right = self.left_vectors * self.singular_values, self.right_vectors
        values = np.empty(len(rows))
        for start in range(0, len(rows), _CELLS_AT_ONCE):
            part = slice(start, start + _CELLS_AT_ONCE)
            values[part] = np.einsum("ik,ik->i", left[rows[part]], right[cols[part]])
        return values

    def outliers(self) -> Any:
        """List the cells of the sparse part, largest first.

        Returns
        -------
        pandas.DataFrame
            Each cell's ``row`` and ``column``, the value ``expected`` from the low-rank part, and
            the ``size`` of the outlier on top of that.
        """
        import pandas as pd

        rows, cols, sizes = self._largest(self.sparse.nnz)
        row, column = (
            index if labels is None else labels[index].to_flat_index()
            for index, labels in ((rows, self.row_labels), (cols, self.col_labels))
        )
        expected = self.low_rank_at(rows, cols)
        return pd.DataFrame({"row": row, "column": column, "expected": expected, "size": sizes})

    def summary(self) -> str:
        """Say in plain words what was found."""
        choice, noise = self.info.rank_choice, self.info.noise
        lines = [self.source, f"Rank {self.rank}. {choice.reason if choice else ''}".strip()]
        if noise:
            lines.append(f"The noise in one entry is about {noise:.2g}.")
        largest = ", ".join(
            f"{size:+.4g} at {cell(self.row_labels, self.col_labels, row, col)}"
            for row, col, size in zip(*self._largest(_OUTLIERS_IN_SUMMARY), strict=True)
        )
        count = counted(self.sparse.nnz, "outlier")
        lines.append(f"{count}. Largest first: {largest}." if largest else "No outliers.")
        return "\n".join([*lines, self.info.describe(), *(each.message for each in self.findings)])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result to a file that `factorcorr.load` reads."""
        from factorcorr.core.storage import save

        save(self, path)

    def _largest(self, count: int) -> tuple[IntArray, IntArray, FloatArray]:
        cells = self.sparse.tocoo()
        order = np.argsort(-np.abs(cells.data), kind="stable")[:count]
        return cells.row[order], cells.col[order], cells.data[order]


def _positions(wanted: Any, labels: Labels, size: int, what: str) -> IntArray:
    given = np.asarray(wanted)
    by_position = given.dtype.kind in "iu" or not given.size
    if labels is not None and (not by_position or labels.dtype.kind in "iu"):
        if not labels.is_unique:
            raise InputError(f"The labels repeat, so {what} cannot be looked up by label.")
        positions = labels.get_indexer(given.ravel()).reshape(given.shape)
    elif by_position:
        positions = given.astype(np.int64)
    else:
        raise InputError(f"{what} must be integers, since the matrix had no labels.")
    if (absent := (positions < 0) | (positions >= size)).any():
        raise InputError(f"{what} holds {given[absent].flat[0]}, which the matrix does not have.")
    return positions
