"""Whole commands, from the start of Python."""

import os
import subprocess
import sys
import time

from benchmarks.harness import header, row

COMMANDS = {
    "import gpdask": ["-c", "import gpdask"],
    "gpdask --help": ["-m", "gpdask", "--help"],
    "gpdask demo": ["-m", "gpdask", "demo"],
}


def run(folder):
    empty_cache = os.environ | {"NUMBA_CACHE_DIR": str(folder)}
    header("Command", "First run", "Second run")
    for name, arguments in COMMANDS.items():
        times = []
        for _ in range(2):
            start = time.perf_counter()
            subprocess.check_output([sys.executable, *arguments], env=empty_cache)
            times.append(f"{time.perf_counter() - start:.2f} s")
        row(f"`{name}`", *times)
