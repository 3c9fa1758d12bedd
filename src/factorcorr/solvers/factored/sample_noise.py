"""The noise in a sample covariance, which reaches past the edge of independent noise."""

import math
from dataclasses import dataclass

import numpy as np

from factorcorr.core.types import FloatArray
from factorcorr.solvers.factored.edge import Evidence
from factorcorr.solvers.factored.pilot import Fit, Pilot

#: Up to this many variables, a spectrum has too few points to show its ends.
SMALL = 50
#: A sample is presumed to have at least this many observations: keeping some noise does less
#: harm than writing off strong structure.
FEWEST_SAMPLES = 55


@dataclass(frozen=True, eq=False)
class SampleNoise:
    """The noise of a sample with these `variances`, whose size may be unknown."""

    pilot: Pilot
    variances: FloatArray | float
    n_samples: float | None = None

    def uniqueness(self, fit: Fit) -> FloatArray:
        """Return the variance that the factors leave."""
        return np.maximum(self.variances - np.sum(fit.factors**2, axis=1), 0.01 * self.variances)

    def implied_samples(self, fit: Fit) -> float:
        """Return the observations behind a residual, whose variance is ψᵢ ψⱼ over their number."""
        return float(self.uniqueness(fit).mean() / fit.noise) ** 2

    def ends(self, fit: Fit, fewest: int = FEWEST_SAMPLES) -> tuple[float, float]:
        """Return the top and bottom of the noise's spectrum, over those for independent noise.

        Seeing only a share of the entries adds a semicircle to the Marchenko-Pastur law. The
        ends are the turning points of the sum of their R-transforms.
        """
        implied = max(self.implied_samples(fit), fewest)
        aspect = (self.pilot.size - fit.rank) / max((self.n_samples or implied) - fit.rank, 1)
        share = self.pilot.share

        def end(skew: float) -> float:
            z = np.geomspace(1e-2, 1e2, 200) / max(skew, 1)
            z = z[skew * z < 1]
            return float(np.min(1 / z + (1 - share) * z + share * z / (1 - skew * z))) / 2

        return end(math.sqrt(aspect * share)), end(-math.sqrt(aspect * share))

    def allowance(self, fit: Fit, found: Evidence) -> float:
        """Return the multiple of the independent edge that this noise could reach."""
        top, bottom = self.ends(fit)
        lowest = -found.ratios[-1] * self.pilot.confinement(fit.rank)
        if self.pilot.share > 0.75 and lowest > bottom + 0.25:
            # Many strong factors would leave the bottom end where a sample has it.
            top = self.ends(fit, fewest=FEWEST_SAMPLES // 2)[0]
        if self.n_samples is None and self.pilot.size > SMALL and bottom < 0.97:
            # No missing factor reaches the bottom end. If that is where independent noise would
            # put it, the noise is not a sample's.
            top = 1 + (top - 1) * min(1.0, max(abs(1 - lowest) - 0.02, 0.0) / 0.08)
        # Pairs measured over different spans have noise that overshoots at both ends. So would
        # a factor seen through large blocks of blanks, so this needs most pairs known.
        overshoot = max(lowest - 1, 0) if self.pilot.share > 0.75 else 0
        # The top may overshoot more, but a fit of many factors lowers the bottom by itself.
        return 1 + math.hypot(top - 1, overshoot * (2 if fit.rank < 10 else 1))
