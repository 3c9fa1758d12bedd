"""Results in a notebook: the summary, and the corner of a table shaded by value."""

from html import escape
from typing import Any

import numpy as np

from factorcorr.core.types import FloatArray, Labels

_MOST_SHOWN = 12


def as_html(result: Any, title: str, values: FloatArray, rows: Labels, columns: Labels) -> str:
    """Return a result's summary above the first rows and columns of `values`."""
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b>{type(result).__name__}</b>'
        f'<pre style="white-space:pre-wrap">{escape(result.summary())}</pre>'
        f"{_table(title, values, rows, columns)}</div>"
    )


def _table(title: str, values: FloatArray, rows: Labels, columns: Labels) -> str:
    corner = values[:_MOST_SHOWN, :_MOST_SHOWN]
    if not corner.size:
        return ""
    if corner.shape != values.shape:
        title += " ({} × {} of {:,} × {:,})".format(*corner.shape, *values.shape)
    largest = np.abs(corner).max() or 1.0
    lines = ["<th></th>" + "".join(_heading(columns, at) for at in range(corner.shape[1]))]
    lines += [
        _heading(rows, at) + "".join(_cell(value, largest) for value in row)
        for at, row in enumerate(corner)
    ]
    body = "".join(f"<tr>{line}</tr>" for line in lines)
    return f"<table><caption>{escape(title)}</caption>{body}</table>"


def _heading(labels: Labels, position: int) -> str:
    return f"<th>{escape(str(position if labels is None else labels[position]))}</th>"


def _cell(value: float, largest: float) -> str:
    # A translucent shade suits both light and dark themes.
    colour = "214,96,77" if value > 0 else "67,147,195"
    return (
        f'<td style="background:rgba({colour},{0.6 * abs(value) / largest:.2f})">{value:.3f}</td>'
    )
