"""Regressions for a block of centred dosages, markers x lines."""

from dataclasses import dataclass

import numpy as np

from gpdask.numerics.arrays import Floats, Floats32, Indices

_NO_VARIATION = 1e-10  # For each line, in squared dosages.


@dataclass(frozen=True)
class ScanDesign:
    """Many responses, each observed on its own lines."""

    centred: Floats
    """Responses x lines, with zero where a response is not observed."""
    subsets: Floats
    """The distinct sets of observed lines, as rows of ones and zeros."""
    subset_of_response: Indices

    @classmethod
    def of(cls, responses: Floats) -> "ScanDesign":
        observed = ~np.isnan(responses)
        means = np.nansum(responses, axis=1) / np.maximum(observed.sum(axis=1), 1)
        # As bytes, since `np.unique` along an axis would spend microseconds on each line.
        keys = [row.tobytes() for row in observed]
        _, first, subset_of_response = np.unique(keys, return_index=True, return_inverse=True)
        subsets = observed[first]
        return cls(
            np.nan_to_num(responses - means[:, None]), subsets.astype(float), subset_of_response
        )


def scan(markers: Floats, means: Floats, design: ScanDesign, ploidy: int) -> Floats32:
    """(slope, standard error, frequency) x markers x responses. Without variation, 0 and NaN."""
    of_response, counts = design.subset_of_response, design.subsets.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        offsets = markers @ design.subsets.T / counts
        squares = markers**2 @ design.subsets.T - counts * offsets**2
        squares = np.where(squares > _NO_VARIATION * counts, squares, np.nan)[:, of_response]
        slopes = markers @ design.centred.T / squares
        residual = np.maximum((design.centred**2).sum(axis=1) / squares - slopes**2, 0)
        errors = np.sqrt(residual / (counts[of_response] - 2))
    frequencies = (means[:, None] + offsets[:, of_response]) / ploidy
    return np.array([np.nan_to_num(slopes), errors, frequencies], np.float32)
