import gzip
import pickle

import pytest
import zarr
from distributed import Client, LocalCluster

import gpdask as gp
from gpdask.io.stores import folder_at, new_store
from tests.integration.services import GPDASK, assert_same_study, run
from tests.test_folders import FolderContract

STUDY = {"models": ["gblup", "gaussian"], "folds": 3, "replicates": 2}


class TestS3(FolderContract):
    @pytest.fixture
    def folder(self, s3):
        return folder_at(s3)


def test_a_study_on_minio_passes_no_keys_around(s3, minio, markers, phenotypes, capfd):
    genotypes = gp.import_genotypes(markers, f"{s3}/panel.zarr", chunks=(64, 50))
    assert genotypes.to_frame().equals(markers)
    loopback = {"dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", **loopback) as cluster,
        Client(cluster) as client,
    ):
        handlers, graphs = cluster.scheduler.stream_handlers, []
        update_graph = handlers["update-graph"]

        async def record(**message):
            graphs.append(b"".join(map(bytes, message["expr_ser"].frames)))
            await update_graph(**message)

        handlers["update-graph"] = record
        gp.cross_validate(f"{s3}/panel.zarr", phenotypes, out=f"{s3}/study", **STUDY)
        logs = repr([client.get_scheduler_logs(), client.get_worker_logs()])

    results = gp.open_results(f"{s3}/study")
    assert_same_study(results, gp.cross_validate(markers, phenotypes, **STUDY))
    assert any(b"panel.zarr" in graph for graph in graphs)
    stored = folder_at(s3)
    everything = [
        *graphs,
        *map(stored.read, stored.all_names()),
        pickle.dumps([genotypes, results]),
        (logs + "".join(capfd.readouterr())).encode(),
    ]
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        assert not any(minio[name].encode() in part for part in everything)


def test_the_commands_read_and_write_s3(s3, markers, phenotypes):
    for name, table in (("markers.csv", markers), ("traits.csv", phenotypes)):
        folder_at(s3).create(name, table.to_csv().encode())
    run(*GPDASK, "import", f"{s3}/markers.csv", f"{s3}/panel.zarr")
    study = "--model", "gblup", "--model", "gaussian", "--folds", 3, "--replicates", 2
    done = run(*GPDASK, "cv", f"{s3}/panel.zarr", f"{s3}/traits.csv", *study, "--out", f"{s3}/out")
    assert f"{s3}/out/results.zarr" in done.stdout
    expected = gp.cross_validate(markers, phenotypes, **STUDY)
    assert_same_study(gp.open_results(f"{s3}/out"), expected)
    assert "gaussian" in str(gp.compare(f"{s3}/out"))


def test_compressed_files_are_imported_by_a_pattern(s3):
    header = "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT A B\n"
    for contig, calls in ((10, "0/0 1/1"), (2, "0/1 0/0")):
        text = f"{header}{contig} 5 m{contig} A C . . . GT {calls}\n".replace(" ", "\t")
        folder_at(s3).create(f"raw/chr{contig}.vcf.gz", gzip.compress(text.encode()))
    frame = gp.import_genotypes(f"{s3}/raw/chr*.vcf.gz").to_frame()
    assert list(frame.to_dict("list").items()) == [("m2", [1, 0]), ("m10", [0, 2])]


def test_a_model_is_saved_and_loaded(s3, markers, phenotypes):
    fitted = gp.fit(markers, phenotypes, "gblup")
    fitted.save(f"{s3}/model.zarr")
    assert gp.load_model(f"{s3}/model.zarr").predict(markers).equals(fitted.predict(markers))


def test_faults_name_their_cause(s3, markers, phenotypes, monkeypatch):
    with new_store(f"{s3}/busy") as store:
        zarr.create_group(store)
        with pytest.raises(gp.InputError, match="still being written"):
            gp.open_genotypes(f"{s3}/busy")
        with pytest.raises(gp.InputError, match="still being written"):
            gp.import_genotypes(markers, f"{s3}/busy")
    genotypes = gp.import_genotypes(markers, f"{s3}/panel.zarr", chunks=(64, 50))
    folder_at(s3).delete("panel.zarr/call_dosage/c/1/0")
    with pytest.raises(gp.InputError, match="c/1/0 is missing"):
        gp.grm(genotypes)
    with pytest.raises(gp.InputError, match="does not exist"):
        gp.cross_validate(markers, f"{s3}/absent.csv")
    with pytest.raises(gp.InputError, match="bucket 'absent' does not exist"):
        gp.cross_validate(markers, phenotypes, out="s3://absent/study")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-dummy")
    with pytest.raises(gp.InputError, match="SignatureDoesNotMatch"):
        gp.cross_validate(f"{s3}/panel.zarr", phenotypes)
    with pytest.raises(gp.InputError, match="SignatureDoesNotMatch"):
        gp.import_genotypes(f"{s3}/chr*.vcf")
