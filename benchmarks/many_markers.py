"""3,000 lines x 5,000,000 markers on two workers and on one, and a projection to many."""

import math
import time
from collections import defaultdict

from dask.utils import key_split
from distributed import get_task_stream

import gpdask as gp
from benchmarks.clusters import kept_panel, resident, sampling, worker_totals, workers
from benchmarks.harness import header, row
from gpdask.data.simulation import SimulatedPanel

PANEL = SimulatedPanel(3000, 5_000_000, families=30, seed=1)
# What the projection assumes, in bytes a second.
NETWORK, STORAGE = 1.25e9, 10e9


def study(store, traits, out, count):
    with workers(count, "2GB") as client:
        before, own, start = worker_totals(client), time.process_time(), time.perf_counter()
        started = client.nthreads()
        with get_task_stream(client) as stream, sampling(resident) as memory:
            results = gp.cross_validate(store, traits, ["gblup", "gaussian"], out=out)
        seconds, after = time.perf_counter() - start, worker_totals(client)
        assert (results["status"] == "ok").all()
        assert client.nthreads() == started, "a worker was restarted"
    costs = defaultdict(list)
    for task in stream.data:
        spans = [span for span in task["startstops"] if span["action"] == "compute"]
        costs[key_split(task["key"])] += [span["stop"] - span["start"] for span in spans]
    row(
        str(count),
        f"{seconds:.1f} s",
        f"{after[0] - before[0]:.1f} s",
        f"{after[2] / 1e9:.2f} GB",
        f"{max(memory) / 1e9:.2f} GB",
        str(len(stream.data)),
        f"{(after[1] - before[1]) / 1e9:.2f} GB",
    )
    return seconds, costs, time.process_time() - own


def project(costs, serial, store_bytes, count):
    """Each kind of task runs in waves, after the kind before it, and nothing overlaps."""
    matrix = 8 * PANEL.lines**2 / NETWORK
    mean = {kind: sum(seconds) / len(seconds) for kind, seconds in costs.items() if seconds}
    waves = {kind: math.ceil(len(costs[kind]) / count) * mean[kind] for kind in mean}
    reading = max(waves.pop("tile"), store_bytes / STORAGE)
    adding = math.ceil(math.log2(len(costs["tile"]))) * (mean["add"] + matrix)
    del waves["add"]
    # The workers that hold a kernel and its spectrum double in each round of copies.
    fitting = waves.pop("fold") + 2 * matrix * math.ceil(math.log2(min(count, len(costs["fold"]))))
    parts = serial, reading, adding, sum(waves.values()), fitting
    row(f"{count:,}", *(f"{seconds:.1f} s" for seconds in (*parts, sum(parts))))


def run(folder):
    store, traits = kept_panel(folder, PANEL, (0.2, 0.4, 0.6, 0.8))
    size = sum(len(path.read_bytes()) for path in store.glob("call_dosage/c/*/*"))  # And cached.
    small = gp.open_genotypes(store).select(markers=slice(100))
    gp.cross_validate(small, traits[:100], out=folder / "warm")  # A warm-up.
    header("Workers", "Time", "Their CPU", "Worker's peak", "Client's peak", "Tasks", "Moved")
    two, costs, serial = study(store, traits, folder / "two", 2)
    one, alone, _ = study(store, traits, folder / "one", 1)
    crowding = sum(map(sum, costs.values())) / sum(map(sum, alone.values()))
    print(
        f"\nTwo workers are {one / two:.2f}x one. The same tasks take {crowding:.2f}x as long when "
        f"both cores are busy, which allows {2 / crowding:.2f}x. "
        f"The calls take {size / 1e9:.1f} GB.\n"
    )
    header("Task", "Count", "Mean")
    for kind, seconds in costs.items():
        if sum(seconds) > 0.1:
            row(kind, str(len(seconds)), f"{sum(seconds) / len(seconds):.2f} s")
    print("\nA projection, not a measurement:\n")
    header("Workers", "Client and scheduler", "Markers", "Sums", "Kernels", "Folds", "In all")
    for count in (2, 100, 1000):
        project(costs, serial, size, count)
