"""A symmetric matrix: whole or as one triangle, with or without its diagonal and labels."""

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.tables import doubts
from factorcorr.tables.block import Block, as_labels, key
from factorcorr.tables.grid import EMPTY, NUMBER, WORD, are_counted, are_distinct_integers, quoted

#: No correlation is this large, however noisy.
_BEYOND_CORRELATION = 1.5


def read_square(block: Block, beside: int | None = None) -> Table:
    """Return a square matrix with its rows in the order of its columns.

    `beside` is the size of the matrix that this one gives weights or bounds for. Such a file may
    hold infinite values, and cover only some of the variables.
    """
    block = block.without_counter()
    column = _label_column(block)
    rows, spare = None, ["", ""]
    named = block.header is not None and not _is_numbered(block, column)
    if column is not None:
        block, spare = _without_remarks(block, column, named)
        rows = block.row_texts(column)
        block = block.without_columns(column)
        block = block.without_comments(_comments(block, rows))
    if block.body.numbers.size == 0:
        raise InputError("The table has labels, but no values.")
    values, filled = block.values(), block.body.kinds != EMPTY
    block.column_labels()
    if beside is None:
        doubts.check_finite(block)
        doubts.check_codes(block)
    if _is_flush_left_upper(block, rows, named):
        values, filled = _flush_right(values, block, np.nan), _flush_right(filled, block, False)
    else:
        _check_lengths(block, filled)

    if named and rows is not None and not _are_row_numbers(rows, block.header or []):
        values, rows = _by_label(block, values, rows, partial=beside is not None)
        return Table(values, labels := as_labels(rows), labels)
    size = len(block.header or ()) if named else beside
    values, added = _by_position(block, values, filled, size)
    if named:
        rows = block.header
    elif rows is not None:
        rows = [spare[0], *rows] if added == "top" else [*rows, spare[1]] if added else rows
        if not all(rows):
            raise InputError(
                f"The triangle has no diagonal, so one more {block.body.unit} must hold the "
                f"label of the {'first' if added == 'top' else 'last'} variable."
            )
    if rows is not None and len(rows) != len(values):
        raise InputError(f"The matrix has {len(values)} rows, but {len(rows)} labels.")
    labels = None if rows is None else as_labels(rows)
    return Table(values, labels, labels)


def _label_column(block: Block) -> int | None:
    body, wanted = block.body, block.options.index
    if wanted is not None:
        return None if str(wanted).lower() == "none" else block.find_column(wanted, "--index")
    worded = (body.kinds == WORD).any(axis=0) & ~(body.kinds == NUMBER).any(axis=0)
    if text := np.flatnonzero(body.text_columns() | worded).tolist():
        header = set(block.header or ())
        return max(text, key=lambda at: len(header.intersection(body.text(slice(50), at))))
    for column in 0, body.width - 1:
        labels = body.numbers[:, column]
        if block.header is None:
            if body.width == body.height + 1 > 2 and are_counted(labels):
                return column
        elif not block.name(column) or (
            body.width > body.height
            and (are_distinct_integers(labels) or {*body.text(column=column)} <= {*block.header})
        ):
            return column
    return None


def _comments(block: Block, rows: list[str]) -> list[int]:
    """Return the columns that hold only text and are no variable's."""
    kinds, variables = block.body.kinds, set(map(key, rows))
    worded = np.flatnonzero((kinds == WORD).any(axis=0) & ~(kinds == NUMBER).any(axis=0)).tolist()
    return [at for at in worded if block.header and key(block.name(at)) not in variables]


def _is_numbered(block: Block, column: int | None) -> bool:
    """Tell whether the header only numbers the named rows, as in a journal's table."""
    if column is None or not block.body.text_columns()[column]:
        return False
    names = [key(name) for at, name in enumerate(block.header or ()) if at != column]
    counts = any(names == [str(at + first) for at in range(len(names))] for first in (0, 1))
    return counts and not set(names) <= set(map(key, block.body.text(column=column)))


def _are_row_numbers(rows: list[str], header: list[str]) -> bool:
    counts = any(rows == [str(at + first) for at in range(len(rows))] for first in (0, 1))
    return counts and not set(rows) & set(header)


def _without_remarks(block: Block, column: int, named: bool) -> tuple[Block, list[str]]:
    """Drop rows of text alone. Return too those next to the data, which a triangle may need."""
    bare = block.bare_rows(column)
    rows = np.flatnonzero(bare)
    texts = dict(zip(rows.tolist(), block.body.text(rows, column), strict=True))
    data = np.flatnonzero(~bare)
    spare = [texts.get(row, "") for row in (data[0] - 1, data[-1] + 1)] if data.size else []
    if named:
        known = {key(name) for at, name in enumerate(block.header or ()) if at != column}
        bare[rows] = [key(text) not in known for text in texts.values()]
    return block.without_remarks(bare), spare


def _is_flush_left_upper(block: Block, rows: list[str] | None, named: bool) -> bool:
    """Tell whether this is an upper triangle whose rows all start at the margin."""
    body = block.body
    lengths = body.lengths - body.columns[0]
    if body.height < 2 or (np.diff(lengths) != -1).any() or lengths[-1] > 1:
        return False
    if not named or rows is None or block.header is None:
        return bool(lengths[0] <= body.width)
    return rows[1:] in (block.header[1 : len(rows)], block.header[: len(rows) - 1])


def _flush_right(cells: np.ndarray, block: Block, fill: float) -> np.ndarray:
    moved = np.full(cells.shape, fill, cells.dtype)
    for row, length in enumerate(block.body.lengths - block.body.columns[0]):
        moved[row, cells.shape[1] - length :] = cells[row, :length]
    return moved


