"""Reading and writing files, the command line's start-up, the report's size, and streaming."""

import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from harness import check, compare, in_own_process, main, timed

import factorcorr as fc

EXAMPLES = Path(__file__).parents[1] / "examples"
JOBS = {
    "complete": ["correlations.csv"],
    "estimate": ["prices.csv", "--prices"],
    "nearest": ["stressed.csv"],
    "decompose": ["sensors.csv"],
}


def read_csv(rng, data):
    values = rng.normal(size=(3000, 2500))
    holed = np.where(rng.random(values.shape) < 0.2, np.nan, values.round(6))
    dates = pd.bdate_range("2010-01-01", periods=len(values)).strftime("%Y-%m-%d").tolist()
    forms = {
        "six decimals": (values.round(6), {}, {}),
        "full precision": (values, {}, {}),
        "20% blank, quoted labels": (holed, {"quote_style": "non_numeric"}, {}),
        "20% NA": (holed, {"null_value": "NA"}, {}),
        "decimal commas": (
            holed,
            {"separator": ";", "decimal_comma": True},
            {"sep": ";", "decimal": ","},
        ),
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "panel.csv")
        for form, (cells, style, hints) in forms.items():
            frame = pl.DataFrame(cells, nan_to_null=True).fill_nan(None)
            frame.insert_column(0, pl.Series("date", dates)).write_csv(path, **style)
            ours, reading = timed(lambda: fc.tables.read_panel(path))
            theirs, peer = timed(lambda hints=hints: pd.read_csv(path, index_col=0, **hints))
            error, peer_error = (
                np.nanmax(abs(each.to_numpy() - cells)) for each in (reading.data, peer)
            )
            compare(f"read 3000 x 2500, {form}", ours, error, "pandas", theirs, peer_error, 0.5)


def read_long_list(rng, data):
    rows, cols = rng.integers(100_000, size=(2, 2_000_000))
    values = rng.uniform(-1, 1, len(rows)).round(4)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "pairs.csv")
        frame = pl.DataFrame({"a": rows, "b": cols, "value": values})
        frame.with_columns(
            pl.format("v{}", "a").alias("a"), pl.format("v{}", "b").alias("b")
        ).write_csv(path)
        ours, reading = timed(lambda: fc.tables.read_matrix(path), 1)
        theirs, _ = timed(lambda: pd.read_csv(path, dtype={"a": "category", "b": "category"}), 1)
    error = abs(reading.data.values - values).max()
    compare("read a list of 2 million pairs", ours, error, "pandas", theirs, 0, 0.5)


def write(rng, data):
    frame = pd.DataFrame(np.corrcoef(rng.normal(size=(400, 500)))).add_prefix("v")
    with tempfile.TemporaryDirectory() as folder:
        for ending, peer, target in ("csv", frame.to_csv, 2), ("xlsx", frame.to_excel, 1):
            path, results = Path(folder, f"out.{ending}"), []
            for writer in (lambda path: fc.tables.write_table(frame, path)), peer:
                seconds, _ = timed(lambda writer=writer, path=path: writer(path), 1)
                results += [seconds, abs(fc.tables.read_table(path).data - frame).max(axis=None)]
            compare(f"write 400 x 400 as {ending}", *results[:2], "pandas", *results[2:], target)


def command_seconds(*arguments, **environment):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [sys.executable, "-m", "factorcorr", *arguments]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | environment
    subprocess.run(command, cwd=EXAMPLES, env=environment, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def start_up(rng, data):
    seconds = min(command_seconds("--help") for _ in range(3))
    check("--help, target 0.3 s", f"{seconds:.2f} s", seconds <= 0.3)
    for verb, arguments in JOBS.items():
        with tempfile.TemporaryDirectory() as cache:
            first, *later = (
                command_seconds(verb, *arguments, NUMBA_CACHE_DIR=cache) for _ in range(3)
            )
        check(f"first ever {verb}, target 15 s", f"{first:.1f} s", first <= 15)
        check(f"small {verb}, target 2 s", f"{min(later):.2f} s", min(later) <= 2)


def report(rng, data):
    loadings = rng.uniform(-0.4, 0.4, (3000, 5))
    known = np.triu(loadings @ loadings.T + 0.03 * rng.normal(size=(3000, 3000)))
    known[(known == 0) | (rng.random(known.shape) < 0.7) | np.eye(3000, dtype=bool)] = np.nan
    model = fc.complete(known)
    seconds, page = timed(lambda: fc.plots.report(model, given=known), 1)
    size = len(page.encode()) / 1e6
    check("report at 3000 variables, target 5 MB", f"{size:.2f} MB in {seconds:.1f} s", size < 5)


def streamed_rank(folder):
    return fc.estimate(fc.tables.stream_panel(folder)[0], method="likelihood", rank=2).rank


def stream(rng, data):
    loadings, files, rows = rng.normal(size=(2, 100)), 40, 40_000
    with tempfile.TemporaryDirectory() as folder:
        for number in range(files):
            part = rng.normal(size=(rows, 2)) @ loadings + rng.normal(size=(rows, 100))
            pl.DataFrame(part).write_parquet(
                Path(folder, f"{number}.parquet"), compression="uncompressed"
            )
        _, peak = in_own_process(streamed_rank, folder)
    size = files * rows * 100 * 8 / 2**30
    check(f"stream {size:.1f} GiB of Parquet in less memory", f"{peak:.2f} GiB", peak < size)


if __name__ == "__main__":
    main(read_csv, read_long_list, write, start_up, report, stream)
