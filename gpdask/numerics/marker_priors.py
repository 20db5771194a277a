"""The priors of the Bayesian alphabet, and the draws of everything but the effects.

The trait has unit variance and mean zero, and the markers are centred, so the intercept drops out
at the cost of one degree of freedom. χ⁻²(ν, S) means S / χ²(ν). Each prior has one top-level scale:

    COMMON     effects ~ N(0, scale), with scale ~ χ⁻²(df, prior_scale)
    STUDENT    effects ~ N(0, v), with v ~ χ⁻²(df, scale) and scale ~ Gamma(shape, rate)
    LAPLACE    effects ~ N(0, v), with v ~ Exponential(mean 2 scale), where scale = σₑ²/λ²
               and λ² ~ Gamma(shape, rate)
"""

from typing import NamedTuple

import numpy as np

from gpdask.numerics.arrays import Floats, Floats32
from gpdask.numerics.draws import Stream, f32, fill_gamma, fill_normal, fill_uniform
from gpdask.numerics.jit import compiled
from gpdask.numerics.mcmc import GENETIC as GENETIC
from gpdask.numerics.mcmc import LINE, VARIANCES
from gpdask.numerics.mcmc import RESIDUAL as RESIDUAL
from gpdask.numerics.trial_draws import TrialState, draw_excess, draw_other_effects

COMMON, STUDENT, LAPLACE = range(3)

# Places in a chain's state, after the variances. The first five are its trace. NOISE is the
# variance of the sweep's residuals, which outside a trial is the residual variance.
SCALE, INCLUSION, NOISE, STRETCH, INCLUDED, EVIDENCE = range(VARIANCES, 9)
TRACED, STATE_SIZE = 5, 9

_STRETCH_TRIES = 3


class VariancePrior(NamedTuple):
    """χ⁻²(df, scale), unless the variance is fixed at a value above zero."""

    df: float
    scale: float
    fixed: float

    @property
    def start(self) -> float:
        return self.fixed or self.scale / (self.df + 2)


class MarkerPrior(NamedTuple):
    kind: int
    markers: int
    lines: int
    residual_count: int
    """The degrees of freedom of the residuals."""
    df: float
    prior_scale: float
    """For LAPLACE, the value of λ² if it is fixed."""
    shape: float
    rate: float
    scale_is_fixed: bool
    included_counts: float
    excluded_counts: float
    """The two parameters of the inclusion probability's Beta prior, or zeros if it is fixed."""
    residual: VariancePrior


@compiled
def draw_variances(
    prior: MarkerPrior,
    state: Floats,
    stream: Stream,
    random: np.random.Generator,
    effects: Floats32,
    count: int,
    work: tuple[Floats32, Floats32],
    variances: Floats32,
) -> None:
    """Each marker's variance given its effect. The first `count` are evidence on the scale."""
    scale, (first, second) = f32(state[SCALE]), work
    evidence = f32(0)
    if prior.kind == COMMON:
        variances.fill(scale)
    elif prior.kind == STUDENT:
        for j in range(len(effects)):
            first[j] = f32(0.5) * (f32(prior.df) + f32(effects[j] != 0))
        fill_gamma(stream, random, first, second, variances)
        for j in range(len(effects)):
            variances[j] = (scale + effects[j] * effects[j]) / (f32(2) * variances[j])
        for j in range(count):
            evidence += f32(1) / variances[j]
    else:
        fill_normal(stream, first)
        fill_uniform(stream, second)
        root = np.sqrt(scale)
        for j in range(len(effects)):
            # The reciprocal of an inverse Gaussian, in a form that subtracts nothing.
            a, y = abs(effects[j]) / root, f32(0.5) * first[j] * first[j]
            larger = a + y + np.sqrt(y * (y + f32(2) * a)) + f32(1e-20)
            variances[j] = scale * (
                larger if second[j] * (larger + a) <= larger else a * a / larger
            )
        for j in range(count):
            evidence += variances[j]
    state[EVIDENCE] += evidence


