"""Dates as row labels."""

from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.errors import InputError
from factorcorr.tables.grid import quoted

_DAYS = [
    *(f"%d{mark}%m{mark}{year}" for mark in "/.-" for year in ("%Y", "%y")),
    *(f"%m{mark}%d{mark}{year}" for mark in "/-" for year in ("%Y", "%y")),
    *(f"%d{mark}%b{mark}{year}" for mark in " -" for year in ("%Y", "%y")),
    *("%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%d%b%Y"),
]
_TIMES = "", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p"
_MONTHS = "%b %Y", "%B %Y", "%b-%Y", "%b-%y", "%m/%Y", "%YM%m"


def readings(texts: list[str], date_format: str | None) -> list[Any]:
    """Return each way to read most of the labels as dates. Labels that are none become NaT."""
    if not texts:
        return []
    if date_format is not None:
        try:
            dates = _parsed(texts, date_format)
        except ValueError as error:
            raise InputError(f"--date-format {date_format!r} is no format: {error}.") from error
        if dates.isna().all():
            raise InputError(f"{quoted(texts[0])} does not fit --date-format {date_format!r}.")
        return [dates]
    probe = texts[len(texts) // 2]
    if probe.isdigit() or not 5 <= len(probe) <= 40 or sum(map(str.isdigit, probe)) < 2:
        return []
    formats = [day + time for day in _DAYS for time in (_TIMES[1:] if ":" in probe else _TIMES[:1])]
    formats += [*_MONTHS, "ISO8601"] if probe[:4].isdigit() and probe[4] in "-/.M" else _MONTHS
    found = [_parsed(texts, form) for form in formats if _parsed([probe], form).notna().all()]
    fewest = min((dates.isna().sum() for dates in found), default=0)
    return [dates for dates in found if dates.isna().sum() == fewest <= len(texts) // 2]


def settle(texts: list[str], candidates: list[Any]) -> tuple[Any, bool]:
    """Choose between day first and month first, and tell whether the choice is certain.

    An uncertain choice is good for putting rows in order, and for nothing else.
    """
    first = candidates[0]
    rivals = [dates for dates in candidates[1:] if not dates.equals(first)]
    if not rivals or np.array_equal(first.argsort(), rivals[0].argsort()):
        return first, not rivals
    for dates in candidates:
        if dates.is_monotonic_increasing or dates.is_monotonic_decreasing:
            return dates, True
    example = texts[int((first != rivals[0]).argmax())]
    raise InputError(
        f"The date {quoted(example)} could have its day or its month first. Say which, as with "
        "--date-format %d/%m/%Y."
    )


def _parsed(texts: list[str], date_format: str) -> Any:
    # Offsets change with daylight saving, and only UTC holds them all in one index.
    dates = pd.to_datetime(texts, format=date_format, errors="coerce", utc=True)
    return dates.tz_localize(None)
