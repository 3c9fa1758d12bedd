"""``estimate``: from a table of observations with gaps to a factor model."""

from typing import Any, Literal

import numpy as np

from factorcorr.core.arguments import check_choice, check_integer, check_number, generator, is_auto
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.info import warn_if_unreliable
from factorcorr.core.progress import Monitor
from factorcorr.core.types import Auto, MatrixLike, Seed
from factorcorr.panel import findings, overlap
from factorcorr.panel.likelihood import Settings, fit_likelihood
from factorcorr.panel.rows import LEAST_ROWS, open_rows
from factorcorr.panel.table import Panel
from factorcorr.panel.two_step import complete_pairwise

_HOW = {
    "robust": "by robust likelihood",
    "likelihood": "by Gaussian maximum likelihood",
    "pairwise": "through pairwise correlations",
}
_TOLERANCES = {"robust": 1e-3, "likelihood": 1e-5}
#: Looking for links takes time quadratic in the variables, so beyond this it must be asked for.
_MOST_LINKED = 20_000


def estimate(
    data: MatrixLike,
    *,
    rank: int | Auto = "auto",
    residual: Literal["auto", "diagonal", "sparse"] = "auto",
    method: Literal["robust", "likelihood", "pairwise"] = "robust",
    half_life: float | None = None,
    min_overlap: float | None = None,
    drop_degenerate: bool = False,
    start: FactorModel | None = None,
    tol: float | None = None,
    max_iter: int | None = None,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FactorModel:
    """Estimate a covariance, as a factor model, from a table of observations with gaps.

    Every observed cell is used and none is filled in. Whether a cell is missing is taken to say
    nothing about its value. The result does not depend on the units of a column.

    Parameters
    ----------
    data : array-like, DataFrame, or Dask array or frame
        One row per observation and one column per variable. NaN, a mask or a null is a gap.
    rank : int or "auto"
        The number of factors.
    residual : {"auto", "diagonal", "sparse"}
        Whether some pairs may correlate beyond the factors. With the robust method, "auto" links
        pairs if the data show any, among up to 20,000 variables. Otherwise it means "diagonal".
    method : {"robust", "likelihood", "pairwise"}
        "likelihood" is Gaussian maximum likelihood on the observed cells. "robust" adds priors
        that help short histories, and resists heavy tails and bad cells. "pairwise" fits
        `complete` to the pairwise correlations, weighted by their overlap (§6.4.2).
    half_life : float, optional
        Halve a row's weight for each this many rows below it, so the last row is the newest.
        Without it the order of the rows does not matter.
    min_overlap : float, optional
        For "pairwise": ignore pairs that share fewer rows. The default is 10, or half the rows
        of a shorter table.
    drop_degenerate : bool
        Leave out empty and constant columns, which are otherwise an error.
    start : FactorModel, optional
        An earlier model to start from. Its variables are matched by label, and may differ.
    tol : float, optional
        Stop when no loading or residual deviation, in standard units, would move by more than
        this. The default is 1e-3 for "robust" (less in a very long table), 1e-5 for "likelihood",
        and that of `complete` for "pairwise".
    max_iter : int, optional
        The iteration limit of each fit in the search. The default is 2000; "pairwise" takes that
        of `complete`.
    random_state : int or numpy.random.Generator
        Seeds the search for factors.
    n_jobs : int, optional
        The number of threads; -1 is every core. The result does not depend on it.
    progress : bool
        Whether to show a progress bar on long work.

    Returns
    -------
    FactorModel
        Its ``summary()`` gives the rows used, the cells discounted and the pairs never seen.

    Raises
    ------
    InputError
        If a column is text, empty or constant, a cell is infinite, or there is only one row.

    Examples
    --------
    >>> import numpy as np, factorcorr as fc
    >>> rng = np.random.default_rng(0)
    >>> data = 0.8 * rng.normal(size=(2000, 1)) + 0.6 * rng.normal(size=(2000, 5))
    >>> data[:1500, 0] = np.nan
    >>> model = fc.estimate(data)
    >>> model.rank, round(float(model.scale[0]), 1), model.rows_used.tolist()
    (1, 1.0, [500, 2000, 2000, 2000, 2000])
    """
    check_choice("method", method, _HOW)
    check_choice("residual", residual, ("auto", "diagonal", "sparse"))
    _check_combination(method, min_overlap, start)
    half_life = None if half_life is None else check_number("half_life", half_life, 1)
    stopping, rng = _given_stopping(tol, max_iter), generator(random_state)

    least_rows = overlap.BLOCK_ROWS if method == "pairwise" else LEAST_ROWS
    with open_rows(data, n_jobs, half_life, least_rows) as rows:
        panel = Panel.of(rows, drop_degenerate)
        size = len(panel.kept)
        factors = None if is_auto(rank) else check_integer("rank", rank, 0, size)
        if residual == "auto" and (method != "robust" or size > _MOST_LINKED):
            residual = "diagonal"
        how = _HOW[method] + (f", with a half-life of {half_life:g} rows," if half_life else "")

        if method == "pairwise":
            options = {"rank": rank, "residual": residual, "n_jobs": n_jobs, "progress": progress}
            model = complete_pairwise(panel, min_overlap, random_state=rng, **options, **stopping)
            return findings.with_coverage(model, panel, np.zeros(size, int), how)

        stopping = {"tol": _TOLERANCES[method], "max_iter": 2000, **stopping}
        settings = Settings(method == "robust", factors, residual, **stopping)
        with Monitor("estimate", progress) as monitor:
            model, discounted = fit_likelihood(panel, settings, start, rng, monitor)
    model = findings.with_concerns(findings.with_coverage(model, panel, discounted, how), rng)
    warn_if_unreliable(model.info, model.findings)
    return model


def _given_stopping(tol: Any, max_iter: Any) -> dict[str, Any]:
    given: dict[str, Any] = {}
    if tol is not None:
        given["tol"] = check_number("tol", tol, ends="()")
    if max_iter is not None:
        given["max_iter"] = check_integer("max_iter", max_iter, 1)
    return given


def _check_combination(method: str, min_overlap: Any, start: Any) -> None:
    if min_overlap is not None:
        check_number("min_overlap", min_overlap)
        if method != "pairwise":
            raise InputError('min_overlap needs method="pairwise": the others use every cell.')
    if start is not None and not isinstance(start, FactorModel):
        raise InputError(f"start must be a FactorModel, not {type(start).__name__}.")
    if start is not None and method == "pairwise":
        raise InputError('method="pairwise" cannot use a start.')
