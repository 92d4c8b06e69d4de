"""The compiled parser against its plain twin, Python's csv."""

import csv
import io

from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.base import arrays
from opt_prep.files import csv_table
from opt_prep.files.csv_table import NO_QUOTE, Dialect
from opt_prep.files.text_files import RecordBlock

PIECES = st.sampled_from(['"', '""', ",", ";", "\n", "\r", "\r\n", " ", "a", "é", "\0", "x" * 63])
TEXTS = st.lists(PIECES, max_size=25).map("".join)


def parse(text, dialect):
    """The records' fields, and None for a malformed record."""
    data = arrays.read_only(text.encode())
    block = RecordBlock(data, *csv_table.find_records(data, dialect, True))
    fields = csv_table.split_fields(block, dialect, 26)
    columns = [
        arrays.text(*csv_table.unquote(data, starts, ends, dialect)).to_pylist()
        for starts, ends in zip(fields.starts, fields.ends, strict=True)
    ]
    rows = zip(zip(*columns, strict=True), fields.counts, strict=True)
    return [list(row[:count]) if count > 0 else None for row, count in rows]


def not_blank(rows):
    return [row for row in rows if row is None or "".join(row).strip(" ")]


@settings(max_examples=150)
@given(st.lists(st.lists(TEXTS | st.text(), min_size=1, max_size=4), max_size=5), st.sampled_from(",;\t|"))
def test_what_csv_writes_is_read_back(rows, delimiter):
    csv.writer(out := io.StringIO(), delimiter=delimiter, quoting=csv.QUOTE_ALL).writerows(rows)
    assert parse(out.getvalue(), Dialect(ord(delimiter))) == rows


@settings(max_examples=400)
@given(TEXTS.map(lambda text: text.replace('" ', '"b')))
def test_any_text_is_parsed_as_csv_does_or_is_malformed_for_both(text):
    found = parse(text, Dialect(ord(",")))
    try:
        expected = list(csv.reader(io.StringIO(text, newline=""), strict=True))
    except csv.Error:
        assert None in found
    else:
        assert not_blank(found) == not_blank(expected)


@given(TEXTS)
def test_without_quoting(text):
    expected = csv.reader(io.StringIO(text, newline=""), quoting=csv.QUOTE_NONE)
    assert parse(text, Dialect(ord(","), NO_QUOTE)) == not_blank(expected)


@settings(max_examples=200)
@given(TEXTS, st.floats(0, 1))
def test_the_records_of_a_prefix_are_records_of_the_whole(text, share):
    data, dialect = arrays.read_only(text.encode()), Dialect(ord(","))
    whole = list(zip(*csv_table.find_records(data, dialect, True), strict=True))
    early = list(zip(*csv_table.find_records(data[: int(share * len(data))], dialect, False), strict=True))
    assert early == whole[: len(early)]
