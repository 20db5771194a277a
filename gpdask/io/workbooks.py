"""The cells of a workbook. `book.xlsx#Yield` names one of its sheets."""

import io
import os
import re
import zipfile
from typing import Any

from gpdask.errors import InputError, listing, unknown
from gpdask.io.files import Location, open_raw

MOST_BYTES = 2**31
_NAME = re.compile(r"(.*\.(?:xlsx|xlsm|xlsb|xls|ods))(?:#(.+))?", re.IGNORECASE)
_LEAST_ROWS = 3


def is_workbook(location: Location) -> bool:
    """Some programs give plain text the ending .xls."""
    if not (match := _NAME.fullmatch(os.fspath(location))):
        return False
    with open_raw(match[1]) as file:
        return file.read(2) in (b"PK", b"\xd0\xcf")


def read_sheet(location: Location) -> list[list[Any]]:
    """The rows of the named sheet, or else of the only one that holds a table."""
    from python_calamine import CalamineError, CalamineWorkbook

    match = _NAME.fullmatch(os.fspath(location))
    path, name = match.groups() if match else (location, None)
    with open_raw(path) as file:
        content = io.BytesIO(file.read())
        members = zipfile.ZipFile(content).infolist() if zipfile.is_zipfile(content) else []
    if sum(member.file_size for member in members) > MOST_BYTES:
        raise InputError(f"{path} unpacks to over {MOST_BYTES:,} bytes, which is the limit.")
    content.seek(0)
    try:
        book = CalamineWorkbook.from_filelike(content)
        if name and name not in book.sheet_names:
            raise InputError(f"{path}: {unknown('sheet', name, book.sheet_names)}")
        sheets = {
            title: book.get_sheet_by_name(title, load_merged_cells=False).to_python(
                skip_empty_area=False
            )
            for title in ([name] if name else book.sheet_names)
        }
    except CalamineError as error:
        raise InputError(f"{path} cannot be read as a workbook: {error}") from error
    for telling in (_is_table, _has_numbers):
        sheets = {title: rows for title, rows in sheets.items() if telling(rows)} or sheets
    if len(sheets) > 1:
        raise InputError(
            f"{path} has the sheets {listing(sheets, 10)}. Name one, as in "
            f"{f'{path}#{next(iter(sheets))}'!r}."
        )
    return next(iter(sheets.values()))


def _is_table(rows: list[list[Any]]) -> bool:
    return sum(len(row) - row.count("") > 1 for row in rows) >= _LEAST_ROWS


def _has_numbers(rows: list[list[Any]]) -> bool:
    return 2 * sum(any(isinstance(cell, int | float) for cell in row) for row in rows) > len(rows)
