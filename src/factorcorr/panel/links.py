"""A sparse, positive definite correlation matrix for the residuals."""

from typing import Any

import numpy as np
import scipy.sparse
from scipy.linalg.lapack import dpotrf
from scipy.special import erfc

from factorcorr.core.compiled import kernel
from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.panel.residuals import Pairs

#: The chance that residuals with no correlation are said to show some.
_FALSE_ALARM = 1e-3
#: The share of links that may be chance. Those are shrunk to almost nothing, so it can be high.
_FALSE_SHARE = 0.7
#: Links join no more variables than this, which keeps a solve linear in their number.
_LARGEST_GROUP = 512
#: A link beyond this many thresholds is surely real, and is shrunk less the stronger it is.
_SURE = 3.0
_LEAST_EIGENVALUE = 0.1


def shows_links(pairs: Pairs) -> bool:
    """Tell whether one pair is too strong, or strong pairs are too many, for chance."""
    if not len(pairs.scores):
        return False
    expected = _by_chance(3.0, pairs.tested)
    too_many = np.count_nonzero(pairs.scores > 3) > 1.5 * expected + 5 * np.sqrt(expected) + 2
    return bool(too_many or _by_chance(pairs.scores[0], pairs.tested) < _FALSE_ALARM)


def local_part(pairs: Pairs, size: int, degree: int) -> Any:
    """Return, as CSR, the strong links among variables that have no more than `degree` of them."""
    # In a long table even the slight misfit that real links cause is significant.
    large = pairs.scores > pairs.scores.max(initial=0.0) / 4
    sure = np.count_nonzero(large & (_by_chance(pairs.scores, pairs.tested) < 0.1))
    rows, cols, entries = pairs.rows[:sure], pairs.cols[:sure], pairs.entries[:sure]
    degrees = np.bincount(rows, minlength=size) + np.bincount(cols, minlength=size)
    kept = np.maximum(degrees[rows], degrees[cols]) <= degree
    return _symmetric(rows[kept], cols[kept], entries[kept], size)


def linked(pairs: Pairs, size: int) -> Any:
    """Return the off-diagonal part of the residuals' correlation matrix, as CSR.

    Correlations are soft-thresholded at the score that holds the false discovery rate.
    """
    chance = _by_chance(pairs.scores, pairs.tested)
    passing = np.flatnonzero(chance <= _FALSE_SHARE * np.arange(1, len(chance) + 1))
    count = passing[-1] + 1 if passing.size else 0
    threshold = pairs.scores[count] if count < len(chance) else pairs.least
    kept, group_of = _join(pairs.rows[:count], pairs.cols[:count], size)
    at = np.flatnonzero(kept)
    rows, cols = pairs.rows[at], pairs.cols[at]
    correlations, scores = pairs.correlations[at], pairs.scores[at]
    shrinkage = threshold / scores
    values = correlations * (1 - shrinkage * np.minimum(_SURE * shrinkage, 1.0))

    scale: FloatArray = np.ones(size)
    place = np.zeros(size, int)
    for group in np.unique(group_of[rows]):
        members, inside = np.flatnonzero(group_of == group), group_of[rows] == group
        place[members] = np.arange(len(members))
        matrix = np.eye(len(members))
        cells = place[rows[inside]], place[cols[inside]]
        matrix[cells] = matrix[cells[::-1]] = values[inside]
        # An eigenvalue below the standard error of a link would be an artefact.
        floor = min(_LEAST_EIGENVALUE, np.abs(correlations / scores)[inside].mean())
        scale[members] = _damping(matrix, floor)
    return _symmetric(rows, cols, values * scale[rows] * scale[cols], size)


def _damping(matrix: FloatArray, floor: float) -> FloatArray:
    """Return factors for each variable's links that lift the eigenvalues to `floor`.

    Only the variables that carry the offending eigenvectors are damped.
    """
    shifted = matrix - floor * np.eye(len(matrix))
    if dpotrf(shifted)[1] == 0:
        return np.ones(len(matrix))
    values, vectors = np.linalg.eigh(shifted)
    blame = vectors**2 @ np.maximum(1e-9 - values, 0.0)
    while dpotrf(shifted + np.diag(blame))[1]:
        blame = 1.5 * blame + 1e-9
    return 1 / np.sqrt(1 + blame / (1 - floor))


def _by_chance(score: Any, tested: int) -> Any:
    """Return how many of the pairs would score this high with no correlation."""
    return tested * erfc(score / np.sqrt(2))


def _symmetric(rows: IntArray, cols: IntArray, values: FloatArray, size: int) -> Any:
    half = scipy.sparse.csr_array((values, (rows, cols)), shape=(size, size))
    return half + half.T


@kernel
def _join(rows: IntArray, cols: IntArray, size: int) -> tuple[BoolArray, IntArray]:
    """Keep links in order, while no group grows too large; return those and the groups."""
    kept, group_of, members = np.ones(len(rows), np.bool_), np.arange(size), np.ones(size)
    for link in range(len(rows)):
        ours, theirs = group_of[rows[link]], group_of[cols[link]]
        if ours == theirs:
            continue
        kept[link] = members[ours] + members[theirs] <= _LARGEST_GROUP
        if kept[link]:
            members[ours] += members[theirs]
            for at in range(size):
                group_of[at] = ours if group_of[at] == theirs else group_of[at]
    return kept, group_of
