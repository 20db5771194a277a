import numpy as np
import pandas as pd
import pytest
import xarray as xr
from matplotlib import pyplot
from matplotlib.figure import Figure

import gpdask as gp
from tests.reports import fold_scores

MEANS = {"c": 0.4, "a": 0.5, "b": 0.495}


@pytest.fixture
def ax():
    axes = Figure().add_subplot()
    yield axes
    axes.figure.draw_without_rendering()


@pytest.fixture(scope="module")
def results(simulated):
    return gp.cross_validate(*simulated, ["gblup", "brr(iterations=60)"], folds=3, replicates=2)


def texts(artists):
    return [artist.get_text() for artist in artists]


def test_differences_show_each_interval_against_the_margin(ax):
    comparison = gp.compare(fold_scores(MEANS), margin=0.02)
    assert gp.plot.differences(comparison, ax=ax) is ax
    assert texts(ax.get_yticklabels()) == ["a − b", "a − c", "b − c"]
    assert texts(ax.texts) == ["equivalent", "better", "better"]
    pairs = comparison.pairs.set_index(["model_a", "model_b"])
    expected = pairs.loc[[("a", "b"), ("a", "c"), ("b", "c")], ["lower", "upper"]].to_numpy()
    assert np.array(ax.collections[0].get_segments())[..., 0] == pytest.approx(expected)
    assert ax.patches[0].get_bbox().intervalx == pytest.approx([-0.02, 0.02])


def test_many_models_are_set_against_the_best_on_any_scale(ax):
    scores = fold_scores(MEANS | {"d": 0.6, "e": 0.7})
    gp.plot.differences(gp.compare(scores.assign(mse=scores["accuracy"]), scale="mse"), ax=ax)
    assert texts(ax.get_yticklabels()) == ["b", "a", "d", "e"]
    assert texts(ax.texts) == ["worse"] * 4
    assert ax.get_xlabel() == "Difference in mean squared error from c"


def test_ranks_and_letters(ax):
    gp.plot.ranks(gp.compare(fold_scores(MEANS), margin=0.02), ax=ax)
    assert texts(ax.get_yticklabels()) == ["1. a", "2. b", "3. c"]
    assert texts(ax.texts) == ["a", "a", "b"]


def test_the_tree_joins_the_models_that_are_alike(ax):
    gp.plot.clustering(fold_scores(MEANS), ax=ax)
    first = min(ax.collections[0].get_segments(), key=lambda link: link[:, 0].max())
    assert {texts(ax.get_yticklabels())[int(row)][0] for row in first[:, 1]} == {"a", "b"}


def test_a_grid_is_found_in_the_labels_with_its_default(ax):
    means = {"bayesa(r2=0.9)": 0.45, "gblup": 0.3, "bayesa": 0.5, "bayesa(r2=0.1)": 0.4}
    gp.plot.sensitivity(gp.compare(fold_scores(means)), ax=ax)
    expected = np.array([[0.1, -0.1], [0.5, 0], [0.9, -0.05]])
    assert ax.lines[0].get_xydata() == pytest.approx(expected, abs=0.002)


def test_a_sensitivity_study(markers, phenotypes, ax):
    grid = {"theta": [5, 0.2, 1]}
    study = gp.sensitivity_study(markers, phenotypes, "gaussian", grid, folds=3, replicates=1)
    gp.plot.sensitivity(study, "yield", ax=ax)
    expected = study.table.query("trait == 'yield'").sort_values("theta")[["theta", "difference"]]
    assert ax.lines[0].get_xydata() == pytest.approx(expected.to_numpy())


def test_accuracy_has_each_mean_in_its_cell(results, ax):
    gp.plot.accuracy(results, ax=ax)
    models, traits = texts(ax.get_xticklabels()), texts(ax.get_yticklabels())
    assert len(ax.texts) == 4
    for text in ax.texts:
        column, row = text.get_position()
        scores = results["accuracy"].sel(model=models[column], trait=traits[row])
        assert float(text.get_text()) == pytest.approx(scores.values.mean(), abs=5e-4)


