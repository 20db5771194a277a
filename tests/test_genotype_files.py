import gzip
import tempfile
import tracemalloc
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from bed_reader import open_bed, to_bed
from hypothesis import given
from hypothesis import strategies as st

import gpdask as gp
from gpdask.data import call_reader
from gpdask.data.simulation import SimulatedPanel
from gpdask.io import genotypes as importing
from tests.textbook import random_markers
from tests.writers import assert_holds

CLEAN = "id,m1,m2,m3\n007,0,1,2\n1E5,2,NA,0\nAndré 3,1,2,0.5\n"
DOSAGES = [[0, 1, 2], [2, np.nan, 0], [1, 2, 0.5]]


def write_bed(folder, frame):
    count = frame.shape[1]
    properties = {
        "iid": frame.index,
        "sid": frame.columns,
        "chromosome": np.where(np.arange(count) < 3, "1A", "2B"),
        "bp_position": 10 * np.arange(count),
        "allele_1": ["T"] * count,
        "allele_2": ["C"] * count,
    }
    to_bed(path := Path(folder, "calls.bed"), frame.to_numpy(copy=True), properties)
    return path


@given(seed=st.integers(0, 1000), lines=st.integers(2, 30), markers=st.integers(1, 50))
def test_bed_and_csv_round_trips(seed, lines, markers):
    frame = random_markers(seed, lines, markers, missing=0.2)
    with tempfile.TemporaryDirectory() as folder:
        frame.to_csv(csv := Path(folder, "calls.csv.gz"), na_rep="NA")
        for path in (csv, write_bed(folder, frame)):
            assert_holds(gp.import_genotypes(path, chunks=(16, 8)), frame)


def test_rice_equals_bed_reader(shared):
    with open_bed(path := shared / "data/rice44k/UNL.bed") as bed:
        assert_holds(gp.import_genotypes(path), pd.DataFrame(bed.read(), bed.iid, bed.sid))


def test_a_frame_of_several_blocks():
    frame = random_markers(0, 30, 5000, missing=0.1)
    assert_holds(gp.import_genotypes(frame), frame)


def test_the_store_opens_in_xarray(tmp_path):
    frame = random_markers(1, 9, 7, missing=0.2)
    gp.import_genotypes(write_bed(tmp_path, frame), tmp_path / "g.zarr")
    store = xr.open_zarr(tmp_path / "g.zarr")
    assert store["call_dosage"].dims == ("variants", "samples")
    np.testing.assert_array_equal(store["call_dosage"].T, frame)
    assert store["sample_id"].values.tolist() == list(frame.index)
    assert store["contig_id"].values[store["variant_contig"]].tolist() == ["1A"] * 3 + ["2B"] * 4
    assert store["variant_position"].values.tolist() == list(range(0, 70, 10))
    assert store["variant_allele"].values[0].tolist() == ["C", "T"]
    assert store.attrs["gpdask_format_version"] == 1
    assert_holds(gp.open_genotypes((tmp_path / "g.zarr").as_uri()), frame)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode(),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("\n", "\r").encode(),
        CLEAN.replace(",", ";").replace(".", ",").encode(),
        CLEAN.replace(",", " , ").encode(),
        CLEAN.replace("\n", ",\n,,,,\n\n").encode(),
        CLEAN.replace("id,", '"",').replace("007", '"007"').encode(),
        CLEAN.replace("id,", "").encode(),
        CLEAN.replace("André 3", '"André 3"').replace(",", " ").replace("é 3", "é 3").encode(),
        ("Trial 7,,,\n\n" + CLEAN).encode(),
        *(CLEAN.replace("NA", code).encode() for code in ("", ".", "nan", "-9", "-999")),
    ],
)
def test_tables_as_people_save_them(tmp_path, content):
    (path := tmp_path / "calls.csv").write_bytes(content)
    expected = pd.DataFrame(DOSAGES, ["007", "1E5", "André 3"], ["m1", "m2", "m3"])
    assert_holds(gp.import_genotypes(path), expected)


