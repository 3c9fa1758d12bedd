"""Growing a fit from no factors, or from an earlier fit, to the rank that the data support."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from factorcorr.core.info import RankChoice
from factorcorr.core.memory import check_dense
from factorcorr.core.packed import packed_size
from factorcorr.core.types import Callback, FloatArray
from factorcorr.panel import factors
from factorcorr.panel.blocks import Block, Totals, totals
from factorcorr.panel.em import Problem
from factorcorr.panel.factors import Stage
from factorcorr.panel.fit import Fit
from factorcorr.panel.iteration import Outcome, distance, maximise
from factorcorr.panel.prior import Prior
from factorcorr.panel.residuals import Residuals
from factorcorr.panel.rows import Rows
from factorcorr.panel.screening import screened
from factorcorr.panel.spectrum import leading

_MOST_FACTORS = 64
_CANDIDATES = 16
#: A factor must raise the log evidence by this much.
_LEAST_GAIN = 2.0
_TRIAL_STEPS = 40
_MOST_SCREENINGS = 5
#: Floors on the prior variances: one lets a factor fade, and one keeps those that were asked for.
_FREE, _HELD = 1e-8, 0.02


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
    max_iter: int
    rng: np.random.Generator
    callback: Callback

    @cached_property
    def totals(self) -> Totals:
        """The totals before screening."""
        return self.rows.total(totals)

    def at_rank(self, rank: int, start: Fit | None, *, with_prior: bool) -> Stage:
        """Fit exactly `rank` factors."""
        shape = (8 * len(self.totals.counts), packed_size(rank + 1))
        check_dense(shape, f"The moments of {rank:,} factors")
        least_variance = _HELD if with_prior else None
        fit = self._empty() if start is None else start
        stage = self._settled(factors.strongest(fit, self.totals, rank), least_variance)
        while (lacking := rank - stage.fit.rank) > 0:
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=False)
            values, vectors = residuals.directions(lacking + 3, self.rng, faint=stage.fit.rank > 0)
            real = np.count_nonzero(values - 1 >= self._echo * (values[0] - 1))
            count = min(max(real, 1) if self._echo else len(values), lacking)
            grown = factors.extended(stage.fit, self.totals, values[:count], vectors[:, :count])
            stage = self._settled(grown, least_variance)
        return stage

    def best_rank(self, start: Fit | None) -> tuple[Stage, Residuals, RankChoice]:
        """Add factors while they raise the evidence. From a `start`, add only clear ones."""
        size = len(self.totals.counts)
        most = min(size - 1, max(int(self.totals.rows) - 2, 0), _MOST_FACTORS)
        fit = self._empty() if start is None else factors.strongest(start, self.totals, most)
        stage, eager = self._pruned(self._settled(fit, _FREE)), start is None
        for _ in range(2 * _MOST_FACTORS):
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=self.may_link)
            count, faint = _CANDIDATES if eager else _CANDIDATES // 2, eager and stage.fit.rank > 0
            values, vectors = residuals.directions(count, self.rng, faint=faint)
            grown = self._grown(stage, residuals, values, vectors, most, eager=eager)
            if grown is None:
                break
            stage = self._settled(grown.fit, _FREE)
        if size <= factors.FEW_VARIABLES and (smaller := self._shrunk(stage)) is not stage:
            stage = self._settled(smaller.fit, _FREE)
            residuals = Residuals(stage.problem, stage.fit, wants_pairs=self.may_link)
            values = residuals.directions(_CANDIDATES, self.rng, faint=True)[0]
        return stage, residuals, factors.evidence(stage, values, residuals.noise_edge, most)

    def _empty(self) -> Fit:
        size = len(self.totals.counts)
        return Fit.of(np.empty((size, 0)), np.zeros(size), np.ones(size))

    def _refit(self, problem: Problem, fit: Fit) -> Outcome:
        steps = min(self.max_iter, _TRIAL_STEPS)
        return maximise(problem, fit, self._tolerance, steps, self.callback)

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
            problem = Problem.of(rows, sums, prior, fit.rank)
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
        few = size <= factors.FEW_VARIABLES
        usable = margin > (1.5 if not eager else -np.inf if few else 1.1)
        if self.may_link and usable.any():
            usable &= factors.pervasive(residuals, values, vectors, stage.fit.rank)
        candidates = np.flatnonzero(usable)[: most - stage.fit.rank]
        if not candidates.size:
            return None
        # Weak directions wait until much stronger ones are fitted, and they can be seen clearly.
        share = np.where(factors.beyond_links(values, edge, size), self._echo, max(self._echo, 0.2))
        least = np.maximum(1.5 if few else 1.1, share * margin[candidates[0]])
        clear = candidates[(margin > least)[candidates]]
        for chosen in [clear] * (len(clear) > 1) + [candidates[:1]]:
            fit = factors.extended(stage.fit, self.totals, values[chosen], vectors[:, chosen])
            trial = self._pruned(stage._replace(outcome=self._refit(stage.problem, fit)))
            gain = factors.merit(trial) - factors.merit(stage)
            gained = trial.fit.rank > stage.fit.rank and gain > _LEAST_GAIN
            if gained and not (self.may_link and factors.is_one_pair(stage.fit, trial.fit)):
                return trial
        return None

    def _pruned(self, stage: Stage) -> Stage:
        """Drop the factors that cost more evidence than they bring."""
        rank = factors.earning(stage)
        if rank == stage.fit.rank:
            return stage
        fit = factors.strongest(stage.fit, self.totals, rank)
        return self._pruned(stage._replace(outcome=self._refit(stage.problem, fit)))

    def _shrunk(self, stage: Stage) -> Stage:
        """Drop the weakest factor while a refit without it is as good."""
        while stage.fit.rank > 1:
            fit = factors.strongest(stage.fit, self.totals, stage.fit.rank - 1)
            trial = stage._replace(outcome=self._refit(stage.problem, fit))
            if factors.merit(stage) - factors.merit(trial) > _LEAST_GAIN:
                break
            stage = trial
        return stage

    @cached_property
    def _echo(self) -> float:
        """How strongly blocks of gaps make one factor show up again in other directions."""
        counts = self.totals.counts
        if self.totals.complete or len(counts) < 3:
            return 0.0
        roots = np.sqrt(counts)[:, None]

        def operator(vectors: FloatArray) -> FloatArray:
            return self.rows.total(_overlap_times, vectors / roots) / roots - vectors

        first, second = leading(operator, len(counts), 2, 3, self.rng)[0]
        return float(np.clip(1.5 * second / max(first, 1e-300), 0.0, 1.0))


def _overlap_times(block: Block, vectors: FloatArray) -> FloatArray:
    return (((block.patterns @ vectors).T * block.by_pattern(block.weight)) @ block.patterns).T


def _shift(one: Fit, other: Fit) -> float:
    """Return how far a refit moved what screening depends on."""
    in_noise = np.sqrt(np.mean(np.log(one.noise / other.noise) ** 2)) / 2
    return max(float(in_noise), distance(one, other) / 10)
