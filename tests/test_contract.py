"""What every model must do. Registering a model adds it to these tests."""

import pickle

import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from gpdask.models.catalogue import MODELS
from tests.textbook import with_alleles


def pedigree(lines):
    families = np.array([line.split("-")[0] for line in lines])
    return pd.DataFrame((families[:, None] == families) + np.eye(len(lines)), lines, lines)


# Models that need an argument, and forms worth testing beside the defaults.
BUILDERS = {name: lambda lines, name=name: MODELS.parse(name) for name in MODELS.names} | {
    "kernel": lambda lines: gp.models.kernel(pedigree(lines)),
    "sum": lambda lines: gp.models.gblup() + gp.models.kernel(pedigree(lines)),
    "rkhs with a pedigree": lambda lines: gp.models.rkhs(
        gp.models.gblup() + gp.models.kernel(pedigree(lines))
    ),
    "tuned": lambda lines: MODELS.parse("tuned(gaussian, theta=[0.2, 1, 5], folds=3)"),
    "G∘G": lambda lines: gp.models.egblup(additive=False),
    "Cm": lambda lines: gp.models.categorical(epistatic=False),
}
del BUILDERS["gxe"], BUILDERS["combining"]  # These need other data, and have their own tests.
EXACT = 1e-8
# Two runs differ by √2 errors on average over lines, and the worst line by up to 5 times that.
MONTE_CARLO_ERRORS = 7


@pytest.fixture(scope="module", params=BUILDERS)
def name(request):
    return request.param


def predict(name, markers, phenotypes, **options):
    model = BUILDERS[name](markers.index)
    results = gp.cross_validate(markers, phenotypes, {"m": model}, folds=4, replicates=1, **options)
    assert (results["status"] == "ok").all()
    return results.isel(model=0, replicate=0).swap_dims(record="line").sortby("line")


@pytest.fixture(scope="module")
def baseline(name, simulated):
    results = predict(name, *simulated)
    assert (results["prediction"].std("line") > 0.05).all()
    return results


@pytest.fixture
def assert_unchanged(baseline):
    error = (baseline["monte_carlo_error"].max() * baseline["prediction"].std()).fillna(0).item()

    def check(predictions, same_chain=False):
        expected = baseline["prediction"].sel(line=predictions["line"], trait=predictions["trait"])
        np.testing.assert_allclose(
            predictions,
            expected,
            rtol=0,
            atol=EXACT if same_chain else EXACT + MONTE_CARLO_ERRORS * error,
        )

    return check


@pytest.mark.parametrize("replacement", [100.0, np.nan])
def test_a_folds_phenotypes_do_not_reach_its_predictions(
    name, markers, phenotypes, baseline, assert_unchanged, replacement
):
    held_out = baseline["line"].values[baseline["test_fold"] == 2]
    phenotypes.loc[held_out] = replacement * np.random.default_rng(0).normal(
        size=(len(held_out), 2)
    )
    changed = predict(name, markers, phenotypes)["prediction"]
    assert_unchanged(changed.sel(line=held_out), same_chain=True)
    assert abs(changed - baseline["prediction"]).max() > 0.01


def test_line_order(name, markers, phenotypes, assert_unchanged):
    shuffled = markers.sample(frac=1, random_state=1), phenotypes.sample(frac=1, random_state=2)
    assert_unchanged(predict(name, *shuffled)["prediction"])


def test_marker_order(name, markers, phenotypes, assert_unchanged):
    assert_unchanged(
        predict(name, markers.sample(frac=1, axis=1, random_state=1), phenotypes)["prediction"]
    )


def test_swapped_alleles(name, markers, phenotypes, assert_unchanged):
    markers.iloc[:, ::2] = 2 - markers.iloc[:, ::2]
    assert_unchanged(predict(name, markers, phenotypes)["prediction"])


@pytest.mark.parametrize(("shift", "scale"), [(1e6, 1000), (-3e-6, 1e-6), (2, -1)])
def test_shifting_and_scaling_the_trait(name, markers, phenotypes, assert_unchanged, shift, scale):
    assert_unchanged(
        (predict(name, markers, shift + scale * phenotypes)["prediction"] - shift) / scale
    )


def test_other_traits_do_not_matter(name, markers, phenotypes, assert_unchanged):
    assert_unchanged(
        predict(name, markers, phenotypes, traits="yield")["prediction"], same_chain=True
    )


def test_a_cluster_gives_the_same_results(name, markers, phenotypes, baseline, client):
    results = predict(name, markers, phenotypes, client=client)
    assert results.drop_vars("seconds").identical(baseline.drop_vars("seconds"))


def test_identical_lines_get_the_same_prediction(name, markers, phenotypes):
    twins = ["F1-1", "F1-4"]
    markers.loc[twins[1]] = markers.loc[twins[0]]
    phenotypes.loc[twins] = np.nan
    phenotypes["fold"] = np.where(phenotypes.index.isin(twins), 0, np.arange(len(phenotypes)) % 2)
    results = gp.cross_validate(markers, phenotypes, BUILDERS[name](markers.index), folds="fold")
    predictions = results["prediction"].swap_dims(record="line").sel(line=twins).squeeze()
    np.testing.assert_allclose(predictions[0], predictions[1], rtol=0, atol=1e-10)


def test_a_saved_model_predicts_what_was_validated(
    name, markers, phenotypes, baseline, assert_unchanged, tmp_path
):
    held_out, alleles = (
        baseline["line"].values[baseline["test_fold"] == 2],
        np.array([["A", "C"]] * 300),
    )
    phenotypes.loc[held_out] = np.nan
    fitted = gp.fit(with_alleles(markers, alleles), phenotypes, BUILDERS[name](markers.index))
    fitted.save(tmp_path / "model.zarr")
    expected = fitted.predict(with_alleles(markers, alleles)).set_index(["line", "trait"])
    # Knots and inner folds follow from the seed, which is another in each fold.
    if not name.startswith(("prkhs", "tuned")):
        assert_unchanged(expected["prediction"].to_xarray().sel(line=held_out))

    order = np.random.default_rng(0).permutation(300)
    markers.iloc[:, ::2], alleles[::2] = 2 - markers.iloc[:, ::2], ["C", "A"]
    batch = with_alleles(markers.iloc[:5, order], alleles[order], order + 1)
    found = gp.load_model(tmp_path / "model.zarr").predict(batch).set_index(["line", "trait"])
    expected = expected.loc[found.index]
    np.testing.assert_allclose(found["prediction"], expected["prediction"], rtol=0, atol=EXACT)
    np.testing.assert_allclose(found["reliability"], expected["reliability"], rtol=0, atol=1e-5)


def test_a_model_is_frozen_and_travels(name, markers):
    model = BUILDERS[name](markers.index)
    assert str(pickle.loads(pickle.dumps(model))) == str(model)
    with pytest.raises(AttributeError):
        model.anything = 1
