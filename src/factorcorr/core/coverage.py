"""Which cells of a table were observed, in a form that stays small."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.factor_form import strips
from factorcorr.core.types import BoolArray, FloatArray, IntArray


def distinct_rows(observed: BoolArray) -> tuple[BoolArray, IntArray]:
    """Return the distinct patterns of gaps, and which of them each row has."""
    bits = np.ascontiguousarray(np.packbits(observed, axis=1))
    keys = bits.view(f"V{bits.shape[1]}").ravel()
    _, first, which = np.unique(keys, return_index=True, return_inverse=True)
    return observed[first], which


@dataclass(frozen=True, eq=False)
class Meetings:
    """Enough patterns of gaps to tell, for every pair of variables, if it was seen together.

    Attributes
    ----------
    bits : ndarray of uint8
        A row for each variable, with a bit for each pattern in which it is observed.
    """

    bits: Any

    @classmethod
    def of(cls, observed: BoolArray) -> "Meetings":
        """Return the meetings in rows of a mask."""
        if observed.all(axis=1).any():
            observed = np.ones((1, observed.shape[1]), bool)
        return cls(np.ascontiguousarray(np.packbits(observed, axis=0).T))

    def __add__(self, other: "Meetings") -> "Meetings":
        for side in self, other:
            if np.bitwise_and.reduce(side.bits).any():
                return side
        bits = np.hstack([self.bits, other.bits])
        return Meetings(_thinned(bits) if bits.shape[1] > 1024 else bits)

    def strips(self) -> Iterator[tuple[slice, BoolArray]]:
        """Yield, a strip of rows at a time, the matrix of the pairs that were seen together."""
        words = _words(self.bits)
        for strip in strips(len(words)):
            yield strip, _first_meetings(words, strip.start, strip.stop) >= 0

    def unseen_counts(self) -> IntArray:
        """Count, for each variable, the others that it never met."""
        if np.bitwise_and.reduce(self.bits).any():
            return np.zeros(len(self.bits), int)
        return np.concatenate([np.count_nonzero(~seen, axis=1) for _, seen in self.strips()])

    def pairs(self, *, seen: bool) -> IntArray:
        """List the pairs (i, j), with i < j, that were or were not seen together."""
        return np.concatenate(
            [
                np.argwhere(np.triu(met == seen, strip.start + 1)) + np.array([strip.start, 0])
                for strip, met in self.strips()
            ]
        )


@dataclass(frozen=True, eq=False)
class Coverage:
    """What `estimate` saw of a table.

    Attributes
    ----------
    rows : int
        The rows with at least one observed cell.
    rows_used, discounted : ndarray of int
        For each variable, its observed cells, and those of them that were discounted as wild.
    unseen_pairs : int
        The pairs of variables that no row holds together.
    meetings : Meetings
        Which pairs those are.
    dropped : pandas.Index or ndarray
        The labels or positions of the columns that were left out.
    """

    rows: int
    rows_used: IntArray
    discounted: IntArray
    unseen_pairs: int
    meetings: Meetings
    dropped: Any


@dataclass(frozen=True, eq=False)
class Calm:
    """The robust fit before the risk of wild rows is added back. A refit resumes from it.

    Attributes
    ----------
    shift, noise : ndarray
        Each mean less the model's, and each residual variance, on the correlation scale.
    common : float
        The loadings over the model's.
    """

    shift: FloatArray
    noise: FloatArray
    common: float


def _words(bits: Any) -> Any:
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64)


def _thinned(bits: Any) -> Any:
    """Keep only the words in which some pair meets for the first time."""
    words = _words(bits)
    needed = np.zeros(words.shape[1] + 1, bool)
    for strip in strips(len(words)):
        needed[_first_meetings(words, strip.start, strip.stop)] = True
    return np.ascontiguousarray(words[:, needed[:-1]]).view(np.uint8)


@kernel
def _first_meetings(words: Any, start: int, stop: int) -> IntArray:
    first = np.full((stop - start, len(words)), -1, np.int32)
    for i in range(start, stop):
        for j in range(len(words)):
            for word in range(words.shape[1]):
                if words[i, word] & words[j, word]:
                    first[i - start, j] = word
                    break
    return first
