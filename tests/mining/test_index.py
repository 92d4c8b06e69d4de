import contextlib
import json
import os
import shutil
from pathlib import Path

import pytest

import opt_prep
from opt_prep.corpus.index import Segment
from opt_prep.files.backends import Draft
from tests.mining.support import pairs_in, rows_of, write_documents
from tests.prose import Writer


@pytest.fixture
def archive(essays):
    """An index of the essays, which are gone, and two new ones that copy."""
    opt_prep.mine("essays", index="archive", out="first")
    shutil.rmtree("essays")
    shared = essays.writer.text(4)
    write_documents(
        "new", {"a": f"{essays.texts['05'][:900]}. {shared}", "b": f"{essays.writer.text(5)} {shared}"}
    )
    return essays


def contents(folder):
    return {path: path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def test_new_documents_meet_the_archive_and_each_other_and_are_added(archive):
    assert pairs_in("first") == archive.pairs
    before = contents("archive")
    found = opt_prep.mine("new", index="archive", out="second")
    assert pairs_in("second") == [("new/a.txt", "essays/05.txt"), ("new/b.txt", "new/a.txt")]
    assert (found.documents, len(found.ignored)) == (32, 3)
    assert before.items() < contents("archive").items()
    shutil.rmtree("new")
    assert opt_prep.export("second", rows="passages", out="passages.csv") == 2


def test_against_an_index_adds_nothing(archive):
    before = contents("archive")
    opt_prep.mine("new", against="archive", out="second")
    assert pairs_in("second") == [("new/a.txt", "essays/05.txt")]
    assert contents("archive") == before


def test_the_same_command_again_adds_nothing_and_gives_the_same_rows(archive):
    opt_prep.mine("new", index="archive", out="second")
    before = contents("archive")
    opt_prep.mine("new", index="archive", out="again")
    assert (rows_of("again"), contents("archive")) == (rows_of("second"), before)


def test_a_folder_that_has_grown_gives_all_its_pairs(essays):
    opt_prep.mine("essays", index="archive", out="first")
    write_documents("essays", {"30": essays.texts["09"]})
    assert opt_prep.mine("essays", index="archive", out="second").documents == 31
    assert pairs_in("second") == [*essays.pairs, ("essays/30.txt", "essays/09.txt")]
    assert opt_prep.mine("essays/00.txt", index="archive", out="third").rows == 0


def test_with_against_it_keeps_the_targets(essays):
    write_documents("new", {"a": essays.texts["05"][:900]})
    opt_prep.mine("new", against="essays", index="archive", out="first")
    opt_prep.mine("new", against="archive", out="second")
    assert pairs_in("first") == pairs_in("second") == [("new/a.txt", "essays/05.txt")]


def test_damage_another_language_and_a_later_format_are_named(archive):
    with pytest.raises(opt_prep.UsageError, match="made for the language auto"):
        opt_prep.mine("new", index="archive", out="second", lang="de")
    with pytest.raises(opt_prep.UsageError, match="is no index"):
        opt_prep.mine("new", index="new", out="second")
    (segment,) = Path("archive/segments").iterdir()
    content = segment.read_bytes()
    for damaged in (content[:90_000], content[:90_000] + b"x" + content[90_001:], b""):
        segment.write_bytes(damaged)
        with pytest.raises(opt_prep.InputError, match=f"{segment.name} is missing or damaged"):
            opt_prep.mine("new", against="archive", out="second", overwrite=True)
    Path("archive/opt-prep-index.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(opt_prep.InputError, match="index format 3; upgrade"):
        opt_prep.mine("new", index="archive", out="second")


def test_an_index_of_format_1_opens(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("index-1.tar.xz"), tmp_path, filter="data")
    copy = "Barn owls hunt voles over wet meadows at dusk, "
    copy += "and their soft feathers make almost no sound in flight."
    write_documents(tmp_path / "new", {"essay": copy})
    opt_prep.mine(tmp_path / "new", index=tmp_path / "index", out=tmp_path / "shards")
    assert [(row["target_id"], row["source_matched"]) for row in rows_of(tmp_path / "shards")] == [
        ("owls", 1)
    ]
    assert opt_prep.forget(tmp_path / "index", ["owls", tmp_path / "new" / "essay.txt"]) == 2
    assert not any(b"Barn owls" in content for content in contents(tmp_path / "index").values())


class KilledError(Exception):
    pass


@pytest.mark.parametrize("seed", range(6))
def test_any_order_of_runs_kills_and_edits_ends_in_the_pairs_of_one_run(tmp_path, monkeypatch, seed):
    monkeypatch.chdir(tmp_path)
    writer = Writer(seed)
    chance, paragraphs = writer.random, [writer.text(4) for _ in range(5)]
    drafts = [writer.text(8) for _ in range(8)]
    left, publish = [0], Draft.seal

    def dying(draft):
        left[0] -= 1
        if left[0] == 0:
            raise KilledError
        publish(draft)

    monkeypatch.setattr(Draft, "seal", dying)
    for _ in range(8):
        names = chance.sample(range(8), 3)
        write_documents("essays", {name: f"{drafts[name]} {chance.choice(paragraphs)}" for name in names[:2]})
        os.utime(chance.choice(sorted(Path("essays").iterdir())), (1e9, chance.uniform(1e9, 2e9)))
        left[0] = chance.randrange(25)
        with contextlib.suppress(KilledError):
            opt_prep.mine("essays", index="archive", out="found", overwrite=True, jobs=1)
    left[0] = 0
    opt_prep.mine("essays", index="archive", out="found", overwrite=True)
    opt_prep.mine("essays", out="once")
    assert rows_of("found") == rows_of("once") != []
    assert opt_prep.open_results("found").groups() == opt_prep.open_results("once").groups()


def test_a_forgotten_document_leaves_no_text_and_gives_no_pair(cli, archive):
    assert (
        "has no document 'essays/99.txt'" in cli("forget", "archive", "essays/05.txt", "essays/99.txt").stderr
    )
    assert "Removed 1 document" in cli("forget", "archive", "essays/05.txt").stderr
    assert not any(archive.texts["05"][-60:].encode() in each for each in contents("archive").values())
    assert opt_prep.mine("new", against="archive", out="second").rows == 0


def test_an_index_with_other_word_tables_is_split_again(archive, monkeypatch):
    monkeypatch.setattr(Segment, "numbers", _only_scratch(Segment.numbers))
    manifest = Path("archive/opt-prep-index.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"word_tables": "other"}))
    opt_prep.mine("new", against="archive", out="second")
    assert pairs_in("second") == [("new/a.txt", "essays/05.txt")]


def _only_scratch(numbers):
    return lambda segment, *buckets: numbers(segment, *buckets)[
        : 0 if "archive" in segment.store.location else None
    ]


def test_no_output_replaces_what_a_run_read(archive):
    Path("prompt.csv").write_text("Write an essay about owls.")
    opt_prep.mine("new", against="archive", ignore="prompt.csv", out="second")
    for name in ("prompt.csv", "new/b.txt", "archive/opt-prep-index.json"):
        with pytest.raises(opt_prep.UsageError, match="choose another output"):
            opt_prep.report("second", out=name)
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.mine("new", ignore="prompt.csv", candidates="prompt.csv")
