"""A Word file: its parts, found by their relationships, and the documents that it imports."""

import email
import email.policy
import functools
import io
import posixpath
import zipfile
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any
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

# What Word shows of one part, with tracked changes accepted. Both classes take an XML parser's events.

# Deleted and moved-away text, readings above characters, and formatting as it was before a change.
_LEFT_OUT = frozenset({"del", "moveFrom", "rt", "pPrChange", "rPrChange", "tabs"})
_BRANCHES = ("Choice", "Fallback")
# What an element adds where it begins, and where it ends. The later ones are parts of formulas.
_AROUND = {
    **dict.fromkeys(("tab", "ptab"), ("\t", "")),
    **dict.fromkeys(("br", "cr"), ("\n", "")),
    "noBreakHyphen": ("-", ""),
    **{"num": ("", "/"), "sup": ("^", ""), "sub": ("_", ""), "deg": ("", "√"), "d": ("(", ")")},
}
_NUMBERS_APART = frozenset({"f", "e", "oMath"})


@functools.lru_cache(maxsize=1024)
def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _get(attributes: Attributes, name: str = "val") -> str:
    return next((value for key, value in attributes.items() if _name(key) == name), "")


def _is_on(attributes: Attributes) -> bool:
    return _get(attributes) not in ("0", "false", "off")


def _layout_set_by(name: str, attributes: Attributes) -> dict[str, str]:
    """What an element among the properties of a paragraph, or of a style, says of its indent."""
    if name == "numId":
        return {"list": _get(attributes)}
    if name != "ind":
        return {}
    layout = {_name(key).replace("start", "left"): value for key, value in attributes.items()}
    return {"hanging": "0"} | layout if "firstLine" in layout else layout


def _indent_of(layout: Attributes) -> float | None:
    if layout.get("list", "0") != "0":
        return None
    return points(layout.get("left", "0"), "twip") - points(layout.get("hanging", "0"), "twip")


class Styles:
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
    # What it sets itself, over its style.
    layout: dict[str, str] = field(default_factory=dict)
    # Whether its mark is deleted, so that the next one continues it.
    runs_on: bool = False
    # Of its current run.
    format: dict[str, Attributes] = field(default_factory=dict)


class BodyReader:
    """`imported` gives the paragraphs of another part, by the id of its relationship."""

    def __init__(
        self, styles: Styles, imported: Callable[[str], list[ShownParagraph]], notes: list[str]
    ) -> None:
        self._styles, self._imported, self._notes = styles, imported, notes
        self._path, self._skipped, self._written = [""], 0, 0
        # Each open paragraph, and the finished ones of the part and of each open paragraph or row.
        self._open, self._done = [_OpenParagraph()], [list[ShownParagraph]()]
        self._carried: list[str] = []
        # For each open choice between versions of some content: how much had been written before it.
        self._choices: list[int] = []

    def start(self, tag: str, attributes: Attributes) -> None:
        name, own = _name(tag), self._open[-1]
        if self._skipped or name in _LEFT_OUT or (name in _BRANCHES and self._is_chosen(name)):
            own.runs_on |= not self._skipped and self._path[-2:] == ["pPr", "rPr"] and name != "rPrChange"
            self._skipped += 1
            return
        parent = self._path[-1]
        self._path.append(name)
        if parent == "rPr":
            own.format[name] = dict(attributes)
        elif name == "r":
            own.format = {}
        elif name in ("p", "tr"):
            self._done.append([])
            if name == "p":
                self._open.append(_OpenParagraph(self._carried))
                self._carried = []
        elif name == "pStyle":
            own.style = _get(attributes)
        elif parent in ("pPr", "numPr"):
            own.layout.update(_layout_set_by(name, attributes))
        elif name == "AlternateContent":
            self._choices.append(self._written)
        elif name in _AROUND:
            self._write(_AROUND[name][0])
        elif name != "t":
            self._start_rare(name, attributes)

    def data(self, text: str) -> None:
        if self._path[-1] != "t" or self._skipped:
            return
        own = self._open[-1].format
        if "rFonts" in own:
            text = with_symbols(text, _get(own["rFonts"], "ascii"))
        if own and _get(own.pop("vertAlign", {})) == "superscript" and self._ends_in_digit():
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
            found = self._imported(_get(attributes, "id") or _get(attributes, "dm"))
            self._done[-1] += found
            self._written += len(found)
        elif name == "OLEObject":
            self._notes.append(EMBEDDED_OBJECTS)
        elif name in _NUMBERS_APART and self._ends_in_digit():
            self._write(" ")

    def _is_chosen(self, branch: str) -> bool:
        return self._written > self._choices[-1] if self._choices else branch == "Fallback"

    def _ends_in_digit(self) -> bool:
        return "".join(self._open[-1].pieces[-1:])[-1:].isdigit()

    def _write(self, text: str) -> None:
        own = self._open[-1]
        style = _get(own.format["rStyle"]) if "rStyle" in own.format else ""
        is_hidden = (
            _is_on(own.format["vanish"]) if "vanish" in own.format else self._styles.hides(own.style, style)
        )
        if text and not is_hidden:
            own.pieces.append(text)
            self._written += 1

    def _end_paragraph(self, own: _OpenParagraph, boxes: list[ShownParagraph]) -> None:
        if own.runs_on:
            self._carried = own.pieces
        elif text := "".join(own.pieces).strip():
            properties = self._styles.properties(own.style) | own.layout
            self._done[-1].append(ShownParagraph(text, _indent_of(properties), "quote" in properties))
        self._done[-1] += boxes


