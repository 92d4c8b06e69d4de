"""What Word shows of one part, with tracked changes accepted. Both classes take an XML parser's events."""

import functools
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from opt_prep.documents.extraction.kinds import QUOTE_INDENT

Attributes = Mapping[str, str]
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
# Adobe's Symbol font has other characters at these codes.
_SYMBOLS = str.maketrans(
    'abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"$-@^£¥«¬\xad®¯²³´µ¶·¸¹º»¢ÆÇÈÌÎÏÑÕÖ×ØÙÚÛÞåò',
    "αβχδεφγηιϕκλμνοπθρστυϖωξψζΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ∀∃−≅⊥≤∞↔←↑→↓″≥×∝∂•÷≠≡≈′∅∩∪⊂∈∉∇∏√⋅¬∧∨⇔⇒∑∫",
)
_QUOTE_STYLE = re.compile(r"(?i)quot|block ?text")


@functools.lru_cache(maxsize=1024)
def _name(tag: str) -> str:
    return tag.rpartition("}")[2]


def _get(attributes: Attributes, name: str = "val") -> str:
    return next((value for key, value in attributes.items() if _name(key) == name), "")


def _is_on(attributes: Attributes) -> bool:
    return _get(attributes) not in ("0", "false", "off")


class Styles:
    """Which styles hide their text, and which are for block quotes."""

    def __init__(self) -> None:
        self._id, self._parents, self._hidden, self.quotes = (
            "",
            dict[str, str](),
            dict[str, bool](),
            set[str](),
        )

    def start(self, tag: str, attributes: Attributes) -> None:
        name = _name(tag)
        if name == "style":
            self._id = _get(attributes, "styleId")
        elif name == "basedOn":
            self._parents[self._id] = _get(attributes)
        elif name == "vanish" and self._id:
            self._hidden[self._id] = _is_on(attributes)
        elif name == "name" and _QUOTE_STYLE.search(_get(attributes)):
            self.quotes.add(self._id)

    def close(self) -> None:
        for style in self._parents:
            ancestor, seen = style, set()
            while ancestor not in self._hidden and ancestor in self._parents and ancestor not in seen:
                seen.add(ancestor)
                ancestor = self._parents[ancestor]
            self._hidden[style] = self._hidden.get(ancestor, False)

    def hides(self, paragraph: str, run: str) -> bool:
        """In Word, two styles that both hide cancel out."""
        return self._hidden.get(paragraph, False) != self._hidden.get(run, False)


@dataclass
class _OpenParagraph:
    pieces: list[str] = field(default_factory=list)
    style: str = ""
    # Whether its mark is deleted, so that the next one continues it.
    runs_on: bool = False
    # Of its current run.
    format: dict[str, Attributes] = field(default_factory=dict)


class BodyReader:
    """`imported` gives the paragraphs of another part, by the id of its relationship."""

    def __init__(self, styles: Styles, imported: Callable[[str], list[str]], notes: list[str]) -> None:
        self._styles, self._imported, self._notes = styles, imported, notes
        self._path, self._skipped, self._written = [""], 0, 0
        # Each open paragraph, and the finished ones of the part and of each open paragraph or row.
        self._open, self._done = [_OpenParagraph()], [list[str]()]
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
        if own and _get(own.get("rFonts", {}), "ascii") == "Symbol":
            text = "".join(_symbol("Symbol", ord(each)) for each in text)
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
            # Sentences in a cell are prose. Short cells make sense only as a row.
            is_prose = any(cell.endswith(".") for cell in cells)
            self._done[-1] += cells if is_prose else filter(None, ["\t".join(cells)])
        elif name in ("tc", "txbxContent") and self._carried:
            self._end_paragraph(_OpenParagraph(self._carried), [])
            self._carried = []
        elif name == "AlternateContent":
            self._choices.pop()
        elif name in _AROUND:
            self._write(_AROUND[name][1])

    def close(self) -> list[str]:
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
            self._notes.append("has embedded objects, whose text is not read")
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

    def _end_paragraph(self, own: _OpenParagraph, boxes: list[str]) -> None:
        if own.runs_on:
            self._carried = own.pieces
        elif text := "".join(own.pieces).strip():
            self._done[-1].append(QUOTE_INDENT + text if own.style in self._styles.quotes else text)
        self._done[-1] += boxes


def _symbol(font: str, code: int) -> str:
    """Word puts the codes of a font of symbols at U+F000."""
    is_own = 0xF000 <= code <= 0xF0FF
    if font == "Symbol" and (is_own or code <= 0xFF):
        return chr(code & 0xFF).translate(_SYMBOLS)
    return "\ufffd" if is_own or 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else chr(code)
