"""The text of a Word file: its body, tables, text boxes and notes, with tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterator
from typing import Any

from lxml import etree

from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

# Deleted and moved-away text, a second copy for old programs, readings above characters, and formatting.
_LEFT_OUT = frozenset({"del", "moveFrom", "Fallback", "rt", "pPr", "rPr"})
_CHARACTERS = {"tab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
_NOTES = ("word/footnotes.xml", "word/endnotes.xml")


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = archive.namelist()
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise ExtractionError("is encrypted; save a copy without a password")
        if not (body := _body_name(archive, limits)):
            raise ExtractionError(
                "is a zip archive or an Office file, but no Word document; save its text as .docx or .txt"
            )
        parts = [body, *(name for name in _NOTES if name in names)]
        text = "\n\n".join(each for name in parts for each in _paragraphs(_read_xml(archive, name, limits)))
    if not text:
        has_images = any("/media/" in name for name in names)
        raise ExtractionError(
            "is scanned: it holds only images; run OCR on it first" if has_images else "has no text"
        )
    return DocumentText(text.encode())


def _body_name(archive: zipfile.ZipFile, limits: ExtractionLimits) -> str | None:
    """It is usually word/document.xml, but only the list of content types is binding."""
    if "[Content_Types].xml" in archive.namelist():
        for entry in _read_xml(archive, "[Content_Types].xml", limits):
            kind = entry.get("ContentType", "")
            if "word" in kind and kind.endswith("main+xml") and entry.get("PartName"):
                return entry.get("PartName").lstrip("/")
    return "word/document.xml" if "word/document.xml" in archive.namelist() else None


def _read_xml(archive: zipfile.ZipFile, name: str, limits: ExtractionLimits) -> Any:
    # zipfile never gives more than a member declares.
    if archive.getinfo(name).file_size > limits.unpacked_mb << 20:
        raise ExtractionError(f"unpacks to over {limits.unpacked_mb:,} MB; --max-record-mb raises that limit")
    parser = etree.XMLParser(resolve_entities=False, no_network=True, remove_comments=True, remove_pis=True)
    with archive.open(name) as member:
        tree = etree.parse(member, parser)
    if tree.docinfo.doctype:
        raise ExtractionError("is damaged: it declares a document type, which no Word file does")
    return tree.getroot()


def _name(element: Any) -> str:
    return element.tag.rpartition("}")[2]


def _paragraphs(element: Any) -> Iterator[str]:
    for child in element:
        name = _name(child)
        if name == "p":
            boxes: list[str] = []
            yield from filter(None, ["".join(_pieces(child, boxes)).strip(), *boxes])
        elif name == "tr":
            cells = list(_paragraphs(child))
            # Sentences in a cell are prose. Short cells make sense only as a row.
            yield from (
                cells if any(cell.endswith(".") for cell in cells) else filter(None, ["\t".join(cells)])
            )
        elif name not in _LEFT_OUT:
            yield from _paragraphs(child)


def _pieces(element: Any, boxes: list[str]) -> Iterator[str]:
    """A paragraph's own text. That of the text boxes inside it is added to `boxes`."""
    for child in element:
        name = _name(child)
        if name == "t":
            yield child.text or ""
        elif name in _CHARACTERS:
            yield _CHARACTERS[name]
        elif name == "txbxContent":
            boxes += _paragraphs(child)
        elif name not in _LEFT_OUT and not (name == "r" and _is_hidden(child)):
            yield from _pieces(child, boxes)


def _is_hidden(run: Any) -> bool:
    mark = run.find("{*}rPr/{*}vanish")
    return mark is not None and not {"0", "false", "off"} & set(mark.attrib.values())
