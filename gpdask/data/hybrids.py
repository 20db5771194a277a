"""Hybrids, whose genotypes follow from those of their two parents."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from gpdask.data.alignment import AlignedReader, Alignment, MarkerNames
from gpdask.data.call_reader import CallReader
from gpdask.data.genotypes import Genotypes
from gpdask.data.source import GenotypeSource, MarkerBlock, markers_per_block
from gpdask.errors import InputError
from gpdask.numerics.arrays import MISSING, Calls, Indices, Texts
from gpdask.numerics.calls import take_lines


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Hybrids(Genotypes):
    """Genotypes that also know each line's parents."""

    pools: tuple[Genotypes, Genotypes]
    """The first and the second parents, each once, with the hybrids' markers."""
    parent_of: Indices
    """2 x the store's lines: positions in the pools."""
    audit: tuple[str, ...]


def pool_of(genotypes: Genotypes, pool: int) -> tuple[Genotypes, Indices]:
    """The lines themselves (0) or their parents (1 or 2), and the position of each line there."""
    if not pool:
        return genotypes, np.arange(genotypes.n_lines)
    if not isinstance(genotypes, Hybrids):
        raise InputError(
            "Combining abilities need each hybrid's parents. Give the parents' genotypes, and name "
            "their two columns with parents= (--parent)."
        )
    parents = genotypes.pools[pool - 1]
    chosen = replace(
        parents,
        marker_positions=parents.marker_positions[genotypes.marker_positions],
        marker_filter=parents.marker_filter & genotypes.marker_filter,
    )
    return chosen.in_store_order(), genotypes.parent_of[pool - 1, genotypes.line_positions]


def hybrid_source(
    ids: Texts, pools: tuple[Genotypes, Genotypes], alignment: Alignment, parent_of: Indices
) -> GenotypeSource:
    """The mean of the parents' dosages. `alignment` is of the second pool with the first."""
    first, second = pools
    own = CallReader(first.calls, first.line_positions, first.marker_positions)
    other = AlignedReader(second.calls, second.line_positions, alignment, first.ploidy)
    names, height = MarkerNames.of(first), markers_per_block(len(ids))
    parts = [slice(start, start + height) for start in range(0, first.n_markers, height)]
    is_hard = all(pool.has_hard_calls for pool in pools) and not any(
        ((calls := reader.read(part)) > 0)[calls % 2 == 1].any()
        for part in parts
        for reader in (own, other)
    )

    def blocks() -> Iterator[MarkerBlock]:
        for part in parts:
            calls = take_lines(_halved(own.read(part), is_hard), parent_of[0])
            calls += take_lines(_halved(other.read(part), is_hard), parent_of[1])
            np.maximum(calls, MISSING, out=calls)
            known = names[part]
            yield MarkerBlock(calls, known.ids, known.contigs, known.positions, known.alleles)

    return GenotypeSource(ids, blocks(), first.ploidy, first.coding)


def _halved(calls: Calls, is_hard: bool) -> Calls:
    """A missing call stays negative, or NaN, when any other half is added to it."""
    if is_hard:
        return np.where(calls >= 0, calls // 2, np.int8(-64))
    return np.where(calls >= 0, calls / np.float32(2), np.float32(np.nan))
