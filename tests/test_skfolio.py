import importlib
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from skfolio import RiskMeasure
from skfolio.model_selection import WalkForward, cross_val_predict
from skfolio.optimization import MeanRisk
from skfolio.prior import EmpiricalPrior

import factorcorr as fc
from factorcorr.simulate import example2
from factorcorr.skfolio import FactorCovariance, FactorPrior


@pytest.fixture
def returns(rng):
    data = example2(20, 2, n_rows=400, n_large=0, random_state=rng).data
    data[:, :2] += rng.normal(size=(400, 1))
    return pd.DataFrame(data / 100, pd.bdate_range("2020", periods=400)).add_prefix("s")


def minimum_variance(model):
    weights = model.solve(np.ones(len(model.scale)))
    return weights / weights.sum()


def test_the_covariance_estimator_feeds_an_empirical_prior(returns):
    prior = EmpiricalPrior(covariance_estimator=FactorCovariance())
    weights = MeanRisk(prior_estimator=prior, min_weights=-1).fit(returns).weights_
    model = fc.estimate(returns)
    assert_allclose(weights, minimum_variance(model), atol=1e-3)
    prior.set_params(is_log_normal=True, investment_horizon=21).fit(returns)
    score = FactorCovariance().fit(returns).score(returns)
    assert score == pytest.approx(model.log_likelihood(returns).mean())


@pytest.mark.parametrize("options", [{"residual": "diagonal"}, {"residual": "sparse"}, {"rank": 0}])
@pytest.mark.parametrize("container", [pd.DataFrame, np.asarray])
def test_the_prior_handles_gaps_and_assets_without_history(returns, options, container):
    returns.iloc[:250, 3] = returns.iloc[:-3, 4] = np.nan
    optimiser = MeanRisk(prior_estimator=FactorPrior(**options), min_weights=-1)
    weights = optimiser.fit(container(returns)).weights_
    model = fc.estimate(returns.drop(columns="s4"), **options)
    assert weights[4] == 0
    assert_allclose(np.delete(weights, 4), minimum_variance(model), atol=1e-3)
    distribution = optimiser.prior_estimator_.return_distribution_
    assert (distribution.factor_model is None) == (model.rank == 0)


def test_filled_scenarios_keep_their_risk(returns):
    full = returns.to_numpy().copy()
    returns.iloc[:250, 3:] = returns.iloc[:250, 3:].mask(np.arange(17) % 2 == np.zeros((250, 1)))
    scenarios = FactorPrior().fit(returns).return_distribution_.returns
    assert_array_equal(scenarios[250:], full[250:])
    assert_allclose(scenarios.std(axis=0), full.std(axis=0), rtol=0.15)
    assert_allclose(np.corrcoef(scenarios.T), np.corrcoef(full.T), atol=0.2)


def test_a_walk_forward_on_scenarios(returns):
    returns.iloc[:150, 3] = np.nan
    optimiser = MeanRisk(risk_measure=RiskMeasure.CVAR, prior_estimator=FactorPrior())
    path = cross_val_predict(optimiser, returns, cv=WalkForward(100, 200))
    assert path.returns.std() < returns.std().min()


def test_a_missing_extra_gives_the_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "skfolio", None)
    monkeypatch.delitem(sys.modules, "factorcorr.skfolio")
    with pytest.raises(ImportError, match=r'pip install "\.\[skfolio\]"'):
        importlib.import_module("factorcorr.skfolio")
