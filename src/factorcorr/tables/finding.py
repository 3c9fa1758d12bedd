"""Finding the table in a grid, among titles, notes, footers and other tables."""

import re
from dataclasses import dataclass

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.types import BoolArray, IntArray
from factorcorr.tables.block import Block, key, note_skipped, with_missing
from factorcorr.tables.grid import (
    EMPTY,
    MISSING,
    NUMBER,
    WORD,
    Grid,
    are_counted,
    are_distinct_integers,
    are_integers,
    quoted,
)
from factorcorr.tables.options import Options

_MOST_LISTED = 10
_NEARLY_NUMBER = re.compile(r"\d[.,]\d|^\W*\d+\W*$|(about|ca\.?|approx\.?) \d")
#: A note such as "Exported by, Risk" has at most this many cells.
_NOTE_CELLS = 2
#: A row of answers may run 1, 2, 3 for this long.
_MOST_BY_CHANCE = 7


@dataclass(frozen=True)
class _Rows:
    """What each row looks like, going by the columns that hold values."""

    cells: IntArray
    values: IntArray
    data: BoolArray
    heading: BoolArray
    #: A single word where a value belongs, as in a title above a table without row labels.
    stray: BoolArray


def find_table(grid: Grid, options: Options, notes: list[str]) -> Block:
    """Return the header and body of the table in a grid."""
    grid = with_missing(grid.keep_rows(~np.isin(grid.lines, [*options.skip])), options)
    is_text = grid.text_columns()
    rows = _classify(grid, is_text)
    header_row = _row_of_line(grid, options.header) if options.header else None
    rows.data[: _preamble(grid, rows) if header_row is None else header_row + 1] = False
    tables = _tables(rows)
    first, last = _choose(grid, rows, tables, options.table if header_row is None else 1)

    if options.header is None:
        header_row = _worded_header(grid, rows, first)
        if header_row is None and _is_numeric_header(grid, is_text, rows, first, last):
            header_row, first = first, first + 1
            notes.append(f"The numbers in {grid.place(header_row)} are the column names.")
    in_body = _body(grid, rows, header_row, first, last)
    if len(tables) == 1:
        note_skipped(grid, ~in_body & (np.arange(grid.height) != header_row), notes)
    body = grid.keep_rows(in_body)
    used = (body.kinds != EMPTY).any(axis=0)
    if header_row is None:
        header = None
        used[used.argmax() : len(used) - used[::-1].argmax()] = True
    else:
        header = _names(grid, header_row, body, used, is_text)
        used |= np.array(header, object) != ""
    block = _without_spacing(Block(header, body, options, notes).keep_columns(used).cleaned())
    if not block.body.height:
        raise InputError("The table has no data.")
    return block


def _classify(grid: Grid, is_text: BoolArray) -> _Rows:
    kinds = grid.keep_columns(~is_text).kinds
    words, numbers = ((kinds == kind).sum(axis=1, dtype=np.int32) for kind in (WORD, NUMBER))
    cells = (grid.kinds != EMPTY).sum(axis=1, dtype=np.int32)
    wordy = words > numbers
    data = ~wordy & (numbers > 0)
    undecided = ~wordy & ~data
    data[undecided] = (kinds[undecided] == MISSING).any(axis=1)
    heading = wordy & (cells > 1)
    # A lone value such as "about 0.5" under the header is a faulty row, not a second header.
    for row in np.flatnonzero(heading[:-1] & heading[1:] & (words[1:] == 1))[:_MOST_LISTED] + 1:
        if any(map(_NEARLY_NUMBER.search, grid.text(row, ~is_text))):
            heading[row], data[row] = False, True
    return _Rows(cells, words + numbers, data, heading, stray=wordy & (cells == 1))


def _row_of_line(grid: Grid, line: int) -> int:
    found = np.flatnonzero((grid.lines == line) & (grid.kinds != EMPTY).any(axis=1))
    if not found.size:
        raise InputError(f"--header names {grid.unit} {line}, which holds nothing.")
    return int(found[0])


def _preamble(grid: Grid, rows: _Rows) -> int:
    """Count the rows of export details, such as "Rows, 250", above the first wide row."""
    wide = int((rows.cells > _NOTE_CELLS).argmax()) if grid.height else 0
    if wide == 0 or not rows.data[wide:].any():
        return 0
    named = (grid.kinds[:wide] == WORD).any(axis=1)[rows.data[:wide]].all()
    set_off = rows.cells[wide - 1] == 0
    if rows.heading[wide]:
        return wide if named or set_off else 0
    return wide if named and set_off and rows.cells[wide] > _NOTE_CELLS + 1 else 0