@compiled
def draw_hyperparameters(
    prior: MarkerPrior,
    state: Floats,
    random: np.random.Generator,
    response: Floats32,
    residuals: Floats32,
    trial: TrialState | None,
) -> None:
    """End an iteration. The effects are left to be multiplied by state[STRETCH]."""
    squares, shared, genetic = 0.0, 0.0, 0.0
    if trial is None:
        for i in range(len(response)):
            value = np.float64(response[i] - residuals[i])
            squares += np.float64(residuals[i]) ** 2
            shared += value * residuals[i]
            genetic += value * value
        _draw_scale_and_residual(prior, state, random, squares)
        state[NOISE] = state[RESIDUAL]
    else:
        # Response and residuals are both times the weights.
        values = np.empty(len(trial.lines))
        for i, line in enumerate(trial.lines):
            values[i] = (response[line] - residuals[line]) / trial.weights[i]
        squares = draw_other_effects(trial, values, state[NOISE], state[RESIDUAL], random)
        _draw_scale_and_residual(prior, state, random, squares)
        state[NOISE] = draw_excess(trial, values, state[RESIDUAL], random)
        state[LINE] = trial.line_variance[0]
        for i, line in enumerate(trial.lines):
            response[line] = trial.weights[i] * (trial.deviations[i] - trial.excess[i])
            residuals[line] = response[line] - trial.weights[i] * values[i]
            shared += values[i] * residuals[line]
            genetic += trial.weights[i] * values[i] ** 2
    if prior.included_counts:
        excluded = prior.markers - state[INCLUDED] + prior.excluded_counts
        included = random.standard_gamma(state[INCLUDED] + prior.included_counts)
        state[INCLUSION] = included / (included + random.standard_gamma(excluded))

    stretch = 1.0 if prior.scale_is_fixed else _draw_stretch(prior, state, random, shared, genetic)
    for i in range(len(response)):
        residuals[i] -= f32(stretch - 1) * (response[i] - residuals[i])
    state[SCALE] *= stretch**2
    state[GENETIC] = genetic * stretch**2 / prior.lines
    state[STRETCH], state[INCLUDED], state[EVIDENCE] = stretch, 0.0, 0.0


@compiled
def _draw_scale_and_residual(
    prior: MarkerPrior, state: Floats, random: np.random.Generator, squares: float
) -> None:
    evidence = state[EVIDENCE]
    df, sum_of_squares = prior.residual.df + prior.residual_count, prior.residual.scale + squares
    if prior.kind == LAPLACE and prior.scale_is_fixed:
        df, sum_of_squares = df + 2 * prior.markers, sum_of_squares + prior.prior_scale * evidence
    if not prior.residual.fixed:
        proposal = sum_of_squares / (2 * random.standard_gamma(df / 2))
        log_odds = 0.0
        if prior.kind == LAPLACE and not prior.scale_is_fixed:
            # Holding σₑ²/λ² fixed, rather than λ², frees σₑ² from the weight of all the markers.
            log_odds = prior.shape * np.log(proposal / state[RESIDUAL])
            log_odds -= prior.rate * (proposal - state[RESIDUAL]) / state[SCALE]
        if np.log(random.random()) < log_odds:
            state[RESIDUAL] = proposal

    if prior.scale_is_fixed:
        state[SCALE] = (
            state[RESIDUAL] / prior.prior_scale if prior.kind == LAPLACE else state[SCALE]
        )
    elif prior.kind == COMMON:
        chi_square = 2 * random.standard_gamma((prior.df + state[INCLUDED]) / 2)
        state[SCALE] = (prior.prior_scale + evidence) / chi_square
    elif prior.kind == STUDENT:
        gamma = random.standard_gamma(prior.shape + prior.markers * prior.df / 2)
        state[SCALE] = gamma / (prior.rate + evidence / 2)
    else:
        gamma = random.standard_gamma(prior.shape + prior.markers)
        state[SCALE] = (prior.rate * state[RESIDUAL] + evidence / 2) / gamma


@compiled
def _draw_stretch(
    prior: MarkerPrior, state: Floats, random: np.random.Generator, shared: float, genetic: float
) -> float:
    """A Metropolis move that stretches all effects together with their scale.

    Gibbs steps alone move the scale by one part in √markers. This moves it by one in √records.
    """
    stretch, current = 1.0, 0.0
    for attempt in range(_STRETCH_TRIES + 1):
        width = 3.0**attempt / np.sqrt(prior.lines) / 3 if attempt else 0.0
        trial = stretch * np.exp(width * random.standard_normal())
        scale = state[SCALE] * trial**2
        if prior.kind == COMMON:
            log_density = -prior.df / 2 * np.log(scale) - prior.prior_scale / (2 * scale)
        else:
            gamma = scale if prior.kind == STUDENT else state[RESIDUAL] / scale
            log_density = prior.shape * np.log(gamma) - prior.rate * gamma
        log_density += (trial - 1) * (shared - (trial - 1) * genetic / 2) / state[NOISE]
        if not attempt or np.log(random.random()) < log_density - current:
            stretch, current = trial, log_density
    return stretch
