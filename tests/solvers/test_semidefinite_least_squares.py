import cvxpy as cp
import numpy as np
import pytest

import factorcorr as fc
from factorcorr.solvers import entry_operator, semidefinite_least_squares


def test_general_problem_agrees_with_cvxpy(rng):
    a, b_map = rng.standard_normal((25, 5, 5)), rng.standard_normal((6, 5, 5))
    b, cost = 3 * rng.standard_normal(25), np.diag(rng.random(5))
    d = np.einsum("kii->k", b_map) - [0, 0, 0.1, 0.1, 0.1, 0.1]
    b_map[2], d[2] = np.eye(5), 9
    y = cp.Variable((5, 5), PSD=True)
    fitted, constrained = (m.reshape(len(m), -1) @ cp.vec(y, order="C") for m in (a, b_map))
    constraints = [constrained[:2] == d[:2], constrained[2:] >= d[2:]]
    problem = cp.Problem(
        cp.Minimize(cp.sum_squares(fitted - b) / 2 + cp.trace(cost @ y)), constraints
    )
    problem.solve(cp.SCS, eps=1e-9)
    assert constraints[1].dual_value.max() > 0.01

    found = semidefinite_least_squares(a, b, cost, b_map, d, n_equalities=2, tol=1e-9)
    assert found.info.converged
    assert found.info.objective == pytest.approx(problem.value, rel=1e-6)
    np.testing.assert_allclose(found.matrix, y.value, atol=1e-5)
    np.testing.assert_allclose(found.zeta[2:], constraints[1].dual_value, atol=1e-4)
    primal, dual, original = found.residuals
    assert found.info.optimality >= max(primal, dual / 2, original)


def test_without_constraints_it_projects_onto_the_cone():
    rows, cols = np.indices((2, 2)).reshape(2, -1)
    found = semidefinite_least_squares(entry_operator(rows, cols, 2), [1, 2, 2, 1], tol=1e-10)
    np.testing.assert_allclose(found.matrix, 1.5, atol=1e-8)


def test_infeasible_constraints_never_count_as_converged():
    first = entry_operator([0], [0], 2)
    with pytest.warns(fc.ConvergenceWarning):
        found = semidefinite_least_squares(
            first, [1], None, first, [-1], n_equalities=1, max_iter=200
        )
    assert not found.info.converged


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 5)), [1, 2]), r"n \* n columns"),
        ((np.ones((2, 4)), [1]), "one number for each"),
        ((np.ones((2, 4)), [1, np.nan]), "finite"),
        ((np.ones((2, 4)), [1, 2], np.eye(3)), "2 × 2"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(fc.InputError, match=message):
        semidefinite_least_squares(*arguments)
