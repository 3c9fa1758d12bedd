"""complete: the thesis's settings, softImpute, the ADMM, scale, rank finding and real stocks."""

import itertools
import warnings

import numpy as np
import pandas as pd
from harness import check, compare, in_own_process, main, relative_error, run_r, timed

import factorcorr as fc
from factorcorr.reproduce import settings
from factorcorr.simulate import example1, example2
from factorcorr.solvers.factored.building import pair_term
from factorcorr.solvers.factored.engine import solve
from factorcorr.solvers.factored.problem import Problem

warnings.simplefilter("ignore", fc.UndeterminedWarning)

SOFT_IMPUTE = """
suppressMessages(library(softImpute))
x <- Incomplete(c(i, j) + 1, c(j, i) + 1, c(v, v))
for (thresh in 10^-(5:10)) {
  seconds <- system.time(fit <- suppressWarnings(
    softImpute(x, rank.max = 3, lambda = 0, type = "als", thresh = thresh, maxit = 5000)))[1]
  error <- norm(fit$u %*% (fit$d * t(fit$v)) - truth, "F") / norm(truth, "F")
  if (error < 1.02 * goal[1]) break
}
give(seconds, error)
"""


def common(loadings):
    return loadings @ loadings.T


def tables(rng, data):
    right, ratios, times = 0, [], []
    for setting in settings()[:75]:
        sample = example1(
            rank=setting.rank,
            n_large=setting.n_large,
            specific_ratio=setting.specific_ratio,
            share=setting.percent / 100,
            random_state=rng,
        )
        seconds, model = timed(lambda known=sample.known: fc.complete(known), 1)
        problem = Problem(1000, None, (pair_term(sample.known, 1.0),), bound=1.0)
        oracle = solve(problem, sample.loadings, tol=1e-4, max_iter=5000, rng=rng, keep_rank=True)
        ours, best = (
            relative_error(common(fit), sample.low_rank())
            for fit in (model.loadings, oracle.factors)
        )
        right += model.rank == setting.rank
        ratios.append(ours / best)
        times.append(seconds)
    median, high = np.percentile(ratios, [50, 95])
    check("Tables 6.1-6.6, true rank", f"{right} of 75", right >= 73)
    check("error over a fit from the truth, median", f"{median:.3f}", median <= 1.02)
    check("error over a fit from the truth, 95th percentile", f"{high:.3f}", high <= 1.1)
    print(f"       median time {np.median(times):.3f} s")


def soft_impute(rng, data):
    sample = example1(specific_ratio=10, random_state=rng)
    known, truth = sample.known, sample.low_rank()
    seconds, model = timed(lambda: fc.complete(known), 5)
    error = relative_error(common(model.loadings), truth)
    arrays = {"i": known.rows, "j": known.cols, "v": known.values, "goal": np.array([error])}
    if (peer := run_r(SOFT_IMPUTE, truth=truth, **arrays)) is not None:
        compare("n = 1000, 10% known", seconds, error, "softImpute told the rank", *peer, 10)


def admm(rng, data):
    sample = example1(specific_ratio=10, random_state=rng)
    options = {"penalty": fc.complete(sample.known).info.penalty, "corrections": 0}
    figures = []
    for solver, repeats, tol in ("factored", 3, 1e-6), ("admm", 1, 1e-5):
        seconds, model = timed(
            lambda s=solver, t=tol: fc.complete(sample.known, solver=s, tol=t, **options), repeats
        )
        figures += [seconds, relative_error(common(model.loadings), sample.low_rank())]
    compare("NPLS at n = 1000", *figures[:2], "our ADMM", *figures[2:], 100)


def _at_scale(n, seed):
    fc.complete(example1(300, random_state=0).known)
    known = example1(n, 5, share=100 / (n - 1), random_state=seed).known
    seconds, model = timed(lambda: fc.complete(known), 3)
    return seconds, model.rank


def scale(rng, data):
    (small, _), _ = in_own_process(_at_scale, 10_000, rng)
    (large, rank), memory = in_own_process(_at_scale, 100_000, rng)
    figure = f"{large:.1f} s, {memory:.2f} GiB, rank {rank}"
    check("n = 100,000, 5 million pairs", figure, memory < 2 and rank == 5)
    check("time over that at a tenth of the size", f"{large / small:.1f}", large <= 15 * small)


def sample_ranks(rng, data):
    hits = {}
    cases = itertools.product(
        (40, 100, 300), (60, 250, 2500), (0, 1, 3, 5), ("none", "30%", "ragged")
    )
    for n, rows, rank, gaps in 2 * list(cases):
        panel = example2(n, rank, n_rows=rows, n_large=rng.integers(2), random_state=rng).data
        if gaps == "ragged":
            starts = rng.integers(0.6 * rows, size=n) * (rng.random(n) < 0.5)
            panel[np.arange(rows)[:, None] < starts] = np.nan
        matrix = fc.pairwise(panel).correlation
        blank = np.triu(rng.random((n, n)) < (0.3 if gaps == "30%" else 0), 1)
        right = fc.complete(np.where(blank | blank.T, np.nan, matrix)).rank == rank
        for group in f"blanks {gaps}", *(["pure noise"] if rank == 0 else []):
            hits.setdefault(group, []).append(right)
    for group, right in hits.items():
        figure = f"{sum(right)} of {len(right)}"
        check(f"rank of sample correlations, {group}", figure, np.mean(right) >= 0.9)


def stocks(rng, data):
    for path in sorted(data.glob("stocks/*prices*")) if data else []:
        returns = pd.read_csv(path, index_col=0).pct_change()
        matrix = fc.pairwise(returns.loc[:, returns.notna().mean() > 0.95].to_numpy()).correlation
        hidden = np.triu(rng.random(matrix.shape) < 0.85, 1)
        known = np.where(hidden | hidden.T, np.nan, matrix)
        with warnings.catch_warnings(action="ignore", category=fc.ConvergenceWarning):
            told = [fc.complete(known, rank=k, tol=1e-3, max_iter=500) for k in range(1, 13)]
        ours, *others = (
            relative_error(model.correlation()[hidden], matrix[hidden])
            for model in [fc.complete(known), *told]
        )
        figure = (
            f"{ours / min(others):.3f} of least squares at its best rank ({np.argmin(others) + 1})"
        )
        check(f"{path.name}, 85% hidden", figure, ours <= 1.02 * min(others))


if __name__ == "__main__":
    main(tables, soft_impute, admm, scale, sample_ranks, stocks)
