"""The text of a web page. Only what is certainly no content is dropped; `mine` finds a site's templates."""

import collections
import functools
import re
from collections.abc import Iterator
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from opt_prep.corpus.extraction.kinds import (
    DocumentText,
    ExtractionError,
    ExtractionLimits,
    ShownParagraph,
    joined_text,
    points,
)

UNSEEN = frozenset(
    "annotation annotation-xml audio canvas datalist desc head iframe noembed noframes "
    "rp rt script select style title video".split()
)
_BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details dialog div dl dt fieldset figcaption "
    "figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol p pre section summary table "
    "text textarea tr ul xmp".split()
)
_KEEP_LINES = frozenset({"pre", "textarea", "xmp"})
# What stands before an element, and after it.
_AROUND = {
    "br": ("\n", ""),
    "q": ("“", "”"),
    **dict.fromkeys(("td", "th", "button", "mtd", "mfrac"), (" ", " ")),
}
_HIDING_STYLE = re.compile(r"(?i)display\s*:\s*none|visibility\s*:\s*hidden")
# Editors in course sites write these when the indent button is pressed. Only a negative text-indent counts.
_INDENT = re.compile(r"(?i)(?:(?:margin|padding)-left\s*:\s*|text-indent\s*:\s*(?=-))(-?[\d.]+[a-z]+)")
# A browser leaves such a page at once. Canvas writes one for each link that is handed in.
_REDIRECT = re.compile(r"(?i)<meta(?=[^<>]*http-equiv\W+refresh)[^<>]*content\W+0\s*;\s*url")
_LONGEST_REDIRECT = 500
# XHTML allows these, but to an HTML parser they begin an element that takes the rest of the page.
_SELF_CLOSED = re.compile(r"(?i)<(script|style|title|textarea|iframe|select|video|audio)\b[^<>]*/>")
_SPACES = re.compile(r"\s+")
_NAMES = re.compile(r"[\w:.-]+")
# Boilerplate is navigation, a footer with only a notice, and a list of nothing but links with short labels.
_MAY_BE_BOILERPLATE = ("nav", "footer", "ul", "menu")
# An element with one of these as its role, id or class counts as such a tag.
_TAG_BY_NAME = {"navigation": "nav", "contentinfo": "footer", "footer": "footer"}
_CONTENT_TAGS = ("li", "article", "blockquote", "figure", "main", "section")
_LONGEST_NOTICE = 100
_LONGEST_LABEL = 30
# Less text beside a script may be only a placeholder.
_FEWEST_CHARACTERS = 60


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    source = data.decode()
    text = text_of_page(source)
    if len(text) < _LONGEST_REDIRECT and _REDIRECT.search(source):
        return DocumentText(b"", notes=("only leads to another address; save the page that is there",))
    if not text:
        raise ExtractionError("has no text; a page that scripts fill in must be saved from a browser")
    if len(text) < _FEWEST_CHARACTERS and "<script" in source:
        return DocumentText(
            text.encode(), notes=("has little text; if scripts fill it in, save it from a browser",)
        )
    return DocumentText(text.encode())


def text_of_page(source: str) -> str:
    return joined_text(_Page(source).paragraphs)


class _Page:
    """A walk through a page's elements, which gathers its `paragraphs`."""

    def __init__(self, source: str) -> None:
        self.paragraphs: list[ShownParagraph] = []
        self._source = source
        # The text of the open paragraph.
        self._pieces = [""]
        self._indent = 0.0
        # How many block quotes, and how many elements that keep their line breaks, are open.
        self._quotes = 0
        self._preformatted = 0
        # A stack takes the place of recursion, so that nesting has no limit.
        walks = [self._children(_parsed(source))]
        while walks:
            node = next(walks[-1], None)
            if node is None:
                walks.pop()
            elif node.is_text_node:
                text = node.text_content or ""
                self._pieces.append(text if self._preformatted else _SPACES.sub(" ", text))
            elif node.is_element_node and self._is_shown(node):
                walks.append(self._element(node))
        self._end_paragraph()

    def _element(self, node: Any) -> Iterator[Any]:
        """Open an element, yield its children, and close it."""
        tag = node.tag
        before, after = _AROUND.get(tag, ("", ""))
        indent = 0.0
        if tag in _BLOCKS:
            self._end_paragraph()
            indent = sum(map(points, _INDENT.findall(node.attributes.get("style") or "")))
        # Or else ten to the third would be 103.
        if tag == "sup" and self._pieces[-1][-1:].isdigit():
            before = "^"
        if before:
            self._pieces.append(before)
        self._indent += indent
        self._quotes += tag == "blockquote"
        self._preformatted += tag in _KEEP_LINES

        yield from self._children(node)

        if after:
            self._pieces.append(after)
        if tag in _BLOCKS:
            self._end_paragraph()
        self._indent -= indent
        self._quotes -= tag == "blockquote"
        self._preformatted -= tag in _KEEP_LINES

    def _children(self, node: Any) -> Iterator[Any]:
        if node.tag == "template":
            yield _parsed(node.html.partition(">")[2].removesuffix("</template>"))
        elif node.tag == "iframe":
            yield _parsed(node.attributes["srcdoc"])
        elif node.tag in ("mfrac", "msup"):
            sign = "/" if node.tag == "mfrac" else "^"
            for place, part in enumerate(node.iter()):
                self._pieces.append(sign if place else "")
                yield part
        else:
            yield from node.iter(include_text=True)

    def _is_shown(self, node: Any) -> bool:
        tag = node.tag
        attributes = node.attributes
        if tag in UNSEEN:
            return bool(attributes.get("srcdoc"))
        names = (attributes.get(key) for key in ("role", "id", "class"))
        kind = next((_TAG_BY_NAME[name] for name in names if name in _TAG_BY_NAME), tag)
        if kind in _MAY_BE_BOILERPLATE and _is_boilerplate(node, kind):
            return False
        is_hidden = "hidden" in attributes and (attributes["hidden"] or "").lower() != "until-found"
        if is_hidden or tag == "template" or _HIDING_STYLE.search(attributes.get("style") or ""):
            # A script or a tab that names it will show it.
            is_named_elsewhere = attributes.get("id") in self._named_twice
            return is_named_elsewhere or "shadowrootmode" in attributes or tag == "body"
        return True

    @functools.cached_property
    def _named_twice(self) -> set[str]:
        counts = collections.Counter(_NAMES.findall(self._source))
        return {name for name, count in counts.items() if count > 1}

    def _end_paragraph(self) -> None:
        lines = "".join(self._pieces).split("\n")
        text = "\n".join(" ".join(line.split()) for line in lines).strip()
        if text:
            self.paragraphs.append(ShownParagraph(text, self._indent, self._quotes > 0))
        self._pieces = [""]


def _is_boilerplate(node: Any, kind: str) -> bool:
    """An element's content must bear out its tag, since an unclosed one holds the rest of the page."""
    if node.parent.tag in _CONTENT_TAGS and kind != "nav":
        return False
    label_lengths = [len(link.text(strip=True)) for link in node.css("a[href]")]
    unlinked = len(node.text(strip=True)) - sum(label_lengths)
    if kind == "footer":
        return unlinked < _LONGEST_NOTICE
    if kind == "nav":
        return sum(label_lengths) >= unlinked
    # A list may have one character between its links.
    return len(label_lengths) > 1 and unlinked <= len(label_lengths) and max(label_lengths) < _LONGEST_LABEL


def _parsed(source: str) -> Any:
    return LexborHTMLParser(_SELF_CLOSED.sub("", source)).root
