"""What a fit leaves unexplained: directions that may be factors, and pairs that may be linked."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel.blocks import Block
from factorcorr.panel.em import Problem
from factorcorr.panel.fit import Fit
from factorcorr.panel.spectrum import leading

#: The most entries of the residual correlation matrix that are held at once.
_MOST_ENTRIES = 2**22
#: Pairs that score less than this many standard errors are never of interest.
_LEAST_SCORE = 2.0
_PAIRS_PER_VARIABLE = 16


class Pairs(NamedTuple):
    """The pairs with the most significant residual correlations, strongest first.

    Attributes
    ----------
    rows, cols, correlations : ndarray
        The pairs, and the correlation of their residuals.
    scores : ndarray
        The size of each correlation in standard errors.
    entries : ndarray
        The pairs' entries in the Gram matrix, which gaps make smaller than their correlations.
    least : float
        The score that a pair had to beat.
    tested : int
        How many pairs were looked at.
    """

    rows: IntArray
    cols: IntArray
    correlations: FloatArray
    scores: FloatArray
    entries: FloatArray
    least: float
    tested: int


class Residuals:
    """The residuals of a fit, scaled so that pure noise has the identity as its Gram matrix."""

    def __init__(self, problem: Problem, fit: Fit, *, wants_pairs: bool) -> None:
        self._fit, self._totals, self._size = fit, problem.totals, len(fit.noise)
        self._rows = problem.rows.map(_scaled, fit, problem.totals.counts)
        self._whole = self._size**2 <= _MOST_ENTRIES and (wants_pairs or self._size <= 256)

    @cached_property
    def noise_edge(self) -> float:
        """The Marchenko–Pastur edge, for the effective number of rows."""
        energy, squared = self._rows.total(_row_energy)
        return (1 + math.sqrt(self._size * squared) / max(energy, 1e-300)) ** 2

    def directions(
        self, count: int, rng: np.random.Generator, *, faint: bool
    ) -> tuple[FloatArray, FloatArray]:
        """Return the leading eigenpairs. `faint` ones, near the noise edge, take more passes."""
        # A row's scores absorb part of each cell. With gaps, no projection accounts for that.
        sharpness = self._fit.sharpness(self._totals)
        absorbed = (sharpness / (1 + sharpness) * (1 - self._totals.presence))[:, None]

        def operator(vectors: FloatArray) -> FloatArray:
            product = self._gram @ vectors if self._whole else self._rows.total(_times, vectors)
            return product + absorbed * vectors

        return leading(operator, self._size, count, 6 if faint else 4, rng)

    @cached_property
    def pairs(self) -> Pairs:
        """The strongest pairs. The matrix is visited in strips, and only its lower triangle."""
        fit, totals, size = self._fit, self._totals, self._size
        whitened = fit.loadings / np.sqrt(fit.noise)[:, None]
        spread = whitened @ fit.score_covariance(totals)
        step, most = max(_MOST_ENTRIES // size, 1), _PAIRS_PER_VARIABLE * size
        kept, tested, least = np.empty((0, 5)), 0, _LEAST_SCORE
        for start in range(0, size, step):
            strip = slice(start, min(start + step, size))
            gram = self._gram if self._whole else self._rows.total(_gram_strip, strip)
            overlap = np.broadcast_to(self._rows.total(_overlap_strip, strip), gram.shape)
            found, count = _strong_pairs(
                gram,
                np.array(overlap, float),
                spread[strip] @ whitened[: strip.stop].T,
                totals.counts,
                totals.presence,
                start,
                least,
            )
            kept, tested = np.concatenate([kept, found]), tested + count
            kept = kept[np.argsort(-kept[:, 3])[:most]]
            least = kept[-1, 3] if len(kept) == most else least
        rows, cols, correlations, scores, entries = np.ascontiguousarray(kept.T)
        return Pairs(
            rows.astype(int), cols.astype(int), correlations, scores, entries, least, tested
        )

    @cached_property
    def _gram(self) -> FloatArray:
        return self._rows.total(_gram_strip, slice(0, self._size))


def _scaled(block: Block, fit: Fit, counts: FloatArray) -> Block:
    values = fit.residuals(block, fit.posterior(block).scores)
    if ((trust := block.weight * block.calm) != 1).any():
        values *= np.sqrt(trust)[:, None]
    values *= 1 / np.sqrt(counts * fit.noise)
    return Block(values, block.patterns, block.pattern_of, block.weight, block.calm)


def _row_energy(block: Block) -> tuple[float, float]:
    energy = np.einsum("ti,ti->t", block.values, block.values)
    return energy.sum(), energy @ energy


def _times(block: Block, vectors: FloatArray) -> FloatArray:
    return ((block.values @ vectors).T @ block.values).T


def _gram_strip(block: Block, strip: slice) -> FloatArray:
    return block.values[:, strip].T @ block.values[:, : strip.stop]


def _overlap_strip(block: Block, strip: slice) -> FloatArray | float:
    if block.patterns.all():
        return block.weight.sum()
    weights = block.by_pattern(block.weight)
    if (weights != np.round(weights)).any():
        masks = block.patterns[:, : strip.stop] * np.sqrt(weights)[:, None]
        return masks[:, strip].T @ masks
    # Single precision counts exactly, at twice the speed.
    masks = block.patterns[:, : strip.stop].astype(np.float32)
    weighted = masks if (weights == 1).all() else masks * weights.astype(np.float32)[:, None]
    return (weighted[:, strip].T @ masks).astype(float)


@kernel
def _strong_pairs(
    gram: FloatArray,
    overlap: FloatArray,
    absorbed: FloatArray,
    counts: FloatArray,
    presence: FloatArray,
    first: int,
    least: float,
) -> tuple[FloatArray, int]:
    """List the first five fields of `Pairs` for the pairs in a strip that score over `least`.

    `absorbed` is the correlation that estimated scores take out of the residuals.
    """
    found, count, tested = np.empty((gram.size, 5)), 0, 0
    roots = np.sqrt(counts)
    for row in range(len(gram)):
        i = first + row
        for j in range(i):
            shared = overlap[row, j]
            if shared < 10:
                continue
            tested += 1
            correlation = gram[row, j] * roots[i] * roots[j] / shared + absorbed[row, j]
            # With gaps `absorbed` is that of a typical row, so it has an error of its own.
            variance = 1 / shared + absorbed[row, j] ** 2 * (1 - presence[i] * presence[j])
            if correlation**2 > least**2 * variance:
                found[count, 0], found[count, 1] = i, j
                found[count, 2] = min(max(correlation, -1.0), 1.0)
                found[count, 3] = abs(correlation) / np.sqrt(variance)
                found[count, 4] = gram[row, j]
                count += 1
    return found[:count].copy(), tested
