import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.info import Concern

INFO = fc.Info(fc.Status.CONVERGED, 3, 1e-9, 0.0)


def make(rng, uniqueness, rank, links=(), **fields):
    size = len(uniqueness)
    loadings = rng.standard_normal((size, rank))
    if rank:
        loadings *= (np.sqrt(1 - uniqueness) / np.linalg.norm(loadings, axis=1))[:, None]
    residual = scipy.sparse.diags_array(uniqueness if rank else np.ones(size)).tolil()
    for i, j, value in links:
        residual[i, j] = residual[j, i] = value * np.sqrt(residual[i, i] * residual[j, j])
    return fc.FactorModel(FactorForm(loadings, residual.tocsr()), INFO, "A test.", **fields)


@given(st.integers(0, 10**6), st.integers(0, 4), st.sampled_from([0, 1e-13, 1e-6, 0.3]))
def test_linear_algebra_agrees_with_dense(seed, rank, smallest):
    rng = np.random.default_rng(seed)
    uniqueness = rng.uniform(0.2, 0.9, 12)
    uniqueness[: rank // 2 + 1] = smallest
    links = [(0, 5, 0.4), (5, 9, -0.4), (3, 9, 0.4)][: seed % 4]
    model = make(rng, uniqueness, rank, links, spread=rng.uniform(0.5, 2, 12))
    covariance, b = model.covariance(), rng.standard_normal((12, 2))
    assert_array_equal(covariance, covariance.T)
    assert_array_equal(np.diag(model.correlation()), 1)
    assert_allclose(model.solve(b), np.linalg.solve(covariance, b), atol=1e-9)
    assert_allclose(model.precision(), np.linalg.inv(covariance), atol=1e-9)
    assert model.logdet() == pytest.approx(np.linalg.slogdet(covariance)[1], abs=1e-10)
    assert_array_equal(pickle.loads(pickle.dumps(model)).solve(b), model.solve(b))


def test_many_tiny_uniquenesses_keep_a_small_backward_error(rng):
    form = FactorForm.strict(make(rng, np.full(3000, 1e-6), 3).loadings)
    b = form.times(rng.standard_normal((3000, 1)))
    assert_allclose(form.times(form.solve(b)), b, atol=1e-9)


def test_a_huge_model_works_in_factor_form_and_refuses_dense(rng):
    size = 2_000_000
    model = fc.FactorModel(FactorForm.strict(np.full((size, 1), 0.6)), INFO, "A test.")
    assert_allclose(model.solve(np.ones(size)), 1 / (0.64 + 0.36 * size), rtol=1e-7)
    for dense in model.correlation, model.covariance, model.precision:
        with pytest.raises(MemoryError, match="2,000,000 × 2,000,000"):
            dense()


def test_samples_have_the_models_moments(rng):
    links = [(0, 3, 0.5), (3, 4, -0.4), (1, 3, 0.3)]
    model = make(rng, np.full(6, 0.7), 2, links, location=np.arange(6.0), spread=np.full(6, 2.0))
    rows = model.sample(100_000)
    assert_allclose(np.cov(rows.T), model.covariance(), atol=0.06)
    assert_allclose(rows.mean(axis=0), model.mean, atol=0.03)


def test_a_pegged_pair_samples_and_explains_its_singularity():
    loadings = np.array([[0.6], [0.6], [0.5]])
    residual = scipy.sparse.csr_array([[0.64, 0.64, 0], [0.64, 0.64, 0], [0, 0, 0.75]])
    pegged = fc.Finding(Concern.SINGULAR, "0 and 1 are pegged.", (0, 1))
    model = fc.FactorModel(FactorForm(loadings, residual), INFO, "A test.", findings=(pegged,))
    rows = model.sample(50)
    assert_allclose(rows[:, 0], rows[:, 1], atol=1e-12)
    for method in model.precision, model.logdet, lambda: model.solve(np.ones(3)):
        with pytest.raises(np.linalg.LinAlgError, match=r"singular.*pegged"):
            method()


def test_more_zero_uniquenesses_than_factors_is_singular(rng):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        make(rng, np.array([0, 0, 0, 0.5]), 2).logdet()


def test_labels_are_kept_and_matched_by_name(rng):
    labels = pd.Index(list("abcd"))
    boundary = fc.Finding(Concern.BOUNDARY, "c is on the boundary.", (2,))
    model = make(rng, np.full(4, 0.5), 2, labels=labels, findings=(boundary,))
    b = pd.Series([1.0, 2, 3, 4], index=labels)
    pd.testing.assert_series_equal(model.covariance() @ model.solve(b[::-1]), b)
    assert model.loadings.index.equals(labels)
    assert model.sample(2).columns.equals(labels)
    assert (model.heywood, model.undetermined) == (["c"], [])
    assert "Rank 2: the factors explain 50%" in model.summary()
    with pytest.raises(fc.InputError, match="'d' only in the model"):
        model.solve(b[:3])


@pytest.mark.parametrize(("method", "between"), [("varimax", 0.0), ("promax", 0.4)])
def test_rotation_recovers_simple_structure(method, between):
    pattern = np.kron(np.diag([0.8, 0.7, 0.6]), np.ones((4, 1)))
    factors = between + (1 - between) * np.eye(3)
    values, vectors = np.linalg.eigh(pattern @ factors @ pattern.T)
    model = fc.FactorModel(FactorForm.strict(vectors[:, -3:] * values[-3:] ** 0.5), INFO, "")
    turned = model.rotated(method)
    assert_allclose(turned.loadings, pattern, atol=0.01)
    assert_allclose(turned.factor_correlation, factors, atol=0.01)
    common = turned.loadings @ turned.factor_correlation @ turned.loadings.T
    assert_allclose(common + turned.residual, model.correlation(), atol=1e-12)


def test_promax_refuses_an_empty_factor():
    model = fc.FactorModel(FactorForm.strict(np.array([[0.6, 0.0]] * 4)), INFO, "")
    with pytest.raises(fc.InputError, match="lower the rank"):
        model.rotated("promax")


def test_rank_zero_rotates_and_samples(rng):
    model = make(rng, np.ones(3), 0).rotated("promax")
    assert model.loadings.shape == (3, 0)
    assert model.sample(4).shape == (4, 3)
