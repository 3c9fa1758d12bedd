"""`nearest` and `feasible_range` beside R's nearPD and CVXPY, on made and on public matrices."""

# ruff: noqa: B023  (each lambda is called within its own turn of the loop)

import time
import warnings

import cvxpy as cp
import numpy as np
import pandas as pd
from harness import check, compare, in_own_process, main, run_r, timed

import factorcorr as fc

NEAR_PD = """
seconds <- system.time(for (i in 1:{repeats}) X <- Matrix::nearPD(G, corr = TRUE, maxit = 1000))
give((seconds[1] + seconds[2]) / {repeats}, as.matrix(X$mat))
"""


def mirrored(square, diagonal=1):
    matrix = np.triu(square, 1)
    return matrix + matrix.T + diagonal * np.eye(len(square), dtype=square.dtype)


def pairwise(rng, size, rows, missing=0.3):
    """Return the correlations of five factors and noise, each pair from the rows that it has."""
    data = rng.normal(size=(rows, 5)) @ rng.normal(size=(5, size)) / 2
    data += rng.normal(size=(rows, size))
    data[rng.random(data.shape) < missing] = np.nan
    return fc.pairwise(data).correlation


def is_valid(repair):
    matrix = np.asarray(repair.correlation())
    exact = np.array_equal(matrix, matrix.T) and (matrix.diagonal() == 1).all()
    return repair.info.converged and exact and np.linalg.eigvalsh(matrix)[0] >= 1e-8


def read(path):
    return pd.read_csv(path, index_col=0).to_numpy(float)


def higham(rng, data):
    if data is None:
        return
    folder, errors = data / "higham", []
    for case in (
        pd.read_csv(folder / "distances.csv.gz").dropna(subset="nearest_dist_fro").itertuples()
    ):
        matrix = read(folder / f"{case.name}.csv.gz")
        errors.append(fc.nearest(matrix).distance - case.nearest_dist_fro)
        if not np.isnan(case.nearest_dist_fro_fixed):
            repair = fc.nearest(matrix, fixed=read(folder / f"{case.name}_fixed.csv.gz"))
            errors.append(repair.distance - case.nearest_dist_fro_fixed)
    worst = np.abs(errors).max()
    check(f"Higham's {len(errors)} distances", f"largest error {worst:.1e}", worst <= 1e-5)


def solvency(rng, data):
    if data is None:
        return
    matrices = [read(path) for path in sorted((data / "solvency2").glob("*.csv.gz"))]
    for job, options in ("", {}), (", none negative", {"lower": 0}):
        seconds, repairs = timed(lambda: [fc.nearest(one, **options) for one in matrices], 1)
        valid = sum(map(is_valid, repairs))
        figure = f"{valid} of {len(matrices)} valid, in {seconds:.2f} s together"
        check(f"Solvency II{job}", figure, valid == len(matrices))


def repair_file(path):
    matrix = np.load(path)["A"]
    seconds, repair = timed(lambda: fc.nearest(matrix), 1)
    return seconds, repair.distance, is_valid(repair)


def bank(rng, data):
    if data is None:
        return
    (seconds, distance, valid), peak = in_own_process(repair_file, data / "higham/bccd16.npz")
    figure = f"{seconds:.1f} s, {peak:.2f} GiB, distance {distance:.6f}"
    check("bccd16, n = 3250", figure, valid and peak < 2)


def eigendecompositions(rng, data):
    for size, rows in (500, 250), (500, 2000), (1000, 500), (1000, 4000):
        matrix = pairwise(rng, size, rows)
        unit, _ = timed(lambda: np.linalg.eigh(matrix))
        seconds, repair = timed(lambda: fc.nearest(matrix))
        figure = f"{seconds:.3f} s, the time of {seconds / unit:.1f} eigendecompositions"
        check(f"n = {size} from {rows} rows", figure, is_valid(repair) and seconds <= 6 * unit)


