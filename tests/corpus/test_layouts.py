"""Pairs as other projects publish them."""

import json
import pickle

import pytest

from opt_prep.base.errors import InputError, UsageError
from opt_prep.files import text_files


def triples(found):
    return [(row["source"], row["target"], row["label"]) for row in found.rows]


def restarts_anywhere(found, reading):
    (original,) = found.inputs
    for chunk in original.chunks(1):
        rest, copy = reading([]), pickle.loads(pickle.dumps(original))
        for later in copy.chunks(3, chunk.position):
            rest.add(copy, later)
        if rest.rows != found.rows[chunk.first :]:
            return False
    return True


@pytest.mark.parametrize("block", [1, 20, 1 << 20])
def test_two_files_line_by_line(block, save, read, reading, monkeypatch):
    monkeypatch.setattr(text_files, "CHUNK_BYTES", block)
    sources, targets = ['"One', "", "a\u2028b\rc\td", "['x', 'y']", "É"], ["1", "2", "", "4" * 50, ""]
    save("dev.src", "\n".join(sources))
    save("dev.tgt", "".join(f"{line}\r\n" for line in targets).encode("utf-16"))
    found = read("dev.src", "dev.tgt", line_pairs=True)
    assert triples(found) == list(zip(sources, targets, [None] * 5, strict=True))
    assert (found.rows[4]["id"], found.rows[4]["split"]) == ("dev.src:5", "validation")
    assert restarts_anywhere(found, reading)


def test_files_of_unequal_length_are_an_error(save, read):
    with pytest.raises(InputError, match="a has 2 and b has 3"):
        read(save("a", "1\n2\n"), save("b", "1\n2\n\n"), line_pairs=True, on_error="skip")
    with pytest.raises(UsageError, match="two files"):
        read("a", line_pairs=True)


def test_a_change_in_either_file_of_lines_is_noticed(save, cli):
    command = "select", save("a", "Owls.\n"), save("b", "Bees.\n"), "--line-pairs", "--out", "o"
    assert cli(*command).exit_code == 0
    save("b", "Cats.\n")
    assert "has changed" in cli(*command).stderr


def test_beir_whose_ids_collide(save, read):
    save("d/queries.jsonl", [{"_id": "1", "text": "Who hunts?", "metadata": {}}])
    save(
        "d/corpus.jsonl",
        [{"_id": name, "title": "", "text": text} for name, text in (("1", "Owls."), ("2", "Bees."))],
    )
    save("d/qrels/test.tsv", "query-id\tcorpus-id\tscore\n1\t1\t2\n1\t2\t0\n")
    found = read("d", source_docs="d/queries.jsonl", target_docs="d/corpus.jsonl")
    assert triples(found) == [("Who hunts?", "Owls.", 2), ("Who hunts?", "Bees.", 0)]
    assert found.column("split") == ["test"] * 2
    with pytest.raises(InputError, match="--source-docs and --target-docs"):
        read("d", docs=["d/queries.jsonl", "d/corpus.jsonl"])
    with pytest.raises(UsageError, match="go together"):
        read("d", source_docs="d/queries.jsonl")


def test_a_second_table_of_documents_adds_to_the_first(save, cli):
    tables = [save(f"{name}.csv", [{"id": name, "text": f"Text {name}."}]) for name in "ab"]
    result = cli(
        "select", save("p.csv", "id1,id2\na,b\n"), "--docs", tables[0], "--docs", tables[1], "--out", "-"
    )
    assert [json.loads(result.stdout)[f"{side}_text"] for side in ("source", "target")] == [
        "Text a.",
        "Text b.",
    ]


@pytest.mark.parametrize("suffix", ["csv", "jsonl", "parquet", "xlsx"])
def test_anchors_with_positives_and_negatives(suffix, save, read, reading):
    rows = [
        {name: f"{name} {n}" for name in ("anchor", "positive", "negative_1", "negative_2", "topic")}
        for n in range(3)
    ]
    found = read(save(f"t.{suffix}", rows), keep="topic")
    others = {"positive": 1, "negative_1": 0, "negative_2": 0}
    assert triples(found) == [
        (row["anchor"], row[name], label) for row in rows for name, label in others.items()
    ]
    assert (found.rows[4]["id"], found.rows[4]["topic"]) == (f"t.{suffix}:2:negative_1", "topic 1")
    assert restarts_anywhere(found, reading)


def test_a_bad_negative_costs_only_its_own_pair(save, read, cli):
    save("t.jsonl", [{"id": "x", "anchor": "a", "positive": ["p"], "negative": each} for each in ("n", None)])
    found = read("t.jsonl")
    assert triples(found) == [("a", ["p"], 1), ("a", "n", 0), ("a", ["p"], 1)]
    assert found.column("id")[:2] == ["x:positive", "x:negative"]
    assert "t.jsonl, row 2: 'negative' is missing" in cli("select", "t.jsonl", "--out", "o").stderr


def test_a_negative_that_only_a_late_row_has_is_not_passed_over(save, read):
    rows = [{"anchor": "word " * 5000, "positive": "p"}] * 20
    assert "'negative'" in read(save("t.jsonl", [*rows, rows[0] | {"negative": "n"}])).rejects[20]


def test_anchors_and_positives_alone(save, read):
    assert triples(read(save("t.csv", "query,positive\na,b\n"))) == [("a", "b", 1)]
    assert triples(read(save("t.csv", "anchor,positive,label\na,b,0\n"))) == [("a", "b", 0)]
    named = {"source_col": "anchor", "target_col": "negative"}
    assert triples(read(save("t.csv", "anchor,positive,negative\na,b,c\n"), **named)) == [("a", "c", None)]


def test_a_file_given_twice_is_read_once(save, read, pairs, caplog):
    assert len(read("d", save("d/a.csv", pairs), "./d/../d/a.csv").rows) == 3
    assert caplog.text.count("d/a.csv is given twice") == 2
