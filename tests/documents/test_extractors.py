"""Word, HTML and Markdown files, and the processes that read them."""

import gzip
import http.server
import threading
from pathlib import Path

import pytest

from opt_prep.core.child import python_command
from opt_prep.core.errors import InputError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.extraction import workers
from opt_prep.documents.reading import read_document
from tests.documents.samples import WORD, docx, paragraph, run


def test_a_file_from_a_word_library():
    document = pytest.importorskip("docx").Document()
    document.sections[0].header.paragraphs[0].text = "Running head"
    document.add_heading("Owls")
    document.add_paragraph("They hu").add_run("nt at night & day.").bold = True
    for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("barn owl", "35 cm"), strict=True):
        cell.text = text
    document.save("a.docx")
    assert read_document("a.docx") == "Owls\n\nThey hunt at night & day.\n\nbarn owl\t35 cm"


def test_tracked_changes_fields_text_boxes_and_notes(save):
    box = f"<w:txbxContent>{paragraph('In a box.')}</w:txbxContent>"
    body = (
        f"<w:p><w:pPr><w:tabs><w:tab/></w:tabs></w:pPr>{run('Owls ')}"
        f"<w:del><w:r><w:delText>nap</w:delText></w:r></w:del>"
        f"<w:ins>{run('hunt')}</w:ins><w:r><w:instrText>PAGE</w:instrText></w:r>"
        f"<w:r><w:rPr><w:vanish/></w:rPr><w:t>hidden</w:t></w:r><w:hyperlink>{run('.')}</w:hyperlink>"
        f"<w:r><mc:Choice>{box}</mc:Choice><mc:Fallback>{box}</mc:Fallback></w:r></w:p>"
    )
    notes = {"word/footnotes.xml": f"<w:footnotes {WORD}>{paragraph('A note.')}</w:footnotes>"}
    assert read_document(save("a", docx(body, **notes))) == "Owls hunt.\n\nIn a box.\n\nA note."


ESSAY = "<h1>Owls</h1><p>They hunt<br>at <b>ni</b>ght &amp;\n dawn.<p>Mice <a href=x>hide</a>."
ESSAY_TEXT = "Owls\n\nThey hunt\nat night & dawn.\n\nMice hide."
PAGES = {
    "tags": f"<header>Site</header><nav>Home</nav>{ESSAY}<aside>More</aside><footer>Ours.</footer>",
    "main": f"<div>We use biscuits on this site.</div><main>{ESSAY}</main><p>Subscribe today.</p>",
    "article": f"<div class=has-sidebar><article><header>{ESSAY}</header></article></div><p>Subscribe today.",
    "names": f"<div id=header>Site</div><div class='x top-menu'>Home</div>{ESSAY}<div id=footer>Ours.",
    "links": f"<ul><li><a href=a>Home</a><li><a href=b>About</a> | <a href=c>Shop now</a></ul>{ESSAY}",
    "unseen": f"<head><title>T</title><style>p {{}}</style></head><script>a = '<p>x'</script><!-- c -->"
    f"{ESSAY}<p hidden>No.<p style='display: none'>No.",
    "deep": "<div>" * 5000 + ESSAY,
    "after the end": f"<html><body></body></html>\0{ESSAY}",
}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_without_its_furniture(name, save):
    assert read_document(save("a.html", PAGES[name])) == ESSAY_TEXT


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.htm", '<meta charset="koi8-r"><p>Сова'.encode("koi8-r")),
        ("a.htm", '<meta charset="windows-1251"><p>Сова'.encode()),
        ("a.xhtml", '<?xml version="1.0" encoding="utf-8"?><p>&#1057;ова</p>'.encode()),
        ("a.html", '<meta charset="rot13"><p>Сова'.encode("utf-16")),
        ("a.html.gz", gzip.compress('<meta charset="hex"><p>Сова'.encode())),
        ("page", "<!DOCTYPE html><p>Сова".encode()),
    ],
    ids=range(6),
)
def test_encodings_and_names_of_pages(name, content, save):
    assert read_document(save(name, content)) == "Сова"


