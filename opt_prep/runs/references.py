"""References, told by what their entries look like. A heading is only a hint.

An entry has a date or a locator, such as a DOI or pages, and holds no more prose than a title does. It is
*sure* if it opens with its authors. Any other counts only in a list that its heading or its better entries
vouch for.
"""

import enum
import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from opt_prep.runs.quotations import Span, quoted_spans, with_line_feeds

_CAPITAL = f"[{''.join(filter(str.isupper, map(chr, range(0x2000))))}]"
_SMALL = f"[{''.join(filter(str.islower, map(chr, range(0x2000))))}]"
# Scripts that have no capitals, with spaces between their words and without.
_CASELESS = "[\u0590-\u06ff\u0900-\u0dff\uac00-\ud7af]"
_UNSPACED = "[\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"

_NUMBER = r"(?:\[\w{1,12}\+?\d*\]|[(（［]?\d{1,3}[.)）］、．]?(?!\d)|[-–*•●▪])\s*+"
_PARTICLE = r"(?:(?:v[ao]n|de[lnr]?|d[aiou]s?|l[ae]|te[nr]|bin|ibn)\s+|d['’]|[ae]l-)"
_NAME = rf"{_PARTICLE}{{0,2}}{_CAPITAL}[\w'’-]++"
_SURNAME = rf"{_NAME}(?:\s+{_NAME}){{0,2}}"
_INITIALS = rf"(?:{_CAPITAL}\.[\s-]?){{1,4}}+"
# Thai years count from 543 BC.
_YEAR = r"(?:1[4-9]|2[05])\d\d[a-z]?(?![\dA-Za-z])"
_NO_DATE = r"(?:n\.\s?d\.?|s\.\s?[fd]\.|o\.\s?J\.|no date|in press|forthcoming)"
# A word that may stand among the names of people and of institutions.
_AMONG_NAMES = (
    rf"(?:{_CAPITAL}[\w'’-]*+|{_PARTICLE}|[\s.,;&/()\[\]-]"
    r"|(?:and|of|for|the|on|et|al|und|für|y|e|en|och|og|ve|i|и|др|eds?)\b)"
)
_CASELESS_NAMES = (
    rf"(?:(?:[\u0e00-\u0e7f\u30a0-\u30ff\u3400-\u9fff]|{_CASELESS}){{1,12}}+[\s,，،、・·.']*+){{1,8}}"
)
# Each is a way to name authors that prose hardly ever begins with.
_AUTHORS = [
    # Moor, A. B. and Moor A. B., but not "Anna B. Moor was".
    rf"{_SURNAME}(?:,\s*|(?!\s+[A-Z]\.\s+{_NAME}\s+(?:was|is|has|had)\b)\s+){_INITIALS}"
    rf"(?!\s*(?:\({_YEAR}\)\s+)?{_SMALL}{{4}})",
    # Moor AB, as in medicine and law.
    rf"{_SURNAME},?\s+{_CAPITAL}{{1,3}}(?:[,:]\s|\s+:|\s+\(?{_YEAR}|\s+{_SURNAME}\s+{_CAPITAL}{{1,3}}\b)",
    rf"{_SURNAME}\s+{_CAPITAL}{{2,3}}\.\s",
    # Moor, Anna.
    rf"{_SURNAME},\s+{_SURNAME}(?:\s+{_CAPITAL})?(?:[.:;/](?!\s+[-–—])|,\s+(?:and|et al|eds?)\b|\s*\(\d)",
    # A. B. Moor,
    rf"{_INITIALS}\s*{_SURNAME}(?:[.,:]|\s+(?:and|et|&)\s)",
    # Anna Moor, "Title"
    rf"{_NAME}{_AMONG_NAMES}{{1,30}}?[,.]\s+[\"“‘'«„]",
    # Anna Moor, Title (City: Press, 2011), as in footnotes.
    rf"{_NAME}\s+{_SURNAME},\s+{_CAPITAL}[^()]{{5,150}}\([^():]{{3,30}}:[^():]{{3,60}}{_YEAR}\)",
    # Anna Moor and Bo Nash. 2011. and World Health Organization (2011).
    rf"{_NAME}{_AMONG_NAMES}{{0,80}}?"
    rf"(?:[.,]\s+{_YEAR}[.:]|\((?:{_YEAR}|{_NO_DATE})[^()]{{0,20}}\)[.:,]?)\s+(?!{_SMALL})\S",
    # The same authors as in the entry before.
    r"[-—–_]{3,}[.,]",
    # 山田太郎（2011）『 and 山田太郎『
    rf"{_CASELESS_NAMES}(?:[(（]{_YEAR}年?[)）]\s*[.,，。．:：「『《\"“]|(?:[:：]|{_YEAR}, ?)?[「『《〈])",
    # 张三. 书名[M]
    rf"{_CASELESS_NAMES}.{{2,80}}\[[A-Z/]{{1,5}}\]",
]
_OPENS_WITH_AUTHORS = re.compile(rf"(?:{_NUMBER})?[*_]?(?:{'|'.join(_AUTHORS)})")
_OPENS_WITH_NAME = re.compile(
    rf"\[\d+\]|(?:{_NUMBER})?"
    rf"(?:{_SURNAME}[,.:]\s+(?!{_SMALL})|{_CASELESS_NAMES}(?<=[.,،] )|[\"“][^\"”]+\.[\"”])"
)
_OPENS_ITEM = re.compile(rf"{_NUMBER}(?<=[\s\]])|https?:")

