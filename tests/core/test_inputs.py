from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

import factorcorr as fc
from factorcorr.core.correction import correction, phi
from factorcorr.core.inputs import as_symmetric, as_table


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0], [2], [1], (2, 2)), "cols holds 2"),
        (([-1], [0], [1], (2, 2)), "rows holds -1"),
        (([0.5], [0], [1], (2, 2)), "must be integers"),
        (([0, 1], [0], [1], (2, 2)), "one length"),
        (([0], [1], [np.inf], (2, 2)), r"\(0, 1\) is infinite"),
        (([0], [1], [1j], (2, 2)), "real numbers"),
        (([0], [1], [1], 2), "pair of integers"),
    ],
)
def test_bad_entries_are_named(arguments, message):
    with pytest.raises(fc.InputError, match=message):
        fc.Entries(*arguments)


def test_nullable_and_object_columns_are_numbers():
    frame = pd.DataFrame({"a": pd.array([1, None], "Int64"), "b": np.array([None, 2.5], object)})
    np.testing.assert_array_equal(as_table(frame, "x").values, [[1, np.nan], [np.nan, 2.5]])


def test_a_text_column_is_named():
    with pytest.raises(fc.InputError, match=r"Column 'b' of x is not numeric: it holds 'oops'"):
        as_table(pd.DataFrame({"a": [1, 2], "b": [1, "oops"]}), "x")


def test_rounding_between_the_triangles_is_forgiven():
    values = as_symmetric([[1, 0.3 + 1e-9], [0.3, 1]], "x").values
    assert values[0, 1] == values[1, 0] == pytest.approx(0.3)


def test_phi_has_the_shape_of_section_5_3():
    np.testing.assert_allclose(phi(np.array([-1, 0, 0.05, 1])), [-1, 0, 1.0025 / 2, 1])
    assert not correction(np.zeros(3)).any()


def test_concurrent_calls_agree_and_restore_the_blas_threads():
    known = fc.simulate.example1(150, 2, share=0.3, random_state=0).known
    with threadpool_limits(2, "blas"), ThreadPoolExecutor(4) as pool:
        before = threadpool_info()
        models = list(pool.map(lambda _: fc.complete(known), range(8)))
        assert threadpool_info() == before
    for model in models:
        np.testing.assert_array_equal(model.loadings, models[0].loadings)
