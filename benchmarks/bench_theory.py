"""The sample size at which exact decomposition starts to work, beside Theorem 4.3's."""

import warnings

import numpy as np
from harness import check, main, relative_error, timed

import factorcorr as fc
from factorcorr import theory


def least_samples(rng, low_rank, sparse, promise):
    """Bisect for the fewest draws, made with replacement, from which (4.6) recovers the truth."""
    fixed, enough = sparse != 0, np.inf
    options = {"exact": True, "fixed": fixed, "sparse_penalty": promise.sparse_penalty[0]}
    low, high = 2 * promise.degrees_of_freedom, 8 * promise.degrees_of_freedom
    draws = rng.choice(np.flatnonzero(~fixed), high)
    while high > 1.1 * low:
        middle, known = round(np.sqrt(low * high)), fixed.copy()
        known.flat[draws[:middle]] = True
        matrix = np.where(known, low_rank + sparse, np.nan)
        with warnings.catch_warnings(action="ignore"):  # Runs that fail rightly warn.
            result = fc.decompose(matrix, max_iter=500, **options)
        if relative_error(result.low_rank(), low_rank) < 1e-3:
            high = enough = middle
        else:
            low = middle
    return enough


def threshold(rng, data):
    for n, rank in (100, 2), (100, 5), (200, 2):
        # Signs keep the matrix about as incoherent as it can be: the theorem's best case.
        left, right = rng.choice([-1.0, 1.0], (2, n, rank))
        low_rank, sparse = left @ right.T, np.diag(rng.uniform(1, 5, n))
        promise = theory.recoverability(low_rank, sparse)
        measured, asked = least_samples(rng, low_rank, sparse, promise), promise.sample_size
        figure = (
            f"{measured:,.0f} samples, {measured / promise.degrees_of_freedom:.1f} × the degrees "
            f"of freedom; Theorem 4.3 asks for {asked:.2g}, {asked / measured:,.0f} times as many"
        )
        check(f"exact recovery, {n} × {n} of rank {rank}", figure, np.isfinite(measured))


def certificate(rng, data):
    for n, share in (100, 1.0), (500, 1.0), (500, 0.3), (1000, 1.0):
        problem = fc.simulate.low_rank_plus_sparse((n, n), 3, share=share, random_state=rng)
        pair, known = (problem.low_rank(), problem.sparse), ~np.isnan(problem.matrix())
        rho = 1 / np.sqrt(share * n)
        seconds, found = timed(
            lambda p=pair, r=rho, k=known: theory.dual_certificate(*p, r, known=k), 1
        )
        job = f"certificate, {n} × {n} with {share:.0%} known"
        check(job, f"{seconds:.2g} s, {found.iterations} steps", found.unique)


if __name__ == "__main__":
    main(threshold, certificate)
