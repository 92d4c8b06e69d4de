"""How extracted text shows that a paragraph is set apart from the body."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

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


class ShownParagraph(NamedTuple):
    text: str
    # In points, of the line that begins furthest left. None in a list or a table, where it says nothing.
    indent: float | None = None
    is_quote: bool = False


def points(length: str, default_unit: str = "") -> float:
    """A length such as `1.27cm`. It is 0 if it cannot be read."""
    parsed = _LENGTH.fullmatch(length.strip().lower())
    return float(parsed[1]) * _POINTS.get(parsed[2] or default_unit, 0) if parsed else 0.0


def body_indent(indents_and_lengths: Iterable[tuple[float, int]]) -> float:
    """The least indent that a third of the text does not exceed."""
    ordered = sorted(indents_and_lengths)
    missing = _BODY_SHARE * sum(length for _, length in ordered)
    for indent, length in ordered:
        missing -= length
        if missing <= 0:
            return indent
    return 0


def joined_text(paragraphs: Sequence[ShownParagraph]) -> str:
    """With blank lines between the paragraphs, and an indent before those that are set apart."""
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
