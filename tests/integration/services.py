"""Starting the tests' own servers, and waiting for them."""

import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest

OUTSIDE = "10.78.0.1"
GPDASK = [sys.executable, "-m", "gpdask"]
PATIENCE = 180


@contextmanager
def running(log, *command, **options):
    """A process that writes to `log`, and ends with the block, as do its children."""
    with log.open("w") as stream:
        process = psutil.Popen(
            [*map(str, command)], stdin=subprocess.DEVNULL, stdout=stream, stderr=stream, **options
        )
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with suppress(psutil.NoSuchProcess):
                    member.kill()
        process.wait()
        print(f"--- {log.name}\n{log.read_text(errors='replace')[-3000:]}")


def wait_for(what, condition, process=None):
    """Gives up early if the process that should bring it about has ended."""
    deadline = time.monotonic() + PATIENCE
    while not (outcome := condition()):
        if time.monotonic() > deadline or (process and process.poll() is not None):
            pytest.fail(f"Waited in vain for {what}.")
        time.sleep(0.25)
    return outcome


def run(*command, check=True, **options):
    done = subprocess.run(
        [*map(str, command)], capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def listens(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def outside_ports(*processes):
    """The ports of these processes and their children that another machine could reach."""
    family = {one.pid for parent in processes for one in (parent, *parent.children(True))}
    return {
        connection.laddr.port
        for connection in psutil.net_connections("tcp")
        if connection.status == psutil.CONN_LISTEN
        and connection.pid in family
        and connection.laddr.ip not in ("127.0.0.1", "::1")
    }


def assert_same_study(results, expected):
    assert (results["status"] == "ok").all()
    for name in ("accuracy", "prediction"):
        assert results[name].values == pytest.approx(expected[name].values, abs=1e-9, nan_ok=True)
