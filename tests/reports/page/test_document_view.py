import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect

import opt_prep
from tests.execution.support import ROOT
from tests.prose import Writer

WRITER = Writer(vocabulary=200_000)
FIRST, SECOND, QUOTE, PRIVATE = (WRITER.text(count) for count in (10, 6, 4, 12))


@pytest.fixture
def course(visit):
    files = {
        "library/article.txt": f"{FIRST}\n\n{WRITER.text(20)}\n\n{QUOTE}",
        "class/Zoë Brun.txt": f"{FIRST}\n\n{WRITER.text(12)}\n\n{SECOND}\n\n{WRITER.text(12)}\n\n“{QUOTE}”",
        "class/ben.txt": f"{PRIVATE}\n\n{SECOND}",
        "class/cy.txt": f"{WRITER.text(12)}\n\n{FIRST}",
        "class/honest.txt": WRITER.text(12),
        "class/slides.pptx": "no text",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text, "utf-8")
    opt_prep.mine("class", originals="library", out="shards")
    opt_prep.report("shards", out="page.html")
    return visit()


def names(page, where):
    return page.locator(f"{where} .name > bdi").all_text_contents()


def test_it_opens_on_documents_and_finds_those_with_no_match_or_not_read(course):
    assert len(names(course, "#documents")) == 6
    for which, name in (("unmatched", "honest.txt"), ("unread", "slides.pptx")):
        course.select_option("#which select", which)
        assert names(course, "#documents") == [name]
    course.select_option("#which select", "")
    course.fill("#search", "BRUN zoe")
    assert names(course, "#documents") == ["Zoë Brun.txt"]


def test_stretches_are_numbered_and_coloured_by_source_and_a_quotation_stands_apart(course):
    course.get_by_text("Zoë Brun.txt", exact=True).click()
    expect(course.locator("#sources .name > bdi")).to_have_text(["article.txt", "ben.txt"])
    for place, text in enumerate((FIRST, SECOND)):
        nodes = course.locator(f"#whole .from-{place}")
        assert "".join(nodes.all_text_contents()) == text
        assert nodes.first.get_attribute("data-number") == str(place + 1)
    assert QUOTE[:-1] in "".join(course.locator("#whole .quoted").all_text_contents())


def test_a_pair_that_an_original_explains_says_so_and_can_be_hidden(course):
    course.click("#view-pairs")
    explained = course.locator("#pairs li", has_text="An original explains")
    expect(explained).to_have_count(1)
    course.check("#explained input")
    expect(explained).to_have_count(0)
    assert "ben.txt" in names(course, "#pairs")


def test_a_page_to_hand_on_holds_only_excerpts_of_others_and_nothing_of_training(course, visit):
    opt_prep.report("shards", out="page.html", document="Zoë Brun.txt")
    saved = Path("page.html").read_text("utf-8")
    assert not any(each in saved.lower() for each in (PRIVATE[:40].lower(), "honest.txt", "train"))
    assert visit().locator(".excerpt").all_text_contents()[:2] == [FIRST, SECOND]
    with pytest.raises(opt_prep.UsageError, match="no document has the id 'nobody'"):
        opt_prep.report("shards", out="page.html", document="nobody")


def test_equals_have_no_order_and_a_pdf_gives_its_page(visit):
    shutil.copytree(ROOT / "examples" / "essays", "essays")
    opt_prep.mine("essays", out="shards")
    opt_prep.report("shards", out="page.html")
    page = visit("#view=pairs&search=essay-2")
    page.click("#pairs a")
    expect(page.locator("#passages")).to_contain_text("page 1 of the")
    assert not any(
        word in "".join(page.locator("#sides header").all_text_contents()) for word in ("Source", "later")
    )


def test_a_page_without_pairs_says_what_was_read_and_why(visit):
    opt_prep.mine({"id": ["a", "b"], "text": [FIRST, SECOND]}, out="shards")
    opt_prep.report("shards", out="page.html")
    expect(visit().locator("#notes")).to_contain_text("Documents read: 2. No two of them share a phrase.")
