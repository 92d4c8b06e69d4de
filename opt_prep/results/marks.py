"""The parts of a document that may match without being copied: quotations, references and ignored text."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from opt_prep.core.arrays import Ints
from opt_prep.core.settings import Settings
from opt_prep.documents.extraction.kinds import QUOTE_INDENT
from opt_prep.formats.values import joined

# Code points.
Span = tuple[int, int]

_DOUBLE, _SINGLE, _ALWAYS_OPENING, _ALWAYS_CLOSING = '"“”„«»「」『』＂', "'‘’‚‹›", "„‚「『", "」』"
# A pattern that begins with a set of characters is sought many times faster.
_QUOTE_MARK = re.compile(rf"[{_DOUBLE}{_SINGLE}](?<!\w[{_SINGLE}](?=\w))")
_BLOCK_QUOTE = re.compile(
    rf"(?m)^ {{0,3}}>.*|{QUOTE_INDENT}(?:.|\n(?!\n))*|(?is:<blockquote\b.*?</blockquote>)"
)
# A shorter one is a term or a title.
_SHORTEST_QUOTATION = 20
_HEADING = re.compile(
    r"(?im)^[ \t#*\d.]*(references?( list| cited)?|bibliograph(y|ie)|(works|literature) cited|sources|"
    r"literatur(verzeichnis)?|quellen(verzeichnis)?|références|bibliograf[ií]a|refer[eê]ncias|"
    r"(список )?литератур[аы]|参考文献|참고문헌|المراجع)[ \t:*]*\r?$"
)
_PARAGRAPH, _LINE = re.compile(r"(?:.*\S.*(?:\n|\Z))+"), re.compile(r".*\S.*")
_CITES = re.compile(r"\b(1[5-9]|20)\d\d[a-z]?\b|https?:|www\.|doi|n\.d\.|^\s*\[\d+\]")
# A list of references ends where so many characters go by without a year or an address.
_LONGEST_WITHOUT = 400


def quoted_spans(text: str) -> Iterator[Span]:
    """A mark that is never closed quotes nothing."""
    if ">" in text or QUOTE_INDENT in text:
        yield from (found.span() for found in _BLOCK_QUOTE.finditer(text))
    opened: dict[bool, list[int]] = {False: [], True: []}
    for found in _QUOTE_MARK.finditer(text):
        mark, place = found[0], found.start()
        own, before, after = (
            opened[mark in _DOUBLE],
            text[max(place - 2, 0) : place],
            text[place + 1 : place + 2],
        )
        if not _opens(mark, before[-1:], after, bool(own)):
            start = own.pop() if own else place
            if place - start >= _SHORTEST_QUOTATION and (
                mark in _DOUBLE or "\n\n" not in text[start:place] or not start
            ):
                yield start, place + 1
        # A quotation of several paragraphs opens each of them again.
        elif not (own and before.endswith("\n") and text[max(own[-1] - 1, 0)] in ("\n", mark)):
            own.append(place)


def reference_spans(text: str) -> Iterator[Span]:
    end = 0
    for heading in _HEADING.finditer(text):
        start, end = heading.start(), max(end, heading.end())
        for line in _LINE.finditer(text, end):
            if line.end() - end > _LONGEST_WITHOUT * (1 + len(_CITES.findall(line[0]))):
                break
            if _CITES.search(line[0]):
                end = line.end()
        if end > heading.end():
            rest = _PARAGRAPH.match(text, end + 1, end + _LONGEST_WITHOUT // 2)
            yield start, rest.end() if rest and rest.end() < end + _LONGEST_WITHOUT // 2 else end


def ignored_spans(texts: Sequence[bytes], settings: Settings) -> list[Ints]:
    """For each text, starts and ends."""
    found = [np.empty((0, 2), np.int64)] * len(texts)
    if not settings.ignore_text:
        return found
    # Only now, since they load the kernels.
    from opt_prep.text.detection import detect_languages
    from opt_prep.text.pair_languages import positions_by
    from opt_prep.text.scanner import scanner_for

    for language, own in positions_by(detect_languages(joined(texts))).items():
        spans = scanner_for(settings, language).ignored_spans(joined([texts[each] for each in own]))
        for place, each in zip(own, spans, strict=True):
            found[place] = each
    return found


def _opens(mark: str, before: str, after: str, is_open: bool) -> bool:
    """Languages use one sign in both ways, so its neighbours must tell."""
    if mark in _ALWAYS_OPENING + _ALWAYS_CLOSING:
        return mark in _ALWAYS_OPENING
    leads, trails = not before.strip() or before in "([—:", not after.strip() or after in ".,;:!?)]"
    return leads if leads != trails else not is_open and mark not in "”’"