def test_predictions_are_those_of_one_replicate(results, ax):
    gp.plot.predictions(results, "yield", model="gblup", replicate=2, ax=ax)
    one = results.sel(trait="yield", model="gblup", replicate=2)[["prediction", "observed"]]
    assert ax.lines[0].get_xydata() == pytest.approx(one.dropna("record").to_dataarray().values.T)


def test_convergence_marks_the_fits_that_fell_short(results, ax):
    gp.plot.convergence(results, ax=ax)
    assert texts(ax.get_yticklabels()) == ["brr(iterations=60)"]
    short = results["r_hat"].values[~results["converged"].values]
    assert len(short)
    assert ax.lines[1].get_xdata() == pytest.approx(short)


def test_cost_is_the_median_time(results, ax):
    gp.plot.cost(results, ax=ax)
    seconds = results["seconds"].sel(model=texts(ax.get_yticklabels()))
    assert ax.lines[0].get_xdata() == pytest.approx(np.median(seconds, axis=(1, 2, 3)))


def test_power_makes_its_own_axes():
    curve = gp.power_curve(0.02, 0.1)
    ax = gp.plot.power(curve)
    assert ax.lines[1].get_ydata() == pytest.approx(curve["corrected"].to_numpy())
    pyplot.close(ax.figure)


def test_effects_follow_the_map_whatever_the_order_of_the_store(ax):
    places = {"contig": ("marker", [*"1221"]), "position": ("marker", [90, 70, 10, 20])}
    effects = xr.Dataset(
        {"effect": (("marker", "trait"), np.c_[[2, 4, 3, 1]])}, {"trait": ["t"], **places}
    )
    gp.plot.marker_effects(effects, ax=ax)
    points = np.vstack([line.get_xydata() for line in ax.lines[:2]])
    assert list(points[points[:, 0].argsort(), 1]) == [1, 2, 3, 4]
    assert texts(ax.get_xticklabels()) == ["1", "2"]


def test_a_scan_without_a_map(markers, phenotypes, ax):
    scan = gp.marker_scan(markers, phenotypes)
    gp.plot.marker_effects(scan, "yield", ax=ax)
    assert ax.lines[0].get_ydata() == pytest.approx(scan["slope"].sel(trait="yield").values)


def test_the_heat_map_puts_families_together(markers, ax):
    matrix = gp.grm(markers[:30])
    gp.plot.grm(matrix, ax=ax)
    order = texts(ax.get_yticklabels())
    assert ax.images[0].get_array().data == pytest.approx(matrix.loc[order, order].values)
    families = pd.Series(order).str.split("-").str[0]
    assert (families != families.shift()).sum() == 3


def test_components_and_their_interactions(markers, phenotypes, ax):
    found = gp.epistasis(markers, phenotypes, traits="yield", markers=40, cosine=0.05, draws=19)
    gp.plot.components(found, ax=ax)
    shares = [bar.get_height() for bar in ax.patches]
    assert shares == pytest.approx(list(found.components["variance_share"]))
    strongest = found.interactions[["component_a", "component_b"]].iloc[0]
    assert sorted(ax.lines[1].get_xdata()[[0, -1]]) == pytest.approx(sorted(strongest))


def test_a_figure_says_what_it_needs(results):
    for draw, message in (
        (lambda: gp.plot.predictions(results), "Name one trait"),
        (lambda: gp.plot.predictions(results, "Yeld"), "Did you mean 'yield'"),
        (lambda: gp.plot.differences(results), "takes a comparison"),
        (lambda: gp.plot.sensitivity(gp.compare(results)), "several values"),
        (lambda: gp.plot.convergence(results.sel(model=["gblup"])), "sampler"),
        (lambda: gp.plot.cost(fold_scores(MEANS)), "no times"),
    ):
        with pytest.raises(gp.InputError, match=message):
            draw()
