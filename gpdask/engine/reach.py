"""Proof, before any work, that the workers can use the stores that the client names."""

import uuid
from contextlib import suppress
from functools import partial

from zarr.storage import MemoryStore

from gpdask.data.chunks import CallArray, read_chunk, unwrapped
from gpdask.data.genotypes import Genotypes
from gpdask.data.hybrids import Hybrids
from gpdask.engine.runners import LocalRunner, Runner
from gpdask.io.checkpoints import Checkpoints
from gpdask.io.folders import Folder


def require_genotypes(runner: Runner, genotypes: Genotypes) -> None:
    for pool in genotypes.pools if isinstance(genotypes, Hybrids) else ():
        require_genotypes(runner, pool)
    store = genotypes.calls.store
    if not isinstance(unwrapped(store), MemoryStore):  # That travels with the graph.
        imported = f"the temporary import of {genotypes.name}, at " * bool(genotypes.scratch)
        runner.require_reach(f"{imported}{store}", partial(_read_calls, genotypes.calls))


def require_folder(runner: Runner, checkpoints: Checkpoints) -> None:
    """A worker could make the same path on a disk of its own, so it must find what we put there."""
    if isinstance(runner, LocalRunner):
        return
    probe = checkpoints.folder.unsynced() / f"probes/{uuid.uuid4().hex}"
    try:
        with checkpoints.failing("written"):
            probe.create("client", b"")
        runner.require_reach(checkpoints.folder, partial(_answer, probe))
    finally:
        with suppress(OSError):
            probe.remove()


def _read_calls(calls: CallArray) -> None:
    read_chunk(calls, 0, 0)


def _answer(probe: Folder) -> None:
    if probe.read("client") is None:
        raise FileNotFoundError("it does not see what the client wrote there")
    probe.create(uuid.uuid4().hex, b"")
