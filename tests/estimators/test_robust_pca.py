import numpy as np
import pandas as pd
import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import factorcorr as fc


@parametrize_with_checks([fc.RobustPCA()])
@pytest.mark.filterwarnings("ignore::factorcorr.UndeterminedWarning")
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("noise", "tolerance"), [(0, 1e-4), (0.02, 0.15)])
def test_new_rows_with_gaps_and_outliers(rng, noise, tolerance):
    truth = rng.standard_normal((130, 2)) @ rng.standard_normal((2, 30))
    data = truth + noise * rng.standard_normal(truth.shape)
    pca = fc.RobustPCA().fit(data[:100])
    new = data[100:]
    new[:, 10:] = np.nan
    new[::2, 3] += 20
    assert pca.n_components_ == 2
    np.testing.assert_allclose(
        pca.inverse_transform(pca.transform(new)), truth[100:], atol=tolerance
    )


def test_an_empty_row_scores_zero_and_labels_are_kept(rng):
    frame = pd.DataFrame(np.outer(rng.standard_normal(20), [1, 2, 3, 4]), columns=list("abcd"))
    pca = fc.RobustPCA().set_output(transform="pandas").fit(frame)
    assert list(pca.decomposition_.low_rank().columns) == list("abcd")
    assert pca.transform(frame[:1] * np.nan).to_dict("list") == {"robustpca0": [0.0]}
