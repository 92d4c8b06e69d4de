"""The text that Word shows of a file, with tracked changes accepted.

A Word file is a zip archive of XML parts. `_Package` finds the parts by their relationships, and `_Styles`
and `_BodyReader` take the events of an XML parser for one part each.
"""

import email
import email.policy
import functools
import io
import posixpath
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple
from urllib.parse import unquote

from opt_prep.corpus.extraction import html, odt, rtf
from opt_prep.corpus.extraction.kinds import (
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    ShownParagraph,
    declared_encoding,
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
from opt_prep.files.text_files import decode_document

# Deleted and moved-away text, readings above characters, and formatting as it was before a change.
_LEFT_OUT = frozenset({"del", "moveFrom", "rt", "pPrChange", "rPrChange", "tabs"})
# The versions of some content, of which Word shows only one.
_BRANCHES = ("Choice", "Fallback")
# What an element adds where it begins, and where it ends.
_AROUND = {
    "tab": ("\t", ""),
    "ptab": ("\t", ""),
    "br": ("\n", ""),
    "cr": ("\n", ""),
    "noBreakHyphen": ("-", ""),
    # The parts of formulas.
    "num": ("", "/"),
    "sup": ("^", ""),
    "sub": ("_", ""),
    "deg": ("", "√"),
    "d": ("(", ")"),
}
# Parts of formulas that get a space after a digit, so that two numbers do not merge.
_NUMBERS_APART = frozenset({"f", "e", "oMath"})

_NOTES = ("footnotes", "endnotes")


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        if any(entry.flag_bits & 1 for entry in archive.infolist()):
            raise ExtractionError("is encrypted; save a copy without a password")
        if "content.xml" in archive.namelist():
            return odt.extract(data, limits)
        package = _Package(archive, limits)
        has_pictures = any("/media/" in name for name in archive.namelist())
        return office_text(package.paragraphs(), has_pictures, package.notes)


class _Part(NamedTuple):
    """A part that another refers to."""

    # The end of the relationship's type, such as `styles`.
    kind: str
    # Its path in the archive, in lower case.
    name: str


class _Package:
    """The parts of a Word file, of which only a limited size is unpacked."""

    def __init__(self, archive: zipfile.ZipFile, limits: ExtractionLimits) -> None:
        self._archive = archive
        self._limits = limits
        # How many more bytes may be unpacked.
        self._room = limits.unpacked_mb << 20
        self._members = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}
        self._styles = _Styles()
        self.notes: list[str] = []

    def paragraphs(self) -> list[ShownParagraph]:
        """Read the body, and then the footnotes and endnotes."""
        body = self._names_by_kind("").get("officeDocument", "word/document.xml")
        if body not in self._members or body.startswith(("ppt/", "xl/")):
            raise ExtractionError(
                "is a zip archive or an Office file, but no Word document; save its text as .docx or .txt"
            )
        names = {kind: f"word/{kind}.xml" for kind in ("styles", *_NOTES)} | self._names_by_kind(body)
        if names["styles"] in self._members:
            self._parse(names["styles"], self._styles)
        paragraphs = self._text_of(body)
        for kind in _NOTES:
            if names[kind] in self._members:
                paragraphs += self._text_of(names[kind])
        return paragraphs

    def _text_of(self, name: str) -> list[ShownParagraph]:
        relations = self._relations(name)

        def imported(relation_id: str) -> list[ShownParagraph]:
            return self._imported(relations.get(relation_id, _Part("", "")))

        return self._parse(name, _BodyReader(self._styles, imported, self.notes))

    def _imported(self, part: _Part) -> list[ShownParagraph]:
        """Read a diagram, or a whole document in any of the formats that Word shows in place."""
        try:
            if part.kind == "diagramData":
                return self._text_of(part.name)
            with self._open(part.name) as member:
                data = member.read()
            if not data.startswith((b"PK", b"{\\rtf")):
                return [ShownParagraph(_imported_text(part.name, data))]
            limits = self._limits._replace(unpacked_mb=self._room >> 20)
            document = extract(data, limits) if data.startswith(b"PK") else rtf.extract(data, limits)
            self._room -= len(document.text)
            self.notes += document.notes
            return [ShownParagraph(document.text.decode())]
        except (KeyError, ValueError, ExtractionError, zipfile.BadZipFile):
            self.notes.append("imports a part that cannot be read; open it in Word and save it again")
            return []

    def _relations(self, name: str) -> dict[str, _Part]:
        """Return the parts that this one refers to, by the ids of their relationships."""
        folder, base = posixpath.split(name)
        listing = posixpath.join(folder, "_rels", f"{base}.rels")
        if listing not in self._members:
            return {}
        relations = {}
        for attributes in self._parse(listing, _Elements()):
            kind = attributes.get("Type", "").rpartition("/")[2]
            path = posixpath.join("/", folder, unquote(attributes.get("Target", "")))
            relations[attributes.get("Id")] = _Part(kind, posixpath.normpath(path).lstrip("/").lower())
        return relations

    def _names_by_kind(self, name: str) -> dict[str, str]:
        return {part.kind: part.name for part in self._relations(name).values()}

    def _open(self, name: str) -> Any:
        # zipfile never gives more than a member declares.
        self._room -= self._members[name].file_size
        if self._room < 0:
            raise self._limits.too_large()
        return self._archive.open(self._members[name])

    def _parse(self, name: str, target: Any) -> Any:
        with self._open(name) as member:
            return parse_xml(member, target)


