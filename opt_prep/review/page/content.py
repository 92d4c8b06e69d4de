"""What a page holds: its texts and names, each stored once, and the details of its pairs and documents.

Every place in a text is a code point, and a span does not hold its end. Users' text enters the page only as
JSON, and the page's policy lets only its own script run.
"""

import base64
import collections
import contextlib
import functools
import hashlib
import json
import os
import re
from collections.abc import Iterator, Sequence
from html import escape
from importlib import resources
from string import Template
from typing import Any

import numpy as np

from opt_prep.base.arrays import Flags, Ints, offsets_of
from opt_prep.base.cache import digest
from opt_prep.base.messages import printable
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Text
from opt_prep.corpus.pair_input import single_pair
from opt_prep.files.backends import SpillFile
from opt_prep.matching.passages.exact_words import exact_words
from opt_prep.runs.coverage import ignored_spans
from opt_prep.text.detection import AUTO, detect_languages
from opt_prep.text.scanner import scanner_for

# A text, or a list of sentences.
Given = str | list[str]
Span = Sequence[int]

_REMEMBERED_TEXTS = 256
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_CLOSING_PUNCTUATION = re.compile(r"[.,;:!?”’\")]*")

# So many items share one element. The page parses an element only when it needs one of them.
_BLOCK_ITEMS = 64
_BYTES_AT_ONCE = 1 << 20
# Browsers parse pure ASCII faster, which is worth up to so many times the length.
_MOST_GROWTH_FOR_ASCII = 1.5
# The parts of each kind of page, in order. One that is handed on has no word of the others.
_SHARED = ("text.js", "data.js", "matches.js")
_DOCUMENT = ("document.html", "document.js")
_PAIR = ("pair.html", "pair.js", "plan.js")
REPORT = (*_SHARED, "overview.html", *_DOCUMENT, *_PAIR, "marks.js", "overview.js", "routes.js")
ONE_PAIR = (*_SHARED, *_PAIR, "alone.js")
ONE_DOCUMENT = (*_SHARED, *_DOCUMENT, "alone.js")


class PageText:
    """A document as a page needs it. `sentences`, `words` and `ignored` have a start and an end in each row.

    Its words are those that pieces are made of, so markup and ignored text have none.
    """

    def __init__(self, given: Given, settings: Settings) -> None:
        column = single_pair(given, "").source.text
        self.given = given
        self.key = digest([given])
        self.lang = detect_languages(column)[0] if settings.lang == AUTO else settings.lang
        scanner = scanner_for(settings, self.lang)
        scanned = scanner.scan(column, "document")
        if isinstance(given, str):
            spans = scanned.all_spans()
            self.text = given
            self.sentences: Ints = np.column_stack([spans.starts, spans.ends])
        else:
            self.text, self.sentences = joined(given)
        words = exact_words(
            scanned.clean.data, scanned.sentences.starts, scanned.sentences.ends, scanner.language.characters
        )
        self.words: Ints = np.column_stack(
            [scanned.given_places(words.starts, False), scanned.given_places(words.ends, True)]
        )
        (self.ignored,) = ignored_spans([self.text.encode()], settings)

    def encoded(self) -> Text:
        if isinstance(self.given, str):
            return self.given.encode()
        return [sentence.encode() for sentence in self.given]

    def words_at(self, span: Span | Ints) -> slice:
        """The words that begin in this span."""
        first, end = np.searchsorted(self.words[:, 0], span).tolist()
        return slice(first, end)

    def are_in(self, spans: Ints, words: slice = slice(None)) -> Flags:
        """For each word, whether it begins in any of these spans."""
        starts = self.words[words, 0]
        is_inside = np.zeros(len(starts), np.bool_)
        for first, end in np.searchsorted(starts, spans).tolist():
            is_inside[first:end] = True
        return is_inside

    def spans_of(self, numbers: Ints) -> list[Span]:
        """The spans of these ascending words. Neighbours share one, unless uncompared text parts them."""
        spans: list[list[int]] = []
        previous = None
        for number, (start, end) in zip(numbers.tolist(), self.words[numbers].tolist(), strict=True):
            if previous == number - 1 and not _LETTER_OR_DIGIT.search(self.text, spans[-1][1], start):
                spans[-1][1] = end
            else:
                spans.append([start, end])
            previous = number
        return list(spans)

    def uncompared(self, span: Span) -> Ints:
        """The spans between the words of this one that hold markup or ignored text."""
        words = self.words[self.words_at(span)]
        gaps = np.column_stack([np.append(span[0], words[:, 1]), np.append(words[:, 0], span[1])])
        spans = []
        for start, end in gaps[gaps[:, 1] - gaps[:, 0] > 1].tolist():
            closing = _CLOSING_PUNCTUATION.match(self.text, start, end)
            if closing and _LETTER_OR_DIGIT.search(self.text, start, end):
                spans.append((closing.end(), end))
        return np.array(spans, np.int64).reshape(-1, 2)


