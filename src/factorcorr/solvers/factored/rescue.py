"""A fresh start for rows that have settled on the wrong set of outliers.

Given the other rows, one row is a small robust regression. Descent cannot leave a bad local
minimum of it, but fitting random minimal subsets of its cells (Fischler and Bolles) can.
"""

import numpy as np

from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.factored.terms import Term

_TRIALS = 100
_MOST_CELLS = 2000
#: Past this rank a random subset is too seldom free of outliers.
_HIGHEST_RANK = 20
#: Suspects come worst first, so this many failures in a row end the search.
_PATIENCE = 30


def rescued(
    data: Term, factors: FloatArray, suspects: IntArray, threshold: float, rng: np.random.Generator
) -> FloatArray | None:
    """Return `factors` with better rows for `suspects`, or None if none was found."""
    if not suspects.size or factors.shape[1] > _HIGHEST_RANK:
        return None
    marks = np.ones((len(factors), 1))
    marks[suspects] = 2
    touching = np.flatnonzero((data.cells.predict(marks) > 1) & (data.weight > 0))
    rows, cols = data.cells.locate(touching)
    own, other, cells = np.append(rows, cols), np.append(cols, rows), np.tile(touching, 2)
    order = np.flatnonzero((marks[own, 0] > 1) & (own != other))
    priority = np.zeros(len(factors), dtype=int)
    priority[suspects] = np.arange(len(suspects))
    order = order[np.argsort(priority[own[order]], kind="stable")]

    better, changed, failures = factors.copy(), False, 0
    for part in np.split(order, np.flatnonzero(np.diff(own[order])) + 1):
        if len(part) <= factors.shape[1] + 1:
            continue
        part = part[:: len(part) // _MOST_CELLS + 1]
        scale, row = np.sqrt(data.weight[cells[part]]) / threshold, own[part[0]]
        design, response = better[other[part]] * scale[:, None], data.target[cells[part]] * scale
        candidate = _consensus(design, response, rng)
        # Two more inliers are a gain; one is what a free fit finds by chance.
        if _cost(design, response, candidate) < _cost(design, response, better[row]) - 1.5:
            better[row], changed, failures = candidate, True, 0
        elif (failures := failures + 1) == _PATIENCE:
            break
    return better if changed else None


def _cost(design: FloatArray, response: FloatArray, rows: FloatArray) -> FloatArray:
    return np.sum(np.minimum(np.abs(response - rows @ design.T), 1) ** 2, axis=-1)


def _least_squares(design: FloatArray, response: FloatArray) -> FloatArray:
    """Solve a stack of small regressions, which may be singular."""
    gram = design.mT @ design
    gram += (1e-12 * np.einsum("tkk->tk", gram) + 1e-200)[..., None] * np.eye(design.shape[-1])
    return np.linalg.solve(gram, design.mT @ response[..., None])[..., 0]


def _consensus(design: FloatArray, response: FloatArray, rng: np.random.Generator) -> FloatArray:
    count, rank = design.shape
    subsets = rng.permuted(np.tile(np.arange(count), (_TRIALS, 1)), axis=1)[:, : rank + 1]
    rows = _least_squares(design[subsets], response[subsets])
    # A minimal fit is noisy, so judge by the median and then trim in stages.
    middle = (count + rank) // 2
    errors = np.abs(response - rows @ design.T)
    rows = rows[np.argsort(np.partition(errors, middle, axis=1)[:, middle])[:4]]
    for loosest in (True, True, False):
        errors = np.abs(response - rows @ design.T)
        limit = np.maximum(np.partition(errors, middle, axis=1)[:, [middle]] * loosest, 1)
        rows = _least_squares(design * (errors <= limit)[..., None], response * (errors <= limit))
    return rows[np.argmin(_cost(design, response, rows))]
