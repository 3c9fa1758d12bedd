"""complete's solvers against CVXPY, each other and known answers."""

import cvxpy as cp
import numpy as np
import pytest

import factorcorr as fc
from factorcorr.core.correction import correction

N, FLOOR = 14, 0.05


@pytest.fixture
def known(rng):
    """Noisy pairs whose best fit presses on the diagonal bound."""
    loadings = fc.simulate.factor_loadings(N, 2, specific_ratio=0.05, random_state=rng)
    noise = np.triu(0.05 * rng.standard_normal((N, N)), 1)
    blank = np.triu(rng.random((N, N)) < 0.25, 1)
    blank[0, 1] = blank[2, 5] = False
    matrix = np.where(blank | blank.T, np.nan, loadings @ loadings.T + noise + noise.T)
    np.fill_diagonal(matrix, 1)
    return matrix


def reference(known, penalty, *, weights=None, fixed=(), f=0.0):
    usable = np.triu(~np.isnan(known), 1)
    for i, j, _ in fixed:
        usable[i, j] = False
    rows, cols = np.nonzero(usable)
    w = np.ones(len(rows)) if weights is None else weights[rows, cols]
    low_rank = cp.Variable((N, N), PSD=True)
    loss = w @ cp.square(known[rows, cols] - low_rank[rows, cols]) / w.sum()
    problem = cp.Problem(
        cp.Minimize(loss + penalty * cp.trace((np.eye(N) - f) @ low_rank)),
        [cp.diag(low_rank) <= 1 - FLOOR, *(low_rank[i, j] == value for i, j, value in fixed)],
    )
    problem.solve(cp.SCS, eps=1e-9)
    return low_rank.value, problem.value


def common(model):
    return model.loadings @ model.loadings.T


@pytest.mark.parametrize("solver", ["factored", "admm"])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("fixed", [[], [(0, 1, 0.3), (2, 5, -0.4)]])
def test_npls_agrees_with_cvxpy(known, rng, solver, weighted, fixed):
    weights = rng.uniform(0.2, 5, (N, N))
    weights = weights + weights.T if weighted else None
    expected, objective = reference(known, 1e-3, weights=weights, fixed=fixed)
    assert np.diag(expected).max() > 1 - FLOOR - 1e-7

    model = fc.complete(
        known,
        weights=weights,
        fixed=fc.Entries(*zip(*fixed, strict=True), (N, N)) if fixed else None,
        penalty=1e-3,
        corrections=0,
        min_uniqueness=FLOOR,
        solver=solver,
        tol=1e-8,
    )
    assert model.info.converged
    assert model.info.objective == pytest.approx(objective, rel=1e-6)
    np.testing.assert_allclose(common(model), expected, atol=2e-5)
    assert all(model.correlation()[i, j] == value for i, j, value in fixed)


@pytest.mark.parametrize("solver", ["factored", "admm"])
def test_corrections_agree_with_cvxpy(known, solver):
    f = 0.0
    for _ in range(3):
        expected, objective = reference(known, 2e-3, f=f)
        values, vectors = np.linalg.eigh(expected)
        f = vectors * correction(values.clip(0)) @ vectors.T
    model = fc.complete(
        known, penalty=2e-3, corrections=2, min_uniqueness=FLOOR, solver=solver, tol=1e-8
    )
    assert model.info.objective == pytest.approx(objective, rel=1e-5)
    np.testing.assert_allclose(common(model), expected, atol=2e-5)


def test_repeats_count_as_weights(known, rng):
    rows, cols = np.nonzero(np.triu(~np.isnan(known), 1))
    counts = rng.integers(1, 4, len(rows))
    rows, cols = np.repeat(rows, counts), np.repeat(cols, counts)
    values = known[rows, cols] + 0.02 * rng.standard_normal(len(rows))
    flip = rng.random(len(rows)) < 0.5
    samples = fc.Entries(np.where(flip, cols, rows), np.where(flip, rows, cols), values, (N, N))
    model = fc.complete(samples, penalty=1e-3, corrections=0, min_uniqueness=FLOOR)

    means, weights = np.full((N, N), np.nan), np.zeros((N, N))
    np.add.at(weights, (rows, cols), 1)
    means[rows, cols] = 0
    np.add.at(means, (rows, cols), values / weights[rows, cols])
    np.testing.assert_allclose(common(model), reference(means, 1e-3, weights=weights)[0], atol=1e-4)
    loss = np.mean((values - common(model)[rows, cols]) ** 2)
    assert model.info.objective == pytest.approx(loss + 1e-3 * np.trace(common(model)), rel=1e-5)


