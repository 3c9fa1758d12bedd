"""Qi and Sun's semismooth Newton method, for a unit diagonal and a floor alone.

The nearest positive semidefinite matrix with a given diagonal is the positive part of
``target + diag(y)``, for the y that minimises a convex function of n variables.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import scipy.linalg

from factorcorr.core.info import Status
from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.descent import conjugate_gradients, line_search
from factorcorr.solvers.nearest.problem import Outcome, Stopping, rounding

#: From this size on, single precision saves more than the steps that it adds.
_SINGLE_FROM = 150
_MOST_CG_STEPS = 200


@dataclass(eq=False)
class _Dual:
    """The dual function at y, with the eigenpairs of ``target + diag(y)`` in rising order."""

    position: FloatArray
    value: float
    noise: float
    gradient: FloatArray
    values: FloatArray
    vectors: FloatArray


def dual_newton(
    target: FloatArray, importance: FloatArray, floor: float, stopping: Stopping
) -> Outcome:
    """Return the nearest correlation matrix when entry (i, j) weighs importance i times j.

    The optimality error is the largest error on the diagonal, before that is scaled to one.
    """
    size = len(target)
    floor = min(floor + 2 * rounding(size), 1.0)
    root = np.sqrt(importance / importance.max())
    diagonal = root**2 * (1 - floor)
    matrix = target * root
    matrix *= root[:, None]
    np.fill_diagonal(matrix, diagonal)

    # An error below this cannot be seen in single precision.
    blur = float(np.finfo(np.float32).eps * np.linalg.norm(matrix) / diagonal.min())
    single = size >= _SINGLE_FROM and blur < 1e-3
    # A direction needs only a few digits, so it stays in single precision to the end.
    precision = np.float32 if single else np.float64
    point = _best_uniform_shift(matrix, single)
    status, steps = Status.ITERATION_LIMIT, 0
    while True:
        error = float(np.abs(point.gradient / diagonal).max())
        stopping.callback(error)
        if error <= stopping.tol and not single:
            status = Status.CONVERGED
            break
        if steps == stopping.max_iter:
            break
        expected = max(0.1 * min(error, 1.0) ** 2, 0.1 * stopping.tol)
        direction = _direction(point, diagonal, error, min(0.03, expected / error), precision)
        was_single, single = single, single and expected > max(0.15 * blur, stopping.tol)
        moved = line_search(partial(_evaluate, matrix, single=single), point, direction)
        if moved is None and not was_single:
            status = Status.STALLED
            break
        if moved is None:
            single, moved = False, _evaluate(matrix, point.position, single=False)
        point, steps = moved, steps + 1
    return Outcome(_correlation(point, floor), status, steps, error)


def _evaluate(matrix: FloatArray, shift: FloatArray, single: bool) -> _Dual:
    shifted = matrix.astype(np.float32 if single else np.float64)
    np.fill_diagonal(shifted, matrix.diagonal() + shift)
    values, vectors = scipy.linalg.eigh(
        shifted.T, driver="evd", overwrite_a=True, check_finite=False
    )
    return _dual(matrix.diagonal(), shift, values.astype(float), vectors)


def _dual(
    diagonal: FloatArray, shift: FloatArray, values: FloatArray, vectors: FloatArray
) -> _Dual:
    positive = np.maximum(values, 0.0)
    value = positive @ positive / 2 - diagonal @ shift
    noise = 8 * np.finfo(vectors.dtype).eps * np.abs(values).max() * positive.sum()
    # Rounding grows with the eigenvalues that are summed, so sum the side that has less of them.
    count = np.searchsorted(values, 0.0)
    if -values[:count].sum() < 0.9 * positive.sum():
        gradient = shift - np.square(vectors[:, :count]) @ values[:count]
    else:
        gradient = np.square(vectors[:, count:]) @ values[count:] - diagonal
    return _Dual(shift, float(value), float(noise), gradient, values, vectors)


def _best_uniform_shift(matrix: FloatArray, single: bool) -> _Dual:
    """Minimise over multiples of the identity, which leave the eigenvectors as they are."""
    size = len(matrix)
    start = _evaluate(matrix, np.zeros(size), single)
    shift = ((matrix.trace() - np.cumsum(start.values[::-1])) / np.arange(1, size + 1)).min()
    return _dual(matrix.diagonal(), np.full(size, shift), start.values + shift, start.vectors)


def _direction(
    point: _Dual, diagonal: FloatArray, error: float, accuracy: float, precision: type[np.floating]
) -> FloatArray:
    """Solve the Newton equation, at a cost set by the smaller side of the spectrum."""
    size, vectors = len(diagonal), point.vectors.astype(precision, copy=False)
    count = int(np.searchsorted(point.values, 0.0))
    sides = slice(count), slice(count, size)
    from_negative = 2 * count <= size
    small, large = sides if from_negative else sides[::-1]
    magnitudes = np.abs(point.values)
    mixing = 2 * magnitudes[small, None] / (magnitudes[small, None] + magnitudes[large])
    mixing = mixing.astype(vectors.dtype)
    few, many = vectors[:, small], vectors[:, large]
    within = few @ few.T
    within *= within
    damping = 1e-8 * min(error, 1.0) * diagonal

    def hessian(step: FloatArray, side: FloatArray) -> FloatArray:
        return (step - side if from_negative else side) + damping * step

    def product(step: FloatArray) -> FloatArray:
        rounded = step.astype(vectors.dtype)
        across = (few * rounded[:, None]).T @ many
        across *= mixing
        return hessian(step, within @ rounded + np.einsum("ik,ki->i", few, across @ many.T))

    own = within.diagonal() + np.einsum("ik,ki->i", np.square(few), mixing @ np.square(many).T)
    curvature = np.maximum(hessian(np.ones(size), own), 1e-12)
    return conjugate_gradients(product, curvature, point.gradient, accuracy, _MOST_CG_STEPS)[0]


def _correlation(point: _Dual, floor: float) -> FloatArray:
    """Build the positive part from unit vectors, so that it is valid at any point."""
    count = np.searchsorted(point.values, 0.0)
    factor = point.vectors[:, count:] * np.sqrt(point.values[count:])
    lengths = np.sqrt(np.einsum("ik,ik->i", factor, factor))
    factor *= (np.sqrt(1 - floor) / np.where(lengths > 0, lengths, 1.0))[:, None]
    matrix = factor @ factor.T
    np.fill_diagonal(matrix, 1.0)
    return matrix
