"""Reruns the simulation of Sun, Ma and Mumm (2012), and prints the tables of docs/sun-2012.md.

Each population is one Dask task, which keeps its scores under --out. A later run computes only the
replicates and methods that are missing.
"""

import argparse
from contextlib import nullcontext
from itertools import product
from pathlib import Path

import dask
import numpy as np
import pandas as pd

import gpdask as gp

INTERACTING = (0, 0.1, 0.5)
HERITABILITIES = (0.1, 0.2, 0.4, 0.8)
SCORES = ["C0 TBV", "C0 phenotype", "C1 TBV", "C1 phenotype"]
SCENARIO = ["P", "h2"]
QTL = 100
SUNS_METHODS = ["RR-BLUP", "BayesA", "BayesB", "RKHS-M", "pRKHS-NE", "pRKHS-E"]
MARKER_COUNTS = ["NE-500", "pRKHS-NE", "NE-all"]


def methods(iterations):
    chain = f"iterations={iterations}, burn_in={iterations // 5}, chains=1"
    return {
        "RR-BLUP": f"brr(preset='sun', {chain})",
        "BayesA": f"bayesa(preset='sun', {chain})",
        "BayesB": f"bayesb(preset='sun', {chain})",
        "RKHS-M": f"rkhs_m({chain})",
        "pRKHS-NE": "prkhs_ne(markers=1000, variance=0.7)",
        "pRKHS-E": "prkhs_e(markers=1000, variance=0.7, cosine=0.3)",
        "REML": "rrblup",
        "NE-500": "prkhs_ne(markers=500, variance=0.7)",
        "NE-all": "prkhs_ne(markers=all, variance=0.7)",
        "NE-correlation": "prkhs_ne(markers=1000, variance=0.7, ranking='correlation')",
    }


def population(interacting, heritability, seed):
    """144 doubled haploids of one cross, and 144 descendants of the best eight."""
    return gp.simulate(
        lines=144,
        markers=1798,
        centimorgans=1788,
        families=1,
        founders=2,
        qtl=QTL,
        heritability=heritability,
        interacting=interacting,
        epistatic_share=2 * interacting / (1 + 2 * interacting),
        cycles=1,
        seed=seed,
    )


def correlation(predicted, target):
    """A fit that cannot tell the lines apart scores zero."""
    return np.corrcoef(predicted, target)[0, 1] if np.ptp(predicted) > 1e-9 else 0.0


def scores(results, targets):
    """For each method and target, the mean of the correlations within folds."""
    if failures := int((results["status"] == "failed").sum()):
        raise RuntimeError(f"{failures} fits failed.\n{gp.summarize(results)}")
    results = results.isel(replicate=0, trait=0)
    folds = [results["test_fold"].values == fold for fold in results["fold"].values]
    targets = targets.loc[results["line"].values].to_numpy().T
    return [
        [np.mean([correlation(predicted[f], target[f]) for f in folds]) for target in targets]
        for predicted in results["prediction"].transpose("model", "record").values
    ]


def run_population(interacting, heritability, replicate, models, folds):
    seed = 1000 * replicate + round(100 * interacting + 10 * heritability)
    simulation = population(interacting, heritability, seed)
    # Sun's priors are in the units of a trait whose k-th QTL has the effect aᵏ.
    unit = abs(simulation.qtl.effect[0]) / ((QTL - 1) / (QTL + 1))
    table = simulation.phenotypes.assign(trait_1=simulation.phenotypes.trait_1 / unit)
    targets = simulation.truth.set_index("line")[["breeding_value"]].join(table.trait_1)

    def validate(table, folds):
        options = {"folds": folds, "replicates": 1, "seed": seed, "cores": 1, "progress": False}
        return scores(gp.cross_validate(simulation.genotypes, table, models, **options), targets)

    both = [validate(table[table.cycle == 0], folds), validate(table, gp.Forward("cycle"))]
    identity = {"P": interacting, "h2": heritability, "replicate": replicate, "method": [*models]}
    return pd.DataFrame(identity).join(pd.DataFrame(np.hstack(both), columns=SCORES))


