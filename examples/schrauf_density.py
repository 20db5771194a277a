"""A Gaussian kernel against G-BLUP in expected gain, with few and with many markers.

    python examples/schrauf_density.py DATA [--quick]

This is the question of Schrauf et al. (2021), on other panels of rice and maize. DATA holds:

rice44k    UNL.bed, .bim and .fam, and RiceDiversity_44K_Phenotypes_34traits_PLINK.txt: the rice
           diversity panel (Zhao et al. 2011), from malachycampbell/VTGWAS2019 and
           Aria-Dolatabadian/GWAS-Analysis-Demonstration-In-R on GitHub
maize282   tassel/mdp_genotype.hmp.txt.gz and mdp_traits.txt: the maize association panel
           (Flint-Garcia et al. 2005), from maize-genetics/rTASSEL
maize_nam  geno.csv.gz and pheno.csv.gz: the NAM families (Buckler et al. 2009), from
           ricebrian/MaizeNAM
"""

import argparse
from pathlib import Path

import pandas as pd

import gpdask as gp

MARGIN = 0.05  # Phenotypic standard deviations of gain, when the best tenth is selected.
FEW_MARKERS = 200
NAM_TRAITS = ["GerminationCount", "NumberofLeaves", "DaysToTassel", "PlantHeight"]


def nam(folder, step):
    """Every `step`-th line, with its mean deviation from the means of the environments."""
    plots = pd.read_csv(folder / "pheno.csv.gz", usecols=["Genotype", "Environment", *NAM_TRAITS])
    deviations = plots[NAM_TRAITS] - plots.groupby("Environment")[NAM_TRAITS].transform("mean")
    genotypes = gp.import_genotypes(folder / "geno.csv.gz").select(lines=slice(None, None, step))
    return genotypes, deviations.groupby(plots["Genotype"]).mean()


def main(arguments=None):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("data", type=Path)
    parser.add_argument("--quick", action="store_true", help="with a part of the data")
    options = parser.parse_args(arguments)
    rice, maize = options.data / "rice44k", options.data / "maize282/tassel"
    rice_traits = pd.read_csv(
        rice / "RiceDiversity_44K_Phenotypes_34traits_PLINK.txt", sep="\t", index_col="NSFTVID"
    ).drop(columns="HybID")
    data_sets = {
        "rice": (rice / "UNL.bed", rice_traits.iloc[:, : 2 if options.quick else 34]),
        "maize 282": (maize / "mdp_genotype.hmp.txt.gz", maize / "mdp_traits.txt"),
        "maize NAM": nam(options.data / "maize_nam", 25 if options.quick else 4),
    }
    splits = {"folds": 3, "replicates": 1} if options.quick else {}
    study = gp.density_study(data_sets, markers=[FEW_MARKERS, None], margin=MARGIN, **splits)
    gains = study.table.groupby(["data_set", "markers"])["difference"].mean().rename("mean_gain")
    shares = study.shares.drop(columns="model").merge(gains.reset_index())
    print(shares.round(3).to_string(index=False), *study.notes, sep="\n")
    return shares


if __name__ == "__main__":
    main()
