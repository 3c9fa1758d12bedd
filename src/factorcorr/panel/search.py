"""Growing a fit from no factors, or from an earlier fit, to the rank that the data support."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorcorr.core import packed
from factorcorr.core.info import RankChoice
from factorcorr.core.labels import counted
from factorcorr.core.types import BoolArray, Callback, FloatArray, IntArray
from factorcorr.panel import links
from factorcorr.panel.blocks import Block, Totals, totals
from factorcorr.panel.em import Outcome, Problem, distance, maximise
from factorcorr.panel.fit import Fit
from factorcorr.panel.prior import Prior
from factorcorr.panel.residuals import Residuals
from factorcorr.panel.rows import Rows
from factorcorr.panel.screening import screened
from factorcorr.panel.spectrum import leading

MOST_FACTORS = 64
_CANDIDATES = 16
#: With this few variables the noise edge is too blurred to rule a factor in or out.
_FEW_VARIABLES = 60
#: A factor must raise the log evidence by this much.
_LEAST_GAIN = 2.0
#: What a variable shares with more others than this is a factor, not a set of links.
_MOST_LOCAL_LINKS = 8
_VARIABLES_PER_LINK = 10
_TRIAL_STEPS = 40
_MOST_SCREENINGS = 5


class Stage(NamedTuple):
    """A fit that is converged well enough to judge, with the problem that it solves."""

    problem: Problem
    outcome: Outcome
    discounted: IntArray

    @property
    def fit(self) -> Fit:
        """The fit."""
        return self.outcome.fit


@dataclass(frozen=True, eq=False)
class Search:
    """The data and the settings of a search.

    Attributes
    ----------
    rows : Rows
        The blocks in standard units.
    leeway : ndarray or None
        The least miss that can be wild in each column; None turns screening off.
    may_link : bool
        Whether the residual may explain what a few pairs share.
    """

    rows: Rows
    leeway: FloatArray | None
    may_link: bool
    rng: np.random.Generator
    callback: Callback

    @cached_property
    def totals(self) -> Totals:
        """The totals before screening."""
        return self.rows.total(totals)

    def at_rank(self, rank: int, start: Fit | None, *, with_prior: bool) -> Stage:
        """Fit exactly `rank` factors."""
        # The floor keeps the factors that were asked for from fading.
        least_variance = 0.02 if with_prior else None
        fit = self._empty() if start is None else start
        stage = self._settled(_strongest(fit, self.totals, rank), least_variance)
        while (lacking := rank - stage.fit.rank) > 0:
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=False)
            values, vectors = residuals.directions(min(lacking, _CANDIDATES) + 4, self.rng)
            real = np.count_nonzero(values - 1 >= self._echo * (values[0] - 1))
            count = min(max(real, 1), lacking) if self._echo else min(lacking, len(values))
            grown = _extended(stage.fit, self.totals, values[:count], vectors[:, :count])
            stage = self._settled(grown, least_variance)
        return stage

    def best_rank(self, start: Fit | None) -> tuple[Stage, Residuals, RankChoice]:
        """Add factors while they raise the evidence. From a `start`, add only clear ones."""
        size = len(self.totals.counts)
        most = min(_identifiable(size), max(int(self.totals.rows) - 2, 0), MOST_FACTORS)
        fit = self._empty() if start is None else _strongest(start, self.totals, most)
        stage = self._pruned(self._settled(fit, 1e-8))
        for _ in range(2 * MOST_FACTORS):
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=self.may_link)
            values, vectors = residuals.directions(_CANDIDATES, self.rng)
            grown = self._grown(stage, residuals, values, vectors, most, eager=start is None)
            if grown is None:
                break
            stage = self._settled(grown.fit, 1e-8)
        if size <= _FEW_VARIABLES and (smaller := self._shrunk(stage)) is not stage:
            stage = self._settled(smaller.fit, 1e-8)
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=self.may_link)
            values = residuals.directions(_CANDIDATES, self.rng)[0]
        return stage, residuals, _evidence(stage, values, residuals.noise_edge, most)

    def _empty(self) -> Fit:
        size = len(self.totals.counts)
        return Fit.of(np.empty((size, 0)), np.zeros(size), np.ones(size))

    def _refit(self, problem: Problem, fit: Fit) -> Outcome:
        return maximise(problem, fit, self._tolerance, _TRIAL_STEPS, self.callback)

    @property
    def _tolerance(self) -> float:
        """A small share of a loading's standard error."""
        return 0.05 / math.sqrt(max(self.totals.rows, 100))

    def _settled(self, fit: Fit, least_variance: float | None) -> Stage:
        """Screen the rows by the fit and refit, until that changes little."""
        rows, sums, discounted = self.rows, self.totals, np.zeros(len(fit.noise), int)
        for _ in range(_MOST_SCREENINGS):
            if self.leeway is not None:
                rows, discounted = screened(self.rows, fit, self.leeway)
                sums = rows.total(totals)
            typical = float(np.median(fit.noise))
            prior = None if least_variance is None else Prior(typical, least_variance)
            problem = Problem(rows, sums, prior)
            before, outcome = fit, self._refit(problem, fit)
            fit = outcome.fit
            if self.leeway is None or not fit.rank or _shift(before, fit) < 5 * self._tolerance:
                break
        return Stage(problem, outcome, discounted)

    def _grown(
        self,
        stage: Stage,
        residuals: Residuals,
        values: FloatArray,
        vectors: FloatArray,
        most: int,
        *,
        eager: bool,
    ) -> Stage | None:
        """Return a better stage with more factors, if the residuals lead to one."""
        size, edge = len(vectors), residuals.noise_edge
        margin = (values - 1) / max(edge - 1, 1e-300)
        few = size <= _FEW_VARIABLES
        usable = margin > (1.5 if not eager else -np.inf if few else 1.1)
        if self.may_link and usable.any():
            usable &= _pervasive(residuals, values, vectors, stage.fit.rank)
        candidates = np.flatnonzero(usable)[: most - stage.fit.rank]
        if not candidates.size:
            return None
        # Much weaker directions wait until the stronger are fitted, and can be seen clearly.
        least = max(1.5 if few else 1.1, max(self._echo, 0.2) * margin[candidates[0]])
        clear = candidates[margin[candidates] > least]
        for chosen in [clear] * (len(clear) > 1) + [candidates[:1]]:
            fit = _extended(stage.fit, self.totals, values[chosen], vectors[:, chosen])
            trial = self._pruned(stage._replace(outcome=self._refit(stage.problem, fit)))
            gain = _merit(trial) - _merit(stage)
            gained = trial.fit.rank > stage.fit.rank and gain > _LEAST_GAIN
            if gained and not (self.may_link and _is_one_pair(stage.fit, trial.fit)):
                return trial
        return None

    def _pruned(self, stage: Stage) -> Stage:
        """Drop the factors that cost more evidence than they bring."""
        worth, cost = _accounts(stage)
        rank = np.count_nonzero(worth > _charge(stage) * cost)
        if rank == stage.fit.rank:
            return stage
        fit = _strongest(stage.fit, self.totals, int(rank))
        return self._pruned(stage._replace(outcome=self._refit(stage.problem, fit)))

    def _shrunk(self, stage: Stage) -> Stage:
        """Drop the weakest factor while a refit without it is as good."""
        while stage.fit.rank > 1:
            fit = _strongest(stage.fit, self.totals, stage.fit.rank - 1)
            trial = stage._replace(outcome=self._refit(stage.problem, fit))
            if _merit(stage) - _merit(trial) > _LEAST_GAIN:
                break
            stage = trial
        return stage

    @cached_property
    def _echo(self) -> float:
        """How strongly blocks of gaps make one factor show up again in other directions."""
        counts = self.totals.counts
        if counts.min() >= (1 - 1e-9) * self.totals.rows or len(counts) < 3:
            return 0.0
        roots = np.sqrt(counts)[:, None]

        def operator(vectors: FloatArray) -> FloatArray:
            return self.rows.total(_overlap_times, vectors / roots) / roots - vectors

        first, second = leading(operator, len(counts), 2, 3, self.rng)[0]
        return float(np.clip(1.5 * second / max(first, 1e-300), 0.0, 1.0))


