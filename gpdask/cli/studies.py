"""The `study` commands."""
# ruff: noqa: B006  (Typer reads a repeated option's default, and never changes it.)

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import gpdask as gp
from gpdask.cli import options as shared
from gpdask.cli.parsing import Commands

if TYPE_CHECKING:
    import pandas as pd

    from gpdask.engine.study_tables import StudyTable

app = Commands(
    help="Vary hyper-parameters, the number of folds, or marker density.", no_args_is_help=True
)


@app.command()
@shared.with_options(shared.records, shared.splits, shared.place)
def sensitivity(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    model: Annotated[str, Option(help="The model with its default settings.")],
    grid: Annotated[
        list[str],
        Option(metavar="NAME=VALUES", help="Such as theta=0.2,1,5. Repeat it for more options."),
    ],
    margin: shared.Margin = None,
    alpha: shared.Alpha = 0.05,
    out: shared.OptionalOut = None,
    **options: Any,
) -> None:
    """Each point of a grid, as a paired difference from the default."""
    from gpdask.syntax import parse_values

    values = {
        name.strip(): parse_values(text)
        for name, _, text in (entry.partition("=") for entry in grid)
    }
    study = gp.sensitivity_study(
        genotypes, phenotypes, model, values, margin=margin, alpha=alpha, out=out, **options
    )
    _finish(study, study.table.drop(columns=list(values)))


@app.command("folds")
@shared.with_options(shared.records, shared.place)
def fold_counts(
    genotypes: shared.Genotypes,
    phenotypes: shared.Phenotypes,
    model: shared.Models = ["gblup"],
    folds: Annotated[list[int], Option(help="Repeat it for each number of folds.")] = [3, 5, 10],
    replicates: shared.Replicates = None,
    out: shared.OptionalOut = None,
    **options: Any,
) -> None:
    """Accuracy, and the precision of its estimate, by the number of folds."""
    study = gp.fold_study(
        genotypes, phenotypes, model, folds=folds, replicates=replicates, out=out, **options
    )
    _finish(study, study.table)


@app.command()
@shared.with_options(shared.records, shared.splits, shared.place)
def density(
    files: Annotated[list[str], Argument(help="Genotypes and then phenotypes, for each data set.")],
    margin: Annotated[float, Option(help="In phenotypic standard deviations of gain.")],
    model: shared.Models = ["gblup", "gaussian"],
    markers: Annotated[
        list[int], Option(help="Thin to this many, beside using all. Repeat it for more.")
    ] = [1000],
    alpha: shared.Alpha = 0.05,
    selected: shared.Selected = 0.1,
    out: shared.OptionalOut = None,
    **options: Any,
) -> None:
    """Gain over the first model, across data sets, traits and marker densities."""
    if len(files) % 2:
        raise gp.InputError("Give genotypes and then phenotypes, for each data set.")
    pairs = zip(files[::2], files[1::2], strict=True)
    data_sets = {f"{i + 1} {Path(pair[1]).name}": pair for i, pair in enumerate(pairs)}
    study = gp.density_study(
        data_sets,
        model,
        markers=[*markers, None],
        margin=margin,
        alpha=alpha,
        selected=selected,
        out=out,
        **options,
    )
    _finish(study, study.table, study.shares)


def _finish(study: "StudyTable", *frames: "pd.DataFrame") -> None:
    from gpdask.display import printable
    from gpdask.report.tables import frame_table

    typer.echo("\n\n".join("\n".join(frame_table(frame)) for frame in frames))
    for note in study.notes:
        typer.echo(printable(note))
    if stored := [
        one.encoding["source"] for one in study.results.values() if "source" in one.encoding
    ]:
        typer.echo(f"\nThe results are in {', '.join(stored)}.")
    shared.exit_if_fits_failed(study.results.values())
