"""Linear functions of centred dosages, summed a block of markers at a time."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpdask.numerics.arrays import Calls, Floats
from gpdask.numerics.calls import centre
from gpdask.numerics.jit import compiled

_MOST_FUNCTIONS_WITHOUT_BLAS = 6
_MARKERS_PER_PRODUCT = 512


def add_scores(scores: Floats, calls: Calls, means: Floats, loadings: NDArray[Any]) -> None:
    """scores += loadings.T @ centred calls. Short loadings are summed in float32."""
    if loadings.dtype == np.float64 and len(scores) <= _MOST_FUNCTIONS_WITHOUT_BLAS:
        _add_directly(scores, calls, means, loadings)
        return
    precision = np.promote_types(loadings.dtype, np.float32)
    work = np.empty((_MARKERS_PER_PRODUCT, calls.shape[1]), precision)
    total = np.zeros(scores.shape, precision)
    for start in range(0, len(calls), len(work)):
        part = slice(start, start + len(work))
        centre(calls[part], means[part].astype(precision), centred := work[: len(calls[part])])
        total += loadings[part].astype(precision).T @ centred
    scores += total


@compiled
def _add_directly(scores: Floats, calls: Calls, means: Floats, loadings: Floats) -> None:
    """Two markers at a time, which halves the traffic to the sums."""
    for first in range(0, len(calls), 2):
        second = min(first + 1, len(calls) - 1)
        a, b, mean_a, mean_b = calls[first], calls[second], means[first], means[second]
        for function in range(len(scores)):
            sums, weight_a = scores[function], loadings[first, function]
            weight_b = loadings[second, function] * (second != first)
            for line in range(len(sums)):
                centred_a = a[line] - mean_a if a[line] >= 0 else 0.0
                centred_b = b[line] - mean_b if b[line] >= 0 else 0.0
                sums[line] += weight_a * centred_a + weight_b * centred_b


@compiled
def sum_where_called(calls: Calls, weights: Floats) -> Floats:
    """For each line, the total weight of the markers at which it has a call."""
    sums = np.zeros(calls.shape[1])
    for marker in range(len(calls)):
        row, weight = calls[marker], weights[marker]
        for line in range(len(row)):
            sums[line] += weight if row[line] >= 0 else 0.0
    return sums
