"""The four verbs as commands. An option that is left out keeps the verb's own default."""
# ruff: noqa: D301

import atexit
import gc
from typing import Any

import click

from factorcorr.cli import options
from factorcorr.cli.options import (
    BESIDE,
    MODEL,
    NUMBER,
    OUTPUT,
    READING,
    SOLVER,
    Verb,
    choice,
    flag,
    option,
)


def _run(verb: str, settings: dict[str, Any]) -> None:
    # Loading the libraries makes objects that never die. Searching them for garbage, on the way
    # and at exit, would take a fifth of a small job's time.
    before = gc.get_threshold()
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
    try:
        from factorcorr.cli.running import run

        run(verb, settings)
    finally:
        gc.set_threshold(*before)


@click.command(cls=Verb, short_help="Fill in and denoise some correlations, with a factor model.")
@options.shared
@options.loadings
@options.rotate
@options.rank
@options.constraints
@choice(MODEL, "--residual", "Let a few pairs correlate beyond the factors.", "diagonal", "sparse")
@option(MODEL, "--n-samples", "The observations behind a typical correlation.", type=float)
@option(MODEL, "--min-uniqueness", "The least variance that the factors leave.", type=float)
@options.penalty
@options.corrections
@options.diagonal
@choice(SOLVER, "--solver", "spg needs --rank.", "auto", "factored", "admm", "spg")
def complete(**settings: Any) -> None:
    """Fit a factor model to some noisy correlations, and so fill in the rest.

    FILE is a square table with blanks, one triangle of it, or a list of a, b, value[, weight].
    It may be text, xlsx, Parquet, npy or Matrix Market; - is standard input.

    \b
    Examples:
      factorcorr complete correlations.csv -o full.csv
      factorcorr complete pairs.xlsx --rank 3 --rotate varimax -o model.xlsx --report report.html
    """
    _run("complete", settings)


@click.command(cls=Verb, short_help="Estimate correlations from observations with gaps.")
@options.shared
@flag(OUTPUT, "--covariance", "Write the covariance, and not the correlation.")
@options.loadings
@options.rotate
@flag(MODEL, "--prices", "Turn prices into returns first. No return spans a gap.")
@options.rank
@choice(MODEL, "--method", "robust by default.", "robust", "likelihood", "pairwise")
@choice(
    MODEL, "--residual", "Let pairs correlate beyond the factors.", "auto", "diagonal", "sparse"
)
@option(MODEL, "--half-life", "Halve a row's weight for each this many later rows.", type=float)
@option(MODEL, "--min-overlap", "For pairwise: ignore pairs that share fewer rows.", type=float)
@flag(MODEL, "--drop-degenerate", "Leave out empty and constant columns.")
@option(READING, "--date-format", "The format of dates, such as %d/%m/%Y.", metavar="FORMAT")
@options.transpose
@option(SOLVER, "--start", "Start from a model that --save wrote.", metavar="MODEL.fcz")
@flag(SOLVER, "--stream", "Stream a Parquet file even if it would fit in memory.")
@option(SOLVER, "--scheduler", "Work on Parquet data with this Dask cluster.", metavar="ADDRESS")
def estimate(**settings: Any) -> None:
    """Estimate correlations and covariances from a table of observations with gaps.

    FILE has a row per observation and a column per variable, or lists date, variable, value.
    It may be text, xlsx, Parquet or npy; - is standard input. A folder of Parquet files, or one
    that is too large for memory, is streamed.

    \b
    Examples:
      factorcorr estimate survey.xlsx --rotate varimax -o factors.xlsx
      factorcorr estimate prices.csv --prices --half-life 250 --covariance -o covariance.csv
      factorcorr estimate returns/ --scheduler tcp://127.0.0.1:8786 --save model.fcz
    """
    _run("estimate", settings)


@click.command(cls=Verb, short_help="Repair an invalid matrix with the least change.")
@options.shared
@options.constraints
@option(
    MODEL, "--lower", "A lower bound on all correlations, or on each.", metavar=f"NUMBER|{BESIDE}"
)
@option(MODEL, "--upper", "An upper bound, likewise.", metavar=f"NUMBER|{BESIDE}")
@option(MODEL, "--min-eigenvalue", "A floor on the eigenvalues.", type=NUMBER)
@options.diagonal
def nearest(**settings: Any) -> None:
    """Change a correlation or covariance matrix as little as makes it valid, and fill its blanks.

    FILE is a square table, one triangle of it, or a list of a, b, value[, weight]. It may be
    text, xlsx, Parquet, npy or Matrix Market; - is standard input.

    \b
    Examples:
      factorcorr nearest stressed.csv -o valid.csv
      factorcorr nearest book.xlsx --sheet Matrix --fixed book.xlsx#Keep --lower 0 -o valid.xlsx
    """
    _run("nearest", settings)


@click.command(cls=Verb, short_help="Split any matrix into a low-rank part and outliers.")
@options.shared
@option(OUTPUT, "--outliers", "Write every outlier's labels and size.", metavar="OUT")
@options.loadings
@options.rank
@options.constraints
@flag(MODEL, "--exact", "Allow no noise: low rank plus outliers match every entry.")
@flag(MODEL, "--symmetric", "Keep both parts symmetric. FILE may be a triangle.")
@flag(MODEL, "--psd", "Keep both parts positive semidefinite as well.")
@options.penalty
@option(MODEL, "--sparse-penalty", "The penalty on outliers; inf allows none.", type=NUMBER)
@options.corrections
@option(MODEL, "--low-rank-bound", "The largest size of a low-rank entry.", type=float)
@option(MODEL, "--sparse-bound", "The largest size of an outlier.", type=float)
@options.diagonal
@options.transpose
@choice(SOLVER, "--solver", "admm is the dense reference.", "auto", "factored", "admm")
def decompose(**settings: Any) -> None:
    """Split a matrix with gaps into a low-rank part and outliers. -o writes the low-rank part.

    FILE is a table, or a list of row, column, value[, weight]. It may be text, xlsx, Parquet,
    npy or Matrix Market; - is standard input.

    \b
    Examples:
      factorcorr decompose sensors.csv -o clean.csv --outliers faults.csv
      factorcorr decompose ratings.mtx --sparse-penalty inf --save ratings.fcz
    """
    _run("decompose", settings)
