"""BayesB on 2,000 lines as markers grow to a million: two folds side by side, sharing one copy."""

import shutil

import gpdask as gp
from benchmarks.harness import CORES, header, measure, row
from gpdask.data.simulation import SimulatedPanel

LINES, ITERATIONS = 2000, 50


def ours(store, table, markers):
    model = f"bayesb(iterations={ITERATIONS}, chains=1)"
    thinned = gp.open_genotypes(store).select(markers=slice(markers))
    return (
        gp.cross_validate(thinned, table, model, folds=2, replicates=1, cores=CORES)["seconds"]
        .mean()
        .item()
    )


def run(folder):
    header("Markers", "Missing", f"A fit of {ITERATIONS} iterations", "Peak memory", "Bytes a call")
    for missing, sizes in ((0, (250_000, 500_000, 1_000_000)), (0.02, (1_000_000,))):
        panel, store = SimulatedPanel(LINES, max(sizes), 20, False, missing), folder / "store"
        shutil.rmtree(store, ignore_errors=True)
        gp.import_genotypes(panel.source(), store)
        table = panel.trait(0.5)[["phenotype"]]
        for markers in sizes:
            timing = measure(ours, store, table, markers, warm_up=(store, table, 1000), repeats=1)
            row(
                f"{markers:,}",
                f"{missing:.0%}",
                f"{timing.result:.1f} s",
                f"{timing.peak_gigabytes:.1f} GB",
                f"{timing.peak_gigabytes * 1e9 / LINES / markers:.2f}",
            )
