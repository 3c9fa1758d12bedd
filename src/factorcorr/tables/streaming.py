"""A Parquet data set as a Dask frame, so that it never has to fit in memory."""

import io
import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
import pyarrow as pa

from factorcorr.core.errors import InputError
from factorcorr.core.extras import require
from factorcorr.tables import dates
from factorcorr.tables.limits import MOST_BYTES, MOST_CELLS
from factorcorr.tables.options import Options
from factorcorr.tables.prices import returns_from_prices
from factorcorr.tables.reading import read_panel

#: Reading a table and fitting it in memory takes about this many bytes for each cell.
_BYTES_PER_CELL = 64
_SAMPLE_ROWS = 1000
_USABLE_OPTIONS = {"index", "drop", "missing", "date_format", "as_is"}


def should_stream(path: str | os.PathLike[str]) -> bool:
    """Tell whether `path` is a folder, or a Parquet file that is too large to read at once."""
    if os.path.isdir(path):
        return True
    if not os.path.isfile(path) or Path(path).suffix.lower() not in (".parquet", ".pq"):
        return False
    import pyarrow.parquet

    try:
        metadata = pyarrow.parquet.read_metadata(path)
    except (OSError, pa.ArrowException):  # The ordinary reader will say what is wrong.
        return False
    most = min(MOST_CELLS, psutil.virtual_memory().available // _BYTES_PER_CELL)
    return metadata.num_rows * metadata.num_columns > most or os.path.getsize(path) > MOST_BYTES


def stream_panel(
    path: str | os.PathLike[str], *, prices: bool = False, in_order: bool = False, **options: Any
) -> tuple[Any, str]:
    """Open a wide Parquet file, or a folder of them, as a Dask frame for `estimate`.

    The first rows decide which column holds the labels, as in `read_panel`.

    Parameters
    ----------
    path : path
        Workers of a cluster must find the files at this same path.
    prices : bool
        Turn prices into returns, as `returns_from_prices` does.
    in_order : bool
        Refuse dates that are out of order. Prices always must be in order.
    **options
        Of the fields of `Options`: index, drop, missing, date_format and as_is.

    Returns
    -------
    dask.dataframe.DataFrame
    str
        What will be read, in plain words.
    """
    name, location = os.fspath(path), os.path.abspath(path)
    chosen, defaults = Options(**options), Options()
    for option in sorted(set(options) - _USABLE_OPTIONS):
        if getattr(chosen, option) != getattr(defaults, option):
            raise InputError(f"--{option.replace('_', '-')} cannot be used when streaming.")
    frames = require("dask.dataframe", "dask")
    columns, time, height, notes = _survey(name, options)
    frame = frames.read_parquet(
        location,
        columns=columns if time is None else [time, *columns],
        index=False,
        split_row_groups="adaptive",
        blocksize="32MiB",
    )
    prepare = partial(_prepared, columns=columns, time=time, options=chosen)
    meta = pd.DataFrame(columns=columns, dtype=float)
    if prices or in_order:
        prepare = partial(_in_order, prepare=prepare, prices=prices)
        frame = frame.map_overlap(prepare, 1, 0, meta=meta)
    else:
        frame = frame.map_partitions(prepare, time=None, meta=meta, enforce_metadata=False)
    size = f"{height:,} × {len(columns):,}"
    return frame, " ".join([f"Streamed a {size} table from {Path(location).name}.", *notes])


def _survey(name: str, options: dict[str, Any]) -> tuple[list[str], str | None, int, list[str]]:
    """Return the columns of values, the column of times, the rows, and notes for the user."""
    import pyarrow.dataset
    import pyarrow.parquet

    try:
        dataset = pyarrow.dataset.dataset(name, format="parquet")
        if not (height := dataset.count_rows()):
            raise InputError(f"{name} holds no rows of Parquet data.")
        for fragment in dataset.get_fragments():
            if differing := set(fragment.physical_schema.names) ^ set(dataset.schema.names):
                raise InputError(
                    f"{fragment.path} and {dataset.files[0]} must have the same columns, but only "
                    f"one has {min(differing)!r}."
                )
        files = map(pyarrow.parquet.ParquetFile, dataset.files)
        head = next(batch for file in files for batch in file.iter_batches(_SAMPLE_ROWS))
    except (OSError, pa.ArrowException) as error:
        raise InputError(f"{name} cannot be streamed as Parquet: {error}") from error
    sample = io.BytesIO()
    pyarrow.parquet.write_table(pa.Table.from_batches([head]), sample)
    sample.seek(0)
    sample.name = name
    found = read_panel(sample, **options)
    columns = list(map(str, found.data.columns))
    if not set(columns) <= set(head.schema.names):
        raise InputError(f"{name} is a long list. To be streamed, it needs a column per variable.")
    rows = found.data.index
    time = rows.name or "__index_level_0__"
    is_time = time in head.schema.names and (
        isinstance(rows, pd.DatetimeIndex) or dates.readings(list(map(str, rows)), None)
    )
    notes = [note for note in found.notes if "labels" in note]
    return columns, time if is_time else None, height, notes


def _prepared(part: Any, columns: list[str], time: str | None, options: Options) -> Any:
    try:
        values = part[columns].to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"Streamed values must be numbers: {error}.") from None
    values = np.where(np.isin(values, options.codes), np.nan, values) if options.codes else values
    if time is None:
        return pd.DataFrame(values, columns=columns, copy=False)
    try:
        times = pd.to_datetime(part[time], format=options.date_format or "ISO8601", utc=True)
    except ValueError:
        raise InputError(f"Column {time!r} needs --date-format to be streamed.") from None
    return pd.DataFrame(values, pd.DatetimeIndex(times), columns, copy=False)


def _in_order(part: Any, prepare: Any, prices: bool) -> Any:
    """Check a partition, which starts with the last row of the one before, and keep its length."""
    frame = prepare(part)
    if (late := np.flatnonzero(frame.index[1:] <= frame.index[:-1])).size:
        raise InputError(
            f"Streamed rows must be in order of time, but {frame.index[late[0] + 1]} follows "
            f"{frame.index[late[0]]}. Files are read in the order of their names."
        )
    values = frame.to_numpy()
    if prices:
        values = np.full(frame.shape, np.nan)
        values[1:] = returns_from_prices(frame) if len(frame) else np.nan
    return pd.DataFrame(values, part.index, frame.columns, copy=False)
