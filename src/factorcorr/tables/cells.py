"""Delimited text as one long run of cells, in which rows may have any length."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from factorcorr.core.errors import InputError
from factorcorr.core.types import BoolArray, IntArray
from factorcorr.tables.limits import check_cells
from factorcorr.tables.numbers import translated

#: The cell that follows each row. A file that holds this character is not text. NUL would do, but
#: older versions of Arrow's parser overlook a line end that follows one.
END = "\x03"
_PIECE_BYTES = 2**21
_LONGEST_PIECE = 2**28


@dataclass(frozen=True, eq=False)
class Cells:
    """Every cell in file order, with `END` after each row. Empty cells are null.

    Attributes
    ----------
    chunks : list of pyarrow.StringArray
    is_end : list of ndarray
        For each chunk, which of its cells are `END`.
    ends, lines : ndarray
        For each row, the position of its `END`, and the line on which it starts.
    """

    chunks: list[Any]
    is_end: list[BoolArray]
    ends: IntArray
    lines: IntArray

    @classmethod
    def split(cls, data: bytes, delimiter: bytes) -> Self:
        """Split UTF-8 text in which every line has an end."""
        chunks, is_end, lines, line, count = [], [], [], 1, 0
        for piece in _pieces(data):
            marked = piece.replace(b"\n", delimiter + END.encode() + delimiter)
            cells = _split_plain(marked, delimiter) or _split_quoted(marked, delimiter)
            check_cells(count := count + len(cells), 1)
            ends = pc.equal(cells, END).fill_null(False).to_numpy(zero_copy_only=False)
            spans = _line_spans(cells, ends) if b'"' in piece else np.ones(ends.sum(), int)
            starts = line + np.r_[0, spans.cumsum()]
            if not ends[-1]:
                raise InputError(f"A quote in line {starts[-1]} is never closed.")
            chunks.append(cells)
            is_end.append(ends)
            lines.append(starts[:-1])
            line = starts[-1]
        return cls(chunks, is_end, np.flatnonzero(np.concatenate(is_end)), np.concatenate(lines))

    def take(self, positions: IntArray) -> Any:
        """Return the cells at ascending `positions`, without joining the chunks."""
        starts = np.cumsum([0, *map(len, self.chunks)])
        parts = np.split(positions, np.searchsorted(positions, starts[1:-1]))
        taken = [
            chunk.take(part - start)
            for chunk, part, start in zip(self.chunks, parts, starts, strict=False)
            if part.size
        ]
        return pa.concat_arrays(taken) if taken else pa.array([], pa.string())


def _pieces(data: bytes) -> Iterator[bytes]:
    """Cut text at line ends outside quotes, into pieces that stay in the processor's cache."""
    start = 0
    while start < len(data):
        piece = data[start : data.find(b"\n", start + _PIECE_BYTES) + 1 or None]
        if b'"' in piece and np.count_nonzero(np.frombuffer(piece, np.uint8) == ord('"')) % 2:
            piece = data[start:]
        if len(piece) > _LONGEST_PIECE:
            raise InputError("The text has a line of over 256 MB, or a quote that is never closed.")
        yield piece
        start += len(piece)


def _split_plain(text: bytes, delimiter: bytes) -> Any:
    """Cut at each delimiter, which is faster than parsing. Give None if quotes need a parser."""
    codes = np.frombuffer(text, np.uint8)
    cuts = np.flatnonzero(codes == delimiter[0])
    edges = np.zeros(2 * len(cuts), np.int32)
    edges[1::2], edges[2::2] = cuts, cuts[:-1] + 1
    starts, stops = edges[::2], edges[1::2]
    if b'"' in text:
        is_quote = codes == ord('"')
        quoted = is_quote[starts] & is_quote[stops - 1] & (stops - starts > 1)
        if 2 * np.count_nonzero(quoted) != np.count_nonzero(is_quote):
            return None
        starts += quoted
        stops -= quoted
    # The edges make an array of cells and the delimiters between them, with no copy of the text.
    spaced = pa.StringArray.from_buffers(len(edges) - 1, pa.py_buffer(edges), pa.py_buffer(text))
    return spaced.take(pa.array(np.arange(0, len(edges), 2), mask=starts == stops))


def _split_quoted(text: bytes, delimiter: bytes) -> Any:
    """Parse CSV. Parsers want rows of one length, so each cell is put on a line of its own."""
    from pyarrow import csv

    if delimiter != b" ":
        text = text.replace(delimiter + b' "', delimiter + b'"')
    try:
        table = csv.read_csv(
            pa.py_buffer(text.replace(delimiter, b"\n")),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=["cell"]),
            csv.ParseOptions(delimiter=delimiter.decode(), ignore_empty_lines=False),
            csv.ConvertOptions(
                column_types={"cell": pa.string()}, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid as error:
        raise InputError("The text is damaged, or has a quote that is never closed.") from error
    return translated(table["cell"].combine_chunks(), b"\n", delimiter)


def _line_spans(cells: Any, ends: BoolArray) -> IntArray:
    """Count the lines of each row. A quoted cell may span several, and then holds `END`."""
    if cells.buffers()[2].to_pybytes().count(END.encode()) == ends.sum():
        return np.ones(ends.sum(), int)
    breaks = pc.count_substring(cells, END).fill_null(0).to_numpy()
    return np.diff(breaks.cumsum()[ends], prepend=0)
