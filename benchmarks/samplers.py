"""Gibbs samplers on one core, against BGLR and JanusX.

The cost of an iteration is the difference between a long and a short run, so set-up drops out. The
Monte Carlo variance of held-out predictions, between seeds, shows how well each iteration mixes.
"""

import time

import numpy as np

import gpdask as gp
from benchmarks.harness import header, measure, row, run_r, wheat
from gpdask.data.simulation import SimulatedPanel

MODELS = {
    "bayesa": ("BayesA", "bayesa"),
    "bayesb": ("BayesB", "bayesb"),
    "bayesc": ("BayesC", "bayescpi"),
}
SHORT, SEEDS = 4, 4

BGLR = """
y <- readBin("y", "double", 1e6); X <- readBin("X", "double", file.size("X") / 8)
dim(X) <- c(length(y), length(X) / length(y))
fit <- function(iterations, burn) BGLR::BGLR(y, ETA = list(list(X = X, model = "MODEL")),
  nIter = iterations, burnIn = burn, thin = 1, verbose = FALSE)$yHat[is.na(y)]
seconds <- function(iterations) system.time(fit(iterations, 1))[["elapsed"]]
"""


def per_iteration(fit, long):
    def seconds(iterations):
        start = time.perf_counter()
        fit(iterations, burn_in=1, seed=0)
        return time.perf_counter() - start

    seconds(SHORT)
    return (seconds(SHORT + long) - seconds(SHORT)) / long


def our_fit(folder, table, name):
    def fit(iterations, burn_in, seed):
        model = f"{name}(iterations={iterations}, burn_in={burn_in}, chains=1)"
        results = gp.cross_validate(
            folder / "store", table, model, folds=gp.Forward("year"), seed=seed, cores=1
        )
        return results["prediction"].values[0, 0, table["year"] == 2, 0]

    return fit


def janusx_fit(folder, table, name):
    from janusx import janusx

    y = np.fromfile(folder / "y")
    markers, trained = np.fromfile(folder / "X").reshape(-1, len(y)), ~np.isnan(y)
    training, new = np.ascontiguousarray(markers[:, trained]), markers[:, ~trained]

    def fit(iterations, burn_in, seed):
        sampler = getattr(janusx, MODELS[name][1])
        return sampler(y[trained], training, n_iter=iterations, burnin=burn_in, seed=seed)[0] @ new

    return fit


def assess(make_fit, arguments, long, mixing_run):
    fit = make_fit(*arguments)
    runs = [fit(mixing_run, mixing_run // 3, seed) for seed in range(SEEDS if mixing_run else 0)]
    return per_iteration(fit, long), noise(runs)


def assess_bglr(folder, name, long, mixing_run):
    script = BGLR.replace("MODEL", MODELS[name][0])
    script += f"invisible(seconds({SHORT}))\n"
    script += f"cat((seconds({SHORT + long}) - seconds({SHORT})) / {long}, '')\n"
    script += f"for (seed in seq_len({SEEDS if mixing_run else 0})) "
    script += f"{{ set.seed(seed); cat(fit({mixing_run}, {mixing_run // 3}), '') }}"
    seconds, *predictions = map(float, run_r(script, folder).split())
    return seconds, noise(np.reshape(predictions, (SEEDS, -1)) if predictions else [])


def noise(runs):
    return (
        np.var(runs - np.mean(runs, axis=1, keepdims=True), axis=0, ddof=1).mean()
        if len(runs)
        else np.nan
    )


def data_sets():
    """Each with the iterations of a peer's timed run, and of the runs that assess mixing."""
    yield "wheat", *wheat(), 1000, 1500
    for markers, missing, long, mixing_run in (
        (10_000, 0, 100, 300),
        (10_000, 0.02, 100, 0),
        (100_000, 0, 20, 0),
    ):
        panel = SimulatedPanel(2000, markers, 20, inbred=False, missing=missing)
        name = f"2,000 x {markers:,}" + (f", {missing:.0%} missing" if missing else "")
        yield name, panel.source(), panel.trait(0.5)[["phenotype"]], long, mixing_run


def run(folder):
    header("Data", "Model", "gpdask", "BGLR", "JanusX", "Ratio", "Ratio at equal error")
    for number, (label, source, table, long, mixing_run) in enumerate(data_sets()):
        (here := folder / str(number)).mkdir()
        dosages = (
            gp.import_genotypes(source, here / "store").filter(min_maf=1e-9).to_frame().to_numpy().T
        )
        np.nan_to_num(dosages - np.nanmean(dosages, axis=1, keepdims=True)).astype(float).tofile(
            here / "X"
        )
        table = table.assign(year=1 + (np.arange(len(table)) % 20 == 0))
        table.iloc[:, 0].where(table["year"] == 1).to_numpy().tofile(here / "y")
        for name in MODELS:
            options = {"cores": 1, "repeats": 1, "warm_up": None}
            ours = measure(
                assess, our_fit, (here, table, name), 10 * long, mixing_run, **options
            ).result
            peers = (
                assess_bglr(here, name, long, mixing_run),
                measure(
                    assess, janusx_fit, (here, table, name), long, mixing_run, **options
                ).result,
            )
            at_equal_error = np.min([np.prod(peer) for peer in peers]) / np.prod(ours)
            row(
                label,
                name,
                *(f"{1e9 * seconds / len(dosages):,.0f} ns" for seconds, _ in (ours, *peers)),
                f"{min(seconds for seconds, _ in peers) / ours[0]:.1f}x",
                f"{at_equal_error:.0f}x" if mixing_run else "",
            )
