"""Stress one correlation of a capital model, repair the rest, and see what a blank could cost."""

import numpy as np
import pandas as pd

import factorcorr as fc

risks = ["equity", "property", "spread", "rates", "lapse"]
capital = pd.Series([420, 150, 310, 260, 180], index=risks)
# One triangle, as it was agreed. Nobody had a view on lapse against property.
agreed = pd.DataFrame(
    [
        [1.00, None, None, None, None],
        [0.75, 1.00, None, None, None],
        [0.75, 0.50, 1.00, None, None],
        [0.00, 0.00, 0.50, 1.00, None],
        [0.25, None, 0.25, 0.50, 1.00],
    ],
    index=risks,
    columns=risks,
)


def diversified(repair):
    return np.sqrt(capital @ repair.correlation() @ capital)


base = fc.nearest(agreed)
print(base.summary())
print(f"Diversified capital: {diversified(base):.0f}\n")

low, high = fc.feasible_range(agreed, "lapse", "property")
print(f"Lapse against property could be anything from {low:.2f} to {high:.2f}.")
_, limit = fc.feasible_range(agreed, "equity", "spread")
print(f"Equity against spread can rise to {limit:.2f} before another entry has to move.\n")

# Go past that limit. The pairs of large risks should move least, and none may turn negative.
stress = fc.Entries([risks.index("equity")], [risks.index("spread")], [0.95], shape=(5, 5))
stressed = fc.nearest(agreed, fixed=stress, weights=capital, lower=0)
print(stressed.summary())
print(f"Diversified capital: {diversified(stressed):.0f}")
