"""Long lists: two keys and a value in each row, and perhaps a weight."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.inputs import Table
from factorcorr.core.types import FloatArray, IntArray, Labels
from factorcorr.tables import dates, doubts
from factorcorr.tables.block import Block, as_labels
from factorcorr.tables.grid import NUMBER, are_integers, composed, quoted
from factorcorr.tables.limits import check_cells
from factorcorr.tables.wide import by_time, is_time_name

_WEIGHT = re.compile(r"w|wt|weights?|n|n[ _]?obs|count|overlap|sample[ _]?size", re.IGNORECASE)
_KEY = re.compile(r"[ij]|rows?|col(umn)?s?|user|item|movie|from|to|date|permno|.*id", re.IGNORECASE)
_COLUMN_KEY = re.compile(r"j|col(umn)?s?|(item|movie)_?(id)?|to", re.IGNORECASE)
_WIDEST = 6


@dataclass(frozen=True)
class _List:
    """The key columns of a block, as codes into their labels, and its values."""

    block: Block
    names: list[str]
    codes: list[IntArray]
    texts: list[list[str]]
    values: FloatArray
    weights: FloatArray | None


def as_list(block: Block, *, square: bool) -> tuple[Block, tuple[int, int]] | None:
    """Return the columns of a long list and which two are its keys, or None for a table."""
    layout = block.options.layout
    if layout == "wide" or (block.body.width > _WIDEST and layout is None):
        return None
    block = block.without_counter()
    text = np.flatnonzero(block.body.text_columns()).tolist()
    keys = _key_columns(block, text, square)
    comments = [at for at in text if keys and at not in keys]
    width = block.body.width - len(comments)
    if keys and width in (3, 4) and all(at > max(keys) for at in comments):
        return block.without_comments(comments), keys
    if layout == "long" or (keys and square and len(text) > 1 and width != block.body.height + 2):
        raise InputError(
            "A long list has two keys, a value and perhaps a weight, but the table has "
            f"{block.body.width} columns. Leave the others out with --drop."
        )
    return None


def _key_columns(block: Block, text: list[int], square: bool) -> tuple[int, int] | None:
    body, is_long = block.body, block.options.layout == "long"
    if body.width < 3:
        return None
    named = [at for at in range(body.width) if _KEY.fullmatch(block.name(at))]
    is_key = [at in text or _are_codes(body.numbers[:, at]) for at in range(body.width)]
    are_named = len(named) == 2 and all(is_key[at] for at in named)
    if are_named and (square or _is_crossed(block, *named, strictly=False)):
        is_reversed = _COLUMN_KEY.fullmatch(block.name(named[0]))
        return (named[1], named[0]) if is_reversed else (named[0], named[1])
    if len(text) > 1:
        is_pair = (
            text[1] == text[0] + 1 if square else _is_crossed(block, *text[:2], strictly=False)
        )
        return (text[0], text[1]) if is_pair or is_long else None
    if is_long:
        return 0, 1
    if body.width > 4 or not all(is_key[:2]) or (block.header and not block.name(0)):
        return None
    if square:
        could_be_matrix = body.height in (body.width - 1, body.width)
        are_pairs = (
            not text and (body.numbers[:, 1] > 1).all() and (abs(body.numbers[:, 2]) < 1).all()
        )
        return None if could_be_matrix and not are_pairs else (0, 1)
    if not _is_crossed(block, 0, 1, strictly=True):
        return None
    if text:
        return 0, 1
    raise InputError(
        "The first two columns could be data, or the row and column of each entry. "
        "Pass --layout wide or --layout long."
    )


def _are_codes(numbers: FloatArray) -> bool:
    return are_integers(numbers[~np.isnan(numbers)])


def read_entries(
    block: Block, keys: tuple[int, int], *, square: bool, is_main: bool = True
) -> tuple[Entries, FloatArray | None]:
    """Return a list's entries and weights. With `square`, both keys name the same variables."""
    found = _read(block, keys, is_main)
    codes, texts = found.codes, found.texts
    if square:
        merged, shared = pd.factorize(np.array(texts[0] + texts[1], object))
        pairs = np.column_stack([merged[codes[0]], merged[len(texts[0]) + codes[1]]])
        as_met, order = pd.factorize(pairs.ravel())
        codes, texts = [as_met[::2], as_met[1::2]], [shared[order].tolist()] * 2
    for side in 0, 1:
        doubts.check_spellings(found.block, texts[side], codes if square else [codes[side]])
    (rows, row_labels), (cols, col_labels) = map(_sorted_if_integers, codes, texts)
    shape = len(row_labels), len(col_labels)
    entries = Entries(rows, cols, found.values, shape, row_labels=row_labels, col_labels=col_labels)
    return entries, found.weights


