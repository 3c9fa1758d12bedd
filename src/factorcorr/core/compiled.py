"""The one way in which hot loops are compiled."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Enough freedom to vectorise sums, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a loop that releases the GIL, and cache it on disk.

    Keep a kernel in one file with the kernels that it calls: numba does not notice when a
    callee changes elsewhere. Each memory layout compiles anew, so pass writable C arrays.
    """
    compile_: Any = partial(
        numba.njit, function, nogil=True, fastmath=_FAST_MATH, error_model="numpy"
    )
    try:
        return compile_(cache=True)
    except RuntimeError:  # Neither the install nor the home folder is writable.
        return compile_()
