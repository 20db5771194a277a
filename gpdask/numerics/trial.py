"""Records, reduced without loss to one weighted mean for each cell, and a few more rows.

A cell is a line, or a line in an environment. Contrasts within cells hold only fixed effects and
residuals, so their cross-products say all that they know. Those become at most one row for each
fixed effect, and one for the rest, each with the variance of a record of mean weight.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from gpdask.numerics.arrays import Floats, Indices
from gpdask.numerics.fixed_effects import FixedEffects
from gpdask.numerics.reml import is_constant

_NOT_WITHIN_CELLS = 1e-9


@dataclass(frozen=True)
class Trial:
    lines: Indices
    """The distinct lines, ascending."""
    line_of_cell: Indices
    """Positions in `lines`."""
    environments: Indices
    """Of each cell, ascending."""
    precisions: Floats
    """Each cell's total weight, in records of mean weight."""
    design: Floats
    """Effects x rows: the cells, and then the contrasts within them."""
    responses: Floats
    """Traits x rows, less their least-squares fit."""
    trends: Floats
    """Traits x effects: that fit. The first effect is the mean."""
    scales: Floats
    """Each trait's standard deviation about that fit. Zero if only rounding is left."""
    records: int
    log_weight: float
    """What the weights add to log |V| beside those of the cells."""

    @classmethod
    def of(
        cls,
        lines: Indices,
        values: Floats,
        weights: Floats,
        fixed: FixedEffects | None = None,
        environments: Indices | int = 0,
    ) -> "Trial":
        """`lines`, `weights` and `environments` are by record, and `values` traits x records."""
        weights, count = weights / weights.mean(), len(lines)
        distinct, line_of_record = np.unique(lines, return_inverse=True)
        cells, cell = np.unique(environments * len(distinct) + line_of_record, return_inverse=True)
        precisions = np.bincount(cell, weights).astype(float)
        shares = weights / precisions[cell]

        if fixed:
            trends = fixed.regress(values)
            residuals = values - fixed.fitted(trends)
            design = fixed.combined(sparse.csr_array((shares, (cell, np.arange(count)))))
        else:
            trends = (values @ weights / count)[:, None]
            residuals, design = values - trends, np.ones((1, len(cells)))
        if count <= len(design):
            raise ArithmeticError(f"{len(design)} fixed effects leave nothing of {count} records")
        scales = np.sqrt(residuals**2 @ weights / (count - len(design)))
        scales[is_constant(scales / len(design), values)] = 0
        residuals[scales == 0] = 0
        responses = np.array([np.bincount(cell, shares * row) for row in residuals], float)

        if count > len(cells):
            within = residuals - responses[:, cell]
            products = fixed.regress(within) * count if fixed else np.zeros(trends.shape)
            gram = count * np.eye(len(design)) - design * precisions @ design.T
            more = _contrasts(gram, products, within**2 @ weights, _NOT_WITHIN_CELLS * count)
            design, responses = np.hstack([design, more[0]]), np.hstack([responses, more[1]])
        return cls(
            lines=distinct,
            line_of_cell=cells % len(distinct),
            environments=cells // len(distinct),
            precisions=precisions,
            design=design,
            responses=responses,
            trends=trends,
            scales=scales,
            records=count,
            log_weight=float(np.log(precisions).sum() - np.log(weights).sum()),
        )

    @property
    def cells(self) -> int:
        return len(self.precisions)

    @property
    def has_replication(self) -> bool:
        """Whether contrasts within cells are left over once the fixed effects have theirs."""
        return bool(self.records > self.design.shape[1] - 1 >= self.cells)

    @property
    def is_uniform(self) -> bool:
        """Whether each cell is one record, and all weigh the same."""
        return self.records == self.cells and not np.ptp(self.precisions)

    def by_line(self, rows: Floats) -> Floats:
        """Sums over each line's cells, along the last axis."""
        return np.array([np.bincount(self.line_of_cell, row[: self.cells]) for row in rows])

    def independent_fit(self, response: Floats, ratio: float) -> tuple[Floats, Floats]:
        """Fixed effects, and the cells' deviations from them, if cells are unrelated.

        `ratio` is the variance between cells over that of a record's residual.
        """
        weights = np.ones(len(response))
        weights[: self.cells] = 1 / (ratio + 1 / self.precisions)
        weighted = self.design * weights
        coefficients: Any = np.linalg.solve(weighted @ self.design.T, weighted @ response)
        return coefficients, (response - coefficients @ self.design)[: self.cells]

    def adjusted_means(self, trait: int) -> Floats:
        """Each cell's mean, net of fixed effects. Cells are random while those are found."""
        response, ratio = self.responses[trait], 0.0
        if self.has_replication and response[-1]:
            residual = response[-1] ** 2 / (self.records - len(response) + 1)
            between = self.independent_fit(response, 1.0)[1].var()
            ratio = np.clip(between / residual - np.mean(1 / self.precisions), 0, 1e6)
        coefficients, deviations = self.independent_fit(response, ratio)
        return np.asarray(self.trends[trait, 0] + coefficients[0] + deviations)


def _contrasts(
    gram: Floats, products: Floats, squares: Floats, negligible: float
) -> tuple[Floats, Floats]:
    """A design and responses that have these cross-products. The last row has no design."""
    values, vectors = np.linalg.eigh(gram)
    roots, vectors = np.sqrt(values[values > negligible]), vectors[:, values > negligible]
    explained = products @ vectors / roots
    rest = np.sqrt(np.maximum(squares - (explained**2).sum(axis=1), 0))
    return np.pad(vectors * roots, ((0, 0), (0, 1))), np.column_stack([explained, rest])
