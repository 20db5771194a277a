"""pRKHS, against a run of prcomp and gss, and against its steps written out densely."""

import json

import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from gpdask.data import marker_runs
from gpdask.data.marker_runs import DosageRun, Dosages
from gpdask.data.simulation import SimulatedPanel
from gpdask.engine import needs
from gpdask.models import Panel, Training, prkhs
from gpdask.models.catalogue import MODELS
from gpdask.models.components import rank_markers
from gpdask.models.contract import DOSAGES
from gpdask.models.training import Plots
from gpdask.numerics.spline_anova import fit_spline


def panel_of(dosages, runs=3):
    """From lines x markers."""
    parts = np.array_split(np.ascontiguousarray(dosages.T, np.int8), runs)
    built = {DOSAGES: [DosageRun(part, part.mean(axis=1), 2) for part in parts]}
    return Panel(np.array([f"L{i}" for i in range(len(dosages))], object), built)


@pytest.fixture
def first_rows_as_knots(monkeypatch):
    monkeypatch.setattr(prkhs, "shuffled", lambda panel, lines, *identity: np.arange(len(lines)))


@pytest.mark.parametrize("count", [500, 1279])
def test_the_reference_run_on_wheat(shared, first_rows_as_knots, count):
    peer = json.loads((shared / "reference/prkhs_ne_wheat.json").read_text())[f"markers_{count}"]
    markers, yields, folds = (
        pd.read_csv(shared / "data/wheat599" / name, index_col=0)
        for name in ("markers.csv.gz", "yield.csv", "folds.csv")
    )
    panel, y, folds = panel_of(2 * markers.values), yields.values[:, 0], folds.values[:, 0]
    fits, predictions, accuracies = [], [], []
    for fold in range(1, 11):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        model = gp.models.prkhs_ne(count, 0.7, min_maf=0)
        fits.append(model.fit(panel, Training(Plots(train), y[None, train], (0,))))
        predictions.append(fits[-1].predict(panel, test)[0])
        accuracies.append(np.corrcoef(predictions[-1], y[test])[0, 1])
    assert [fit.estimates[0].details["n_components"] for fit in fits] == peer["n_spc"]
    assert accuracies == pytest.approx(peer["fold_accuracy"], abs=5e-3)

    first, components = peer["fold1"], fits[0].traits[0].components
    assert predictions[0] == pytest.approx(first["predicted"], abs=1e-2)
    assert fits[0].estimates[0].details["gcv"] == pytest.approx(first["gcv"], rel=1e-4)
    assert components.shares[:3] == pytest.approx(first["variance_share_first3"], abs=1e-6)
    assert components.influential()[:3].sum(axis=1).tolist() == first["influential_first3"]
    responses = np.where(folds != 1, y, np.nan)[None]
    (best,) = rank_markers(Dosages.of(panel[DOSAGES]), responses, 5, 0, "slope")
    assert markers.columns[best].tolist() == first["top_markers"]


def written_out(x, y, new, model):
    """The method, one step after another, with an SVD and a separate fit for each pair."""
    centred, frequencies = x - x.mean(axis=0), x.mean(axis=0) / 2
    common = np.flatnonzero(np.minimum(frequencies, 1 - frequencies) >= model.min_maf)
    squares = (centred[:, common] ** 2).sum(axis=0)
    strengths = abs(y @ centred[:, common]) / squares ** (1 if model.ranking == "slope" else 0.5)
    kept = common[np.argsort(-strengths)][: None if model.markers == "all" else model.markers]
    _, values, loadings = np.linalg.svd(centred[:, kept], full_matrices=False)
    count = np.argmax(np.cumsum(values**2) >= model.variance * (values**2).sum()) + 1
    scores, new_scores = (loadings[:count] @ (z - x.mean(axis=0))[:, kept].T for z in (x, new))

    terms = [(i,) for i in range(count)]
    if model.cosine:
        mains = np.flatnonzero(fit_spline(scores, y, terms).spline.cosines(scores, y) > 0.05)
        cosines = {
            (i, j): fit_spline(scores, y, [(i,), (j,), (i, j)]).spline.cosines(scores, y)[2]
            for j in range(min(count, model.screened))
            for i in range(j)
        }
        pairs = sorted((p for p in cosines if cosines[p] > model.cosine), key=cosines.get)
        while 1.4 * (1 + len(set(mains).union(*pairs)) + len(pairs)) >= len(y):
            del pairs[0]
        terms = [(i,) for i in set(mains).union(*pairs)] + pairs
    margin = 0.05 * np.ptp(scores, axis=1, keepdims=True)
    low, high = scores.min(axis=1)[:, None] - margin, scores.max(axis=1)[:, None] + margin
    outside = ((new_scores < low) | (new_scores > high))[[t[0] for t in terms if len(t) == 1]]
    return fit_spline(scores, y, terms).spline.predict(new_scores), terms, outside.any(axis=0).sum()


