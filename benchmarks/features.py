"""Every feature through the command line and through Python, on a small and a large panel."""

import os
import shlex
import subprocess
import sys
import time
from contextlib import chdir

import numpy as np
import pandas as pd

import gpdask as gp
from benchmarks.harness import header, measure, row, unpinned
from benchmarks.readers import write_vcf

SIZES = {"small": (250, 10_000), "large": (2500, 100_000)}
INPUTS = "sim/genotypes.zarr sim/phenotypes.csv"
ONCE, QUICK = "--trait trait_1", {"traits": "trait_1"}


def inputs():
    return INPUTS.split()


def study(out, *models, data=None, **options):
    gp.write_report(gp.cross_validate(*data or inputs(), models, out=out, **options))


# Each has its command and its call. {out} and `out` are a path that does not exist yet.
FEATURES = {
    "Simulate": (
        "simulate --lines {lines} --markers {markers} --out {out}",
        lambda out: gp.simulate(*gp.open_genotypes(inputs()[0]).calls.shape[::-1], out=out),
    ),
    "Import a VCF": (
        "import panel.vcf.gz {out}",
        lambda out: gp.import_genotypes("panel.vcf.gz", out),
    ),
    "GRM to CSV": (
        "grm sim/genotypes.zarr --out {out}.csv",
        lambda out: gp.write_grm(gp.grm(inputs()[0]), f"{out}.csv"),
    ),
    "cv: gblup and gaussian, 3 traits, 5 x 10 folds": (
        f"cv {INPUTS} --model gblup --model gaussian --out {{out}}",
        lambda out: study(out, "gblup", "gaussian"),
    ),
    **{
        f"cv: {model}, 5 folds": (
            f"cv {INPUTS} {ONCE} --model {model} --folds 5 --replicates 1 --out {{out}}",
            lambda out, model=model: study(out, model, folds=5, replicates=1, **QUICK),
        )
        for model in ("multikernel", "prkhs_e", "rkhs")
    },
    "cv: gxe, 4 sites, 5 folds": (
        "cv sim/genotypes.zarr plots.csv --environment site --model gxe --folds 5 --replicates 1 "
        "--out {out}",
        lambda out: study(
            out, "gxe", data=(inputs()[0], "plots.csv"), environment="site", folds=5, replicates=1
        ),
    ),
    "Compare": (
        "compare study --margin 0.02",
        lambda _: gp.summarize(gp.compare("study", margin=0.02)),
    ),
    "Report": (
        "report study --margin 0.02 --out {out}",
        lambda out: gp.write_report("study", out, margin=0.02),
    ),
    "Fit gblup, 3 traits": (f"fit {INPUTS} --out {{out}}", lambda out: gp.fit(*inputs()).save(out)),
    "Fit bayesb": (
        f"fit {INPUTS} {ONCE} --model bayesb --out {{out}}",
        lambda out: gp.fit(*inputs(), "bayesb", **QUICK).save(out),
    ),
    "Predict as many lines": (
        "predict model sim/genotypes.zarr --out {out}.csv",
        lambda _: gp.load_model("model").predict(inputs()[0]),
    ),
    "Marker effects, 3 traits": (
        f"effects {INPUTS} --out {{out}}.csv",
        lambda _: gp.marker_effects(*inputs()),
    ),
    "Scan, 3 traits": (f"scan {INPUTS} --out {{out}}.csv", lambda _: gp.marker_scan(*inputs())),
    "Epistasis, 19 draws": (
        f"epistasis {INPUTS} {ONCE} --draws 19",
        lambda _: gp.epistasis(*inputs(), draws=19, **QUICK),
    ),
}


def prepare(folder, lines, markers):
    """F2 plants with 3% of calls missing, which is not the easiest case for any fast path."""
    folder.mkdir()
    with chdir(folder):
        made = gp.simulate(
            lines, markers, families=lines // 50, inbred=False, missing=0.03, traits=3, out="sim"
        )
        calls = made.genotypes.select(markers=slice(10_000)).to_frame().fillna(-1)
        write_vcf(folder / "panel.vcf.gz", calls.to_numpy(np.int8).T, markers)
        trait, random = made.phenotypes["trait_1"], np.random.default_rng(0)
        plots = [pd.DataFrame({"y": trait + random.normal(size=lines), "site": s}) for s in "ABCD"]
        pd.concat(plots).sample(frac=0.75, random_state=0).to_csv("plots.csv")
        gp.cross_validate(*inputs(), ["gblup", "gaussian"], out="study")
        gp.fit(*inputs()).save("model")


def by_command(name, folder, **environment):
    lines, markers = SIZES[folder.name]
    words = shlex.split(FEATURES[name][0].format(out=time.time_ns(), lines=lines, markers=markers))
    command, start = [sys.executable, "-m", "gpdask", *words], time.perf_counter()
    subprocess.check_output(command, cwd=folder, env=unpinned() | environment)
    return time.perf_counter() - start


def by_call(name, folder):
    with chdir(folder):
        FEATURES[name][1](str(time.time_ns()))


def run(folder):
    small, large = (folder / size for size in SIZES)
    for place in (small, large):
        prepare(place, *SIZES[place.name])
    header("Feature", "Small: first command", "second", "Python", "Large: command", "Python")
    for name in FEATURES:
        if os.environ.get("GPDASK_FEATURE", "") not in name:
            continue
        cache = {"NUMBA_CACHE_DIR": str(folder / f"cache-{time.time_ns()}")}
        seconds = [by_command(name, small, **cache) for _ in range(2)]
        calls = (
            measure(by_call, name, place, warm_up=(name, small), repeats=1, environment=cache)
            for place in (small, large)
        )
        first, second = (timing.seconds for timing in calls)
        seconds += [first, by_command(name, large, **cache), second]
        row(name, *(f"{time:.1f} s" for time in seconds))
