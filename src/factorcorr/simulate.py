"""Test problems with known answers: the thesis's Examples 1 and 2, and low rank + sparse."""

from dataclasses import dataclass

import numpy as np
import scipy.sparse

from factorcorr.core.arguments import check_integer, check_number, generator
from factorcorr.core.entries import Entries
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.types import FloatArray, IntArray, Seed

__all__ = ["example1", "example2", "factor_loadings", "low_rank_plus_sparse"]


@dataclass(frozen=True, eq=False)
class FactorTruth:
    """A strict factor model with unit variances, given by its n × rank `loadings`."""

    loadings: FloatArray

    def low_rank(self) -> FloatArray:
        """Return the true low-rank part."""
        return self.loadings @ self.loadings.T

    def correlation(self) -> FloatArray:
        """Return the true correlation matrix."""
        return FactorForm.strict(self.loadings).dense()


@dataclass(frozen=True, eq=False)
class SampledCorrelations(FactorTruth):
    """A factor model, and noisy samples `known` of its correlations."""

    known: Entries


@dataclass(frozen=True, eq=False)
class SampledPanel(FactorTruth):
    """A factor model, and observations `data` from it: one row each, with NaN for gaps."""

    data: FloatArray


@dataclass(frozen=True, eq=False)
class CorruptedMatrix:
    """A matrix ``left @ right.T``, its outliers `sparse`, and noisy samples `known` of the sum."""

    left: FloatArray
    right: FloatArray
    sparse: scipy.sparse.csr_array
    known: Entries

    def low_rank(self) -> FloatArray:
        """Return the true low-rank part."""
        return self.left @ self.right.T

    def matrix(self) -> FloatArray:
        """Return the samples as a dense matrix, with NaN for the rest."""
        dense = np.full(self.known.shape, np.nan)
        dense[self.known.rows, self.known.cols] = self.known.values
        return dense


def factor_loadings(
    n: int, rank: int, *, n_large: int = 1, specific_ratio: float = 1.0, random_state: Seed = None
) -> FloatArray:
    """Draw the loadings of the thesis's examples (§6.4.1).

    Parameters
    ----------
    n, rank : int
        The number of variables and of factors.
    n_large : int
        How many factors are three times as large as the rest: the thesis's ``nl``.
    specific_ratio : float
        Total specific variance over total common variance, before scaling: the thesis's ``SL``.
    random_state : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray of shape (n, rank)
        Loadings on the correlation scale.
    """
    rng = generator(random_state)
    loadings = rng.standard_normal((check_integer("n", n, 1), check_integer("rank", rank)))
    if rank == 0:
        return loadings
    loadings[:, : check_integer("n_large", n_large)] *= 3
    common, specific = np.sum(loadings**2, axis=1), rng.random(n)
    specific *= check_number("specific_ratio", specific_ratio) * common.sum() / specific.sum()
    return loadings / np.sqrt(common + specific)[:, None]


