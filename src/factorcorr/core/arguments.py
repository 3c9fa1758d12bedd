"""Checks of scalar arguments."""

import math
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from factorcorr.core.errors import InputError
from factorcorr.core.types import Seed


def is_integer(value: Any) -> bool:
    """Tell whether `value` is an integer, and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    """Require `value` to be one of `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def check_integer(name: str, value: Any, low: int = 0, high: float = math.inf) -> int:
    """Return `value`, which must be an integer from `low` to `high`."""
    if not is_integer(value) or not low <= value <= high:
        span = f"of at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InputError(f"{name} must be an integer {span}, not {value!r}.")
    return int(value)


def check_number(
    name: str, value: Any, low: float = 0.0, high: float = math.inf, ends: str = "[)"
) -> float:
    """Return `value`, which must lie in the interval from `low` to `high` with these `ends`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    above = number >= low if ends[0] == "[" else number > low
    below = number <= high if ends[1] == "]" else number < high
    if not (above and below):
        interval = f"{ends[0]}{low:g}, {high:g}{ends[1]}"
        raise InputError(f"{name} must be a number in {interval}, not {value!r}.")
    return number


def is_auto(value: Any) -> bool:
    """Tell whether `value` is the string ``"auto"``."""
    return isinstance(value, str) and value == "auto"


def check_stopping(tol: Any, max_iter: Any) -> tuple[float, int]:
    """Return a checked tolerance and iteration limit."""
    return check_number("tol", tol, ends="()"), check_integer("max_iter", max_iter, 1)


def generator(random_state: Seed) -> np.random.Generator:
    """Return the generator that `random_state` stands for."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**31))
    try:
        return np.random.default_rng(random_state)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"random_state must be None, a seed or a NumPy generator, not {random_state!r}."
        ) from error
