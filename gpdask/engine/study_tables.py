"""Questions that take several cross validations, or many forms of one model."""

import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gpdask.analysis.compare import MOST_MODELS, Settings, compare_with
from gpdask.analysis.decisions import TESTS
from gpdask.analysis.metrics import DEFAULT_SELECTED
from gpdask.analysis.pairing import scores_by_trait
from gpdask.analysis.scales import Scale
from gpdask.data.folds import KFold
from gpdask.engine.cross_validation import cross_validate
from gpdask.errors import InputError, as_list, whole_number
from gpdask.io.genotypes import GenotypesLike, as_genotypes
from gpdask.io.phenotypes import PhenotypesLike, read_phenotypes
from gpdask.models.catalogue import MODELS, ModelsLike, label_models

_MOST_GRID_POINTS = MOST_MODELS - 1
_DIFFERENCE = ["difference", "lower", "upper", *TESTS]


@dataclass(frozen=True, repr=False)
class StudyTable:
    table: pd.DataFrame
    results: dict[Any, xr.Dataset]
    """The cross validations behind the table."""
    notes: tuple[str, ...] = ()
    """What was left out of the table, and why."""

    def __repr__(self) -> str:
        return "\n".join([repr(self.table), *self.notes])


@dataclass(frozen=True, repr=False, kw_only=True)
class DensityTable(StudyTable):
    shares: pd.DataFrame
    """By data set and density: the shares of traits with each outcome."""


def sensitivity_study(
    genotypes: GenotypesLike,
    phenotypes: PhenotypesLike,
    model: str,
    grid: Mapping[str, Iterable[object]],
    *,
    margin: float | None = None,
    alpha: float = 0.05,
    **options: Any,
) -> StudyTable:
    """Every combination of hyper-parameters in a grid, as a paired difference from `model` itself.

    Args:
        genotypes: As for `cross_validate`, as are `phenotypes` and any further options.
        model: The text of the model with its default settings, such as "gaussian".
        grid: Values for each option, such as {"theta": [0.2, 1, 5]}.
        margin: As for `compare`, as is `alpha`.
    """
    settings = Settings(margin, alpha, reference=str(model))
    if not isinstance(grid, Mapping):
        raise InputError("grid must give values for each option, such as {'theta': [0.2, 5]}.")
    values = [as_list(choices) for choices in grid.values()]
    if not grid or not 0 < np.prod([*map(len, values)], dtype=float) <= _MOST_GRID_POINTS:
        raise InputError(f"A grid must have 1 to {_MOST_GRID_POINTS} points.")
    default = MODELS.parse(str(model))
    labels, points = {default: str(model)}, []
    for combination in itertools.product(*values):
        point = dict(zip(grid, combination, strict=True))
        variant = MODELS.parse(str(model), **point)
        # A point that repeats the default is neither run nor counted as a comparison.
        points.append(point | {"model": labels.setdefault(variant, str(variant))})
    if len(labels) == 1:
        raise InputError(f"The grid holds nothing but the settings of {model}.")

    results = cross_validate(genotypes, phenotypes, {v: k for k, v in labels.items()}, **options)
    comparison = compare_with(results, settings)
    differences = comparison.pairs.rename(columns={"model_a": "model"})[
        ["trait", "model", *_DIFFERENCE]
    ]
    table = (
        pd.DataFrame({"trait": results["trait"].values})
        .merge(pd.DataFrame(points), how="cross")
        .merge(comparison.models[["trait", "model", "mean"]].rename(columns={"mean": "accuracy"}))
        .merge(
            differences.astype(dict.fromkeys(TESTS, "boolean")),
            how="left",
        )
    )
    table.loc[table["model"] == str(model), ["difference", "lower", "upper"]] = 0.0
    return StudyTable(table, {str(model): results}, _failures(results, ""))


