"""RTF and OpenDocument files give what a reader sees, as Word files do."""

import pytest

from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.reading import DocumentReader, read_document
from opt_prep.runs.quotations import quoted_spans
from tests.corpus.samples import WORD, docx, paragraph, run, zipped

SPACES = " ".join(
    f'xmlns:{prefix}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
    for prefix, name in [
        *((name, name) for name in ("office", "style", "text", "table")),
        ("draw", "drawing"),
        ("fo", "xsl-fo-compatible"),
        ("svg", "svg-compatible"),
    ]
)
FONTS = (
    r"{\fonttbl{\f0 Arial;}{\f1\fcharset2{\*\panose 0505}Symbol;}"
    r"{\f2\fcharset128 Mincho;}\f3\fcharset204 Cyr;}"
)
PICTURE = '<draw:frame><draw:image href="Pictures/1.png"/><svg:desc>A photo</svg:desc></draw:frame>'


def rtf(body, head=r"\ansi"):
    return rf"{{\rtf1{head}\deff0{FONTS}{body}}}".encode("latin-1")


def style(name, properties="", family="text", parent=""):
    kind = f'style:family="{family}" style:parent-style-name="{parent}"'
    return f'<style:style style:name="{name}" {kind}><style:{family}-properties {properties}/></style:style>'


STYLES = "".join(
    [
        '<style:font-face style:name="F1" svg:font-family="Symbol"/>',
        style("Secret", 'text:display="none"'),
        style("T1", parent="Secret"),
        style("Greek", 'style:font-name="F1"'),
        style("Raised", 'style:text-position="super 58%"'),
        style("P1", family="paragraph", parent="Quotations"),
        style("In", 'fo:margin-left="1.27cm"', "paragraph"),
        style("Hanging", 'fo:text-indent="-0.5in"', "paragraph", "In"),
    ]
)


def flat_odt(body, styles=STYLES):
    header = "<office:master-styles><text:p>A running head</text:p></office:master-styles>"
    content = f"<office:styles>{styles}</office:styles>{header}<office:body>{body}</office:body>"
    return f"<office:document {SPACES}>{content}</office:document>"


def odt(body):
    return zipped({"styles.xml": flat_odt(""), "content.xml": flat_odt(body, "")})


def span(name, text):
    return f'<text:span text:style-name="{name}">{text}</text:span>'


@pytest.mark.parametrize(
    ("body", "text"),
    [
        ("Owls{\\pict\\bin6 }}\\{\xff\0} hunt.", "Owls hunt."),
        ("Owls{\\*\\objdata\\bin2 {{} hunt.", "Owls hunt."),
        (r"\uc2 one\line two \u30330\'94\'ad.", "one\ntwo 発."),
        ("\\uc0 one\\u8232 two\\u233 s\\\nthree", "one\ntwoés\n\nthree"),
        (r"{\uc2\u233 ee}\u233?s \u8212\emdash x", "éés —x"),
        (r"It cost {\deleted 12}{\revised 15}.", "It cost 15."),
        (r"Owls \deleted nap.\par Bats \deleted0 hunt.", "Owls hunt."),
        (r"Owls \v never \v0 hunt\v  by day\plain .", "Owls hunt."),
        (r"Owls{\v\chftn{\footnote\plain Gone.}} hunt.", "Owls hunt."),
        (
            r"Owls{\super\chftn}{\*\footnote\pard\plain\chftn A note.} hunt.\par More.",
            "Owls hunt.\n\nMore.\n\nA note.",
        ),
        (
            r"Owls {\shp{\*\shpinst{\sp{\sn a}{\sv 1}}{\shptxt Box.\par}}{\shprslt Box.}}hunt.",
            "Owls hunt.\n\nBox.",
        ),
        (r"50 {\f1 m}g, {\f1\'b3} 3 {\f1\u-3987\'6d}l", "50 μg, ≥ 3 μl"),
        (r'50 {\field{\*\fldinst SYMBOL 109 \\f "Symbol" \\s 12}{\fldrslt\f1}}g', "50 μg"),
        (r"{\field{\*\fldinst EQ \\* jc2 \\o\\ad(\\s\\up 9(kan),KAN)}{\fldrslt}}ji", "KANji"),
        (r"{\f2\'94\'ad\'95\\} {\f3\'d1\'ee\'e2\'e0} caf\'e9", "発表 Сова café"),
        (r"10{\super 3} m{\super 2}", "10^3 m2"),
        (r"P(A|B) \{x\} a\\b hy\-phen non\_stop", r"P(A|B) {x} a\b hyphen non-stop"),
        (r"{\header Head}{\info{\title T}}Owls{\*\atnid A}{\*\annotation No.}{\xe owl} hunt.", "Owls hunt."),
        (r"{\upr{?}{\*\ud{\u1057?}}}", "С"),
        (r"\trowd\intbl barn owl\cell 35 cm\cell\row\pard After.", "barn owl\t35 cm\n\nAfter."),
    ],
)
def test_rtf_as_it_is_shown(body, text, save):
    assert read_document(save("a.rtf", rtf(body))) == text