# A year that stands by itself, and is no part of a sentence such as "in 1840" or "Moor (2011) writes".
_BEFORE_YEAR = rf"[.,;:(（，、．،)]\s*(?:\d\d?\.?\s+)?(?:{_CAPITAL}\w{{2,9}}\.?\s+){{0,2}}(?:\d\d?,\s+)?"
_AFTER_DATE = (
    rf"\.(?!\d\d\.)|[;:。．]|\Z|[)）](?!,?\s+{_SMALL}{{2}}|[，、]?\w)"
    rf"|[(,，،]\s*(?:[\d第「『]|pp?\.|[Ssс]\.|{_CAPITAL}\w+ \d|www|http|doi|vol|p[áa]g|hlm|str|tr\.)"
)
_DATE = re.compile(
    rf"(?:{_BEFORE_YEAR}{_YEAR}年?|{_NO_DATE})(?:,?\s+{_CAPITAL}\w{{2,8}}(?:\s+\d\d?)?)?"
    rf"(?=\s*(?:{_AFTER_DATE}))"
)
# Most lines have none of these, and need no closer look. One pattern for all would be much slower.
_WORDS_OF_ENTRIES = ("://", "www.", "no date", "in press", "forthcoming")
_FOUR_DIGITS = re.compile(r"\d\d\d\d")
_END_OF_NO_DATE = re.compile(r"\. ?[dfJ]\.")
_LOCATOR = re.compile(
    r"https?://|www\.|\b(?i:doi|isbn|arxiv)\b|\b10\.\d{4,}/|\b(?i:vol|pp|bd)\.\s*\d"
    r"|\d\s?\(\s?\d+\s?\)\s?[:,]|\s//\s|\[[A-Z]{1,2}(?:/OL)?\]|\d\s?[сs]\.\s*$|\[\d{4}\] (?:\d )?[A-Z]"
)
# Dates that belong to a sentence: (Moor, 2011, p. 4), "writes Moor (2011)", and "on May 3, 1840".
_CITATION_IN_TEXT = re.compile(rf"(?<=\S\s)\([^():]{{2,80}}\s{_YEAR}[^()]{{0,40}}\)")
_DATE_IN_TEXT = re.compile(
    rf"\b{_SMALL}++\s+{_NAME}(?: et al\.)?\s+\({_YEAR}\)|\({_YEAR}[^()]{{0,12}}\),?\s+{_SMALL}{{2}}"
    rf"|\b(?:{_SMALL}++|On|By)\s+{_NAME}\.?\s+\d\d?,\s+{_YEAR}"
)
_PROSE_WORD = re.compile(rf"(?<!\S)(?:{_SMALL}{{2}}|{_CASELESS})|{_UNSPACED}{{2}}")
_HEADING_WORD = re.compile(
    r"(?i)r[eé]f[eé]?r[eê]n|bibliogra|cited|citad|consulted|\bsources|literat|litterat|quellen|bronnen"
    r"|fuentes|\bfont[ei]s?\b|kaynak|källor|kilder|lähteet|irodalom|piśmiennictwo|pustaka|tham khảo"
    r"|литератур|літератур|источник|джерел|библиогра|βιβλιογρ|文献|文獻|書目|참고"
    r"|مراجع|مصادر|منابع|מקורות|संदर्भ|บรรณานุกรม"
)
_LONGEST_HEADING = 60
_BLANK_LINES = re.compile(r"\n\s*\n")
_LINE = re.compile(r"\S(?:.*\S)?")
# The lengths that a line has when it was wrapped.
_WRAPPED_LENGTHS = range(40, 131)
# The limits of one entry. Prose words are those that do not begin with a capital.
_MOST_PROSE_WORDS = 40
_MOST_CHARACTERS = 900
_MOST_POSSIBLE_WORDS = 25
# What stands between two entries belongs to one of them, if it is no longer than this.
_LONGEST_GAP = 200


class _Look(enum.IntEnum):
    """How much an entry vouches for its list. A list needs one point an entry, and three at least."""

    POSSIBLE = 0
    LIKELY = 1
    SURE = 3


class _Reference(NamedTuple):
    start: int
    end: int
    look: _Look


