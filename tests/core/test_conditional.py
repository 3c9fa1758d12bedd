import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import scipy.stats
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.factor_form import FactorForm


def make(rng, rank, link, labels=None):
    loadings = rng.uniform(-0.5, 0.5, (9, rank))
    residual = scipy.sparse.lil_array(FactorForm.strict(loadings).residual)
    residual[1, 4] = residual[4, 1] = link
    info = fc.Info(fc.Status.CONVERGED, 1, 0.0, 0.0)
    moments = {"location": rng.normal(size=9), "spread": rng.uniform(1, 3, 9)}
    return fc.FactorModel(FactorForm(loadings, residual.tocsr()), info, "", labels, **moments)


@pytest.mark.parametrize("rank", [0, 3])
@pytest.mark.parametrize("link", [0, 0.3])
@pytest.mark.parametrize("missing", [0, 0.3, 0.8])
def test_rows_with_gaps_agree_with_dense_conditioning(rng, rank, link, missing):
    model = make(rng, rank, link)
    data, covariance = model.sample(20), model.covariance()
    data[rng.random(data.shape) < missing] = np.nan
    data[0] = np.nan if missing else data[0]
    methods = model.impute, model.standard_errors, model.scores, model.log_likelihood
    for row, filled, errors, scores, likelihood in zip(
        data, *(f(data) for f in methods), strict=True
    ):
        seen = ~np.isnan(row)
        block, gap = covariance[np.ix_(seen, seen)], (row - model.mean)[seen]
        gain = np.linalg.solve(block, covariance[seen])
        assert_allclose(filled, model.mean + gap @ gain, atol=1e-10)
        assert_array_equal(filled[seen], row[seen])
        assert_allclose(errors**2, np.diag(covariance - covariance[:, seen] @ gain), atol=1e-10)
        exposures = (model.loadings * model.scale[:, None])[seen]
        assert_allclose(scores, np.linalg.solve(block, gap) @ exposures, atol=1e-10)
        expected = scipy.stats.multivariate_normal(cov=block).logpdf(gap) if seen.any() else 0
        assert likelihood == pytest.approx(expected, abs=1e-10)


def test_columns_are_matched_by_name(rng):
    model = make(rng, 2, 0, pd.Index(list("abcdefghi")))
    data = model.sample(5).set_axis(list("vwxyz"))
    expected = model.impute(data.assign(c=np.nan))
    pd.testing.assert_frame_equal(model.impute(data.drop(columns="c").iloc[:, ::-1]), expected)
    assert expected.index.equals(data.index)
    with pytest.raises(fc.InputError, match="'zz'"):
        model.scores(data.assign(zz=1))
    with pytest.raises(fc.InputError, match="8 columns"):
        model.scores(data.to_numpy()[:, 1:])


def test_oblique_scores_predict_the_same_rows(rng):
    model = make(rng, 3, 0)
    data, turned = model.sample(5), model.rotated("promax")
    assert_allclose(turned.scores(data) @ turned.loadings.T, model.scores(data) @ model.loadings.T)
