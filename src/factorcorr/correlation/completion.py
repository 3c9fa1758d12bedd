"""``complete``: from some noisy correlations to a full factor correlation matrix."""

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
from factorcorr.core.entries import Entries
from factorcorr.core.errors import InfeasibleError, InputError
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.info import Concern, Finding, Info, warn_if_unreliable
from factorcorr.core.labels import counted, names
from factorcorr.core.progress import Monitor
from factorcorr.core.rotation import principal_axes
from factorcorr.core.samples import Sample, annotate, as_entries, pooled, refuse, take
from factorcorr.core.threads import blas_threads, serial_map, worker_pool
from factorcorr.core.types import Auto, FloatArray, IntArray, Labels, MatrixLike, Seed
from factorcorr.correlation import identification
from factorcorr.correlation.fitting import Estimator, fit_loadings
from factorcorr.correlation.holding import check_feasible, held
from factorcorr.correlation.pegs import Pegs
from factorcorr.correlation.programs import Programs
from factorcorr.correlation.sparse_residual import with_sparse_residual

#: Noise can carry a correlation past ±1, but not this far.
_LARGEST = 1.4
#: Residuals above this are too large to be noise in a correlation.
_MISFIT = 0.15


def complete(
    known: MatrixLike | Entries,
    *,
    weights: Any = None,
    fixed: Any = None,
    rank: int | Auto = "auto",
    residual: Literal["diagonal", "sparse"] = "diagonal",
    penalty: float | Auto = "auto",
    corrections: int | Auto = "auto",
    min_uniqueness: float = 1e-6,
    n_samples: float | None = None,
    solver: Literal["auto", "factored", "admm", "spg"] = "auto",
    tol: float = 1e-6,
    max_iter: int = 10_000,
    random_state: Seed = 0,
    n_jobs: int | None = None,
    progress: bool = False,
) -> FactorModel:
    """Fit a factor model to some noisy correlations, and so fill in the rest.

    With the known pairs ``c``, this minimises ``mean((c - L)**2) + penalty * <I - F, L>`` over
    positive semidefinite L with ``diag(L) <= 1 - min_uniqueness``: the thesis's problem (6.3).
    By default the rank, the noise, the penalty and F all come from the data.

    Parameters
    ----------
    known : array-like, DataFrame, sparse array or Entries
        A square matrix, or one triangle of it, with NaN for blanks. Of a sparse array, the
        stored entries are known. `Entries` may repeat a pair. Neither is ever made dense.
    weights : array-like, DataFrame, sparse array or Entries, optional
        How much each pair counts in the mean, such as the observations behind it. For `Entries`
        it may be a vector. A weight of zero makes the pair a blank.
    fixed : boolean mask or Entries, optional
        Pairs that hold exactly in the result: a mask over `known`, or entries with their values.
    rank : int or "auto"
        The number of factors. An integer solves the least-squares problem (6.5).
    residual : {"diagonal", "sparse"}
        Whether a few pairs, such as share classes, may correlate beyond the factors.
    penalty : float or "auto"
        The thesis's ρ_L.
    corrections : int or "auto"
        0 gives the NPLS estimator and k gives ANPLS_k. "auto" builds F from a pilot fit.
    min_uniqueness : float
        The least share of each variance that the factors leave. It bounds the eigenvalues below.
    n_samples : float, optional
        The observations behind a typical correlation. It sharpens the choice of rank.
    solver : {"auto", "factored", "admm", "spg"}
        The certified factored solver (the default), the thesis's ADMM (§6.3.1), or its projected
        gradient method (§6.3.2), which needs a rank.
    tol : float
        The largest optimality error that counts as converged.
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
    FactorModel
        Its ``findings`` name the variables on the boundary and what the data leave undetermined.

    Raises
    ------
    InputError
        If an argument cannot be used.
    InfeasibleError
        If the fixed entries contradict each other.

    Examples
    --------
    >>> import numpy as np, factorcorr as fc
    >>> loadings = np.linspace(0.4, 0.9, 8)
    >>> known = np.outer(loadings, loadings)
    >>> np.fill_diagonal(known, 1)
    >>> known[0, 7] = known[7, 0] = np.nan
    >>> model = fc.complete(known)
    >>> model.rank, round(float(model.correlation()[0, 7]), 4)
    (1, 0.36)
    """
    entries, weight, held_entries = _read(known, weights, fixed)
    n, labels = entries.shape[0], entries.col_labels
    check_choice("residual", residual, ("diagonal", "sparse"))
    check_choice("solver", solver, ("auto", "factored", "admm", "spg"))
    estimator = Estimator(
        rank=None if is_auto(rank) else check_integer("rank", rank, 0, n),
        penalty=None if is_auto(penalty) else check_number("penalty", penalty),
        corrections=None if is_auto(corrections) else check_integer("corrections", corrections),
        sparse=residual == "sparse",
        min_uniqueness=check_number("min_uniqueness", min_uniqueness, 0, 1),
        n_samples=None if n_samples is None else check_number("n_samples", n_samples, 2),
        solver=solver,
    )
    _check_combination(estimator, held_entries)
    stopping, rng = check_stopping(tol, max_iter), generator(random_state)

    sample = whole = pooled(entries, weight, held_entries)
    if pegs := Pegs.among(whole.fixed):
        sample = pooled(*_off_diagonal(pegs.merge(entries), weight, pegs.merge(whole.fixed)))
    members = pegs.group if pegs else np.arange(n)
    del entries, weight
    threads = blas_threads if solver == "admm" else worker_pool
    with threads(n_jobs) as mapper, Monitor("complete", progress) as monitor:
        programs = Programs(sample, *stopping, rng, monitor)
        form, info, findings = _fit(estimator, programs, mapper, members, labels)
    if pegs:
        form, findings = pegs.expand(form), (pegs.finding(labels), *findings)

    info = replace(info, history=tuple(monitor.history))
    warn_if_unreliable(info, findings)
    fixed_pairs = whole.fixed if len(whole.fixed) else None
    return FactorModel(form, info, _source(whole), labels, findings, fixed_pairs)


