"""What a word processor shows of an RTF file, with tracked changes accepted and its notes last.

striprtf would keep hidden and deleted text, and tells nothing of notes, symbols and indents.
"""

import codecs
import copy
import enum
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from opt_prep.corpus.extraction.kinds import DocumentText, ExtractionLimits, ShownParagraph
from opt_prep.corpus.extraction.office import (
    EMBEDDED_OBJECTS,
    QUOTE_STYLE,
    is_symbol_font,
    office_text,
    table_row,
    with_symbols,
)
from opt_prep.files.text_files import decode_document

# The vocabulary of RTF 1.9.1, as far as it bears on the text that is shown.

# Groups whose text is not shown in the body. Any unknown group that begins with \* is another.
UNSEEN = frozenset(
    "aftncn aftnsep aftnsepc annotation colortbl filetbl footer footerf footerl footerr ftncn ftnsep "
    "ftnsepc header headerf headerl headerr info listoverridetable listtable listtext mmathPict nonesttables "
    "nonshppict objalias objclass objdata objname pict pntext pntxta pntxtb revtbl shprslt sp tc template "
    "txe xe".split()
)
# Groups that begin with \* and hold text that is shown all the same.
SHOWN = frozenset(
    "cs do dptxbxtext fldinst footnote moMath moMathPara nesttableprops shp shpgrp shpinst shppict shptxt "
    "ud".split()
)
CHARACTERS = {
    **dict.fromkeys(("line", "page", "column"), "\n"),
    **dict.fromkeys(("tab", "pmartabql", "pmartabqc", "pmartabqr"), "\t"),
    **dict.fromkeys(("emspace", "enspace", "qmspace"), " "),
    "bullet": "•",
    "emdash": "—",
    "endash": "–",
    "lquote": "‘",
    "rquote": "’",
    "ldblquote": "“",
    "rdblquote": "”",
    "zwj": "\u200d",
    "zwnj": "\u200c",
    "~": "\xa0",
    "_": "-",
    # The parts of a formula.
    "mden": "/",
    "msup": "^",
    "msub": "_",
}
# The code pages that a file's first words name.
FILE_CODE_PAGES = {"ansi": 1252, "mac": 10000, "pc": 437, "pca": 850}
# By a font's \fcharset. A font with any other is in the file's code page.
FONT_CODE_PAGES = {
    0: 1252,
    77: 10000,
    78: 932,
    79: 949,
    80: 936,
    81: 950,
    84: 10004,
    85: 10006,
    86: 10081,
    88: 10029,
    89: 10007,
    128: 932,
    129: 949,
    130: 1361,
    134: 936,
    136: 950,
    161: 1253,
    162: 1254,
    163: 1258,
    177: 1255,
    178: 1256,
    186: 1257,
    204: 1251,
    222: 874,
    238: 1250,
    254: 437,
    255: 850,
}
_MAC_CODECS = {
    10000: "mac_roman",
    10001: "cp932",
    10002: "cp950",
    10003: "cp949",
    10004: "mac_arabic",
    10006: "mac_greek",
    10007: "mac_cyrillic",
    10008: "cp936",
    10029: "mac_latin2",
    10079: "mac_iceland",
    10081: "mac_turkish",
}


def codec_of(code_page: int) -> str | None:
    try:
        return codecs.lookup(_MAC_CODECS.get(code_page, f"cp{code_page}")).name
    except LookupError:
        return None


