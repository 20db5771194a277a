"""Symmetric matrices in tridiagonal form, which costs a fraction of a full eigendecomposition."""

import numpy as np

from gpdask.numerics.arrays import Floats
from gpdask.numerics.jit import compiled
from gpdask.numerics.lapack import AS_IS, LEFT, UPPER, routine

_sytrd, _sterf, _stemr, _ormtr = (
    routine("lapack", name) for name in ("dsytrd", "dsterf", "dstemr", "dormtr")
)
_VECTORS, _BY_INDEX = (np.uint8(ord(letter)) for letter in "VI")
_WORK_PER_ROW, _WORK_FOR_REFLECTORS = 32, 65 * 64
_ROUNDING = 1e-10


@compiled
def tridiagonalise(matrix: Floats) -> tuple[Floats, Floats, Floats]:
    """The diagonal, the entries beside it, and the scales of the reflectors left in `matrix`.

    Only the lower triangle is read. The last coordinate is never rotated.
    """
    size, info = len(matrix), np.zeros(1, np.int32)
    diagonal, beside, scales = np.zeros(size), np.zeros(size), np.zeros(size)
    work = np.empty(_WORK_PER_ROW * size)
    _sytrd((UPPER, size, matrix, size, diagonal, beside, scales, work, len(work), info))
    return diagonal, beside, scales


@compiled
def count_for_share(values: Floats, total: float, share: float) -> int:
    """How many of the leading `values` it takes to reach a share of the total."""
    return min(int((np.cumsum(values) < (share - _ROUNDING) * total).sum()) + 1, len(values))


@compiled
def leading_eigenpairs(matrix: Floats, share: float) -> tuple[Floats, Floats]:
    """The fewest eigenvalues that make up a share of the trace, largest first, and their vectors.

    The vectors are rows. The matrix, of which only the lower triangle is read, is overwritten.
    """
    size, info = len(matrix), np.zeros(1, np.int32)
    diagonal, beside, scales = tridiagonalise(matrix)
    values = diagonal.copy()
    _sterf((size, values, beside.copy(), info))
    count = count_for_share(values[::-1].copy(), diagonal.sum(), share)

    vectors, found = np.empty((count, size)), np.zeros(1, np.int32)
    support, integers = np.empty(2 * count, np.int32), np.empty(10 * size, np.int32)
    work = np.empty(_WORK_PER_ROW * size + _WORK_FOR_REFLECTORS)
    wanted = (_VECTORS, _BY_INDEX, size, diagonal, beside, 0.0, 0.0, size - count + 1, size)
    outputs = (found, values, vectors, size, count, support, 0)
    _stemr(wanted + outputs + (work, len(work), integers, len(integers), info))
    if info[0]:
        raise ArithmeticError("the eigenvectors did not converge")
    reflectors = (LEFT, UPPER, AS_IS, size, count, matrix, size, scales)
    _ormtr(reflectors + (vectors, size, work, len(work), info))  # noqa: RUF005
    return values[:count][::-1].copy(), vectors[::-1].copy()
