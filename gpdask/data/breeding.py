"""Recurrent selection on simulated traits, after Sun, Ma and Mumm (2012)."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gpdask.data.genome import Loci, Mosaics
from gpdask.data.simulation import SimulatedPanel, Stream, interaction_values
from gpdask.errors import InputError, counted, flag, number_between, whole_number
from gpdask.numerics.arrays import Floats, Indices

_MOST_QTL = 2000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Architecture:
    """How a trait is drawn."""

    qtl: int
    heritability: float
    epistatic_share: float
    interacting: float

    def __post_init__(self) -> None:
        whole_number("qtl", self.qtl, 1, _MOST_QTL)
        for name in ("heritability", "epistatic_share", "interacting"):
            number_between(name, getattr(self, name), 0, 1, ends=True)


@dataclass(frozen=True)
class Trait:
    """QTL with their effects, which hold in every cycle."""

    loci: Loci
    centres: Floats
    """Twice each QTL's frequency among the parents of cycle 0."""
    effects: Floats
    pairs: Floats
    """QTL x QTL: the interactions, above the diagonal."""
    heritability: float

    @classmethod
    def draw(cls, panel: SimulatedPanel, architecture: Architecture, number: int) -> "Trait":
        """The additive and the epistatic variance of cycle 0 add up to the heritability."""
        count, share = architecture.qtl, architecture.epistatic_share
        random, sites = panel.random(Stream.QTL, number), panel.genetic_map.sites
        loci = Loci.draw(random.choice(sites, count, replace=count > sites), panel.founders, random)
        contributions = np.bincount(panel.parents.ravel(), minlength=panel.founders) / panel.lines
        centres = loci.alleles @ contributions
        coded = loci.dosages(panel.mosaics) - centres[:, None]

        effects = random.choice([-1, 1], count) * ((count - 1) / (count + 1)) ** np.arange(count)
        present = np.triu(random.random((count, count)) < architecture.interacting, 1)
        pairs = np.where(present, random.laplace(size=present.shape), 0)

        def scale(values: Floats, part: float, kind: str, remedy: str) -> float:
            if not (variance := part * architecture.heritability):
                return 0.0
            if values.std() < _ROUNDING:
                raise InputError(
                    f"Trait {number + 1} has no {kind} variance among these lines. "
                    f"Raise {remedy}, or change the seed."
                )
            return float(np.sqrt(variance) / values.std(ddof=1))

        effects *= scale(effects @ coded, 1 - share, "additive", "qtl or lines")
        pairs *= scale(interaction_values(pairs, coded), share, "epistatic", "qtl or interacting")
        return cls(loci, centres, effects, pairs, architecture.heritability)

    def express(self, lines: Mosaics, random: np.random.Generator) -> Floats:
        """Three rows: the lines' breeding values, genetic values and phenotypes."""
        coded = self.loci.dosages(lines) - self.centres[:, None]
        breeding = self.effects @ coded
        genetic = breeding + interaction_values(self.pairs, coded)
        share = self.heritability
        noise = genetic.var(ddof=1) * (1 - share) / share if share else 1.0
        return np.array([breeding, genetic, random.normal(genetic, np.sqrt(noise))])


@dataclass(frozen=True)
class Cycle:
    lines: Mosaics
    values: Floats
    """Traits x (breeding value, genetic value, phenotype) x lines."""
    selected: Indices
    """The parents of the next cycle, if there is one."""


@dataclass(frozen=True)
class Programme:
    """The best phenotypes of the first trait mate at random, cycle after cycle."""

    cycles: int
    selected: int
    generations: int
    doubled: bool

    def __post_init__(self) -> None:
        whole_number("cycles", self.cycles, 0, 1000)
        whole_number("selected", self.selected, least=2)
        whole_number("generations", self.generations, 1, 100)
        flag("doubled", self.doubled)

    def run(self, panel: SimulatedPanel, traits: Sequence[Trait]) -> list[Cycle]:
        """Cycle 0, which is the panel, and those after it."""
        if self.cycles and self.selected > panel.lines:
            raise InputError(
                f"selected is {self.selected:,}, but a cycle has {counted(panel.lines, 'line')}."
            )
        lines, cycles = panel.mosaics, list[Cycle]()
        for cycle in range(self.cycles + 1):
            if cycles:
                lines = self._progeny(panel, cycles[-1], panel.random(Stream.MATING, cycle))
            values = [
                trait.express(lines, panel.random(Stream.NOISE, number, cycle))
                for number, trait in enumerate(traits)
            ]
            count = self.selected if cycle < self.cycles else 0
            best = np.argsort(-values[0][-1], kind="stable")[:count]
            cycles.append(Cycle(lines, np.array(values), best))
        return cycles

    def _progeny(self, panel: SimulatedPanel, last: Cycle, random: np.random.Generator) -> Mosaics:
        lines, gametes = last.lines[..., last.selected], panel.genetic_map.gametes
        for _ in range(self.generations):
            parents = lines.shape[2]
            mothers = random.integers(parents, size=panel.lines)
            fathers = (mothers + random.integers(1, parents, size=panel.lines)) % parents
            lines = np.stack([gametes(lines, mothers, random), gametes(lines, fathers, random)])
        return gametes(lines, np.arange(panel.lines), random)[None] if self.doubled else lines
