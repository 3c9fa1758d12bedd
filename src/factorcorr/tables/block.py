"""A table once it is found: its header and body, and the checks that every layout shares."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.errors import InputError
from factorcorr.core.types import BoolArray, FloatArray, Labels
from factorcorr.tables.grid import EMPTY, MISSING, NUMBER, WORD, Grid, are_counted, quoted
from factorcorr.tables.options import Options

_MOST_QUOTED = 3
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
_UNNAMED = re.compile(r"|Unnamed: 0|\.\.\.1|index|#|no\.?", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Block:
    """The column names (None if there are none) and the rows below them.

    `notes` gathers, for the user, each decision that was taken on the way.
    """

    header: list[str] | None
    body: Grid
    options: Options
    notes: list[str]

    def keep_columns(self, keep: BoolArray) -> "Block":
        """Return the columns that a mask selects."""
        header = self.header and [self.header[at] for at in np.flatnonzero(keep)]
        return replace(self, header=header, body=self.body.keep_columns(keep))

    def without_columns(self, *columns: int) -> "Block":
        """Return all but these columns."""
        return self.keep_columns(~np.isin(np.arange(self.body.width), columns))

    def without_remarks(self, remarks: BoolArray) -> "Block":
        """Return all but these rows of text, and say that they were skipped."""
        note_skipped(self.body, remarks, self.notes)
        return replace(self, body=self.body.keep_rows(~remarks))

    def name(self, column: int) -> str:
        """Return a column's name, or an empty string."""
        return self.header[column] if self.header else ""

    def handle(self, column: int) -> str:
        """Name a column as an option would take it."""
        name = self.name(column)
        return quoted(name) if name else str(self.body.columns[column] + 1)

    def place(self, row: int, column: int) -> str:
        """Name a cell as the user would."""
        return f"{self.body.place(row)}, column {self.handle(column)}"

    def skip_option(self, row: int) -> str:
        """Return the option that leaves out a row."""
        return f"--skip {self.body.lines[row]}"

    def find_column(self, wanted: Any, option: str) -> int:
        """Return the position of the column with this name or number."""
        known = {str(column + 1): at for at, column in enumerate(self.body.columns)}
        known |= {name.casefold(): at for at, name in enumerate(self.header or ())}
        known |= {name: at for at, name in enumerate(self.header or ())}
        wanted = str(wanted).strip()
        if (at := known.get(wanted, known.get(wanted.casefold()))) is None:
            raise InputError(f"{option} names the column {wanted!r}, which the table lacks.")
        return at

    def cleaned(self) -> "Block":
        """Apply the options that remove rows, columns and codes."""
        options = self.options
        block = replace(self, body=self.body.keep_rows(~np.isin(self.body.lines, [*options.skip])))
        block = block.without_columns(*(block.find_column(name, "--drop") for name in options.drop))
        if block.body.numbers.size == 0:
            raise InputError("The table has no data.")
        return block

    def without_counter(self) -> "Block":
        """Drop the row numbers that pandas and R put before a table that has labels of its own."""
        body = self.body
        counts = self.header and _UNNAMED.fullmatch(self.name(0)) and body.width > 2
        if counts and self.options.index is None and body.text_columns()[1:].any():
            first = body.numbers[:, 0]
            if are_counted(first) or (not self.name(0) and (np.diff(first) > 0).all()):
                return self.without_columns(0)
        return self

    def without_comments(self, comments: list[int]) -> "Block":
        """Return all but these columns of text, and say that they were left out."""
        self.notes.extend(f"Left out the text in column {self.handle(at)}." for at in comments)
        return self.without_columns(*comments)

    def bare_rows(self, *labels: int) -> BoolArray:
        """Tell which rows hold nothing outside these columns."""
        filled = self.body.kinds != EMPTY
        filled[:, labels] = False
        return ~filled.any(axis=1)

    def check_lengths(self, short: BoolArray | None = None) -> None:
        """Refuse rows with too few cells: they are cut off, or one of their cells is lost."""
        body = self.body
        if short is None:
            short = body.lengths <= body.columns[-1]
        short = short & (body.kinds == NUMBER).any(axis=1) if short.any() else short
        if short.any() and not self.options.as_is:
            row = int(short.argmax())
            raise InputError(
                f"The table is {body.columns[-1] + 1} cells wide, but {body.place(row)} has "
                f"{body.lengths[row]}. Mend it, leave it out with {self.skip_option(row)}, or pass "
                "--as-is to take the last cells as blank."
            )

    def values(self) -> FloatArray:
        """Return the body, in which every cell must be a number, with the user's codes blanked."""
        body = self.body
        if (words := body.kinds == WORD).any():
            row, column = map(int, np.unravel_index(words.argmax(), words.shape))
            text = quoted(body.text(row, column)[0])
            if body.text_columns()[column] or not (body.kinds[:, column] == NUMBER).any():
                raise InputError(
                    f"Column {self.handle(column)} holds text, such as {text} in "
                    f"{body.place(row)}. Leave it out with --drop {self.handle(column)}."
                )
            raise InputError(
                f"{text} in {self.place(row, column)} is not a number. Mend it, pass --missing "
                f"{text} if it marks a gap, or leave the {body.unit} out with "
                f"{self.skip_option(row)}."
            )
        # Only now, because the same number may be a row's id or a column's name.
        if codes := self.options.codes:
            body.numbers[np.isin(body.numbers, codes)] = np.nan
        return body.numbers

    def column_labels(self) -> Labels:
        """Return the header as labels; each column must have one of its own."""
        if self.header is None:
            return None
        seen: dict[str, int] = {}
        for column, name in enumerate(self.header):
            number = self.body.columns[column] + 1
            if not name:
                raise InputError(
                    f"Column {number} has values but no name. Name it, leave it out with "
                    f"--drop {number}, or pass --header LINE to say where the names are."
                )
            if seen.setdefault(name, number) != number:
                raise InputError(
                    f"Columns {seen[name]} and {number} are both named {quoted(name)}. Rename "
                    f"one, or leave it out with --drop {number}."
                )
        return as_labels(self.header)

    def row_texts(self, column: int) -> list[str]:
        """Return a column of labels; each row must have one."""
        self.check_labelled(column)
        return self.body.text(column=column)

    def check_labelled(self, column: int) -> None:
        """Refuse a row whose label is lacking."""
        kinds = self.body.kinds[:, column]
        # Among words, NA may be North America. Among numbers it is a gap.
        empty = (kinds == EMPTY) | ((kinds == MISSING) & ~(kinds == WORD).any())
        if empty.any():
            row = int(empty.argmax())
            raise InputError(
                f"There is no label in {self.place(row, column)}. Add one, or leave the "
                f"{self.body.unit} out with {self.skip_option(row)}."
            )


