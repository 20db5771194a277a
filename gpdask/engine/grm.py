"""Genomic relationship matrices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from gpdask.data.alignment import MarkerNames, align
from gpdask.engine.kernels import build_kernels, check_kernels, require_room
from gpdask.engine.marker_pass import usable_markers
from gpdask.engine.reach import require_genotypes
from gpdask.engine.runners import choose_runner
from gpdask.engine.sides import Side
from gpdask.errors import InputError, as_list
from gpdask.io.genotypes import GenotypesLike, as_genotypes
from gpdask.models.kernels import KERNELS

if TYPE_CHECKING:
    from distributed import Client

_WORKING_COPIES = 3
_LEAST_OVERLAP = 0.5


def grm(
    genotypes: GenotypesLike,
    kernel: str | Sequence[str] = "additive",
    *,
    new: GenotypesLike | None = None,
    min_maf: float = 0.0,
    max_missing: float = 1.0,
    client: "Client | None" = None,
    cores: int | None = None,
    progress: bool = True,
) -> xr.DataArray:
    """A genomic relationship matrix, with the dimensions `line` and `other_line`.

    Args:
        genotypes: A store, a path or a DataFrame. Its lines give the allele frequencies.
        kernel: "additive" (VanRaden's G), "epistatic" (G∘G), "matching" (Cm), "categorical" (Ce),
            "dominance" or "gaussian(theta=1)". A list gives all from one pass, along `kernel`.
        new: Other lines, for the rows. They are aligned, coded and scaled as in `predict`.
        min_maf: Drops markers with a lower minor allele frequency.
        max_missing: Drops markers with a greater share of missing calls.
        client: A Dask client. By default the active one, or else this machine.
        cores: How many of this machine's cores to use. By default all.
        progress: Whether to show a progress bar in a terminal or a notebook.
    """
    if not (names := [*map(str, as_list(kernel))]):
        raise InputError("Give at least one kernel, such as 'additive'.")
    kernels = [KERNELS.parse(name) for name in names]
    runner = choose_runner(client, cores, progress)
    training = (
        as_genotypes(genotypes, progress=progress)
        .filter(min_maf=min_maf, max_missing=max_missing)
        .in_store_order()
    )
    rows = training if new is None else as_genotypes(new, like=training, progress=progress)
    for side in (training, rows):
        check_kernels(kernels, side)
    entries = rows.n_lines * training.n_lines
    require_room(runner, training.n_lines, entries, len(kernels) + _WORKING_COPIES, per_task=1)
    for side in (training, rows):
        require_genotypes(runner, side)

    markers = usable_markers(training, runner)
    column_side = Side.of(training, markers.positions)
    row_side, attributes = None, {"markers": len(markers.positions), "audit": markers.description}
    if new is not None:
        alignment = align(MarkerNames.of(training), rows, training.ploidy)[markers.positions]
        alignment.require_overlap(_LEAST_OVERLAP, training.markers[markers.positions], rows)
        attributes["audit"] = f"{markers.description} In {rows.name}: {alignment.description}"
        row_side = replace(Side.of(rows, np.arange(0)), alignment=alignment, ploidy=rows.ploidy)
    matrices = runner.fetch(build_kernels(kernels, markers, column_side, row_side, runner)[0])
    stacked = xr.DataArray(
        matrices[0][None] if len(matrices) == 1 else np.stack(matrices),
        coords={"kernel": names, "line": rows.lines, "other_line": training.lines},
        name="relationship",
        attrs=attributes,
    )
    return stacked.isel(kernel=0, drop=True) if isinstance(kernel, str) else stacked
