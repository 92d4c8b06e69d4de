"""What a writer shows to be another's words: by a pair of marks, or by an indent against the body."""

import bisect
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

from opt_prep.corpus.extraction.kinds import QUOTE_INDENT, body_indent

# A start and an end, in code points.
Span = tuple[int, int]

# The length of a quotation includes its marks. A shorter one is a term or a title.
_SHORTEST_QUOTATION = 21
_LONGEST_QUOTATION = 10_000
# Between marks that are further apart, a quotation must be cited or set off. Single marks stray more often.
_LONGEST_IN_PASSING = 1500
_LONGEST_IN_SINGLE_MARKS = 700
_DECLARED_BLOCK = re.compile(
    rf"(?m)^ {{0,3}}>.*|{QUOTE_INDENT}(?:.|\n(?!\n))*|(?is:<blockquote\b(?:(?!<blockquote).)*?</blockquote>)"
)

# A mark is closed only by one of its own family.
_FAMILIES = {
    **dict.fromkeys([*'"“”„‟＂', "``", "''"], "double"),
    **dict.fromkeys("'‘’‚`", "single"),
    **dict.fromkeys("«»", "angled"),
    **dict.fromkeys("‹›", "single angled"),
    **dict.fromkeys("「」", "corner"),
    **dict.fromkeys("『』", "double corner"),
}
_ALWAYS_OPENING = (*"„‟‚「『`", "``")
_ALWAYS_CLOSING = ("」", "』")
_UNDIRECTED = ('"', "＂", "'", "''")
_UNSPACED = "\u3000-\u30ff\u3400-\u9fff\uff00-\uffef"
# Between two letters, a single mark is an apostrophe.
_MARK = re.compile(
    rf"[{''.join(_FAMILIES)}](?<![^\W{_UNSPACED}]['‘’`](?=[^\W{_UNSPACED}]))(?:(?<=`)`|(?<=')')?"
)
# What follows an apostrophe that stands for the start of a word, as in '90s, 'tis and the Dutch 's.
_ELIDED = re.compile(r"(?i)\d\d(?!\d)|(?:tis|twas|till?|em|cause|bout|round|n|s|t)\b")
# As in teachers', Marx', goin' and o'.
_BEFORE_APOSTROPHE = ("s", "x", "z", "in", " n", " o", " po", " ol")
_ENDS_IN_MEASURE = re.compile(r"(?<!\d{3})[\d¼½¾]$")
_SENTENCE_BREAK = re.compile(r"\w{3}[.!?]\s+\w|[。！？]\w")
# Where lines are not wrapped, each long one is a paragraph.
_PARAGRAPH_BREAK = re.compile(r"\n(?:[^\S\n]*\n\s*|(?<=[^\n]{200}\n)\s*)")
# An author and a year, a page, or the number of a reference.
_CITED = r"[^()（）]{0,120}(?:\d[a-z]?|\d ?ff?\.|n\.\s?d\.)|(?i:ibid|ebd|idem)\.?|[A-Z][\w-]+(?: et al\.)?"
_CITATION = rf"(?:[(（](?:{_CITED})[)）]|\[\^?\d[^\[\]]{{0,20}}\])"
_CITATION_FOLLOWS = re.compile(rf"[.,]?\s*{_CITATION}")
_ENDS_LINE = re.compile(r"\.?\d{0,3}[^\S\n]*(?:\n|\Z)")

_INDENTED_LINE = re.compile(r"(?m)^[^\S\n]+\S")
_LINE = re.compile(rf"(?m)^(?!{QUOTE_INDENT})([^\S\n]*+)(.*\S)")
# A block is indented by at least so many columns against the body.
_LEAST_INDENT = 2
_ENDS_CITED = re.compile(rf"(?:{_CITATION}[.。]?|[^\W\d][.!?…]['\"’”]?[\d¹²³⁰⁴-⁹]{{1,3}})$")
# A colon, a comma that ends a paragraph, or a last sentence such as "Moor (2011, p. 4) explains why."
_LEADS_ON = re.compile(r"(?:[:：]\d{0,3}|[,，—](?=\s*\n\s*\n)|\(\d{4}[^()]{0,12}\)[^.]{0,60}\.)\s*\Z")
_ENDS_SENTENCE = re.compile(r"[.!?…。！？؟।]['\"’”»\]]*$")
_ITEM = re.compile(r"[-–*•●▪◦·]\s|\(?(?:\d{1,2}|[a-z])[.)]\s")
_CODE = re.compile(r"[_{}\\#]|\w[(\[][\w)]*[_.,)]\S|\s[-+*=!<>]?=\s|\"\"\"")
# A document with more such lines is a program.
_CODE_SHARE = 0.15
_FEWEST_CODE_LINES = 5
_SHORTEST_BLOCK = 60
_LONGEST_HEADING = 50
_WIDEST_WRAPPED = 130
_BLANK_LINE = re.compile(r"[^\S\n]*\n[^\S\n]*\n|\s*\Z")


