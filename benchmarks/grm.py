"""The GRM from our store, against bed-reader and float32 syrk from a PLINK file."""

import shutil
from dataclasses import replace

import numpy as np
from bed_reader import create_bed, open_bed
from scipy.linalg.blas import sgemv, ssyrk

import gpdask as gp
from benchmarks.harness import AVX2_ALONE, CORES, header, measure, row
from gpdask.data.simulation import SimulatedPanel

LINES, MARKERS = 3000, 500_000
PEER_BLOCK = 2048
SAMPLE = np.s_[:200, :200]


def ours(folder):
    return gp.grm(folder / "panel.zarr", cores=CORES).values[SAMPLE].copy()


def peer(folder, markers=MARKERS, centre=True):
    """Without `centre` the answer is wrong, but the time is a floor for any such program."""
    gram, scale = np.zeros((LINES, LINES), np.float32, order="F"), 0.0
    with open_bed(folder / "panel.bed", LINES, MARKERS, num_threads=CORES) as bed:
        for first in range(0, markers, PEER_BLOCK):
            block = bed.read(np.s_[:, first : first + PEER_BLOCK], "float32")
            if centre:
                means = _centre(block)
                scale += float((means * (1 - means / 2)).sum())
            ssyrk(1.0, block, beta=1.0, c=gram, lower=True, overwrite_c=True)
    return gram[SAMPLE] / (scale or 1)


def _centre(block):
    # Sums go through SciPy's BLAS too, since NumPy's own threads would fight with it.
    ones = np.ones(len(block), np.float32)
    means = sgemv(1 / len(block), block, ones, trans=True)
    if not np.isnan(means).any():
        block -= means
        return means
    present = block >= 0
    np.fmax(block, 0, out=block)
    counts = present.view(np.int8).sum(axis=0, dtype=np.int16)
    means = sgemv(1.0, block, ones, trans=True) / counts
    block -= means
    block *= present
    return means


def write_both(panel, folder):
    source = panel.source()
    with create_bed(folder / "panel.bed", panel.lines, panel.markers) as bed:

        def blocks():
            for block in source.blocks:
                for calls in np.where(block.calls < 0, np.int8(-127), block.calls):
                    bed.write(calls)
                yield block

        gp.import_genotypes(replace(source, blocks=blocks()), folder / "panel.zarr")


def run(folder):
    header(
        "Lines", "Missing", "CPU", "gpdask", "Peak memory", "Peer", "Ratio", "Peer's floor", "Ratio"
    )
    for inbred in (False, True):
        for missing in (0, 0.05):
            shutil.rmtree(folder / "panel.zarr", ignore_errors=True)
            write_both(SimulatedPanel(LINES, MARKERS, 30, inbred, missing), folder)
            for cpu, environment in (("native", None), ("AVX2", AVX2_ALONE))[: 1 if missing else 2]:
                options = {"warm_up": (folder, 20_000), "environment": environment, "repeats": 1}
                we = measure(ours, folder, environment=environment)
                they = measure(peer, folder, **options)
                floor = measure(peer, folder, MARKERS, False, **options)
                np.testing.assert_allclose(np.tril(we.result), np.tril(they.result), atol=1e-4)
                row(
                    "inbred" if inbred else "F2",
                    f"{missing:.0%}",
                    cpu,
                    f"{we.seconds:.1f} s",
                    f"{we.peak_gigabytes:.1f} GB",
                    *(
                        cell
                        for other in (they, floor)
                        for cell in (f"{other.seconds:.1f} s", f"{other.seconds / we.seconds:.1f}x")
                    ),
                )
