"""Checks that the parts of a loaded result fit together, before compiled code indexes them."""

from typing import Any

import numpy as np
import scipy.sparse

from factorcorr.core.decomposition import Decomposition
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.inputs import is_a
from factorcorr.core.repair import Repair

_ROUNDING = 1e-6
_WILDEST = 1e100


def check_consistent(result: FactorModel | Repair | Decomposition) -> None:
    """Raise `ValueError` unless the shapes, types and ranges of a result's fields agree."""
    if isinstance(result, FactorModel):
        size = _check_model(result)
    elif isinstance(result, Repair):
        size = _check_repair(result)
    else:
        size = _check_decomposition(result)
    named = (at for finding in result.findings for at in finding.variables)
    _require(all(0 <= at < size for at in named), "findings")


def _check_model(model: FactorModel) -> int:
    loadings, residual = model.form.loadings, model.form.residual
    size, rank = _check_array(loadings, "loadings", None, None)
    _check_sparse(residual, "residual", size, size)
    with np.errstate(over="ignore"):
        diagonal = np.sum(loadings**2, axis=1) + residual.diagonal()
    _require(size > 0 and np.allclose(diagonal, 1, rtol=0, atol=_ROUNDING), "variances")
    _check_labels(model.labels, size)
    for name, shape in ("location", (size,)), ("spread", (size,)), ("oblique", (rank, rank)):
        if (array := getattr(model, name)) is not None:
            _check_array(array, name, *shape)
    _require(model.spread is None or bool((model.spread > 0).all()), "scales")
    _require(model.fixed is None or model.fixed.shape == (size, size), "fixed entries")
    if (coverage := model.coverage) is not None:
        _check_array(coverage.rows_used, "rows used", size, kinds="iu")
        _check_array(coverage.discounted, "discounted cells", size, kinds="iu")
        _check_array(coverage.meetings.bits, "patterns of gaps", size, None, kinds="u")
        _require(coverage.meetings.bits.dtype == np.uint8, "patterns of gaps")
        dropped = coverage.dropped
        _require(isinstance(dropped, np.ndarray) or is_a(dropped, "pandas", "Index"), "dropped")
    if (calm := model.calm) is not None:
        _check_array(calm.shift, "calm fit", size)
        _check_array(calm.noise, "calm fit", size)
        _require(0 < calm.common < _WILDEST, "calm fit")
    return size


def _check_repair(repair: Repair) -> int:
    size = _check_array(repair.after, "correlations", None, None)[0]
    _require(size > 0 and np.array_equal(repair.after, repair.after.T), "correlations")
    _require(isinstance(repair.before, np.ndarray), "given correlations")
    _check_array(np.nan_to_num(repair.before, posinf=np.inf), "given correlations", size, size)
    if repair.rescaled is not None:
        _check_array(repair.rescaled, "covariances", size, size)
    _require(
        not (abs(repair.after) > 1).any() and not (abs(repair.before) > _WILDEST).any(),
        "correlations",
    )
    _check_labels(repair.labels, size)
    return size


def _check_decomposition(parts: Decomposition) -> int:
    (rank,) = _check_array(parts.singular_values, "singular values", None)
    height = _check_array(parts.left_vectors, "left vectors", None, rank)[0]
    width = _check_array(parts.right_vectors, "right vectors", None, rank)[0]
    for vectors in parts.left_vectors, parts.right_vectors:
        _require(not (abs(vectors) > 1 + _ROUNDING).any(), "singular vectors")
    _check_sparse(parts.sparse, "sparse part", height, width)
    _check_labels(parts.row_labels, height)
    _check_labels(parts.col_labels, width)
    if parts.column_scales is not None:
        _check_array(parts.column_scales, "column scales", width)
        _require(bool((parts.column_scales > 0).all()), "column scales")
    return max(height, width)


def _check_array(array: Any, name: str, *shape: int | None, kinds: str = "f") -> tuple[int, ...]:
    _require(isinstance(array, np.ndarray) and array.ndim == len(shape), name)
    _require(all(size in (None, has) for size, has in zip(shape, array.shape, strict=True)), name)
    _require(array.dtype.kind in kinds and bool(np.isfinite(array).all()), name)
    _require(kinds != "f" or array.dtype == np.float64, name)
    return array.shape


def _check_sparse(matrix: Any, name: str, *shape: int) -> None:
    _require(scipy.sparse.issparse(matrix) and matrix.shape == shape, name)
    _check_array(matrix.data, name, None)


def _check_labels(labels: Any, size: int) -> None:
    _require(labels is None or (is_a(labels, "pandas", "Index") and len(labels) == size), "labels")


def _require(holds: bool, part: str) -> None:
    if not holds:
        raise ValueError(f"the field for its {part} does not fit the rest")
