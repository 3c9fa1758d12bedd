"""Terms from lists of entries."""

from collections.abc import Callable

import numpy as np

from factorcorr.core.entries import Entries
from factorcorr.core.threads import Mapper, serial_map
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.cells import Cells, lay_out
from factorcorr.solvers.factored.terms import Term

#: The starting weight of a constraint, where a known entry has weight one.
CONSTRAINT_WEIGHT = 10.0


def layout(
    entries: Entries, *, square: bool, mapper: Mapper = serial_map
) -> tuple[Cells, Callable[[FloatArray], FloatArray]]:
    """Apply `lay_out` to distinct entries: those of an upper triangle if `square`."""
    height, width = entries.shape
    if square:
        return lay_out(width, None, entries.rows, entries.cols, mapper)
    return lay_out(height + width, height, entries.rows, entries.cols + height, mapper)


def pair_term(entries: Entries, weights: FloatArray | float, mapper: Mapper = serial_map) -> Term:
    """Return the squared loss on distinct entries of an upper triangle."""
    cells, arrange = layout(entries, square=True, mapper=mapper)
    return Term(cells, arrange(entries.values), arrange(np.full(len(entries), weights)))
