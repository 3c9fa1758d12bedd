"""The forms in which `nearest` takes its arguments, and what its result offers."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import factorcorr as fc
from factorcorr.core.info import Concern

NAN = np.nan
MATRIX = np.array(
    [[1, 0.9, -0.4, 0.1], [0.9, 1, 0.8, 0.2], [-0.4, 0.8, 1, 0.3], [0.1, 0.2, 0.3, 1]]
)
NAMES = ["equity", "credit", "rates", "lapse"]
SHUFFLED = ["rates", "equity", "lapse", "credit"]
DEVIATIONS = np.array([0.013, 7.0, 310.0, 0.9])
COVARIANCE = MATRIX * np.outer(DEVIATIONS, DEVIATIONS)


def frame(values):
    return pd.DataFrame(values, index=NAMES, columns=NAMES)


def one_pair(value, elsewhere):
    cells = np.full((4, 4), elsewhere)
    cells[0, 1] = value
    return cells


@pytest.mark.parametrize(
    "form",
    [
        MATRIX.tolist(),
        MATRIX.astype(np.float32),
        np.asfortranarray(MATRIX),
        np.kron(MATRIX, np.ones((2, 2)))[::2, ::2],
        np.tril(MATRIX),
        np.where(np.tri(4, dtype=bool), NAN, MATRIX),
        np.ma.masked_array(MATRIX, np.tri(4, k=-1)),
        frame(MATRIX).loc[SHUFFLED],
        pl.DataFrame(MATRIX, schema=NAMES),
    ],
)
def test_every_form_of_a_matrix_gives_one_answer(form):
    assert_allclose(fc.nearest(form).correlation(), fc.nearest(MATRIX).correlation(), atol=1e-6)


def test_arguments_are_matched_by_label():
    options = {
        "weights": 1 + np.add.outer(np.arange(4), np.arange(4)),
        "fixed": one_pair(True, False),
        "lower": MATRIX - 0.5,
        "upper": MATRIX + 0.5,
    }
    by_name = {key: frame(value).loc[SHUFFLED, NAMES[::-1]] for key, value in options.items()}
    result = fc.nearest(frame(MATRIX), **by_name).correlation()
    pd.testing.assert_frame_equal(result, frame(fc.nearest(MATRIX, **options).correlation()))
    assert result.loc["credit", "equity"] == 0.9


@pytest.mark.parametrize("form", [dict, pd.Series])
def test_weights_per_variable_are_multiplied(form):
    weights = form({"rates": 5.0, "equity": 1.0, "lapse": 2.0, "credit": 30.0})
    expected = fc.nearest(MATRIX, weights=np.outer([1, 30, 5, 2], [1, 30, 5, 2]), lower=-0.99)
    repair = fc.nearest(frame(MATRIX), weights=weights)
    assert_allclose(repair.correlation(), expected.correlation(), atol=1e-6)
    assert repair.info.objective == pytest.approx(expected.info.objective, rel=1e-5)


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_the_scale_of_the_weights_or_the_variances_does_not_matter(scale):
    weights = 1 + np.abs(MATRIX)
    expected = fc.nearest(MATRIX, weights=weights).correlation()
    result = fc.nearest(scale * MATRIX, weights=scale * weights).correlation()
    assert_allclose(result, expected, atol=1e-6)


def test_entries_impose_new_values_by_label():
    stress = fc.Entries([0], [2], [0.7], (4, 4), row_labels=SHUFFLED, col_labels=SHUFFLED)
    repair = fc.nearest(frame(MATRIX), fixed=stress)
    assert repair.correlation().loc["lapse", "rates"] == 0.7
    assert repair.distance == pytest.approx(np.linalg.norm(repair.correlation() - MATRIX))


@pytest.mark.parametrize("none", [NAN, -np.inf])
def test_one_bound_in_one_triangle(none):
    assert fc.nearest(MATRIX, lower=one_pair(0.85, none)).correlation()[1, 0] == 0.85


def test_a_covariance_keeps_its_variances_and_what_is_fixed_or_bounded():
    cap = np.where(np.eye(4, k=1) * [0, 0, 1, 0], 0.3 * 7 * 310, NAN)
    repair = fc.nearest(frame(COVARIANCE), fixed=one_pair(True, False), upper=cap)
    covariance = repair.covariance().to_numpy()
    assert repair.is_covariance
    assert_array_equal(covariance, covariance.T)
    assert_array_equal(covariance.diagonal(), COVARIANCE.diagonal())
    assert (covariance[0, 1], covariance[1, 2]) == (COVARIANCE[0, 1], cap[1, 2])
    expected = fc.nearest(MATRIX, fixed=one_pair(True, False), upper=cap / (7 * 310))
    assert_allclose(repair.correlation(), expected.correlation(), atol=1e-6)
    assert_allclose(covariance, repair.correlation() * np.outer(DEVIATIONS, DEVIATIONS))


def test_one_number_bounds_the_correlations_of_a_covariance():
    assert np.triu(fc.nearest(COVARIANCE, upper=0.5).correlation(), 1).max() == 0.5


def test_a_covariance_with_a_blank_or_a_peg():
    repair = fc.nearest([[4, 5.4, NAN], [5.4, 9, 1.2], [NAN, 1.2, 0.25]])
    assert repair.covariance()[0, 2] == pytest.approx(0.72)
    pegged = np.outer([0.1, 0.7, 0.3], [0.1, 0.7, 0.3])
    assert_array_equal(fc.nearest(pegged, fixed=np.ones((3, 3))).covariance(), pegged)


def test_a_valid_matrix_comes_back_unchanged(rng):
    covariance = np.cov(rng.normal(size=(5, 30)))
    repair = fc.nearest(covariance, weights=np.arange(1, 6), lower=-0.9)
    assert_array_equal(repair.covariance(), covariance)
    assert repair.changes() == ()
    assert "No known entry was changed" in repair.summary()
    assert_array_equal(fc.nearest(np.ones((5, 5)), min_eigenvalue=0).correlation(), 1)


@pytest.mark.parametrize(
    ("matrix", "expected"),
    [
        ([[1]], [[1]]),
        ([[1, -3], [-3, 1]], [[1, -1], [-1, 1]]),
        (np.full((3, 3), NAN), np.eye(3)),
        (np.ones((40, 40), int), np.ones((40, 40))),
    ],
)
def test_tiny_and_degenerate_matrices(matrix, expected):
    result = fc.nearest(matrix).correlation()
    assert_allclose(result, expected, atol=1e-7)
    np.linalg.cholesky(result)


def test_the_result_shares_no_memory_with_its_caller():
    given = np.eye(3)
    repair = fc.nearest(given)
    given[0, 1] = repair.correlation()[0, 2] = 0.5
    assert_array_equal(repair.correlation(), np.eye(3))
    assert_array_equal(repair.original(), np.eye(3))


def test_concurrent_calls_agree_and_leave_their_inputs_alone():
    matrix, weights = MATRIX.copy(), 1 + np.abs(MATRIX)
    with ThreadPoolExecutor(3) as pool:
        repairs = list(pool.map(lambda _: fc.nearest(matrix, weights=weights, n_jobs=1), range(6)))
    assert len({repair.distance for repair in repairs}) == 1
    assert_array_equal(matrix, MATRIX)
    assert_array_equal(weights, 1 + np.abs(MATRIX))


def test_the_result_accounts_for_every_change(tmp_path):
    matrix = frame(MATRIX.copy())
    matrix.loc["equity", "lapse"] = matrix.loc["lapse", "equity"] = NAN
    repair = fc.nearest(matrix)
    moves = [change.after - change.before for change in repair.changes()]
    assert np.sqrt(2 * np.dot(moves, moves)) == pytest.approx(repair.distance)
    assert moves == sorted(moves, key=abs, reverse=True)
    assert [(change.row, change.col) for change in repair.changes(1)] == [(0, 1)]
    assert repair.filled().cell(0) == "('equity', 'lapse')"
    assert repair.filled().values == [repair.correlation().loc["equity", "lapse"]]
    assert repair.summary().splitlines()[3].startswith("  ('equity', 'credit')   0.9000 ->  0.66")
    assert "equity" in repair._repr_html_()
    repair.save(tmp_path / "repair.npz")
    assert fc.load(tmp_path / "repair.npz").summary() == repair.summary()


def test_percentages_beside_a_unit_diagonal_are_pointed_out():
    assert fc.nearest([[1, 35], [35, 1]]).findings[0].concern is Concern.MISFIT


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (frame(MATRIX - np.diag([0, 1, 0, 0])), {}, "is 0 for variable 'credit'"),
        (COVARIANCE + np.diag([0, 0, NAN, 0]), {}, "is blank for variable 2"),
        ([[1, 1e200], [1e200, 1]], {}, "far too large"),
        (MATRIX + one_pair(0.1, 0.0), {}, "triangles of matrix disagree"),
        (MATRIX, {"weights": [1, 2]}, "2 values, but there are 4"),
        (MATRIX, {"weights": [1, 2, -1, 1]}, "-1 for variable 2"),
        (MATRIX, {"weights": np.zeros(4)}, "zero for every known entry"),
        (MATRIX, {"weights": np.where(MATRIX == 0.9, NAN, 1)}, r"nan at \(0, 1\)"),
        (MATRIX, {"weights": np.where(MATRIX == 0.9, np.inf, 1)}, "use fixed"),
        (MATRIX, {"weights": np.where(MATRIX == 0.9, 1e30, 1)}, "fix the heavy entries"),
        (frame(MATRIX), {"weights": {"equity": 1}}, "'credit', 'rates', 'lapse' only in"),
        (MATRIX, {"fixed": MATRIX}, "a mask holds 0 or 1"),
        (MATRIX, {"fixed": fc.Entries([0], [1], [0.1], (3, 3))}, "has shape"),
        (MATRIX, {"lower": NAN}, "lower must be a number"),
        (MATRIX, {"upper": np.ones((3, 3))}, "has shape"),
        (COVARIANCE, {"upper": MATRIX}, "units of the matrix"),
        (COVARIANCE, {"lower": MATRIX - 0.1}, "units of the matrix"),
        (MATRIX, {"min_eigenvalue": 1.5}, "min_eigenvalue"),
    ],
)
def test_bad_input_is_named(matrix, options, message):
    with pytest.raises(fc.InputError, match=message):
        fc.nearest(matrix, **options)


def test_numbered_zones_as_pandas_reads_them():
    zones = pd.DataFrame(MATRIX, index=[10, 11, 20, 21], columns=["10", "11", "20", "21"])
    weights = pd.Series({21: 4, 20: 3, 11: 2, 10: 1})
    expected = fc.nearest(MATRIX, weights=[1, 2, 3, 4]).correlation()
    assert_array_equal(fc.nearest(zones.iloc[::-1], weights=weights).correlation(), expected)
