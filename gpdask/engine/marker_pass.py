"""The graph of the one pass over the markers."""

import operator
from dataclasses import fields
from typing import Any

import numpy as np

from gpdask.data.call_reader import CallReader
from gpdask.data.genotypes import Genotypes
from gpdask.data.markers import MarkerSet, MarkerStatistics
from gpdask.data.relationships import Relationships, Tile, Uses, relationships_from, sum_tile
from gpdask.engine.graph import Node, inline, task
from gpdask.engine.runners import Runner, Stage
from gpdask.engine.sides import Side
from gpdask.io.checkpoints import Checkpoints


def usable_markers(
    genotypes: Genotypes, runner: Runner, checkpoints: Checkpoints | None = None
) -> MarkerSet:
    return genotypes.usable_markers(marker_statistics(genotypes, runner, checkpoints))


def marker_statistics(
    genotypes: Genotypes, runner: Runner, checkpoints: Checkpoints | None = None
) -> MarkerStatistics:
    """Statistics come with the store, unless lines were left out. Then they are counted anew."""

    def count() -> dict[str, Any]:
        side = Side.of(genotypes, np.arange(genotypes.n_markers))
        parts = [
            task("count", _count, side.reader(slice(None), part), genotypes.ploidy)
            for part in side.marker_parts(tiles=1)
        ]
        return MarkerStatistics.joined(runner.compute(Stage("Counting alleles"), parts)).arrays()

    return genotypes.stored_statistics() or MarkerStatistics(
        **(checkpoints.remembered("statistics", count) if checkpoints else count())
    )


def _count(reader: CallReader, ploidy: int) -> MarkerStatistics:
    parts = [MarkerStatistics.of(reader.read(block), ploidy) for block in reader.blocks()]
    return MarkerStatistics.joined(parts)


class Pass:
    """The tasks that sum `tiles` tiles of some rows against the training lines."""

    def __init__(
        self, rows: Side, training: Side, markers: MarkerSet, uses: Uses, tiles: int
    ) -> None:
        parts = training.marker_parts(tiles)
        self._settings = markers.ploidy, uses
        self._shares = [
            {f.name: training.statistic(markers, f.name, part) for f in fields(MarkerStatistics)}
            for part in parts
        ]

        def readers(side: Side) -> list[list[Node[Any]]]:
            return [[side.reader(strip, part) for part in parts] for strip in side.strips()]

        self._columns = readers(training)
        self._rows = self._columns if rows is training else readers(rows)
        self.means = inline(np.concatenate, [share["mean_dosage"] for share in self._shares])
        self.steps: list[Node[Tile]] = []
        """The tasks that read markers."""

    def tile(self, i: int, j: int, sum_lines: tuple[bool, bool]) -> Node[Tile]:
        rows, columns = self._rows[i], self._columns[j]
        partial = [
            task(
                "tile",
                sum_tile,
                row,
                None if rows is columns else column,
                inline(MarkerStatistics, *share.values()),
                *self._settings,
                sum_lines,
            )
            for row, column, share in zip(rows, columns, self._shares, strict=True)
        ]
        self.steps += partial
        return _pairwise_sum(partial)


def relationships_of(
    new: Side | None, training: Side, markers: MarkerSet, uses: Uses
) -> tuple[Node[Relationships], list[Node[Tile]]]:
    """The graph of a pass, and those of its tasks that read markers."""
    own_means = new is None and len(training.lines) == markers.line_count
    height, width = len((new or training).strips()), len(training.strips())
    # Without new lines, the tiles above the diagonal are the transposes of those below.
    places = [(i, j) for i in range(height) for j in range(width if new else i + 1)]
    sums = Pass(new or training, training, markers, uses, len(places))
    tiles = {
        (i, j): sums.tile(i, j, (j == 0 and not own_means, i == 0 and new is not None))
        for i, j in places
    }
    grid = [
        [tiles.get((i, j)) or inline(Tile.transposed, tiles[j, i]) for j in range(width)]
        for i in range(height)
    ]
    whole = task("stitch", Tile.stitched, grid)
    settings = markers.ploidy, new is None, own_means
    return task("centre", relationships_from, whole, sums.means, *settings), sums.steps


def _pairwise_sum(nodes: list[Node[Tile]]) -> Node[Tile]:
    if len(nodes) == 1:
        return nodes[0]
    half = len(nodes) // 2
    return task("add", operator.add, _pairwise_sum(nodes[:half]), _pairwise_sum(nodes[half:]))
