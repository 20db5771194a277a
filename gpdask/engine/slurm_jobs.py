"""One SLURM job, which is one Dask worker, and SLURM's own commands."""

import asyncio
import math
import shlex
import socket
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dask_jobqueue.slurm import SLURMJob
from distributed.deploy.spec import ProcessInterface

from gpdask.engine.connection import ClusterFolder
from gpdask.errors import InputError

_LOG_LINES = 15
_LOG_BYTES = 4000
_ENVIRONMENT = {
    # Each of a worker's threads runs a task, so no library may start threads of its own.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "NUMBA_NUM_THREADS": "1",
    # Dask always serves HTTP. Other users of the node can reach even its loopback.
    "DASK_DISTRIBUTED__WORKER__HTTP__ROUTES": "[]",
}


class SlurmError(InputError):
    """One of SLURM's commands failed."""


@dataclass(frozen=True)
class JobRequest:
    """Users' options go to sbatch as arguments, so none is ever read as a line of a script."""

    name: str
    folder: ClusterFolder
    cores: int
    memory: int
    options: Sequence[str]
    setup: Path | None

    def submit(self, scheduler: str, worker: str, *options: str) -> str:
        ours = {
            "job-name": self.name,
            "nodes": 1,
            "ntasks": 1,
            "cpus-per-task": self.cores,
            "mem": f"{math.ceil(self.memory / 2**20)}M",
            "chdir": self.folder.path,
            "output": f"{str(self.folder.path).replace('%', '%%')}/job-%j.log",
        }
        arguments = [*self.options, *(f"--{name}={value}" for name, value in ours.items())]
        script = self.script(scheduler, worker)
        return slurm("sbatch", *arguments, "--no-requeue", "--parsable", *options, script=script)

    def script(self, scheduler: str, worker: str) -> str:
        options = {
            "name": worker,
            "nthreads": self.cores,
            "memory-limit": self.memory,
            "death-timeout": 120,
            "dashboard-address": "127.0.0.1:0",
            "tls-ca-file": self.folder.key,
            "tls-cert": self.folder.key,
            "tls-key": self.folder.key,
        }
        command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--no-dashboard"]
        command += [f"--{name}={value}" for name, value in options.items()]
        lines = [
            "#!/usr/bin/env bash",
            *([f"source {shlex.quote(str(self.setup))} || exit"] if self.setup else []),
            *(f"export {name}={shlex.quote(value)}" for name, value in _ENVIRONMENT.items()),
            f"exec {shlex.join(command)}",
        ]
        return "\n".join(lines) + "\n"

    def queue(self) -> dict[str, str | None]:
        """The jobs that have not ended, each with the reason that it waits, if it does."""
        table = slurm("squeue", "--all", "--noheader", f"--name={self.name}", "--format=%i|%T|%r")
        rows = (line.split("|", 2) for line in table.splitlines() if line.count("|") >= 2)
        return {
            job: reason if state == "PENDING" else None
            for job, state, reason in rows
            if state != "COMPLETING"
        }

    def end_of_log(self, job: str) -> str:
        log = self.folder.path / f"job-{job}.log"
        try:
            with log.open("rb") as stream:
                stream.seek(max(log.stat().st_size - _LOG_BYTES, 0))
                lines = stream.read().decode(errors="replace").splitlines()[-_LOG_LINES:]
        except FileNotFoundError:
            return (
                f"It left no log: it was cancelled in the queue, or nodes cannot see {log.parent}."
            )
        return "\n    ".join([f"The end of {log}:", *(lines or ["(empty)"])])


class WorkerJob(SLURMJob):  # type: ignore[misc]
    refusal: str | None = None
    """What sbatch said, if it did not accept the job."""
    has_joined = False

    def __init__(self, *arguments: Any, request: JobRequest, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.request = request

    def job_script(self) -> str:
        return self.request.script(self.scheduler, self.name)

    async def start(self) -> None:
        try:
            answer = await asyncio.to_thread(self.request.submit, self.scheduler, self.name)
            self.job_id = answer.split()[-1].partition(";")[0]
        except SlurmError as error:  # Dask would only log it, and wait for ever.
            self.refusal = str(error)
        await ProcessInterface.start(self)

    async def close(self) -> None:
        await super().close()
        await ProcessInterface.close(self)


def slurm(*command: str, script: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=script, capture_output=True, text=True, errors="replace", timeout=300
        )
    except FileNotFoundError as error:
        raise SlurmError(f"{command[0]} was not found. Run this on a SLURM login node.") from error
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        raise SlurmError(f"{command[0]} could not be run: {error}") from error
    if done.returncode:
        raise SlurmError(f"{command[0]} failed: {done.stderr.strip()}")
    return done.stdout


def address_facing_nodes() -> str:
    """This machine's address on the compute nodes' network, which is seldom its public one."""
    facing = []
    for node in slurm("sinfo", "--all", "--noheader", "--Node", "--format=%o").split()[:8]:
        with suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as route:
            route.connect((node, 9))  # This picks a route, and sends nothing.
            facing.append(str(route.getsockname()[0]))
    if not facing:
        raise InputError("The network of the nodes is unknown. Name it with interface, as in ib0.")
    return min(facing, key=lambda address: address.startswith("127."))
