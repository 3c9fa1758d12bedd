import math

import numpy as np
import pytest
import scipy.sparse
import scipy.stats

import factorcorr as fc
from factorcorr import theory
from factorcorr.core.correction import phi


def slope(sizes, errors):
    return np.polyfit(np.log(sizes), np.log(errors), 1)[0]


def test_proposition_3_3_by_hand():
    bound = theory.lasso_bound(400, 100, 4, 0.5, 0.25, kappa=3, c=1)
    root = math.sqrt(4 * math.log(100) / 400)
    assert bound.penalty == pytest.approx(3 * 0.5 * 2 * root / 2)
    assert bound.error == pytest.approx(2**0.5 * 4 * (2 * 2**0.5 * 0.5 / 0.25) * root)
    assert bound.probability == pytest.approx(0.98)
    best = theory.lasso_bound(400, 100, 4, 0.5, 0.25, kappa=3, c=1, ratio=0)
    assert best.error / bound.error == pytest.approx(1 / 4)  # The comparison of §3.5.
    assert best.error / best.oracle_error == pytest.approx(math.sqrt(math.log(1e4) / math.log(400)))


def test_random_designs_by_hand():
    plain = theory.lasso_bound(10**7, 100, 2, 1, 1)
    gaussian = theory.lasso_bound(10**7, 100, 2, 1, 1, design="gaussian")
    assert gaussian.error == pytest.approx(64 * 5**0.5 * plain.error)
    assert gaussian.sample_size == pytest.approx(288**2 * 2 * math.log(100))
    assert gaussian.applies
    general = theory.lasso_bound(10**6, 100, 2, 1, 1, design="subgaussian", beta=1)
    assert general.penalty == pytest.approx(2 * math.sqrt(20 * math.log(100) / 1e6))
    assert general.error == pytest.approx(4 * 50**0.5 * plain.error)
    assert general.sample_size == pytest.approx(8000 * 100 * math.log(360))
    assert not general.applies


@pytest.mark.parametrize("design", ["deterministic", "gaussian", "subgaussian"])
def test_all_four_estimators_obey_their_bounds_and_rate(rng, design):
    truth, sizes, errors = np.r_[[2, -2, 3] * 4, np.zeros(28)], [400, 1600, 6400], []
    for rows in sizes:
        trials = []
        for _ in range(12):
            X = rng.normal(size=(rows, 40))
            X = X if design == "gaussian" else np.sign(X)
            least = np.linalg.eigvalsh(X.T @ X / rows)[0] if design == "deterministic" else 1
            y, facts = X @ truth + 0.3 * rng.normal(size=rows), (rows, 40, 12, 0.3, least)
            bound = theory.lasso_bound(*facts, design=design)
            options = {"alpha": bound.penalty, "fit_intercept": False}
            plain, oracle = fc.WeightedLasso(**options), fc.ThresholdedLasso(**options, threshold=1)
            weighted = fc.WeightedLasso(**options, weights=np.where(truth, 0.25, 1))
            corrected = fc.CorrectedLasso(**options, corrections=1, epsilon=0.05)
            models = plain, weighted, corrected, oracle
            trials.append([np.linalg.norm(model.fit(X, y).coef_ - truth) for model in models])
            ratios = (
                1,
                theory.penalty_ratio(truth, weights=weighted.weights_),
                theory.penalty_ratio(truth, correction=corrected.correction_),
            )
            assert ratios[2] < ratios[1] == 0.25
            limits = [theory.lasso_bound(*facts, design=design, ratio=r).error for r in ratios]
            assert np.less(trials[-1], [*limits, bound.oracle_error]).all()
        errors.append(np.mean(trials, axis=0))
    np.testing.assert_allclose(slope(sizes, errors), -0.5, atol=0.15)


def test_the_penalty_covers_the_noise_as_often_as_promised(rng):
    X = rng.choice([-1.0, 1.0], (100, 50))
    pulls = np.abs(X.T @ rng.normal(size=(100, 4000))).max(axis=0) / 100
    misses = np.mean(1.5 * pulls > theory.lasso_penalty(100, 50, 1, kappa=1.5, c=0.5))
    assert 0 < misses <= 2 * 50**-0.5


def test_penalty_ratio():
    assert theory.penalty_ratio([1, -1, 0], correction=[0.9, -0.8, 0.5]) == pytest.approx(0.4)
    assert theory.penalty_ratio([1, 0], weights=[1, math.inf]) == 0
    assert theory.penalty_ratio([1, 0], weights=[math.inf, math.inf]) == math.inf


def test_bernstein_bounds_the_binomial_tail_and_inverts():
    for chance in 0.5, 1e-3, 1e-12:
        deviation = theory.bernstein_deviation(chance, 1000 * 0.09, 0.9)
        assert theory.bernstein_tail(deviation, 90, 0.9) == pytest.approx(chance)
        law = scipy.stats.binom(1000, 0.1)
        assert chance / 200 < law.sf(100 + deviation) + law.cdf(100 - deviation) <= chance
    assert theory.bernstein_tail(30, 10, 1, shape=(3, 4)) == pytest.approx(7 * math.exp(-22.5))


