"""What Word shows of one part, with tracked changes accepted. Both classes take an XML parser's events."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field

from opt_prep.documents.extraction.office import (
    EMBEDDED_OBJECTS,
    QUOTE_STYLE,
    Attributes,
    inherited,
    table_row,
    with_symbols,
)
from opt_prep.documents.extraction.paragraphs import ShownParagraph, points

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
