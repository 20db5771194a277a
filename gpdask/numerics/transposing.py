"""Turning a table of bytes from lines x markers to markers x lines."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpdask.numerics.jit import compiled
from gpdask.numerics.text import Bytes

_SQUARE, _TILE = 16, 512


@compiled
def transposed(codes: Bytes) -> Bytes:
    """`codes.T.copy()`, by squares of 16 bytes that are turned in vector registers."""
    rows, columns = codes.shape
    out = np.empty((columns, rows), np.uint8)
    if min(rows, columns) < _SQUARE:
        for row in range(rows):
            for column in range(columns):
                out[column, row] = codes[row, column]
        return out
    for tile in range(0, columns, _TILE):
        for first_row in range(0, rows, _SQUARE):
            for first_column in range(tile, min(tile + _TILE, columns), _SQUARE):
                # At an edge, the last square overlaps the one before.
                row, column = min(first_row, rows - _SQUARE), min(first_column, columns - _SQUARE)
                _turn_square(codes, row * columns + column, out, column * rows + row)
    return out


def _square_turner(_: Any, source: Any, start: Any, target: Any, end: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        vector, half = ir.VectorType(ir.IntType(8), _SQUARE), _SQUARE // 2

        def addresses(side: int) -> list[Any]:
            array = context.make_array(signature.args[side])(context, builder, arguments[side])
            width, first = builder.extract_value(array.shape, 1), arguments[side + 1]
            offsets = (
                builder.add(first, builder.mul(width, width.type(i))) for i in range(_SQUARE)
            )
            return [
                builder.bitcast(builder.gep(array.data, [i]), vector.as_pointer()) for i in offsets
            ]

        interleavings = [
            ir.VectorType(ir.IntType(32), _SQUARE)([i + j for i in part for j in (0, _SQUARE)])
            for part in (range(half), range(half, _SQUARE))
        ]
        rows = [builder.load(address, align=1) for address in addresses(0)]
        for _ in range(4):  # Each round moves one bit of the row number into the column number.
            pairs = zip(rows[:half], rows[half:], strict=True)
            rows = [builder.shuffle_vector(*pair, how) for pair in pairs for how in interleavings]
        for row, address in zip(rows, addresses(2), strict=True):
            builder.store(row, address, align=1)

    return types.void(source, types.intp, target, types.intp), generate


_turn_square: Any = intrinsic(_square_turner)
