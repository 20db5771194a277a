"""The penalty of a ridge regression, by generalised cross validation.

The cross-products are reduced once to tridiagonal form. Each penalty then costs one short
recurrence, which gives the score's slope too, so the minimum is found to full precision.
"""

import numpy as np

from gpdask.numerics.arrays import Floats
from gpdask.numerics.jit import compiled_in_order
from gpdask.numerics.tridiagonal import tridiagonalise

ALPHA = 1.4
"""What a degree of freedom costs. Plain GCV, with 1, now and then undersmooths badly."""
DECADES = 6
"""How far the penalty may move from its start. In the last decade down, α rises."""

_HIGHEST_ALPHA = 3.0
_STEP, _PRECISION, _MOST_STEPS = 0.5, 1e-11, 100
_LN_10 = np.log(10)


@compiled_in_order
def gcv_score(rss: float, freedom: float, rows: int) -> float:
    """`freedom` is the trace of the hat matrix."""
    spare = 1 - ALPHA * freedom / rows
    return rss / rows / spare**2 if spare > 0 else np.inf


@compiled_in_order
def best_penalty(products: Floats, start: float, rows: int, unpenalised: int) -> float:
    """The local minimum that lies downhill from `start`.

    `products` are those of the ridge's columns and, last, the response, all made orthogonal to the
    unpenalised columns.
    """
    diagonal, beside, _ = tridiagonalise(products.copy())
    problem = (diagonal, beside * beside, start, rows, unpenalised)
    near, at_near = 0.0, _slope(0.0, *problem)
    step = _STEP if at_near < 0 else -_STEP
    far, at_far = step, _slope(step, *problem)
    while at_near * at_far > 0 and abs(far) < DECADES:
        near, at_near, far = far, at_far, far + step
        at_far = _slope(far, *problem)

    for _ in range(_MOST_STEPS):  # The Illinois method.
        if not at_near * at_far < 0 or abs(far - near) < _PRECISION:
            break
        between = far - at_far * (far - near) / (at_far - at_near)
        at_between = _slope(between, *problem)
        near, at_near = (far, at_far) if at_between * at_far < 0 else (near, at_near / 2)
        far, at_far = between, at_between
    return float(start * 10**far)


@compiled_in_order
def _slope(
    decades: float, diagonal: Floats, squares: Floats, start: float, rows: int, unpenalised: int
) -> float:
    """A positive multiple of the score's slope in log λ. Negative where the score is infinite."""
    penalty, size = start * 10**decades, len(diagonal) - 1
    # What each pivot takes from the next, with its two derivatives in λ. The response comes last.
    taken = taken1 = taken2 = trace = trace_of_square = 0.0
    for k in range(size):
        inverse = 1 / (diagonal[k] + penalty - taken)
        first, second = (1 - taken1) * inverse, -taken2 * inverse
        trace += first
        trace_of_square += first * first - second
        taken = squares[k] * inverse
        taken1, taken2 = -taken * first, taken * (2 * first * first - second)
    rss, rss_slope = diagonal[size] - taken + penalty * taken1, penalty**2 * taken2
    freedom = unpenalised + size - penalty * trace
    freedom_slope = penalty * (penalty * trace_of_square - trace)

    overshoot = max(-decades - (DECADES - 1), 0.0)
    alpha = ALPHA + (_HIGHEST_ALPHA - ALPHA) * overshoot
    alpha_slope = (ALPHA - _HIGHEST_ALPHA) / _LN_10 if overshoot else 0.0
    cost_slope = alpha * freedom_slope + alpha_slope * freedom
    return float(rss_slope * (rows - alpha * freedom) + 2 * rss * cost_slope)
