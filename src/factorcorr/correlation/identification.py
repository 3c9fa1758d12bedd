"""What the known correlations leave open."""

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from factorcorr.core.entries import Entries
from factorcorr.core.info import Concern, Finding
from factorcorr.core.labels import cell, counted, names
from factorcorr.core.samples import keys
from factorcorr.core.types import BoolArray, FloatArray, IntArray, Labels
from factorcorr.solvers.factored.problem import principal
from factorcorr.solvers.factored.rigidity import flex
from factorcorr.solvers.factored.terms import Term

_MOST_PROBES = 20_000
_MOST_GROUPS_NAMED = 4
#: Giving each group its own factors may not take more numbers than this.
_MOST_LOADINGS = 20_000_000


def groups_of(known: Entries) -> IntArray:
    """Return each variable's group: those that known pairs connect share a number."""
    links = np.ones(len(known), dtype=np.int8), (known.rows, known.cols)
    return connected_components(scipy.sparse.coo_array(links, known.shape), directed=False)[1]


def separated(loadings: FloatArray, groups: IntArray) -> FloatArray | None:
    """Give each group its own factors, so that unknown correlations between groups are zero."""
    shared = np.flatnonzero(np.bincount(groups) > 1)
    if len(shared) < 2 or loadings.size * len(shared) > _MOST_LOADINGS:
        return None
    blocks = []
    for group in shared:
        block = principal(loadings * (groups == group)[:, None], None)
        blocks.append(block[:, np.sum(block**2, axis=0) > 1e-6])
    return principal(np.hstack(blocks), None)


def open_questions(
    known: Entries,
    term: Term,
    rank: int,
    groups: IntArray,
    rng: np.random.Generator,
) -> list[tuple[Concern, str, IntArray]]:
    """Return each kind of undetermined number, as a message with ``{}`` for the variables."""
    n = known.shape[0]
    degrees = np.bincount(known.rows, minlength=n) + np.bincount(known.cols, minlength=n)
    scarce = (degrees < max(rank, 1)) & (degrees < n - 1)
    found: list[tuple[Concern, str, IntArray]] = []
    if scarce.any():
        message = (
            f"Too few correlations are known for {{}}: each needs at least {max(rank, 1)}. "
            "Their other correlations are placeholders, not estimates."
        )
        found.append((Concern.UNDETERMINED, message, np.flatnonzero(scarce)))
    if rank and (loose := _loose_pairs(known, term, rank, groups, scarce, rng)).size:
        example = cell(known.col_labels, known.col_labels, *loose[:, 0])
        example = example.replace("{", "{{").replace("}", "}}")
        message = (
            f"Some blanks among {{}}, such as {example}, are not identified: other models of rank "
            f"{rank} fit the known correlations as well and fill them differently."
        )
        found.append((Concern.UNDETERMINED, message, np.unique(loose)))
    return found


def disconnected(groups: IntArray, labels: Labels, zeroed: bool) -> tuple[Finding, ...]:
    """Name the groups of variables that no known pair connects."""
    sizes = np.bincount(groups)
    shared = [group for group in np.argsort(-sizes, kind="stable") if sizes[group] > 1]
    if len(shared) < 2:
        return ()
    named = (
        names(labels, np.flatnonzero(groups == group)) for group in shared[:_MOST_GROUPS_NAMED]
    )
    message = (
        f"No known pair connects {counted(len(shared), 'group')} of variables: "
        f"{'; '.join(named)}{'; and others' if len(shared) > _MOST_GROUPS_NAMED else ''}. "
        "Correlations between these disconnected groups are not identified"
        f"{', and are set to 0' if zeroed else ': they are placeholders, not estimates'}."
    )
    cut_off = np.flatnonzero(np.isin(groups, shared[1:]))
    return (Finding(Concern.DISCONNECTED, message, tuple(cut_off.tolist())),)


def _loose_pairs(
    known: Entries,
    term: Term,
    rank: int,
    groups: IntArray,
    scarce: BoolArray,
    rng: np.random.Generator,
) -> IntArray:
    """Return blanks that can move while all known pairs stay, as two rows, loosest first."""
    n = known.shape[0]
    if n * (n - 1) // 2 <= _MOST_PROBES:
        pairs = np.array(np.triu_indices(n, 1))
    else:
        pairs = np.sort(rng.integers(n, size=(2, _MOST_PROBES)), axis=0)
    rows, cols = pairs
    listed, wanted = keys(known), rows * n + cols
    blank = listed[np.minimum(np.searchsorted(listed, wanted), len(listed) - 1)] != wanted
    pairs = pairs[:, blank & (rows < cols) & (groups[rows] == groups[cols]) & ~scarce[pairs].any(0)]
    if not pairs.size:
        return pairs
    movement = flex(term, rank, pairs[0], pairs[1], rng)
    return pairs[:, np.argsort(-movement)[: np.count_nonzero(movement > 0.05)]]