def test_markdown(save):
    text = "---\ntitle: x\n---\n# Owls\nThey **hunt**\nat [night](http://x.org).\n\n- one\n- two\n\n"
    text += "|a|b|\n|-|-|\n|1|2|\n"
    assert read_document(save("a.md", text)) == "Owls\n\nThey hunt\nat night.\n\none\n\ntwo\n\na b\n\n1 2"


BOMB = (
    '<!DOCTYPE d [<!ENTITY a "aaaa">'
    + "".join(f'<!ENTITY {chr(98 + n)} "{f"&{chr(97 + n)};" * 10}">' for n in range(12))
    + "]>"
)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.docx", docx(paragraph("Owls."))[:-30], "is damaged"),
        ("a.docx", docx("<w:p>"), "is damaged"),
        ("a.docx", b"Plain text.", "is damaged"),
        ("a.docx", docx(paragraph("&m;"), BOMB), "is damaged"),
        ("a.docx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "is encrypted"),
        ("a.doc", b"\xd0\xcf\x11\xe0", "is an old"),
        ("a.docx", docx("<w:p/>", **{"word/media/scan.png": "x"}), "is scanned"),
        ("a.docx", docx("<w:p/>"), "has no text"),
        ("a.docx", docx(paragraph("x") * 50_000), "unpacks to over 1 MB; --max-record-mb"),
        ("a.html", b"<script>fill()</script>", "has no text"),
        ("a", b"\x89PNG\r\n", "is an image"),
    ],
    ids=range(11),
)
def test_a_bad_file_says_what_is_wrong(name, content, cause, save):
    with pytest.raises(InputError, match=f"{name} {cause}"):
        read_document(save(name, content), ReadOptions(max_record_mb=1))


def test_nothing_is_fetched_and_no_outside_entity_is_read(save, tmp_path):
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle(self):
            asked.append(self)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            url, secret = (
                f"http://127.0.0.1:{server.server_port}/x",
                (tmp_path / save("s.txt", "secret")).as_uri(),
            )
            prologue = (
                f'<!DOCTYPE d SYSTEM "{url}" [<!ENTITY e SYSTEM "{secret}"><!ENTITY f SYSTEM "{url}">]>'
            )
            page = (
                f'{prologue}<link href="{url}"><iframe src="{url}"></iframe><img src="{url}"><p>Owls &e; &f;'
            )
            assert "secret" not in read_document(save("a.xhtml", page))
            with pytest.raises(InputError, match="is damaged"):
                read_document(save("a.docx", docx(paragraph("&e;&f;"), prologue)))
        finally:
            server.shutdown()
    assert not asked


@pytest.mark.parametrize(
    ("fault", "cause"), [("ctypes.string_at(0)", "crashed"), ("sum(range(10**15))", "--max-extract-seconds")]
)
def test_a_crash_or_a_hang_in_a_library_costs_only_its_file(fault, cause, save, monkeypatch):
    faulty = save(
        "faulty.py",
        "import ctypes, opt_prep.documents.extraction.html as html\n"
        "from opt_prep.documents.extraction.serving import serve\n"
        "sound = html.extract\n"
        f"html.extract = lambda data, limits: {fault} if b'bad' in data else sound(data, limits)\n",
    )
    monkeypatch.syspath_prepend(Path(faulty).parent)
    monkeypatch.setattr(workers, "python_command", lambda _, function: python_command("faulty", function))
    workers._end_idle_workers()
    with pytest.raises(InputError, match=cause):
        read_document(save("a.html", "<p>bad"), ReadOptions(max_extract_seconds=2))
    assert read_document(save("b.html", "<p>Good.")) == "Good."
    workers._end_idle_workers()
