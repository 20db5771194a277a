"""The four wheat experiments of Schrauf et al. (2021), on yield in the first environment.

    python examples/schrauf_wheat.py DATA [--out DIR] [--quick]

DATA holds markers.csv.gz and yield.csv: the 599 CIMMYT lines of Crossa et al. (2010), exported from
wheat.X and wheat.Y of the R package BGLR, with the lines' IDs in the first column.
"""

import argparse
from pathlib import Path

import pandas as pd

import gpdask as gp

MARGIN = 0.02
ADDITIVE = ["gblup", "brr", "bayesa", "bayesb", "bayesc", "bayes_lasso"]
EPISTATIC = ["egblup", "egblup(additive=False)", "categorical"]
GAUSSIAN = ["gaussian", "multikernel"]
SETTINGS = [
    ("bayesa", "r2", [0.1, 0.3, 0.5, 0.7, 0.9]),
    ("bayesa", "df", [3, 5, 20]),
    ("bayesb", "inclusion", [0.1, 0.5, 0.9]),
    ("bayesc", "inclusion", [0.1, 0.5, 0.9]),
    ("gaussian", "theta", [0.05, 0.2, 1, 5, 20]),
]


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, help="write a report of the general comparison here")
    parser.add_argument("--quick", action="store_true", help="with few markers and short chains")
    options = parser.parse_args(arguments)
    genotypes = gp.import_genotypes(options.data / "markers.csv.gz")
    lines = slice(120 if options.quick else None)
    wheat = genotypes.select(lines=lines).thin(200 if options.quick else 10**6)
    data, trait = (wheat, options.data / "yield.csv"), {"traits": "yield_E1"}
    splits = {"folds": 3, "replicates": 1} if options.quick else {"folds": 10, "replicates": 2}

    def spelled(model):
        return f"{model}(iterations=60)" if options.quick and model.startswith("b") else model

    tables = {"folds": gp.fold_study(*data, "gblup", folds=[3, 5, 10], **trait).table}

    curves = []
    for model, option, values in SETTINGS:
        study = gp.sensitivity_study(*data, spelled(model), {option: values}, **trait, **splits)
        curves.append(study.table[["model", "accuracy", "difference", "lower", "upper"]])
    tables["sensitivity"] = pd.concat(curves)

    models = {model: spelled(model) for model in [*ADDITIVE, *EPISTATIC, *GAUSSIAN]}
    results = gp.cross_validate(*data, models, **trait, **splits)
    ranks = gp.compare(results, MARGIN).models.set_index("model")
    published_way = gp.compare(results.sel(replicate=[1]), MARGIN, method="tukey", alpha=0.01)
    tables["models"] = (
        ranks[["mean", "difference_letters", "equivalence_letters"]]
        .assign(tukey_letters=published_way.models.set_index("model")["difference_letters"])
        .join(gp.cluster_models(results).groups(3))
        .reset_index()
    )

    for name, table in tables.items():
        print(f"\n# {name}\n{table.round(4).to_string(index=False)}")
    print(f"\n{gp.compare(results, MARGIN, reference='gblup')}")
    if options.out:
        print("\nThe report is", gp.write_report(results, options.out, margin=MARGIN))
    return tables


if __name__ == "__main__":
    main()