class _Elements(list[dict[str, str]]):
    """Gathers the attributes of a part's elements."""

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        self.append(dict(attributes))

    def close(self) -> "_Elements":
        return self


class _Styles:
    """Which styles hide their text, which are for block quotes, and how far they indent."""

    def __init__(self) -> None:
        self._current: dict[str, str] = {}
        self._defined: dict[str, dict[str, str]] = {}
        self.properties = functools.cache(functools.partial(inherited, self._defined))

    def start(self, tag: str, attributes: Attributes) -> None:
        name = _name(tag)
        if name == "style":
            self._current = self._defined.setdefault(_get(attributes, "styleId"), {})
        elif name == "basedOn":
            self._current["parent"] = _get(attributes)
        elif name == "vanish":
            self._current["hidden"] = "yes" if _is_on(attributes) else ""
        elif name == "name" and QUOTE_STYLE.search(_get(attributes)):
            self._current["quote"] = "yes"
        else:
            self._current.update(_layout_set_by(name, attributes))

    def close(self) -> None:
        pass

    def hides(self, paragraph: str, run: str) -> bool:
        """In Word, two styles that both hide cancel out."""
        return self.properties(paragraph).get("hidden", "") != self.properties(run).get("hidden", "")


@dataclass
class _OpenParagraph:
    pieces: list[str] = field(default_factory=list)
    style: str = ""
    # The properties that it sets itself, over those of its style.
    layout: dict[str, str] = field(default_factory=dict)
    # Whether its mark is deleted, so that the next one continues it.
    runs_on: bool = False
    # The formatting of its current run of text.
    run_format: dict[str, Attributes] = field(default_factory=dict)


