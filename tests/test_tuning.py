"""Nested tuning, against inner cross validations that are run one candidate at a time."""

import numpy as np
import pytest

import gpdask as gp
from gpdask.models import Panel, Training, components, prkhs, tuning
from gpdask.models.catalogue import MODELS
from gpdask.models.training import Plots
from tests.test_prkhs import panel_of


@pytest.fixture(scope="module")
def problem():
    random = np.random.default_rng(2)
    x = random.binomial(2, 0.4, (60, 200))
    y = x[:, :20] @ random.normal(size=20) + random.normal(size=60)
    return panel_of(x), Training(Plots(np.arange(60)), y[None], (7,))


def test_shared_work_scores_each_candidate_as_it_scores_alone(problem):
    panel, training = problem
    model = MODELS.parse(
        "tuned(prkhs_ne(30), prkhs_e([30, 70, all], cosine=[0.3, 0.45]), prkhs_ne(70, min_maf=0.4),"
        " variance=[0.3, 0.45], folds=3)"
    )
    folds, expected = tuning._inner_folds(panel, training, 3), []
    assert (np.sum(folds, axis=0) == 1).all()
    for candidate in model.candidates:
        fits = [candidate.model.fit(panel, training.subset(~fold)) for fold in folds]
        pairs = [
            (fit.predict(panel, training.lines[fold])[0], training.values[0, fold])
            for fit, fold in zip(fits, folds, strict=True)
        ]
        expected.append(np.mean([np.corrcoef(pair)[0, 1] for pair in pairs]))
    assert len(expected) == 16
    assert model.inner_accuracies(panel, training) == pytest.approx(expected, abs=1e-8)

    winner, fit = model.candidates[np.argmax(expected)].model, model.fit(panel, training)
    assert fit.estimates[0].details["chosen_model"] == str(winner)
    alone = winner.fit(panel, training).predict(panel, training.lines)
    assert np.array_equal(fit.predict(panel, training.lines), alone)


def test_a_grid_shares_its_ranking_components_and_screening(problem, monkeypatch):
    calls = []
    for module, name in [
        (prkhs, "rank_markers"),
        (components, "leading_eigenpairs"),
        (prkhs, "interaction_cosines"),
    ]:
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    gp.models.prkhs_e([30, 70], [0.3, 0.4, 0.5], [0.3, 0.4]).inner_accuracies(*problem)
    assert [calls.count(name) for name in dict.fromkeys(calls)] == [1, 5 * 2, 5 * 2]


def test_each_trait_gets_the_kernel_that_made_it(markers):
    random = np.random.default_rng(0)
    half = markers.shape[1] // 2
    sides = {"left": markers.iloc[:, :20], "right": markers.iloc[:, half : half + 20]}
    traits = markers[[]].assign(
        **{name: side.fillna(1) @ random.normal(size=20) for name, side in sides.items()}
    )
    models = {name: gp.models.kernel(gp.grm(side), name) for name, side in sides.items()}
    results = gp.cross_validate(
        markers,
        traits,
        models | {"tuned": gp.models.tuned(*models.values())},
        folds=3,
        replicates=1,
    )
    for name, model in models.items():
        tuned, alone = (results.sel(model=label, trait=name) for label in ("tuned", name))
        assert (tuned["chosen_model"] == str(model)).all()
        np.testing.assert_allclose(tuned["prediction"], alone["prediction"], atol=1e-8)
        np.testing.assert_allclose(tuned["heritability"], alone["heritability"], atol=1e-8)


def test_the_chosen_values_are_stored(markers, phenotypes, tmp_path):
    models = ["gblup", "tuned(gaussian, theta=[0.2, 5])", "prkhs_ne([20, all], 0.5)"]
    gp.cross_validate(markers, phenotypes, models, folds=4, replicates=1, out=tmp_path / "study")
    results = gp.open_results(tmp_path / "study")
    assert results["chosen_theta"][0].isnull().all()
    for theta, text in zip(
        results["chosen_theta"].values[1].flat, results["chosen_model"].values[1].flat, strict=True
    ):
        assert text == f"gaussian(theta={theta:g})"
    assert (results["chosen_markers"][2].isnull() == (results["n_markers"][2] > 20)).all()


def test_too_few_lines(problem):
    panel, training = problem
    with pytest.raises(gp.InputError, match="needs 6 training lines, and has 5"):
        gp.models.prkhs_ne().fit(panel, training.subset(np.arange(5)))
    assert gp.models.prkhs_ne().fit(panel, training.subset(np.arange(6))).estimates


def test_a_lines_records_share_an_inner_fold():
    panel = Panel(np.array([*"abcdefghijkl"], object), {})
    training = Training(Plots(np.arange(36) % 12), np.zeros((1, 36)), (0,))
    for fold in tuning._inner_folds(panel, training, 4):
        assert sorted(np.bincount(training.lines[fold], minlength=12)) == [0] * 9 + [3] * 3


@pytest.mark.parametrize(
    ("model", "text", "count"),
    [
        (
            gp.models.tuned(gp.models.gaussian(), theta=np.array([0.5, 2, 2])),
            "tuned(gaussian, theta=[0.5, 2.0])",
            2,
        ),
        (gp.models.tuned("gblup", "rrblup", "egblup"), "tuned(gblup, rrblup, egblup)", 2),
        (
            gp.models.tuned("gblup + gaussian", theta=(1, 2), folds=3),
            "tuned(gblup + gaussian, theta=[1, 2], folds=3)",
            2,
        ),
        (gp.models.tuned("prkhs_ne", markers=[9, "all"]), "tuned(prkhs_ne, markers=[9, 'all'])", 6),
    ],
)
def test_a_tuned_model_is_its_text(model, text, count):
    assert (str(model), len(model.candidates)) == (text, count)
    assert MODELS.parse(text) == model


def test_inner_text_keeps_its_backslashes():
    with pytest.raises(gp.InputError, match=r"ré\\new\.csv"):
        MODELS.parse(r"tuned(gblup, kernel('ré\new.csv'))")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tuned", "something to choose from"),
        ("tuned(gaussian, theta=2)", "something to choose from"),
        ("tuned(gaussian(theta=[1, 2]))", "To choose among values"),
        ("tuned(gaussian, thetta=[1, 2])", "Did you mean 'theta'"),
        ("tuned(gaussian, theta=[1, -2])", "theta must be a number above 0"),
        ("tuned(gaussian, theta=[1, 2], folds=1)", "folds must be"),
        ("tuned(gblup, 3)", "is not a model"),
        ("tuned(gblup, print('x'))", "Unknown model 'print'"),
        (f"tuned(brr, df={[*range(3, 43)]}, chains={[*range(1, 41)]})", "1,000 candidates at most"),
    ],
)
def test_bad_grids(text, message):
    with pytest.raises(gp.InputError, match=message):
        MODELS.parse(text)
