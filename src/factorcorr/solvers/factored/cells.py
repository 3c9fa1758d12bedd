"""The cells on which a loss acts, as a list or, where most are known, as dense tiles.

Either way a quantity per cell is one flat array, and work goes a cache-sized tile at a time.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from factorcorr.core.threads import Mapper, serial_map
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.factored import kernels

#: Turns the fitted values of a stretch of cells into forces in place, and returns their loss.
Loss = Callable[[FloatArray, slice], float]

_TILE_CELLS, _TILE_COLUMNS = 32_768, 512
_STRIP_COLUMNS = 65_536
#: Longer lists come from main memory, and are prefetched this many cells ahead.
_CACHED_CELLS, _AHEAD = 1_500_000, 96
_CELLS_PER_THREAD = 100_000
#: The known share of cells above which BLAS on whole tiles beats index lists.
_DENSE_SHARE = 0.4


class Tile(NamedTuple):
    """A stretch of the flat arrays and, for a dense tile, the rows and columns that it covers."""

    cells: slice
    rows: slice = slice(0)
    cols: slice = slice(0)


class Cells(ABC):
    """Positions in a symmetric matrix of order `size`, each pair listed once."""

    def __init__(self, size: int, tiles: list[Tile], mapper: Mapper) -> None:
        self.size, self.mapper = size, mapper
        self.count: int = tiles[-1].cells.stop if tiles else 0
        # Each group sums into its own copy of the output. The groups depend on the problem
        # alone, so any number of threads gives the same bits.
        affordable = min(self.count // _CELLS_PER_THREAD, self.count // (12 * size), 8)
        groups = 1 << (max(affordable, 1).bit_length() - 1)
        self._groups = [tiles[a:b] for a, b in pairwise(_cuts(len(tiles), groups))]

    @abstractmethod
    def locate(self, which: IntArray) -> tuple[IntArray, IntArray]:
        """Return the rows and columns of some positions in the flat arrays."""

    @abstractmethod
    def _predict(self, tile: Tile, factors: FloatArray, out: FloatArray) -> None: ...

    @abstractmethod
    def _add(self, tile: Tile, values: FloatArray, block: FloatArray, out: FloatArray) -> None: ...

    def _prepared(self, block: FloatArray) -> FloatArray:
        return np.ascontiguousarray(block)

    def apply(self, kernel: Callable[..., object], *arguments: object) -> None:
        """Share out a cell-by-cell kernel, whose array arguments have a value for each cell."""

        def work(tiles: list[Tile]) -> None:
            part = slice(tiles[0].cells.start, tiles[-1].cells.stop)
            kernel(*(each[part] if isinstance(each, np.ndarray) else each for each in arguments))

        self.mapper(work, filter(None, self._groups))

    def predict(self, factors: FloatArray, loss: Loss | None = None) -> FloatArray:
        """Return the cells of ``factors @ factors.T``, or their forces under a `loss`."""
        factors, out = self._prepared(factors), np.empty(self.count)

        def work(tiles: list[Tile]) -> None:
            for tile in tiles:
                self._predict(tile, factors, out[tile.cells])
                if loss is not None:
                    loss(out[tile.cells], tile.cells)

        self.mapper(work, self._groups)
        return out

    def multiply(self, values: FloatArray, block: FloatArray) -> FloatArray:
        """Return ``(R + R.T) @ block``, where R holds `values` in these cells."""
        prepared = self._prepared(block)

        def work(tiles: list[Tile]) -> FloatArray:
            out = _aligned_zeros(prepared.shape)
            for tile in tiles:
                self._add(tile, values[tile.cells], prepared, out)
            return out

        return _summed(self.mapper(work, self._groups), block)

    def pull(self, loss: Loss, factors: FloatArray) -> tuple[float, FloatArray]:
        """Return a loss and its negative gradient, in one pass."""
        prepared = self._prepared(factors)

        def work(tiles: list[Tile]) -> tuple[float, FloatArray]:
            total, out = 0.0, _aligned_zeros(prepared.shape)
            for tile in tiles:
                values = np.empty(tile.cells.stop - tile.cells.start)
                self._predict(tile, prepared, values)
                total += loss(values, tile.cells)
                self._add(tile, values, prepared, out)
            return total, out

        totals, pulls = zip(*self.mapper(work, self._groups), strict=True)
        return sum(totals), _summed(list(pulls), factors)


class ListedCells(Cells):
    """Cells given by their rows and columns. Neighbours in the list should share a row."""

    def __init__(
        self, size: int, rows: IntArray, cols: IntArray, mapper: Mapper = serial_map
    ) -> None:
        self.rows, self.cols = (np.require(index, np.int32, ["C", "W"]) for index in (rows, cols))
        cuts = _cuts(len(rows), -(-len(rows) // _TILE_CELLS))
        tiles = [Tile(slice(a, b)) for a, b in pairwise(cuts)]
        self._runs = {tile.cells.start: self._in_runs(tile.cells) for tile in tiles}
        self._ahead = _AHEAD if len(rows) > _CACHED_CELLS else 0
        super().__init__(size, tiles, mapper)

    def _in_runs(self, part: slice) -> tuple[IntArray, IntArray, IntArray]:
        """Return the row of each run of cells that share one, the runs' ends, and the columns."""
        rows = self.rows[part]
        starts = np.flatnonzero(np.diff(rows, prepend=np.int32(-1)))
        return rows[starts], np.append(starts, len(rows)), self.cols[part]

    def locate(self, which: IntArray) -> tuple[IntArray, IntArray]:
        """Return the rows and columns of some positions in the flat arrays."""
        return self.rows[which], self.cols[which]

    def _prepared(self, block: FloatArray) -> FloatArray:
        if block.ndim == 1:
            return np.ascontiguousarray(block)
        padded = _aligned_zeros((self.size, -(-block.shape[1] // 4) * 4))
        padded[:, : block.shape[1]] = block
        return padded

    def _predict(self, tile: Tile, factors: FloatArray, out: FloatArray) -> None:
        kernels.predict_cells(
            *self._runs[tile.cells.start], factors, out, _lanes(factors), self._ahead
        )

    def _add(self, tile: Tile, values: FloatArray, block: FloatArray, out: FloatArray) -> None:
        runs = self._runs[tile.cells.start]
        if block.ndim == 1:
            kernels.add_vector_product(*runs, values, block, out, self._ahead)
        else:
            kernels.add_product(*runs, values, block, out, _lanes(block), self._ahead)


class DenseCells(Cells):
    """Every cell of a rectangle with `height` rows or, for None, of the upper triangle."""

    def __init__(self, size: int, height: int | None, mapper: Mapper = serial_map) -> None:
        # BLAS does best on tiles that are neither flat nor thin.
        first, last = height or 0, height or size
        wide = min(size - first, max(_TILE_COLUMNS, _TILE_CELLS // last))
        deep = _TILE_CELLS // wide if height else _TILE_CELLS // _TILE_COLUMNS
        tiles, offset = [], 0
        for top in range(0, last, deep):
            for left in range(height or top, size, wide):
                rows, cols = slice(top, min(top + deep, last)), slice(left, min(left + wide, size))
                cells = slice(offset, offset := offset + (rows.stop - top) * (cols.stop - left))
                tiles.append(Tile(cells, rows, cols))
        corners = [(t.cells.start, t.rows.start, t.cols.start, t.cols.stop) for t in tiles]
        self._corners, self._deep, self._wide = np.array(corners), deep, wide
        super().__init__(size, tiles, mapper)

    def positions(self, rows: IntArray, cols: IntArray) -> IntArray:
        """Return where some cells stand in the flat arrays."""
        strips = np.flatnonzero(np.diff(self._corners[:, 1], prepend=-1))
        rows, cols = (np.require(index, np.int32, ["C", "W"]) for index in (rows, cols))
        return kernels.tile_positions(rows, cols, self._corners, strips, self._deep, self._wide)

    def locate(self, which: IntArray) -> tuple[IntArray, IntArray]:
        """Return the rows and columns of some positions in the flat arrays."""
        tiles = np.searchsorted(self._corners[:, 0], which, side="right") - 1
        offset, top, left, right = (column[tiles] for column in self._corners.T)
        down, across = np.divmod(which - offset, right - left)
        return top + down, left + across

    def _predict(self, tile: Tile, factors: FloatArray, out: FloatArray) -> None:
        left = factors[tile.rows]
        np.dot(left, factors[tile.cols].T, out=out.reshape(len(left), -1))

    def _add(self, tile: Tile, values: FloatArray, block: FloatArray, out: FloatArray) -> None:
        matrix = values.reshape(tile.rows.stop - tile.rows.start, -1)
        if block.size == self.size:
            corner = tile.rows.start, tile.cols.start
            kernels.add_tile_product(matrix, *corner, block.ravel(), out.ravel())
        else:
            out[tile.rows] += matrix @ block[tile.cols]
            out[tile.cols] += matrix.T @ block[tile.rows]


def possible_cells(size: int, height: int | None) -> float:
    """Return the number of cells that could be known."""
    return size * (size - 1) / 2 if height is None else height * (size - height)


def lay_out(
    size: int, height: int | None, rows: IntArray, cols: IntArray, mapper: Mapper = serial_map
) -> tuple[Cells, Callable[[FloatArray], FloatArray]]:
    """Return the faster layout for distinct cells with ``rows <= cols``.

    The function beside it arranges a value per cell in that layout, with zeros as padding.
    """
    if len(rows) < max(_DENSE_SHARE * possible_cells(size, height), 5000):
        # Visiting one strip of columns at a time keeps their factors in the cache.
        first = height or 0
        strips = min((size - first) // _STRIP_COLUMNS, len(rows) // (8 * (height or size)), 255)
        if strips < 2:
            return ListedCells(size, rows, cols, mapper), np.ascontiguousarray
        strip = ((cols - first) // -(-(size - first) // strips)).astype(np.uint8)
        order = np.argsort(strip, kind="stable")
        return ListedCells(size, rows[order], cols[order], mapper), lambda values: values[order]
    cells = DenseCells(size, height, mapper)
    positions = cells.positions(rows, cols)

    def arrange(values: FloatArray) -> FloatArray:
        flat = np.zeros(cells.count)
        flat[positions] = values
        return flat

    return cells, arrange


def _lanes(block: FloatArray) -> kernels.Lanes:
    return (0,) * (4 if block.shape[1] % 8 else 8)


def _cuts(count: int, parts: int) -> list[int]:
    return [count * part // max(parts, 1) for part in range(parts + 1)]


def _aligned_zeros(shape: tuple[int, ...]) -> FloatArray:
    """Return zeros that start on a cache line, so that no short row straddles two."""
    if len(shape) == 1 or shape[0] < 256:
        return np.zeros(shape)
    store = np.zeros(shape[0] * shape[1] + 8)
    start = -store.ctypes.data % 64 // 8
    return store[start : start + shape[0] * shape[1]].reshape(shape)


def _summed(parts: list[FloatArray], like: FloatArray) -> FloatArray:
    total = parts[0]
    for part in parts[1:]:
        total += part
    return total if like.ndim == 1 else total[:, : like.shape[1]]
