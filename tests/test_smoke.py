"""One pass through every mandatory dependency, and through most kernels.

`.ci/run` also runs this file alone, on the wheel with the lowest versions.
So it uses no fixture of ours, and nothing that the base package does not install.
"""

import functools
import http.server
import json
import subprocess
import sys
import threading
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import opt_prep
from opt_prep.mining.splitting import split_graph

ESSAYS = Path(__file__).parents[1] / "examples" / "essays"
MATCH = "The moon drives the tides near the café, as every naïve señor knows."
PAIRS = pd.DataFrame({"source": [f"Owls hunt at night. {MATCH}"], "target": ["Tides follow the moon."]})
ODT_CONTENT = """<office:document-content xmlns:office="urn:oasis:names:tc:opendocument:xmlns:office:1.0"
    xmlns:text="urn:oasis:names:tc:opendocument:xmlns:text:1.0">
<office:body><office:text><text:p>{}</text:p></office:text></office:body></office:document-content>"""


@pytest.fixture(autouse=True)
def in_a_new_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")


def kept(*inputs, **options):
    opt_prep.select_files(*inputs, out="shards", k=1, **options)
    return [text for batch in opt_prep.read_shards("shards") for text in batch["source_text"].to_pylist()]


def test_the_program_selects_and_explains_the_demo():
    for arguments in ("select --out shards", "explain --html demo.html"):
        command = [Path(sys.executable).with_name("opt-prep"), *arguments.split(), "--dataset", "demo"]
        subprocess.run(command, check=True)
    assert opt_prep.verify("shards").sound
    assert "<html" in Path("demo.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.csv", functools.partial(PAIRS.to_csv, index=False, encoding="cp1252")),
        ("a.jsonl", functools.partial(PAIRS.to_json, orient="records", lines=True)),
        ("a.parquet", PAIRS.to_parquet),
        ("a.xlsx", functools.partial(PAIRS.to_excel, index=False)),
    ],
)
def test_tables(name, write):
    write(name)
    assert kept(name) == [MATCH]


@pytest.mark.parametrize("options", [{"segmenter": "spacy"}, {"preset": "paper"}, {"links": True}])
def test_a_frame(options):
    assert opt_prep.select_frame(PAIRS, k=1, **options)["source_text"].tolist() == [MATCH]


def test_a_table_on_a_server_that_names_a_web_page_and_markdown():
    Path("a.html").write_text(f"<meta charset=utf-8><p>Owls hunt.<p>{MATCH}", "utf-8")
    Path("b.md").write_text("# Sea\n\nTides follow the *moon*.")
    Path("a.jsonl").write_text(json.dumps({"source_path": "a.html", "target_path": "b.md"}))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert kept(f"http://127.0.0.1:{server.server_port}/a.jsonl") == [MATCH]
        finally:
            server.shutdown()


def test_word_and_pdf_files_are_mined_and_reported():
    opt_prep.mine(ESSAYS, out="found")
    opt_prep.report("found", out="report.html")
    assert "article.txt" in Path("report.html").read_text("utf-8")


def test_a_ring_is_cut_in_two_places():
    nodes = np.arange(40)
    splits = split_graph(40, nodes, np.roll(nodes, 1), [3, 1], seed=0)
    assert (splits != np.roll(splits, 1)).sum() == 2


def test_opendocument_and_rich_text_in_another_language():
    german = "Der Mond treibt die Gezeiten an, wie jeder weiß, der am Meer wohnt."
    Path("a.rtf").write_text(rf"{{\rtf1\ansi {german}}}", "cp1252")
    with zipfile.ZipFile("b.odt", "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.text")
        archive.writestr("content.xml", ODT_CONTENT.format(german))
    opt_prep.mine(["a.rtf", "b.odt"], out="found")
    documents = opt_prep.open_results("found").documents().select(["lang", "matched"])
    assert documents.to_pylist() == [{"lang": "de", "matched": 1}] * 2
