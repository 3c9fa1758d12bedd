"""Scores of new rows, which have gaps and outliers of their own."""

import numpy as np

from factorcorr.core.types import FloatArray

_ROUNDS = 50
_ROWS_AT_ONCE = 512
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
    blocks = np.array_split(rows / unit, -(-len(rows) // _ROWS_AT_ONCE))
    return np.vstack([_regress(block, basis, noise) for block in blocks]) * spreads


def _regress(rows: FloatArray, basis: FloatArray, noise: float) -> FloatArray:
    known, rank = ~np.isnan(rows), basis.shape[1]
    rows = np.where(known, rows, 0.0)
    outer = (basis[:, :, None] * basis[:, None, :]).reshape(len(basis), -1)
    # A fit can zero `rank` residuals, so the middle one of the rest gives the scale.
    middle = np.minimum((known.sum(axis=1) + rank) // 2, np.maximum(known.sum(axis=1) - 1, 0))
    errors, scores = np.abs(rows), np.zeros((len(rows), rank))
    for step in range(_ROUNDS):
        ordered = np.sort(np.where(known, errors, np.inf), axis=1)
        typical = np.nan_to_num(np.take_along_axis(ordered, middle[:, None], axis=1), posinf=0.0)
        if step < _ROUNDS - 10:
            corner = np.maximum(0.1 * typical, noise)
            weights = known * (corner / np.maximum(errors, corner))
        else:
            cut = _BIWEIGHT * np.maximum(1.48 * typical, noise)
            weights = known * (1 - (np.minimum(errors, cut) / cut) ** 2) ** 2
        gram = (weights @ outer).reshape(-1, rank, rank) + noise**2 * np.eye(rank)
        scores = np.linalg.solve(gram, ((weights * rows) @ basis)[..., None])[..., 0]
        errors = np.abs(rows - scores @ basis.T)
    return scores
