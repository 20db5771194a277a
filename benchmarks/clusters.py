"""Worker processes and simulated stores, for the benchmarks of the service."""

import os
import threading
import time
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

import pandas as pd
import psutil
from distributed import Client, LocalCluster

import gpdask as gp
from benchmarks.harness import with_threads
from gpdask.data.simulation import SimulatedPanel


def kept_panel(folder, panel, heritabilities):
    """A store and its traits. They are made once, if GPDASK_BENCHMARK_STORES names a folder."""
    home = Path(os.environ.get("GPDASK_BENCHMARK_STORES", folder))
    store = home / f"{panel.lines}x{panel.markers}-{panel.missing:g}.zarr"
    if not store.exists():
        gp.import_genotypes(panel.source(), store)
    traits = {f"t{i}": panel.trait(h, seed=i)["phenotype"] for i, h in enumerate(heritabilities)}
    return store, pd.DataFrame(traits)


@contextmanager
def workers(count, memory, models=("gblup", "gaussian"), **options):
    """Processes of one thread, which have loaded the compiled code of these models."""
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    size = {"n_workers": count, "threads_per_worker": 1, "memory_limit": memory}
    with (
        mock.patch.dict(os.environ, with_threads(1), clear=True),
        LocalCluster(host="127.0.0.1", **size, **loopback) as cluster,
        Client(cluster) as client,
    ):
        client.gather(
            [
                client.submit(_warm, models, options, workers=[w], pure=False)
                for w in client.nthreads()
            ]
        )
        yield client


def _warm(models, options):
    for missing in (0, 0.05):
        panel = SimulatedPanel(200, 500, missing=missing)
        small = gp.import_genotypes(panel.source()), panel.trait(0.5)[["phenotype"]]
        gp.cross_validate(*small, models, replicates=1, cores=1, **options)


def worker_totals(client):
    """The workers' CPU seconds and bytes sent to each other, and the highest peak of memory."""

    def totals(dask_worker):
        peak = int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        return time.process_time(), dask_worker.transfer_outgoing_bytes_total, peak

    seconds, sent, peaks = zip(*client.run(totals).values(), strict=True)
    return sum(seconds), sum(sent), max(peaks)


@contextmanager
def sampling(read, seconds=0.1):
    """A list that fills with what `read` gives."""
    samples, over = [], threading.Event()

    def sample():
        while not over.wait(seconds):
            samples.append(read())

    (thread := threading.Thread(target=sample)).start()
    try:
        yield samples
    finally:
        over.set()
        thread.join()


def resident():
    return psutil.Process().memory_info().rss
