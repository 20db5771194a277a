"""Columns and rows of a genotype table that hold no calls."""

import pandas as pd
import pytest

import gpdask as gp
from tests.writers import assert_holds, hapmap_text

NUMBERS = pd.DataFrame(
    [[0, 1, 2, 0], [2, 1, 0, 2], [1, 0, 2, 2], [0, 2, 0, 1]],
    pd.Index(["Lx7", "Lx8", "Lx9", "Morex"], name="line"),
    pd.Index(["m1", "m2", "m3", "m4"], name="marker"),
)
LETTERS = NUMBERS.map(["AA", "AG", "GG"].__getitem__)


@pytest.fixture
def read(tmp_path):
    def read(table, **options):
        text = table if isinstance(table, str) else table.to_csv(index=False, **options)
        (path := tmp_path / "calls.txt").write_text(text)
        return gp.import_genotypes(path)

    return read


@pytest.mark.parametrize("calls", [NUMBERS, LETTERS, NUMBERS.T, LETTERS.T])
@pytest.mark.parametrize("sep", [",", "\t", " "])
def test_ids_after_the_calls(read, calls, sep):
    table = calls.reset_index()
    assert_holds(read(table[[*calls.columns, calls.index.name]], sep=sep), NUMBERS)


@pytest.mark.parametrize("place", [1, 5])
@pytest.mark.parametrize(
    ("calls", "heading", "cells"),
    [
        (NUMBERS, "notes", ["", 'poor, "redo"', "", ""]),
        (NUMBERS, "Bemerkung", ["", "schlecht", "", ""]),
        (NUMBERS, "family", [1, 1, 2, 2]),
        (NUMBERS, "yield", [1.3, 0.7, 1.9, 1.1]),
        (LETTERS, "pedigree", ["A/B", "A/B", "A/C", "A/C"]),
        (NUMBERS.T, "MAF", [0.25, 0.5, 0.5, 0.25]),
        (NUMBERS.T, "F_MISS", [0.1, 0.2, 0.3, 0]),
        (NUMBERS.T, "comments", [""] * 4),
        (LETTERS.T, "Ref_allele", ["A"] * 4),
        (LETTERS.T, "Ancestral", ["G"] * 4),
    ],
)
def test_other_columns_are_passed_over_and_named(read, calls, heading, cells, place):
    table = calls.reset_index()
    table.insert(place, heading, cells)
    genotypes = read(table)
    assert_holds(genotypes, NUMBERS)
    assert heading in genotypes.import_notes[0]


@pytest.mark.parametrize("place", [1, 5])
def test_a_map_with_an_unknown_column(read, place):
    table = NUMBERS.T.reset_index()
    for heading, cells in (("pos", [1, 2, 1, 2]), ("gpos", [0, 1, 0, 1]), ("chr", [1, 1, 2, 2])):
        table.insert(place, heading, cells)
    if place > 1:
        del table["gpos"]
    genotypes = read(table)
    assert_holds(genotypes, NUMBERS)
    assert list(genotypes.marker_details()["position"]) == [1, 2, 1, 2]


def test_a_cultivar_named_like_an_allele(read):
    calls = NUMBERS.rename(index={"Lx7": "Major", "Morex": "Minor"})
    assert_holds(read(calls.T.reset_index()), calls)


@pytest.mark.parametrize(("counter", "name"), [("Entry", "Name"), ("X", "Strain")])
def test_names_come_before_running_numbers(read, counter, name):
    table = NUMBERS.reset_index(names=name)
    table.insert(0, counter, [1, 2, 3, 4])
    assert_holds(read(table), NUMBERS)


@pytest.mark.parametrize(
    ("calls", "rows"),
    [
        (NUMBERS, "chr,1,1,2,2\ncM,0,1,0,1\nbp,1,2,1,2\n"),
        (LETTERS, "REF,A,A,A,A\nALT,G,G,G,G\n"),
        (LETTERS, "alleles,A/G,A/G,A/G,A/G\nchr,1,1,2,2\npos,10,20,30,40\n"),
        (NUMBERS.T, "population,1,1,2,2\n"),
        (LETTERS.T, "-,-,-,-,-\n"),
    ],
)
def test_rows_above_the_calls(read, calls, rows):
    assert_holds(read(calls.to_csv().replace("\n", f"\n{rows}", 1)), NUMBERS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NUMBERS.to_csv() + "Mean,0.75,1,1,1.25\n", "line 6: 'Mean' names a statistic"),
        (NUMBERS.T.to_csv() + "call rate,1,1,1,1\n", "line 6: 'call rate' names a statistic"),
        ("line,m1,m1,m2,m2\na,A,G,C,C\nb,A,A,C,T\n", "two columns for each marker"),
        ("line,m1,m1.1,m2,m2.1\na,A,G,C,C\nb,A,A,C,T\n", "two columns for each marker"),
        ("line,m1_1,m1_2,m2_1,m2_2\na,A,G,C,C\nb,A,A,C,T\n", "two columns for each marker"),
        ("line,m1,m1,m2,m2\na,1,2,1,1\nb,2,2,1,2\n", "two columns for each marker"),
        ("line,m1,m2\na,0/0,0/1\nb,1/1,./.\n", "a call as in VCF"),
    ],
)
def test_refusals(read, text, message):
    with pytest.raises(gp.InputError, match=message):
        read(text)


def test_lines_named_like_design_variables(read):
    names = {"Lx7": "Check", "Morex": "Local Variety"}
    assert_holds(read(NUMBERS.rename(index=names).T.reset_index()), NUMBERS.rename(index=names))


def test_hapmap_has_eleven_labels_whatever_the_lines_are_called(read):
    names = {"Lx7": "Major", "Lx8": "Center", "Morex": "Status"}
    genotypes = read(hapmap_text(LETTERS.rename(index=names)))
    assert_holds(genotypes, NUMBERS.rename(index=names))


@pytest.mark.parametrize(
    "frame",
    [
        NUMBERS.assign(family=[1, 1, 2, 2]),
        NUMBERS.T.assign(chr=[1, 1, 2, 2], pos=[1, 2, 1, 2]),
        LETTERS.T.assign(chrom="1A", pos=[10, 20, 30, 40]).reset_index(),
    ],
)
def test_labels_in_a_data_frame(frame):
    assert_holds(gp.import_genotypes(frame), NUMBERS)


@pytest.mark.parametrize(
    ("cells", "positions"),
    [
        (["560", "34.000", "1.234.567", "NA"], [560, 34000, 1234567, -1]),
        (["560", "34,000", "1,234,567", ""], [560, 34000, 1234567, -1]),
        (["0", "1,250", "1,5", "12,75"], [0, 1.25, 1.5, 12.75]),
    ],
)
def test_positions_follow_the_marks_of_their_column(read, cells, positions):
    genotypes = read(NUMBERS.T.assign(chr=1, pos=cells).reset_index(), sep=";")
    assert list(genotypes.marker_details()["position"]) == positions


def test_running_numbers_that_are_headed_as_ids_are_the_ids(read):
    genotypes = read("GID,name,m1,m2,m3,m4\n1,Morex,0,1,2,0\n2,Barke,2,1,0,2\n")
    assert list(genotypes.lines) == ["1", "2"]
