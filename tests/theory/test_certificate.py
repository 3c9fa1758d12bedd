import math

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
import scipy.linalg

import factorcorr as fc
from factorcorr import theory


def solves_to(low_rank, sparse, rho, known, fixed, psd):
    """Tell whether an interior-point method finds this pair as the solution of (4.6) or (4.7)."""
    L, S = (cp.Variable(low_rank.shape, PSD=psd), cp.Variable(low_rank.shape, symmetric=psd))
    constraints = [(L + S)[known] == (low_rank + sparse)[known], cp.multiply(~fixed, S) == 0]
    cost = (cp.trace(L) if psd else cp.normNuc(L)) + rho * cp.sum(cp.abs(S))
    problem = cp.Problem(cp.Minimize(cost), constraints)
    problem.solve("CLARABEL", tol_gap_abs=1e-7, tol_gap_rel=1e-7, tol_feas=1e-7)
    return np.abs(L.value - low_rank).max() < 1e-4


def test_the_verdict_is_that_of_an_independent_solver(rng):
    verdicts = []
    for trial in range(24):
        shape = (12, 9) if trial % 2 else (9, 12)
        low_rank = np.outer(*(rng.choice([-1, 1], n) * rng.uniform(0.5, 1, n) for n in shape))
        known = rng.random(shape) < rng.uniform(0.6, 1)
        fixed = known & (rng.random(shape) < 0.7)
        sparse = (fixed & (rng.random(shape) < 0.08)) * rng.normal(0, 3, shape)
        rho = rng.uniform(0.2, 0.6)
        found = theory.dual_certificate(low_rank, sparse, rho, known=known, fixed=fixed)
        assert found.unique == solves_to(low_rank, sparse, rho, known, fixed, False)
        verdicts.append((found.unique, found.iterations > 1))
    assert {(True, True), (False, True)} <= set(verdicts)


def test_the_semidefinite_verdict_is_that_of_an_independent_solver(rng):
    verdicts = set()
    for _ in range(12):
        loadings, diagonal = rng.normal(size=(12, 2)), np.eye(12, dtype=bool)
        low_rank, sparse = loadings @ loadings.T, np.diag(rng.uniform(3, 6, 12))
        half = np.triu(rng.random((12, 12)) < rng.uniform(0.5, 1))
        found = theory.dual_certificate(low_rank, sparse, 0.3, known=half, fixed=diagonal, psd=True)
        known = half | half.T | diagonal
        assert found.unique == solves_to(low_rank, sparse, 0.3, known, diagonal, True)
        verdicts.add(found.unique)
    assert verdicts == {True, False}


def test_the_dual_matrix_meets_the_conditions(rng):
    U, V = (np.linalg.qr(rng.normal(size=(n, 2)))[0] for n in (50, 40))
    known = rng.random((50, 40)) < 0.85
    sparse = (known & (rng.random((50, 40)) < 0.03)) * rng.normal(size=(50, 40))
    found = theory.dual_certificate(U * [5, 2] @ V.T, sparse, 0.19, known=known)
    Y = found.dual
    assert found.unique
    assert "only solution" in found.summary()
    assert not Y[~known].any()
    np.testing.assert_array_equal(Y[sparse != 0], 0.19 * np.sign(sparse[sparse != 0]))
    np.testing.assert_allclose(Y @ V, U, atol=1e-9)
    np.testing.assert_allclose(Y.T @ U, V, atol=1e-9)
    assert np.abs(Y[sparse == 0]).max() / 0.19 == pytest.approx(found.entry_ratio, abs=1e-7)
    assert np.linalg.norm(Y - U @ V.T, 2) == pytest.approx(found.spectral_norm, abs=1e-7)
    basis = scipy.linalg.orth(np.hstack([np.kron(U, np.eye(40)), np.kron(np.eye(50), V)]))
    seen = scipy.linalg.svdvals(basis[(known & (sparse == 0)).ravel()])
    assert found.injectivity == pytest.approx(seen[-1] ** 2)


def test_a_computed_decomposition_is_certified():
    problem = fc.simulate.low_rank_plus_sparse((80, 60), 2, outliers=0.03, random_state=0)
    result = fc.decompose(problem.matrix(), exact=True, sparse_penalty=0.12)
    assert theory.dual_certificate(result, result.sparse, 0.12).unique
    assert not theory.dual_certificate(result, result.sparse, 0.02, max_iter=20).unique


def test_an_unseen_row_is_not_pinned_down():
    known = np.ones((6, 6), bool)
    known[2] = False
    found = theory.dual_certificate(np.ones((6, 6)), None, math.inf, known=known)
    assert not found.unique
    assert found.injectivity < 1e-10
    assert "do not pin" in found.summary()


@pytest.mark.parametrize(("rho", "low_rank_wins"), [(0.5, False), (1, None), (2, True)])
def test_a_single_entry_goes_to_the_cheaper_part_and_a_tie_is_not_unique(rho, low_rank_wins):
    assert theory.dual_certificate([[3]], [[0]], rho).unique == (low_rank_wins is True)
    assert theory.dual_certificate([[0]], [[3]], rho).unique == (low_rank_wins is False)


def test_labels_are_matched_by_name():
    low_rank = pd.DataFrame(np.ones((8, 8)), list("abcdefgh"), list("stuvwxyz"))
    sparse = 0 * low_rank
    sparse.loc["a", "t"] = -4
    found = theory.dual_certificate(low_rank, sparse.iloc[::-1, ::-1], 0.3)
    assert found.dual.loc["a", "t"] == -0.3
    with pytest.raises(fc.InputError, match=r"\('a', 't'\)"):
        theory.dual_certificate(low_rank, sparse, 0.3, fixed=(sparse == 0).iloc[::-1])


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((np.ones((2, 2)), np.eye(2), math.inf), {}, "must be zero"),
        ((np.ones((2, 2)), np.eye(3), 1), {}, "shape"),
        (([[1, np.nan]], None, 1), {}, "no gaps"),
        ((-np.ones((2, 2)), None, 1), {"psd": True}, "semidefinite"),
        ((np.ones((2, 2)), -np.eye(2), 1), {"psd": True}, "sparse must be positive"),
        ((np.ones((2, 2)), np.tri(2), 1), {"psd": True}, "symmetric"),
        ((theory.TangentSpace(np.eye(5000, 1), np.ones(1), np.eye(5000, 1)), None, 1), {}, "limit"),
    ],
)
def test_bad_input_is_named(arguments, options, message):
    with pytest.raises(fc.InputError, match=message):
        theory.dual_certificate(*arguments, **options)
