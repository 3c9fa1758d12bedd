"""The sparse residual of an approximate factor model, made positive definite."""

import math

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import eigsh

from factorcorr.core.entries import Entries
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.samples import Sample
from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.correlation.repair import nearest
from factorcorr.solvers.factored.terms import Term

#: The least eigenvalue of the residual, once it is scaled to a unit diagonal.
_FLOOR = 0.01
_LARGEST_DENSE_BLOCK = 300


def with_sparse_residual(form: FactorForm, loss: Term, sample: Sample, noise: float) -> FactorForm:
    """Add to a strict model the pairs that `loss` passes to the sparse part.

    Linked variables form blocks. A block's blanks are filled, since zeros there would
    contradict its known pairs: from one factor if most of those are linked, and otherwise by
    maximum determinant. Then it is moved to the nearest valid block.
    """
    n, spread = len(form), np.sqrt(form.residual.diagonal())
    excess = loss.sparse(form.loadings)
    # One false link would join two blocks, so keep only what noise cannot reach.
    reach = noise * math.sqrt(2 * math.log(10 * loss.cells.count + 10))
    used = np.flatnonzero(np.abs(excess) * np.sqrt(loss.weight) > reach)
    rows, cols = loss.cells.locate(used)
    scales = spread[rows] * spread[cols]
    linked = np.divide(excess[used], scales, out=np.zeros(len(used)), where=scales > 0)
    links = scipy.sparse.csr_array((linked.clip(-1, 1), (rows, cols)), (n, n))
    links = links + links.T
    known, fixed = (_pattern(entries) for entries in (sample.noisy, sample.fixed))

    block_of = connected_components(links, directed=False)[1]
    order, sizes = np.argsort(block_of, kind="stable"), np.bincount(block_of)
    parts = [(np.arange(n), np.arange(n), np.ones(n))]
    for members in np.split(order, np.cumsum(sizes)[:-1]):
        if len(members) > 1:
            block = scipy.sparse.coo_array(_valid_block(members, links, known, fixed))
            parts.append((members[block.row], members[block.col], block.data))
    rows, cols, values = map(np.concatenate, zip(*parts, strict=True))
    residual = scipy.sparse.csr_array(
        (values * (spread[rows] * spread[cols]), (rows, cols)), (n, n)
    )
    return FactorForm(form.loadings, residual)


def _pattern(entries: Entries) -> scipy.sparse.csr_array:
    marks = np.ones(len(entries), dtype=bool), (entries.rows, entries.cols)
    pattern = scipy.sparse.csr_array(marks, entries.shape)
    return pattern + pattern.T


def _valid_block(
    members: IntArray,
    links: scipy.sparse.csr_array,
    known: scipy.sparse.csr_array,
    fixed: scipy.sparse.csr_array,
) -> FloatArray | scipy.sparse.csr_array:
    """Return the off-diagonal part of one block's correlations."""
    block = links[members][:, members]
    if len(members) > _LARGEST_DENSE_BLOCK:
        lowest = eigsh(block, 1, which="SA", v0=np.cos(members), return_eigenvectors=False)[0]
        return block * min(1.0, (1 - _FLOOR) / -lowest)
    is_known, is_fixed = (pattern[members][:, members].toarray() for pattern in (known, fixed))
    partial, given = block.toarray(), is_known | is_fixed
    close_knit = np.count_nonzero(partial) >= 0.7 * np.count_nonzero(given)
    partial = np.where(given, partial, _one_factor(partial, given) if close_knit else np.nan)
    np.fill_diagonal(partial, 1.0)
    return nearest(partial, fixed=is_fixed, min_eigenvalue=_FLOOR).correlation() - np.eye(
        len(members)
    )


def _one_factor(block: FloatArray, given: BoolArray) -> FloatArray:
    """Fit one factor to the `given` cells of a small block, by damped alternating regressions."""
    values, vectors = np.linalg.eigh(block)
    loadings = vectors[:, -1] * np.sqrt(values[-1])
    for _ in range(30):
        regressed = block @ loadings / (given @ loadings**2 + 1e-12)
        loadings = (loadings + regressed.clip(-1, 1)) / 2
    return np.outer(loadings, loadings)
