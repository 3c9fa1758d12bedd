"""What to know about an estimate: rows used, pairs never seen, and cells discounted."""

from dataclasses import replace

import numpy as np

from factorcorr.core.coverage import Coverage, Meetings
from factorcorr.core.entries import Entries
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.info import Concern, Finding
from factorcorr.core.labels import cell, counted, name, names
from factorcorr.core.types import IntArray, Labels
from factorcorr.panel.table import Panel

#: A uniqueness below this cannot be told from zero at the default tolerances.
_BOUNDARY = 1e-4


def with_coverage(model: FactorModel, panel: Panel, discounted: IntArray, how: str) -> FactorModel:
    """Add the labels and what was seen of the table. `how` names the method in the summary."""
    used, labels = panel.moments.count.astype(int), panel.labels
    # Two variables that each fill more than half the rows must meet.
    unseen = 0 * used if 2 * used.min() > panel.count else panel.meetings.unseen_counts()
    pairs = int(unseen.sum()) // 2
    coverage = Coverage(panel.count, used, discounted, pairs, panel.meetings, panel.dropped)
    found = (*_of_coverage(coverage, labels, unseen), *model.findings)
    source = _describe(coverage, labels, how)
    return replace(model, labels=labels, source=source, findings=found, coverage=coverage)


def with_concerns(model: FactorModel, rng: np.random.Generator) -> FactorModel:
    """Add what the data leave undetermined, and the variables on the boundary."""
    found = list(model.findings)
    if model.coverage is not None:
        found += _of_identification(model.coverage, model.rank, model.labels, rng)
    return replace(model, findings=(*found, *_of_boundary(model.form, model.labels)))


def _describe(coverage: Coverage, labels: Labels, how: str) -> str:
    """Say what was fitted, and from how many rows."""
    used = coverage.rows_used
    table = f"{counted(coverage.rows, 'row')} of {counted(len(used), 'variable')}"
    missing = 1 - used.sum() / (coverage.rows * len(used))
    if not missing:
        return f"Fitted {how} to {table}, with no gaps."
    return (
        f"Fitted {how} to {table}, with {100 * missing:.3g}% of cells missing.\n"
        f"Rows used per variable: from {used.min():,} for {name(labels, int(used.argmin()))} "
        f"to {used.max():,}, with a median of {np.median(used):,.0f}."
    )


def _of_coverage(coverage: Coverage, labels: Labels, unseen: IntArray) -> list[Finding]:
    """Report dropped columns, discounted cells, and pairs that only the model connects."""
    found = []
    if count := len(coverage.dropped):
        listed = names(coverage.dropped, range(count))
        message = f"Dropped {counted(count, 'column')} with no variance to estimate: {listed}."
        found.append(Finding(Concern.DROPPED, message))
    if count := int(coverage.discounted.sum()):
        order = np.argsort(-coverage.discounted, kind="stable")
        hit = order[: np.count_nonzero(coverage.discounted)].tolist()
        message = (
            f"Discounted {counted(count, 'wild cell')} of {coverage.rows_used.sum():,}, "
            f"in {names(labels, hit)}."
        )
        found.append(Finding(Concern.DISCOUNTED, message, tuple(hit)))
    if coverage.unseen_pairs:
        apart, bits = np.flatnonzero(unseen), coverage.meetings.bits
        stranger = int((bits & bits[apart[0]]).any(axis=1).argmin())
        message = (
            f"Never seen together: {counted(coverage.unseen_pairs, 'pair')}, such as "
            f"{cell(labels, labels, apart[0], stranger)}. Such correlations are implied by the "
            "model, not measured."
        )
        found.append(Finding(Concern.IMPLIED, message, tuple(apart.tolist())))
    return found


def _of_boundary(form: FactorForm, labels: Labels) -> list[Finding]:
    """Report the variables that the factors explain completely."""
    boundary = np.flatnonzero(form.residual.diagonal() < _BOUNDARY).tolist()
    message = (
        f"On the boundary (a Heywood case): {names(labels, boundary)}. The factors take all the "
        "variance that they may, so the true uniqueness is tiny or the model does not fit."
    )
    return [Finding(Concern.BOUNDARY, message, tuple(boundary))] if boundary else []


def _of_identification(
    coverage: Coverage, rank: int, labels: Labels, rng: np.random.Generator
) -> list[Finding]:
    """Report the unseen pairs that the seen ones do not determine at this rank."""
    if not coverage.unseen_pairs or _chained(coverage.meetings, rank):
        return []
    from factorcorr.correlation import identification
    from factorcorr.solvers.factored.cells import ListedCells
    from factorcorr.solvers.factored.terms import Term

    size = len(coverage.rows_used)
    rows, cols = coverage.meetings.pairs(seen=True).T
    known = Entries(rows, cols, np.ones(len(rows)), (size, size), col_labels=labels)
    term = Term(ListedCells(size, known.rows, known.cols), known.values, known.values)
    groups, rank = identification.groups_of(known), rank if len(known) else 0
    found = list(identification.disconnected(groups, labels, zeroed=False))
    for concern, message, loose in identification.open_questions(known, term, rank, groups, rng):
        found.append(Finding(concern, message.format(names(labels, loose)), tuple(loose.tolist())))
    return found


def _chained(meetings: Meetings, rank: int) -> bool:
    """Tell whether the patterns join up firmly enough to settle every pair: a quick proof.

    More than ``2 * rank`` variables seen together fix their loadings. So does any pattern that
    shares more than `rank` variables with those already fixed.
    """
    patterns = np.unpackbits(meetings.bits, axis=1).view(bool)
    sizes = patterns.sum(axis=0)
    fixed = patterns[:, sizes.argmax()]
    if sizes.max() <= 2 * rank:
        return False
    while not fixed.all():
        reached = fixed | patterns[:, patterns[fixed].sum(axis=0) > rank].any(axis=1)
        if np.array_equal(reached, fixed):
            return False
        fixed = reached
    return True
