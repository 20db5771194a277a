"""A lazy view of a genotype store."""

from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, cast

import numpy as np
import pandas as pd
import zarr

from gpdask.data.call_reader import CallReader
from gpdask.data.chunks import CallArray
from gpdask.data.identifiers import as_ids, counts_rows, require_distinct, require_located
from gpdask.data.markers import MarkerFilter, MarkerSet, MarkerStatistics
from gpdask.display import html_facts, html_paragraphs, notebook_card
from gpdask.errors import InputError, as_list, counted, listing, whole_number
from gpdask.numerics.arrays import Floats, Indices, Texts

Selection = slice | Iterable[Any]


@dataclass(frozen=True, eq=False, repr=False)
class Genotypes:
    """Some lines and markers of a store. Selecting and filtering read no calls."""

    group: zarr.Group
    name: str
    line_positions: Indices
    marker_positions: Indices
    marker_filter: MarkerFilter = field(default_factory=MarkerFilter)
    scratch: object = None
    """Keeps a temporary store alive for as long as any view of it."""

    @classmethod
    def whole(cls, group: zarr.Group, name: str, scratch: object = None) -> "Genotypes":
        markers, lines = _array(group, "call_dosage").shape
        return cls(group, name, np.arange(lines), np.arange(markers), scratch=scratch)

    def __repr__(self) -> str:
        return f"<Genotypes from {self.name}: {self.description}>"

    def _repr_html_(self) -> str:
        facts = {
            "size": self.description,
            "format": self.source_format,
            "first lines": listing(self.lines[:5]),
            "first markers": listing(self.markers[:5]),
        }
        notes = html_paragraphs(self.import_notes)
        return notebook_card(f"Genotypes from {self.name}", html_facts(facts), notes)

    @property
    def description(self) -> str:
        size = f"{counted(self.n_lines, 'line')} x {counted(self.n_markers, 'marker')}"
        kind = "hard calls" if self.has_hard_calls else "fractional dosages"
        coding = "" if self.coding == "dosage" else f", read from {self.coding} coding"
        return f"{size} ({kind}, ploidy {self.ploidy}{coding})"

    @property
    def n_lines(self) -> int:
        return len(self.line_positions)

    @property
    def n_markers(self) -> int:
        """The number of selected markers, before any filter."""
        return len(self.marker_positions)

    @property
    def ploidy(self) -> int:
        return cast(int, self.group.attrs["ploidy"])

    @property
    def coding(self) -> str:
        """How the imported file wrote its calls. The store itself always holds dosages."""
        return cast(str, self.group.attrs["source_coding"])

    @property
    def coding_inferred(self) -> bool:
        """Whether the file's values, all from 0 to 1, left its coding open."""
        return bool(self.group.attrs.get("coding_inferred"))

    @property
    def source_format(self) -> str:
        return cast(str, self.group.attrs["source_format"])

    @property
    def import_notes(self) -> list[str]:
        """What the import did with anything irregular, such as half calls."""
        return cast(list[str], self.group.attrs.get("import_notes", []))

    @property
    def has_hard_calls(self) -> bool:
        return bool(self.calls.dtype == np.int8)

    @cached_property
    def calls(self) -> CallArray:
        return _array(self.group, "call_dosage")

    @cached_property
    def lines(self) -> Texts:
        return np.asarray(self._stored("sample_id")[self.line_positions], object)

    @cached_property
    def markers(self) -> Texts:
        return np.asarray(self._stored("variant_id")[self.marker_positions], object)

    @cached_property
    def alleles(self) -> Texts | None:
        """Markers x (other allele, counted allele), if the imported file named them."""
        if "variant_allele" not in self.group:
            return None
        return np.asarray(self._stored("variant_allele")[self.marker_positions], object)

    def marker_details(self) -> dict[str, Any]:
        """Each marker's alleles, contig and position, as far as the imported file had them."""
        details = (
            {}
            if self.alleles is None
            else {"counted_allele": self.alleles[:, 1], "other_allele": self.alleles[:, 0]}
        )
        if "variant_contig" in self.group:
            contigs = self._stored("variant_contig")[self.marker_positions]
            details["contig"] = np.asarray(self._stored("contig_id"), object)[contigs]
        if "variant_position" in self.group:
            details["position"] = self._stored("variant_position")[self.marker_positions]
        return details

    def select(
        self, *, lines: Selection | None = None, markers: Selection | None = None
    ) -> "Genotypes":
        """Keep lines and markers by their IDs, by a boolean mask, or by a slice of positions."""
        line_positions, marker_positions = self.line_positions, self.marker_positions
        if lines is not None:
            line_positions = line_positions[self._positions(lines, "lines", self.n_lines)]
        if markers is not None:
            marker_positions = marker_positions[self._positions(markers, "markers", self.n_markers)]
        return replace(self, line_positions=line_positions, marker_positions=marker_positions)

    def filter(self, *, min_maf: float = 0.0, max_missing: float = 1.0) -> "Genotypes":
        """Drop rare or sparse markers, judged in the lines selected at the time of use."""
        return replace(self, marker_filter=self.marker_filter & MarkerFilter(min_maf, max_missing))

    def thin(self, markers: int) -> "Genotypes":
        """Keep this many markers at most, evenly spaced in the order of the selection."""
        count = min(whole_number("markers", markers, least=1), self.n_markers)
        kept = np.arange(count) * self.n_markers // count
        return replace(self, marker_positions=self.marker_positions[kept])

    def in_store_order(self) -> "Genotypes":
        """The same markers, in the order that decodes each chunk once."""
        return replace(self, marker_positions=np.sort(self.marker_positions))

    def call_rates(self) -> Floats:
        """The share of all the store's markers for which each line has a call."""
        return np.asarray(self._line_counts()[0, self.line_positions] / self.calls.shape[0])

    def heterozygous_rates(self) -> Floats:
        """The share of each line's calls that are nearest to a heterozygote's dosage."""
        called, heterozygous = self._line_counts()[:, self.line_positions]
        return np.asarray(heterozygous / np.maximum(called, 1))

    def to_frame(self) -> pd.DataFrame:
        """The dosages in memory, lines x markers, with NaN for missing calls."""
        calls = CallReader(self.calls, self.line_positions, self.marker_positions).read(slice(None))
        dosages = np.where(calls >= 0, calls, np.float32(np.nan)).T
        frame = pd.DataFrame(dosages, index=pd.Index(self.lines, name="line"), columns=self.markers)
        if self.marker_filter == MarkerFilter():
            return frame
        return frame.iloc[:, self.usable_markers(MarkerStatistics.of(calls, self.ploidy)).positions]

    def stored_statistics(self) -> MarkerStatistics | None:
        """The markers' statistics from the time of import, which hold if no line is left out."""
        if self.n_lines < self.calls.shape[1]:
            return None
        arrays = (self._stored(f"variant_{entry.name}") for entry in fields(MarkerStatistics))
        return MarkerStatistics(*arrays)[self.marker_positions]

    def usable_markers(self, statistics: MarkerStatistics) -> MarkerSet:
        """The selected markers that vary and pass the filter."""
        failures = self.marker_filter.failures(statistics, self.n_lines, self.ploidy)
        kept = np.flatnonzero(~np.any(list(failures.values()), axis=0))
        usable = MarkerSet(kept, statistics[kept], self.n_lines, self.ploidy, failures)
        if not len(kept):
            reasons = ", ".join(f"{count:,} {reason}" for reason, count in usable.dropped.items())
            raise InputError(f"{self.name}: every marker is dropped ({reasons}).")
        return usable

    def _line_counts(self) -> Indices:
        return np.stack([self._stored(f"sample_{kind}_count") for kind in ("call", "heterozygous")])

    def _stored(self, name: str) -> Any:
        try:
            return _array(self.group, name)[...]
        except (OSError, ValueError) as error:
            raise InputError(f"{self.name} is damaged: {error}. Import it again.") from error

    def _positions(self, selection: Selection, kind: str, count: int) -> Indices:
        if (
            isinstance(selection, pd.Series)
            and selection.dtype == bool
            and not counts_rows(selection.index)
        ):
            selection = selection.index[selection]
        if isinstance(selection, slice):
            positions = np.arange(count)[selection]
        elif (chosen := np.array(as_list(selection))).dtype == bool:
            if len(chosen) != count:
                raise InputError(f"The mask has {len(chosen):,} entries for {count:,} {kind}.")
            positions = np.flatnonzero(chosen)
        else:
            ids, among = as_ids(chosen), pd.Index(getattr(self, kind))
            require_distinct(ids, f"The selection of {kind}")
            if len(shared := among[among.duplicated()].intersection(list(ids))):
                raise InputError(f"Several {kind} are named {listing(shared)}. Select by a mask.")
            positions = require_located(ids, among.to_numpy(object), self.name)
        if not len(positions):
            raise InputError(f"The selection leaves no {kind}.")
        return positions


def _array(group: zarr.Group, name: str) -> "zarr.Array[Any]":
    return cast("zarr.Array[Any]", group[name])
