"""Charts of the spectrum, the largest changes and outliers, and convergence."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.repair import Repair
from factorcorr.core.types import FloatArray
from factorcorr.plots.style import BLUE, GREY, RED, axes, open_frame, set_ticks, short, spread
from factorcorr.tables.comparison import changes_table

_MOST_POINTS = 2000
#: Values that span more than this ratio are drawn on a logarithmic scale.
_WIDE_SPAN = 30


def spectrum(result: FactorModel | Repair | Decomposition, *, ax: Axes | None = None) -> Axes:
    """Draw the values that decided the rank, against the largest that noise alone would reach.

    For a `Repair`, draw the eigenvalues before and after.

    Parameters
    ----------
    result : FactorModel, Repair or Decomposition
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default a new figure.
    """
    ax = axes(ax)
    if isinstance(result, Repair):
        _eigenvalues(ax, result)
    else:
        _evidence(ax, result)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("largest first")
    if ax.get_legend_handles_labels()[0]:
        ax.legend(frameon=False)
    open_frame(ax)
    return ax


def changes(
    result: FactorModel | Repair, given: Any = None, *, count: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the correlations that moved most, each from its given value to its result.

    Parameters
    ----------
    result : FactorModel or Repair
    given : table or Entries
        The correlations that a `FactorModel` was fitted to. A `Repair` knows its own.
    count : int
        The most pairs to show.
    ax : matplotlib.axes.Axes, optional
    """
    if given is None and not isinstance(result, Repair):
        raise InputError("A factor model does not keep its input, so changes needs given.")
    table, ax = changes_table(result, given, count), axes(ax)
    places = np.arange(len(table))
    ax.hlines(places, table["given"], table["result"], color=GREY, linewidth=1.2)
    ax.plot(table["given"], places, "o", color=GREY, markerfacecolor="white", label="given")
    ax.plot(table["result"], places, "o", color=BLUE, label="result")
    ax.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False)
    ax.set_xlabel("correlation")
    return _listing(ax, table, "No known correlation moved.")


def outliers(result: Decomposition, *, count: int = 15, ax: Axes | None = None) -> Axes:
    """Draw the largest outliers, by label and size.

    Parameters
    ----------
    result : Decomposition
    count : int
        The most to show.
    ax : matplotlib.axes.Axes, optional
    """
    table, ax = result.outliers()[:count], axes(ax)
    sizes = table["size"].to_numpy()
    ax.barh(
        np.arange(len(table)), sizes, color=np.where(sizes > 0, RED, BLUE).tolist(), height=0.65
    )
    ax.set_xlabel("distance from the low-rank part")
    return _listing(ax, table, "There are no outliers.")


def convergence(result: FactorModel | Repair | Decomposition, *, ax: Axes | None = None) -> Axes:
    """Draw the optimality error at each step. It jumps where the solver starts a new problem.

    Parameters
    ----------
    result : FactorModel, Repair or Decomposition
    ax : matplotlib.axes.Axes, optional
    """
    ax, errors = axes(ax), np.array(result.info.history or (result.info.optimality,))
    steps = np.flatnonzero(np.isfinite(errors) & (errors > 0))
    if not steps.size:
        return _say(ax, "The solver had nothing to improve.")
    steps = steps[spread(len(steps), _MOST_POINTS)]
    ax.semilogy(
        steps + 1, errors[steps], color=BLUE, marker="o" if len(steps) < 40 else "", markersize=4
    )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="step", ylabel="optimality error")
    open_frame(ax)
    return ax


def _evidence(ax: Axes, result: FactorModel | Decomposition) -> None:
    choice = result.info.rank_choice
    is_model = isinstance(result, FactorModel)
    values, edge = np.array(choice.spectrum if choice else ()), choice and choice.noise_edge
    if not values.size:
        values, edge = _own_spectrum(result), None
    places, kept = np.arange(1, len(values) + 1), np.arange(len(values)) < result.rank
    ax.plot(places, values, color=GREY, linewidth=1)
    for part, colour, label in (kept, BLUE, "kept"), (~kept, GREY, "left out"):
        if part.any():
            ax.plot(places[part], values[part], "o", color=colour, label=label)
    if edge:
        ax.axhline(edge, color=RED, linestyle="--", linewidth=1.2, label="noise edge")
    if values.size and values.min() > 0 and values.max() > _WIDE_SPAN * values.min():
        ax.set_yscale("log")
    ax.set_ylabel("eigenvalue" if is_model else "singular value")


def _own_spectrum(result: FactorModel | Decomposition) -> FloatArray:
    if isinstance(result, Decomposition):
        return result.singular_values
    return np.linalg.svd(result.form.loadings, compute_uv=False) ** 2


def _eigenvalues(ax: Axes, repair: Repair) -> None:
    places = np.arange(1, len(repair.after) + 1)
    marker = "o" if len(places) <= 60 else ""
    after = np.linalg.eigvalsh(repair.after)[::-1]
    title = "given, with the blanks filled" if np.isnan(repair.before).any() else "given"
    before = np.linalg.eigvalsh(np.where(np.isnan(repair.before), repair.after, repair.before))[
        ::-1
    ]
    ax.plot(places, before, color=GREY, marker=marker, markerfacecolor="white", label=title)
    ax.plot(places, after, color=BLUE, marker=marker, markersize=3.5, label="result")
    ax.axhline(0, color=RED, linestyle="--", linewidth=1.2, label="a valid matrix stays above")
    if after[0] > _WIDE_SPAN:
        ax.set_yscale("symlog", linthresh=1)
    ax.set_ylabel("eigenvalue")


def _listing(ax: Axes, table: Any, if_empty: str) -> Axes:
    if table.empty:
        ax.clear()
        return _say(ax, if_empty)
    pairs = [
        f"{short(row)}, {short(col)}"
        for row, col in zip(table["row"], table["column"], strict=True)
    ]
    set_ticks(ax.yaxis, range(len(pairs)), pairs, size="small")
    ax.set_ylim(len(pairs) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    open_frame(ax)
    return ax


def _say(ax: Axes, text: str) -> Axes:
    ax.text(0.5, 0.5, text, ha="center", va="center", color=GREY, transform=ax.transAxes)
    ax.set_axis_off()
    return ax
