"""Which columns of a genotype table hold labels, and not calls."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gpdask.data.cells import MISSING_WORDS
from gpdask.data.headings import names_a_design_variable, names_an_id
from gpdask.io.readers.letters import letters_in
from gpdask.io.readers.numbers import number_in
from gpdask.io.readers.options import MOST_PLOIDY
from gpdask.io.readers.orientation import MAP_ROLES, role_of
from gpdask.io.text_file import Piece
from gpdask.numerics.text import room_for, split_row

HAPMAP_COLUMNS = 11
_SAMPLE_CELLS = 300
_MOST_LABELS = 30
_MOST_UNKNOWN_IN_MAP = 2


def is_blank(cell: str) -> bool:
    return cell.strip().lower() in MISSING_WORDS


def is_call(cell: str) -> bool:
    return _is_dosage(cell) or letters_in(cell.strip()) is not None


def holds_letters(rows: list[list[str]]) -> bool:
    cells = _sample(rows)
    letters = sum(count for cell, count in cells.items() if letters_in(cell))
    numbers = sum(count for cell, count in cells.items() if _is_dosage(cell) and not is_blank(cell))
    return letters >= max(numbers, 1)


def _sample(rows: list[list[str]]) -> Counter[str]:
    return Counter(cell.strip() for row in rows for cell in row[1:][-_SAMPLE_CELLS:])


def _is_dosage(cell: str) -> bool:
    return (number := number_in(cell)) is not None and not abs(number) > MOST_PLOIDY


def _is_fraction(cell: str) -> bool:
    return 2 * (number_in(cell) or 0) % 1 > 0


@dataclass(frozen=True)
class LabelFinder:
    header: list[str]
    rows: list[list[str]]
    has_letters: bool

    def count(self) -> tuple[int, int]:
        """The label columns before the calls, and after them."""
        width = len(self.header)
        if width > HAPMAP_COLUMNS and self.header[HAPMAP_COLUMNS - 1].lower() == "qccode":
            return HAPMAP_COLUMNS, 0
        lead = 1
        for column in range(1, min(width, _MOST_LABELS)):
            is_in_map = role_of(self.header[column]) in MAP_ROLES and (
                column - lead <= _MOST_UNKNOWN_IN_MAP and role_of(self.header[lead - 1])
            )
            if is_in_map or (column == lead and self._is_label(column)):
                lead = column + 1
        lead = 1 if lead >= min(width, _MOST_LABELS) else lead
        last = range(width - 1, max(lead, width - _MOST_LABELS), -1)
        trail = next((n for n, i in enumerate(last) if not self._is_late_label(i)), len(last))
        if trail and lead == 1 and self.header[0] and not self._is_label(0):
            first = [row[0] for row in self.rows]
            lead = int(len(set(first)) == len(first) and not all(map(_is_fraction, first)))
        return lead, trail

    def _is_label(self, column: int) -> bool:
        heading = self.header[column]
        cells = [row[column] for row in self.rows if not is_blank(row[0]) or len(self.rows) < 2]
        if 2 * sum(map(self._fits, cells)) < len(cells) - 1:
            return True
        values = [cell.strip() for cell in cells if not is_blank(cell)]
        if self.has_letters and self._spells_homozygotes_out and {*map(len, values)} == {1}:
            return True
        if (role := role_of(heading)) == "allele" and values and all(map(_is_dosage, values)):
            return False  # Major is a cultivar too.
        if role or not _is_word(heading):
            return bool(role)
        if values and not any(map(self._fits, values)):
            return True
        if 2 * sum(map(_is_fraction, values)) > len(values) and self._has_hard_calls:
            return True
        may_be_a_line = self._has_lines_across and heading.lower() not in ("id", "index")
        return not may_be_a_line and (names_an_id(heading) or names_a_design_variable(heading))

    def _is_late_label(self, column: int) -> bool:
        heading = self.header[column]
        return bool(role_of(heading) or _is_word(heading)) and self._is_label(column)

    def _fits(self, cell: str) -> bool:
        return letters_in(cell.strip()) is not None if self.has_letters else _is_dosage(cell)

    @cached_property
    def _has_lines_across(self) -> bool:
        """Then Check or Local Variety, above calls, is a line's name."""
        return role_of(self.header[0]) == "marker" or names_a_map(self.header)

    @cached_property
    def _spells_homozygotes_out(self) -> bool:
        """Then a column of single letters names an allele."""
        calls = [(letters_in(cell) or "", n) for cell, n in _sample(self.rows).items()]
        votes = (n if len(call) > 1 else -n for call, n in calls if len(set(call)) == 1)
        return sum(votes) > 0

    @cached_property
    def _has_hard_calls(self) -> bool:
        """Then a column of fractions holds a statistic or a trait."""
        rows = (row[1 : len(self.header)][-_SAMPLE_CELLS:] for row in self.rows)
        columns = list(zip(*rows, strict=True))
        return 2 * sum(any(map(_is_fraction, set(cells))) for cells in columns) < len(columns)


def names_a_map(headings: Sequence[str]) -> bool:
    return any(role_of(heading) in ("contig", "alleles") for heading in _outer(headings))


def names_labels(headings: Sequence[str]) -> bool:
    """Whether the headings alone suggest that some columns hold no calls."""
    return any(
        role_of(name) or (_is_word(name) and (names_an_id(name) or names_a_design_variable(name)))
        for name in _outer(headings)
    )


def _outer(headings: Sequence[str]) -> list[str]:
    return [*headings[:_MOST_LABELS], *headings[-_MOST_LABELS:]]


def _is_word(heading: str) -> bool:
    return not any(map(str.isdigit, heading))


def with_labels_first(piece: Piece, separator: str, width: int, lead: int, trail: int) -> Piece:
    """The last `trail` cells of each row, moved to just after its first `lead`."""
    text, spans, edges = piece.text.copy(), piece.spans.copy(), room_for(width)
    for span in spans:
        if split_row(piece.text, span[0], span[1], ord(separator), edges) == width:
            start, cut, stop = edges[lead] + 1, edges[width - trail], edges[width]
            parts = piece.text[cut + 1 : stop], piece.text[cut : cut + 1], piece.text[start:cut]
            text[start:stop], span[1] = np.concatenate(parts), stop
    return replace(piece, text=text, spans=spans)
