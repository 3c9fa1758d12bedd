"""The lasso family beside celer, glmnet and scikit-learn. Errors are duality gaps over ‖y‖²/m."""

import warnings

import celer
import numpy as np
import pandas as pd
import scipy.sparse
import sklearn.linear_model
from harness import check, compare, main, run_r, timed

import factorcorr as fc

GAP = 1e-6
GLMNET = """
suppressMessages(library(glmnet))
run <- function(thresh) {
  glmnet.control(fdev = 0, devmax = 1)
  suppressWarnings(glmnet(X, y, lambda = c(alphas), intercept = FALSE, standardize = FALSE,
                          thresh = thresh))
}
invisible(run(1e-2))
for (thresh in c(1e-7, 1e-9, 1e-11, 1e-13)) {
  seconds <- sum(system.time(fit <- run(thresh))[1:2])
  results <- c(if (exists("results")) results, seconds, as.matrix(fit$beta))
}
give(results)
"""


def simulate(rng, rows=1000, columns=10_000, nonzero=50, correlation=0.0):
    """Return a design in the Fortran order that the peers like best, a response and the truth."""
    X = rng.normal(size=(columns, rows))
    for j in range(1, columns if correlation else 0):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    truth = np.zeros(columns)
    support = rng.choice(columns, nonzero, replace=False)
    truth[support] = rng.choice([-1, 1], nonzero) * rng.uniform(0.5, 1.5, nonzero)
    return X.T, truth @ X + rng.normal(size=rows), truth


def grid(X, y, depth=0.01):
    return np.abs(X.T @ y).max() / len(y) * np.geomspace(1, depth, 50)


def gap(X, y, alphas, coefs):
    """Return the largest duality gap along a path, on the scale of the peers' tolerance."""
    residuals, rows = y[:, None] - X @ coefs, len(y)
    primal = (residuals**2).sum(axis=0) / 2 + rows * alphas * np.abs(coefs).sum(axis=0)
    duals = residuals / np.maximum(1, np.abs(X.T @ residuals).max(axis=0) / (rows * alphas))
    return max((primal - y @ duals + (duals**2).sum(axis=0) / 2).max() / (y @ y), 0.0)


def measured(X, y, alphas, solve, repeats=3):
    with warnings.catch_warnings(action="ignore", category=sklearn.exceptions.ConvergenceWarning):
        seconds, coefs = timed(solve, repeats)
    return seconds, gap(X, y, alphas, np.reshape(coefs, (X.shape[1], -1)))


def race_path(job, X, y, alphas, target=2, peers=("celer", "scikit-learn"), repeats=1):
    ours = measured(X, y, alphas, lambda: fc.lasso_path(X, y, alphas), 3)
    solvers = {
        "celer": lambda: celer.celer_path(X, y, "lasso", alphas=alphas, tol=GAP)[1],
        "scikit-learn": lambda: sklearn.linear_model.lasso_path(
            X, y, alphas=alphas, tol=GAP, max_iter=10_000
        )[1],
    }
    theirs, peer = min((measured(X, y, alphas, solvers[peer], repeats), peer) for peer in peers)
    compare(job, *ours, peer, *theirs, target)
    return ours


def path(rng, data):
    X, y, _ = simulate(rng)
    alphas, job = grid(X, y), "50-point path, 1000 × 10,000"
    ours = race_path(job, X, y, alphas, 3, ["celer"], 2)
    race_path("the same in C order", np.ascontiguousarray(X), y, alphas, 3, ["celer"])
    race_path("the same down to alpha_max / 1000", X, y, grid(X, y, 1e-3), 3, ["celer"])
    if (results := run_r(GLMNET, X=X, y=y, alphas=alphas)) is not None:
        runs = results.reshape(4, -1)
        runs = [(run[0], gap(X, y, alphas, run[1:].reshape(50, -1).T)) for run in runs]
        compare(job, *ours, "glmnet at its default", *runs[0], 1)
        compare(job, *ours, "glmnet", *next((run for run in runs if run[1] <= GAP), runs[-1]), 1)
    X, y, _ = simulate(rng, correlation=0.9)
    race_path("the same with correlation 0.9", X, y, grid(X, y), 3, ["celer"])


def single_fit(rng, data):
    X, y, _ = simulate(rng)
    for share in 0.1, 0.01:
        alpha = grid(X, y, share)[-1]
        models = (
            fc.WeightedLasso(alpha, fit_intercept=False),
            celer.Lasso(alpha, fit_intercept=False, tol=GAP),
        )
        ours, theirs = (measured(X, y, alpha, lambda m=m: m.fit(X, y).coef_) for m in models)
        compare(f"one fit at {share} × alpha_max", *ours, "celer", *theirs, 1)


def accuracy(rng, data):
    for job, correlation, spread in ("plain", 0, 0), ("correlated", 0.8, 0), ("unscaled", 0.5, 3):
        errors, seconds = np.zeros(3), []
        for _ in range(5):
            X, y, truth = simulate(rng, correlation=correlation)
            units, support = 10.0 ** rng.uniform(-spread, spread, len(truth)), truth != 0
            errors[0] += np.linalg.norm(np.linalg.lstsq(X[:, support], y)[0] - truth[support])
            X *= units
            for place, model in enumerate([fc.WeightedLasso(), fc.CorrectedLasso()], 1):
                time, _ = timed(lambda m=model, X=X, y=y: m.fit(X, y), 1)
                errors[place] += np.linalg.norm(model.coef_ * units - truth)
            seconds.append(time)
        lasso, corrected = errors[1:] / errors[0]
        figure = f"{corrected:.2f} (lasso {lasso:.2f}), {np.median(seconds):.2g} s; target 1.2"
        check(f"untuned corrected lasso's error over the oracle's, {job}", figure, corrected <= 1.2)


def other_shapes(rng, data):
    for shape in (10, 10), (100, 100), (100, 1000), (5000, 1000), (100_000, 100):
        X, y, _ = simulate(rng, *shape, nonzero=min(shape) // 10, correlation=0.5)
        job = f"path, {shape[0]:,} × {shape[1]:,}"
        race_path(job, X, y, grid(X, y), repeats=5 if shape[0] <= 100 else 1)
    X = scipy.sparse.csc_matrix(scipy.sparse.random_array((5000, 100_000), density=0.002, rng=rng))
    y = X[:, :50] @ rng.normal(size=50) + 0.05 * rng.normal(size=5000)
    race_path("path, sparse 5,000 × 100,000", X, y, grid(X, y))


def real_data(rng, data):
    if data is None:
        return
    prices = pd.read_csv(data / "stocks" / "sp500_huge_daily_prices.csv.gz", index_col=0)
    macro = pd.read_csv(data / "macro" / "fredmd_stationary.csv.gz", index_col=0)
    for job, table in ("stock returns", np.log(prices).diff()[1:]), ("FRED-MD", macro.dropna()):
        values = ((table - table.mean()) / table.std()).to_numpy()
        column = rng.integers(values.shape[1])
        X, y = np.asfortranarray(np.delete(values, column, axis=1)), values[:, column].copy()
        race_path(f"path, one column of {job} on the rest", X, y, grid(X, y), repeats=2)


if __name__ == "__main__":
    main(path, single_fit, accuracy, other_shapes, real_data)
