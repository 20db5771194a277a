"""Runs of markers for models: read from the store when asked, or kept in memory."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpdask.data.call_reader import CallReader
from gpdask.numerics.arrays import Calls, Floats, Indices
from gpdask.numerics.calls import centre
from gpdask.numerics.packed import Words, pack_codes

MOST_CALLS_IN_RUN = 2**25
_MARKERS_IN_BLOCK = 512
_MOST_CALLS_TO_HOLD = 2**26


@dataclass(frozen=True)
class MarkerRun:
    """Packed for the samplers."""

    source: CallReader | Words
    means: Floats
    lines: int
    bits: int
    codes_per_dosage: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.means), self.lines

    def words(self) -> Words:
        if not isinstance(self.source, CallReader):
            return self.source
        return pack_codes(
            self.source.read(slice(None)), self.means, self.bits, self.codes_per_dosage
        )

    def in_memory(self) -> "MarkerRun":
        return replace(self, source=self.words())


@dataclass(frozen=True)
class DosageRun:
    source: CallReader | Calls
    means: Floats
    ploidy: int

    def calls(self) -> Calls:
        return self.source.read(slice(None)) if isinstance(self.source, CallReader) else self.source

    def centred(self) -> Floats:
        """Markers x lines, less the panel's means, with zero for a missing call."""
        centre(calls := self.calls(), self.means, dosages := np.empty(calls.shape))
        return dosages

    def in_memory(self) -> "DosageRun":
        return replace(self, source=self.calls())

    def blocks(self, markers: Indices) -> Iterator["DosageRun"]:
        """Some of its markers, in memory, in runs that are small enough for the cache."""
        if isinstance(self.source, CallReader):
            calls = replace(self.source, markers=self.source.markers[markers]).read(slice(None))
            rows = np.arange(len(markers))
        else:
            calls, rows = self.source, markers
        for first in range(0, len(markers), _MARKERS_IN_BLOCK):
            part = slice(first, first + _MARKERS_IN_BLOCK)
            yield DosageRun(calls[rows[part]], self.means[markers[part]], self.ploidy)


@dataclass(frozen=True)
class Dosages:
    """Runs from which markers are picked by their ascending positions among the panel's."""

    runs: Sequence[DosageRun]
    positions: Indices
    """Of the markers that the runs hold."""

    @classmethod
    def of(cls, runs: Sequence[DosageRun]) -> "Dosages":
        return cls(runs, np.arange(sum(len(run.means) for run in runs)))

    @property
    def lines(self) -> int:
        source = self.runs[0].source
        return len(source.lines) if isinstance(source, CallReader) else source.shape[1]

    def blocks(self, markers: Indices) -> Iterator[tuple[slice, DosageRun]]:
        """Each block, with its place in `markers`."""
        rows, first, done = np.searchsorted(self.positions, markers), 0, 0
        for run in self.runs:
            if (stop := np.searchsorted(rows, first + len(run.means))) > done:
                for block in run.blocks(rows[done:stop] - first):
                    yield slice(done, done + len(block.means)), block
                    done += len(block.means)
            first += len(run.means)

    def holding(self, markers: Indices) -> "Dosages":
        """For several passes over these markers, which are read just once unless they are many."""
        if len(markers) * self.lines > _MOST_CALLS_TO_HOLD:
            return self
        blocks = [block for _, block in self.blocks(markers)]
        calls = np.concatenate([block.calls() for block in blocks])
        means = np.concatenate([block.means for block in blocks])
        return Dosages([DosageRun(calls, means, blocks[0].ploidy)], markers)
