"""Running EM to convergence, with acceleration."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from factorcorr.core.types import Callback, FloatArray
from factorcorr.panel.blocks import Totals
from factorcorr.panel.em import Problem, step
from factorcorr.panel.fit import LEAST_NOISE, Fit

#: Momentum only hinders while each step is a smaller share than this of the one before.
_BRISK = 0.4
#: One step may cut a residual variance to no less than this share of its EM update.
_BOLDEST_CUT = 0.1
#: Fisher scoring needs this many variables per factor, and is mixed with this much of a safe step.
_VARIABLES_PER_FACTOR, _DAMPING = 20, 0.1


class Outcome(NamedTuple):
    """A fit, its objective, and how far the next step would move a loading or residual scale."""

    fit: Fit
    objective: float
    optimality: float
    #: The plain EM step from `fit`, where more iterations should start.
    onward: Fit
    steps: int = 0


def maximise(problem: Problem, fit: Fit, tol: float, max_iter: int, callback: Callback) -> Outcome:
    """Iterate from `fit` with Nesterov's momentum. A leap that does harm is taken back.

    Anderson mixing is no faster here, because it is drawn to the saddles among weak factors.
    """
    if problem.prior is not None and fit.doubt is None:
        fit = step(problem, fit)[1]
    best, slack = Outcome(fit, np.inf, np.inf, fit), 0.0
    previous, run = fit, 0
    for steps in range(1, max_iter + 1):
        objective, plain = step(problem, fit)
        rise = objective - best.objective
        if fit is best.onward:
            # Priors that follow the fit can make even a plain step raise the objective a little.
            slack = 10 * max(rise, 0.0)
        elif not rise <= slack + 1e-14 * np.sum(problem.totals.squares / fit.noise):
            fit, run = best.onward, 0
            callback(best.optimality)
            continue
        bold = _hastened(fit, plain, problem.totals)
        optimality = distance(fit, bold)
        brisk = optimality < _BRISK * best.optimality
        best = Outcome(fit, objective, optimality, plain)
        callback(best.optimality)
        if best.optimality <= tol:
            return best._replace(steps=steps)
        overshot = (_flat(bold) - _flat(fit)) @ (_flat(bold) - _flat(previous)) < 0
        run = 0 if overshot or brisk else run
        fit, previous, run = _carried_on(previous, bold, run / (run + 3)), bold, run + 1
    return best._replace(steps=max_iter)


def distance(one: Fit, other: Fit) -> float:
    """Return the largest difference in a loading, a mean or a residual standard deviation."""
    in_noise = np.abs(np.sqrt(one.noise) - np.sqrt(other.noise)).max()
    return float(max(np.abs(one.coefficients - other.coefficients).max(), in_noise))


def _hastened(fit: Fit, plain: Fit, totals: Totals) -> Fit:
    """Lengthen the step of residual variances, which EM slows to a crawl as they near zero."""
    change, gain = plain.noise / fit.noise - 1, 1 + fit.sharpness(totals)
    longer = change * gain
    if totals.complete and 0 < _VARIABLES_PER_FACTOR * fit.rank <= len(gain):
        # A few variables then set the pace, and Fisher scoring among them is cheap.
        few = np.argpartition(gain, -3 * fit.rank)[-3 * fit.rank :]
        whitened = fit.loadings[few] / np.sqrt(fit.noise[few, None])
        left = np.eye(len(few)) - whitened @ fit.score_covariance(totals) @ whitened.T
        curvature = (1 - _DAMPING) * left**2 + np.diag(_DAMPING / gain[few])
        longer[few] = np.linalg.solve(curvature, change[few])
    return _with_noise(plain, fit.noise * (1 + longer))


def _carried_on(previous: Fit, latest: Fit, momentum: float) -> Fit:
    coefficients = latest.coefficients + momentum * (latest.coefficients - previous.coefficients)
    noise = latest.noise + momentum * (latest.noise - previous.noise)
    return _with_noise(replace(latest, coefficients=coefficients), noise)


def _with_noise(fit: Fit, noise: FloatArray) -> Fit:
    least = np.maximum(_BOLDEST_CUT * fit.noise, LEAST_NOISE)
    return replace(fit, noise=np.clip(noise, least, fit.noise / _BOLDEST_CUT))


def _flat(fit: Fit) -> FloatArray:
    return np.concatenate([fit.coefficients.ravel(), fit.noise])
