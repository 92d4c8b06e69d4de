import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.formats import framing, json_fields, json_syntax
from opt_prep.formats.text_file import Frame

TEXTS = st.lists(st.sampled_from(['"', "\\", "\n", "}", "]", ",", "😀", "é", "x" * 61]) | st.text()).map(
    "".join
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXTS, inner, max_size=3),
    max_leaves=6,
)
KINDS = [type(None), bool, int, float, str, list, dict]


def take_apart(text, kind):
    """A container's values by the compiled splitter; None when it finds a fault."""
    data = arrays.read_only(text.encode())
    members = json_fields.split(Frame(data, np.array([0]), np.array([len(data)])), kind)
    out, offsets, bad = json_fields.texts(Frame(data, members.starts, members.ends))
    if members.depths[0] == 0 or bad.any():
        return None
    return list(zip(members.kinds.tolist(), arrays.text(out, offsets).to_pylist(), strict=True))


@settings(max_examples=120)
@given(st.dictionaries(TEXTS, VALUES, max_size=4), st.booleans(), st.sampled_from([None, 1]))
def test_the_splitter_agrees_with_pythons_parser(record, ascii_only, indent):
    for container, kind in ((record, json_syntax.OBJECT), (list(record.values()), json_syntax.LIST)):
        found = take_apart(json.dumps(container, ensure_ascii=ascii_only, indent=indent), kind)
        assert [KINDS[kind] for kind, _ in found] == [type(value) for value in record.values()]
        assert [text if KINDS[kind] is str else json.loads(text) for kind, text in found] == list(
            record.values()
        )


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(['"', "\\", "u", "d83d", "\\ude00", "00e9", "n", "/", "q", "x" * 60])).map(
        "".join
    )
)
def test_a_string_is_read_as_python_reads_it_or_is_bad_for_both(body):
    try:
        expected = [(json_syntax.STRING, json.loads(f'"{body}"').encode().decode())]
    except ValueError:
        expected = None
    assert take_apart(f'["{body}"]', json_syntax.LIST) == expected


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
    monkeypatch.setattr(framing, "CHUNK_BYTES", block)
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
        ('{"source": "a", "target": "b"', "not valid JSON (Expecting ',' delimiter at character 30)"),
        ('{"source": "a", "target": "b"} {"source": "c", "target": "d"}', "Extra data"),
        ("{'source': 'a', 'target': 'b'}", "not valid JSON"),
        ('["a", "b"]', "not a JSON object"),
        ('{"source": "a"}', "'target' is missing"),
        ('{"source": "a", "target": NaN}', "'target' is missing"),
        ('{"source": 5, "target": "b"}', "must be a text or a list of sentences"),
        ('{"source": ["a", null], "target": "b"}', "must be a text or a list of sentences"),
        ('{"source": ["a" "b"], "target": "b"}', "not valid JSON"),
        ('{"source": "a", "target": "b", "m": {oops: tru}}', "not valid JSON"),
        ('{"source": "a", "target": "b",}', "not valid JSON"),
        ('{"source": "a\tb", "target": "b"}', "Invalid control character"),
        ('{"source": "a", "target": "b", "label": 01}', "not valid JSON"),
        ('{"source": "a", "target": "b", "m": ["\\q"]}', "Invalid \\escape"),
        ('{"source": "\\ud83d", "target": "b"}', "half of a surrogate pair"),
        ('{"source": "a", "source": "c", "target": "b"}', "'source' twice"),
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
    save("a.jsonl", '{"source": "a", "target": "b", "x": ' + "[" * 5000 + "]" * 5000 + "}")
    assert list(read("a.jsonl", max_json_depth=5000).rejects) == [0]
    assert read("a.jsonl", max_json_depth=5001).column("source") == ["a"]


@pytest.mark.parametrize("form", ["[%s,", "[%s] [%s]", '{"data": [%s], "more": [%s]}'])
def test_records_are_never_lost_after_the_array(form, save, read):
    with pytest.raises(InputError, match="cut short, or two files joined"):
        read(save("a.json", form.replace("%s", '{"source": "a", "target": "b"}')), on_error="skip")


def test_a_list_of_objects_within_a_line_is_no_wrapper(save, read):
    assert read(save("a.jsonl", [{"data": [{"x": 1}], "source": "a", "target": "b"}])).column("source") == [
        "a"
    ]


PIECES = [*'{}[],:"\\ \t\x01-+.0e', "1", "true", "tru", "null", "NaN", '"a"', '"a":', "\\u00e9", "1.5E-3"]


@settings(max_examples=1500)
@given(VALUES, st.integers(0, 200), st.integers(0, 2), st.lists(st.sampled_from(PIECES), max_size=3))
def test_a_changed_record_is_valid_exactly_when_python_says_so(value, place, removed, added):
    text = json.dumps({"a": [value, {"b": -10.5}]})
    place = 1 + place % (len(text) - 1)
    text = text[:place] + "".join(added) + text[place + removed :]
    data = arrays.read_only(text.rstrip(" \t").encode())
    members = json_fields.split(Frame(data, np.array([0]), np.array([len(data)])), json_syntax.OBJECT)
    try:
        json.loads(text)
    except ValueError:
        assert members.depths[0] == 0
    else:
        assert members.depths[0] > 0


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
