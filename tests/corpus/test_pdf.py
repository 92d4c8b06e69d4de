import bisect
import io
import itertools
import re
from xml.etree import ElementTree

import pytest

import opt_prep
from opt_prep.base.errors import InputError
from opt_prep.base.read_options import ReadOptions
from opt_prep.corpus.reading import DocumentReader, read_document
from tests.corpus.samples import IMAGE, column, line, pdf

LEFT = [
    "Owls hunt in the woods at night,",
    "and they find their prey by hear-",
    "ing alone, since the moon is often",
]
RIGHT = [
    "hidden behind clouds. Mice know of",
    "this, and keep very still in the",
    "long grass until the owl has gone.",
]
PROSE = (
    "Owls hunt in the woods at night, and they find their prey by hearing alone, since the moon is often "
    "hidden behind clouds. Mice know of this, and keep very still in the long grass until the owl has gone."
)


@pytest.mark.parametrize("order", ["by column", "right first", "across"])
def test_two_columns_in_whatever_order_they_were_drawn(order, save):
    left, right = column(72, 120, LEFT), column(320, 120, RIGHT)
    body = {
        "by column": left + right,
        "right first": right + left,
        "across": [*itertools.chain(*zip(left, right, strict=True))],
    }
    title = line(150, 80, "A title that spans both of the columns", 14)
    assert (
        read_document(save("a.pdf", pdf([title, *body[order]])))
        == f"A title that spans both of the columns\n\n{PROSE}"
    )


def test_running_heads_page_numbers_and_footnotes_leave_a_sentence_whole(save):
    pages = [
        [
            line(72, 40, f"Journal of Owls 12, page {number}"),
            *column(72, 120, lines),
            line(300, 760, str(number)),
        ]
        for number, lines in enumerate((LEFT, RIGHT), 7)
    ]
    pages[0].append(line(72, 700, "1 A note at the foot of the first page.", 8))
    assert read_document(save("a.pdf", pdf(*pages))) == f"1 A note at the foot of the first page.\n\n{PROSE}"


def test_page_starts_count_code_points_and_a_blank_page_is_empty(save):
    first = ["Caf\xe9 owls hunt in the woods at night,", *LEFT[1:]]
    path = save("a.pdf", pdf(column(72, 120, first), [], column(72, 120, RIGHT), []))
    document = DocumentReader(ReadOptions()).read(path)
    text = document.text.decode()
    assert not text.isascii()
    assert document.page_starts == (0, text.index("hidden"), text.index("hidden"), len(text))


def test_a_compound_that_the_document_has_elsewhere_keeps_its_hyphen(save):
    text = read_document(
        save("a.pdf", pdf(column(72, 120, ["The well-known owl is a well-", "known hunter of mice."])))
    )
    assert text == "The well-known owl is a well-known hunter of mice."


def test_a_table_is_read_by_rows(save):
    cells = [
        line(x, 120 + 12 * row, text)
        for row in range(4)
        for x, text in ((72, f"Lake {row}"), (320, f"{row}0 m"))
    ]
    assert read_document(save("a.pdf", pdf(cells))).split() == [
        word for n in range(4) for word in ("Lake", str(n), f"{n}0", "m")
    ]


PAGE = column(72, 120, LEFT + RIGHT)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pdf([IMAGE], [IMAGE, line(72, 760, "Scanned in the library")]), "is scanned"),
        (pdf([]), "has no text"),
        (pdf(PAGE, PAGE)[:-300], "is damaged"),
        (b"%PDF-1.4\nnothing\n%%EOF", "is damaged"),
        (b"", "is damaged"),
        (pdf(*[PAGE] * 4), "has 4 pages, over the limit of 3; --max-pages"),
    ],
    ids=range(6),
)
def test_a_bad_file_says_what_is_wrong(content, cause, save):
    with pytest.raises(InputError, match=f"a.pdf {cause}"):
        read_document(save("a.pdf", content), ReadOptions(max_pages=3))


@pytest.mark.parametrize(
    "content",
    [
        *(
            pdf([f"q {turn} cm", *PAGE, "Q"])
            for turn in ("0 1 -1 0 792 0", "-1 0 0 -1 612 792", "0 -1 1 0 -300 600")
        ),
        pdf(PAGE).replace(b"/Count 1", b"/Count 1 /Rotate 180"),
        pdf(PAGE[::-1]),
        pdf([*PAGE, "q 1 0 0 1 0.3 0 cm", *PAGE, "Q"]),
        pdf([*PAGE, *column(40, 120, "123456")]),
        pdf(PAGE) + b"<p>Your download is ready.</p>" * 500,
    ],
    ids=["90", "180", "270", "turned in a viewer", "upwards", "twice", "line numbers", "bytes after"],
)
def test_a_page_reads_alike_however_it_was_drawn(content, save):
    assert read_document(save("a.pdf", content)) == PROSE


def test_scanned_pages_among_typed_ones_are_named(save, caplog):
    document = DocumentReader(ReadOptions()).read(save("a.pdf", pdf(PAGE, [IMAGE], [IMAGE], [], [IMAGE])))
    assert document.text.decode() == PROSE
    assert "a.pdf has scanned pages, which were not read: 2-3, 5; run OCR" in caplog.text
    assert len(document.notes) == 1