@pytest.mark.parametrize(
    ("text", "has_pairs"),
    [
        ("prkhs_ne(40, 0.7)", False),
        ("prkhs_ne(all, 0.5, min_maf=0.2)", False),
        ("prkhs_ne(150, 0.6, ranking='correlation')", False),
        ("prkhs_e(150, 0.5, 0.25)", True),
        ("prkhs_e(150, 0.5, 0.15, screened=5)", True),
        ("prkhs_e(150, 0.6, 0.01)", True),  # More pairs pass than the lines can support.
        ("prkhs_e(150, 0.5, 0.99)", False),
    ],
)
def test_the_steps_written_out(first_rows_as_knots, text, has_pairs):
    random = np.random.default_rng(1)
    x = random.binomial(2, random.uniform(0.02, 0.5, 700), (110, 700))
    x[100:] = 2 * random.integers(0, 2, (10, 700))  # Far from all training lines.
    y = x[:80, :30] @ random.normal(size=30) + random.normal(size=80)
    panel, model = panel_of(x), MODELS.parse(text)
    fit = model.fit(panel, Training(Plots(np.arange(80)), y[None], (0,)))

    expected, terms, clamped = written_out(x[:80], y, x[80:], model)
    assert fit.predict(panel, np.arange(80, 110))[0] == pytest.approx(expected, abs=1e-6)
    details = fit.estimates[0].details
    assert details["n_main_effects"] + details["n_interactions"] == len(terms)
    assert (details["n_interactions"] > 0) == has_pairs
    assert details["n_clamped"] == clamped


def test_ties_in_rank_go_by_position():
    x = np.tile(np.random.default_rng(0).integers(0, 3, (30, 2)), 4)
    x[:, 2] = 2 - x[:, 2]
    (ranked,) = rank_markers(Dosages.of(panel_of(x)[DOSAGES]), x.T[:1] + 0.1, 5, 0, "slope")
    assert ranked.tolist() == [0, 2, 4, 6, 1]


def test_markers_that_hardly_vary_are_not_ranked():
    x = np.ones((100, 4))
    x[:, 0] = np.arange(100) < 10  # At the least frequency, with the least variance.
    x[:2, 1], x[:9, 2], x[:50, 3] = 2, 0, 2
    y = np.random.default_rng(0).normal(size=(20, 100))
    for min_maf, expected in [(0.05, {0, 3}), (0, {0, 1, 2, 3})]:
        rankings = rank_markers(Dosages.of(panel_of(x)[DOSAGES]), y, None, min_maf, "slope")
        assert all(set(ranked) == expected for ranked in rankings)


def test_poorly_imputed_markers_do_not_crowd_out_the_others(markers, phenotypes):
    flat = np.random.default_rng(0).normal(0.6, 0.03, (len(markers), 100))
    padded = markers.join(pd.DataFrame(flat, markers.index).add_prefix("imputed"))
    expected, found = (run(x, phenotypes, "prkhs_ne(50, 0.6)") for x in (markers, padded))
    np.testing.assert_allclose(found["prediction"], expected["prediction"], atol=1e-5)