def stored_or_run(folder, interacting, heritability, replicate, models, folds):
    path = folder / f"P{interacting}-h{heritability}-{replicate}.csv"
    stored = [pd.read_csv(path)] if path.exists() else []
    done = {name for table in stored for name in table.method}
    if missing := {name: model for name, model in models.items() if name not in done}:
        new = run_population(interacting, heritability, replicate, missing, folds)
        pd.concat([*stored, new]).to_csv(draft := path.with_suffix(".draft"), index=False)
        draft.replace(path)
    return pd.read_csv(path).set_index("method", drop=False).loc[list(models)]


def markdown(table):
    rows = [table.columns, ["-"] * table.shape[1], *table.to_numpy(object)]
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in rows)


def thousandths(ours, published):
    """Correlations x 1000, with the published ones in brackets."""
    cells = ours.map(lambda value: f"{1000 * value:.0f}")
    if published is None:
        return cells
    brackets = published.map(lambda value: f" ({1000 * value:.0f})")
    return cells + brackets.reindex(cells.index, fill_value="")


def with_best_marker_count(found):
    """Adds each population's best marker count, chosen by the very folds that score it."""
    if not set(MARKER_COUNTS) <= set(found.method):
        return found
    tried = found[found.method.isin(MARKER_COUNTS)]
    best = tried.groupby([*SCENARIO, "replicate"])["C0 phenotype"].idxmax()
    return pd.concat([found, found.loc[best].assign(method="NE-best")])


def print_tables(found, published):
    order, by_cell = found.method.unique(), found.groupby([*SCENARIO, "method"])[SCORES]
    means, errors = by_cell.mean(), by_cell.sem().stack()
    overall = None if published is None else published.groupby("method").mean()
    table = thousandths(means.groupby("method").mean(), overall).loc[order]
    print(f"### Mean of the scenarios\n\n{markdown(table.reset_index())}")

    if "REML" in order:
        paired = found.set_index([*SCENARIO, "replicate", "method"])["C0 phenotype"].unstack()
        gains = (1000 * paired.sub(paired["REML"], axis=0)).groupby("P")
        text = gains.mean().map("{:+.0f}".format) + gains.sem().map(" ± {:.0f}".format)
        table = text[order].drop(columns="REML").rename(index="P = {:g}".format).T
        print(f"### Gain over REML in C0 phenotype\n\n{markdown(table.reset_index())}")

    cells, shown = thousandths(means, published), [m for m in order if m in SUNS_METHODS]
    for score in SCORES:
        print(f"### {score}\n\n{markdown(cells[score].unstack()[shown or order].reset_index())}")
    print(f"Standard errors of a cell: median {errors.median():.3f}, at most {errors.max():.3f}.")


def read_published(path):
    table = pd.read_csv(path).pivot(index=[*SCENARIO, "method"], columns="cycle")
    columns = [(kind, cycle) for cycle in ("C0", "C1") for kind in ("r_tbv", "r_phenotype")]
    return table[columns].set_axis(SCORES, axis=1)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, required=True, help="a folder that all workers reach")
    parser.add_argument("--quick", action="store_true", help="2 scenarios, 2 replicates, 3 folds")
    parser.add_argument("--method", action="append", choices=methods(0), help="default: all")
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--iterations", type=int, default=1000, help="of each sampler")
    parser.add_argument("--published", type=Path, help="Tables 1 to 3 of the paper, as CSV")
    parser.add_argument("--scheduler", help="a Dask cluster; by default, this machine")
    options = parser.parse_args(arguments)

    scenarios, folds = list(product(INTERACTING, HERITABILITIES)), 10
    if options.quick:
        scenarios, folds = [(0, 0.8), (0.5, 0.4)], 3
        options.replicates, options.iterations = 2, 200
    folder = options.out.resolve() / f"{folds}-folds-{options.iterations}-iterations"
    folder.mkdir(parents=True, exist_ok=True)
    every = methods(options.iterations)
    models = {name: every[name] for name in options.method or every}
    tasks = [
        dask.delayed(stored_or_run)(folder, *scenario, replicate, models, folds)
        for scenario, replicate in product(scenarios, range(1, options.replicates + 1))
    ]
    with connect(options.scheduler):
        found = with_best_marker_count(pd.concat(dask.compute(*tasks), ignore_index=True))
    print_tables(found, options.published and read_published(options.published))
    return found


def connect(scheduler):
    if scheduler is None:
        return nullcontext()
    from distributed import Client

    return Client(scheduler)


if __name__ == "__main__":
    main()