class PageContent:
    """Collects what a page will hold. `page` then gives its bytes."""

    def __init__(self, settings: Settings, texts: SpillFile, pairs: SpillFile, views: SpillFile) -> None:
        self.settings = settings
        self.reader = _TextReader(settings)
        self.pairs = _Blocks("pair", pairs)
        self.views = _Blocks("view", views)
        self._texts = _Blocks("text", texts)
        self._text_numbers: dict[str, int] = {}
        self._anchor_counts: collections.Counter[str] = collections.Counter()
        self._names: dict[str, int] = {}

    def text(self, text: PageText) -> int:
        """Puts the whole text into the page, and returns its number there."""
        if text.key not in self._text_numbers:
            self._text_numbers[text.key] = self._texts.add(
                {
                    "text": text.text,
                    "sentences": text.sentences.tolist(),
                    "isList": isinstance(text.given, list),
                    "lang": text.lang,
                }
            )
        return self._text_numbers[text.key]

    def sentences(self, sentences: Sequence[str]) -> int:
        """Puts the few sentences that are left of a missing document into the page, as one text."""
        text, spans = joined(sentences)
        return self._texts.add({"text": text, "sentences": spans.tolist(), "isList": False, "lang": ""})

    def name(self, name: str) -> int:
        """Puts a document's name into the page, and returns its number there."""
        return self._names.setdefault(name, len(self._names))

    def anchor(self, key: str) -> str:
        """The name of a view in the page's address. Views with equal keys are told apart by a count."""
        self._anchor_counts[key] += 1
        return key if self._anchor_counts[key] == 1 else f"{key}.{self._anchor_counts[key]}"

    def page(self, parts: Sequence[str], title: str, **index: Any) -> Iterator[bytes]:
        prefix = os.path.commonprefix(list(self._names))  # noqa: RUF071 (names may be URLs, or no paths)
        folder = re.sub(r"[^/\\]*\Z", "", prefix)
        index["names"] = list(self._names)
        # In the units of a browser's strings.
        index["sharedFolder"] = len(folder.encode("utf-16-le", "replace")) // 2
        return _page_bytes(parts, title, index, self.pairs, self.views, self._texts)


@contextlib.contextmanager
def page_content(settings: Settings) -> Iterator["PageContent"]:
    with SpillFile() as texts, SpillFile() as pairs, SpillFile() as views:
        yield PageContent(settings, texts, pairs, views)


def joined(sentences: Sequence[str]) -> tuple[str, Ints]:
    """The text that `as_text` makes of these sentences, and the span of each."""
    lengths = np.array([len(sentence) for sentence in sentences], np.int64)
    starts = offsets_of(lengths + 2)[:-1]
    return "\n\n".join(sentences), np.column_stack([starts, starts + lengths])


def pages_in_words(page_starts: Sequence[int], span: Span | Ints) -> str:
    """Say on which pages a span lies. The result is empty unless the document is a PDF."""
    first, last = np.searchsorted(page_starts, [span[0], span[1] - 1], "right").tolist()
    if not first:
        return ""
    return f"page {first}" if first == last else f"pages {first} to {last}"


class _TextReader:
    """Makes a `PageText` of a document. It remembers the latest, since most are in several pairs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._remembered = functools.lru_cache(_REMEMBERED_TEXTS)(self._read)

    def read(self, text: Given | Text) -> PageText:
        if isinstance(text, list):
            return self._remembered(tuple(map(_decoded, text)))
        return self._remembered(_decoded(text))

    def _read(self, text: str | tuple[str, ...]) -> PageText:
        return PageText(text if isinstance(text, str) else list(text), self._settings)


def _decoded(text: str | bytes) -> str:
    return text.decode() if isinstance(text, bytes) else text


class _Blocks:
    """Numbered items of one kind, which wait in a stream until the page's head is written."""

    def __init__(self, kind: str, stream: SpillFile) -> None:
        self._kind = kind
        self._stream = stream
        self._count = 0

    def add(self, item: object) -> int:
        """Store an item, and return its number."""
        block, place = divmod(self._count, _BLOCK_ITEMS)
        if place:
            before = "\n"
        else:
            closing = "</script>" if block else ""
            before = f'{closing}<script id="{self._kind}-{block}" type="application/json">'
        self._stream.write((before + _as_json(item)).encode())
        self._count += 1
        return self._count - 1

    def __iter__(self) -> Iterator[bytes]:
        self._stream.seek(0)
        yield from iter(lambda: self._stream.read(_BYTES_AT_ONCE), b"")
        if self._count:
            yield b"</script>"


def _as_json(value: object) -> str:
    """Write JSON on one line, with nothing that could end its element or open a comment."""
    escaped = json.dumps(value, ensure_ascii=True, separators=(",", ":"), allow_nan=False)
    plain = json.dumps(value, ensure_ascii=False, separators=(",", ":"), allow_nan=False)
    text = escaped if len(escaped) < _MOST_GROWTH_FOR_ASCII * len(plain) else plain
    return text.replace("<", "\\u003c").encode(errors="backslashreplace").decode()


def _page_bytes(parts: Sequence[str], title: str, index: dict[str, Any], *blocks: _Blocks) -> Iterator[bytes]:
    """The whole page. The documents come last, so that a browser can draw the list before it has them."""
    script = '"use strict";\n' + "".join(_asset(name) for name in parts if name.endswith(".js"))
    yield (
        Template(_asset("page.html"))
        .substitute(
            title=escape(printable(title)),
            views="".join(_asset(name) for name in parts if name.endswith(".html")),
            style=_asset("page.css"),
            index=_as_json(index | {"block": _BLOCK_ITEMS}),
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        .encode()
    )
    for of_one_kind in blocks:
        yield from of_one_kind
    yield b"\n</body>\n</html>\n"


def _asset(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")
