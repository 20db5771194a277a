"""Commands that give a row for each marker."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

import gpdask as gp
from gpdask.cli import options as shared
from gpdask.cli.parsing import Commands

if TYPE_CHECKING:
    import xarray as xr

app = Commands()


@app.command()
@shared.with_options(shared.records, shared.place)
def effects(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    out: shared.CsvFile,
    model: Annotated[
        str, Option(help="rrblup, brr, bayesa, bayesb, bayesc or bayes_lasso.")
    ] = "rrblup",
    **options: Any,
) -> None:
    """Estimate all marker effects together."""
    from gpdask.io.csv_output import new_csv_file
    from gpdask.report.tables import frame_table

    path = new_csv_file(out)
    found = gp.marker_effects(genotypes, phenotypes, model, **options)
    _write(found[["effect", "sd", "inclusion_probability", "intercept", "converged"]], path)
    by_trait = found.drop_dims(["marker", "chain", "draw"], errors="ignore").to_dataframe()
    typer.echo("\n".join(frame_table(by_trait.reset_index())))
    shared.warn_if_unconverged(by_trait["converged"])


@app.command()
@shared.with_options(shared.records, shared.place)
def scan(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    out: shared.CsvFile,
    folds: Annotated[
        str | None, Option(help="As for cv, to scan each training set. [default: all lines]")
    ] = None,
    replicates: shared.Replicates = None,
    **options: Any,
) -> None:
    """Regress each trait on each marker alone."""
    from gpdask.io.csv_output import new_csv_file

    path = new_csv_file(out)
    found = gp.marker_scan(
        genotypes,
        phenotypes,
        folds=folds and shared.folds_from(folds),
        replicates=replicates,
        **options,
    )
    _write(found, path)


def _write(found: "xr.Dataset", path: Path) -> None:
    from gpdask.display import printable
    from gpdask.io.csv_output import write_table

    table = found.to_dataframe(
        [name for name in ("trait", "replicate", "fold", "marker") if name in found.dims]
    )
    write_table(table.reset_index(), path)
    typer.echo("\n".join(map(printable, found.attrs["audit"].split("\n"))))
    typer.echo(f"Wrote {len(table):,} rows to {path}.")