def _tables(rows: _Rows) -> list[tuple[int, int]]:
    """Return the first and last row of each run of data that a heading sets apart."""
    data = np.flatnonzero(rows.data)
    if not data.size:
        raise InputError("The file holds no table of numbers.")
    # Words directly under data are a fault in that table, not the start of another.
    headings = np.flatnonzero(rows.heading & ~np.r_[False, rows.data[:-1]])
    breaks = np.flatnonzero(np.diff(np.searchsorted(headings, data)))
    firsts, lasts = data[np.r_[0, breaks + 1]], data[np.r_[breaks, -1]]
    wide = np.maximum.reduceat(rows.cells * rows.data, firsts) > _NOTE_CELLS
    real = wide | (lasts - firsts >= 10) if wide.any() else ~wide
    return list(zip(firsts[real].tolist(), lasts[real].tolist(), strict=True))


def _choose(
    grid: Grid, rows: _Rows, tables: list[tuple[int, int]], number: int | None
) -> tuple[int, int]:
    if number is None and len(tables) == 1:
        return tables[0]
    if number is not None and 1 <= number <= len(tables):
        return tables[number - 1]
    listed = [
        f"\n  {at}: {grid.unit}s {grid.lines[first]} to {grid.lines[last]}"
        + _title(grid, rows, first)
        for at, (first, last) in enumerate(tables[:_MOST_LISTED], 1)
    ]
    count = f"{len(tables):,} tables" if len(tables) > 1 else "only one table"
    raise InputError(f"The file holds {count}. Choose with --table NUMBER:{''.join(listed)}")


def _title(grid: Grid, rows: _Rows, first: int) -> str:
    for row in range(first - 1, max(first - 5, -1), -1):
        if rows.data[row]:
            break
        if rows.cells[row] == 1:
            return f", {quoted(''.join(grid.text(row)))}"
    return ""


def _worded_header(grid: Grid, rows: _Rows, first: int) -> int | None:
    """Return the row of names above the data. Of several, it must be the last and the fullest."""
    after_data = np.flatnonzero(rows.data[:first]).max(initial=-1) + 1
    headings = np.flatnonzero(rows.heading[after_data:first]) + after_data
    if not headings.size:
        return None
    last = top = int(headings[-1])
    set_off = (rows.cells[last:first] == 0).any()
    widest = rows.cells[first:][rows.data[first:]].max()
    is_sentence = grid.spaced and (set_off or rows.cells[last] > widest + 1)
    if is_sentence or 2 * rows.cells[last] < widest:
        return None
    while top > after_data and rows.heading[top - 1]:
        top -= 1
    rivals = [row for row in range(top, last) if rows.values[row] >= rows.values[last]]
    if rivals:
        shown = "; ".join(
            f"{grid.place(row)} ({quoted(', '.join(filter(None, grid.text(row))))})"
            for row in [*rivals[:_MOST_LISTED], last]
        )
        raise InputError(
            f"Several {grid.unit}s could hold the column names: {shown}. Choose one, as with "
            f"--header {grid.lines[rivals[0]]}; the others, such as units, are then skipped."
        )
    return last


