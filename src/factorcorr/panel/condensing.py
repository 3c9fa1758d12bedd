"""Long tables without gaps, replaced by a few rows with the same Gram matrix."""

import numpy as np
from scipy.linalg import helmert
from scipy.linalg.lapack import dpstrf

from factorcorr.core.types import FloatArray
from factorcorr.panel.blocks import Block, Totals
from factorcorr.panel.rows import LocalRows, Rows

#: The Gram matrix costs about as much as one EM step for each this many variables per factor.
_VARIABLES_PER_FACTOR = 50


def condensed(rows: Rows, totals: Totals, rank: int) -> Rows:
    """Return n + 1 local rows on which EM takes the same steps, or `rows` if that does not pay."""
    size = len(totals.counts)
    if not (totals.complete and 2 * size <= totals.rows and size <= _VARIABLES_PER_FACTOR * rank):
        return rows
    gram, trust = rows.total(_gram)
    mean = totals.sums / trust
    upper, order, found, _ = dpstrf(gram / trust - np.outer(mean, mean))
    root = np.zeros((size, size))
    root[:found, order - 1] = np.triu(upper)[:found]
    # Helmert's contrasts are orthonormal, and each adds up to zero.
    values = mean + np.sqrt(size + 1) * helmert(size + 1).T @ root
    each = np.ones(size + 1)
    weight, calm = each * totals.rows / (size + 1), each * trust / totals.rows
    block = Block(values, np.ones((1, size)), np.zeros(size + 1, int), weight, calm)
    return LocalRows([block], rows.labels)


def _gram(block: Block) -> tuple[FloatArray, float]:
    trust = block.weight * block.calm
    values = block.values if (trust == 1).all() else block.values * np.sqrt(trust)[:, None]
    return values.T @ values, trust.sum()
