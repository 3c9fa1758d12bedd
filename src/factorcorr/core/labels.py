"""Labels: naming variables in messages, matching them, and putting them on results."""

from collections.abc import Iterable

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.types import IntArray, Labelled, Labels

_MOST_NAMED = 8


def name(labels: Labels, position: int) -> str:
    """Name one variable: by its label if there is one, else by its position."""
    label = int(position) if labels is None else labels[position]
    return repr(str(label)) if isinstance(label, str) else str(label)


def names(labels: Labels, positions: Iterable[int]) -> str:
    """Name several variables, and cut a long list short."""
    listed = list(positions)
    text = ", ".join(name(labels, position) for position in listed[:_MOST_NAMED])
    return text if len(listed) <= _MOST_NAMED else f"{text} and {len(listed) - _MOST_NAMED} more"


def cell(row_labels: Labels, col_labels: Labels, row: int, col: int) -> str:
    """Name one cell."""
    return f"({name(row_labels, row)}, {name(col_labels, col)})"


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Put a count before a noun, in the right number."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def check_unique(labels: Labels, what: str) -> None:
    """Require that no label repeats."""
    if labels is not None and not labels.is_unique:
        repeats = np.flatnonzero(labels.duplicated())
        raise InputError(f"{what} has duplicate labels: {names(labels, repeats)}.")


def match(labels: Labels, wanted: Labels, what: str, other: str = "the matrix") -> IntArray:
    """Return where each of `wanted` stands in `labels`; both must hold the same names."""
    if labels.equals(wanted):
        return np.arange(len(wanted))
    if labels.dtype.kind != wanted.dtype.kind and not labels.isin(wanted).any():
        # pandas reads the same names as numbers in a first column and as text in a header.
        labels, wanted = labels.map(str), wanted.map(str)
    check_unique(labels, what)
    order = labels.get_indexer(wanted)
    absent, extra = np.flatnonzero(order < 0), np.flatnonzero(~labels.isin(wanted))
    if absent.size or extra.size:
        sides = [(what, labels, extra), (other, wanted, absent)]
        detail = "; ".join(
            f"{names(side, alone)} only in {title}" for title, side, alone in sides if alone.size
        )
        raise InputError(f"The labels of {what} do not match those of {other}: {detail}.")
    return order


def labelled(values: np.ndarray, index: Labels, columns: Labels = None) -> Labelled:
    """Return `values` as a pandas object if there are labels, and as it is otherwise."""
    if index is None and columns is None:
        return values
    import pandas as pd

    if values.ndim == 1:
        return pd.Series(values, index=index, copy=False)
    return pd.DataFrame(values, index=index, columns=columns, copy=False)
