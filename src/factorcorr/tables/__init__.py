"""Reading users' files as they are saved, and writing results that they can hand on."""

from factorcorr.tables.companions import as_fixed, read_beside
from factorcorr.tables.options import Options
from factorcorr.tables.prices import returns_from_prices
from factorcorr.tables.reading import Reading, read_matrix, read_panel, read_table
from factorcorr.tables.streaming import stream_panel
from factorcorr.tables.writing import write_result, write_table

__all__ = [
    "Options",
    "Reading",
    "as_fixed",
    "read_beside",
    "read_matrix",
    "read_panel",
    "read_table",
    "returns_from_prices",
    "stream_panel",
    "write_result",
    "write_table",
]
