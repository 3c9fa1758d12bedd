"""Errors and warnings."""


class InputError(ValueError):
    """The input cannot be used. The message names the cell, variable or argument."""


class InfeasibleError(ValueError):
    """The constraints contradict each other. The message names the variables involved."""


class ConvergenceWarning(UserWarning):
    """A solver stopped short of its tolerance. The result is valid, but not optimal."""


class UndeterminedWarning(UserWarning):
    """The data do not determine some numbers in the result."""
