"""Real trials: a NAM panel, two multi-environment trials, and hybrids.

    python examples/trials.py DATA [nam] [drops] [potato] [hybrids] [--quick]

DATA holds these public data sets, each in a folder of its own:

maize_nam              The maize NAM families (Buckler et al. 2009), from ricebrian/MaizeNAM
maize_drops            The DROPS panel (Millet et al. 2016), from the R package statgenGWAS
potato_met             Potato trials (Schmitz Carley et al. 2019), from the R package StageWise
maize_hybrids_technow  Dent x flint hybrids (Technow et al. 2014), from the R package sommer
"""

import argparse
from pathlib import Path

import gpdask as gp


def nam(data, quick):
    """Each family is predicted from the others."""
    genotypes = gp.import_genotypes(data / "maize_nam/geno.csv.gz")
    results = gp.cross_validate(
        genotypes.select(lines=slice(None, None, 25 if quick else 1)),
        data / "maize_nam/pheno.csv.gz",
        traits="DaystoSilk",
        environment="Environment",
        folds="Family",
    )
    print(gp.summarize(results))
    print(results["accuracy"].squeeze().to_series().round(2).to_string())


def drops(data, quick):
    """Do effects that are specific to environments help, for new lines and for known ones?"""
    genotypes = gp.import_genotypes(data / "maize_drops/genotyping.zip")
    for scheme in (gp.CV1(5), gp.CV2(5)):
        results = gp.cross_validate(
            genotypes.select(lines=slice(40 if quick else None)),
            data / "maize_drops/grainYield_components_BLUEs.zip",
            ["gblup", "gxe"],
            line="Variety_ID",
            traits="grain.yield",
            environment="Experiment",
            folds=scheme,
            replicates=1 if quick else 3,
        )
        print(f"\n{scheme}\n{gp.summarize(results, margin=0.02)}")


def potato(data, quick):
    """Tetraploid clones, with unbalanced plots. The best are then ranked."""
    genotypes = gp.import_genotypes(data / "potato_met/geno2.csv.gz")
    plots, roles = data / "potato_met/pheno2.csv", {"environment": "env"}
    models = ["gblup", "gblup + dominance", *([] if quick else ["gxe", "bayesb"])]
    results = gp.cross_validate(
        genotypes, plots, models, folds=5, replicates=1 if quick else 3, **roles
    )
    print(gp.summarize(results, margin=0.02))
    print(gp.fit(genotypes, plots, "gblup + dominance", **roles).predict(genotypes).head())


def hybrids(data, quick):
    """Only the parents are genotyped. All their crosses are then ranked, tested or not."""
    folder, markers = data / "maize_hybrids_technow", 500 if quick else 10**6
    dent, flint = (
        gp.import_genotypes(folder / f"{p}_geno.csv.gz").thin(markers) for p in ("dent", "flint")
    )
    table, roles = folder / "pheno.csv", {"parents": ["dent", "flint"], "other_pool": flint}
    models = ["gblup", "gblup + dominance", "combining"]
    splits = {"folds": 2, "replicates": 1} if quick else {"folds": 5, "replicates": 3}
    print(
        gp.summarize(
            gp.cross_validate(dent, table, models, traits="GY", **splits, **roles), margin=0.02
        )
    )
    print(
        gp.fit(dent, table, "combining", traits="GY", **roles)
        .predict(dent, other_pool=flint)
        .head()
    )


EXAMPLES = {example.__name__: example for example in (nam, drops, potato, hybrids)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("names", nargs="*", default=list(EXAMPLES))
    parser.add_argument("--quick", action="store_true", help="with a part of the data")
    arguments = parser.parse_args()
    for name in arguments.names:
        print(f"\n# {name}: {EXAMPLES[name].__doc__}\n")
        EXAMPLES[name](arguments.data, arguments.quick)
