"""The arrays of a genotype store, written in whole chunks before their length is known."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray
from zarr.core.sync import sync

from gpdask.data.chunks import CODECS, load_chunk, new_identity, save_chunk
from gpdask.data.markers import MarkerStatistics
from gpdask.numerics.arrays import MISSING, Calls, Indices
from gpdask.numerics.stored_calls import count_for_lines, narrow

_CALLS = "call_dosage"
_ROWS_PER_SMALL_CHUNK = 2**16
_DIMENSIONS = {
    _CALLS: ("variants", "samples"),
    "contig_id": ("contigs",),
    "variant_allele": ("variants", "alleles"),
    "variant_dosage_count": ("variants", "dosages"),
}


class Band(NamedTuple):
    """A row of chunks."""

    markers: int
    is_hard: bool


def in_bands(blocks: Iterable[Calls], height: int) -> Iterator[list[Calls]]:
    """The blocks cut and grouped into `height` markers at a time, without a copy."""
    band, room = list[Calls](), height
    for calls in blocks:
        while len(calls) >= room:
            yield [*band, calls[:room]]
            calls, band, room = calls[room:], [], height
        if len(calls):
            band, room = [*band, calls], room - len(calls)
    if band:
        yield band


@dataclass(frozen=True)
class CallWriter:
    """Writes bands from any thread. Calls are hard for as long as all their dosages are whole."""

    group: zarr.Group
    height: int
    width: int
    lines: int
    ploidy: int

    def write(self, numbered: tuple[int, list[Calls]]) -> tuple[Band, MarkerStatistics, Indices]:
        """Also gives what the calls add up to, for each marker and each line."""
        row, parts = numbered
        if any(part.dtype != np.int8 for part in parts):
            parts = [_as_floats(part) for part in parts]
        calls = np.ascontiguousarray(parts[0]) if len(parts) == 1 else np.concatenate(parts)
        if calls.dtype != np.int8 and narrow(calls, hard := np.empty(calls.shape, np.int8)):
            calls = hard
        shape = (self.height if row else len(calls), self.width)
        for column, first in enumerate(range(0, self.lines, self.width)):
            part = calls[:, first : first + self.width]
            if part.shape != shape:
                part = np.pad(
                    part, [(0, full - size) for full, size in zip(shape, part.shape, strict=True)]
                )
            save_chunk(self.group.store, _key(row, column), part)
        band = Band(len(calls), calls.dtype == np.int8)
        return band, MarkerStatistics.of(calls, self.ploidy), count_for_lines(calls, self.ploidy)

    def finish(self, bands: Sequence[Band]) -> bool:
        """Says whether all calls are hard. If not, the bands that were are widened to floats."""
        is_hard, chunks = all(band.is_hard for band in bands), (bands[0].markers, self.width)
        for row in (row for row, band in enumerate(bands) if band.is_hard and not is_hard):
            for key in (_key(row, column) for column in range(-(-self.lines // self.width))):
                calls = load_chunk(self.group.store, key, chunks, np.int8)
                save_chunk(self.group.store, key, _as_floats(calls))
        shape = sum(band.markers for band in bands), self.lines
        _create(self.group, _CALLS, shape, chunks, np.int8 if is_hard else np.float32)
        return is_hard


def _key(row: int, column: int) -> str:
    return f"{_CALLS}/c/{row}/{column}"


def _as_floats(calls: Calls) -> Calls:
    if calls.dtype != np.int8:
        return calls.astype(np.float32, copy=False)
    return np.where(calls < 0, np.float32(np.nan), calls)


class ColumnWriter:
    """Appends rows to the small arrays, so that no chunk is written twice."""

    def __init__(self, group: zarr.Group) -> None:
        self._group = group
        self._waiting: dict[str, list[NDArray[Any]]] = {}
        self._written: dict[str, tuple[int, NDArray[Any]]] = {}
        """Each array's length so far, and an empty array of its kind."""

    def extend(self, arrays: Mapping[str, NDArray[Any]]) -> None:
        for name, rows in arrays.items():
            self._waiting.setdefault(name, []).append(rows)
            while sum(map(len, self._waiting[name])) >= _ROWS_PER_SMALL_CHUNK:
                self._write_chunk(name)

    def replace(self, name: str, empty: NDArray[Any]) -> None:
        """Give an array no columns, in place of all that it was given."""
        sync(self._group.store.delete_dir(name))
        self._waiting[name], self._written[name] = [], (len(empty), empty[:0])

    def finish(self) -> None:
        for name, waiting in self._waiting.items():
            if sum(map(len, waiting)):
                self._write_chunk(name)
            count, kind = self._written[name]
            chunks = min(count, _ROWS_PER_SMALL_CHUNK), *(max(size, 1) for size in kind.shape[1:])
            _create(self._group, name, (count, *kind.shape[1:]), chunks, kind.dtype)

    def _write_chunk(self, name: str) -> None:
        rows, height = np.concatenate(self._waiting[name]), _ROWS_PER_SMALL_CHUNK
        count, kind = self._written.get(name, (0, rows[:0].copy()))
        self._waiting[name], rows = [rows[height:]], rows[:height].astype(kind.dtype, copy=False)
        self._written[name] = count + len(rows), kind
        if count and len(rows) < height:
            blank = "" if rows.dtype == object else 0
            rows = np.concatenate(
                [rows, np.full((height - len(rows), *rows.shape[1:]), blank, rows.dtype)]
            )
        save_chunk(self._group.store, f"{name}/c/{count // height}" + "/0" * (rows.ndim - 1), rows)


def _create(
    group: zarr.Group, name: str, shape: tuple[int, ...], chunks: tuple[int, ...], dtype: DTypeLike
) -> None:
    usual = ("samples",) if name.startswith("sample") else ("variants",)
    attributes: dict[str, Any] = new_identity() if name == _CALLS else {}
    if name == _CALLS and dtype == np.int8:
        attributes["_FillValue"] = MISSING  # With it, xarray shows a missing call as NaN.
    group.create_array(
        name,
        shape=shape,
        chunks=chunks,
        dtype=str if dtype == np.dtype(object) else np.dtype(dtype),
        compressors=CODECS,
        dimension_names=_DIMENSIONS.get(name, usual),
        attributes=attributes,
    )
