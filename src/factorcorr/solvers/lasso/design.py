"""A regression's data as the solver sees them: weighted, centred and of unit length."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np
import scipy.linalg
import scipy.sparse

from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.solvers.lasso.blocks import Block, SparseBlock

#: A spread below this share of the mean is rounding: the column is constant.
_CONSTANT = 1e-15
#: Squares below this have lost digits to underflow.
_TINY = 1e-290


class Pull(NamedTuple):
    """The pull on every coefficient, a bound on its error, and the squared residual."""

    values: FloatArray
    slack: FloatArray
    squared_error: float


class Design(ABC):
    """The columns and the response of one regression.

    Attributes
    ----------
    means, scales : ndarray
        What was subtracted from each column, and the root mean square of what was left. A
        constant column has the scale zero. The scale is not finite where the column is not, or
        where its squares leave the range of floating point.
    target_mean, target_scale : float
        The same for the response.
    target : ndarray
        The response as the solver sees it.
    correlations : ndarray
        The pull when all coefficients are zero.
    """

    means: FloatArray
    scales: FloatArray
    correlations: FloatArray

    def __init__(self, response: FloatArray, shares: FloatArray, centre: bool) -> None:
        """Take the response, and the rows' weights as shares that sum to one."""
        self._roots = np.sqrt(shares)
        # Measured from one of its own values, a constant is exactly zero.
        origin = response[shares.argmax()] if centre else 0.0
        offset = shares @ (response - origin) if centre else 0.0
        target = self._roots * ((response - origin) - offset)
        self.target_mean = float(origin + offset)
        self.target_scale = float(scipy.linalg.norm(target, check_finite=False)) or 1.0
        self.target = target / self.target_scale

    def _set_scales(self, squares: FloatArray, varies: BoolArray) -> None:
        scales = np.sqrt(np.maximum(squares, 0.0))
        scales[scales < _CONSTANT * np.abs(self.means)] = 0.0
        scales[varies & (squares < _TINY) & (np.abs(self.means) < _TINY**0.4)] = np.nan
        self.scales = scales
        self._inverse = np.divide(1.0, scales, out=np.zeros_like(scales), where=scales > 0)

    @abstractmethod
    def residual(self, coef: FloatArray, members: IntArray) -> FloatArray:
        """Return the residual of coefficients that are zero outside `members`."""

    @abstractmethod
    def correlate(self, residual: FloatArray, members: IntArray) -> FloatArray:
        """Return the pull of a residual on some columns."""

    @abstractmethod
    def pull(self, coef: FloatArray, members: IntArray) -> Pull:
        """Return the pull, which is exact on `members`. They hold every nonzero coefficient."""

    @abstractmethod
    def block(self, members: IntArray, coef: FloatArray, pull: Pull) -> tuple[Block, FloatArray]:
        """Return a working set's columns, and the exact pull on them."""

    @abstractmethod
    def gram(self, members: IntArray) -> FloatArray:
        """Return the Gram matrix of some columns."""


class SparseDesign(Design):
    """A SciPy sparse matrix, which is centred without being filled in."""

    def __init__(self, matrix: Any, response: FloatArray, shares: FloatArray, centre: bool) -> None:
        super().__init__(response, shares, centre)
        columns = scipy.sparse.csc_array(matrix, dtype=np.float64, copy=True)
        columns.sum_duplicates()
        self.means = columns.T @ shares if centre else np.zeros(columns.shape[1])
        apart = self.means
        # A mean that dwarfs the spread would cancel. Such a column is nearly full: centre it.
        if (full := self.means**2 > 0.9 * (columns.power(2).T @ shares)).any():
            ones = scipy.sparse.csc_array(np.ones((len(shares), 1)))
            columns = (columns - ones @ scipy.sparse.csc_array([self.means * full])).tocsc()
            apart = columns.T @ shares
            self.means = self.means * full + apart
        columns.data *= self._roots[columns.indices]
        self._set_scales(columns.power(2).sum(axis=0) - apart**2, columns.T @ self.target != 0)
        columns.data *= np.repeat(self._inverse, np.diff(columns.indptr))
        self._columns, self._apart = columns, apart * self._inverse
        self._no_slack = np.zeros(columns.shape[1])
        self.correlations = columns.T @ self.target

    def residual(self, coef: FloatArray, members: IntArray) -> FloatArray:
        """See `Design`."""
        fitted = self._columns[:, members] @ coef[members] - self._roots * (self._apart @ coef)
        return self.target - fitted

    def correlate(self, residual: FloatArray, members: IntArray) -> FloatArray:
        """See `Design`."""
        # With an intercept the residual has no mean, so the columns' means add nothing.
        return self._columns[:, members].T @ residual

    def pull(self, coef: FloatArray, members: IntArray) -> Pull:
        """See `Design`."""
        residual = self.residual(coef, members)
        values = self._columns.T @ residual
        return Pull(values, self._no_slack, float(residual @ residual))

    def block(self, members: IntArray, coef: FloatArray, pull: Pull) -> tuple[Block, FloatArray]:
        """See `Design`."""
        return SparseBlock(self._columns[:, members], self._apart[members]), pull.values[members]

    def gram(self, members: IntArray) -> FloatArray:
        """See `Design`."""
        return SparseBlock(self._columns, self._apart).gram(members)
