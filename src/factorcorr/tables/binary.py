"""Parquet, NumPy and Matrix Market files."""

import io
from typing import Any

import numpy as np
import pyarrow as pa

from factorcorr.core.errors import InputError
from factorcorr.core.files import read_npy
from factorcorr.core.types import IntArray
from factorcorr.tables import numbers
from factorcorr.tables.grid import MISSING, NUMBER, Grid
from factorcorr.tables.limits import MOST_VARIABLES, check_cells
from factorcorr.tables.options import Options


def read_parquet(data: bytes, options: Options) -> tuple[list[str], Grid]:
    """Return the names and cells of a Parquet file. A pandas index comes first."""
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile(pa.BufferReader(data))
    check_cells(file.metadata.num_rows, file.metadata.num_columns)
    table = file.read(use_threads=False)
    table.validate(full=True)
    stored = (table.schema.pandas_metadata or {}).get("index_columns", [])
    order = sorted(range(table.num_columns), key=lambda at: table.field(at).name not in stored)
    table = table.select(order)
    values, kinds = np.empty(table.shape, order="F"), np.empty(table.shape, np.uint8, order="F")
    for at, column in enumerate(table.columns):
        values[:, at], kinds[:, at] = _parsed(column, table.field(at).name, options.decimal)

    def spell(rows: IntArray, columns: IntArray) -> Any:
        parts = [
            _as_text(table[at].take(rows[columns == at])) for at in np.unique(columns).tolist()
        ]
        return pa.concat_arrays(parts) if parts else pa.array([], pa.string())

    header = ["" if name.startswith("__index_level_") else name for name in table.column_names]
    return header, Grid.of(values, kinds, spell)


def read_array(data: bytes) -> Grid:
    """Return the cells of a NumPy file. A vector is one column."""
    array = read_npy(data)
    if array.ndim not in (1, 2) or array.dtype.kind in "mM" or not array.size:
        raise InputError(
            f"The array must be a table of numbers, not {array.dtype} of shape {array.shape}."
        )
    check_cells(len(array), array.size // len(array))
    return _array_grid(array.reshape(len(array), -1))


def read_matrix_market(data: bytes) -> Any:
    """Return a grid for the array format, and a SciPy COO array for the coordinate format."""
    import scipy.io
    import scipy.sparse

    if b"\x00" in data:
        raise InputError("The Matrix Market file is damaged: it holds a null character.")
    data = data if data.endswith(b"\n") else data + b"\n"
    height, width, count, layout, field, symmetry = scipy.io.mminfo(io.BytesIO(data))
    if field == "complex":
        raise InputError("The matrix is complex, and must be real.")
    if not 0 < min(height, width) <= max(height, width) <= MOST_VARIABLES:
        raise InputError(
            f"The matrix is {height:,} × {width:,}, and a side must be 1 to {MOST_VARIABLES:,}."
        )
    if symmetry != "general" and height != width:
        raise InputError(f"The matrix is declared {symmetry}, but is {height:,} × {width:,}.")
    if count > len(data):
        raise InputError(f"The file is cut short: it declares {count:,} entries.")
    check_cells(count, 1)
    matrix = scipy.io.mmread(io.BytesIO(data))
    return _array_grid(matrix) if layout == "array" else scipy.sparse.coo_array(matrix)


def _array_grid(array: np.ndarray) -> Grid:
    with np.errstate(invalid="ignore", over="ignore"):
        values = array.astype(np.float64)
    kinds = _kinds(values)
    return Grid.of(values, kinds, lambda rows, columns: pa.array(values[rows, columns]))


def _kinds(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), np.uint8(MISSING), np.uint8(NUMBER))


def _parsed(column: Any, name: str, decimal: str | None) -> tuple[np.ndarray, np.ndarray]:
    types = pa.types
    if types.is_nested(column.type):
        raise InputError(f"Column {name!r} holds {column.type}, not numbers or labels.")
    numeric = types.is_floating, types.is_integer, types.is_boolean, types.is_decimal, types.is_null
    if any(test(column.type) for test in numeric):
        values = column.cast(pa.float64(), safe=False).to_numpy()
        return values, _kinds(values)
    text = _as_text(column)
    decimal = decimal or numbers.decimal_mark([text], False, lambda row: f"row {row + 1}")
    return numbers.parse(text, decimal)


def _as_text(column: Any) -> Any:
    return column.cast(pa.string()).combine_chunks()
