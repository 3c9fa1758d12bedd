"""From a path or a stream to the table inside it. The content decides the format, not the name."""

import gzip
import io
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any, TypeAlias

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.memory import check_dense
from factorcorr.tables import binary
from factorcorr.tables.block import Block, with_missing
from factorcorr.tables.delimited import read_text
from factorcorr.tables.finding import find_table
from factorcorr.tables.grid import Grid
from factorcorr.tables.limits import MOST_BYTES, check_bytes
from factorcorr.tables.options import Options
from factorcorr.tables.workbook import choose, read_workbook

Source: TypeAlias = str | os.PathLike[str] | IO[bytes]

_PIECE = 2**24


def open_table(source: Source, options: Options, notes: list[str]) -> Any:
    """Return the `Block` in a file, or a SciPy COO array if the file is a sparse matrix."""
    data = _read(source)
    if data.startswith(b"\x1f\x8b"):
        with _as_damage("gzip"):
            data = _read_stream(gzip.GzipFile(fileobj=io.BytesIO(data)))
    if not data or data.isspace():
        raise InputError("The file is empty.")
    if data.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("This is an old xls workbook, or has a password. Save it as plain xlsx.")
    if data.startswith(b"PK\x03\x04"):
        return _open_archive(data, options, notes)
    if data.startswith(b"PAR1") and (data.endswith(b"PAR1") or b"\x00" in data):
        with _as_damage("Parquet"):
            header, grid = binary.read_parquet(data, options)
        return _typed(header, grid, options, notes)
    if data.startswith(b"\x93NUMPY"):
        with _as_damage("npy"):
            return _typed(None, binary.read_array(data), options, notes)
    if data[:14].lower() == b"%%matrixmarket":
        with _as_damage("Matrix Market"):
            matrix = binary.read_matrix_market(data)
        if isinstance(matrix, Grid):
            return _typed(None, matrix, options, notes)
        matrix.data = np.where(np.isin(matrix.data, options.codes), np.nan, matrix.data)
        return matrix.T if options.transpose else matrix
    return find_table(read_text(data, options), options, notes)


def _typed(header: list[str] | None, grid: Grid, options: Options, notes: list[str]) -> Block:
    return Block(header, with_missing(grid, options), options, notes).cleaned()


def _open_archive(data: bytes, options: Options, notes: list[str]) -> Block:
    with _as_damage("xlsx"), zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        check_bytes(size)
        check_dense((size // 8,), "The unpacked file")
        names = archive.namelist()
        if names and all(name.endswith(".npy") for name in names):
            name = choose(options.sheet, [name.removesuffix(".npy") for name in names])
            return _typed(None, binary.read_array(archive.read(name + ".npy")), options, notes)
        if not any(name.endswith("workbook.xml") for name in names):
            raise InputError("This archive is not an xlsx workbook. Unpack it, or save it as xlsx.")
        grid = read_workbook(data, options, notes)
    return find_table(grid, options, notes)


def _read(source: Source) -> bytes:
    if not isinstance(source, str | os.PathLike):
        return _read_stream(source)
    try:
        with open(source, "rb") as file:
            check_bytes(size := os.fstat(file.fileno()).st_size)
            return file.read() if size else _read_stream(file)
    except OSError as error:
        raise InputError(f"The file cannot be read: {error.strerror}.") from error


def _read_stream(stream: Any) -> bytes:
    buffer = io.BytesIO()
    while buffer.tell() <= MOST_BYTES and (piece := stream.read(_PIECE)):
        buffer.write(piece.encode() if isinstance(piece, str) else piece)
    check_bytes(buffer.tell())
    return buffer.getvalue()


@contextmanager
def _as_damage(kind: str) -> Iterator[None]:
    """Report whatever a format's parser raises as a damaged file."""
    try:
        yield
    except (InputError, MemoryError, KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:  # A panic in calamine is not an Exception.
        detail = str(error).strip().rstrip(".").partition("\n")[0][:200]
        raise InputError(f"The {kind} file is damaged or cut short: {detail}.") from error
