import functools
import inspect
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import distributed
import numpy as np
import openpyxl
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from click.testing import CliRunner

import factorcorr as fc
from factorcorr.cli import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def _among_the_examples(tmp_path, monkeypatch):
    for path in EXAMPLES.glob("*.csv"):
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)


def run(line, status=0, **settings):
    result = CliRunner().invoke(main, line, catch_exceptions=False, **settings)
    assert result.exit_code == status, result.stderr
    return result


def table(source):
    return pd.read_csv(source, index_col=0, dtype=object).astype(float)


def printed(line, **settings):
    return table(io.StringIO(run(line + " -o -", **settings).stdout))


def test_the_main_job():
    result = run("complete correlations.csv")
    assert not result.stdout
    assert "20 × 20" in result.stderr
    assert "Rank 3" in result.stderr
    expected = fc.complete(table("correlations.csv")).correlation()
    from_stdin = printed("complete -", input=Path("correlations.csv").read_bytes())
    np.testing.assert_array_equal(from_stdin, expected)
    assert list(from_stdin) == list(expected)


def test_every_output_at_once():
    line = "complete correlations.csv --rank 2 --rotate varimax --json"
    digest = json.loads(run(f"{line} -o a.xlsx -o a.csv --loadings l.csv --save m.fcz").stdout)
    model = fc.load("m.fcz")
    assert (digest["rank"], digest["converged"], len(digest["written"])) == (2, True, 4)
    np.testing.assert_array_equal(table("a.csv"), model.correlation())
    np.testing.assert_array_equal(table("l.csv")[["F1", "F2"]], model.loadings)
    assert openpyxl.load_workbook("a.xlsx").sheetnames == ["Matrix", "Loadings", "Summary"]


def test_a_long_list_with_weights_and_fixed_entries():
    known = table("correlations.csv")
    pairs = known.where(~np.tri(20, dtype=bool)).stack().dropna().reset_index()
    pairs.assign(weight=np.arange(len(pairs)) + 50).to_csv("pairs.csv", index=False)
    Path("fixed.csv").write_text("Gas,Oil,0.25\n")
    assert printed("complete pairs.csv --fixed fixed.csv").loc["Oil", "Gas"] == 0.25
    assert "holds the weights" in run("nearest pairs.csv").stderr


def test_estimate_from_prices():
    assert "pass --prices" in CliRunner().invoke(main, "estimate prices.csv").stderr
    prices = table("prices.csv")
    expected = fc.estimate((prices / prices.shift() - 1)[1:], half_life=90).covariance()
    found = printed("estimate prices.csv --prices --covariance --half-life 90 --save m.fcz")
    np.testing.assert_allclose(found, expected, rtol=1e-9)
    run("estimate prices.csv --prices --start m.fcz -o e.xlsx")


def test_nearest_with_files_beside_it():
    matrix = table("stressed.csv")
    with pd.ExcelWriter("book.xlsx") as book:
        matrix.to_excel(book, sheet_name="Matrix")
        (matrix >= 0.75).iloc[::-1].to_excel(book, sheet_name="Keep")
    Path("upper.csv").write_text("Rates,Credit,0.01\n")
    Path("weights.csv").write_text("".join(f"{name},{len(name)}\n" for name in matrix))
    found = printed(
        "nearest book.xlsx --sheet Matrix --fixed book.xlsx#Keep --lower -0.35 --upper upper.csv "
        "--weights weights.csv"
    )
    assert (found.loc["Equity", "Credit"], found.loc["Equity", "Property"]) == (0.9, 0.75)
    assert found.loc["Credit", "Rates"] <= 0.01 + 1e-7
    assert found.min(axis=None) >= -0.35 - 1e-7
    np.linalg.cholesky(found)


def test_decompose_lists_outliers_by_label_and_size():
    result = run("decompose sensors.csv --outliers out.csv -o clean.parquet --json")
    largest, sensors = pd.read_csv("out.csv").iloc[0], table("sensors.csv")
    cell = largest["row"], largest["column"]
    assert sensors.loc[cell] - pd.read_parquet("clean.parquet").loc[cell] == pytest.approx(
        largest["size"], abs=0.5
    )
    assert repr(cell) in result.stderr
    assert json.loads(result.stdout)["largest_outliers"][0]["column"] == largest["column"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("complete absent.csv", "absent.csv: The file cannot be read"),
        ("complete prices.csv", "use estimate"),
        ("complete correlations.csv --rank 99", "--rank must be an integer from 0 to 20"),
        ("complete correlations.csv --rank many", "'many' is not a valid integer"),
        ("complete correlations.csv --solver spg", "--solver spg needs"),
        ("complete correlations.csv --skip 3-1", "must run upward"),
        ("complete correlations.csv -o out.pdf", "must end in"),
        ("complete correlations.csv -o nowhere/out.csv", "a folder that exists"),
        ("complete correlations.csv -o a.csv --loadings ./a.csv", "Two results"),
        ("complete correlations.csv -o - --json", "Only one result"),
        ("nearest stressed.csv --fixed correlations.csv", "which stressed.csv lacks"),
        ("estimate prices.csv --stream", "cannot be streamed"),
        ("estimate prices.csv --start prices.csv", "cannot be loaded"),
    ],
)
def test_bad_input_gets_a_message_and_status_2(line, message):
    assert message in run(line, 2).stderr


