"""The text of a PDF. PDFium gives the characters and their places; the order and paragraphs are ours."""

import ctypes
import re
import statistics
import unicodedata
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits
from opt_prep.documents.extraction.pdf_layout import PrintedLine, in_reading_order, without_running_heads
from opt_prep.documents.extraction.pdf_paragraphs import PagePart, text_parts

# PDFium puts one of these for a hyphen at a line's end, and leaves out the line break.
_WORD = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?")
_HYPHENS = str.maketrans("\x02\ufffe", "--")
_LIGATURES = {point: unicodedata.normalize("NFKC", chr(point)) for point in range(0xFB00, 0xFB07)}
# TeX draws an accent apart from its letter, and PDFium gives it as a word elsewhere in the line.
_LOOSE_ACCENTS = "¨´ˆ˜ˇ˘˙˚¸¯"
_UNREADABLE = re.compile(r"[\0-\x08\x0e-\x1f\ue000-\uf8ff\ufffd]")
# A gap of so many heights of the type parts two columns, even on one line.
_GUTTER = 1.2
# A page with an image and fewer characters than this, such as only a stamp, counts as scanned.
_FEWEST_CHARACTERS, _COVERED_SHARE = 100, 0.5


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    document = _open(data)
    try:
        if len(document) > limits.pages:
            raise ExtractionError(
                f"has {len(document):,} pages, over the limit of {limits.pages:,}; --max-pages raises it"
            )
        pages, scanned = [], 0
        for number, page in enumerate(document):
            pages.append([line._replace(page=number) for line in _lines_of(page)])
            scanned += sum(len(line.text) for line in pages[-1]) < _FEWEST_CHARACTERS and _is_picture(
                page, bool(pages[-1])
            )
            page.close()
    finally:
        document.close()
    if 2 * scanned >= len(pages) > 0 and (2 * scanned > len(pages) or len(pages) > 2):
        raise ExtractionError(
            f"is scanned: {scanned:,} of its {len(pages):,} pages are images; run OCR on it first"
        )
    parts = text_parts(list(map(in_reading_order, without_running_heads(pages))))
    text = "".join(part.text for part in parts)
    if 2 * len(_UNREADABLE.findall(text)) > len(text):
        raise ExtractionError("has fonts that do not say which letters they draw; run OCR on it first")
    if not text.strip():
        raise ExtractionError("has no text; if it is scanned or drawn, run OCR on it first")
    parts = [PagePart(part.page, _UNREADABLE.sub("", part.text).translate(_LIGATURES)) for part in parts]
    return DocumentText("".join(part.text for part in parts).encode(), _page_starts(parts, len(pages)))


def _page_starts(parts: list[PagePart], page_count: int) -> tuple[int, ...]:
    """A footnote that follows a paragraph onto the next page counts as part of that page."""
    starts: list[int] = []
    offset = 0
    for part in parts:
        starts += [offset] * (part.page + 1 - len(starts))
        offset += len(part.text)
    return (*starts, *[offset] * (page_count - len(starts)))


def _open(data: bytes) -> Any:
    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError:
        if raw.FPDF_GetLastError() in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise ExtractionError("is encrypted; save a copy without a password") from None
        raise ExtractionError("is damaged, or is no PDF") from None
    # PDFium would give the pages that are left.
    if b"%%EOF" not in data.rstrip(b"\0 \r\n")[-4096:]:
        document.close()
        raise ExtractionError("is damaged: its end is missing")
    return document


def _is_picture(page: Any, has_text: bool) -> bool:
    least = _COVERED_SHARE * page.get_width() * page.get_height() if has_text else 0
    bounds = (each.get_bounds() for each in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return any((right - left) * (top - bottom) >= least for left, bottom, right, top in bounds)


def _lines_of(page: Any) -> list[PrintedLine]:
    """The page's runs of words, in the order in which they are drawn."""
    characters = page.get_textpage()
    count, text = characters.count_chars(), characters.get_text_range(errors="surrogatepass")
    if len(text) != count:
        # Places go by PDFium's own numbers of the characters.
        text = "".join(
            chr(min(raw.FPDFText_GetUnicode(characters, index), 0x10FFFF)) for index in range(count)
        )
    runs: list[list[PrintedLine]] = []
    rotation = page.get_rotation()
    for found in _WORD.finditer(text):
        if not found[0].strip(_LOOSE_ACCENTS):
            continue
        word = _placed(characters.raw, found, rotation)
        if runs and _continues(runs[-1][-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    characters.close()
    return [line for line in map(_joined, runs) if line.text.strip()]


def _placed(characters: Any, found: re.Match[str], rotation: int) -> PrintedLine:
    first, last, x, y = raw.FS_RECTF(), raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
    raw.FPDFText_GetLooseCharBox(characters, found.start(), first)
    raw.FPDFText_GetLooseCharBox(characters, found.end() - 1, last)
    raw.FPDFText_GetCharOrigin(characters, found.start(), x, y)
    corners = [
        (min(first.left, last.left), first.bottom),
        (max(first.right, last.right), first.top),
        (x.value, y.value),
    ]
    if rotation:
        corners[:2] = (
            (min(first.left, last.left), min(first.bottom, last.bottom)),
            (max(first.right, last.right), max(first.top, last.top)),
        )
    for _ in range(rotation // 90):
        corners = [(up, -across) for across, up in corners]
    (left, bottom), (right, top), (_, baseline) = corners
    return PrintedLine(
        found[0].translate(_HYPHENS), min(left, right), max(left, right), -baseline, abs(top - bottom)
    )


def _continues(before: PrintedLine, word: PrintedLine) -> bool:
    size = max(before.size, word.size)
    gap = max(word.left - before.right, before.left - word.right)
    return abs(word.baseline - before.baseline) < 0.6 * size and gap < _GUTTER * size


def _joined(words: list[PrintedLine]) -> PrintedLine:
    text = " ".join(word.text for word in words).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return PrintedLine(
        text,
        min(word.left for word in words),
        max(word.right for word in words),
        statistics.median(word.baseline for word in words),
        statistics.median(word.size for word in words),
    )