def _check_lengths(block: Block, filled: BoolArray) -> None:
    """Allow short rows where they make a lower triangle."""
    body = block.body
    lengths = body.lengths - body.columns[0]
    if np.triu(filled, 1).any():
        block.check_lengths()
    else:
        reach = np.arange(body.height) + int(filled.diagonal().all())
        block.check_lengths(lengths < np.minimum(reach, body.width))


def _by_label(
    block: Block, values: FloatArray, rows: list[str], partial: bool
) -> tuple[FloatArray, list[str]]:
    """Place each value by the labels of its row and column."""
    header = block.header or []
    if len(set(rows)) < len(rows):
        row = next(at for at, label in enumerate(rows) if label in rows[:at])
        raise InputError(
            f"{quoted(rows[row])} labels both {block.body.place(rows.index(rows[row]))} and "
            f"{block.body.place(row)}. Rename one, or leave it out with {block.skip_option(row)}."
        )
    by_key = {key(label): label for label in rows}
    if len(by_key) == len(rows) and len({*map(key, header)}) == len(header):
        header = [by_key.get(key(name), name) for name in header]
    in_rows, in_header = set(rows), set(header)
    if in_rows == in_header:
        labels = header
    elif rows[: len(header) - 1] == header[1:] and not np.triu(~np.isnan(values), 1).any():
        labels = [header[0], *rows]
    elif header[: len(rows) - 1] == rows[1:] and not np.tril(~np.isnan(values), -1).any():
        labels = [rows[0], *header]
    elif rows[:-1] == header and not np.triu(~np.isnan(values)).any():
        labels = rows
    elif partial:
        labels = list(dict.fromkeys(header + rows))
    else:
        raise _mismatch(block, rows, header)
    if len(labels) != len(in_rows | in_header):
        raise _mismatch(block, rows, header)
    if rows == header:
        return values, labels
    position = {label: at for at, label in enumerate(labels)}
    matrix = np.full((len(labels), len(labels)), np.nan)
    matrix[np.ix_([position[label] for label in rows], [position[name] for name in header])] = (
        values
    )
    return matrix, labels


def _mismatch(block: Block, rows: list[str], header: list[str]) -> InputError:
    in_rows, in_header = set(rows), set(header)
    others = [quoted(name) for name in header if not key(name).isdigit()]
    if others and len(header) - len(others) in (len(rows) - 1, len(rows)) and len(rows) > 2:
        return InputError(
            "The matrix must be square. Leave out the columns that are not numbered, with "
            f"--drop {' --drop '.join(others)}."
        )
    if not in_rows & in_header and len(rows) != len(header):
        return _not_square(len(rows), len(header))
    faults = []
    if (
        row := next((at for at, each in enumerate(rows) if each not in in_header), None)
    ) is not None:
        faults.append(
            f"{quoted(rows[row])} in {block.body.place(row)} has no column "
            f"({block.skip_option(row)} leaves it out)"
        )
    if (name := next((name for name in header if name not in in_rows), None)) is not None:
        faults.append(f"column {quoted(name)} has no row (--drop {quoted(name)} leaves it out)")
    return InputError(
        f"The matrix must be square, and its row and column labels must match: {'; '.join(faults)}."
    )


def _not_square(height: int, width: int) -> InputError:
    return InputError(
        f"The matrix must be square, but has {height:,} rows and {width:,} columns of values. "
        "For a table of observations, use estimate."
    )


def _by_position(
    block: Block, values: FloatArray, filled: BoolArray, size: int | None
) -> tuple[FloatArray, str]:
    """Square a triangle that lacks its diagonal. Say where a row was added, if one was."""
    height, width = values.shape
    known = ~np.isnan(values)
    if height == width + 1 and not np.triu(known).any():
        return _padded(values, (0, 0), (0, 1)), ""
    if width == height + 1 and not np.triu(filled, 1).any():
        return _padded(values, (1, 0), (0, 0)), "top"
    if width == height + 1 and not np.tril(known).any():
        return _padded(values, (0, 1), (0, 0)), "bottom"
    if height != width:
        raise _not_square(height, width)
    is_lower, is_upper = not np.triu(filled, 1).any(), not np.tril(filled, -1).any()
    if not (is_lower or is_upper) or _has_diagonal(block, values, size):
        return values, ""
    side = "a lower" if is_lower else "an upper"
    block.notes.append(f"Read {side} triangle without its diagonal, of {height + 1:,} variables.")
    if is_lower:
        return _padded(values, (1, 0), (0, 1)), "top"
    return _padded(values, (0, 1), (1, 0)), "bottom"


def _padded(values: FloatArray, rows: tuple[int, int], columns: tuple[int, int]) -> FloatArray:
    return np.pad(values, (rows, columns), constant_values=np.nan)


def _has_diagonal(block: Block, triangle: FloatArray, size: int | None) -> bool:
    if size is not None:
        return size != len(triangle) + 1
    if block.options.diagonal is not None:
        return block.options.diagonal
    edge = triangle.diagonal()
    if (np.isnan(edge) | (abs(edge - 1) < 1e-6)).all() or (
        abs(triangle) > _BEYOND_CORRELATION
    ).any():
        return True
    if (edge > 0).all():
        implied = abs(triangle) / np.sqrt(edge) / np.sqrt(edge)[:, None]
        if not (implied > 1 + 1e-9).any():
            raise InputError(
                "The triangle could be a covariance with its diagonal, or correlations without "
                "theirs. Pass --diagonal or --no-diagonal."
            )
    return False
