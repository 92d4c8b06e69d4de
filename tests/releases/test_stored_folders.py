"""What commit 81e8236 stored opens whole. `81e8236.tar.xz` must never be rewritten.

It holds the inputs of these commands, their outputs, and as JSON what that commit read from them:

    opt-prep mine essays --originals library --out found
    opt-prep clean corpus.jsonl --against benchmark.jsonl --out cleaned

Its `archive` is an index of format 2, whose inputs are gone. It got a folder, then a new version of
`week-1/finn.txt`, then a table, and then it forgot `week-1/gus.txt`.
"""

import json
import shutil
from pathlib import Path

import pytest

import opt_prep
from tests.mining.support import pairs_in, write_documents


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    shutil.unpack_archive(Path(__file__).with_name("81e8236.tar.xz"), tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def load(name):
    return json.loads(Path(name).read_text("utf-8"))


def load_lines(name):
    return [json.loads(line) for line in Path(name).read_text("utf-8").splitlines()]


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def only_fields_of(old, new):
    """A later version may add columns, and fields inside them."""
    if isinstance(old, dict):
        return {name: only_fields_of(value, new[name]) for name, value in old.items()}
    if isinstance(old, list):
        return [only_fields_of(*values) for values in zip(old, new, strict=True)]
    return new


@pytest.mark.parametrize("with_texts", [True, False])
@pytest.mark.parametrize("table", ["documents", "pairs", "groups"])
def test_the_results_of_mine_are_what_they_were(table, with_texts):
    if not with_texts:
        shutil.rmtree("essays")
        shutil.rmtree("library")
    old = load(f"{table}.json")
    new = getattr(opt_prep.open_results("found"), table)().to_pylist()
    assert only_fields_of(old, new) == old


def test_the_results_of_mine_are_exported_and_reported_and_stay_as_they_are():
    before = contents("found")
    assert opt_prep.verify("found").sound
    assert opt_prep.export("found", out="pairs.jsonl") == 3
    assert opt_prep.export("found", rows="passages", out="passages.jsonl") == 3
    assert "A colony of bees keeps its brood warm" in Path("passages.jsonl").read_text("utf-8")
    opt_prep.export("found", rows="documents", out="documents.jsonl")
    shares = {row["id"]: (row["matched"], row["quoted"]) for row in load_lines("documents.jsonl")}
    for row in load("documents.json"):
        assert shares[row["id"]] == pytest.approx((row["matched"], row["quoted"]), abs=1e-4)
    assert opt_prep.report("found", out="report.html") == 3
    assert opt_prep.report("found", document="essays/ann.txt", out="ann.html") == 2
    assert contents("found") == before


@pytest.mark.parametrize("option", ["against", "index"])
def test_an_index_of_format_2_has_every_text_but_the_forgotten_one(option):
    texts = load("archived.json")
    write_documents("new", {Path(name).stem: text for name, text in texts.items()})
    opt_prep.mine("new", out="second", **{option: "archive"})
    del texts["week-1/gus.txt"]
    assert sorted(pairs_in("second")) == sorted((f"new/{Path(name).stem}.txt", name) for name in texts)
    assert opt_prep.export("second", rows="passages", out="passages.jsonl") == 4


def test_an_index_of_format_2_knows_its_versions_and_forgets_them():
    write_documents("week-1", {"finn": load("archived.json")["week-1/finn.txt"] + " One is in Suffolk."})
    assert opt_prep.mine("week-1", index="archive", out="second").rows == 0
    assert opt_prep.forget("archive", "week-1/finn.txt") == 3
    assert not any(b"A tide mill" in content for content in contents("archive").values())


def test_the_output_of_clean_is_read_and_never_spoiled():
    before = contents("cleaned")
    summary = opt_prep.clean("corpus.jsonl", against="benchmark.jsonl", out="cleaned")
    assert (summary.kept, summary.duplicates, summary.contaminated, summary.finished) == (2, 1, 1, True)
    with pytest.raises(opt_prep.OptPrepError, match="benchmark have changed"):
        opt_prep.clean("corpus.jsonl", out="cleaned")
    with pytest.raises(opt_prep.OptPrepError, match="threshold was 0"):
        opt_prep.clean("corpus.jsonl", against="benchmark.jsonl", out="cleaned", threshold=0.9)
    assert contents("cleaned") == before
    assert opt_prep.clean("cleaned/kept", against="benchmark.jsonl", out="again").kept == 2


def test_clean_overwrites_its_old_output_with_the_same_files_and_fields():
    """The short text that had "several" for "three" stays now."""
    names = contents("cleaned/kept").keys() | contents("cleaned/removed").keys()
    _, old_line = load_lines("cleaned/log.jsonl")
    opt_prep.clean("corpus.jsonl", against="benchmark.jsonl", out="cleaned", overwrite=True)
    assert contents("cleaned/kept").keys() | contents("cleaned/removed").keys() == names
    assert [row["id"] for row in load_lines("cleaned/kept/corpus.jsonl")] == ["a", "b", "c"]
    (new_line,) = load_lines("cleaned/log.jsonl")
    assert old_line.items() <= new_line.items()
    assert not contents("cleaned/.opt-prep/found")


def test_results_from_before_the_table_of_documents_open_with_a_skipped_file():
    shutil.unpack_archive(Path(__file__).with_name("stored-formats.tar.xz"), "earlier", filter="data")
    moved = {"inputs": "earlier/essays"}
    results = opt_prep.open_results("earlier/mined", **moved)
    shares = {row["id"]: row["matched"] for row in results.documents().to_pylist()}
    assert shares.pop("essays/broken.pdf") is None
    paired = {name for pair in pairs_in("earlier/mined") for name in pair}
    assert {name for name, share in shares.items() if share} == paired
    assert opt_prep.report("earlier/mined", out="report.html", **moved) == len(results.pairs()) == 2
