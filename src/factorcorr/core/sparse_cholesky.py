"""The LDLᵀ factorisation of a sparse positive semidefinite matrix."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.linalg import splu

from factorcorr.core.types import FloatArray

#: Added to the diagonal in turn, until rounding no longer makes a pivot vanish or turn negative.
_JITTERS = (0.0, 1e-14, 1e-12, 1e-10, 1e-8, 1e-6)


class SparseCholesky:
    """Factors of a CSR matrix whose entries are of order one or less.

    Attributes
    ----------
    pivots : ndarray
        Each variable's entry of D. They are zero where a singular matrix loses rank, and
        `solve` then does not apply.
    """

    def __init__(self, matrix: Any) -> None:
        diagonal = matrix.diagonal()
        self.pivots = np.maximum(diagonal, 0.0)
        self._linked = np.flatnonzero(np.diff(matrix.indptr) > (diagonal != 0))
        if self._linked.size:
            self._lu, jitter = _factorise(matrix[self._linked][:, self._linked])
            pivots = self._lu.U.diagonal()[self._lu.perm_c]
            self.pivots[self._linked] = np.where(pivots > 100 * jitter, pivots, 0.0)

    def solve(self, right: FloatArray) -> FloatArray:
        """Return the inverse times an n × m array."""
        solution = right / self.pivots[:, None]
        if self._linked.size and right.size:
            solution[self._linked] = self._lu.solve(right[self._linked])
        return solution

    def colour(self, noise: FloatArray) -> FloatArray:
        """Turn rows of white noise into rows with this covariance, in place."""
        noise *= np.sqrt(self.pivots)
        if self._linked.size:
            order = self._linked[np.argsort(self._lu.perm_c)]
            noise[:, order] = (self._lu.L @ noise[:, order].T).T
        return noise


def _factorise(matrix: Any) -> tuple[Any, float]:
    identity = scipy.sparse.eye_array(matrix.shape[0], format="csr")
    for jitter in _JITTERS:
        shifted = matrix + jitter * identity if jitter else matrix
        try:
            # Without row pivoting, SuperLU's U is D Lᵀ.
            lu = splu(shifted.tocsc(), "MMD_AT_PLUS_A", 0.0, options={"SymmetricMode": True})
        except RuntimeError:  # A pivot is exactly zero.
            continue
        if np.array_equal(lu.perm_r, lu.perm_c) and (lu.U.diagonal() > 0).all():
            return lu, jitter
    raise np.linalg.LinAlgError("The residual is not positive semidefinite.")