def example1(
    n: int = 1000,
    rank: int = 3,
    *,
    n_large: int = 1,
    specific_ratio: float = 1.0,
    share: float = 0.1,
    noise: float = 0.1,
    random_state: Seed = None,
) -> SampledCorrelations:
    """Draw the thesis's Example 1: noisy samples of a factor correlation matrix.

    Parameters
    ----------
    n, rank, n_large, specific_ratio, random_state
        As for `factor_loadings`.
    share : float
        The share of pairs that are sampled, without replacement.
    noise : float
        The norm of the Gaussian noise, relative to that of the samples.

    Returns
    -------
    SampledCorrelations
        The samples ``known``, and the true ``loadings``. Nothing of size n × n is formed.
    """
    rng = generator(random_state)
    loadings = factor_loadings(
        n, rank, n_large=n_large, specific_ratio=specific_ratio, random_state=rng
    )
    pairs = _sampled(n * (n - 1) // 2, share, rng)
    first = np.arange(n) * (2 * n - np.arange(n) - 1) // 2
    rows = np.searchsorted(first, pairs, side="right") - 1
    cols = pairs - first[rows] + rows + 1
    values = _products(loadings, loadings, rows, cols)
    errors = rng.standard_normal(len(values))
    values += errors * (
        check_number("noise", noise) * np.linalg.norm(values) / np.linalg.norm(errors)
    )
    return SampledCorrelations(loadings, Entries(rows, cols, values, (n, n)))


def example2(
    n: int = 1000,
    rank: int = 5,
    *,
    n_rows: int = 1000,
    n_large: int = 1,
    specific_ratio: float = 1.0,
    missing: float = 0.0,
    random_state: Seed = None,
) -> SampledPanel:
    """Draw the thesis's Example 2: Gaussian observations of a factor model, with gaps.

    Parameters
    ----------
    n, rank, n_large, specific_ratio, random_state
        As for `factor_loadings`.
    n_rows : int
        The number of observations: the thesis's ``T``.
    missing : float
        The share of cells that are removed at random.

    Returns
    -------
    SampledPanel
        The observations ``data``, and the true ``loadings``.
    """
    rng = generator(random_state)
    loadings = factor_loadings(
        n, rank, n_large=n_large, specific_ratio=specific_ratio, random_state=rng
    )
    data = rng.standard_normal((check_integer("n_rows", n_rows, 1), n))
    data *= np.sqrt(FactorForm.strict(loadings).residual.diagonal())
    data += rng.standard_normal((n_rows, rank)) @ loadings.T
    data.flat[_sampled(data.size, missing, rng)] = np.nan
    return SampledPanel(loadings, data)


def low_rank_plus_sparse(
    shape: tuple[int, int] = (1000, 1000),
    rank: int = 5,
    *,
    share: float = 1.0,
    outliers: float = 0.05,
    outlier_size: float = 10.0,
    noise: float = 0.0,
    random_state: Seed = None,
) -> CorruptedMatrix:
    """Draw a low-rank matrix with entries of unit variance, and corrupt a sample of them.

    Parameters
    ----------
    shape : tuple of int
        The shape of the matrix.
    rank : int
        The rank of the low-rank part.
    share : float
        The share of cells that are known.
    outliers : float
        The chance that a known cell is an outlier.
    outlier_size : float
        Outliers are uniform between minus and plus this.
    noise : float
        The standard deviation of Gaussian noise in every known cell.
    random_state : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    CorruptedMatrix
        The samples ``known`` or ``matrix()``, and the true ``low_rank()`` and ``sparse``.
    """
    rng = generator(random_state)
    rank = check_integer("rank", rank, 1)
    left, right = (rng.standard_normal((size, rank)) / rank**0.25 for size in shape)
    rows, cols = np.divmod(_sampled(shape[0] * shape[1], share, rng), shape[1])
    values = _products(left, right, rows, cols)
    values += check_number("noise", noise) * rng.standard_normal(len(values))
    hit = np.flatnonzero(rng.random(len(values)) < check_number("outliers", outliers, 0, 1, "[]"))
    spikes = rng.uniform(-outlier_size, outlier_size, len(hit))
    values[hit] += spikes
    sparse = scipy.sparse.csr_array((spikes, (rows[hit], cols[hit])), shape=shape)
    return CorruptedMatrix(left, right, sparse, Entries(rows, cols, values, shape))


def _sampled(total: int, share: float, rng: np.random.Generator) -> IntArray:
    count = round(check_number("share", share, 0, 1, "[]") * total)
    return np.sort(rng.choice(total, count, replace=False, shuffle=False))


def _products(left: FloatArray, right: FloatArray, rows: IntArray, cols: IntArray) -> FloatArray:
    """Sum a factor at a time, so that memory does not grow with the rank."""
    parts = (a[rows] * b[cols] for a, b in zip(left.T, right.T, strict=True))
    return sum(parts, np.zeros(len(rows)))
