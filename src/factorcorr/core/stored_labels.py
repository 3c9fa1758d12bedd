"""A pandas index as plain data and back, for `storage`."""

import datetime
import decimal
import uuid
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.errors import InputError

#: For each type of label: its class, the way to plain data, and the way back. Subclasses first.
_SCALARS: dict[str, tuple[Any, Callable[[Any], Any], Callable[[Any], Any]]] = {
    "NA": (type(pd.NA), lambda _: None, lambda _: pd.NA),
    "NaT": (type(pd.NaT), lambda _: None, lambda _: pd.NaT),
    "Timestamp": (pd.Timestamp, pd.Timestamp.isoformat, pd.Timestamp),
    "Timedelta": (pd.Timedelta, pd.Timedelta.isoformat, pd.Timedelta),
    "Period": (
        pd.Period,
        lambda period: (period.ordinal, period.freqstr),
        lambda parts: pd.Period(ordinal=parts[0], freq=parts[1]),
    ),
    "Interval": (
        pd.Interval,
        lambda interval: _plain((interval.left, interval.right, interval.closed)),
        lambda parts: pd.Interval(*_label(parts)),
    ),
    "datetime": (datetime.datetime, datetime.datetime.isoformat, datetime.datetime.fromisoformat),
    "date": (datetime.date, datetime.date.isoformat, datetime.date.fromisoformat),
    "time": (datetime.time, datetime.time.isoformat, datetime.time.fromisoformat),
    "timedelta": (
        datetime.timedelta,
        lambda span: (span.days, span.seconds, span.microseconds),
        lambda parts: datetime.timedelta(*parts),
    ),
    "Decimal": (decimal.Decimal, str, decimal.Decimal),
    "UUID": (uuid.UUID, str, uuid.UUID),
    "bytes": (bytes, bytes.hex, bytes.fromhex),
    "tuple": (
        tuple,
        lambda parts: tuple(map(_plain, parts)),
        lambda parts: tuple(map(_label, parts)),
    ),
}


def take_apart(index: Any) -> tuple[Any, ...]:
    """Return an index as nested tuples of arrays, strings and numbers."""
    names = _plain(tuple(index.names))
    if isinstance(index, pd.MultiIndex):
        return "multi", names, tuple(map(take_apart, index.levels)), tuple(index.codes)
    if isinstance(index, pd.CategoricalIndex):
        return "categories", names, take_apart(index.categories), index.codes, bool(index.ordered)
    if isinstance(index, pd.RangeIndex):
        return "range", names, index.start, index.stop, index.step
    if isinstance(index, pd.DatetimeIndex):
        moments = (index if index.tz is None else index.tz_convert(None)).to_numpy()
        return "dates", names, moments, _zone_name(index.tz), index.freqstr
    if isinstance(index.dtype, np.dtype) and index.dtype.kind in "biufm":
        return "array", names, index.to_numpy()
    return "items", names, tuple(map(_plain, index)), str(index.dtype)


def put_together(parts: tuple[Any, ...]) -> Any:
    """Return the index that `take_apart` was given."""
    match parts[0], *parts[2:]:
        case "multi", levels, codes:
            index = pd.MultiIndex(list(map(put_together, levels)), codes)
        case "categories", categories, codes, ordered:
            index = pd.Index(pd.Categorical.from_codes(codes, put_together(categories), ordered))
        case "range", start, stop, step:
            index = pd.RangeIndex(start, stop, step)
            if len(index) >= 2**31:
                raise ValueError("a range of labels is too long")
        case "dates", moments, zone, frequency:
            index = pd.DatetimeIndex(moments)
            index = index if zone is None else index.tz_localize("UTC").tz_convert(zone)
            index = _with_frequency(index, frequency)
        case "array", values:
            index = pd.Index(values)
        case "items", items, dtype:
            index = pd.Index(list(map(_label, items)), dtype=dtype, tupleize_cols=False)
        case _:
            raise ValueError("the labels are of no known kind")
    index.names = _label(parts[1])
    return index


def _zone_name(zone: Any) -> str | None:
    """Return a zone's name. One without a portable name keeps its moments, shown in UTC."""
    if zone is None or isinstance(zone, datetime.timezone):
        return zone and str(datetime.timezone(zone.utcoffset(None)))
    return getattr(zone, "key", None) or getattr(zone, "zone", None) or "UTC"


def _with_frequency(index: Any, frequency: str | None) -> Any:
    try:
        return pd.DatetimeIndex(index, freq=frequency)
    except ValueError:  # The name of a custom calendar does not carry its holidays.
        return index


def _plain(label: Any) -> Any:
    if isinstance(label, np.datetime64 | np.timedelta64):
        label = pd.Index([label])[0]
    elif isinstance(label, np.generic):
        label = label.item()
    if label is None or isinstance(label, str | int | float):
        return label
    for name, (kind, to_plain, _) in _SCALARS.items():
        if isinstance(label, kind):
            return name, to_plain(label)
    raise InputError(
        f"The label {label!r} cannot be saved. Use text, numbers, dates or tuples of them."
    )


def _label(plain: Any) -> Any:
    return _SCALARS[plain[0]][2](plain[1]) if isinstance(plain, tuple) else plain