def as_labels(texts: list[str], name: str | None = None) -> Labels:
    """Return labels as integers if all of them are written as such, and as text otherwise."""
    whole = all(map(_INTEGER.fullmatch, texts))
    return pd.Index(list(map(int, texts)) if whole else texts, name=name or None)


def key(label: Any) -> str:
    """Return what is left of a label when case and punctuation are ignored. A+ is not A-."""
    return re.sub(r"_|[^\w+-]|-(?=\w)", "", str(label)).casefold()


def with_missing(grid: Grid, options: Options) -> Grid:
    """Blank the cells that hold one of the user's words for a gap. The grid is changed."""
    if words := [str(code).strip() for code in options.missing]:
        found = grid.kinds == WORD
        for column in np.flatnonzero(found.any(axis=0)):
            rows = np.flatnonzero(found[:, column])
            grid.kinds[rows[np.isin(grid.text(rows, column), words)], column] = MISSING
    return grid


def note_skipped(grid: Grid, skipped: BoolArray, notes: list[str]) -> None:
    """Say which rows of text were skipped."""
    rows = np.flatnonzero(skipped)
    rows = rows[(grid.kinds[rows] != EMPTY).any(axis=1)]
    if rows.size:
        first = (grid.kinds[rows[:_MOST_QUOTED]] != EMPTY).argmax(axis=1)
        shown = [
            f"{grid.place(row)} ({quoted(grid.text(row, column)[0])})"
            for row, column in zip(rows, first, strict=False)
        ]
        more = f" and {rows.size - len(shown):,} more" if rows.size > len(shown) else ""
        notes.append(f"Skipped {', '.join(shown)}{more}.")