@pytest.mark.parametrize(
    ("values", "options", "dosages", "ploidy", "hard"),
    [
        ([0, 1, 1], {}, [0, 2, 2], 2, True),
        ([0, 0.5, 1], {}, [0, 1, 2], 2, True),
        ([0, 0.25, 1], {}, [0, 0.5, 2], 2, False),
        ([0, 1, 1], {"coding": "dosage"}, [0, 1, 1], 2, True),
        ([-1, 0, 1], {}, [0, 1, 2], 2, True),
        ([-1, 0.5, 1], {}, [0, 1.5, 2], 2, False),
        ([-1, 0, 2], {}, [np.nan, 0, 2], 2, True),
        ([0, 0.25, 2.001], {}, [0, 0.25, 2], 2, False),
        ([0, 3, 4], {}, [0, 3, 4], 4, True),
        ([0, 1, 3], {"ploidy": 3}, [0, 1, 3], 3, True),
        ([-1, 0, 1], {"ploidy": 2}, [0, 1, 2], 2, True),
        ([0, 1, 1], {"ploidy": 2}, [0, 2, 2], 2, True),
    ],
)
def test_codings(values, options, dosages, ploidy, hard):
    genotypes = gp.import_genotypes(pd.DataFrame({"m": values}, list("abc")), **options)
    np.testing.assert_array_equal(genotypes.to_frame()["m"], dosages)
    assert (genotypes.ploidy, genotypes.has_hard_calls) == (ploidy, hard)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        ("id,m1\n", "no rows"),
        ("id\na\nb\n", "one column"),
        (CLEAN[:-7], "line 4: 2 cells, but the header has 4. The file may be truncated"),
        (CLEAN + "x,1,2,0,1\n", "line 5: 5 cells"),
        (CLEAN.replace("NA", "A/G"), "line 3, marker 'm2' of '1E5': 'A/G' is not a number"),
        (CLEAN.replace("NA", "9"), "line 3, marker 'm2' of '1E5': 9 could be"),
        (CLEAN.replace("NA", "3"), "3 could be"),
        (CLEAN.replace("NA", "-2"), "-2 is outside"),
        (CLEAN.replace("1E5", "007"), "these repeat: '007'"),
        (CLEAN.replace("1E5", ""), "has no ID"),
        ("a,0,0,2\nb,1,2,2\nc,0,1,1\n", "Add a header"),
        ("id,m,n,o,p\na,0,0,0,0\nb,0,0,0,0\nc,0,1,1,-1\n", "-1 is so rare"),
        ("id,m1\na,NA\nb,NA\n", "no calls"),
        ("\0\1\2\3" * 10 + "\xff", "not a text file"),
    ],
)
def test_bad_tables(tmp_path, content, message):
    (path := tmp_path / "calls.csv").write_text(content, "utf-8")
    with pytest.raises(gp.InputError, match=message):
        gp.import_genotypes(path, tmp_path / "g.zarr")
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_truncated_or_absent_plink_files(tmp_path, suffix):
    bed = write_bed(tmp_path, random_markers(2, 40, 40))
    path = bed.with_suffix(suffix)
    path.write_bytes(path.read_bytes()[:205])
    with pytest.raises(gp.InputError, match="truncated"):
        gp.import_genotypes(bed)
    path.unlink()
    with pytest.raises(gp.InputError, match=f"calls{suffix} does not exist"):
        gp.import_genotypes(bed)


def test_a_zip_must_hold_one_table(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "calls.zip", "w") as archive:
        archive.writestr("calls.csv", CLEAN)
    np.testing.assert_array_equal(gp.import_genotypes(path).to_frame(), DOSAGES)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("more.csv", CLEAN)
    with pytest.raises(gp.InputError, match="holds 2 files"):
        gp.import_genotypes(path)


def test_a_frame_needs_ids():
    with pytest.raises(gp.InputError, match="no IDs in its index"):
        gp.import_genotypes(random_markers(0, 5, 5).reset_index(drop=True))


def test_many_distinct_dosages(tmp_path):
    frame = random_markers(0, 40, 300, missing=0.001) * np.random.default_rng(0).random((40, 300))
    frame.to_csv(path := tmp_path / "calls.csv", na_rep="NA")
    assert_holds(gp.import_genotypes(path), frame.astype("float32"))


