"""Products with a mask that work on its bits, at about twice the speed of BLAS."""

from typing import Any

import numpy as np

from factorcorr.core.compiled import kernel
from factorcorr.core.types import BoolArray, FloatArray


def masked_products(values: FloatArray, mask: BoolArray) -> tuple[FloatArray, ...]:
    """Return ``mask.T`` times each of `mask`, `values` and ``values**2``."""
    bits = _packed(mask)
    return _counts(np.ascontiguousarray(bits.T).view(np.uint64)), *_sums(values, bits)


@kernel
def _packed(mask: BoolArray) -> Any:
    """Pack each eight rows into a row of bytes, and pad the columns to whole words."""
    bits = np.zeros((8 * ((len(mask) + 63) // 64), mask.shape[1]), np.uint8)
    for row in range(len(mask)):
        target, shift = bits[row // 8], row % 8
        for at in range(len(target)):
            target[at] |= mask[row, at] << shift
    return bits


@kernel
def _counts(words: Any) -> FloatArray:
    counts, u = np.empty((len(words), len(words))), np.uint64
    for i in range(len(words)):
        for j in range(i + 1):
            total = u(0)
            for at in range(words.shape[1]):
                # The compiler knows these four lines as one population count.
                x = words[i, at] & words[j, at]
                x -= (x >> u(1)) & u(0x5555555555555555)
                x = (x & u(0x3333333333333333)) + ((x >> u(2)) & u(0x3333333333333333))
                x = (x + (x >> u(4))) & u(0x0F0F0F0F0F0F0F0F)
                total += (x * u(0x0101010101010101)) >> u(56)
            counts[i, j] = counts[j, i] = total
    return counts


@kernel
def _sums(values: FloatArray, bits: Any) -> tuple[FloatArray, FloatArray]:
    """Sum the values and their squares under each column of the mask.

    Every column of the mask picks one of the 256 subsets of each eight rows, so the sums of all
    subsets are tabulated first (the method of the Four Russians).
    """
    height, size = values.shape
    width, groups = 32, 4
    sums, squares = np.empty((size, size)), np.empty((size, size))
    tables, cells = np.zeros((groups, 256, 2 * width)), np.zeros(2 * width)
    totals = np.empty((size, 2 * width))
    for left in range(0, size, width):
        columns = min(width, size - left)
        totals[:] = 0.0
        for first in range(0, len(bits), groups):
            picks = bits[first:]
            for group in range(groups):
                top, table = 8 * (first + group), tables[group]
                for bit in range(min(8, height - top)):
                    for at in range(columns):
                        cells[at] = values[top + bit, left + at]
                        cells[width + at] = cells[at] ** 2
                    for subset in range(1 << bit):
                        without, with_row = table[subset], table[subset + (1 << bit)]
                        for at in range(len(cells)):
                            with_row[at] = without[at] + cells[at]
            for j in range(size):
                a, b = tables[0, picks[0, j]], tables[1, picks[1, j]]
                c, d = tables[2, picks[2, j]], tables[3, picks[3, j]]
                total = totals[j]
                for at in range(len(total)):
                    total[at] += a[at] + b[at] + c[at] + d[at]
        for j in range(size):
            for at in range(columns):
                sums[j, left + at], squares[j, left + at] = totals[j, at], totals[j, width + at]
    return sums, squares
