"""Matches that do not count: weak ones, small ones, and those that an original explains."""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.base.workers import call_in_worker
from opt_prep.runs import coverage, tally
from tests.prose import Writer


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Writer(vocabulary=60_000)


def table(texts):
    return {"id": list(texts), "text": list(texts.values())}


def mined(texts, originals=None, **options):
    options |= {"originals": table(originals)} if originals else {}
    pq.write_table(pa.table(table(texts)), "texts.parquet")
    opt_prep.mine("texts.parquet", out="found", overwrite=True, **options)
    return {row["id"]: row for row in opt_prep.open_results("found").documents().to_pylist()}


def own_matched():
    rows = opt_prep.open_results("found").pairs().to_pylist()
    return {frozenset((row["source_id"], row["target_id"])): row["own_matched"] for row in rows}


def sources(row):
    return [source["id"] for source in row["sources"]]


def test_a_phrase_that_many_have_is_possible_and_comes_after_a_copy(writer):
    phrase = writer.sentence(16).rstrip(".").lower()
    texts = {
        f"{n}": f"{writer.text(8)} {writer.sentence(2)[:-1]} {phrase}. {writer.text(8)}" for n in range(12)
    }
    texts |= {f"other {n}": writer.text(9) for n in range(200)}
    copied = " ".join(map(writer.reword, shared := writer.sentences(6)))
    texts |= {"ann": f"{writer.text(9)} {copied}", "bo": f"{' '.join(shared)} {writer.text(9)}"}
    for name in "0123456789":
        texts[f"more {name}"] = f"{writer.text(8)} {writer.sentence(2)[:-1]} {phrase}."
    found = mined(texts)
    assert (found["1"]["matched"], found["1"]["sources"]) == (0, [])
    assert found["1"]["possible"] > 0.03
    assert (sources(found["ann"]), found["ann"]["possible"]) == (["bo"], 0)
    for rows, top in (("pairs", None), ("pairs", 1), ("passages", None)):
        opt_prep.export("found", rows=rows, top=top, out="rows.jsonl")
        first = json.loads(Path("rows.jsonl").read_text().splitlines()[0])
        assert (first["source_id"], first["target_id"]) == ("bo", "ann")


def test_min_words_leaves_out_small_matches(writer):
    copied = writer.text(2)
    texts = {name: f"{writer.text(6)} {copied} {writer.text(6)}" for name in ("ann", "bo")}
    words = len(copied.split())
    assert mined(texts, min_words=words)["ann"]["matched"] > 0
    left_out = mined(texts, min_words=words + 1)["ann"]
    assert (left_out["matched"], left_out["possible"]) == (0, 0)


def test_an_original_explains_a_copier_and_a_rewriter_but_not_equal_hand_ins(writer):
    article = writer.sentences(10)
    texts = {
        "ann": f"{writer.text(4)} {' '.join(article)}",
        "bo": f"{' '.join(map(writer.reword, article))} {writer.text(4)}",
        "cy": " ".join(article[:5]),
        "di": " ".join(article[:5]),
    }
    found = mined(texts, {"article": " ".join(article)})
    assert [sources(found[name]) for name in texts] == [["article"]] * 4
    assert [found[name]["possible"] for name in texts] == [0] * 4
    assert {pair for pair, share in own_matched().items() if share} == {frozenset(("cy", "di"))}
    assert frozenset(("ann", "bo")) in own_matched()


def test_the_same_rewording_of_an_original_is_the_classmates_own(writer):
    article = writer.sentences(10)
    reworded = " ".join(map(writer.reword, article))
    texts = {name: f"{writer.text(3)} {reworded}" for name in ("ann", "bo")}
    found = mined(texts, {"article": " ".join(article)})
    assert sources(found["ann"])[0] == "article"
    assert own_matched()[frozenset(("ann", "bo"))] > 0.1


@pytest.mark.parametrize(("letters", "is_own"), [(110, False), (130, True)])
def test_a_sentence_must_be_left_beside_the_original(writer, letters, is_own):
    article = writer.text(8)
    extra = writer.sentence(40)[: letters - 1] + "."
    texts = {name: f"{writer.text(4)} {article} {extra}" for name in ("ann", "bo")}
    assert ("bo" in sources(mined(texts, {"article": article})["ann"])) == is_own


def test_shuffled_sentences_have_one_share_in_either_order(writer):
    sentences = writer.sentences(12)
    taken = [sentences[number] for number in (9, 2, 5, 0, 7, 11, 3)]
    texts = {
        "ann": " ".join(sentences),
        "bo": " ".join(taken),
        "cy": f"{taken[0]} {taken[0]} {writer.text(3)}",
    }
    found = mined(texts)
    assert found["bo"]["matched"] == 1
    assert mined(dict(reversed(texts.items()))) == found


def test_a_document_whose_pair_was_skipped_says_so_until_it_is_compared(writer):
    copied = writer.text(10)
    documents = table({"copy": copied, "long": f"{copied} {writer.text(50)}"})
    opt_prep.mine(documents, out="found", on_error="skip", max_sentences=20)
    copy, _ = opt_prep.open_results("found").documents().to_pylist()
    assert copy["notes"][0].startswith("was not compared with long: the source has 60 sentences")
    opt_prep.mine(documents, out="found", on_error="skip", max_sentences=100)
    copy, _ = opt_prep.open_results("found").documents().to_pylist()
    assert (copy["matched"], copy["notes"]) == (1, [])


def test_worker_processes_find_the_same_quotations_and_references(writer, monkeypatch):
    shared = [writer.text(3) for _ in range(3)]
    entry = "Moor, A. B. (2011). Owls and voles of the northern marsh in cold winters. Bird Press, 4(2), 1-9."
    texts = {
        "ann": f'{writer.text(9)} {shared[0]} She writes: "{shared[1]}"\n\nReferences\n\n{entry}',
        "bo": f"{shared[0]} {writer.text(9)} {shared[1]}\n\n{entry}",
        "cy": writer.text(9),
    }
    alone = mined(texts, jobs=1)
    assert min(alone["ann"][kind] for kind in ("matched", "quoted", "references")) > 0

    calls = []
    monkeypatch.setattr(tally, "_DOCUMENTS_FOR_WORKERS", 2)
    monkeypatch.setattr(tally, "_BYTES_AT_ONCE", 1)
    monkeypatch.setattr(coverage, "call_in_worker", lambda *call: calls.append(1) or call_in_worker(*call))
    assert mined(texts, jobs=2) == alone
    assert len(calls) == 2
