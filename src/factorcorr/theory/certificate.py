"""Is this solution the only one? A search for the dual certificate of §4.3.2."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse.linalg import LinearOperator, cg, eigsh

from factorcorr.core.arguments import check_integer, check_number
from factorcorr.core.errors import InputError
from factorcorr.core.labels import labelled
from factorcorr.core.types import BoolArray, FloatArray, Labelled, MatrixLike
from factorcorr.theory.parts import (
    TangentSpace,
    as_cells,
    as_sparse,
    check_semidefinite,
    check_within,
    tangent_space,
)

#: Every step of the search is a dense decomposition.
_MOST_CELLS = 10_000_000
#: Strict inequalities must hold by this much, which rounding cannot fake.
_MARGIN = 1e-8
#: The search aims this far inside both limits, for an equal share of its steps each.
_AIMS = (0.9, 0.98, 0.998)


@dataclass(frozen=True, eq=False)
class Certificate:
    """The outcome of the search for a proof that (L, S) is the only solution.

    Attributes
    ----------
    injectivity : float
        The least share of a tangent direction's squared length that falls on the known entries
        with no outlier. At zero, L can move without any of them noticing.
    spectral_norm : float
        The norm of the dual matrix outside the tangent space; with ``psd``, its top eigenvalue.
    entry_ratio : float
        Its largest entry, over ρ, where an outlier could be but is not.
    dual : ndarray, pandas.DataFrame or None
        The dual matrix ρ·sign(S) + A + B. Without injectivity there is none, and both of its
        measures are infinite.
    iterations : int
        The steps that the search took.
    """

    injectivity: float
    spectral_norm: float
    entry_ratio: float
    dual: Labelled
    iterations: int

    @property
    def unique(self) -> bool:
        """Whether the pair is proved to be the only solution. False proves nothing."""
        return max(self.spectral_norm, self.entry_ratio) < 1 - _MARGIN

    def summary(self) -> str:
        """Give the verdict and its evidence."""
        if self.dual is None:
            return "Not certified: the known entries without outliers do not pin L down."
        verdict = "Certified as the only solution" if self.unique else "No certificate was found"
        return (
            f"{verdict}: spectral norm {self.spectral_norm:.4g} and entry ratio "
            f"{self.entry_ratio:.4g}, which must both be below 1; "
            f"injectivity {self.injectivity:.3g}."
        )


def dual_certificate(
    low_rank: Any,
    sparse: Any,
    sparse_penalty: float,
    *,
    known: MatrixLike = None,
    fixed: MatrixLike = None,
    psd: bool = False,
    max_iter: int = 150,
) -> Certificate:
    """Try to prove that (L, S) is the only solution of (4.6), or with `psd` of (4.7).

    The data are taken to be L + S on the known entries. The conditions checked are the exact
    ones that follow Proposition 4.9, which are weaker than the proposition's own.

    Parameters
    ----------
    low_rank : matrix, Decomposition, FactorModel or TangentSpace
        As in `tangent_space`.
    sparse : matrix, SciPy sparse array or None
        The sparse part. Every entry that is not exactly zero counts as an outlier.
    sparse_penalty : float
        The problem's ρ. Infinity is plain matrix completion.
    known : boolean matrix, optional
        The entries that are known; by default all.
    fixed : boolean matrix, optional
        The entries where S may be nonzero, which count as known; by default all known entries.
    psd : bool
        Whether both parts are constrained to be positive semidefinite. The proof draws on that
        constraint for L only.
    max_iter : int
        The most steps to search for.

    Returns
    -------
    Certificate
    """
    rho = check_number("sparse_penalty", sparse_penalty, ends="(]")
    check_integer("max_iter", max_iter, 1)
    space = tangent_space(low_rank)
    if math.prod(space.shape) > _MOST_CELLS:
        raise InputError(f"The certificate is dense, and limited to {_MOST_CELLS:,} cells.")
    outliers = as_sparse(sparse, "sparse", space)
    if psd:
        check_semidefinite(space, outliers)
        spectrum = np.linalg.eigvalsh(outliers.toarray())
        if spectrum[0] < -1e-6 * spectrum[-1]:
            raise InputError("With psd=True, sparse must be positive semidefinite.")
    if rho == math.inf and outliers.nnz:
        raise InputError("With an infinite sparse_penalty, sparse must be zero.")
    seen = np.ones(space.shape, bool) if known is None else as_cells(known, "known", space, psd)
    suspect = seen if fixed is None else as_cells(fixed, "fixed", space, psd)
    check_within(outliers, suspect, space)
    signs = outliers.sign().toarray()
    free = (seen | suspect) & (signs == 0)
    equations = _Equations(space, free, signs * rho if outliers.nnz else signs, psd)
    if equations.injectivity <= _MARGIN:
        return Certificate(max(equations.injectivity, 0.0), math.inf, math.inf, None, 0)
    return _search(equations, np.where(suspect & free, rho, np.inf), max_iter)


class _Equations:
    """The dual matrices Y with P_T(Y) = UVᵀ that equal `pinned` outside the `free` cells."""

    def __init__(self, space: TangentSpace, free: BoolArray, pinned: FloatArray, psd: bool) -> None:
        self.space, self.psd, self._free, self._pinned = space, psd, free, pinned
        self.polar = space.left @ space.right.T
        size = sum(space.shape) * space.rank
        self._normal = LinearOperator((size, size), lambda x: x - self._hidden(x), dtype=float)
        self.injectivity = 1.0
        if size and not free.all():
            # The shift keeps the operator away from zero, where ARPACK breaks down.
            shifted = LinearOperator((size, size), lambda x: x + self._hidden(x), dtype=float)
            start = np.random.default_rng(0).normal(size=size)
            top = eigsh(shifted, 1, which="LA", v0=start, tol=_MARGIN / 100, ncv=min(size, 40))[0]
            self.injectivity = float(2 - top[0])

    def project(self, matrix: FloatArray) -> tuple[FloatArray, float]:
        """Return the nearest solution, and a bound on its distance from an exact one."""
        dual = np.where(self._free, matrix, self._pinned)
        if not self.space.rank:
            return dual, 0.0
        step = cg(self._normal, self.space.coordinates(self.polar - dual), rtol=0, atol=1e-10)[0]
        dual += self._free * self._direction(step)
        missed = np.linalg.norm(self.space.coordinates(self.polar - dual))
        return dual, float(missed) / math.sqrt(self.injectivity)

    def _direction(self, coordinates: FloatArray) -> FloatArray:
        direction = self.space.expand(coordinates)
        return (direction + direction.T) / 2 if self.psd else direction

    def _hidden(self, coordinates: FloatArray) -> FloatArray:
        """Return the part of a tangent direction that the free cells do not see."""
        return self.space.coordinates(~self._free * self._direction(coordinates))


def _search(equations: _Equations, limits: FloatArray, max_iter: int) -> Certificate:
    """Run ADMM between the equations and the two inequalities, and keep the best dual matrix.

    The first step gives the least-squares certificate, which often suffices.
    """
    space, polar = equations.space, equations.polar
    guess: FloatArray = np.zeros(space.shape)
    box_excess, ball_excess = guess.copy(), guess.copy()
    best = (math.inf, math.inf, guess)
    for step in range(max_iter):
        dual, doubt = equations.project(guess)
        outside = dual - polar
        norm = _top(outside, equations.psd) + doubt
        ratio = float(((np.abs(dual) + doubt) / limits).max())
        if max(norm, ratio) < max(best[:2]):
            best = norm, ratio, dual
        if max(norm, ratio) < 1 - _MARGIN:
            break
        aim = _AIMS[step * len(_AIMS) // max_iter]
        box_excess += dual
        box_excess -= (in_box := np.clip(box_excess, -aim * limits, aim * limits))
        in_ball = dual + ball_excess
        ball_excess = _spectral_excess(outside + ball_excess, aim, equations.psd)
        guess = (in_box - box_excess + in_ball - 2 * ball_excess) / 2
    norm, ratio, dual = best
    dual = labelled(dual, space.rows, space.columns)
    return Certificate(equations.injectivity, norm, ratio, dual, step + 1)


def _top(matrix: FloatArray, psd: bool) -> float:
    """Return the largest singular value, or with `psd` the largest eigenvalue if positive."""
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    top = max(float(np.linalg.eigvalsh(matrix if psd else wide @ wide.T)[-1]), 0.0)
    return top if psd else math.sqrt(top)


def _spectral_excess(matrix: FloatArray, limit: float, psd: bool) -> FloatArray:
    """Return what must be taken off for `_top` to be at most `limit`."""
    if psd:
        values, vectors = np.linalg.eigh(matrix)
        return vectors * np.maximum(values - limit, 0.0) @ vectors.T
    if len(matrix) > matrix.shape[1]:
        return _spectral_excess(matrix.T, limit, psd).T
    # Only large singular values matter, and the Gram matrix gives those accurately and faster.
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    over = squares > limit**2
    vectors = vectors[:, over]
    return vectors * (1 - limit / np.sqrt(squares[over])) @ (vectors.T @ matrix)
