"""What a file's start suggests is checked against its rest. Python's own readers say what is right."""

import csv
import io
import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.base.errors import InputError
from opt_prep.files import text_files

FILLER = [["Owls hunt. " * 100, "Owls nap."]] * 70
CELLS = (
    st.lists(st.sampled_from(['"', "\t", "\n", ",", ";", "Go on", " 12", "é", "."]), min_size=1, max_size=5)
    .map("".join)
    .filter(lambda cell: cell.strip(" \t\n,;"))
)
ROWS = st.lists(st.lists(CELLS, min_size=2, max_size=2), min_size=1, max_size=4)


def texts(found):
    return [[row["source"], row["target"]] for row in found.rows]


def written(rows, **dialect):
    csv.writer(out := io.StringIO(), **dialect).writerows([["source", "target"], *rows])
    return out.getvalue()


@settings(max_examples=120)
@given(ROWS, st.sampled_from(",;\t"), st.sampled_from(["utf-8", "utf-16"]), st.booleans())
def test_quoted_files(save, read, rows, delimiter, encoding, late):
    rows = FILLER + rows if late else rows + FILLER
    save("a.csv", written(rows, delimiter=delimiter).encode(encoding))
    assert texts(read("a.csv", quoting="double")) == rows
    try:
        assert texts(read("a.csv")) == rows
    except InputError as error:
        assert delimiter == "\t"
        assert "--quoting" in str(error)


@settings(max_examples=150)
@given(ROWS, st.booleans())
def test_files_that_never_quote_lose_no_row(save, read, rows, late):
    rows = [[cell.replace("\t", " ").replace("\n", " ") for cell in row] for row in rows]
    rows = FILLER + rows if late else rows + FILLER
    save("a.tsv", written(rows, delimiter="\t", quoting=csv.QUOTE_NONE, quotechar=None))
    assert texts(read("a.tsv", quoting="none")) == rows
    try:
        found = read("a.tsv", on_error="skip")
    except InputError as error:
        assert "--quoting" in str(error)
    else:
        assert len(found.rows) + len(found.rejects) == len(rows)


@settings(max_examples=40)
@given(
    st.lists(
        st.fixed_dictionaries(
            {"source": CELLS, "target": st.lists(CELLS, max_size=2)},
            optional={"labels": st.integers(0, 3), "pair_id": CELLS},
        ),
        min_size=1,
        max_size=3,
    ),
    st.sampled_from([".jsonl", ".json"]),
)
def test_json(save, read, rows, suffix):
    found = read(save(f"a{suffix}", [{"source": "Owls. " * 20_000, "target": ""}] * 12 + rows))
    for row, given_row in zip(found.rows[12:], rows, strict=True):
        assert [row[name] for name in ("source", "target", "label")] == [
            given_row.get(name) for name in ("source", "target", "labels")
        ]
        assert row["id"] == given_row.get("pair_id", row["id"])


def test_a_quoted_first_row_longer_than_the_sample(read):
    rows = [["Title\tOne.", "Owls hunt. " * 8000], ['He said "hi".', "C d."]]
    pd.DataFrame(rows, columns=["source", "target"]).to_csv("a.tsv", sep="\t", index=False)
    assert texts(read("a.tsv")) == rows


@pytest.mark.parametrize("end", ['A pipe of 12"\tG h.\n', '12" long\tG h.\n', ""])
def test_a_late_quote_that_joins_rows_stops_even_a_run_that_skips(end, save, read):
    save("a.tsv", written(FILLER, delimiter="\t") + '"Go on, he said.\tA b.\nC d.\tE f.\n' + end)
    with pytest.raises(InputError, match=r"a\.tsv, row 71: .*--quoting none"):
        read("a.tsv", on_error="skip")


def test_a_late_quoted_field_in_a_file_that_seemed_to_have_none(save, read):
    save("a.tsv", 'source\ttarget\nA 12" pipe.\tb\n' + "Owls hunt.\tb\n" * 6000 + '"He said ""hi""."\tb\n')
    with pytest.raises(InputError, match="--quoting double"):
        read("a.tsv")


