import datetime

import openpyxl
import pytest

from opt_prep.base.errors import InputError


def workbook(**sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return book


def test_a_sheet_as_people_lay_it_out(read):
    rows = [
        ["Pairs for May"],
        [],
        [None, " ID", "Text 1", "Text 2", "Label", "Day"],
        [None, 7, "One._x000D_\nTwo.", 1984, True, datetime.datetime(2020, 5, 1)],
        [],
        [None, 8.0, None, None, "0.0"],
    ]
    book = workbook(Notes=[["Made by hand"]], Data=rows)
    book["Data"]["B4"].number_format = "000"
    book["Data"].merge_cells("C4:C6")
    book.save("a.xlsx")
    found = read("a.xlsx", keep="Day")
    assert found.pairs == [
        {"id": "007", "source": "One.\r\nTwo.", "target": "1984", "label": 1},
        {"id": "8", "source": "One.\r\nTwo.", "target": "", "label": 0},
    ]
    assert found.column("Day") == ["2020-05-01", ""]
    assert found.inputs[0].place(1) == "a.xlsx, row 2 (row 6 of the sheet)"


def test_several_fitting_sheets_need_a_choice(read):
    workbook(A=[["source", "target"], ["a", "b"]], B=[["source", "target"], ["c", "d"]]).save("a.xlsx")
    with pytest.raises(InputError, match=r"'A', 'B'.*--sheet"):
        read("a.xlsx")
    with pytest.raises(InputError, match="no sheet 'C'"):
        read("a.xlsx", sheet="C")
    assert read("a.xlsx", sheet="B").column("source") == ["c"]


def test_cells_without_a_value_are_not_empty_documents(read):
    rows = [["source", "target", "note"], ["#REF!", "b"], ["a", "=A1&B1"], ["a", "b", "#DIV/0!"]]
    workbook(A=rows).save("a.xlsx")
    found = read("a.xlsx")
    assert "'source' holds the error #REF!" in found.rejects[0]
    assert "a formula without a stored result" in found.rejects[1]
    assert len(found.rows) == 1


def test_a_stray_cell_far_away_costs_no_memory(read):
    book = workbook(A=[["source", "target"], ["a", "b"]])
    book["A"]["XFD50000"] = " "
    book.save("a.xlsx")
    assert read("a.xlsx").column("source") == ["a"]
