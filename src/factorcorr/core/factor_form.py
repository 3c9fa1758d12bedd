"""Linear algebra on ``loadings @ loadings.T + residual``, without forming it."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.types import FloatArray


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

    def dense(self) -> FloatArray:
        """Return the matrix, exactly symmetric and with an exact unit diagonal."""
        matrix = self.loadings @ self.loadings.T
        residual = self.residual.tocoo()
        matrix[residual.row, residual.col] += residual.data
        np.fill_diagonal(matrix, 1.0)
        return np.clip(matrix, -1.0, 1.0, out=matrix)
