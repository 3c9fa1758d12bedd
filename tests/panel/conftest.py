import numpy as np
import pytest

from factorcorr.simulate import example2


@pytest.fixture
def panel(rng):
    """Return a maker of tables whose variances are 1 and whose correlations are 0.64."""
    return lambda rows, n: 0.8 * rng.normal(size=(rows, 1)) + 0.6 * rng.normal(size=(rows, n))


@pytest.fixture
def messy(rng):
    """Return a table of rank 2 with gaps, heavy tails, a bad cell and a linked pair."""
    data = example2(40, 2, n_rows=600, n_large=0, missing=0.2, random_state=rng).data
    data[:, :2] += rng.normal(size=(600, 1))
    data *= np.sqrt(6 / rng.chisquare(6, (600, 1)))
    data[:300, 5], data[17, 3] = np.nan, 1e6
    return data
