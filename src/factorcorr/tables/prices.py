"""Prices as returns."""

from typing import Any

import numpy as np
import pandas as pd

from factorcorr.core.inputs import as_table
from factorcorr.core.labels import labelled
from factorcorr.core.types import Labelled, MatrixLike

#: Dates this many usual steps apart have rows lacking between them. Holidays stay below it.
_LONGEST_STEP = 15


def returns_from_prices(prices: MatrixLike) -> Labelled:
    """Return the simple return from each row to the next.

    A return is missing unless both of its prices are there, so none spans a gap. Where daily or
    slower dates jump by more than 15 usual steps, that is a gap too.

    Parameters
    ----------
    prices : table
        One row per period, oldest first, and one column per asset.

    Returns
    -------
    table
        One row fewer than `prices`.
    """
    table = as_table(prices, "prices")
    table.refuse(table.values <= 0, "The table", "a price must be positive")
    returns = table.values[1:] / table.values[:-1] - 1
    if isinstance(table.rows, pd.DatetimeIndex) and len(returns):
        steps = table.rows[1:] - table.rows[:-1]
        usual = max(steps.median(), pd.Timedelta(days=1))
        returns[steps > _LONGEST_STEP * usual] = np.nan
    return labelled(returns, None if table.rows is None else table.rows[1:], table.columns)


def look_like_prices(frame: Any) -> bool:
    """Tell whether most columns are positive and wander, as prices do and observations do not."""
    sample = frame.iloc[:2000, :: frame.shape[1] // 30 + 1]
    if len(sample) < 30:
        return False
    with np.errstate(all="ignore"):
        wanders = (sample.min() > 0) & (sample.diff().var() < 0.3 * sample.var())
    return bool(wanders.mean() > 0.5)
