"""The eigenvalue constraint: its proximal map, and that map's derivative."""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from factorcorr.core.types import FloatArray
from factorcorr.solvers.nearest.problem import Pairs


@dataclass(frozen=True, eq=False)
class Face:
    """Directions in which the matrix has no freedom: ``X @ null == offset @ null``.

    `null` has orthonormal columns, and `offset` is zero on their complement.
    """

    null: FloatArray
    offset: FloatArray


@dataclass(frozen=True, eq=False)
class Split:
    """A symmetric matrix as its proximal point plus an `excess`.

    The first `pinned` vectors span the face's null space. The rest are eigenvectors, with
    eigenvalues `values` in rising order, which the map sends to `kept`.
    """

    excess: FloatArray
    values: FloatArray
    kept: FloatArray
    vectors: FloatArray
    pinned: int


class Cone:
    """The matrices X with ``X ⪰ floor·I``, seen as ``D (X - floor·I) D ⪰ 0``.

    D is ``diag(scale)``. With a `face`, the floor holds on the complement of its null space.
    The constraint also carries the cost ``-barrier · log det(D (X - floor·I) D + lift·I)``.
    """

    def __init__(
        self, floor: float, scale: FloatArray, face: Face | None, barrier: float, lift: float
    ) -> None:
        self.floor, self.scale, self.barrier = floor, scale, barrier
        self._lift = lift
        self.outer = np.outer(scale, scale)
        self.apex = floor * np.eye(len(scale))
        self.pinned = 0
        if face is not None:
            self.apex += face.offset - floor * face.null @ face.null.T
            self.pinned = face.null.shape[1]
            self._basis = scipy.linalg.qr(face.null / scale[:, None])[0]

    def view(self, matrix: FloatArray) -> FloatArray:
        """Return ``D (X - floor·I) D``."""
        return (matrix - self.apex) * self.outer

    def split(self, viewed: FloatArray, penalty: float) -> Split:
        """Apply the proximal map with step ``1 / penalty``."""
        if self.pinned:
            null, rest = self._basis[:, : self.pinned], self._basis[:, self.pinned :]
            values, inner = np.linalg.eigh(rest.T @ viewed @ rest)
            vectors = np.hstack([null, rest @ inner])
        else:
            values, vectors = np.linalg.eigh(viewed)
        kept = np.maximum(self._lifted(values, penalty), 0.0)
        if self.pinned or self.barrier:
            factor = vectors[:, self.pinned :] * np.sqrt(kept)
            excess = viewed - factor @ factor.T
        else:
            count = np.searchsorted(values, 0.0)
            factor = vectors[:, :count] * np.sqrt(-values[:count])
            excess = -(factor @ factor.T)
        return Split(excess, values, kept, vectors, self.pinned)

    def cost(self, split: Split) -> float:
        """Return the cost at the proximal point."""
        return -self.barrier * np.log(split.kept + self._lift).sum() if self.barrier else 0.0

    def slopes(self, split: Split, penalty: float) -> FloatArray:
        """Return the excess's divided differences over each pair of vectors."""
        values, kept = split.values, split.kept
        gaps = values[:, None] - values
        above = kept > 0
        with np.errstate(divide="ignore", invalid="ignore"):
            across = 1 - (kept[:, None] - kept) / gaps
        inner = np.where(above[:, None] == above, 1.0 - above, across)
        if self.barrier:
            # The same quotient, in a form that neither cancels nor divides by zero.
            level = kept[above] + self._lift
            inner[np.ix_(above, above)] = 1 / (1 + penalty / self.barrier * np.outer(level, level))
        return np.pad(inner, (self.pinned, 0), constant_values=1.0) if self.pinned else inner

    def _lifted(self, values: FloatArray, penalty: float) -> FloatArray:
        if not self.barrier:
            return values
        level, step = values + self._lift, self.barrier / penalty
        larger = (np.abs(level) + np.sqrt(level**2 + 4 * step)) / 2
        return np.where(level > 0, larger, step / larger) - self._lift


class Curvature:
    """The derivative of the excess, as an operator on some pairs of entries.

    It costs four products of n × n by n × k, where k counts the smaller side of the spectrum.
    """

    def __init__(
        self, cone: Cone, split: Split, penalty: float, pairs: Pairs, single: bool
    ) -> None:
        size = len(cone.scale)
        slopes = cone.slopes(split, penalty)
        count = size if cone.barrier else split.pinned + np.count_nonzero(split.kept <= 0)
        self._rows, self._cols = rows, cols = pairs
        self._above, self._below = rows * size + cols, cols * size + rows
        # Slopes are zero among the kept vectors and one among the rest, so either side will do.
        self._complement = not cone.barrier and 2 * count > size
        self._side = side = slice(count, size) if self._complement else slice(count)
        self._identity = cone.outer.take(self._above) ** 2
        dtype: type[np.floating] = np.float32 if single else np.float64
        self._vectors = (split.vectors * cone.scale[:, None]).astype(dtype)
        self._mixing = (1 - slopes[side] if self._complement else slopes[side]).astype(dtype)
        self._mixing[:, side] /= 2
        self._step = np.zeros((size, size), dtype)

    def __call__(self, step: FloatArray) -> FloatArray:
        """Apply the operator."""
        vectors, few = self._vectors, self._vectors[:, self._side]
        flat = self._step.ravel()
        flat[self._above] = flat[self._below] = step.astype(flat.dtype)
        rotated = few.T @ self._step @ vectors
        rotated *= self._mixing
        product = self._on_pairs(few @ (rotated @ vectors.T))
        return self._identity * step - product if self._complement else product

    def diagonal(self) -> FloatArray:
        """Return the operator's diagonal, without a small term that would cost n⁴."""
        squares = np.square(self._vectors)
        own = self._on_pairs(squares[:, self._side] @ (self._mixing @ squares.T))
        return np.maximum(self._identity - own if self._complement else own, 0.0)

    def dense(self) -> FloatArray:
        """Return the operator as a matrix."""
        first, second = self._vectors[self._rows], self._vectors[self._cols]
        factor = first[:, self._side, None] * second[:, None, :]
        factor += second[:, self._side, None] * first[:, None, :]
        factor *= np.sqrt(np.maximum(self._mixing, 0.0))
        factor = factor.reshape(len(first), -1)
        product = factor @ factor.T
        return np.diag(self._identity) - product if self._complement else product

    def _on_pairs(self, half: FloatArray) -> FloatArray:
        return half.take(self._above) + half.take(self._below)