class _Mark(NamedTuple):
    sign: str
    start: int
    # Whether it could be something else here, such as an apostrophe or the sign for inches.
    is_doubtful: bool = False
    # A quotation of several paragraphs opens each of them again. This is where the first one opened.
    first_start: int | None = None

    @property
    def end(self) -> int:
        return self.start + len(self.sign)

    @property
    def quotation_start(self) -> int:
        return self.start if self.first_start is None else self.first_start

    @property
    def is_single(self) -> bool:
        return _FAMILIES[self.sign] == "single"


class _TextLine(NamedTuple):
    start: int
    indent: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def quoted_spans(text: str) -> Iterator[Span]:
    """Find the quotations of a text. Their spans may overlap, and come in no order."""
    text = with_line_feeds(text)
    if ">" in text or QUOTE_INDENT in text:
        yield from (block.span() for block in _DECLARED_BLOCK.finditer(text))
    if _INDENTED_LINE.search(text):
        yield from _indented_blocks(text)
    for start, end in _between_marks(text):
        if end - start >= _SHORTEST_QUOTATION:
            yield start, end


def with_line_feeds(text: str) -> str:
    """Old Macs end a line with a carriage return alone."""
    return text if "\n" in text else text.replace("\r", "\n")


def _between_marks(text: str) -> Iterator[Span]:
    """Pair opening marks with closing ones. A mark that is never closed quotes nothing."""
    paragraph_starts = [0, *(gap.end() for gap in _PARAGRAPH_BREAK.finditer(text))]
    open_marks: dict[str, list[_Mark]] = {family: [] for family in _FAMILIES.values()}
    for match in _MARK.finditer(text):
        mark = _Mark(match[0], match.start())
        opening, closing = _readings(text, mark)
        waiting = open_marks[_FAMILIES[mark.sign]]
        last = waiting[-1] if waiting else None
        # Where the neighbours allow both readings, « is not closed by another «.
        if last and opening and last.sign == mark.sign and mark.sign not in _UNDIRECTED:
            closing = None
        if last and closing and _is_quotation(text, last, closing, paragraph_starts):
            yield last.quotation_start, closing.end
            # After the apostrophe of "the sailors' claim", the true close may still come.
            if not (closing.is_doubtful and closing.is_single):
                waiting.pop()
        elif last and opening and _opens_again(text, last, opening, paragraph_starts):
            waiting[-1] = opening._replace(first_start=last.quotation_start)
        elif opening:
            cannot_nest = mark.is_single or mark.sign in _UNDIRECTED
            # A second opening then shows that the first was never closed.
            if last and last.sign == mark.sign and cannot_nest and not opening.is_doubtful:
                waiting.pop()
            waiting.append(opening)
        elif last and closing and not closing.is_doubtful:
            waiting.pop()


def _readings(text: str, mark: _Mark) -> tuple[_Mark | None, _Mark | None]:
    """The mark as an opening and as a close, if it can be that. Languages use one sign in both ways."""
    if mark.sign in _ALWAYS_OPENING:
        return mark, None
    if mark.sign in _ALWAYS_CLOSING:
        return None, mark
    before = text[max(mark.start - 4, 0) : mark.start]
    after = text[mark.end : mark.end + 6]
    leads = not before[-1:].strip() or before[-1] in "([（—–:：/*_\"'“‘«„"
    trails = not after[:1].strip() or (after[0] in ".,;:!?)]）。，—*_\"'”’»" and not after.startswith(".."))
    ends_sentence = before.rstrip()[-1:] in tuple(".,!?…。，！？")
    if leads and not trails:
        is_apostrophe = mark.is_single and bool(_ELIDED.match(after))
        return mark._replace(is_doubtful=is_apostrophe), None
    if trails and not leads:
        is_apostrophe = mark.is_single and before.lower().endswith(_BEFORE_APOSTROPHE)
        return None, mark._replace(is_doubtful=is_apostrophe or bool(_ENDS_IN_MEASURE.search(before)))
    is_undirected = mark.sign in _UNDIRECTED
    opening = mark._replace(is_doubtful=is_undirected and leads and before.rstrip()[-1:] not in ("", ":"))
    closing = mark._replace(is_doubtful=is_undirected and not ends_sentence)
    return None if mark.sign in "”’" else opening, closing


