"""The lasso at many penalties."""

from typing import Any

import numpy as np

from factorcorr.core.entries import as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.info import warn_if_unreliable
from factorcorr.core.labels import labelled
from factorcorr.core.progress import Monitor
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import Labelled, MatrixLike
from factorcorr.regression.inputs import as_sample, as_weights
from factorcorr.regression.problem import Problem


def lasso_path(
    X: MatrixLike,
    y: Any,
    alphas: Any,
    *,
    weights: Any = None,
    sample_weight: Any = None,
    tol: float = 1e-6,
    max_iter: int = 100,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Labelled:
    """Minimise ``|y - X b|² / 2m + alpha · Σ weights·|b|`` at each alpha, with no intercept.

    Parameters
    ----------
    X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
        The design. Its columns are used as they are, neither centred nor scaled.
    y : array-like of shape (n_samples,)
        The response, in the order of the rows of `X`.
    alphas : array-like of shape (n_alphas,)
        The penalties, in any order. From ``abs(X.T @ y).max() / m`` up, all coefficients are zero.
    weights : array-like of shape (n_features,), optional
        Each column's share of the penalty. Zero leaves it unpenalised, and infinity leaves it
        out. A pandas series is matched to the columns of a frame by name.
    sample_weight : array-like of shape (n_samples,), optional
        Each row's weight in the mean of the squared errors.
    tol : float
        The duality gap to reach at each alpha, as a share of the objective.
    max_iter : int
        The most working sets to try at each alpha.
    n_jobs : int, optional
        The threads for BLAS. By default it keeps its own setting.
    progress : bool
        Whether to show a bar on long work.

    Returns
    -------
    ndarray or pandas.DataFrame of shape (n_features, n_alphas)
        The coefficients, in the order of `alphas`; labelled if `X` is a frame.
    """
    penalties = np.atleast_1d(as_floats(alphas, "alphas"))
    if penalties.ndim != 1 or not (np.isfinite(penalties) & (penalties >= 0)).all():
        raise InputError("alphas must be a vector of finite numbers, none of them negative.")
    with blas_threads(n_jobs), Monitor("lasso path", progress) as monitor:
        sample = as_sample(X, y, sample_weight)
        weights = as_weights(weights, sample)
        problem = Problem(sample, False, tol, max_iter, monitor)
        coefs = np.empty((len(penalties), len(weights)))
        for position in np.argsort(-penalties):
            problem.choose_alpha(penalties[position])
            coefs[position] = problem.solve(weights)
    warn_if_unreliable(problem.result().info)
    return coefs.T if sample.labels is None else labelled(coefs.T, sample.labels, penalties)
