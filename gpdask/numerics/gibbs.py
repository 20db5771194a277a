"""The one Gibbs sweep of all marker models.

Sixteen markers share each pass over the residuals. Their cross-products keep each right-hand side
current in between, so the chain is the ordinary single-site one. An effect is integrated out of
the draw that includes or excludes it.
"""

from typing import NamedTuple

import numpy as np

from gpdask.numerics import marker_priors as priors
from gpdask.numerics.arrays import Floats, Floats32
from gpdask.numerics.centred import WORK_SIZE, add_centred, centred_products
from gpdask.numerics.draws import Stream, f32, fill_normal, fill_uniform, log32, logistic32
from gpdask.numerics.jit import compiled
from gpdask.numerics.marker_priors import MarkerPrior
from gpdask.numerics.packed import BLOCK, Words, code_scales
from gpdask.numerics.trial_draws import TrialState

DRAW, MEAN, SECOND_MOMENT, PROBABILITY = range(4)
"""Rows of the sums over iterations. The last three are of conditional expectations."""

_TILE = 512  # Markers whose draws are prepared together, in the first-level cache.


class Markers(NamedTuple):
    """A run of markers, padded to whole blocks, with one chain's share of them."""

    words: Words
    size: int
    means: Floats32
    cross: Floats32
    effects: Floats32
    sums: Floats32


class Lines(NamedTuple):
    mask: Floats32
    """Each training line's weight, which the other two are multiplied by. Zero elsewhere."""
    response: Floats32
    residuals: Floats32


@compiled
def iterate(
    markers: Markers,
    lines: Lines,
    trial: TrialState | None,
    prior: MarkerPrior,
    state: Floats,
    stream: Stream,
    random: np.random.Generator,
    trace: Floats,
    is_last_run: bool,
) -> None:
    """Sweep a run of markers once for each row of `trace`. The last run ends each iteration."""
    work = np.empty((8, _TILE), np.float32)
    for iteration in range(len(trace)):
        for first in range(0, markers.size, _TILE):
            _sweep_tile(markers, first, lines, prior, state, stream, random, work)
        if is_last_run:
            priors.draw_hyperparameters(
                prior, state, random, lines.response, lines.residuals, trial
            )
            for i in range(priors.TRACED):
                trace[iteration, i] = state[i]


@compiled
def _sweep_tile(
    markers: Markers,
    first: int,
    lines: Lines,
    prior: MarkerPrior,
    state: Floats,
    stream: Stream,
    random: np.random.Generator,
    work: Floats32,
) -> None:
    effects, cross = markers.effects[first : first + _TILE], markers.cross[first:]
    size, count = len(effects), min(_TILE, markers.size - first)
    variances, shrinkage, noise, hurdles = (
        work[0, :size],
        work[1, :size],
        work[2, :size],
        work[3, :size],
    )
    odds, sides, squares = work[4, :size], work[5, :size], work[6, :size]
    residual, stretch = f32(state[priors.NOISE]), f32(state[priors.STRETCH])
    selects = state[priors.INCLUSION] < 1
    gain = f32(0.5) / residual

    for j in range(size):
        effects[j] *= stretch
        squares[j] = cross[j, j % BLOCK]
    priors.draw_variances(prior, state, stream, random, effects, count, (noise, hurdles), variances)
    fill_normal(stream, noise)
    for j in range(size):
        shrinkage[j] = variances[j] / (variances[j] * squares[j] + residual)
        noise[j] *= np.sqrt(shrinkage[j] * residual)
    # A marker is included if shrinkage * side² passes its hurdle.
    if selects:
        prior_odds = f32(np.log(state[priors.INCLUSION] / (1 - state[priors.INCLUSION])))
        fill_uniform(stream, hurdles)
        for j in range(size):
            odds[j] = prior_odds - f32(0.5) * log32(f32(1) + variances[j] * squares[j] / residual)
            hurdles[j] = (log32(hurdles[j] / (f32(1) - hurdles[j])) - odds[j]) / gain
    else:
        odds.fill(np.inf)
        hurdles.fill(-np.inf)
    hurdles[count:].fill(np.inf)

    _draw_effects(markers, first, lines, squares, shrinkage, noise, hurdles, sides, work[7])

    sums = markers.sums
    draws, means = sums[DRAW, first:], sums[MEAN, first:]
    moments, probabilities = sums[SECOND_MOMENT, first:], sums[PROBABILITY, first:]
    included, sum_of_squares = f32(0), f32(0)
    for j in range(count):
        draws[j] += effects[j]
        included += f32(effects[j] != 0)
        sum_of_squares += effects[j] * effects[j]
    for j in range(count):
        odds[j] = (
            logistic32(odds[j] + gain * shrinkage[j] * sides[j] * sides[j]) if selects else f32(1)
        )
        sides[j] *= shrinkage[j]
    for j in range(count):
        probabilities[j] += odds[j]
        means[j] += odds[j] * sides[j]
    for j in range(count):
        moments[j] += odds[j] * (sides[j] * sides[j] + shrinkage[j] * residual)
    state[priors.INCLUDED] += included if selects else count
    if prior.kind == priors.COMMON:
        state[priors.EVIDENCE] += sum_of_squares


@compiled
def _draw_effects(
    markers: Markers,
    first: int,
    lines: Lines,
    squares: Floats32,
    shrinkage: Floats32,
    noise: Floats32,
    hurdles: Floats32,
    sides: Floats32,
    work: Floats32,
) -> None:
    """Leaves in `sides` each marker's product with the residuals of all the others."""
    words, scales = markers.words, code_scales(markers.words)
    products, changes = work[:WORK_SIZE], work[WORK_SIZE:]
    effects, cross = markers.effects[first:], markers.cross[first:]
    for start in range(0, len(sides), BLOCK):
        block, means = (first + start) // BLOCK, markers.means[first + start :]
        centred_products(words, block, scales, means, lines.residuals, products)
        moved = False
        for k in range(BLOCK):
            j = np.uint64(start + k)
            side = products[k] + squares[j] * effects[j]
            mean = shrinkage[j] * side
            effect = mean + noise[j] if mean * side > hurdles[j] else f32(0)
            change = effects[j] - effect
            for other in range(BLOCK):
                products[other] += cross[j, other] * change
            sides[j], effects[j], changes[k] = side, effect, change
            moved |= change != 0
        if moved:
            add_centred(words, block, scales, means, changes, lines.mask, lines.residuals)
