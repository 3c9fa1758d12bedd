"""The thesis's tail bounds that have explicit constants: Lemmas 2.3, 2.5 and 3.1."""

import math

from factorcorr.core.arguments import check_number
from factorcorr.theory.parts import check_shape


def bernstein_tail(
    deviation: float, variance: float, bound: float, *, shape: tuple[int, int] = (1, 1)
) -> float:
    """Bound the chance that a sum of independent terms of mean zero exceeds `deviation` in size.

    This is Lemma 2.3 for numbers, and Lemma 2.5 for matrices in the spectral norm.

    Parameters
    ----------
    deviation : float
        The size t.
    variance : float
        The sum of the terms' variances, mς². That of a matrix Z is the larger of ‖E ZZᵀ‖ and
        ‖E ZᵀZ‖.
    bound : float
        The size K that no term exceeds.
    shape : tuple of int
        The shape of each term.
    """
    t, sides = check_number("deviation", deviation, ends="()"), sum(check_shape(shape))
    spread = check_number("variance", variance) / t + check_number("bound", bound, ends="()") / 3
    return min(sides * math.exp(-t / 2 / spread), 1.0)


def bernstein_deviation(
    probability: float, variance: float, bound: float, *, shape: tuple[int, int] = (1, 1)
) -> float:
    """Return the size that the sum exceeds with at most this `probability`.

    It is the inverse of `bernstein_tail`, and takes the same other arguments.
    """
    log = math.log(sum(check_shape(shape)) / check_number("probability", probability, 0, 1, "()"))
    linear = check_number("bound", bound, ends="()") * log / 3
    return linear + math.hypot(linear, math.sqrt(2 * check_number("variance", variance) * log))


def subgaussian_tail(deviation: float, scale: float) -> float:
    """Bound the chance that a weighted sum of sub-Gaussian noise reaches `deviation` (Lemma 3.1).

    Parameters
    ----------
    deviation : float
        The size t.
    scale : float
        The noise's exponent times the length of the weights, ν‖w‖.
    """
    ratio = check_number("deviation", deviation) / check_number("scale", scale, ends="()")
    return min(2 * math.exp(-ratio * ratio / 2), 1.0)
