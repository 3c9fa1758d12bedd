"""A user's design, response and weights, checked and handed to the solver."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.entries import as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.inputs import as_table, is_a
from factorcorr.core.labels import match, name
from factorcorr.core.types import FloatArray, IntArray, Labels, MatrixLike
from factorcorr.solvers.lasso.dense import DenseDesign
from factorcorr.solvers.lasso.design import Design, SparseDesign


@dataclass(frozen=True, eq=False)
class Sample:
    """The checked data of one regression.

    Attributes
    ----------
    design : Design
        The columns and the response, as the solver sees them.
    means, scales : ndarray
        Each column's mean, if there is an intercept, and its root mean square about that.
    size : float
        The number of independent observations that the rows are worth.
    centred : bool
        Whether there is an intercept.
    labels : pandas.Index or None
        The columns' names.
    """

    design: Design
    means: FloatArray
    scales: FloatArray
    size: float
    centred: bool
    labels: Labels

    @property
    def freedom(self) -> float:
        """The degrees of freedom left after the intercept."""
        return self.size - self.centred


def as_sample(
    X: MatrixLike, y: Any, sample_weight: Any = None, centre: bool = False, labels: Labels = None
) -> Sample:
    """Check the data. `labels` name the columns of a design that has no names of its own."""
    if is_a(X, "pandas") or is_a(X, "polars"):
        table = as_table(X, "X", allow_infinite=True)
        X, labels = table.values, table.columns
    elif scipy.sparse.issparse(X):
        as_floats(np.empty(0, X.dtype), "X")
    elif type(X) is np.ndarray and X.dtype.kind in "fiub":
        X = X.astype(np.float64, copy=not X.flags.forc)  # Either memory order will do.
    else:
        X = as_floats(X, "X")
    if X.ndim != 2 or 0 in X.shape:
        raise InputError(f"X must be a table with rows and columns, but has shape {X.shape}.")
    response = _per_row("y", y, X.shape[0])
    shares, size = _row_shares(sample_weight, X.shape[0])
    kind = SparseDesign if scipy.sparse.issparse(X) else DenseDesign
    factors = np.ones(X.shape[1])
    # The design's one pass over X also finds bad cells: they spoil their column's scale.
    with np.errstate(all="ignore"):
        design = kind(X, response, shares, centre)
        if (spoiled := np.flatnonzero(~np.isfinite(design.scales))).size:
            X, factors = _rescaled(X, spoiled, labels)
            design = kind(X, response, shares, centre)
    if not (np.isfinite(design.target).all() and np.isfinite(design.scales).all()):
        raise InputError("X, y or sample_weight spans too wide a range for floating point.")
    return Sample(design, design.means * factors, design.scales * factors, size, centre, labels)


def as_weights(weights: Any, sample: Sample) -> FloatArray:
    """Check the penalty's weights. A labelled series is matched to the columns by name."""
    width = len(sample.scales)
    if weights is None:
        return np.ones(width)
    values = as_floats(weights, "weights")
    if is_a(weights, "pandas", "Series") and sample.labels is not None:
        wanted = type(weights)(index=sample.labels, dtype=float).index
        values = values[match(weights.index, wanted, "weights", "X")]
    if values.shape != (width,):
        raise InputError(f"weights has shape {values.shape}, but X has {width} columns.")
    if (wrong := np.flatnonzero(~(values >= 0))).size:
        raise InputError(
            f"weights has {values[wrong[0]]:g} for column {name(sample.labels, wrong[0])}: "
            "a weight must be zero, positive or infinite."
        )
    return values.copy()


def _per_row(what: str, data: Any, height: int) -> FloatArray:
    values = as_floats(data, what)
    if values.shape != (height,):
        raise InputError(f"{what} has shape {values.shape}, but X has {height} rows.")
    if (wrong := np.flatnonzero(~np.isfinite(values))).size:
        raise InputError(f"{what} has NaN or infinity in row {wrong[0]}.")
    return values


def _row_shares(sample_weight: Any, height: int) -> tuple[FloatArray, float]:
    """Return the rows' weights as shares of one, and the observations that they are worth."""
    if sample_weight is None:
        return np.full(height, 1 / height), height
    if np.isscalar(sample_weight):
        sample_weight = np.full(height, sample_weight)
    weights = _per_row("sample_weight", sample_weight, height)
    if weights.min() < 0:
        raise InputError(f"sample_weight is negative in row {weights.argmin()}.")
    if not weights.any():
        raise InputError("sample_weight is zero in every row: at least one weight must be nonzero.")
    shares = weights / weights.max()
    shares /= shares.sum()
    are_counts = (weights == 1).any() and (weights % 1 == 0).all()
    return shares, float(weights.sum() if are_counts else max(1 / (shares @ shares), 1.0))


def _rescaled(X: Any, spoiled: IntArray, labels: Labels) -> tuple[Any, FloatArray]:
    """Refuse cells that are not finite, and divide columns whose squares are out of range."""
    sparse, factors = scipy.sparse.issparse(X), np.ones(X.shape[1])
    X = X.tocsc().astype(float) if sparse else X.copy()
    for position in spoiled:
        entries = slice(*X.indptr[position : position + 2]) if sparse else None
        column = X.data[entries] if sparse else X[:, position]
        if (wrong := np.flatnonzero(~np.isfinite(column))).size:
            row = X.indices[entries][wrong[0]] if sparse else wrong[0]
            raise InputError(
                f"Column {name(labels, position)} of X has NaN or infinity in row {row}. "
                "Fill the cell or drop the row."
            )
        factors[position] = np.abs(column).max()
        column /= factors[position]
    return X, factors
