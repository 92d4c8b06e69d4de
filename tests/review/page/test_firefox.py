"""Firefox keeps a file's storage in its own way, and playwright drives only its own build of it."""

import json
import os
import shutil

import pytest
from selenium import webdriver
from selenium.webdriver.support.wait import WebDriverWait

import opt_prep
from tests.runs.support import ROOT


@pytest.fixture
def firefox(tmp_path):
    program, driver = shutil.which("firefox-esr"), shutil.which("geckodriver")
    if not (program and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(
            "firefox-esr and geckodriver are not both on PATH"
        )
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("-headless")
    # Without names, it reaches nobody.
    options.set_preference("network.dns.disabled", True)
    options.set_preference("browser.download.folderList", 2)
    options.set_preference("browser.download.dir", str(tmp_path))
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as browser:
        browser.implicitly_wait(20)
        yield browser


def test_every_view_opens_from_a_file_and_marks_of_two_tabs_are_saved_together(firefox, tmp_path):
    opt_prep.mine(ROOT / "examples" / "essays", out=tmp_path / "shards")
    opt_prep.report(tmp_path / "shards", out=tmp_path / "page.html")
    address, first = (tmp_path / "page.html").as_uri(), firefox.current_window_handle

    def find(selector):
        return firefox.find_element("css selector", selector)

    firefox.get(address)
    find("#documents a").click()
    find("#whole .match").click()
    assert find(".excerpt .active").text
    for place, mark in ((1, "#right"), (2, "#wrong")):
        firefox.get(f"{address}#view=pairs")
        find(f"#pairs li:nth-child({place}) a").click()
        assert find("#source .match.active").text
        find(mark).click()
        firefox.switch_to.new_window("tab")
    firefox.switch_to.window(first)
    wait, saved = WebDriverWait(firefox, 20, 0.1), tmp_path / "marks.jsonl"
    wait.until(lambda _: firefox.execute_script("return localStorage.length") == 2)
    find("#verdict .save").click()
    wait.until(lambda _: saved.exists() and saved.read_text("utf-8").count("\n") == 2)
    assert [json.loads(line)["label"] for line in saved.read_text("utf-8").splitlines()] == [1, 0]
