"""How good is a noisy decomposition? The correction errors (5.8) and the rates of §5.2 and §6.2."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_integer, check_number
from factorcorr.core.correction import EPSILON, TAU, correction
from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table, aligned, as_table, is_a
from factorcorr.theory.parts import as_sparse, check_shape, nonzero_space, tangent_space


@dataclass(frozen=True)
class Rate:
    """A theorem's quantities with every unnamed constant set to one.

    They hold only up to those constants. Use them to compare settings, never as error bars.

    Attributes
    ----------
    mean_squared_error : float
        The squared Frobenius error over the number of unfixed entries.
    penalty, sparse_penalty : float or None
        The order of ρ_L, and of ρ_S where there is one.
    sample_size : float
        The order of the least sample size.
    """

    mean_squared_error: float
    penalty: float
    sparse_penalty: float | None
    sample_size: float


def rank_correction_error(
    truth: Any, initial: Any, *, epsilon: float = EPSILON, tau: float = TAU
) -> float:
    """Return a_L of (5.8): how far the rank correction F is from its ideal.

    It is one with no correction and zero with a perfect one. Below one, the bounds improve.

    Parameters
    ----------
    truth, initial : matrix, Decomposition, FactorModel or TangentSpace
        The true low-rank part, and the estimate from which F is built.
    epsilon, tau : float
        The parameters of φ (§5.3).
    """
    true, guess = nonzero_space(truth), tangent_space(initial)
    if true.shape != guess.shape:
        raise InputError(f"initial has shape {guess.shape}, but truth has shape {true.shape}.")
    weights = correction(guess.singular_values, *_checked_phi(epsilon, tau))
    left, right = (
        aligned(Table(side, own), side.shape, wanted, None, "initial").values
        for side, own, wanted in (
            (guess.left, guess.rows, true.rows),
            (guess.right, guess.columns, true.columns),
        )
    )
    # The difference has thin factors, and their triangular parts keep its norm.
    first = np.linalg.qr(np.hstack([true.left, -left * weights])).R
    second = np.linalg.qr(np.hstack([true.right, right])).R
    return float(np.linalg.norm(first @ second.T)) / math.sqrt(true.rank)


def sparsity_correction_error(
    truth: Any, initial: Any, *, epsilon: float = EPSILON, tau: float = TAU
) -> float:
    """Return a_S of (5.8): how far the sparsity correction G is from its ideal.

    It is one with no correction and zero with a perfect one. Below one, the bounds improve.

    Parameters
    ----------
    truth, initial : matrix or SciPy sparse array
        The true sparse part, and the estimate from which G is built.
    epsilon, tau : float
        The parameters of φ (§5.3).
    """
    if is_a(truth, "pandas") and is_a(initial, "pandas"):
        table = as_table(initial, "initial")
        initial = aligned(table, truth.shape, truth.index, truth.columns, "initial").values
    true, guess = as_sparse(truth, "truth"), as_sparse(initial, "initial")
    if true.shape != guess.shape:
        raise InputError(f"initial has shape {guess.shape}, but truth has shape {true.shape}.")
    if not true.nnz:
        raise InputError("truth is zero, so it has no signs to judge.")
    guess.data = correction(guess.data, *_checked_phi(epsilon, tau))
    return float(np.linalg.norm((true.sign() - guess).data)) / math.sqrt(true.nnz)


def decomposition_rate(
    shape: tuple[int, int],
    rank: int,
    n_outliers: int,
    n_known: int,
    noise: float,
    *,
    bound: float = 1.0,
    n_unfixed: int | None = None,
    a_l: float = 1.0,
    a_s: float = 1.0,
    kappa_l: float = 2.0,
    kappa_s: float = 2.0,
    unevenness: tuple[float, float] = (1.0, 1.0),
) -> Rate:
    """Return the rate of Theorem 5.7 for problem (5.6), up to constants.

    Parameters
    ----------
    shape : tuple of int
        The matrix's shape.
    rank, n_outliers, n_known : int
        The rank r of L, the nonzero entries k of S, and the sample size m.
    noise : float
        The noise's standard deviation ν.
    bound : float
        The sum b_L + b_S of the bounds on the entries of the two parts.
    n_unfixed : int, optional
        The entries d_s from which the sample is drawn; by default all.
    a_l, a_s : float
        The `rank_correction_error` and the `sparsity_correction_error`.
    kappa_l, kappa_s : float
        The factors, above one, by which the penalties exceed the noise in (5.9).
    unevenness : tuple of float
        By what factors an entry's chance of being sampled may fall below and rise above the
        uniform one: μ₁ and μ₂ of Assumptions 5.1 and 5.2.

    Returns
    -------
    Rate
        Its error is that of L and S together: the larger of the theorem's two alternatives.
    """
    height, width = check_shape(shape)
    cells, (short, long) = height * width, sorted((height, width))
    unfixed = cells if n_unfixed is None else check_integer("n_unfixed", n_unfixed, 1, cells)
    check_integer("rank", rank, 0, short)
    check_integer("n_outliers", n_outliers, 0, cells)
    m, rare, common = _checked_sampling(n_known, noise, unevenness)
    check_number("bound", bound, ends="()")
    low_plain, low_scaled, low_slack = _terms("l", math.sqrt(2), a_l, kappa_l)
    sparse_plain, sparse_scaled, sparse_slack = _terms("s", 1.0, a_s, kappa_s)
    log_sides, log_cells = math.log(height + width), math.log(2 * cells)
    low = common * rank * long * log_sides / m
    sparse = n_outliers * unfixed * (log_cells / m) ** 2
    upsilon1 = low_scaled * low + sparse_scaled * sparse
    upsilon2 = low_plain * low + sparse_scaled / kappa_l**2 * sparse
    upsilon3 = low_scaled / kappa_s**2 * low + sparse_plain * sparse
    main = noise**2 * upsilon1 + bound**2 * (low_slack * upsilon2 + sparse_slack * upsilon3)
    return Rate(
        mean_squared_error=max(rare * bound**2 * math.sqrt(log_sides / m), rare**2 * main),
        penalty=kappa_l * noise * math.sqrt(common * long * log_sides / (m * unfixed)),
        sparse_penalty=kappa_s * noise * log_cells / m,
        sample_size=unfixed * math.log(short) ** 2 * log_sides / (common * long),
    )


def correlation_rate(
    n: int,
    rank: int,
    n_known: int,
    noise: float,
    *,
    a_l: float = 1.0,
    kappa_l: float = 2.0,
    unevenness: tuple[float, float] = (1.0, 1.0),
) -> Rate:
    """Return the rate of Theorem 6.1 for problem (6.3), up to constants.

    Parameters
    ----------
    n : int
        The number of variables.
    rank, n_known, noise, a_l, kappa_l, unevenness
        As in `decomposition_rate`.

    Returns
    -------
    Rate
        Its error is that of L. For L and S together, add 8 / (n − 1) (Corollary 6.3).
    """
    n = check_integer("n", n, 2)
    check_integer("rank", rank, 0, n)
    m, rare, common = _checked_sampling(n_known, noise, unevenness)
    plain, scaled, slack = _terms("l", math.sqrt(2), a_l, kappa_l)
    pairs, log = n * (n - 1) / 2, math.log(2 * n)
    factor = rare**2 * common * (noise**2 * scaled + slack * plain)
    return Rate(
        mean_squared_error=factor * n * rank * log / m,
        penalty=kappa_l * noise * math.sqrt(common * n * log / (m * pairs)),
        sparse_penalty=None,
        sample_size=pairs * math.log(n) ** 2 * log / (common * n),
    )


def _terms(part: str, base: float, a: float, kappa: float) -> tuple[float, float, float]:
    """Return the three squares through which one part's a and κ enter the bounds."""
    check_number(f"a_{part}", a)
    check_number(f"kappa_{part}", kappa, 1, ends="()")
    return (base + a) ** 2, (base + a * kappa) ** 2, (kappa / (kappa - 1)) ** 2


def _checked_sampling(n_known: int, noise: float, unevenness: Any) -> tuple[int, float, float]:
    check_number("noise", noise)
    if np.shape(unevenness) != (2,):
        raise InputError(f"unevenness must be a pair of numbers, not {unevenness!r}.")
    rare, common = (check_number("unevenness", factor, 1) for factor in unevenness)
    return check_integer("n_known", n_known, 1), rare, common


def _checked_phi(epsilon: float, tau: float) -> tuple[float, float]:
    return check_number("epsilon", epsilon, ends="()"), check_number("tau", tau, ends="()")
