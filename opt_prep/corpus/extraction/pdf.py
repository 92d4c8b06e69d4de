"""The text of a PDF. PDFium gives the characters and their places; the order and paragraphs are ours."""

import contextlib
import re
import unicodedata
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from opt_prep.base.messages import counted
from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits
from opt_prep.corpus.extraction.pdf_lines import Page, in_reading_order, lines_of, typed_answers, with_indents
from opt_prep.corpus.extraction.pdf_paragraphs import (
    PagePart,
    text_parts,
    without_line_numbers,
    without_running_heads,
)

_LIGATURES = {point: unicodedata.normalize("NFKC", chr(point)) for point in range(0xFB00, 0xFB07)}
_UNREADABLE = re.compile(r"[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
# Inside a word, such a character is most likely a ligature. Elsewhere it is a bullet or part of a formula.
_IN_WORD = re.compile(rf"(?<=[a-z]{{2}}){_UNREADABLE.pattern}|{_UNREADABLE.pattern}(?=[a-z]{{2}})")
# A page with fewer characters, such as only a stamp, counts as scanned if images cover this share of it.
_FEWEST_CHARACTERS = 100
_COVERED_SHARE = 0.5
# A page without text but with so many shapes has its letters drawn as outlines.
_MANY_SHAPES = 100
_OCR = "run OCR on it first, such as OCRmyPDF"


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    pages, scanned = _read_pages(data, limits)
    with_text = {number for number, lines in enumerate(pages, 1) if lines}
    if scanned and with_text.issubset(scanned):
        raise ExtractionError(f"is scanned: {len(scanned):,} of its {len(pages):,} pages are images; {_OCR}")

    pages = without_running_heads(pages)
    pages = [with_indents(in_reading_order(without_line_numbers(page))) for page in pages]
    parts = text_parts(pages)
    text = "".join(part.text for part in parts)
    if 2 * len(_UNREADABLE.findall(text)) > len(text):
        raise ExtractionError(f"has fonts that do not say which letters they draw; {_OCR}")
    if not text.strip():
        raise ExtractionError(f"has no text; if it is scanned or drawn, {_OCR}")

    notes = []
    if scanned:
        notes.append(f"has scanned pages, which were not read: {_as_ranges(scanned)}; {_OCR}")
    lost = len(_IN_WORD.findall(text))
    if lost:
        notes.append(f"has {counted(lost, 'letter')} that its fonts do not name, each now U+FFFD; {_OCR}")
    parts = [PagePart(part.page, _readable(part.text)) for part in parts]
    text = "".join(part.text for part in parts)
    return DocumentText(text.encode(), _page_starts(parts, len(pages)), tuple(notes))


def _read_pages(data: bytes, limits: ExtractionLimits) -> tuple[list[Page], list[int]]:
    """Return the lines of each page, and the numbers of the scanned pages, from 1."""
    pages = []
    scanned = []
    with contextlib.closing(_open(data)) as document:
        if len(document) > limits.pages:
            raise ExtractionError(
                f"has {len(document):,} pages, over the limit of {limits.pages:,}; --max-pages raises it"
            )
        for index in range(len(document)):
            lines, is_scanned = _read_page(document, index)
            pages.append(lines)
            if is_scanned:
                scanned.append(index + 1)
    return pages, scanned


def _read_page(document: Any, number: int) -> tuple[Page, bool]:
    """Return a page's lines, and whether it is scanned."""
    page = document[number]
    answers, are_drawn = typed_answers(page)
    # This makes what annotations draw a part of the page, once that is loaded again.
    if are_drawn and raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY) == raw.FLATTEN_SUCCESS:
        page.close()
        page = document[number]
    lines = [line._replace(page=number) for line in (*lines_of(page), *answers)]
    is_scanned = sum(len(line.text) for line in lines) < _FEWEST_CHARACTERS and _is_picture(page, bool(lines))
    page.close()
    return lines, is_scanned


def _readable(text: str) -> str:
    """Spell out ligatures. An unreadable character becomes U+FFFD in a word, and is dropped elsewhere."""
    marked = _UNREADABLE.sub(lambda match: "\ufffd" if _IN_WORD.match(text, match.start()) else "", text)
    return marked.translate(_LIGATURES)


def _as_ranges(numbers: list[int]) -> str:
    """Write rising numbers as in `1-3, 7`."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and number == runs[-1][-1] + 1:
            runs[-1].append(number)
        else:
            runs.append([number])
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _page_starts(parts: list[PagePart], page_count: int) -> tuple[int, ...]:
    starts: list[int] = []
    offset = 0
    for part in parts:
        starts += [offset] * (part.page + 1 - len(starts))
        offset += len(part.text)
    starts += [offset] * (page_count - len(starts))
    return tuple(starts)


def _open(data: bytes) -> Any:
    whole, end, rest = data.rpartition(b"%%EOF")
    try:
        document = pdfium.PdfDocument(whole + end or data)
    except pdfium.PdfiumError:
        if raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ExtractionError("is encrypted; save a copy without a password") from None
        raise ExtractionError("is damaged, or is no PDF") from None
    # Objects after the last end marker mean that the file is cut short. PDFium would give the pages before.
    if not end or re.match(rb"(\s|%[^\n\r]*+)*+\d+\s+\d+\s+obj", rest):
        document.close()
        raise ExtractionError("is damaged: its end is missing")
    return document


def _is_picture(page: Any, has_text: bool) -> bool:
    """Tell whether a page with little or no text is an image, or has its letters drawn as shapes."""
    least = _COVERED_SHARE * page.get_width() * page.get_height() if has_text else 0
    bounds = [image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])]
    if bounds:
        # A scanner may store a page in strips.
        return sum((right - left) * (top - bottom) for left, bottom, right, top in bounds) >= least
    return not has_text and sum(1 for _ in page.get_objects([raw.FPDF_PAGEOBJ_PATH])) >= _MANY_SHAPES
