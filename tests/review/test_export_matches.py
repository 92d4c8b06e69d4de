import json
import os
from xml.etree import ElementTree

import pytest

import opt_prep
from tests.prose import Writer


@pytest.fixture
def run(tmp_path, monkeypatch):
    """An unrelated pair that is left out, a copy, and the same as lists, all with one id."""
    monkeypatch.chdir(tmp_path)
    writer = Writer()
    own, copied = writer.sentences(3), writer.sentences(4)
    rows = [
        (writer.text(5), writer.text(5)),
        ("Ünï. " + " ".join(own + copied), " ".join(copied)),
        (own + copied, copied),
    ]
    lines = (json.dumps({"id": "same", "source": source, "target": target}) for source, target in rows)
    (tmp_path / "pairs.jsonl").write_text("\n".join(lines))
    opt_prep.select_files("pairs.jsonl", out="shards", k=1, passages=True, links=True, min_score=0.5)
    return rows, copied


def exported(**options):
    opt_prep.export("shards", out="table.jsonl", **{"sort": "input"} | options)
    with open("table.jsonl", encoding="utf-8") as lines:
        return list(map(json.loads, lines))


def test_passages_and_links_come_with_their_texts(run):
    rows, copied = run
    passages = exported(rows="passages")
    assert [(row["source_text"], row["target_text"]) for row in passages] == [(" ".join(copied),) * 2] * 2
    assert [row["source_start"] for row in passages] == [rows[1][0].index(copied[0]), None]
    links = exported(rows="links")
    assert [(row["source_sentence"], row["target_sentence"]) for row in links] == 2 * [
        (each, each) for each in copied
    ]
    assert [rows[1][0][row["source_start"] : row["source_end"]] for row in links[:4]] == copied


def test_pairs_show_and_sort_by_the_matched_share(run):
    first, second = exported(sort="source_matched")
    assert first["source_matched"] > second["source_matched"] > 0.4
    assert "passages" not in first


def test_moved_or_changed_inputs_are_named(run):
    expected = exported(rows="passages")
    os.rename("pairs.jsonl", "moved.jsonl")
    with pytest.raises(
        opt_prep.InputError, match=r"cannot be read again .*pairs.jsonl does not exist.*inputs="
    ):
        exported(rows="passages")
    assert exported(rows="passages", inputs="moved.jsonl") == expected
    with open("pairs.jsonl", "w") as other:
        other.write('{"source": "a", "target": "b"}')
    with pytest.raises(opt_prep.InputError, match="have changed"):
        exported(rows="links")
    with pytest.raises(opt_prep.InputError, match="no longer hold the pair same"):
        exported(rows="links", inputs="pairs.jsonl")


def test_shards_without_passages_name_the_flag(run):
    opt_prep.select_files("pairs.jsonl", out="shards", overwrite=True)
    for options in ({"rows": "passages"}, {"sort": "source_matched"}, {"output_format": "pan"}):
        with pytest.raises(opt_prep.InputError, match="opt-prep select --passages"):
            exported(**options)


def test_detection_files(cli, tmp_path):
    writer, out = Writer(), tmp_path / "xml"
    own, copied = writer.text(3), writer.text(4)
    names = [("susp.txt", "src.txt"), ("../<a>&\x01", "b"), ("../<a>?\x01", "b")]
    rows = ({"source_id": a, "target_id": b, "source": f"{own} {copied}", "target": copied} for a, b in names)
    (tmp_path / "pairs.jsonl").write_text("\n".join(map(json.dumps, rows)))
    opt_prep.select_files(tmp_path / "pairs.jsonl", out=tmp_path / "shards", passages=True)
    assert "3 files" in cli("export", tmp_path / "shards", "--output-format", "pan", "--out", out).stderr
    documents = {path.name: ElementTree.parse(path).getroot() for path in out.iterdir()}
    assert {each.get("reference") for each in documents.values()} == {
        "susp.txt",
        "<a>&\ufffd",
        "<a>?\ufffd",
    }
    (feature,) = documents["susp-src.xml"]
    assert feature.attrib == {
        "name": "detected-plagiarism",
        "source_reference": "src.txt",
        "this_offset": str(len(own) + 1),
        "this_length": str(len(copied)),
        "source_offset": "0",
        "source_length": str(len(copied)),
    }
    assert cli("export", tmp_path / "shards", "--output-format", "pan", "--out", out).exit_code == 2
