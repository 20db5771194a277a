"""The examples, at their smallest."""

import runpy
from pathlib import Path

import pytest


def run(name, *arguments):
    script = Path(__file__).parents[1] / "examples" / f"{name}.py"
    return runpy.run_path(str(script))["main"]([*map(str, arguments), "--quick"])


def test_the_first_study_finds_the_true_values(tmp_path):
    assert run("first_study", tmp_path) > 0.5
    assert (tmp_path / "report.html").exists()


def test_wheat(shared):
    tables = run("schrauf_wheat", shared / "data/wheat599")
    assert tables["folds"]["n_train"].is_monotonic_increasing
    assert tables["sensitivity"]["difference"].count() == 19
    assert set(tables["models"]["group"]) == {1, 2, 3}


def test_density(shared):
    shares = run("schrauf_density", shared / "data")
    assert list(shares["traits"]) == [2, 2, 3, 3, 4, 4]
    outcomes = shares[["equivalent", "better", "worse", "undecided"]].sum(axis=1)
    assert list(outcomes) == pytest.approx([1] * 6)


def test_the_cluster_study(client, markers, phenotypes, tmp_path):
    files = tmp_path / "markers.csv", tmp_path / "traits.csv"
    markers.to_csv(files[0])
    phenotypes.to_csv(files[1])
    out = tmp_path / "study"
    results = run("cluster_study", *files, out, "--scheduler", client.scheduler.address)
    assert (results["status"] == "ok").all()
    assert (out / "report.html").exists()
