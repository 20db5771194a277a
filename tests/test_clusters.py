"""What needs no SLURM. The rest is in tests/integration."""

import socket
import subprocess

import pytest

import gpdask as gp
from gpdask.engine.connection import ClusterFolder
from gpdask.engine.slurm_jobs import JobRequest


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "sbatch was not found"),
        ({"jobs": 0}, "jobs must be"),
        ({"jobs": 2, "min_jobs": 3}, "min_jobs can be 2 at most"),
        ({"cores": 1.5}, "cores must be"),
        ({"memory": 32}, "must have a unit"),
        ({"memory": "plenty"}, "must have a unit"),
        ({"sbatch": "qos=long"}, "--qos=long"),
        ({"sbatch": "--qos long"}, "--qos=long"),
        ({"setup": "module load python"}, "path of a shell script"),
    ],
)
def test_faults_are_named_before_anything_is_made(options, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(gp.InputError, match=message):
        gp.start_slurm(**options)
    assert not list(tmp_path.iterdir())


def test_paths_stay_text_in_a_job_script(tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s $(touch ran); `touch ran` "here"'
    folder.mkdir()
    (folder / "setup").write_text("export LOADED=yes OMP_NUM_THREADS=8\n")
    python = folder / "python"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$LOADED $OMP_NUM_THREADS" "$@"\n')
    python.chmod(0o700)
    monkeypatch.setattr("sys.executable", str(python))
    request = JobRequest("name", ClusterFolder(folder), 4, 2**30, [], folder / "setup")
    script = request.script("tls://127.0.0.1:1", "worker")
    lines = subprocess.check_output("bash", input=script, text=True, cwd=tmp_path).splitlines()
    assert lines[0] == "yes 1"
    assert f"--tls-key={request.folder.key}" in lines
    assert not (tmp_path / "ran").exists()


def test_the_folder_of_a_killed_cluster_is_recognised(tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        ClusterFolder(tmp_path).address.write_text(f"tls://127.0.0.1:{closed.getsockname()[1]}")
        for place in (tmp_path, tmp_path / "absent"):
            with pytest.raises(gp.InputError, match="No cluster is running"):
                gp.connect(place)
