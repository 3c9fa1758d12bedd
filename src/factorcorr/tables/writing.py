"""Writing a labelled table at full precision, in the format that its file name asks for."""

import gzip
import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.files import atomic_write
from factorcorr.core.repair import Repair
from factorcorr.tables.progress import writing
from factorcorr.tables.sheets import Sheet, main_matrix, result_sheets, write_sheets

_ENDINGS = ".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".xlsx", ".parquet", ".npy"
_CELLS_AT_ONCE = 500_000
_LIKE_FORMULA = re.compile(r"\s*'*[-=+@]|[\t\r]")


def check_ending(path: str | os.PathLike[str]) -> str:
    """Return the ending of a file name, which must be that of a format that can be written."""
    name = Path(path).name.lower()
    if (ending := next(filter(name.endswith, _ENDINGS), None)) is None:
        raise InputError(f"{os.fspath(path)} must end in one of {', '.join(_ENDINGS)}.")
    return ending


def write_table(
    table: Any,
    target: str | os.PathLike[str] | IO[bytes],
    *,
    index: bool = True,
    progress: bool = False,
) -> None:
    """Write a table so that every number reads back exactly. The file is whole or untouched.

    Parameters
    ----------
    table : DataFrame or array
    target : path or binary file
        The ending gives the format: csv, tsv, txt, csv.gz, tsv.gz, xlsx, parquet, or npy, which
        has no labels. An open file gets CSV.
    index : bool
        Whether to write the row labels.
    progress : bool
        Whether to show a progress bar on long work.
    """
    frame = pd.DataFrame(table)
    if not isinstance(target, str | os.PathLike):
        _write_text(frame, target, ",", index, progress)
        return
    ending = check_ending(target)
    delimiter = "," if "csv" in ending else "\t"
    with atomic_write(target) as file:
        if ending == ".xlsx":
            write_sheets([Sheet("Table", frame, index=index)], file, progress)
        elif ending == ".parquet":
            _write_parquet(frame, file, index)
        elif ending == ".npy":
            _write_npy(frame, file)
        elif ending.endswith(".gz"):
            with gzip.GzipFile("", "wb", 3, file, mtime=0) as packed:
                _write_text(frame, packed, delimiter, index, progress)
        else:
            _write_text(frame, file, delimiter, index, progress)


def write_result(
    result: FactorModel | Repair | Decomposition,
    target: str | os.PathLike[str] | IO[bytes],
    *,
    given: Any = None,
    covariance: bool = False,
    preface: str = "",
    progress: bool = False,
) -> None:
    """Write a result's matrix. A workbook also gets its loadings, changes, outliers and summary.

    Parameters
    ----------
    result : FactorModel, Repair or Decomposition
    target : path or binary file
        As for `write_table`.
    given : table or Entries, optional
        What `complete` or `decompose` was given, so that a workbook can mark the filled cells.
    covariance : bool
        Write a factor model's covariance, and not its correlation.
    preface : str
        Text for the top of a workbook's summary.
    progress : bool
        Whether to show a progress bar on long work.
    """
    if isinstance(target, str | os.PathLike) and check_ending(target) == ".xlsx":
        sheets = result_sheets(result, given, covariance, preface)
        with atomic_write(target) as file:
            write_sheets(sheets, file, progress)
    else:
        write_table(main_matrix(result, covariance), target, progress=progress)


def _write_text(frame: Any, file: Any, delimiter: str, index: bool, progress: bool) -> None:
    field = partial(_field, delimiter=delimiter)
    header = list(map(field, frame.columns))
    labels = [field(label) for label in _plain_dates(frame.index)] if index else []
    corner = [field(frame.index.name or "")] if index else []
    # Without a byte-order mark, Excel takes UTF-8 for the local code page.
    is_numeric = all(dtype.kind == "f" for dtype in frame.dtypes)
    words = [] if is_numeric else frame.select_dtypes(exclude="number").to_numpy().ravel()
    is_ascii = all(str(text).isascii() for text in (*corner, *header, *labels, *words))
    file.write(
        (delimiter.join(corner + header) + "\n").encode("utf-8" if is_ascii else "utf-8-sig")
    )
    step = _CELLS_AT_ONCE // max(frame.shape[1], 1) + 1
    values = frame.to_numpy() if is_numeric else None
    for start in writing(range(0, len(frame), step), progress):
        part = slice(start, start + step)
        lines = (
            _mixed_lines(frame.iloc[part], field, delimiter)
            if values is None
            else _number_lines(values[part], delimiter)
        )
        if index:
            lines = [
                label + delimiter + line for label, line in zip(labels[part], lines, strict=True)
            ]
        file.write(("\n".join(lines) + "\n").encode())


def _number_lines(values: np.ndarray, delimiter: str) -> list[str]:
    """Arrow prints the shortest digits that read back exactly, several times faster than pandas."""
    if not values.size:
        return [""] * len(values)
    cells = pa.array(values.ravel(), from_pandas=True).cast(pa.string()).fill_null("")
    starts = np.arange(len(values) + 1, dtype=np.int32) * values.shape[1]
    return pc.binary_join(pa.ListArray.from_arrays(starts, cells), delimiter).to_pylist()


def _mixed_lines(frame: Any, field: Callable[[Any], str], delimiter: str) -> list[str]:
    columns = [
        _number_lines(column.to_numpy()[:, None], delimiter)
        if column.dtype.kind == "f"
        else list(map(field, _plain_dates(pd.Index(column))))
        for _, column in frame.items()
    ]
    return list(map(delimiter.join, zip(*columns, strict=True)))


def _plain_dates(labels: Any) -> Any:
    return labels.astype(str) if isinstance(labels, pd.DatetimeIndex) else labels


def _field(label: Any, delimiter: str) -> str:
    """Return a label as a CSV field that a spreadsheet will not take for a formula."""
    text = str(label)
    if isinstance(label, str) and _LIKE_FORMULA.match(text):
        text = "'" + text
    # Spreadsheets in some countries split on semicolons whatever the file's name says.
    if delimiter in text or re.search(r'[",;\t\r\n]', text):
        return '"' + text.replace('"', '""') + '"'
    return text


def _write_parquet(frame: Any, file: IO[bytes], index: bool) -> None:
    import pyarrow.parquet

    frame = frame.set_axis(list(map(str, frame.columns)), axis=1)
    if frame.index.dtype == object:
        frame.index = frame.index.map(str)
    if frame.index.name in frame.columns:
        frame = frame.rename_axis(index=None)
    table = pa.Table.from_pandas(frame, preserve_index=index, nthreads=1)
    pyarrow.parquet.write_table(table, file, use_dictionary=False)


def _write_npy(frame: Any, file: IO[bytes]) -> None:
    if any(dtype.kind not in "fiub" for dtype in frame.dtypes):
        raise InputError("An npy file cannot hold this table's labels. Use csv, xlsx or parquet.")
    # numpy.save bypasses the file object, and then hides the reason for a failed write.
    array, npy = np.ascontiguousarray(frame), np.lib.format
    npy.write_array_header_1_0(file, npy.header_data_from_array_1_0(array))
    file.write(array.data)
