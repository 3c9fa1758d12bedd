import pickle
from concurrent.futures import ThreadPoolExecutor

import cvxpy as cp
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from sklearn.linear_model import Lasso
from sklearn.utils.estimator_checks import parametrize_with_checks

import factorcorr as fc
from factorcorr.core.correction import phi

FAMILY = [fc.WeightedLasso, fc.AdaptiveLasso, fc.CorrectedLasso, fc.ThresholdedLasso]
STORAGE = [np.asarray, np.asfortranarray, scipy.sparse.csr_array]


@pytest.fixture
def data(rng):
    X = rng.normal(0.5, 1, (40, 60)) * rng.uniform(0.5, 3, 60) * (rng.random((40, 60)) < 0.6)
    return X, X[:, :5] @ [3, -2, 1, 0.5, -0.3] + 4 + 0.3 * rng.normal(size=40)


def reference(X, y, prices, correction=0.0, sample_weight=None):
    """Solve by an interior-point method."""
    shares = np.ones(len(y)) if sample_weight is None else sample_weight
    coef, intercept = cp.Variable(X.shape[1]), cp.Variable()
    prices = np.broadcast_to(prices, X.shape[1])
    finite = np.where(np.isinf(prices), 0, prices)
    loss = shares / shares.sum() @ cp.square(y - X @ coef - intercept) / 2
    cost = finite @ cp.abs(coef) - (finite * correction) @ coef
    problem = cp.Problem(cp.Minimize(loss + cost), [cp.multiply(np.isinf(prices), coef) == 0])
    problem.solve("CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return np.where(np.abs(coef.value) > 1e-8, coef.value, 0), intercept.value, problem.value


def assert_agrees(model, expected):
    np.testing.assert_allclose(model.coef_, expected[0], atol=1e-6)
    assert model.intercept_ == pytest.approx(expected[1], abs=1e-6)
    assert model.info_.objective == pytest.approx(expected[2], rel=1e-6)
    assert model.info_.converged


@parametrize_with_checks([kind() for kind in FAMILY])
def test_scikit_learn_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("store", STORAGE)
@pytest.mark.parametrize("intercept", [True, False])
def test_plain_lasso_is_scikit_learns(data, rng, store, intercept):
    X, y = data
    weight = rng.uniform(0, 2, len(y))
    ours = fc.WeightedLasso(0.05, fit_intercept=intercept).fit(store(X), y, weight)
    theirs = Lasso(0.05, fit_intercept=intercept, tol=1e-14, max_iter=10**5).fit(X, y, weight)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    np.testing.assert_allclose(ours.predict(store(X)), theirs.predict(X), atol=1e-8)


@pytest.mark.parametrize("store", STORAGE)
def test_weighted_lasso_with_zero_and_infinite_weights(data, rng, store):
    X, y = data
    weights, rows = rng.uniform(0.2, 2, 60), rng.integers(0, 4, 40).astype(float)
    weights[[0, 7]], weights[[10, 11, 12]] = np.inf, 0
    model = fc.WeightedLasso(0.1, weights=weights).fit(store(X), y, rows)
    assert_agrees(model, reference(X, y, 0.1 * weights, sample_weight=rows))
    assert model.coef_[0] == 0
    assert model.coef_[10:13].all()


def test_standardised_penalty(data):
    model = fc.WeightedLasso(0.1, standardize=True).fit(*data)
    assert_agrees(model, reference(*data, 0.1 * data[0].std(axis=0)))


def test_adaptive_lasso(data):
    with np.errstate(divide="ignore"):
        weights = np.abs(reference(*data, 0.05)[0]) ** -0.5
    assert_agrees(fc.AdaptiveLasso(0.05, gamma=0.5).fit(*data), reference(*data, 0.05 * weights))


@pytest.mark.parametrize("store", STORAGE)
@pytest.mark.parametrize("shape", ["phi", "scad", "mcp"])
def test_corrected_lasso(data, store, shape):
    X, y = data
    first = reference(X, y, 0.1)[0]
    size = np.abs(first)
    correction = {
        "phi": phi(first / size.max()),
        "scad": np.sign(first) * (1 - np.clip((0.37 - size) / 0.27, 0, 1)),
        "mcp": np.sign(first) * (1 - np.maximum(0.1 - size / 3, 0) / 0.1),
    }[shape]
    model = fc.CorrectedLasso(0.1, correction=shape, corrections=1, epsilon=0.05).fit(store(X), y)
    np.testing.assert_allclose(model.correction_, correction, atol=1e-6)
    assert_agrees(model, reference(X, y, 0.1, correction))


def test_no_corrections_is_the_lasso(data):
    assert_agrees(fc.CorrectedLasso(0.1, corrections=0).fit(*data), reference(*data, 0.1))


@pytest.mark.parametrize("store", STORAGE)
def test_thresholded_lasso(data, store):
    X, y = data
    kept = np.abs(reference(X, y, 0.05)[0]) >= 0.2
    model = fc.ThresholdedLasso(0.05, threshold=0.2).fit(store(X), y)
    assert_agrees(model, reference(X, y, np.where(kept, 0, np.inf)))


def test_attributes_describe_the_problem_that_the_defaults_solve(data):
    scales = data[0].std(axis=0)
    model = fc.CorrectedLasso().fit(*data)
    assert_agrees(model, reference(*data, model.alpha_ * scales, model.correction_))
    model = fc.AdaptiveLasso().fit(*data)
    assert_agrees(model, reference(*data, model.alpha_ * scales * model.weights_))


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("store", STORAGE)
def test_defaults_ignore_units_and_offsets(data, rng, kind, store):
    X, y = data
    units, offsets = 10.0 ** rng.uniform(-220, 220, 60), np.arange(60) % 2 * 1e7
    plain = kind().fit(X, y)
    moved = kind().fit(store((X + offsets) * units), 1e80 * y)
    assert plain.coef_[:3].all()
    np.testing.assert_allclose(moved.coef_ * units / 1e80, plain.coef_, atol=1e-6)


@pytest.mark.parametrize("kind", FAMILY)
def test_sample_weights_that_are_not_counts_matter_only_in_ratio(data, rng, kind):
    weight = rng.integers(5, 10, 40)
    fits = [kind().fit(*data, factor * weight).coef_ for factor in (1, 1000, 1e-3)]
    np.testing.assert_allclose(fits[1:], [fits[0]] * 2, atol=1e-8)


@pytest.mark.parametrize("kind", FAMILY)
@pytest.mark.parametrize("store", STORAGE)
@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (2, 1), (2, 3), (3, 2), (30, 4)])
def test_tiny_and_constant_data(rng, kind, store, shape):
    X = rng.normal(size=shape)
    model = kind().fit(store(X), np.full(len(X), 0.1))
    assert not model.coef_.any()
    assert model.intercept_ == 0.1
    y = rng.normal(size=len(X))
    model = kind().fit(store(np.full(shape, 0.1)), y)
    assert not model.coef_.any()
    assert kind().fit(store(X), y).predict(X).mean() == pytest.approx(y.mean())


