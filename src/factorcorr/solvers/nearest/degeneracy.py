"""Fixed entries that leave no positive definite matrix, found before they stall a solver."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from factorcorr.core.types import BoolArray, FloatArray, IntArray
from factorcorr.solvers.nearest.cone import Face
from factorcorr.solvers.nearest.problem import Problem, clears

#: Entries that perfect correlation makes equal may be fixed this far apart: rounding.
_SAME = 1e-14
#: Null vectors of overlapping blocks count as one if they differ by less than this.
_PARALLEL = 1e-6


@dataclass(frozen=True, eq=False)
class Pegs:
    """Variables tied by correlations fixed at ±1: each is `signs` times its group's variable."""

    groups: IntArray
    signs: FloatArray

    @classmethod
    def of(cls, problem: Problem) -> "Pegs | None":
        """Return the pegs of a problem, or None if it has none."""
        tied = (problem.lower == 1) | (problem.upper == -1)
        if np.count_nonzero(tied) == len(tied):
            return None
        # In a graph with a node for each variable and one for its negative, signs are components.
        same, opposite = map(scipy.sparse.csr_array, (problem.lower == 1, problem.upper == -1))
        doubled = scipy.sparse.block_array([[same, opposite], [opposite, same]])
        plus, minus = connected_components(doubled, directed=False)[1].reshape(2, -1)
        groups = np.unique(np.minimum(plus, minus), return_inverse=True)[1]
        return cls(groups, np.where(plus <= minus, 1.0, -1.0))

    def merge(self, problem: Problem) -> Problem:
        """Return the same problem with one variable for each group. Its bounds may cross."""
        flips = np.outer(self.signs, self.signs)
        lower = self._reduce(np.maximum, np.where(flips > 0, problem.lower, -problem.upper))
        upper = self._reduce(np.minimum, np.where(flips > 0, problem.upper, -problem.lower))
        upper = np.where(lower - upper <= _SAME, np.maximum(lower, upper), upper)
        weights = self._reduce(np.add, problem.weights)
        total = self._reduce(np.add, problem.weights * flips * problem.target)
        target = np.divide(total, weights, out=np.zeros_like(total), where=weights > 0)
        return replace(problem, target=target, weights=weights, lower=lower, upper=upper)

    def expand(self, merged: FloatArray) -> FloatArray:
        """Return the matrix over the variables, given that over the groups."""
        return merged[np.ix_(self.groups, self.groups)] * np.outer(self.signs, self.signs)

    def _reduce(self, operation: np.ufunc, matrix: FloatArray) -> FloatArray:
        order = np.argsort(self.groups, kind="stable")
        starts = np.flatnonzero(np.diff(self.groups[order], prepend=-1))
        by_row = operation.reduceat(matrix[order], starts)
        reduced = operation.reduceat(by_row[:, order], starts, axis=1)
        return np.triu(reduced) + np.triu(reduced, 1).T


@dataclass(frozen=True, eq=False)
class TightBlock:
    """A wholly fixed block with its least eigenpairs, the vectors padded with zeros."""

    variables: IntArray
    values: FloatArray
    vectors: FloatArray


def tight_blocks(matrix: FloatArray, fixed: BoolArray, level: float) -> list[TightBlock]:
    """Return wholly fixed blocks that have eigenvalues of at most `level`."""
    blocks = []
    for variables in _cliques(fixed):
        block = matrix[np.ix_(variables, variables)]
        if clears(block, level):
            continue
        values, vectors = np.linalg.eigh(block)
        count = max(1, int(np.count_nonzero(values <= level)))
        padded = np.zeros((len(matrix), count))
        padded[variables] = vectors[:, :count]
        blocks.append(TightBlock(variables, values[:count], padded))
    return blocks


def face_of(blocks: list[TightBlock]) -> Face:
    """Return the face on which the blocks' eigenpairs are those of the whole matrix.

    A block with no room above the floor forces this: were its eigenvector coupled to another
    variable, the whole matrix would have a smaller eigenvalue.
    """
    vectors = np.hstack([block.vectors for block in blocks])
    values = np.concatenate([block.values for block in blocks])
    null = scipy.linalg.orth(vectors, rcond=_PARALLEL)
    inner = null.T @ vectors
    level = (inner * values) @ scipy.linalg.pinv(inner)
    return Face(null, null @ ((level + level.T) / 2) @ null.T)


def _cliques(adjacent: BoolArray) -> Iterator[IntArray]:
    """Grow a maximal clique from each vertex that is in none yet, loners first."""
    degrees = adjacent.sum(axis=1)
    waiting = degrees > 1
    for seed in np.argsort(degrees, kind="stable"):
        if not waiting[seed]:
            continue
        members = np.flatnonzero(adjacent[seed])
        links = adjacent[np.ix_(members, members)]
        counts, kept = links.sum(axis=1), np.ones(len(members), bool)
        for size in range(len(members), 0, -1):
            weakest = np.where(kept, counts, size).argmin()
            if not kept[weakest] or counts[weakest] == size:
                break
            kept[weakest] = False
            counts -= links[weakest]
        waiting[members[kept]] = False
        yield members[kept]
