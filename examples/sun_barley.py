"""Reruns Table 6 of Sun, Ma and Mumm (2012): barley lines of 2007 predict those of 2008 and 2009.

The trials are the paper's. The markers are the Barley CAP's, which are not quite those it used.
Both are from the Triticeae Toolbox (Blake et al. 2016), by way of neyhartj/pbr on GitHub.
"""

import argparse
from pathlib import Path

import pandas as pd

import gpdask as gp

YEARS = [2007, 2008, 2009]
PUBLISHED = {
    "grain_yield": {
        "RR-BLUP": (0.449, 0.104, 0.052),
        "BayesA": (0.448, 0.073, 0.085),
        "BayesB": (0.510, 0.108, 0.047),
        "RKHS-M": (0.260, -0.009, 0.130),
        "pRKHS-E": (0.438, 0.295, -0.081),
        "pRKHS-NE": (0.538, 0.188, 0.148),
    },
    "plant_height": {
        "RR-BLUP": (0.447, -0.015, 0.076),
        "BayesA": (0.446, -0.006, 0.111),
        "BayesB": (0.460, -0.049, 0.107),
        "RKHS-M": (0.514, -0.083, 0.191),
        "pRKHS-E": (0.465, 0.084, 0.203),
        "pRKHS-NE": (0.520, 0.062, 0.222),
    },
}
# The paper's (markers, variance) for pRKHS-E and pRKHS-NE.
SETTINGS = {"grain_yield": [(1500, 0.7), (800, 0.75)], "plant_height": [(1000, 0.75)] * 2}


def models(epistatic, additive, iterations):
    chain = f"iterations={iterations}, burn_in={iterations // 5}, chains=1"
    return {
        "RR-BLUP": f"brr(preset='sun', {chain})",
        "BayesA": f"bayesa(preset='sun', {chain})",
        "BayesB": f"bayesb(preset='sun', {chain})",
        "RKHS-M": f"rkhs_m({chain})",
        "pRKHS-E": gp.models.prkhs_e(*epistatic, cosine=0.3),
        "pRKHS-NE": gp.models.prkhs_ne(*additive),
        "RR-BLUP by REML": "rrblup",
        "pRKHS-E, tuned": "prkhs_e",
        "pRKHS-NE, tuned": "prkhs_ne",
    }


def read(folder):
    records = pd.read_csv(folder / "expt41_langdon.csv")
    records["year"] = records.pop("trial").str.split("_").str[1].astype(int)
    calls = pd.read_csv(folder / "geno_hmp.txt.gz", sep="\t", index_col="marker")
    markers = calls.loc[:, calls.columns.isin(records["line"])].T + 1
    return gp.import_genotypes(markers), records


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="with expt41_langdon.csv and geno_hmp.txt.gz")
    parser.add_argument("--folds", type=int, default=10, help="within 2007")
    parser.add_argument("--replicates", type=int, default=5, help="of those folds")
    parser.add_argument("--iterations", type=int, default=5000, help="of each sampler")
    options = parser.parse_args(arguments)

    (genotypes, records), tables = read(options.data), {}
    for trait, settings in SETTINGS.items():
        chosen, columns = models(*settings, options.iterations), {}
        published = pd.DataFrame(PUBLISHED[trait], YEARS).T
        for year in YEARS:
            within = {"folds": options.folds, "replicates": options.replicates}
            results = gp.cross_validate(
                genotypes,
                records[records["year"].isin([YEARS[0], year])],
                chosen,
                traits=trait,
                min_maf=0.05,
                **(within if year == YEARS[0] else {"folds": gp.Forward("year")}),
            )
            accuracy = results["accuracy"].mean(["replicate", "fold", "trait"], skipna=False)
            columns[year, "gpdask"] = accuracy.to_series()
            columns[year, "published"] = published[year]
        tables[trait] = pd.concat(columns, axis=1)
    table = pd.concat(tables)
    print(table.to_string(float_format="%.3f", na_rep="-"))
    return table


if __name__ == "__main__":
    main()
