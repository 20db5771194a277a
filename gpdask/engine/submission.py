"""Studies that go on after their client has gone. A task takes the client's place."""

import inspect
import time
import uuid
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from distributed import Reschedule, fire_and_forget, get_worker, worker_client
from distributed.core import Status

from gpdask.data.genotypes import Genotypes
from gpdask.data.hybrids import Hybrids
from gpdask.engine.cluster_runner import ClusterRunner
from gpdask.engine.cross_validation import cross_validate
from gpdask.engine.fingerprints import fingerprint, genotypes_fingerprint
from gpdask.engine.fits import OK
from gpdask.engine.graph import Failure
from gpdask.engine.runners import choose_runner
from gpdask.engine.runs import Run
from gpdask.engine.study import Study
from gpdask.errors import InputError, unknown
from gpdask.io.checkpoints import Checkpoints
from gpdask.io.files import Location
from gpdask.io.genotype_store import FORMAT
from gpdask.io.genotypes import GenotypesLike
from gpdask.io.phenotypes import PhenotypesLike
from gpdask.io.stores import holds_store
from gpdask.models.catalogue import ModelsLike

if TYPE_CHECKING:
    from distributed import Client

_PRIORITY = 100  # Ahead of other studies' tasks. It gives its thread back at once.
_MOST_LOSSES = 3
_LOST = (
    f"workers were lost {_MOST_LOSSES} times with no new fit between them, as when a task crashes "
    "them or needs more memory or time than they have"
)


def submit(
    genotypes: GenotypesLike,
    phenotypes: PhenotypesLike,
    models: ModelsLike = "gblup",
    *,
    out: Location,
    client: "Client | None" = None,
    progress: bool = True,
    **options: Any,
) -> Run:
    """Hand a cross validation to a running cluster, and return once it has been checked.

    The arguments are those of `cross_validate`. The run goes on without this process, and
    `open_run(out)` finds it again.
    """
    known = inspect.signature(cross_validate).parameters
    for name in options.keys() - known:
        raise unknown("option", name, known)
    runner = choose_runner(client, options.pop("cores", None), progress)
    if not isinstance(runner, ClusterRunner):
        raise InputError(
            "A study can only be left to a running cluster. Give client= (--scheduler)."
        )
    if out is None:
        raise InputError("A submitted study needs out= (--out), to store its results in.")
    study, _ = Study.begin(genotypes, phenotypes, models, runner, out, True, **options)
    assert study.storage
    run = study.storage.conductor.run
    try:
        inputs, home = study.inputs, study.storage.ledger.checkpoints
        called, given = _lasting(inputs.genotypes, home), _lasting(inputs.given, home)
        study = replace(study, inputs=replace(inputs, genotypes=called, given=given))
        key = f"study-{uuid.uuid4().hex}"
        driver = runner.client.submit(_drive, study, key, key=key, priority=_PRIORITY)
        fire_and_forget(driver)
        _await_start(runner.client, driver)
    except BaseException as error:
        study.report(error)
        raise
    return run


def _lasting(genotypes: Genotypes, checkpoints: Checkpoints) -> Genotypes:
    """The temporary import of a large file would go with the client, so it is copied."""
    if isinstance(genotypes, Hybrids):
        first, second = (_lasting(pool, checkpoints) for pool in genotypes.pools)
        genotypes = replace(genotypes, pools=(first, second))
    if not isinstance(genotypes.scratch, TemporaryDirectory):
        return genotypes
    (source,) = Path(genotypes.scratch.name).iterdir()
    # The root's metadata comes last, and makes the copy whole.
    files = sorted(filter(Path.is_file, source.rglob("*")), key=lambda path: -len(path.parts))
    whole = Genotypes.whole(genotypes.group, genotypes.name)
    copy = (
        checkpoints
        / f"genotypes/{fingerprint(genotypes_fingerprint(whole), whole.lines, whole.markers)}.zarr"
    )
    with copy.failing("written"):
        for path in files if not holds_store(copy.folder) else ():
            copy.folder.create(path.relative_to(source).as_posix(), path.read_bytes())
    return replace(genotypes, group=FORMAT.open(copy.folder), scratch=None)


def _await_start(client: "Client", driver: Any) -> None:
    """Until the scheduler holds the task for itself, the task would leave with this client."""
    while not (driver.done() or client.run_on_scheduler(_is_adopted, driver.key)):
        time.sleep(0.05)
    if driver.done():
        driver.result()


def _is_adopted(key: str, dask_scheduler: Any) -> bool:
    wanting = getattr(dask_scheduler.tasks.get(key), "who_wants", None) or ()
    return any(client.client_key == "fire-and-forget" for client in wanting)


def _drive(study: Study, key: str) -> None:
    """If its worker is lost, Dask starts it again on another, where it resumes."""
    assert study.storage
    worker = get_worker()
    with worker_client() as client:
        runner = ClusterRunner(client, progress=False)
        try:
            found = study.stored_fits()
            starts = study.storage.conductor.count_start(found.count(OK))
            if starts <= _MOST_LOSSES:
                client.run_on_scheduler(_forgive, key)
            elif found.count(OK) and starts == _MOST_LOSSES + 1:
                found.give_up(Failure(_LOST))
            else:
                raise InputError(f"{_LOST.capitalize()}.")
            study.conduct(runner, found)
        except Exception as error:
            if worker.status in (Status.closing, Status.closed) or client.status != "running":
                raise Reschedule from error
            study.report(error)


def _forgive(key: str, dask_scheduler: Any) -> None:
    """Dask gives a task up once it has lost four workers, which a long study may well do."""
    dask_scheduler.tasks[key].suspicious = 0
