"""20,000 small tasks: the client's memory as they pass, and what checkpoints cost."""

import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import gpdask as gp
from benchmarks.clusters import resident, sampling, workers
from benchmarks.harness import header, measure, row, wheat
from gpdask.data.simulation import SimulatedPanel
from gpdask.engine.runners import choose_runner
from gpdask.engine.study import Study

FOLDS, REPLICATES = 20, 1000


def client_side(address, out):
    """In a process of its own, apart from the scheduler."""
    panel = SimulatedPanel(100, 500)
    inputs = gp.import_genotypes(panel.source()), panel.trait(0.5)[["phenotype"]], "gblup"
    with gp.connect(address) as client:
        runner, start = choose_runner(client, None, progress=False), time.perf_counter()
        study, found = Study.begin(*inputs, runner, out, False, folds=FOLDS, replicates=REPLICATES)
        with sampling(lambda: (runner.activity[1], resident())) as samples:
            results = study.conduct(runner, found)
    assert (results["status"] == "ok").all()
    return time.perf_counter() - start, np.array(samples)


def small_study(genotypes, traits, out):
    gp.cross_validate(genotypes, traits, out=out and out / str(time.time_ns()))


def run(folder):
    spawn, tasks = multiprocessing.get_context("spawn"), FOLDS * REPLICATES
    with workers(2, "2GB", ["gblup"]) as client, ProcessPoolExecutor(1, spawn) as process:
        start = time.process_time()
        seconds, samples = process.submit(client_side, client.scheduler.address, folder).result()
        scheduling = time.process_time() - start
    marks = [tasks * tenth // 10 for tenth in (1, 5, 9)]
    header("Tasks", "Time", "Scheduler, a task", *(f"Client at {n:,}" for n in marks), "Its peak")
    memory = [*(samples[samples[:, 0] <= mark][-1, 1] for mark in marks), samples[:, 1].max()]
    cells = (f"{size / 1e6:.0f} MB" for size in memory)
    row(f"{tasks:,}", f"{seconds:.0f} s", f"{1e3 * scheduling / tasks:.2f} ms", *cells)

    print()
    header("Wheat G-BLUP, 50 fits", "Without out=", "With checkpoints and results")
    markers, traits = wheat()
    genotypes = gp.import_genotypes(markers)
    timings = (measure(small_study, genotypes, traits, out, repeats=7) for out in (None, folder))
    row("Time", *(f"{timing.seconds:.3f} s" for timing in timings))
