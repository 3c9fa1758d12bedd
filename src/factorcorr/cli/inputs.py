"""From a command's files to a verb's arguments."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, fields
from typing import Any

import click
import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from factorcorr import tables
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.extras import require
from factorcorr.tables.prices import look_like_prices
from factorcorr.tables.streaming import should_stream

_CONNECT_SECONDS = 10


@dataclass(frozen=True)
class Problem:
    """A verb's data, the arguments that came from other files, and an account of what was read."""

    data: Any
    account: list[str]
    arguments: dict[str, Any] = field(default_factory=dict)


def input_paths(settings: dict[str, Any]) -> list[str]:
    """Return every file that the command will read."""
    beside = (settings[name] for name in ("weights", "fixed", "lower", "upper") if name in settings)
    direct = (settings[name] for name in ("file", "start") if name in settings)
    return [*direct, *(_path_and_sheet(text)[0] for text in beside)]


def read_problem(verb: str, settings: dict[str, Any], stack: ExitStack) -> Problem:
    """Read a command's files. The settings that this uses up are removed."""
    names = [each.name for each in fields(tables.Options) if each.name in settings]
    options = {name: settings.pop(name) for name in names}
    if verb == "estimate":
        return _read_observations(settings, options, stack)
    symmetric = verb != "decompose" or "psd" in settings or "symmetric" in settings
    reader = tables.read_matrix if symmetric else tables.read_table
    matrix = reader(_source(settings.pop("file")), **options)
    problem = Problem(
        matrix.frame(symmetric=True) if verb == "nearest" else matrix.data, [matrix.summary()]
    )
    if "fixed_as" in settings and "fixed" not in settings:
        raise click.UsageError("--fixed-as needs --fixed.")
    if matrix.weights is not None:
        if "weights" in settings:
            raise InputError(f"{matrix.name} lists weights, so --weights would be a second set.")
        listed = matrix.with_values(matrix.weights)
        problem.arguments["weights"] = (
            listed.frame(symmetric=True) if verb == "nearest" else matrix.weights
        )
    for name in "weights", "fixed", "lower", "upper":
        if name not in settings:
            continue
        text = settings.pop(name)
        if name in ("lower", "upper") and (number := _as_number(text)) is not None:
            problem.arguments[name] = number
            continue
        found = _read_beside(text, matrix, symmetric, options.get("decimal"))
        argument, title = _as_argument(
            name, found, verb, settings.pop("fixed_as", None) if name == "fixed" else None
        )
        problem.arguments[name] = argument
        problem.account.append(
            " ".join([f"Read {title} from {os.path.basename(text)}.", *found.notes])
        )
    return problem


def _read_observations(
    settings: dict[str, Any], options: dict[str, Any], stack: ExitStack
) -> Problem:
    path, prices = settings.pop("file"), settings.pop("prices", False)
    address, arguments = settings.pop("scheduler", None), {}
    if "start" in settings:
        from factorcorr.core.storage import load

        arguments["start"] = load(settings.pop("start"))
    if settings.pop("stream", False) or address or should_stream(path):
        in_order = "half_life" in settings
        data, summary = tables.stream_panel(path, prices=prices, in_order=in_order, **options)
        account = [summary]
        stack.enter_context(_blaming(path))
        if address:
            stack.enter_context(_cluster(address))
    else:
        panel = tables.read_panel(_source(path), **options)
        data, account = panel.data, [panel.summary()]
        if prices:
            data = tables.returns_from_prices(data)
        elif look_like_prices(data):
            account.append("The columns wander as prices do. If they are prices, pass --prices.")
    needs_order = prices or "half_life" in settings
    if needs_order and not isinstance(data.index, pd.DatetimeIndex):
        account.append("Took the last row as the newest.")
    if prices:
        account.append("Turned the prices into simple returns, with none across a gap.")
    return Problem(data, account, arguments)


@contextmanager
def _blaming(path: str) -> Iterator[None]:
    """Name the data set if a part of it turns out to be damaged, long after it was opened."""
    try:
        yield
    except pa.ArrowException as error:
        raise InputError(f"{path} cannot be streamed as Parquet: {error}") from error


@contextmanager
def _cluster(address: str) -> Iterator[None]:
    """Run Dask's work on the scheduler at an address."""
    distributed = require("distributed", "dask")
    try:
        client = distributed.Client(address, timeout=_CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at {address}: {error}.") from error
    if not client.nthreads():
        click.echo(f"Waiting for a worker to join {address}.", err=True)
    with client:
        try:
            yield
        except distributed.KilledWorker as error:
            raise InputError(
                "Workers keep dying on one part of the data, most often for lack of memory. "
                "Give them more, or split the data into smaller files."
            ) from error
        except CancelledError as error:
            raise InputError(f"The scheduler at {address} dropped the work: {error}") from error


def _read_beside(text: str, matrix: tables.Reading, symmetric: bool, decimal: str | None) -> Any:
    path, sheet = _path_and_sheet(text)
    try:
        return tables.read_beside(
            _source(path), matrix, symmetric=symmetric, sheet=sheet, decimal=decimal
        )
    except InputError as error:
        if "--sheet" in str(error):
            raise InputError(str(error).replace("--sheet", f"{path}#SHEET")) from None
        if " --" in str(error) and "--decimal" not in str(error):
            raise InputError(f"{error} Here, mend the file: such options are for FILE.") from None
        raise


def _as_argument(
    name: str, found: tables.Reading, verb: str, meaning: str | None
) -> tuple[Any, str]:
    """Return a file's content in the form that the verb takes, and what to call it."""
    data = found.data
    if name == "fixed":
        fixed = tables.as_fixed(found, meaning)
        if not scipy.sparse.issparse(fixed):
            return fixed, "fixed values"
        return fixed.toarray() if verb == "nearest" else fixed, "a mask of fixed entries"
    title = "weights" if name == "weights" else f"{name} bounds"
    if isinstance(data, pd.Series) and (verb, name) != ("nearest", "weights"):
        raise InputError(f"{found.name} has one column, but must give {title} for pairs.")
    if verb == "nearest" and isinstance(data, Entries):
        data = found.frame(symmetric=True)
    return data, title


def _source(path: str) -> Any:
    return sys.stdin.buffer if path == "-" else path


def _path_and_sheet(text: str) -> tuple[str, str | None]:
    path, mark, sheet = text.rpartition("#")
    return (path, sheet) if mark and not os.path.exists(text) else (text, None)


def _as_number(text: str) -> float | None:
    try:
        return None if np.isnan(number := float(text.replace(",", "."))) else number
    except ValueError:
        return None
