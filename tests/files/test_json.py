import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.files import json_table, text_files
from opt_prep.files.text_files import RecordBlock

TEXTS = st.lists(st.sampled_from(['"', "\\", "\n", "}", "]", ",", "😀", "é", "x" * 61]) | st.text()).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=60)
@given(TEXTS, VALUES, st.booleans(), st.sampled_from([None, 1]))
def test_records_are_found_and_read_as_python_reads_them(save, read, text, other, ascii_only, indent):
    rows = [{"other": other, "source": text, "target": [text]}] * 2
    found = read(save("a.json", json.dumps(rows, ensure_ascii=ascii_only, indent=indent)))
    assert (found.column("source"), found.column("target")) == ([text] * 2, [[text]] * 2)


def depth_of(value):
    items = list(value.values()) if isinstance(value, dict) else value
    return 1 + max(map(depth_of, items), default=0) if isinstance(items, list) else 0


@given(VALUES)
def test_depths_agree_with_a_plain_count(value):
    data = arrays.read_only(json.dumps(value).encode())
    assert json_table.depths(RecordBlock(data, np.array([0]), np.array([len(data)]))) == [depth_of(value)]


def test_nan_is_null_and_half_an_emoji_is_one_unknown_character(save, read):
    line = r'{"label": NaN, "source": "NaN \" \ud83d", "target": "\\ud83d \ud83d\ude00 \ude00"}'
    (row,) = read(save("a.jsonl", line)).rows
    assert (row["label"], row["source"], row["target"]) == (None, 'NaN " \ufffd', "\\ud83d 😀 \ufffd")


FORMS = {
    "bom and crlf": lambda rows: "\ufeff" + "".join(json.dumps(row) + "\r\n" for row in rows),
    "cr": lambda rows: "\r".join(map(json.dumps, rows)),
    "blank lines and commas": lambda rows: ",\n \n".join(map(json.dumps, rows)),
    "utf-16": lambda rows: json.dumps(rows, ensure_ascii=False).encode("utf-16"),
    "cp1252": lambda rows: json.dumps(rows, ensure_ascii=False).encode("cp1252"),
    "indented objects": lambda rows: "\n".join(json.dumps(row, indent=2) for row in rows),
    "wrapped": lambda rows: json.dumps({"version": 1.1, "data": rows, "end": ["x"]}, indent=1),
    "key case": lambda rows: json.dumps(
        [rows[0], *({key.title(): row[key] for key in row} for row in rows[1:])]
    ),
    "label types": lambda rows: json.dumps(
        [{**row, "label": kind(row["label"])} for row, kind in zip(rows, (bool, float, str), strict=True)]
    ),
}


@pytest.mark.parametrize("block", [1, 50, 1 << 21])
@pytest.mark.parametrize("form", FORMS)
def test_saved_forms_give_the_rows_of_the_clean_file(form, block, pairs, save, read, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", block)
    assert read(save("a.json", FORMS[form](pairs))).pairs == pairs


def test_texts_and_sentence_lists_may_alternate(save, read):
    sides = ["One. Two.", ["One.", "Two."], [], "", ["É\n"]]
    rows = [{"source": source, "target": target} for source in sides for target in sides]
    found = read(save("a.jsonl", rows))
    assert [{side: row[side] for side in rows[0]} for row in found.rows] == rows


def test_numbers_as_ids_stay_as_written(save, read):
    lines = [
        f'{{"id": {id}, "source": "", "target": ""}}\n' for id in ("1.10", "123456789012345678901", "null")
    ]
    assert read(save("a.jsonl", "".join(lines))).column("id") == [
        "1.10",
        "123456789012345678901",
        "a.jsonl:3",
    ]


def test_columns_that_first_appear_late_are_read(save, read):
    last = {"source": "a", "target": "b", "label": 1, "source_gold": [2, 0, 2], "year": 1.5}
    found = read(save("a.jsonl", [{"source": "word " * 500, "target": "b"}] * 100 + [last]), keep="year")
    assert [found.rows[-1][name] for name in ("label", "source_gold", "year")] == [1, [0, 2], 1.5]
    assert found.rows[0]["label"] is None


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"source": "a", "target": "b"', "not valid JSON: Input data was truncated"),
        ('{"source": "a", "target": "b"} {"source": "c", "target": "d"}', "trailing characters"),
        ("{'source': 'a', 'target': 'b'}", "not valid JSON"),
        ('["a", "b"]', "not a JSON object"),
        ('{"source": "a"}', "'target' is missing"),
        ('{"source": "a", "target": NaN}', "'target' is missing"),
        ('{"source": 5, "target": "b"}', "must be a text or a list of sentences"),
        ('{"source": ["a", null], "target": "b"}', "must be a text or a list of sentences"),
        ('{"source": ["a" "b"], "target": "b"}', "not valid JSON"),
        ('{"source": "a", "target": "b", "m": {oops: tru}}', "not valid JSON"),
        ('{"source": "a", "target": "b",}', "not valid JSON"),
        ('{"source": "a\tb", "target": "b"}', "invalid character (byte 13)"),
        ('{"source": "a", "target": "b", "label": 01}', "not valid JSON"),
        ('{"source": "a", "target": "b", "m": ["\\q"]}', "invalid escape"),
        ('{"source": "a", "target": "b", "m": Infinity}', "not valid JSON"),
        ('{"source": "a", "target": "b", "source_gold": [-1]}', "list of sentence numbers"),
        ('{"source": "a", "target": "b", "label": 1e30}', "too large"),
        pytest.param("[" * 200_000, "--max-json-depth", id="brackets"),
        pytest.param('{"a":' * 200_000 + "1" + "}" * 200_000, "--max-json-depth", id="objects"),
    ],
)
def test_a_bad_line_is_rejected_alone(line, cause, save, read):
    good = '{"source": "a", "target": "b"}\n'
    found = read(save("a.jsonl", f"{good}{line}\n{good}"))
    assert (list(found.rejects), len(found.rows)) == ([1], 2)
    assert cause in found.rejects[1]


