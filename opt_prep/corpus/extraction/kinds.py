"""The kinds of document files, and what their extractors have in common.

That is the result of an extractor, and the way in which its text shows that a paragraph is set apart. A
course site's receipt is plain text, and is recognised here too.
"""

import html
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from opt_prep.files import locations
from opt_prep.files.access import codec_for

# Rises whenever our own code would extract other text.
_REVISION = 3
_LIBRARIES = ("pypdfium2", "lxml", "markdown-it-py", "selectolax")
_BY_SUFFIX = {
    ".pdf": "pdf",
    **dict.fromkeys((".docx", ".docm"), "docx"),
    **dict.fromkeys((".odt", ".fodt"), "odt"),
    ".rtf": "rtf",
    **dict.fromkeys((".html", ".htm", ".xhtml"), "html"),
    **dict.fromkeys((".md", ".markdown"), "markdown"),
}
PLAIN_SUFFIXES = (".txt", ".text")
DOCUMENT_SUFFIXES = (*PLAIN_SUFFIXES, *_BY_SUFFIX)
# Documents too, though none that can be read.
UNREAD_SUFFIXES = tuple(
    f".{name}"
    for name in "7z djvu doc dot dotx eml epub gdoc hwp ipynb key mht mhtml msg odp one oxps pages "
    "ppt pptx rar rst tar tex tif tiff webarchive wpd wps xps".split()
)
BINARY_KINDS = ("pdf", "docx", "odt", "rtf")
_WHOLE_PAGE = re.compile(
    rb"(?is)(\xef\xbb\xbf)?\s*(<\?xml[^>]*>\s*)?(<!--.*?-->\s*)?<(!doctype\s+html|html)[\s>]"
)

# Comments are matched too, so that a declaration inside one is passed over.
_DECLARED_ENCODING = re.compile(
    rb"(?is)<!--.*?-->|<(?:meta[^>]*charset|\?xml[^>]*encoding)\s*=\s*[\"']?\s*([\w:.-]+)"
)
_SEARCHED_BYTES = 1 << 16

# Begins a paragraph that its file calls a block quote. No plain text is indented so by chance.
QUOTE_INDENT = "\u2003\t"
# Begins a paragraph that is only indented against the body, as it would in plain text.
PLAIN_INDENT = "\t"
# In points. Half a centimetre is the least that an indent button gives.
LEAST_INDENT = 14
_BODY_SHARE = 1 / 3
_LENGTH = re.compile(r"(-?\d*\.?\d+)([a-z]*)")
_POINTS = {
    "twip": 0.05,
    "px": 0.75,
    "pt": 1,
    "mm": 2.835,
    "pc": 12,
    "em": 12,
    "rem": 12,
    "cm": 28.35,
    "in": 72,
}

EMPTY_RECEIPT = "is a course site's receipt, with no answer typed into it"
_STAMPED_NAME = re.compile(r"_\d{4}(?:-\d\d){5}\.txt$")
_ENGLISH_FORM = re.compile(rb"(?s)Name: .{0,500}\nDate Submitted: .{0,500}\nSubmission Field:")
_RECEIPT_HEAD = re.compile(r"(?:[^\n:：]{1,40}[:：].*\n){3,12}+\s*")
_SECTION_LABEL = re.compile(r"(?m)^\w[^\n:：<.]{0,40}[:：][^\S\n]*$")
# In an empty section stands one short sentence that says so.
_STOCK_SENTENCE = re.compile(r"[^\n.!?。]{0,120}[.。]?")
_BLOCK_TAG = re.compile(r"(?i)</?(?:p|div|li|h\d|tr|br)\b[^<>]*>")
_TAG = re.compile(r"(?i)</?(?!blockquote)[a-z][^<>]*>")


class ExtractionError(Exception):
    """The message follows the file's name, as in "is encrypted"."""


class DocumentText(NamedTuple):
    """What was read from one file."""

    # UTF-8.
    text: bytes
    # For a PDF, the offset in code points at which each page begins. A page without text is empty.
    page_starts: tuple[int, ...] = ()
    # What could not be read. Each follows the file's name, as the message of an `ExtractionError` does.
    notes: tuple[str, ...] = ()


