"""What every benchmark shares: one thread, fresh seeds, timing, memory and one table."""

import argparse
import multiprocessing
import resource
import secrets
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS before the limit is set)
from threadpoolctl import threadpool_limits


def timed(function, repeats=3):
    """Return the least CPU time of several calls, and the last result."""
    best = np.inf
    for _ in range(repeats):
        start = time.process_time()
        result = function()
        best = min(best, time.process_time() - start)
    return best, result


def _measured(function, arguments):
    with threadpool_limits(1):
        result = function(*arguments)
    return result, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def in_own_process(function, *arguments):
    """Return what a module-level function returns, and its process's peak memory in GiB."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(_measured, function, arguments).result()


def run_r(script, **arrays):
    """Run R on named matrices, and return the numbers that it passes to ``give``.

    Returns None where R is not installed.
    """
    if not shutil.which("Rscript"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        lines = ['give <- function(...) writeBin(as.double(c(...)), "out")']
        for name, array in arrays.items():
            np.asarray(array, float).T.tofile(Path(folder, name))
            lines.append(
                f'{name} <- matrix(readBin("{name}", "double", {array.size}), {len(array)})'
            )
        Path(folder, "job.R").write_text("\n".join([*lines, script]))
        command = ["env", "OPENBLAS_NUM_THREADS=1", "OMP_NUM_THREADS=1", "Rscript", "job.R"]
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
        return np.fromfile(Path(folder, "out"))


def relative_error(estimate, truth):
    return np.linalg.norm(np.asarray(estimate) - truth) / np.linalg.norm(truth)


def compare(job, seconds, error, peer, peer_seconds, peer_error, target=2):
    """Print our time and error beside a peer's, and whether the ratio meets its target."""
    ratio = peer_seconds / seconds
    print(
        f"{'met   ' if ratio >= target else 'MISSED'} {job}: {seconds:.3g} s (error {error:.3g}); "
        f"{peer} {peer_seconds:.3g} s (error {peer_error:.3g}); {ratio:.1f}x, target {target}x",
        flush=True,
    )


def check(job, figure, met):
    """Print a measured figure, and whether it meets its target."""
    print(f"{'met   ' if met else 'MISSED'} {job}: {figure}", flush=True)


def main(*jobs):
    """Run the jobs named on the command line, or all. Each takes ``(rng, data folder)``."""
    by_name = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser()
    parser.add_argument("jobs", nargs="*", help=", ".join(by_name))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--data", type=Path, help="the folder of public data; see the manual")
    options = parser.parse_args()
    print(f"seed {options.seed}")
    with threadpool_limits(1):
        for name in options.jobs or by_name:
            by_name[name](np.random.default_rng(options.seed), options.data)
