"""Robust principal component analysis for scikit-learn."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted

from factorcorr.core.inputs import as_table
from factorcorr.core.types import Auto, FloatArray, MatrixLike, Seed
from factorcorr.decomposition.projection import robust_scores
from factorcorr.decomposition.verb import decompose
from factorcorr.estimators.covariance import checked_rows


class RobustPCA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Principal components of data with gaps and gross errors, by `decompose`.

    The data are not centred: a mean is one more component. NaN marks a missing cell.

    Parameters
    ----------
    n_components : int or "auto"
        The rank. "auto" finds it from the data, and keeps at least one component.
    exact, penalty, sparse_penalty, corrections, tol, max_iter, random_state, n_jobs
        As for `decompose`.

    Attributes
    ----------
    components_ : ndarray of shape (n_components_, n_features_in_)
        The right singular vectors of the low-rank part.
    singular_values_ : ndarray of shape (n_components_,)
    n_components_ : int
    noise_ : float
        The standard deviation of the noise in one cell.
    decomposition_ : Decomposition
        The training data's low-rank part and outliers.
    n_iter_ : int
    """

    def __init__(
        self,
        n_components: int | Auto = "auto",
        *,
        exact: bool = False,
        penalty: float | Auto = "auto",
        sparse_penalty: float | Auto = "auto",
        corrections: int | Auto = "auto",
        tol: float | None = None,
        max_iter: int = 10_000,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.n_components = n_components
        self.exact = exact
        self.penalty = penalty
        self.sparse_penalty = sparse_penalty
        self.corrections = corrections
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(self, X: MatrixLike, y: Any = None) -> Self:
        """Find the components of `X`, which has one row per observation."""
        options = self.get_params()
        rank, data = options.pop("n_components"), checked_rows(self, X, reset=True)
        result = decompose(data, rank=rank, **options)
        if result.rank == 0:
            # A transformer with no output would break the rest of a pipeline.
            result = decompose(data, rank=1, **options)
        padding = (0, int(result.rank == 0))
        self.decomposition_ = result
        self.components_ = np.pad(result.right_vectors.T, (padding, (0, 0)))
        self.singular_values_ = np.pad(result.singular_values, padding)
        self.n_components_ = self._n_features_out = len(self.components_)
        self.noise_ = result.info.noise or 0.0
        self.n_iter_ = result.info.iterations
        return self

    def transform(self, X: MatrixLike) -> FloatArray:
        """Return the scores of rows, from their known cells and in spite of their outliers."""
        check_is_fitted(self)
        spreads = self.singular_values_ / np.sqrt(self.decomposition_.shape[0])
        rows = as_table(checked_rows(self, X, reset=False), "X").values
        if (scales := self.decomposition_.column_scales) is None:
            scales = np.ones(self.n_features_in_)
        return robust_scores(rows / scales, self.components_ / scales, spreads, self.noise_)

    def inverse_transform(self, X: MatrixLike) -> FloatArray:
        """Return the clean, complete rows that have these scores."""
        check_is_fitted(self)
        return check_array(X) @ self.components_

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
