"""Single passes over a block of calls. A call is present if it is at least zero."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpdask.numerics.arrays import MISSING, Calls, Floats, Indices
from gpdask.numerics.jit import compiled


@compiled
def take_lines(calls: Calls, lines: Indices) -> Calls:
    """`calls[:, lines]`, several times faster than NumPy does it."""
    out = np.empty((len(calls), len(lines)), calls.dtype)
    for marker in range(len(calls)):
        row, target = calls[marker], out[marker]
        for line in range(len(lines)):
            target[line] = row[np.uint64(lines[line])]
    return out


@compiled
def count_calls(calls: Calls, classes: int) -> NDArray[np.int32]:
    """How many lines have each dosage from 0 to `classes - 1`, as markers x classes."""
    counts = np.empty((len(calls), classes), np.int32)
    for marker in range(len(calls)):
        row = calls[marker]
        for dosage in range(classes):
            count, wanted = np.int32(0), np.int8(dosage)
            for line in range(len(row)):
                count = np.int32(count + (row[line] == wanted))
            counts[marker, dosage] = count
    return counts


@compiled
def class_contrast(calls: Calls, dosage: int) -> Calls:
    """Hard calls recoded as 2 where they have this dosage, and 0 where they have another."""
    out = np.empty_like(calls)
    wanted = np.int8(dosage)
    for marker in range(len(calls)):
        row, target = calls[marker], out[marker]
        for line in range(len(row)):
            target[line] = MISSING if row[line] == MISSING else 2 * (row[line] == wanted)
    return out


@compiled
def impute(calls: Calls, means: Floats, origin: float) -> Floats:
    """Dosages minus `origin`, with each marker's mean in place of its missing calls."""
    out = np.empty(calls.shape)
    for marker in range(len(calls)):
        row, target, mean = calls[marker], out[marker], means[marker]
        for line in range(len(row)):
            target[line] = (row[line] if row[line] >= 0 else mean) - origin
    return out


@compiled
def weighted_sums(calls: Calls, means: Floats, origin: float, weights: Floats) -> Floats:
    """`weights @ impute(calls, means, origin)`, without the matrix."""
    out = np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, mean, weight = calls[marker], means[marker], weights[marker]
        for line in range(len(row)):
            out[line] += weight * ((row[line] if row[line] >= 0 else mean) - origin)
    return out


@compiled
def squared_deviations(calls: Calls, means: Floats) -> Floats:
    """Each line's sum of squared deviations from the markers' means."""
    out = np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, mean = calls[marker], means[marker]
        for line in range(len(row)):
            out[line] += (row[line] - mean) ** 2 if row[line] >= 0 else 0.0
    return out


@compiled
def centre(calls: Calls, means: NDArray[Any], out: NDArray[Any]) -> None:
    """Dosages less their marker's mean, with zero for a missing call."""
    for marker in range(len(calls)):
        row, target, mean = calls[marker], out[marker], means[marker]
        for line in range(len(row)):
            target[line] = (row[line] - mean) if row[line] >= 0 else 0