def test_both_solvers_agree_at_a_given_rank(known):
    factored, spg = (fc.complete(known, rank=2, solver=name) for name in ("factored", "spg"))
    assert factored.rank == spg.rank == 2
    np.testing.assert_allclose(factored.correlation(), spg.correlation(), atol=1e-5)
    misses = (known - spg.correlation())[np.triu_indices(N, 1)]
    assert spg.info.objective == pytest.approx(np.nanmean(misses**2))


@pytest.mark.parametrize("share", [0.1, 0.9])
def test_default_matches_a_fit_told_the_rank(share):
    sample = fc.simulate.example1(400, 3, share=share, specific_ratio=10, random_state=1)
    default, told = fc.complete(sample.known), fc.complete(sample.known, rank=3)
    errors = [np.linalg.norm(common(model) - sample.low_rank()) for model in (default, told)]
    assert default.rank == 3
    assert default.info.optimality <= 1e-6
    assert errors[0] < 1.05 * errors[1]
    true_noise = 0.1 * np.sqrt(np.mean(sample.known.values**2))
    assert default.info.noise == pytest.approx(true_noise, rel=0.1)


@pytest.mark.parametrize(
    ("n", "rows", "rank"), [(40, 200, 0), (150, 60, 0), (30, 500, 2), (120, 90, 3)]
)
@pytest.mark.parametrize("told", [False, True])
def test_rank_of_a_sample_correlation(n, rows, rank, told):
    data = fc.simulate.example2(n, rank, n_rows=rows, n_large=0, random_state=n).data
    assert fc.complete(np.corrcoef(data.T), n_samples=rows if told else None).rank == rank


def test_blanks_that_fall_on_a_few_variables_hide_no_factor(rng):
    data = fc.simulate.example2(400, 3, n_rows=400, random_state=rng).data
    scarcity = rng.standard_normal(400)
    blank = np.add.outer(scarcity, scarcity) > 1.2
    assert fc.complete(np.where(blank, np.nan, np.corrcoef(data.T))).rank == 3


def test_threads_do_not_change_the_answer():
    known = fc.simulate.example1(1500, 2, share=0.2, random_state=0).known
    one, two = (fc.complete(known, n_jobs=jobs).loadings for jobs in (1, 2))
    np.testing.assert_array_equal(one, two)


@pytest.mark.parametrize("options", [{}, {"solver": "admm"}, {"rank": 2}])
def test_an_early_stop_warns_once_and_is_valid(known, options):
    fixed = fc.Entries([0], [1], [0.3], (N, N))
    with pytest.warns(fc.ConvergenceWarning) as caught:
        model = fc.complete(known, fixed=fixed, max_iter=2, **options)
    assert len(caught) == 1
    assert not model.info.converged
    assert common(model)[0, 1] == pytest.approx(0.3, abs=1e-7)
    np.linalg.cholesky(model.correlation())


def test_many_strong_factors_are_not_taken_for_a_short_sample(rng):
    loadings = rng.standard_normal((300, 30))
    loadings *= 0.97 / np.linalg.norm(loadings, axis=1, keepdims=True)
    noise = np.triu(
        np.where(rng.random((300, 300)) < 0.6, rng.normal(0, 0.01, (300, 300)), np.nan), 1
    )
    known = loadings @ loadings.T + noise + noise.T
    np.fill_diagonal(known, 1)
    assert fc.complete(known).rank == 30


@pytest.mark.parametrize("seed", range(3))
def test_a_band_is_completed_without_mirrored_stretches(seed):
    sample = fc.simulate.example1(240, 3, n_large=0, share=1, noise=0.05, random_state=seed)
    known = sample.known
    band = known.cols - known.rows < 30
    model = fc.complete(known, weights=band)
    assert np.linalg.norm(common(model) - sample.low_rank()) < 0.1 * np.linalg.norm(
        sample.low_rank()
    )
