"""The two methods that work on the likelihood of the observed cells."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from factorcorr.core import packed
from factorcorr.core.coverage import Calm
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.info import Info, Status
from factorcorr.core.progress import Monitor
from factorcorr.core.rotation import principal_axes
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel import links
from factorcorr.panel.blocks import Block, squares, standardise
from factorcorr.panel.columns import plain_units, robust_units
from factorcorr.panel.em import Problem
from factorcorr.panel.factors import Stage
from factorcorr.panel.fit import Fit
from factorcorr.panel.iteration import Outcome, maximise
from factorcorr.panel.residuals import Residuals
from factorcorr.panel.search import Search
from factorcorr.panel.table import Panel
from factorcorr.panel.warm_start import starting_fit

#: With this many rows, a variable's own tails count as much as the typical ones.
_ROWS_FOR_TAILS = 250


@dataclass(frozen=True)
class Settings:
    """The checked arguments of `estimate` that a likelihood fit needs."""

    robust: bool
    rank: int | None
    residual: str
    tol: float
    max_iter: int


class _Parts(NamedTuple):
    """A row's distribution in standard units. `doubt` is variance that no link shares."""

    loadings: FloatArray
    mean: FloatArray
    noise: FloatArray
    doubt: FloatArray | float = 0.0
    growth: float = 1.0


def fit_likelihood(
    panel: Panel,
    settings: Settings,
    start: FactorModel | None,
    rng: np.random.Generator,
    monitor: Monitor,
) -> tuple[FactorModel, IntArray]:
    """Return a model with no labels or findings yet, and the cells discounted in each column."""
    robust, may_link = settings.robust, settings.residual != "diagonal"
    units = robust_units(panel.rows, panel.moments) if robust else plain_units(panel.moments)
    first = None if start is None else starting_fit(start, panel, units)
    blocks, leeway = panel.rows.map(standardise, units), units.leeway if robust else None
    search = Search(blocks, leeway, may_link, settings.max_iter, rng, monitor)
    residuals = choice = None
    if settings.rank is None:
        stage, residuals, choice = search.best_rank(first)
    else:
        stage = search.at_rank(settings.rank, first, with_prior=robust)
    problem, (fit, objective, optimality, *_) = stage.problem, _converged(stage, settings, monitor)

    size, totals = len(fit.noise), problem.totals
    between = scipy.sparse.csr_array((size, size))
    if may_link:
        pairs = (residuals or Residuals(problem, fit, wants_pairs=True)).pairs
        if settings.residual == "sparse" or links.shows_links(pairs):
            between = links.linked(pairs, size)

    parts = _predictive(problem, fit) if robust else _Parts(fit.loadings, fit.mean, fit.noise)
    form, variance = _standardised(parts, between)
    calm = None
    if robust:
        # A variance from few rows is uncertain, and its posterior mean lies above its estimate.
        variance *= np.maximum(totals.counts - 1, 1.0) / np.maximum(totals.counts - 3, 0.5)
        shift = (fit.mean - parts.mean) / np.sqrt(variance)
        calm = Calm(shift, fit.noise / variance, parts.growth**-0.5)
    info = Info(
        Status.CONVERGED if optimality <= settings.tol else Status.ITERATION_LIMIT,
        len(monitor.history),
        optimality,
        float((objective + totals.counts @ np.log(units.scale)) / totals.rows),
        rank_choice=choice,
        history=tuple(monitor.history),
    )
    location, spread = units.centre + units.scale * parts.mean, units.scale * np.sqrt(variance)
    model = FactorModel(form, info, "", location=location, spread=spread, calm=calm)
    return model, stage.discounted


def _converged(stage: Stage, settings: Settings, monitor: Monitor) -> Outcome:
    """Carry the search's last fit on to the caller's tolerance."""
    problem, outcome, _ = stage
    fit, budget = outcome.onward, settings.max_iter - outcome.steps
    if not settings.robust and problem.prior is not None:  # It served only to choose the rank.
        problem, fit = replace(problem, prior=None), Fit(fit.coefficients, fit.noise)
        budget = settings.max_iter
    elif outcome.optimality <= settings.tol or not budget:
        return outcome
    return maximise(problem, fit, settings.tol, budget, monitor)


def _standardised(parts: _Parts, between: Any) -> tuple[FactorForm, FloatArray]:
    """Return the correlations and the variances, given the correlations `between` the noises."""
    specific = parts.noise + parts.doubt
    variance = np.sum(parts.loadings**2, axis=1) + specific
    root = scipy.sparse.diags_array(np.sqrt(parts.noise / variance))
    half = scipy.sparse.triu(root @ between @ root)
    residual = scipy.sparse.csr_array(half + half.T + scipy.sparse.diags_array(specific / variance))
    loadings = principal_axes(parts.loadings / np.sqrt(variance)[:, None])
    return FactorForm(loadings, residual), variance


def _predictive(problem: Problem, fit: Fit) -> _Parts:
    """Return the distribution of a new row.

    Row weights sharpen the estimate of the structure, but a new row may be wild, so the mean and
    the size of each part come from all rows alike. Doubt about the loadings is risk too.
    """
    (plain, weighted), (common, weighted_common), scores, misses = problem.rows.total(_sizes, fit)
    ratios, counts = np.log((plain + fit.noise) / (weighted + fit.noise)), problem.totals.counts
    # A variable's own ratio is noisy, and the typical one ignores its tails.
    trust = counts / (counts + _ROWS_FOR_TAILS)
    noise = fit.noise * np.exp(trust * ratios + (1 - trust) * np.median(ratios))
    growth = common / weighted_common if weighted_common else 1.0
    assert fit.doubt is not None
    identity = packed.pack(np.eye(fit.rank))
    doubt = growth * fit.doubt[:, : len(identity)] @ identity
    mean = fit.coefficients @ scores / problem.totals.rows + misses / (counts + 1)
    return _Parts(fit.loadings * np.sqrt(growth), mean, noise, doubt, float(growth))


def _sizes(block: Block, fit: Fit) -> tuple[FloatArray, ...]:
    scores = fit.posterior(block).scores
    residuals, factors = fit.residuals(block, scores), scores[:, :-1]
    weights = np.array([block.weight, block.weight * block.calm])
    common = np.sum(factors @ (fit.loadings.T @ fit.loadings) * factors, axis=1)
    by_column = np.array([squares(residuals, weight) for weight in weights])
    return by_column, weights @ common, block.weight @ scores, block.weight @ residuals
