"""What a result says about how it was reached."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from factorcorr.core.errors import ConvergenceWarning, UndeterminedWarning


class Status(Enum):
    """Why a solver stopped."""

    CONVERGED = "converged"
    ITERATION_LIMIT = "reached its iteration limit"
    STALLED = "stalled"
    INFEASIBLE = "found the constraints infeasible"


@dataclass(frozen=True)
class RankChoice:
    """The evidence for a rank.

    Attributes
    ----------
    reason : str
        Why this rank, in plain words.
    spectrum : tuple of float
        The leading eigenvalues or singular values that were judged, largest first.
    noise_edge : float or None
        The largest value that noise alone would reach, on the scale of `spectrum`.
    """

    reason: str
    spectrum: tuple[float, ...] = ()
    noise_edge: float | None = None


@dataclass(frozen=True)
class Info:
    """How a solver ended, and the settings that it used.

    Attributes
    ----------
    status : Status
        Why the solver stopped.
    iterations : int
        The steps that it took.
    optimality : float
        The measured optimality error at the result.
    objective : float
        The objective's value at the result.
    penalty, sparse_penalty : float or None
        The penalties on the low-rank and the sparse part, where there are any.
    noise : float or None
        The estimated standard deviation of the noise in one entry.
    rank_choice : RankChoice or None
        The evidence for the rank.
    history : tuple of float
        The optimality error as the solver went.
    """

    status: Status
    iterations: int
    optimality: float
    objective: float
    penalty: float | None = None
    sparse_penalty: float | None = None
    noise: float | None = None
    rank_choice: RankChoice | None = None
    history: tuple[float, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the optimality error met the tolerance."""
        return self.status is Status.CONVERGED

    def describe(self) -> str:
        """Say in one sentence how the solver ended."""
        return (
            f"The solver {self.status.value} after {self.iterations} iterations "
            f"(optimality error {self.optimality:.1e})."
        )


class Concern(Enum):
    """The kinds of `Finding`."""

    BOUNDARY = "boundary"
    UNDETERMINED = "undetermined"
    DISCONNECTED = "disconnected"
    IMPLIED = "implied"
    SINGULAR = "singular"
    DROPPED = "dropped"
    DISCOUNTED = "discounted"
    MISFIT = "misfit"
    RESCALED = "rescaled"


@dataclass(frozen=True)
class Finding:
    """Something to know before relying on a result.

    Attributes
    ----------
    concern : Concern
        The kind of finding.
    message : str
        The finding in plain words, with the variables named.
    variables : tuple of int
        The positions of all the variables concerned.
    """

    concern: Concern
    message: str
    variables: tuple[int, ...] = ()


def warn_if_unreliable(info: Info, findings: Iterable[Finding] = ()) -> None:
    """Warn a verb's caller, once each, of an early stop and of undetermined numbers."""
    if not info.converged:
        message = f"{info.describe()} The result is valid but not optimal."
        warnings.warn(message, ConvergenceWarning, stacklevel=3)
    undetermined = (Concern.UNDETERMINED, Concern.DISCONNECTED)
    if messages := [found.message for found in findings if found.concern in undetermined]:
        warnings.warn(" ".join(messages), UndeterminedWarning, stacklevel=3)
