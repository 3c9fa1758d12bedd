"""The low-rank and the sparse part, in the forms that the theory speaks of."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.arguments import check_integer
from factorcorr.core.decomposition import Decomposition
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import Table, aligned, as_mask, as_table
from factorcorr.core.labels import cell, labelled
from factorcorr.core.types import BoolArray, FloatArray, Labelled, Labels, MatrixLike

#: A dense matrix's singular values below this share of the largest are rounding.
_NEGLIGIBLE = 1e-7


@dataclass(frozen=True, eq=False)
class TangentSpace:
    """The directions in which a matrix can move and keep its rank (§2.4).

    Attributes
    ----------
    left, singular_values, right : ndarray
        The matrix's thin singular value decomposition.
    rows, columns : pandas.Index or None
        Its labels.
    """

    left: FloatArray
    singular_values: FloatArray
    right: FloatArray
    rows: Labels = None
    columns: Labels = None

    @property
    def rank(self) -> int:
        """The rank of the matrix."""
        return len(self.singular_values)

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return len(self.left), len(self.right)

    def project(self, matrix: MatrixLike) -> Labelled:
        """Return the part of `matrix` in the tangent space (2.4)."""
        table = self.line_up(matrix, "matrix")
        return labelled(self.expand(self.coordinates(table.values)), table.rows, table.columns)

    def project_out(self, matrix: MatrixLike) -> Labelled:
        """Return the part of `matrix` at right angles to the tangent space (2.5)."""
        table = self.line_up(matrix, "matrix")
        inside = self.expand(self.coordinates(table.values))
        return labelled(table.values - inside, table.rows, table.columns)

    def coordinates(self, matrix: FloatArray) -> FloatArray:
        """Return an array's projection as (n₁ + n₂)·rank numbers, with the same length."""
        across = matrix @ self.right
        across -= self.left @ (self.left.T @ across)
        return np.concatenate([across, matrix.T @ self.left]).ravel()

    def expand(self, coordinates: FloatArray) -> FloatArray:
        """Return the array with these `coordinates`."""
        across, down = np.split(coordinates.reshape(sum(self.shape), self.rank), [len(self.left)])
        across = across - self.left @ (self.left.T @ across)
        return np.hstack([across, self.left]) @ np.hstack([self.right, down]).T

    def line_up(self, matrix: MatrixLike, what: str) -> Table:
        """Check a full matrix of this shape, and match its labels to these."""
        table = _full_table(matrix, what)
        rows = table.rows if self.rows is None else self.rows
        columns = table.columns if self.columns is None else self.columns
        return aligned(table, self.shape, rows, columns, what)


def tangent_space(low_rank: Any, rank: int | None = None) -> TangentSpace:
    """Return the tangent space at a low-rank matrix.

    Parameters
    ----------
    low_rank : matrix, Decomposition, FactorModel or TangentSpace
        The matrix, or a result whose low-rank part it is. A result is never made dense.
    rank : int, optional
        The rank to cut it to. By default, singular values under 1e-7 of the largest are dropped.

    Returns
    -------
    TangentSpace
    """
    if isinstance(low_rank, TangentSpace):
        if rank is None:
            return low_rank
        left, values, right = low_rank.left, low_rank.singular_values, low_rank.right
        labels = low_rank.rows, low_rank.columns
    elif isinstance(low_rank, Decomposition):
        left, values = low_rank.left_vectors, low_rank.singular_values
        right, labels = low_rank.right_vectors, (low_rank.row_labels, low_rank.col_labels)
    elif isinstance(low_rank, FactorModel):
        left, roots, _ = np.linalg.svd(low_rank.form.loadings, full_matrices=False)
        values, right, labels = roots**2, left, (low_rank.labels, low_rank.labels)
    else:
        table = _full_table(low_rank, "low_rank")
        left, values, right_rows = np.linalg.svd(table.values, full_matrices=False)
        right, labels = right_rows.T, (table.rows, table.columns)
    if rank is None:
        rank = int(np.count_nonzero(values > _NEGLIGIBLE * values.max(initial=0.0)))
    rank = check_integer("rank", rank, 0, int(np.count_nonzero(values)))
    return TangentSpace(
        left[:, :rank].copy(), values[:rank].copy(), right[:, :rank].copy(), *labels
    )


def nonzero_space(low_rank: Any) -> TangentSpace:
    """Return the tangent space, for a quantity that rank zero leaves undefined."""
    space = tangent_space(low_rank)
    if not space.rank:
        raise InputError("low_rank is zero, so it has no singular vectors to judge.")
    return space


def as_sparse(sparse: Any, what: str, space: TangentSpace | None = None) -> Any:
    """Return a sparse part as a CSR array with no stored zeros, lined up with `space`."""
    if sparse is None and space is not None:
        return scipy.sparse.csr_array(space.shape)
    if not scipy.sparse.issparse(sparse):
        table = _full_table(sparse, what) if space is None else space.line_up(sparse, what)
        return scipy.sparse.csr_array(table.values)
    if sparse.ndim != 2 or (space is not None and sparse.shape != space.shape):
        raise InputError(f"{what} has shape {sparse.shape}, which is not the low-rank part's.")
    if sparse.dtype.kind == "c" or not np.isfinite(sparse.tocoo().data).all():
        raise InputError(f"{what} must hold finite real numbers.")
    stored = scipy.sparse.csr_array(sparse, dtype=float, copy=True)
    stored.sum_duplicates()
    stored.eliminate_zeros()
    return stored


def as_cells(mask: MatrixLike, what: str, space: TangentSpace, symmetric: bool) -> BoolArray:
    """Read a mask of the matrix's cells. For a symmetric matrix, one triangle is enough."""
    table = aligned(as_table(mask, what), space.shape, space.rows, space.columns, what)
    cells = as_mask(table, what)
    return cells | cells.T if symmetric else cells


def check_within(sparse: Any, fixed: BoolArray, space: TangentSpace) -> None:
    """Require Assumption 4.1: every outlier is on a fixed entry."""
    rows, cols = sparse.nonzero()
    if (stray := np.flatnonzero(~fixed[rows, cols])).size:
        where = cell(space.rows, space.columns, rows[stray[0]], cols[stray[0]])
        raise InputError(f"sparse is not zero at {where}, which is not a fixed, known entry.")


def check_semidefinite(space: TangentSpace, sparse: Any) -> None:
    """Require the setting of problem (4.7): L is positive semidefinite and S is symmetric."""
    if space.shape[0] != space.shape[1] or not np.allclose(space.left, space.right, atol=1e-6):
        raise InputError("With psd=True, low_rank must be symmetric and positive semidefinite.")
    if (sparse.sign() != sparse.sign().T).nnz:
        raise InputError("With psd=True, sparse must be symmetric.")


def check_shape(shape: Any) -> tuple[int, int]:
    """Return a checked pair of sides."""
    if np.shape(shape) != (2,):
        raise InputError(f"shape must be a pair of integers, not {shape!r}.")
    return check_integer("shape", shape[0], 1), check_integer("shape", shape[1], 1)


def _full_table(matrix: MatrixLike, what: str) -> Table:
    table = as_table(matrix.toarray() if scipy.sparse.issparse(matrix) else matrix, what)
    table.refuse(np.isnan(table.values), what, "it must have no gaps")
    return table
