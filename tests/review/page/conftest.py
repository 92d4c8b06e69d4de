import shutil

import pytest
from playwright.sync_api import sync_playwright

import opt_prep

OFFLINE = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def visit(browser, tmp_path, monkeypatch):
    """Open `page.html` in the working directory. It must load nothing else, and report no error."""
    monkeypatch.chdir(tmp_path)
    page, trouble, address = browser.new_page(offline=True), [], (tmp_path / "page.html").as_uri()
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("console", lambda message: trouble.append(message.text))
    page.on(
        "request", lambda request: request.url.startswith((address, "blob:")) or trouble.append(request.url)
    )

    def open_page(fragment=""):
        page.goto("about:blank")
        page.goto(address + fragment)
        return page

    yield open_page
    page.close()
    assert trouble == []


@pytest.fixture
def show(visit):
    def open_pair(source, target, **options):
        opt_prep.explain(source=source, target=target, html="page.html", **options)
        return visit()

    return open_pair
