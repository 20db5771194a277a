import errno
import os
import pickle
import socket
import struct
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
import zarr
from distributed.core import error_message
from zarr.abc.store import OffsetByteRequest, RangeByteRequest, SuffixByteRequest

import gpdask as gp
from gpdask.io.folders import Taken
from gpdask.io.results import FORMAT, write_results
from gpdask.io.stores import folder_at, holds_store, new_store

RESET = struct.pack("ii", 1, 0)


class FolderContract:
    """What every kind of folder does. The integration tests hold S3 to it too."""

    def test_objects_are_created_once_and_listed(self, folder):
        assert folder.names() == []
        assert folder.read("a") is None
        folder.prepare()
        awkward = "rendement à 100% #1?&+"
        for name in ("b", "a/deep/c", awkward):
            assert folder.create(name, name.encode())
            assert not folder.create(name, b"other")
            assert folder.read(name) == name.encode()
        assert folder.names() == ["a", "b", awkward]
        assert pickle.loads(pickle.dumps(folder / "a/deep")).names() == ["c"]

    def test_removal_spares_names_that_start_alike(self, folder):
        for name in ("a/x", "a/y/z", "ab/x"):
            folder.create(name, b"")
        (folder / "a").remove()
        (folder / "absent").remove()
        assert folder.names() == ["ab"]

    def test_one_of_many_writers_wins(self, folder):
        contents = [bytes([writer]) * 200_000 for writer in range(8)]
        with ThreadPoolExecutor(8) as pool:
            wins = list(pool.map(lambda content: folder.create("key", content), contents))
        assert sum(wins) == 1
        assert folder.read("key") == contents[wins.index(True)]
        assert folder.names() == ["key"]

    def test_zarr_reads_what_it_wrote(self, folder):
        values = np.arange(24).reshape(4, 6)
        group = zarr.create_group(folder.store())
        group.create_array("plain", data=values, chunks=(2, 3))
        group.create_array("sharded", data=values, chunks=(2, 3), shards=(4, 6))
        del group["plain"]
        arrays = dict(zarr.open_group(folder.store(read_only=True), mode="r").arrays())
        assert list(arrays) == ["sharded"]
        assert (arrays["sharded"][2:, 3:] == values[2:, 3:]).all()

    def test_parts_of_an_object_are_read(self, folder):
        folder.create("key", b"0123456789")
        parts = RangeByteRequest(2, 5), OffsetByteRequest(8), SuffixByteRequest(4)
        found = [folder.store().get_sync("key", byte_range=part).to_bytes() for part in parts]
        assert found == [b"234", b"89", b"6789"]

    def test_a_store_is_whole_or_absent(self, folder):
        with pytest.raises(KeyboardInterrupt), new_store(folder / "store") as store:
            zarr.create_group(store).create_array("x", data=np.arange(3))
            raise KeyboardInterrupt
        assert folder.names() == []
        with new_store(folder / "store") as store:
            zarr.create_group(store, attributes=FORMAT.attributes)
            assert not holds_store(folder / "store")
            with pytest.raises(gp.InputError):
                FORMAT.open(folder / "store")
        FORMAT.open(folder / "store")
        with pytest.raises(Taken, match="never overwritten"), new_store(folder / "store"):
            pass
        assert holds_store(folder / "store")

    def test_runs_that_finish_together_each_keep_their_results(self, folder):
        runs = [xr.Dataset({"run": ("x", [run])}, attrs=FORMAT.attributes) for run in range(4)]
        with ThreadPoolExecutor(4) as pool:
            places = list(pool.map(lambda results: write_results(results, folder), runs))
        assert [gp.open_results(str(place))["run"].item() for place in places] == [0, 1, 2, 3]
        assert len(folder.names()) == 4


class TestDisk(FolderContract):
    @pytest.fixture
    def folder(self, tmp_path):
        return folder_at(tmp_path / "new")

    def test_a_disk_without_links_works(self, folder, monkeypatch):
        def refuse(*_):
            raise OSError(errno.EPERM, "Operation not permitted")

        monkeypatch.setattr(Path, "hardlink_to", refuse)
        self.test_objects_are_created_once_and_listed(folder)


@pytest.fixture
def fake_s3(monkeypatch):
    """A server on loopback that gives every request the same answer."""

    class Handler(BaseHTTPRequestHandler):
        status, body, hang_ups = 200, b"", 0

        def do_GET(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if Handler.hang_ups:
                Handler.hang_ups -= 1
                self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, RESET)
                os.close(self.connection.detach())
                return
            self.send_response(self.status)
            self.send_header("Content-Length", str(len(self.body)))
            self.send_header("ETag", "1")
            self.end_headers()
            self.wfile.write(self.body)

        do_PUT = do_POST = do_DELETE = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            monkeypatch.delenv(name)
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        monkeypatch.setenv("AWS_METADATA_ENDPOINT", address)
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "dummy-access")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "dummy-secret")
        yield Handler
        server.shutdown()


def test_refusals_that_quote_a_token_are_not_passed_on(fake_s3):
    fake_s3.status = 400
    fake_s3.body = b"<Error><Code>ExpiredToken</Code><Token-0>dummy-token</Token-0></Error>"
    with pytest.raises(gp.InputError, match="ExpiredToken") as caught:
        gp.open_genotypes("s3://bucket/store")
    assert b"dummy-token" not in error_message(caught.value)["exception"].data


def test_a_write_is_repeated_after_a_dropped_connection(fake_s3):
    fake_s3.hang_ups = 2
    assert folder_at("s3://bucket/study").create("fit", b"content")


def test_a_server_that_overwrites_is_refused(fake_s3):
    with pytest.raises(gp.InputError, match="ignores create-only writes"):
        folder_at("s3://bucket/study").prepare()


def test_missing_keys_are_named_at_once(fake_s3, monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    with pytest.raises(gp.InputError, match="no keys for the S3 bucket"):
        gp.open_results("s3://bucket/study")


@pytest.mark.parametrize("opener", [gp.open_genotypes, gp.open_results])
@pytest.mark.parametrize(
    "url",
    [
        "s3://id:dummy-secret@bucket/a",
        "s3://id:dummy-secret/more@bucket/a",
        "http://id:dummy-secret@127.0.0.1:1/a",
        "http://127.0.0.1:1/a?signature=dummy-secret",
    ],
)
def test_keys_in_a_url_are_refused_and_not_repeated(fake_s3, opener, url):
    with pytest.raises(gp.InputError, match="no password or key") as caught:
        opener(url)
    assert "dummy-secret" not in str(caught.value)


@pytest.mark.parametrize("location", ["s3://", "s3://b/../a", Path("s3://b/a"), "gs://b/a"])
def test_other_locations_are_refused(location):
    with pytest.raises(gp.InputError, match="s3://"):
        folder_at(location)
