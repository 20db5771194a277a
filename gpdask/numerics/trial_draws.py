"""The Gibbs steps that make a trial look to any sampler like one record for each line.

A line's mean has the noise v = σₗ² + σₑ²/d, from its own effect and its d records. Samplers need
noise τ/w with fixed weights w. So τ is as large as all lines allow, and the small excess v - τ/w is
drawn and taken off the response. This mixes as if the lines' own effects were integrated out.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg

from gpdask.numerics.arrays import Floats, Indices
from gpdask.numerics.jit import compiled
from gpdask.numerics.trial import Trial

_TYPICAL_RATIO = 0.25  # Of σₗ² to σₑ². It affects mixing only.


def working_weights(trial: Trial) -> Floats:
    weights = 1 / (_TYPICAL_RATIO * trial.has_replication + 1 / trial.precisions)
    return np.asarray(weights / weights.mean())


class TrialState(NamedTuple):
    """One chain's. The design is rotated so that its effects are independent given the rest."""

    lines: Indices
    records: int
    precisions: Floats
    weights: Floats
    design: Floats
    response: Floats
    between: Floats
    """Each effect's sum of squares among the lines' means."""
    within: Floats
    line_df: float
    line_scale: float
    line_variance: Floats
    """One number, which stays zero if no line is replicated."""
    deviations: Floats
    """The response less the fixed effects, for each line."""
    excess: Floats

    @classmethod
    def of(cls, trial: Trial, response: Floats, line_df: float, line_scale: float) -> "TrialState":
        weights, (means, contrasts) = working_weights(trial), np.hsplit(trial.design, [trial.cells])
        gram = means * weights @ means.T
        between, rotation = linalg.eigh(gram, gram + contrasts @ contrasts.T)
        return cls(
            trial.lines,
            trial.records,
            trial.precisions,
            weights,
            rotation.T @ trial.design,
            response,
            between.clip(0, 1),
            1 - between.clip(0, 1),
            float(line_df),
            float(line_scale),
            np.array([trial.has_replication * line_scale / (line_df + 2)]),
            response[: trial.cells].copy(),
            np.zeros(trial.cells),
        )


@compiled
def draw_other_effects(
    trial: TrialState, genetic: Floats, noise: float, residual: float, random: np.random.Generator
) -> float:
    """Draw the fixed effects, and the lines' own. Gives the records' residual sum of squares."""
    lines, rows = len(genetic), len(trial.response)
    scaled = trial.response / residual
    for i in range(lines):
        scaled[i] = (trial.response[i] - genetic[i] - trial.excess[i]) * trial.weights[i] / noise
    effects = np.dot(trial.design, scaled)
    for j in range(len(effects)):
        precision = trial.between[j] / noise + trial.within[j] / residual
        effects[j] = effects[j] / precision + random.standard_normal() / np.sqrt(precision)
    deviations = trial.response - np.dot(effects, trial.design)

    squares, line_squares, variance = 0.0, 0.0, trial.line_variance[0]
    for i in range(lines):
        trial.deviations[i] = deviations[i]
        left, error = deviations[i] - genetic[i], residual / trial.precisions[i]
        own = _draw_part(left, variance, error, random)
        line_squares += own * own
        squares += trial.precisions[i] * (left - own) ** 2
    for i in range(lines, rows):
        squares += deviations[i] ** 2
    if variance:
        chi_square = 2 * random.standard_gamma((trial.line_df + lines) / 2)
        trial.line_variance[0] = (trial.line_scale + line_squares) / chi_square
    return squares


@compiled
def draw_excess(
    trial: TrialState, genetic: Floats, residual: float, random: np.random.Generator
) -> float:
    """Gives τ. The samplers' response is then `deviations - excess`."""
    variance, noise = trial.line_variance[0], np.inf
    for i in range(len(genetic)):
        noise = min(noise, (variance + residual / trial.precisions[i]) * trial.weights[i])
    for i in range(len(genetic)):
        kept = noise / trial.weights[i]
        excess = variance + residual / trial.precisions[i] - kept
        trial.excess[i] = _draw_part(trial.deviations[i] - genetic[i], excess, kept, random)
    return noise


@compiled
def _draw_part(total: float, variance: float, other: float, random: np.random.Generator) -> float:
    """One of two independent normal terms, given their sum."""
    share = max(variance, 0.0) / (variance + other)
    return float(share * total + np.sqrt(share * other) * random.standard_normal())
