"""The thesis's route (§6.4.2): pairwise correlations, then ``complete``."""

from dataclasses import replace
from typing import Any

import numpy as np

from factorcorr.core.entries import Entries
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.panel.blocks import standardise, totals
from factorcorr.panel.columns import plain_units
from factorcorr.panel.overlap import correlate
from factorcorr.panel.table import Panel


def complete_pairwise(panel: Panel, min_overlap: float | None, **options: Any) -> FactorModel:
    """Return the model that `complete` fits with these `options`, with means and scales."""
    from factorcorr.correlation.completion import complete

    rows, moments, labels = panel.rows, panel.moments, panel.labels
    min_overlap = min(10, panel.count / 2) if min_overlap is None else min_overlap
    correlation, overlap = correlate(rows, moments)
    first, second = np.nonzero(np.triu((overlap >= min_overlap) & ~np.isnan(correlation), 1))
    if not first.size and len(overlap) > 1:
        most = overlap[np.triu_indices(len(overlap), 1)].max()
        raise InputError(
            f"No pair of variables has a correlation over min_overlap={min_overlap:g} rows: the "
            f"most that any pair shares is {most:g}."
        )
    values, weights = correlation[first, second], overlap[first, second]
    known = Entries(first, second, values, overlap.shape, row_labels=labels, col_labels=labels)
    typical = max(float(weights.mean()), 2.0) if weights.size else None
    model = complete(known, weights=weights, n_samples=typical, **options)

    units = plain_units(moments)
    sums = rows.map(standardise, units).total(totals)
    mean = sums.sums / sums.counts
    # Bessel's correction, as pandas makes it; recency weights can leave less than two rows.
    variance = (sums.squares / sums.counts - mean**2) / (1 - 1 / np.maximum(sums.counts, 2))
    location, spread = units.centre + units.scale * mean, units.scale * np.sqrt(variance)
    return replace(model, location=location, spread=spread)