@pytest.mark.parametrize("option", ["-o", "--report", "--save"])
@pytest.mark.parametrize("target", ["./stressed.csv", "twin.csv", "stressed_fixed.csv"])
def test_an_input_is_never_overwritten(option, target):
    os.link("stressed.csv", "twin.csv")
    before = Path(target).read_bytes()
    result = run(f"nearest stressed.csv --fixed stressed_fixed.csv {option} {target}", 2)
    assert "never overwritten" in result.stderr
    assert Path(target).read_bytes() == before


def test_contradictions_and_early_stops_get_status_1():
    assert "'Equity'" in run("nearest stressed.csv --fixed stressed.csv -o out.csv", 1).stderr
    assert not Path("out.csv").exists()
    result = run("nearest stressed.csv --max-iter 1 -o out.csv --json", 1)
    assert json.loads(result.stdout)["converged"] is False
    np.linalg.cholesky(table("out.csv"))


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "factorcorr", "estimate", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Examples:" in result.stdout
    assert "numpy" not in result.stderr


@pytest.fixture
def _in_the_foreground():
    """Handle Ctrl-C, which a shell has its background jobs ignore."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
@pytest.mark.usefixtures("_in_the_foreground")
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_write_ends_cleanly(monkeypatch, stop):
    Path("out.csv").write_text("old")
    before = sorted(os.listdir())
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(stop))
    assert run("nearest stressed.csv -o out.csv", 130).stderr.endswith("Interrupted.\n")
    assert (sorted(os.listdir()), Path("out.csv").read_text()) == (before, "old")


@pytest.fixture
def parts():
    """Write the prices as a folder of Parquet files whose names sort only as numbers."""
    pytest.importorskip("dask.dataframe")
    prices = fc.tables.read_panel("prices.csv").data
    os.mkdir("parts")
    for number, start in enumerate((0, 100, 200), 9):
        prices[start : start + 100].to_parquet(f"parts/part.{number}.parquet")
    return "--prices --rank 1 --method likelihood --tol 1e-2"


def test_a_folder_is_streamed(parts):
    expected = printed(f"estimate prices.csv {parts}")
    np.testing.assert_allclose(
        printed(f"estimate parts {parts} --report r.html"), expected, atol=1e-6
    )
    assert "never overwritten" in run("estimate parts -o parts/out.parquet", 2).stderr
    os.rename("parts/part.9.parquet", "parts/part.12.parquet")
    assert "order of time" in run(f"estimate parts {parts}", 2).stderr
    pd.read_parquet("parts/part.10.parquet").assign(Yew=1.0).to_parquet("parts/part.10.parquet")
    assert "only one has 'Yew'" in run("estimate parts", 2).stderr


@pytest.fixture
def cluster():
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        yield cluster


def test_a_scheduler_does_the_work(parts, cluster):
    found = printed(f"estimate parts {parts} --scheduler {cluster.scheduler_address}")
    assert cluster.scheduler.n_tasks > 0
    np.testing.assert_allclose(found, printed(f"estimate prices.csv {parts}"), atol=1e-6)


def test_dying_workers_get_a_plain_message(parts, cluster, monkeypatch):
    @functools.wraps(fc.estimate)
    def killed(*arguments, **options):
        raise distributed.KilledWorker("a task", next(iter(cluster.scheduler.workers.values())), 3)

    monkeypatch.setattr(fc, "estimate", killed)
    result = run(f"estimate parts {parts} --scheduler {cluster.scheduler_address}", 2)
    assert "Workers keep dying" in result.stderr


def test_a_scheduler_that_does_not_answer_is_named(parts, monkeypatch):
    monkeypatch.setattr("factorcorr.cli.inputs._CONNECT_SECONDS", 0.2)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*unanswered.getsockname())
        result = run(f"estimate parts {parts} --scheduler {address}", 2)
    assert f"No Dask scheduler answers at {address}" in result.stderr


@pytest.mark.parametrize("verb", ["complete", "estimate", "nearest", "decompose"])
def test_each_keyword_of_a_verb_is_an_option(verb):
    _, *keywords = inspect.signature(getattr(fc, verb)).parameters
    assert set(keywords) - {option.name for option in main.commands[verb].params} == {"progress"}


def test_a_sparse_file_is_decomposed_with_its_weights(rng):
    truth = np.outer(rng.uniform(1, 2, 40), rng.uniform(1, 2, 30))
    known = rng.random(truth.shape) < 0.6
    scipy.io.mmwrite("cells.mtx", scipy.sparse.coo_array(truth * known))
    np.save("weights.npy", rng.uniform(1, 2, truth.shape))
    found = printed("decompose cells.mtx --weights weights.npy --sparse-penalty inf")
    np.testing.assert_allclose(found, truth, rtol=1e-3)
