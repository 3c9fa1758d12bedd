"""Exact recovery, (4.6) and (4.7), with the trade-off ρ given or searched for."""

import math
from dataclasses import replace

import numpy as np

from factorcorr.core.info import Concern, Finding, Info, RankChoice, Status
from factorcorr.core.samples import Sample
from factorcorr.core.types import FloatArray
from factorcorr.decomposition.parts import Parts, Settings, is_semidefinite, sparse_part
from factorcorr.decomposition.programs import Known, Penalties
from factorcorr.solvers.recovery import ABOVE, FIXED, MISSING, SAMPLED, Recovery

#: Multiples of the usual ρ to try. Theorem 4.3 promises a range of values that work.
_SEARCH = (1, 1.4, 0.7, 2, 0.5, 2.8, 0.35, 4)
#: The known share of cells from which the dense short cut is tried.
DENSE_SHARE = 0.45
#: Up to this many cells, dense solves are cheap enough to search over.
_SMALL = 40_000
_NO_STRUCTURE = Finding(
    Concern.MISFIT,
    "The two parts take about as many numbers as were known, so they reveal no structure. The "
    "data may be noisy (try exact=False), or have too many gaps or outliers for their rank.",
)
_REASON = "This rank, with the outliers, reproduces the known entries."


def recover_quickly(target: FloatArray, kinds: np.ndarray, settings: Settings) -> Parts | None:
    """Return a certified optimum of a mostly known matrix, if a quick guess leads to one."""
    share = np.count_nonzero(kinds) / kinds.size
    if share < DENSE_SHARE or settings.solver != "auto" or settings.bounded:
        return None
    if settings.sparse_penalty == math.inf:
        return None
    recovery = Recovery(target, kinds, settings.mapper, settings.rng)
    guess = recovery.guess(settings.tol, settings.max_iter, settings.monitor)
    if guess is None or settings.rank not in (None, len(guess.svd[1])):
        return None
    left, values, right = guess.svd
    rows, cols = np.divmod(np.flatnonzero(guess.kinds >= ABOVE), kinds.shape[1])
    if settings.symmetric:
        rows, cols = rows[rows <= cols], cols[rows <= cols]
    sizes = target[rows, cols] - np.einsum("ik,ik->i", (left * values)[rows], right[cols])
    sparse = sparse_part(rows, cols, sizes, target.shape, settings.symmetric)
    # An optimum of (4.6) whose parts are semidefinite also solves (4.7).
    if settings.psd and not (
        (np.sum(left * right, axis=0) > 0.99).all() and is_semidefinite(sparse, 10 * settings.tol)
    ):
        return None
    for rho in _candidates(target.shape, share, settings):
        if (gap := recovery.gap(guess, rho, settings.tol)) <= settings.tol:
            info = Info(Status.CONVERGED, guess.passes, max(gap, guess.misfit), math.nan)
            return _described(Parts(left, values, right, sparse, info), rho)
    return None


def cell_kinds(sample: Sample, settings: Settings) -> tuple[FloatArray, np.ndarray]:
    """Return a sample as the dense target and kinds of `recover_quickly`."""
    target, kinds = np.zeros(sample.noisy.shape), np.full(sample.noisy.shape, MISSING, np.int8)
    for entries, kind in (sample.noisy, SAMPLED), (sample.fixed, FIXED):
        cells = entries.rows, entries.cols
        for where in (cells, cells[::-1]) if settings.symmetric else (cells,):
            target[where], kinds[where] = entries.values, kind
    return target, kinds


def recover(sample: Sample, settings: Settings) -> Parts:
    """Solve the convex problem in full. S may be nonzero only in ``sample.fixed``."""
    shape = sample.noisy.shape
    small = shape[0] * shape[1] <= _SMALL
    if small and settings.solver == "auto" and settings.rank is None:
        settings = replace(settings, solver="admm")
    known = Known(replace(sample, weights=np.ones(len(sample.noisy))), settings)
    pilot = known.pilot(outliers=known.fixed is not None and settings.sparse_penalty != math.inf)
    start: FloatArray = np.zeros((pilot.size, 0))
    if settings.solver != "admm":
        fit = pilot.grow(settings.rank)[0]
        start = (fit if settings.rank is None else pilot.fill(fit, settings.rank)).factors

    # Any weight on the nuclear norm gives the same optimum. This one keeps the first round's
    # bias small beside the data, so that the pilot's start is not lost.
    weight = 1e-2 * pilot.width * math.sqrt(pilot.share)
    best: tuple[float, Parts] | None = None
    for rho in _candidates(shape, pilot.share, settings)[: None if small else 1]:
        loss = known.term if known.fixed is None else known.thresholds(weight * rho)
        if loss.low is not None and loss.high is not None and known.fixed is not None:
            loss.low[~known.fixed], loss.high[~known.fixed] = -math.inf, math.inf
        parts = _described(known.solve(Penalties(weight, None, math.inf, loss), start, True), rho)
        outliers = parts.sparse.nnz / (2 if settings.psd else 1)
        # The numbers that describe the answer, as a share of those that were known.
        length = 1 - (pilot.freedom(len(parts.values)) - outliers) / pilot.known
        if best is None or (parts.info.converged and length < min(best[0] - 0.02, 0.8)):
            best = length, parts
        if length < 0.5 or known.fixed is None or not parts.info.converged:
            break
    assert best is not None
    return replace(best[1], findings=(_NO_STRUCTURE,) if best[0] > 0.9 else ())


def _candidates(shape: tuple[int, ...], share: float, settings: Settings) -> list[float]:
    if settings.sparse_penalty is not None:
        return [settings.sparse_penalty]
    # From ρ = 1 on, L takes any single cell more cheaply than S does.
    usual = min(1 / math.sqrt(max(shape) * share), 0.7)
    return [usual * multiple for multiple in _SEARCH if usual * multiple < 1]


def _described(parts: Parts, rho: float) -> Parts:
    outliers = float(np.abs(parts.sparse.data).sum())
    info = replace(
        parts.info,
        objective=float(parts.values.sum()) + (rho * outliers if outliers else 0.0),
        sparse_penalty=rho,
        noise=0.0,
        rank_choice=RankChoice(_REASON, tuple(parts.values.tolist())),
    )
    return replace(parts, info=info)
