"""The workbooks of LibreOffice and of Excel before 2007."""

import zipfile

import numpy as np
import pandas as pd
import pytest

import gpdask as gp
from gpdask.data.records import join_records
from gpdask.data.roles import Roles
from gpdask.io.phenotypes import read_phenotypes
from tests.writers import assert_holds

LINES = ["007", "15", "Süd", "518.290"]
ROWS = [
    ["Trial 2026"],
    [""],
    ["line", "m1", "m2"],
    ["007", 0, 2],
    [15, 2, ""],
    ["Süd", 1, 0],
    ["518.290", -999, 1.5],
]
VALUES = [[0, 2], [2, np.nan], [1, 0], [np.nan, 1.5]]


def write_xls(path):
    book = pytest.importorskip("xlwt").Workbook()
    book.add_sheet("empty")
    sheet = book.add_sheet("data")
    for row, cells in enumerate(ROWS):
        for column, cell in enumerate(cells):
            sheet.write(row, column, cell)
    book.save(path)


def write_ods(path):
    def cell(value):
        if isinstance(value, str):
            held = f'office:value-type="string"><text:p>{value}</text:p>'
        else:
            held = f'office:value-type="float" office:value="{value}">'
        return f"<table:table-cell {held}</table:table-cell>"

    rows = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in ROWS)
    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="data">{rows}</table:table>')


@pytest.mark.parametrize(("name", "write"), [("a.xls", write_xls), ("a.ods", write_ods)])
def test_genotypes_and_phenotypes(tmp_path, name, write):
    write(path := tmp_path / name)
    assert_holds(gp.import_genotypes(path), pd.DataFrame(VALUES, LINES, ["m1", "m2"]))
    records = join_records(read_phenotypes(path), np.array(LINES, object), Roles())
    np.testing.assert_array_equal(records.values.T, VALUES)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(gp.InputError, match="cannot be read as a workbook"):
        gp.import_genotypes(path)
