"""Real processes are killed, and a real disk fills, at several moments of a study."""

import os
import sys
from contextlib import ExitStack, contextmanager, suppress

import pytest

import gpdask as gp
from tests.integration.services import GPDASK, listens, run, running, wait_for
from tests.test_durable import assert_same, reused

MODELS = ["gblup", "gaussian", "brr(iterations=12000, chains=1)"]
STUDY = {"folds": 5, "replicates": 4}
PORT = 18786
ADDRESS = f"tcp://127.0.0.1:{PORT}"
MOMENTS = {"at the start": 0, "early": 10, "late": 90}


@pytest.fixture(scope="module")
def files(simulated, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inputs")
    gp.import_genotypes(simulated[0], folder / "panel.zarr", chunks=(32, 90))
    simulated[1].to_csv(folder / "traits.csv")
    return folder / "panel.zarr", folder / "traits.csv"


@pytest.fixture(scope="module")
def undisturbed(files):
    return gp.cross_validate(*files, MODELS, **STUDY)


def command(files, out, *more):
    models = [word for model in MODELS for word in ("--model", model)]
    return *GPDASK, "cv", *files, *models, "--folds", 5, "--replicates", 4, "--out", out, *more


@contextmanager
def cluster(folder):
    """Its scheduler, and a function that starts a worker."""
    dask, quiet = (sys.executable, "-m", "dask"), ("--host", "127.0.0.1", "--no-dashboard")
    with ExitStack() as stack:

        def start(*arguments):
            log = folder / f"{arguments[0]}-{len(os.listdir(folder))}.log"  # noqa: PTH208
            return stack.enter_context(running(log, *dask, *arguments, *quiet))

        scheduler = start("scheduler", "--port", PORT)
        wait_for("the scheduler", lambda: listens(PORT))
        yield scheduler, lambda: start("worker", ADDRESS, "--nthreads", 1, "--no-nanny")


def reach(out, fits):
    """Wait until the study has begun, and stored this many fits."""

    def has_reached():
        with suppress(gp.InputError):
            return gp.open_run(out).status().done >= fits

    wait_for(f"{fits} fits", has_reached)


def stored(out):
    partial = gp.open_run(out).partial_results()
    assert (partial["status"] == "pending").any(), "the study ended before it was disturbed"
    return partial


def assert_whole(results, before, undisturbed):
    """A fit that was made again would have taken another time."""
    assert_same(results, undisturbed)
    kept = (before["status"] == "ok").values
    assert (results["seconds"].values[kept] == before["seconds"].values[kept]).all()


def assert_resumes(files, out, undisturbed):
    before = stored(out)
    results = gp.cross_validate(*files, MODELS, out=out, **STUDY)
    assert reused(results) >= (before["status"] == "ok").sum()
    assert_whole(results, before, undisturbed)


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_client_is_killed(files, undisturbed, tmp_path, moment):
    with running(tmp_path / "log", *command(files, tmp_path, "--cores", 1)) as client:
        reach(tmp_path, MOMENTS[moment])
        client.kill()
    assert gp.open_run(tmp_path).status().state == "interrupted"
    assert_resumes(files, tmp_path, undisturbed)


@pytest.mark.parametrize("moment", MOMENTS)
def test_the_scheduler_is_killed(files, undisturbed, tmp_path, moment):
    with cluster(tmp_path) as (scheduler, start_worker):
        start_worker()
        with gp.connect(ADDRESS):
            gp.submit(*files, MODELS, out=tmp_path, **STUDY)
        reach(tmp_path, MOMENTS[moment])
        scheduler.kill()
        before = stored(tmp_path)
    assert (stored(tmp_path)["status"] == "ok").sum() >= (before["status"] == "ok").sum()
    assert_resumes(files, tmp_path, undisturbed)


def test_a_waiting_client_is_told_that_the_scheduler_is_gone(files, undisturbed, tmp_path):
    arguments, log = command(files, tmp_path, "--scheduler", ADDRESS), tmp_path / "log"
    with cluster(tmp_path) as (scheduler, start_worker), running(log, *arguments) as client:
        start_worker()
        reach(tmp_path, MOMENTS["early"])
        scheduler.kill()
        assert client.wait(180) == 2
    assert "same command resumes" in log.read_text()
    assert_resumes(files, tmp_path, undisturbed)


@pytest.mark.parametrize("detached", [False, True])
def test_the_only_worker_is_killed_again_and_again(files, undisturbed, tmp_path, detached):
    """Detached, it takes the study's driver with it, more often than Dask allows a task."""
    arguments = command(files, tmp_path, "--scheduler", ADDRESS, *["--detach"] * detached)
    with cluster(tmp_path) as (_, start_worker), running(tmp_path / "log", *arguments) as client:
        worker = start_worker()
        if detached:
            assert client.wait(180) == 0
        for fits in (0, 10, 84, 92, 100) if detached else MOMENTS.values():
            reach(tmp_path, fits)
            worker.kill()
            before, worker = stored(tmp_path), start_worker()
        assert_whole(gp.open_run(tmp_path).wait(180), before, undisturbed)


@pytest.mark.parametrize("kilobytes", [16, 120, 320, 480, 800])
def test_the_disk_fills(files, undisturbed, tmp_path, kilobytes):
    """As the kernel, a spectrum, the fits and the results are written."""
    (disk := tmp_path / "disk").mkdir()
    run("mount", "-t", "tmpfs", "-o", f"size={kilobytes}k", "tmpfs", disk)
    try:
        with pytest.raises(gp.InputError, match=r"No space left.*same command resumes"):
            gp.cross_validate(*files, MODELS, out=disk, **STUDY)
        before = gp.open_run(disk).partial_results()
        run("mount", "-o", "remount,size=64m", disk)
        results = gp.cross_validate(*files, MODELS, out=disk, **STUDY)
        assert_whole(results, before, undisturbed)
        assert_same(gp.open_results(disk), undisturbed)
        print(f"{kilobytes} kB held {int((before['status'] == 'ok').sum())} fits")
    finally:
        run("umount", "--lazy", disk)


def test_a_study_is_submitted_and_resumed_on_s3(files, s3, tmp_path):
    options = {"folds": 3, "iterative_above": 0, "out": s3}
    with cluster(tmp_path) as (_, start_worker):
        start_worker()
        with gp.connect(ADDRESS):
            gp.submit(*files, replicates=1, **options)
        first = gp.open_run(s3).wait(180)
    more = gp.cross_validate(*files, replicates=2, **options)
    assert reused(more) == 6
    assert more["prediction"][:, :1].equals(first["prediction"])
