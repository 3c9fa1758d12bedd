"""The compiled loops over cells.

Rows of the factors are a few numbers long, which is too short for the compiler's own vectoriser.
They are padded to a multiple of `LANES`, and the first few functions here spell out the vector
instructions. They share this file with the loops so that numba's cache sees changes to them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray

# Calls leave out an intrinsic's first argument, which type checkers cannot follow.
intrinsic: Any = extending.intrinsic

LANES = 4
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)


class _Register(types.Type):
    """`LANES` doubles in one vector register."""


_REGISTER = _Register("factorcorr.register")
extending.register_model(_Register)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, _VECTOR)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    matrix, row, col = arguments[:3]
    array = context.make_array(signature.args[0])(context, builder, matrix)
    offset = builder.add(builder.mul(row, builder.extract_value(array.shape, 1)), col)
    return builder.bitcast(builder.gep(array.data, [offset]), _VECTOR.as_pointer())


@intrinsic
def _load(_: Any, matrix: Any, row: Any, col: Any) -> Any:
    """Read ``matrix[row, col : col + LANES]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _REGISTER(matrix, types.intp, types.intp), emit


@intrinsic
def _store(_: Any, matrix: Any, row: Any, col: Any, register: Any) -> Any:
    """Write ``matrix[row, col : col + LANES]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=8)

    return types.void(matrix, types.intp, types.intp, register), emit


@intrinsic
def _plus_multiple(_: Any, base: Any, amount: Any, added: Any) -> Any:
    """Return ``base + amount * added`` for a scalar `amount`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        amounts = _VECTOR(ir.Undefined)
        for lane in range(LANES):
            amounts = builder.insert_element(amounts, arguments[1], ir.IntType(32)(lane))
        product = builder.fmul(amounts, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return _REGISTER(base, types.float64, added), emit


@intrinsic
def _dot(_: Any, left: Any, right: Any) -> Any:
    """Return the inner product of two registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        product = builder.fmul(*arguments)
        a, b, c, d = (builder.extract_element(product, ir.IntType(32)(k)) for k in range(LANES))
        return builder.fadd(builder.fadd(a, c), builder.fadd(b, d))

    return types.float64(left, right), emit


@kernel
def predict_cells(
    rows: IntArray, runs: IntArray, cols: IntArray, factors: FloatArray, out: FloatArray
) -> None:
    """Write cells of ``factors @ factors.T``; those from ``runs[i]`` on are in ``rows[i]``."""
    out[:] = 0.0
    for run in range(len(rows)):
        for lane in range(0, factors.shape[1], LANES):
            own = _load(factors, rows[run], lane)
            for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
                out[cell] += _dot(own, _load(factors, cols[cell], lane))


@kernel
def add_product(
    rows: IntArray,
    runs: IntArray,
    cols: IntArray,
    values: FloatArray,
    block: FloatArray,
    out: FloatArray,
) -> None:
    """Add ``(R + R.T) @ block`` to `out`, where R holds `values` in the listed cells."""
    for run in range(len(rows)):
        row = rows[run]
        for lane in range(0, block.shape[1], LANES):
            own = _load(block, row, lane)
            total = _plus_multiple(own, -1.0, own)
            for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
                col, value = cols[cell], values[cell]
                total = _plus_multiple(total, value, _load(block, col, lane))
                _store(out, col, lane, _plus_multiple(_load(out, col, lane), value, own))
            _store(out, row, lane, _plus_multiple(_load(out, row, lane), 1.0, total))


@kernel
def add_vector_product(
    rows: IntArray,
    runs: IntArray,
    cols: IntArray,
    values: FloatArray,
    vector: FloatArray,
    out: FloatArray,
) -> None:
    """Do as `add_product` for one vector."""
    for run in range(len(rows)):
        own, total = vector[rows[run]], 0.0
        for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
            col, value = np.uint32(cols[cell]), values[cell]
            total += value * vector[col]
            out[col] += value * own
        out[rows[run]] += total


@kernel
def squared_loss(fitted: FloatArray, target: FloatArray, weight: FloatArray) -> float:
    """Return half the weighted sum of squares, and overwrite `fitted` with the forces."""
    total = 0.0
    for cell in range(len(fitted)):
        error = target[cell] - fitted[cell]
        fitted[cell] = weight[cell] * error
        total += fitted[cell] * error
    return total / 2


@kernel
def huber_loss(
    fitted: FloatArray,
    target: FloatArray,
    weight: FloatArray,
    low: FloatArray,
    high: FloatArray,
    bound: float,
) -> float:
    """Do as `squared_loss`, after a sparse part has taken what lies outside [low, high]."""
    total = 0.0
    for cell in range(len(fitted)):
        residual = target[cell] - fitted[cell]
        clipped = min(max(residual, low[cell]), high[cell])
        sparse = min(max(residual - clipped, -bound), bound)
        # Not residual - sparse, which would lose the error to rounding beside a huge outlier.
        error = clipped + ((residual - clipped) - sparse)
        fitted[cell] = weight[cell] * error
        total += weight[cell] * (error * error / 2 + clipped * sparse)
    return total


@kernel
def sparse_or_curvature(
    fitted: FloatArray,
    target: FloatArray,
    weight: FloatArray,
    low: FloatArray,
    high: FloatArray,
    bound: float,
    curvature: bool,
) -> None:
    """Overwrite `fitted` with the sparse part of `huber_loss`, or with its second derivative."""
    for cell in range(len(fitted)):
        residual = target[cell] - fitted[cell]
        excess = residual - min(max(residual, low[cell]), high[cell]) if weight[cell] else 0.0
        quadratic = (excess == 0) | (abs(excess) >= bound)
        fitted[cell] = weight[cell] * quadratic if curvature else min(max(excess, -bound), bound)
