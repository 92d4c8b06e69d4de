import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opt_prep.core import arrays
from opt_prep.core.errors import InputError
from opt_prep.formats import framing, json_fields
from opt_prep.formats.framing import Frame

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
    for container, kind in ((record, json_fields.OBJECT), (list(record.values()), json_fields.LIST)):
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
        expected = [(json_fields.STRING, json.loads(f'"{body}"').encode().decode())]
    except ValueError:
        expected = None
    assert take_apart(f'["{body}"]', json_fields.LIST) == expected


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
        ('{"source": ["a" "b"], "target": "b"}', "malformed"),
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
