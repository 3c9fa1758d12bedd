"""One convex problem of Chapters 4 and 5, posed to the factored engine or to the dense ADMM."""

import math
from dataclasses import dataclass, replace

import numpy as np
import scipy.sparse

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.memory import check_dense
from factorcorr.core.samples import Sample, keys, take
from factorcorr.core.types import BoolArray, FloatArray
from factorcorr.decomposition.parts import Parts, Settings, is_semidefinite, sparse_part
from factorcorr.solvers.factored import engine
from factorcorr.solvers.factored.building import CONSTRAINT_WEIGHT, layout
from factorcorr.solvers.factored.cells import ListedCells
from factorcorr.solvers.factored.outliers import OutlierPilot
from factorcorr.solvers.factored.pilot import Pilot
from factorcorr.solvers.factored.problem import Correction, Problem
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.splitting import DenseProblem, split

#: The most rows for which a binding ``S ⪰ 0`` is enforced, at two eigendecompositions a step.
LARGEST_BINDING = 2000


@dataclass(frozen=True, eq=False)
class Penalties:
    """The penalties, scaled so that the loss is half a sum of squares.

    `loss` carries the thresholds that `sparse` and G set in the known cells.
    """

    low_rank: float
    correction: Correction | None
    sparse: float
    loss: Term


