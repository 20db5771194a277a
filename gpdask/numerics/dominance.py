"""Dominance deviations: the part of a genotype that pairs of alleles add to single ones."""

import numpy as np

from gpdask.numerics.arrays import Calls, Floats
from gpdask.numerics.jit import compiled


@compiled
def dominance_deviations(calls: Calls, means: Floats, ploidy: int) -> Floats:
    """For diploids -2f², 2f(1-f) and -2(1-f)². Linear between whole dosages, and 0 if missing."""
    out = np.empty(calls.shape)
    for marker in range(len(calls)):
        row, target, frequency = calls[marker], out[marker], means[marker] / ploidy
        constant, slope = -ploidy * (ploidy - 1) * frequency**2, 2 * (ploidy - 1) * frequency
        for line in range(len(row)):
            dosage = np.float64(row[line])
            whole = np.floor(dosage)
            pairs = whole * (2 * dosage - whole - 1)  # At whole dosages, dosage * (dosage - 1).
            target[line] = constant + slope * dosage - pairs if dosage >= 0 else 0.0
    return out


def dominance_scale(means: Floats, ploidy: int) -> float:
    """The sum of their variances under random mating. Haploids have none, and get one."""
    frequencies = means / ploidy
    return float(2 * ploidy * (ploidy - 1) * ((frequencies * (1 - frequencies)) ** 2).sum()) or 1.0
