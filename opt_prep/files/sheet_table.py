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
    """The one sheet of a workbook whose header fits, or else its first sheet that is not empty."""

    def __init__(self, content: FileContent, options: ReadOptions, is_header: HeaderTest) -> None:
        sheets = _read_workbook(content, options.sheet)
        headers = {name: find_header(_top_rows(cells), is_header, options) for name, cells in sheets.items()}
        fitting = [name for name, header in headers.items() if header]
        if len(fitting) > 1:
            raise InputError(
                f"{content.label}: the sheets {_listed(fitting)} all fit; choose one with --sheet"
            )
        filled = [name for name, cells in sheets.items() if cells]
        name = (fitting or filled or list(sheets))[0]
        cells = sheets[name]
        header = headers[name] or unrecognised_header(_top_rows(cells), is_header, options)
        header.check(content.label)

        filled_rows = list(cells)
        # The numbers that the spreadsheet shows for the header and for each record.
        self._header_row = filled_rows[header.rows - 1] if header.rows and cells else 0
        self._numbers = filled_rows[header.rows :]
        super().__init__(_as_table(cells, self._numbers, header), options)
        self.header = header
        # What is wrong with a cell, by its record and the name of its column.
        self._broken: dict[tuple[int, str], str] = {}
        for record, number in enumerate(self._numbers):
            for column, cell in cells[number].items():
                if isinstance(cell, _Broken) and column < len(header.names):
                    self._broken[record, header.names[column]] = str(cell)
        if len(sheets) > 1:
            self.notes.append(f"sheet {name!r}")
        self.notes += header.notes()

    def find_chunks(self, request: ColumnRequest, start: Position) -> Iterator[Chunk]:
        gaps = np.diff([self._header_row, *self._numbers]) - 1
        for chunk in super().find_chunks(request, start):
            yield replace(chunk, blanks=gaps[chunk.records])

    def parse(self, chunk: Chunk, request: ColumnRequest) -> RawRows:
        rows = super().parse(chunk, request)
        if self._broken:
            for row, record in enumerate(chunk.records.tolist()):
                for name in rows.columns:
                    cell = self._broken.get((record, name))
                    if cell:
                        cause = f"{name!r} holds {cell}; correct it in the spreadsheet, and save"
                        rows.faults.setdefault(row, cause)
        return self.interpret(rows, request)

    def locate(self, record: int) -> str:
        return f"row {self._numbers[record]} of the sheet"


def _read_workbook(content: FileContent, chosen: str | None) -> dict[str, _Cells]:
    """Read the chosen sheet, or else all visible ones, by name."""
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
        wanted = [chosen] if chosen else visible or names
        return {name: _read_sheet(book[name]) for name in wanted}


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
    for match in _FORMULA.finditer(xml):
        row, column = coordinate_to_tuple(match[1].decode())
        if row in cells and b't="str"' not in match[0]:
            cells[row].setdefault(column - 1, _Broken("a formula without a stored result"))
    for match in _MERGED.finditer(xml):
        column, top, _, bottom = range_boundaries(match[1].decode())
        for row in range(top + 1, bottom + 1):
            if row in cells:
                cells[row][column - 1] = cells.get(top, {}).get(column - 1, "")
    return cells


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "e":
        return _Broken(f"the error {value}")
    if isinstance(value, str):
        # Excel stores a control character as _x000D_.
        return re.sub("_x(00[01][0-9A-F])_", lambda match: chr(int(match[1], 16)), value)
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float) and float(value).is_integer() and abs(value) < 1e21:
        # An id such as 007 is the number 7 in the format 000.
        digits = len(cell.number_format) if set(cell.number_format) == {"0"} else 0
        return str(int(value)).zfill(digits)
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return str(value.date())
    return str(value)


def _top_rows(cells: _Cells) -> list[list[str]]:
    """Return the rows among which the header is looked for, each with at least three cells."""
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
