"""Whether a pattern of known cells pins down the other cells of a low-rank matrix."""

from itertools import islice

import numpy as np

from factorcorr.core.types import FloatArray, IntArray
from factorcorr.solvers.factored.problem import Problem, Smooth
from factorcorr.solvers.factored.terms import Term
from factorcorr.solvers.lbfgs import descend

_NUDGE = 1e-4
_MOST_STEPS = 300


def flex(
    pattern: Term, rank: int, rows: IntArray, cols: IntArray, rng: np.random.Generator
) -> FloatArray:
    """Return how freely some cells can move while the pattern's stay: 0 if not at all, up to 1.

    Rigidity is a property of the pattern for almost all factors. So nudge random factors, pull
    the known cells back to where they were, and see which other cells fail to return.
    """
    cells = pattern.cells
    factors, nudge = rng.standard_normal((2, cells.size, rank))
    # Rows of one length keep a short one from passing for a loose one.
    factors /= np.linalg.norm(factors, axis=1, keepdims=True)
    terms = (Term(cells, cells.predict(factors), (pattern.weight > 0).astype(float)),)
    smooth = Smooth(Problem(cells.size, None, terms), terms)
    home = np.einsum("ik,ik->i", factors[rows], factors[cols])
    iterates = descend(smooth, factors + _NUDGE * nudge, smooth.compliance(factors))
    for step, at in enumerate(islice(iterates, _MOST_STEPS)):
        if step % 3 == 0 or at.value < (1e-6 * _NUDGE) ** 2:
            moved = np.einsum("ik,ik->i", at.point[rows], at.point[cols]) - home
            movement = np.abs(moved) / _NUDGE
            if movement.max() < 0.05 or at.value < (1e-6 * _NUDGE) ** 2:
                break
    return movement
