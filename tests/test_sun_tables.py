"""The maize and barley examples, with short chains and few folds."""

import runpy
from pathlib import Path


def run(name, *arguments):
    script = Path(__file__).parents[1] / "examples" / f"{name}.py"
    return runpy.run_path(str(script))["main"]([*map(str, arguments), "--iterations=100"])


def test_maize(shared):
    table = run("sun_maize", shared / "data/maize_crossa2010", "--replicates=1", "--trait=SS_gy")
    errors = table["SS_gy", "gpdask"] - table["SS_gy", "published"]
    assert table.xs("gpdask", axis=1, level=1).notna().all(axis=None)
    # The marker samplers are far from converged after 100 iterations.
    assert errors[["RKHS-M", "pRKHS-E", "pRKHS-NE"]].abs().max() < 0.1


def test_barley(shared):
    table = run("sun_barley", shared / "data/barley_cap_2row", "--folds=3", "--replicates=1")
    assert table.xs("gpdask", axis=1, level=1).notna().all(axis=None)
    assert table[2007, "gpdask"].mean() > 0.2