@pytest.mark.parametrize("kind", FAMILY)
def test_duplicated_columns_leave_the_fit_alone(data, kind):
    X, y = data
    doubled = np.hstack([X, X[:, :3]])
    error = kind().fit(doubled, y).predict(doubled) - kind().fit(X, y).predict(X)
    assert np.abs(error).max() < 0.3


@pytest.mark.parametrize("dtype", [np.float32, np.int16, bool])
def test_any_array_gives_the_same_answer_and_is_left_unchanged(data, dtype):
    X, y = data
    odd = np.repeat((5 * X).astype(dtype), 2, axis=1)[:, ::2]
    odd.flags.writeable = y.flags.writeable = False
    expected = fc.CorrectedLasso().fit(odd.astype(float), y).coef_
    sparse = scipy.sparse.csc_array(odd.astype(float))
    for design in odd, sparse:
        np.testing.assert_allclose(fc.CorrectedLasso().fit(design, y).coef_, expected, atol=1e-8)
    np.testing.assert_array_equal(sparse.toarray(), odd)


@pytest.mark.parametrize("library", [pd, pl])
def test_weights_are_matched_to_a_frame_by_name(data, rng, library):
    X, y = data
    weights = pd.Series(rng.uniform(0.5, 2, 60), [f"x{j}" for j in range(60)])
    frame = library.DataFrame(dict(zip(weights.index, X.T, strict=True)))
    model = fc.WeightedLasso(weights=weights[::-1]).fit(frame, y)
    expected = fc.WeightedLasso(weights=weights.to_numpy()).fit(X, y)
    np.testing.assert_allclose(model.coef_, expected.coef_, atol=1e-9)
    assert "'x0', 'x1'" in model.summary()
    with pytest.raises(fc.InputError, match="'x59' only in X"):
        fc.WeightedLasso(weights=weights[:-1]).fit(frame, y)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (fc.WeightedLasso(-1), "alpha"),
        (fc.WeightedLasso("cv"), "alpha"),
        (fc.WeightedLasso(weights=[1, 2]), "60 columns"),
        (fc.WeightedLasso(weights=[np.nan] * 60), "column 0"),
        (fc.WeightedLasso(fit_intercept="no"), "fit_intercept"),
        (fc.WeightedLasso(tol=0), "tol"),
        (fc.AdaptiveLasso(gamma=0), "gamma"),
        (fc.CorrectedLasso(correction="log"), "correction"),
        (fc.CorrectedLasso(correction="scad", gamma=2), "gamma"),
        (fc.CorrectedLasso(corrections=1.5), "corrections"),
        (fc.CorrectedLasso(epsilon=0), "epsilon"),
        (fc.ThresholdedLasso(threshold=-1), "threshold"),
    ],
)
def test_bad_settings_are_named(data, model, message):
    with pytest.raises(fc.InputError, match=message):
        model.fit(*data)


def test_masked_cells_are_refused(data):
    with pytest.raises(fc.InputError, match="masked"):
        fc.WeightedLasso().fit(np.ma.masked_greater(data[0], 2), data[1])


def test_an_early_stop_warns_once(rng):
    X, y = rng.normal(size=(100, 2000)), rng.normal(size=100)
    with pytest.warns(fc.ConvergenceWarning) as caught:
        model = fc.CorrectedLasso(1e-3, corrections=2, max_iter=1).fit(X, y)
    assert len(caught) == 1
    assert model.info_.status is fc.Status.ITERATION_LIMIT
    assert model.info_.optimality > model.tol


def test_concurrent_fits_agree_and_keep_no_data(data):
    with ThreadPoolExecutor(4) as pool:
        models = list(pool.map(lambda _: fc.CorrectedLasso(n_jobs=1).fit(*data), range(8)))
    assert all(np.array_equal(model.coef_, models[0].coef_) for model in models)
    assert len(pickle.dumps(models[0])) < data[0].nbytes / 4
