"""Can this be recovered? The conditions and guarantees of §4.2 and §4.3."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from factorcorr.core.arguments import check_integer, check_number
from factorcorr.core.errors import InputError
from factorcorr.core.types import FloatArray, MatrixLike
from factorcorr.theory.parts import (
    as_cells,
    as_sparse,
    check_semidefinite,
    check_shape,
    check_within,
    nonzero_space,
)

_MOST_OVERLAP = 1 / 16
_CELLS_AT_ONCE = 2**20


class Incoherence(NamedTuple):
    """The least μ₀ and μ₁ of Assumption 4.2. Both are one for a perfectly even matrix."""

    mu0: float
    mu1: float


@dataclass(frozen=True)
class RecoveryGuarantee:
    """What Theorem 4.3 or 4.4 promises for exact decomposition.

    The theorems' conditions are sufficient, and far from necessary. Their sample size is
    many thousand times what works in practice, which is a few times `degrees_of_freedom`.

    Attributes
    ----------
    rank, mu0, mu1, degree
        The rank, its incoherence, and the most outliers in a row or column.
    overlap : float
        The left side of the identifiability condition (4.27). Below one, no matrix lies both in
        the tangent space and on the outliers' cells (Lemma 4.2).
    sample_size : int
        The draws, with replacement, that the theorem needs from the `unfixed` entries.
    unfixed : int
        The entries that are not fixed, a symmetric pair counted once.
    degrees_of_freedom : int
        The parameters of the low-rank part. No method can do with fewer clean entries.
    sparse_penalty : tuple of float
        The range of ρ in the theorem.
    probability : float
        The least chance of exact recovery, if the theorem's conditions hold.
    """

    rank: int
    mu0: float
    mu1: float
    degree: int
    overlap: float
    sample_size: int
    unfixed: int
    degrees_of_freedom: int
    sparse_penalty: tuple[float, float]
    probability: float

    @property
    def identifiable(self) -> bool:
        """Whether `overlap` is at most 1/16, as the theorems need."""
        return self.overlap <= _MOST_OVERLAP

    def summary(self) -> str:
        """Say what the theorem needs, and how that compares with practice."""
        low, high = self.sparse_penalty
        verdict = "holds" if self.identifiable else "fails, so the theorem does not apply"
        return (
            f"Rank {self.rank}, μ₀ = {self.mu0:.3g}, μ₁ = {self.mu1:.3g}, degree {self.degree}.\n"
            f"The identifiability condition {self.overlap:.3g} ≤ 1/16 {verdict}.\n"
            f"The theorem asks for {self.sample_size:,} samples of the {self.unfixed:,} unfixed "
            f"entries and ρ from {low:.3g} to {high:.3g}, for a chance of {self.probability:.1%}.\n"
            "That is far above what works in practice: an incoherent matrix usually needs a few "
            f"times its {self.degrees_of_freedom:,} degrees of freedom."
        )


def incoherence(low_rank: Any) -> Incoherence:
    """Return how unevenly a matrix spreads over its rows and columns (Assumption 4.2).

    Parameters
    ----------
    low_rank : matrix, Decomposition, FactorModel or TangentSpace
        As in `tangent_space`.

    Returns
    -------
    Incoherence
        μ₀, and μ₁ in the thesis's scaling: ‖UVᵀ‖∞ = μ₁·√(r / n₁n₂).
    """
    space = nonzero_space(low_rank)
    mu0 = max(len(side) * (side**2).sum(axis=1).max() for side in (space.left, space.right))
    mu1 = _largest_entry(space.left, space.right) * math.sqrt(math.prod(space.shape) / space.rank)
    # Neither can be below one, except by rounding.
    return Incoherence(max(float(mu0) / space.rank, 1.0), max(mu1, 1.0))


def sparsity_degree(sparse: Any) -> int:
    """Return the most nonzero entries in any row or column of a matrix (Assumption 4.3)."""
    stored = as_sparse(sparse, "sparse")
    return int(max(np.diff(stored.indptr).max(), np.bincount(stored.indices).max(initial=0)))


def recovery_guarantee(
    shape: tuple[int, int],
    rank: int,
    *,
    mu0: float = 1.0,
    mu1: float = 1.0,
    degree: int = 0,
    n_fixed: int = 0,
    psd: bool = False,
    c: float = 1.0,
) -> RecoveryGuarantee:
    """Evaluate Theorem 4.3, or with `psd` Theorem 4.4, from the numbers that describe a problem.

    Parameters
    ----------
    shape : tuple of int
        The matrix's shape.
    rank : int
        The rank of its low-rank part.
    mu0, mu1 : float
        Its `incoherence`. The defaults are the best case.
    degree : int
        The `sparsity_degree` of its sparse part.
    n_fixed : int
        The entries that are always known, which include every outlier. With `psd`, a symmetric
        pair counts once.
    psd : bool
        Whether both parts are positive semidefinite.
    c : float
        A larger c asks for more samples and gives a higher probability.

    Returns
    -------
    RecoveryGuarantee
    """
    height, width = check_shape(shape)
    if psd and height != width:
        raise InputError(f"With psd=True, shape must be square, not {shape}.")
    rank = check_integer("rank", rank, 1, min(height, width))
    mu0, mu1 = check_number("mu0", mu0, 1), check_number("mu1", mu1, 1)
    degree = check_integer("degree", degree, 0, max(height, width))
    c = check_number("c", c, ends="()")
    cells, sides = height * width, height + width
    entries = (cells + height) // 2 if psd else cells
    unfixed = entries - check_integer("n_fixed", n_fixed, 0, entries)
    load, log = mu0 * rank * degree, math.log(2 * cells)
    draws = 1024 * (1 + c) * max(mu1**2, mu0) * rank * max(sides * unfixed / cells, 1) * log**2
    rare, unit = (2 * cells) ** -c, mu1 * math.sqrt(rank / cells)
    return RecoveryGuarantee(
        rank,
        mu0,
        mu1,
        degree,
        overlap=math.sqrt(load / height) + math.sqrt(load / width) + load / math.sqrt(cells),
        sample_size=math.ceil(draws),
        unfixed=unfixed,
        degrees_of_freedom=rank * (sides - rank + 1) // 2 if psd else rank * (sides - rank),
        sparse_penalty=(48 / 13 * unit, 4 * unit),
        probability=max(1 - rare - 1.5 * log * (rare + 2 * cells**-c + sides**-c), 0.0),
    )


def recoverability(
    low_rank: Any,
    sparse: Any = None,
    *,
    fixed: MatrixLike = None,
    psd: bool = False,
    c: float = 1.0,
) -> RecoveryGuarantee:
    """Measure a pair (L, S), and return its `recovery_guarantee`.

    Parameters
    ----------
    low_rank : matrix, Decomposition, FactorModel or TangentSpace
        As in `tangent_space`.
    sparse : matrix or SciPy sparse array, optional
        The sparse part; by default zero.
    fixed : boolean matrix, optional
        The entries that are always known; by default, those where `sparse` is not zero.
    psd, c
        As in `recovery_guarantee`.

    Returns
    -------
    RecoveryGuarantee
    """
    space = nonzero_space(low_rank)
    outliers = as_sparse(sparse, "sparse", space)
    if psd:
        check_semidefinite(space, outliers)
    rows, cols = outliers.nonzero()
    if fixed is not None:
        cells = as_cells(fixed, "fixed", space, psd)
        check_within(outliers, cells, space)
        rows, cols = cells.nonzero()
    mu0, mu1 = incoherence(space)
    count = int(np.count_nonzero(rows <= cols)) if psd else len(rows)
    degree = sparsity_degree(outliers)
    return recovery_guarantee(
        space.shape, space.rank, mu0=mu0, mu1=mu1, degree=degree, n_fixed=count, psd=psd, c=c
    )


def _largest_entry(left: FloatArray, right: FloatArray) -> float:
    """Return the largest entry of ``abs(left @ right.T)``, from the longest rows down."""
    lengths, reach = np.linalg.norm(left, axis=1), np.linalg.norm(right, axis=1)
    order, step, largest = np.argsort(-lengths), max(_CELLS_AT_ONCE // len(right), 1), 0.0
    for start in range(0, len(left), step):
        rivals = reach * lengths[order[start]] > largest  # No others can win, by Cauchy–Schwarz.
        if not rivals.any():
            break
        products = left[order[start : start + step]] @ right[rivals].T
        largest = max(largest, float(np.abs(products).max()))
    return largest
