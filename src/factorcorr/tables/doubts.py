"""Rows, columns and values that look like data but often are not. ``--as-is`` accepts them."""

import re
import unicodedata

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.tables.block import Block
from factorcorr.tables.grid import quoted

_CODES = (-9, -99, -99.9, -99.99, -999, -999.9, -999.99, -999.25, -9999, -99999, -999999)
_CODES_ABOVE = (99, 999, 999.9, 999.99, 9999, 99999, 999999)
_STATISTIC = re.compile(
    r"((grand|sub) ?)?totals?\b.*|sum|summe|gesamt|mean|average|avg|median|std\.?( ?dev\.?)?|sd"
    r"|stdev|min(imum)?|max(imum)?|count|observations|units?|.*:",
    re.IGNORECASE,
)
#: Rows of statistics stand this close to the top or the bottom.
_EDGE = 6
#: More labels than this were made by a machine, in whose ids case matters.
_MOST_TYPED = 20_000


def check_codes(block: Block) -> None:
    """Refuse a code for a missing value, such as -99.99, that stands apart from its column."""
    values = block.body.numbers
    if block.options.as_is:
        return
    for sign, extreme, codes in (-1, np.fmin, _CODES), (1, np.fmax, _CODES_ABOVE):
        ends = extreme.reduce(values, axis=0)
        for column in np.flatnonzero(np.isin(ends, codes)).tolist():
            code, cells = ends[column], values[:, column]
            rest = sign * cells[np.isfinite(cells) & ~np.isin(cells, codes)]
            found = np.flatnonzero(cells == code)
            gap = sign * code - rest.max(initial=-np.inf)
            repeats = code < -99 and found.size > 2
            apart = rest.size > 0 and gap > max(np.ptp(rest), abs(code) / 2)
            if rest.size and (repeats or apart) and _is_alone(values, code):
                raise InputError(
                    f"{code:g} in {block.place(found[0], column)} looks like a code for a missing "
                    f"value. Pass --missing={code:g} if it is one, or --as-is if it is data."
                )


def check_finite(block: Block) -> None:
    """Refuse an infinite value."""
    if (infinite := np.isinf(block.body.numbers)).any():
        row, column = np.argwhere(infinite)[0]
        raise InputError(
            f"The value in {block.place(row, column)} is infinite. Mend it, or pass "
            f"--missing={block.body.numbers[row, column]} to take it as a gap."
        )


def check_statistics(block: Block, labels: list[str] | None) -> None:
    """Refuse a row of totals or the like, and a column of totals."""
    body = block.body
    if block.options.as_is:
        return
    edges = sorted({*range(body.height)[:_EDGE], *range(body.height)[-_EDGE:]})
    named = [row for row in edges if labels and _STATISTIC.fullmatch(labels[row])]
    if named or _sums_up(body.numbers):
        row = named[0] if named else body.height - 1
        label = f" ({quoted(labels[row])})" if labels else ""
        raise InputError(
            f"{body.place(row).capitalize()}{label} looks like totals, units or the like, not "
            f"data. Leave it out with {block.skip_option(row)}, or pass --as-is to keep it."
        )
    last = body.width - 1
    if _STATISTIC.fullmatch(block.name(last)) and _sums_up(body.numbers.T):
        raise InputError(
            f"Column {block.handle(last)} sums up the others. Leave it out with "
            f"--drop {block.handle(last)}, or pass --as-is to keep it."
        )


def check_spellings(block: Block, labels: list[str], codes: list[IntArray]) -> None:
    """Refuse two labels of a list that differ only in case or spacing, as a slip makes them."""
    if block.options.as_is or len(labels) > _MOST_TYPED:
        return
    seen: dict[str, int] = {}
    for code, label in enumerate(labels):
        plain = "".join(unicodedata.normalize("NFKC", label).casefold().split()).strip(".*")
        if (first := seen.setdefault(plain, code)) != code:
            rows = (int((np.array(codes) == at).any(axis=0).argmax()) for at in (first, code))
            one, other = map(block.body.place, rows)
            raise InputError(
                f"{quoted(labels[first])} in {one} and {quoted(label)} in {other} look like one "
                "label. Spell them alike, or pass --as-is if they differ."
            )


def _is_alone(values: FloatArray, code: float) -> bool:
    """Tell whether other columns lack values near a code, which would make it an ordinary one."""
    near = np.count_nonzero((abs(values - code) <= 0.05 * abs(code)) & (values != code))
    return bool(abs(code) > 99 or near < np.count_nonzero(values == code))


def _sums_up(values: FloatArray) -> bool:
    """Tell whether the last row is the sum or mean of those above, to about four digits."""
    sample = values[:, :50]
    last, above = sample[-1], sample[:-1]
    telling = np.isfinite(last) & (last != 0) & (np.count_nonzero(np.nan_to_num(above), axis=0) > 3)
    with np.errstate(over="ignore", invalid="ignore"):
        total = np.nansum(above, axis=0)
        mean = total / np.count_nonzero(~np.isnan(above), axis=0).clip(1)
        close = np.isclose([total, mean], last, rtol=1e-4, atol=0)
        telling &= ~np.isclose(above[:1], last, rtol=1e-2, atol=0).any(axis=0)
    return bool(telling.sum() > 1 and close[:, telling].all(axis=1).any())
