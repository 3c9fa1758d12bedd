"""Narrowing contradictory constraints down to a few variables."""

import numpy as np

from factorcorr.core.info import Status
from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.nearest.least_change import least_change
from factorcorr.solvers.nearest.problem import Problem, Stopping

_TRIAL = Stopping(tol=1e-7, max_iter=60)
#: Trials that may be spent on dropping variables, so that a refusal stays quick.
_MOST_TRIALS = 60


def conflicting_variables(problem: Problem, blame: FloatArray) -> IntArray:
    """Return variables whose constraints contradict each other without the rest.

    Unless the trials run out, none of them can be left out.
    """

    def conflict(variables: IntArray) -> bool:
        part = problem.constraints_on(variables)
        return least_change(part, _TRIAL, fill=False).status is Status.INFEASIBLE

    suspects = np.argsort(-blame, kind="stable")
    count = 2
    while count < len(suspects) and not conflict(suspects[:count]):
        count *= 2
    suspects = suspects[:count]

    # Drop runs of the least blamed. A run that is needed is halved, down to one variable.
    needed, run = suspects[:0], len(suspects) // 2
    for _ in range(_MOST_TRIALS):
        if not suspects.size:
            break
        rest = np.concatenate([needed, suspects[:-run]])
        if len(rest) > 1 and conflict(rest):
            suspects = suspects[:-run]
        elif run > 1:
            run //= 2
        else:
            needed, suspects = np.append(needed, suspects[-1]), suspects[:-1]
            run = max(1, len(suspects) // 2)
    return np.sort(np.concatenate([needed, suspects]))
