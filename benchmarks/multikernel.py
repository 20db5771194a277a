"""Kernel averaging by REML, against gaston::lmm.aireml on the same kernels and folds."""

import numpy as np

import gpdask as gp
from benchmarks.harness import CORES, header, measure, row, run_r
from gpdask.data.simulation import SimulatedPanel

FOLDS = 10
KERNELS = [f"gaussian(theta={theta})" for theta in (0.2, 1, 5)]

GASTON = """
y <- readBin("y", "double", 1e6); n <- length(y); fold <- readBin("fold", "integer", n)
K <- array(readBin("K", "double", 3 * n^2), c(n, n, 3))
fit <- function(train) gaston::lmm.aireml(
  y[train], K = lapply(1:3, function(k) K[train, train, k]), verbose = FALSE)$logL
invisible(fit(1:100))
folds <- lapply(sort(unique(fold)), function(k) fold != k)
seconds <- system.time(logL <- parallel::mclapply(folds, fit, mc.cores = CORES))[["elapsed"]]
cat(seconds, format(unlist(logL), digits = 12))
"""


def ours(store, phenotypes):
    return gp.cross_validate(
        store, phenotypes, "multikernel", folds=FOLDS, replicates=1, cores=CORES
    )


def run(folder):
    header(
        "Lines", "gpdask, a fold", "gaston, a fold", "Ratio", "Our log-likelihood minus gaston's"
    )
    for lines in (600, 1500):
        panel, store = SimulatedPanel(lines, 5000, seed=lines), folder / f"{lines}.zarr"
        phenotypes = panel.trait(0.6, epistatic_share=0.5)[["phenotype"]]
        gp.grm(gp.import_genotypes(panel.source(), store), KERNELS).values.tofile(folder / "K")
        we = measure(ours, store, phenotypes)
        phenotypes.to_numpy().tofile(folder / "y")
        we.result["test_fold"].values.astype(np.int32).tofile(folder / "fold")
        seconds, *theirs = map(float, run_r(GASTON.replace("CORES", str(CORES)), folder).split())
        gains = we.result["log_likelihood"].values.ravel() - theirs
        row(
            f"{lines:,}",
            f"{we.seconds / FOLDS:.3f} s",
            f"{seconds / FOLDS:.3f} s",
            f"{seconds / we.seconds:.1f}x",
            f"{gains.min():+.0e} to {gains.max():+.0e}",
        )
