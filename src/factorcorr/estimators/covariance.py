"""``FactorCovariance``: `estimate` as a scikit-learn estimator."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import as_table, is_a
from factorcorr.core.labels import labelled
from factorcorr.core.types import Auto, FloatArray, Labelled, MatrixLike, Seed
from factorcorr.panel.estimation import estimate
from factorcorr.panel.rows import is_dask


class FactorCovariance(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """A factor covariance from rows with gaps, and a transformer from rows to factor scores.

    Parameters
    ----------
    rank, residual, method, half_life, min_overlap, tol, max_iter, random_state, n_jobs
        As for `factorcorr.estimate`.
    warm_start : bool
        Whether `fit` starts from the previous fit. Columns of frames are matched by name, so
        variables may enter and leave.

    Attributes
    ----------
    model_ : FactorModel
        The fitted model, with its labels, summary and findings.
    location_ : ndarray of shape (n_features,)
        The means.
    covariance_, precision_ : ndarray of shape (n_features, n_features)
        The covariance and its inverse, built each time that they are read.
    components_ : ndarray of shape (rank_, n_features)
        The loadings, in the units of the data.
    noise_variance_ : ndarray of shape (n_features,)
        The variance that the factors leave.
    rank_ : int
        The number of factors.
    n_iter_ : int
        The iterations taken.

    Examples
    --------
    >>> import factorcorr as fc
    >>> data = fc.simulate.example2(40, 2, n_rows=500, missing=0.3, random_state=0).data
    >>> fc.FactorCovariance().fit_transform(data).shape
    (500, 2)
    """

    def __init__(
        self,
        rank: int | Auto = "auto",
        *,
        residual: Literal["auto", "diagonal", "sparse"] = "auto",
        method: Literal["robust", "likelihood", "pairwise"] = "robust",
        half_life: float | None = None,
        min_overlap: float | None = None,
        warm_start: bool = False,
        tol: float | None = None,
        max_iter: int | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.rank = rank
        self.residual = residual
        self.method = method
        self.half_life = half_life
        self.min_overlap = min_overlap
        self.warm_start = warm_start
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: None = None) -> Self:
        """Fit to an array, a pandas or polars frame, or a Dask array or frame."""
        options = self.get_params()
        start = getattr(self, "model_", None) if options.pop("warm_start") else None
        if is_dask(X):
            header = np.empty((0, X.shape[1]))
            validate_data(
                self, labelled(header, None, getattr(X, "columns", None)), skip_check_array=True
            )
        else:
            X = checked_rows(self, X, reset=True)
        self.model_: FactorModel = estimate(X, start=start, **options)
        scale = np.asarray(self.model_.scale)
        self.location_ = np.array(self.model_.mean)
        self.components_ = self.model_.form.loadings.T * scale
        self.noise_variance_ = np.asarray(self.model_.uniqueness) * scale**2
        self.rank_ = self._n_features_out = self.model_.rank
        self.n_iter_ = self.model_.info.iterations
        return self

    @property
    def covariance_(self) -> FloatArray:
        """The dense covariance."""
        check_is_fitted(self)
        return _writable(self.model_.covariance())

    @property
    def precision_(self) -> FloatArray:
        """The dense inverse of the covariance."""
        check_is_fitted(self)
        return _writable(self.model_.precision())

    def get_precision(self) -> FloatArray:
        """Return the dense inverse of the covariance."""
        return self.precision_

    def transform(self, X: MatrixLike) -> FloatArray:
        """Return each row's expected factors, given its observed cells."""
        rows = self._rows(X)
        return self.model_.scores(rows)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Return the rows that factor scores predict."""
        check_is_fitted(self)
        return check_array(X, ensure_min_features=0) @ self.components_ + self.location_

    def score_samples(self, X: MatrixLike) -> FloatArray:
        """Return the Gaussian log-likelihood of each row's observed cells."""
        rows = self._rows(X)
        return self.model_.log_likelihood(rows)

    def score(self, X: MatrixLike, y: None = None) -> float:
        """Return the mean log-likelihood per row."""
        return float(self.score_samples(X).mean())

    def mahalanobis(self, X: MatrixLike) -> FloatArray:
        """Return the squared Mahalanobis distance of each row's observed cells."""
        rows = self._rows(X)
        return self.model_.mahalanobis(rows)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _rows(self, X: MatrixLike) -> FloatArray:
        check_is_fitted(self)
        return np.asarray(checked_rows(self, X, reset=False))


def checked_rows(estimator: BaseEstimator, X: MatrixLike, *, reset: bool) -> Labelled:
    """Run scikit-learn's checks, but keep the labels of a frame and the mask of a masked array."""
    rows = columns = None
    if is_a(X, "pandas") or is_a(X, "polars") or np.ma.isMaskedArray(X):
        table = as_table(X, "X")
        rows, columns = table.rows, table.columns
        X = labelled(table.values, rows, columns)
    least = 2 if reset else 1
    values = validate_data(
        estimator, X, reset=reset, dtype=float, ensure_all_finite=False, ensure_min_samples=least
    )
    return labelled(values, rows, columns)


def _writable(matrix: Labelled) -> FloatArray:
    return np.require(np.asarray(matrix), requirements="W")
