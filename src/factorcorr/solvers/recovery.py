"""A short cut to exact recovery (4.6) of a mostly known matrix: guess, then prove.

Where recovery is possible, alternating projections find L and S in about ten passes. Nothing
guarantees that, so the guess counts only once a dual certificate (§4.3.2) closes the gap.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.linalg

from factorcorr.core.compiled import kernel
from factorcorr.core.threads import Mapper
from factorcorr.core.types import Callback, FloatArray
from factorcorr.solvers.lanczos import lanczos

#: What is known of a cell: nothing, L + S, or L itself. The last two mark the support of S.
MISSING, FIXED, SAMPLED, ABOVE, BELOW = range(5)

_TILE_CELLS = 49_152
_SPARE_COLUMNS = 4
_MOST_PASSES = 60

Svd = tuple[FloatArray, ...]


@dataclass(frozen=True, eq=False)
class Guess:
    """The SVD of L, the cells' kinds with the support of S marked, and the relative misfit."""

    svd: Svd
    kinds: np.ndarray
    misfit: float
    passes: int


@dataclass(frozen=True, eq=False)
class Recovery:
    """A matrix `target`, with what `kinds` says of each cell."""

    target: FloatArray
    kinds: np.ndarray
    mapper: Mapper
    rng: np.random.Generator

    @cached_property
    def _tiles(self) -> list[slice]:
        height, width = self.target.shape
        depth = max(16, _TILE_CELLS // width)
        return [slice(top, top + depth) for top in range(0, height, depth)]

    def guess(self, tol: float, max_iter: int, callback: Callback) -> Guess | None:
        """Alternate between discarding outliers and projecting onto low rank, or give up."""
        height, width = self.target.shape
        svd: Svd = np.zeros((height, 0)), np.zeros(0), np.zeros((width, 0))
        block: FloatArray = self.rng.standard_normal(
            (width, min(height, width, 4 * _SPARE_COLUMNS))
        )
        # The residual only ever corrects L, so single precision costs no accuracy.
        residual, kinds = np.empty((height, width), np.float32), np.empty_like(self.kinds)
        rows, cols = (self.rng.integers(size, size=2000) for size in (height, width))
        known = self.kinds[rows, cols] != MISSING
        rows, cols, change, threshold = rows[known], cols[known], 0.0, 0.0
        best = last_misfit = math.inf

        for passes in range(1, min(_MOST_PASSES, max_iter) + 1):
            left, right = svd[0] * svd[1], svd[2]
            probed = self.target[rows, cols] - np.einsum("ik,ik->i", left[rows], right[cols])
            size = math.sqrt(svd[1] @ svd[1])
            least = 3 * tol * size / math.sqrt(height * width)
            # A cell discarded too soon can lock its row, so stay well above the error in L.
            threshold = max(6 * float(np.median(np.abs(probed))), 2 * change, threshold / 5, least)
            image, inliers, squares = self._discard(left, right, block, threshold, residual, kinds)
            share = max(inliers, 1) / (height * width)
            misfit = math.sqrt(squares / share) / size if size else math.inf if squares else 0.0
            callback(min(misfit, 1.0))
            if misfit <= tol / 4:
                return Guess(svd, kinds, misfit, passes)
            if passes % 6 == 0 and (misfit > best / 2 or 2 * len(svd[1]) > min(height, width)):
                break
            best = misfit if passes % 6 == 0 else best

            # One block power step on L + residual / share.
            image = image / share + left @ (right.T @ block)
            basis = scipy.linalg.qr(image, mode="economic", check_finite=False)[0]
            projected = (basis.T.astype(np.float32) @ residual).astype(float) / share
            block, values, turn = np.linalg.svd((projected + basis.T @ left @ right.T).T, False)
            edge = math.sqrt(squares) * (height**-0.5 + width**-0.5) / share
            rank = int(np.sum(values > max((1.7 - share / 2) * edge, 1.5 * threshold, tol * size)))
            # While the misfit falls fast, a new direction is an error on its way out.
            rank = rank if misfit >= last_misfit / 2 else min(rank, len(svd[1]))
            last_misfit = misfit
            # Take new directions in stages: weak ones may be artefacts of the cells discarded.
            if rank > len(svd[1]):
                rank = min(rank, int(np.sum(values > 0.4 * values[len(svd[1])])))
            vectors = basis @ turn[:rank].T, block[:, :rank]
            # A direction that lives in a few rows or columns is a misfit of theirs, not a factor.
            kept = np.all([np.sum(v**4, axis=0) < 0.2 + 10 / len(v) for v in vectors], axis=0)
            previous, svd = svd, (vectors[0][:, kept], values[:rank][kept], vectors[1][:, kept])
            change = _largest_row_change(previous, svd) + _largest_row_change(
                previous[::-1], svd[::-1]
            )
            block = self._resized(block, rank)
        return None

    def gap(self, guess: Guess, rho: float, tol: float) -> float:
        """Return the relative duality gap of a guess, from the multiplier of least norm.

        That multiplier is ``rho * sign(S)`` on the support of S, and elsewhere a clipped member
        of the tangent space, adjusted until its projection there is ``U @ V.T``.
        """
        left, values, right = guess.svd
        multiplier, rank = np.empty_like(self.target), len(values)
        along_right, along_left = np.zeros_like(left), np.zeros_like(right)
        share = (
            np.count_nonzero((guess.kinds == FIXED) | (guess.kinds == SAMPLED)) / multiplier.size
        )
        gap, step = math.inf, 1 / max(share, 0.1)
        for _ in range(_MOST_PASSES):
            thin = np.hstack([along_right, left]), np.hstack([right, along_left]).T.copy()
            times_right, times_left = self._fill(multiplier, *thin, guess, rho)
            short_left, short_right = left - times_right, right - times_left
            within = left.T @ short_left
            before, gap = (
                gap,
                np.linalg.norm(within) + np.sum(short_left**2) + np.sum(short_right**2),
            )
            if gap <= tol / 4 or gap > 0.9 * before:
                break
            along_right += step * short_left
            along_left += step * (short_right - right @ within.T)
        if gap > tol:
            return float(gap)

        spectrum = lanczos(
            lambda vector: vector @ multiplier.T @ multiplier,
            self.rng.standard_normal(len(right)),
            80,
            outside=right,
            settled=lambda found: (
                found.values[0] + 5 * found.errors[0] <= 0.9 or found.values[0] > 1
            ),
        )
        # Bound the multiplier's norm by its blocks on and off the right singular vectors.
        inner = times_right.T @ times_right
        on = np.linalg.eigvalsh(inner).max(initial=0.0)
        off = spectrum.values[0] + spectrum.errors[0]
        coupling = np.linalg.norm(multiplier.T @ times_right - right @ inner)
        norm = math.sqrt(max(1.0, (on + off) / 2 + math.hypot((on - off) / 2, coupling)))
        aligned = np.vdot(left * values, times_right) / values.sum() if rank else norm
        return float(abs(1 - aligned / norm) + 1 - 1 / norm)

    def _discard(
        self,
        left: FloatArray,
        right: FloatArray,
        block: FloatArray,
        threshold: float,
        residual: FloatArray,
        kinds: np.ndarray,
    ) -> tuple[FloatArray, float, float]:
        """Write the residual without outliers; return it times `block`, its cells and squares."""
        right, block = right.T.copy(), block.astype(np.float32)
        image = np.empty((len(left), block.shape[1]), np.float32)

        def work(rows: slice) -> tuple[float, float]:
            fitted, target = (left[rows] @ right).ravel(), self.target[rows].ravel()
            given, marked = self.kinds[rows].ravel(), kinds[rows].ravel()
            totals = _inliers(fitted, target, given, residual[rows].ravel(), marked, threshold)
            np.dot(residual[rows], block, out=image[rows])
            return totals

        kept, squares = np.sum(self.mapper(work, self._tiles), axis=0)
        return image.astype(float), kept, squares

    def _fill(
        self, multiplier: FloatArray, tall: FloatArray, wide: FloatArray, guess: Guess, rho: float
    ) -> tuple[FloatArray, FloatArray]:
        """Set the multiplier Y from ``tall @ wide``, and return ``Y @ V`` and ``Y.T @ U``."""
        left, _, right = guess.svd
        times_right = np.empty_like(left)

        def work(rows: slice) -> FloatArray:
            tile = np.dot(tall[rows], wide, out=multiplier[rows])
            _constrain(tile.reshape(-1), guess.kinds[rows].reshape(-1), rho)
            times_right[rows] = tile @ right
            return left[rows].T @ tile

        return times_right, sum(self.mapper(work, self._tiles), np.zeros(right.T.shape)).T

    def _resized(self, block: FloatArray, rank: int) -> FloatArray:
        width, columns = block.shape
        wanted = 2 * rank if rank > columns - 2 else rank + _SPARE_COLUMNS + rank // 8
        wanted = min(wanted, *self.target.shape)
        fresh = self.rng.standard_normal((width, max(wanted - columns, 0))) / math.sqrt(width)
        return np.hstack([block[:, :wanted], fresh - block @ (block.T @ fresh)])


def _largest_row_change(before: Svd, after: Svd) -> float:
    """Return the largest root mean square by which a row of L moved."""
    overlap = before[2].T @ after[2]
    old, outside = before[0] * before[1], before[2] - after[2] @ overlap.T
    squares = np.sum((after[0] * after[1] - old @ overlap) ** 2, axis=1)
    squares += np.einsum("ik,ik->i", old @ (outside.T @ outside), old)
    return math.sqrt(max(squares.max(), 0.0) / len(outside))


@kernel
def _inliers(
    low_rank: FloatArray,
    target: FloatArray,
    kinds: np.ndarray,
    residual: FloatArray,
    marked: np.ndarray,
    threshold: float,
) -> tuple[float, float]:
    kept = squares = 0.0
    for cell in range(len(target)):
        error, kind = target[cell] - low_rank[cell], kinds[cell]
        outlier = (kind == FIXED) & (abs(error) > threshold)
        keep = (kind != MISSING) & (not outlier)
        marked[cell] = (ABOVE if error > 0 else BELOW) if outlier else kind
        error = error if keep else 0.0
        residual[cell] = error
        kept += keep
        squares += error * error
    return kept, squares


@kernel
def _constrain(multiplier: FloatArray, kinds: np.ndarray, rho: float) -> None:
    for cell in range(len(kinds)):
        kind, value = kinds[cell], multiplier[cell]
        value = value if kind == SAMPLED else min(max(value, -rho), rho)
        value = rho if kind == ABOVE else value
        value = -rho if kind == BELOW else value
        multiplier[cell] = 0.0 if kind == MISSING else value
