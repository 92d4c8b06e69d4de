"""Printed lines to paragraphs, joined again where a column, a page, a footnote or a figure broke them."""

import collections
import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opt_prep.corpus.extraction.kinds import LEAST_INDENT, PLAIN_INDENT
from opt_prep.corpus.extraction.pdf_lines import LEFTWARD, SAME_PLACE, Page, PrintedLine

# What stands around the text of a page: running heads, page numbers and line numbers.

_PAGE_NUMBER = re.compile(
    r"(?i)\W*((page|p\.|seite|página) ?)?(\d{1,4}|[ivx]{1,6})( ?(of|/|von|de) ?\d{1,4})?\W*"
)
# So many rows at the top and at the foot of a page may be running heads, if this share of pages has them.
_EDGE_ROWS, _REPEATED_SHARE = 3, 0.3
_LONGEST_HEAD = 200
# Numbers are those of lines when so many rise evenly beside lines of so many characters.
_FEWEST_NUMBERS, _PROSE_CHARACTERS = 4, 30


def without_running_heads(pages: list[Page]) -> list[Page]:
    """Drop page numbers, and lines at the edges that other pages repeat in the same place."""
    edges = [_edge_rows(page) for page in pages]
    seen: dict[str, list[float]] = collections.defaultdict(list)
    for top, foot in edges:
        for line in {line for row in top + foot for line in row}:
            seen[_pattern(line)].append(line.baseline)
    least = max(2, _REPEATED_SHARE * len(pages))

    def is_repeated(line: PrintedLine) -> bool:
        places = seen[_pattern(line)]
        return len(line.text) < _LONGEST_HEAD and sum(
            abs(place - line.baseline) < 2 * line.size for place in places
        ) >= min(least, 4)

    kept = []
    for page, sides in zip(pages, edges, strict=True):
        # A first page may have a notice below its number.
        dropped = {
            line for line in page if line.text.isdecimal() and is_repeated(line) and _is_alone(line, page)
        }
        for rows in sides:
            for depth, row in enumerate(rows):
                if not all(
                    is_repeated(line) or (not depth and _PAGE_NUMBER.fullmatch(line.text)) for line in row
                ):
                    break
                dropped.update(row)
        kept.append([line for line in page if line not in dropped])
    return kept


def _is_alone(line: PrintedLine, page: Page) -> bool:
    return not any(
        other is not line and abs(other.baseline - line.baseline) < line.size / 2 for other in page
    )


def _pattern(line: PrintedLine) -> str:
    return re.sub(r"\d+", "0", "".join(line.text.lower().split()))


def _edge_rows(page: Page) -> tuple[list[Page], list[Page]]:
    """The first rows from the top and from the foot, up to a gap that parts them from the body."""
    rows: list[Page] = []
    for line in sorted(page, key=lambda line: line.baseline):
        if rows and line.baseline - rows[-1][0].baseline < line.size / 2:
            rows[-1].append(line)
        else:
            rows.append([line])
    steps = [after[0].baseline - row[0].baseline for row, after in itertools.pairwise(rows)]
    # Where all lines stand far apart, that is no gap.
    least = 1.2 * statistics.median_low(steps) if len(steps) > 2 else 0
    return _before_gap(rows, least), _before_gap(rows[::-1], least)


def _before_gap(rows: list[Page], least: float) -> list[Page]:
    gaps = [
        abs(row[0].baseline - after[0].baseline) > max(1.5 * row[0].size, least)
        for row, after in itertools.pairwise(rows[: _EDGE_ROWS + 1])
    ]
    is_number = len(rows) > 1 and len(rows[0]) == 1 and bool(_PAGE_NUMBER.fullmatch(rows[0][0].text))
    return rows[: max((depth + 1 for depth, is_gap in enumerate(gaps) if is_gap), default=int(is_number))]


def without_line_numbers(page: Page) -> Page:
    """They rise in equal steps, outside the prose, whose sentences run on from line to line."""
    numbers = sorted(
        (line for line in page if line.text.isdecimal() and len(line.text) < 6),
        key=lambda line: line.baseline,
    )
    prose = [line for line in page if len(line.text) >= _PROSE_CHARACTERS]
    if len(numbers) < _FEWEST_NUMBERS or 2 * sum(line.text[-1] in ".?!" for line in prose) >= len(prose):
        return page
    left, right = (
        statistics.quantiles([line.left for line in prose * 2], n=10)[0],
        max(line.right for line in prose),
    )
    dropped: set[PrintedLine] = set()
    for own in (
        [each for each in numbers if each.right < left],
        [each for each in numbers if each.left > right],
    ):
        steps = [int(after.text) - int(line.text) for line, after in itertools.pairwise(own)]
        if len(own) >= _FEWEST_NUMBERS and statistics.median(steps) in (1, 2, 5, 10) and _runs_on(own, prose):
            dropped.update(own)
    return [line for line in page if line not in dropped]