class Known:
    """The known cells as one term. With `psd` they are a triangle, and otherwise a rectangle."""

    def __init__(self, sample: Sample, settings: Settings) -> None:
        self.settings, self.shape = settings, sample.noisy.shape
        entries, weights = sample.all_known()
        fixed = np.isin(keys(entries), keys(sample.fixed)) if len(sample.fixed) else None
        if settings.psd:
            # A triangle holds half of the matrix, and so half of each diagonal cell.
            weights = np.where(entries.rows == entries.cols, weights / 2, weights)
        elif settings.symmetric:
            entries, origin = _mirrored(entries)
            weights, fixed = weights[origin], None if fixed is None else fixed[origin]
        self.height = None if settings.psd else self.shape[0]
        cells, arrange = layout(entries, square=settings.psd, mapper=settings.mapper)
        self.term = Term(cells, arrange(entries.values), arrange(weights))
        self.fixed: BoolArray | None = None if fixed is None else arrange(1.0 * fixed) > 0

    def pilot(self, *, outliers: bool) -> Pilot:
        """Return a pilot on all the known cells."""
        kind = OutlierPilot if outliers else Pilot
        return kind(self.term, self.height, self.settings.rng, tick=self.settings.monitor.tick)

    def locate(self, which: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the matrix's rows and columns for positions in the term."""
        rows, cols = self.term.cells.locate(which)
        return rows, cols - (self.height or 0)

    def gather(self, matrix: scipy.sparse.csr_array) -> FloatArray:
        """Return a sparse matrix's value in each cell of the term."""
        rows, cols = self.locate(np.arange(self.term.cells.count))
        return matrix[rows, cols] if matrix.nnz else np.zeros(len(rows))

    def thresholds(self, penalty: float, g: FloatArray | float = 0.0) -> Term:
        """Return the loss for a sparse penalty, with the correction G in each cell."""
        if penalty == math.inf:
            return self.term
        weight = self.term.weight
        reach = np.divide(penalty, weight, out=np.zeros_like(weight), where=weight > 0)
        if self.settings.psd:
            reach[np.equal(*self.locate(np.arange(len(reach))))] /= 2
        return replace(self.term, low=-reach * (1 + g), high=reach * (1 - g))

    def solve(self, penalties: Penalties, start: FloatArray, exact: bool = False) -> Parts:
        """Solve from the factors `start`. If `exact`, every known cell is a constraint."""
        settings = self.settings
        if settings.solver == "admm":
            return self._dense(penalties, start, exact)
        parts = self._factored(penalties, start, exact)
        # An optimum without S ⪰ 0 that happens to meet it is an optimum with it.
        if not settings.psd or is_semidefinite(parts.sparse, settings.tol):
            return parts
        if self.shape[0] > LARGEST_BINDING or settings.rank is not None:
            raise InputError(
                "The outliers are not positive semidefinite, as psd=True demands. That is enforced "
                f'only with rank="auto" and up to {LARGEST_BINDING:,} rows. For outliers of any '
                "sign, pass symmetric=True instead."
            )
        return self._dense(penalties, parts.factors(True), exact)

    def _factored(self, penalties: Penalties, start: FloatArray, exact: bool) -> Parts:
        settings, size = self.settings, self.term.cells.size
        loss = replace(penalties.loss, bound=settings.sparse_bound)
        losses, constraints = ((), (loss,)) if exact else ((loss,), ())
        if self.fixed is not None and not exact:
            losses = (replace(loss, weight=np.where(self.fixed, 0.0, loss.weight)),)
            constraints = (_stiffened(loss, np.flatnonzero(self.fixed)),)
        problem = Problem(
            size,
            self.height,
            losses,
            constraints,
            penalties.low_rank,
            penalties.correction,
            settings.low_rank_bound,
        )
        solution = engine.solve(
            problem,
            start,
            tol=settings.tol,
            max_iter=settings.max_iter,
            rng=settings.rng,
            keep_rank=settings.rank is not None,
            callback=settings.monitor,
        )
        factors = solution.factors
        pieces = [(term, term.sparse(factors)) for term in losses]
        for term, sparse in zip(constraints, solution.constrained_sparse, strict=True):
            # Where S is in use, it takes up the last of the constraint's violation.
            rest = term.residual(factors).clip(-term.bound, term.bound)
            pieces.append((term, np.where(np.abs(sparse) > 10 * settings.tol, rest, 0.0)))
        sparse = scipy.sparse.csr_array(self.shape)
        for term, values in pieces:
            used = np.flatnonzero(values)
            rows, cols = term.cells.locate(used)
            cols = cols - (self.height or 0)
            sparse += sparse_part(rows, cols, values[used], self.shape, settings.psd)
        objective = solution.info.objective * (2 if settings.psd else 1)
        info = replace(solution.info, objective=objective)
        return Parts.from_factors(factors, self.height, sparse, info)

    def _dense(self, penalties: Penalties, start: FloatArray, exact: bool) -> Parts:
        settings, loss = self.settings, penalties.loss
        check_dense((120, *self.shape), "The ADMM's workspace")
        used = np.flatnonzero(loss.weight)
        rows, cols = self.locate(used)
        weight = loss.weight[used] * np.where(settings.psd & (rows == cols), 2, 1)

        def spread(values: FloatArray | float, elsewhere: float = 0.0) -> FloatArray:
            matrix = np.full(self.shape, elsewhere)
            matrix[rows, cols] = values
            if settings.psd:
                matrix[cols, rows] = values
            return matrix

        def product(left: FloatArray, right: FloatArray) -> FloatArray:
            return left[: self.shape[0]] @ right[-self.shape[1] :].T

        unknown = math.inf if exact else penalties.sparse
        low, high = (
            spread(sign * math.inf if end is None else end[used] * weight, sign * unknown)
            for sign, end in ((-1, loss.low), (1, loss.high))
        )
        weight[exact or (self.fixed is not None and self.fixed[used])] = math.inf
        f = penalties.correction
        problem = DenseProblem(
            spread(loss.target[used]),
            spread(weight),
            penalties.low_rank,
            product(f.basis * f.weights, f.basis) if f else 0.0,
            low,
            high,
            settings.psd,
            settings.low_rank_bound,
            settings.sparse_bound,
        )
        svd, sparse, info = split(
            problem, product(start, start), settings.tol, settings.max_iter, settings.monitor
        )
        kept = svd[1] > settings.tol * svd[1].max(initial=0.0)
        left, values, right = (part[..., kept] for part in svd)
        sparse[np.abs(sparse) <= 10 * settings.tol] = 0
        return Parts(left, values, right, scipy.sparse.csr_array(sparse), info)


def _mirrored(entries: Entries) -> tuple[Entries, np.ndarray]:
    """Return both triangles in row order, and the entry that each cell comes from."""
    off = np.flatnonzero(entries.rows != entries.cols)
    origin = np.concatenate([np.arange(len(entries)), off])
    rows, cols = (
        np.append(entries.rows, entries.cols[off]),
        np.append(entries.cols, entries.rows[off]),
    )
    both = replace(entries, rows=rows, cols=cols, values=entries.values[origin])
    order = np.argsort(keys(both))
    return take(both, order), origin[order]


def _stiffened(loss: Term, which: np.ndarray) -> Term:
    """Return some cells of a loss as a constraint, with the same penalty on the sparse part."""
    cells = ListedCells(loss.cells.size, *loss.cells.locate(which))
    low, high = (
        None if end is None else end[which] / CONSTRAINT_WEIGHT for end in (loss.low, loss.high)
    )
    weight = loss.weight[which] * CONSTRAINT_WEIGHT
    return Term(cells, loss.target[which], weight, low, high, loss.bound)
