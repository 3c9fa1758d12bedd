"""From a sample of correlations to loadings: the choice of estimator, and its solves."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from factorcorr.core.correction import correction
from factorcorr.core.info import Info, RankChoice
from factorcorr.core.threads import Mapper
from factorcorr.core.types import FloatArray
from factorcorr.correlation.programs import Programs
from factorcorr.correlation.rank import choose_rank
from factorcorr.solvers.factored.building import CONSTRAINT_WEIGHT, pair_term
from factorcorr.solvers.factored.outliers import OutlierFit, OutlierPilot
from factorcorr.solvers.factored.pilot import Pilot
from factorcorr.solvers.factored.problem import Correction, Problem, strengths
from factorcorr.solvers.factored.terms import Term


@dataclass(frozen=True)
class Estimator:
    """The checked arguments of `complete` that pick the estimator. None stands for "auto"."""

    rank: int | None
    penalty: float | None
    corrections: int | None
    sparse: bool
    min_uniqueness: float
    n_samples: float | None
    solver: str


class Fitted(NamedTuple):
    """Loadings, how they were reached, and the loss on all known cells."""

    loadings: FloatArray
    info: Info
    known: Term


def fit_loadings(estimator: Estimator, programs: Programs, mapper: Mapper) -> Fitted:
    """Fit the common part of the correlations in ``programs.sample``."""
    sample, bound = programs.sample, 1 - estimator.min_uniqueness
    n, count = sample.noisy.shape[0], max(len(sample.noisy), 1)
    # The fixed pairs inform the pilot, and cost nothing in the loss once they hold.
    known = pair_term(*sample.all_known(), mapper)
    fixed = pair_term(sample.fixed, CONSTRAINT_WEIGHT)
    problem = Problem(n, None, (known,), (fixed,) if len(sample.fixed) else (), bound=bound)
    kind = OutlierPilot if estimator.sparse else Pilot
    pilot = kind(known, None, programs.rng, bound, programs.monitor.tick)

    if estimator.rank is not None:
        loadings, info = _at_rank(estimator.rank, estimator, problem, pilot, programs)
    else:
        loadings, info = _penalised(estimator, problem, pilot, programs, count)
    final = pilot.assess(loadings)
    info = replace(
        info,
        iterations=info.iterations + pilot.steps,
        objective=(2 * info.objective + sample.scatter) / count,
        noise=final.noise if final.noise > pilot.floor else 0.0,
        sparse_penalty=final.threshold / count if isinstance(final, OutlierFit) else None,
    )
    return Fitted(loadings, info, final.loss)


def _at_rank(
    rank: int, estimator: Estimator, problem: Problem, pilot: Pilot, programs: Programs
) -> tuple[FloatArray, Info]:
    fit = pilot.fill(pilot.grow(rank)[0], rank)
    problem = replace(problem, losses=(fit.loss,))
    # Columns that the data do not ask for may still be needed by fixed entries.
    spare = 1e-3 * programs.rng.standard_normal((problem.size, rank - fit.rank))
    start = np.hstack([fit.factors, spare]) if problem.constraints else fit.factors
    if estimator.solver == "spg":
        loadings, info = programs.spg(problem, start)
    else:
        loadings, info = programs.factored(problem, start, keep_rank=True)
    loadings = np.pad(loadings, [(0, 0), (0, rank - loadings.shape[1])])
    choice = RankChoice("This rank was requested.", tuple(strengths(loadings, None).tolist()))
    return loadings, replace(info, penalty=0.0, rank_choice=choice)


def _penalised(
    estimator: Estimator, problem: Problem, pilot: Pilot, programs: Programs, count: int
) -> tuple[FloatArray, Info]:
    solve = programs.admm if estimator.solver == "admm" else programs.factored
    start: FloatArray = np.zeros((problem.size, 0))
    choice = None
    penalty = None if estimator.penalty is None else estimator.penalty * count
    if penalty is None or estimator.corrections is None or estimator.sparse:
        fit, choice = choose_rank(pilot, estimator.n_samples, compare_fits=not estimator.sparse)
        penalty = pilot.penalty(fit) if penalty is None else penalty
        start, problem = fit.factors, replace(problem, losses=(fit.loss,))
    first = pilot.correction(start, penalty) if estimator.corrections is None else None
    problem = replace(problem, penalty=penalty, correction=first)

    loadings, info = solve(problem, start)
    for _ in range(estimator.corrections or 0):
        corrected = Correction.along(loadings, correction(strengths(loadings, None)), None)
        done = info.iterations
        loadings, info = solve(replace(problem, correction=corrected), loadings)
        info = replace(info, iterations=info.iterations + done)

    if choice is None or loadings.shape[1] != start.shape[1]:
        reason = (
            "The penalty and the fixed entries leave"
            if problem.constraints
            else "The penalty leaves"
        )
        spectrum = tuple(strengths(loadings, None).tolist())
        choice = RankChoice(f"{reason} this rank.", spectrum)
    return loadings, replace(info, penalty=penalty / count, rank_choice=choice)
