"""The compiled loops over cells.

Rows of the factors are a few numbers long, which is too short for the compiler's own vectoriser.
They are padded to a whole number of registers, and the first few functions here spell out the
vector instructions. They share this file with the loops so that numba's cache sees changes to them.

The loops take `lanes`, a tuple as long as a register is wide, which makes the width a constant of
the compiled code. With `ahead` above zero they ask the cache for the cell that far down the list.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import get_or_insert_function

from factorcorr.core.compiled import kernel
from factorcorr.core.types import FloatArray, IntArray

# Calls leave out an intrinsic's first argument, which type checkers cannot follow.
intrinsic: Any = extending.intrinsic

Lanes = tuple[int, ...]
#: The lists themselves are asked for this many times farther ahead than the rows they point to.
_STREAM = 4
_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)


class _Register(types.Type):
    """Several doubles in one vector register."""

    def __init__(self, width: int) -> None:
        super().__init__(f"factorcorr.register{width}")
        self.vector = ir.VectorType(_DOUBLE, width)


extending.register_model(_Register)(
    lambda manager, kind: extending.models.PrimitiveModel(manager, kind, kind.vector)
)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, target: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), target.as_pointer())


@intrinsic
def _load(_: Any, array: Any, offset: Any, lanes: Any) -> Any:
    """Read ``array.flat[offset : offset + len(lanes)]``."""
    register = _Register(len(lanes))

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, register.vector)
        return builder.load(address, align=8)

    return register(array, types.intp, lanes), emit


@intrinsic
def _store(_: Any, array: Any, offset: Any, register: Any) -> Any:
    """Write a register to ``array.flat[offset:]``."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, register.vector)
        builder.store(arguments[2], address, align=8)

    return types.void(array, types.intp, register), emit


@intrinsic
def _prefetch(_: Any, array: Any, offset: Any) -> Any:
    """Start bringing ``array.flat[offset]`` into the cache. An offset past the end is harmless."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, signature, arguments, ir.IntType(8))
        kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
        prefetch = get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(prefetch, [address, _INT(0), _INT(3), _INT(1)])  # Read, keep close, data.

    return types.void(array, types.intp), emit


@intrinsic
def _plus_multiple(_: Any, base: Any, amount: Any, added: Any) -> Any:
    """Return ``base + amount * added`` for a scalar `amount`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        amounts = base.vector(ir.Undefined)
        for lane in range(base.vector.count):
            amounts = builder.insert_element(amounts, arguments[1], _INT(lane))
        product = builder.fmul(amounts, arguments[2], flags=["contract"])
        return builder.fadd(arguments[0], product, flags=["contract"])

    return base(base, types.float64, added), emit


@intrinsic
def _dot(_: Any, left: Any, right: Any) -> Any:
    """Return the inner product of two registers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_DOUBLE, [_DOUBLE, left.vector])
        name = f"llvm.vector.reduce.fadd.v{left.vector.count}f64"
        total = get_or_insert_function(builder.module, kind, name)
        return builder.call(total, [_DOUBLE(-0.0), builder.fmul(*arguments)], fastmath=["reassoc"])

    return types.float64(left, right), emit


@kernel
def predict_cells(
    rows: IntArray,
    runs: IntArray,
    cols: IntArray,
    factors: FloatArray,
    out: FloatArray,
    lanes: Lanes,
    ahead: int,
) -> None:
    """Write cells of ``factors @ factors.T``; those from ``runs[i]`` on are in ``rows[i]``."""
    out[:] = 0.0
    width, last = factors.shape[1], np.uintp(len(cols) - 1)
    for run in range(len(rows)):
        for lane in range(0, width, len(lanes)):
            own = _load(factors, rows[run] * width + lane, lanes)
            for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
                if ahead:
                    _prefetch(cols, cell + np.uintp(_STREAM * ahead))
                    _prefetch(factors, cols[min(cell + np.uintp(ahead), last)] * width + lane)
                out[cell] += _dot(own, _load(factors, cols[cell] * width + lane, lanes))


@kernel
def add_product(
    rows: IntArray,
    runs: IntArray,
    cols: IntArray,
    values: FloatArray,
    block: FloatArray,
    out: FloatArray,
    lanes: Lanes,
    ahead: int,
) -> None:
    """Add ``(R + R.T) @ block`` to `out`, where R holds `values` in the listed cells."""
    width, last = block.shape[1], np.uintp(len(cols) - 1)
    for run in range(len(rows)):
        for lane in range(0, width, len(lanes)):
            row = rows[run] * width + lane
            own = _load(block, row, lanes)
            total = _plus_multiple(own, -1.0, own)
            for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
                if ahead:
                    soon = cols[min(cell + np.uintp(ahead), last)] * width + lane
                    _prefetch(block, soon)
                    _prefetch(out, soon)
                col, value = cols[cell] * width + lane, values[cell]
                total = _plus_multiple(total, value, _load(block, col, lanes))
                _store(out, col, _plus_multiple(_load(out, col, lanes), value, own))
            _store(out, row, _plus_multiple(_load(out, row, lanes), 1.0, total))


@kernel
def add_vector_product(
    rows: IntArray,
    runs: IntArray,
    cols: IntArray,
    values: FloatArray,
    vector: FloatArray,
    out: FloatArray,
    ahead: int,
) -> None:
    """Do as `add_product` for one vector."""
    for run in range(len(rows)):
        own, total = vector[rows[run]], 0.0
        for cell in range(np.uintp(runs[run]), np.uintp(runs[run + 1])):
            if ahead:
                _prefetch(values, cell + np.uintp(_STREAM * ahead))
                _prefetch(cols, cell + np.uintp(_STREAM * ahead))
            col, value = np.uint32(cols[cell]), values[cell]
            total += value * vector[col]
            out[col] += value * own
        out[rows[run]] += total


@kernel
def add_tile_product(
    tile: FloatArray, top: int, left: int, vector: FloatArray, out: FloatArray
) -> None:
    """Do as `add_vector_product` for a dense tile, reading it once where BLAS would twice."""
    across, out_across = vector[left:], out[left:]
    for row in range(len(tile)):
        values, own, total = tile[row], vector[top + row], 0.0
        for col in range(len(values)):
            total += values[col] * across[col]
            out_across[col] += values[col] * own
        out[top + row] += total


@kernel
def tile_positions(
    rows: IntArray, cols: IntArray, corners: IntArray, strips: IntArray, deep: int, wide: int
) -> IntArray:
    """Return where cells stand in a run of tiles, of which those at `strips` start a new row.

    A row of `corners` has a tile's first position, top row, and first and end columns.
    """
    positions = np.empty(len(rows), np.int64)
    for cell in range(len(rows)):
        first = strips[rows[cell] // deep]
        offset, top, left, right = corners[first + (cols[cell] - corners[first, 2]) // wide]
        positions[cell] = offset + (rows[cell] - top) * (right - left) + cols[cell] - left
    return positions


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
