"""A table as blocks of rows. Everything else in this package reads it through sums over blocks."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Protocol, Self

import numpy as np

from factorcorr.core.inputs import as_table, is_a
from factorcorr.core.threads import Mapper, blas_threads, serial_map, thread_count, worker_pool
from factorcorr.core.types import FloatArray, IntArray, Labels, MatrixLike

_BLOCK_CELLS = 2**19
#: Fewer rows than this would make a block's sums cost more than its products.
LEAST_ROWS = 256
#: The blocks whose sums are held in memory at once.
_WAVE = 8
#: Keeps a variable that ended long ago from having no weight at all.
_LEAST_WEIGHT = 1e-12


@dataclass(frozen=True, eq=False)
class RawBlock:
    """Rows as the user gave them, with NaN for gaps, and the rows that each counts as."""

    values: FloatArray
    weight: FloatArray


class Rows(Protocol):
    """Blocks of rows, wherever they live."""

    @property
    def labels(self) -> Labels:
        """The names of the table's columns."""

    def map(self, function: Callable[..., Any], *arguments: Any) -> Self:
        """Return the blocks ``function(block, *arguments)``."""

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum of ``function(block, *arguments)``. Tuples add field by field."""


@dataclass(frozen=True, eq=False)
class LocalRows:
    """Blocks in this process's memory."""

    blocks: list[Any]
    labels: Labels
    mapper: Mapper = serial_map

    def map(self, function: Callable[..., Any], *arguments: Any) -> Self:
        """Return the blocks ``function(block, *arguments)``."""
        mapped = self.mapper(lambda block: function(block, *arguments), self.blocks)
        return replace(self, blocks=mapped)

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum over the blocks, in an order that threads do not affect."""

        def terms() -> Iterator[Any]:
            wave = 1 if self.mapper is serial_map else _WAVE
            for start in range(0, len(self.blocks), wave):
                blocks = self.blocks[start : start + wave]
                yield from self.mapper(lambda block: function(block, *arguments), blocks)

        return reduce(add, terms())


def is_dask(data: Any) -> bool:
    """Tell whether `data` is a Dask array or frame."""
    return is_a(data, "dask.array", "Array") or is_a(data, "dask.dataframe")


@contextmanager
def open_rows(
    data: MatrixLike,
    n_jobs: int | None,
    half_life: float | None = None,
    least_rows: int = LEAST_ROWS,
) -> Iterator[Rows]:
    """Check `data`, and yield it as `RawBlock` s."""
    threads = thread_count(n_jobs)
    if is_dask(data):
        from factorcorr.panel.dask_rows import DaskRows

        with blas_threads(1):
            yield DaskRows.of(data, Cutter(half_life, least_rows))
        return
    table = as_table(data, "data")
    blocks = list(Cutter(half_life, least_rows).cut(table.values, 0, len(table.values)))
    with worker_pool(threads) as mapper:
        yield LocalRows(blocks, table.columns, mapper)


@dataclass(frozen=True)
class Cutter:
    """How rows are cut into blocks and weighted."""

    half_life: float | None
    least_rows: int

    def cut(self, values: FloatArray, first: int, count: int) -> Iterator[RawBlock]:
        """Cut up some rows that start at row `first` of a table of `count` rows."""
        most = max(self.least_rows, _BLOCK_CELLS // values.shape[1])
        for part in np.array_split(values, max(1, math.ceil(len(values) / most))):
            weight: FloatArray = np.ones(len(part))
            if self.half_life is not None:
                weight = _recency(count - 1 - first - np.arange(len(part)), count, self.half_life)
            yield RawBlock(part, weight)
            first += len(part)


def add(left: Any, right: Any) -> Any:
    """Add two blocks' sums."""
    if not isinstance(left, tuple):
        return left + right
    fields = map(add, left, right)
    return left._make(fields) if hasattr(left, "_make") else tuple(fields)


def _recency(age: IntArray, count: int, half_life: float) -> FloatArray:
    """Return exponential weights that add up to the effective number of rows, (Σw)² / Σw²."""
    rate = math.log(2) / half_life
    newest = (1 + math.exp(-rate)) / (1 + math.exp(-rate * count))
    return np.maximum(newest * np.exp(-rate * age), _LEAST_WEIGHT)
