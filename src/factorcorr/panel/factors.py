"""Adding, dropping and judging factors."""

from typing import NamedTuple

import numpy as np

from factorcorr.core import packed
from factorcorr.core.info import RankChoice
from factorcorr.core.labels import counted
from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.panel import links
from factorcorr.panel.blocks import Totals
from factorcorr.panel.em import Problem
from factorcorr.panel.fit import Fit
from factorcorr.panel.iteration import Outcome
from factorcorr.panel.residuals import Residuals

#: With this few variables the noise edge is too blurred to rule a factor in or out.
FEW_VARIABLES = 60
#: What a variable shares with more others than this is a factor, not a set of links.
_MOST_LOCAL_LINKS = 8
_VARIABLES_PER_LINK = 10


class Stage(NamedTuple):
    """A fit that is converged well enough to judge, with the problem that it solves."""

    problem: Problem
    outcome: Outcome
    discounted: IntArray

    @property
    def fit(self) -> Fit:
        """The fit."""
        return self.outcome.fit


def _strengths(fit: Fit, totals: Totals) -> tuple[FloatArray, FloatArray]:
    """Return the signal-to-noise ratios of the factors in a typical row, and their axes."""
    weighted = fit.loadings * (totals.presence / fit.noise)[:, None]
    strengths, axes = np.linalg.eigh(fit.loadings.T @ weighted)
    return strengths[::-1], axes[:, ::-1]


def strongest(fit: Fit, totals: Totals, rank: int) -> Fit:
    """Keep at most `rank` factors, and hand the others' variance to the noise."""
    if rank >= fit.rank:
        return fit
    kept, lost = np.split(fit.loadings @ _strengths(fit, totals)[1], [rank], axis=1)
    return Fit.of(kept, fit.mean, fit.noise + np.sum(lost**2, axis=1))


def extended(fit: Fit, totals: Totals, values: FloatArray, vectors: FloatArray) -> Fit:
    """Add a factor for each eigenvector of the residuals, and take its variance from the noise."""
    added = vectors * np.sqrt(np.maximum(values - 1, 0.05) / totals.presence[:, None])
    added /= np.sqrt(np.maximum(np.sum(added**2, axis=1, keepdims=True) / 0.9, 1.0))
    loadings = np.hstack([fit.loadings, added * np.sqrt(fit.noise)[:, None]])
    return Fit.of(loadings, fit.mean, fit.noise * (1 - np.sum(added**2, axis=1)))


def _local_links(size: int) -> int:
    return min(size // _VARIABLES_PER_LINK, _MOST_LOCAL_LINKS)


def beyond_links(values: FloatArray, edge: float, size: int) -> BoolArray:
    """Tell which eigenvalues are too large for a few links per variable to cause."""
    return values >= edge * (1 + _local_links(size))


def pervasive(
    residuals: Residuals, values: FloatArray, vectors: FloatArray, rank: int
) -> BoolArray:
    """Tell which directions are more than a few linked pairs, and the noise that those add."""
    size, edge = len(vectors), residuals.noise_edge
    degree, strong = _local_links(size), beyond_links(values, edge, size)
    if not degree or strong[0]:  # This spares strong factors the search for pairs.
        return strong | (degree == 0)
    # Where most pairs never meet, a factor too shows in only a few per variable.
    degree = round(degree * residuals.pairs.tested / (size * (size - 1) / 2))
    linked = np.sum(vectors * (links.local_part(residuals.pairs, size, degree) @ vectors), axis=0)
    local = (linked > np.maximum(values - 1, edge - 1) / 4) & (values <= edge * (1 + linked))
    # If even the strongest direction of all is local, small groups are what the factors are.
    if not local.any() or (rank == 0 and local[0]):
        return np.ones(len(values), bool)
    # Links bend the fit, and that shows as directions far weaker than they are.
    return ~local & (values - 1 > max((values[local][0] - 1) / 3, 1.5 * (edge - 1)))


def is_one_pair(before: Fit, after: Fit) -> bool:
    """Tell whether what a refit adds to the factors has shrunk to a link between two variables."""
    if not before.rank or len(before.noise) < _VARIABLES_PER_LINK:
        return False
    taken = np.sort(np.log(before.noise / after.noise).clip(0))
    return bool(taken[-2:].sum() > 0.8 * taken.sum())


def merit(stage: Stage) -> float:
    """Return the log evidence, with the factors charged only a share of their cost."""
    return float((1 - _charge(stage)) * _accounts(stage)[1].sum() - stage.outcome.objective)


def _charge(stage: Stage) -> float:
    """Return the share of its cost that a factor must earn.

    The variational bound overcharges: it rejects factors that stand well clear of the noise
    edge. That edge is sharp only with many variables, so the rebate grows with their number.
    """
    return max(2 / 3, 1 - len(stage.discounted) / (6 * FEW_VARIABLES))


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


def evidence(stage: Stage, left: FloatArray, edge: float, most: int) -> RankChoice:
    """Say why the search ended, given the eigenvalues that are `left` in the residuals."""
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


def earning(stage: Stage) -> int:
    """Count the factors that bring more evidence than they cost."""
    worth, cost = _accounts(stage)
    return int(np.count_nonzero(worth > _charge(stage) * cost))