def test_bernstein_bounds_a_sum_of_matrices(rng):
    cells, signs = rng.integers(30, size=(500, 200)), rng.choice([-1.0, 1.0], (500, 200))
    sums = [np.bincount(at, sign, 30).reshape(5, 6) for at, sign in zip(cells, signs, strict=True)]
    limit = theory.bernstein_deviation(0.1, 200 / 5, 1, shape=(5, 6))
    assert limit / 2 < np.quantile(np.linalg.norm(sums, 2, axis=(1, 2)), 0.9) < limit


def test_the_subgaussian_tail_bounds_the_normal():
    for t in 3, 6, 12:
        assert 1 < theory.subgaussian_tail(t, 2) / (2 * scipy.stats.norm.sf(t / 2)) < 20


def test_correction_errors_are_those_of_5_8(rng):
    truth = rng.normal(size=(20, 2)) @ rng.normal(size=(2, 15))
    initial = truth + 0.1 * rng.normal(size=truth.shape)
    (U, _, Vt), (P, values, Qt) = (np.linalg.svd(M, full_matrices=False) for M in (truth, initial))
    expected = np.linalg.norm(U[:, :2] @ Vt[:2] - P * phi(values / values[0]) @ Qt) / 2**0.5
    assert theory.rank_correction_error(truth, initial) == pytest.approx(expected)
    assert theory.rank_correction_error(truth, 0 * truth) == pytest.approx(1)
    sparse = scipy.sparse.csr_array([[4.0, 0], [0, -1]])
    assert theory.sparsity_correction_error(sparse, np.zeros((2, 2))) == pytest.approx(1)
    error = theory.sparsity_correction_error(sparse, [[4, 0.2], [0, -4]])
    assert error == pytest.approx(1.0025 / 2 / 2**0.5)


def test_theorem_5_7_by_hand():
    options = {"a_l": 0, "a_s": 0, "kappa_l": 2, "kappa_s": 3, "unevenness": (2, 5), "bound": 3}
    rate = theory.decomposition_rate((100, 200), 2, 50, 4000, 0.5, **options)
    low, sparse = 2 * 5 * 400 * math.log(300) / 4000, 50 * 20_000 * (math.log(40_000) / 4000) ** 2
    main = (low + sparse) / 4 + 9 * (4 * (low + sparse / 4) + 2.25 * (low / 9 + sparse))
    assert rate.mean_squared_error == pytest.approx(4 * main)
    assert rate.penalty == pytest.approx(math.sqrt(1000 * math.log(300) / 8e7))
    assert rate.sparse_penalty == pytest.approx(1.5 * math.log(40_000) / 4000)


# The theorem's term for outliers is not tight, so with them errors may fall faster than it.
@pytest.mark.parametrize(("outliers", "steepest"), [(0, 1.2), (0.002, math.inf)])
def test_decomposition_errors_fall_at_the_rate_of_theorem_5_7(outliers, steepest):
    measured, rates = [], []
    for n, rank, share in (120, 4, 0.5), (120, 2, 0.5), (120, 2, 1.0), (360, 2, 0.8):
        options = {"share": share, "outliers": outliers, "noise": 0.1, "random_state": 1}
        problem = fc.simulate.low_rank_plus_sparse((n, n), rank, **options)
        result = fc.decompose(problem.known)
        errors = result.low_rank() - problem.low_rank(), (result.sparse - problem.sparse).toarray()
        measured.append(np.square(errors).sum() / n**2)
        facts = (n, n), rank, problem.sparse.nnz, len(problem.known), 0.1
        rates.append(theory.decomposition_rate(*facts).mean_squared_error)
    assert 0.8 < slope(rates, measured) < steepest


def test_completion_errors_fall_at_the_rate_of_theorem_6_1():
    measured, rates = [], []
    for n, rank, share in (150, 2, 0.2), (150, 2, 0.8), (150, 4, 0.4), (450, 2, 0.6):
        problem = fc.simulate.example1(n, rank, share=share, noise=0, random_state=1)
        known = problem.known
        noisy = known.values + np.random.default_rng(2).normal(0, 0.03, len(known))
        loadings = fc.complete(fc.Entries(known.rows, known.cols, noisy, known.shape)).loadings
        measured.append(np.mean((loadings @ loadings.T - problem.low_rank()) ** 2))
        rates.append(theory.correlation_rate(n, rank, len(known), 0.03).mean_squared_error)
    assert slope(rates, measured) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: theory.lasso_bound(10, 10, 2, 1, 1, ratio=1.5), "ratio"),
        (lambda: theory.lasso_bound(10, 10, 2, 1, 1, kappa=1), "kappa"),
        (lambda: theory.lasso_bound(10, 10, 11, 1, 1), "n_nonzero"),
        (lambda: theory.penalty_ratio([1, 0]), "either"),
        (lambda: theory.penalty_ratio([1, 0], correction=[2, 0]), "correction"),
        (lambda: theory.recovery_guarantee((3, 4), 1, psd=True), "square"),
        (lambda: theory.correlation_rate(10, 1, 20, 1, unevenness=2), "pair"),
        (lambda: theory.rank_correction_error(np.eye(2), np.eye(3)), "shape"),
        (lambda: theory.bernstein_deviation(0, 1, 1), "probability"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(fc.InputError, match=message):
        call()