def _is_quotation(text: str, opening: _Mark, closing: _Mark, paragraph_starts: list[int]) -> bool:
    """Whether these two marks belong together. The more they would set apart, the surer they must be."""
    length = closing.start - opening.start
    if length > _LONGEST_QUOTATION:
        return False
    is_cited = bool(_CITATION_FOLLOWS.match(text, closing.end))
    doubts = opening.is_doubtful + (closing.is_doubtful and not is_cited)
    first_paragraph = bisect.bisect(paragraph_starts, opening.start)
    has_one_paragraph = first_paragraph == bisect.bisect(paragraph_starts, closing.start)
    is_long = length > (_LONGEST_IN_SINGLE_MARKS if opening.is_single else _LONGEST_IN_PASSING)
    if doubts > 1 or (doubts and (is_long or not has_one_paragraph)):
        return False
    if doubts:
        return not _SENTENCE_BREAK.search(text, opening.end, closing.start)
    begins_apart = _is_introduced(text, opening)
    ends_apart = is_cited or bool(_ENDS_LINE.match(text, closing.end))
    if is_long:
        return ends_apart and (begins_apart or (is_cited and has_one_paragraph))
    return has_one_paragraph or begins_apart or ends_apart


def _is_introduced(text: str, opening: _Mark) -> bool:
    before = text[max(opening.start - 20, 0) : opening.start].rstrip(" \t\xa0\u2003\u3000")
    return not before or before[-1] in "\n:："


def _opens_again(text: str, earlier: _Mark, later: _Mark, paragraph_starts: list[int]) -> bool:
    next_paragraph = bisect.bisect(paragraph_starts, earlier.start)
    begins_next_paragraph = paragraph_starts[next_paragraph : next_paragraph + 1] == [later.start]
    is_alike = earlier.sign == later.sign and not (earlier.is_doubtful or later.is_doubtful)
    return begins_next_paragraph and is_alike and _is_introduced(text, earlier)


def _indented_blocks(text: str) -> list[Span]:
    """Lists, code and first lines are indented too, so a block must be prose that is led up to or cited."""
    lines = [_TextLine(line.start(2), len(line[1].expandtabs(4)), line[2]) for line in _LINE.finditer(text)]
    least = body_indent((line.indent, len(line.text)) for line in lines) + _LEAST_INDENT
    runs = [list(run) for _, run in itertools.groupby(lines, lambda line: line.indent >= least)]
    spans = []
    for before, block in itertools.pairwise(runs):
        quoted = _quoted_lines(text, before[-1], block) if block[0].indent >= least else []
        if quoted and _is_prose(quoted):
            spans.append((quoted[0].start, quoted[-1].end))
    return [] if spans and _is_program(lines) else spans


def _is_program(lines: list[_TextLine]) -> bool:
    code_lines = sum(bool(_CODE.search(line.text)) for line in lines)
    return code_lines > max(_CODE_SHARE * len(lines), _FEWEST_CODE_LINES)


def _quoted_lines(text: str, lead: _TextLine, block: list[_TextLine]) -> list[_TextLine]:
    """The lines of an indented block that are quoted. Its last may begin the next paragraph."""
    is_led_up_to = bool(_LEADS_ON.search(text, max(lead.end - 100, 0), block[0].start))
    cited = [count for count, line in enumerate(block, 1) if _ends_cited(text, line)]
    ended = [count for count, line in enumerate(block, 1) if _ends_sentence(line)]
    if is_led_up_to and cited:
        return block[: cited[-1]]
    if is_led_up_to and ended:
        quoted = block[: ended[-1]]
    elif cited and (_ends_sentence(lead) or len(lead.text) > _LONGEST_HEADING):
        quoted = block[: cited[-1]]
        # Or else these are ordinary paragraphs, each on one line that begins with a tab.
        if sum(len(line.text) for line in block[len(quoted) :]) > _WIDEST_WRAPPED:
            return []
    else:
        return []
    return quoted if _stands_apart(text, quoted[0], quoted[-1]) else []


def _ends_sentence(line: _TextLine) -> bool:
    return bool(_ENDS_SENTENCE.search(line.text[-5:]))


def _ends_cited(text: str, line: _TextLine) -> bool:
    """A citation may be wrapped, and so begin in the line before."""
    return bool(_ENDS_CITED.search(text, max(line.end - 130, 0), line.end))


def _stands_apart(text: str, first: _TextLine, last: _TextLine) -> bool:
    """A wrapped line that stands alone is the first line of a paragraph, or the second of a reference."""
    return first != last or len(first.text) > _WIDEST_WRAPPED or bool(_BLANK_LINE.match(text, last.end))


def _is_prose(lines: list[_TextLine]) -> bool:
    is_long_enough = sum(len(line.text) for line in lines) >= _SHORTEST_BLOCK
    return (
        is_long_enough
        and not _ITEM.match(lines[0].text)
        and not any(_CODE.search(line.text) for line in lines)
    )
