"""Figures of a cross validation's fits."""

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import FormatStrFormatter, LogLocator

from gpdask.analysis import means
from gpdask.analysis.sources import ResultsLike, as_results
from gpdask.display import figure
from gpdask.errors import InputError
from gpdask.plot import canvas as c

_MOST_NUMBERS = 1000
_LEAST_RANGE = 0.05  # Or differences of no account would get the full range of colours.
_SHORTFALL = LinearSegmentedColormap.from_list("shortfall", ["#6db6e3", "#f7fafc"])
_CHAIN_STATISTICS = {
    "r_hat": "R-hat",
    "monte_carlo_error": "Monte Carlo error, over the predictions' SD",
    "effective_sample_size": "Effective sample size",
    "iterations": "Iterations",
}


def accuracy(results: ResultsLike, *, ax: Axes | None = None) -> Axes:
    """Mean accuracy by model and trait, coloured by its distance from the trait's best."""
    table = means.mean_accuracy(as_results(results))
    table = table[table.mean().sort_values(ascending=False).index]
    shortfall = table.rsub(table.max(axis=1), axis=0).to_numpy()
    (traits, models), names = table.shape, [*map(c.label, table.columns)]
    is_level = models <= 6 and max(map(len, names)) <= 11
    width = models * (0.95 if is_level else 0.52)
    ax = c.rows(ax, table.index, width)
    most = np.nanmax(shortfall, initial=_LEAST_RANGE)
    cells = ax.pcolormesh(
        np.arange(models + 1) - 0.5,
        np.arange(traits + 1) - 0.5,
        shortfall,
        cmap=_SHORTFALL,
        vmin=0,
        vmax=most,
        rasterized=table.size > _MOST_NUMBERS,
    )
    if table.size <= _MOST_NUMBERS:
        for (row, column), value in np.ndenumerate(table.to_numpy()):
            weight = "bold" if shortfall[row, column] == 0 else "normal"
            text = ax.text(column, row, figure(value), ha="center", va="center", size="small")
            text.set(weight=weight, in_layout=False)
    ax.xaxis.tick_top()
    slant = {} if is_level else {"rotation": 45, "ha": "left", "rotation_mode": "anchor"}
    ax.set_xticks(range(models), names, minor=False, **slant)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    ax.set_ylim(traits - 0.5, -0.5)
    if models > 1:
        c.colour_key(ax, cells, "Below\nthe best")
    return ax


def predictions(
    results: ResultsLike,
    trait: str | None = None,
    *,
    model: str | None = None,
    replicate: int | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Held-out predictions against observations, net of any fixed effects.

    By default they are the most accurate model's, from the first replicate.
    """
    results = as_results(results)
    observed, predicted = means.observed_and_predicted(results)
    trait = c.chosen("trait", trait, results["trait"].values)
    if model is None:
        model = str(means.mean_accuracy(results.sel(trait=[trait])).iloc[0].fillna(-2).idxmax())
    model = c.chosen("model", model, results["model"].values)
    replicates = results["replicate"].values
    replicate = c.chosen("replicate", replicates[0] if replicate is None else replicate, replicates)
    pair = xr.Dataset({"x": predicted, "y": observed})
    x, y = pair.sel(trait=trait, model=model, replicate=replicate).to_dataarray().values
    x, y = np.array([x, y])[:, np.isfinite(x + y)]

    ax, crowding = c.canvas(ax, 2.5, 2.3), max(len(x) / 150, 1)
    ax.plot(
        x,
        y,
        "o",
        color=c.BLUE,
        markersize=max(4 / crowding**0.2, 1.2),
        markeredgewidth=0,
        alpha=max(0.7 / crowding**0.25, 0.1),
        rasterized=len(x) > c.MOST_VECTOR_POINTS,
    )
    if len(x):
        ax.axline((x.mean(), x.mean()), slope=1, color=c.GREY, linewidth=0.8)
    net = ", net of fixed effects" * ("net_observed" in results)
    ax.set(xlabel=f"Predicted by {c.label(model)}", ylabel=f"Observed{net}")
    ax.locator_params(nbins=4)
    c.headline(ax, c.label(trait))
    return ax


def convergence(results: ResultsLike, statistic: str = "r_hat", *, ax: Axes | None = None) -> Axes:
    """A mark for each fit of each sampler: a red cross if it did not converge.

    `statistic` is "r_hat", "monte_carlo_error", "effective_sample_size" or "iterations".
    """
    results, statistic = as_results(results), c.chosen("statistic", statistic, _CHAIN_STATISTICS)
    if not (models := means.sampled_models(results)):
        raise InputError("None of these models is a sampler, so there are no chains to show.")
    fits = results[[statistic, "converged"]].sel(model=models)
    values, converged = (fits[name].values.reshape(len(models), -1) for name in fits)
    places = np.arange(len(models))[:, None] + np.linspace(-0.25, 0.25, values.shape[1])
    ax, is_dense = c.rows(ax, models), values.size > c.MOST_VECTOR_POINTS
    for which, mark, colour in ((converged == 1, ".", c.BLUE), (converged == 0, "x", c.RED)):
        ax.plot(values[which], places[which], mark, c=colour, ms=4, alpha=0.6, rasterized=is_dense)
    ax.locator_params(axis="x", nbins=5)
    ax.set_xlabel(_CHAIN_STATISTICS[statistic])
    return ax


def cost(results: ResultsLike, *, ax: Axes | None = None) -> Axes:
    """The median time of each model's fits, without the kernels that folds share."""
    seconds = means.median_seconds(as_results(results))
    if seconds.empty:
        raise InputError("These results have no times. A table needs a column named 'seconds'.")
    ax = c.rows(ax, seconds.index, width=4.5)
    ax.grid(axis="y", color=c.FAINT)
    ax.plot(seconds, range(len(seconds)), "o", color=c.BLUE)
    for place, value in enumerate(seconds):
        c.side_note(ax, place, f"{float(f'{value:.2g}'):g} s")
    low, high = np.log10([seconds.min(), seconds.max()])
    ax.set(xscale="log", xlim=(10 ** np.floor(low - 0.05), 10 ** np.ceil(high + 0.05)))
    ax.xaxis.set(major_locator=LogLocator(), major_formatter=FormatStrFormatter("%g"))
    ax.minorticks_off()
    ax.set_xlabel("Median seconds for one fold and trait")
    return ax
