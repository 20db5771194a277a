import asyncio
import os
import signal
import socket
import stat
import subprocess
import time
from contextlib import ExitStack

import psutil
import pytest
from distributed import SchedulerPlugin, Security, rpc

import gpdask as gp
from gpdask.engine.connection import ClusterFolder
from tests.integration.services import (
    GPDASK,
    OUTSIDE,
    assert_same_study,
    outside_ports,
    run,
    running,
    wait_for,
)

SMALL = {"jobs": 1, "cores": 2, "memory": "2G", "walltime": "20"}
SMALL_OPTIONS = [f"--{name}={value}" for name, value in SMALL.items()]
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}({address})
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
ReturnToService=2
MpiDefault=none
MailProg=/bin/true
NodeName={host} NodeAddr={address} CPUs=4 RealMemory=8000
PartitionName=debug Nodes=ALL Default=YES MaxTime=INFINITE State=UP
"""


@pytest.fixture(scope="module", autouse=True)
def slurm(tmp_path_factory):
    folder = tmp_path_factory.mktemp("slurm")
    for name in ("state", "spool"):
        (folder / name).mkdir()
    host = socket.gethostname().partition(".")[0]
    configuration = CONFIGURATION.format(host=host, address=OUTSIDE, folder=folder)
    (folder / "slurm.conf").write_text(configuration)
    run("mungekey", "--create", f"--keyfile={folder}/key")
    files = {"key-file": "key", "socket": "munge.sock", "pid-file": "pid", "seed-file": "seed"}
    munge = [f"--{option}={folder / name}" for option, name in files.items()]
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))
        # --force lets its socket be in pytest's private folder.
        stack.enter_context(running(folder / "munged.log", "munged", "-F", "--force", *munge))
        wait_for("munge", (folder / "munge.sock").exists)
        for daemon in ("slurmctld", "slurmd"):
            stack.enter_context(running(folder / f"{daemon}.log", daemon, "-D"))
        wait_for("the node", lambda: run("sinfo", "-ho%t", check=False).stdout.strip() == "idle")
        yield


@pytest.fixture(autouse=True)
def no_job_is_left(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    yield
    wait_for("the queue to empty", lambda: not jobs())


@pytest.fixture
def tables(markers, phenotypes, tmp_path):
    markers.to_csv(tmp_path / "markers.csv")
    phenotypes.to_csv(tmp_path / "traits.csv")
    return "markers.csv", "traits.csv"


def jobs():
    return run("squeue", "--noheader", "--format=%i").stdout.split()


def test_a_study_survives_scancel(tables, tmp_path):
    models = ["gblup", "bayesb(iterations=2000, burn_in=500, chains=1)"]
    expected = gp.cross_validate(*tables, models)
    (tmp_path / "setup.sh").write_text("until [ -e ../go ]; do sleep 0.1; done\n")
    study = *tables, *(f"--model={model}" for model in models), "--out=study"
    options = *SMALL_OPTIONS, "--folder=cluster", "--setup=setup.sh"

    class CancelMidway(SchedulerPlugin):
        finished = 0

        def transition(self, key, start, finish, *_, **__):
            self.finished += finish == "memory"
            if finish == "memory" and self.finished == 25:  # There are 100 folds to fit.
                subprocess.run(["scancel", first], check=True)

    with running(tmp_path / "slurm.log", *GPDASK, "slurm", *options, "cv", *study) as driver:
        (first,) = wait_for("a job", jobs, driver)
        with gp.connect("cluster") as client:
            client.register_plugin(CancelMidway())
        (tmp_path / "go").touch()
        wait_for("a new job", lambda: set(jobs()) - {first}, driver)
        assert driver.wait(240) == 0
    assert_same_study(gp.open_results("study"), expected)
    output = (tmp_path / "slurm.log").read_text()
    assert output.count(f"SLURM job {first} ended") == 1
    assert f"JOB {first} ON" in output  # From the job's own log.
    assert {path.suffix for path in (tmp_path / "cluster").iterdir()} == {".log"}


def test_a_standing_cluster_serves_only_those_with_its_key(tables, tmp_path, s3, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "2")
    folder = tmp_path / "it's 100%j $(touch ran); a folder"
    setup = tmp_path / "set up $(touch ran).sh"
    setup.write_text("export LOADED=yes NUMBA_NUM_THREADS=2\n")
    comment = "a 'b' $(touch ran)"
    options = f"--folder={folder}", f"--setup={setup}", f"--sbatch=--comment={comment}"
    command = *GPDASK, "slurm", *SMALL_OPTIONS, "--min-jobs=1", *options

    def describe_worker():
        import numba
        import scipy.linalg  # noqa: F401
        from threadpoolctl import threadpool_info

        threads = {pool["num_threads"] for pool in threadpool_info()}
        return os.getppid(), os.environ["LOADED"], threads | {numba.config.NUMBA_NUM_THREADS}

    with running(tmp_path / "slurm.log", *command) as driver:
        wait_for("the cluster", lambda: "is ready" in (tmp_path / "slurm.log").read_text(), driver)
        gp.import_genotypes(tables[0], f"{s3}/panel.zarr")
        study = f"{s3}/panel.zarr", tables[1], "--model=gblup", f"--out={s3}/study"
        run(*GPDASK, "cv", *study, "--scheduler", folder)
        assert_same_study(gp.open_results(f"{s3}/study"), gp.cross_validate(*tables))

        with gp.connect(folder) as client:
            ((nanny, loaded, threads),) = client.run(describe_worker).values()
        assert (loaded, threads) == ("yes", {1})
        ports = outside_ports(driver, psutil.Process(nanny))
        assert len(ports) == 3  # The scheduler, the worker and its nanny.
        stranger = Security.temporary()
        stranger.tls_ca_file = str(ClusterFolder(folder).key)  # So only the server can object.
        for port in ports:
            assert answers(f"tls://{OUTSIDE}:{port}", ClusterFolder(folder).security())
            assert not answers(f"tls://{OUTSIDE}:{port}", stranger)
            assert not answers(f"tcp://{OUTSIDE}:{port}", Security())
        assert stat.S_IMODE(ClusterFolder(folder).key.stat().st_mode) == 0o600

        (job,) = jobs()
        assert run("squeue", "--noheader", "--format=%k").stdout.strip() == comment
        script = run("scontrol", "write", "batch_script", job, "-").stdout
        log = (folder / f"job-{job}.log").read_text()
        assert os.environ["AWS_SECRET_ACCESS_KEY"] not in script + log
        with pytest.raises(gp.InputError, match="is using"):
            gp.start_slurm(folder=folder, **SMALL)
        driver.send_signal(signal.SIGTERM)
        driver.wait(60)
    assert not list(tmp_path.rglob("ran"))
    assert not ClusterFolder(folder).key.exists()
    with pytest.raises(gp.InputError, match="No cluster is running"):
        gp.connect(folder)


def answers(address, security):
    async def ask():
        async with rpc(address, connection_args=security.get_connection_args("client")) as server:
            return await asyncio.wait_for(server.identity(), 3)

    try:
        return bool(asyncio.run(ask()))
    except OSError:
        return False


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ({"partition": "absent"}, "[Ii]nvalid partition"),
        ({"partition": "debug\n#SBATCH --hold"}, "[Ii]nvalid partition"),
        ({"memory": "1TB"}, "Memory specification|not available"),
        ({"walltime": "soon"}, "--time"),
        ({"sbatch": "--nonsense"}, "unrecognized option"),
    ],
)
def test_what_sbatch_refuses_is_reported_at_once(fault, message, tmp_path):
    with pytest.raises(gp.InputError, match=message):
        gp.start_slurm(**SMALL | fault)
    assert not list(tmp_path.iterdir())


def test_jobs_that_cannot_start_end_the_study_with_their_log(tables, tmp_path):
    (tmp_path / "setup.sh").write_text("no-such-module load python\n")
    with (
        pytest.raises(gp.InputError, match=r"(?s)No worker could be.*no-such-module: command not"),
        gp.start_slurm(setup="setup.sh", **SMALL),
    ):
        gp.cross_validate(*tables)


def test_sbatch_refusing_later_ends_the_study(tables):
    with (
        pytest.raises(gp.InputError, match=r"No worker could be.*sbatch failed.*not available"),
        gp.start_slurm(**SMALL),
    ):
        run("scontrol", "update", "PartitionName=debug", "State=DRAIN")
        try:
            gp.cross_validate(*tables)
        finally:
            run("scontrol", "update", "PartitionName=debug", "State=UP")


def test_jobs_follow_the_work(monkeypatch):
    monkeypatch.setattr("gpdask.engine.slurm_scaling._IDLE_SECONDS", 3)
    with gp.start_slurm(**SMALL | {"jobs": 2}) as client:
        assert not jobs()
        naps = client.map(time.sleep, [5] * 200, pure=False)
        wait_for("two workers", lambda: len(client.nthreads()) == 2)
        assert len(jobs()) == 2
        client.cancel(naps)
        wait_for("idle jobs to end", lambda: not jobs())
