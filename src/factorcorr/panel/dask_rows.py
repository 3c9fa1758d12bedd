"""Blocks of rows that live in a Dask array or frame. Only their sums reach the client."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import dask
import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.inputs import as_table, is_a
from factorcorr.core.labels import check_unique
from factorcorr.core.threads import blas_threads
from factorcorr.core.types import FloatArray, Labels
from factorcorr.panel.rows import Cutter, add

_FAN_IN = 8


@dataclass(frozen=True)
class _Job:
    """What to do to each block. Dask does not look inside, and ships it to a worker once."""

    width: int
    count: int
    cutter: Cutter
    steps: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...] = ()

    def __call__(self, partition: Any, first: int) -> Any:
        values: FloatArray = np.empty((0, self.width))
        if len(partition):
            table = as_table(partition, "data", allow_infinite=True)
            if table.rows is None:
                table = replace(table, rows=range(first, first + len(partition)))
            table.refuse(np.isinf(table.values), "data", "infinite values cannot be used")
            values = table.values
        blocks = self.cutter.cut(values, first, self.count)
        with blas_threads(1):
            return reduce(add, map(self._apply, blocks))

    def _apply(self, block: Any) -> Any:
        for function, arguments in self.steps:
            block = function(block, *arguments)
        return block


@dataclass(frozen=True, eq=False)
class DaskRows:
    """Partitions that are read again for each sum, so that none has to stay in memory."""

    partitions: list[Any]
    firsts: list[int]
    labels: Labels
    job: _Job

    @classmethod
    def of(cls, data: Any, cutter: Cutter) -> Self:
        """Wrap a Dask array or frame."""
        if data.ndim != 2 or not data.shape[1] > 0:
            raise InputError("data must be a table with rows and a known number of columns.")
        if is_a(data, "dask.dataframe"):
            labels, partitions = data.columns, data.to_delayed()
            lengths = [np.nan] * len(partitions)
            check_unique(labels, "data")
        else:
            whole_rows = data if data.numblocks[1] == 1 else data.rechunk({0: "auto", 1: -1})
            labels, partitions = None, list(whole_rows.to_delayed().ravel())
            lengths = list(whole_rows.chunks[0])
        # Counting a frame's rows takes a pass, and only recency weights need it.
        if cutter.half_life is not None and np.isnan(lengths).any():
            lengths = list(dask.compute(*map(dask.delayed(len), partitions)))
        *firsts, count = np.nancumsum([0, *lengths]).astype(int).tolist()
        return cls(partitions, firsts, labels, _Job(data.shape[1], count, cutter))

    def map(self, function: Callable[..., Any], *arguments: Any) -> Self:
        """Return the blocks ``function(block, *arguments)``, to be computed when summed."""
        return replace(self, job=replace(self.job, steps=(*self.job.steps, (function, arguments))))

    def total(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return the sum over the blocks, through a tree of partial sums on the workers."""
        job = dask.delayed(self.map(function, *arguments).job, traverse=False, pure=False)
        run, merge = dask.delayed(_run, pure=False), dask.delayed(_merge, pure=False)
        terms = [run(job, *each) for each in zip(self.partitions, self.firsts, strict=True)]
        while len(terms) > 1:
            terms = [merge(*terms[at : at + _FAN_IN]) for at in range(0, len(terms), _FAN_IN)]
        return terms[0].compute()


def _run(job: _Job, partition: Any, first: int) -> Any:
    return job(partition, first)


def _merge(*terms: Any) -> Any:
    return reduce(add, terms)
