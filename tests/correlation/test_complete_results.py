"""What complete returns, and what it admits to."""

import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import factorcorr as fc
from factorcorr.core.info import Concern

LOADINGS = np.linspace(0.4, 0.9, 8)
NAMES = list("abcdefgh")


def one_factor(*blanks):
    matrix = np.outer(LOADINGS, LOADINGS)
    np.fill_diagonal(matrix, 1)
    for rows, cols in blanks:
        matrix[rows, cols] = matrix[cols, rows] = np.nan
    return matrix


def frame(matrix):
    return pd.DataFrame(matrix, NAMES, NAMES)


def findings(model, concern):
    return [each for each in model.findings if each.concern is concern]


def test_one_blank_of_an_exact_model():
    model = fc.complete(one_factor((0, 7)))
    assert (model.rank, model.findings) == (1, ())
    np.testing.assert_allclose(model.loadings[:, 0], LOADINGS, atol=1e-7)
    assert model.correlation()[0, 7] == pytest.approx(0.36)


def test_a_few_long_rows_are_not_shrunk_like_the_rest(rng):
    loadings = 0.07 * rng.standard_normal((600, 2))
    loadings[:6] *= 0.9 / np.linalg.norm(loadings[:6], axis=1, keepdims=True)
    truth = loadings @ loadings.T
    rows, cols = np.nonzero(np.triu(rng.random(truth.shape) < 0.04, 1))
    values = truth[rows, cols] + 0.002 * rng.standard_normal(len(rows))
    model = fc.complete(fc.Entries(rows, cols, values, truth.shape))
    assert np.linalg.norm(model.loadings[:6], axis=1).mean() == pytest.approx(0.9, abs=0.01)


def test_heywood_case_is_named():
    model = fc.complete([[1, 0.85, 0.75], [0.85, 1, 0.5], [0.75, 0.5, 1]], rank=1)
    assert model.uniqueness.min() > 0
    assert findings(model, Concern.BOUNDARY)[0].variables == (0,)
    assert "Heywood" in model.summary()
    np.linalg.cholesky(model.correlation())


@pytest.mark.parametrize("sign", [1.0, -1.0])
def test_a_peg_holds_and_is_explained(sign):
    model = fc.complete(frame(one_factor((0, 7))), fixed=fc.Entries([2], [3], [sign], (8, 8)))
    matrix = model.correlation()
    assert matrix.loc["c", "d"] == sign
    np.testing.assert_allclose(matrix["c"], sign * matrix["d"], atol=1e-14)
    assert np.linalg.eigvalsh(matrix)[0] > -1e-12
    assert "singular" in model.summary()
    assert "'c', 'd'" in findings(model, Concern.SINGULAR)[0].message


def test_every_entry_fixed(rng):
    matrix = np.corrcoef(rng.standard_normal((7, 30)))
    model = fc.complete(matrix, fixed=np.ones((7, 7), bool))
    np.testing.assert_allclose(model.correlation(), matrix, atol=1e-15)
    np.testing.assert_allclose(model.form.dense(), matrix, atol=1e-7)


@pytest.mark.parametrize(
    "matrix",
    [[[1.0]], [[1, -0.2], [-0.2, 1]], np.eye(3), [[1, 0.5, 0.4], [0.5, 1, -0.3], [0.4, -0.3, 1]]],
)
def test_a_tiny_valid_matrix_is_kept(matrix):
    np.testing.assert_allclose(fc.complete(matrix).correlation(), matrix, atol=1e-5)


def test_one_variable_has_no_pairs_for_a_sparse_residual():
    assert fc.complete([[1.0]], residual="sparse").correlation() == [[1.0]]


def test_many_factors_of_like_strength_are_counted(rng):
    for _ in range(3):
        known = fc.simulate.example1(600, 12, share=0.8, specific_ratio=30, random_state=rng).known
        assert fc.complete(known).rank == 12


def test_a_variable_with_no_known_pair():
    with pytest.warns(fc.UndeterminedWarning, match="Too few correlations are known for 'c'"):
        model = fc.complete(frame(one_factor((2, slice(None)))))
    assert np.abs(model.correlation()["c"].drop("c")).max() < 1e-7


def test_disconnected_groups_are_named_and_left_uncorrelated():
    with pytest.warns(fc.UndeterminedWarning, match="'a', 'b', 'c', 'd'; 'e', 'f', 'g', 'h'"):
        matrix = fc.complete(frame(one_factor((slice(4), slice(4, 8))))).correlation().to_numpy()
    np.testing.assert_allclose(matrix[:4, 4:], 0, atol=1e-12)
    np.testing.assert_allclose(matrix[:4, :4], one_factor()[:4, :4], atol=1e-6)


