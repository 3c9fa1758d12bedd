"""Resistance to bad cells and heavy tails: wild cells are drawn in, and wild rows weigh less."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.panel.blocks import Block
from factorcorr.panel.fit import Fit
from factorcorr.panel.rows import Rows

#: A cell is wild beyond this many residual deviations, or more in a row that is wild throughout.
_LIMIT = 5.0
#: Beyond this many limits a cell is more likely an error than news, and its influence fades.
_FADE = 2.0
#: In the weight of its row, a cell counts as no more than this many deviations.
_MOST_SAY = 3.0
#: A row's scale is judged as if it also held this many ordinary cells.
_ORDINARY_CELLS = 3.0
#: Rows of zeros, such as holidays, would otherwise outweigh all others.
_MOST_CALM = 2.5


class _Screened(NamedTuple):
    block: Block
    distance: FloatArray
    cells: FloatArray
    discounted: IntArray


def screened(rows: Rows, fit: Fit, leeway: FloatArray) -> tuple[Rows, IntArray]:
    """Return the rows as `fit` would have them cleaned, and the cells discounted in each column.

    Rows are weighted as under a multivariate t distribution whose tails match theirs, so
    Gaussian rows keep equal weights.
    """
    cleaned = rows.map(_screen, fit, leeway)
    (cells, pairs, first, second), discounted = cleaned.total(_tail_sums)
    level = first / cells
    # For a t distribution with ν degrees of freedom, the ratio below is (ν - 2) / (ν - 4).
    excess = max(second / pairs / level**2 - 1, 0.0)
    return cleaned.map(_weigh, level, excess / (4 * excess + 2)), discounted


def _screen(block: Block, fit: Fit, leeway: FloatArray) -> _Screened:
    def drawn_in(predicted: FloatArray, variance: FloatArray) -> tuple[Block, FloatArray, IntArray]:
        least = np.maximum(_LIMIT * np.sqrt(variance), leeway)
        distance, discounted = _draw_in(
            predicted, block.values, block.patterns, block.pattern_of, 1 / variance, least
        )
        return replace(block, values=predicted), distance, discounted

    # First judge each cell alone, so that a wild one cannot drag the scores towards itself.
    means = np.tile(fit.mean, (len(block.values), 1))
    cleaned, distance, discounted = drawn_in(means, fit.common + fit.noise)
    if fit.rank:
        scores = fit.posterior(cleaned).scores
        cleaned, distance, discounted = drawn_in(scores @ fit.coefficients.T, fit.noise)
        distance += np.sum(scores[:, :-1] ** 2, axis=1)
    return _Screened(cleaned, distance, block.patterns.sum(axis=1)[block.pattern_of], discounted)


def _tail_sums(screen: _Screened) -> tuple[FloatArray, IntArray]:
    block, distance, cells, discounted = screen
    return np.array([cells, cells * (cells + 2), distance, distance**2]) @ block.weight, discounted


def _weigh(screen: _Screened, level: float, heaviness: float) -> Block:
    """Set each row's calm; `heaviness` is 1 / ν."""
    scatter = 1 - 2 * heaviness
    calm = (1 + heaviness * screen.cells) / (1 + heaviness * screen.distance / (level * scatter))
    return replace(screen.block, calm=np.minimum(calm, _MOST_CALM) / scatter)


@kernel
def _draw_in(
    predicted: FloatArray,
    values: FloatArray,
    patterns: FloatArray,
    pattern_of: IntArray,
    precision: FloatArray,
    limits: FloatArray,
) -> tuple[FloatArray, IntArray]:
    """Overwrite `predicted` with the cleaned cells; return rows' distances and columns' counts."""
    height, width = values.shape
    distance, discounted = np.zeros(height), np.zeros(width, np.int64)
    for row in range(height):
        cleaned, given, observed = predicted[row], values[row], patterns[pattern_of[row]]
        cells, total, wild = 0.0, 0.0, 0.0
        for at in range(width):
            miss = (given[at] - cleaned[at]) * observed[at]
            cells += observed[at]
            wild += 1.0 if abs(miss) > limits[at] else 0.0
            total += min(miss * miss * precision[at], _LIMIT**2)
        # One large cell is left out of its row's scale, or it would excuse itself in a short row.
        total -= _LIMIT**2 if wild else _MOST_SAY**2
        level = min(max((total + _ORDINARY_CELLS) / (cells - 1 + _ORDINARY_CELLS), 1.0), _LIMIT**2)
        total = 0.0
        for at in range(width):
            miss = (given[at] - cleaned[at]) * observed[at]
            total += min(miss * miss * precision[at], _MOST_SAY**2 * level)
        distance[row], stretch = total, np.sqrt(level)
        if not wild:
            for at in range(width):
                cleaned[at] = given[at]
            continue
        for at in range(width):
            miss, limit = (given[at] - cleaned[at]) * observed[at], stretch * limits[at]
            if abs(miss) > limit:
                cleaned[at] += np.copysign(limit, miss) * min(1.0, (_FADE * limit / miss) ** 2)
                discounted[at] += 1
            else:
                cleaned[at] = given[at]
    return distance, discounted
