"""Candidates predicted by G-BLUP from 2,000 training lines, against only reading their store."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

import gpdask as gp
from benchmarks.harness import CORES, header, measure, row
from gpdask.data.call_reader import CallReader
from gpdask.data.simulation import SimulatedPanel

CANDIDATES, MARKERS, TRAINING = 100_000, 50_000, 2000


def read(store, count):
    """By gpdask's own route, which is faster than Zarr's."""
    calls = gp.open_genotypes(store).calls

    def read_strip(first):
        lines = np.arange(first, min(first + calls.chunks[1], count))
        reader = CallReader(calls, lines, np.arange(calls.shape[0]))
        for block in reader.blocks():
            reader.read(block)

    with ThreadPoolExecutor(CORES) as pool:
        list(pool.map(read_strip, range(0, count, calls.chunks[1])))


def predict(store, count, model, reliability):
    candidates = gp.open_genotypes(store).select(lines=slice(count))
    gp.load_model(model).predict(candidates, reliability=reliability, cores=CORES)


def run(folder):
    panel, store, model = (
        SimulatedPanel(CANDIDATES, MARKERS, 50),
        folder / "store",
        folder / "model",
    )
    training = gp.import_genotypes(panel.source(), store).select(lines=slice(TRAINING))
    gp.fit(training, panel.trait(0.5)[["phenotype"]]).save(model)
    header("Candidates", "Reading", "Predicting", "Ratio", "Memory", "With reliabilities", "Memory")
    for count in (CANDIDATES // 4, CANDIDATES):
        floor = measure(read, store, count, warm_up=(store, 10))
        quick, full = (
            measure(
                predict,
                store,
                count,
                model,
                on,
                warm_up=(store, 10, model, on),
                repeats=1 if on else 3,
            )
            for on in (False, True)
        )
        row(
            f"{count:,}",
            f"{floor.seconds:.2f} s",
            f"{quick.seconds:.2f} s",
            f"{quick.seconds / floor.seconds:.1f}x",
            f"{quick.peak_gigabytes:.1f} GB",
            f"{full.seconds:.1f} s",
            f"{full.peak_gigabytes:.1f} GB",
        )
