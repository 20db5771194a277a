"""Hybrids from a table of crosses."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpdask.data.alignment import MarkerNames, align
from gpdask.data.audit import called_lines
from gpdask.data.genotypes import Genotypes
from gpdask.data.hybrids import Hybrids, hybrid_source
from gpdask.data.identifiers import as_ids, locate
from gpdask.data.phenotype_table import PhenotypeTable
from gpdask.errors import InputError, as_list, counted, listing
from gpdask.io.genotypes import GenotypesLike, as_genotypes, import_genotypes
from gpdask.io.phenotypes import PhenotypesLike, read_phenotypes
from gpdask.numerics.arrays import Texts

MOST_HYBRID_CALLS = 2**34
_LEAST_SHARED_MARKERS = 0.5


def hybrids(
    genotypes: GenotypesLike,
    crosses: PhenotypesLike | None = None,
    *,
    parents: Sequence[str] | None = None,
    other_pool: GenotypesLike | None = None,
    line: str | None = None,
) -> Hybrids:
    """The genotypes of hybrids, each the mean of its parents'. They go wherever genotypes do.

    Args:
        genotypes: Of all the parents, or of the first ones.
        crosses: A table with a row for each hybrid or record. By default, every line of `genotypes`
            is crossed with every line of `other_pool`.
        parents: Its two columns of parents' IDs. By default its only two.
        other_pool: Genotypes of the second parents, if they are kept apart.
        line: Its column of hybrids' IDs. By default they are named like "B73 x Mo17".
    """
    first = as_genotypes(genotypes)
    second = None if other_pool is None else as_genotypes(other_pool, like=first)
    if crosses is not None:
        table = read_phenotypes(crosses, "The table of crosses")
    elif second is not None:
        _require_room(first.n_lines * second.n_lines, first.n_markers)
        pairs = pd.MultiIndex.from_product([first.lines, second.lines], names=["first", "second"])
        table, parents = read_phenotypes(pairs.to_frame(index=False)), None
    else:
        raise InputError(
            "Give crosses= (--crosses), or other_pool= (--other-pool) for all crosses."
        )
    return derive_hybrids(
        first, second or first, table, parents or list(table.cells.columns), line
    )[0]


def derive_hybrids(
    first: Genotypes,
    second: Genotypes,
    table: PhenotypeTable,
    parents: Sequence[str],
    line: str | None,
) -> tuple[Hybrids, Texts]:
    """The hybrids whose parents are both genotyped, and the ID of each row of the table."""
    if len(set(columns := [*map(str, as_list(parents))])) != 2:
        raise InputError(f"parents= (--parent) must name two columns, not {listing(columns)}.")
    table.require_columns(*columns, line)
    audit, pools, names, found = [], [], [], []
    for column, pool in zip(columns, (first, second), strict=True):
        pools.append(pool := called_lines(pool)[0])
        found.append(places := locate(ids := as_ids(table.cells[column]), pool.lines))
        names.append(np.where(places >= 0, pool.lines[places], ids))
        if (places < 0).all():
            raise InputError(
                f"{table.origin}: no parent in the column {column!r}, such as {listing(ids[:3])}, "
                f"is among the lines of {pool.name}, such as {listing(pool.lines[:3])}. If the "
                "second parents have a file of their own, give it as other_pool= (--other-pool)."
            )
        if len(absent := pd.unique(ids[places < 0])):
            audit.append(f"{counted(len(absent), 'parent')} without genotypes: {listing(absent)}.")
    row_ids = as_ids(table.cells[line] if line else names[0] + " x " + names[1])
    crosses = pd.DataFrame({"id": row_ids, 0: found[0], 1: found[1]})
    crosses = crosses[(crosses[0] >= 0) & (crosses[1] >= 0) & (row_ids != "")].drop_duplicates()
    if crosses.empty:
        raise InputError(f"{table.origin} has no cross of two genotyped parents.")
    if len(repeated := crosses["id"][crosses["id"].duplicated()]):
        raise InputError(f"{table.origin} gives different parents for {listing(repeated)}.")

    first, second = pools[0].in_store_order(), pools[1]
    _require_room(len(crosses), first.n_markers)
    alignment = align(MarkerNames.of(first), second, first.ploidy)
    alignment.require_overlap(_LEAST_SHARED_MARKERS, first.markers, second)
    if first.group is not second.group:
        audit.append(f"In {second.name}: {alignment.description}")
    shared = alignment.found >= 0
    (used, of_first), (also_used, of_second) = (
        np.unique(crosses[side].to_numpy(), return_inverse=True) for side in (0, 1)
    )
    both = (
        replace(first.select(markers=shared), line_positions=first.line_positions[used]),
        replace(
            second,
            line_positions=second.line_positions[also_used],
            marker_positions=alignment.found[shared],
        ),
    )
    parent_of = np.array([of_first, of_second])
    source = hybrid_source(as_ids(crosses["id"]), both, alignment[shared], parent_of)
    stored = import_genotypes(source)
    audit.insert(
        0, f"{counted(len(crosses), 'hybrid')} of {len(used):,} x {len(also_used):,} parents."
    )
    derived = Hybrids(
        stored.group,
        f"The set of hybrids from {first.name}",
        stored.line_positions,
        stored.marker_positions,
        first.marker_filter,
        pools=both,
        parent_of=parent_of,
        audit=tuple(audit),
    )
    return derived, row_ids


def _require_room(count: int, markers: int) -> None:
    if count * markers > MOST_HYBRID_CALLS:
        raise InputError(
            f"Hybrids x markers can be {MOST_HYBRID_CALLS:,} at most, not {count * markers:,}. "
            "Give the crosses in several tables."
        )
