"""How large noise can look: the spectrum of a residual beside that of its sign-flipped copy.

Random signs destroy any structure but keep each cell's size, so the copy shows the noise's
spectral norm under any sampling pattern and however uneven the noise.
"""

from typing import NamedTuple

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.cells import Cells
from factorcorr.solvers.lanczos import Spectrum, lanczos

_BALANCING_SWEEPS = 3
_STEPS, _MOST_STEPS = 16, 160
#: By how much `_STEPS` Lanczos steps fall short of the edge of a semicircle.
_SHORTFALL = np.cos(np.pi / (_STEPS + 1))


class Evidence(NamedTuple):
    """A residual's spectrum in units of the noise edge, once its rows are made alike."""

    spectrum: Spectrum
    ratios: FloatArray
    balance: FloatArray

    def directions(self, count: int) -> FloatArray:
        """Return the leading directions on the original scale, as unit columns."""
        directions = self.spectrum.vectors(count) / self.balance[:, None]
        return directions / np.linalg.norm(directions, axis=0)


def top_eigenvalue(
    cells: Cells, values: FloatArray, rng: np.random.Generator, balance: FloatArray | float = 1.0
) -> float:
    """Estimate, to a percent or two, the top eigenvalue of the matrix with these cells."""
    spectrum = lanczos(
        lambda vector: balance * cells.multiply(values, balance * vector),
        rng.standard_normal(cells.size),
        _STEPS,
    )
    top = spectrum.values[0]
    return float(top + min(spectrum.errors[0], top * (1 / _SHORTFALL - 1)))


def noise_edge(
    cells: Cells, values: FloatArray, rng: np.random.Generator, balance: FloatArray | float = 1.0
) -> float:
    """Estimate the top eigenvalue that `values` would have if they were noise."""
    # The edge of a small matrix varies from draw to draw, and draws are cheap there.
    draws = 1 if cells.size > 250 else 2 if cells.size > 60 else 3
    tops = []
    for _ in range(draws):
        bits = np.unpackbits(rng.integers(256, size=len(values) // 8 + 1, dtype=np.uint8))
        signs = bits[: len(values)].view(np.int8) * np.int8(2) - np.int8(1)
        tops.append(top_eigenvalue(cells, values * signs, rng, balance))
    return float(np.mean(tops))


def examine(cells: Cells, forces: FloatArray, rng: np.random.Generator) -> Evidence:
    """Compare the leading eigenvalues of a residual with the noise edge."""
    balance = _balance(cells, forces)
    edge = noise_edge(cells, forces, rng, balance) or np.inf

    def settled(spectrum: Spectrum) -> bool:
        above = spectrum.values > 1.2 * edge
        sharp = (spectrum.errors[above] < 0.1 * spectrum.values[above]).all()
        # Each of a cluster of factors takes a few steps to come out.
        cluster = int(np.sum(above & (spectrum.values > spectrum.values[0] / 2)))
        return len(above) >= max(_STEPS if sharp else 2 * _STEPS, 4 * cluster + 8)

    spectrum = lanczos(
        lambda vector: balance * cells.multiply(forces, balance * vector),
        rng.standard_normal(cells.size),
        _MOST_STEPS,
        settled=settled,
    )
    return Evidence(spectrum, spectrum.values / edge, balance)


def _balance(cells: Cells, values: FloatArray) -> FloatArray:
    """Return a scaling that evens out the rows' norms, so that a few rows cannot set the edge."""
    squares, balance = values**2, np.ones(cells.size)
    for _ in range(_BALANCING_SWEEPS):
        norms = cells.multiply(squares, balance**2)
        norms = np.sqrt(np.maximum(norms, 0.0))
        if not norms.any():
            break
        balance = np.sqrt(balance / (norms + 0.1 * norms.mean()))
    return balance