def _overlap_times(block: Block, vectors: FloatArray) -> FloatArray:
    return (((block.patterns @ vectors).T * block.by_pattern(block.weight)) @ block.patterns).T


def _identifiable(size: int) -> int:
    """Return Ledermann's bound: more factors have more parameters than there are pairs."""
    return max(int((2 * size + 1 - math.sqrt(8 * size + 1)) / 2), min(size - 1, 1))


def _shift(one: Fit, other: Fit) -> float:
    """Return how far a refit moved what screening depends on."""
    in_noise = np.sqrt(np.mean(np.log(one.noise / other.noise) ** 2)) / 2
    return max(float(in_noise), distance(one, other) / 10)


def _strengths(fit: Fit, totals: Totals) -> tuple[FloatArray, FloatArray]:
    """Return the signal-to-noise ratios of the factors in a typical row, and their axes."""
    weighted = fit.loadings * (totals.presence / fit.noise)[:, None]
    strengths, axes = np.linalg.eigh(fit.loadings.T @ weighted)
    return strengths[::-1], axes[:, ::-1]


def _strongest(fit: Fit, totals: Totals, rank: int) -> Fit:
    """Keep at most `rank` factors, and hand the others' variance to the noise."""
    if rank >= fit.rank:
        return fit
    kept, lost = np.split(fit.loadings @ _strengths(fit, totals)[1], [rank], axis=1)
    return Fit.of(kept, fit.mean, fit.noise + np.sum(lost**2, axis=1))


