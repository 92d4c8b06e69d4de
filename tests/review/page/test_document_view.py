import shutil

import pytest
from playwright.sync_api import expect

import opt_prep
from tests.prose import Writer
from tests.review.page.support import text_of, write_files
from tests.runs.support import ROOT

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
    write_files(files)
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
    course.locator("#documents .name").get_by_text("Zoë Brun.txt", exact=True).click()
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


def test_equals_have_no_order_and_a_pdf_gives_its_page(visit):
    shutil.copytree(ROOT / "examples" / "essays", "essays")
    opt_prep.mine("essays", out="shards")
    opt_prep.report("shards", out="page.html")
    page = visit("#view=pairs&search=essay-2")
    page.click("#pairs a")
    expect(page.locator("#passages")).to_contain_text("page 1 of essay-2.pdf")
    assert not any(
        word in "".join(page.locator("#sides header").all_text_contents()) for word in ("Source", "later")
    )


def test_an_empty_page_gives_the_true_reason(visit):
    write_files({"class/a.txt": FIRST, "class/b.txt": f"{FIRST} {QUOTE}", "library/c.txt": SECOND})

    def notes(*inputs, **options):
        opt_prep.mine(list(inputs), out="shards", overwrite=True, **options)
        opt_prep.report("shards", out="page.html")
        return text_of(visit(), "#notes")

    assert "No pair was found. Documents read: 2." in notes("class/a.txt", "library")
    assert "not compared with each other" in notes("class", against="library")
    too_low = notes("class", min_score=2)
    assert "a score below 2.0 were left out: 1 of the 1" in too_low
    assert "No pair was found" not in too_low


def test_a_view_without_text_says_why(course, visit):
    course.get_by_text("honest.txt", exact=True).click()
    expect(course.locator("#reasons")).to_contain_text("It is in no pair on this page")
    expect(course.locator("#reasons")).to_contain_text("were not sought")
    opt_prep.report("shards", out="page.html", top=1)
    page = visit("#view=pairs")
    assert sorted(names(page, "#pairs")) == ["Zoë Brun.txt", "ben.txt"]
    visit("#search=cy").click("#documents a")
    expect(page.locator("#reasons")).to_contain_text("(--top)")


def test_what_no_original_explains_ranks_first_and_each_row_says_how_it_matches(course):
    course.click("#view-pairs")
    expect(course.locator("#pairs .manner")).to_have_text([*["word for word"] * 3, "An original explains it"])
    assert sorted(names(course, "#pairs")[:2]) == ["Zoë Brun.txt", "ben.txt"]


def test_a_quotation_has_one_figure_in_every_view(visit):
    write_files({"essay.txt": f"{SECOND} “{FIRST}” (Ek 2001).", "article.txt": f"{FIRST} {PRIVATE}"})
    opt_prep.mine("essay.txt", originals="article.txt", out="shards")
    opt_prep.report("shards", out="page.html")
    quoted = f"{max(opt_prep.open_results('shards').documents()['quoted'].to_pylist()):.0%}"
    assert quoted != "0%"
    assert f"0%essay.txt{quoted} quoted" in text_of(visit(), "#documents")
    page = visit("#view=pairs")
    assert f"essay.txt0% matches, {quoted} quoted" in text_of(page, "#pairs")
    page.click("#pairs a")
    expect(page.locator(".share").first).to_have_text(
        f"Nothing in it counts as a match with article.txt. Not counted: {quoted} is in quotation marks or a "
        "block quote."
    )
    assert page.locator("#source .match").count() == 0


def test_escape_from_a_pair_returns_to_its_document_in_the_list(course):
    course.locator("#documents .name").get_by_text("ben.txt", exact=True).click()
    course.click("#stretches a")
    expect(course.locator("#pair h1")).to_be_focused()
    course.keyboard.press("Escape")
    expect(course.locator("#documents a:focus .name")).to_contain_text("ben.txt")


def test_a_changed_source_is_named_and_nothing_is_said_of_its_words(course, visit):
    write_files({"class/ben.txt": "Rewritten."})
    opt_prep.report("shards", out="page.html")
    visit("#search=brun").click("#documents a")
    item = course.locator("#stretches li", has_text="ben.txt")
    expect(item).to_contain_text("has moved or changed")
    assert "word" not in item.text_content()


def test_a_click_on_a_reworded_sentence_shows_its_partner_in_the_excerpt(visit):
    sentences = WRITER.sentences(8)
    reworded = [WRITER.reword(sentence, 0.2) for sentence in sentences]
    write_files({"essay.txt": " ".join(reworded), "article.txt": " ".join(sentences)})
    opt_prep.mine("essay.txt", originals="article.txt", out="shards")
    opt_prep.report("shards", out="page.html", document="essay.txt")
    page = visit()
    page.locator("#whole .sentence").nth(4).locator("span").first.click()
    assert text_of(page, ".excerpt .active") == sentences[4]
