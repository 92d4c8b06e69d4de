import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from opt_prep.files.row_writer import csv_line, safe_text


@pytest.mark.parametrize("text", ["=1+1", "+1", "-1", "@SUM(A1)", "  =1", "\tx", "\x00=1", "＝1"])
def test_a_formula_becomes_text(text):
    assert safe_text(text).startswith("'")


@pytest.mark.parametrize("value", ["a = b - c", "one; two", "007", "", -1.5, -2, None])
def test_other_values_stay_as_they_are(value):
    assert csv_line([value, 0]) == f"{'' if value is None else value},0\r\n"


@given(st.lists(st.text('=;,"\t\r\n aé', max_size=6) | st.floats() | st.booleans() | st.none(), min_size=1))
def test_it_quotes_as_the_standard_library_does(cells):
    csv.writer(expected := io.StringIO()).writerow(
        safe_text(each) if isinstance(each, str) else each for each in cells
    )
    assert csv_line(cells) == expected.getvalue()


@given(st.lists(st.text('=+-@;,"\t\r\n a', max_size=8), min_size=1, max_size=3), st.sampled_from(",;\t"))
def test_no_cell_is_a_formula_whatever_the_readers_separator(cells, separator):
    rows = csv.reader(io.StringIO(csv_line(cells), newline=""), delimiter=separator)
    assert not [cell for row in rows for cell in row if cell.strip(" ").startswith(tuple("=+-@"))]
