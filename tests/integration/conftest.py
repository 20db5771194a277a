"""These tests start real services, so only `python3 run.py integration` collects them."""

import os
import urllib.request
import uuid
from contextlib import suppress

import pytest

from tests.integration.services import running, wait_for

collect_ignore_glob = [] if os.environ.get("GPDASK_INTEGRATION") else ["test_*.py"]

S3_SETTINGS = {
    "AWS_ENDPOINT_URL": "http://127.0.0.1:9000",
    "AWS_ACCESS_KEY_ID": "dummy-access-key",
    "AWS_SECRET_ACCESS_KEY": "dummy-secret-key",
    "AWS_EC2_METADATA_DISABLED": "true",
}


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    """A server with one bucket, and the variables that lead to it."""
    folder = tmp_path_factory.mktemp("minio")
    (folder / "data/panels").mkdir(parents=True)
    settings = {
        "MINIO_ROOT_USER": S3_SETTINGS["AWS_ACCESS_KEY_ID"],
        "MINIO_ROOT_PASSWORD": S3_SETTINGS["AWS_SECRET_ACCESS_KEY"],
        "MINIO_UPDATE": "off",
        "MINIO_BROWSER": "off",
        "HOME": str(folder),
    }

    def is_ready():
        with suppress(OSError):
            url = f"{S3_SETTINGS['AWS_ENDPOINT_URL']}/minio/health/cluster"
            return urllib.request.urlopen(url, timeout=5).status == 200

    command = "minio", "server", folder / "data", "--address", "127.0.0.1:9000"
    with running(folder / "minio.log", *command, env=os.environ | settings):
        wait_for("MinIO", is_ready)
        yield S3_SETTINGS


@pytest.fixture
def s3(minio, monkeypatch):
    """The URL of a new folder on MinIO, which this process and its children can use."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    for name, value in minio.items():
        monkeypatch.setenv(name, value)
    return f"s3://panels/{uuid.uuid4().hex}"
