"""Reruns Table 5 of Sun, Ma and Mumm (2012) on the maize lines of Crossa et al. (2010).

The tables are made from their RData files, as in rileymcdowell/genomic-neuralnet on GitHub.
"""

import argparse
from pathlib import Path

import pandas as pd

import gpdask as gp

METHODS = ["RR-BLUP", "BayesA", "BayesB", "RKHS-M", "pRKHS-E", "pRKHS-NE"]
# The paper's accuracies, and its (markers, variance) for pRKHS-E and pRKHS-NE.
FLOWERING = [0.495, 0.388, 0.495, 0.554, 0.520, 0.526], (700, 0.7), (600, 0.65)
YIELD = [0.423, 0.392, 0.421, 0.447, 0.422, 0.425], (1000, 0.75), (900, 0.65)
# It does not say whether its flowering trait is the one under drought (SS) or well watered (WW).
TRAITS = {
    "SS_asi": ("flowering", *FLOWERING),
    "WW_asi": ("flowering", *FLOWERING),
    "SS_gy": ("yield", *YIELD),
}
READINGS = ["search='full'", "ranking='correlation'", "min_maf=0"]


def models(epistatic, additive, iterations, readings):
    chain = f"iterations={iterations}, burn_in={iterations // 5}, chains=1"
    prkhs = {
        "pRKHS-E": "prkhs_e({}, {}, 0.3".format(*epistatic),
        "pRKHS-NE": "prkhs_ne({}, {}".format(*additive),
    }
    chosen = {
        "RR-BLUP": f"brr(preset='sun', {chain})",
        "BayesA": f"bayesa(preset='sun', {chain})",
        "BayesB": f"bayesb(preset='sun', {chain})",
        "RKHS-M": f"rkhs_m({chain})",
        **{name: f"{start})" for name, start in prkhs.items()},
        "RR-BLUP by REML": "rrblup",
    }
    if readings:
        for name, start in prkhs.items():
            chosen[f"{name}, tuned"] = start.partition("(")[0]
            chosen |= {f"{name}, {reading}": f"{start}, {reading})" for reading in READINGS}
    return chosen


def accuracies(files, chosen, trait, replicates):
    results = gp.cross_validate(*files, chosen, traits=trait, folds=5, replicates=replicates)
    return results["accuracy"].mean(["replicate", "fold", "trait"], skipna=False).to_series()


def optimistic(files, epistatic, additive, trait, replicates):
    """Two ways to let the held-out lines help. They show how much that adds, and are not valid."""
    grid = [gp.models.prkhs_ne(m, v / 100) for m in range(500, 1201, 100) for v in range(55, 86, 5)]
    found = {"pRKHS-NE, best of the grid": accuracies(files, grid, trait, replicates).max()}
    genotypes = gp.import_genotypes(files[0])
    slopes = gp.marker_scan(genotypes, files[1], traits=trait, min_maf=0.05)["slope"].squeeze()
    for name, (count, variance), cosine in [("E", epistatic, ", 0.3"), ("NE", additive, "")]:
        best = genotypes.select(markers=abs(slopes).to_series().nlargest(count).index)
        model = f"prkhs_{name.lower()}(all, {variance}{cosine})"
        leaked = accuracies((best, files[1]), model, trait, replicates)
        found[f"pRKHS-{name}, ranked on all lines"] = leaked.item()
    return pd.Series(found)


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with {flowering,yield}_{markers.csv.gz,pheno.csv}")
    parser.add_argument("--trait", action="append", choices=TRAITS, help="default: all")
    parser.add_argument("--replicates", type=int, default=5, help="of 5 folds")
    parser.add_argument("--iterations", type=int, default=5000, help="of each sampler")
    parser.add_argument("--readings", action="store_true", help="also try other forms of pRKHS")
    options = parser.parse_args(arguments)

    columns = {}
    for trait in options.trait or TRAITS:
        panel, published, *settings = TRAITS[trait]
        files = [options.data / f"{panel}_{name}" for name in ("markers.csv.gz", "pheno.csv")]
        chosen = models(*settings, options.iterations, options.readings)
        parts = [accuracies(files, chosen, trait, options.replicates)]
        if options.readings:
            parts.append(optimistic(files, *settings, trait, options.replicates))
        columns[trait, "gpdask"] = pd.concat(parts)
        columns[trait, "published"] = pd.Series(published, METHODS)
    table = pd.concat(columns, axis=1)
    print(table.to_string(float_format="%.3f", na_rep="-"))
    return table


if __name__ == "__main__":
    main()
