"""A rolling minimum-variance backtest of `estimate`, with defaults, against shrinkage and POET.

Each window holds the assets with a complete history in it, since the peers take no gaps.
"""

import nonlinshrink
import numpy as np
import pandas as pd
from harness import check, main
from sklearn.covariance import ledoit_wolf

import factorcorr as fc

#: The rows in each panel's window, and the rows for which its weights are held.
PANELS = {"sp500_ragged_daily": (252, 21), "sp500_huge_daily": (252, 21), "us_monthly": (60, 6)}


def standardised_shrinkage(returns):
    scale = returns.std(axis=0, ddof=1)
    return nonlinshrink.shrink_cov(returns / scale) * np.outer(scale, scale)


def poet(returns, rank=3):
    """Principal components, and the least soft threshold on a grid that keeps the rest definite."""
    count, n = returns.shape
    centred = returns - returns.mean(axis=0)
    axes = np.linalg.svd(centred, full_matrices=False)[2][:rank]
    common = centred @ axes.T @ axes
    left = np.corrcoef((centred - common).T)
    for multiple in 0.5, 0.75, 1, 1.5, 2, 4:
        threshold = multiple * (np.sqrt(np.log(n) / count) + n**-0.5)
        kept = np.sign(left) * np.maximum(np.abs(left) - threshold, 0)
        np.fill_diagonal(kept, 1)
        if np.linalg.eigvalsh(kept)[0] > 0.05:
            break
    scale = (centred - common).std(axis=0)
    return common.T @ common / count + kept * np.outer(scale, scale)


METHODS = {
    "estimate": lambda returns: fc.estimate(returns).covariance(),
    "Ledoit-Wolf": lambda returns: ledoit_wolf(returns)[0],
    "nonlinear": nonlinshrink.shrink_cov,
    "nonlinear, standardised": standardised_shrinkage,
    "POET": poet,
}


def roll(returns, window, hold, offset, method):
    """Return the realised volatility, and its ratio to the predicted one."""
    realised, predicted = [], []
    for day in range(window + offset, len(returns), hold):
        past, future = returns[day - window : day], returns[day : day + hold]
        held = past.std(axis=0) > 0
        weights = np.linalg.solve(method(past[:, held]), np.ones(held.sum()))
        realised.extend(np.nan_to_num(future[:, held]) @ weights / weights.sum())
        predicted.extend([1 / weights.sum()] * len(future))
    return np.std(realised), np.std(realised) / np.sqrt(np.mean(predicted))


def backtest(rng, data):
    if data is None:
        return
    results = {}
    for panel, (window, hold) in PANELS.items():
        prices = pd.read_csv(data / f"stocks/{panel}_prices.csv.gz", index_col=0)
        returns, offset = prices.pct_change(fill_method=None).to_numpy()[1:], rng.integers(hold)
        for name, method in METHODS.items():
            results[name, panel] = roll(returns, window, hold, offset, method)
    table = pd.DataFrame(results, ["volatility", "realised / predicted"]).T
    volatility, risk = (table[column].unstack() for column in table)
    for title, figures in ("Volatility per row, %", 100 * volatility), (table.columns[1], risk):
        figures = figures.assign(geometric_mean=np.exp(np.log(figures).mean(axis=1)))
        print(f"{title}\n{figures.round(3).to_string()}")

    ratios = volatility.loc["estimate"] / volatility.drop("estimate")
    overall = np.exp(np.log(ratios).mean(axis=1))
    figure = f"{overall.max():.3f} of {overall.idxmax()}"
    check("volatility against the best single peer", figure, overall.max() <= 0.97)
    for panel, column in ratios.items():
        check(f"on {panel}", f"{column.max():.3f} of {column.idxmax()}", column.max() <= 1.05)
    misses = np.exp(np.log(risk).abs().mean(axis=1))
    ours, theirs = misses["estimate"], misses.drop("estimate")
    figure = f"{ours:.2f}; {theirs.idxmin()} {theirs.min():.2f}"
    check("realised over predicted risk", figure, ours < theirs.min())


if __name__ == "__main__":
    main(backtest)
