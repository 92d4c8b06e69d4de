"""Word, HTML and Markdown files, and the processes that read them."""

import gzip
import http.server
import threading
from pathlib import Path

import odfdo
import pytest

import opt_prep
from opt_prep.base import workers
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import python_command
from opt_prep.corpus.reading import read_document
from tests.corpus.samples import WORD, docx, paragraph, run, zipped
from tests.prose import Writer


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
    "navigation": f"<nav><a href=a>Home</a> | <a href=b>Shop</a></nav>{ESSAY}",
    "navigation left open": f"<nav>{ESSAY}",
    "names": f"<body id=share><div class='related top-menu'>{ESSAY}</div>",
    "aside": f"<main></main><aside>{ESSAY}</aside>",
    "until found": f"<div hidden=until-found>{ESSAY}</div>",
    "streamed": f"<div hidden id=S:1>{ESSAY}</div><script>show('S:1')</script>",
    "shadow": f"<my-essay><template shadowrootmode=open>{ESSAY}</template></my-essay>",
    "closed as in XHTML": f"<script src='a.js'/>{ESSAY}",
    "unseen": f"<head><title>T</title><style>p {{}}</style></head><script>a = '<p>x'</script><!-- c -->"
    f"{ESSAY}<p hidden>No.<p style='display: none'>No.",
    "deep": "<div>" * 5000 + ESSAY,
    "after the end": f"<html><body></body></html>\0{ESSAY}",
}


@pytest.mark.parametrize("name", PAGES)
def test_a_page_keeps_all_that_a_reader_sees(name, save):
    assert read_document(save("a.html", PAGES[name])) == ESSAY_TEXT


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.htm", '<meta charset="koi8-r"><p>Сова'.encode("koi8-r")),
        ("a.htm", '<meta charset="windows-1251"><p>Сова'.encode()),
        ("a.xhtml", '<?xml version="1.0" encoding="utf-8"?><p>&#1057;ова</p>'.encode()),
        ("a.html", '<!-- <meta charset=koi8-r> --><meta charset="x-cp1251"><p>Сова'.encode("cp1251")),
        ("a.html", b'<meta name=a content="' + b"\xd0" + '"><p>Сова'.encode()),
        ("a.html", '<meta charset="rot13"><p>Сова'.encode("utf-16")),
        ("a.html.gz", gzip.compress('<meta charset="hex"><p>Сова'.encode())),
        ("page", "<!DOCTYPE html><p>Сова".encode()),
    ],
    ids=range(8),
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
        "import ctypes, opt_prep.corpus.extraction.html as html\n"
        "from opt_prep.base.workers import serve\n"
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


@pytest.mark.parametrize(
    "middle",
    [
        "Give it a <title> and a <script>, as in List<String>.",
        "<script> is a tag.",
        "<!-- never closed",
        "\n".join("  " * depth + "- level" for depth in range(60)),
        "> " * 40 + "deep",
    ],
    ids=range(5),
)
def test_nothing_in_markdown_takes_the_rest_with_it(middle, save):
    text = read_document(save("a.md", f"{middle}\n\nOwls hunt."))
    assert text.endswith("Owls hunt.")
    assert middle.split()[-1] in text


def word(kind, *content):
    return f"<w:{kind}>{''.join(content)}</w:{kind}>"


STYLES = (
    f'<w:styles {WORD}><w:style w:styleId="a"><w:rPr><w:vanish/></w:rPr></w:style>'
    '<w:style w:styleId="b"><w:basedOn w:val="a"/></w:style></w:styles>'
)
SECRET = word("r", word("rPr", '<w:rStyle w:val="b"/>'), word("t", "secret"))
EMOJI = (
    '<mc:Choice><w:symEx w:font="Emoji" w:char="1F989"/></mc:Choice><mc:Fallback><w:t>🦉</w:t></mc:Fallback>'
)


