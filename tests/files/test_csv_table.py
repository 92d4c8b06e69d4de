import csv
import io
import json
import logging

import numpy as np
import pytest

from opt_prep.base.errors import InputError
from opt_prep.files import text_files


def written(pairs, header=("id", "source", "target", "label"), **dialect):
    rows = [list(header), *(row.values() for row in pairs)]
    csv.writer(out := io.StringIO(), **{"lineterminator": "\r\n", **dialect}).writerows(rows)
    return out.getvalue()


def relabelled(pairs, zero, one):
    return [{**row, "label": (zero, one)[row["label"]]} for row in pairs]


FORMS = {
    "bom": lambda pairs: written(pairs).encode("utf-8-sig"),
    "utf-16": lambda pairs: written(pairs, delimiter="\t").encode("utf-16"),
    "utf-16 without a mark": lambda pairs: written(pairs).encode("utf-16-be"),
    "utf-32": lambda pairs: written(pairs).encode("utf-32"),
    "cp1252": lambda pairs: written(pairs).encode("cp1252"),
    "lf": lambda pairs: written(pairs).replace("\r\n", "\n"),
    "cr": lambda pairs: written(pairs).replace("\r\n", "\r"),
    "no last line break": lambda pairs: written(pairs).rstrip(),
    "semicolons": lambda pairs: written(pairs, delimiter=";"),
    "pipes": lambda pairs: written(pairs, delimiter="|"),
    "excel's hint": lambda pairs: "sep=~\r\n" + written(pairs, delimiter="~"),
    "all quoted": lambda pairs: written(pairs, quoting=csv.QUOTE_ALL),
    "header case and spaces": lambda pairs: written(pairs, (" ID", "Source ", " TARGET ", "Label")),
    "empty rows": lambda pairs: written(pairs).replace("\r\n", "\r\n,,,\r\n\r\n  \r\n"),
    "empty columns": lambda pairs: written(pairs).replace("\r\n", ",,\r\n"),
    "title": lambda pairs: "Pairs, May\r\n\r\n" + written(pairs),
    "title and semicolons": lambda pairs: "Pairs, May;;;\r\n;;;\r\n" + written(pairs, delimiter=";"),
    "labels as 1.0": lambda pairs: written(relabelled(pairs, "0.0", "1.0")),
    "labels as 1,0": lambda pairs: written(relabelled(pairs, "0,0", "1,0"), delimiter=";"),
    "labels as TRUE": lambda pairs: written(relabelled(pairs, "FALSE", "TRUE")),
    "space after commas": lambda pairs: written(pairs, delimiter="~", quoting=csv.QUOTE_ALL).replace(
        "~", ", "
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_rows_of_the_clean_file(form, pairs, save, read):
    assert read(save("a.csv", FORMS[form](pairs))).pairs == pairs


def test_what_was_detected_is_said(pairs, save, read, caplog):
    text = "Pairs\n" + written(pairs, ("id", "Text 1", "Text 2", "label"), delimiter=";")
    with caplog.at_level(logging.INFO):
        read(save("a.csv", text.encode("cp1252")), save("b.csv", pairs))
    assert caplog.messages == [
        "a.csv: encoding cp1252; delimiter ';'; skipped 1 row(s) above the header; "
        "source 'Text 1', target 'Text 2'"
    ]


def test_line_breaks_in_300_000_fields(save, read):
    (source,) = read(save("a.csv", "source,target\n")).inputs
    save("a.csv", "source,target\n" + '"one\ntwo",three\n' * 300_000)
    texts = [batch.source.text for chunk in source.chunks(10**6) for batch in source.load(chunk).batches]
    assert sum(map(len, texts)) == 300_000
    assert {text for column in texts for text in column.unique().to_pylist()} == {"one\ntwo"}


def test_no_byte_is_lost_wherever_a_block_ends(save, read, monkeypatch):
    save("a.csv", 'source,target\r\n"a\r\nb""é",c\r\n"\r","\r\n"\r\n')
    for size in range(1, 30):
        monkeypatch.setattr(text_files, "CHUNK_BYTES", size)
        found = read("a.csv")
        assert (found.column("source"), found.column("target")) == (['a\r\nb"é', "\r"], ["c", "\r\n"])


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,only a source", "it has 2 field(s), but the header has 3"),
        ("1,a, with a comma,b", "it has 4 field(s)"),
        ('1,"a" b,c', "text follows a closing quote"),
        ("maybe,a,b", "--label-type string"),
        ("0.5,a,b", "--label-type float"),
        ("label,source,target", "it repeats the header"),
        ("2,Total,", "a row of totals"),
    ],
)
def test_a_bad_row_is_rejected_alone(row, cause, save, read):
    found = read(save("a.csv", f"label,source,target\n1,a,b\n{row}\n0,c,d\n"))
    assert list(found.rejects) == [1]
    assert cause in found.rejects[1]
    assert found.column("id") == ["a.csv:1", "a.csv:3"]


