"""Variables whose correlation is fixed at ±1, which are one variable under several names."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from scipy.sparse.csgraph import connected_components

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InfeasibleError
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.info import Concern, Finding
from factorcorr.core.labels import names
from factorcorr.core.samples import take, upper
from factorcorr.core.types import FloatArray, IntArray, Labels


@dataclass(frozen=True, eq=False)
class Pegs:
    """Each variable is its `sign` times the merged variable number `group`."""

    group: IntArray
    sign: FloatArray

    @classmethod
    def among(cls, fixed: Entries) -> "Pegs | None":
        """Find the pegged variables, if there are any, and check the other fixed entries."""
        pegged, n = take(fixed, np.abs(fixed.values) == 1), fixed.shape[0]
        if not len(pegged):
            return None
        # Link each variable, and its negative n places on, to whatever it equals.
        equal = pegged.cols + n * (pegged.values < 0)
        ends = np.append(pegged.rows, pegged.rows + n), np.append(equal, (equal + n) % (2 * n))
        links = scipy.sparse.coo_array((np.ones(len(ends[0])), ends), (2 * n, 2 * n))
        plus, minus = connected_components(links, directed=False)[1].reshape(2, n)
        group = np.unique(np.minimum(plus, minus), return_inverse=True)[1]
        pegs = cls(group, np.sign(minus - plus).astype(float))
        pegs._check(fixed)
        return pegs

    def merge(self, entries: Entries) -> Entries:
        """Return the same entries between merged variables."""
        rows, cols, count = entries.rows, entries.cols, int(self.group.max()) + 1
        values = entries.values * self.sign[rows] * self.sign[cols]
        merged = Entries(self.group[rows], self.group[cols], values, (count, count))
        labels = self._merged_labels(entries.col_labels)
        return upper(replace(merged, row_labels=labels, col_labels=labels))

    def expand(self, form: FactorForm) -> FactorForm:
        """Return the model of all the variables. Pegged ones share their residual."""
        copies: Any = scipy.sparse.csr_array((self.sign, (np.arange(len(self.group)), self.group)))
        return FactorForm(copies @ form.loadings, (copies @ form.residual @ copies.T).tocsr())

    def finding(self, labels: Labels) -> Finding:
        """Say why the matrix is singular."""
        pegged = np.flatnonzero(np.bincount(self.group)[self.group] > 1)
        message = (
            f"The matrix is singular, because correlations among {names(labels, pegged)} are "
            "fixed at ±1: each of these variables is an exact copy of another, up to sign."
        )
        return Finding(Concern.SINGULAR, message, tuple(pegged.tolist()))

    def _merged_labels(self, labels: Labels) -> Labels:
        first = np.unique(self.group, return_index=True)[1]
        return first if labels is None else labels[first]

    def _check(self, fixed: Entries) -> None:
        merged = self.merge(fixed)
        cell = np.unique(np.c_[merged.rows, merged.cols], axis=0, return_inverse=True)[1].ravel()
        agreed = np.empty(cell.max() + 1)
        agreed[cell] = np.where(merged.rows == merged.cols, 1.0, merged.values)
        if (wrong := np.abs(merged.values - agreed[cell]) > 1e-12).any():
            at = wrong.argmax()
            involved = np.flatnonzero(np.isin(self.group, [merged.rows[at], merged.cols[at]]))
            raise InfeasibleError(
                f"The fixed correlations among {names(fixed.col_labels, involved)} contradict "
                "each other: variables pegged at ±1 must have the same correlations, up to sign."
            )
