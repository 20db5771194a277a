"""The genotype store, and its one writer."""

from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray
from zarr.abc.store import Store

from gpdask.data.genotypes import Genotypes
from gpdask.data.identifiers import require_distinct
from gpdask.data.source import (
    GenotypeSource,
    MarkerBlock,
    known_alleles,
    marker_names,
    markers_per_block,
    require_few_enough_lines,
)
from gpdask.data.threads import in_parallel
from gpdask.errors import InputError
from gpdask.io.array_writers import CallWriter, ColumnWriter, in_bands
from gpdask.io.files import Location
from gpdask.io.stores import Format, consolidate
from gpdask.numerics.arrays import Calls

FORMAT = Format("genotypes", version=1, command="import")
LINES_PER_CHUNK = 4096


def open_store(location: Location | Store, name: str, scratch: object = None) -> Genotypes:
    return Genotypes.whole(FORMAT.open(location), name, scratch)


def write_store(
    source: GenotypeSource, store: Store, origin: str, chunks: tuple[int, int] | None = None
) -> None:
    """Write to an empty store, holding a few blocks at a time. `chunks` is (markers, lines)."""
    if not (lines := len(source.lines)):
        raise InputError(f"{origin} holds no lines.")
    require_few_enough_lines(lines, origin)
    require_distinct(source.lines, origin)
    group = zarr.create_group(store)
    height, width = chunks or (markers_per_block(lines), LINES_PER_CHUNK)
    calls = CallWriter(group, height, min(width, lines), lines, source.ploidy)
    columns, contigs, findings = ColumnWriter(group), dict[str, int](), Counter[str]()

    def described() -> Iterator[Calls]:
        details = None
        for block in (block for block in source.blocks if len(block.ids)):
            arrays = dict(_details_of(block, contigs))
            if arrays.keys() != (details := details or arrays.keys()):
                raise InputError(f"{origin}: either all files or none must have a map and alleles.")
            columns.extend(arrays)
            findings.update(block.findings)
            yield block.calls

    totals, bands = np.zeros((2, lines), np.int64), []
    with closing(in_parallel(calls.write, enumerate(in_bands(described(), height)))) as written:
        for band, statistics, line_counts in written:
            arrays = {f"variant_{name}": rows for name, rows in statistics.arrays().items()}
            columns.extend({name: rows for name, rows in arrays.items() if rows.size})
            totals += line_counts
            bands.append(band)
    if not totals.any():
        raise InputError(f"{origin} holds no {'calls' if bands else 'markers'}.")
    if not calls.finish(bands):
        columns.replace("variant_dosage_count", np.empty((sum(b.markers for b in bands), 0), "i4"))
    columns.extend({"sample_id": source.lines, "sample_call_count": totals[0]})
    columns.extend({"sample_heterozygous_count": totals[1]})
    if contigs:
        columns.extend({"contig_id": np.array(list(contigs), object)})
    columns.finish()
    details = {
        "ploidy": source.ploidy,
        "source_coding": source.coding,
        "coding_inferred": source.coding_inferred,
        "source_format": source.format,
        "import_notes": [*source.notes, *(f"{what}: {n:,}." for what, n in findings.items())],
    }
    group.update_attributes(FORMAT.attributes | details)
    consolidate(store)


def _details_of(block: MarkerBlock, contigs: dict[str, int]) -> Iterator[tuple[str, NDArray[Any]]]:
    yield "variant_id", marker_names(block.ids, block.contigs, block.positions)
    if block.contigs is not None:
        codes, names = pd.factorize(block.contigs)
        numbers = np.array([contigs.setdefault(name, len(contigs)) for name in names], np.int32)
        yield "variant_contig", numbers[codes]
    if block.positions is not None:
        yield "variant_position", block.positions
    if block.alleles is not None:
        yield "variant_allele", known_alleles(block.alleles)