def _is_numeric_header(grid: Grid, is_text: BoolArray, rows: _Rows, first: int, last: int) -> bool:
    """Tell whether the first row of numbers holds names, such as zones, years or 0, 1, 2."""
    if first == last:
        return False
    kinds = grid.kinds[first : last + 1]
    left = int((kinds != EMPTY).any(axis=0).argmax())
    filled = np.flatnonzero(kinds[0] != EMPTY)
    named = filled[filled > left]
    if not named.size or named[-1] < np.flatnonzero((kinds != EMPTY).any(axis=0))[-1]:
        return False
    names, top = grid.text(first, named), grid.numbers[first, named]
    if len(set(names)) < len(names) or named[-1] - left > named.size:
        return False
    below = first + 1 + np.flatnonzero(rows.cells[first + 1 : last + 1])
    corner, side = kinds[0, left], grid.numbers[below, left]
    if corner == NUMBER:
        return _numbers_the_columns(grid, first, filled, below)
    if not is_text[left]:
        # A matrix without labels may lack its diagonal, and then its first row is its first column.
        has_diagonal = below.size > 0 and kinds[below[0] - first, named[0]] == NUMBER
        are_mirrored = has_diagonal and np.array_equal(np.sort(top), np.sort(side))
        tenors = top.max() > 1.5 and ((np.diff(top) > 0).all() or are_mirrored)
        whole = are_integers(top) and (has_diagonal or corner == WORD or are_counted(top))
        labels = tenors or whole or (kinds[0, named] == WORD).any()
        return bool(labels and (corner == WORD or len(np.unique(side)) == len(side)))
    if below.size == named.size and {*map(key, names)} == {*map(key, grid.text(below, left))}:
        return True
    if corner == EMPTY or (kinds[0, named] == WORD).any():
        return corner == EMPTY or not _resembles(grid, first, below[0], left)
    if _is_dated(grid, below[0], left):
        return not _is_dated(grid, first, left)
    rising = named.size > 2 and are_integers(top) and (np.diff(top) > 0).all()
    evenly = (
        rising and np.ptp(np.diff(top)) == 0 and (top[0] > 1000 or named.size > _MOST_BY_CHANCE)
    )
    return bool(evenly or (rising and not are_integers(np.nan_to_num(grid.numbers[below[:20]]))))


def _numbers_the_columns(grid: Grid, row: int, filled: IntArray, below: IntArray) -> bool:
    """Tell whether a row such as 0, 1, 2 is a header. Among whole numbers it may be data."""
    top = grid.numbers[row, filled]
    if not are_counted(top):
        return False
    if not are_integers(np.nan_to_num(grid.numbers[below[:20]])):
        return filled.size > 2 or below.size == filled.size
    if filled.size <= _MOST_BY_CHANCE:
        return top[0] == 0 and below.size == filled.size
    if top[0] == 0:
        return True
    raise InputError(
        f"{grid.place(row).capitalize()} counts from 1. Pass --header {grid.lines[row]} if it "
        "names the columns, or --header 0 if it is data."
    )


def _resembles(grid: Grid, row: int, other: int, column: int) -> bool:
    """Tell whether two labels are alike but for their digits, as two dates or two ids are."""
    one, two = (
        grid.text(at, column)[0].translate(dict.fromkeys(range(48, 58))) for at in (row, other)
    )
    return one == two


def _is_dated(grid: Grid, row: int, column: int) -> bool:
    return sum(map(str.isdigit, grid.text(row, column)[0])) >= 4


def _body(grid: Grid, rows: _Rows, header: int | None, first: int, last: int) -> BoolArray:
    """Select the data, and the rows beside it that hold only a label and may belong to it."""
    at = np.arange(grid.height)
    bare = (rows.cells > 0) & ~rows.data & ~rows.heading & ~rows.stray
    start = header + 1 if header is not None else first - bool(first and bare[first - 1])
    end = last + 1 + int(np.r_[bare[last + 1 :], False].argmin())
    if end == last + 1 < grid.height and rows.heading[end] and rows.cells[end] > _NOTE_CELLS:
        end += not grid.spaced
    return (at >= start) & (at < end) & ((at >= first) | bare)


def _names(grid: Grid, row: int, body: Grid, used: BoolArray, is_text: BoolArray) -> list[str]:
    """Return the header, moved right if it has no cell above the row labels, as in R."""
    names, left = grid.text(row), int(used.argmax())
    if not names[left] or names[-1] or not body.height:
        return names
    is_short = grid.lengths[row] == body.lengths.max() - 1 and used[grid.lengths[row]]
    if is_text[left]:
        lacks_corner = is_short or (
            names[left] in body.text(slice(2), left) and names[left] not in names[left + 1 :]
        )
    else:
        lacks_corner = is_short and are_distinct_integers(body.numbers[:, left])
    return [*names[:left], "", *names[left:-1]] if lacks_corner else names


def _without_spacing(block: Block) -> Block:
    """Drop empty rows. Without labels, a row of bare separators counts, as a row of gaps."""
    body = block.body
    empty = block.bare_rows()
    if empty.any() and not body.text_columns().any() and block.header is None:
        empty &= body.lengths <= body.columns[-1]
    return block.without_remarks(empty)
