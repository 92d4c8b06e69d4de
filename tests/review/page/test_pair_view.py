import io
import json
import os
from pathlib import Path

import pypdf
import pytest
from playwright.sync_api import expect

import opt_prep
from tests.prose import Writer
from tests.review.page.support import text_of


def test_a_copy_an_honest_essay_and_an_empty_file_look_different(show):
    writer = Writer()
    article, copied = writer.text(30), writer.text(20)
    page = show(f"{writer.text(20)} {copied}", f"{copied} {article}")
    assert text_of(page, "#source .match") == text_of(page, "#target .match") == copied
    assert page.locator(".share").first.text_content().endswith("% of it matches the second document.")
    expect(show(article, article).locator(".share").first).to_have_text(
        "All of it matches the second document."
    )
    for other in (writer.text(30), ""):
        page = show(article, other)
        assert (page.locator(".text .match").count(), page.locator("#source .kept").count() > 0) == (0, True)
        assert "No match with the second document was found." in text_of(page, ".share")
        assert "Translations and free rewrites were not sought" in text_of(page, "#warning")


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_matches_kept_and_ignored_text_differ_in_either_scheme(show, scheme):
    writer = Writer()
    copied, notice = writer.text(8), "Do not copy this page."
    page = show(
        f"{notice} 🌙 {copied} Owls nap.", copied, ignore_text=notice, k=1, selector="lead", invert=True
    )
    page.emulate_media(color_scheme=scheme)
    underline = "node => getComputedStyle(node).textDecorationLine"
    assert page.locator("#source .kept:not(.match)").last.evaluate(underline) == "none"
    page.check("#kept")
    style = (
        "node => ['backgroundColor', 'textDecorationLine'].map(name => getComputedStyle(node)[name]).join()"
    )
    looks = {
        page.locator(f"#source {selector}").last.evaluate(style)
        for selector in (".match:not(.kept)", ".kept:not(.match)", ".common")
    }
    assert (len(looks), text_of(page, "#source .common")) == (3, notice)
    assert page.locator("body").evaluate(style).startswith("rgb(255") == (scheme == "light")


@pytest.mark.parametrize("counts", [(400, 30), (30, 400)])
def test_printing_loses_nothing_and_leaves_no_blank_page(show, counts):
    writer = Writer()
    page = show(
        f"{writer.text(counts[0])} Here the source ends.", f"{writer.text(counts[1])} Here the target ends."
    )
    pages = [each.extract_text() for each in pypdf.PdfReader(io.BytesIO(page.pdf())).pages]
    assert len(pages) > 5
    assert all(map(str.strip, pages))
    assert all(f"Herethe{side}ends." in "".join("".join(pages).split()) for side in ("source", "target"))


def test_on_a_phone_each_side_has_the_whole_width_and_its_file_name(visit):
    folder = Path("a-long-folder-name-" * 8, "another-long-one-" * 8)
    folder.mkdir(parents=True)
    for name in ("essay.txt", "article.txt"):
        (folder / name).write_text(Writer().text(30))
    opt_prep.explain([folder / "essay.txt", folder / "article.txt"], html="page.html")
    page = visit()
    page.set_viewport_size({"width": 390, "height": 800})
    assert min(page.locator(side).bounding_box()["width"] for side in ("#source", "#target")) > 360
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    expect(page.locator("h2").get_by_text("essay.txt", exact=True)).to_be_in_viewport(ratio=1)
    assert page.locator(".share").all_text_contents() == [
        "All of it matches article.txt.",
        "All of it matches essay.txt.",
    ]
    assert "source" not in text_of(page, "#sides header").lower()


def test_a_pair_of_a_table_goes_by_its_id(visit):
    Path("pairs.jsonl").write_text(
        json.dumps({"id": "essay-7", "source": "Owls hunt.", "target": "Cats nap."})
    )
    opt_prep.explain("pairs.jsonl", row=1, html="page.html")
    assert visit().locator("h2").all_text_contents() == ["The source of essay-7", "The target of essay-7"]


def test_a_click_beside_a_cell_goes_to_that_pair_in_the_text_the_ring_and_the_status(show):
    writer = Writer(vocabulary=200_000)
    source, target = writer.sentences(1500), writer.sentences(1500)
    target[40], target[1400] = source[1300], source[100]
    page = show(source, target)
    page.click("#plan summary")
    shown = [
        float(each.rpartition(" ")[2]) for each in page.locator("#alignments button").all_text_contents()
    ]
    assert shown == sorted(shown, reverse=True)
    for row, column in ((1300, 40), (100, 1400)):
        page.click("#map", position={"x": 280 * column / 1500 + 4, "y": 280 * row / 1500 - 4})
        assert text_of(page, ".active") == source[row] * 2
        expect(page.locator("#status")).to_contain_text(
            f"{row} of the first document and sentence {column} of"
        )
        assert page.locator("#cursor").evaluate("node => parseFloat(node.style.top)") == pytest.approx(
            row / 15, abs=1
        )
        for side in ("#source", "#target"):
            expect(page.locator(f"{side} .active").first).to_be_in_viewport(ratio=1)
            expect(page.locator(f"{side} .active").last).to_be_in_viewport(ratio=1)