def read_long_panel(block: Block, keys: tuple[int, int]) -> Table:
    """Return a list of (time or id, variable, value) as a table with a column per variable."""
    if block.body.width > 3:
        extra = block.handle(max({0, 1, 2, 3} - {*keys}))
        raise InputError(
            f"A long panel has one column of values. Leave the other out, as with --drop {extra}."
        )
    found = _read(block, keys, is_main=True)
    times = [dates.readings(texts, None) for texts in found.texts]
    if block.options.index is not None:
        side = int(block.find_column(block.options.index, "--index") == keys[1])
    else:
        side = int(not times[0] and bool(times[1] or is_time_name(found.names[1])))
    side ^= block.options.transpose
    rows, cols, texts = found.codes[side], found.codes[1 - side], found.texts[side]
    doubts.check_spellings(found.block, found.texts[1 - side], [cols])
    check_cells(len(texts), width := len(found.texts[1 - side]))
    cells = pd.Index(rows.astype(np.int64) * width + cols)
    if not cells.is_unique:
        row = int(cells.duplicated().argmax())
        first, body = int((cells == cells[row]).argmax()), found.block.body
        raise InputError(
            f"{body.place(first).capitalize()} and {body.place(row)} both give "
            f"{quoted(found.texts[1 - side][cols[row]])} at {quoted(texts[rows[row]])}. Leave one "
            f"out, as with {found.block.skip_option(row)}."
        )
    values = np.full((len(texts), width), np.nan)
    values[rows, cols] = found.values
    block.notes.append(f"Read a long list, with a row for each {block.handle(keys[side])}.")
    table = Table(values, as_labels(texts, found.names[side]), as_labels(found.texts[1 - side]))
    readings = dates.readings(texts, block.options.date_format)
    if readings and readings[0].hasnans and not block.options.as_is:
        row = int((rows == readings[0].isna().argmax()).argmax())
        raise InputError(
            f"{quoted(texts[rows[row]])} in {found.block.body.place(row)} is not a date like the "
            f"others. Mend it, or leave it out with {found.block.skip_option(row)}."
        )
    return by_time(table, texts, readings, block.notes)


def _read(block: Block, keys: tuple[int, int], is_main: bool) -> _List:
    block = block.without_remarks(block.bare_rows(0) if 0 in keys else block.bare_rows())
    if not block.body.height:
        raise InputError("The list has no entries.")
    block.check_lengths()
    for column in keys:
        block.check_labelled(column)
    encoded = [_encoded(block, column) for column in keys]
    numbers = block.without_columns(*keys)
    weight, weights = _weight_column(numbers), None
    if weight is not None:
        weights = numbers.body.numbers[:, weight].copy()
        numbers = numbers.without_columns(weight)
    values = numbers.values()[:, 0]
    if is_main:
        doubts.check_finite(numbers)
        doubts.check_codes(numbers)
    return _List(
        block,
        names=[block.name(column) for column in keys],
        codes=[codes for codes, _ in encoded],
        texts=[texts for _, texts in encoded],
        values=values,
        weights=weights,
    )


def _weight_column(numbers: Block) -> int | None:
    if numbers.body.width == 1:
        return None
    weight = next((at for at in (1, 0) if _WEIGHT.fullmatch(numbers.name(at))), 1)
    if not (
        numbers.header is None or numbers.options.as_is or _WEIGHT.fullmatch(numbers.name(weight))
    ):
        raise InputError(
            f"The list has a second column of numbers, {numbers.handle(1)}. Pass --as-is if it "
            f"holds weights, or leave it out with --drop {numbers.handle(1)}."
        )
    if (wrong := ~(numbers.body.numbers[:, weight] >= 0)).any():
        wrong &= numbers.body.kinds[:, 1 - weight] == NUMBER
    if wrong.any():
        place = numbers.place(int(wrong.argmax()), weight)
        raise InputError(f"The weight in {place} must be a number, and zero or more.")
    numbers.notes.append(f"Column {numbers.handle(weight)} holds the weights.")
    return weight


def _encoded(block: Block, column: int) -> tuple[IntArray, list[str]]:
    """Return a code for each row, and the labels in order of appearance."""
    if are_integers(numbers := block.body.numbers[:, column]) and abs(numbers).max() < 2**53:
        # Spelling one row for each number is far quicker than spelling them all.
        codes = pd.factorize(numbers)[0]
        firsts = np.flatnonzero(np.diff(np.maximum.accumulate(codes), prepend=-1))
        return codes, block.body.text(firsts, column)
    encoded = block.body.spell(slice(None), column).dictionary_encode()
    merged, texts = pd.factorize(np.array(composed(encoded.dictionary), object))
    return merged[encoded.indices.to_numpy()], texts.tolist()


def _is_crossed(block: Block, one: int, other: int, *, strictly: bool) -> bool:
    """Tell whether both columns repeat their labels, and, if `strictly`, the pairs seldom do."""
    (rows, row_texts), (cols, col_texts) = _encoded(block, one), _encoded(block, other)
    if max(len(row_texts), len(col_texts)) == len(rows):
        return False
    if not strictly:
        return True
    pairs = pd.unique(rows.astype(np.int64) * len(col_texts) + cols)
    return max(len(row_texts), len(col_texts)) <= 0.7 * len(rows) and len(pairs) >= 0.98 * len(rows)


def _sorted_if_integers(codes: IntArray, texts: list[str]) -> tuple[IntArray, Labels]:
    labels = as_labels(texts)
    if labels.dtype.kind != "i":
        return codes, labels
    order = labels.argsort()
    return np.argsort(order)[codes], labels[order]
