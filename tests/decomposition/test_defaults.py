"""decompose with nothing but the data."""

import math

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import factorcorr as fc
from factorcorr.core.threads import serial_map
from factorcorr.simulate import low_rank_plus_sparse
from factorcorr.solvers.recovery import Recovery


def error(result, truth):
    return np.sqrt(np.mean((np.asarray(result.low_rank()) - truth) ** 2))


@pytest.mark.parametrize("exact", [False, True])
def test_spikes_and_a_missing_block(rng, exact):
    truth = rng.standard_normal((80, 2)) @ rng.standard_normal((2, 40))
    spikes = rng.random(truth.shape) < 0.03
    matrix = truth + 15 * spikes
    matrix[:20, :8], spikes[:20, :8] = np.nan, False
    result = fc.decompose(matrix, exact=exact)
    assert result.rank == 2
    assert error(result, truth) < 1e-5
    np.testing.assert_array_equal(result.sparse.toarray() != 0, spikes)
    np.testing.assert_allclose(result.outliers()["size"], 15, atol=1e-4)


@pytest.mark.parametrize(
    ("shape", "share", "outliers", "size"),
    [((200, 200), 1, 0, 10), ((200, 200), 0.3, 0.1, 1e6), ((600, 120), 0.6, 0.2, 10)],
)
def test_noisy_error_is_near_the_limit(shape, share, outliers, size):
    sample = low_rank_plus_sparse(
        shape, 3, share=share, outliers=outliers, outlier_size=size, noise=0.1, random_state=3
    )
    result = fc.decompose(sample.known)
    freedom = 3 * (sum(shape) - 3)
    limit = 0.1 * math.sqrt(freedom / (len(sample.known) - sample.sparse.nnz - freedom))
    assert result.rank == 3
    assert error(result, sample.low_rank()) < 1.1 * limit
    assert result.info.noise == pytest.approx(0.1, rel=0.1)
    assert result.sparse.nnz == pytest.approx(sample.sparse.nnz, rel=0.05, abs=1)


@pytest.mark.parametrize("offset", [3, 1000])
def test_row_and_column_offsets(rng, offset):
    sample = low_rank_plus_sparse((150, 100), 2, share=0.5, noise=0.05, random_state=rng)
    offsets = offset + rng.standard_normal((150, 1)) + rng.standard_normal(100)
    assert error(fc.decompose(sample.matrix() + offsets), sample.low_rank() + offsets) < 0.025


@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.parametrize("scale", [1e-200, 1e150])
def test_any_overall_scale(exact, scale):
    sample = low_rank_plus_sparse((60, 50), 2, random_state=0)
    result = fc.decompose(sample.matrix() * scale, exact=exact)
    np.testing.assert_allclose(result.low_rank() / scale, sample.low_rank(), atol=1e-4)


def test_pure_noise_has_no_structure(rng):
    result = fc.decompose(rng.standard_normal((120, 70)))
    assert (result.rank, result.sparse.nnz) == (0, 0)


def test_a_moving_object_stays_out_of_the_background(rng):
    scene = rng.uniform(50, 200, (30, 40))
    video = scene + rng.normal(0, 2, (80, 30, 40))
    for frame in range(80):
        video[frame, 10:18, frame % 34 : frame % 34 + 6] = 255
    result = fc.decompose(video.reshape(80, -1))
    assert result.rank == 1
    assert np.abs(result.low_rank() - scene.ravel()).max() < 3


@pytest.mark.parametrize("share", [0.25, 0.8])
def test_exact_recovery_from_fixed_and_sampled_entries(rng, share):
    sample = low_rank_plus_sparse((260, 220), 3, share=share, random_state=rng)
    known = sample.known
    fixed = (sample.sparse[known.rows, known.cols] != 0) | (rng.random(len(known)) < 0.3)
    result = fc.decompose(known, fixed=fixed, exact=True)
    assert result.info.optimality <= 1e-6
    assert error(result, sample.low_rank()) < 1e-5
    assert abs(result.sparse - sample.sparse).max() < 1e-4


