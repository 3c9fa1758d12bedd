import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.coverage import Meetings


@given(st.integers(0, 10**6), st.sampled_from([1, 2, 9, 70, 2500]), st.sampled_from([0, 0.3, 0.9]))
def test_pairwise_equals_pandas(seed, count, missing):
    rng = np.random.default_rng(seed)
    data = rng.normal(size=(count, 1)) + rng.normal(size=(count, 37))
    data[:, :9] = data[:, :9] > 1
    data[:, 9] = 0.5
    data[rng.random(data.shape) < missing] = np.nan
    result, seen = fc.pairwise(data), ~np.isnan(data)
    assert_allclose(result.correlation, pd.DataFrame(data).corr(), atol=1e-12)
    assert_array_equal(result.correlation, result.correlation.T)
    assert_array_equal(result.overlap, seen.T.astype(int) @ seen)


def test_large_means_and_level_shifts_lose_no_digits(rng, panel):
    small = np.round(panel(5000, 4) * 1024) / 1024
    small[:4000, 0] = np.nan
    small[rng.random(small.shape) < 0.1] = np.nan
    data = small + 2.0**30
    assert_allclose(fc.pairwise(data).correlation, pd.DataFrame(small).corr(), atol=1e-12)
    # The rows that column 0 shares lie far from the mean of column 1.
    data = small.copy()
    data[:4000, 1] += 1e9
    expected = pd.DataFrame(small).corr()[0]
    assert_allclose(fc.pairwise(data, n_jobs=2).correlation[0], expected, atol=1e-12)


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame])
def test_labels_are_kept(container):
    result = fc.pairwise(container({"a": [1.0, 2, 3, None], "b": [2.0, 1, 3, 4]}))
    assert result.correlation.loc["a", "b"] == pytest.approx(0.5)
    assert result.overlap.loc["b"].tolist() == [3, 4]
    assert "0 of 1 pair are blank" in result.summary()


def test_a_result_too_large_for_memory_is_refused():
    with pytest.raises(MemoryError, match="pairwise"):
        fc.pairwise(np.ones((2, 1_000_000)))


def test_meetings_stay_small_and_exact(rng):
    seen = rng.random((40_000, 12)) < 0.2
    seen[:, 0] &= ~seen[:, 7]
    seen[:-1, 1] &= ~seen[:-1, 2]
    seen[-1, 1:3] = True
    total = Meetings.of(seen[:0])
    for block in np.array_split(seen, 40):
        total += Meetings.of(block)
    assert total.bits.shape[1] <= 1024
    assert total.pairs(seen=False).tolist() == [[0, 7]]
