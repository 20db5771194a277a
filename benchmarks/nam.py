"""The maize NAM panel: G-BLUP on all records, against rrBLUP on line means, given its kernel."""

import gpdask as gp
from benchmarks.gblup import RRBLUP
from benchmarks.harness import CORES, DATA, header, measure, row, run_r

GENOTYPES, PHENOTYPES = DATA / "maize_nam/geno.csv.gz", DATA / "maize_nam/pheno.csv.gz"
TRAIT = "DaystoSilk"


def ours(genotypes):
    options = {"traits": TRAIT, "environment": "Environment", "replicates": 1, "cores": CORES}
    return gp.cross_validate(genotypes, PHENOTYPES, **options)


def run(folder):
    genotypes = gp.import_genotypes(GENOTYPES, folder / "store")
    timing = measure(ours, GENOTYPES, warm_up=(genotypes.select(lines=slice(300)),), repeats=1)
    records = timing.result[["net_observed", "test_fold"]].squeeze().to_dataframe()
    lines = records.groupby("line")[["net_observed", "test_fold"]].mean()
    gp.grm(genotypes).sel(line=lines.index.values, other_line=lines.index.values).values.tofile(
        folder / "K"
    )
    lines["net_observed"].to_numpy().tofile(folder / "y")
    lines["test_fold"].to_numpy("int32").tofile(folder / "fold")
    # One fold on each core is timed, and the rest take as long.
    script = RRBLUP.replace("1:10", "1:CORES").replace("CORES", str(CORES))
    peer = float(run_r(script, folder)) * 10 / CORES
    header("Records", "Lines", "gpdask, from the files", "Peak memory", "rrBLUP", "Ratio")
    row(
        f"{records['net_observed'].count():,}",
        f"{lines['net_observed'].count():,}",
        f"{timing.seconds:.1f} s",
        f"{timing.peak_gigabytes:.1f} GB",
        f"{peer:.0f} s",
        f"{peer / timing.seconds:.1f}x",
    )
