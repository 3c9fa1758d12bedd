"""The second stage of the adaptive, corrected and thresholded lasso."""

from typing import Any

import numpy as np

from factorcorr.core.arguments import check_choice, check_integer, check_number, is_auto
from factorcorr.core.correction import TAU, correction, phi
from factorcorr.core.types import FloatArray
from factorcorr.regression.least_squares import refit, significant
from factorcorr.regression.problem import LinearFit, Problem

#: Left to themselves, penalties ease off at a coefficient of this share of the lasso's shrinkage.
_KNEE = 0.5
#: The γ of SCAD and MCP: the least that each allows, and the one that its authors recommend.
_GAMMA = {"scad": (2.0, 3.7), "mcp": (1.0, 3.0)}
_MOST_CORRECTIONS = 100
#: Corrections have settled when none changes by more than this.
_SETTLED = 1e-3


def adaptive(problem: Problem, gamma: float) -> tuple[LinearFit, FloatArray]:
    """Return the adaptive lasso and its weights, which under an automatic penalty have no units."""
    power = check_number("gamma", gamma, ends="()")
    sizes = np.abs(problem.solve())
    if problem.pilot is None:
        sizes *= problem.units
    elif sizes.any():
        sizes /= _KNEE * _shrinkage(problem)
    with np.errstate(divide="ignore", over="ignore"):
        weights = sizes**-power
    problem.solve(weights)
    return problem.result(), weights


def corrected(
    problem: Problem, shape: str, corrections: Any, epsilon: Any, gamma: float | None
) -> tuple[LinearFit, FloatArray]:
    """Return the corrected lasso (3.5), and the correction ŵ of its last round."""
    check_choice("correction", shape, ("phi", *_GAMMA))
    if not is_auto(epsilon):
        check_number("epsilon", epsilon, ends="()")
    if shape != "phi":
        least, usual = _GAMMA[shape]
        gamma = usual if gamma is None else check_number("gamma", gamma, least, ends="()")
    settle = is_auto(corrections)
    rounds = _MOST_CORRECTIONS if settle else check_integer("corrections", corrections)
    used: FloatArray = np.zeros(len(problem.units))
    coef = problem.pilot if settle and problem.pilot is not None else problem.solve()
    for done in range(rounds):
        fresh = _correction(problem, coef, shape, epsilon, gamma)
        if settle and done and np.abs(fresh - used).max() <= _SETTLED:
            break
        coef, used = problem.solve(correction=fresh), fresh
    return problem.result(), used


def thresholded(problem: Problem, threshold: Any) -> LinearFit:
    """Return least squares on the lasso's columns that pass `threshold`, or are significant."""
    least = 0.0 if is_auto(threshold) else check_number("threshold", threshold)
    sizes = np.abs(problem.solve()) * problem.units
    fit = refit(problem.sample, np.flatnonzero((sizes > 0) & (sizes >= least)))
    if is_auto(threshold):
        fit = significant(problem.sample, fit, int(problem.varies.sum()))
    return problem.result(fit)


def _shrinkage(problem: Problem) -> FloatArray:
    """Return what the lasso takes off each coefficient when the columns are uncorrelated."""
    with np.errstate(over="ignore"):
        return problem.alpha / problem.scales * (problem.units / problem.scales)


def _correction(
    problem: Problem, coef: FloatArray, shape: str, epsilon: Any, gamma: Any
) -> FloatArray:
    """Return ŵ = sign(b)·(1 − h′(|b|)/h′(0)) for the concave penalty h of this `shape`."""
    if not (problem.alpha and coef.any()):
        return np.zeros(len(coef))
    if shape != "phi":
        sizes = np.abs(coef) * problem.units / problem.alpha
        relief = sizes / gamma if shape == "mcp" else (sizes - 1) / (gamma - 1)
        return np.sign(coef) * np.clip(relief, 0.0, 1.0)
    if not is_auto(epsilon):
        return correction(coef * problem.units, epsilon)
    # Measured from the largest coefficient, φ would leave the rest of a mixed set uncorrected.
    # Here it is measured from the shrinkage, and scaled so that its limit is one.
    return np.clip(phi(coef / _shrinkage(problem), _KNEE) / (1 + _KNEE**TAU), -1.0, 1.0)
