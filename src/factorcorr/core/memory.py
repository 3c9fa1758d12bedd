"""A quick refusal of dense arrays that cannot fit."""

import math

import psutil

#: Requests below this size are not worth a system call.
_SURELY_FITS = 2**27


def check_dense(shape: tuple[int, ...], what: str) -> None:
    """Raise `MemoryError` if a float64 array of this `shape` exceeds the available memory.

    `what` names the array at the start of the message, as in ``"The correlation matrix"``.
    """
    needed = 8 * math.prod(map(int, shape))
    if needed > _SURELY_FITS and needed > (available := psutil.virtual_memory().available):
        size = " × ".join(f"{length:,}" for length in shape)
        raise MemoryError(
            f"{what} would be a dense {size} array of {needed / 2**30:,.1f} GiB, but only "
            f"{available / 2**30:,.1f} GiB of memory is available."
        )
