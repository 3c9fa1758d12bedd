"""Terms from lists of entries."""

import numpy as np

from factorcorr.core.entries import Entries
from factorcorr.core.threads import Mapper, serial_map
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.cells import lay_out
from factorcorr.solvers.factored.terms import Term

#: The starting weight of a constraint, where a known entry has weight one.
CONSTRAINT_WEIGHT = 10.0


def squared_term(
    entries: Entries, weights: FloatArray | float, *, square: bool, mapper: Mapper = serial_map
) -> Term:
    """Return the squared loss on distinct entries: of an upper triangle if `square`."""
    height, width = entries.shape
    if square:
        cells, arrange = lay_out(width, None, entries.rows, entries.cols, mapper)
    else:
        cells, arrange = lay_out(
            height + width, height, entries.rows, entries.cols + height, mapper
        )
    weights = np.full(len(entries), weights) if isinstance(weights, float) else weights
    return Term(cells, arrange(entries.values), arrange(weights))