def fold_study(
    genotypes: GenotypesLike,
    phenotypes: PhenotypesLike,
    models: ModelsLike = "gblup",
    *,
    folds: Iterable[int] = (3, 5, 10),
    **options: Any,
) -> StudyTable:
    """How accuracy, and the precision of its estimate, change with the number of folds.

    `standard_error` allows for folds that share lines. `sd_of_replicates` is only the part of the
    error that comes from the random split. Other arguments are as for `cross_validate`.
    """
    schemes = [KFold(count) for count in dict.fromkeys(as_list(folds))]
    if not schemes:
        raise InputError("Give at least one number of folds.")
    labelled, store = label_models(models), as_genotypes(genotypes)
    rows, runs = [], {}
    notes: tuple[str, ...] = ()
    # The most folds come first, since only they can be refused.
    for scheme in sorted(schemes, key=lambda scheme: -scheme.folds):
        runs[scheme.folds] = results = cross_validate(
            store, phenotypes, labelled, folds=scheme, **options
        )
        notes += _failures(results, f"{scheme.folds} folds, ")
        by_replicate = results["accuracy"].mean("fold")
        for paired in scores_by_trait(results, Scale()):
            if paired.obstacle:
                notes += (f"{scheme.folds} folds, {paired.trait}: {paired.obstacle}",)
                continue
            factor = paired.scores.design.variance_factor(paired.scores.values.shape[1])
            for model, scores in zip(paired.models, paired.scores.values, strict=True):
                place = {"model": model, "trait": paired.trait}
                rows.append(
                    {
                        "trait": paired.trait,
                        "model": model,
                        "folds": scheme.folds,
                        "n_train": float(results["n_train"].sel(place).mean()),
                        "accuracy": scores.mean(),
                        "standard_error": np.sqrt(scores.var(ddof=1) * factor),
                        "sd_of_replicates": by_replicate.sel(place).to_series().std(),
                    }
                )
    if not rows:
        raise InputError(notes[0])
    table = pd.DataFrame(rows).sort_values(["trait", "model", "folds"], ignore_index=True)
    return StudyTable(table, runs, notes)


def density_study(
    data_sets: Mapping[str, tuple[GenotypesLike, PhenotypesLike]],
    models: ModelsLike = ("gblup", "gaussian"),
    *,
    markers: Iterable[int | None] = (1000, None),
    margin: float,
    alpha: float = 0.05,
    selected: float = DEFAULT_SELECTED,
    **options: Any,
) -> DensityTable:
    """Each model's expected gain minus the first one's, across data sets, traits and densities.

    Args:
        data_sets: Genotypes and phenotypes, by name.
        models: The first is the reference.
        markers: Numbers of evenly spaced markers to thin each store to. None keeps them all.
        margin: In phenotypic standard deviations of gain.
        alpha: As for `compare`, as is `selected`. Further options are as for `cross_validate`.
    """
    labelled = label_models(models)
    densities = [
        None if n is None else whole_number("markers", n, least=1) for n in as_list(markers)
    ]
    if len(labelled) < 2 or not isinstance(data_sets, Mapping) or not densities or margin is None:
        raise InputError(
            "This study needs two or more models, a dict of data sets, a density and a margin."
        )
    settings = Settings(margin, alpha, Scale("gain", selected), reference=next(iter(labelled)))
    for _, phenotypes in data_sets.values():
        read_phenotypes(phenotypes)  # A fault in the last one must not wait for all the others.
    stores = {name: as_genotypes(genotypes) for name, (genotypes, _) in data_sets.items()}

    parts, runs = [], {}
    notes: tuple[str, ...] = ()
    for name, store in stores.items():
        for count in sorted({min(n or store.n_markers, store.n_markers) for n in densities}):
            runs[name, count] = results = cross_validate(
                store.thin(count), data_sets[name][1], labelled, **options
            )
            notes += _failures(results, f"{name}, {count:,} markers, ")
            try:
                pairs = compare_with(results, settings).pairs.rename(columns={"model_a": "model"})
            except InputError as refusal:
                notes += (f"{name}, {count:,} markers: {refusal}",)
                continue
            parts.append(pairs.assign(data_set=name, markers=count))
    if not parts:
        raise InputError(notes[-1] if notes else "Give at least one data set.")
    table = pd.concat(parts, ignore_index=True)[
        ["data_set", "markers", "trait", "model", *_DIFFERENCE]
    ]
    return DensityTable(table, runs, notes, shares=_shares(table))


def _shares(table: pd.DataFrame) -> pd.DataFrame:
    differs = table["different"] & ~table["equivalent"]
    outcomes = table.assign(
        better=differs & (table["difference"] > 0),
        worse=differs & (table["difference"] < 0),
        undecided=~differs & ~table["equivalent"],
    ).groupby(["data_set", "markers", "model"], sort=False)
    shares = outcomes[["equivalent", "better", "worse", "undecided"]].mean()
    return outcomes.size().to_frame("traits").join(shares).reset_index()


def _failures(results: xr.Dataset, context: str) -> tuple[str, ...]:
    counts = (results["status"] == "failed").sum(["replicate", "fold"]).to_series()
    failed = counts[counts > 0].reset_index().to_numpy()
    return tuple(
        f"{context}{trait}: {model} failed in {count} folds, and is left out."
        for model, trait, count in failed
    )
