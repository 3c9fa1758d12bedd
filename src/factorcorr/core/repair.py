"""The result of ``nearest``."""

import os
from dataclasses import dataclass

import numpy as np

from factorcorr.core.arguments import check_integer
from factorcorr.core.display import as_html
from factorcorr.core.entries import Entries
from factorcorr.core.info import Finding, Info
from factorcorr.core.labels import cell, counted, labelled
from factorcorr.core.types import BoolArray, FloatArray, IntArray, Labelled, Labels

_MOST_LISTED = 5


@dataclass(frozen=True)
class Change:
    """One pair of variables whose correlation was moved.

    Attributes
    ----------
    row, col : int
        The positions of the two variables, with ``row < col``.
    before, after : float
        The correlation as given and as repaired.
    """

    row: int
    col: int
    before: float
    after: float


@dataclass(frozen=True, eq=False, repr=False)
class Repair:
    """A valid correlation matrix, and how it differs from the matrix that was given.

    Attributes
    ----------
    info : Info
        How the solver ended. Its objective is the weighted sum of squared changes.
    labels : pandas.Index or None
        The names of the variables.
    findings : tuple of Finding
        What to know before relying on the result.
    before, after : ndarray
        The correlations as given, with NaN for blanks, and as repaired.
    rescaled : ndarray or None
        The repaired covariances, if a covariance matrix was given.
    """

    before: FloatArray
    after: FloatArray
    info: Info
    labels: Labels = None
    findings: tuple[Finding, ...] = ()
    rescaled: FloatArray | None = None

    @property
    def is_covariance(self) -> bool:
        """Whether the matrix given was a covariance matrix."""
        return self.rescaled is not None

    @property
    def distance(self) -> float:
        """The Frobenius norm of the change in the known correlations, without weights."""
        return float(np.linalg.norm(self._moves()))

    def correlation(self) -> Labelled:
        """Return the repaired correlation matrix."""
        return self._labelled(self.after)

    def covariance(self) -> Labelled:
        """Return the repaired matrix with the variances that were given.

        Those of a correlation matrix are one, so this is always in the units of the input.
        """
        return self._labelled(self.after if self.rescaled is None else self.rescaled)

    def original(self) -> Labelled:
        """Return the correlations as they were given, with NaN for blanks."""
        return self._labelled(self.before)

    def changes(self, count: int | None = None) -> tuple[Change, ...]:
        """Return the pairs that moved, the largest move first.

        Parameters
        ----------
        count : int, optional
            The most to return. By default, all.
        """
        sizes = np.abs(self._moves())
        rows, cols = _pairs(sizes > 0)
        order = np.argsort(-sizes[rows, cols], kind="stable")
        if count is not None:
            order = order[: check_integer("count", count)]
        return tuple(
            Change(row, col, float(self.before[row, col]), float(self.after[row, col]))
            for row, col in zip(rows[order].tolist(), cols[order].tolist(), strict=True)
        )

    def filled(self) -> Entries:
        """Return the blanks above the diagonal, with the correlations that they were given."""
        rows, cols = _pairs(np.isnan(self.before))
        size, values = len(self.after), self.after[rows, cols]
        return Entries(
            rows, cols, values, (size, size), row_labels=self.labels, col_labels=self.labels
        )

    def summary(self) -> str:
        """Return a short account of the repair, with the entries that moved most."""
        kind = "covariance" if self.is_covariance else "correlation"
        lines = [f"Nearest valid {kind} matrix of {counted(len(self.after), 'variable')}."]
        if self.is_covariance:
            lines.append("The variances are kept. The figures below are for the correlations.")
        smallest = f"{np.linalg.eigvalsh(self.after)[0]:.3g}"
        changes = self.changes(_MOST_LISTED)
        if changes and not np.isnan(self.before).any():
            smallest += f" (was {np.linalg.eigvalsh(self.before)[0]:.3g})"
        lines.append(f"Smallest eigenvalue: {smallest}.")
        if changes:
            lines.append(f"Distance from the known entries: {self.distance:.6g}. Largest changes:")
            lines += self._listing(changes)
        else:
            lines.append("No known entry was changed.")
        lines.append(self.info.describe())
        return "\n".join(lines + [finding.message for finding in self.findings])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the repair to a file that `factorcorr.load` reads back."""
        from factorcorr.core.storage import save

        save(self, path)

    def _repr_html_(self) -> str:
        return as_html(self, "Repaired correlations", self.after, self.labels, self.labels)

    def __repr__(self) -> str:
        return (
            f"Repair({counted(len(self.after), 'variable')}, distance={self.distance:.6g}, "
            f"converged={self.info.converged})"
        )

    def _listing(self, changes: tuple[Change, ...]) -> list[str]:
        cells = [cell(self.labels, self.labels, change.row, change.col) for change in changes]
        width = max(map(len, cells))
        return [
            f"  {name:<{width}}  {change.before:7.4f} -> {change.after:7.4f}"
            f"  ({change.after - change.before:+.3g})"
            for name, change in zip(cells, changes, strict=True)
        ]

    def _moves(self) -> FloatArray:
        return np.where(np.isnan(self.before), 0.0, self.after - self.before)

    def _labelled(self, matrix: FloatArray) -> Labelled:
        return labelled(matrix.copy(), self.labels, self.labels)


def _pairs(mask: BoolArray) -> tuple[IntArray, ...]:
    return np.nonzero(np.triu(mask, 1))
