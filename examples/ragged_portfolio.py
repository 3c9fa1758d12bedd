"""A minimum-variance portfolio, refitted each month, from stocks that list and delist."""

import numpy as np
import pandas as pd

import factorcorr as fc

rng = np.random.default_rng(0)
days, stocks, window, month = 500, 80, 250, 21

market = rng.standard_t(5, (days, 1)) * rng.uniform(0.5, 1.5, stocks)
sectors = rng.standard_normal((days, 4))[:, rng.integers(4, size=stocks)]
table = (market + 0.7 * sectors + 1.2 * rng.standard_t(5, (days, stocks))) / 100
listed = rng.integers(-600, 400, stocks)
age = np.arange(days)[:, None] - listed
returns = pd.DataFrame(table).add_prefix("stock").where((age >= 0) & (age < 1000))

model, ours, equal = None, [], []
for day in range(window, days, month):
    past = returns.iloc[day - window : day]
    past = past.loc[:, past.iloc[-1].notna() & (past.count() >= 20)]
    model = fc.estimate(past, start=model)
    weights = model.solve(np.ones(past.shape[1]))
    future = returns.iloc[day : day + month][past.columns].fillna(0)
    ours.extend(future @ weights / weights.sum())
    equal.extend(future.mean(axis=1))

print(model.summary())
print(f"Volatility a year: {np.std(ours) * 252**0.5:.1%}")
print(f"With equal weights: {np.std(equal) * 252**0.5:.1%}")