@pytest.mark.parametrize(
    ("content", "text"),
    [
        (run("50 ") + '<w:r><w:sym w:font="Symbol" w:char="F06D"/></w:r>' + run("g"), "50 μg"),
        (run("1") + word("f", word("num", run("3")), word("den", run("4"))), "1 3/4"),
        (f"<w:r><mc:AlternateContent>{EMOJI}</mc:AlternateContent></w:r>", "🦉"),
        (run("left") + "<w:r><w:ptab/></w:r>" + run("right"), "left\tright"),
        (word("pPr", word("rPr", "<w:del/>")) + run("Owls ") + "</w:p><w:p>" + run("hunt."), "Owls hunt."),
        (run("Seen.") + SECRET, "Seen."),
    ],
    ids=range(6),
)
def test_word_as_it_is_shown(content, text, save):
    assert read_document(save("a.docx", docx(word("p", content), **{"word/styles.xml": STYLES}))) == text


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.html", "<p>Café owls."),
        ("a.txt", "Café owls."),
        ("a.rtf", r"{\rtf1 Caf\'e9 owls.}"),
        ("a.docx", docx(paragraph("Café owls."))),
        (
            "a.mht",
            "MIME-Version: 1.0\nContent-Type: text/html; charset=utf-8\n"
            "Content-Transfer-Encoding: quoted-printable\n\n<p>Caf=C3=A9 ow=\nls.",
        ),
    ],
    ids=range(5),
)
def test_word_shows_an_imported_document_in_its_place(name, content, save):
    relations = f'<Relationships><Relationship Id="x" Type="/aFChunk" Target="/{name}"/></Relationships>'
    body = paragraph("First.") + '<w:altChunk w:id="x"/>' + paragraph("Last.")
    saved = docx(body, **{name: content, "word/_rels/document.xml.rels": relations})
    assert read_document(save("a.docx", saved)) == "First.\n\nCafé owls.\n\nLast."


def test_open_document_and_rtf(save):
    document, sentence = odfdo.Document("text"), odfdo.Paragraph("Owls hunt at night.")
    sentence.insert_note(after="hunt", note_id="n", citation="1", body="A note.")
    sentence.insert_annotation(after="Owls", body="A comment.", creator="X")
    linked = odfdo.Paragraph("See ")
    linked.append(odfdo.Link("https://example.org", text="this"))
    document.body.clear()
    document.body.extend([sentence, linked])
    document.save("a.odt")
    assert read_document("a.odt") == "Owls hunt at night.\n\nSee this\n\nA note."
    written = (
        r"{\rtf1\ansi\ansicpg1251 \'d1\'ee\'e2\'e0 \u-10178?\u-8823?\par See {\field{\*\fldinst{HYPERLINK "
    )
    written += r'"https://example.org"}}{\fldrslt{this}}}.{\footnote A note.}}'
    assert read_document(save("a.rtf", written)).split() == ["Сова", "🦉", "See", "this.", "A", "note."]


def test_a_zip_is_a_folder_and_what_cannot_be_read_has_a_note(save, cli):
    text = Writer().text(5)
    inner = zipped({"essay.docx": docx(paragraph(text)), "__MACOSX/._essay.docx": "x"})
    save(
        "course.zip", zipped({"ann/essay.txt": text, "bo.zip": inner, "cy/talk.pptx": "x", "cy/cat.png": "x"})
    )
    assert "course.zip/cy/talk.pptx is in a format" in cli("mine", "course.zip", "--out", "found").stderr
    found = opt_prep.open_results("found").documents().to_pylist()
    assert [(each["id"], len(each["notes"])) for each in found] == [
        ("course.zip/ann/essay.txt", 0),
        ("course.zip/bo.zip/essay.docx", 0),
        ("course.zip/cy/talk.pptx", 1),
    ]
    assert opt_prep.export("found", rows="passages", out="passages.csv") == 1
    with pytest.raises(opt_prep.UsageError, match="is an input"):
        opt_prep.report("found", out="course.zip")
    with pytest.raises(InputError, match="once it is unpacked, is over the limit"):
        opt_prep.mine(save("bomb.zip", zipped({"a.txt": "x" * 2**21})), out="other", max_record_mb=1)
