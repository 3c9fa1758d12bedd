import cvxpy as cp
import numpy as np
import pandas as pd
import pytest

import factorcorr as fc

NAN = np.nan
CHAIN = np.array([[1, 0.9, NAN], [0.9, 1, 0.8], [NAN, 0.8, 1]])
RANGE = pytest.approx(0.72 + np.sqrt(0.19 * 0.36) * np.array([-1, 1]))


def patchy(rng, size, share):
    matrix = np.corrcoef(rng.normal(size=(size, 2 * size)))
    blank = np.triu(rng.random((size, size)) < share, 1)
    blank[0, 1] = True
    return np.where(blank | blank.T, NAN, (matrix + matrix.T) / 2)


def test_three_variables():
    assert fc.feasible_range(CHAIN, 0, 2) == RANGE
    assert fc.feasible_range(CHAIN, -1, 0) == RANGE


def test_a_known_entry_is_left_out():
    assert fc.feasible_range(np.nan_to_num(CHAIN), 0, 2) == RANGE


def test_labels_come_before_positions():
    named = pd.DataFrame(CHAIN, index=list("abc"), columns=list("abc"))
    assert fc.feasible_range(named, "a", "c") == RANGE
    assert fc.feasible_range(named, 0, 2) == RANGE
    zones = pd.DataFrame(CHAIN, index=[1, 2, 3], columns=["1", "2", "3"])
    assert fc.feasible_range(zones, 1, 3) == RANGE
    with pytest.raises(fc.InputError, match="0 is not one of the 3 variables"):
        fc.feasible_range(zones, 0, 2)


def test_a_covariance_gives_covariances():
    assert np.divide(fc.feasible_range(CHAIN * np.outer([2, 3, 5], [2, 3, 5]), 0, 2), 10) == RANGE


def test_angles_add_along_a_chain():
    angles = np.array([0.9, 0.2, 0.1, 0.3])
    matrix = np.full((5, 5), NAN)
    matrix[np.arange(4), np.arange(1, 5)] = np.cos(angles)
    assert fc.feasible_range(matrix, 0, 4) == pytest.approx(np.cos([1.5, 0.3]), abs=1e-6)


def test_a_peg_leaves_one_value_and_no_link_leaves_all():
    pegged = [[1, 1, NAN], [1, 1, 0.3], [NAN, 0.3, 1]]
    assert fc.feasible_range(pegged, 0, 2) == pytest.approx((0.3, 0.3))
    assert fc.feasible_range([[1, NAN], [NAN, 1]], 0, 1) == (-1, 1)


@pytest.mark.parametrize("share", [0, 0.2, 0.6])
def test_agrees_with_cvxpy(rng, share):
    matrix = patchy(rng, 9, share)
    unknown, known = cp.Variable((9, 9), PSD=True), np.nonzero(np.triu(~np.isnan(matrix)))
    expected = [
        cp.Problem(sense(unknown[0, 1]), [unknown[known] == matrix[known]]).solve("CLARABEL")
        for sense in (cp.Minimize, cp.Maximize)
    ]
    assert fc.feasible_range(matrix, 0, 1) == pytest.approx(expected, abs=2e-6)


def test_an_early_stop_gives_a_part_of_the_range(rng):
    matrix = patchy(rng, 9, 0.3)
    low, high = fc.feasible_range(matrix, 0, 1)
    with pytest.warns(fc.ConvergenceWarning, match="may be wider"):
        inner = fc.feasible_range(matrix, 0, 1, max_iter=2)
    assert low - 1e-6 <= inner[0] <= inner[1] <= high + 1e-6


def test_known_entries_that_contradict_each_other():
    matrix = np.full((5, 5), NAN)
    matrix[2:, 2:] = np.nan_to_num(CHAIN)
    with pytest.raises(fc.InfeasibleError, match="known entries among the variables 2, 3, 4"):
        fc.feasible_range(matrix, 0, 1)


@pytest.mark.parametrize(("i", "j"), [(1, 1), (0, 3), ("a", 1), (0.5, 1)])
def test_bad_variables(i, j):
    with pytest.raises(fc.InputError):
        fc.feasible_range(CHAIN, i, j)


def test_a_peg_among_several_blanks_does_not_change_the_range(rng):
    # The known entries then allow only singular matrices, so another method finds the ends.
    matrix = patchy(rng, 7, 0.4)
    doubled = matrix[np.ix_(*[np.r_[:7, 6]] * 2)]
    linked = np.flatnonzero(~np.isnan(matrix[6, :6]))
    doubled[7, linked[::2]] = doubled[linked[::2], 7] = NAN
    doubled[6, linked[1::2]] = doubled[linked[1::2], 6] = NAN
    expected = fc.feasible_range(matrix, 0, 1)
    assert fc.feasible_range(doubled, 0, 1) == pytest.approx(expected, abs=1e-5)
