"""`estimate` and `pairwise`: accuracy, speed, memory and warm starts."""

import warnings
from functools import partial

import numpy as np
import pandas as pd
from harness import check, compare, in_own_process, main, relative_error, run_r, timed
from sklearn.decomposition import FactorAnalysis

import factorcorr as fc
from factorcorr.simulate import example2

warnings.simplefilter("ignore", fc.UndeterminedWarning)


def read(data, name):
    return pd.read_csv(data / f"{name}.csv.gz", index_col=0)


def gaps(rng, data):
    for name in "70% missing", "staggered starts":
        ranks, ratios = [], []
        for _ in range(5):
            sample = example2(200, 5, n_rows=500, missing=0.7 * ("%" in name), random_state=rng)
            if "%" not in name:
                sample.data[np.arange(500)[:, None] < rng.integers(450, size=200)] = np.nan
            model, truth = fc.estimate(sample.data), sample.correlation()
            two_step = fc.complete(fc.pairwise(sample.data).correlation, rank=5)
            ours, theirs = (relative_error(fit.correlation(), truth) for fit in (model, two_step))
            ranks.append(model.rank)
            ratios.append(ours / theirs)
        figure = f"ranks {ranks} of 5; {np.mean(ratios):.2f} of the error of pairwise least squares"
        check(f"500 x 200, {name}", figure, set(ranks) == {5} and np.mean(ratios) <= 0.9)


def thesis_tables(rng, data):
    """Corners of Tables 6.7 and 6.8. ``factorcorr reproduce`` runs them in full."""
    for table, count, trust, missing in ("6.7", 6000, 3.5, 0.2), ("6.8", 1000, 0.8, 0.1):
        errors = []
        for ratio in 1, 10:
            sample = example2(n_rows=count, specific_ratio=ratio, missing=missing, random_state=rng)
            pairs = fc.pairwise(sample.data)
            known = np.where(pairs.overlap >= trust * 1000, pairs.correlation, np.nan)
            models = [fc.estimate(sample.data), fc.complete(known, rank=5)]
            models += [fc.complete(known, corrections=k, n_samples=count) for k in (0, 3)]
            errors.append([relative_error(m.correlation(), sample.correlation()) for m in models])
        ours, *theirs = np.mean(errors, axis=0)
        figure = "error {:.2%}; ORACLE {:.2%}, NPLS {:.2%}, ANPLS3 {:.2%}".format(ours, *theirs)
        check(f"Table {table}", figure, ours <= min(theirs))


def speed(rng, data):
    sample = example2(n_rows=2000, random_state=rng)
    table, truth = sample.data, sample.correlation()
    seconds, model = timed(lambda: fc.estimate(table, rank=5, method="likelihood"))
    peer_seconds, peer = timed(lambda: FactorAnalysis(5).fit(table), 1)
    errors = relative_error(model.covariance(), truth), relative_error(peer.get_covariance(), truth)
    job = "likelihood, 2000 x 1000"
    compare(job, seconds, errors[0], "FactorAnalysis", peer_seconds, errors[1], 5)
    gain = model.log_likelihood(table).mean() - peer.score(table)
    check("log-likelihood per row over FactorAnalysis", f"{gain:+.1e}", gain > -1e-9)

    frame = pd.DataFrame(table).mask(rng.random(table.shape) < 0.2)
    peer_seconds, peer = timed(frame.corr, 1)
    peer_result = "DataFrame.corr", peer_seconds, relative_error(peer, truth)
    seconds, pairs = timed(lambda: fc.pairwise(frame))
    error = relative_error(pairs.correlation, truth)
    compare("pairwise, 20% missing", seconds, error, *peer_result, 20)
    gap = (pairs.correlation - peer).abs().max(axis=None)
    check("pairwise against pandas", f"differs by {gap:.1e}", gap <= 1e-10)
    seconds, model = timed(lambda: fc.estimate(frame))
    error = relative_error(model.correlation(), truth)
    compare("default estimate, 20% missing", seconds, error, *peer_result)


