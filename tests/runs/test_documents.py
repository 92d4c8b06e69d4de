import json
import shutil
from pathlib import Path

import pytest

import opt_prep
from opt_prep.runs.quotations import quoted_spans
from opt_prep.runs.references import reference_spans
from tests.mining.support import NOTICE, write_documents
from tests.prose import Writer

REFERENCES = (
    "References\n\nAlder, B. (1998). Silting harbours of northern Europe. Leiden: Brill Academic.\n\n"
    "Birch, C. (2004). Herring fleets and merchant leases. Journal of Maritime History 12, 33-58."
)


@pytest.fixture
def writer(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Writer(vocabulary=60_000)


def answers(folder="found"):
    return {Path(row["id"]).stem: row for row in opt_prep.open_results(folder).documents().to_pylist()}


def share(part, whole):
    return pytest.approx(len("".join(part.split())) / len("".join(whole.split())), abs=0.01)


def test_an_essay_from_three_sources_matches_wholly_and_each_character_counts_once(cli, writer):
    parts = [writer.text(count) for count in (8, 6, 4)]
    library = {f"book-{n}": f"{writer.text(5)} {part}" for n, part in enumerate(parts)}
    write_documents("library", library | {"digest": parts[0][: parts[0].index(".", 300) + 1]})
    write_documents("essays", {"ann": (essay := "\n\n".join(parts)), "bo": writer.text(9)})
    assert "100%  essays/ann.txt" in cli("mine", "essays", "--against", "library", "--out", "found").stderr
    shutil.rmtree("essays")
    found = answers()
    assert (found["ann"]["matched"], found["bo"]["matched"], found["bo"]["sources"]) == (1, 0, [])
    assert [list(each.values()) for each in found["ann"]["sources"]] == [
        [f"library/book-{n}.txt", share(part, essay)] for n, part in enumerate(parts)
    ]
    assert found["book-1"]["matched"] == share(parts[1], library["book-1"])
    opt_prep.export("found", rows="documents", out="rows.jsonl")
    rows = list(map(json.loads, Path("rows.jsonl").read_text().splitlines()))
    assert {Path(row["id"]).stem: row for row in rows} == found
    assert list(rows[0]) == "id lang length matched quoted references common possible sources notes".split()
    assert [row["matched"] for row in rows] == sorted((row["matched"] for row in rows), reverse=True)


def test_quotations_references_and_templates_are_shares_of_their_own(writer):
    copied, quoted, prompt = writer.text(6), writer.text(3), NOTICE.format("X")
    essay = f"{prompt}\n\n{writer.text(4)} {copied} She wrote: “{quoted}” {writer.text(3)}\n\n{REFERENCES}"
    source = f"{quoted} {writer.text(6)} {copied}\n\n{writer.text(6)}\n\n{REFERENCES}"
    write_documents(
        "essays", {"ann": essay, "bo": f'"{copied}\n\n{quoted}"', "cy": f"{prompt} {writer.text(9)}"}
    )
    write_documents("library", {"book": source})
    opt_prep.mine("essays", against="library", ignore_text=prompt, out="found")
    found = answers()
    parts = {"matched": copied, "quoted": quoted, "references": REFERENCES, "common": prompt}
    assert {kind: found["ann"][kind] for kind in parts} == {
        kind: share(part, essay) for kind, part in parts.items()
    }
    assert (found["bo"]["matched"], found["bo"]["quoted"]) == (0, pytest.approx(1, abs=0.01))
    assert found["cy"]["common"] > 0 == found["cy"]["matched"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ('A 5" nail. He said "the harbour silted up early" and left.', ['"the harbour silted up early"']),
        (
            "It's the sailors' claim: 'the harbour's mouth silted up', they say.",
            ["'the harbour's mouth silted up'"],
        ),
        ("Er sagte: „Der Hafen ist längst versandet“, und ging.", ["„Der Hafen ist längst versandet“"]),
        (
            "Il dit : « le port est ensablé depuis longtemps » et part.",
            ["« le port est ensablé depuis longtemps »"],
        ),
        ("Own words.\n> The harbour silted up.\nOwn words.", ["> The harbour silted up."]),
        ('"Never closed, and a "term" in the rest of a long essay.', []),
    ],
)
def test_quotations(text, expected):
    assert [text[start:end] for start, end in quoted_spans(text)] == expected


def test_a_heading_does_not_turn_prose_into_references():
    prose = Writer().text(20)
    assert [len(REFERENCES)] == [end for _, end in reference_spans(f"{REFERENCES}\n\n{prose}")]
    assert not list(reference_spans(f"References\n\n{prose} In 1998."))


def test_an_original_wins_over_a_classmate_and_explains_their_pair(writer):
    article, secret = writer.text(10), writer.text(5)
    write_documents("library", {"article": article})
    texts = {"ann": article, "bo": f"{article} {secret}", "cy": f"{secret} {writer.text(5)}"}
    write_documents("essays", texts | {"di": texts["bo"]})
    opt_prep.mine("essays", originals="library", out="found")
    found = answers()
    assert [found[name]["sources"][0]["id"] for name in ("ann", "bo", "di")] == ["library/article.txt"] * 3
    opt_prep.export("found", out="pairs.jsonl", sort="own_matched")
    rows = list(map(json.loads, Path("pairs.jsonl").read_text().splitlines()))
    own = {(Path(row["source_id"]).stem, Path(row["target_id"]).stem): row["own_matched"] for row in rows}
    assert own["bo", "ann"] == own["bo", "article"] == 0
    assert own["cy", "bo"] == share(secret, texts["cy"])
    assert sorted(opt_prep.open_results("found").pairs()["own_matched"].to_pylist()) == pytest.approx(
        sorted(own.values()), abs=1e-5
    )


def test_the_order_of_the_files_changes_no_answer(writer):
    shared = writer.text(5)
    write_documents("essays", {name: f"{writer.text(4)} {shared}" for name in "abc"})
    names = sorted(map(str, Path("essays").iterdir()))
    opt_prep.mine(names, out="found")
    opt_prep.mine(names[::-1], out="turned")
    assert answers() == answers("turned")


def test_a_run_of_select_and_lists_of_sentences(writer):
    shared = writer.sentences(4)
    row = {"source_id": "a", "target_id": "b", "source": [*writer.sentences(4), *shared], "target": shared}
    Path("pairs.jsonl").write_text(json.dumps(row))
    opt_prep.select_files("pairs.jsonl", out="found", passages=True)
    assert [each["matched"] for each in answers().values()] == [
        share("".join(shared), "".join(row["source"])),
        1,
    ]
    Path("pairs.jsonl").unlink()
    assert [each["matched"] for each in answers().values()] == [None, None]
