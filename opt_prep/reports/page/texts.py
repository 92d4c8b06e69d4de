"""A document as a page needs it. Every place in it is a code point, and a span does not hold its end."""

import functools
import re
from collections.abc import Sequence

import numpy as np

from opt_prep.core.arrays import Flags, Ints, offsets_of
from opt_prep.core.digests import digest
from opt_prep.core.settings import Settings
from opt_prep.documents.document import Text
from opt_prep.matching.pieces.exact_words import exact_words
from opt_prep.pairing.single import single_pair
from opt_prep.results.marks import ignored_spans
from opt_prep.text.detection import AUTO, detect_languages
from opt_prep.text.scanner import scanner_for

# A text, or a list of sentences.
Given = str | list[str]
Span = Sequence[int]

_REMEMBERED_TEXTS = 256
_LETTER_OR_DIGIT = re.compile(r"[^\W_]")
_CLOSING_PUNCTUATION = re.compile(r"[.,;:!?”’\")]*")


class PageText:
    """`sentences`, `words` and `ignored` have a start and an end in each row.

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
        """By word: whether it begins in any of these spans."""
        starts = self.words[words, 0]
        is_inside = np.zeros(len(starts), np.bool_)
        for first, end in np.searchsorted(starts, spans).tolist():
            is_inside[first:end] = True
        return is_inside

    def spans_of(self, numbers: Ints) -> list[Span]:
        """Of these ascending words. Neighbours share a span, unless markup or ignored text parts them."""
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


class TextReader:
    """Remembers the latest documents, since most are in several pairs."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._remembered = functools.lru_cache(_REMEMBERED_TEXTS)(self._read)

    def read(self, text: Given | Text) -> PageText:
        if isinstance(text, list):
            return self._remembered(tuple(map(_decoded, text)))
        return self._remembered(_decoded(text))

    def _read(self, text: str | tuple[str, ...]) -> PageText:
        return PageText(text if isinstance(text, str) else list(text), self._settings)


def joined(sentences: Sequence[str]) -> tuple[str, Ints]:
    """The text that `as_text` makes of these sentences, and the span of each."""
    lengths = np.array([len(sentence) for sentence in sentences], np.int64)
    starts = offsets_of(lengths + 2)[:-1]
    return "\n\n".join(sentences), np.column_stack([starts, starts + lengths])


def pages_in_words(page_starts: Sequence[int], span: Span | Ints) -> str:
    """Empty unless the document is a PDF."""
    first, last = np.searchsorted(page_starts, [span[0], span[1] - 1], "right").tolist()
    if not first:
        return ""
    return f"page {first}" if first == last else f"pages {first} to {last}"


def _decoded(text: str | bytes) -> str:
    return text.decode() if isinstance(text, bytes) else text
