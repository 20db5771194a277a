import os
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gpdask as gp
from gpdask.data import call_reader
from gpdask.engine import sides
from tests import textbook
from tests.textbook import KERNELS, random_markers

EXACT = {"rtol": 0, "atol": 1e-11}

ROUTES = {
    "planes": {},
    "inbred planes": {"heterozygous": 0},
    "planes and correction": {"missing": 0.1},
    "inbred planes and correction": {"missing": 0.1, "heterozygous": 0.01},
    "heavy missingness": {"missing": 0.5},
    "tetraploid": {"ploidy": 4},
    "hexaploid with missing calls": {"ploidy": 6, "missing": 0.1},
    "triploid": {"ploidy": 3, "missing": 0.05},
    "haploid": {"ploidy": 1, "missing": 0.05},
}


@pytest.mark.parametrize("route", ROUTES)
def test_kernels_equal_their_definitions(route):
    options = ROUTES[route]
    ploidy = options.get("ploidy", 2)
    markers = random_markers(1, 350, 4500, **options)
    training, new = markers[:280], markers[280:]
    store = gp.import_genotypes(training, ploidy=ploidy)
    np.testing.assert_allclose(
        gp.grm(store, KERNELS), textbook.kernels(training, None, ploidy), **EXACT
    )
    np.testing.assert_allclose(
        gp.grm(store, KERNELS, new=new), textbook.kernels(training, new, ploidy), **EXACT
    )


@given(
    seed=st.integers(0, 1000),
    lines=st.integers(2, 70),
    markers=st.integers(1, 270),
    missing=st.sampled_from([0, 0.02, 0.15, 0.4]),
    heterozygous=st.sampled_from([0, 0.02, 1]),
    chunks=st.tuples(st.integers(20, 300), st.integers(15, 80)),
)
def test_any_shape_and_chunking(seed, lines, markers, missing, heterozygous, chunks):
    frame = random_markers(seed, lines, markers, 2, missing, heterozygous)
    store = gp.import_genotypes(frame, chunks=chunks)
    expected = textbook.kernels(frame)
    np.testing.assert_allclose(gp.grm(store, KERNELS), expected, rtol=1e-11, atol=1e-11)


def test_fractional_dosages():
    markers = random_markers(2, 60, 500, missing=0.05)
    markers = (0.9 * markers + np.random.default_rng(0).uniform(0, 0.2, markers.shape)).astype("f4")
    np.testing.assert_allclose(gp.grm(markers, KERNELS[:3]), textbook.kernels(markers)[:3], **EXACT)
    crossed = gp.grm(markers[:40], KERNELS[:3], new=markers[40:])
    np.testing.assert_allclose(crossed, textbook.kernels(markers[:40], markers[40:])[:3], **EXACT)
    with pytest.raises(gp.InputError, match="fractional dosages"):
        gp.grm(markers, "categorical")


def test_many_tiles(monkeypatch):
    monkeypatch.setattr(sides, "TILE_LINES", 32)
    markers = random_markers(3, 150, 400, missing=0.05)
    store = gp.import_genotypes(markers, chunks=(64, 40))
    training, new = store.select(lines=slice(100)), store.select(lines=slice(100, None))
    np.testing.assert_allclose(gp.grm(store, KERNELS), textbook.kernels(markers), **EXACT)
    expected = textbook.kernels(markers[:100], markers[100:])
    np.testing.assert_allclose(gp.grm(training, KERNELS, new=new), expected, **EXACT)


def test_complete_calls_give_the_same_bits_for_any_chunking():
    markers = random_markers(4, 100, 1000)
    first, second = (gp.grm(gp.import_genotypes(markers, chunks=c)) for c in [(37, 11), (512, 100)])
    assert first.equals(second)
    np.testing.assert_array_equal(first, first.T)