def _read(known: Any, weights: Any, fixed: Any) -> tuple[Entries, FloatArray, Entries]:
    entries = as_entries(known, "known", symmetric=True)
    # A triangle cut from a matrix may have lost its diagonal to zeros.
    on_diagonal = take(entries, (entries.rows == entries.cols) & (entries.values != 0))
    refuse(
        on_diagonal,
        np.abs(on_diagonal.values - 1) > 0.05,
        "known",
        "a correlation matrix has ones on its diagonal. Divide a covariance by its standard "
        "deviations first",
    )
    refuse(entries, np.abs(entries.values) > _LARGEST, "known", "that is far outside [-1, 1]")
    entries, weight, held_entries = _off_diagonal(
        *annotate(entries, weights, fixed, symmetric=True)
    )
    if (beyond := np.flatnonzero(np.abs(held_entries.values) > 1)).size:
        at = beyond[0]
        raise InfeasibleError(
            f"{held_entries.cell(at)} is fixed at {held_entries.values[at]:g}, outside [-1, 1]."
        )
    if not len(entries) and not len(held_entries) and entries.shape[0] > 1:
        raise InputError("known has no correlations: every pair is blank or has no weight.")
    return entries, weight, held_entries


def _off_diagonal(
    entries: Entries, weight: FloatArray, fixed: Entries
) -> tuple[Entries, FloatArray, Entries]:
    pairs = entries.rows != entries.cols
    return take(entries, pairs), weight[pairs], take(fixed, fixed.rows != fixed.cols)


def _check_combination(estimator: Estimator, fixed: Entries) -> None:
    ranked, solver = estimator.rank is not None, estimator.solver
    conflicts = {
        "An integer rank solves (6.5), which has no penalty or corrections.": (
            ranked and bool(estimator.penalty or estimator.corrections)
        ),
        'solver="spg" needs an integer rank.': solver == "spg" and not ranked,
        'solver="spg" cannot hold fixed entries.': solver == "spg" and len(fixed) > 0,
        'solver="admm" solves the convex problem, so rank must be "auto".': solver == "admm"
        and ranked,
        'solver="admm" needs residual="diagonal".': solver == "admm" and estimator.sparse,
    }
    for message, applies in conflicts.items():
        if applies:
            raise InputError(message)


def _fit(
    estimator: Estimator, programs: Programs, mapper: Any, members: IntArray, labels: Labels
) -> tuple[FactorForm, Info, tuple[Finding, ...]]:
    """Fit the merged variables. `members` gives each original variable's place among them."""
    sample, rng, floor = programs.sample, programs.rng, estimator.min_uniqueness
    check_feasible(sample.fixed, floor, rng)
    loadings, info, term = fit_loadings(estimator, programs, mapper or serial_map)
    loadings = held(loadings, sample.fixed, floor, rng, keep_rank=estimator.rank is not None)

    known = sample.all_known()[0]
    groups = identification.groups_of(known)
    concerns = identification.open_questions(known, term, loadings.shape[1], groups, rng)
    apart = identification.separated(loadings, groups) if estimator.rank is None else None
    loadings = loadings if apart is None else apart
    form = FactorForm.strict(principal_axes(loadings))
    if estimator.sparse:
        form = with_sparse_residual(form, term, sample, info.noise or 0.0)
    if (boundary := np.flatnonzero(form.residual.diagonal() <= floor + 1e-5)).size:
        message = (
            "On the boundary (a Heywood case): {}. The factors take all the variance that they "
            "may, so the true uniqueness is tiny or the model does not fit."
        )
        concerns.append((Concern.BOUNDARY, message, boundary))

    findings = list(identification.disconnected(groups[members], labels, apart is not None))
    for concern, message, merged in concerns:
        variables = np.flatnonzero(np.isin(members, merged)).tolist()
        findings.append(
            Finding(concern, message.format(names(labels, variables)), tuple(variables))
        )
    if info.noise and info.noise > _MISFIT:
        message = (
            f"The model misses the known correlations by {info.noise:.2f} on average. If they "
            "are exact and need not have a factor structure, use nearest."
        )
        findings.append(Finding(Concern.MISFIT, message))
    return form, info, tuple(findings)


def _source(sample: Sample) -> str:
    n, known = sample.noisy.shape[0], len(sample.noisy) + len(sample.fixed)
    fixed = f", {len(sample.fixed):,} of them fixed" if len(sample.fixed) else ""
    pairs = counted(n * (n - 1) // 2, "correlation")
    return f"Fitted to {known:,} of the {pairs} among {counted(n, 'variable')}{fixed}."
