"""CSV, TSV and whitespace-separated text as a grid."""

import math
import re
from typing import Any

import charset_normalizer
import numpy as np
import pyarrow.compute as pc

from factorcorr.core.errors import InputError
from factorcorr.core.types import IntArray
from factorcorr.tables import numbers
from factorcorr.tables.cells import END, Cells
from factorcorr.tables.grid import EMPTY, Grid
from factorcorr.tables.limits import check_cells
from factorcorr.tables.options import Options

_NUMBER = re.compile(rb'\s*"?[-+(]?\d*(?:[.,]\d{3})*[.,]?\d+(?:[eE][-+]?\d+)?[%)*]*"?\s*')
_SAMPLE_BYTES = 6000
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def read_text(data: bytes, options: Options) -> Grid:
    """Return the cells of a text file."""
    data = _as_utf8(data)
    data = _without_markup(data)
    delimiter = options.delimiter or _delimiter(data)
    if delimiter == " ":
        data = _single_spaced(data)
    cells = Cells.split(data, delimiter.encode())
    chunks, ends, lines = cells.chunks, cells.ends, cells.lines
    starts = np.r_[0, ends[:-1] + 1]
    lengths = ends - starts
    height, width = len(ends), int(lengths.max()) + 1
    check_cells(height, width - 1)

    decimal = options.decimal or numbers.decimal_mark(
        chunks if delimiter != "," or b'"' in data else [],
        points_group=delimiter == ";",
        place=lambda cell: f"line {lines[np.searchsorted(ends, cell)]}",
    )
    total = int(ends[-1]) + 1
    values, kinds, start = np.empty(total), np.empty(total, np.uint8), 0
    for chunk, end in zip(chunks, cells.is_end, strict=True):
        span = slice(start, start := start + len(chunk))
        values[span], kinds[span] = numbers.parse(
            numbers.without(chunk, end | np.roll(end, 1)), decimal
        )
    # The first cell of a row is often a label. Set apart, it does not slow down the rest.
    values[starts], kinds[starts] = numbers.parse(cells.take(starts), decimal)

    def spell(rows: IntArray, columns: IntArray) -> Any:
        text = cells.take(starts[rows] + np.minimum(columns, lengths[rows]))
        return _restored(text, delimiter)

    return Grid(
        _rectangle(values, lengths, width, np.nan),
        _rectangle(kinds, lengths, width, EMPTY),
        rows=np.arange(height),
        columns=np.arange(width),
        lines=lines,
        lengths=lengths,
        speller=spell,
        unit="line",
        spaced=delimiter == " ",
    )


def _as_utf8(data: bytes) -> bytes:
    """Return the text in UTF-8, with plain line ends and one after the last line."""
    matches = charset_normalizer.from_bytes(
        data, threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    # Numbers give its language statistics nothing to go on, so take the first that decodes.
    match = min(matches, key=lambda each: _ENCODINGS.index(each.encoding), default=None)
    if match is not None and (match.encoding != "utf_8" or match.bom):
        data = str(match).encode()
    if match is None or b"\0" in data or END.encode() in data:
        raise InputError(
            "The file is not text in UTF-8, UTF-16 or Windows-1252, nor xlsx, Parquet, npy or "
            "Matrix Market."
        )
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return data if data.endswith(b"\n") else data + b"\n"


def _without_markup(data: bytes) -> bytes:
    """Remove the mark that NumPy puts before a header, and the rule that Markdown puts under it."""
    head = data[:_SAMPLE_BYTES]
    plain = re.sub(rb"(?m)^# |^\|[-:| ]*---[-:| ]*$", b"", head)
    return data if plain == head else plain + data[_SAMPLE_BYTES:]


def _delimiter(data: bytes) -> str:
    """Return the delimiter that puts the most digits into cells that are numbers.

    General dialect detectors go by row lengths, and so split a triangle at its decimal commas.
    """
    if declared := re.match(rb'"?sep=([,;|\t])"?\n', data):
        return declared[1].decode()
    middle = len(data) // 2
    sample = data[:_SAMPLE_BYTES]
    if middle > _SAMPLE_BYTES:
        sample += b"\n" + data[middle : middle + _SAMPLE_BYTES]
    sample = sample.replace("\xa0".encode(), b" ")
    sample = re.sub(rb'"[^"\n]*"', lambda cell: re.sub(rb"[,;|\t ]", b".", cell[0]), sample)

    def digits(delimiter: str) -> int:
        cells = sample.replace(delimiter.encode(), b"\n").split(b"\n")
        found = (cell for cell in cells if len(cell) < 64 and _NUMBER.fullmatch(cell))
        return len(re.sub(rb"\D", b"", b"".join(found)))

    best = max((mark for mark in "\t;|," if mark.encode() in sample), key=digits, default=" ")
    # Spaces also pad cells and occur in labels, so they must win by a margin.
    margin = 1.25 if best == "," else 10
    return " " if b" " in sample and digits(" ") > margin * digits(best) else best


def _single_spaced(data: bytes) -> bytes:
    data = data.replace(b"\t", b" ")
    while b"  " in data:
        data = data.replace(b"  ", b" ")
    return data.replace(b" \n", b"\n").replace(b"\n ", b"\n").removeprefix(b" ")


def _restored(text: Any, delimiter: str) -> Any:
    """Mend line breaks inside quoted cells, and lift the guard on labels like formulas."""
    text = pc.replace_substring(
        pc.replace_substring(text, delimiter + END + delimiter, " "), END, ""
    )
    return pc.replace_substring_regex(text, r"^'('*[-=+@])", r"\1")


def _rectangle(flat: np.ndarray, lengths: IntArray, width: int, fill: float) -> np.ndarray:
    if len(flat) == len(lengths) * width:
        return flat.reshape(-1, width)
    padded = np.full((len(lengths), width), fill, flat.dtype)
    padded[np.arange(width) <= lengths[:, None]] = flat
    return padded
