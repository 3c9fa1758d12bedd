"""Scores of new rows, which have gaps and outliers of their own."""

import numpy as np

from factorcorr.core.types import FloatArray

_CELLS_AT_ONCE = 2**16
#: Tukey's cut-off, in standard deviations, at which 95% of the efficiency remains.
_BIWEIGHT = 4.685


def robust_scores(
    rows: FloatArray, components: FloatArray, spreads: FloatArray, noise: float
) -> FloatArray:
    """Regress the known cells of each row on `components`, and disregard the outliers.

    Least absolute deviations, which is convex, gives the start. The biweight then removes the
    outliers' last pull. Scores have a Gaussian prior with the fitted `spreads`, which settles
    rows with few known cells.
    """
    basis = components.T * spreads
    unit = np.sqrt(np.mean(np.sum(basis**2, axis=1))) or 1.0
    basis, noise = basis / unit, max(noise / unit, 1e-6)
    outer = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    blocks = np.array_split(rows / unit, min(-(-rows.size // _CELLS_AT_ONCE), len(rows)))
    return np.vstack([_regress(block, basis, outer, noise) for block in blocks]) * spreads


def _regress(rows: FloatArray, basis: FloatArray, outer: FloatArray, noise: float) -> FloatArray:
    """Reweight each row until its fit moves by a small share of its errors."""
    known, rank = ~np.isnan(rows), basis.shape[1]
    rows = np.where(known, rows, 0.0)
    # A fit can zero `rank` residuals, so the middle one of the rest gives the scale.
    middle = np.minimum((known.sum(axis=1) + rank) // 2, np.maximum(known.sum(axis=1) - 1, 0))
    scores = np.zeros((len(rows), rank))
    for weigh, rounds, tol in (_absolute, 40, 0.02), (_biweight, 10, 1e-3):
        moving = np.arange(len(rows))
        for _ in range(rounds):
            given = rows[moving]
            errors = np.where(known[moving], np.abs(given - scores[moving] @ basis.T), np.inf)
            typical = np.sort(errors, axis=1)[np.arange(len(moving)), middle[moving], None]
            typical[np.isinf(typical)] = 0.0
            weights = weigh(errors, typical, noise)
            gram = (weights @ outer).reshape(-1, rank, rank) + noise**2 * np.eye(rank)
            better = np.linalg.solve(gram, ((weights * given) @ basis)[..., None])[..., 0]
            moves, scores[moving] = np.abs(better - scores[moving]).max(axis=1), better
            if not (moving := moving[moves > tol * np.maximum(typical[:, 0], noise)]).size:
                break
    return scores


def _absolute(errors: FloatArray, typical: FloatArray, noise: float) -> FloatArray:
    corner = np.maximum(0.1 * typical, noise)
    return corner / np.maximum(errors, corner)


def _biweight(errors: FloatArray, typical: FloatArray, noise: float) -> FloatArray:
    cut = _BIWEIGHT * np.maximum(1.48 * typical, noise)
    return (1 - (np.minimum(errors, cut) / cut) ** 2) ** 2
