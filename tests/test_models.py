import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from gpdask.models.catalogue import MODELS, label_models


@pytest.mark.parametrize(
    ("text", "model"),
    [
        (" GBLUP ", gp.models.gblup()),
        ("gaussian(2)", gp.models.gaussian(theta=2.0)),
        ("egblup(additive=FALSE)", gp.models.egblup(additive=False)),
        ("gblup + egblup", gp.models.egblup()),
        ("gaussian(.5) + gaussian(theta=3)", gp.models.multikernel([0.5, 3])),
    ],
)
def test_text_and_objects_agree(text, model):
    assert MODELS.parse(text) == model == MODELS.parse(str(model))


def test_labels():
    assert [*label_models(["gaussian(2)", gp.models.gaussian(3)])] == [
        "gaussian(2)",
        "gaussian(theta=3)",
    ]
    assert [*label_models({"mine": "gblup"})] == ["mine"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("gaussian(teta=2)", "Did you mean 'theta'"),
        ("gblup(theta=2)", "Unknown option of gblup"),
        ("gblup(2)", "too many positional"),
        ("gaussian(theta=0)", "theta must be a number above 0"),
        ("gaussian(theta=1e999)", "theta must be a number above 0"),
        ("gaussian(theta='1')", "theta must be a number"),
        ("multikernel(thetas=2)", "thetas must list numbers"),
        ("egblup(additive='no')", "True or False"),
        ("kernel", "missing a required argument"),
        ("kernel(5)", "needs IDs"),
        ("kernel('absent.csv')", "does not exist"),
        ("gaussian(theta=1+1)", "is not a model"),
        ("gaussian(theta=print(1))", "is not a model"),
        ("os.getcwd()", "is not a model"),
        ("gblup,gaussian", "is not a model"),
        ("", "is not a model"),
        ("gblup+" * 1000 + "gblup", "2,000 characters at most"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text(text, message):
    with pytest.raises(gp.InputError, match=message):
        MODELS.parse(text)


def test_a_given_matrix_is_matched_by_id_and_may_be_rounded(markers, phenotypes, tmp_path):
    markers = markers.iloc[:, :40]  # So that G is singular, and rounding makes it indefinite.
    matrix = gp.grm(markers).to_pandas()
    shuffled = matrix.sample(frac=1, random_state=1).sample(frac=1, axis=1, random_state=2)
    shuffled.round(3).to_csv(tmp_path / "G.csv")
    models = ["gblup", gp.models.kernel(shuffled), f"kernel('{tmp_path / 'G.csv'}')"]
    markers_, exact, rounded = gp.cross_validate(markers, phenotypes, models, replicates=1)[
        "prediction"
    ]
    np.testing.assert_allclose(exact, markers_, atol=1e-8)
    np.testing.assert_allclose(rounded, markers_, atol=0.01)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda m: m.iloc[1:], "not square"),
        (lambda m: m * np.tri(len(m)), "symmetric"),
        (lambda m: m.where(np.tri(len(m), dtype=bool)), "complete"),
        (lambda m: m.set_axis(range(len(m)), axis=1), "header"),
        (lambda m: 2 - m, "not positive semi-definite"),
    ],
)
def test_a_bad_matrix_is_refused(markers, phenotypes, spoil, message):
    matrix = spoil(gp.grm(markers).to_pandas())
    with pytest.raises(gp.InputError, match=message):
        gp.cross_validate(markers, phenotypes, gp.models.kernel(matrix))


def test_two_matrices_need_two_names():
    identity = pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"])
    with pytest.raises(gp.InputError, match="two components are named 'kernel'"):
        gp.models.kernel(identity) + gp.models.kernel(identity)
