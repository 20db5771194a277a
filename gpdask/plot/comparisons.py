"""Figures of paired comparisons."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from scipy.cluster import hierarchy

from gpdask.analysis import views
from gpdask.analysis.clustering import Clustering, cluster_models
from gpdask.analysis.compare import Comparison
from gpdask.analysis.grids import grid_options, grids, numbers_of, varied_options
from gpdask.analysis.sources import ResultsLike
from gpdask.display import cell_text
from gpdask.engine.study_tables import StudyTable
from gpdask.errors import InputError
from gpdask.plot import canvas as c

_COLOURS = {"better": c.BLUE, "worse": c.RED, "equivalent": c.GREEN, "undecided": c.GREY}
_MOST_PAIRS = 6
_LOG_RANGE = 20


def differences(
    comparison: Comparison,
    trait: str | None = None,
    *,
    against: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Paired differences with their intervals, against the shaded margin.

    Up to four models show all their pairs. More are each set `against` one: by default the
    reference, or else the best.
    """
    trait, settings = _trait_of(comparison, trait), comparison.settings
    pairs = comparison.pairs[comparison.pairs["trait"] == trait]
    if pairs.empty:
        raise InputError(f"{trait}: {comparison.verdicts[trait]}")
    order = views.best_first(comparison, trait)
    if against is None and settings.reference is None and len(pairs) <= 2 * _MOST_PAIRS:
        pairs, subject = views.each_pair_once(comparison, trait), ""
        names = list(pairs["model_a"] + " − " + pairs["model_b"])
    else:
        against = c.chosen("model", against or settings.reference or order[0], pairs["model_b"])
        pairs = pairs[pairs["model_b"] == against].set_index("model_a")
        names = [model for model in order if model in pairs.index]
        pairs, subject = pairs.loc[names], f" from {c.label(against)}"

    ax, places = c.rows(ax, names), np.arange(len(names))
    outcomes = views.outcomes(pairs, settings)
    colours = [_COLOURS[outcome] for outcome in outcomes]
    ax.hlines(places, pairs["lower"], pairs["upper"], colours, linewidth=2)
    ax.scatter(pairs["difference"], places, 24, colours, zorder=3)
    for place, outcome in enumerate(outcomes):
        c.side_note(ax, place, outcome, colours[place])
    shaded = c.shade_margin(ax, settings.margin, "x")
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(f"Difference in {settings.scale.words}{subject}{shaded}")
    c.headline(ax, c.label(trait))
    return ax


