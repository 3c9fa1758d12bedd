"""Where exact recovery succeeds, by rank and by share of outliers."""

import warnings

import matplotlib.pyplot as plt
import numpy as np

import factorcorr as fc

size, trials = 50, 2
ranks, shares = [1, 2, 4, 6, 9, 12], [0.02, 0.08, 0.15, 0.22, 0.3]
recovered = np.zeros((len(shares), len(ranks)))

# Past the transition the solver is slow, and its answer is wrong whether or not it finishes.
warnings.simplefilter("ignore", fc.ConvergenceWarning)
for row, col, seed in np.ndindex(len(shares), len(ranks), trials):
    sample = fc.simulate.low_rank_plus_sparse(
        (size, size), ranks[col], outliers=shares[row], random_state=seed
    )
    result = fc.decompose(
        sample.matrix(), exact=True, sparse_penalty=size**-0.5, tol=1e-5, max_iter=150
    )
    error = np.linalg.norm(result.low_rank() - sample.low_rank()) / np.linalg.norm(
        sample.low_rank()
    )
    recovered[row, col] += (error < 1e-2) / trials

figure, axes = plt.subplots(figsize=(5.5, 3.6), layout="constrained")
image = axes.imshow(recovered, origin="lower", cmap="Blues", vmin=0, vmax=1, aspect="auto")
axes.set_xticks(range(len(ranks)), ranks)
axes.set_yticks(range(len(shares)), [f"{share:.0%}" for share in shares])
axes.set(xlabel="rank", ylabel="outliers", title=f"Recovery of a {size} × {size} matrix")
figure.colorbar(image, label="share of trials within 1%")
figure.savefig("phase_transition.png", dpi=110)
