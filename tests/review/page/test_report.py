import json
import os
import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import opt_prep
from tests.prose import Writer
from tests.runs.support import ROOT


@pytest.fixture
def essays(visit):
    shutil.copytree(ROOT / "examples" / "essays", "essays")
    opt_prep.mine("essays", out="shards")
    opt_prep.report("shards", out="page.html")
    return visit("#view=pairs")


def opened(visit, place):
    page = visit("#view=pairs")
    page.locator("#pairs a").nth(place).click()
    expect(page.locator("#pair h1")).to_be_focused()
    return page


def listed(page):
    return page.locator("#pairs .name > bdi").all_text_contents()


def write_pairs(pairs):
    Path("pairs.jsonl").write_text(
        "\n".join(json.dumps({"id": n, "source": a, "target": b}) for n, (a, b) in enumerate(pairs))
    )


def test_the_copied_essays_lead_and_can_be_filtered(essays):
    page = essays
    assert listed(page) == [
        "essay-1.docx",
        "article.txt",
        "essay-5.txt",
        "essay-3.txt",
        "essay-2.pdf",
        "article.txt",
    ]
    expect(page.locator("#ignored")).to_contain_text("Geography, unit 4.")
    page.fill("#search", "ESSAY-3")
    assert listed(page) == ["essay-5.txt", "essay-3.txt"]
    page.fill("#search", "")
    page.click("#groups summary")
    page.click("text=3 documents")
    assert listed(page)[::2] == ["essay-1.docx", "essay-2.pdf"]
    page.fill("#threshold", "70")
    assert listed(page) == ["essay-1.docx", "article.txt"]
    page.reload()
    assert listed(page) == ["essay-1.docx", "article.txt"]
    expect(page.get_by_role("slider", name="Least share")).to_have_value("70")
    assert Path("page.html").read_text("utf-8").count("Harbour pilots") == 1


def test_marks_by_keyboard_survive_a_reload_and_are_labels(essays):
    page = essays
    page.focus("#pairs a")
    page.keyboard.press("Enter")
    for name, key in (("essay-1", "r"), ("essay-5", "w")):
        expect(page.locator("#sides")).to_contain_text(name)
        page.keyboard.press(key)
        page.keyboard.press("n")
    expect(page.locator("#sides")).to_contain_text("essay-2")
    page.keyboard.press("Escape")
    expect(page.locator("#pairs a").last).to_be_focused()
    page.reload()
    assert page.locator(".mark").all_text_contents() == ["right", "wrong", ""]
    with page.expect_download() as download:
        page.click("#filters .save")
    download.value.save_as("marks.jsonl")
    opt_prep.select_files("marks.jsonl", out="marked")
    (rows,) = opt_prep.read_shards("marked", columns=["source_id", "label"])
    assert rows.to_pydict() == {"source_id": ["essays/essay-1.docx", "essays/essay-5.txt"], "label": [1, 0]}
    expect(page.locator("#saved")).to_be_in_viewport()
    page.evaluate("localStorage.clear()")
    page.set_input_files("#marks-file", "marks.jsonl")
    expect(page.locator(".mark")).to_have_text(["right", "wrong", ""])
    assert opt_prep.evaluate("marks.jsonl")["results"][0]["metrics"]["score_auc"]["value"] is not None


def test_unmarked_pairs_are_counted_and_can_be_worked_off(essays):
    page = essays
    expect(page.locator("#unmarked-count")).to_have_text("3")
    page.check("#unmarked input")
    page.click("#pairs a")
    for name in ("essay-1", "essay-5"):
        expect(page.locator("#sides")).to_contain_text(name)
        page.keyboard.press("r")
        page.keyboard.press("n")
    expect(page.locator("#sides")).to_contain_text("essay-2")
    page.keyboard.press("Escape")
    expect(page.locator("#count")).to_have_text("1 of 3 pairs, without a mark.")
    expect(page.locator("#unmarked-count")).to_have_text("1")


