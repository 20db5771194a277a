"""Writing large simulated panels to Zarr."""

import shutil

import gpdask as gp
from benchmarks.harness import header, measure, row


def write(folder, lines, markers):
    shutil.rmtree(folder, ignore_errors=True)
    gp.simulate(lines, markers, families=lines // 100, missing=0.05, traits=4, out=folder)


def run(folder):
    header("Lines", "Markers", "Time", "Million calls a second", "Peak memory", "Store")
    for lines, markers in ((30_000, 50_000), (3000, 5_000_000)):
        out = folder / "panel"
        timing = measure(write, out, lines, markers, warm_up=(out, 100, 100), repeats=1)
        size = sum(path.stat().st_size for path in out.rglob("*"))
        row(
            f"{lines:,}",
            f"{markers:,}",
            f"{timing.seconds:.0f} s",
            f"{lines * markers / timing.seconds / 1e6:.0f}",
            f"{timing.peak_gigabytes:.1f} GB",
            f"{size / 1e9:.1f} GB",
        )
