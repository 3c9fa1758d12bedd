"""Columns in different units, which one noise level and one threshold cannot serve."""

import math
from dataclasses import replace

import numpy as np
import scipy.sparse

from factorcorr.core.entries import Entries
from factorcorr.core.info import Concern, Finding
from factorcorr.core.samples import Sample
from factorcorr.core.types import FloatArray
from factorcorr.decomposition.parts import Parts, Settings
from factorcorr.decomposition.programs import Known
from factorcorr.solvers.factored.problem import principal

#: A column this many times the typical one in size, or in noise, is taken to have other units.
_UNEVEN = 5.0
_FEWEST_ENTRIES = 20
_MOST_ENTRIES = 200_000
_PROBE_RANK = 10

_RESCALED = Finding(
    Concern.RESCALED,
    "The columns differ widely in size and in noise, so each was divided by its own noise level "
    "for the fit. The two parts are in the original units; the noise and the penalties are not.",
)


def noise_scales(sample: Sample, settings: Settings) -> FloatArray | None:
    """Return each column's relative noise, or None if one level serves.

    Only a fit that is left wholly to the data is rescaled: a given penalty or bound has units.
    """
    given = settings.penalty, settings.sparse_penalty, settings.corrections
    if settings.symmetric or settings.bounded or any(x not in (None, math.inf) for x in given):
        return None
    entries = sample.noisy
    sizes = _column_medians(entries, entries.values)
    if sizes.max() < _UNEVEN:
        return None
    # Large columns may only have a strong signal. A trial fit on equal sizes shows their noise.
    trial = divided(sample, sizes)
    pilot = Known(trial, settings).pilot(outliers=settings.sparse_penalty is None)
    fit = pilot.grow(_PROBE_RANK)[0]
    if fit.noise <= pilot.floor:
        return sizes
    left, right = np.split(fit.factors, [entries.shape[0]])
    fitted = sum(a[entries.rows] * b[entries.cols] for a, b in zip(left.T, right.T, strict=True))
    residual = (trial.noisy.values - fitted) * np.sqrt(sample.weights)
    noise = sizes * np.maximum(_column_medians(entries, residual), 0.02)
    return noise / np.median(noise) if noise.max() > 0.6 * _UNEVEN * np.median(noise) else None


def in_own_units(parts: Parts, scales: FloatArray) -> Parts:
    """Multiply each column of both parts by its scale."""
    height = len(parts.left)
    factors = np.vstack([parts.left * parts.values, parts.right * scales[:, None]])
    sparse = (parts.sparse @ scipy.sparse.diags_array(scales)).tocsr()
    restored = Parts.from_factors(principal(factors, height), height, sparse, parts.info)
    return replace(restored, findings=(*parts.findings, _RESCALED), column_scales=scales)


def divided(sample: Sample, scales: FloatArray) -> Sample:
    """Divide each column by its scale."""
    noisy, fixed = (
        replace(e, values=e.values / scales[e.cols]) for e in (sample.noisy, sample.fixed)
    )
    return replace(sample, noisy=noisy, fixed=fixed)


def _column_medians(entries: Entries, values: FloatArray) -> FloatArray:
    """Return each column's median nonzero size over the typical one, or 1 if it has too few."""
    width = entries.shape[1]
    some, enough = np.arange(len(values), dtype=np.int32), min(_MOST_ENTRIES, 200 * width)
    if len(values) > enough:
        some = np.sort(np.random.default_rng(0).integers(len(values), size=enough))
    some = some[values[some] != 0]
    medians, cols, sizes = np.ones(width), entries.cols[some], np.abs(values[some])
    counts = np.bincount(cols, minlength=width)
    if (filled := np.flatnonzero(counts >= _FEWEST_ENTRIES)).size:
        middles = np.cumsum(counts) - (counts + 1) // 2
        found = sizes[np.lexsort((sizes, cols))[middles[filled]]]
        medians[filled] = found / np.median(found)
    return medians