@pytest.mark.parametrize(
    "first", [[], [f"Sentence {n} is here." for n in range(5000)], ["word " * 20_000], ""]
)
@pytest.mark.parametrize("spell", [repr, json.dumps])
def test_printed_lists_after_an_empty_or_long_first_row(first, spell, save, read):
    rows = [[first, ["A b."]], [["One."], ["C d.", "E f."]]]
    assert (
        texts(
            read(
                save(
                    "a.csv", written([[cell if cell == "" else spell(cell) for cell in row] for row in rows])
                )
            )
        )
        == rows
    )


def test_printed_lists_after_texts_and_in_a_table_of_documents(save, read):
    save("docs.csv", [{"id": "a", "text": "One. Two."}, {"id": "b", "text": "['One.', 'Two.']"}])
    assert texts(read(save("a.csv", "source_id,target_id\na,b\n"), docs="docs.csv")) == [
        ["One. Two.", ["One.", "Two."]]
    ]


def test_a_late_row_that_names_files(save, read):
    save("b.txt", "Text.")
    found = read(save("a.csv", written([["One.", "Two."], ["b.txt", "b.txt"], ["see c.txt", "b.txt"]])))
    assert list(found.rejects) == [1]
    assert "source_path" in found.rejects[1]


NUMBERED = {"source_col": "2", "target_col": "3"}


def test_remarks_after_the_numbered_columns(save, read):
    body = "4.0\tOwls hunt.\tOwls nap.\n" * 3 + "2.5\tBees dance.\tBees hum.\tnote\tmore\n"
    assert texts(read(save("a.tsv", body), **NUMBERED))[3:] == [["Bees dance.", "Bees hum."]]
    assert list(read(save("a.csv", body.replace("\t", ",")), **NUMBERED).rejects) == [3]


def test_a_header_above_numbered_columns(save, read):
    body = "1\tOwls hunt.\tOwls nap.\n0\tBees dance.\tCats nap.\n"
    assert len(read(save("a.tsv", "Quality\t#1 String\t#2 String\n" + body), **NUMBERED).rows) == 2
    assert len(read(save("a.tsv", "NA\tOwls\tBees\n1\tCats\tDogs\n"), **NUMBERED).rows) == 2
    save("a.tsv", "kind\tfirst\tsecond\nnews\tOwls hunt.\tOwls nap.\n")
    with pytest.raises(InputError, match="--header yes or --header no"):
        read("a.tsv", **NUMBERED)
    assert [len(read("a.tsv", header=answer, **NUMBERED).rows) for answer in ("yes", "no")] == [1, 2]


@pytest.mark.parametrize("delimiter", "\t;|")
def test_listed_columns_are_split_on_the_real_delimiter(delimiter, save, read):
    rows = [
        ["7", "Owls, bats, moths, and mice, all wake, at dusk, daily", "Yes, so"],
        ["8", "Cats nap", "No"],
    ]
    with pytest.raises(InputError, match=r"Columns found: '7', 'Owls, bats, .*', 'Yes, so'\."):
        read(save("a.txt", "".join(delimiter.join(row) + "\n" for row in rows)))


@pytest.mark.parametrize("block", [1, 9, 1 << 20])
@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_blank_rows_are_counted_once_however_the_run_is_shared(block, end, save, cli, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", block)
    save("a.csv", end.join(["source,target", ",", "a,b", ",", "", " , ", "c,d", "e,f", ","]))
    for rank in range(2):
        cli("select", "a.csv", "--out", "o", "--shard-size", 1, "--rank", rank, "--world-size", 2)
    assert "passed over 4 blank rows" in cli("select", "a.csv", "--out", "o", "--shard-size", 1).stderr


def test_blank_rows_of_a_sheet_are_counted(save, cli):
    save("a.xlsx", [{"source": text, "target": text} for text in ("a", None, "b")])
    assert "passed over 1 blank row\n" in cli("select", "a.xlsx", "--out", "o").stderr
