"""Each formulation of Chapters 4 and 5 against CVXPY, with its constraints active."""

import math

import cvxpy as cp
import numpy as np
import pytest

import factorcorr as fc
from factorcorr.core.correction import correction

SOLVERS = pytest.mark.parametrize("solver", ["factored", "admm"])


def problem(rng, kind, noise=0.1):
    shape = (12, 9) if kind == "rectangular" else (10, 10)
    left, right = (rng.standard_normal((size, 2)) for size in shape)
    spikes = np.where(rng.random(shape) < 0.08, rng.choice([-5, 5], shape), 0)
    extra = np.where(rng.random(shape) < 0.15, np.nan, spikes + noise * rng.standard_normal(shape))
    if kind == "rectangular":
        return left @ right.T + extra
    extra = np.triu(extra, 1) + np.triu(extra, 1).T
    if kind == "psd, slack":
        extra = np.where(np.isnan(extra), np.nan, extra / 10) + 3 * np.eye(10)
    return left @ (left * [1, -1 if kind == "symmetric" else 1]).T + extra


def variables(kind, shape):
    structure = {"PSD": kind.startswith("psd"), "symmetric": kind == "symmetric"}
    low_rank, sparse = (cp.Variable(shape, **structure) for _ in range(2))
    return low_rank, sparse, cp.trace(low_rank) if structure["PSD"] else cp.normNuc(low_rank)


def structure(kind):
    return {"psd": kind.startswith("psd"), "symmetric": kind == "symmetric"}


def reference(
    matrix, kind, rho_l, rho_s, *, weights=1.0, fixed=None, bounds=(None, None), f=0, g=0
):
    fixed = np.zeros(matrix.shape, bool) if fixed is None else fixed
    weights = weights * (~np.isnan(matrix) & ~fixed)
    count = weights.sum() if kind == "rectangular" else np.triu(weights).sum()
    low_rank, sparse, nuclear = variables(kind, matrix.shape)
    miss = np.nan_to_num(matrix) - low_rank - sparse
    objective = cp.sum(cp.multiply(weights, cp.square(miss))) / (2 * count)
    objective += rho_l * (nuclear - cp.sum(cp.multiply(f, low_rank)))
    constraints = [miss[fixed] == 0] if fixed.any() else []
    if rho_s == math.inf:
        constraints.append(sparse == 0)
    else:
        objective += rho_s * (cp.sum(cp.abs(sparse)) - cp.sum(cp.multiply(g, sparse)))
    constraints += [cp.abs(v) <= b for v, b in zip((low_rank, sparse), bounds, strict=True) if b]
    posed = cp.Problem(cp.Minimize(objective), constraints)
    posed.solve(cp.SCS, eps=1e-9)
    return low_rank.value, sparse.value, posed.value


def assert_agrees(result, low_rank, sparse, objective):
    assert result.info.converged
    assert result.info.objective == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(result.low_rank(), low_rank, atol=2e-4)
    np.testing.assert_allclose(result.sparse.toarray(), sparse, atol=2e-4)


@SOLVERS
@pytest.mark.parametrize("kind", ["rectangular", "symmetric", "psd, slack", "psd, binding"])
@pytest.mark.parametrize("constrained", [False, True])
def test_nlpls(rng, solver, kind, constrained):
    matrix, options, bounds = problem(rng, kind), {}, (None, None)
    if constrained:
        weights, fixed = rng.uniform(0.5, 2, matrix.shape), rng.random(matrix.shape) < 0.1
        if kind != "rectangular":
            weights, fixed = weights + weights.T, (fixed | fixed.T) & ~np.eye(10, dtype=bool)
        options, bounds = {"weights": weights, "fixed": fixed & (np.abs(matrix) < 1.5)}, (1.5, 2.5)
    low_rank, sparse, objective = reference(matrix, kind, 0.012, 0.005, bounds=bounds, **options)
    if constrained:
        assert options["fixed"].any()
        np.testing.assert_allclose([abs(low_rank).max(), abs(sparse).max()], bounds, atol=1e-6)

    result = fc.decompose(
        matrix,
        penalty=0.012,
        sparse_penalty=0.005,
        corrections=0,
        low_rank_bound=bounds[0],
        sparse_bound=bounds[1],
        solver=solver,
        tol=1e-8,
        **options | structure(kind),
    )
    assert_agrees(result, low_rank, sparse, objective)


