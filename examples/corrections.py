"""What the thesis's corrections gain: NLPLS against ANLPLS at the same penalties."""

import matplotlib.pyplot as plt
import numpy as np

import factorcorr as fc

shares, noise, rank, size = [0.35, 0.5, 0.7, 1.0], 0.1, 4, 200
errors = {"NLPLS": [], "ANLPLS, one correction": [], "ANLPLS, three": [], "default": []}
limits = []

for share in shares:
    sample = fc.simulate.low_rank_plus_sparse(
        (size, size), rank, share=share, outliers=0.1, noise=noise, random_state=0
    )
    default = fc.decompose(sample.known)
    penalties = {"penalty": default.info.penalty, "sparse_penalty": default.info.sparse_penalty}
    fits = [fc.decompose(sample.known, corrections=k, tol=1e-4, **penalties) for k in (0, 1, 3)]
    for values, fit in zip(errors.values(), [*fits, default], strict=True):
        values.append(np.sqrt(np.mean((fit.low_rank() - sample.low_rank()) ** 2)))
    freedom = rank * (2 * size - rank)
    limits.append(noise * np.sqrt(freedom / (len(sample.known) - sample.sparse.nnz - freedom)))

figure, axes = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
for label, values in errors.items():
    axes.plot(shares, values, marker="o", label=label)
axes.plot(shares, limits, "k--", label="told the rank and the outliers")
axes.set(xlabel="share of entries known", ylabel="error in an entry of L", ylim=(0, None))
axes.legend(frameon=False)
figure.savefig("corrections.png", dpi=110)