def _extended(fit: Fit, totals: Totals, values: FloatArray, vectors: FloatArray) -> Fit:
    """Add a factor for each eigenvector of the residuals, and take its variance from the noise."""
    added = vectors * np.sqrt(np.maximum(values - 1, 0.05) / totals.presence[:, None])
    added /= np.sqrt(np.maximum(np.sum(added**2, axis=1, keepdims=True) / 0.9, 1.0))
    loadings = np.hstack([fit.loadings, added * np.sqrt(fit.noise)[:, None]])
    return Fit.of(loadings, fit.mean, fit.noise * (1 - np.sum(added**2, axis=1)))


def _pervasive(
    residuals: Residuals, values: FloatArray, vectors: FloatArray, rank: int
) -> BoolArray:
    """Tell which directions are more than a few linked pairs, and the noise that those add."""
    size, edge = len(vectors), residuals.noise_edge
    degree = min(size // _VARIABLES_PER_LINK, _MOST_LOCAL_LINKS)
    beyond_links = values >= edge * (1 + degree)
    if not degree or beyond_links[0]:  # This spares strong factors the search for pairs.
        return beyond_links | (degree == 0)
    local = np.sum(vectors * (links.local_part(residuals.pairs, size, degree) @ vectors), axis=0)
    pervasive = (local < (values - 1) / 4) | (values > edge * (1 + local))
    # If even the strongest direction of all is local, small groups are what the factors are.
    if pervasive.all() or (rank == 0 and not pervasive[0]):
        return np.ones(len(values), bool)
    # Links bend the fit, and that shows as directions far weaker than they are.
    return pervasive & (values - 1 > max((values[~pervasive][0] - 1) / 3, 1.5 * (edge - 1)))


def _is_one_pair(before: Fit, after: Fit) -> bool:
    """Tell whether what a refit adds to the factors has shrunk to a link between two variables."""
    if not before.rank or len(before.noise) < _VARIABLES_PER_LINK:
        return False
    taken = np.sort(np.log(before.noise / after.noise).clip(0))
    return bool(taken[-2:].sum() > 0.8 * taken.sum())


def _merit(stage: Stage) -> float:
    """Return the log evidence, with the factors charged only a share of their cost."""
    return float((1 - _charge(stage)) * _accounts(stage)[1].sum() - stage.outcome.objective)


def _charge(stage: Stage) -> float:
    """Return the share of its cost that a factor must earn.

    The variational bound overcharges: it rejects factors that stand well clear of the noise
    edge. That edge is sharp only with many variables, so the rebate grows with their number.
    """
    return max(2 / 3, 1 - len(stage.discounted) / (6 * _FEW_VARIABLES))


def _accounts(stage: Stage) -> tuple[FloatArray, FloatArray]:
    """Return the log evidence that each factor brings and that its loadings cost."""
    fit, totals = stage.fit, stage.problem.totals
    assert fit.doubt is not None
    strengths, axes = _strengths(fit, totals)

    def along_axes(matrix: FloatArray) -> FloatArray:
        return np.einsum("ik,ik->k", axes, packed.unpack(matrix, fit.rank) @ axes)

    strengths = strengths + along_axes((totals.presence / fit.noise) @ fit.doubt)
    variances = np.mean((fit.loadings @ axes) ** 2, axis=0) + along_axes(fit.doubt.mean(axis=0))
    cost = np.log1p(np.outer(totals.counts / fit.noise, variances)).sum(axis=0)
    return totals.rows * (strengths - np.log1p(strengths)) / 2, cost / 2


def _evidence(stage: Stage, left: FloatArray, edge: float, most: int) -> RankChoice:
    rank = stage.fit.rank
    reason = "A further factor would not raise the evidence for the model."
    if left[0] <= edge:
        reason = "What is left is no stronger than noise."
    elif rank == most:
        reason = f"More than {counted(most, 'factor')} cannot be chosen for a table of this size."
    spectrum = np.concatenate([1 + _strengths(stage.fit, stage.problem.totals)[0], left])
    return RankChoice(
        reason, tuple(np.sort(spectrum)[::-1][: len(stage.discounted)].tolist()), edge
    )
