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


@pytest.mark.parametrize("rank", [0, 1, 4, 7])
@pytest.mark.parametrize("height", [None, 90])
@pytest.mark.parametrize(("share", "layout"), [(0.1, ListedCells), (0.9, DenseCells)])
def test_both_layouts_match_dense_algebra(rng, rank, height, share, layout):
    mask = np.triu(rng.random((200, 200)) < share)
    if height:
        mask[height:], mask[:, :height] = False, False
    rows, cols = np.nonzero(mask)
    cells, arrange = lay_out(200, height, rows, cols)
    assert isinstance(cells, layout)
    matrix, factors = mask * rng.standard_normal((200, 200)), rng.standard_normal((200, rank))
    values, used = arrange(matrix[rows, cols]), np.flatnonzero(arrange(np.ones(len(rows))))

    np.testing.assert_array_equal(cells.locate(used), (rows, cols))
    np.testing.assert_allclose(
        cells.predict(factors)[used], (factors @ factors.T)[mask], atol=1e-12
    )
    for block in factors, rng.standard_normal(200):
        np.testing.assert_allclose(
            cells.multiply(values, block), (matrix + matrix.T) @ block, atol=1e-11
        )


def test_strips_of_a_wide_matrix_keep_every_cell(rng):
    rows, cols = np.repeat(np.arange(3), 500), np.sort(rng.choice(70_000, (3, 500)) + 3).ravel()
    cells, arrange = lay_out(70_003, 3, rows, cols)
    factors = rng.standard_normal((70_003, 2))
    assert not np.array_equal(cells.rows, rows)
    np.testing.assert_allclose(
        cells.predict(factors), arrange(np.sum(factors[rows] * factors[cols], 1))
    )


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
