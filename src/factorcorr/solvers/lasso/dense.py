"""A dense design, read as seldom as can be: a pass over it is bound by memory bandwidth."""

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.lasso.blocks import Block, GramBlock, submatrix
from factorcorr.solvers.lasso.design import Design, Pull

#: Making the sketch costs about this many passes.
_SKETCH_COST = 4
#: A matrix with fewer cells stays in the processor's cache, and gains nothing from a sketch.
_SMALLEST_SKETCHED = 500_000
#: The bound on the sketch's error grows with the rows. Past this many it rules out too little.
_TALLEST_SKETCHED = 10_000
#: The full Gram matrix costs about one pass for this many columns, or one over the sketch.
_COLUMNS_PER_PASS, _COLUMNS_PER_SKETCHED_PASS = 50, 8
_LARGEST_CODE = 32767
#: Rows and columns are walked in tiles of this side, which suits either memory order.
_TILE = 64


class DenseDesign(Design):
    """An array in C or Fortran order. It is neither copied whole nor changed.

    Columns that have been in a working set are kept in a pool, with their Gram matrix. The rest
    need only be shown to stay under their thresholds. Once enough passes have been spent on
    that, a tall matrix goes into the pool whole, and a wide one gets a 16-bit sketch.
    """

    def __init__(
        self, matrix: FloatArray, response: FloatArray, shares: FloatArray, centre: bool
    ) -> None:
        super().__init__(response, shares, centre)
        height, width = matrix.shape
        matrix = matrix.view()
        matrix.flags.writeable = False  # Or the kernels would compile for both kinds of array.
        self._matrix, self._passes = matrix, 0
        origin = matrix[shares.argmax()].copy() if centre else np.zeros(width)
        sums = np.zeros((3, width))
        add_up, stored = (_sum_rows, matrix) if matrix.flags.c_contiguous else (_sum_cols, matrix.T)
        add_up(stored, origin, shares, self._roots * self.target, *sums)
        offsets, squares, products = sums
        self.means = origin + offsets if centre else origin
        self._set_scales(squares - offsets**2 if centre else squares, products != 0)
        self.correlations = products * self._inverse
        self._slots = np.full(width, -1)
        self._pooled: IntArray = np.empty(0, np.intp)
        self._pool: FloatArray = np.empty((0, height))
        self._gram: FloatArray = np.empty((0, 0))
        self._suits_sketch = height <= _TALLEST_SKETCHED and matrix.size >= _SMALLEST_SKETCHED
        self._sketch: np.ndarray | None = None

    def residual(self, coef: FloatArray, members: IntArray) -> FloatArray:
        """See `Design`."""
        slots = self._admit(members)
        return self.target - _combine(self._pool, slots, coef[members])

    def correlate(self, residual: FloatArray, members: IntArray) -> FloatArray:
        """See `Design`."""
        slots = self._admit(members)
        return (self._pool[: len(self._pooled)] @ residual)[slots]

    def pull(self, coef: FloatArray, members: IntArray) -> Pull:
        """See `Design`."""
        height, width = self._matrix.shape
        self._passes += 1
        rate = _COLUMNS_PER_SKETCHED_PASS if self._suits_sketch else _COLUMNS_PER_PASS
        if len(self._pooled) < width <= min(height, self._passes * rate):
            self._admit(np.arange(width))
        slots = self._admit(members)
        response = _combine(self._gram, slots, coef[members])[: len(self._pooled)]
        if len(self._pooled) == width:
            values = self.correlations - response[self._slots]
            error = float(self.target @ self.target - coef @ (self.correlations + values))
            return Pull(values, np.zeros(width), max(error, 0.0))
        residual = self.residual(coef, members)
        values, slack = self._screen(residual)
        values[self._pooled], slack[self._pooled] = self.correlations[self._pooled] - response, 0.0
        return Pull(values, slack, float(residual @ residual))

    def block(self, members: IntArray, coef: FloatArray, pull: Pull) -> tuple[Block, FloatArray]:
        """See `Design`."""
        block = GramBlock(self.gram(members))
        return block, self.correlations[members] - block.product(coef[members])

    def gram(self, members: IntArray) -> FloatArray:
        """See `Design`."""
        slots = self._admit(members)
        return submatrix(self._gram, slots, len(slots))

    def _screen(self, residual: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the pull of a residual on every column, and a bound on its error."""
        height, length = len(residual), np.linalg.norm(residual)
        if not self._suits_sketch or self._passes <= _SKETCH_COST:
            weighted = self._roots * residual
            values = (weighted @ self._matrix - self.means * weighted.sum()) * self._inverse
            return values, np.finfo(float).eps * height * length * np.abs(
                self.means
            ) * self._inverse
        if self._sketch is None:
            self._sketch = _encode(self._matrix, self.means, self._inverse, self._roots)
        values = _correlate(self._sketch, (residual / (length or 1.0)).astype(np.float32))
        # By Cauchy–Schwarz: half a unit in each cell, and single-precision rounding in the sum.
        error = height**0.5 / 2 / _LARGEST_CODE + float(np.finfo(np.float32).eps) * height
        return values * (length / _LARGEST_CODE), error * length * (self.scales > 0)

    def _admit(self, members: IntArray) -> IntArray:
        """Put columns in the pool, and return their places there."""
        new = members[self._slots[members] < 0]
        if new.size:
            if len(self._pooled) + len(new) > len(self._pool):
                self._rebuild_pool(members, len(new))
            first, end = len(self._pooled), len(self._pooled) + len(new)
            self._pooled = np.concatenate([self._pooled, new])
            self._slots[new] = np.arange(first, end)
            added = self._pool[first:end]
            _gather(self._matrix, new, self.means, self._inverse, self._roots, added)
            self._gram[first:end, first:end] = added @ added.T
            self._gram[first:end, :first] = added @ self._pool[:first].T
            self._gram[:first, first:end] = self._gram[first:end, :first].T
        return self._slots[members]

    def _rebuild_pool(self, members: IntArray, arrivals: int) -> None:
        """Make room. The pool never grows past a few times the working set."""
        height, width = self._matrix.shape
        kept = self._pooled if len(self._pooled) <= 2 * len(members) else members
        kept = kept[self._slots[kept] >= 0]
        capacity = min(width, 2 * (len(kept) + arrivals) + 256)
        pool = np.empty((capacity, height))
        pool[: len(kept)] = self._pool[self._slots[kept]]
        self._pool, self._gram = pool, submatrix(self._gram, self._slots[kept], capacity)
        self._slots[self._pooled] = -1
        self._pooled, self._slots[kept] = kept, np.arange(len(kept))


@kernel
def _sum_rows(
    rows: FloatArray,
    origin: FloatArray,
    shares: FloatArray,
    response: FloatArray,
    sums: FloatArray,
    squares: FloatArray,
    products: FloatArray,
) -> None:
    for i in range(len(rows)):
        row, share, value = rows[i], shares[i], response[i]
        for j in range(len(row)):
            cell = row[j] - origin[j]
            sums[j] += share * cell
            squares[j] += share * cell * cell
            products[j] += value * cell


@kernel
def _sum_cols(
    columns: FloatArray,
    origin: FloatArray,
    shares: FloatArray,
    response: FloatArray,
    sums: FloatArray,
    squares: FloatArray,
    products: FloatArray,
) -> None:
    for j in range(len(columns)):
        column, total, square, product = columns[j], 0.0, 0.0, 0.0
        for i in range(len(column)):
            cell = column[i] - origin[j]
            total += shares[i] * cell
            square += shares[i] * cell * cell
            product += response[i] * cell
        sums[j], squares[j], products[j] = total, square, product


@kernel
def _gather(
    matrix: FloatArray,
    chosen: IntArray,
    means: FloatArray,
    inverse: FloatArray,
    roots: FloatArray,
    out: FloatArray,
) -> None:
    """Write the chosen columns, standardised, into the rows of `out`."""
    for top in range(0, len(roots), _TILE):
        for place in range(len(chosen)):
            j = chosen[place]
            source, target = matrix[top : top + _TILE, j], out[place, top : top + _TILE]
            weights = roots[top : top + _TILE]
            for i in range(len(target)):
                target[i] = (source[i] - means[j]) * (inverse[j] * weights[i])


@kernel
def _encode(
    matrix: FloatArray, means: FloatArray, inverse: FloatArray, roots: FloatArray
) -> np.ndarray:
    """Return the standardised columns as rows of 16-bit integers."""
    height, width = matrix.shape
    codes = np.empty((width, height), np.int16)
    tile = np.empty((_TILE, height))
    for left in range(0, width, _TILE):
        chosen = np.arange(left, min(left + _TILE, width))
        _gather(matrix, chosen, means, inverse, roots, tile)
        for j in chosen:
            column, code = tile[j - left], codes[j]
            for i in range(height):
                code[i] = np.int32(np.rint(column[i] * _LARGEST_CODE))
    return codes


@kernel
def _correlate(codes: np.ndarray, vector: np.ndarray) -> FloatArray:
    products = np.empty(len(codes))
    for j in range(len(codes)):
        code, total = codes[j], np.float32(0)
        for i in range(len(vector)):
            total += np.float32(code[i]) * vector[i]
        products[j] = total
    return products


@kernel
def _combine(rows: FloatArray, chosen: IntArray, weights: FloatArray) -> FloatArray:
    """Return a weighted sum of chosen rows."""
    total = np.zeros(rows.shape[1])
    for place in range(len(chosen)):
        row, weight = rows[chosen[place]], weights[place]
        if weight != 0:
            for i in range(len(row)):
                total[i] += weight * row[i]
    return total
