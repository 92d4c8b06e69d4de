"""What Word, OpenDocument and RTF files have in common, so that one essay gives one text in all three."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from lxml import etree

from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionError, ShownParagraph, joined_text

Attributes = Mapping[str, str]
QUOTE_STYLE = re.compile(r"(?i)quot|block ?text")
EMBEDDED_OBJECTS = "has embedded objects, whose text is not read"
_FEED_BYTES = 1 << 16
# Less text beside a picture may be only a name and a title above photographed pages.
_FEWEST_CHARACTERS = 200
_SYMBOL_FONTS = ("symbol", "symbolmt", "symbol mt")
# Adobe's Symbol font has other characters at these codes.
_SYMBOLS = str.maketrans(
    'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"$-@^£¥«¬\xad®¯²³´µ¶·¸¹º»¢ÆÇÈÌÎÏÑÕÖ×ØÙÚÛÞåò',
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ∀∃−≅⊥≤∞↔←↑→↓″≥×∝∂•÷≠≡≈′∅∩∪⊂∈∉∇∏√⋅¬∧∨⇔⇒∑∫",
)
# Word processors also put the codes of a font of symbols at U+F000.
_SYMBOLS |= {0xF000 + code: _SYMBOLS.get(code, code) for code in range(0x100)}


def office_text(
    paragraphs: Sequence[ShownParagraph], has_pictures: bool, notes: Iterable[str]
) -> DocumentText:
    text = joined_text(paragraphs)
    if not text and has_pictures:
        raise ExtractionError("is scanned: it holds only images; run OCR on it first")
    if not text:
        raise ExtractionError("has no text")
    if has_pictures and len(text) < _FEWEST_CHARACTERS:
        notes = [*notes, "has images and little text; if they are scanned pages, run OCR on them first"]
    return DocumentText(text.encode(), notes=tuple(dict.fromkeys(notes)))


def table_row(cells: Sequence[ShownParagraph]) -> list[ShownParagraph]:
    """Sentences in a cell are prose. Short cells make sense only as a row."""
    if any(cell.text.endswith(".") for cell in cells):
        return [cell._replace(indent=None) for cell in cells]
    return [ShownParagraph("\t".join(cell.text for cell in cells))] if cells else []


def is_symbol_font(font: str) -> bool:
    return font.lower() in _SYMBOL_FONTS


def with_symbols(text: str, font: str) -> str:
    """The characters that this font draws for the text."""
    return text.translate(_SYMBOLS) if is_symbol_font(font) else text


def inherited(styles: Mapping[str, Attributes], name: str) -> dict[str, str]:
    """A style's properties, with those that it takes from its "parent" and from theirs."""
    properties: dict[str, str] = {}
    seen = set()
    while name in styles and name not in seen:
        seen.add(name)
        properties = {**styles[name], **properties}
        name = styles[name].get("parent", name)
    return properties


def parse_xml(stream: Any, target: Any) -> Any:
    """Hands the events to `target`, since a tree takes many times the bytes of its file."""
    parser = etree.XMLParser(target=target, resolve_entities=False, no_network=True, huge_tree=True)
    part = stream.read(_FEED_BYTES)
    if b"<!DOCTYPE" in part.replace(b"\0", b""):
        raise ExtractionError("is damaged: it declares a document type, which no word processor does")
    while part:
        parser.feed(part)
        part = stream.read(_FEED_BYTES)
    return parser.close()
