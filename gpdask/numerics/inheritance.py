"""The two steps that a simulated panel takes for every call."""

import numpy as np
from numpy.typing import NDArray

from gpdask.numerics.arrays import MISSING, Calls, Indices
from gpdask.numerics.jit import compiled

MOST_FOUNDERS = 64

_CALLS_IN_CACHE = 2**20


def inherit(founder_of: NDArray[np.uint8], sites: Indices, alleles: NDArray[np.bool_]) -> Calls:
    """Loci x lines, from gametes x sites x lines and loci x founders. One gamete counts twice."""
    carriers = alleles @ (1 << np.arange(alleles.shape[1], dtype=np.uint64))
    dosages = np.empty((len(sites), founder_of.shape[2]), np.int8)
    _inherit(founder_of[0], founder_of[-1], sites, carriers, dosages)
    return dosages


def drop_calls(calls: Calls, share: float, random: np.random.Generator) -> None:
    """Make each call missing with this chance, to 24 bits."""
    threshold = int(np.ceil(np.float32(share) * 2**24)) << 8
    for first in range(0, calls.size, _CALLS_IN_CACHE):
        run = calls.reshape(-1, copy=False)[first : first + _CALLS_IN_CACHE]
        # Raw words, two draws to each, come several times faster than floats.
        _drop(run, random.bit_generator.random_raw((len(run) + 1) // 2).view(np.uint32), threshold)


@compiled
def _inherit(
    maternal: NDArray[np.uint8],
    paternal: NDArray[np.uint8],
    sites: Indices,
    carriers: NDArray[np.uint64],
    dosages: Calls,
) -> None:
    one = np.uint64(1)
    for locus in range(len(sites)):
        first, second, row = maternal[sites[locus]], paternal[sites[locus]], dosages[locus]
        bits = carriers[locus]
        for line in range(len(row)):
            row[line] = ((bits >> first[line]) & one) + ((bits >> second[line]) & one)


@compiled
def _drop(calls: Calls, draws: NDArray[np.uint32], threshold: int) -> None:
    for i in range(len(calls)):
        calls[i] = MISSING if draws[i] < threshold else calls[i]