def test_a_changed_document_costs_only_its_own_pairs(essays, visit):
    Path("essays/essay-5.txt").write_text("Rewritten.")
    opt_prep.report("shards", out="page.html")
    page = visit("#view=pairs&search=essay-5")
    expect(page.locator("#pairs")).to_contain_text("the texts are missing")
    page.click("#pairs a")
    expect(page.locator("#warning")).to_contain_text("essay-5.txt")
    expect(page.locator(".share").first).to_contain_text("At most")
    expect(page.locator("#way")).to_be_hidden()
    expect(page.locator("#source .match").first).to_contain_text("Water is easier")
    expect(opened(visit, 0).locator("#warning")).to_be_hidden()


def test_shards_without_passages_get_them_and_fall_back_when_the_input_is_gone(visit):
    writer = Writer()
    copied = writer.sentences(9)
    write_pairs(
        [
            (writer.text(9), writer.text(9)),
            ([*writer.sentences(9), *copied], copied),
            ("Owls nap.", "Cats hunt."),
            ("a", "b"),
        ]
    )
    opt_prep.select_files("pairs.jsonl", out="shards", min_score=0)
    assert opt_prep.report("shards", out="page.html", top=3) == 3
    page = visit()
    assert page.locator(".amount").all_text_contents() == ["100%", "0%", "0%"]
    expect(page.locator("#notes")).to_contain_text("only the 3 that")
    assert opened(visit, 0).locator("#source .sentence:has(.match)").all_text_contents() == copied
    os.remove("pairs.jsonl")
    opt_prep.report("shards", out="page.html")
    expect(visit().locator("#notes")).to_contain_text("For 4 pairs only the kept sentences are shown")
    page = opened(visit, 0)
    assert (page.locator("#source .sentence").count(), page.locator(".text .match").count()) == (5, 0)


def test_many_pairs_are_listed_in_parts_and_none_is_no_error(visit):
    writer = Writer()
    target = writer.text(3)
    write_pairs([(writer.text(2), target) for _ in range(150)])
    opt_prep.select_files("pairs.jsonl", out="shards", passages=True)
    opt_prep.report("shards", out="page.html")
    page = visit()
    page.click("#later")
    expect(page.locator("#pairs li")).to_have_count(50)
    expect(page.locator("#pairs a").first).to_be_in_viewport()
    page.locator("#pairs a").last.click()
    expect(page.locator("#target")).to_have_text(target)
    page.keyboard.press("Escape")
    expect(page.locator("#pairs a").last).to_be_focused()
    assert page.locator("#pairs li").count() == 50
    page.fill("#search", "1")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    expect(page.locator("#count")).to_contain_text("named “1”")
    page.fill("#search", "")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("#pairs li").count() == 150
    opt_prep.select_files("pairs.jsonl", out="shards", min_score=2, overwrite=True)
    opt_prep.report("shards", out="page.html")
    expect(visit().locator("#count")).to_have_text("0 of 0 pairs.")
    expect(page.locator("#notes")).to_contain_text("a score below 2")


def test_it_never_writes_over_a_document(essays):
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.report("shards", out="essays/essay-3.txt")


def test_marks_and_links_follow_the_texts_and_not_the_run(visit):
    writer = Writer()
    marked, other = ((text, text) for text in (writer.text(6), writer.text(6)))

    def marks_of(pairs):
        write_pairs(pairs)
        opt_prep.select_files("pairs.jsonl", out="shards", overwrite=True)
        opt_prep.report("shards", out="page.html")
        return visit().locator(".mark").all_text_contents()

    marks_of([marked])
    page = opened(visit, 0)
    page.click("#right")
    link = page.evaluate("location.hash")
    assert marks_of([other]) == [""]
    assert sorted(marks_of([other, marked])) == ["", "right"]
    expect(visit(link).locator("#source")).to_have_text(marked[0])
