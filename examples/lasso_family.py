"""The four lasso estimators, untuned, under the three designs of the thesis's §3.2–3.4."""

import matplotlib.pyplot as plt
import numpy as np
import scipy.linalg

import factorcorr as fc

ROWS, COLUMNS, NONZERO, TRIALS = [100, 200, 400], 500, 8, 6
rng = np.random.default_rng(0)
root = np.linalg.cholesky(scipy.linalg.toeplitz(0.5 ** np.arange(COLUMNS))).T


def deterministic(rows):
    """Sample cosines at fixed, unevenly spaced times."""
    times = np.arange(1, rows + 1) * (1 + np.sqrt(5)) / 2 % 1
    return np.sqrt(2) * np.cos(np.pi * np.outer(times**1.5, np.arange(1, COLUMNS + 1)))


designs = {
    "Deterministic (§3.2)": deterministic,
    "Gaussian (§3.3)": lambda rows: rng.normal(size=(rows, COLUMNS)) @ root,
    "Sub-Gaussian (§3.4)": lambda rows: rng.choice([-1.0, 1.0], (rows, COLUMNS)) @ root,
}
models = {
    "lasso": fc.WeightedLasso(),
    "adaptive": fc.AdaptiveLasso(),
    "corrected": fc.CorrectedLasso(),
    "thresholded": fc.ThresholdedLasso(),
}


def errors(X):
    """Return each estimator's error, and last that of least squares on the true support."""
    truth, support = np.zeros(COLUMNS), rng.choice(COLUMNS, NONZERO, replace=False)
    truth[support] = rng.choice([-1, 1], NONZERO) * rng.uniform(0.5, 2, NONZERO)
    y = X @ truth + 0.5 * rng.normal(size=len(X))
    found = [np.linalg.norm(model.fit(X, y).coef_ - truth) for model in models.values()]
    return [*found, np.linalg.norm(np.linalg.lstsq(X[:, support], y)[0] - truth[support])]


figure, axes = plt.subplots(1, 3, figsize=(10, 3.4), sharey=True, layout="constrained")
for axis, (title, design) in zip(axes, designs.items(), strict=True):
    table = np.array([np.mean([errors(X) for _ in range(TRIALS)], 0) for X in map(design, ROWS)])
    print(f"{title}\n{'rows':>6}", *(f"{name:>12}" for name in [*models, "oracle"]))
    for rows, line in zip(ROWS, table, strict=True):
        print(f"{rows:6}", *(f"{error:12.3f}" for error in line))
    for name, marker, curve in zip(models, "osD^", table.T, strict=False):
        axis.loglog(ROWS, curve, marker=marker, fillstyle="none", label=name)
    axis.loglog(ROWS, table[:, -1], "k:", label="true support")
    axis.set(title=title, xlabel="rows")
    axis.set_xticks(ROWS, map(str, ROWS))
    axis.set_xticks([], minor=True)
axes[0].set_ylabel("error in the coefficients")
figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right", frameon=False)
figure.savefig("lasso_family.png", dpi=110)
