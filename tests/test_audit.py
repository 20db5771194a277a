"""The audit, `info`, and the files that a GRM is written to."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gpdask as gp
from gpdask.data.audit import audit_variables, called_lines
from gpdask.data.matching import match_rows
from gpdask.data.near_misses import find_near_misses
from gpdask.io.matrices import read_matrix
from gpdask.io.phenotypes import read_phenotypes

nan = np.nan
CALLS = pd.DataFrame(
    [[0, 1, 2, 0], [0, 1, nan, 2], [0, 0, nan, 2], [nan] * 4],
    ["B73", "Mo17", "CML-5", "failed"],
    ["fixed", "m", "sparse", "m"],
)
TABLE = pd.DataFrame({"line": ["b73", "B73", " Mo17", "CML5", "CML5", None], "y": range(6)})


def test_the_printed_audit():
    genotypes, audit = called_lines(gp.import_genotypes(CALLS))
    assert audit[1:] == [
        "37.5% of calls are missing, and 20% heterozygous.",
        "1 line without any call left out: 'failed'.",
        "1 marker ID repeated, and all copies kept: 'm'.",
    ]
    assert match_rows(read_phenotypes(TABLE), genotypes.lines, None).audit == [
        "2 lines, with 3 records, matched by the column 'line'.",
        "1 ID matched only when case was ignored: 'b73'.",
        "1 ID matched only when surrounding space was ignored: ' Mo17'.",
        "1 line left out for want of genotypes (2 records): 'CML5'.",
        "1 genotyped line without a record: 'CML-5'.",
        "1 record left out for want of an ID.",
        "1 ID may be misspelled: 'CML5' for 'CML-5'.",
    ]


def test_the_full_account():
    genotypes = gp.import_genotypes(CALLS)
    match = match_rows(read_phenotypes(TABLE), genotypes.lines[:3], None)
    markers = genotypes.filter(max_missing=0.5).usable_markers(genotypes.stored_statistics())
    account = audit_variables(genotypes, [match], markers)
    assert {name: array.values.tolist() for name, array in account.variables.items()} == {
        "genotyped_line": ["B73", "Mo17", "CML-5", "failed"],
        "line_records": [2, 1, 0, 0],
        "line_missing_rate": [0, 0.25, 0.25, 1],
        "line_heterozygous_rate": [1 / 4, 1 / 3, 0, 0],
        "unmatched_id": ["CML5", ""],
        "unmatched_records": [2, 1],
        "unmatched_suggestion": ["CML-5", ""],
        "dropped_marker": ["fixed", "sparse"],
        "dropped_reason": ["no variation", "no variation"],
    }


@pytest.mark.parametrize(
    ("given", "line"),
    [
        ("7", "007"),
        ("518.29", "518.290"),
        ("100000", "1E5"),
        ("X33.16", "33-16"),
        ("Z001E0001", "Z001E0001:250021125"),
        ("IRIS_313", "IRIS_313_IRIS_313"),
        ("M017", "Mo17"),
        ("Nipponbar", "Nipponbare"),
    ],
)
def test_near_misses(given, line):
    assert find_near_misses([given, "L12"], [line, "L13", "Kasalath"]) == {given: line}


def test_a_table_that_shares_no_ids_gets_suggestions():
    with pytest.raises(gp.InputError, match="'B_73' for 'B73'"):
        match_rows(read_phenotypes(TABLE.assign(line="B_73")), CALLS.index.to_numpy(object), None)


def test_info_tells_each_kind_of_input(tmp_path, markers, phenotypes):
    markers.iloc[:, :6].to_csv(calls := tmp_path / "calls.csv")
    phenotypes.to_csv(traits := tmp_path / "traits.csv")
    gp.import_genotypes(calls, tmp_path / "g.zarr")
    for source in (calls, tmp_path / "g.zarr"):
        info = gp.info(source)
        assert (info.kind, info["lines"], info["markers"]) == ("genotypes", 90, 6)
        assert info["missing rate"] == pytest.approx(markers.iloc[:, :6].isna().mean(axis=None))
    info = gp.info(traits)
    assert (info.kind, info["traits"]) == ("phenotypes", ["height", "yield"])
    assert info.columns.loc["yield", "values"] == phenotypes["yield"].count()
    gp.cross_validate(markers, traits, folds=2, replicates=1, out=tmp_path / "study")
    assert gp.info(tmp_path / "study")["model"] == ["gblup"]
    gp.fit(markers, traits).save(tmp_path / "model.zarr")
    assert "model" in str(gp.info(tmp_path / "model.zarr")).partition("\n")[0].partition(": ")[2]


def test_a_grm_in_each_format(tmp_path, markers):
    matrix = gp.grm(markers)
    for name in ("g.csv", "g.zarr", "g.grm.bin"):
        gp.write_grm(matrix, tmp_path / name)
        with pytest.raises(gp.InputError, match="already exists"):
            gp.write_grm(matrix, tmp_path / name)
    np.testing.assert_allclose(read_matrix(tmp_path / "g.csv"), matrix, atol=1e-11)
    stored = xr.open_zarr(tmp_path / "g.zarr")["relationship"]
    np.testing.assert_array_equal(stored, matrix)
    assert stored["line"].values.tolist() == list(markers.index)

    lower = matrix.values[np.tril_indices(len(matrix))].astype("float32")
    np.testing.assert_array_equal(np.fromfile(tmp_path / "g.grm.bin", "<f4"), lower)
    counts = np.fromfile(tmp_path / "g.grm.N.bin", "<f4")
    assert counts.tolist() == [matrix.attrs["markers"]] * len(lower)
    assert (tmp_path / "g.grm.id").read_text().split()[1::2] == list(markers.index)
    with pytest.raises(gp.InputError, match="one set of lines"):
        gp.write_grm(matrix[:5], tmp_path / "part.grm")
    assert len(list(tmp_path.iterdir())) == 5
