import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.linear_model
from hypothesis import given
from hypothesis import strategies as st

import factorcorr as fc


def relative_gaps(X, y, alphas, coefs):
    """Return the textbook duality gap over the objective, at each alpha."""
    residuals, rows = y[:, None] - X @ coefs, len(y)
    primal = (residuals**2).mean(axis=0) / 2 + alphas * np.abs(coefs).sum(axis=0)
    duals = residuals / np.maximum(1, np.abs(X.T @ residuals).max(axis=0) / (rows * alphas))
    return 1 - (y @ duals - (duals**2).sum(axis=0) / 2) / rows / primal


def grid(X, y, depth, count):
    return np.abs(X.T @ y).max() / len(y) * np.geomspace(0.99, depth, count)


DESIGNS = {
    "plain": lambda X, rng: X,
    "one factor": lambda X, rng: 0.03 * X + X[:, :1],
    "random walk": lambda X, rng: X.cumsum(axis=1),
    "repeats": lambda X, rng: X[:, rng.integers(min(3, X.shape[1]), size=X.shape[1])],
    "low rank": lambda X, rng: X[:, :4] @ X[:1].repeat(X[:, :4].shape[1], 0) + X[:, -1:] * X[-1],
    "scales": lambda X, rng: X * 10.0 ** rng.uniform(-2, 2, X.shape[1]),
    "binary": lambda X, rng: 1.0 * (X > 1) + np.eye(*X.shape),
    "powers": lambda X, rng: np.tanh(X[:, :1]) ** np.arange(X.shape[1]),
}


@pytest.mark.parametrize("kind", DESIGNS)
@given(st.integers(0, 10**6), st.integers(1, 50), st.integers(1, 300), st.booleans())
def test_the_gap_is_met_on_awkward_designs(kind, seed, rows, columns, sparse):
    rng = np.random.default_rng(seed)
    X = DESIGNS[kind](rng.normal(size=(rows, columns)), rng)
    y = X[:, :3].sum(axis=1) + rng.normal(size=rows)
    alphas = grid(X, y, 1e-5, 3)
    coefs = fc.lasso_path(scipy.sparse.coo_array(X) if sparse else X, y, alphas)
    assert relative_gaps(X, y, alphas, coefs).max() <= 1e-6


@pytest.mark.parametrize(
    ("shape", "order"), [((150, 4000), "C"), ((150, 4000), "F"), ((1500, 350), "C")]
)
def test_the_gap_is_met_through_the_sketch_and_the_full_gram_matrix(rng, shape, order):
    X = np.asarray(rng.standard_t(3, shape), order=order)
    X[:, 20:420], X[:, -1] = X[:, [0]], 0  # More ties than a working set has room for.
    y = X[:, :20] @ rng.normal(size=20) + rng.normal(size=len(X))
    alphas = grid(X, y, 1e-3, 25)
    assert relative_gaps(X, y, alphas, fc.lasso_path(X, y, alphas, tol=1e-9)).max() <= 1e-9


def test_columns_that_the_sketch_cannot_rule_out_do_not_cycle(rng):
    X = rng.normal(size=(9000, 700))
    y = X[:, :10].sum(axis=1) + rng.normal(size=9000)
    alphas = grid(X, y, 0.01, 25)
    assert relative_gaps(X, y, alphas, fc.lasso_path(X, y, alphas, max_iter=4)).max() <= 1e-6


def test_a_large_sparse_design_stays_sparse(rng):
    X = scipy.sparse.random_array((20_000, 300_000), density=2e-5, rng=rng, format="csc")
    y = rng.normal(size=20_000)
    alphas = grid(X, y, 0.2, 3)
    coefs = fc.lasso_path(X, y, alphas)
    assert np.count_nonzero(coefs[:, -1]) > 5000
    assert relative_gaps(X, y, alphas, coefs).max() <= 1e-6


def test_the_path_is_scikit_learns_in_the_order_given(rng):
    X, y = rng.normal(size=(50, 80)), rng.normal(size=50)
    alphas, order = 1.5 * grid(X, y, 0.02, 12), rng.permutation(12)
    expected = sklearn.linear_model.lasso_path(X, y, alphas=alphas, tol=1e-13, max_iter=10**5)[1]
    np.testing.assert_allclose(fc.lasso_path(X, y, alphas[order]), expected[:, order], atol=1e-8)


def test_orthogonal_columns_are_soft_thresholded():
    coefs = fc.lasso_path(2 * np.eye(4), [6, -4, 1, 8], [1, 0], weights=[1, 0.5, 1, np.inf])
    np.testing.assert_allclose(coefs.T, [[2, -1.5, 0, 0], [3, -2, 0.5, 0]], atol=1e-12)


@pytest.mark.parametrize("columns", [10, 250, 900])
def test_no_penalty_is_least_squares(rng, columns):
    X, y = rng.normal(size=(300, columns)), rng.normal(size=300)
    fitted = X @ fc.lasso_path(X, y, [0])[:, 0]
    np.testing.assert_allclose(fitted, X @ np.linalg.lstsq(X, y)[0], atol=1e-5)


def test_a_frame_gives_a_labelled_path(rng):
    frame = pd.DataFrame(rng.normal(size=(30, 3)), columns=list("abc"))
    path = fc.lasso_path(frame, frame["b"], [0.5, 0.0])
    assert path.loc["b", 0.0] == pytest.approx(1)
    assert list(path.columns) == [0.5, 0.0]


@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, scipy.sparse.csr_array])
@pytest.mark.parametrize("cell", [np.nan, -np.inf])
def test_a_bad_cell_is_named(store, cell):
    X = np.eye(4)
    X[2, 2] = cell
    with pytest.raises(fc.InputError, match=r"Column 2 of X .* row 2"):
        fc.lasso_path(store(X), [1, 2, 3, 4], [0.1])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X": [1, 2]}, "rows and columns"),
        ({"X": scipy.sparse.eye_array(2, dtype=complex)}, "real numbers"),
        ({"X": np.ma.masked_equal(np.eye(2), 0)}, "Column 0"),
        ({"y": [1, 2, 3]}, "X has 2 rows"),
        ({"y": [1, np.nan]}, "y has NaN"),
        ({"alphas": [-1]}, "alphas"),
        ({"alphas": [np.nan]}, "alphas"),
        ({"sample_weight": [1, -1]}, "negative in row 1"),
        ({"sample_weight": [0, 0]}, "zero in every row"),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(fc.InputError, match=message):
        fc.lasso_path(**{"X": np.eye(2), "y": [1, 2], "alphas": [0.1]} | change)
