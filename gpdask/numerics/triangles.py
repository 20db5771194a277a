"""Passes over the lower triangle of a symmetric matrix."""

import numpy as np

from gpdask.numerics.arrays import Floats, Indices
from gpdask.numerics.jit import compiled

_BLOCK = 32


@compiled
def mirror_lower(matrix: Floats) -> None:
    """Copy the lower triangle onto the upper, in blocks that stay in the cache."""
    size = len(matrix)
    for top in range(0, size, _BLOCK):
        for column in range(top, size):
            for row in range(top, min(top + _BLOCK, column)):
                matrix[row, column] = matrix[column, row]


@compiled
def take_lower(matrix: Floats, lines: Indices, out: Floats) -> float:
    """Copy the rows and columns `lines` to `out`. Gives the sum over both triangles."""
    total = 0.0
    for i in range(len(lines)):
        row, target = matrix[lines[i]], out[i]
        for j in range(i + 1):
            target[j] = row[np.uint64(lines[j])]
            total += 2 * target[j]
        total -= target[i]
    return total


@compiled
def weighted_sum_lower(matrices: Floats, weights: Floats, ridge: Floats, out: Floats) -> None:
    """out = Σ weight * matrix + diag(ridge)"""
    for i in range(len(out)):
        target = out[i, : i + 1]
        target.fill(0.0)
        for k in range(len(matrices)):
            row, weight = matrices[k, i], weights[k]
            for j in range(i + 1):
                target[j] += weight * row[j]
        target[i] += ridge[i]


@compiled
def trace_of_product(matrix: Floats, other: Floats) -> float:
    trace = 0.0
    for i in range(len(matrix)):
        row, other_row, inner = matrix[i], other[i], 0.0
        for j in range(i):
            inner += row[j] * other_row[j]
        trace += 2 * inner + row[i] * other_row[i]
    return trace


@compiled
def column_squares(triangular: Floats) -> Floats:
    sums = np.zeros(len(triangular))
    for i in range(len(triangular)):
        row = triangular[i]
        for j in range(i + 1):
            sums[j] += row[j] * row[j]
    return sums


@compiled
def add_at(matrix: Floats, lines: Indices, part: Floats) -> None:
    """Add `part` to the rows and columns `lines`, which ascend."""
    for i in range(len(lines)):
        row, target = part[i], matrix[lines[i]]
        for j in range(i + 1):
            target[np.uint64(lines[j])] += row[j]
