"""A file as a rectangle of cells, before anything is known of its layout."""

import unicodedata
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from factorcorr.core.types import BoolArray, FloatArray, IntArray

#: What a cell holds. MISSING is a marker such as ``#N/A``, and WORD is any other text.
EMPTY, MISSING, NUMBER, WORD = range(4)

#: Gives the text of cells as an Arrow array, from their rows and columns in the source.
Speller: TypeAlias = Callable[[IntArray, IntArray], Any]


@dataclass(frozen=True, eq=False)
class Grid:
    """Cells as numbers and kinds, with the way back to their text and place in the file.

    Attributes
    ----------
    numbers, kinds : ndarray
        The value of each cell (NaN unless it is a number), and what it holds.
    rows, columns : ndarray
        The position of each row and column in the source.
    lines : ndarray
        The number by which the user knows each row.
    lengths : ndarray
        The cells that each row has in the source, empty ones included.
    speller : callable
        Gives the text of cells.
    unit : str
        What the user calls a row.
    spaced : bool
        Whether runs of spaces separate the cells, so that none can be empty.
    """

    numbers: FloatArray
    kinds: np.ndarray
    rows: IntArray
    columns: IntArray
    lines: IntArray
    lengths: IntArray
    speller: Speller
    unit: str = "row"
    spaced: bool = False

    @classmethod
    def of(cls, numbers: FloatArray, kinds: np.ndarray, speller: Speller) -> "Grid":
        """Return the grid of a source whose rows are all complete."""
        height, width = numbers.shape
        rows = np.arange(height)
        lengths = np.full(height, width)
        return cls(numbers, kinds, rows, np.arange(width), rows + 1, lengths, speller)

    @property
    def height(self) -> int:
        """The number of rows."""
        return len(self.rows)

    @property
    def width(self) -> int:
        """The number of columns."""
        return len(self.columns)

    def keep_rows(self, keep: BoolArray) -> "Grid":
        """Return the rows that a mask selects."""
        at = _selector(keep)
        fields = "numbers", "kinds", "rows", "lines", "lengths"
        return replace(self, **{field: getattr(self, field)[at] for field in fields})

    def keep_columns(self, keep: BoolArray) -> "Grid":
        """Return the columns that a mask selects."""
        at = _selector(keep)
        return replace(
            self, numbers=self.numbers[:, at], kinds=self.kinds[:, at], columns=self.columns[at]
        )

    def spell(self, row: Any, column: Any) -> Any:
        """Return the trimmed text of cells, in file order, as an Arrow array."""
        rows, columns = np.broadcast_arrays(np.atleast_1d(self.rows[row]), self.columns[column])
        return pc.utf8_trim_whitespace(self.speller(rows, columns).cast(pa.string()).fill_null(""))

    def text(self, row: Any = slice(None), column: Any = slice(None)) -> list[str]:
        """Return the trimmed text of a row, a column or some of their cells."""
        return composed(self.spell(row, column))

    def place(self, row: int) -> str:
        """Name a row as the user would."""
        return f"{self.unit} {self.lines[row]}"

    def text_columns(self) -> BoolArray:
        """Tell which columns hold more words than numbers, in the rows that hold any number."""
        numeric = self.kinds == NUMBER
        words = (self.kinds == WORD)[_selector(numeric.any(axis=1))]
        return words.sum(axis=0, dtype=np.int32) > numeric.sum(axis=0, dtype=np.int32)


def composed(cells: Any) -> list[str]:
    """Return Arrow text as strings, with accents joined to their letters, as macOS does not."""
    return [
        text if text.isascii() else unicodedata.normalize("NFC", text) for text in cells.to_pylist()
    ]


def are_integers(numbers: FloatArray) -> bool:
    """Tell whether there are numbers, and all of them are whole."""
    return bool(numbers.size and (np.isfinite(numbers) & (numbers == np.rint(numbers))).all())


def are_distinct_integers(numbers: FloatArray) -> bool:
    """Tell whether the numbers could be labels."""
    return are_integers(numbers) and len(np.unique(numbers)) == len(numbers)


def are_counted(numbers: FloatArray) -> bool:
    """Tell whether the numbers count up from 0 or 1."""
    return len(numbers) > 1 and numbers[0] in (0, 1) and bool((np.diff(numbers) == 1).all())


def quoted(text: str) -> str:
    """Quote a cell in a message, cut short if it is long."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def _selector(mask: BoolArray) -> Any:
    """Return a slice where one will do, because it copies nothing."""
    at = np.flatnonzero(mask)
    return slice(at[0], at[-1] + 1) if at.size and at[-1] - at[0] == at.size - 1 else at
