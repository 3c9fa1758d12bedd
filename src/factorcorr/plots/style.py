"""What the charts share: colours, axes, and labels that stay plain text."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from factorcorr.core.types import IntArray, Labels

BLUE, RED, GREY, BLANK = "#2166ac", "#b2182b", "#8a949e", "#c4c9ce"
_LONGEST = 22


def axes(ax: Axes | None) -> Axes:
    """Return `ax`, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def open_frame(ax: Axes) -> None:
    """Remove the top and right of the frame."""
    ax.spines[["top", "right"]].set_visible(False)


def short(label: Any) -> str:
    """Return a label as one short line of printable text."""
    text = "".join(each if each.isprintable() else " " for each in str(label))
    text = text.removesuffix(" 00:00:00")
    return text if len(text) <= _LONGEST else text[: _LONGEST - 1] + "…"


def label_texts(labels: Labels, positions: IntArray) -> list[str]:
    """Return the labels at some positions, or the positions where there are no labels."""
    return list(map(short, positions if labels is None else labels[positions]))


def set_ticks(axis: Any, places: Iterable[float], texts: list[str], **style: Any) -> None:
    """Label an axis with users' text, in which dollar signs are not mathematics."""
    axis.set_ticks(list(places), texts, parse_math=False, **style)


def spread(count: int, most: int) -> IntArray:
    """Return up to `most` positions, evenly spread over `count`."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)
