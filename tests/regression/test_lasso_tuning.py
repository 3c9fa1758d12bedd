import numpy as np
import pytest

import factorcorr as fc
from factorcorr.regression.inputs import as_sample
from factorcorr.regression.least_squares import refit, significant


def simulate(rng, rows, columns, sizes, shared=0.0, noise=0.5):
    X = rng.normal(size=(rows, columns)) + shared * rng.normal(size=(rows, 1))
    truth = np.zeros(columns)
    truth[: len(sizes)] = sizes * rng.choice([-1, 1], len(sizes))
    return X, X @ truth + noise * rng.normal(size=rows), truth


@pytest.mark.parametrize(
    ("rows", "columns", "sizes", "shared"),
    [
        (600, 2000, np.ones(30), 0),
        (600, 2000, np.geomspace(0.3, 3000, 30), 0),
        (600, 2000, np.ones(30), 2),
        (200, 600, np.ones(28), 0),
        (300, 40, np.ones(25), 1),
    ],
    ids=["plain", "mixed sizes", "correlated", "crowded", "tall"],
)
def test_the_untuned_corrected_lasso_is_near_the_oracle(rng, rows, columns, sizes, shared):
    errors, noises = np.zeros(3), []
    for _ in range(5):
        X, y, truth = simulate(rng, rows, columns, sizes, shared)
        oracle = fc.WeightedLasso(0, weights=np.where(truth, 0, np.inf)).fit(X, y)
        models = oracle, fc.CorrectedLasso().fit(X, y), fc.WeightedLasso().fit(X, y)
        errors += [np.linalg.norm(model.coef_ - truth) for model in models]
        noises.append(models[1].info_.noise)
    assert errors[1] < 1.2 * errors[0]
    assert errors[1] < 0.6 * errors[2]
    assert np.mean(noises) == pytest.approx(0.5, rel=0.07)


@pytest.mark.parametrize("kind", [fc.WeightedLasso, fc.CorrectedLasso, fc.ThresholdedLasso])
def test_pure_noise_selects_next_to_nothing(rng, kind):
    picks = [kind().fit(*simulate(rng, 80, 400, np.ones(0))[:2]).coef_ for _ in range(30)]
    assert np.count_nonzero(picks) <= 10


@pytest.mark.parametrize(
    "kind", [fc.WeightedLasso, fc.AdaptiveLasso, fc.CorrectedLasso, fc.ThresholdedLasso]
)
def test_noiseless_data_are_recovered(rng, kind):
    X, y, truth = simulate(rng, 100, 300, np.arange(1, 7), noise=0)
    np.testing.assert_allclose(kind().fit(X, y).coef_, truth, atol=1e-5)


def test_elimination_matches_refitting_at_every_step(rng):
    X, y, _ = simulate(rng, 50, 25, np.linspace(0.1, 0.6, 12), shared=1)

    def error(columns):
        return np.linalg.lstsq(X[:, columns], y)[1][0]

    kept = list(range(25))
    while True:
        fewer = min(([j for j in kept if j != out] for out in kept), key=error)
        if (50 - len(kept)) * np.log(error(fewer) / error(kept)) > 2 * np.log(25):
            break
        kept = fewer
    sample = as_sample(X, y)
    assert 3 < len(kept) < 20
    assert sorted(significant(sample, refit(sample, np.arange(25)), 25).columns) == kept