@pytest.mark.parametrize("n", [8, 300])
def test_blanks_that_the_pattern_leaves_free(n):
    """With pairs known only across two halves, one half can grow as the other shrinks."""
    matrix = np.full((n, n), np.nan)
    matrix[: n // 2, n // 2 :] = 0.4
    with pytest.warns(fc.UndeterminedWarning, match="not identified"):
        fc.complete(matrix)


@pytest.mark.parametrize(("shared", "identified"), [(1, False), (6, True)])
def test_two_blocks_need_enough_shared_variables(shared, identified, recwarn):
    matrix = fc.simulate.example1(60, 3, n_large=0, random_state=2).correlation()
    matrix[:30, 30 + shared :] = matrix[30 + shared :, :30] = np.nan
    assert bool(findings(fc.complete(matrix, rank=3), Concern.UNDETERMINED)) != identified


def containers():
    matrix = one_factor((0, 7))
    rows, cols = np.nonzero(~np.isnan(matrix))
    stored = scipy.sparse.coo_array((matrix[rows, cols], (rows, cols)))
    yield matrix.tolist()
    yield np.ma.array(np.nan_to_num(matrix, nan=9), mask=np.isnan(matrix))
    yield np.tril(matrix)
    yield np.where(np.tri(8, dtype=bool), np.nan, matrix)
    yield np.asfortranarray(matrix, dtype=np.float32)
    yield np.broadcast_to(matrix, (8, 8))
    yield frame(matrix).iloc[::-1]
    yield pl.DataFrame(matrix, schema=NAMES, nan_to_null=True)
    yield pl.from_pandas(frame(matrix).iloc[::-1].reset_index())
    yield stored.tocsr()
    yield scipy.sparse.tril(stored, -1)
    yield fc.Entries(rows, cols, matrix[rows, cols], (8, 8))


@pytest.mark.parametrize("known", list(containers()))
def test_every_container_gives_the_same_matrix(known):
    np.testing.assert_allclose(fc.complete(known).correlation(), one_factor(), atol=1e-6)


def test_labels_are_matched_by_name(rng):
    noise, weights = np.triu(rng.normal(0, 0.05, (8, 8)), 1), rng.uniform(1, 9, (8, 8))
    known, weights = frame(one_factor() + noise + noise.T), frame(weights + weights.T)
    fixed = frame(np.zeros((8, 8), bool))
    fixed.loc["a", "c"] = True
    straight = fc.complete(known, weights=weights, fixed=fixed, rank=2).correlation()
    turned = fc.complete(known, weights=weights.iloc[::-1, ::-1], fixed=fixed.iloc[:, ::-1], rank=2)
    pd.testing.assert_frame_equal(turned.correlation(), straight)
    assert straight.loc["c", "a"] == known.loc["a", "c"]


def test_entries_are_never_made_dense():
    known = fc.simulate.example1(6000, 1, share=0.004, random_state=0).known
    fc.complete(fc.simulate.example1(200, 1, share=0.2, random_state=0).known)
    tracemalloc.start()
    model = fc.complete(known)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.rank == 1
    assert peak < 6000**2


@pytest.mark.parametrize("hidden", [0.0, 0.4])
def test_sparse_residual_finds_industry_blocks(rng, hidden):
    n = 150
    loadings = fc.simulate.factor_loadings(n, 2, n_large=0, specific_ratio=2, random_state=rng)
    spread = np.sqrt(1 - np.sum(loadings**2, axis=1))
    blocks = np.kron(np.eye(n // 5), np.full((5, 5), 0.5)) * np.outer(spread, spread)
    truth = loadings @ loadings.T + blocks
    np.fill_diagonal(truth, 1)
    noise = np.triu(np.where(rng.random((n, n)) < hidden, np.nan, rng.normal(0, 0.01, (n, n))), 1)
    model = fc.complete(truth + noise + noise.T, residual="sparse")
    strict = fc.complete(truth + noise + noise.T, rank=2)

    assert model.rank == 2
    assert np.linalg.eigvalsh(model.residual.toarray())[0] > 0
    errors = [np.linalg.norm(each.correlation() - truth) for each in (model, strict)]
    assert errors[0] < 0.4 * errors[1]


@pytest.mark.filterwarnings("ignore::factorcorr.UndeterminedWarning")
@given(
    st.integers(2, 12),
    st.integers(0, 10**6),
    st.floats(0, 0.6),
    st.sampled_from(["diagonal", "sparse"]),
)
def test_any_entries_give_a_valid_matrix(n, seed, hidden, residual):
    rng = np.random.default_rng(seed)
    known = np.where(rng.random((n, n)) < hidden, np.nan, rng.uniform(-1.05, 1.05, (n, n)))
    known[np.tril_indices(n)], known[0, 1] = np.nan, 0.5
    before = known.copy()
    matrix = fc.complete(known, residual=residual).correlation()
    assert (matrix == matrix.T).all()
    assert (np.diag(matrix) == 1).all()
    np.linalg.cholesky(matrix)
    np.testing.assert_array_equal(known, before)


@given(st.integers(0, 10**6))
def test_order_and_signs_of_variables_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    known = fc.simulate.example1(40, 2, share=0.7, random_state=rng).known
    order, signs = rng.permutation(40), rng.choice([-1, 1], 40)
    values = known.values * signs[known.rows] * signs[known.cols]
    moved = fc.Entries(order[known.rows], order[known.cols], values, known.shape)
    # The default penalty is a random estimate of the noise, so it moves a little.
    for options, tolerance in ({"penalty": 1e-3, "corrections": 1}, 1e-5), ({}, 0.01):
        first, second = (fc.complete(each, **options).correlation() for each in (known, moved))
        back = second[np.ix_(order, order)] * np.outer(signs, signs)
        np.testing.assert_allclose(back, first, atol=tolerance)


def changed(row, col, value, mirror=True):
    matrix = frame(one_factor())
    matrix.loc[row, col] = value
    if mirror:
        matrix.loc[col, row] = value
    return matrix


@pytest.mark.parametrize(
    ("known", "options", "message"),
    [
        (np.zeros((3, 4)), {}, "square, but has 3 rows and 4 columns"),
        (changed("a", "c", 0.9, mirror=False), {}, r"disagree: \('a', 'c'\)"),
        (scipy.sparse.csr_array([[1, 0.5], [0.4, 1]]), {}, r"disagree: \(0, 1\)"),
        (changed("a", "c", 35), {}, r"35 at \('a', 'c'\)"),
        (changed("a", "c", np.inf), {}, r"\('a', 'c'\): infinite"),
        (changed("b", "b", 0.04), {}, r"\('b', 'b'\).*covariance"),
        (frame(one_factor()).rename(index={"a": "z"}), {}, "'z' only in the rows"),
        (frame(one_factor()), {"weights": changed("b", "d", -1)}, r"-1 at \('b', 'd'\)"),
        (
            frame(one_factor()),
            {"weights": frame(1).rename({"a": "z"}).rename(columns={"a": "z"})},
            "'z' only",
        ),
        (one_factor((0, 7)), {"fixed": np.ones((8, 8), bool)}, r"\(0, 7\).*no value"),
        (one_factor(), {"fixed": one_factor()}, "a mask holds 0 or 1"),
        (np.full((3, 3), np.nan), {}, "no correlations"),
        ([[1, "x"], ["x", 1]], {}, "real numbers"),
        (one_factor(), {"rank": 9}, "rank must be an integer from 0 to 8"),
        (one_factor(), {"solver": "spg"}, "needs an integer rank"),
        (one_factor(), {"rank": 1, "penalty": 0.1}, "no penalty"),
        (one_factor(), {"min_uniqueness": 1}, "min_uniqueness"),
    ],
)
def test_bad_input_is_named(known, options, message):
    with pytest.raises(fc.InputError, match=message):
        fc.complete(known, **options)


@pytest.mark.parametrize(
    ("fixed", "options", "message"),
    [
        ([(1, 2, 0.9), (2, 4, 0.9), (1, 4, -0.2), (5, 6, 0.1)], {}, "'b', 'c', 'e' contradict"),
        ([(1, 2, 1), (2, 4, 1), (1, 4, -1)], {}, "'b', 'c', 'e' contradict"),
        ([(1, 2, 1), (1, 4, 0.2), (2, 4, 0.3)], {}, "'b', 'c', 'e' contradict"),
        ([(1, 2, 0.5), (2, 1, 0.6)], {}, r"\('b', 'c'\) is fixed at 0.5 and at 0.6"),
        ([(1, 2, 1.01)], {}, r"\('b', 'c'\) is fixed at 1.01"),
        ([(1, 2, 0.95)], {"min_uniqueness": 0.1}, "'b', 'c' leave a uniqueness below"),
        ([(1, 2, 0.5), (2, 4, 0.5), (1, 4, -0.3)], {"rank": 1}, "No model of rank 1"),
    ],
)
@pytest.mark.filterwarnings("ignore::factorcorr.ConvergenceWarning")
def test_contradictory_fixed_entries_are_named(fixed, options, message):
    with pytest.raises(fc.InfeasibleError, match=message):
        fc.complete(
            frame(one_factor()), fixed=fc.Entries(*zip(*fixed, strict=True), (8, 8)), **options
        )