def test_workers_do_not_change_a_bit(client, tmp_path):
    markers = random_markers(5, 80, 3000, missing=0.05)
    store = gp.import_genotypes(markers, tmp_path / "g.zarr", chunks=(200, 50)).select(
        lines=slice(70)
    )
    alone = gp.grm(store, KERNELS, cores=1)
    assert gp.grm(store, KERNELS, cores=3).identical(alone)
    assert gp.grm(store, KERNELS, client=client).identical(alone)


def test_selection_and_filters_use_the_selected_lines():
    markers = random_markers(6, 90, 400, missing=0.2)
    lines, names = (
        markers.index[::-2],
        markers.columns[np.random.default_rng(0).permutation(400)[:250]],
    )
    view = (
        gp.import_genotypes(markers, chunks=(64, 16))
        .filter(min_maf=0.2)
        .select(lines=lines, markers=names)
    )
    part = markers.loc[lines, names]
    common = (part.mean() / 2).between(0.2 - 1e-9, 0.8 + 1e-9)
    part = part.loc[:, common & (part.isna().mean() <= 0.25)]
    result = gp.grm(view, max_missing=0.25)
    assert 50 < result.attrs["markers"] == part.shape[1] < common.sum() < 250
    assert list(result["line"].values) == list(lines)
    np.testing.assert_allclose(result, textbook.kernels(part)[0], **EXACT)


def test_new_lines_are_matched_by_marker_and_read_in_the_training_coding():
    training = random_markers(7, 30, 50)
    new = pd.DataFrame(np.eye(2, 50), ["a", "b"], training.columns)  # Holds only 0 and 1.
    shuffled = new.iloc[:, ::-1].assign(extra=1)
    np.testing.assert_allclose(
        gp.grm(training, new=shuffled), textbook.kernels(training, new)[0], **EXACT
    )
    partial = gp.grm(training, new=new.iloc[:, 1:])
    np.testing.assert_allclose(partial, textbook.kernels(training, new.assign(M0=None))[0], **EXACT)
    assert "49 of 50 markers found" in partial.attrs["audit"]
    with pytest.raises(gp.InputError, match="It lacks 'M0', 'M1'"):
        gp.grm(training, new=new.iloc[:, 30:])


def test_new_lines_keep_a_coding_that_their_values_show():
    markers = random_markers(7, 30, 50)
    np.testing.assert_allclose(gp.grm(markers, new=markers[:3] - 1), gp.grm(markers)[:3], **EXACT)
    inbred = markers.clip(upper=1)
    np.testing.assert_allclose(gp.grm(inbred, new=2 * inbred[:3]), gp.grm(inbred)[:3], **EXACT)


def test_shuffled_markers_decode_each_chunk_once(monkeypatch):
    store = gp.import_genotypes(random_markers(9, 10, 20_000), chunks=(1000, 10))
    shuffled = store.select(markers=np.random.default_rng(0).permutation(store.markers))
    monkeypatch.setattr(call_reader, "read_chunk", spy := mock.Mock(wraps=call_reader.read_chunk))
    gp.grm(shuffled, cores=1)
    assert spy.call_count == 20


def test_too_many_lines_are_refused():
    with pytest.raises(gp.InputError, match="30,000 lines at most"):
        gp.grm(random_markers(8, 30_001, 2))


def test_the_graph_grows_slowly_with_markers():
    side = sides.Side(None, 4096, np.arange(3000), np.arange(5_000_000))
    sizes = [part.stop - part.start for part in side.marker_parts(tiles=1)]
    assert sum(sizes) == 5_000_000
    assert len(sizes) < 50
    assert max(sizes) < 1.1 * min(sizes)


def test_kernels_are_exact_without_vector_extensions():
    check = """
from tests import test_grm
for route in list(test_grm.ROUTES)[:4]:
    test_grm.test_kernels_equal_their_definitions(route)
"""
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": ""}
    subprocess.run(
        [sys.executable, "-c", check], env=environment, check=True, cwd=Path(__file__).parents[1]
    )