@pytest.mark.parametrize(
    ("head", "codec"),
    [
        (r"\mac", "mac_roman"),
        (r"\pc", "cp437"),
        (r"\ansi\ansicpg10000", "mac_roman"),
        (r"\ansicpg65001", "utf-8"),
    ],
)
def test_the_code_pages_of_rtf(head, codec, save):
    assert read_document(save("a.rtf", rtf("été".encode(codec).decode("latin-1"), head))) == "été"


def test_rtf_that_is_cut_short_says_so(save):
    document = DocumentReader(ReadOptions()).read(save("a.rtf", rtf(r"Owls {\b hunt")[:-1]))
    assert document.text == b"Owls hunt"
    assert "its end is missing" in document.notes[0]


def test_plain_text_that_is_named_rtf(save):
    assert read_document(save("a.rtf", "Owls\nhunt {at} night.")) == "Owls\nhunt {at} night."


@pytest.mark.parametrize(("name", "write"), [("a.odt", odt), ("a.fodt", flat_odt)])
@pytest.mark.parametrize(
    ("content", "text"),
    [
        (f"Owls {PICTURE}hunt.", "Owls hunt."),
        (f"Owls {span('T1', 'never ')}hunt.", "Owls hunt."),
        ('Owls <text:hidden-text text:is-hidden="true">never </text:hidden-text>hunt.', "Owls hunt."),
        ('Owls.</text:p><text:p>No.<text:hidden-paragraph text:is-hidden="true"/>', "Owls."),
        (
            'Owls.</text:p><text:section text:display="none"><text:p>No.</text:p></text:section><text:p>',
            "Owls.",
        ),
        (f"50 {span('Greek', 'm')}g in 10{span('Raised', '12')} l", "50 μg in 10^12 l"),
        ('a\n   b<text:s text:c="2"/>c<text:tab/>d<text:line-break/>e', "a b  c\td\ne"),
        (
            "Owls <draw:frame> <draw:text-box><text:p>Box.</text:p></draw:text-box></draw:frame>hunt.",
            "Owls hunt.\n\nBox.",
        ),
        (
            'It cost <text:change-start text:change-id="c"/>12<text:change-end text:change-id="c"/>15.',
            "It cost 15.",
        ),
    ],
)
def test_open_document_as_it_is_shown(name, write, content, text, save):
    deletion = '<text:changed-region text:id="c"><text:deletion><text:p>Gone.</text:p></text:deletion>'
    changes = f"<text:tracked-changes>{deletion}</text:changed-region></text:tracked-changes>"
    body = f"{changes}<text:p>{content}</text:p>"
    assert read_document(save(name, write(body))) == text


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.odt", lambda text: odt(f"<text:p>{text}{PICTURE}</text:p>")),
        ("a.rtf", lambda text: rtf(text + r"{\*\shppict{\pict\pngblip 89504e}}")),
        ("a.docx", lambda text: docx(paragraph(text), **{"word/media/1.png": "x"})),
    ],
)
def test_photographed_pages_get_no_all_clear(name, write, save):
    reader = DocumentReader(ReadOptions())
    with pytest.raises(InputError, match="is scanned"):
        reader.read(save(name, write("")))
    assert "run OCR" in reader.read(save(name, write("x" * 199))).notes[0]
    assert not reader.read(save(name, write("x" * 200))).notes


