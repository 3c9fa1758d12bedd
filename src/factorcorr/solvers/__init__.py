"""Numerical solvers: arrays in, arrays and a status out."""

from factorcorr.solvers.admm import (
    SemidefiniteSolution,
    entry_operator,
    semidefinite_least_squares,
)

__all__ = ["SemidefiniteSolution", "entry_operator", "semidefinite_least_squares"]
