"""One regression, solved under one penalty after another."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcorr.core.arguments import check_number, check_stopping, is_auto
from factorcorr.core.info import Info, Status
from factorcorr.core.progress import Monitor
from factorcorr.core.types import FloatArray
from factorcorr.regression.inputs import Sample
from factorcorr.regression.least_squares import Refit
from factorcorr.regression.noise import estimate_noise, noise_penalty
from factorcorr.solvers.lasso.optimality import Thresholds, penalty
from factorcorr.solvers.lasso.working_set import origin, solve


@dataclass(frozen=True, eq=False)
class LinearFit:
    """A fitted linear model, and how the solver reached it."""

    coef: FloatArray
    intercept: float
    info: Info


class Problem:
    """A regression in the user's units. Each solve starts where the last one ended.

    Attributes
    ----------
    units : ndarray
        The penalty applies to the coefficients times these: the columns' scales, or ones.
    alpha : float
        The penalty, which `choose_alpha` sets.
    pilot : ndarray or None
        Least squares on the significant columns, if the penalty was chosen from the data.
    """

    def __init__(
        self, sample: Sample, standardize: bool, tol: float, max_iter: int, monitor: Monitor
    ) -> None:
        self.sample, self._design, self._monitor = sample, sample.design, monitor
        self._stopping = check_stopping(tol, max_iter)
        self.varies = sample.scales > 0
        self.scales = np.where(self.varies, sample.scales, 1.0)
        self.units = self.scales if standardize else np.ones(len(self.scales))
        with np.errstate(over="ignore"):
            rates = self.units / self.scales / self._design.target_scale
        self._rates = np.where(self.varies, rates, np.inf)
        self.alpha = 0.0
        self._noise: float | None = None
        self.pilot: FloatArray | None = None
        self._solution, self._iterations = origin(self._design), 0
        self._status, self._worst = Status.CONVERGED, 0.0

    def choose_alpha(self, alpha: Any, weights: FloatArray | float = 1.0) -> None:
        """Set the penalty: as given, or for ``"auto"`` by Proposition 3.3."""
        if not is_auto(alpha):
            self.alpha = check_number("alpha", alpha)
            return
        allowed = self.varies & np.isfinite(weights)
        noise, pilot = estimate_noise(self.sample, allowed)
        self._noise, self.pilot = noise * self._design.target_scale, self._coef(pilot.coef)
        # The widest column stands for the one of Assumption 3.3.
        widest = (self.scales / self.units).max(where=allowed, initial=0.0)
        self.alpha = widest * noise_penalty(self.sample, int(allowed.sum()), self._noise)

    def solve(
        self, weights: FloatArray | float = 1.0, correction: FloatArray | None = None
    ) -> FloatArray:
        """Return the coefficients under the penalty alpha·Σ weights·(|b| − correction·b)."""
        with np.errstate(over="ignore", invalid="ignore"):
            prices = self.alpha * self._rates * weights
        prices[np.isnan(prices)] = np.inf  # A column that is left out stays out at alpha = 0.
        thresholds = Thresholds(prices, prices)
        if correction is not None:
            thresholds = Thresholds(prices * (1 + correction), prices * (1 - correction))
        start = self._solution
        if penalty(start.coef, *thresholds) == np.inf:
            start = origin(self._design)
        self._solution = solve(self._design, thresholds, start, *self._stopping, self._monitor)
        self._iterations += self._solution.iterations
        # Later solves build on this one, so its failure is theirs too.
        if self._solution.status is not Status.CONVERGED:
            self._status = self._solution.status
            self._worst = max(self._worst, self._solution.optimality)
        return self._coef(self._solution.coef)

    def result(self, refitted: Refit | None = None) -> LinearFit:
        """Return the last solution, or a least-squares fit that followed it."""
        last, design = self._solution, self._design
        if refitted is not None:
            error = max(last.optimality, refitted.optimality)
            objective = refitted.squared_error / 2
            last = last._replace(coef=refitted.coef, objective=objective, optimality=error)
        coef = self._coef(last.coef)
        info = Info(
            self._status,
            self._iterations,
            max(self._worst, last.optimality),
            last.objective * design.target_scale * design.target_scale,
            penalty=float(self.alpha),
            noise=self._noise,
            history=tuple(self._monitor.history),
        )
        return LinearFit(coef, float(design.target_mean - self.sample.means @ coef), info)

    def _coef(self, scaled: FloatArray) -> FloatArray:
        return scaled * self._design.target_scale / self.scales
