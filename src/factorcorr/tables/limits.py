"""Size limits, checked before the memory is asked for."""

from factorcorr.core.errors import InputError
from factorcorr.core.memory import check_dense

MOST_BYTES = 4 * 2**30
MOST_CELLS = 250_000_000
MOST_SHEET_CELLS = 50_000_000
#: The most rows or columns of a matrix that comes as a list of entries.
MOST_VARIABLES = 20_000_000


def check_bytes(size: int) -> None:
    """Refuse a file that is too large once unpacked."""
    if size > MOST_BYTES:
        raise InputError(
            f"The file holds more than {MOST_BYTES / 2**30:g} GiB, which is the limit. "
            "Larger panels can be streamed from Parquet."
        )


def check_cells(height: int, width: int, most: int = MOST_CELLS) -> None:
    """Refuse a table that has too many cells, or that cannot fit in memory."""
    if height * width > most:
        raise InputError(
            f"The table spans {height:,} × {width:,} cells, and the limit is {most:,}."
        )
    check_dense((height, width), "The table")
