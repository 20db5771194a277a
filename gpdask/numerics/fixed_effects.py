"""Fixed factors and covariates, as an orthonormal basis of whatever the records can estimate."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from gpdask.numerics.arrays import Floats, Indices, Mask
from gpdask.numerics.reml import is_constant

_ALIASED = 1e-11


@dataclass(frozen=True)
class Design:
    covariates: Floats
    """Covariates x records."""
    levels: Indices
    """Factors x records. A factor comes after those that it is nested in."""

    def __getitem__(self, records: Indices | Mask) -> "Design":
        return Design(self.covariates[:, records], self.levels[:, records])


class FixedEffects:
    """Each term gets what the terms before it leave, so aliased effects simply drop out.

    The basis has a mean square of one under the weights, and starts with the intercept.
    """

    def __init__(self, design: Design, weights: Floats) -> None:
        self._shares = weights / weights.sum()
        self._seen = [np.unique(levels) for levels in design.levels]
        self._centres = design.covariates @ self._shares
        spreads = np.sqrt((design.covariates - self._centres[:, None]) ** 2 @ self._shares)
        self._units = np.where(is_constant(spreads, design.covariates), np.inf, spreads)
        self._columns = self._coded(design)[0]
        cross = (self._columns.T @ (self._columns * self._shares[:, None])).toarray()

        edges = np.cumsum([0, 1, len(self._centres), *map(len, self._seen)])
        self._steps: list[tuple[slice, Floats, Floats]] = []
        self._basis = np.zeros((len(cross), 0))
        for term in (slice(*ends) for ends in pairwise(edges)):
            explained = cross[term] @ self._basis
            values, vectors = np.linalg.eigh(cross[term, term] - explained @ explained.T)
            scaling = vectors[:, values > _ALIASED] / np.sqrt(values[values > _ALIASED])
            self._steps.append((term, explained, scaling))
            self._basis = _extended(self._basis, *self._steps[-1])

    def combined(self, combinations: Any) -> Floats:
        """The basis, as effects x combinations, for a sparse matrix of combinations x records."""
        return np.ascontiguousarray(((combinations @ self._columns) @ self._basis).T)

    def regress(self, values: Floats) -> Floats:
        """Traits x effects: the weighted least-squares fit to traits x records."""
        return np.asarray((values * self._shares) @ self._columns @ self._basis)

    def fitted(self, coefficients: Floats) -> Floats:
        """Traits x records."""
        return np.asarray(coefficients @ self._basis.T @ self._columns.T)

    def predicted(self, coefficients: Floats, design: Design) -> Floats:
        """Traits x other records. An unseen level is average, given the terms before its own."""
        columns, is_seen = self._coded(design)
        values = np.empty((len(coefficients), len(is_seen)))
        patterns, pattern_of_record = np.unique(is_seen, axis=0, return_inverse=True)
        for number, pattern in enumerate(patterns):
            basis, records = self._basis[:, :0], np.flatnonzero(pattern_of_record == number)
            for (term, explained, scaling), seen in zip(self._steps, pattern, strict=True):
                basis = _extended(basis, term, explained, scaling * seen)
            values[:, records] = coefficients @ basis.T @ columns[records].T
        return values

    def _coded(self, design: Design) -> tuple[Any, Mask]:
        """Sparse records x columns, and records x terms: whether the term's level was seen."""
        count = design.levels.shape[1]
        standard = (design.covariates.T - self._centres) / self._units
        blocks = [sparse.csr_array(np.column_stack([np.ones(count), standard]))]
        is_seen = np.ones((count, 2 + len(self._seen)), bool)
        for term, (levels, seen) in enumerate(zip(design.levels, self._seen, strict=True), start=2):
            column = np.searchsorted(seen, levels).clip(max=len(seen) - 1)
            is_seen[:, term] = seen[column] == levels
            entries = np.ones(count), column, np.arange(count + 1)
            blocks.append(sparse.csr_array(entries, shape=(count, len(seen))))
        return sparse.hstack(blocks, format="csr"), is_seen


def _extended(basis: Floats, term: slice, explained: Floats, scaling: Floats) -> Floats:
    added = -basis @ (explained.T @ scaling)
    added[term] += scaling
    return np.hstack([basis, added])