def sizes(rng, data):
    """Time the likelihood fit against scikit-learn, to a likelihood at least as high as its."""
    for n, rank, count in (10, 2, 200), (100, 5, 1000), (500, 30, 1000), (50, 5, 50_000):
        sample = example2(n, rank, n_rows=count, specific_ratio=3, random_state=rng)
        table, truth = sample.data, sample.correlation()
        peer_seconds, peer = timed(partial(FactorAnalysis(rank).fit, table))
        for tol in 1e-2, 1e-3, 1e-4, 1e-5:
            fit = partial(fc.estimate, table, rank=rank, method="likelihood", tol=tol)
            seconds, model = timed(fit)
            if model.log_likelihood(table).mean() >= peer.score(table):
                break
        ours, theirs = (
            relative_error(c, truth) for c in (model.covariance(), peer.get_covariance())
        )
        job = f"likelihood, {count} x {n}, rank {rank}"
        compare(job, seconds, ours, "FactorAnalysis", peer_seconds, theirs)


def psychometrics(rng, data):
    if data is None:
        return
    harman = read(data, "psych/harman74_corr").to_numpy()
    noise = rng.standard_normal((145, 24))
    people = np.linalg.qr(noise - noise.mean(axis=0))[0] @ np.linalg.cholesky(harman).T
    expected = run_r("give(factanal(covmat = C, factors = 4)$uniquenesses)", C=harman)
    if expected is not None:
        gap = np.abs(fc.estimate(people, rank=4, method="likelihood").uniqueness - expected).max()
        check("Harman74 uniquenesses against factanal", f"differ by {gap:.1e}", gap <= 0.005)

    items = read(data, "psych/bfi").iloc[:, :25]
    groups = fc.estimate(items, rank=5).rotated().loadings.abs().to_numpy().argmax(axis=1)
    found = len(set(groups)) == 5 and (groups.reshape(5, 5) == groups[::5, None]).all()
    figure = f"{''.join(map(str, groups))}; the automatic rank is {fc.estimate(items).rank}"
    check("bfi, each item's factor at rank 5", figure, found)

    answers = read(data, "psych/timss07_booklets").dropna(axis=1, how="all")
    hidden = rng.random(answers.shape) < 0.1
    shown = answers.mask(hidden)
    seconds, model = timed(lambda: fc.estimate(shown), 1)
    ours, means = (
        np.sqrt(np.nanmean((answers - guess).to_numpy()[hidden] ** 2))
        for guess in (model.impute(shown), shown.mean())
    )
    figure = f"RMSE {ours:.3f}, item means {means:.3f}; rank {model.rank} in {seconds:.1f} s"
    check("TIMSS held-out answers", figure, ours < means and model.info.converged)


def fit_wide(seed):
    table = example2(10_000, n_rows=1000, missing=0.2, random_state=seed).data
    seconds, model = timed(lambda: fc.estimate(table), 1)
    return seconds, model.rank


def wide(rng, data):
    (seconds, rank), memory = in_own_process(fit_wide, rng.integers(2**31))
    figure = f"{memory:.2f} GiB, {seconds:.1f} s, rank {rank} of 5"
    check("1000 x 10,000, 20% missing", figure, memory < 2 and rank == 5)


def rolling(rng, data):
    simulated = example2(500, 10, n_rows=505, missing=0.2, random_state=rng).data
    panels = {"simulated": pd.DataFrame(simulated)}
    if data is not None:
        prices = read(data, "stocks/sp500_ragged_daily_prices")
        first = rng.integers(1, len(prices) - 505)
        panels["S&P 500"] = prices.pct_change(fill_method=None).iloc[first : first + 505]
    for name, returns in panels.items():
        model, cold, warm = fc.estimate(returns.iloc[:500], drop_degenerate=True), 0.0, 0.0
        for day in range(1, 4):
            window = returns.iloc[day : day + 500]
            cold += timed(lambda w=window: fc.estimate(w, drop_degenerate=True), 2)[0]
            seconds, model = timed(
                lambda w=window, m=model: fc.estimate(w, drop_degenerate=True, start=m), 2
            )
            warm += seconds
        figure = f"{warm / 3:.2f} s warm, {cold / 3:.2f} s cold; {cold / warm:.1f}x, target 3x"
        check(f"daily refit, {name}", figure, cold >= 3 * warm)


if __name__ == "__main__":
    main(gaps, thesis_tables, speed, sizes, psychometrics, wide, rolling)
