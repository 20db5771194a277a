"""Times each side in a process of its own, on the same number of cores."""

import multiprocessing
import os
import shutil
import statistics
import subprocess
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pandas as pd

CORES = 2
DATA = Path(__file__).parents[2] / "shared/data"
AVX2_ALONE = {
    "OPENBLAS_CORETYPE": "Haswell",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
}


@dataclass
class Timing:
    seconds: float
    peak_gigabytes: float
    result: object


def measure(job, *arguments, warm_up=..., repeats=3, environment=None, cores=CORES):
    """The median time of `job(*arguments)`, after one call with `warm_up` (by default, these)."""
    warm_up = arguments if warm_up is ... else warm_up
    with mock.patch.dict(os.environ, with_threads(cores) | (environment or {}), clear=True):
        spawn = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(1, mp_context=spawn) as process:
            return process.submit(_time, job, arguments, warm_up, repeats).result()


def run_r(script, folder):
    """What an R script prints, run in `folder` with one thread for each of its processes."""
    if not (rscript := shutil.which("Rscript")):
        raise SystemExit("This benchmark needs Rscript on the PATH: see docs/benchmarks.md.")
    command = [rscript, "-e", script]
    return subprocess.check_output(command, cwd=folder, env=with_threads(1), text=True)


def wheat():
    """The markers and first trait of Crossa et al. (2010), as the BGLR package has them."""
    folder = DATA / "wheat599"
    return folder / "markers.csv.gz", pd.read_csv(folder / "yield.csv", index_col=0).iloc[:, :1]


def header(*titles):
    row(*titles)
    row(*"-" * len(titles))


def row(*cells):
    print("| " + " | ".join(cells) + " |", flush=True)


def unpinned():
    """This environment, in which OpenBLAS picks the best kernel that the processor has."""
    pinned = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    return {name: value for name, value in os.environ.items() if name not in pinned}


def with_threads(cores):
    return unpinned() | {f"{name}_NUM_THREADS": str(cores) for name in ("OPENBLAS", "OMP", "RAYON")}


def _time(job, arguments, warm_up, repeats):
    if warm_up:
        job(*warm_up)
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = job(*arguments)
        times.append(time.perf_counter() - start)
    # Unlike getrusage, this peak does not start from that of the parent process.
    status = Path("/proc/self/status").read_text()
    peak = int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    return Timing(statistics.median(times), peak, result)
