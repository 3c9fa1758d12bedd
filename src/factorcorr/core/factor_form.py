"""Linear algebra on ``loadings @ loadings.T + residual``, without forming it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.linalg
import scipy.sparse

from factorcorr.core.memory import check_dense
from factorcorr.core.sparse_cholesky import SparseCholesky
from factorcorr.core.types import FloatArray, IntArray

#: A variance below this, given all other variables, is rounding error.
_SINGULAR = 1e-12
#: Dividing by a residual variance below this would cost Woodbury's formula too many digits.
_TIGHT = 1e-4
_STRIP = 256


@dataclass(frozen=True, eq=False)
class FactorForm:
    """A correlation matrix as n × k loadings and a sparse residual (CSR, with its diagonal)."""

    loadings: FloatArray
    residual: Any

    @classmethod
    def strict(cls, loadings: FloatArray) -> "FactorForm":
        """Return the form whose diagonal residual makes the diagonal one."""
        uniqueness = np.maximum(1 - np.einsum("ik,ik->i", loadings, loadings), 0.0)
        return cls(loadings, scipy.sparse.diags_array(uniqueness, format="csr"))

    def __len__(self) -> int:
        return len(self.loadings)

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        # Leave out the cached factorisation, which SuperLU cannot pickle.
        return FactorForm, (self.loadings, self.residual)

    @property
    def links(self) -> int:
        """The number of pairs with a residual correlation."""
        return int(self.residual.count_nonzero() - np.count_nonzero(self.residual.diagonal())) // 2

    def subset(self, variables: IntArray) -> "FactorForm":
        """Return the form of some of the variables."""
        return FactorForm(self.loadings[variables], self.residual[variables][:, variables])

    def dense(self) -> FloatArray:
        """Return the matrix, exactly symmetric and with an exact unit diagonal."""
        check_dense((len(self), len(self)), "The correlation matrix")
        matrix = self.loadings @ self.loadings.T
        residual = self.residual.tocoo()
        matrix[residual.row, residual.col] += residual.data
        np.fill_diagonal(matrix, 1.0)
        return _mirror(np.clip(matrix, -1.0, 1.0, out=matrix))

    def times(self, right: FloatArray) -> FloatArray:
        """Return the matrix times an n × m array."""
        return self.loadings @ (self.loadings.T @ right) + self.residual @ right

    def solve(self, right: FloatArray) -> FloatArray:
        """Return the inverse times an n × m array."""
        solution = self._inverse.times(right)
        # Woodbury's formula is not backward stable until it is refined once.
        return solution + self._inverse.times(right - self.times(solution))

    def inverse(self) -> FloatArray:
        """Return the dense inverse, exactly symmetric."""
        size = len(self)
        check_dense((size, size), "The precision matrix")
        matrix = np.empty((size, size))
        for strip in strips(size):
            columns = np.eye(size, strip.stop - strip.start, -strip.start)
            matrix[:, strip] = self._inverse.times(columns)
        return _mirror(matrix)

    def logdet(self) -> float:
        """Return the logarithm of the determinant."""
        return self._inverse.logdet

    def sample(self, size: int, rng: np.random.Generator) -> FloatArray:
        """Draw `size` Gaussian rows."""
        check_dense((size, len(self)), "The sample")
        rows = SparseCholesky(self.residual).colour(rng.standard_normal((size, len(self))))
        factors = rng.standard_normal((size, self.loadings.shape[1]))
        for strip in strips(len(self)):
            rows[:, strip] += factors @ self.loadings[strip].T
        return rows

    @cached_property
    def _inverse(self) -> "_Inverse":
        return _Inverse(self)


class _Inverse:
    """The inverse of W Wᵀ + R as R⁻¹ - A Aᵀ + B Bᵀ, for thin A and B.

    Woodbury's formula gives A, but needs R⁻¹. A sound matrix can have up to k residual pivots at
    or near zero, so those are raised by one beforehand, and B takes that back.
    """

    def __init__(self, form: FactorForm) -> None:
        loadings = form.loadings
        size, rank = loadings.shape
        self._residual = SparseCholesky(form.residual)
        tight = np.flatnonzero(self._residual.pivots < _TIGHT)
        tight = tight[np.argsort(self._residual.pivots[tight])[:rank]]
        lift = np.zeros((size, tight.size))
        lift[tight, np.arange(tight.size)] = 1.0
        if tight.size:
            raised = form.residual + scipy.sparse.diags_array(lift.sum(axis=1), format="csr")
            self._residual = SparseCholesky(raised)
        require_regular(self._residual.pivots)

        weighted = self._residual.solve(loadings)
        core = np.linalg.cholesky(np.eye(rank) + loadings.T @ weighted)
        self._less = scipy.linalg.solve_triangular(core, weighted.T, lower=True).T

        lifted = self._residual.solve(lift) - self._less @ self._less[tight].T
        slack, directions = np.linalg.eigh(np.eye(tight.size) - lifted[tight])
        require_regular(slack)
        self._more = lifted @ directions / np.sqrt(slack)
        parts = self._residual.pivots, np.diag(core) ** 2, slack
        self.logdet = float(np.log(np.concatenate(parts)).sum())

    def times(self, right: FloatArray) -> FloatArray:
        product = self._residual.solve(right)
        product -= self._less @ (self._less.T @ right)
        if self._more.size:
            product += self._more @ (self._more.T @ right)
        return product


def strips(size: int) -> Iterator[slice]:
    """Cut ``range(size)`` into slices, to keep the temporaries of a large array small."""
    return (slice(start, min(start + _STRIP, size)) for start in range(0, size, _STRIP))


def require_regular(variances: FloatArray) -> None:
    """Raise `LinAlgError` if one of these conditional variances is zero but for rounding."""
    if (variances < _SINGULAR).any():
        raise np.linalg.LinAlgError("Some variables are exact linear combinations of others.")


def _mirror(matrix: FloatArray) -> FloatArray:
    """Copy the lower triangle onto the upper, in place."""
    for strip in strips(len(matrix)):
        corner = matrix[strip, strip]
        corner[:] = np.where(np.tri(len(corner), dtype=bool), corner, corner.T)
        matrix[strip, strip.stop :] = matrix[strip.stop :, strip].T
    return matrix
