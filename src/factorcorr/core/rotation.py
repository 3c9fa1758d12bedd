"""Rotations of the factors towards loadings that are easy to read."""

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.types import FloatArray

_PROMAX_POWER = 4


def principal_axes(loadings: FloatArray) -> FloatArray:
    """Return the same model with orthogonal columns, largest first, each with a positive sum."""
    turned = loadings @ np.linalg.eigh(loadings.T @ loadings)[1]
    return turned @ _arrangement(turned)


def varimax(loadings: FloatArray) -> FloatArray:
    """Return the orthogonal turn of Kaiser's varimax, with rows normalised."""
    lengths = np.linalg.norm(loadings, axis=1, keepdims=True)
    rows = loadings / np.where(lengths > 0, lengths, 1.0)
    rank = loadings.shape[1]
    turn = np.eye(rank)
    # Turns of one pair at a time leave stationary points, such as that of principal axes under
    # perfect simple structure, where the gradient iteration stays.
    for _ in range(500):
        largest = 0.0
        for pair in map(list, zip(*np.triu_indices(rank, 1), strict=True)):
            squares = (rows[:, pair[0]] + 1j * rows[:, pair[1]]) ** 2
            moment = np.mean(squares**2) - np.mean(squares) ** 2
            angle = np.angle(moment) / 4
            step = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
            rows[:, pair], turn[:, pair] = rows[:, pair] @ step, turn[:, pair] @ step
            largest = max(largest, abs(angle * moment))
        if largest < 1e-9:
            break
    return turn @ _arrangement(loadings @ turn)


def promax(loadings: FloatArray) -> FloatArray:
    """Return the oblique turn that best matches the fourth power of varimax `loadings`."""
    target = np.sign(loadings) * np.abs(loadings) ** _PROMAX_POWER
    target /= np.maximum(np.abs(target).max(axis=0, initial=0.0), np.finfo(float).tiny)
    turn = np.linalg.lstsq(loadings, target, rcond=1e-7)[0]
    if turn.size and not np.linalg.cond(turn) < 1e7:
        raise InputError("Promax cannot separate factors that are empty or alike: lower the rank.")
    turn *= np.linalg.norm(np.linalg.inv(turn), axis=1)  # Gives each factor unit variance.
    return turn @ _arrangement(loadings @ turn)


def _arrangement(loadings: FloatArray) -> FloatArray:
    """Return the signed permutation that puts large columns first and makes their sums positive."""
    order = np.argsort(-np.sum(loadings**2, axis=0), kind="stable")
    return np.diag(np.where(loadings.sum(axis=0) < 0, -1.0, 1.0))[:, order]
