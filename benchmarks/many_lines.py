"""G-BLUP on 30,000 lines x 50,000 markers from tiles, and its agreement with exact REML."""

import time

import numpy as np

import gpdask as gp
from benchmarks.clusters import kept_panel, worker_totals, workers
from benchmarks.harness import header, row
from gpdask.data.simulation import SimulatedPanel

LARGE = SimulatedPanel(30_000, 50_000, families=200, seed=1)
SMALL = SimulatedPanel(5000, 20_000, families=50, missing=0.05, seed=1)


def large(client, folder):
    store, traits = kept_panel(folder, LARGE, [0.5])
    started, before, start = client.nthreads(), worker_totals(client), time.perf_counter()
    results = gp.cross_validate(store, traits, replicates=1, out=folder / "large")
    seconds, after = time.perf_counter() - start, worker_totals(client)
    assert results.attrs["solver"] == "iterative" and results["converged"].all()
    assert client.nthreads() == started, "a worker was restarted"
    header("Lines", "10 folds", "Workers' CPU", "Worker's peak", "Accuracy", "h² (true: 0.5)")
    row(
        f"{LARGE.lines:,}",
        f"{seconds:.0f} s",
        f"{after[0] - before[0]:.0f} s",
        f"{after[2] / 1e9:.2f} GB",
        *(f"{results[name].mean():.3f}" for name in ("accuracy", "heritability")),
    )


def agreement(folder):
    store, traits = kept_panel(folder, SMALL, [0.2, 0.7])
    exact, tiled = (
        gp.cross_validate(store, traits, replicates=1, iterative_above=above)
        for above in (SMALL.lines, 0)
    )
    header("h², 5,000 lines", "Lowest correlation in a fold", "Worst variance")
    for trait, heritability in enumerate(("0.2", "0.7")):
        pair = np.array([results["prediction"][0, 0, :, trait] for results in (exact, tiled)])
        folds = exact["test_fold"].values[0]
        lowest = min(np.corrcoef(pair[:, folds == fold])[0, 1] for fold in np.unique(folds))
        worst = abs(tiled["variance"] / exact["variance"] - 1).isel(trait=trait).max()
        row(heritability, f"{lowest:.6f}", f"{worst:.2%}")


def run(folder):
    with workers(2, "3GB", ["gblup"], iterative_above=0) as client:
        large(client, folder)
        print()
        agreement(folder)
