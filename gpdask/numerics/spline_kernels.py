"""The reproducing kernels of cubic splines, and of their tensor products.

Points are covariates x rows, each centred in a domain of length one, so a value is also its k₁.
A term is a pair of covariates, or one and `ALONE`. It has a weight θ for each of its kernels: R for
a main effect, and RL, LR and RR for an interaction. Kernels are cheaper to recompute than to keep.
"""

import numpy as np

from gpdask.numerics.arrays import Floats, Indices
from gpdask.numerics.jit import compiled, inlined

ALONE = -1
KERNELS_PER_TERM = 3


@inlined
def _cubic(s: float, t: float) -> float:
    """k₂(s)k₂(t) − k₄(|s − t|)"""
    square = (abs(s - t) - 0.5) ** 2
    k4 = (square * (square - 0.5) + 7 / 240) * (1 / 24)
    return (s * s - 1 / 12) * 0.25 * (t * t - 1 / 12) - k4


@inlined
def _tensor(s1: float, t1: float, s2: float, t2: float) -> tuple[float, float, float]:
    first, second = _cubic(s1, t1), _cubic(s2, t2)
    return first * s2 * t2, s1 * t1 * second, first * second


@compiled
def linear_parts(points: Floats, terms: Indices) -> Floats:
    """The unpenalised columns, as rows: the intercept's, then each term's."""
    out = np.ones((len(terms) + 1, points.shape[1]))
    for term in range(len(terms)):
        for covariate in terms[term]:
            if covariate != ALONE:
                for row in range(points.shape[1]):
                    out[term + 1, row] *= points[covariate, row]
    return out


@compiled
def add_kernels(points: Floats, knots: Floats, terms: Indices, thetas: Floats, out: Floats) -> None:
    """out += Σ θ · kernel, as knots x rows."""
    for knot in range(knots.shape[1]):
        for term in range(len(terms)):
            _add_term(points, knots, knot, terms[term], thetas[term], 1.0, out[knot])


@inlined
def _add_term(
    points: Floats, knots: Floats, knot: int, term: Indices, theta: Floats, by: float, out: Floats
) -> None:
    i, j, a, b, c = term[0], term[1], by * theta[0], by * theta[1], by * theta[2]
    s1, t1, s2, t2 = knots[i, knot], points[i], knots[j, knot], points[j]
    if j == ALONE:
        for row in range(len(out)):
            out[row] += a * _cubic(s1, t1[row])
    else:
        for row in range(len(out)):
            rl, lr, rr = _tensor(s1, t1[row], s2, t2[row])
            out[row] += a * rl + b * lr + c * rr


@compiled
def kernel_products(points: Floats, knots: Floats, terms: Indices, weights: Floats) -> Floats:
    """Σ weights ∘ kernel, for `weights` that are knots x rows. Gives terms x kernels."""
    out = np.zeros((len(terms), KERNELS_PER_TERM))
    for term in range(len(terms)):
        i, j = terms[term, 0], terms[term, 1]
        a = b = c = 0.0
        for knot in range(knots.shape[1]):
            s1, t1, s2, t2, w = knots[i, knot], points[i], knots[j, knot], points[j], weights[knot]
            if j == ALONE:
                for row in range(len(w)):
                    a += w[row] * _cubic(s1, t1[row])
            else:
                for row in range(len(w)):
                    rl, lr, rr = _tensor(s1, t1[row], s2, t2[row])
                    a, b, c = a + w[row] * rl, b + w[row] * lr, c + w[row] * rr
        out[term, 0], out[term, 1], out[term, 2] = a, b, c
    return out


@compiled
def term_values(
    points: Floats, knots: Floats, terms: Indices, thetas: Floats, slopes: Floats, weights: Floats
) -> Floats:
    """Each term's fitted component, as terms x rows. `weights` are those of the knots."""
    out = linear_parts(points, terms)[1:]
    for term in range(len(terms)):
        target = out[term]
        for row in range(len(target)):
            target[row] *= slopes[term]
        for knot in range(len(weights)):
            _add_term(points, knots, knot, terms[term], thetas[term], weights[knot], target)
    return out
