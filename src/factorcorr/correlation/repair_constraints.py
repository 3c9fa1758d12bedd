"""Fixed entries and bounds as one interval for each correlation, and their contradictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcorr.core.errors import InfeasibleError
from factorcorr.core.labels import names
from factorcorr.core.types import FloatArray
from factorcorr.correlation.repair_inputs import Given, read_bound, read_fixed
from factorcorr.solvers.nearest.conflict import conflicting_variables
from factorcorr.solvers.nearest.problem import Outcome, Problem, pairs_of

_MOST_QUOTED = 6


@dataclass(frozen=True, eq=False)
class Constraints:
    """The least and the greatest value of each correlation.

    `tables` holds what was given cell by cell, in the matrix's own units.
    """

    lower: FloatArray
    upper: FloatArray
    tables: tuple[FloatArray, ...]

    @classmethod
    def read(cls, given: Given, fixed: Any, lower: Any, upper: Any) -> "Constraints":
        """Check the arguments. Each constraint narrows the interval from -1 to 1."""
        shape = given.values.shape
        low, high, tables = np.full(shape, -1.0), np.full(shape, 1.0), []
        if fixed is not None:
            tables.append(read_fixed(fixed, given))
            held = given.correlations(tables[0])
            np.fmax(low, held, out=low)
            np.fmin(high, held, out=high)
        for what, bound, side, tighter in (
            ("lower", lower, low, np.fmax),
            ("upper", upper, high, np.fmin),
        ):
            if bound is not None:
                cells = read_bound(bound, what, given)
                if isinstance(cells, np.ndarray):
                    tables.append(cells)
                    cells = given.correlations(cells)
                tighter(side, cells, out=side)
        np.fill_diagonal(low, 1.0)
        np.fill_diagonal(high, 1.0)
        _refuse_crossed(given, low, high)
        return cls(low, high, tuple(tables))


def infeasibility(
    given: Given, problem: Problem, outcome: Outcome, subject: str
) -> InfeasibleError:
    """Return the error that names a few variables on which the `subject` cannot all hold."""
    variables = conflicting_variables(problem, outcome.blame)
    rows, cols = pairs_of(problem.constraints_on(variables).limited)
    floor = f" with eigenvalues of at least {problem.floor:g}" if problem.hard_floor > 0 else ""
    meets = "meets" if outcome.ceiling < problem.hard_floor else "was found that meets"
    among = names(given.labels, variables)
    message = f"No correlation matrix{floor} {meets} the {subject} among the variables {among}"
    if 0 < len(rows) <= _MOST_QUOTED:
        message += ": " + ", ".join(
            f"{given.cell(row, col)} {_interval(problem.lower[row, col], problem.upper[row, col])}"
            for row, col in zip(variables[rows], variables[cols], strict=True)
        )
    return InfeasibleError(f"{message}.")


def _interval(low: float, high: float) -> str:
    if low == high:
        return f"= {low:g}"
    if low == -1 or high == 1:
        return f"<= {high:g}" if low == -1 else f">= {low:g}"
    return f"from {low:g} to {high:g}"


def _refuse_crossed(given: Given, low: FloatArray, high: FloatArray) -> None:
    if (crossed := low > high).any():
        row, col = np.argwhere(crossed)[0]
        raise InfeasibleError(
            f"The correlation at {given.cell(row, col)} would have to be at least "
            f"{low[row, col]:.15g} and at most {high[row, col]:.15g}."
        )