def _runs_on(numbers: Page, prose: Page) -> bool:
    """A list of years or of questions begins each line with a capital."""
    beside = [
        line
        for line in prose
        if numbers[0].baseline - line.size < line.baseline < numbers[-1].baseline + line.size
    ]
    return 2 * sum(line.text[0].isupper() for line in beside) < len(beside)


_FINISHED = re.compile(r"[.!?:。！？][\"'’”)\]]*( ?\d{1,2})?$")
_ENDED, _RELATION = re.compile(r"[.!?]\W*\d{0,2}$"), re.compile("[=≈∝≤≥]")
_BROKEN_WORD = re.compile(r"(\w+)[-\xad]$")
_ITEM = re.compile(r"[•●▪◦]|\(?\d{1,2}[.)] [A-Z]")
_CITED = re.compile(r"[.!?][\"'’”]? \([^()]*\d[a-z]?\)\.?$")
_SENTENCE_END = re.compile(r"\w{3}[.!?][\"'’”)]*\d{0,2} (?=[^\Wa-z\d])|[。！？](?=.)")
_CAPTION = re.compile(r"(Fig\.|Figure|Table|Algorithm) \d+[:.] ")
_UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
# Against the usual distance of two lines, and against the size of the type.
_PARAGRAPH_GAP, _OTHER_SIZE = 1.35, 0.12
# How many paragraphs of notes, captions and tables may stand inside a sentence.
_MOST_BETWEEN = 60
_PDF_PARAGRAPHS_PROSE_CHARACTERS = 25


class PagePart(NamedTuple):
    page: int
    text: str


@dataclass
class _Paragraph:
    lines: list[PrintedLine]
    # Whether a page or a column begins with it, so that no gap before it was seen.
    starts_column: bool

    @property
    def size(self) -> float:
        return statistics.median(line.size for line in self.lines)


def text_parts(pages: list[Page]) -> list[PagePart]:
    """Together they are the text, with a blank line between paragraphs."""
    lines = [line for page in pages for line in page]
    steps = [after.baseline - line.baseline for page in pages for line, after in itertools.pairwise(page)]
    pitch = statistics.median([step for step in steps if step > 1] or [0])
    words = collections.Counter(
        word.lower() for line in lines for word in re.findall(r"\w+(?:-\w+)*", line.text)
    )
    pieces = [each for page in pages for each in _split_page(page, pitch)]
    parts: list[PagePart] = []
    for paragraph in _in_order_of_pages(_rejoined(pieces)):
        if parts:
            parts.append(PagePart(parts[-1].page, "\n\n"))
        if _is_block(paragraph.lines):
            parts.append(PagePart(paragraph.lines[0].page, PLAIN_INDENT))
        parts += map(PagePart, (line.page for line in paragraph.lines), _line_texts(paragraph.lines, words))
    return parts


def _in_order_of_pages(paragraphs: list[_Paragraph]) -> list[_Paragraph]:
    """A paragraph that runs onto the next page comes last on its own, so that its footnotes stay there."""
    first_pages = {paragraph.lines[0].page for paragraph in paragraphs}
    parts = [part for paragraph in paragraphs for part in _parted_on(first_pages, paragraph)]
    return sorted(parts, key=lambda part: (part.lines[0].page, part.lines[-1].page))


def _parted_on(pages: set[int], paragraph: _Paragraph) -> Iterator[_Paragraph]:
    """Where it runs through the whole of such a page, it ends after a sentence to let the notes in."""
    lines = paragraph.lines
    for page in sorted(pages.intersection(range(lines[0].page + 1, lines[-1].page))):
        ends = [
            (number, sentence.end())
            for number, line in enumerate(lines)
            if line.page == page
            for sentence in _SENTENCE_END.finditer(line.text)
        ]
        if ends:
            number, column = ends[-1]
            line = lines[number]
            yield _Paragraph([*lines[:number], line._replace(text=line.text[:column].rstrip())], False)
            lines = [line._replace(text=line.text[column:]), *lines[number + 1 :]]
    yield _Paragraph(lines, False)


def _is_block(lines: list[PrintedLine]) -> bool:
    """Whether they are indented alike. One line alone may be the first of an ordinary paragraph."""
    if len(lines) < 2 or lines[0].indent < LEAST_INDENT:
        return False
    return all(abs(line.indent - lines[0].indent) < SAME_PLACE for line in lines)


def _borders_block(before: list[PrintedLine], ahead: list[PrintedLine]) -> bool:
    """Whether a block quote begins or ends between these lines, with no gap to show it."""
    last = before[-1]
    if last.text.endswith(":") and ahead[0].indent >= last.indent + LEAST_INDENT:
        return _is_block(ahead)
    is_outdented = ahead[0].indent <= last.indent - LEAST_INDENT
    has_ended = _CITED.search(" ".join(line.text for line in before[-2:])) or (
        is_outdented and _FINISHED.search(last.text)
    )
    return bool(has_ended) and _is_block(before)


