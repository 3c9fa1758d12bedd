"""One self-contained HTML page about a result."""

import base64
import io
import os
import warnings
from importlib import metadata, resources
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.figure import Figure

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.files import atomic_write
from factorcorr.core.repair import Repair
from factorcorr.plots.panels import Panel, panels

_STYLE = {
    "font.size": 9.5,
    "axes.edgecolor": "#8a949e",
    "axes.labelcolor": "#3d4852",
    "xtick.color": "#3d4852",
    "ytick.color": "#3d4852",
    # The browser draws the text, so labels in any script come out right.
    "svg.fonttype": "none",
    "svg.hashsalt": "factorcorr",
}


def report(
    result: FactorModel | Repair | Decomposition, *, given: Any = None, preface: str = ""
) -> str:
    """Return a page with a result's summary, warnings and charts. It has no scripts or links.

    Parameters
    ----------
    result : FactorModel, Repair or Decomposition
    given : table or Entries, optional
        What the verb was given, for the charts of gaps and of before and after.
    preface : str
        Text to put above the summary, such as where the data came from.
    """
    import jinja2

    source = resources.files(__package__).joinpath("report.html").read_text(encoding="utf-8")
    template = jinja2.Environment(
        autoescape=True, trim_blocks=True, lstrip_blocks=True
    ).from_string(source)
    concerns = [found.message for found in result.findings]
    lines = [line for line in result.summary().splitlines() if line not in concerns]
    if not result.info.converged:
        concerns.insert(0, f"{result.info.describe()} The result is valid, but not optimal.")
    title, figures = _headline(result)
    shown = panels(result, given)
    wide = shown[-1] if len(shown) % 2 else None
    return template.render(
        title=title,
        figures=[*figures, ("Solver", "converged" if result.info.converged else "stopped early")],
        preface=preface.splitlines(),
        lines=lines,
        concerns=concerns,
        panels=[(panel, _picture(panel, panel is wide)) for panel in shown],
        version=metadata.version("factorcorr"),
    )


def write_report(
    result: FactorModel | Repair | Decomposition,
    path: str | os.PathLike[str],
    *,
    given: Any = None,
    preface: str = "",
) -> None:
    """Write the page of `report` to a file, which is whole or untouched."""
    page = report(result, given=given, preface=preface)
    with atomic_write(path) as file:
        file.write(page.encode(errors="replace"))


def _headline(result: FactorModel | Repair | Decomposition) -> tuple[str, list[tuple[str, str]]]:
    noise = [("Noise", f"{result.info.noise:.2g}")] if result.info.noise else []
    if isinstance(result, Decomposition):
        return "Low rank and outliers", [
            ("Size", "{:,} × {:,}".format(*result.shape)),
            ("Rank", str(result.rank)),
            ("Outliers", f"{result.sparse.nnz:,}"),
            *noise,
        ]
    if isinstance(result, Repair):
        largest = max((abs(each.after - each.before) for each in result.changes(1)), default=0)
        return f"Nearest valid {'covariance' if result.is_covariance else 'correlation'} matrix", [
            ("Variables", f"{len(result.after):,}"),
            ("Blanks filled", f"{len(result.filled()):,}"),
            ("Largest change", f"{largest:.3g}"),
            ("Distance", f"{result.distance:.3g}"),
        ]
    explained = np.sum(result.form.loadings**2) / len(result.form)
    return f"{'Completed' if result.coverage is None else 'Estimated'} correlation matrix", [
        ("Variables", f"{len(result.form):,}"),
        ("Factors", str(result.rank)),
        ("Variance explained", f"{explained:.0%}"),
        *noise,
    ]


def _picture(panel: Panel, is_wide: bool) -> str:
    """Return a chart as base64 SVG. In an ``img`` element, SVG can run and fetch nothing."""
    drawn = io.BytesIO()
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not")
        figure = Figure(figsize=(12.1, 2.8) if is_wide else (5.8, 4.6), layout="constrained")
        panel.draw(ax=figure.subplots())
        figure.savefig(drawn, format="svg", metadata={"Date": None})
    return base64.b64encode(drawn.getvalue()).decode()
