import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

import gpdask as gp
from tests.test_compare import fold_scores

QUICK = {"folds": 4, "replicates": 2}


def test_power_equals_that_of_simulated_t_tests():
    random = np.random.default_rng(0)
    a, b = random.multivariate_normal(
        [0.05, 0], 0.01 * np.array([[1, 0.8], [0.8, 1]]), (10, 20_000)
    ).transpose(2, 0, 1)
    curve = gp.power_curve(0.05, sd=0.1, correlations=[0.8]).iloc[0]
    assert curve["paired"] == pytest.approx((stats.ttest_rel(a, b).pvalue < 0.05).mean(), abs=0.01)
    independent = stats.ttest_ind(a, np.roll(b, 1, axis=1))
    assert curve["unpaired"] == pytest.approx((independent.pvalue < 0.05).mean(), abs=0.01)
    assert curve["corrected"] < curve["paired"]


def test_power_runs_from_alpha_to_one():
    np.testing.assert_allclose(gp.power_curve(0, 0.1, alpha=0.1).iloc[:, 1:], 0.1)
    np.testing.assert_allclose(gp.power_curve(-1, 0.001).iloc[:, 1:], 1)


def test_clustering():
    table = fold_scores([0.4, 0.6, 0.41, 0.5, 0.61])
    clustering = gp.cluster_models(table)
    assert clustering.groups(3).to_dict() == {"a": 3, "b": 1, "c": 3, "d": 2, "e": 1}
    last = clustering.merges.iloc[-1]
    assert sorted(last["first"] + last["second"]) == list("abcde")
    assert last["distance"] == pytest.approx(
        pdist(table["accuracy"].to_numpy().reshape(5, -1)).max()
    )
    with pytest.raises(gp.InputError, match="cannot form 6 groups"):
        clustering.groups(6)


def test_a_grid_gives_paired_differences_from_the_default(markers, phenotypes):
    study = gp.sensitivity_study(
        markers, phenotypes, "gaussian", {"theta": [0.2, 1, 5]}, margin=0.1, **QUICK
    )
    results = gp.cross_validate(
        markers, phenotypes, ["gaussian", "gaussian(0.2)", "gaussian(5)"], **QUICK
    )
    expected = gp.compare(results, 0.1, reference="gaussian").pairs
    columns = ["difference", "lower", "upper"]
    assert list(study.table["theta"]) == [0.2, 1, 5] * 2
    np.testing.assert_allclose(study.table.query("theta != 1")[columns], expected[columns])
    assert (study.table.query("theta == 1")[columns] == 0).all(axis=None)
    for grid, message in (
        ({"teta": [2]}, "Did you mean"),
        ({"theta": [1]}, "nothing but"),
        ({}, "1 to 199"),
    ):
        with pytest.raises(gp.InputError, match=message):
            gp.sensitivity_study(markers, phenotypes, "gaussian", grid)


def test_the_number_of_folds(markers, phenotypes):
    table = gp.fold_study(markers, phenotypes, folds=[3, 6], traits="height").table
    scores = gp.cross_validate(markers, phenotypes, folds=3, traits="height")["accuracy"].values[
        0, ..., 0
    ]
    assert list(table["n_train"]) == [60, 75]
    expected = [
        scores.mean(),
        scores.std(ddof=1) * np.sqrt(1 / 15 + 2 / 3),
        scores.mean(axis=1).std(ddof=1),
    ]
    assert list(table.loc[0, ["accuracy", "standard_error", "sd_of_replicates"]]) == pytest.approx(
        expected
    )


def test_gain_across_data_sets_and_densities(markers, phenotypes):
    data_sets = {"all": (markers, phenotypes), "some": (markers[:60], phenotypes[["height"]])}
    study = gp.density_study(data_sets, markers=[30, None, 10_000], margin=0.25, **QUICK)
    thinned = gp.cross_validate(markers.iloc[:, ::10], phenotypes, ["gblup", "gaussian"], **QUICK)
    expected = gp.compare(thinned, 0.25, scale="gain", reference="gblup").pairs
    np.testing.assert_allclose(study.table["upper"][:2], expected["upper"])
    assert study.shares[["data_set", "markers", "traits"]].to_numpy().tolist() == [
        ["all", 30, 2],
        ["all", 300, 2],
        ["some", 30, 1],
        ["some", 300, 1],
    ]
    assert study.shares["equivalent"][0] == expected["equivalent"].mean()
    np.testing.assert_allclose(
        study.shares[["equivalent", "better", "worse", "undecided"]].sum(axis=1), 1
    )
