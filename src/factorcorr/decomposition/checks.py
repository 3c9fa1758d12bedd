"""What the pattern and the constraints of a decomposition rule out or leave open."""

import math

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InfeasibleError
from factorcorr.core.info import Concern, Finding
from factorcorr.core.labels import counted, names
from factorcorr.core.samples import Sample
from factorcorr.core.types import IntArray
from factorcorr.decomposition.parts import Settings


def check_feasible(sample: Sample, settings: Settings, exact: bool) -> None:
    """Name a cell that must hold, but that the bounds or semidefiniteness rule out."""
    sparse_bound = 0.0 if settings.sparse_penalty == math.inf else settings.sparse_bound
    held = [(sample.fixed, sparse_bound), *([(sample.noisy, 0.0)] if exact else [])]
    for entries, slack in held:
        reach = settings.low_rank_bound + slack
        negative = (entries.rows == entries.cols) & (entries.values < 0) & settings.psd
        for wrong, why in (
            (np.abs(entries.values) > reach, f"the bounds let L + S reach only {reach:g} there"),
            (negative, "a positive semidefinite matrix has no negative diagonal entry"),
        ):
            if wrong.any():
                at = int(wrong.argmax())
                raise InfeasibleError(
                    f"{entries.cell(at)} must hold {entries.values[at]:g}, but {why}."
                )


def counts(known: Entries, symmetric: bool) -> tuple[IntArray, IntArray]:
    """Return the known entries in each row and in each column."""
    by_row = np.bincount(known.rows, minlength=known.shape[0])
    by_col = np.bincount(known.cols, minlength=known.shape[1])
    if not symmetric:
        return by_row, by_col
    diagonal = np.bincount(known.rows[known.rows == known.cols], minlength=len(by_row))
    return (by_row + by_col - diagonal,) * 2


def disconnected(known: Entries, symmetric: bool) -> tuple[Finding, ...]:
    """Name the columns that no chain of known entries links to the rest."""
    height, width = known.shape
    if len(known) > height * width - min(height, width) + 1:
        return ()
    offset = 0 if symmetric else height
    links = np.ones(len(known), dtype=np.int8), (known.rows, known.cols + offset)
    graph = scipy.sparse.coo_array(links, (offset + width,) * 2)
    group = connected_components(graph, directed=False)[1]
    sizes, group = np.bincount(group), group[offset:]
    if not (apart := np.flatnonzero((sizes[group] > 1) & (group != sizes.argmax()))).size:
        return ()
    message = (
        f"No chain of known entries connects {counted(apart.size, 'column')} to the rest: "
        f"{names(known.col_labels, apart)}. Values between the groups are placeholders, "
        "not estimates."
    )
    return (Finding(Concern.DISCONNECTED, message, tuple(apart.tolist())),)