def ranks(comparison: Comparison, trait: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The models' means, best first, with their ranks and letters.

    Those that share a letter are equivalent or, if there is no margin, not shown to differ.
    """
    trait, settings = _trait_of(comparison, trait), comparison.settings
    models = comparison.models[comparison.models["trait"] == trait].dropna(subset="mean")
    ax = c.rows(ax, models["rank"].astype(str) + ". " + models["model"])
    ax.grid(axis="y", color=c.FAINT)
    ax.plot(models["mean"], range(len(models)), "o", color=c.BLUE)
    letters = models["difference_letters" if settings.margin is None else "equivalence_letters"]
    for place, text in enumerate(letters):
        c.side_note(ax, place, cell_text(text), "black")
    meaning = "not shown to differ" if settings.margin is None else "equivalent"
    key = f"\nA shared letter: {meaning}" if letters.count() else ""
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(f"Mean {settings.scale.words}{key}")
    c.headline(ax, c.label(trait))
    return ax


def clustering(
    results: ResultsLike | Clustering, trait: str | None = None, *, ax: Axes | None = None
) -> Axes:
    """The tree of `cluster_models`, with each model's mean accuracy."""
    found = results if isinstance(results, Clustering) else cluster_models(results, trait)
    tree = hierarchy.dendrogram(found.linkage, no_plot=True)
    means = found.means.iloc[hierarchy.leaves_list(found.linkage)]
    ax = c.rows(ax, (f"{model}  {mean:.3f}" for model, mean in means.items()), width=4.5)
    places = (np.array(tree["icoord"]) - 5) / 10  # SciPy puts its leaves at 5, 15, 25 ...
    ax.add_collection(LineCollection([*np.dstack([tree["dcoord"], places])], colors=c.BLUE))
    ax.set_xlim(0, 1.03 * found.linkage[-1, 2] or 1)
    ax.set_xlabel("Distance between the models' fold accuracies")
    return ax


def sensitivity(
    subject: StudyTable | Comparison,
    trait: str | None = None,
    *,
    option: str | None = None,
    model: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Paired differences from the default setting, along one option of a grid.

    Args:
        subject: A `sensitivity_study`, or a comparison of models such as "gaussian(theta=2)".
        trait: Needed if there are several, as are `option` and `model`, such as "gaussian".
    """
    if isinstance(subject, Comparison):
        if not (found := grids(subject)):
            raise InputError("No model was run at several values of an option.")
        table, settings = found[c.chosen("model", model, found)], subject.settings
        return sensitivity_curves(table, trait, option, settings.margin, settings.scale.words, ax)
    if "difference" not in subject.table or not varied_options(subject.table):
        raise InputError("This needs a sensitivity_study with several numbers for an option.")
    table = subject.table.assign(baseline=next(iter(subject.results)))
    return sensitivity_curves(table, trait, option, None, "accuracy", ax)


def sensitivity_curves(
    table: pd.DataFrame,
    trait: str | None,
    option: str | None,
    margin: float | None,
    score: str,
    ax: Axes | None,
) -> Axes:
    """A curve along `option` for each combination of the table's other options."""
    trait = c.chosen("trait", trait, table["trait"])
    option = c.chosen("option", option, varied_options(table))
    baseline = c.label(table["baseline"].iloc[0])
    table = table.assign(**{option: numbers_of(table[option])})
    table = table[table["trait"] == trait].dropna(subset=option).sort_values(option)
    others = [o for o in grid_options(table) if o != option and table[o].astype(str).nunique() > 1]
    settings = [
        ", ".join(f"{name}={value}" for name, value in row.items() if pd.notna(value))
        for _, row in table[others].iterrows()
    ]
    curves = [(name, curve) for name, curve in table.groupby(np.array(settings, object))]
    curves = [(name, curve) for name, curve in curves if len(curve) > 1] or curves

    ax = c.canvas(ax, 3.6, 2.2)
    for number, (name, curve) in enumerate(curves):
        style: dict[str, Any] = {"color": c.SERIES[number % len(c.SERIES)]}
        ax.plot(curve[option], curve["difference"], "o-", label=c.label(name or "default"), **style)
        ax.vlines(curve[option], curve["lower"], curve["upper"], alpha=0.6, **style)
    values = table[option].unique()
    if len(values) and values[0] > 0 and values[-1] >= _LOG_RANGE * values[0]:
        ax.set_xscale("log")
        ax.minorticks_off()
        ticks = values[:: len(values) // 8 + 1]
        ax.set_xticks(ticks, [f"{value:g}" for value in ticks])
    if len(curves) > 1:
        ax.legend(frameon=False, fontsize="small", loc="upper left", bbox_to_anchor=(1, 1))
    ax.set_xlabel(c.label(option) + c.shade_margin(ax, margin, "y"))
    ax.set_ylabel(f"Difference in {score}\nfrom {baseline}")
    c.headline(ax, c.label(trait))
    return ax


def power(curve: pd.DataFrame, *, ax: Axes | None = None) -> Axes:
    """The table of `power_curve`."""
    ax = c.canvas(ax, 4.2, 2.8)
    for test, words, colour, line in (
        ("paired", "Paired, on independent folds", c.ORANGE, "--"),
        ("corrected", "Paired and corrected, as in compare", c.BLUE, "-"),
        ("unpaired", "Unpaired", c.GREY, ":"),
    ):
        ax.plot(curve["correlation"], curve[test], line, color=colour, label=words)
    ax.set(xlabel="Correlation of the two models' fold scores", ylabel="Power", ylim=(0, 1.02))
    ax.legend(frameon=False, fontsize="small")
    return ax


def _trait_of(comparison: Comparison, trait: str | None) -> str:
    if not isinstance(comparison, Comparison):
        raise InputError("This figure takes a comparison, as from gp.compare(results).")
    return str(c.chosen("trait", trait, comparison.verdicts))
