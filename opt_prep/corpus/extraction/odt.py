"""What a word processor shows of an OpenDocument file, with tracked changes accepted and its notes last."""

import functools
import io
import re
import zipfile
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import NamedTuple

from opt_prep.corpus.extraction.kinds import (
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    ShownParagraph,
    points,
)
from opt_prep.corpus.extraction.office import (
    EMBEDDED_OBJECTS,
    QUOTE_STYLE,
    Attributes,
    inherited,
    office_text,
    parse_xml,
    table_row,
    with_symbols,
)

_UNSEEN = frozenset(
    "annotation covered-table-cell forms image note-citation number object object-ole ruby-text script "
    "tracked-changes".split()
)
_DRAWING = "{urn:oasis:names:tc:opendocument:xmlns:drawing:1.0}"
_WHITE_SPACE = re.compile(r"[ \t\r\n]+")
_RAISED = re.compile(r"super|[1-9]")
_MOST_SPACES = 100


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    reader = _ContentReader()
    if not data.startswith(b"PK"):
        # A flat file holds its styles and its content in one document.
        parse_xml(io.BytesIO(data), reader)
        return reader.text()
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = [name for name in ("styles.xml", "content.xml") if name in archive.namelist()]
        manifests = [name for name in archive.namelist() if name == "META-INF/manifest.xml"]
        if sum(archive.getinfo(name).file_size for name in parts + manifests) > limits.unpacked_mb << 20:
            raise limits.too_large()
        if any(b"encryption-data" in archive.read(name) for name in manifests):
            raise ExtractionError("is encrypted; save a copy without a password")
        for name in parts:
            with archive.open(name) as member:
                parse_xml(member, reader)
    return reader.text()


@dataclass
class _OpenText:
    """A paragraph or a heading that has not ended yet."""

    properties: Attributes
    pieces: list[str] = field(default_factory=list)
    # The paragraphs of its frames, which follow it so as not to break into a sentence.
    framed: list[ShownParagraph] = field(default_factory=list)
    is_hidden: bool = False
    ends_raised: bool = False


class _Element(NamedTuple):
    """An open element, with what it hands down to those inside it."""

    name: str
    # Where finished paragraphs go. None outside the body, and in what is not shown.
    output: list[ShownParagraph] | None = None
    # Where characters go.
    paragraph: _OpenText | None = None
    properties: Attributes = MappingProxyType({})
    is_in_list: bool = False


