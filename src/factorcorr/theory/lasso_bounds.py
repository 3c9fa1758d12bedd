"""How good is a lasso estimate? The penalties, sample sizes and error bounds of Chapter 3."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from factorcorr.core.arguments import check_choice, check_integer, check_number
from factorcorr.core.entries import as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.types import FloatArray


@dataclass(frozen=True)
class LassoBound:
    """A bound on the Euclidean distance from the true coefficients.

    Attributes
    ----------
    error : float
        The bound for the lasso (Proposition 3.3), or for the weighted or the corrected lasso
        with the given `ratio` (Propositions 3.5 and 3.7).
    oracle_error : float
        The bound for least squares on the true support (Proposition 3.8).
    penalty : float
        The lasso's penalty. For the other two it is the least penalty off the true support.
    sample_size : float
        The rows that the bounds need: (3.18), (3.19), or zero for a deterministic design.
    applies : bool
        Whether there are that many rows.
    probability : float
        The least chance that the bounds hold. For a Gaussian design the thesis takes off a
        further c₁·exp(−c₂m), with constants that it does not name.
    """

    error: float
    oracle_error: float
    penalty: float
    sample_size: float
    applies: bool
    probability: float


def lasso_penalty(
    n_samples: float, n_features: int, noise: float, *, kappa: float = 2.0, c: float = 1.0
) -> float:
    """Return the penalty of Proposition 3.3, κ·ν·√((2 + 2c)·log n / m).

    Parameters
    ----------
    n_samples, n_features : int
        The rows m and the columns n. No column's root mean square may exceed one.
    noise : float
        The sub-Gaussian exponent ν of the noise: for Gaussian noise, its standard deviation.
    kappa : float
        The factor, above one, by which the penalty exceeds the noise's pull on any column.
    c : float
        It does so with probability at least 1 − 2n⁻ᶜ.
    """
    rows = check_number("n_samples", n_samples, 1)
    columns = check_integer("n_features", n_features, 2)
    margin = check_number("kappa", kappa, 1, ends="()") * check_number("noise", noise)
    return margin * math.sqrt((2 + 2 * check_number("c", c, ends="()")) * math.log(columns) / rows)


def lasso_bound(
    n_samples: int,
    n_features: int,
    n_nonzero: int,
    noise: float,
    eigenvalue: float,
    *,
    ratio: float = 1.0,
    design: Literal["deterministic", "gaussian", "subgaussian"] = "deterministic",
    kappa: float = 2.0,
    c: float = 1.0,
    max_variance: float = 1.0,
    theta: float = 0.5,
    beta: float = math.sqrt(8 / 3),
) -> LassoBound:
    """Return the error bounds of Propositions 3.3–3.8, 3.13–3.16 or 3.21–3.24.

    Parameters
    ----------
    n_samples, n_features, n_nonzero : int
        The rows m, the columns n and the number s of true coefficients that are not zero.
    noise, kappa, c : float
        As in `lasso_penalty`.
    eigenvalue : float
        A lower bound on the restricted eigenvalue: of AᵀA/m for a deterministic design
        (Assumption 3.2), and of the rows' covariance for a random one (Assumptions 3.5 and 3.6).
        The smallest eigenvalue of the whole matrix is always one.
    ratio : float
        One for the lasso, and otherwise the `penalty_ratio`. The bounds need it to be at most one.
    design : {"deterministic", "gaussian", "subgaussian"}
        The design of §3.2, §3.3 or §3.4.
    max_variance : float
        The largest mean square of a column, or for a random design its largest variance.
    theta, beta : float
        For a sub-Gaussian design, the slack ϑ and the ψ₂-constant β of Lemma 3.18. The default
        β is a standard normal variable's, which no variable of exponent one exceeds.

    Returns
    -------
    LassoBound
    """
    check_choice("design", design, ("deterministic", "gaussian", "subgaussian"))
    penalty = lasso_penalty(n_samples, n_features, noise, kappa=kappa, c=c)
    check_integer("n_nonzero", n_nonzero, 1, n_features)
    eigenvalue = check_number("eigenvalue", eigenvalue, ends="()")
    check_number("ratio", ratio, 0, 1, "[]")
    check_number("max_variance", max_variance, ends="()")
    check_number("theta", theta, 0, 1, "()")
    check_number("beta", beta, ends="()")
    log_n, cone, rare = math.log(n_features), (kappa + 1) / (kappa - 1), float(n_features) ** -c
    if design == "deterministic":
        spread, rows, failure = math.sqrt(max_variance), 0.0, 2 * rare
    else:
        spread, failure = math.sqrt(5 * max_variance), 3 * rare
        if design == "gaussian":
            rows = (72 * (1 + cone)) ** 2 * max_variance / eigenvalue * n_nonzero * log_n
            eigenvalue /= 64
        else:
            growth = max_variance * (12 * cone) ** 2 * (3 * cone + 1) / (theta**2 * eigenvalue)
            size, unit = min(n_nonzero * (1 + growth), n_features), 2000 * beta**4 / theta**2
            rows = unit * size * math.log(180 * n_features / (size * theta))
            failure += 2 * math.exp(-n_samples / unit)
            eigenvalue *= (1 - theta) ** 2
        rows = max(rows, (1 + c) * log_n)
    factor = 2 * noise * spread / eigenvalue * math.sqrt(2 * n_nonzero / n_samples)
    return LassoBound(
        error=factor * (1 + ratio * kappa) * math.sqrt((1 + c) * log_n),
        oracle_error=factor * math.sqrt(c * log_n + math.log(n_nonzero)),
        penalty=penalty * spread,
        sample_size=rows,
        applies=n_samples >= rows,
        probability=max(1 - failure, 0.0),
    )


def penalty_ratio(truth: Any, *, weights: Any = None, correction: Any = None) -> float:
    """Return the largest penalty on the true support over the smallest one off it.

    This is the ratio of (3.11) for `weights`, and of (3.16) for a `correction`. The lasso has
    one. The nearer it is to zero, the nearer the error bound comes to the oracle's.

    Parameters
    ----------
    truth : array-like of shape (n_features,)
        The true coefficients.
    weights, correction : array-like of shape (n_features,), optional
        The ``weights_`` of a weighted or adaptive lasso, or the ``correction_`` of a corrected
        lasso. Give one of the two.
    """
    if (weights is None) == (correction is None):
        raise InputError("Give either weights or correction.")
    signs = np.sign(_vector("truth", truth, np.size(truth), -math.inf, math.inf))
    if weights is not None:
        inside = outside = _vector("weights", weights, len(signs), 0, math.inf)
    else:
        correction = _vector("correction", correction, len(signs), -1, 1)
        inside, outside = np.abs(signs - correction), 1 - np.abs(correction)
    most = float(inside[signs != 0].max(initial=0.0))
    least = float(outside[signs == 0].min(initial=math.inf))
    return math.inf if least == 0 or most == math.inf else most / least


def _vector(name: str, data: Any, size: int, low: float, high: float) -> FloatArray:
    values = as_floats(data, name)
    if values.shape != (size,) or not ((low <= values) & (values <= high)).all():
        raise InputError(f"{name} must be a vector of {size} numbers from {low:g} to {high:g}.")
    return values
