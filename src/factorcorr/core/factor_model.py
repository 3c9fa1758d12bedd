"""The result of ``complete`` and ``estimate``."""

from dataclasses import dataclass

from factorcorr.core.entries import Entries
from factorcorr.core.factor_form import FactorForm
from factorcorr.core.info import Finding, Info
from factorcorr.core.labels import labelled
from factorcorr.core.types import FloatArray, Labelled, Labels


@dataclass(frozen=True, eq=False)
class FactorModel:
    """A correlation matrix as common factors plus a residual."""

    form: FactorForm
    info: Info
    source: str
    labels: Labels = None
    findings: tuple[Finding, ...] = ()
    fixed: Entries | None = None
    location: FloatArray | None = None
    spread: FloatArray | None = None

    @property
    def rank(self) -> int:
        """The number of common factors."""
        return self.form.loadings.shape[1]

    def correlation(self) -> Labelled:
        """Return the dense correlation matrix."""
        matrix = self.form.dense()
        if self.fixed is not None:
            rows, cols = self.fixed.rows, self.fixed.cols
            matrix[rows, cols] = matrix[cols, rows] = self.fixed.values
        return labelled(matrix, self.labels, self.labels)
