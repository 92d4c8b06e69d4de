import json
import os
import shutil
from pathlib import Path

import pyarrow.dataset
import pyarrow.parquet as pq
import pytest

import opt_prep
from tests.mining.support import NOTICE, pairs_in, rows_of, write_documents


def test_it_finds_the_copies_and_says_what_it_ignored(cli, essays):
    messages = cli("mine", "essays", "--out", "shards").stderr
    assert pairs_in("shards") == essays.pairs
    assert "ignored 3 sentences" in messages
    assert Path("shards/_common.txt").read_text().split() == NOTICE.format(18).split()
    (passage,) = rows_of("shards")[0]["passages"]
    assert essays.texts["12"][passage["source_start"] : passage["source_end"]] == essays.copied
    assert opt_prep.verify("shards").sound
    assert pyarrow.dataset.dataset("shards").count_rows() == 2
    assert not list(Path("shards").rglob("*.segment"))


def test_rows_are_those_that_select_gives(essays):
    opt_prep.mine("essays", out="shards", k=2, links=True)
    Path("pairs.csv").write_text(
        "id,source_path,target_path\n" + "".join(f"{a}:{b},{a},{b}\n" for a, b in essays.pairs)
    )
    opt_prep.select_files(
        "pairs.csv", out="selected", k=2, links=True, passages=True, ignore="shards/_common.txt"
    )
    mined = rows_of("shards")
    selected = rows_of("selected")
    # Only the evidence depends on the collection.
    for among_many, alone in zip(mined, selected, strict=True):
        for one, other in zip(among_many["passages"], alone["passages"], strict=True):
            assert 1 < one.pop("evidence") < other.pop("evidence")
    assert mined == selected


def test_keeping_the_common_text_pairs_everything_and_top_says_that_it_cut(cli, essays):
    found = opt_prep.mine("essays", out="star", keep_common=True)
    assert {(f"essays/{number:02}.txt", "essays/00.txt") for number in range(1, 30)} <= set(pairs_in("star"))
    assert (found.rows < 60, found.cut_short, found.ignored) == (True, 0, [])
    assert opt_prep.mine("essays", out="all", min_docs=31).rows == 30 * 29 // 2
    messages = cli("mine", "essays", "--min-docs", 31, "--top", 4, "--out", "few").stderr
    assert "--top 4 cut short the list of 25 documents" in messages
    assert set(essays.pairs) < set(pairs_in("few"))
    assert opt_prep.mine("essays", out="own", keep_common=True, ignore_text=NOTICE.format(1)).rows == 2


def test_against_another_collection_and_never_a_file_with_itself(essays):
    opt_prep.mine(["essays/03.txt", "essays/12.txt", "essays/07.txt"], against="./essays", out="shards")
    assert pairs_in("shards") == [
        ("essays/03.txt", "./essays/12.txt"),
        ("essays/12.txt", "./essays/03.txt"),
        ("essays/07.txt", "./essays/25.txt"),
    ]


def test_one_reworded_paragraph_in_two_long_documents(essays):
    writer = essays.writer
    paragraph = writer.sentences(5)
    long = [
        " ".join([writer.text(2000), *each, writer.text(2000)])
        for each in (paragraph, map(writer.reword, paragraph))
    ]
    write_documents("essays", dict(zip("xy", long, strict=True)))
    opt_prep.mine("essays", out="shards")
    assert pairs_in("shards") == [*essays.pairs, ("essays/y.txt", "essays/x.txt")]


def test_duplicates_and_a_much_copied_text_are_groups_and_give_a_row_for_each_copy(essays):
    writer = essays.writer
    same, paragraph = writer.text(6), writer.text(4)
    texts = [same] * 1000 + [f"{writer.text(3)} {paragraph}" for _ in range(100)] + ["", "", "Owls.", "Owls."]
    Path("docs.jsonl").write_text(
        "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(texts))
    )
    found = opt_prep.mine("docs.jsonl", out="shards", min_docs=500)
    groups = [
        ("duplicates", None, range(1000)),
        ("duplicates", None, [1102, 1103]),
        ("copied", paragraph, range(1000, 1100)),
    ]
    assert found.groups == [(kind, text, list(map(str, numbers))) for kind, text, numbers in groups]
    assert [json.loads(line) for line in Path("shards/_groups.jsonl").read_text().splitlines()] == [
        each._asdict() for each in found.groups
    ]
    stars = {(str(copy), str(numbers[0])) for _, _, numbers in groups for copy in numbers[1:]}
    assert stars <= set(pairs_in("shards"))
    assert found.candidates < 1.05 * len(stars)
    common = opt_prep.mine("docs.jsonl", candidates="pairs.parquet").groups[-1]
    assert (common.kind, common.text, len(common.documents)) == ("common", paragraph, 100)