def _split_page(page: Page, pitch: float) -> Iterator[_Paragraph]:
    paragraph = None
    for number, line in enumerate(page):
        if paragraph and not (
            _begins_paragraph(paragraph.lines, line, pitch)
            or _borders_block(paragraph.lines, page[number : number + 2])
        ):
            paragraph.lines.append(line)
            continue
        if paragraph:
            yield paragraph
        paragraph = _Paragraph(
            [line], not paragraph or line.baseline < paragraph.lines[-1].baseline - 3 * pitch
        )
    if paragraph:
        yield paragraph


def _begins_paragraph(before: list[PrintedLine], line: PrintedLine, pitch: float) -> bool:
    last = before[-1]
    step = line.baseline - last.baseline
    if abs(step) < 0.7 * last.size:
        return False
    if step < -pitch or step > _PARAGRAPH_GAP * max(pitch, last.size):
        return True
    if line.text[0].islower():
        return False
    width = max(each.right for each in (*before[-3:], line)) - min(each.left for each in (*before[-3:], line))
    first_word = (line.right - line.left) * (len(line.text.split()[0]) + 1) / len(line.text)
    is_other_type = _differ(last.size, line.size) and bool(
        _FINISHED.search(last.text) or line.text[0].isdigit()
    )
    if LEFTWARD.search(last.text):
        length = max(each.right for each in before[-3:]) - last.left
    else:
        length = last.right - min(each.left for each in before[-3:])
    is_short = length + first_word < 0.85 * width
    return is_short or bool(_ITEM.match(line.text)) or is_other_type


def _differ(size: float, other: float) -> bool:
    return abs(size - other) > _OTHER_SIZE * max(size, other)


def _rejoined(pieces: list[_Paragraph]) -> list[_Paragraph]:
    """What stood inside a sentence becomes a paragraph of its own."""
    joined: list[_Paragraph] = []
    for piece in pieces:
        if (earlier := _continued_by(piece, joined[-_MOST_BETWEEN:])) is not None:
            earlier.lines += piece.lines
        else:
            joined.append(piece)
    return joined


def _continued_by(piece: _Paragraph, earlier: list[_Paragraph]) -> _Paragraph | None:
    first = piece.lines[0]
    is_lower = first.text[0].islower()
    if earlier and _is_formula(first.text) and not _ENDED.search(earlier[-1].lines[-1].text):
        return earlier[-1]
    if earlier and earlier[-1].lines[-1].text.endswith((":", ",")) and _is_block(piece.lines):
        return earlier[-1] if _is_block(earlier[-1].lines) else None
    if (
        _CAPTION.match(first.text)
        or not (is_lower or piece.starts_column)
        or (len(first.text) < _PDF_PARAGRAPHS_PROSE_CHARACTERS and not _FINISHED.search(first.text))
    ):
        return None
    prose = [
        each
        for each in reversed(earlier)
        if (_is_prose(each) or (each is earlier[-1] and is_lower))
        # A caption often lacks its full stop, and never runs on after a gap.
        and not (_CAPTION.match(each.lines[0].text) or _differ(each.size, piece.size))
    ]
    unfinished = [
        each for each in prose[: None if is_lower else 1] if not _FINISHED.search(each.lines[-1].text)
    ]
    if not is_lower:
        return next(filter(_is_full, unfinished), None)
    # A nearer one may be a table's last row, or a notice at the foot of the page.
    return next(itertools.chain((each for each in unfinished if _is_cut(each, first)), unfinished), None)


def _is_prose(paragraph: _Paragraph) -> bool:
    return len(paragraph.lines[-1].text) >= _PDF_PARAGRAPHS_PROSE_CHARACTERS and len(paragraph.lines) > 1


def _is_cut(paragraph: _Paragraph, line: PrintedLine) -> bool:
    """By the end of the column before the one of this line."""
    last = paragraph.lines[-1]
    is_before = line.page - last.page == 1 or (line.page == last.page and last.baseline > line.baseline)
    return (
        is_before
        and _is_prose(paragraph)
        and _is_full(paragraph)
        and not _differ(last.right - last.left, line.right - line.left)
    )


def _is_formula(text: str) -> bool:
    """One that is set on a line of its own is part of the sentence that leads up to it."""
    return bool(_RELATION.search(text)) and len(re.findall(r"[^\W\d]{4,}", text)) < 3


def _is_full(paragraph: _Paragraph) -> bool:
    before, last = paragraph.lines[-2:]
    return last.right - last.left > 0.85 * (before.right - before.left)


def _line_texts(lines: list[PrintedLine], words: collections.Counter[str]) -> list[str]:
    """A hyphen at a line's end stays if the document has that compound elsewhere, and not the plain word."""
    parts = [lines[0].text]
    for before, line in itertools.pairwise(lines):
        if (broken := _BROKEN_WORD.search(before.text)) and (rest := re.match(r"\w+", line.text)):
            compound, plain = (f"{broken[1]}{hyphen}{rest[0]}".lower() for hyphen in ("-", ""))
            if words[plain] + line.text[0].islower() > words[compound]:
                parts[-1] = parts[-1][:-1]
        elif not (_UNSPACED.match(before.text[-1]) and _UNSPACED.match(line.text)):
            parts[-1] += " "
        parts.append(line.text)
    return parts
