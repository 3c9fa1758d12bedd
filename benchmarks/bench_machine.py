"""The cost of each call at each size, the hot loops beside the machine's limits, and threads."""

import re
import time
import warnings
from functools import partial

import numba
import numpy as np
import pandas as pd
from harness import check, main, timed

import factorcorr as fc
from factorcorr.simulate import example1, example2, low_rank_plus_sparse
from factorcorr.solvers.factored import kernels
from factorcorr.solvers.factored.cells import DenseCells, lay_out
from factorcorr.solvers.factored.terms import Term

warnings.simplefilter("ignore", fc.UndeterminedWarning)


def _calls(n, rng):
    """Return, by name, what users call on `n` variables of three factors."""
    rows = example2(n, 3, n_rows=500, missing=0.1, specific_ratio=3, random_state=rng).data
    known = example1(n, share=min(0.8, 100 / n), specific_ratio=3, random_state=rng).known
    cells = low_rank_plus_sparse((500, n), 3, share=0.9, noise=0.1, random_state=rng).matrix()
    frame, model, parts = pd.DataFrame(rows), fc.estimate(rows), fc.RobustPCA().fit(cells)
    calls = {
        "complete": partial(fc.complete, known),
        "estimate": partial(fc.estimate, rows),
        "estimate, frame": partial(fc.estimate, frame),
        "FactorCovariance.fit": partial(fc.FactorCovariance().fit, rows),
        "decompose": partial(fc.decompose, cells),
        "decompose, frame": partial(fc.decompose, pd.DataFrame(cells)),
        "RobustPCA.transform": partial(parts.transform, cells),
        "CorrectedLasso.fit": partial(
            fc.CorrectedLasso().fit, np.nan_to_num(rows), cells[:, 0] > 0
        ),
        "model.solve": partial(model.solve, np.ones(n)),
        "model.logdet": model.logdet,
        "model.sample(500)": partial(model.sample, 500),
        "model.impute": partial(model.impute, rows),
        "model.rotated": model.rotated,
        "model.summary": model.summary,
        "model.correlation": model.correlation,
        "model.precision": model.precision,
    }
    if n <= 1000:
        calls["pairwise"] = partial(fc.pairwise, rows)
        calls["nearest"] = partial(fc.nearest, fc.pairwise(rows[:60]).correlation)
    return calls


def calls(rng, data):
    seconds = {
        n: {name: timed(call, 2)[0] for name, call in _calls(n, rng).items()}
        for n in (10, 100, 1000, 10_000)
    }
    print("Milliseconds, by the number of variables")
    print((1000 * pd.DataFrame(seconds)).to_string(float_format="{:.1f}".format, na_rep=""))


def _vector_width(kernel):
    """Return the widest registers, in doubles, on which a kernel's x86 code does arithmetic."""
    options = {name: kernel.targetoptions[name] for name in ("fastmath", "error_model")}
    fresh = numba.njit(kernel.signatures, **options)(kernel.py_func)
    used = re.findall(
        r"v(?:fn?m\w+|mul|add)pd\s.*%([xyz])mm", "".join(fresh.inspect_asm().values())
    )
    return max(({"x": 2, "y": 4, "z": 8}[register] for register in used), default=1)


def hot_loops(rng, data):
    long, square = np.ones(2**26), rng.random((2000, 2000))
    bandwidth = long.nbytes / timed(lambda: long @ long)[0]
    rate = 2 * 2000**3 / timed(lambda: square @ square)[0]
    print(f"       memory {bandwidth / 1e9:.0f} GB/s, BLAS {rate / 1e9:.0f} GFLOP/s")

    known = example1(100_000, share=1e-3, random_state=rng).known
    listed, dense = lay_out(100_000, None, known.rows, known.cols)[0], DenseCells(8000, 4000)
    for name, cells, index_bytes in ("listed", listed, 4), ("dense", dense, 0):
        term = Term(cells, *rng.random((2, cells.count)))
        passes = {
            "product with a vector": (partial(cells.multiply, term.target), (), 8),
            "gradient at rank 4": (term.pull, (4,), 16),
            "gradient at rank 32": (term.pull, (32,), 16),
        }
        for job, (function, rank, value_bytes) in passes.items():
            each = timed(partial(function, rng.random((cells.size, *rank))))[0] / cells.count
            flops = 6 * rank[0] if rank else 4
            print(
                f"       {name} {job}: {each * 1e9:.1f} ns a cell, "
                f"{(index_bytes + value_bytes) / each / bandwidth:.0%} of memory's rate, "
                f"{flops / each / rate:.0%} of BLAS's"
            )
    for name in "predict_cells", "add_product", "add_tile_product", "squared_loss":
        width = _vector_width(getattr(kernels, name))
        check(f"{name} vectorises", f"{width} doubles wide", width > 1)


def threads(rng, data):
    listed = low_rank_plus_sparse((40_000, 8000), share=0.015, noise=0.1, random_state=rng).known
    dense = low_rank_plus_sparse((3000, 3000), 20, noise=0.1, random_state=rng).matrix()
    jobs = {
        "complete, 5 million pairs": (
            fc.complete,
            example1(20_000, 10, share=0.025, random_state=rng).known,
        ),
        "estimate, 30,000 x 400": (
            fc.estimate,
            example2(400, 10, n_rows=30_000, missing=0.2, random_state=rng).data,
        ),
        "decompose, 5 million entries": (fc.decompose, listed),
        "decompose, 3000 x 3000": (fc.decompose, dense),
        "nearest, n = 2000": (
            fc.nearest,
            fc.pairwise(example2(2000, missing=0.5, random_state=rng).data).correlation,
        ),
    }
    for job, (verb, given) in jobs.items():
        walls, objectives = {1: np.inf, 2: np.inf}, set()
        for n_jobs in 1, 2, 1, 2:
            start = time.perf_counter()
            objectives.add(f"{verb(given, n_jobs=n_jobs).info.objective:.9e}")
            walls[n_jobs] = min(walls[n_jobs], time.perf_counter() - start)
        ratio, alike = walls[1] / walls[2], len(objectives) == 1
        figure = f"{walls[1]:.2f} s and {walls[2]:.2f} s of wall time; {ratio:.2f}x, target 1.6x"
        check(
            f"{job}, one thread and two",
            figure + "; they differ" * (not alike),
            ratio >= 1.6 and alike,
        )


if __name__ == "__main__":
    main(calls, hot_loops, threads)