class Attributed(NamedTuple):
    """The parts of a text that its writer shows to be another's."""

    quotations: list[Span]
    references: list[Span]


def attributed_in(texts: Sequence[bytes]) -> list[Attributed]:
    return [
        Attributed(list(quoted_spans(text)), list(reference_spans(text))) for text in map(bytes.decode, texts)
    ]


def reference_spans(text: str) -> Iterator[Span]:
    """Find the references of a text, in order. The span of a list includes its heading."""
    text = with_line_feeds(text)
    for entries in _lists(text):
        heading = _heading_before(text, entries[0].start)
        if heading is not None:
            yield heading, entries[-1].end
        elif sum(entry.look for entry in entries) >= max(_Look.SURE, len(entries)):
            yield entries[0].start, entries[-1].end
        else:
            yield from ((entry.start, entry.end) for entry in entries if entry.look is _Look.SURE)


def _lists(text: str) -> Iterator[list[_Reference]]:
    """Group the possible entries that stand close together, with no heading between them."""
    entries: list[_Reference] = []
    for start, end in _stretches(text):
        stretch = text[start:end]
        look = _look_of(stretch) if _may_hold_entry(stretch) else None
        if look is None:
            continue
        if entries and (start - entries[-1].end > _LONGEST_GAP or _heading_between(text, entries[-1], start)):
            yield entries
            entries = []
        entries.append(_Reference(start, end, look))
    if entries:
        yield entries


def _heading_between(text: str, earlier: _Reference, start: int) -> bool:
    heading = _heading_before(text, start)
    return heading is not None and heading >= earlier.end


def _heading_before(text: str, start: int) -> int | None:
    """Where the line before this place begins, if it is a heading of references."""
    window = max(start - 2 * _LONGEST_HEADING, 0)
    earlier_lines, _, line = text[window:start].rstrip().rpartition("\n")
    if len(line.strip()) > _LONGEST_HEADING or not _HEADING_WORD.search(line) or _may_hold_entry(line):
        return None
    return text.index(line, window + len(earlier_lines))


def _may_hold_entry(text: str) -> bool:
    return bool(
        _FOUR_DIGITS.search(text)
        or _END_OF_NO_DATE.search(text)
        or any(word in text for word in _WORDS_OF_ENTRIES)
    )


def _stretches(text: str) -> Iterator[Span]:
    """Those of the paragraphs that may hold an entry."""
    edges = [0, *(gap.end() for gap in _BLANK_LINES.finditer(text)), len(text)]
    for start, end in itertools.pairwise(edges):
        if _may_hold_entry(text[start:end]):
            yield from _stretches_of_paragraph(text, start, end)


def _stretches_of_paragraph(text: str, start: int, end: int) -> Iterator[Span]:
    """Each line, with those that it was wrapped onto."""
    first = previous = None
    for line in _LINE.finditer(text, start, end):
        if first and previous and not _continues(previous, line):
            yield first.start(), previous.end()
            first = None
        first = first or line
        previous = line
    if first and previous:
        yield first.start(), previous.end()


def _continues(previous: re.Match[str], line: re.Match[str]) -> bool:
    if len(previous[0]) not in _WRAPPED_LENGTHS:
        return False
    last_word = previous[0].rpartition(" ")[2]
    if last_word.endswith((",", "&", "-")) or (last_word.isalpha() and last_word.islower()):
        return True
    return not (_OPENS_ITEM.match(line[0]) or _OPENS_WITH_AUTHORS.match(line[0], 0, _MOST_CHARACTERS))


def _look_of(stretch: str) -> _Look | None:
    """How much this text looks like an entry. None if it cannot be one."""
    has_authors = bool(_OPENS_WITH_AUTHORS.match(stretch, 0, _MOST_CHARACTERS))
    if not has_authors and len(stretch) > _MOST_CHARACTERS:
        return None
    words = len(_PROSE_WORD.findall(stretch))
    has_name = bool(_OPENS_WITH_NAME.match(stretch))
    if not (has_authors or has_name) and words > _MOST_POSSIBLE_WORDS:
        return None
    # After authors, brackets may well hold the publisher and the year.
    facts = stretch if has_authors else _DATE_IN_TEXT.sub("", _CITATION_IN_TEXT.sub("", stretch))
    has_date = bool(_DATE.search(facts))
    if not (has_date or _LOCATOR.search(facts)):
        return None
    # A PDF may run several entries together in one paragraph.
    count = 1 if "\n" in stretch else max(len(_DATE.findall(_CITATION_IN_TEXT.sub("", facts))), 1)
    if words > _MOST_PROSE_WORDS * count or len(stretch) > _MOST_CHARACTERS * count:
        return None
    if has_authors:
        return _Look.SURE
    if has_date and has_name:
        return _Look.LIKELY
    return _Look.POSSIBLE if words <= _MOST_POSSIBLE_WORDS else None
