"""What every reader, and the simulator, hands to the store's writer."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gpdask.errors import InputError
from gpdask.numerics.arrays import Calls, Floats, Indices, Texts

MOST_LINES = 2_000_000
LETTERS = "letter"
"""The coding of calls like A/G. Which of their alleles is counted is our choice."""

_MOST_CALLS_IN_BLOCK = 2**26
_MOST_MARKERS_IN_BLOCK = 4096


def markers_per_block(lines: int) -> int:
    """The height of a block, and of a stored chunk: a power of two that bounds its memory."""
    fitting = max(_MOST_CALLS_IN_BLOCK // lines, 1)
    return min(_MOST_MARKERS_IN_BLOCK, 1 << (fitting.bit_length() - 1))


@dataclass(frozen=True)
class MarkerBlock:
    """Any number of markers, for all lines. The map and the alleles come where they are known."""

    calls: Calls
    ids: Texts
    contigs: Texts | None = None
    positions: Indices | Floats | None = None
    alleles: Texts | None = None
    """Markers x (other allele, counted allele)."""
    findings: Mapping[str, int] = field(default_factory=dict)
    """Counts of what the audit should tell, such as half calls."""

    def __getitem__(self, markers: slice) -> "MarkerBlock":
        details = self.contigs, self.positions, self.alleles
        parts: list[Any] = [None if rows is None else rows[markers] for rows in details]
        return MarkerBlock(self.calls[markers], self.ids[markers], *parts)


@dataclass(frozen=True)
class GenotypeSource:
    lines: Texts
    blocks: Iterable[MarkerBlock]
    ploidy: int = 2
    coding: str = "dosage"
    coding_inferred: bool = False
    """Whether the values left the coding open, so that the default was taken."""
    format: str = "blocks of calls"
    notes: tuple[str, ...] = ()


def require_few_enough_lines(count: int, origin: str) -> None:
    if count > MOST_LINES:
        raise InputError(f"{origin} has over {MOST_LINES:,} lines, which is the limit.")


def marker_names(ids: Texts, contigs: Texts | None, positions: Indices | Floats | None) -> Texts:
    """Markers without an ID are named contig:position."""
    unnamed = np.flatnonzero((ids == ".") | (ids == ""))
    if contigs is None or positions is None or not len(unnamed):
        return ids
    places = zip(contigs[unnamed], positions[unnamed].tolist(), strict=True)
    ids = ids.copy()
    ids[unnamed] = [f"{contig}:{position}" for contig, position in places]
    return ids


def known_alleles(alleles: Texts) -> Texts:
    """For an allele that is not known, VCF writes a point and PLINK a zero."""
    return np.where((alleles == ".") | (alleles == "0"), "", alleles)