def _symbol(font: str, code: int) -> str:
    if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF:
        return "\ufffd"
    character = with_symbols(chr(code), font)
    # The codes of any other font of symbols stand for nothing that is known.
    return "\ufffd" if "\uf000" <= character <= "\uf0ff" else character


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


class _Package:
    def __init__(self, archive: zipfile.ZipFile, limits: ExtractionLimits) -> None:
        self._archive, self._limits, self._room = archive, limits, limits.unpacked_mb << 20
        self._members = {entry.filename.replace("\\", "/").lower(): entry for entry in archive.infolist()}
        self._styles = Styles()
        self.notes: list[str] = []

    def paragraphs(self) -> list[ShownParagraph]:
        body = dict(self._relations("").values()).get("officeDocument", "word/document.xml")
        if body not in self._members or body.startswith(("ppt/", "xl/")):
            raise ExtractionError(
                "is a zip archive or an Office file, but no Word document; save its text as .docx or .txt"
            )
        usual = {kind: f"word/{kind}.xml" for kind in ("styles", *_NOTES)}
        parts = {
            kind: name
            for kind, name in (usual | dict(self._relations(body).values())).items()
            if name in self._members
        }
        if "styles" in parts:
            self._parse(parts["styles"], self._styles)
        return [
            each for name in (body, *filter(None, map(parts.get, _NOTES))) for each in self._text_of(name)
        ]

    def _text_of(self, name: str) -> list[ShownParagraph]:
        relations = self._relations(name)
        reader = BodyReader(
            self._styles, lambda key: self._imported(*relations.get(key, ("", ""))), self.notes
        )
        return self._parse(name, reader)

    def _imported(self, kind: str, name: str) -> list[ShownParagraph]:
        """A diagram, or a whole document in any of the formats that Word shows in place."""
        try:
            if kind == "diagramData":
                return self._text_of(name)
            with self._open(name) as member:
                data = member.read()
            if data.startswith((b"PK", b"{\\rtf")):
                limits = self._limits._replace(unpacked_mb=self._room >> 20)
                found = (extract if data.startswith(b"PK") else rtf.extract)(data, limits)
                self._room -= len(found.text)
                self.notes += found.notes
                return [ShownParagraph(found.text.decode())]
            return [ShownParagraph(_imported_text(name, data))]
        except (KeyError, ValueError, ExtractionError, zipfile.BadZipFile):
            self.notes.append("imports a part that cannot be read; open it in Word and save it again")
            return []

    def _relations(self, name: str) -> dict[str, tuple[str, str]]:
        """By id: the kind of each part that this one refers to, and its name."""
        folder, base = posixpath.split(name)
        if (listing := posixpath.join(folder, "_rels", f"{base}.rels")) not in self._members:
            return {}
        return {
            each.get("Id"): (
                each.get("Type", "").rpartition("/")[2],
                posixpath.normpath(posixpath.join("/", folder, unquote(each.get("Target", ""))))
                .lstrip("/")
                .lower(),
            )
            for each in self._parse(listing, _Elements())
        }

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


def _imported_text(name: str, data: bytes) -> str:
    if name.endswith((".mht", ".mhtml")) or data.lstrip().lower().startswith(b"mime-version"):
        message = email.message_from_bytes(data.lstrip(), policy=email.policy.default)
        if (part := message.get_body(("html", "plain"))) is None:
            raise ValueError(name)
        data, given = part.get_payload(decode=True), part.get_content_charset()  # type: ignore[assignment]
        name = ".txt" if part.get_content_subtype() == "plain" else ".html"
    else:
        given = None
    text = decode_document(data, given or declared_encoding(data))[0].decode()
    return text.strip() if name.endswith(".txt") else html.text_of_page(text)
