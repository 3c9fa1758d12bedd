import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from sklearn.covariance import log_likelihood
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import parametrize_with_checks

import factorcorr as fc
from factorcorr.simulate import example2


@pytest.fixture
def data(rng):
    return example2(20, 2, n_rows=300, n_large=0, missing=0.2, random_state=rng).data


@parametrize_with_checks([fc.FactorCovariance()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_it_speaks_the_covariance_vocabulary(data):
    fitted = pickle.loads(pickle.dumps(fc.FactorCovariance().fit(data)))
    assert_allclose(fitted.covariance_, fc.estimate(data).covariance())
    assert_allclose(fitted.get_precision() @ fitted.covariance_, np.eye(20), atol=1e-10)
    common = fitted.components_.T @ fitted.components_
    assert_allclose(np.diag(common) + fitted.noise_variance_, np.diag(fitted.covariance_))
    rows = fitted.model_.sample(30)
    gaps = rows - fitted.location_
    assert fitted.score(rows) == pytest.approx(
        log_likelihood(gaps.T @ gaps / 30, fitted.precision_)
    )
    assert_allclose(fitted.mahalanobis(rows), np.sum(gaps @ fitted.precision_ * gaps, axis=1))
    missing = np.isnan(data)
    predicted = fitted.inverse_transform(fitted.transform(data))
    assert_allclose(predicted[missing], fitted.model_.impute(data)[missing])


def test_masks_and_frames_are_honoured(data):
    expected = fc.FactorCovariance().fit_transform(data)
    masked = np.ma.array(np.nan_to_num(data, nan=99), mask=np.isnan(data))
    assert_allclose(fc.FactorCovariance().fit_transform(masked), expected)
    frame = pd.DataFrame(data, pd.date_range("2020", periods=300)).add_prefix("v")
    for table in frame, pl.from_pandas(frame.reset_index()):
        estimator = fc.FactorCovariance().set_output(transform="pandas")
        assert_allclose(estimator.fit_transform(table), expected)
        assert estimator.model_.labels.tolist() == estimator.feature_names_in_.tolist()


def test_a_warm_start_lets_variables_enter_and_leave(data):
    frame = pd.DataFrame(data).add_prefix("v")
    estimator = fc.FactorCovariance(warm_start=True).fit(frame.iloc[:-1, :-1])
    cold = fc.FactorCovariance().fit(frame.iloc[1:, 1:])
    assert estimator.fit(frame.iloc[1:, 1:]).n_iter_ < cold.n_iter_
    assert_allclose(estimator.covariance_, cold.covariance_, atol=0.02)


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_a_parallel_grid_search_finds_the_rank(data, backend):
    with parallel_config(backend):
        search = GridSearchCV(fc.FactorCovariance(residual="diagonal"), {"rank": [0, 1, 2]}, cv=2)
        assert search.set_params(n_jobs=2).fit(data).best_params_ == {"rank": 2}
