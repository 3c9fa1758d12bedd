from dataclasses import replace

import numpy as np
import pytest
import scipy.optimize

import factorcorr as fc
from factorcorr.solvers.factored.building import pair_term
from factorcorr.solvers.factored.cells import DenseCells, ListedCells, lay_out
from factorcorr.solvers.factored.certificate import violations
from factorcorr.solvers.factored.engine import solve
from factorcorr.solvers.factored.problem import Problem, Smooth
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.lanczos import lanczos


@pytest.mark.parametrize("rank", [0, 1, 4, 7, 11])
@pytest.mark.parametrize(
    ("size", "height"), [(200, None), (200, 90), (700, None), (700, 20), (700, 150)]
)
@pytest.mark.parametrize(("share", "layout"), [(0.1, ListedCells), (0.9, DenseCells)])
def test_both_layouts_match_dense_algebra(rng, rank, size, height, share, layout):
    mask = np.triu(rng.random((size, size)) < share)
    if height:
        mask[height:], mask[:, :height] = False, False
    rows, cols = np.nonzero(mask)
    cells, arrange = lay_out(size, height, rows, cols)
    assert isinstance(cells, layout)
    matrix, factors = mask * rng.standard_normal(mask.shape), rng.standard_normal((size, rank))
    values = arrange(matrix[rows, cols])
    used = np.argsort(arrange(np.arange(1.0, len(rows) + 1)))[-len(rows) :]

    np.testing.assert_array_equal(cells.locate(used), (rows, cols))
    np.testing.assert_allclose(
        cells.predict(factors)[used], (factors @ factors.T)[mask], atol=1e-12
    )
    for block in factors, rng.standard_normal(size):
        np.testing.assert_allclose(
            cells.multiply(values, block), (matrix + matrix.T) @ block, atol=1e-11
        )


def test_strips_of_a_wide_matrix_keep_every_cell(rng):
    rows, cols = np.repeat(np.arange(3), 500), np.sort(rng.choice(140_000, (3, 500)) + 3).ravel()
    cells, arrange = lay_out(140_003, 3, rows, cols)
    factors = rng.standard_normal((140_003, 2))
    assert not np.array_equal(cells.rows, rows)
    np.testing.assert_allclose(
        cells.predict(factors), arrange(np.sum(factors[rows] * factors[cols], 1))
    )


def test_prefetching_changes_no_result(rng, monkeypatch):
    rows, cols = np.nonzero(np.triu(rng.random((50, 50)) < 0.3))
    values, factors = rng.standard_normal(len(rows)), rng.standard_normal((50, 5))
    results = []
    for cached in 10**6, 0:
        monkeypatch.setattr("factorcorr.solvers.factored.cells._CACHED_CELLS", cached)
        cells = ListedCells(50, rows, cols)
        products = (cells.multiply(values, block) for block in (factors, factors[:, 0]))
        results.append(np.concatenate([cells.predict(factors), *products], axis=None))
    np.testing.assert_allclose(*results, atol=1e-13)


def test_rows_on_the_bound_cost_few_steps(rng):
    sample = fc.simulate.example1(300, 3, share=0.3, random_state=rng)
    problem = Problem(300, None, (pair_term(sample.known, 1.0),), penalty=0.5)
    free, bounded = (
        solve(each, sample.loadings, tol=1e-8, max_iter=999, rng=rng, keep_rank=True)
        for each in (problem, replace(problem, bound=0.6))
    )
    lengths = np.sum(bounded.factors**2, axis=1)
    assert bounded.info.converged
    assert np.count_nonzero(np.isclose(lengths, 0.6, rtol=1e-12)) > 50
    assert lengths.max() < 0.6 + 1e-12
    assert bounded.info.iterations < 2 * free.info.iterations


def test_gradient_of_the_bounded_huber_loss(rng):
    rows, cols = np.triu_indices(6)
    target, weight, low, high = rng.uniform(0.1, 1, (4, len(rows)))
    term = Term(ListedCells(6, rows, cols), 4 * target - 2, weight, -low, high, 1.0)
    smooth = Smooth(Problem(6, None, (term,), penalty=0.3), (term,))
    error = scipy.optimize.check_grad(
        lambda x: smooth(x.reshape(6, 2)).value,
        lambda x: smooth(x.reshape(6, 2)).gradient.ravel(),
        rng.standard_normal(12),
    )
    assert error < 1e-5


def test_certificate_rejects_a_stationary_point_that_is_not_optimal(rng):
    term = pair_term(fc.simulate.example1(80, 3, share=0.5, random_state=rng).known, 1.0)
    problem = Problem(80, None, (term,), penalty=0.5)
    smooth, options = Smooth(problem, (term,)), {"tol": 1e-8, "max_iter": 999, "rng": rng}
    saddle = solve(problem, rng.standard_normal((80, 1)), keep_rank=True, **options)
    assert saddle.info.converged

    found = violations(smooth, smooth(saddle.factors), 1e-7, 2, rng)
    slack = 0.5 * np.eye(80) - term.cells.multiply(term.forces(saddle.factors), np.eye(80))
    assert found.worst == pytest.approx(-np.linalg.eigvalsh(slack)[0], rel=1e-3)
    assert found.worst > 0.1

    optimum = solve(problem, saddle.factors, **options)
    assert optimum.info.objective < saddle.info.objective
    assert violations(smooth, smooth(optimum.factors), 1e-7, 2, rng).worst < 1e-7
    # The same point is no optimum of a slightly different problem.
    other = solve(replace(problem, penalty=0.49), optimum.factors, **options | {"max_iter": 1})
    assert not other.info.converged


def test_lanczos_finds_both_ends_outside_a_subspace(rng):
    values = np.concatenate([[9, 5], np.linspace(1, -1, 97), [-4]])
    found = lanczos(lambda x: values * x, rng.standard_normal(100), 30, outside=np.eye(100, 1))
    np.testing.assert_allclose(found.values[[0, -1]], [5, -4])
    assert abs(found.vectors(1)[1, 0]) == pytest.approx(1)


def test_lanczos_stays_accurate_on_a_nearly_scalar_operator(rng):
    values = 1 + 1e-10 * rng.random(500)
    found = lanczos(lambda x: values * x, rng.standard_normal(500), 60)
    np.testing.assert_allclose(found.values, 1, atol=2e-10)
