"""Making loadings meet the fixed correlations and the floor on uniqueness exactly."""

import math

import numpy as np

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InfeasibleError
from factorcorr.core.labels import names
from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.building import pair_term
from factorcorr.solvers.factored.engine import solve
from factorcorr.solvers.factored.problem import Problem
from factorcorr.solvers.factored.terms import box
from factorcorr.solvers.spg import into_balls

_MISS = 1e-7


def check_feasible(fixed: Entries, min_uniqueness: float, rng: np.random.Generator) -> None:
    """Raise an error that names the variables whose fixed correlations cannot all hold."""
    empty = np.zeros((fixed.shape[0], 0))
    if not len(fixed) or not (missed := _project(empty, fixed, min_uniqueness, rng)[1]).size:
        return
    among = f"The fixed correlations among {names(fixed.col_labels, missed)}"
    if min_uniqueness and not _project(empty, fixed, 0.0, rng)[1].size:
        raise InfeasibleError(
            f"{among} leave a uniqueness below min_uniqueness={min_uniqueness:g}. "
            "Lower it; at 0 the matrix may be singular."
        )
    raise InfeasibleError(f"{among} contradict each other: no correlation matrix has them all.")


def held(
    loadings: FloatArray,
    fixed: Entries,
    min_uniqueness: float,
    rng: np.random.Generator,
    *,
    keep_rank: bool,
) -> FloatArray:
    """Return nearby loadings that meet the constraints, wherever a solver stopped."""
    if len(fixed):
        nearby, missed = _project(loadings, fixed, min_uniqueness, rng, keep_rank=True)
        if missed.size and not keep_rank:
            nearby, missed = _project(nearby, fixed, min_uniqueness, rng)
        if missed.size:
            raise InfeasibleError(
                f"No model of rank {nearby.shape[1]} was found that has the fixed correlations "
                f"among {names(fixed.col_labels, missed)}. Ask for a higher rank."
            )
        loadings = nearby
    return into_balls(loadings, math.sqrt(1 - min_uniqueness))


def _project(
    start: FloatArray,
    fixed: Entries,
    min_uniqueness: float,
    rng: np.random.Generator,
    keep_rank: bool = False,
) -> tuple[FloatArray, np.ndarray]:
    """Minimise the squared violations. Return the loadings and the variables that still miss.

    The problem is convex, so violations that remain prove a conflict, and lie where it is.
    """
    n = len(start)
    pairs = pair_term(fixed, 1.0)
    diagonal = box(n, np.arange(n), np.arange(n), 1 - min_uniqueness, np.ones(n))
    problem = Problem(n, None, (pairs, diagonal))
    loadings = solve(problem, start, tol=1e-9, max_iter=3000, rng=rng, keep_rank=keep_rank).factors
    misses = np.abs(pairs.forces(loadings))
    if misses.max() <= max(_MISS if not min_uniqueness else 0, min(_MISS, min_uniqueness / 20)):
        return loadings, np.zeros(0, dtype=int)
    return loadings, np.union1d(*pairs.cells.locate(np.flatnonzero(misses > 1e-3 * misses.max())))
