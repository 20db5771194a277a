"""Commands that simulate their own data."""

# ruff: noqa: B006  (Typer reads a repeated option's default, and never changes it.)

import tempfile
from typing import Annotated

import typer
from typer import Option

import gpdask as gp
from gpdask.cli import options as shared
from gpdask.cli.parsing import Commands
from gpdask.cli.running import print_results

app = Commands()


@app.command()
def demo(out: shared.OptionalOut = None) -> None:
    """Run the whole job on simulated lines."""
    from gpdask.data.simulation import SimulatedPanel

    panel = SimulatedPanel(lines=400, markers=5000, families=2, missing=0.02)
    typer.echo("Simulating 400 lines in 2 families, with an additive and an epistatic trait.\n")
    additive, epistatic = panel.trait(0.6, seed=1), panel.trait(0.9, epistatic_share=0.7, seed=2)
    traits = additive[[]].assign(
        additive_trait=additive.phenotype, epistatic_trait=epistatic.phenotype
    )
    genotypes = gp.import_genotypes(panel.source())
    results = gp.cross_validate(genotypes, traits, ["gblup", "egblup", "gaussian"], out=out)
    print_results(results, out or tempfile.mkdtemp(prefix="gpdask-demo-"), margin=0.02)


@app.command()
def simulate(
    out: Annotated[str, Option(metavar="DIR", help="The folder to create.")],
    lines: Annotated[int, Option(help="In each cycle.")] = 500,
    markers: Annotated[int, Option(help="Evenly spaced. Millions are written in blocks.")] = 5000,
    families: Annotated[int, Option(help="Each is a cross of two founders.")] = 5,
    founders: Annotated[int, Option(help="If two, they differ at every locus.")] = 24,
    inbred: Annotated[bool, Option(help="Doubled haploids in cycle 0, or F2 plants.")] = True,
    missing: Annotated[float, Option(help="The chance that a call is missing.")] = 0.0,
    chromosomes: Annotated[int | None, Option(help="[default: 10]")] = None,
    centimorgans: Annotated[
        list[int] | None,
        Option(help="The map's length, or repeat it for each chromosome. [default: 179 each]"),
    ] = None,
    traits: Annotated[
        int | None,
        Option(help="Repeat any of the next four options to give each its own. [default: 1]"),
    ] = None,
    qtl: Annotated[list[int], Option(help="The loci that affect a trait.")] = [100],
    heritability: Annotated[list[float], Option(help="In every cycle.")] = [0.5],
    epistatic_share: Annotated[list[float], Option(help="Of the genetic variance in cycle 0.")] = [
        0.0
    ],
    interacting: Annotated[list[float], Option(help="The chance that a pair of QTL interacts.")] = [
        0.1
    ],
    cycles: Annotated[int, Option(help="Cycles of selection after cycle 0.")] = 0,
    selected: Annotated[int, Option(help="Parents, by their phenotype for trait_1.")] = 8,
    generations: Annotated[int, Option(help="Of random mating, between two cycles.")] = 2,
    doubled: Annotated[bool, Option(help="Make later cycles doubled haploids.")] = False,
    seed: Annotated[int, Option(help="It fixes everything.")] = 0,
) -> None:
    """Simulate families, traits and cycles of selection, with their true values."""
    simulation = gp.simulate(
        lines,
        markers,
        families=families,
        founders=founders,
        inbred=inbred,
        missing=missing,
        chromosomes=chromosomes,
        centimorgans=centimorgans,
        traits=traits,
        qtl=qtl,
        heritability=heritability,
        epistatic_share=epistatic_share,
        interacting=interacting,
        cycles=cycles,
        selected=selected,
        generations=generations,
        doubled=doubled,
        seed=seed,
        out=out,
    )
    typer.echo(
        f"Wrote {simulation.genotypes.description} to {out}: genotypes.zarr and phenotypes.csv, "
        "with the true values in truth.csv, qtl.csv and interactions.csv."
    )
