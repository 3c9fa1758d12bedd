"""The result of ``complete`` and ``estimate``."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from factorcorr.core import rotation
from factorcorr.core.arguments import check_choice, check_integer, generator
from factorcorr.core.entries import Entries, as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.factor_form import FactorForm, strips
from factorcorr.core.info import Concern, Finding, Info
from factorcorr.core.inputs import is_a
from factorcorr.core.labels import counted, labelled, match
from factorcorr.core.types import FloatArray, Labelled, Labels, MatrixLike, Seed


@dataclass(frozen=True, eq=False, repr=False)
class FactorModel:
    """A correlation matrix as common factors plus a residual, with each variable's mean and scale.

    The correlation is ``loadings @ loadings.T + residual``, and the covariance is that times
    ``outer(scale, scale)``. Only `correlation`, `covariance` and `precision` build an n × n
    array. Labelled input gives pandas output.

    Attributes
    ----------
    info : Info
        How the solver ended, and why it chose this rank.
    findings : tuple of Finding
        What to know before relying on the model.
    labels : pandas.Index or None
        The names of the variables.
    """

    form: FactorForm
    info: Info
    source: str
    labels: Labels = None
    findings: tuple[Finding, ...] = ()
    fixed: Entries | None = None
    location: FloatArray | None = None
    spread: FloatArray | None = None
    #: After an oblique rotation, the turn from `form`'s uncorrelated factors to those shown.
    oblique: FloatArray | None = None

    def __repr__(self) -> str:
        variables = counted(len(self.form), "variable")
        return f"<FactorModel: {variables}, rank {self.rank}, {self.info.status.value}>"

    @property
    def rank(self) -> int:
        """The number of common factors."""
        return self.form.loadings.shape[1]

    @property
    def loadings(self) -> Labelled:
        """The weight of each factor in each standardised variable, n × rank."""
        return labelled(self.form.loadings @ self._turn, self.labels, self._factor_names)

    @property
    def factor_correlation(self) -> Labelled:
        """The correlations among the factors: the identity, except after a promax rotation."""
        back = np.linalg.inv(self._turn)
        return labelled(back @ back.T, self._factor_names, self._factor_names)

    @property
    def uniqueness(self) -> Labelled:
        """The share of each variable's variance that the factors leave unexplained."""
        return labelled(self.form.residual.diagonal(), self.labels)

    @property
    def residual(self) -> Any:
        """The correlation that the factors leave, as a SciPy sparse array with its diagonal."""
        return self.form.residual.copy()

    @property
    def mean(self) -> Labelled:
        """Each variable's mean; zero for a model of correlations alone."""
        return labelled(self._location.copy(), self.labels)

    @property
    def scale(self) -> Labelled:
        """Each variable's standard deviation; one for a model of correlations alone."""
        return labelled(self._spread.copy(), self.labels)

    @property
    def heywood(self) -> list[Any]:
        """The variables whose uniqueness is on its lower bound."""
        return self._concerned(Concern.BOUNDARY)

    @property
    def undetermined(self) -> list[Any]:
        """The variables with a correlation that the data do not determine."""
        return self._concerned(Concern.UNDETERMINED, Concern.DISCONNECTED)

    def correlation(self) -> Labelled:
        """Return the dense correlation matrix: exactly symmetric, with an exact unit diagonal."""
        return labelled(self._dense(), self.labels, self.labels)

    def covariance(self) -> Labelled:
        """Return the dense covariance matrix."""
        return self._rescaled(self._dense(), self._spread)

    def precision(self) -> Labelled:
        """Return the dense inverse of the covariance.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the covariance is singular. The message says why.
        """
        with self._explaining_singularity():
            return self._rescaled(self.form.inverse(), 1 / self._spread)

    def solve(self, b: MatrixLike) -> Labelled:
        """Return x such that ``covariance() @ x == b``, in factor form.

        Parameters
        ----------
        b : array-like of shape (n,) or (n, m)
            A pandas index is matched to the variables by name.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the covariance is singular. The message says why.
        """
        right, index = as_floats(b, "b"), self.labels
        if is_a(b, "pandas") or is_a(b, "pandas", "Series"):
            index = b.index if index is None else index
            right = right[match(b.index, index, "b", "the model")]
        if right.ndim not in (1, 2) or len(right) != len(self.form):
            raise InputError(
                f"b must have a row for each of the {len(self.form):,} variables, "
                f"but has shape {right.shape}."
            )
        if not np.isfinite(right).all():
            raise InputError("b must have no missing or infinite values.")
        spread = self._spread[:, None]
        with self._explaining_singularity():
            solution = self.form.solve(right.reshape(len(right), -1) / spread) / spread
        columns = b.columns if is_a(b, "pandas") else None
        return labelled(solution.reshape(right.shape), index, columns)

    def logdet(self) -> float:
        """Return the logarithm of the covariance's determinant, in factor form.

        Raises
        ------
        numpy.linalg.LinAlgError
            If the covariance is singular. The message says why.
        """
        with self._explaining_singularity():
            return self.form.logdet() + 2 * float(np.log(self._spread).sum())

    def sample(self, size: int, random_state: Seed = 0) -> Labelled:
        """Draw Gaussian rows with the model's mean and covariance, in factor form.

        Parameters
        ----------
        size : int
            The number of rows.
        random_state : int, Generator or None
            The same seed gives the same rows. Pass a generator or None for fresh ones.
        """
        rows = self.form.sample(check_integer("size", size), generator(random_state))
        rows *= self._spread
        rows += self._location
        return labelled(rows, None, self.labels)

    def rotated(self, method: Literal["varimax", "promax"] = "varimax") -> "FactorModel":
        """Return the same model, with its factors turned so that the loadings are easy to read.

        Parameters
        ----------
        method : {"varimax", "promax"}
            Varimax keeps the factors uncorrelated. Promax lets them correlate: `loadings` is
            then the pattern matrix, and the common part is
            ``loadings @ factor_correlation @ loadings.T``.
        """
        check_choice("method", method, ("varimax", "promax"))
        loadings = self.form.loadings @ rotation.varimax(self.form.loadings)
        turn = rotation.promax(loadings) if method == "promax" else None
        return replace(self, form=FactorForm(loadings, self.form.residual), oblique=turn)

    def summary(self) -> str:
        """Say in plain words what was fitted, how well, and what to watch for."""
        lines = [self.source, self._describe_rank()]
        if self.info.rank_choice is not None:
            lines.append(self.info.rank_choice.reason)
        if links := self.form.links:
            lines.append(f"The residual links {counted(links, 'pair')} beyond the factors.")
        if self.info.noise is not None:
            lines.append(f"The noise in one correlation is about {self.info.noise:.2g}.")
        lines.append(self.info.describe())
        return "\n".join(lines + [found.message for found in self.findings])

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that `factorcorr.load` reads back."""
        from factorcorr.core.storage import save

        save(self, path)

    @property
    def _location(self) -> FloatArray:
        return np.zeros(len(self.form)) if self.location is None else self.location

    @property
    def _spread(self) -> FloatArray:
        return np.ones(len(self.form)) if self.spread is None else self.spread

    @property
    def _turn(self) -> FloatArray:
        return np.eye(self.rank) if self.oblique is None else self.oblique

    @property
    def _factor_names(self) -> Labels:
        return None if self.labels is None else [f"F{at + 1}" for at in range(self.rank)]

    def _dense(self) -> FloatArray:
        matrix = self.form.dense()
        if self.fixed is not None:
            rows, cols = self.fixed.rows, self.fixed.cols
            matrix[rows, cols] = matrix[cols, rows] = self.fixed.values
        return matrix

    def _rescaled(self, matrix: FloatArray, scale: FloatArray) -> Labelled:
        for strip in strips(len(matrix)):
            matrix[strip] *= np.outer(scale[strip], scale)
        return labelled(matrix, self.labels, self.labels)

    def _concerned(self, *concerns: Concern) -> list[Any]:
        found = (finding for finding in self.findings if finding.concern in concerns)
        positions = sorted({int(at) for finding in found for at in finding.variables})
        return positions if self.labels is None else self.labels[positions].tolist()

    def _describe_rank(self) -> str:
        if self.rank == 0:
            return "Rank 0: there is no common factor."
        share = np.sum(self.form.loadings**2) / len(self.form)
        subject = "the factor explains" if self.rank == 1 else "the factors explain"
        return f"Rank {self.rank}: {subject} {share:.0%} of the variance."

    @contextmanager
    def _explaining_singularity(self) -> Iterator[None]:
        try:
            yield
        except np.linalg.LinAlgError as error:
            reasons = [each.message for each in self.findings if each.concern is Concern.SINGULAR]
            why = " ".join(reasons) or error
            raise np.linalg.LinAlgError(f"A singular matrix has no inverse. {why}") from None
