"""Which files need an extractor, and what the extractors have in common."""

import re
from typing import NamedTuple

from opt_prep.storage import locations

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


def kind_of(location: str, head: bytes = b"", served: str = "") -> str | None:
    """The name of its extractor's module, or None for plain text.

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
