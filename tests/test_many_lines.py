"""Kernels in tiles, against the exact solver."""

import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from gpdask.data.simulation import SimulatedPanel
from gpdask.engine import marker_pass, sides, solvers
from gpdask.engine.runners import LocalRunner
from gpdask.models import iterative
from tests.test_durable import QUICK, assert_same, forbid, reused

MODELS = ["gblup", "gaussian", "egblup(additive=False)", "categorical", "dominance"]


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(sides, "TILE_LINES", 32)


@pytest.mark.parametrize("trial", [False, True])
def test_tiles_give_the_exact_results_for_few_lines(markers, phenotypes, trial):
    phenotypes = phenotypes[5:].assign(site=[*"abcde"] * 17, weight=np.linspace(1, 3, 85))
    options = QUICK | {"traits": ["height", "yield"]}
    options |= {"environment": "site", "weights": "weight"} if trial else {}
    exact = gp.cross_validate(markers, phenotypes, [*MODELS, "egblup"], **options)
    tiled = gp.cross_validate(
        markers, phenotypes, [*MODELS, "egblup"], iterative_above=84, **options
    )
    assert (exact.attrs["solver"], tiled.attrs["solver"]) == ("exact", "iterative")
    assert f"from tiles of the kernel: {', '.join(MODELS)}." in tiled.attrs["audit"]
    assert tiled["converged"].all()
    # The iterative solver leaves the residual a thousandth of the variance.
    inside = exact["heritability"] < 0.99
    assert inside.mean() > 0.5
    for name in ("prediction", "heritability", "variance", "log_likelihood"):
        where = inside.sel(fold=exact["test_fold"]) if name == "prediction" else inside
        found, expected = tiled[name].where(where), exact[name].where(where)
        np.testing.assert_allclose(found, expected, atol=2e-3, rtol=2e-3)


def test_more_lines_than_the_solver_spans(monkeypatch):
    monkeypatch.setattr(sides, "TILE_LINES", 500)
    panel = SimulatedPanel(1200, 2000, families=20, missing=0.05, seed=2)
    inputs = gp.import_genotypes(panel.source()), panel.trait(0.5)[["phenotype"]] * 1e-25
    exact = gp.cross_validate(*inputs, folds=3, replicates=1)
    tiled = gp.cross_validate(*inputs, folds=3, replicates=1, iterative_above=1000)
    predictions = [results["prediction"].values.ravel() * 1e25 for results in (exact, tiled)]
    assert np.corrcoef(predictions)[0, 1] > 0.9999
    np.testing.assert_allclose(tiled["variance"], exact["variance"], rtol=0.03)


def test_the_choice_is_kept_and_tiles_are_reused(markers, phenotypes, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(solvers, "DEFAULT_ITERATIVE_ABOVE", 89)
        first = gp.cross_validate(markers, phenotypes, out=tmp_path, **QUICK)
    assert first.attrs["solver"] == "iterative"
    tiles = sorted(tmp_path.glob("checkpoints/kernels/*/*/tiles-*/tile-*"))
    assert len(tiles) == 6
    tiles[1].write_bytes(b"damaged")
    more = gp.cross_validate(markers, phenotypes, out=tmp_path, folds=3, replicates=3)
    assert (more.attrs["solver"], reused(more)) == ("iterative", 12)
    assert len(list(tiles[0].parent.iterdir())) == 7
    with monkeypatch.context() as patch:
        forbid(patch, marker_pass, "sum_tile")
        gp.cross_validate(markers, phenotypes, out=tmp_path, folds=4, replicates=1)
    exact = gp.cross_validate(markers, phenotypes, out=tmp_path, iterative_above=90, **QUICK)
    assert (exact.attrs["solver"], reused(exact)) == ("exact", 0)


def test_a_kernel_that_outgrows_the_memory_is_streamed(markers, phenotypes, monkeypatch):
    held = gp.cross_validate(markers, phenotypes, iterative_above=0, **QUICK)
    monkeypatch.setattr(LocalRunner, "largest_job", 8 * 90**2 * 4)
    monkeypatch.setattr(LocalRunner, "task_memory", 1)
    streamed = gp.cross_validate(markers, phenotypes, **QUICK)
    assert streamed.attrs["solver"] == "iterative"
    assert_same(streamed, held, atol=1e-3)


def test_folds_share_each_pass_over_the_tiles(markers, phenotypes, monkeypatch):
    passes, product = [], iterative._Tiles.product
    monkeypatch.setattr(iterative._Tiles, "product", lambda *a: passes.append(1) or product(*a))
    gp.cross_validate(markers, phenotypes, iterative_above=0, folds=10, replicates=1, cores=1)
    assert len(passes) < 12


def test_folds_that_cannot_be_fitted_stop_no_others(markers, phenotypes, client):
    phenotypes["cross"] = phenotypes.index.str[:2]
    phenotypes["rare"] = phenotypes["height"].where(phenotypes["cross"] == "F1")
    options = {"folds": "cross", "iterative_above": 0, "client": client}
    results = gp.cross_validate(markers, phenotypes, **options)
    assert (results["status"] == "failed").sum() == 1
    assert "leaves 0 lines" in results["error"].sel(fold="F1", trait="rare").item()


def test_repeated_lines_stay_exact(markers, phenotypes, monkeypatch):
    twice = pd.concat([phenotypes, phenotypes + 1])
    with pytest.raises(gp.InputError, match="one record for each line"):
        gp.cross_validate(markers, twice, iterative_above=0)
    monkeypatch.setattr(solvers, "DEFAULT_ITERATIVE_ABOVE", 0)
    assert gp.cross_validate(markers, twice, **QUICK).attrs["solver"] == "exact"


@pytest.mark.parametrize("model", ["gblup", "gaussian"])
def test_a_model_fitted_from_tiles_predicts_new_lines(markers, phenotypes, tmp_path, model):
    exact = gp.fit(markers[:80], phenotypes, model).predict(markers[80:])
    gp.fit(markers[:80], phenotypes, model, iterative_above=0).save(tmp_path / "model.zarr")
    tiled = gp.load_model(tmp_path / "model.zarr").predict(markers[80:])
    np.testing.assert_allclose(tiled["prediction"], exact["prediction"], atol=2e-3)
    assert tiled["reliability"].isna().all()