_TOKEN = re.compile(
    rb"\\(?P<word>[a-zA-Z]+)(?P<number>-?\d{1,10})? ?|(?P<hex>(?:\\'[0-9a-fA-F]{2})++)|\\(?P<sign>[^\\{}])"
    rb"|(?P<brace>[{}])|(?P<text>[^\\{}\r\n\0]+|\\[\\{}])"
)
# Two fields hold their text in the instruction: a symbol, and characters with their reading above them.
_SYMBOL_FIELD = re.compile(r'\s*SYMBOL\s+(\d{1,5})\b.*?\\f\s*"([^"]*)"')
_RUBY_FIELD = re.compile(r"\s*EQ\b.*\\s\\up ?\d+\([^()]*\)[,;](.*)\)")
_PICTURE_FONT = re.compile(r"(?i)dings|dingbats")
_TWIPS_A_POINT = 20


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    source = data.removeprefix(codecs.BOM_UTF8).lstrip()
    if not source.startswith(b"{\\"):
        # Word processors show plain text under this suffix as it is.
        return office_text([ShownParagraph(decode_document(data, None)[0].decode())], False, [])
    return _RichTextReader().read(source)


def _tokens(source: bytes) -> Iterator[bytes | tuple[str, int | None]]:
    """Bytes of text, and control words with their numbers. Braces and signs count as words."""
    position = 0
    while True:
        token = _TOKEN.search(source, position)
        if not token:
            return
        position = token.end()
        if token["text"]:
            yield token["text"].removeprefix(b"\\")
        elif token["hex"]:
            yield bytes.fromhex(token["hex"].replace(b"\\'", b"").decode())
        elif token["word"] == b"bin":
            position += max(int(token["number"] or 0), 0)
        else:
            word = token["word"] or token["sign"] or token["brace"]
            yield word.decode("latin-1"), int(token["number"]) if token["number"] else None


class _Destination(enum.Enum):
    """What the text of a group is."""

    SHOWN = enum.auto()
    FONT_NAME = enum.auto()
    STYLE_NAME = enum.auto()
    INSTRUCTION = enum.auto()
    # The first of two versions of a text, for readers without Unicode.
    FALLBACK = enum.auto()
    UNSEEN = enum.auto()


@dataclass
class _Font:
    name: str = ""
    code_page: int | None = None


@dataclass
class _Layout:
    """Of a paragraph. Lengths are in twips."""

    style: int = 0
    left: int = 0
    first_line: int = 0
    is_in_list: bool = False
    is_in_table: bool = False


@dataclass
class _Flow:
    """The paragraphs of the body, of a note or of a text box."""

    finished: list[ShownParagraph] = field(default_factory=list)
    cells: list[ShownParagraph] = field(default_factory=list)
    # Of the open paragraph: its text, and that of its boxes, which follows it.
    pieces: list[str] = field(default_factory=list)
    boxed: list[ShownParagraph] = field(default_factory=list)
    has_bullet: bool = False
    ends_raised: bool = False

    def end_row(self) -> None:
        self.finished += table_row(self.cells)
        self.cells = []


@dataclass
class _Group:
    """The state inside a pair of braces. It begins as a copy of the state around them."""

    flow: _Flow
    destination: _Destination = _Destination.SHOWN
    layout: _Layout = field(default_factory=_Layout)
    font: int | None = None
    is_hidden: bool = False
    is_deleted: bool = False
    is_raised: bool = False
    is_note: bool = False
    # How many bytes follow a Unicode character, for readers that know none.
    fallback_bytes: int = 1

    @property
    def is_shown(self) -> bool:
        return self.destination is _Destination.SHOWN and not (self.is_hidden or self.is_deleted)


