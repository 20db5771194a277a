"""An account of every line and marker: a few sentences to print, and all of it to store."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpdask.data.genotypes import Genotypes
from gpdask.data.markers import MarkerSet
from gpdask.data.matching import Match
from gpdask.errors import counted, listing

_MOST_IDS_CHECKED = 1_000_000  # Repeats harm nothing, and the look takes 150 bytes a marker.


def called_lines(genotypes: Genotypes) -> tuple[Genotypes, list[str]]:
    """Without the lines that have no calls, which would be fitted as the average line."""
    audit = [f"Genotypes: {genotypes.description}.", *describe_calls(genotypes)]
    return genotypes.select(lines=genotypes.call_rates() > 0), audit


def overall_rates(genotypes: Genotypes) -> tuple[float, float]:
    """The share of calls that are missing, and the share of the others that are heterozygous."""
    called = genotypes.call_rates()
    heterozygous = called @ genotypes.heterozygous_rates() / (called.sum() or 1)
    return float(1 - called.mean()), float(heterozygous)


def describe_calls(genotypes: Genotypes) -> list[str]:
    missing, heterozygous = overall_rates(genotypes)
    audit = [
        f"{_percent(missing)} of calls are missing, and {_percent(heterozygous)} heterozygous.",
        *genotypes.import_notes,
    ]
    rates, are_few = genotypes.call_rates(), genotypes.n_markers <= _MOST_IDS_CHECKED
    markers = pd.Index(genotypes.markers if are_few else [], dtype=object)
    for names, noun, finding in (
        (genotypes.lines[rates == 0], "line", "without any call left out"),
        (genotypes.lines[(rates > 0) & (rates < 0.5)], "line", "with most calls missing"),
        (markers[markers.duplicated()].unique(), "marker ID", "repeated, and all copies kept"),
    ):
        if len(names):
            audit.append(f"{counted(len(names), noun)} {finding}: {listing(names)}.")
    return audit


def _percent(share: float) -> str:
    return f"{100 * share:.3g}%"


def audit_variables(
    genotypes: Genotypes, matches: Sequence[Match], markers: MarkerSet | None = None
) -> xr.Dataset:
    """The full account, along dimensions of its own, to merge into results.

    `genotypes` has all the lines that were given, and the markers in the order that `markers` was
    made from. There is a match for each ID column, so hybrids have one for each parent.
    """
    records = pd.Series(0, pd.Index(genotypes.lines, dtype=object))
    ids, counts, suggestions = [], [], []
    for match in matches:
        matched = pd.Series(match.record_counts, pd.Index(match.genotyped, dtype=object))
        records += matched.reindex(records.index, fill_value=0)
        ids += list(match.unmatched.index)
        counts += list(match.unmatched)
        suggestions += [match.near_misses.get(name, "") for name in match.unmatched.index]
    failures = markers.failures if markers else {}
    reasons = np.array(["", *(reason.removeprefix("with ") for reason in failures)], object)
    codes = np.zeros(genotypes.n_markers, np.uint8)
    for code, mask in enumerate(failures.values(), start=1):
        codes[mask] = code
    dropped = np.flatnonzero(codes)
    tables: dict[str, dict[str, Any]] = {
        "genotyped_line": {
            "genotyped_line": genotypes.lines,
            "line_records": records.to_numpy(),
            "line_missing_rate": 1 - genotypes.call_rates(),
            "line_heterozygous_rate": genotypes.heterozygous_rates(),
        },
        "unmatched": {
            "unmatched_id": np.array(ids, object),
            "unmatched_records": np.array(counts, int),
            "unmatched_suggestion": np.array(suggestions, object),
        },
        "dropped": {
            "dropped_marker": replace(
                genotypes, marker_positions=genotypes.marker_positions[dropped]
            ).markers
            if len(dropped)
            else [],
            "dropped_reason": reasons[codes[dropped]],
        },
    }
    return xr.Dataset(
        {
            name: (dimension, values)
            for dimension, table in tables.items()
            for name, values in table.items()
            if len(values)
        }
    )
