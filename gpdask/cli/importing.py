"""Commands that read genotypes alone, or describe a file."""

from typing import Annotated, Any

import typer
from typer import Argument, Option

import gpdask as gp
from gpdask.cli import options as shared
from gpdask.cli.parsing import Commands

app = Commands()

Coding = Annotated[str | None, Option(help="For a table of numbers: dosage, 0/1 or -1/0/1.")]
Ploidy = Annotated[int | None, Option(help="For calls that do not show it.")]
MarkersIn = Annotated[
    str | None, Option(metavar="rows|columns", help="For a table whose headings do not show it.")
]
Field = Annotated[
    str | None,
    Option(metavar="GT|DS", help="For a VCF. [default: GT, unless DS has calls that GT lacks]"),
]


@app.command("import")
def import_(
    genotypes: Annotated[
        list[str],
        Argument(
            help="A VCF, BCF, PLINK .bed or .pgen, VCF Zarr, HapMap or table, or one such file "
            "for each chromosome."
        ),
    ],
    store: Annotated[str, Argument(help="The Zarr store to create.")],
    coding: Coding = None,
    ploidy: Ploidy = None,
    markers_in: MarkersIn = None,
    field: Field = None,
) -> None:
    """Convert genotypes to a store, which later commands read fastest."""
    from gpdask.data.audit import describe_calls

    imported = gp.import_genotypes(
        genotypes, store, coding=coding, ploidy=ploidy, markers_in=markers_in, field=field
    )
    typer.echo("\n".join([f"Stored {imported.description} in {store}.", *describe_calls(imported)]))


@app.command()
def info(
    source: Annotated[
        str, Argument(help="Genotypes in any format, phenotypes, results or a saved model.")
    ],
    coding: Coding = None,
    ploidy: Ploidy = None,
    markers_in: MarkersIn = None,
    field: Field = None,
) -> None:
    """Describe a store or an input file."""
    typer.echo(gp.info(source, coding=coding, ploidy=ploidy, markers_in=markers_in, field=field))


@app.command()
@shared.with_options(shared.place)
def grm(
    genotypes: shared.Genotypes,
    out: Annotated[
        str, Option(metavar="FILE", help="The file to create: .csv, .zarr, or .grm.bin for GCTA.")
    ],
    kernel: Annotated[
        str,
        Option(
            help="additive, epistatic, matching, categorical, dominance or 'gaussian(theta=1)'."
        ),
    ] = "additive",
    new: Annotated[
        str | None, Option(metavar="GENOTYPES", help="Other lines, for the rows.")
    ] = None,
    format: Annotated[
        str | None, Option(metavar="csv|zarr|gcta", help="[default: by the ending of --out]")
    ] = None,
    min_maf: shared.MinMaf = 0.0,
    max_missing: shared.MaxMissing = 1.0,
    **options: Any,
) -> None:
    """Compute a genomic relationship matrix."""
    from gpdask.io.matrices import MatrixFile

    file = MatrixFile(out, format)
    matrix = gp.grm(genotypes, kernel, new=new, min_maf=min_maf, max_missing=max_missing, **options)
    file.write(matrix)
    rows, columns = matrix.shape
    typer.echo(
        f"Wrote {rows:,} x {columns:,} lines, from {matrix.attrs['markers']:,} markers, to {out}."
    )