class _RichTextReader:
    def __init__(self) -> None:
        self._group = _Group(_Flow())
        self._outer_groups: list[_Group] = []
        self._footnotes: list[ShownParagraph] = []
        self._warnings: list[str] = []
        self._has_pictures = False
        self._code_page = 1252
        self._default_font = 0
        self._fonts: dict[int, _Font] = {}
        self._style_names: dict[int, str] = {}
        self._instruction: list[str] = []
        # Whether the last field's text came from its instruction, so that a result would repeat it.
        self._is_field_written = False
        # A character of two bytes may be split among tokens.
        self._undecoded = bytearray()
        self._bytes_to_skip = 0
        self._follows_star = False

    def read(self, source: bytes) -> DocumentText:
        for token in _tokens(source):
            if isinstance(token, bytes):
                self._take_bytes(token)
                continue
            self._decode()
            self._take_word(*token)
            if not self._outer_groups:
                break
        else:
            self._warnings.append("is damaged: its end is missing, and only what is left was read")
        self._decode()
        while self._outer_groups:
            self._leave_group()
        return office_text(self._group.flow.finished + self._footnotes, self._has_pictures, self._warnings)

    def _take_bytes(self, text: bytes) -> None:
        if self._group.destination is not _Destination.UNSEEN:
            self._undecoded += text[self._bytes_to_skip :]
        self._bytes_to_skip = max(self._bytes_to_skip - len(text), 0)

    def _take_word(self, word: str, number: int | None) -> None:
        follows_star = self._follows_star
        self._follows_star = word == "*"
        if word == "{":
            self._bytes_to_skip = 0
            self._outer_groups.append(self._group)
            self._group = copy.copy(self._group)
            self._group.layout = copy.copy(self._group.layout)
        elif word == "}":
            self._bytes_to_skip = 0
            self._leave_group()
        elif self._bytes_to_skip and word in CHARACTERS:
            self._bytes_to_skip -= 1
        elif self._group.destination is not _Destination.UNSEEN:
            self._bytes_to_skip = 0
            self._set_destination(word, follows_star)
            self._set_encoding(word, number or 0)
            self._set_format(word, number)
            self._add_content(word, number)

    def _leave_group(self) -> None:
        inner = self._group
        outer = self._outer_groups.pop()
        if inner.flow is not outer.flow or not self._outer_groups:
            self._end_paragraph()
            inner.flow.end_row()
        self._group = outer
        if inner.flow is not outer.flow and outer.is_shown:
            (self._footnotes if inner.is_note else outer.flow.boxed).extend(inner.flow.finished)
        if inner.destination is _Destination.INSTRUCTION and outer.destination is _Destination.SHOWN:
            self._end_instruction()

    def _set_destination(self, word: str, follows_star: bool) -> None:
        group = self._group
        is_formula_setting = word.startswith("m") and word.endswith("Pr")
        if word in UNSEEN or is_formula_setting or (follows_star and word not in SHOWN):
            group.destination = _Destination.UNSEEN
            group.flow.has_bullet |= word in ("listtext", "pntext")
            self._has_pictures |= word == "pict"
        elif word == "fonttbl":
            group.destination = _Destination.FONT_NAME
        elif word == "stylesheet":
            group.destination = _Destination.STYLE_NAME
        elif word == "fldinst":
            group.destination = _Destination.INSTRUCTION
        elif word == "fldrslt" and self._is_field_written:
            group.destination = _Destination.UNSEEN
        elif word == "upr" and group.destination is _Destination.SHOWN:
            group.destination = _Destination.FALLBACK
        elif word == "ud" and group.destination is _Destination.FALLBACK:
            group.destination = _Destination.SHOWN
        elif word in ("footnote", "shptxt", "dptxbxtext"):
            group.flow = _Flow()
            group.layout = _Layout()
            group.is_note = word == "footnote"
        elif word == "object":
            self._warnings.append(EMBEDDED_OBJECTS)

    def _set_encoding(self, word: str, number: int) -> None:
        group = self._group
        if word == "f":
            group.font = number
        elif word == "uc":
            group.fallback_bytes = max(number, 0)
        elif word == "deff":
            self._default_font = number
        elif word == "ansicpg" and codec_of(number):
            self._code_page = number
        elif word in FILE_CODE_PAGES:
            self._code_page = FILE_CODE_PAGES[word]
        elif word == "fcharset" and group.destination is _Destination.FONT_NAME:
            self._font().code_page = FONT_CODE_PAGES.get(number)
        elif word == "cpg" and group.destination is _Destination.FONT_NAME:
            self._font().code_page = number

    def _set_format(self, word: str, number: int | None) -> None:
        group = self._group
        if word == "plain":
            group.font = None
            group.is_hidden = group.is_deleted = group.is_raised = False
        elif word == "v":
            group.is_hidden = number != 0
        elif word in ("deleted", "mvf"):
            group.is_deleted = number != 0
        elif word in ("super", "sub", "nosupersub"):
            group.is_raised = word == "super" and number != 0
        elif word == "pard":
            group.layout = _Layout()
        elif word == "s":
            group.layout.style = number or 0
        elif word in ("li", "lin"):
            group.layout.left = number or 0
        elif word == "fi":
            group.layout.first_line = number or 0
        elif word == "ls":
            group.layout.is_in_list = number != 0
        elif word == "intbl":
            group.layout.is_in_table = True

    def _add_content(self, word: str, number: int | None) -> None:
        group = self._group
        if word == "u" and number is not None:
            self._write(
                with_symbols(chr(number if 0 <= number <= 0x10FFFF else number & 0xFFFF), self._font().name)
            )
            self._bytes_to_skip = group.fallback_bytes
        elif word in CHARACTERS:
            self._write(CHARACTERS[word])
        elif word in ("par", "sect", "\n", "\r") and group.is_shown:
            self._end_paragraph()
        elif word in ("cell", "nestcell"):
            self._end_paragraph(is_cell=True)
        elif word in ("row", "nestrow"):
            group.flow.end_row()

    def _font(self) -> _Font:
        number = self._default_font if self._group.font is None else self._group.font
        return self._fonts.setdefault(number, _Font())

    def _decode(self) -> None:
        if not self._undecoded:
            return
        font = self._font()
        is_shown = self._group.is_shown
        if is_shown and is_symbol_font(font.name):
            text = with_symbols(self._undecoded.decode("latin-1"), font.name)
        elif is_shown and _PICTURE_FONT.search(font.name):
            text = re.sub(r"\S", "\ufffd", self._undecoded.decode("latin-1"))
        else:
            codec = codec_of(font.code_page or self._code_page)
            text = self._undecoded.decode(codec or "cp1252", "replace")
        self._undecoded.clear()
        self._write(text)

    def _write(self, text: str) -> None:
        group = self._group
        if group.is_shown:
            flow = group.flow
            # Or else ten to the third would be 103.
            if group.is_raised and not flow.ends_raised and flow.pieces and flow.pieces[-1][-1:].isdigit():
                text = f"^{text}"
            flow.pieces.append(text)
            flow.ends_raised = group.is_raised
        elif group.destination is _Destination.FONT_NAME:
            self._font().name += text.strip("; ")
        elif group.destination is _Destination.STYLE_NAME:
            self._style_names.setdefault(group.layout.style, text)
        elif group.destination is _Destination.INSTRUCTION:
            self._instruction.append(text)

    def _end_instruction(self) -> None:
        instruction = "".join(self._instruction)
        self._instruction.clear()
        symbol = _SYMBOL_FIELD.match(instruction)
        ruby = _RUBY_FIELD.match(instruction)
        self._is_field_written = False
        if symbol and is_symbol_font(symbol[2]):
            self._write(with_symbols(chr(int(symbol[1])), symbol[2]))
            self._is_field_written = True
        elif ruby:
            self._write(ruby[1])
            self._is_field_written = True

    def _end_paragraph(self, is_cell: bool = False) -> None:
        flow = self._group.flow
        layout = self._group.layout
        # A character beyond U+FFFF is written as two halves.
        text = "".join(flow.pieces).encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        text = text.replace("\u2028", "\n").strip()
        if is_cell or layout.is_in_table:
            output = flow.cells
        else:
            flow.end_row()
            output = flow.finished
        if text:
            is_item = layout.is_in_list or flow.has_bullet
            indent = None if is_item else (layout.left + min(layout.first_line, 0)) / _TWIPS_A_POINT
            is_quote = bool(QUOTE_STYLE.search(self._style_names.get(layout.style, "")))
            output.append(ShownParagraph(text, indent, is_quote))
        output += flow.boxed
        flow.pieces = []
        flow.boxed = []
        flow.has_bullet = False
