"""Genotypes that are split over several files, as with one for each chromosome."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from gpdask.data.source import GenotypeSource, MarkerBlock
from gpdask.errors import InputError, listing
from gpdask.io.files import exists, resolve
from gpdask.io.readers.formats import read_file
from gpdask.io.readers.options import ReadOptions
from gpdask.numerics.calls import take_lines

_INDEXES = (".tbi", ".csi")


def expand(pattern: str) -> list[str]:
    """The files that a pattern matches, with chr2 before chr10."""
    if not re.search(r"[*?[]", pattern) or pattern.startswith("http") or exists(pattern):
        return [pattern]
    filesystem, path = resolve(pattern)
    try:
        found = [name for name in filesystem.glob(path) if not name.endswith(_INDEXES)]
    except NotImplementedError as error:
        raise InputError(f"Files at {pattern} cannot be listed. Name each of them.") from error
    if not found:
        raise InputError(f"No file matches {pattern}.")
    found.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(20), name))
    return [*map(filesystem.unstrip_protocol, found)] if "://" in pattern else found


def read_parts(files: Sequence[str], options: ReadOptions) -> GenotypeSource:
    """The markers of all the files, for lines in the order of the first."""
    if len(repeated := pd.Index(files)[pd.Index(files).duplicated()]):
        raise InputError(f"{listing(repeated)} is given twice.")

    def read(number: int, options: ReadOptions) -> GenotypeSource:
        def report(share: float) -> None:
            options.report((number + share) / len(files))

        return read_file(files[number], replace(options, report=report))

    first = read(0, options)

    def blocks() -> Iterator[MarkerBlock]:
        yield from first.blocks
        for number in range(1, len(files)):
            part = read(number, replace(options, like=options.like or first))
            _require_alike(first, part, f"{files[0]} and {files[number]}")
            if np.array_equal(part.lines, first.lines):
                yield from part.blocks
                continue
            order = pd.Index(part.lines).get_indexer(pd.Index(first.lines))
            yield from (replace(b, calls=take_lines(b.calls, order)) for b in part.blocks)

    return replace(first, blocks=blocks())


def _require_alike(first: GenotypeSource, part: GenotypeSource, both: str) -> None:
    if (first.ploidy, first.coding) != (part.ploidy, part.coding):
        raise InputError(
            f"{both} read as {first.coding} of ploidy {first.ploidy} and {part.coding} of ploidy "
            f"{part.ploidy}. Import them with coding= (--coding) and ploidy= (--ploidy)."
        )
    if sorted(first.lines) != sorted(part.lines):
        odd = (
            sorted(set(first.lines) ^ set(part.lines))
            or part.lines[pd.Index(part.lines).duplicated()]
        )
        raise InputError(f"{both} must hold the same lines, but differ in {listing(odd)}.")
