"""A rectangular table, with or without a column of dates or ids."""

import re
from typing import Any

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table
from factorcorr.core.types import Labels
from factorcorr.tables import dates, doubts
from factorcorr.tables.block import Block, as_labels
from factorcorr.tables.grid import (
    NUMBER,
    WORD,
    are_counted,
    are_distinct_integers,
    are_integers,
    quoted,
)

_TIME = re.compile(
    r"(.*[ _])?(date|datum|time ?stamp)|day|week|month|year|period|yyyymm(dd)?", re.I
)
_ID = re.compile(
    r"(?i:id([ _].*|stud|num|no)?|.*[ _]id|(case|user|subject|person|resp)id|subject|respondent"
    r"|participant|person|user|study|case|row|obs|index|time|t|no\.?|nr\.?|#|unnamed: 0|\.\.\.1)"
    r"|.*[a-z]I[dD]|"
)
_LABEL = re.compile(r"id|date", re.IGNORECASE)
#: By chance, this many integers are seldom in order.
_TELLING_ROWS = 8


def read_wide(block: Block, *, in_time: bool) -> Table:
    """Return a table's values and labels. With `in_time`, dated rows are put in order."""
    block = block.without_counter()
    column = label_column(block)
    texts, found = None, []
    if column is not None:
        found = _dates(block, column)
        block = block.without_remarks(remarks := _remarks(block, column, found))
        texts, found = block.row_texts(column), [each[~remarks] for each in found]
    name = "" if column is None else block.name(column)
    if column is not None:
        title = f"Column {block.handle(column)}" if name else "The first column"
        block.notes.append(f"{title} holds the row labels.")
        block.check_lengths()
        block = block.without_columns(column)
    if block.body.numbers.size == 0:
        raise InputError("The table has labels, but no values.")
    block.check_lengths()
    table = Table(block.values(), None, block.column_labels())
    doubts.check_statistics(block, texts)
    doubts.check_finite(block)
    doubts.check_codes(block)
    rows = None if texts is None else as_labels(texts, name)
    if block.options.transpose:
        found = dates.readings(block.header or [], block.options.date_format) if in_time else []
        table = Table(table.values.T, table.columns, rows)
        return by_time(table, block.header or [], found, block.notes)
    table = Table(table.values, rows, table.columns)
    if texts is None or not in_time:
        _check_distinct(block, texts or [])
    if in_time and texts is not None:
        _check_dated(block, texts, found)
        _check_one_clock(block, table.rows)
        table = by_time(table, texts, found, block.notes)
    is_undated = in_time and not found and not block.options.as_is
    if is_undated and dates.readings(block.header or [], None):
        raise InputError(
            "The column names are dates, but each row must be one observation. Pass "
            "--transpose to swap rows and columns, or --as-is if the columns are the variables."
        )
    return table


def label_column(block: Block) -> int | None:
    """Return the column that labels the rows, if any does."""
    body, wanted = block.body, block.options.index
    if wanted is not None:
        return None if str(wanted).lower() == "none" else block.find_column(wanted, "--index")
    is_text = body.text_columns() | ((body.kinds[0] == WORD) & ~(body.kinds == NUMBER).any(axis=0))
    if is_text[0]:
        return 0
    for column in map(int, np.flatnonzero(is_text)):
        texts = body.text(column=column)
        is_named = _TIME.fullmatch(name := block.name(column)) or _ID.fullmatch(name)
        if (is_named and len(set(texts)) == len(texts)) or dates.readings(texts, None):
            return column
    for column, name in enumerate(block.header or ()):
        if _LABEL.fullmatch(name):
            return column
    return 0 if body.width > 1 and _numbers_are_labels(block) else None


def by_time(table: Table, texts: list[str], found: list[Any], notes: list[str]) -> Table:
    """Put rows that have dates, or numbers for them, in order of time."""
    rows = table.rows
    if found and not found[0].hasnans:
        times, certain = dates.settle(texts, found)
        rows = times.rename(rows.name) if certain else rows
    elif rows is not None and rows.dtype.kind == "i" and _TIME.fullmatch(rows.name or ""):
        times = rows
        if not times.is_unique:
            return table
    else:
        return table
    if times.is_monotonic_increasing:
        return Table(table.values, rows, table.columns)
    notes.append("Put the rows in order of time.")
    order = np.argsort(times, kind="stable")
    return Table(table.values[order], rows[order], table.columns)


def is_time_name(name: str) -> bool:
    """Tell whether a column's name says that it holds times."""
    return _TIME.fullmatch(name) is not None


def _numbers_are_labels(block: Block) -> bool:
    first, name = block.body.numbers[:, 0], block.name(0)
    first = first[block.body.kinds[:, 0] == NUMBER]
    if block.header is not None:
        if not name or (_TIME.fullmatch(name) and are_integers(first)):
            return True
        if (_ID.fullmatch(name) or _TIME.fullmatch(name)) and (
            are_distinct_integers(first) or (len(name) > 1 and _is_sorted(first))
        ):
            return True
    if len(first) < _TELLING_ROWS or not are_integers(first) or not _is_sorted(first):
        return False
    if are_counted(first) and block.body.unit == "line":
        return True
    if block.options.as_is or (block.header is None and block.body.unit != "line"):
        return False
    raise InputError(
        f"Column {block.handle(0)} holds whole numbers in order, as ids or dates do. Pass --index "
        f"{block.handle(0)} if they label the rows, or --index none if they are data."
    )


def _is_sorted(numbers: np.ndarray) -> bool:
    later, earlier = numbers[1:], numbers[:-1]
    return bool((later > earlier).all() or (later < earlier).all())


def _dates(block: Block, column: int) -> list[Any]:
    return dates.readings(block.body.text(column=column), block.options.date_format)


def _remarks(block: Block, column: int, found: list[Any]) -> np.ndarray:
    """Tell which rows are a note in the label column, and not a row of gaps."""
    bare = block.bare_rows(column)
    if found:
        return bare & found[0].isna()
    rows = np.flatnonzero(bare)
    bare[rows] = [
        re.search(r"[\s:`]|^$", text) is not None for text in block.body.text(rows, column)
    ]
    return bare


def _check_dated(block: Block, texts: list[str], found: list[Any]) -> None:
    if not found or block.options.as_is:
        return
    if found[0].hasnans:
        row = int(found[0].isna().argmax())
        raise InputError(
            f"{quoted(texts[row])} in {block.body.place(row)} is not a date like the others. Mend "
            f"it, leave it out with {block.skip_option(row)}, or pass --as-is to keep it."
        )
    _check_distinct(block, texts, found[0])


def _check_one_clock(block: Block, labels: Labels) -> None:
    """Refuse a month or day beside a column of years, which would be taken for a variable."""
    name = next(filter(_TIME.fullmatch, block.header or ()), None)
    if name and not labels.is_unique and not block.options.as_is:
        raise InputError(
            f"Column {quoted(name)} looks like part of the date. Leave it out with "
            f"--drop {quoted(name)}, or pass --as-is if it is a variable."
        )


def _check_distinct(block: Block, texts: list[str], labels: Labels = None) -> None:
    labels = as_labels(texts) if labels is None else labels
    if not labels.is_unique and not block.options.as_is:
        row = int(labels.duplicated().argmax())
        first = int((labels == labels[row]).argmax())
        raise InputError(
            f"{quoted(texts[row])} labels both {block.body.place(first)} and "
            f"{block.body.place(row)}. Leave one out, as with {block.skip_option(row)}, or pass "
            "--as-is to keep both."
        )
