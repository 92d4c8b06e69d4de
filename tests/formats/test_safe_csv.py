import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.formats.safe_csv import csv_line, safe_cell


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\tx", "\x00=1", "＝1"])
def test_a_formula_becomes_text(text):
    assert safe_cell(text).startswith("'")


@pytest.mark.parametrize("value", ["a = b - c", "one; two", "007", "", -1.5, -2, None])
def test_other_values_stay_as_they_are(value):
    assert safe_cell(value) == value


@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=8), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_the_readers_separator(cells, separator):
    rows = csv.reader(io.StringIO(csv_line(cells), newline=""), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.strip(" ").startswith(tuple("=+-@"))]