def test_exact_factor_covariance_from_its_diagonal_and_samples(rng):
    sample = fc.simulate.example1(90, 2, n_large=0, share=0.6, noise=0, random_state=rng)
    diagonal = fc.Entries(np.arange(90), np.arange(90), np.ones(90), (90, 90))
    result = fc.decompose(sample.known, fixed=diagonal, exact=True, psd=True)
    assert error(result, sample.low_rank()) < 1e-6
    assert result.sparse.nnz == 90


def test_sample_covariance_has_the_rank_of_its_factors():
    data = fc.simulate.example2(120, 3, n_rows=300, n_large=0, random_state=0).data
    assert fc.decompose(np.cov(data.T), psd=True).rank == 3


def test_duality_gap_rejects_a_guess_that_is_not_optimal(rng):
    matrix = low_rank_plus_sparse((300, 300), 2, random_state=rng).matrix()
    recovery = Recovery(matrix, np.ones(matrix.shape, np.int8), serial_map, rng)
    guess = recovery.guess(1e-6, 99, lambda error: None)
    assert recovery.gap(guess, 0.06, 1e-6) < 1e-6
    # At these values of rho the optimum moves outliers into L, or L into the outliers.
    assert recovery.gap(guess, 0.9, 1e-6) > 1e-3
    assert recovery.gap(guess, 0.005, 1e-6) > 1e-3


def test_exact_admits_when_it_finds_no_structure(rng):
    assert "reveal no structure" in fc.decompose(rng.normal(size=(12, 10)), exact=True).summary()


def test_a_given_rank_without_outliers_is_the_truncated_svd(rng):
    matrix = rng.standard_normal((30, 20))
    u, values, vt = np.linalg.svd(matrix)
    result = fc.decompose(matrix, rank=3, sparse_penalty=math.inf)
    np.testing.assert_allclose(result.low_rank(), u[:, :3] * values[:3] @ vt[:3], atol=1e-5)


def test_fixed_entries_hold_under_the_defaults(rng):
    sample = low_rank_plus_sparse((60, 50), 2, noise=0.1, random_state=rng)
    matrix = sample.matrix()
    fixed = rng.random(matrix.shape) < 0.02
    result = fc.decompose(matrix, fixed=fixed)
    np.testing.assert_allclose((result.low_rank() + result.sparse)[fixed], matrix[fixed], atol=1e-6)
    assert error(result, sample.low_rank()) < 0.1


def test_labels_and_containers():
    matrix = low_rank_plus_sparse((30, 20), 1, outliers=0, random_state=0).matrix()
    matrix[4, 5] += 9
    columns = [f"c{j}" for j in range(20)]
    frame = pd.DataFrame(matrix, range(100, 130), columns)
    result = fc.decompose(frame)
    assert result.outliers().loc[0, ["row", "column"]].tolist() == [104, "c5"]
    assert "+9 at (104, 'c5')" in result.summary()
    assert result.predict(104, "c5") == pytest.approx(result.low_rank().loc[104, "c5"])
    assert list(result.right.index) == columns
    for other in pl.DataFrame(matrix, columns), scipy.sparse.csc_array(matrix), matrix.tolist():
        np.testing.assert_allclose(fc.decompose(other).low_rank(), result.low_rank(), atol=1e-9)
    with pytest.raises(fc.InputError, match="rows holds 4,"):
        result.predict(4, "c5")


@pytest.mark.parametrize("exact", [False, True])
def test_an_empty_row_and_column_are_named(exact):
    sample = low_rank_plus_sparse((40, 30), 2, random_state=1)
    matrix = sample.matrix()
    matrix[7], matrix[:, 3] = np.nan, np.nan
    with pytest.warns(fc.UndeterminedWarning, match=r"1 row: 7\..*1 column: 3\."):
        result = fc.decompose(matrix, exact=exact)
    known = ~np.isnan(matrix)
    np.testing.assert_allclose(result.low_rank()[known], sample.low_rank()[known], atol=1e-4)


