"""Threads: those of BLAS, and a pool for compiled kernels."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any, TypeAlias

import scipy.linalg  # noqa: F401  (loads SciPy's own BLAS, so that the controller finds it)
from threadpoolctl import ThreadpoolController

from factorcorr.core.arguments import is_integer
from factorcorr.core.errors import InputError

#: Like the built-in ``map``, but eager. Results keep their order, whatever the threads do.
Mapper: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], list[Any]]

_controller = cache(ThreadpoolController)
_lock = threading.Lock()
_holders: list[object] = []
_restore = ExitStack()


def thread_count(n_jobs: int | None) -> int:
    """Return the threads that `n_jobs` asks for: None is one, and -1 is every core."""
    if n_jobs is None:
        return 1
    if not is_integer(n_jobs) or n_jobs == 0:
        raise InputError(f"n_jobs must be None or a nonzero integer, not {n_jobs!r}.")
    return n_jobs if n_jobs > 0 else max(1, (os.cpu_count() or 1) + 1 + n_jobs)


@contextmanager
def blas_threads(n_jobs: int | None) -> Iterator[None]:
    """Give BLAS `n_jobs` threads; None leaves it as it is.

    The limit belongs to the process, so of several concurrent calls the first sets it and the
    last restores it.
    """
    if n_jobs is None:
        yield
        return
    count = thread_count(n_jobs)
    with _lock:
        if not _holders:
            _restore.enter_context(_controller().limit(limits=count, user_api="blas"))
        _holders.append(count)
    try:
        yield
    finally:
        with _lock:
            _holders.pop()
            if not _holders:
                _restore.close()


def serial_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    """Apply `function` to each item on this thread."""
    return [function(item) for item in items]


@contextmanager
def worker_pool(n_jobs: int | None) -> Iterator[Mapper]:
    """Yield a map over `n_jobs` threads, with BLAS held to one so that they do not compete."""
    count = thread_count(n_jobs)
    with blas_threads(1):
        if count == 1:
            yield serial_map
            return
        with ThreadPoolExecutor(count) as pool:

            def pooled_map(function: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
                work = list(items)
                return list(pool.map(function, work) if len(work) > 1 else map(function, work))

            yield pooled_map
