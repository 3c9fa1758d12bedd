"""A covariance estimator and a prior for skfolio, both for returns with gaps."""

from dataclasses import replace
from typing import Any, Literal, Self

import numpy as np

from factorcorr.core.arguments import check_integer, generator
from factorcorr.core.extras import require
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import as_table
from factorcorr.core.labels import labelled
from factorcorr.core.types import Auto, FloatArray, IntArray, MatrixLike, Seed
from factorcorr.estimators.covariance import checked_rows
from factorcorr.panel.estimation import estimate

require("skfolio", "skfolio")

from skfolio import moments, prior  # noqa: E402

__all__ = ["FactorCovariance", "FactorPrior"]


class _FitsReturns:
    """The parameters and the fit that both adapters share."""

    def __init__(
        self,
        rank: int | Auto = "auto",
        *,
        residual: Literal["auto", "diagonal", "sparse"] = "auto",
        method: Literal["robust", "likelihood", "pairwise"] = "robust",
        half_life: float | None = None,
        min_history: int = 20,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.residual = residual
        self.method = method
        self.half_life = half_life
        self.min_history = min_history
        self.random_state = random_state
        self.n_jobs = n_jobs

    def __sklearn_tags__(self: Any) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = True
        return tags

    def _fit_model(self: Any, X: MatrixLike) -> tuple[Any, IntArray]:
        """Set `model_`; return the checked table and the positions of the assets in the model."""
        table, options = as_table(checked_rows(self, X, reset=True), "X"), self.get_params()
        least = min(check_integer("min_history", options.pop("min_history")), len(table.values))
        too_short = np.count_nonzero(~np.isnan(table.values), axis=0) < least
        returns = labelled(np.where(too_short, np.nan, table.values), None, table.columns)
        self.model_ = model = estimate(returns, drop_degenerate=True, **options)
        if table.columns is None:
            return table, np.delete(np.arange(len(too_short)), model.dropped)
        return table, table.columns.get_indexer(model.labels)


class FactorCovariance(_FitsReturns, moments.BaseCovariance):
    """`factorcorr.estimate` as a skfolio ``covariance_estimator``.

    Parameters
    ----------
    rank, residual, method, half_life, random_state, n_jobs
        As for `factorcorr.estimate`.
    min_history : int
        An asset with gaps needs this many returns. One with fewer, or with constant returns,
        gets NaN moments, which skfolio reads as not investable.

    Attributes
    ----------
    covariance_, location_ : ndarray
        The covariance and the means.
    model_ : FactorModel
        The model of the investable assets.
    """

    model_: FactorModel
    assume_centered = False

    def fit(self, X: MatrixLike, y: None = None, **fit_params: Any) -> Self:
        """Fit to returns, which may have NaN."""
        _, assets = self._fit_model(X)
        self.location_, self.covariance_ = _moments(self.model_, assets, self.n_features_in_)
        return self


class FactorPrior(_FitsReturns, prior.BasePrior):
    """A skfolio ``prior_estimator`` that hands the optimiser the factor form.

    Scenario measures such as CVaR need complete returns. Each gap gets a random draw given the
    rest of its row, since a zero or a conditional mean would understate the risk.

    Parameters
    ----------
    rank, residual, method, half_life, min_history, random_state, n_jobs
        As for `FactorCovariance`.

    Attributes
    ----------
    return_distribution_ : skfolio.prior.ReturnDistribution
        The means, covariance, scenarios and factor model.
    model_ : FactorModel
        The model of the investable assets.
    """

    model_: FactorModel

    def fit(self, X: MatrixLike, y: None = None, **fit_params: Any) -> Self:
        """Fit to returns, which may have NaN."""
        table, assets = self._fit_model(X)
        (count, size), model = table.values.shape, replace(self.model_, labels=None, coverage=None)
        returns = np.full((count, size), np.nan)
        returns[:, assets] = _drawn(model, table.values[:, assets], generator(self.random_state))
        factors = None
        if model.rank:
            loadings = np.full((size, model.rank), np.nan)
            loadings[assets] = model.loadings * model.scale[:, None]
            factors = prior.FactorModel(
                observations=np.arange(count) if table.rows is None else np.asarray(table.rows),
                asset_names=np.asarray(range(size) if table.columns is None else table.columns),
                factor_names=np.array([f"F{at + 1}" for at in range(model.rank)]),
                loading_matrix=loadings,
                factor_covariance=np.eye(model.rank),
                factor_mu=np.zeros(model.rank),
                factor_returns=model.scores(returns[:, assets]),
                idio_covariance=_widened(_specific(model), assets, size),
                factor_families=None,
                exposures=None,
                idio_mu=None,
                idio_returns=None,
                idio_variances=None,
            )
        self.return_distribution_ = prior.ReturnDistribution(
            *_moments(model, assets, size), returns, factor_model=factors
        )
        return self


def _moments(model: FactorModel, assets: IntArray, size: int) -> tuple[FloatArray, FloatArray]:
    return _widened(model.mean, assets, size), _widened(model.covariance(), assets, size)


def _specific(model: FactorModel) -> FloatArray:
    """Return the residual covariance as skfolio takes it: a vector if diagonal, else dense."""
    if model.form.links:
        return model.residual.toarray() * np.outer(model.scale, model.scale)
    return model.uniqueness * model.scale**2


def _widened(values: Any, assets: IntArray, size: int) -> FloatArray:
    """Give every axis NaN for the assets that are not in the model."""
    wide = np.full((size,) * values.ndim, np.nan)
    wide[np.ix_(*[assets] * values.ndim)] = values
    return wide


def _drawn(model: FactorModel, returns: FloatArray, rng: np.random.Generator) -> FloatArray:
    """Fill gaps with conditional draws: a free draw, corrected by how it misses the rest."""
    gaps = np.isnan(returns)
    if not gaps.any():
        return returns
    draws = model.sample(len(returns), rng) - model.mean
    return np.where(gaps, draws + model.impute(returns - draws), returns)
