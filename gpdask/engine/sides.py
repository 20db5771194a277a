"""How tasks are told which calls to read."""

import math
import zlib
from dataclasses import dataclass
from typing import Any

import numpy as np
import zarr

from gpdask.data.alignment import AlignedReader, Alignment
from gpdask.data.call_reader import CallReader, cut_at_chunks
from gpdask.data.genotypes import Genotypes
from gpdask.data.markers import MarkerSet
from gpdask.engine.graph import Node, data, inline
from gpdask.numerics.arrays import Indices

TILE_LINES = 4096
# The split never depends on the number of workers, so neither does the rounding of the sums.
_LEAST_TASKS = 8
_MOST_MARKERS_PER_TASK = 2**18


@dataclass(frozen=True)
class Side:
    """The lines along one side of a kernel, and where their store keeps the markers in use."""

    calls: Node[Any]
    chunk: int
    lines: Indices
    markers: Indices
    alignment: Alignment | None = None
    """For new lines, it takes the place of `markers`."""
    ploidy: int = 2
    stores_statistics: bool = False
    """Whether the markers' statistics are those in the store."""

    @classmethod
    def of(
        cls, genotypes: Genotypes, markers: Indices, lines: Indices | slice = slice(None)
    ) -> "Side":
        return cls(
            data("store", genotypes.calls),
            genotypes.calls.chunks[0],
            genotypes.line_positions[lines],
            genotypes.marker_positions[markers],
            stores_statistics=isinstance(genotypes.calls, zarr.Array)
            and genotypes.n_lines == genotypes.calls.shape[1],
        )

    def strips(self) -> list[slice]:
        return [slice(first, first + TILE_LINES) for first in range(0, len(self.lines), TILE_LINES)]

    def marker_parts(self, tiles: int) -> list[slice]:
        # Rounded up to a number that two or four workers can share evenly.
        tasks = 4 * math.ceil(len(self.markers) / _MOST_MARKERS_PER_TASK / 4)
        return cut_at_chunks(self.markers, self.chunk, max(_LEAST_TASKS, tasks) / tiles)

    def runs(self, most_calls: int) -> list[slice]:
        """Parts that are small enough to be read whole."""
        return cut_at_chunks(
            self.markers, self.chunk, len(self.markers) * len(self.lines) / most_calls
        )

    def reader(self, strip: slice, part: slice) -> Node[Any]:
        lines = _compact(self.lines[strip])
        if self.alignment:
            return inline(AlignedReader, self.calls, lines, self.alignment[part], self.ploidy)
        return inline(CallReader, self.calls, lines, _compact(self.markers[part]))

    def statistic(self, markers: MarkerSet, name: str, part: slice) -> Node[Any]:
        """Tasks read those of many markers from the store, so that the graph need not hold them."""
        if self.stores_statistics and len(self.markers) > _MOST_MARKERS_PER_TASK:
            return inline(_stored_statistic, self.calls, name, _compact(self.markers[part]))
        return data("statistics", getattr(markers.statistics, name)[part])


def _compact(positions: Indices) -> Node[Indices]:
    """Positions mostly follow each other, so their steps take a bit or less each."""
    steps = np.diff(positions, prepend=0).astype(np.int32)
    return inline(_expanded, zlib.compress(steps.data, level=1))


def _expanded(compact: bytes) -> Indices:
    return np.cumsum(np.frombuffer(zlib.decompress(compact), np.int32), dtype=np.intp)


def _stored_statistic(calls: "zarr.Array[Any]", name: str, markers: Indices) -> Any:
    array, first = zarr.open_array(calls.store, path=f"variant_{name}", mode="r"), markers.min()
    return np.asarray(array[first : markers.max() + 1])[markers - first]
