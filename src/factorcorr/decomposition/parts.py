"""The settings of a decomposition, and its two parts on the way to becoming a result."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from factorcorr.core.info import Finding, Info
from factorcorr.core.progress import Monitor
from factorcorr.core.threads import Mapper
from factorcorr.core.types import FloatArray, IntArray

_LARGEST_DENSE_BLOCK = 1000


@dataclass(frozen=True, eq=False)
class Settings:
    """The checked arguments of `decompose`, in units of a typical entry. None is "auto"."""

    psd: bool
    symmetric: bool
    rank: int | None
    penalty: float | None
    sparse_penalty: float | None
    corrections: int | None
    low_rank_bound: float
    sparse_bound: float
    solver: str
    tol: float
    max_iter: int
    rng: np.random.Generator
    monitor: Monitor
    mapper: Mapper

    @property
    def bounded(self) -> bool:
        """Whether either part has a bound."""
        return min(self.low_rank_bound, self.sparse_bound) < math.inf


@dataclass(frozen=True, eq=False)
class Parts:
    """L as ``left * values @ right.T``, S in full, and how they were reached."""

    left: FloatArray
    values: FloatArray
    right: FloatArray
    sparse: scipy.sparse.csr_array
    info: Info
    findings: tuple[Finding, ...] = ()
    column_scales: FloatArray | None = None

    @classmethod
    def from_factors(
        cls, factors: FloatArray, height: int | None, sparse: scipy.sparse.csr_array, info: Info
    ) -> "Parts":
        """Read the SVD off the engine's factors."""
        sides = (factors, factors) if height is None else (factors[:height], factors[height:])
        kept = np.any(sides[0], axis=0) & np.any(sides[1], axis=0)
        left, right = (side[:, kept] for side in sides)
        left_lengths, right_lengths = np.linalg.norm(left, axis=0), np.linalg.norm(right, axis=0)
        values = left_lengths * right_lengths
        return cls(left / left_lengths, values, right / right_lengths, sparse, info)

    def factors(self, psd: bool) -> FloatArray:
        """Return the engine's factors."""
        return (self.left if psd else np.vstack([self.left, self.right])) * np.sqrt(self.values)


def sparse_part(
    rows: IntArray, cols: IntArray, values: FloatArray, shape: tuple[int, int], mirror: bool = False
) -> scipy.sparse.csr_array:
    """Return S from its nonzero cells, or with `mirror` from those of its upper triangle."""
    sparse = scipy.sparse.csr_array((values, (rows, cols)), shape)
    return (sparse + scipy.sparse.triu(sparse, 1).T).tocsr() if mirror else sparse


def is_semidefinite(sparse: scipy.sparse.csr_array, slack: float) -> bool:
    """Test a symmetric sparse matrix, one connected block at a time."""
    diagonal = sparse.diagonal()
    # Only a block with a row that its diagonal does not dominate can be indefinite.
    doubtful = diagonal + np.abs(diagonal) - abs(sparse).sum(axis=1) < -slack
    block_of = connected_components(sparse, directed=False)[1]
    for number in np.unique(block_of[doubtful]):
        members = np.flatnonzero(block_of == number)
        block = sparse[members][:, members]
        if len(members) <= _LARGEST_DENSE_BLOCK:
            lowest = np.linalg.eigvalsh(block.toarray())[0]
        else:
            lowest = eigsh(block, 1, which="SA", v0=np.cos(members), return_eigenvectors=False)[0]
        if lowest < -slack:
            return False
    return True