def test_the_depth_limit_can_be_raised(save, read):
    save("a.jsonl", '{"source": "a", "target": "b", "x": ' + "[" * 500 + "]" * 500 + "}")
    assert list(read("a.jsonl", max_json_depth=500).rejects) == [0]
    assert read("a.jsonl", max_json_depth=501).column("source") == ["a"]


@pytest.mark.parametrize("form", ["[%s,", "[%s] [%s]", '{"data": [%s], "more": [%s]}'])
def test_records_are_never_lost_after_the_array(form, save, read):
    with pytest.raises(InputError, match="cut short, or two files joined"):
        read(save("a.json", form.replace("%s", '{"source": "a", "target": "b"}')), on_error="skip")


def test_a_list_of_objects_within_a_line_is_no_wrapper(save, read):
    assert read(save("a.jsonl", [{"data": [{"x": 1}], "source": "a", "target": "b"}])).column("source") == [
        "a"
    ]


PIECES = [*'{}[],:"\\ \t\x01-+.0e', "1", "true", "tru", "null", "NaN", '"a"', '"a":', "\\u00e9", "1.5E-3"]


@settings(max_examples=200)
@given(VALUES, st.integers(0, 200), st.integers(0, 2), st.lists(st.sampled_from(PIECES), max_size=3))
def test_a_changed_record_is_valid_exactly_when_python_says_so(save, read, value, place, removed, added):
    text = json.dumps({"a": [value, {"b": -10.5}]})
    place = 1 + place % (len(text) - 1)
    text = text[:place] + "".join(added) + text[place + removed :]
    good = '{"source": "a", "target": "b"}'
    rejects = read(save("a.jsonl", f"{good}\n{good[:-1]}, {text[1:]}")).rejects
    try:
        json.loads(text.rstrip("\x01, \t"))
    except ValueError:
        assert list(rejects) == [1]
    else:
        assert not rejects


NESTED = {"examples": [{"source": "x", "target": "y"}]}


@pytest.mark.parametrize(
    "first", [{"source": "a", "target": "b"} | NESTED, NESTED | {"source": "a", "target": "b"}]
)
@pytest.mark.parametrize("more", [0, 2])
def test_lines_whose_first_has_a_list_of_objects(first, more, save, read):
    save(
        "a.json", "".join(json.dumps(row) + "\n" for row in [first, *[{"source": "a", "target": "b"}] * more])
    )
    assert read("a.json").column("source") == ["a"] * (1 + more)


def test_such_a_line_that_is_too_long_to_tell_stops_the_run(save, read):
    first = {"examples": NESTED["examples"] * 5000, "source": "a", "target": "b"}
    save("a.json", json.dumps(first) + '\n{"source": "c", "target": "d"}\n')
    with pytest.raises(InputError, match="--input-format jsonl"):
        read("a.json", on_error="skip")
    assert read("a.json", input_format="jsonl").column("source") == ["a", "c"]


@pytest.mark.parametrize("options", [{}, {"label_col": "is_duplicate", "id_col": "pair_id"}])
def test_a_late_label_and_id_under_other_names(options, save, read):
    rows = [{"source": "word " * 20_000, "target": "b"}] * 60
    found = read(save("a.jsonl", [*rows, rows[0] | {"is_duplicate": 1, "pair_id": "X"}]), **options)
    assert [found.rows[-1][name] for name in ("label", "id")] == [1, "X"]
    with pytest.raises(InputError, match="no column 'nowhere'"):
        read("a.jsonl", label_col="nowhere")
