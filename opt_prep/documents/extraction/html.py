"""The text of a web page, without its scripts, styles, navigation and other furniture."""

import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass

from lxml import etree

from opt_prep.documents.extraction.kinds import DocumentText, ExtractionError, ExtractionLimits

_UNSEEN = frozenset(
    [
        "audio",
        "button",
        "canvas",
        "datalist",
        "head",
        "iframe",
        "noscript",
        "object",
        "rp",
        "rt",
        "script",
        "select",
        "style",
        "svg",
        "template",
        "title",
        "video",
    ]
)
_BLOCKS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "caption",
        "center",
        "dd",
        "details",
        "dialog",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "header",
        "hr",
        "legend",
        "li",
        "main",
        "menu",
        "nav",
        "ol",
        "p",
        "pre",
        "section",
        "summary",
        "table",
        "tr",
        "ul",
    ]
)
_FURNITURE_TAGS = frozenset({"aside", "dialog", "footer", "menu", "nav"})
_FURNITURE_ROLES = frozenset(
    {"banner", "complementary", "contentinfo", "dialog", "menu", "menubar", "navigation", "search"}
)
_FURNITURE_NAMES = re.compile(
    r"(?<![a-z])(nav|navbar|navigation|menu|breadcrumbs?|sidebar|footer|masthead|cookies?|banner|advert|ads|share|social"
    r"|newsletter|pagination|related)(?![a-z])"
)
_HIDING_STYLE = re.compile(r"display\s*:\s*none|visibility\s*:\s*hidden")
# A name such as "has-sidebar" may stand on what holds the content too. No furniture is this share of a page.
_MOST_OF_PAGE = 0.9
# A paragraph with this share of its text in links is a menu, if it is short or a list of them.
_MOSTLY_LINKS, _LONGEST_LINK = 0.8, 80
# Articles are the content when they have this share of the text that is left.
_ARTICLE_SHARE = 0.25
_SPACES = re.compile(r"[ \t\r\n\f]+")


@dataclass
class _Element:
    tag: str
    # The number of its first paragraph.
    first: int
    is_unseen: bool
    # "sure" for furniture by its tag or role, "named" by its class or id, "main" for the page's content.
    part: str | None


@dataclass
class _PageParagraph:
    text: str
    is_links: bool


class _Page:
    """Takes the parser's events. No tree is built, so nesting has no limit."""

    def __init__(self) -> None:
        self.paragraphs: list[_PageParagraph] = []
        # The paragraphs of each element that has a part.
        self.parts: list[tuple[str, range]] = []
        self._open: list[_Element] = []
        self._pieces: list[str] = []
        self._linked = 0
        self._inside = dict.fromkeys(("a", "pre", "article", "main"), 0)

    def start(self, tag: str, attributes: Mapping[str, str]) -> None:
        is_unseen = tag in _UNSEEN or _is_hidden(attributes) or bool(self._open and self._open[-1].is_unseen)
        if tag in _BLOCKS:
            self._end_paragraph()
        elif tag in ("br", "td", "th") and not is_unseen:
            self._pieces.append("\n" if tag == "br" else " ")
        part = self._part_of(tag, attributes) if tag in _BLOCKS else None
        self._open.append(_Element(tag, len(self.paragraphs), is_unseen, part))
        if tag in self._inside:
            self._inside[tag] += 1

    def end(self, tag: str) -> None:
        if not self._open:
            return
        element = self._open.pop()
        if element.tag in _BLOCKS:
            self._end_paragraph()
        if element.tag in self._inside:
            self._inside[element.tag] -= 1
        if element.part:
            self.parts.append((element.part, range(element.first, len(self.paragraphs))))

    def data(self, text: str) -> None:
        if not (self._open and self._open[-1].is_unseen):
            self._pieces.append(text if self._inside["pre"] else _SPACES.sub(" ", text))
            self._linked += len(text.strip()) if self._inside["a"] else 0

    def close(self) -> "_Page":
        while self._open:
            self.end("")
        self._end_paragraph()
        return self

    def _part_of(self, tag: str, attributes: Mapping[str, str]) -> str | None:
        role, names = (
            attributes.get("role", ""),
            f"{attributes.get('id', '')} {attributes.get('class', '')}".lower(),
        )
        if tag == "main" or role == "main":
            return "main"
        # An article's own header holds its title.
        is_masthead = tag == "header" and not (self._inside["article"] or self._inside["main"])
        if tag in _FURNITURE_TAGS or role in _FURNITURE_ROLES or is_masthead:
            return "sure"
        if tag == "article":
            return "article"
        is_named = _FURNITURE_NAMES.search(names) or {"header", "site-header"} & set(names.split())
        return "named" if is_named and tag in ("div", "section", "ul", "ol", "form", "table", "p") else None

    def _end_paragraph(self) -> None:
        lines = "".join(self._pieces).split("\n")
        if text := "\n".join(" ".join(line.split()) for line in lines).strip():
            is_short = len(text) < _LONGEST_LINK or not text.endswith(".")
            self.paragraphs.append(
                _PageParagraph(
                    text, is_short and self._linked >= _MOSTLY_LINKS * len("".join(text.split(" | ")))
                )
            )
        self._pieces, self._linked = [], 0


def extract(data: bytes, limits: ExtractionLimits) -> DocumentText:
    page = _parse(data)
    if not (text := "\n\n".join(_content(page) or (each.text for each in page.paragraphs))):
        raise ExtractionError("has no text; a page that scripts fill in must be saved from a browser")
    return DocumentText(text.encode(errors="ignore"))


def all_text(data: bytes) -> str:
    return "\n\n".join(each.text for each in _parse(data).paragraphs)


def _parse(data: bytes) -> _Page:
    parser = etree.HTMLParser(target=_Page(), encoding="utf-8", no_network=True, huge_tree=True)
    # The parser may stop at a zero byte, or at a closing tag that comes early.
    parser.feed(re.sub(rb"(?i)\0|</(body|html)\s*>", b"", data) or b" ")
    return parser.close()


def _is_hidden(attributes: Mapping[str, str]) -> bool:
    return "hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style", "").lower()))


def _content(page: _Page) -> list[str]:
    """The page's main part or its articles if it marks any, less the furniture."""
    sizes = [0, *itertools.accumulate(len(each.text) for each in page.paragraphs)]

    def size(span: range) -> int:
        return sizes[span.stop] - sizes[span.start]

    spans = {
        part: [span for kind, span in page.parts if kind == part and span]
        for part in ("main", "article", "sure", "named")
    }
    dropped = {number for span in spans["sure"] for number in span}
    articles = [span for span in spans["article"] if span.start not in dropped]
    marked = spans["main"] or articles
    for span in spans["named"]:
        holds_content = any(span.start <= own.start and own.stop <= span.stop for own in marked)
        if not holds_content and size(span) < _MOST_OF_PAGE * sizes[-1]:
            dropped.update(span)
    left = [
        number for number, each in enumerate(page.paragraphs) if number not in dropped and not each.is_links
    ]
    inside = {number for span in marked for number in span}
    own = [number for number in left if number in inside]
    # Articles may be mere teasers beside the content.
    is_all = spans["main"] or sum(size(range(n, n + 1)) for n in own) >= _ARTICLE_SHARE * sum(
        size(range(n, n + 1)) for n in left
    )
    return [page.paragraphs[number].text for number in (own if own and is_all else left)]
