import random
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from opt_prep.core.settings import Settings
from opt_prep.pairing.single import single_pair
from opt_prep.reports.explain.analysis import analyse
from opt_prep.reports.explain.page import render_page

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
SOURCE = ["Bees dance.", "🌙 Tides follow the moon closely.", "🦉 Owls hunt mice."]
TARGET = ["Some owls sleep.", "Taxes rise.", "Snow falls.", "The moon closely drives tides."]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def show(browser, tmp_path):
    """Open a pair's page. It must load nothing else, and report no error."""
    page, trouble, path = browser.new_page(offline=True), [], tmp_path / "page.html"
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on("request", lambda request: request.url == path.as_uri() or trouble.append(request.url))

    def open_pair(source, target, names=None, **options):
        path.write_text(
            render_page(analyse(single_pair(source, target), Settings(**options), names)), "utf-8"
        )
        page.goto(path.as_uri())
        return page

    yield open_pair
    page.close()
    assert trouble == []


def texts(page, selector):
    return page.locator(selector).all_text_contents()


def test_kept_sentences_and_shared_words_are_highlighted(show):
    page = show(SOURCE, TARGET, k=1)
    assert texts(page, "ol li") == SOURCE + TARGET
    assert texts(page, "ol .selected") == [SOURCE[1], TARGET[3]]
    assert texts(page, "#source mark") == ["Tides", "moon", "closely"]


def test_pointing_shows_the_partner_of_any_sentence_and_leaving_undoes_it(show):
    page = show(SOURCE, TARGET, k=1)
    page.hover("#source li >> nth=2")
    assert texts(page, ".active") == [SOURCE[2], TARGET[0]]
    assert texts(page, ".active mark") == ["Owls", "owls"]
    assert texts(page, "footer bdi") == [TARGET[0]]
    page.hover("#source li >> nth=0")
    expect(page.locator("footer")).to_contain_text("no partner")
    page.hover("h1")
    assert texts(page, ".active") == [SOURCE[1], TARGET[3]]
    assert texts(page, "#source mark") == ["Tides", "moon", "closely"]


def test_the_heat_map_is_darkest_at_the_match(show):
    page = show(SOURCE, TARGET)
    pixels = page.evaluate(
        "[...document.querySelector('canvas').getContext('2d').getImageData(0, 0, 4, 3).data]"
    )
    darkness = pixels[3::4]
    assert darkness.index(255) == 1 * 4 + 3 and darkness[0] < darkness[2 * 4 + 0] < 255


def test_markup_in_documents_and_names_stays_text(show):
    markup = ["</script><script>document.title='ran'</script> tide", "<img src=x> &amp; $data <!-- moon"]
    page = show(markup, markup, names=["</title><b>a", '"><i>b'])
    for row in range(2):
        page.hover(f"#target li >> nth={row}")
        assert texts(page, "ol li") == markup * 2
    assert page.title() == '</title><b>a and "><i>b'
    assert page.locator("img, b, script").count() == 2


@pytest.mark.parametrize("selector", ["opt", "lead"])
@pytest.mark.parametrize("source", ["", "Bees dance."])
def test_a_pair_without_a_match_has_a_page(show, source, selector):
    page = show(source, "Owls hunt.", selector=selector)
    page.click("#map")
    page.click("#target li")
    assert texts(page, "#alignments li") == ["None"]


def test_partners_far_apart_come_into_view_at_5000_sentences(show):
    rng = random.Random(0)
    source, target = (
        [" ".join(f"word{rng.randrange(50_000)}" for _ in range(8)) for _ in range(5000)] for _ in "st"
    )
    target[40], target[4900] = source[4500], source[100]
    page = show(source, target)

    def item(side, number):
        return page.locator(f"#{side} > li:nth-child({number + 1})")

    item("source", 4500).click()
    expect(item("target", 40)).to_be_in_viewport()
    assert item("target", 40).bounding_box()["y"] == pytest.approx(
        item("source", 4500).bounding_box()["y"], abs=2
    )
    size = page.locator("#map").bounding_box()["width"] / 157
    page.mouse.click(
        *(
            page.locator("#map").bounding_box()[axis] + (n // 32 + 0.5) * size
            for axis, n in (("x", 4900), ("y", 100))
        )
    )
    assert texts(page, ".active") == [source[100]] * 2
    expect(item("target", 4900)).to_be_in_viewport()
    page.click("button[data-source='4500']")
    expect(item("source", 4500)).to_be_in_viewport()