def test_a_truncated_archive(tmp_path):
    packed = gzip.compress(random_markers(3, 50, 50).to_csv().encode())
    (path := tmp_path / "calls.csv.gz").write_bytes(packed[:-30])
    with pytest.raises(gp.InputError, match="truncated"):
        gp.import_genotypes(path)


@pytest.mark.parametrize("damage", [Path.unlink, lambda p: p.write_bytes(p.read_bytes()[:-9])])
@pytest.mark.parametrize("chunk", ["call_dosage/c/1/0", "variant_mean_dosage/c/0"])
def test_a_damaged_store_is_never_read_as_blanks(tmp_path, damage, chunk):
    gp.import_genotypes(random_markers(4, 20, 40), tmp_path / "g.zarr", chunks=(16, 20))
    damage(tmp_path / "g.zarr" / chunk)
    with pytest.raises(gp.InputError, match="damaged"):
        gp.grm(tmp_path / "g.zarr")


def test_stores_are_versioned_and_never_overwritten(tmp_path):
    frame = random_markers(5, 5, 5)
    with pytest.raises(gp.InputError, match="not a gpdask store"):
        gp.open_genotypes(tmp_path)
    gp.import_genotypes(frame, store := tmp_path / "g.zarr")
    with pytest.raises(gp.InputError, match="already exists"):
        gp.import_genotypes(frame, store)
    zarr.open_group(store).attrs["gpdask_format_version"] = 2
    with pytest.raises(gp.InputError, match="format version 2"):
        gp.open_genotypes(store)


def test_a_large_file_goes_to_a_temporary_store_that_lives_as_long_as_its_views(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(importing, "_MOST_BYTES_IN_MEMORY", 0)
    frame = random_markers(6, 8, 8)
    view = gp.import_genotypes(write_bed(tmp_path, frame)).select(lines=["L3", "L1"])
    folder = Path(view.scratch.name)
    assert_holds(view, frame.loc[["L3", "L1"]])
    del view
    assert not folder.exists()


def test_an_interrupted_import_leaves_nothing(tmp_path):
    source = SimulatedPanel(10, 9000).source()

    def interrupted():
        yield from list(source.blocks)[:2]
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        gp.import_genotypes(replace(source, blocks=interrupted()), tmp_path / "g.zarr")
    assert not list(tmp_path.iterdir())


def test_import_holds_a_few_blocks_at_a_time(tmp_path):
    panel = SimulatedPanel(lines=1000, markers=200_000)
    tracemalloc.start()
    gp.import_genotypes(panel.source(), tmp_path / "g.zarr")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < panel.lines * panel.markers / 3


def test_selection_is_lazy_and_checked(monkeypatch):
    frame = random_markers(7, 10, 12)
    genotypes = gp.import_genotypes(frame)
    with monkeypatch.context() as patch:
        patch.setattr(call_reader, "read_chunk", lambda *_: pytest.fail("calls were read"))
        view = genotypes.select(lines=np.arange(10) > 2, markers=slice(None, None, 2))
        view = view.select(lines=["L9", "L4"], markers=["M6", "M0"])
        view.filter(min_maf=0.1)
    assert_holds(view, frame.loc[["L9", "L4"], ["M6", "M0"]])
    marked = pd.Series(np.arange(10) < 2, frame.index[::-1])
    assert list(genotypes.select(lines=marked).lines) == ["L9", "L8"]
    assert list(genotypes.thin(4).markers) == ["M0", "M3", "M6", "M9"]
    for selection, message in (("L1", "lacks 'L1'"), ([True], "1 entries for 2"), ([], "no lines")):
        with pytest.raises(gp.InputError, match=message):
            view.select(lines=selection)


def test_a_filtered_selection_is_stored_as_it_is_used(tmp_path):
    frame = random_markers(8, 30, 600, missing=0.1)
    frame.to_csv(path := tmp_path / "calls.csv.xz")
    view = gp.import_genotypes(path).select(lines=slice(20)).filter(min_maf=0.3)
    frequency = frame[:20].mean() / 2
    kept = frequency.between(0.3 - 1e-9, 0.7 + 1e-9) & (frame[:20].std() > 0)
    assert_holds(gp.import_genotypes(view, tmp_path / "g.zarr"), frame[:20].loc[:, kept])
