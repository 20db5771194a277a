"""The sums over markers from which every kernel follows, and the pass that gathers them."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import Flag, auto
from typing import cast

import numpy as np

from gpdask.data.alignment import AlignedReader
from gpdask.data.call_reader import CallReader
from gpdask.data.markers import MarkerStatistics
from gpdask.numerics.arrays import Calls, Floats
from gpdask.numerics.calls import class_contrast, squared_deviations, weighted_sums
from gpdask.numerics.crossproduct import ORIGIN, CrossProduct
from gpdask.numerics.dominance import dominance_deviations, dominance_scale

_LOADING, _SQUARES, _CONTRAST, _DOMINANCE = range(_LINE_SUMS := 4)
_SAME_LINE = 1e-9  # Distances below this, where G is of order one, are rounding.


class Uses(Flag):
    """What a kernel is made from."""

    ADDITIVE = auto()
    MATCHING = auto()
    DISTANCES = auto()
    DOMINANCE = auto()


@dataclass(frozen=True)
class Relationships:
    """Some row lines against some column lines."""

    additive: Floats
    """VanRaden's G."""
    row_norms: Floats
    column_norms: Floats
    """Each line's G with itself."""
    matching: Floats | None
    """The fraction of markers at which two lines have the same genotype."""
    dominance: Floats | None
    row_dominance: Floats

    def distances(self) -> Floats:
        distances = np.add.outer(self.row_norms, self.column_norms)
        distances -= self.additive
        distances -= self.additive
        return np.maximum(distances, 0, out=distances)

    def median_distance(self) -> float:
        """Among lines that face themselves. If most pairs are identical, among the other pairs."""
        pairs = self.distances()[np.tri(len(self.additive), k=-1, dtype=bool)]
        differing = pairs > _SAME_LINE
        if not differing.any():
            return 1.0
        return float(np.median(pairs if differing.mean() > 0.5 else pairs[differing]))


@dataclass(frozen=True)
class Tile:
    """Sums over some markers for a block of pairs. Of several tiles, one sums up each line."""

    products: dict[Uses, Floats]
    """Of dosages, and as needed of class contrasts and of dominance deviations."""
    row_sums: Floats
    column_sums: Floats

    def __add__(self, other: "Tile") -> "Tile":
        products = {kind: sums + other.products[kind] for kind, sums in self.products.items()}
        return Tile(products, self.row_sums + other.row_sums, self.column_sums + other.column_sums)

    def transposed(self) -> "Tile":
        products = {kind: sums.T for kind, sums in self.products.items()}
        return Tile(products, self.column_sums, self.row_sums)

    @classmethod
    def stitched(cls, grid: Sequence[Sequence["Tile"]]) -> "Tile":
        if len(grid) == len(grid[0]) == 1:
            return grid[0][0]
        return cls(
            {
                kind: np.block([[tile.products[kind] for tile in row] for row in grid])
                for kind in grid[0][0].products
            },
            np.hstack([row[0].row_sums for row in grid]),
            np.hstack([tile.column_sums for tile in grid[0]]),
        )


def sum_tile(
    rows: CallReader | AlignedReader,
    columns: CallReader | None,
    statistics: MarkerStatistics,
    ploidy: int,
    uses: Uses,
    sum_lines: tuple[bool, bool],
) -> Tile:
    """One pass over the markers. `sum_lines` says whether to sum up rows, and columns."""
    readers = [rows] if columns is None else [rows, columns]
    shape = len(rows.lines), None if columns is None else len(columns.lines)
    dosages = CrossProduct(*shape, ploidy)
    contrasts = CrossProduct(*shape, ploidy=2) if Uses.MATCHING in uses else None
    dominance = np.zeros((shape[0], len(readers[-1].lines)) if Uses.DOMINANCE in uses else 0)
    line_sums = [np.zeros((_LINE_SUMS, len(reader.lines))) for reader in readers]
    with_squares = columns is not None and Uses.DISTANCES in uses

    for block in cast(CallReader, readers[-1]).blocks():
        sides, markers = [reader.read(block) for reader in readers], statistics[block]
        means = markers.mean_dosage
        dosages.add(sides[0], sides[-1], means)
        summed = [
            pair for *pair, wanted in zip(sides, line_sums, sum_lines, strict=False) if wanted
        ]
        for calls, sums in summed:
            sums[_LOADING] += weighted_sums(calls, means, ORIGIN, means - ORIGIN)
            if with_squares:
                sums[_SQUARES] += squared_deviations(calls, means)
        if contrasts is not None:
            _add_contrasts(contrasts, sides, line_sums, markers, ploidy)
        if dominance.size:
            deviations = [dominance_deviations(calls, means, ploidy) for calls in sides]
            dominance += deviations[0].T @ deviations[-1]
            if sum_lines[0]:
                line_sums[0][_DOMINANCE] += np.einsum("ij,ij->j", deviations[0], deviations[0])
    products = {Uses.ADDITIVE: dosages.finish()}
    if contrasts is not None:
        products[Uses.MATCHING] = contrasts.finish()
    if dominance.size:
        products[Uses.DOMINANCE] = dominance
    return Tile(products, line_sums[0], line_sums[-1])


def _add_contrasts(
    product: CrossProduct,
    sides: list[Calls],
    line_sums: list[Floats],
    markers: MarkerStatistics,
    ploidy: int,
) -> None:
    """Add s s' for each genotype class, where s is +1 in the class and -1 outside it."""
    # A diploid's two homozygous classes follow from the dosage and the heterozygous class.
    for dosage in [1] if ploidy == 2 else range(ploidy + 1):
        means = 2 * markers.dosage_count[:, dosage] / markers.call_count
        recoded = [class_contrast(calls, dosage) for calls in sides]
        product.add(recoded[0], recoded[-1], means)
        for calls, sums in zip(recoded, line_sums, strict=True):
            sums[_CONTRAST] += weighted_sums(calls, means, ORIGIN, np.ones(len(means)))


def vanraden_scale(means: Floats, ploidy: int) -> float:
    """G is the cross-product of the centred markers, over this."""
    return float((means * (1 - means / ploidy)).sum())


def relationships_from(
    sums: Tile, means: Floats, ploidy: int, symmetric: bool, own_means: bool
) -> Relationships:
    """Centre and scale the sums over all markers.

    `own_means` says that the means are those of these very lines, which centres them for free.
    """
    scale = vanraden_scale(means, ploidy)
    half_offset = ((means - ORIGIN) ** 2).sum() / 2
    rows, columns = sums.row_sums, sums.column_sums
    dosages, contrasts = sums.products[Uses.ADDITIVE], sums.products.get(Uses.MATCHING)
    loadings = [dosages.mean(axis=1)] if own_means else [rows[_LOADING], columns[_LOADING]]
    additive = np.add.outer(half_offset - loadings[0], half_offset - loadings[-1])
    additive += dosages
    additive /= scale
    if contrasts is None:
        matching = None
    elif ploidy == 2:
        matching = 4 * dosages + 3 * contrasts
        matching += np.add.outer(rows[_CONTRAST], columns[_CONTRAST])
        matching = (matching / len(means) + 3) / 8
    else:
        matching = (contrasts / len(means) + 3 - ploidy) / 4
    norms = (
        [additive.diagonal()] * 2 if symmetric else [s[_SQUARES] / scale for s in (rows, columns)]
    )
    dominance, unit = sums.products.get(Uses.DOMINANCE), dominance_scale(means, ploidy)
    scaled = None if dominance is None else dominance / unit
    return Relationships(additive, norms[0], norms[1], matching, scaled, rows[_DOMINANCE] / unit)