@SOLVERS
@pytest.mark.parametrize("kind", ["rectangular", "symmetric", "psd, slack"])
def test_anlpls(rng, solver, kind):
    matrix = problem(rng, kind)
    low_rank, sparse, _ = reference(matrix, kind, 0.012, 0.005)
    u, values, vt = np.linalg.svd(low_rank, full_matrices=False)
    expected = reference(
        matrix, kind, 0.012, 0.005, f=u * correction(values) @ vt, g=correction(sparse)
    )
    result = fc.decompose(
        matrix,
        penalty=0.012,
        sparse_penalty=0.005,
        corrections=1,
        solver=solver,
        tol=1e-9,
        **structure(kind),
    )
    assert result.info.objective == pytest.approx(expected[2], rel=1e-5)
    np.testing.assert_allclose(result.low_rank(), expected[0], atol=1e-3)


@SOLVERS
def test_plain_completion_with_fixed_entries(rng, solver):
    matrix = problem(rng, "rectangular")
    fixed = (rng.random(matrix.shape) < 0.1) & ~np.isnan(matrix)
    result = fc.decompose(
        matrix, fixed=fixed, penalty=0.02, sparse_penalty=math.inf, corrections=0, solver=solver
    )
    assert_agrees(result, *reference(matrix, "rectangular", 0.02, math.inf, fixed=fixed))
    np.testing.assert_allclose(result.low_rank()[fixed], matrix[fixed], atol=1e-6)


@pytest.mark.filterwarnings("ignore::factorcorr.UndeterminedWarning")
@pytest.mark.parametrize("solver", ["auto", "factored", "admm"])
@pytest.mark.parametrize("kind", ["rectangular", "symmetric", "psd, slack", "psd, binding"])
@pytest.mark.parametrize("sampled", [False, True])
def test_exact(rng, solver, kind, sampled):
    matrix = problem(rng, kind, noise=0)
    known = ~np.isnan(matrix)
    if kind == "psd, binding":
        matrix += 12 * np.eye(10)
    fixed = known & (np.add.outer(*map(np.arange, matrix.shape)) % 4 != 1 if sampled else True)
    low_rank, sparse, nuclear = variables(kind, matrix.shape)
    posed = cp.Problem(
        cp.Minimize(nuclear + 0.4 * cp.sum(cp.abs(sparse))),
        [(low_rank + sparse)[known] == matrix[known], sparse[~fixed] == 0],
    )
    posed.solve(cp.SCS, eps=1e-8)

    result = fc.decompose(
        matrix, fixed=fixed, exact=True, sparse_penalty=0.4, solver=solver, **structure(kind)
    )
    assert result.info.objective == pytest.approx(posed.value, rel=2e-5)
    np.testing.assert_allclose((result.low_rank() + result.sparse)[known], matrix[known], atol=1e-4)
    assert not result.sparse.toarray()[~fixed].any()


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("size", [2, 4])
def test_a_semidefinite_optimum_of_full_rank_on_its_bound(seed, size):
    matrix = np.corrcoef(np.random.default_rng(seed).standard_normal((size, 9)))
    options = {"penalty": 0.005, "sparse_penalty": math.inf, "corrections": 0}
    result = fc.decompose(matrix, psd=True, low_rank_bound=0.8, **options)
    assert_agrees(result, *reference(matrix, "psd", 0.005, math.inf, bounds=(0.8, None)))