def test_lines_that_differ_only_in_their_numbers_are_no_running_heads(save):
    pages = [
        [line(72, 90 + 26 * row, f"In {1850 + 9 * page + row} it rained.") for row in range(9)]
        for page in range(3)
    ]
    assert read_document(save("a.pdf", pdf(*pages))).count("it rained") == 27


def test_an_accent_joins_the_letter_under_it(save):
    drawn = "BT /F 10 Tf 72 700 Td [(caf\\302) 600 (e owls)] TJ ET"
    assert read_document(save("a.pdf", pdf([drawn]))) == "café owls"


def test_a_note_typed_onto_the_page_stands_in_its_place(save):
    pypdf = pytest.importorskip("pypdf")
    writer = pypdf.PdfWriter(
        clone_from=io.BytesIO(pdf([line(72, 80, "Question one."), line(72, 400, "Question two.")]))
    )
    writer.add_annotation(
        0, pytest.importorskip("pypdf.annotations").FreeText(text="My answer.", rect=(72, 600, 300, 650))
    )
    writer.write("a.pdf")
    assert read_document("a.pdf").split() == ["Question", "one.", "My", "answer.", "Question", "two."]


def test_only_a_password_to_open_it_stops_the_reading(save):
    pypdf = pytest.importorskip("pypdf")

    def encrypted(password):
        writer = pypdf.PdfWriter(clone_from=io.BytesIO(pdf(PAGE)))
        writer.encrypt(password, "owner")
        writer.write("a.pdf")
        return "a.pdf"

    assert read_document(encrypted("")) == PROSE
    with pytest.raises(InputError, match="is encrypted"):
        read_document(encrypted("secret"))


def test_sentences_of_published_papers_come_out_whole(corpora):
    def words(text):
        return set(re.findall(r"\w+", text.lower()))

    whole, by_union = [], []
    for path in sorted((corpora / "pdf").glob("*.pdf")):
        found = opt_prep.select(read_document(str(path)), "", k="all", selector="lead").source_sentences
        ours = list(map(words, found))
        sentences = (each.text or "" for each in ElementTree.parse(path.with_suffix(".xml")).iter("S"))
        for theirs in (words(text) for text in sentences if len(text.split()) >= 8):
            whole.append(any(len(theirs & own) >= 0.9 * max(len(theirs), len(own)) for own in ours))
            by_union.append(any(len(theirs & own) >= 0.9 * len(theirs | own) for own in ours))
    print(f"{sum(by_union)} of {len(whole)} are whole")
    assert sum(whole) >= 0.82 * len(whole) and sum(by_union) >= 0.78 * len(whole)


def test_a_caption_without_a_full_stop_does_not_take_the_rest_of_a_sentence(save):
    caption = ["Figure 3: How many owls were seen", "on each night of the whole winter"]
    pages = column(72, 120, LEFT), [*column(72, 120, caption), *column(72, 200, RIGHT)]
    assert read_document(save("a.pdf", pdf(*pages))) == f"{PROSE}\n\n{' '.join(caption)}"


def test_a_notice_at_the_foot_of_a_page_does_not_take_the_rest_of_a_sentence(save):
    notice = ["Printed for the members of the Society of Night Birds", "All rights are kept by its press"]
    pages = [*column(72, 120, LEFT), *column(72, 400, notice)], column(72, 120, RIGHT)
    assert read_document(save("a.pdf", pdf(*pages))) == f"{' '.join(notice)}\n\n{PROSE}"


def test_each_footnote_lies_on_the_page_that_it_is_printed_on(save):
    middle = [*RIGHT[:2], "long grass until the owl has flown"]
    last = ["over the hill and back to its nest,", "where the young ones wait for it."]
    pages = [
        [*column(72, 120, LEFT), line(72, 700, "1 The first note is on owls.", 8)],
        [*column(72, 120, middle), line(72, 660, "2 The second one is about mice.", 8)],
        column(72, 120, last),
    ]
    document = DocumentReader(ReadOptions()).read(save("a.pdf", pdf(*pages)))
    text = document.text.decode()
    words = ["first note", "Owls hunt", "hidden", "second one", "Mice know", "over the hill"]
    assert [bisect.bisect(document.page_starts, text.index(word)) for word in words] == [1, 1, 2, 2, 2, 3]
    assert "is often hidden behind clouds." in text
    assert "has flown over the hill" in text


@pytest.mark.parametrize("first_word", ["The", "the"])
def test_a_block_quote_without_gaps_is_an_indented_paragraph(first_word, save):
    lead = [*LEFT, "hidden behind clouds, as Moor says:"]
    block = [
        f"{first_word} barn owl can strike a mouse",
        "in a room that has no light at",
        "all in it. (Moor, 2011, p. 14)",
    ]
    page = [
        *column(72, 120, lead),
        *column(108, 168, [*block, "Mice know of this very well, and"]),
        *column(72, 216, ["so they all keep very still in the", RIGHT[2]]),
    ]
    paragraphs = read_document(save("a.pdf", pdf(page))).split("\n\n")
    assert paragraphs[1] == "\t" + " ".join(block)
    assert [paragraph[:4] for paragraph in paragraphs[::2]] == ["Owls", "Mice"]
