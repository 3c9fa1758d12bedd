"""An earlier model as the starting point of a fit."""

import numpy as np

from factorcorr.core.coverage import Calm
from factorcorr.core.errors import InputError
from factorcorr.core.factor_model import FactorModel
from factorcorr.core.types import IntArray
from factorcorr.panel.columns import Units
from factorcorr.panel.fit import Fit
from factorcorr.panel.table import Panel


def _positions(start: FactorModel, panel: Panel) -> IntArray:
    """Return where each of the panel's variables stands in `start`, or -1 if it is new."""
    labels, width = panel.labels, len(panel.kept) + len(panel.dropped)
    if start.labels is not None and labels is not None:
        positions = start.labels.get_indexer(labels)
        if (positions < 0).all():
            raise InputError("start has none of the variables of data: no label is in both.")
        return positions
    dropped = [] if start.coverage is None or start.labels is not None else start.coverage.dropped
    if len(start.form) + len(dropped) != width:
        raise InputError(
            f"start has {len(start.form) + len(dropped):,} variables and data has {width:,}. "
            "Variables can enter and leave only if both have labels."
        )
    positions = np.full(width, -1)
    positions[np.delete(np.arange(width), dropped)] = np.arange(len(start.form))
    return positions[panel.kept]


def starting_fit(start: FactorModel, panel: Panel, units: Units) -> Fit:
    """Carry the variables of `start` into the new units; new variables start as noise."""
    positions = _positions(start, panel)
    known = positions >= 0
    mean, scale = np.zeros(len(known)), np.ones(len(known))
    if start.location is not None and start.spread is not None:
        shift = (start.location[positions] - units.centre) / units.scale
        ratio = start.spread[positions] / units.scale
        # A column that has changed this much is in other units, and only its correlations carry.
        widest = np.maximum(panel.moments.deviation / units.scale, 1.0)
        alike = known & (np.abs(shift) < widest) & (ratio > 0.5) & (ratio < 3 * widest)
        mean[alike], scale[alike] = shift[alike], ratio[alike]
    calm = start.calm or Calm(np.zeros(len(start.form)), start.form.residual.diagonal(), 1.0)
    loadings = start.form.loadings[positions] * (calm.common * known * scale)[:, None]
    noise = np.where(known, calm.noise[positions] * scale**2, 1.0)
    return Fit.of(loadings, mean + known * scale * calm.shift[positions], noise)
