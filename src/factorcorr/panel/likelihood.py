"""The two methods that work on the likelihood of the observed cells."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from factorcorr.core import packed
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.info import Info, Status
from factorcorr.core.progress import Monitor
from factorcorr.core.rotation import principal_axes
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel import links
from factorcorr.panel.blocks import Block, squares, standardise
from factorcorr.panel.columns import Units
from factorcorr.panel.em import Problem
from factorcorr.panel.fit import Fit
from factorcorr.panel.iteration import maximise
from factorcorr.panel.residuals import Residuals
from factorcorr.panel.rows import Rows
from factorcorr.panel.search import Search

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


def fit_likelihood(
    rows: Rows,
    units: Units,
    settings: Settings,
    start: Fit | None,
    rng: np.random.Generator,
    monitor: Monitor,
) -> tuple[FactorModel, IntArray]:
    """Return a model with no labels or findings yet, and the cells discounted in each column."""
    robust, tol, may_link = settings.robust, settings.tol, settings.residual != "diagonal"
    blocks = rows.map(standardise, units)
    search = Search(blocks, units.leeway if robust else None, may_link, rng, monitor)
    if settings.rank is None:
        stage, residuals, choice = search.best_rank(start)
    else:
        stage, choice = search.at_rank(settings.rank, start, with_prior=robust), None
    problem, (fit, objective, optimality) = stage.problem, stage.outcome
    if not robust and problem.prior is not None:  # The priors served only to choose the rank.
        problem, fit = replace(problem, prior=None), Fit(fit.coefficients, fit.noise)
        optimality = np.inf
    if optimality > tol:
        fit, objective, optimality = maximise(problem, fit, tol, settings.max_iter, monitor)

    size = len(fit.noise)
    between = scipy.sparse.csr_array((size, size))
    if may_link:
        if settings.rank is not None:
            residuals = Residuals(problem, fit, wants_pairs=True)
        if settings.residual == "sparse" or links.shows_links(residuals.pairs):
            between = links.linked(residuals.pairs, size)

    loadings, mean, noise, specific = (
        _predictive(problem, fit) if robust else (fit.loadings, fit.mean, fit.noise, fit.noise)
    )
    variance = np.sum(loadings**2, axis=1) + specific
    root = scipy.sparse.diags_array(np.sqrt(noise / variance))
    half = scipy.sparse.triu(root @ between @ root)
    residual = scipy.sparse.csr_array(half + half.T + scipy.sparse.diags_array(specific / variance))
    form = FactorForm(principal_axes(loadings / np.sqrt(variance)[:, None]), residual)

    totals = problem.totals
    info = Info(
        Status.CONVERGED if optimality <= tol else Status.ITERATION_LIMIT,
        len(monitor.history),
        optimality,
        float((objective + totals.counts @ np.log(units.scale)) / totals.rows),
        rank_choice=choice,
        history=tuple(monitor.history),
    )
    if robust:
        # A variance from few rows is uncertain, and its posterior mean lies above its estimate.
        variance *= np.maximum(totals.counts - 1, 1.0) / np.maximum(totals.counts - 3, 0.5)
    location, spread = units.centre + units.scale * mean, units.scale * np.sqrt(variance)
    return FactorModel(form, info, "", location=location, spread=spread), stage.discounted


def _predictive(problem: Problem, fit: Fit) -> tuple[FloatArray, ...]:
    """Return the loadings, mean, linkable noise and whole specific variance of a new row.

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
    return fit.loadings * np.sqrt(growth), mean, noise, noise + doubt


def _sizes(block: Block, fit: Fit) -> tuple[FloatArray, ...]:
    scores = fit.posterior(block).scores
    residuals, factors = fit.residuals(block, scores), scores[:, :-1]
    weights = np.array([block.weight, block.weight * block.calm])
    common = np.sum(factors @ (fit.loadings.T @ fit.loadings) * factors, axis=1)
    by_column = np.array([squares(residuals, weight) for weight in weights])
    return by_column, weights @ common, block.weight @ scores, block.weight @ residuals
