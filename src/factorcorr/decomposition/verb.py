"""``decompose``: its arguments, and the choice between exact and noisy recovery."""

import math
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from factorcorr.core.arguments import (
    check_choice,
    check_integer,
    check_number,
    check_stopping,
    generator,
    is_auto,
)
from factorcorr.core.decomposition import Decomposition
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InfeasibleError, InputError
from factorcorr.core.info import Status, warn_if_unreliable
from factorcorr.core.inputs import as_symmetric, as_table
from factorcorr.core.progress import Monitor
from factorcorr.core.samples import Sample, annotate, as_entries, is_listed, pooled, take
from factorcorr.core.threads import worker_pool
from factorcorr.core.types import Auto, FloatArray, MatrixLike, Seed
from factorcorr.decomposition import checks
from factorcorr.decomposition import exact as exactly
from factorcorr.decomposition.noisy import decompose_noisy
from factorcorr.decomposition.parts import Parts, Settings
from factorcorr.decomposition.result import build

#: Squares of entries this many times the typical one would overflow.
_WIDEST_RANGE = 1e100


def decompose(
    matrix: MatrixLike | Entries,
    *,
    weights: Any = None,
    fixed: Any = None,
    exact: bool = False,
    psd: bool = False,
    symmetric: bool = False,
    rank: int | Auto = "auto",
    penalty: float | Auto = "auto",
    sparse_penalty: float | Auto = "auto",
    corrections: int | Auto = "auto",
    low_rank_bound: float | None = None,
    sparse_bound: float | None = None,
    solver: Literal["auto", "factored", "admm"] = "auto",
    tol: float | None = None,
    max_iter: int = 10_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> Decomposition:
    """Split a matrix with gaps into a low-rank part L and sparse outliers S.

    This minimises ``mean((matrix - L - S)**2) / 2 + penalty * (|L|_* - <F, L>) + sparse_penalty *
    (|S|_1 - <G, S>)`` over the known entries: the thesis's problem (5.6). By default the rank,
    the noise, both penalties and both corrections come from the data.

    Parameters
    ----------
    matrix : array-like, DataFrame, sparse array or Entries
        NaN marks a gap. Of a sparse array, the stored entries are known. `Entries` may repeat.
    weights : array-like, DataFrame, sparse array or Entries, optional
        How much each entry counts in the mean. For `Entries` it may be a vector.
    fixed : boolean mask or Entries, optional
        Entries that ``L + S`` matches exactly. With `exact`, these are the only cells where S
        may be nonzero, and by default all known entries are fixed.
    exact : bool
        Solve (4.6): minimise ``|L|_* + sparse_penalty * |S|_1`` so that every known entry holds.
    psd : bool
        Keep L and S symmetric and positive semidefinite: problems (5.7) and (4.7).
    symmetric : bool
        Keep L and S symmetric. With this or `psd`, `matrix` may be one triangle.
    rank : int or "auto"
        An integer limits the rank of L, and makes the default `penalty` zero.
    penalty, sparse_penalty : float or "auto"
        The thesis's ρ_L and ρ_S. ``sparse_penalty=math.inf`` is plain matrix completion.
    corrections : int or "auto"
        0 gives the NLPLS estimator (5.5), and k repeats the correction k times. "auto" builds F
        and G from a pilot fit.
    low_rank_bound, sparse_bound : float, optional
        The largest magnitude of an entry of L and of S: the thesis's b_L and b_S.
    solver : {"auto", "factored", "admm"}
        "factored" works on the known entries alone; "admm" is the dense reference.
    tol : float, optional
        The largest optimality error that counts as converged: 1e-6, or 1e-8 with `fixed` or bounds.
    max_iter : int
        The iteration limit of each solve.
    random_state : int or numpy.random.Generator
        Seeds the estimates of the noise's spectrum.
    n_jobs : int, optional
        The number of threads; -1 is every core. The result does not depend on it.
    progress : bool
        Whether to show a progress bar on long work.

    Returns
    -------
    Decomposition

    Raises
    ------
    InputError
        If an argument cannot be used.
    InfeasibleError
        If the fixed entries contradict each other or the bounds.

    Examples
    --------
    >>> import numpy as np, factorcorr as fc
    >>> matrix = np.outer(np.linspace(1, 2, 30), np.linspace(1, 3, 20))
    >>> matrix[4, 5] += 9
    >>> matrix[0, 0] = np.nan
    >>> result = fc.decompose(matrix)
    >>> result.rank, result.sparse.nnz, round(float(result.predict(0, 0)), 4)
    (1, 1, 1.0)
    """
    check_choice("solver", solver, ("auto", "factored", "admm"))
    if exact and not (
        weights is None and is_auto(penalty) and (is_auto(corrections) or not corrections)
    ):
        raise InputError(
            "exact=True holds every entry, so it takes no weights, penalty or corrections."
        )
    if solver == "admm" and not is_auto(rank):
        raise InputError('solver="admm" solves the convex problem, so rank must be "auto".')
    if tol is None:
        constrained = any(given is not None for given in (low_rank_bound, sparse_bound))
        tol = 1e-8 if constrained or (fixed is not None and not exact) else 1e-6
    tol, max_iter = check_stopping(tol, max_iter)

    with worker_pool(n_jobs) as mapper, Monitor("decompose", progress) as monitor:
        settings = Settings(
            psd=bool(psd),
            symmetric=bool(psd or symmetric),
            rank=None if is_auto(rank) else check_integer("rank", rank),
            penalty=None if is_auto(penalty) else check_number("penalty", penalty),
            sparse_penalty=(
                None
                if is_auto(sparse_penalty)
                else check_number("sparse_penalty", sparse_penalty, ends="[]")
            ),
            corrections=None if is_auto(corrections) else check_integer("corrections", corrections),
            low_rank_bound=_bound("low_rank_bound", low_rank_bound),
            sparse_bound=_bound("sparse_bound", sparse_bound),
            solver=solver,
            tol=tol,
            max_iter=max_iter,
            rng=generator(random_state),
            monitor=monitor,
            mapper=mapper,
        )
        if settings.sparse_bound == 0:
            settings = replace(settings, sparse_penalty=math.inf, sparse_bound=math.inf)
        plain = exact and fixed is None and not is_listed(matrix)
        result = _from_table(matrix, settings) if plain else None
        result = result or _from_entries(matrix, weights, fixed, settings, bool(exact), not plain)
    warn_if_unreliable(result.info, result.findings)
    return result


def _bound(name: str, value: float | None) -> float:
    ends = "[]" if name == "sparse_bound" else "(]"
    return math.inf if value is None else check_number(name, value, ends=ends)


def _unit(values: FloatArray) -> float:
    """Return a power of two near the typical entry, so that scaling by it is exact."""
    sizes = np.abs(values.ravel()[:: values.size // 4001 + 1])
    largest = max(values.max(initial=0.0), -values.min(initial=0.0))
    typical = np.median(sizes[sizes > 0]) if sizes.any() else largest or 1.0
    if largest > _WIDEST_RANGE * float(typical):
        raise InputError(
            f"matrix has an entry of size {largest:g}, which is too far from the typical "
            f"{typical:g}. If it is a code for a missing value, replace it with NaN."
        )
    return 2.0 ** math.floor(math.log2(typical))


def _from_table(matrix: MatrixLike, settings: Settings) -> Decomposition | None:
    """Try exact recovery on a dense table, without first listing its entries."""
    table = (as_symmetric if settings.symmetric else as_table)(matrix, "matrix")
    known = ~np.isnan(table.values)
    target = np.where(known, table.values, 0.0)
    target /= (unit := _unit(target))
    parts = exactly.recover_quickly(target, known.view(np.int8), settings)
    if parts is None:
        return None
    counts = np.count_nonzero(known, axis=1), np.count_nonzero(known, axis=0)
    return build(parts, settings, unit, True, counts, (table.rows, table.columns))


def _from_entries(
    matrix: Any, weights: Any, fixed: Any, settings: Settings, exact: bool, try_quickly: bool
) -> Decomposition:
    entries = as_entries(matrix, "matrix", symmetric=settings.symmetric)
    entries, weight, held = annotate(entries, weights, fixed, symmetric=settings.symmetric)
    if exact:
        # Pooling them as fixed entries checks that repeats agree.
        entries = pooled(take(entries, np.zeros(0, int)), weight[:0], entries).fixed
        weight, held = np.ones(len(entries)), entries if fixed is None else held
    sample = pooled(entries, weight, held)
    del entries, weight
    known = sample.all_known()[0]
    if not len(known):
        raise InputError("matrix has no known entries: every cell is missing or has no weight.")
    if settings.rank is not None:
        check_integer("rank", settings.rank, 0, min(known.shape))
    checks.check_feasible(sample, settings, exact)

    counts, findings = (
        checks.counts(known, settings.symmetric),
        checks.disconnected(known, settings.symmetric),
    )
    labels, unit = (known.row_labels, known.col_labels), _unit(known.values)
    sample, settings = _in_units(sample, settings, unit, exact)
    parts: Parts | None = None
    if exact and try_quickly and counts[0].sum() >= exactly.DENSE_SHARE * math.prod(known.shape):
        parts = exactly.recover_quickly(*exactly.cell_kinds(sample, settings), settings)
    parts = parts or (exactly.recover if exact else decompose_noisy)(sample, settings)
    result = build(parts, settings, unit, exact, counts, labels, findings)
    if result.info.status is Status.INFEASIBLE:
        cells = known if exact else held
        fitted = result.low_rank_at(cells.rows, cells.cols) + result.sparse[cells.rows, cells.cols]
        raise InfeasibleError(
            "No decomposition meets the constraints and holds every fixed entry. The furthest "
            f"from holding is {cells.cell(int(np.abs(cells.values - fitted).argmax()))}."
        )
    return result


def _in_units(
    sample: Sample, settings: Settings, unit: float, exact: bool
) -> tuple[Sample, Settings]:
    noisy, fixed = (replace(e, values=e.values / unit) for e in (sample.noisy, sample.fixed))
    sized = ["penalty", "low_rank_bound", "sparse_bound"] + ([] if exact else ["sparse_penalty"])
    scaled = {
        name: value / unit for name in sized if (value := getattr(settings, name)) is not None
    }
    scatter = sample.scatter / unit / unit
    return Sample(noisy, sample.weights, scatter, fixed), replace(settings, **scaled)
