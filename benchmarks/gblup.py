"""G-BLUP cross validation, against a SciPy loop that decomposes each training set, and rrBLUP."""

from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from scipy import linalg, optimize
from threadpoolctl import threadpool_limits

import gpdask as gp
from benchmarks.harness import CORES, header, measure, row, run_r
from gpdask.data.simulation import SimulatedPanel

LINES, MARKERS = 2000, 10_000

RRBLUP = """
y <- readBin("y", "double", 1e6); K <- matrix(readBin("K", "double", length(y)^2), length(y))
fold <- readBin("fold", "integer", length(y))
fit <- function(k) {
  train <- fold != k & !is.na(y)
  rrBLUP::mixed.solve(y[train], K = K[train, train])$Vu
}
invisible(rrBLUP::mixed.solve(rnorm(50), K = K[1:50, 1:50]))
cat(system.time(parallel::mclapply(1:10, fit, mc.cores = CORES))[["elapsed"]])
"""


def ours(store, phenotypes):
    return gp.cross_validate(store, phenotypes, "gblup", cores=CORES)


def scipy_loop(kernel, y, test_folds):
    """Folds run side by side, which is faster than giving each decomposition all the cores."""
    tests = [labels == fold for labels in test_folds for fold in np.unique(labels)]
    with ProcessPoolExecutor(CORES) as pool:
        shares = pool.map(partial(_predict_all, kernel, y), np.array_split(tests, CORES))
        predictions = np.array([fold for share in shares for fold in share])
    return predictions.reshape(len(test_folds), -1, len(y)).sum(axis=1)


def _predict_all(kernel, y, tests):
    with threadpool_limits(1):
        return [_predict(kernel, y, test) for test in tests]


def _predict(kernel, y, test):
    train = ~test & ~np.isnan(y)
    values, vectors = linalg.eigh(kernel[np.ix_(train, train)], driver="evd", check_finite=False)
    rotated, intercept = y[train] @ vectors, vectors.sum(axis=0)

    def solve(log_ratio):
        precision = 1 / (values + np.exp(log_ratio))
        information = precision @ intercept**2
        mean = precision @ (intercept * rotated) / information
        residual = rotated - mean * intercept
        squares = precision @ residual**2
        deviance = (
            np.log(information) - np.log(precision).sum() + (len(values) - 1) * np.log(squares)
        )
        return deviance, mean, precision * residual

    best = optimize.minimize_scalar(lambda x: solve(x)[0], bounds=(-10, 10)).x
    _, mean, weights = solve(best)
    predictions = np.zeros(len(y))
    predictions[test] = mean + kernel[np.ix_(test, train)] @ (vectors @ weights)
    return predictions


def run(folder):
    panel = SimulatedPanel(LINES, MARKERS, families=20)
    kernel = gp.grm(gp.import_genotypes(panel.source(), folder / "panel.zarr")).values
    header("Phenotypes missing", "gpdask", "SciPy loop", "Ratio", "rrBLUP", "Ratio")
    for missing in (0, 0.1):
        phenotypes = panel.trait(0.5)[["phenotype"]]
        phenotypes[np.random.default_rng(0).random(LINES) < missing] = np.nan
        y = phenotypes["phenotype"].to_numpy()
        we = measure(ours, folder / "panel.zarr", phenotypes)
        folds = we.result["test_fold"].values
        small = kernel[:200, :200], y[:200], folds[:1, :200]
        they = measure(scipy_loop, kernel, y, folds, warm_up=small, repeats=1)
        np.testing.assert_allclose(
            we.result["prediction"].values[0, ..., 0], they.result, atol=1e-4
        )

        for name, array in (("y", y), ("K", kernel), ("fold", folds[0].astype(np.int32))):
            array.tofile(folder / name)
        rrblup = len(folds) * float(run_r(RRBLUP.replace("CORES", str(CORES)), folder))
        row(
            f"{missing:.0%}",
            f"{we.seconds:.1f} s",
            f"{they.seconds:.1f} s",
            f"{they.seconds / we.seconds:.1f}x",
            f"{rrblup:.0f} s",
            f"{rrblup / we.seconds:.1f}x",
        )
