"""The page of `report --document` goes to a student, who may read its source."""

import json
import re
import shutil
from pathlib import Path

import pytest

import opt_prep
from tests.prose import Writer
from tests.review.page.support import write_files
from tests.runs.support import ROOT

WRITER = Writer(vocabulary=200_000)
SHARED = WRITER.sentences(6)
SECRET = "Aunt Mildred pawned the harpsichord."


@pytest.fixture(autouse=True)
def in_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "hearings").mkdir()
    monkeypatch.chdir(tmp_path / "hearings")


def handed_on(name="ann.txt", folder="found"):
    opt_prep.report(folder, document=name, out="page.html")
    return Path("page.html").read_text("utf-8")


def excerpts_in(page):
    view = json.loads(re.search(r'id="view-0"[^>]*>(.*?)</script>', page)[1])
    return [passage["excerpt"]["text"] for passage in view["passages"]]


def test_a_sentence_between_matching_ones_is_left_out():
    before = " ".join(SHARED[:3])
    after = " ".join(SHARED[3:])
    write_files(
        {
            "class/ann.txt": f"{WRITER.text(6)} {before} {after}",
            "class/bob.txt": f"{SECRET} {before} {SECRET} {after} {SECRET}",
            "class/honest.txt": WRITER.text(9),
        }
    )
    opt_prep.mine("class", out="found")
    page = handed_on()
    assert excerpts_in(page) == [f"{before} […] {after}"]
    assert not any(word in page.lower() for word in ("mildred", "honest.txt", "train"))
    with pytest.raises(opt_prep.UsageError, match="no document has the id 'nobody'"):
        handed_on("nobody")


def test_a_list_of_sentences_gives_only_those_that_match():
    texts = [[*WRITER.sentences(5), *SHARED], [*SHARED[:3], SECRET, *SHARED[3:]]]
    rows = [json.dumps({"id": name, "text": text}) for name, text in zip(("ann", "bob"), texts, strict=True)]
    write_files({"class.jsonl": "\n".join(rows)})
    opt_prep.mine("class.jsonl", out="found")
    page = handed_on("ann")
    assert "Mildred" not in page
    assert all(sentence in excerpts_in(page)[0] for sentence in SHARED)


def test_markup_inside_a_run_of_equal_words_is_left_out():
    text = " ".join(SHARED)
    hidden = text.replace(" ", f' <b title="{SECRET}"></b>', 1)
    write_files({"class/ann.txt": f"{WRITER.text(6)} {text}", "class/bob.txt": hidden})
    opt_prep.mine("class", out="found")
    assert excerpts_in(handed_on()) == [text]


@pytest.mark.parametrize("why", ["quoted", "explained"])
def test_a_classmate_whose_match_does_not_count_is_not_even_named(why):
    text = " ".join(SHARED)
    write_files(
        {
            "class/ann.txt": f"{WRITER.text(6)} " + (f"“{text}”" if why == "quoted" else text),
            "class/bob.txt": f"{text} {WRITER.text(6)}",
            "article.txt": text if why == "explained" else WRITER.text(6),
        }
    )
    opt_prep.mine("class", originals="article.txt", out="found")
    page = handed_on()
    assert "bob.txt" not in page
    assert excerpts_in(page) == ([text] if why == "explained" else [])


def test_no_folder_is_named_even_in_notes_and_namesakes_stay_apart():
    first = WRITER.text(6)
    second = WRITER.text(6)
    write_files(
        {"class/ann.txt": f"{first} {second}", "class/bob/work.txt": first, "class/cy/work.txt": second}
    )
    Path("class/broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    opt_prep.mine(Path("class").absolute(), out=Path("found").absolute(), on_error="skip")
    assert '"names":["ann.txt","work.txt","work.txt (2)"]' in handed_on()
    Path("class/bob/work.txt").write_text("Rewritten.")
    for name in ("ann.txt", "broken.pdf"):
        assert "hearings" not in handed_on(name, Path("found").absolute())


def test_the_folder_of_an_earlier_release_gives_pieces_and_keeps_its_shares():
    shutil.unpack_archive(ROOT / "tests" / "releases" / "81e8236.tar.xz", ".", filter="data")
    page = handed_on("essays/ann.txt")
    essay = Path("essays/ann.txt").read_text("utf-8")
    assert excerpts_in(page)
    assert all(part in essay for excerpt in excerpts_in(page) for part in excerpt.split(" […] "))
    (stored,) = (row for row in json.loads(Path("documents.json").read_text()) if "ann" in row["id"])
    assert f'"matched":{round(stored["matched"], 4)}' in page
    assert "An earlier release wrote these results" in page


def test_a_sentence_made_of_two_shows_both():
    sentences = WRITER.sentences(8)
    merged = f"{sentences[3][:-1]} indeed and {sentences[4].lower().replace(' ', ' truly ', 1)}"
    essay = " ".join([*sentences[:3], merged, *sentences[5:]])
    write_files({"class/ann.txt": essay, "class/bob.txt": " ".join(sentences)})
    opt_prep.mine("class", out="found")
    (excerpt,) = excerpts_in(handed_on())
    assert all(sentence[-30:] in excerpt for sentence in sentences[3:5])
