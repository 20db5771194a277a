"""Simulated breeding panels: biparental families from a set of inbred founders."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from gpdask.data.genome import GeneticMap, Loci, Mosaics
from gpdask.data.source import GenotypeSource, MarkerBlock, markers_per_block
from gpdask.errors import flag, number_between, whole_number
from gpdask.numerics.arrays import Floats, Indices, Texts
from gpdask.numerics.inheritance import MOST_FOUNDERS, drop_calls

_QTL = 100
_MOST_MARKERS = 10**9


class Stream(IntEnum):
    """Each use of chance has its own, so that changing one setting leaves the other draws alone."""

    MEIOSIS, ALLELES, DROPOUT, TRAITS, QTL, NOISE, MATING = range(7)


@dataclass(frozen=True)
class SimulatedPanel:
    """Doubled haploids, or F2 plants if not `inbred`, whose markers are made block by block."""

    lines: int
    markers: int
    families: int = 10
    inbred: bool = True
    missing: float = 0.0
    seed: int = 0
    founders: int = 24
    genetic_map: GeneticMap = field(default_factory=GeneticMap)

    def __post_init__(self) -> None:
        whole_number("lines", self.lines, least=1)
        whole_number("markers", self.markers, 1, _MOST_MARKERS)
        whole_number("families", self.families, least=1)
        flag("inbred", self.inbred)
        number_between("missing", self.missing, 0, 1, ends=True)
        whole_number("seed", self.seed, least=0)
        whole_number("founders", self.founders, 2, MOST_FOUNDERS)

    @cached_property
    def family_of(self) -> Indices:
        return np.arange(self.lines) % self.families

    @cached_property
    def line_ids(self) -> Texts:
        names = [f"F{family + 1}-{line + 1}" for line, family in enumerate(self.family_of)]
        return np.array(names, object)

    @property
    def parents(self) -> NDArray[np.uint8]:
        """2 x lines: the founders that were crossed."""
        return self._crosses[0]

    @property
    def mosaics(self) -> Mosaics:
        return self._crosses[1]

    def random(self, stream: Stream, *purpose: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, stream, *purpose])

    def source(self) -> GenotypeSource:
        return GenotypeSource(self.line_ids, self.genotype(self.mosaics))

    def genotype(self, lines: Mosaics) -> Iterator[MarkerBlock]:
        """The calls of any descendants of the founders, at evenly spaced markers."""
        height, spacing = markers_per_block(self.lines), self.genetic_map.sites / self.markers
        for first in range(0, self.markers, height):
            numbers = range(first, min(first + height, self.markers))
            places = np.arange(first, numbers.stop, dtype=np.float64) * spacing
            random = self.random(Stream.ALLELES, first)
            calls = Loci.draw(places.astype(np.intp), self.founders, random).dosages(lines)
            if self.missing:
                drop_calls(calls, self.missing, self.random(Stream.DROPOUT, first))
            ids = np.array([f"M{number + 1}" for number in numbers], object)
            yield MarkerBlock(calls, ids, *self.genetic_map.locate(places))

    def trait(
        self, heritability: float, epistatic_share: float = 0.0, seed: int = 0
    ) -> pd.DataFrame:
        """Each line's true `genetic_value`, and a `phenotype` of about unit variance.

        Effects are normal, and all pairs of QTL interact. It is defined on these lines alone:
        `breeding.Trait` is for traits that progeny inherit.
        """
        random = self.random(Stream.TRAITS, seed)
        sites = random.integers(self.genetic_map.sites, size=_QTL)
        qtl = Loci.draw(sites, self.founders, random).dosages(self.mosaics) - 1.0
        additive = _standardised(random.normal(size=_QTL) @ qtl)
        # Centred within families, so that interactions are not family means in disguise.
        centred = qtl - pd.DataFrame(qtl.T).groupby(self.family_of).transform("mean").to_numpy().T
        pairs = np.triu(random.normal(size=(_QTL, _QTL)), 1)
        epistatic = _standardised(interaction_values(pairs, centred))
        mixed = np.sqrt(1 - epistatic_share) * additive + np.sqrt(epistatic_share) * epistatic
        genetic = np.sqrt(heritability) * _standardised(mixed)
        noise = random.normal(scale=np.sqrt(1 - heritability), size=self.lines)
        columns = {"genetic_value": genetic, "phenotype": genetic + noise}
        return pd.DataFrame(columns, index=pd.Index(self.line_ids, name="line"))

    @cached_property
    def _crosses(self) -> tuple[NDArray[np.uint8], Mosaics]:
        random = self.random(Stream.MEIOSIS)
        crosses = [random.choice(self.founders, 2, replace=False) for _ in range(self.families)]
        parents = np.array(crosses, np.uint8)[self.family_of].T.copy()
        first, second = np.broadcast_to(parents[:, None], (2, self.genetic_map.sites, self.lines))
        count = 1 if self.inbred else 2
        gametes = [self.genetic_map.meiosis(first, second, random) for _ in range(count)]
        return parents, np.stack(gametes)


def interaction_values(pairs: Floats, coded: Floats) -> Floats:
    """Σ pairs[k, l] coded[k] coded[l] for each line. `coded` is QTL x lines."""
    return np.asarray(((pairs @ coded) * coded).sum(axis=0))


def _standardised(values: Floats) -> Floats:
    return np.asarray((values - values.mean()) / values.std())
