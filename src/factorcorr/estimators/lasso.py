"""The lasso family as scikit-learn regressors."""

from abc import ABC, abstractmethod
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from factorcorr.core.arguments import is_auto
from factorcorr.core.errors import InputError
from factorcorr.core.info import warn_if_unreliable
from factorcorr.core.inputs import is_a
from factorcorr.core.labels import counted, names
from factorcorr.core.progress import Monitor
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import Auto, FloatArray, MatrixLike
from factorcorr.regression import family
from factorcorr.regression.inputs import as_sample, as_weights
from factorcorr.regression.problem import LinearFit, Problem

_SPARSE_FORMATS = ("csc", "csr", "coo")


class _Lasso(RegressorMixin, BaseEstimator, ABC):
    """What the four share. Each supplies the solves that make it what it is."""

    alpha: float | Auto
    fit_intercept: bool
    standardize: bool | Auto
    tol: float
    max_iter: int
    n_jobs: int | None
    progress: bool

    @abstractmethod
    def _solve(self, problem: Problem) -> LinearFit: ...

    def fit(self, X: MatrixLike, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array-like, data frame or sparse matrix of shape (n_samples, n_features)
            The design, with no missing cells.
        y : array-like of shape (n_samples,)
            The response.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight. Whole numbers that include a 1 count repeats of the rows. Of any
            other weights only the ratios matter.
        """
        standardize = is_auto(self.alpha) if is_auto(self.standardize) else self.standardize
        for name, flag in ("fit_intercept", self.fit_intercept), ("standardize", standardize):
            if not isinstance(flag, bool | np.bool_):
                raise InputError(f"{name} must be True or False, not {flag!r}.")
        X, y = _checkable(X), _checkable(y)
        X, y = validate_data(
            self, X, y, accept_sparse=_SPARSE_FORMATS, ensure_all_finite=False, y_numeric=True
        )
        labels = getattr(self, "feature_names_in_", None)
        with blas_threads(self.n_jobs), Monitor("lasso", self.progress) as monitor:
            sample = as_sample(X, y, sample_weight, bool(self.fit_intercept), labels)
            fit = self._solve(Problem(sample, bool(standardize), self.tol, self.max_iter, monitor))
        self.coef_, self.intercept_, self.info_ = fit.coef, fit.intercept, fit.info
        # scikit-learn counts the check that finds the start optimal as an iteration.
        self.alpha_, self.n_iter_ = fit.info.penalty, max(fit.info.iterations, 1)
        warn_if_unreliable(fit.info)
        return self

    def predict(self, X: MatrixLike) -> FloatArray:
        """Return the fitted response for each row of `X`."""
        check_is_fitted(self)
        X = validate_data(self, _checkable(X), accept_sparse=_SPARSE_FORMATS, reset=False)
        return X @ self.coef_ + self.intercept_

    def summary(self) -> str:
        """Describe the fit in a few sentences."""
        check_is_fitted(self)
        support = np.flatnonzero(self.coef_)
        kept = f": {names(getattr(self, 'feature_names_in_', None), support)}" * bool(support.size)
        noise = "" if self.info_.noise is None else f", for noise of {self.info_.noise:.3g}"
        return (
            f"{type(self).__name__} keeps {support.size:,} of "
            f"{counted(len(self.coef_), 'column')}{kept}.\n"
            f"The penalty is {self.alpha_:.3g}{noise}.\n{self.info_.describe()}"
        )

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class WeightedLasso(_Lasso):
    """The lasso (3.2), and with `weights` the weighted lasso (3.4).

    Minimises ``|y - X b - intercept|² / 2m + alpha · Σ weights·|b|``.

    Parameters
    ----------
    alpha : float or "auto"
        The penalty. ``"auto"`` estimates the noise level and applies Proposition 3.3, so that a
        useless column of weight one seldom enters.
    weights : array-like of shape (n_features,), optional
        Each column's share of the penalty. Zero leaves it unpenalised, and infinity leaves it
        out. A pandas series is matched to the columns of a frame by name.
    fit_intercept : bool
        Whether to fit an intercept, which is never penalised.
    standardize : bool or "auto"
        Whether to penalise each coefficient times its column's standard deviation (its root
        mean square, with no intercept), so that units do not matter. ``"auto"`` does so when
        `alpha` is ``"auto"``. `coef_` is always in the units of the data.
    tol : float
        The duality gap to reach, as a share of the objective.
    max_iter : int
        The most working sets to try in one solve.
    n_jobs : int, optional
        The threads for BLAS. By default it keeps its own setting.
    progress : bool
        Whether to show a bar on long work.

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
    intercept_ : float
    alpha_ : float
        The penalty used.
    weights_ : ndarray of shape (n_features,)
        The weights used.
    info_ : Info
        How the solver ended, and the noise level if it was estimated.
    n_iter_ : int
        The working sets tried.
    """

    def __init__(
        self,
        alpha: float | Auto = "auto",
        *,
        weights: Any = None,
        fit_intercept: bool = True,
        standardize: bool | Auto = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.alpha, self.weights = alpha, weights
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.n_jobs, self.progress = tol, max_iter, n_jobs, progress

    def _solve(self, problem: Problem) -> LinearFit:
        self.weights_ = as_weights(self.weights, problem.sample)
        problem.choose_alpha(self.alpha, self.weights_)
        problem.solve(self.weights_)
        return problem.result()


class AdaptiveLasso(_Lasso):
    """The adaptive lasso: a lasso, and then (3.4) with the weights ``1 / |b|**gamma``.

    Parameters
    ----------
    alpha : float or "auto"
        The penalty of both stages. With ``"auto"``, b is measured in units of half the first
        stage's shrinkage, so that the units of y do not matter.
    gamma : float
        The weights' power.
    fit_intercept, standardize, tol, max_iter, n_jobs, progress
        As in `WeightedLasso`.

    Attributes
    ----------
    weights_ : ndarray of shape (n_features,)
        The second stage's weights: infinite where the first found zero.
    coef_, intercept_, alpha_, info_, n_iter_
        As in `WeightedLasso`.
    """

    def __init__(
        self,
        alpha: float | Auto = "auto",
        *,
        gamma: float = 1.0,
        fit_intercept: bool = True,
        standardize: bool | Auto = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.alpha, self.gamma = alpha, gamma
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.n_jobs, self.progress = tol, max_iter, n_jobs, progress

    def _solve(self, problem: Problem) -> LinearFit:
        problem.choose_alpha(self.alpha)
        fit, self.weights_ = family.adaptive(problem, self.gamma)
        return fit


class CorrectedLasso(_Lasso):
    """The corrected lasso (3.5), which takes the lasso's bias off the large coefficients.

    Minimises ``|y - X b - intercept|² / 2m + alpha · (|b|₁ - <w, b>)``, where the correction w
    comes from an earlier estimate: near ±1 where that is large, and zero where it is zero.
    It has nothing to do with the correction for measurement error that goes by the same name.

    Parameters
    ----------
    alpha : float or "auto"
        The penalty, as in `WeightedLasso`.
    correction : {"phi", "scad", "mcp"}
        The shape of w: the thesis's φ, or one less the slope of the SCAD or MCP penalty.
    corrections : int or "auto"
        The rounds of correction after the lasso. ``"auto"`` goes on until w settles, and with
        ``alpha="auto"`` starts from least squares on the significant columns.
    epsilon : float or "auto"
        For φ, the share of the largest coefficient at which w is about one half. The thesis has
        0.05. ``"auto"`` puts that point at half the lasso's shrinkage.
    gamma : float, optional
        For SCAD and MCP, the multiple of `alpha` past which w is ±1: by default 3.7 and 3.
    fit_intercept, standardize, tol, max_iter, n_jobs, progress
        As in `WeightedLasso`.

    Attributes
    ----------
    correction_ : ndarray of shape (n_features,)
        The w of the last round.
    coef_, intercept_, alpha_, info_, n_iter_
        As in `WeightedLasso`.
    """

    def __init__(
        self,
        alpha: float | Auto = "auto",
        *,
        correction: Literal["phi", "scad", "mcp"] = "phi",
        corrections: int | Auto = "auto",
        epsilon: float | Auto = "auto",
        gamma: float | None = None,
        fit_intercept: bool = True,
        standardize: bool | Auto = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.alpha, self.correction, self.corrections = alpha, correction, corrections
        self.epsilon, self.gamma = epsilon, gamma
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.n_jobs, self.progress = tol, max_iter, n_jobs, progress

    def _solve(self, problem: Problem) -> LinearFit:
        problem.choose_alpha(self.alpha)
        fit, self.correction_ = family.corrected(
            problem, self.correction, self.corrections, self.epsilon, self.gamma
        )
        return fit


class ThresholdedLasso(_Lasso):
    """The thresholded lasso (3.6): least squares on the columns that a lasso selects.

    Parameters
    ----------
    alpha : float or "auto"
        The lasso's penalty, as in `WeightedLasso`.
    threshold : float or "auto"
        The least size of a lasso coefficient, standardised if the penalty is, whose column is
        kept. ``"auto"`` keeps the columns that are significant in the least-squares fit.
    fit_intercept, standardize, tol, max_iter, n_jobs, progress
        As in `WeightedLasso`.

    Attributes
    ----------
    coef_, intercept_, alpha_, info_, n_iter_
        As in `WeightedLasso`.
    """

    def __init__(
        self,
        alpha: float | Auto = "auto",
        *,
        threshold: float | Auto = "auto",
        fit_intercept: bool = True,
        standardize: bool | Auto = "auto",
        tol: float = 1e-6,
        max_iter: int = 100,
        n_jobs: int | None = None,
        progress: bool = False,
    ) -> None:
        self.alpha, self.threshold = alpha, threshold
        self.fit_intercept, self.standardize = fit_intercept, standardize
        self.tol, self.max_iter, self.n_jobs, self.progress = tol, max_iter, n_jobs, progress

    def _solve(self, problem: Problem) -> LinearFit:
        problem.choose_alpha(self.alpha)
        return family.thresholded(problem, self.threshold)


def _checkable(data: Any) -> Any:
    """Guard against scikit-learn's silently dropping a mask or, before 1.9, polars' names."""
    if isinstance(data, np.ma.MaskedArray) and data.mask.any():
        raise InputError("The lasso takes no masked cells. Fill them or drop their rows.")
    return data.to_pandas() if is_a(data, "polars", "DataFrame") else data
