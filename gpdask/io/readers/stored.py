"""Genotypes that are in a Zarr store already: ours, or a VCF Zarr."""

from contextlib import suppress
from dataclasses import replace

import zarr

from gpdask.data.call_reader import CallReader
from gpdask.data.genotypes import Genotypes
from gpdask.data.markers import MarkerFilter, MarkerStatistics
from gpdask.data.source import GenotypeSource, MarkerBlock
from gpdask.data.threads import in_parallel
from gpdask.data.vcf_zarr import VcfZarrGenotypes
from gpdask.io.files import resolve
from gpdask.io.genotype_store import open_store
from gpdask.io.readers.options import ReadOptions
from gpdask.io.stores import readable_store


def is_store(location: str) -> bool:
    filesystem, path = resolve(location)
    return path.rstrip("/").lower().endswith((".zarr", ".vcz")) or bool(filesystem.isdir(path))


def open_any_store(location: str) -> Genotypes:
    group = None
    with suppress(OSError, ValueError):  # Opening it as ours then tells what is wrong.
        group = zarr.open_group(readable_store(location), mode="r")
    if group is not None and ("vcf_zarr_version" in group.attrs or "call_genotype" in group):
        return VcfZarrGenotypes.whole(group, location)
    return open_store(location, location)


def read_stored(genotypes: Genotypes, options: ReadOptions) -> GenotypeSource:
    """The selected lines and markers, to store anew."""
    options.require_fit(genotypes.name, genotypes.ploidy)
    reader = CallReader(genotypes.calls, genotypes.line_positions, genotypes.marker_positions)
    if genotypes.marker_filter != MarkerFilter():
        parts = (MarkerStatistics.of(reader.read(b), genotypes.ploidy) for b in reader.blocks())
        kept = genotypes.usable_markers(MarkerStatistics.joined(list(parts))).positions
        genotypes = replace(genotypes, marker_positions=genotypes.marker_positions[kept])
        reader = replace(reader, markers=genotypes.marker_positions)
    details, ids = genotypes.marker_details(), genotypes.markers
    markers = MarkerBlock(
        ids, ids, details.get("contig"), details.get("position"), genotypes.alleles
    )

    def read(block: slice) -> MarkerBlock:
        options.report(block.stop / len(ids))
        return replace(markers[block], calls=reader.read(block))

    return GenotypeSource(
        genotypes.lines,
        in_parallel(read, reader.blocks()),
        genotypes.ploidy,
        genotypes.coding,
        genotypes.coding_inferred,
        genotypes.source_format,
        tuple(genotypes.import_notes),
    )
