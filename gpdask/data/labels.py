"""Columns of labels, such as families, years or the user's own folds."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpdask.data.identifiers import as_ids, locate
from gpdask.data.phenotype_table import PhenotypeTable
from gpdask.errors import InputError, counted, listing
from gpdask.numerics.arrays import Indices, Mask, Texts

_NO_LABEL = {"", "na", "nan", "n/a", "#n/a", ".", "-", "?"}
_ISO_DATE = re.compile(r"\d{4}-\d\d(-\d\d.*)?")
_NUMBERED = re.compile(r"(\D*)(\d+)")


@dataclass(frozen=True)
class Labels:
    distinct: NDArray[Any]
    """In order: whole numbers if all of them are, and otherwise text."""
    of_record: Indices

    @classmethod
    def read(cls, table: PhenotypeTable, column: str) -> "Labels":
        if len(places := table.cells.index[~is_labelled(table, column)]):
            raise InputError(
                f"{table.origin}, {places[0]}: the column {column!r} has no label "
                f"({counted(len(places), 'record')} in all). Label them, or remove their rows."
            )
        of_record, labels = _factorised(table, column)
        # Otherwise "Indica" would be trained on while "indica" is held out.
        spelling = {label.casefold(): label for label in sorted(labels, reverse=True)}
        labels = np.array([spelling[label.casefold()] for label in labels], object)
        distinct, of_label = np.unique(_as_numbers(labels), return_inverse=True)
        return cls(distinct, of_label[of_record])

    def in_time(self, order: Sequence[object] | None, column: str) -> "Labels":
        """The same, ordered from earliest to latest."""
        texts = as_ids(self.distinct)
        numbered = [match for text in texts if (match := _NUMBERED.fullmatch(text))]
        numbers = [int(match[2]) for match in numbered]
        times: Any
        # The years 98, 99, 00 and 01.
        may_wrap = max(numbers, default=0) < 100 and np.diff(sorted(numbers)).max(initial=0) > 50
        if order is not None:
            if ((times := locate(texts, as_ids(_as_numbers(as_ids(order))))) < 0).any():
                raise InputError(
                    f"order lacks {listing(texts[times < 0])}, of the column {column!r}."
                )
        elif len(numbered) == len(texts) and len({m[1] for m in numbered}) == 1 and not may_wrap:
            times = numbers
        elif all(_ISO_DATE.fullmatch(text) for text in texts):
            times = texts
        else:
            raise InputError(
                f"The order in time of {listing(texts)}, in the column {column!r}, is not evident. "
                "List them from earliest to latest with order=[...]."
            )
        earliest_first = np.argsort(times)
        return Labels(self.distinct[earliest_first], np.argsort(earliest_first)[self.of_record])


def is_labelled(table: PhenotypeTable, column: str) -> Mask:
    of_record, labels = _factorised(table, column)
    return np.array([label.lower() not in _NO_LABEL for label in labels])[of_record]


def _factorised(table: PhenotypeTable, column: str) -> tuple[Indices, Texts]:
    of_record, cells = pd.factorize(table.cells[column], use_na_sentinel=False)
    return of_record, as_ids(cells)


def _as_numbers(labels: NDArray[Any]) -> NDArray[Any]:
    if all(re.fullmatch(r"\d{1,18}(\.0*)?", label) for label in labels):
        return np.array([int(label.partition(".")[0]) for label in labels])
    return labels