class ExtractionLimits(NamedTuple):
    pages: int
    unpacked_mb: int
    seconds: int

    def too_large(self) -> ExtractionError:
        return ExtractionError(f"unpacks to over {self.unpacked_mb:,} MB; --max-record-mb raises that limit")


class ShownParagraph(NamedTuple):
    """A paragraph as a word processor or a browser shows it."""

    text: str
    # In points, of the line that begins furthest left. None in a list or a table, where it says nothing.
    indent: float | None = None
    is_quote: bool = False


def kind_of(location: str, head: bytes = b"", served: str = "") -> str | None:
    """Return the name of the module that extracts a file, or None for plain text.

    The first bytes decide, then the suffix that a server's type stands for, and then the name.
    """
    suffix = served if served in _BY_SUFFIX else locations.suffix_of(location)
    if head.startswith(b"{\\rtf"):
        return "rtf"
    if head.startswith(b"%PDF-"):
        return "pdf"
    if head.startswith(b"PK\x03\x04"):
        return "docx"
    if suffix not in PLAIN_SUFFIXES and suffix not in _BY_SUFFIX and _WHOLE_PAGE.match(head[:2048]):
        return "html"
    return _BY_SUFFIX.get(suffix)


def extractor_version() -> str:
    from importlib import metadata

    return ", ".join([f"revision {_REVISION}", *(f"{name} {metadata.version(name)}" for name in _LIBRARIES)])


def declared_encoding(page: bytes) -> str | None:
    """Return the encoding that a web page or an XML file declares."""
    label = next(filter(None, _DECLARED_ENCODING.findall(page[:_SEARCHED_BYTES])), b"")
    return codec_for(label.decode())


def points(length: str, default_unit: str = "") -> float:
    """Convert a length such as `1.27cm` to points. It is 0 if it cannot be read."""
    parsed = _LENGTH.fullmatch(length.strip().lower())
    return float(parsed[1]) * _POINTS.get(parsed[2] or default_unit, 0) if parsed else 0.0


def body_indent(indents_and_lengths: Iterable[tuple[float, int]]) -> float:
    """Return the least indent that a third of the text does not exceed."""
    ordered = sorted(indents_and_lengths)
    missing = _BODY_SHARE * sum(length for _, length in ordered)
    for indent, length in ordered:
        missing -= length
        if missing <= 0:
            return indent
    return 0


def joined_text(paragraphs: Sequence[ShownParagraph]) -> str:
    """Join paragraphs with blank lines, and indent those that are set apart from the body."""
    body = body_indent((indent, len(text)) for text, indent, _ in paragraphs if indent is not None)
    texts = []
    for text, indent, is_quote in paragraphs:
        if is_quote:
            texts.append(QUOTE_INDENT + text)
        elif indent is not None and indent >= body + LEAST_INDENT:
            texts.append(PLAIN_INDENT + text.replace("\n", f"\n{PLAIN_INDENT}"))
        elif text:
            texts.append(text)
    return "\n\n".join(texts)


def typed_into_receipt(location: str, data: bytes) -> bytes | None:
    """Return what a student typed into Blackboard's receipt, or None for any other text. Both are in UTF-8.

    In any language, a receipt has a few lines of `Label: value`, and then three sections under a `Label:`
    each: the answer, the comments and the files.
    """
    if not (_STAMPED_NAME.search(location) or _ENGLISH_FORM.match(data)):
        return None
    text = data.decode().replace("\r\n", "\n")
    head = _RECEIPT_HEAD.match(text)
    labels = list(_SECTION_LABEL.finditer(text, head.end())) if head else []
    if not head or len(labels) < 3 or labels[0].start() != head.end():
        return None
    # The answer may have lines that look like labels.
    answer = text[labels[0].end() : labels[-2].start()]
    comments = text[labels[-2].end() : labels[-1].start()]
    typed = [_without_tags(section) for section in (answer, comments)]
    return "\n\n".join(section for section in typed if not _STOCK_SENTENCE.fullmatch(section)).encode()


def _without_tags(section: str) -> str:
    """The site's editor writes HTML."""
    paragraphs = (html.unescape(_TAG.sub("", part)).strip() for part in _BLOCK_TAG.split(section))
    return "\n\n".join(filter(None, paragraphs))