def test_disconnected_blocks_are_named():
    matrix = low_rank_plus_sparse((50, 30), 1, outliers=0, random_state=1).matrix()
    matrix[:30, 20:] = matrix[30:, :20] = np.nan
    with pytest.warns(fc.UndeterminedWarning, match="connects 10 columns to the rest: 20, 21"):
        fc.decompose(matrix)


@pytest.mark.parametrize("exact", [False, True])
def test_all_zeros(exact):
    result = fc.decompose(np.zeros((6, 4), int), exact=exact)
    assert (result.rank, result.sparse.nnz, result.info.converged) == (0, 0, True)
    assert not result.low_rank().any()


@pytest.mark.filterwarnings("ignore::factorcorr.UndeterminedWarning")
@given(st.integers(1, 12), st.integers(1, 12), st.integers(0, 10**6))
def test_any_small_matrix_gives_an_svd_and_a_sparse_part(height, width, seed):
    rng = np.random.default_rng(seed)
    matrix = np.where(rng.random((height, width)) < 0.2, np.nan, rng.standard_t(2, (height, width)))
    matrix[0, 0] = 1
    result = fc.decompose(matrix)
    for vectors in result.left, result.right:
        np.testing.assert_allclose(vectors.T @ vectors, np.eye(result.rank), atol=1e-8)
    assert (np.diff(result.singular_values) <= 0).all()
    assert not result.sparse.toarray()[np.isnan(matrix)].any()


ONES = np.ones((3, 3))


@pytest.mark.parametrize(
    ("matrix", "options", "kind", "message"),
    [
        (ONES * np.nan, {}, fc.InputError, "no known entries"),
        (ONES * np.nan, {"exact": True}, fc.InputError, "no known entries"),
        (ONES * np.inf, {}, fc.InputError, r"\(0, 0\): infinite"),
        (np.diag([1, 1, 1e300]) + 1, {}, fc.InputError, "code for a missing value"),
        (ONES, {"rank": 4}, fc.InputError, "from 0 to 3"),
        (ONES, {"exact": True, "penalty": 1}, fc.InputError, "takes no weights, penalty"),
        (ONES[:2], {"psd": True}, fc.InputError, "must be square"),
        (
            9 * ONES,
            {"fixed": np.eye(3), "low_rank_bound": 1, "sparse_bound": 2},
            fc.InfeasibleError,
            r"\(0, 0\) must hold 9",
        ),
        (-ONES, {"exact": True, "psd": True}, fc.InfeasibleError, "negative diagonal"),
        (2 - np.eye(3), {"exact": True, "psd": True}, fc.InfeasibleError, "No decomposition"),
        (
            fc.Entries([0, 0], [1, 1], [1, 2], (2, 2)),
            {"exact": True},
            fc.InfeasibleError,
            "at 1 and at 2",
        ),
    ],
)
def test_bad_input_is_named(matrix, options, kind, message):
    with pytest.raises(kind, match=message):
        fc.decompose(matrix, **options)


@pytest.mark.parametrize("noise", [0, 0.05])
def test_blocks_in_a_mostly_zero_matrix_are_low_rank(rng, noise):
    truth = np.kron(np.eye(5), np.ones((30, 20)))
    result = fc.decompose(truth + noise * rng.standard_normal(truth.shape))
    assert (result.rank, result.sparse.nnz) == (5, 0)


def test_columns_in_different_units(rng):
    sample = low_rank_plus_sparse((200, 60), 2, noise=0.1, random_state=rng)
    units = 10 ** rng.uniform(-2, 3, 60)
    result = fc.decompose(sample.matrix() * units)
    assert result.rank == 2
    assert np.sqrt(np.mean((result.low_rank() / units - sample.low_rank()) ** 2)) < 0.025
    assert "own noise level" in result.summary()


@pytest.mark.parametrize(("shape", "rank"), [((1, 1), 1), ((1, 5), 1), ((3, 3), 2), ((6, 6), 2)])
def test_tiny_exact_matrices(rng, shape, rank):
    truth = rng.standard_normal((shape[0], rank)) @ rng.standard_normal((rank, shape[1]))
    assert error(fc.decompose(truth), truth) < 1e-5
