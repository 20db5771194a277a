"""SciPy's BLAS and LAPACK, in place, without the GIL, and callable from compiled code.

Matrices are C-ordered. Of a symmetric or triangular one, only the lower triangle counts.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba.core import cgutils, types
from numba.extending import get_cython_function_address, intrinsic

from gpdask.numerics.arrays import Floats, Floats32
from gpdask.numerics.jit import compiled

# Fortran sees each matrix transposed, so our lower triangle is its upper one.
UPPER, LEFT, RIGHT, AS_IS, TRANSPOSED = (np.uint8(ord(letter)) for letter in "ULRNT")
_BLOCK_ROWS, _SIZE_PER_BLOCK_ROWS = 48, 500


def routine(library: str, name: str) -> Any:
    """An intrinsic that passes a tuple of arrays and scalars to a Fortran routine.

    If the first array is float32, it calls the routine of that precision.
    """
    # Code that calls a named symbol can be cached. Code that holds an address cannot.
    names = {types.float64: name, types.float32: f"s{name[1:]}"}
    for each in names.values():
        address = get_cython_function_address(f"scipy.linalg.cython_{library}", each)
        binding.add_symbol(f"gpdask_{each}", address)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointers = []
        real = next(kind.dtype for kind in signature.args[0] if isinstance(kind, types.Array))
        values = cgutils.unpack_tuple(builder, arguments[0])
        for kind, value in zip(signature.args[0], values, strict=True):
            if isinstance(kind, types.Array):
                pointer = context.make_array(kind)(context, builder, value).data
            else:
                wanted = types.int32 if isinstance(kind, types.Integer) else real
                narrowed = context.cast(builder, value, kind, wanted)
                pointer = cgutils.alloca_once_value(builder, narrowed)
            pointers.append(builder.bitcast(pointer, cgutils.voidptr_t))
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        symbol = f"gpdask_{names[real]}"
        builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)

    def call(_: Any, arguments: Any) -> Any:
        return types.void(arguments), emit

    return intrinsic(call)


_syrk, _symm, _trmm = (routine("blas", name) for name in ("dsyrk", "dsymm", "dtrmm"))
_potrf, _trtri, _lauum = (routine("lapack", name) for name in ("dpotrf", "dtrtri", "dlauum"))


@compiled
def row_products(rows: Floats, out: Floats) -> None:
    """out = rows @ rows.T"""
    count, length = rows.shape
    _syrk((UPPER, TRANSPOSED, count, length, 1.0, rows, length, 0.0, out, count))


@compiled
def add_column_products(out: Floats, columns: Floats, weight: float) -> None:
    """out += weight * columns.T @ columns, in the top left corner of `out`."""
    length, count = columns.shape
    _syrk((UPPER, AS_IS, count, length, weight, columns, count, 1.0, out, out.shape[1]))


@compiled
def times_symmetric(rows: Floats, symmetric: Floats) -> Floats:
    """rows @ symmetric"""
    count, size = rows.shape
    out = np.empty_like(rows)
    _symm((LEFT, UPPER, size, count, 1.0, symmetric, size, rows, size, 0.0, out, size))
    return out


@compiled
def inverse_cholesky(matrix: Floats) -> float:
    """Replace a matrix by the lower-triangular W for which W.T @ W is its inverse.

    Gives the matrix's log-determinant, or NaN if it is not positive definite. Growing W by blocks
    of rows needs only triangular products, which BLAS runs far faster than LAPACK's solves.
    """
    size, info = len(matrix), np.zeros(1, np.int32)
    log_determinant = 0.0
    step = _BLOCK_ROWS * (1 + size // _SIZE_PER_BLOCK_ROWS)
    for done in range(0, size, step):
        rows, corner, count = matrix[done], matrix[done, done:], min(step, size - done)
        _trmm((LEFT, UPPER, TRANSPOSED, AS_IS, done, count, 1.0, matrix, size, rows, size))
        _syrk((UPPER, TRANSPOSED, count, done, -1.0, rows, size, 1.0, corner, size))
        _potrf((UPPER, count, corner, size, info))
        if info[0]:
            return np.nan
        for i in range(done, done + count):
            log_determinant += 2 * np.log(np.float64(matrix[i, i]))
        _trtri((UPPER, AS_IS, count, corner, size, info))
        _trmm((LEFT, UPPER, AS_IS, AS_IS, done, count, 1.0, matrix, size, rows, size))
        _trmm((RIGHT, UPPER, AS_IS, AS_IS, done, count, -1.0, corner, size, rows, size))
    return log_determinant


@compiled
def whiten_each(whitener: Floats | Floats32, rows: Floats | Floats32) -> None:
    """rows = rows @ whitener.T"""
    count, size = rows.shape
    _trmm((LEFT, UPPER, TRANSPOSED, AS_IS, size, count, 1.0, whitener, size, rows, size))


@compiled
def solve_rows(whitener: Floats, rows: Floats) -> None:
    """rows = rows @ whitener.T @ whitener"""
    count, size = rows.shape
    whiten_each(whitener, rows)
    _trmm((LEFT, UPPER, AS_IS, AS_IS, size, count, 1.0, whitener, size, rows, size))


@compiled
def complete_inverse(whitener: Floats) -> None:
    """whitener = whitener.T @ whitener"""
    _lauum((UPPER, len(whitener), whitener, len(whitener), np.zeros(1, np.int32)))


@compiled
def whiten(whitener: Floats, rows: Floats) -> None:
    """rows = whitener @ rows"""
    count, length = rows.shape
    _trmm((RIGHT, UPPER, AS_IS, AS_IS, length, count, 1.0, whitener, count, rows, length))