def test_candidates_are_an_input_of_select(essays):
    opt_prep.extract("essays", out="docs.parquet")
    found = opt_prep.mine("docs.parquet", candidates="pairs.parquet")
    table = pq.read_table("pairs.parquet")
    assert table.column_names == ["source_id", "target_id", "score"]
    assert [
        tuple(row.values())[:2] for row in table.sort_by([("score", "descending")]).to_pylist()[:2]
    ] == essays.pairs
    assert opt_prep.select_files("pairs.parquet", docs="docs.parquet", out="shards").rows == found.candidates
    assert sorted(os.listdir()) == ["docs.parquet", "essays", "pairs.parquet", "shards"]


def test_lists_of_sentences_keep_their_numbers(essays):
    shared = essays.writer.sentences(4)
    documents = [["One. Two.", *shared], shared, []]
    Path("docs.jsonl").write_text(
        "".join(json.dumps({"id": n, "text": text}) + "\n" for n, text in enumerate(documents))
    )
    opt_prep.mine("docs.jsonl", out="shards")
    assert [list(each.values())[:10] for each in rows_of("shards")[0]["passages"]] == [
        [*[None] * 4, 0, 3, 1, 4, 1, "copied"]
    ]


def test_a_bad_document_stops_the_run_or_is_named(cli, essays):
    Path("essays/scan.pdf").write_bytes(b"%PDF-1.4 broken")
    stopped = cli("mine", "essays", "--out", "shards")
    assert stopped.exit_code == 1
    assert "essays/scan.pdf" in stopped.stderr
    found = opt_prep.mine("essays", out="shards", on_error="skip")
    assert (list(found.rejected), found.documents, found.rows) == (["essays/scan.pdf"], 30, 2)
    assert cli("mine", "essays", "--out", "shards").exit_code == 1


def test_one_document_or_no_match_gives_a_finished_folder_without_rows(essays):
    assert opt_prep.mine("essays/00.txt", out="shards").rows == 0
    assert opt_prep.verify("shards").sound


def test_another_run_is_refused_until_it_is_overwritten(essays):
    opt_prep.mine("essays", out="shards")
    for change, cause in (
        ({"top": 3}, "top was not set"),
        ({"k": 1}, "k was 5"),
        ({"against": "essays"}, "documents"),
    ):
        with pytest.raises(opt_prep.OptPrepError, match=cause):
            opt_prep.mine("essays", out="shards", **change)
    assert opt_prep.mine("essays", out="shards").resumed_rows == 2
    os.remove("essays/12.txt")
    assert opt_prep.mine("essays", out="shards", overwrite=True).rows == 1
    opt_prep.select_files(dataset="demo", out="shards", overwrite=True)
    assert sorted(os.listdir("shards")) == [".opt-prep", "_SUCCESS", "train"]
    with pytest.raises(opt_prep.OptPrepError, match="not written by"):
        opt_prep.mine("essays", out="shards")
    with pytest.raises(opt_prep.OptPrepError, match="did not write"):
        opt_prep.mine("essays", out="essays", overwrite=True)


def test_a_lost_shard_is_written_again(essays):
    opt_prep.mine("essays", out="shards")
    expected = rows_of("shards")
    shutil.rmtree("shards/train")
    opt_prep.mine("essays", out="shards")
    assert rows_of("shards") == expected


def test_export_finds_the_documents_again_and_knows_a_changed_one(essays, tmp_path, monkeypatch):
    def first_text(**options):
        opt_prep.export(tmp_path / "shards", rows="passages", sort="input", out="table.jsonl", **options)
        return json.loads(Path("table.jsonl").read_text().splitlines()[0])["source_text"]

    opt_prep.mine("essays", out="shards")
    monkeypatch.chdir(shutil.copytree("essays", tmp_path / "moved"))
    assert first_text() == essays.copied
    write_documents(tmp_path / "essays", {"12": "Rewritten."})
    with pytest.raises(opt_prep.InputError, match=r"essays/12.txt.* has changed"):
        first_text()
    assert first_text(inputs=".") == essays.copied


def test_the_labelled_pairs_of_pan(corpora, tmp_path):
    corpus = corpora / "pan13" / "train"
    labelled = {path.stem for path in corpus.glob("*/*.xml") if b'name="plagiarism"' in path.read_bytes()}

    def share(pairs):
        return len(labelled & {f"{Path(a).stem}-{Path(b).stem}" for a, b in pairs}) / len(labelled)

    opt_prep.mine(corpus / "susp", against=corpus / "src", candidates=tmp_path / "pairs.parquet")
    assert (
        share(tuple(row.values())[:2] for row in pq.read_table(tmp_path / "pairs.parquet").to_pylist())
        >= 0.99
    )
    opt_prep.mine(corpus / "susp", against=corpus / "src", out=tmp_path / "shards")
    assert share(pairs_in(tmp_path / "shards")) >= 0.95
