"""`estimate` on a local Dask cluster, for Parquet files that its workers cannot hold."""

import tempfile
import time
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client, LocalCluster
from harness import check, main, relative_error

import factorcorr as fc
from factorcorr.core.factor_form import FactorForm

LIMIT, VARIABLES, FILES, ROWS = 640 * 2**20, 100, 132, 20_000


def write(folder, truth, rng):
    for number in range(FILES):
        rows = truth.sample(ROWS, rng)
        rows[rng.random(rows.shape) < 0.1] = np.nan
        path = Path(folder, f"{number}.parquet")
        pd.DataFrame(rows).add_prefix("v").to_parquet(path, compression=None, use_dictionary=False)


def beyond_memory(rng, data):
    truth = FactorForm.strict(rng.uniform(-0.5, 0.5, (VARIABLES, 3)))
    options = {"host": "127.0.0.1", "threads_per_worker": 1, "memory_limit": LIMIT}
    options |= {"dashboard_address": "127.0.0.1:0", "scheduler_kwargs": {"dashboard": False}}
    with tempfile.TemporaryDirectory() as folder:
        write(folder, truth, rng)
        with LocalCluster(n_workers=2, silence_logs=40, **options) as cluster, Client(cluster):
            start = time.perf_counter()
            # As the manual advises, one file gives the start.
            settings = {"rank": 3, "method": "likelihood", "tol": 1e-4}
            pilot = fc.estimate(pd.read_parquet(Path(folder, "0.parquet")), **settings)
            model = fc.estimate(dd.read_parquet(folder), start=pilot, **settings)
            seconds = time.perf_counter() - start
    before = relative_error(pilot.correlation(), truth.dense())
    size, error = 8 * VARIABLES * FILES * ROWS, relative_error(model.correlation(), truth.dense())
    figure = (
        f"{size / 2**30:.2f} GiB on two workers limited to {LIMIT / 2**30:.2f} GiB each: "
        f"{seconds:.0f} s of wall time, {model.info.iterations} iterations, error {error:.2%} "
        f"against {before:.2%} from one file"
    )
    job = f"{FILES * ROWS:,} x {VARIABLES}, 10% missing"
    check(job, figure, model.info.converged and error < before / 5)


if __name__ == "__main__":
    main(beyond_memory)
