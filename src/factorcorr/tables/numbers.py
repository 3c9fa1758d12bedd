"""Numbers as people write them. Everything here works on whole Arrow arrays of text."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from factorcorr.core.errors import InputError
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.tables.grid import EMPTY, MISSING, NUMBER, WORD, quoted

_MARKERS = """
    na n/a n.a. n.a nan -nan <na> null none nil missing nd n.d. - -- --- – — . .. ... ?
    #n/a #na #div/0! #value! #ref! #num! #name? #null! #spill! #calc! #nv #wert! #zahl! #n/d #n/b
    1.#qnan -1.#qnan 1.#ind -1.#ind
""".split()  # noqa: SIM905
_MARKERS += ["#n/a n/a", "#n/a field not applicable", "#n/a invalid security"]
# With a decimal comma, points and commas are swapped before cells are looked at.
_MARKERS += [marker.replace(".", ",") for marker in _MARKERS if "." in marker]
_COMMON_MARKERS = pa.array(["NA", "N/A", "#N/A", "NULL", "null", "-"])

#: Most words fail this one test, and are spared the many below.
_HOPEFUL = r"(?i)^([^a-df-z]*|true|false|[-+−]?inf(inity)?)$"
_PLAIN = r"^[-+]?((\d+\.?\d*|\.\d+)([eE][-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}((,\d{3})+|( \d{3})+|(['’]\d{3})+|(,\d\d)+,\d{3})(\.\d*)?(e-2)?$"
_RESPELLINGS = (
    (r"[−–‒]", "-"),
    (r" ?[$€£¥] ?|\*+$", ""),  # Currency, and the stars of significance.
    (r"^\((.*)\)$|^(.*\d)-$", r"-\1\2"),  # Negative numbers in accounts.
    (r" ?%$", "e-2"),  # Shifting the exponent rounds once, and dividing would round twice.
    (r"^true$", "1"),
    (r"^false$", "0"),
)
_SAMPLE = 2000


def parse(cells: Any, decimal: str) -> tuple[FloatArray, np.ndarray]:
    """Return the value and the kind of each cell of text. Null cells are empty.

    The cheapest readings come first: most chunks of most files hold nothing but numbers.
    """
    if decimal == ",":
        cells = translated(cells, b".,", b",.")
    if (parsed := _parse_plain(cells)) is not None:
        return parsed
    marked = _true(pc.is_in(cells, _COMMON_MARKERS))
    if not marked.any() or (parsed := _parse_plain(without(cells, marked))) is None:
        return _parse_any(cells)
    parsed[1][marked] = MISSING
    return parsed


def decimal_mark(chunks: Iterable[Any], points_group: bool, place: Callable[[int], str]) -> str:
    """Return the decimal mark under which more cells are numbers.

    A cell like ``1,234`` fits both. If no other cell decides, that is an error, and so is
    ``1.234`` where the file suggests that `points_group` thousands.
    """
    doubt, start = None, 0
    for cells in chunks:
        data = _bytes(cells)
        if b"," in data or b"." in data:
            at = np.flatnonzero(_true(pc.match_substring_regex(cells, "[.,]")))
            at = at[:: at.size // _SAMPLE + 1]
            sample = cells.take(at)
            point, comma = (parse(sample, mark)[0] for mark in ".,")
            only_point, only_comma = (
                (np.isnan(other) & ~np.isnan(one)).sum()
                for one, other in ((point, comma), (comma, point))
            )
            if only_point or only_comma:
                return "." if only_point >= only_comma else ","
            open_ = (abs(point) > abs(comma)) | (points_group & (abs(point) < abs(comma)))
            if doubt is None and open_.any():
                doubt = start + at[open_.argmax()], sample[open_.argmax()].as_py()
        start += len(cells)
    if doubt is not None:
        raise InputError(
            f"In {place(doubt[0])}, the mark in {quoted(doubt[1])} could be a decimal mark or "
            "could group thousands. Pass --decimal . or --decimal , to name the decimal mark."
        )
    return "."


def translated(cells: Any, old: bytes, new: bytes) -> Any:
    """Replace each of the ASCII characters `old` by the one at its place in `new`."""
    return _rebuilt(cells, data=_bytes(cells).translate(bytes.maketrans(old, new)))


def _parse_any(cells: Any) -> tuple[FloatArray, np.ndarray]:
    cells = pc.utf8_trim_whitespace(cells)
    empty = ~_true(pc.not_equal(cells, ""))
    marked = _true(pc.is_in(pc.ascii_lower(cells), pa.array(_MARKERS)))
    if (parsed := _parse_plain(without(cells, empty | marked))) is None:
        distinct = cells.dictionary_encode()
        numbers = _parse_written(distinct.dictionary)[distinct.indices.fill_null(0).to_numpy()]
        numbers[empty] = np.nan
        parsed = numbers, np.where(np.isnan(numbers), WORD, NUMBER).astype(np.uint8)
    parsed[1][empty] = EMPTY
    parsed[1][marked] = MISSING
    return parsed


def _parse_plain(cells: Any) -> tuple[FloatArray, np.ndarray] | None:
    try:
        # A failing cast goes on to the end and is slow, so try a few cells first.
        cells[:256].cast(pa.float64())
        numbers = cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    except pa.ArrowInvalid:
        return None
    # Null gives EMPTY, the text "nan" MISSING, and anything else NUMBER.
    return numbers, _true(cells.is_valid()).view(np.uint8) + ~np.isnan(numbers)


def _parse_written(cells: Any) -> FloatArray:
    """Return the value of each cell in any usual spelling, and NaN for words."""
    numbers = np.full(len(cells), np.nan)
    hopeful = np.flatnonzero(_true(pc.match_substring_regex(cells, _HOPEFUL)))
    numbers[hopeful] = _where_plain(cells.take(hopeful))
    rest = hopeful[np.isnan(numbers[hopeful])]
    if not rest.size:
        return numbers
    text = cells.take(rest)
    if not _bytes(text).isascii():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.ascii_lower(text)
    for pattern, replacement in _RESPELLINGS:
        text = pc.replace_substring_regex(text, pattern, replacement)
    ungrouped = pc.replace_substring_regex(text, "[, '’]", "")
    numbers[rest] = _where_plain(
        pc.if_else(pc.match_substring_regex(text, _GROUPED), ungrouped, text)
    )
    return numbers


def _where_plain(cells: Any) -> FloatArray:
    plain = without(cells, ~_true(pc.match_substring_regex(cells, _PLAIN)))
    return plain.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)


def _true(flags: Any) -> BoolArray:
    return (flags.fill_null(False) if flags.null_count else flags).to_numpy(zero_copy_only=False)


def _bytes(cells: Any) -> bytes:
    data = cells.buffers()[2]
    return b"" if data is None else data.to_pybytes()


def without(cells: Any, hidden: BoolArray) -> Any:
    """Make cells null, without copying the text."""
    valid = np.r_[np.zeros(cells.offset, bool), _true(cells.is_valid()) & ~hidden]
    return _rebuilt(cells, validity=np.packbits(valid, bitorder="little"))


def _rebuilt(cells: Any, validity: Any = None, data: bytes | None = None) -> Any:
    buffers = [
        old if new is None else pa.py_buffer(new)
        for old, new in zip(cells.buffers(), (validity, None, data), strict=True)
    ]
    return pa.Array.from_buffers(cells.type, len(cells), buffers, offset=cells.offset)
