import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpdask as gp
from tests import textbook
from tests.textbook import random_markers, with_alleles

PARENTS = ["dent", "flint"]


@pytest.fixture(scope="module")
def factorial():
    random = np.random.default_rng(0)
    dent = random_markers(1, 12, 80, heterozygous=0).add_prefix("D", axis=0)
    flint = random_markers(2, 10, 80, heterozygous=0).add_prefix("F", axis=0)
    crosses = pd.MultiIndex.from_product([dent.index, flint.index], names=PARENTS).to_frame(
        index=False
    )
    a, b = dent.loc[crosses["dent"]].to_numpy(), flint.loc[crosses["flint"]].to_numpy()
    y = (a + b + 4 * (a != b)) @ random.normal(size=80) + random.normal(0, 4, 120)
    return dent, flint, crosses.assign(y=y).set_axis(crosses["dent"] + " x " + crosses["flint"])


@given(seed=st.integers(0, 1000), missing=st.sampled_from([0, 0.1]))
def test_the_dominance_kernel(seed, missing):
    markers = random_markers(seed, 20, 30, missing=missing)
    training = markers[:15].loc[:, markers[:15].nunique() > 1]
    f, calls = training.mean().to_numpy() / 2, markers[training.columns].to_numpy()
    coded = np.select(
        [calls == 0, calls == 1, calls == 2], [-2 * f**2, 2 * f * (1 - f), -2 * (1 - f) ** 2]
    )
    expected = coded @ coded[:15].T / ((2 * f * (1 - f)) ** 2).sum()
    np.testing.assert_allclose(gp.grm(markers[:15], "dominance"), expected[:15], atol=1e-12)
    np.testing.assert_allclose(gp.grm(markers[:15], "dominance", new=markers), expected, atol=1e-12)


def test_a_tetraploids_dominance_is_orthogonal_to_its_dosage():
    dosages = np.repeat(np.arange(5.0), [16, 32, 24, 8, 1])  # Binomial, with the frequency 1/3.
    markers = pd.DataFrame({"M": dosages}).add_prefix("L", axis=0)
    kernel = gp.grm(markers, "dominance").values
    np.testing.assert_allclose(kernel @ np.c_[np.ones(81), dosages], 0, atol=1e-10)
    assert kernel.diagonal().mean() == pytest.approx(1)


@pytest.mark.parametrize("heterozygous", [0, 0.2])
def test_a_hybrid_has_the_mean_of_its_parents(heterozygous):
    first, second = (
        random_markers(s, 5, 40, missing=0.1, heterozygous=heterozygous) for s in (1, 2)
    )
    swapped = with_alleles((2 - second).iloc[:, ::-1], [["G", "A"]] * 40, np.arange(40, 0, -1))
    hybrids = gp.hybrids(with_alleles(first, [["A", "G"]] * 40), other_pool=swapped)
    assert hybrids.n_lines == 25 and hybrids.has_hard_calls == (not heterozygous)
    np.testing.assert_allclose(
        hybrids.to_frame().loc["L1 x L3"], (first.loc["L1"] + second.loc["L3"]) / 2
    )


def test_combining_abilities_are_the_dense_solution(factorial, tmp_path):
    dent, flint, crosses = factorial
    train = np.random.default_rng(0).random(120) < 0.7
    table = crosses[train].reset_index(drop=True)
    gp.fit(dent, table, "combining", parents=PARENTS, other_pool=flint).save(tmp_path / "model")
    model = gp.load_model(tmp_path / "model")

    places = [
        pool.index.get_indexer(crosses[name])
        for pool, name in zip((dent, flint), PARENTS, strict=True)
    ]
    kernels = [
        textbook.kernels(p)[0][np.ix_(i, i)] for p, i in zip((dent, flint), places, strict=True)
    ]
    kernels.append(kernels[0] * kernels[1])
    parts, y = [kernel[np.ix_(train, train)] for kernel in kernels], table["y"].to_numpy()
    variances = model.estimates.filter(like="variance").to_numpy()[0]
    np.testing.assert_allclose(variances, textbook.best_variances(parts, y), rtol=1e-3)
    _, mean, projected = textbook.restricted_fit(parts, variances, y)
    values = np.array(
        [v * k[:, train] @ projected for v, k in zip(variances, kernels, strict=False)]
    )

    ranking = (
        model.predict(dent.iloc[::-1, ::-1], other_pool=flint).set_index("line").loc[crosses.index]
    )
    np.testing.assert_allclose(ranking[["gca_1", "gca_2", "sca"]].T, values, atol=1e-6)
    np.testing.assert_allclose(ranking["prediction"], mean + values.sum(axis=0), atol=1e-6)
    np.testing.assert_allclose(ranking["breeding_value"], mean + values[:2].sum(axis=0), atol=1e-6)
    one = model.predict(pd.concat([dent, flint]), crosses=crosses[5:6].reset_index(drop=True))
    columns = ["prediction", "reliability"]
    np.testing.assert_allclose(one[columns], ranking[columns][5:6], atol=1e-6)


def test_dominance_helps_where_there_is_some(factorial):
    dent, flint, crosses = factorial
    table = pd.concat([crosses, crosses[:1].assign(dent="lost")], ignore_index=True)
    models = ["gblup", "gblup + dominance", "combining"]
    results = gp.cross_validate(
        pd.concat([dent, flint]), table, models, parents=PARENTS, folds=5, replicates=1
    )
    additive, *others = results["accuracy"].mean(["fold", "replicate", "trait"]).values
    assert min(others) > additive
    assert "1 parent without genotypes: 'lost'" in results.attrs["audit"]


def test_refusals(factorial):
    dent, flint, crosses = factorial
    table = crosses.reset_index(drop=True)
    with pytest.raises(gp.InputError, match=r"no parent in the column 'flint'.*other_pool="):
        gp.fit(dent, table, parents=PARENTS)
    with pytest.raises(gp.InputError, match="need each hybrid's parents"):
        gp.fit(gp.hybrids(dent, other_pool=flint).to_frame(), crosses[["y"]], "combining")
    model = gp.fit(dent, table, "combining", parents=PARENTS, other_pool=flint)
    with pytest.raises(gp.InputError, match="the other way round"):
        model.predict(flint, other_pool=dent)
    with pytest.raises(gp.InputError, match="different parents for 'H'"):
        gp.fit(dent, table.assign(name="H"), parents=PARENTS, other_pool=flint, line="name")