LEAD = "The barn owl hunts over open ground, mostly by ear, and so it needs no moon. As Moor writes:"
BLOCK = "It can strike a mouse in a room that has no light in it at all. (Moor, 2011, p. 4)"
WORD_STYLES = (
    f'<w:styles {WORD}><w:style w:styleId="q"><w:name w:val="Quote"/></w:style>'
    '<w:style w:styleId="mine"><w:basedOn w:val="q"/></w:style>'
    '<w:style w:styleId="in"><w:pPr><w:ind w:start="720"/></w:pPr></w:style></w:styles>'
)


def word_essay(layout, body_layout=""):
    body = f"<w:p><w:pPr>{body_layout}</w:pPr>{run(LEAD)}</w:p><w:p><w:pPr>{layout}</w:pPr>{run(BLOCK)}</w:p>"
    return docx(body, **{"word/styles.xml": WORD_STYLES})


def rtf_essay(layout):
    return rtf(rf"{{\stylesheet{{Normal;}}{{\s7 Block Text;}}}}{LEAD}\par\pard{layout} {BLOCK}\par")


def odt_essay(name):
    return odt(f'<text:p>{LEAD}</text:p><text:p text:style-name="{name}">{BLOCK}</text:p>')


def test_a_style_makes_a_quotation_that_nothing_leads_up_to(save):
    text = read_document(save("a.odt", odt('<text:p text:style-name="P1">Owls hunt.</text:p>')))
    assert list(quoted_spans(text)) == [(0, len(text))]


@pytest.mark.parametrize(
    ("name", "content", "is_quoted"),
    [
        ("a.docx", word_essay('<w:ind w:left="284"/>'), True),
        ("a.docx", word_essay('<w:ind w:left="270"/>'), False),
        ("a.docx", word_essay('<w:pStyle w:val="mine"/>'), True),
        ("a.docx", word_essay('<w:pStyle w:val="in"/>'), True),
        ("a.docx", word_essay('<w:pStyle w:val="in"/><w:ind w:left="0"/>'), False),
        ("a.docx", word_essay('<w:ind w:firstLine="720"/>'), False),
        ("a.docx", word_essay('<w:ind w:left="720" w:hanging="720"/>'), False),
        ("a.docx", word_essay('<w:numPr><w:numId w:val="1"/></w:numPr><w:ind w:left="720"/>'), False),
        ("a.docx", word_essay('<w:ind w:left="720"/>', '<w:ind w:left="720"/>'), False),
        ("a.rtf", rtf_essay(r"\li720"), True),
        ("a.rtf", rtf_essay(r"\s7"), True),
        ("a.rtf", rtf_essay(r"\li720\fi-720"), False),
        ("a.rtf", rtf_essay(r"\li720\fi-360\ls1"), False),
        ("a.odt", odt_essay("P1"), True),
        ("a.odt", odt_essay("Quotations"), True),
        ("a.odt", odt_essay("In"), True),
        ("a.odt", odt_essay("Hanging"), False),
        ("a.html", f'<p>{LEAD}<p style="padding-left: 40px;">{BLOCK}', True),
        ("a.html", f'<div style="margin-left: 2em"><p>{LEAD}<p>{BLOCK}</div>', False),
    ],
    ids=range(19),
)
def test_a_block_quote_by_its_style_or_by_its_indent(name, content, is_quoted, save):
    text = read_document(save(name, content))
    assert [text[start:end].strip() for start, end in quoted_spans(text)] == [BLOCK] * is_quoted