def run(markers, phenotypes, model, **options):
    return gp.cross_validate(markers, phenotypes, model, folds=3, replicates=1, **options)


def test_streamed_markers_give_the_same_predictions(markers, phenotypes, monkeypatch):
    model = "prkhs_e([50, 200], 0.6, 0.3)"
    expected = run(markers, phenotypes, model)["prediction"]
    monkeypatch.setattr(needs, "SHARE_OF_MEMORY_FOR_MARKERS", 0)
    monkeypatch.setattr(marker_runs, "_MOST_CALLS_TO_HOLD", 0)
    monkeypatch.setattr(marker_runs, "_MARKERS_IN_BLOCK", 37)
    results = run(markers, phenotypes, model)
    assert "stream" in results.attrs["audit"]
    np.testing.assert_allclose(results["prediction"], expected, atol=1e-8)


@pytest.mark.parametrize("model", ["prkhs_ne", "prkhs_e", "prkhs_e(50, 0.7, 0.2, search='full')"])
def test_a_trait_that_is_constant_in_training_predicts_that_value(model):
    panel = panel_of(np.random.default_rng(0).integers(0, 3, (40, 90)))
    fit = MODELS.parse(model).fit(
        panel, Training(Plots(np.arange(30)), np.full((1, 30), 0.1), (0,))
    )
    assert fit.predict(panel, np.arange(40)) == pytest.approx(0.1)


def test_fits_that_cannot_be_made_give_the_cause(markers, phenotypes):
    models = ["prkhs_ne(all, 0.999)", "prkhs_ne(50, [0.999, 0.5])", "prkhs_ne(min_maf=0.5)"]
    results = run(markers.iloc[:, markers.mean().values < 0.6], phenotypes, models, traits="height")
    errors = results["error"].values[:, 0, 0, 0]
    assert "60 training lines can support 41. Lower variance" in errors[0]
    assert (results["chosen_variance"][1] == 0.5).all()
    assert "no marker varies" in errors[2]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("prkhs_ne(0)", "markers, unless it is 'all', must be a whole number"),
        ("prkhs_ne(variance=70)", "variance must be a number above 0 and below 1"),
        ("prkhs_ne(markers=[])", "markers lists no values"),
        ("prkhs_ne(cosine=0.3)", "Unknown option of prkhs_ne"),
        ("prkhs_e(cosine=[0.2, None])", "cannot hold None"),
        ("prkhs_e(search='ful')", "Did you mean 'full'"),
    ],
)
def test_bad_settings(text, message):
    with pytest.raises(gp.InputError, match=message):
        MODELS.parse(text)


@pytest.mark.parametrize(
    "text",
    [
        "prkhs_ne",
        "prkhs_e(cosine=0.3)",
        "prkhs_e(markers=700, variance=0.7, cosine=0.3)",
        "prkhs_ne(markers=[500, 'all'], variance=0.7, search='full')",
    ],
)
def test_a_model_is_its_text(text):
    assert str(MODELS.parse(text)) == text


def test_pure_noise_is_predicted_with_no_accuracy():
    """Each trait is an independent trial. Ranking markers on all lines would give about 0.5."""
    genotypes = gp.import_genotypes(SimulatedPanel(lines=60, markers=600, seed=1).source())
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 60)), genotypes.lines)
    models = [
        "prkhs_ne(40, 0.6)",
        "prkhs_e(40, 0.6, 0.3)",
        "prkhs_ne([20, 80], [0.4, 0.6])",
        "prkhs_e([20, 80], 0.5, [0.3, 0.4])",
        "tuned(gaussian, theta=[0.2, 5], folds=3)",
    ]
    accuracy = run(genotypes, noise.add_prefix("noise"), models)["accuracy"].mean("fold").squeeze()
    assert accuracy.notnull().all()
    assert (abs(accuracy.mean("trait")) < 3 * accuracy.std("trait") / np.sqrt(60)).all()