class _ContentReader:
    """Takes an XML parser's events. In every file, styles and changes come before the text that uses them."""

    def __init__(self) -> None:
        self._open = [_Element("")]
        self._body: list[ShownParagraph] = []
        self._footnotes: list[ShownParagraph] = []
        self._warnings: list[str] = []
        self._has_pictures = False
        self._styles: dict[str, dict[str, str]] = {}
        self._style: dict[str, str] = {}
        self._properties_of = functools.cache(functools.partial(inherited, self._styles))
        self._fonts: dict[str, str] = {}
        # Some programs leave deleted text in its place, between two marks that name the change.
        self._change = ""
        self._deletions: set[str] = set()
        self._open_deletions: set[str] = set()

    def text(self) -> DocumentText:
        return office_text(self._body + self._footnotes, self._has_pictures, self._warnings)

    def start(self, tag: str, qualified: Attributes) -> None:
        attributes = {key.rpartition("}")[2]: value for key, value in qualified.items()}
        element = self._open[-1]._replace(name=tag.rpartition("}")[2])
        if element.name == "body" and len(self._open) == 2:
            element = element._replace(output=self._body)
        elif element.output is None:
            self._define(element.name, attributes)
        elif tag.startswith(_DRAWING) and element.paragraph:
            framed = element._replace(output=element.paragraph.framed, paragraph=None)
            element = self._entered(framed, attributes)
        else:
            element = self._entered(element, attributes)
        self._open.append(element)

    def data(self, text: str) -> None:
        element = self._open[-1]
        if not element.paragraph:
            return
        last = element.paragraph.pieces[-1][-1] if element.paragraph.pieces else ""
        text = _WHITE_SPACE.sub(" ", text)
        if last == " ":
            text = text.removeprefix(" ")
        is_raised = bool(_RAISED.match(element.properties.get("text-position", "")))
        # Or else ten to the third would be 103.
        if is_raised and last.isdigit() and not element.paragraph.ends_raised:
            text = f"^{text}"
        element.paragraph.ends_raised = is_raised
        font = element.properties.get("font", "")
        self._write(element, with_symbols(text, self._fonts.get(font, font).strip("'\"")))

    def end(self, tag: str) -> None:
        element = self._open.pop()
        output = self._open[-1].output
        if output is None or element.output is None:
            return
        if element.name == "table-row":
            output += table_row(element.output)
        elif element.name in ("p", "h") and element.paragraph and not element.paragraph.is_hidden:
            text = "".join(element.paragraph.pieces).strip()
            if text:
                properties = element.paragraph.properties
                indent = None if element.is_in_list else _indent_of(properties)
                output.append(ShownParagraph(text, indent, "quote" in properties))
            output += element.paragraph.framed

    def close(self) -> None:
        pass

    def _define(self, name: str, attributes: Attributes) -> None:
        """Takes note of a font, a style or a change."""
        if name == "font-face":
            self._fonts[attributes.get("name", "")] = attributes.get("font-family", "")
        elif name == "style":
            family = attributes.get("family")
            self._style = {"parent": f"{family} {attributes.get('parent-style-name')}"}
            self._styles[f"{family} {attributes.get('name')}"] = self._style
            names = (attributes.get(key, "") for key in ("name", "display-name", "parent-style-name"))
            if any(map(QUOTE_STYLE.search, names)):
                self._style["quote"] = "yes"
        elif name in ("text-properties", "paragraph-properties") and self._open[-1].name == "style":
            self._style.update(attributes)
            font = attributes.get("font-name") or attributes.get("font-family")
            if font:
                self._style["font"] = font
        elif name == "changed-region":
            self._change = attributes.get("id", "")
        elif name == "deletion":
            self._deletions.add(self._change)

    def _entered(self, element: _Element, attributes: Attributes) -> _Element:
        """Does what an element of the body does where it begins."""
        name = element.name
        self._has_pictures |= name == "image"
        if name in ("object", "object-ole"):
            self._warnings.append(EMBEDDED_OBJECTS)
        is_hidden = attributes.get("is-hidden") == "true" or attributes.get("display") == "none"
        if name == "hidden-paragraph" and element.paragraph:
            element.paragraph.is_hidden |= is_hidden
        if name in _UNSEEN or is_hidden:
            return _Element(name)
        if name in ("p", "h"):
            style = attributes.get("style-name", "")
            properties = self._properties_of(f"paragraph {style}")
            # A file may use one of the program's own styles without defining it.
            if QUOTE_STYLE.search(style):
                properties = properties | {"quote": "yes"}
            return element._replace(paragraph=_OpenText(properties), properties=properties)
        if name in ("span", "a"):
            added = self._properties_of(f"text {attributes.get('style-name')}")
            return element._replace(properties={**element.properties, **added})
        if name == "note":
            return _Element(name, self._footnotes if self._shows(element) else None)
        if name == "table-row":
            return element._replace(output=[])
        if name == "list":
            return element._replace(is_in_list=True)
        self._apply_mark(element, attributes)
        return element

    def _apply_mark(self, element: _Element, attributes: Attributes) -> None:
        change = attributes.get("change-id", "")
        if element.name == "s":
            self._write(element, " " * min(int(attributes.get("c", "1")), _MOST_SPACES))
        elif element.name == "tab":
            self._write(element, "\t")
        elif element.name == "line-break":
            self._write(element, "\n")
        elif element.name == "change-start" and change in self._deletions:
            self._open_deletions.add(change)
        elif element.name == "change-end":
            self._open_deletions.discard(change)

    def _shows(self, element: _Element) -> bool:
        return element.properties.get("display") != "none" and not self._open_deletions

    def _write(self, element: _Element, text: str) -> None:
        if text and element.paragraph and self._shows(element):
            element.paragraph.pieces.append(text)


def _indent_of(properties: Attributes) -> float:
    return points(properties.get("margin-left", "")) + min(points(properties.get("text-indent", "")), 0)
