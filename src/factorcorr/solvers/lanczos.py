"""The ends of a symmetric operator's spectrum, to no more accuracy than a decision needs.

ARPACK converges eigenvectors, which takes hundreds of products at the clustered edge of a noise
spectrum. The edge's value is known to a percent after about twenty.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dstev

from factorcorr.core.types import FloatArray

Operator = Callable[[FloatArray], FloatArray]

_CHECK_EVERY = 8


class Spectrum(NamedTuple):
    """Ritz values, largest first. An eigenvalue lies within `errors` of each."""

    values: FloatArray
    errors: FloatArray
    mixing: FloatArray
    basis: FloatArray

    def vectors(self, count: int) -> FloatArray:
        """Return the leading Ritz vectors as columns."""
        return self.basis.T @ self.mixing[:, :count]


def lanczos(
    operator: Operator,
    start: FloatArray,
    steps: int,
    *,
    outside: FloatArray | None = None,
    settled: Callable[[Spectrum], bool] | None = None,
) -> Spectrum:
    """Take up to `steps` Lanczos steps, orthogonal to the orthonormal columns of `outside`.

    `settled` is asked every few steps whether the spectrum so far is enough. The spectrum is empty
    if `outside` spans everything.
    """
    skip = 0 if outside is None else outside.shape[1]
    if not (steps := min(steps, len(start) - skip)):
        return Spectrum(np.zeros(0), np.zeros(0), np.zeros((0, 0)), np.zeros((0, len(start))))
    basis = np.empty((skip + steps, len(start)))
    if outside is not None:
        basis[:skip] = outside.T
    diagonal, beside = np.zeros(steps), np.zeros(steps)

    def ritz(count: int) -> Spectrum:
        values, mixing, _ = dstev(diagonal[:count], beside[: max(count - 1, 1)])
        errors = beside[count - 1] * np.abs(mixing[-1, ::-1])
        return Spectrum(values[::-1], errors, mixing[:, ::-1], basis[skip : skip + count])

    vector, length = _orthogonalised(start, basis[:skip])
    largest = 0.0
    for step in range(steps):
        basis[skip + step] = vector = vector / length
        image = operator(vector)
        diagonal[step] = vector @ image
        # Removing the two large components first lets one full sweep finish the job.
        recent = basis[max(skip + step - 1, 0) : skip + step + 1]
        image = image - (recent @ image) @ recent
        vector, length = _orthogonalised(image, basis[: skip + step + 1])
        beside[step] = length
        largest = max(largest, abs(diagonal[step]), length)
        exhausted = length <= 1e-12 * largest
        due = settled is not None and (step + 1) % _CHECK_EVERY == 0
        if exhausted or (due and settled is not None and settled(ritz(step + 1))):
            return ritz(step + 1)
    return ritz(steps)


def _orthogonalised(vector: FloatArray, basis: FloatArray) -> tuple[FloatArray, float]:
    for _ in range(2):
        overlaps = basis @ vector
        vector = vector - overlaps @ basis
        # If much was removed, its rounding errors are large beside what is left.
        if (squared := vector @ vector) > overlaps @ overlaps:
            break
    return vector, float(np.sqrt(squared))