def near_pd(rng, data):
    for size, repeats, target in (10, 200, 2), (100, 5, 2), (500, 1, 15):
        matrix = pairwise(rng, size, max(size // 2, 12))
        # The first call is not timed, because it loads the package.
        script = "invisible(Matrix::nearPD(diag(2)))" + NEAR_PD.format(repeats=repeats)
        if (given := run_r(script, G=matrix)) is None:
            return
        best = fc.nearest(matrix, min_eigenvalue=0, tol=1e-11).correlation()
        seconds, repair = timed(lambda: fc.nearest(matrix), 2 + repeats)
        error, peer_error = (
            np.abs(one - best.ravel()).max() for one in (repair.after.ravel(), given[1:])
        )
        compare(f"n = {size}", seconds, error, "nearPD", given[0], peer_error, target)


def by_scs(matrix, weights, lower, upper, eps):
    size = len(matrix)
    unknown, pairs = cp.Variable((size, size), PSD=True), np.triu_indices(size, 1)
    root = np.sqrt(weights / weights.mean())
    constraints = [
        cp.diag(unknown) == 1,
        unknown[pairs] >= np.broadcast_to(lower, matrix.shape)[pairs],
        unknown[pairs] <= np.broadcast_to(upper, matrix.shape)[pairs],
    ]
    cost = cp.sum_squares(cp.multiply(root, unknown - matrix))
    cp.Problem(cp.Minimize(cost), constraints).solve("SCS", eps=eps)
    return unknown.value


def weighted_bounded(rng, data):
    """SCS gets the loosest tolerance at which it is within 1e-6 of the solution, as we must be."""
    size = 200
    valid = pairwise(rng, size, 2 * size, missing=0)
    cases = {
        "pairwise, within ±0.5": (pairwise(rng, size, size), -0.5, 0.5),
        "uniform, from -0.2 to 0.3": (mirrored(rng.uniform(-1, 1, valid.shape)), -0.2, 0.3),
        "noisy, in a band": (mirrored(rng.normal(valid, 0.1)), valid - 0.1, valid + 0.1),
    }
    for job, (matrix, lower, upper) in cases.items():
        options = {
            "weights": mirrored(rng.uniform(0.1, 10, valid.shape)),
            "lower": lower,
            "upper": upper,
        }
        best = fc.nearest(matrix, min_eigenvalue=0, tol=1e-9, **options).correlation()
        seconds, repair = timed(lambda: fc.nearest(matrix, **options), 2)
        for eps in 1e-5, 1e-6, 1e-7, 1e-8:
            peer_seconds, peer = timed(lambda: by_scs(matrix, eps=eps, **options), 1)
            if (peer_error := np.abs(peer - best).max()) <= 1e-6:
                break
        error = np.abs(repair.correlation() - best).max()
        compare(f"n = 200, {job}", seconds, error, "SCS", peer_seconds, peer_error, target=5)


def other_constraints(rng, data):
    """Time the jobs that have no peer but a general solver."""
    size = 200
    valid = pairwise(rng, size, 2 * size, missing=0)
    noisy, some = mirrored(rng.normal(valid, 0.1)), mirrored(rng.random(valid.shape) < 0.3, False)
    block = np.outer(*[np.arange(size) < size // 2] * 2)
    jobs = {
        "30% fixed": (np.where(some, valid, noisy), {"fixed": some}),
        "a fixed block": (np.where(block, valid, noisy), {"fixed": block}),
        "weights per variable over 6 orders": (noisy, {"weights": 10 ** rng.uniform(-3, 3, size)}),
        "weights over 6 orders": (
            noisy,
            {"weights": 10 ** mirrored(rng.uniform(-3, 3, valid.shape))},
        ),
        "30% blank, consistent": (np.where(some, np.nan, valid), {}),
        "30% blank, inconsistent": (np.where(some, np.nan, noisy), {}),
    }
    for job, (matrix, options) in jobs.items():
        seconds, repair = timed(lambda: fc.nearest(matrix, **options), 1)
        check(
            f"n = 200, {job}", f"{seconds:.3g} s, {repair.info.iterations} steps", is_valid(repair)
        )

    start = time.process_time()
    try:
        fc.nearest(mirrored(rng.uniform(-1, 1, valid.shape)), fixed=some)
        refusal = ""
    except fc.InfeasibleError as error:
        refusal = str(error)
    seconds = time.process_time() - start
    check("n = 200, infeasible", f"{seconds:.3g} s: {refusal}", bool(refusal) and seconds < 1)


def ranges(rng, data):
    for size, share in (10, 0.3), (50, 0.0), (50, 0.3):
        blank = mirrored(rng.random((size, size)) < share, False)
        blank[0, 1] = blank[1, 0] = True
        matrix = np.where(blank, np.nan, pairwise(rng, size, 3 * size, missing=0))

        def by_cvxpy(matrix=matrix, blank=blank):
            unknown, known = cp.Variable(matrix.shape, PSD=True), np.nonzero(np.triu(~blank))
            held = [unknown[known] == matrix[known]]
            senses = cp.Minimize, cp.Maximize
            return [
                cp.Problem(sense(unknown[0, 1]), held).solve("SCS", eps=1e-7, max_iters=5000)
                for sense in senses
            ]

        best = fc.feasible_range(matrix, 0, 1, tol=1e-8)
        seconds, ours = timed(lambda: fc.feasible_range(matrix, 0, 1), 2)
        with warnings.catch_warnings(action="ignore"):  # The error shows if SCS fell short.
            peer_seconds, peer = timed(by_cvxpy, 2)
        error, peer_error = (np.abs(np.subtract(one, best)).max() for one in (ours, peer))
        compare(
            f"range, n = {size}, {share:.0%} blank", seconds, error, "SCS", peer_seconds, peer_error
        )


def ragged_stocks(rng, data):
    if data is None:
        return
    prices = pd.read_csv(data / "stocks/sp500_ragged_daily_prices.csv.gz", index_col=0)
    matrix = prices.pct_change(fill_method=None).corr()
    with warnings.catch_warnings(action="ignore"):
        seconds, repair = timed(lambda: fc.nearest(matrix), 1)
    figure = f"{seconds:.1f} s, {len(repair.filled()):,} blanks, distance {repair.distance:.4f}"
    check(f"S&P 500 pairwise, n = {len(matrix)}", figure, is_valid(repair))


if __name__ == "__main__":
    main(
        higham,
        solvency,
        bank,
        eigendecompositions,
        near_pd,
        weighted_bounded,
        other_constraints,
        ranges,
        ragged_stocks,
    )
