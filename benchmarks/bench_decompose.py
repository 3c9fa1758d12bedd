"""decompose: the statistical limit, exact recovery against its peers, scale, ratings and video."""

import contextlib
import itertools
import math
import warnings

import numpy as np
import pandas as pd
from harness import check, compare, in_own_process, main, relative_error, run_r, timed

import factorcorr as fc
from factorcorr.simulate import low_rank_plus_sparse

warnings.simplefilter("ignore", fc.UndeterminedWarning)

SOFT_IMPUTE = """
suppressMessages(library(softImpute))
fitted <- function(x, lambda) {
  fit <- softImpute(as(x, "Incomplete"), rank.max = 60, lambda = lambda, type = "als")
  fit$u %*% (fit$d * t(fit$v))
}
train[is.nan(train)] <- NA
inner <- train; inner[validation > 0] <- NA
seconds <- system.time({
  lambdas <- lambda0(train) * 2^-seq(2, 5, by = 0.5)
  errors <- sapply(lambdas, function(l) mean((fitted(inner, l) - train)[validation > 0]^2))
  best <- fitted(train, lambdas[which.min(errors)])
})[1]
give(seconds, best)
"""


def pursuit(matrix, tol):
    from pyrpca import rpca_pcp_ialm

    return rpca_pcp_ialm(matrix, max(matrix.shape) ** -0.5, tol=tol, verbose=False)[0]


def noisy(rng, data):
    ratios, right, times = [], 0, []
    for (shape, rank), share, outliers in itertools.product(
        [((1000, 1000), 10), ((3000, 400), 5)], (0.15, 0.5, 1), (0, 0.1, 0.2)
    ):
        sample = low_rank_plus_sparse(
            shape, rank, share=share, outliers=outliers, noise=0.1, random_state=rng
        )
        seconds, result = timed(lambda known=sample.known: fc.decompose(known), 1)
        freedom = rank * (sum(shape) - rank)
        limit = 0.1 * math.sqrt(freedom / (len(sample.known) - sample.sparse.nnz - freedom))
        ratios.append(np.sqrt(np.mean((result.low_rank() - sample.low_rank()) ** 2)) / limit)
        right += result.rank == rank
        times.append(seconds)
    check("noisy problems, true rank", f"{right} of {len(ratios)}", right == len(ratios))
    figure = f"median {np.median(ratios):.3f}, worst {max(ratios):.3f}"
    check(
        "error over the limit", f"{figure}; median time {np.median(times):.2f} s", max(ratios) < 1.1
    )


def exact(rng, data):
    from rpca import RobustPCA

    sample = low_rank_plus_sparse(rank=10, random_state=rng)
    matrix, truth = sample.matrix(), sample.low_rank()
    seconds, result = timed(lambda: fc.decompose(matrix, exact=True), 5)
    ours = "exact, 1000 × 1000", seconds, relative_error(result.low_rank(), truth)
    for tol in 1e-5, 3e-6, 1e-6, 3e-7:
        # It centres the columns, which adds one to the rank.
        with contextlib.redirect_stdout(None):
            seconds, fit = timed(lambda t=tol: RobustPCA(11, tol=t, verbose=False).fit(matrix))
        if (error := relative_error(fit.low_rank_ + fit.mean_, truth)) < 1e-6:
            break
    compare(*ours, "AccAltProj told the rank", seconds, error)
    seconds, low_rank = timed(lambda: pursuit(matrix, 3e-7), 1)
    compare(*ours, "pyrpca", seconds, relative_error(low_rank, truth), 30)


def exact_with_gaps(rng, data):
    from tensorly.decomposition import robust_pca

    sample = low_rank_plus_sparse(rank=10, share=0.7, random_state=rng)
    matrix, truth = sample.matrix(), sample.low_rank()
    seconds, result = timed(lambda: fc.decompose(matrix, exact=True))
    # It penalises both unfoldings of a matrix, so the usual weight doubles.
    options = {"reg_E": 2 / math.sqrt(700), "mu_init": 1e-3, "learning_rate": 1.4, "n_iter_max": 35}
    peer_seconds, (low_rank, _) = timed(
        lambda: robust_pca(
            np.nan_to_num(matrix), mask=1.0 * ~np.isnan(matrix), verbose=0, **options
        ),
        1,
    )
    error, peer_error = relative_error(result.low_rank(), truth), relative_error(low_rank, truth)
    compare("exact, 30% missing", seconds, error, "tensorly", peer_seconds, peer_error, 30)


def _at_scale(shape, entries, seed):
    fc.decompose(low_rank_plus_sparse((300, 300), share=0.2, noise=0.1, random_state=0).known)
    share = entries / math.prod(shape)
    known = low_rank_plus_sparse(shape, share=share, noise=0.1, random_state=seed).known
    return timed(lambda: fc.decompose(known).rank, 2)


def scale(rng, data):
    (small, _), _ = in_own_process(_at_scale, (10_000, 2000), 10**6, rng)
    (large, rank), memory = in_own_process(_at_scale, (100_000, 20_000), 10**7, rng)
    figure = f"{large:.1f} s, {memory:.2f} GiB, rank {rank}"
    check("100,000 × 20,000, 10 million entries", figure, memory < 2 and rank == 5)
    check("time over that at a tenth of the entries", f"{large / small:.1f}", large <= 15 * small)


def jester(rng, data):
    if not data:
        return
    ratings = pd.read_csv(data / "completion/jester5k.csv.gz", index_col=0).to_numpy()
    draw = np.where(np.isnan(ratings), 1, rng.random(ratings.shape))
    test, validation = draw < 0.2, (draw >= 0.2) & (draw < 0.28)
    train = np.where(test, np.nan, ratings)
    seconds, result = timed(lambda: fc.decompose(train), 1)
    if (peer := run_r(SOFT_IMPUTE, train=train, validation=validation)) is not None:
        fits = result.low_rank(), peer[1:].reshape(ratings.shape, order="F")
        error, peer_error = (np.sqrt(np.mean((fit - ratings)[test] ** 2)) for fit in fits)
        check(
            "Jester, held-out error",
            f"{error:.3f}; softImpute {peer_error:.3f}",
            error <= peer_error,
        )
        compare("Jester", seconds, error, "softImpute tuned by validation", peer[0], peer_error)


def video(rng, data):
    if not data:
        return
    frames = np.load(data / "video/escalator.npz")["X"]
    seconds, result = timed(lambda: fc.decompose(frames), 2)
    peer_seconds, background = timed(lambda: pursuit(frames.T.astype(float), 1e-7).T, 1)
    # There is no true background, so the error shown is the distance from the median frame.
    median = np.broadcast_to(np.median(frames, axis=0), frames.shape)
    error, peer_error = (relative_error(fit, median) for fit in (result.low_rank(), background))
    compare(
        f"escalator, rank {result.rank}", seconds, error, "pyrpca", peer_seconds, peer_error, 10
    )


if __name__ == "__main__":
    main(noisy, exact, exact_with_gaps, scale, jester, video)