def test_an_open_quote_says_how_much_it_swallowed(save, read):
    cause = read(save("a.csv", 'source,target\na,"b\nc,d\ne,f\n')).rejects[0]
    assert "never closed" in cause
    assert "spans 3 lines" in cause


def test_a_place_names_the_line_too(save, read):
    (source,) = read(save("a.csv", 'source,target\n"a\nb",c\n\nd,e\n')).inputs
    assert source.place(1) == "a.csv, row 2 (line 5)"


@pytest.mark.parametrize(
    "texts", [['"No," he said', "a"], ['"Unclosed', 'a 5" nail', "b"], ['a 5" nail', '"All"']]
)
def test_tsv_that_never_quotes(texts, save, read):
    save("a.tsv", "source\ttarget\n" + "".join(f"{text}\tx\n" for text in texts))
    assert read("a.tsv").column("source") == texts


def test_tsv_whose_first_quote_comes_late_names_the_option(save, read):
    save("a.tsv", "source\ttarget\n" + f"{'word ' * 200}\tb\n" * 100 + '"No," he said\tb\n')
    assert "--quoting none" in read("a.tsv").rejects[100]
    assert read("a.tsv", quoting="none").column("source")[-1] == '"No," he said'


def test_an_unusual_delimiter_must_be_given(save, read):
    save("a.csv", "source~target\na~b\n")
    with pytest.raises(InputError, match=r"'source~target'.*--delimiter"):
        read("a.csv")
    assert read("a.csv", delimiter="~").column("target") == ["b"]


def test_cda_marks_become_spaces_and_label_only_positive_pairs(save, read):
    found = read(save("a.csv", '1,"Één.\x01Two, too.",b\n0,One.\x01Two.,b\n1,None.,b\n'))
    assert found.column("source") == ["Één. Two, too.", "One. Two.", "None."]
    assert found.column("source_gold_spans") == [[{"start": 4, "end": 4}], None, None]
    assert found.column("label") == [1, 0, 1]


def test_cda_with_a_first_row_longer_than_the_sample(save, read):
    assert read(save("a.csv", f'1,"{"long, " * 30_000}",b\n0,c,d\n')).column("target") == ["b", "d"]


def test_numbers_in_a_first_column_are_not_taken_for_labels(save, read):
    save("a.csv", "1,One.,b\n2,Two.,b\n")
    assert "not a label" in read("a.csv").rejects[1]
    found = read("a.csv", id_col="1", source_col="2", target_col="3")
    assert (found.column("id"), found.column("label")) == (["1", "2"], [None, None])


@pytest.mark.parametrize("header", ["y,left,right", "0,1,2"])
def test_an_unknown_header_is_listed_rather_than_read_as_a_pair(header, save, read):
    with pytest.raises(InputError, match=f"Columns found: {', '.join(map(repr, header.split(',')))}"):
        read(save("a.csv", f"{header}\n1,One.,Two.\n0,Three.,Four.\n"))


@pytest.mark.parametrize("content", ["", "\ufeff\n", "source,target", "source,target\n"])
def test_files_without_records(content, save, read):
    assert read(save("a.csv", content)).pairs == []


@pytest.mark.parametrize("spell", [json.dumps, repr, lambda sentences: str(np.array(sentences))])
def test_sentence_lists_in_cells(spell, save, read):
    lists = [["It's “one”.", 'Say "two",\nnow 😀.'], [], ["Three."]]
    rows = [{"source": spell(sentences), "target": "[1] Text."} for sentences in lists]
    found = read(save("a.csv", [*rows, {"source": '["Cut', "target": '["Text."]'}]))
    assert found.column("source") == [*lists, '["Cut']
    assert found.column("target")[-1] == '["Text."]'
