"""The result of ``complete`` and ``estimate``."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from factorcorr.core import rotation
from factorcorr.core.arguments import check_choice, check_integer, generator
from factorcorr.core.conditional import Conditional, condition
from factorcorr.core.coverage import Calm, Coverage
from factorcorr.core.display import as_html
from factorcorr.core.entries import Entries, as_floats
from factorcorr.core.errors import InputError
from factorcorr.core.factor_form import FactorForm, strips
from factorcorr.core.info import Concern, Finding, Info
from factorcorr.core.inputs import Table, as_table, is_a
from factorcorr.core.labels import counted, labelled, match, names
from factorcorr.core.memory import check_dense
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
    coverage : Coverage or None
        What `estimate` saw of its table.
    """

    form: FactorForm
    info: Info
    source: str
    labels: Labels = None
    findings: tuple[Finding, ...] = ()
    fixed: Entries | None = None
    location: FloatArray | None = None
    spread: FloatArray | None = None
    coverage: Coverage | None = None
    #: Where a robust refit resumes.
    calm: Calm | None = None
    #: After an oblique rotation, the turn from `form`'s uncorrelated factors to those shown.
    oblique: FloatArray | None = None

    def __repr__(self) -> str:
        variables = counted(len(self.form), "variable")
        return f"<FactorModel: {variables}, rank {self.rank}, {self.info.status.value}>"

    def _repr_html_(self) -> str:
        return as_html(self, "Loadings", np.asarray(self.loadings), self.labels, self._factor_names)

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

    @property
    def rows_used(self) -> Labelled:
        """The observed cells of each variable; None unless the model comes from `estimate`."""
        return self.coverage and labelled(self.coverage.rows_used.copy(), self.labels)

    @property
    def discounted(self) -> Labelled:
        """The wild cells of each variable; None unless the model comes from `estimate`."""
        return self.coverage and labelled(self.coverage.discounted.copy(), self.labels)

    @property
    def dropped(self) -> list[Any]:
        """The columns that `estimate` left out because they were empty or constant."""
        return [] if self.coverage is None else self.coverage.dropped.tolist()

    def never_together(self) -> Labelled:
        """List the pairs that no row held together, whose correlations the model only implies.

        Returns
        -------
        ndarray or DataFrame
            Two columns of positions or of labels, with each pair once.
        """
        if self.coverage is None:
            raise InputError("Only a model from estimate knows which pairs were seen together.")
        check_dense((self.coverage.unseen_pairs, 2), "The list of pairs")
        pairs = np.empty((0, 2), int)
        if self.coverage.unseen_pairs:
            pairs = self.coverage.meetings.pairs(seen=False)
        if self.labels is None:
            return pairs
        return labelled(self.labels.to_numpy()[pairs], None, ["first", "second"])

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

    def scores(self, data: MatrixLike) -> Labelled:
        """Return the expected factors of each row, given its observed cells.

        Parameters
        ----------
        data : array-like or DataFrame
            Rows with NaN for gaps. Labelled columns are matched by name, and a variable that
            has no column counts as missing. The same holds for the other methods on rows.
        """
        table, given = self._given(data)
        scores = np.linalg.solve(self._turn, given.scores.T).T
        return labelled(scores, table.rows, None if table.rows is None else self._factor_names)

    def impute(self, data: MatrixLike) -> Labelled:
        """Return `data` with each gap filled by its mean given the rest of its row."""
        table, given = self._given(data)
        means = self._location + self._spread * given.filled
        filled = np.where(np.isnan(table.values), means, table.values)
        return labelled(filled, table.rows, table.columns)

    def standard_errors(self, data: MatrixLike) -> Labelled:
        """Return the standard error of each cell that `impute` fills, and zero for the others."""
        table, given = self._given(data)
        return labelled(self._spread * np.sqrt(given.variance), table.rows, table.columns)

    def mahalanobis(self, data: MatrixLike) -> Labelled:
        """Return the squared Mahalanobis distance of each row's observed cells."""
        table, given = self._given(data)
        return labelled(given.distance, table.rows)

    def log_likelihood(self, data: MatrixLike) -> Labelled:
        """Return the Gaussian log-likelihood of each row's observed cells."""
        table, given = self._given(data)
        of_units = ~np.isnan(table.values) @ (np.log(2 * np.pi) + 2 * np.log(self._spread))
        return labelled(-(given.distance + given.logdet + of_units) / 2, table.rows)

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

    def _given(self, data: MatrixLike) -> tuple[Table, Conditional]:
        table = self._lined_up(as_table(data, "data"))
        with self._explaining_singularity():
            return table, condition(self.form, (table.values - self._location) / self._spread)

    def _lined_up(self, table: Table) -> Table:
        """Put a table's columns in the model's order, without those that were dropped."""
        values, columns, size = table.values, table.columns, len(self.form)
        if columns is not None and self.labels is not None:
            if (unknown := ~columns.isin(self.labels) & ~columns.isin(self.dropped)).any():
                listed = names(columns, np.flatnonzero(unknown))
                raise InputError(f"data has columns that the model does not: {listed}.")
            order = columns.get_indexer(self.labels)
            return Table(np.where(order < 0, np.nan, values[:, order]), table.rows, self.labels)
        if self.labels is None and values.shape[1] == size + len(self.dropped) > size:
            values = np.delete(values, self.dropped, axis=1)
            columns = None if columns is None else columns.delete(self.dropped)
        if values.shape[1] != size:
            raise InputError(
                f"data has {counted(values.shape[1], 'column')}, but the model has "
                f"{counted(size, 'variable')}."
            )
        return Table(values, table.rows, columns)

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