def test_shared_words_stand_out_in_a_chosen_pair_and_the_map_is_darkest_there(show):
    page = show(
        ["Bees dance.", "🌙 Tides follow the moon closely."],
        "Taxes rise. Snow falls. The moon closely drives tides.",
        k=1,
    )
    page.click("#plan summary")
    page.click("#alignments button")
    assert page.locator("#source .active.word").all_text_contents() == ["Tides", "moon", "closely"]
    darkness = page.evaluate(
        "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 3, 2).data]"
    )[3::4]
    assert darkness.index(255) == 5


def test_direction_follows_most_letters_and_an_override_is_shown(show):
    arabic = "Python هي لغة برمجة سهلة التعلم وواسعة الانتشار."
    page = show(f"{arabic} This one is \u202eplain English.", "Eulen jagen.", lang="de")
    found = page.locator("#source .sentence").evaluate_all(
        "all => all.map(node => [getComputedStyle(node).direction, node.lang])"
    )
    assert found == [["rtl", "ar"], ["ltr", "de"]]
    assert "\u202e" not in text_of(page, "#source")
    assert text_of(page, "#source .control") == "U+202E"


def test_markup_in_documents_and_names_stays_text(visit):
    markup = "</script><script>document.title='ran'</script> tide <img src=x> &amp; $index <!--<script> moon"
    names = ['<b>a\u202e"', os.fsdecode(b"<i>\xff")]
    for name in names:
        Path(name).write_text(markup)
    opt_prep.explain(names, html="page.html")
    page = visit()
    assert text_of(page, "#source") == markup
    assert page.title().startswith("<b>a")
    assert page.locator("img, b, section i").count() == 0


@pytest.mark.parametrize("selector", ["opt", "lead"])
@pytest.mark.parametrize("source", ["", "Bees dance."])
def test_a_pair_without_a_match_has_a_page(show, source, selector):
    page = show(source, "Owls hunt.", selector=selector)
    for place in ("#plan summary", "#map", "#target span"):
        page.click(place)
    assert text_of(page, "#alignments") == "No kept sentences share a word."


@pytest.mark.parametrize("width", [1280, 390])
def test_the_map_reaches_every_passage_and_both_its_halves_come_into_view(show, width):
    writer = Writer(vocabulary=200_000)
    copies = [writer.text(5) for _ in range(7)]
    page = show(*("\n\n".join(f"{writer.text(30)} {each}" for each in own) for own in (copies, copies[::-1])))
    page.set_viewport_size({"width": width, "height": 800})
    assert page.locator("#places button").count() == 7
    for place in range(7):
        page.locator("#places button").nth(place).click()
        assert text_of(page, "#source .active") == text_of(page, "#target .active") == copies[place]
        for selector in ("#places", "#source .active", "#target .active", "#passages [aria-pressed=true]"):
            expect(page.locator(selector).first).to_be_in_viewport()


def test_a_poem_keeps_its_lines_and_two_english_terms_do_not_turn_arabic(show):
    page = show(
        "The moon is up,\nthe tide is in,\nand all the owls are out.",
        "JavaScript TypeScript لغتان للبرمجة في الويب.",
    )
    assert page.locator("#source").inner_text().strip().count("\n") == 2
    assert page.locator("#target .sentence").evaluate("node => getComputedStyle(node).direction") == "rtl"


def test_it_opens_on_the_strongest_passage_and_no_dot_hides_another(show):
    writer = Writer(vocabulary=200_000)
    copies = [writer.text(count) for count in (3, 3, 9, 3, 3)]
    source = " ".join([writer.text(900), *(f"{copy} {writer.text(14)}" for copy in copies)])
    target = " ".join([*(f"{copy} {writer.text(14)}" for copy in copies[::-1]), writer.text(900)])
    page = show(source, target)
    assert text_of(page, "#source .active") == copies[2]
    expect(page.locator("#source .active").first).to_be_in_viewport()
    for key, place in (("j", 3), ("j", 4), ("j", 0), ("k", 4)):
        page.keyboard.press(key)
        assert text_of(page, "#target .active") == copies[place]
    for dot, copy in zip(page.locator("#places button").all(), copies, strict=True):
        dot.click(timeout=5000)
        assert text_of(page, "#source .active") == copy


def test_a_chosen_sentence_shows_its_partner_and_one_without_is_not_marked(show):
    writer = Writer(vocabulary=200_000)
    sentences = writer.sentences(10)
    reworded = [writer.reword(sentence, 0.2) for sentence in sentences]
    page = show(" ".join([*reworded[:5], "Owls nap at noon.", *reworded[5:]]), " ".join(sentences))
    assert "Owls" not in text_of(page, "#source .match")
    page.locator("#source .sentence").nth(7).locator("span").first.click()
    assert (text_of(page, "#source .active"), text_of(page, "#target .active")) == (reworded[6], sentences[6])
    assert "Very likely a real match" in text_of(page, "#status")
    page.keyboard.press("s")
    assert text_of(page, "#target .active") == sentences[7]
    background = "node => getComputedStyle(node).backgroundColor"
    assert len({node.evaluate(background) for node in page.locator("#source .match").all()}) == 1
    assert page.locator("#source .match.changed").count() > 0
