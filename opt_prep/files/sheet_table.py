"""Excel workbooks. A sheet is read whole, with its cells as the texts that a CSV file would hold."""

import datetime
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.files.arrow_tables import MemoryTable
from opt_prep.files.content import FileContent
from opt_prep.files.grid import SEARCHED_ROWS, Grid, Header, find_header, unrecognised_header
from opt_prep.files.table import Chunk, ColumnRequest, HeaderTest, Position, RawRows

# Rows by their numbers, and in each the cells by their columns from 0.
_Cells = dict[int, dict[int, str]]
_MERGED = re.compile(rb'mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"')
_FORMULA = re.compile(rb'<(?:\w+:)?c r="([A-Z]+\d+)"[^>]*><(?:\w+:)?f[ >/]')


class _Broken(str):
    """What stands in a cell that has no value: an error, or a formula without a stored result."""


class SheetTable(MemoryTable, Grid):
    def __init__(self, content: FileContent, options: ReadOptions, is_header: HeaderTest) -> None:
        sheets = _read_workbook(content, options.sheet)
        headers = {name: find_header(_top_rows(cells), is_header, options) for name, cells in sheets.items()}
        fitting = [name for name, header in headers.items() if header]
        if len(fitting) > 1:
            raise InputError(
                f"{content.label}: the sheets {_listed(fitting)} all fit; choose one with --sheet"
            )
        name = (fitting or [name for name, cells in sheets.items() if cells] or list(sheets))[0]
        header = headers[name] or unrecognised_header(_top_rows(sheets[name]), is_header, options)
        header.check(content.label)
        self._numbers = list(sheets[name])[header.rows :]
        self._header_row = list(sheets[name])[header.rows - 1] if header.rows and sheets[name] else 0
        super().__init__(_as_table(sheets[name], self._numbers, header), options)
        self.header = header
        self._broken = {
            (record, header.names[column]): str(cell)
            for record, number in enumerate(self._numbers)
            for column, cell in sheets[name][number].items()
            if isinstance(cell, _Broken) and column < len(header.names)
        }
        self.notes += [f"sheet {name!r}"] * (len(sheets) > 1) + header.notes()

    def skim(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        gaps = np.diff([self._header_row, *self._numbers]) - 1
        for chunk in super().skim(request, start):
            yield replace(chunk, blanks=gaps[chunk.records])

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = super().parse(chunk, request)
        for row, record in enumerate(chunk.records.tolist() if self._broken else ()):
            for name in rows.columns:
                if cell := self._broken.get((record, name)):
                    rows.faults.setdefault(
                        row, f"{name!r} holds {cell}; correct it in the spreadsheet, and save"
                    )
        return self.interpret(rows, request)

    def locate(self, record: int) -> str:
        return f"row {self._numbers[record]} of the sheet"


def _read_workbook(content: FileContent, chosen: str | None) -> dict[str, _Cells]:
    import openpyxl

    with content.random_access() as file, warnings.catch_warnings(action="ignore"):
        with zipfile.ZipFile(file) as archive:
            if not any(name.startswith("xl/") for name in archive.namelist()):
                raise InputError(f"{content.label} is a zip archive, not an xlsx workbook; unpack it first")
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        names = [sheet.title for sheet in book.worksheets]
        if not names:
            raise InputError(f"{content.label} has no sheet that can be read; save it again")
        if chosen is not None and chosen not in names:
            raise InputError(f"{content.label} has no sheet {chosen!r}; its sheets are {_listed(names)}")
        visible = [sheet.title for sheet in book.worksheets if sheet.sheet_state == "visible"]
        return {name: _read_sheet(book[name]) for name in ([chosen] if chosen else visible or names)}


def _read_sheet(sheet: Any) -> _Cells:
    from openpyxl.utils import coordinate_to_tuple, range_boundaries

    # Some programs state a wrong size, which would cut the sheet short.
    sheet.reset_dimensions()
    cells: _Cells = {}
    for row in sheet.iter_rows():
        for cell in row:
            if cell.value is not None and str(cell.value).strip():
                cells.setdefault(cell.row, {})[cell.column - 1] = _cell_text(cell)
    # The streaming reader shows neither formulas without a stored result nor merged cells.
    with sheet._get_source() as stream:
        xml = stream.read()
    for found in _FORMULA.finditer(xml):
        row, column = coordinate_to_tuple(found[1].decode())
        if row in cells and b't="str"' not in found[0]:
            cells[row].setdefault(column - 1, _Broken("a formula without a stored result"))
    for found in _MERGED.finditer(xml):
        column, top, _, bottom = range_boundaries(found[1].decode())
        for row in filter(cells.__contains__, range(top + 1, bottom + 1)):
            cells[row][column - 1] = cells.get(top, {}).get(column - 1, "")
    return cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return _Broken(f"the error {value}")
    if isinstance(value, str):
        # Excel stores a control character as _x000D_.
        return re.sub("_x(00[01][0-9A-F])_", lambda found: chr(int(found[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and float(value).is_integer() and abs(value) < 1e21:
        # An id such as 007 is the number 7 in the format 000.
        return str(int(value)).zfill(len(cell.number_format) if set(cell.number_format) == {"0"} else 0)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _top_rows(cells: _Cells) -> list[list[str]]:
    rows = list(cells.values())[:SEARCHED_ROWS]
    return [[row.get(column, "") for column in range(max(3, max(row) + 1))] for row in rows]


def _as_table(cells: _Cells, numbers: list[int], header: Header) -> pa.Table:
    named = {column: name for column, name in enumerate(header.names) if name}
    columns = [
        arrays.strings([cells[row].get(column, "") for row in numbers], large=True) for column in named
    ]
    return pa.Table.from_arrays(columns, names=list(named.values()))


def _listed(names: list[str]) -> str:
    return ", ".join(map(repr, names))
