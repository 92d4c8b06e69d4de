"""Rich documents from end to end."""

import json
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import opt_prep
from opt_prep.corpus.extraction import kinds
from tests.corpus.samples import IMAGE, column, docx, paragraph, pdf
from tests.runs.support import make_pairs, rows_in

SENTENCE = "Owls hunt mice at night."
FILES = {
    "d/a.pdf": pdf(column(72, 100, ["Snow melts. Owls hunt", "mice at night."])),
    "d/b.docx": docx(paragraph("Bees dance.") + paragraph(SENTENCE)),
    "d/c.html": f"<nav>Home</nav><p>Cats nap. {SENTENCE}",
    "d/deep/d.md": f"# Tides\n\n*{SENTENCE}*",
    "d/e.txt": SENTENCE,
}


@pytest.fixture
def folder(save):
    return [save(name, content) for name, content in FILES.items()]


def test_files_and_their_table_give_the_same_rows(folder, save, cli):
    save("d/photo.png", b"\x89PNG")
    result = cli("extract", "d", "--out", "d/docs.parquet")
    assert "passed over files that are not documents (1 .png)" in result.stderr
    texts = {row["id"]: row["text"] for row in pq.read_table("d/docs.parquet").to_pylist()}
    assert list(texts) == folder
    save("pairs.csv", [{"source": name, "target": "d/a.pdf"} for name in folder])
    cli("select", "pairs.csv", "--k", 1, "--out", "files")
    cli("select", "pairs.csv", "--k", 1, "--out", "table", "--docs", "d/docs.parquet")
    assert rows_in("files") == rows_in("table")
    for row in rows_in("files"):
        (span,) = row["source_spans"]
        assert texts[row["source_id"]][span["start"] : span["end"]] == row["source_text"] == SENTENCE
    assert SENTENCE in cli("explain", "d/a.pdf", "d/b.docx").stdout


def test_a_bad_file_stops_extract_or_is_named(folder, save, cli):
    save("d/scan.pdf", pdf([IMAGE]))
    result = cli("extract", "d", "--out", "docs.jsonl")
    assert (result.exit_code, "d/scan.pdf is scanned" in result.stderr, Path("docs.jsonl").exists()) == (
        1,
        True,
        False,
    )
    summary = opt_prep.extract(["d/*.pdf", "d/deep"], out="docs.jsonl", on_error="skip")
    assert (summary.rows, list(summary.rejected)) == (2, ["d/scan.pdf"])
    assert [json.loads(line)["id"] for line in Path("docs.jsonl").read_text().splitlines()] == [
        "d/a.pdf",
        "d/deep/d.md",
    ]


def test_a_bad_file_costs_select_only_its_own_pairs(folder, save):
    save("d/scan.pdf", pdf([IMAGE]))
    summary = opt_prep.select_files(["d", "d"], cross=True, out="o", on_error="skip", shard_size=4)
    assert (summary.rows, summary.rejected, summary.empty_documents) == (20, 10, 0)


def test_extract_spares_its_input(save, cli):
    result = cli("extract", save("docs.jsonl", [{"id": "a", "text": "b"}]), "--out", "docs.jsonl")
    assert "is an input" in result.stderr


@pytest.mark.parametrize(("name", "resumes"), [("d/a.pdf", False), ("d/e.txt", True)])
def test_resume_notices_another_extractor(name, resumes, folder, save, cli, monkeypatch):
    command = "select", save("pairs.csv", [{"source_path": name, "target_path": name}]), "--out", "o"
    cli(*command)
    monkeypatch.setattr(kinds, "_REVISION", 0)
    result = cli(*command)
    assert (result.exit_code == 0, "the extractor of documents was" not in result.stderr) == (
        resumes,
        resumes,
    )


def test_essays_in_one_template_score_as_their_plain_texts(save):
    menu = "".join(f"<li><a href=/{word}>Our {word} pages</a>" for word in ("essay", "contact", "pricing"))
    for number, pair in enumerate(make_pairs(6)):
        save(f"plain/{number}.txt", pair["source"])
        save(
            f"pages/{number}.html",
            f"<!doctype html><style>p {{ color: red }}</style><script>track(visitor)</script><ul>{menu}</ul>"
            f"<div id=content><p>{pair['source']}</div>"
            "<div class=footer>Copyright Essay Site. All rights reserved.</div>",
        )
    for name in ("plain", "pages"):
        opt_prep.select_files([name, name], cross=True, out=f"{name}-out", columns=["score", "source_text"])
    assert rows_in("pages-out") == rows_in("plain-out")
