import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from tests import textbook

MODELS = ["gblup", "gaussian"]


@pytest.fixture
def trial(phenotypes):
    position = np.arange(len(phenotypes))
    return phenotypes.assign(family=position % 9, year=2021 + position % 4, subpop=position % 2)


def test_stratified_folds_share_out_every_label(markers, trial):
    results = gp.cross_validate(markers, trial, folds="StratifiedKFold('family', folds=4)")
    for folds in results["test_fold"].values:
        counts = pd.crosstab(trial["family"].to_numpy(), folds)
        assert set(counts.to_numpy().flat) == {2, 3}
        assert np.ptp(counts.sum()) <= 1
    assert len(np.unique(results["test_fold"], axis=0)) == 5


def test_grouped_folds_keep_each_group_whole(markers, trial):
    results = gp.cross_validate(markers, trial, MODELS, folds=gp.GroupKFold("family", 3))
    for folds in results["test_fold"].values:
        counts = pd.crosstab(trial["family"].to_numpy(), folds)
        assert ((counts > 0).sum(axis=1) == 1).all()
        assert (counts.sum() == 30).all()
    assert "new groups like those held out" in str(gp.compare(results))
    with pytest.raises(gp.InputError, match="has 9 labels"):
        gp.cross_validate(markers, trial, folds=gp.GroupKFold("family", 9))


def test_labels_that_differ_by_case_or_notation_are_one_group(markers, trial):
    trial["cross"] = ["ND", "nd ", "Indica"] * 30
    trial["set"] = ["1", "1.0", "02"] * 30
    for column, labels in (("cross", ["Indica", "ND"]), ("set", [1, 2])):
        assert list(gp.cross_validate(markers, trial, folds=column)["fold"].values) == labels


def test_two_digit_years_need_their_order(markers, trial):
    trial["year"] = ["98", "99", "00"] * 30
    with pytest.raises(gp.InputError, match="not evident"):
        gp.cross_validate(markers, trial, folds=gp.Forward("year"))
    results = gp.cross_validate(markers, trial, folds=gp.Forward("year", ["98", "99", "00"]))
    assert list(results["fold"].values) == [99, 0]


def test_forward_trains_on_the_past_alone(markers, trial, tmp_path):
    results = gp.cross_validate(markers, trial, MODELS, folds=gp.Forward("year"), out=tmp_path)
    years = trial["year"].to_numpy()
    assert list(results["fold"].values) == [2022, 2023, 2024]
    np.testing.assert_array_equal(results["in_training"][0], years < [[2022], [2023], [2024]])
    np.testing.assert_array_equal(results["test_fold"][0], np.where(years == 2021, -1, years))
    np.testing.assert_array_equal(results["prediction"][0, 0, :, 0].isnull(), years == 2021)
    assert "periods like those tested" in str(gp.compare(tmp_path))

    trial.loc[years >= 2023, "height"] *= -5
    changed = gp.cross_validate(markers, trial, MODELS, folds=gp.Forward("year"))
    early = years <= 2023
    np.testing.assert_allclose(
        changed["prediction"][:, :, early], results["prediction"][:, :, early], atol=1e-8
    )


@pytest.mark.parametrize(
    ("labels", "order"),
    [
        (["C2", "C9", "C10"], None),
        (["2023-11", "2024-02", "2024-10"], None),
        (["wet", "dry", "late"],) * 2,
    ],
)
def test_the_order_of_periods(markers, trial, labels, order):
    trial["cycle"] = labels[::-1] * 30
    results = gp.cross_validate(markers, trial, folds=gp.Forward("cycle", order))
    assert list(results["fold"].values) == labels[1:]
    if order:
        for partial, message in ((None, "not evident"), (order[1:], "order lacks 'wet'")):
            with pytest.raises(gp.InputError, match=message):
                gp.cross_validate(markers, trial, folds=gp.Forward("cycle", partial))


@pytest.mark.parametrize(
    ("folds", "message"),
    [
        ("LeaveOneOut", "supports no test"),
        ("subpop", "needs 3 or more"),
        (gp.Forward("subpop"), "needs 3 or more"),
    ],
)
def test_designs_that_support_no_test(markers, trial, folds, message):
    results = gp.cross_validate(markers, trial, MODELS, folds=folds)
    with pytest.raises(gp.InputError, match=message):
        gp.compare(results)
    assert message in " ".join(gp.summarize(results).split())


def test_leave_one_out_is_scored_net_of_each_training_mean(markers, trial):
    results = gp.cross_validate(markers, trial, folds=gp.LeaveOneOut(), traits="height").squeeze()
    y = results["observed"].values
    assert (results["n_train"] == 89).all()
    expected = np.corrcoef(results["prediction"] - (y.sum() - y) / 89, y)[0, 1]
    assert results["pooled_accuracy"] == pytest.approx(expected)


def test_pooling_does_not_make_noise_look_predictable_in_reverse():
    markers = textbook.random_markers(0, 60, 200)
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 100)), markers.index).add_prefix(
        "t"
    )
    results = gp.cross_validate(markers, noise, folds=gp.LeaveOneOut()).squeeze()
    naive = [
        np.corrcoef(p, y)[0, 1]
        for p, y in zip(results["prediction"].T, results["observed"].T, strict=True)
    ]
    assert np.mean(naive) < -0.3
    assert abs(results["pooled_accuracy"].mean()) < 0.05