class _BodyReader:
    """A reader of the paragraphs of one part.

    `imported` gives the paragraphs of another part, by the id of its relationship. What cannot be read is
    added to `notes`.
    """

    def __init__(
        self, styles: _Styles, imported: Callable[[str], list[ShownParagraph]], notes: list[str]
    ) -> None:
        self._styles = styles
        self._imported = imported
        self._notes = notes
        # The names of the open elements.
        self._path = [""]
        # How deep the parser is inside an element that is left out.
        self._skipped = 0
        # How many pieces of text have been written.
        self._written = 0
        # The open paragraphs. There are several inside a text box.
        self._open = [_OpenParagraph()]
        # The finished paragraphs of the part, and then those of each open paragraph or table row.
        self._done: list[list[ShownParagraph]] = [[]]
        # The text of a paragraph that runs on into the next.
        self._carried: list[str] = []
        # For each open choice between versions of some content: how much had been written before it.
        self._choices: list[int] = []

    def start(self, tag: str, attributes: Attributes) -> None:
        if self._skipped:
            self._skipped += 1
            return
        name = _name(tag)
        paragraph = self._open[-1]
        if name in _LEFT_OUT or (name in _BRANCHES and self._is_spare_branch(name)):
            is_about_paragraph_mark = self._path[-2:] == ["pPr", "rPr"]
            paragraph.runs_on |= is_about_paragraph_mark and name != "rPrChange"
            self._skipped = 1
            return
        parent = self._path[-1]
        self._path.append(name)
        if parent == "rPr":
            paragraph.run_format[name] = dict(attributes)
        elif name == "r":
            paragraph.run_format = {}
        elif name in ("p", "tr"):
            self._done.append([])
            if name == "p":
                self._open.append(_OpenParagraph(self._carried))
                self._carried = []
        elif name == "pStyle":
            paragraph.style = _get(attributes)
        elif parent in ("pPr", "numPr"):
            paragraph.layout.update(_layout_set_by(name, attributes))
        elif name == "AlternateContent":
            self._choices.append(self._written)
        elif name in _AROUND:
            self._write(_AROUND[name][0])
        elif name != "t":
            self._start_rare(name, attributes)

    def data(self, text: str) -> None:
        if self._path[-1] != "t" or self._skipped:
            return
        run_format = self._open[-1].run_format
        if "rFonts" in run_format:
            text = with_symbols(text, _get(run_format["rFonts"], "ascii"))
        # Or else ten to the third would be 103. Only the first text of a run gets the sign.
        is_raised = run_format and _get(run_format.pop("vertAlign", {})) == "superscript"
        if is_raised and self._ends_in_digit():
            text = f"^{text}"
        self._write(text)

    def end(self, tag: str) -> None:
        if self._skipped:
            self._skipped -= 1
            return
        name = self._path.pop()
        if name == "p":
            self._end_paragraph(self._open.pop(), self._done.pop())
        elif name == "tr":
            cells = self._done.pop()
            self._done[-1] += table_row(cells)
        elif name in ("tc", "txbxContent") and self._carried:
            self._end_paragraph(_OpenParagraph(self._carried), [])
            self._carried = []
        elif name == "AlternateContent":
            self._choices.pop()
        elif name in _AROUND:
            self._write(_AROUND[name][1])

    def close(self) -> list[ShownParagraph]:
        self._end_paragraph(_OpenParagraph(self._carried), [])
        return self._done[0]

    def _start_rare(self, name: str, attributes: Attributes) -> None:
        if name in ("sym", "symEx"):
            self._write(_symbol(_get(attributes, "font"), int(_get(attributes, "char") or "FFFD", 16)))
        elif name in ("altChunk", "relIds"):
            imported = self._imported(_get(attributes, "id") or _get(attributes, "dm"))
            self._done[-1] += imported
            self._written += len(imported)
        elif name == "OLEObject":
            self._notes.append(EMBEDDED_OBJECTS)
        elif name in _NUMBERS_APART and self._ends_in_digit():
            self._write(" ")

    def _is_spare_branch(self, branch: str) -> bool:
        """Tell whether this version of some content is left out, since an earlier one has given text."""
        return self._written > self._choices[-1] if self._choices else branch == "Fallback"

    def _ends_in_digit(self) -> bool:
        pieces = self._open[-1].pieces
        return bool(pieces) and pieces[-1][-1].isdigit()

    def _write(self, text: str) -> None:
        paragraph = self._open[-1]
        run_format = paragraph.run_format
        if "vanish" in run_format:
            is_hidden = _is_on(run_format["vanish"])
        else:
            run_style = _get(run_format["rStyle"]) if "rStyle" in run_format else ""
            is_hidden = self._styles.hides(paragraph.style, run_style)
        if text and not is_hidden:
            paragraph.pieces.append(text)
            self._written += 1

    def _end_paragraph(self, paragraph: _OpenParagraph, boxes: list[ShownParagraph]) -> None:
        """Finish a paragraph, and put the paragraphs of its text boxes after it."""
        if paragraph.runs_on:
            self._carried = paragraph.pieces
        else:
            text = "".join(paragraph.pieces).strip()
            if text:
                properties = self._styles.properties(paragraph.style) | paragraph.layout
                self._done[-1].append(ShownParagraph(text, _indent_of(properties), "quote" in properties))
        self._done[-1] += boxes


@functools.lru_cache(maxsize=1024)
def _name(tag: str) -> str:
    """Return a tag or an attribute's key without its namespace."""
    return tag.rpartition("}")[2]


def _get(attributes: Attributes, name: str = "val") -> str:
    return next((value for key, value in attributes.items() if _name(key) == name), "")


def _is_on(attributes: Attributes) -> bool:
    return _get(attributes) not in ("0", "false", "off")


def _layout_set_by(name: str, attributes: Attributes) -> dict[str, str]:
    """Return what one property of a paragraph, or of a style, says of its indent."""
    if name == "numId":
        return {"list": _get(attributes)}
    if name != "ind":
        return {}
    layout = {_name(key).replace("start", "left"): value for key, value in attributes.items()}
    return {"hanging": "0"} | layout if "firstLine" in layout else layout


def _indent_of(layout: Attributes) -> float | None:
    """Return a paragraph's indent in points, or None in a list."""
    if layout.get("list", "0") != "0":
        return None
    return points(layout.get("left", "0"), "twip") - points(layout.get("hanging", "0"), "twip")


def _symbol(font: str, code: int) -> str:
    if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return "\ufffd"
    character = with_symbols(chr(code), font)
    # The codes of any other font of symbols stand for nothing that is known.
    return "\ufffd" if "\uf000" <= character <= "\uf0ff" else character


def _imported_text(name: str, data: bytes) -> str:
    """Read an imported part that is plain text, a web page, or either of these as a MIME message."""
    is_plain = name.endswith(".txt")
    charset = None
    if name.endswith((".mht", ".mhtml")) or data.lstrip().lower().startswith(b"mime-version"):
        message = email.message_from_bytes(data.lstrip(), policy=email.policy.default)
        body = message.get_body(("html", "plain"))
        if body is None:
            raise ValueError(name)
        data = body.get_payload(decode=True)  # type: ignore[assignment]
        charset = body.get_content_charset()
        is_plain = body.get_content_subtype() == "plain"
    utf8, _ = decode_document(data, charset or declared_encoding(data))
    text = utf8.decode()
    return text.strip() if is_plain else html.text_of_page(text)
