"""From the printed lines of a PDF to its paragraphs.

First, running heads, page numbers and line numbers are dropped. Then each page is split into paragraphs, and
these are joined again where a column, a page, a footnote or a figure broke them.
"""

import collections
import itertools
import re
import statistics
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from opt_prep.corpus.extraction.kinds import LEAST_INDENT, PLAIN_INDENT
from opt_prep.corpus.extraction.pdf_lines import RIGHT_TO_LEFT, SAME_PLACE, Page, PrintedLine

_PAGE_NUMBER = re.compile(
    r"(?i)\W*((page|p\.|seite|página) ?)?(\d{1,4}|[ivx]{1,6})( ?(of|/|von|de) ?\d{1,4})?\W*"
)
# So many rows at the top and at the foot of a page may be running heads.
_EDGE_ROWS = 3
# A line is one if this share of the pages has it, or at least so many pages.
_REPEATED_SHARE = 0.3
_ENOUGH_REPEATS = 4
_LONGEST_HEAD = 200
# Numbers are those of lines when so many rise evenly beside lines of so many characters.
_FEWEST_NUMBERS = 4
_NUMBERED_CHARACTERS = 30
_LINE_NUMBER_STEPS = (1, 2, 5, 10)

# The end of a sentence or a clause, with any closing marks and the number of a footnote.
_FINISHED = re.compile(r"[.!?:。！？][\"'’”)\]]*( ?\d{1,2})?$")
_ENDED = re.compile(r"[.!?]\W*\d{0,2}$")
_RELATION = re.compile("[=≈∝≤≥]")
_BROKEN_WORD = re.compile(r"(\w+)[-\xad]$")
_ITEM = re.compile(r"[•●▪◦]|\(?\d{1,2}[.)] [A-Z]")
_CITED = re.compile(r"[.!?][\"'’”]? \([^()]*\d[a-z]?\)\.?$")
_SENTENCE_END = re.compile(r"\w{3}[.!?][\"'’”)]*\d{0,2} (?=[^\Wa-z\d])|[。！？](?=.)")
_CAPTION = re.compile(r"(Fig\.|Figure|Table|Algorithm) \d+[:.] ")
# The scripts that have no spaces between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]")
# A line that is this many times further down than usual begins a paragraph.
_PARAGRAPH_GAP = 1.35
# Two sizes differ if they are further apart than this share of the larger.
_OTHER_SIZE = 0.12
# A line that takes this share of its column's width is full.
_FULL_SHARE = 0.85
# How many paragraphs of notes, captions and tables may stand inside a sentence.
_MOST_BETWEEN = 60
# A shorter line may be a heading or a table's cell.
_PROSE_CHARACTERS = 25


class PagePart(NamedTuple):
    """A piece of the extracted text, and the index of the page that it is on."""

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


def without_running_heads(pages: list[Page]) -> list[Page]:
    """Drop page numbers, and lines at the edges that other pages repeat in the same place."""
    edges = [_edge_rows(page) for page in pages]
    baselines: dict[str, list[float]] = collections.defaultdict(list)
    for top, foot in edges:
        for line in set(itertools.chain(*top, *foot)):
            baselines[_pattern(line)].append(line.baseline)
    least_repeats = min(max(2, _REPEATED_SHARE * len(pages)), _ENOUGH_REPEATS)

    def is_repeated(line: PrintedLine) -> bool:
        repeats = sum(abs(place - line.baseline) < 2 * line.size for place in baselines[_pattern(line)])
        return len(line.text) < _LONGEST_HEAD and repeats >= least_repeats

    def is_head(row: Page, is_outermost: bool) -> bool:
        return all(is_repeated(line) or (is_outermost and _PAGE_NUMBER.fullmatch(line.text)) for line in row)

    kept = []
    for page, sides in zip(pages, edges, strict=True):
        # A first page may have a notice below its number.
        dropped = {
            line for line in page if line.text.isdecimal() and is_repeated(line) and _is_alone(line, page)
        }
        for rows in sides:
            for depth, row in enumerate(rows):
                if not is_head(row, is_outermost=depth == 0):
                    break
                dropped.update(row)
        kept.append([line for line in page if line not in dropped])
    return kept


def without_line_numbers(page: Page) -> Page:
    """Drop numbers that rise in equal steps beside prose whose sentences run on from line to line."""
    numbers = [line for line in page if line.text.isdecimal() and len(line.text) < 6]
    numbers.sort(key=lambda line: line.baseline)
    prose = [line for line in page if len(line.text) >= _NUMBERED_CHARACTERS]
    if len(numbers) < _FEWEST_NUMBERS or 2 * sum(line.text[-1] in ".?!" for line in prose) >= len(prose):
        return page
    # The lines are doubled, since `quantiles` needs two.
    left_margin = statistics.quantiles([line.left for line in prose * 2], n=10)[0]
    right_margin = max(line.right for line in prose)
    on_left = [number for number in numbers if number.right < left_margin]
    on_right = [number for number in numbers if number.left > right_margin]
    dropped: set[PrintedLine] = set()
    for column in (on_left, on_right):
        if len(column) < _FEWEST_NUMBERS:
            continue
        steps = [int(after.text) - int(number.text) for number, after in itertools.pairwise(column)]
        if statistics.median(steps) in _LINE_NUMBER_STEPS and _runs_on(column, prose):
            dropped.update(column)
    return [line for line in page if line not in dropped]


def text_parts(pages: list[Page]) -> list[PagePart]:
    """Turn pages of lines in reading order into pieces of text, with a blank line between paragraphs."""
    lines = [line for page in pages for line in page]
    steps = [after.baseline - line.baseline for page in pages for line, after in itertools.pairwise(page)]
    # The usual distance between two lines.
    spacing = statistics.median([step for step in steps if step > 1] or [0])
    words = collections.Counter(
        word.lower() for line in lines for word in re.findall(r"\w+(?:-\w+)*", line.text)
    )
    pieces = [piece for page in pages for piece in _split_page(page, spacing)]
    parts: list[PagePart] = []
    for paragraph in _in_order_of_pages(_rejoined(pieces)):
        if parts:
            parts.append(PagePart(parts[-1].page, "\n\n"))
        if _is_block(paragraph.lines):
            parts.append(PagePart(paragraph.lines[0].page, PLAIN_INDENT))
        for line, text in zip(paragraph.lines, _line_texts(paragraph.lines, words), strict=True):
            parts.append(PagePart(line.page, text))
    return parts


def _is_alone(line: PrintedLine, page: Page) -> bool:
    return not any(
        other is not line and abs(other.baseline - line.baseline) < line.size / 2 for other in page
    )


def _pattern(line: PrintedLine) -> str:
    """Reduce a line to what a running head keeps from page to page."""
    return re.sub(r"\d+", "0", "".join(line.text.lower().split()))


def _edge_rows(page: Page) -> tuple[list[Page], list[Page]]:
    """Return the first rows from the top and from the foot, up to a gap that parts them from the body."""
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
    """Return the rows before the last gap near the edge, or else only a page number."""
    is_number = len(rows) > 1 and len(rows[0]) == 1 and _PAGE_NUMBER.fullmatch(rows[0][0].text)
    count = 1 if is_number else 0
    for depth, (row, after) in enumerate(itertools.pairwise(rows[: _EDGE_ROWS + 1]), 1):
        if abs(row[0].baseline - after[0].baseline) > max(1.5 * row[0].size, least):
            count = depth
    return rows[:count]


def _runs_on(numbers: Page, prose: Page) -> bool:
    """Tell whether the prose beside numbers runs on. A list of years or questions has capitals instead."""
    beside = [
        line
        for line in prose
        if numbers[0].baseline - line.size < line.baseline < numbers[-1].baseline + line.size
    ]
    return 2 * sum(line.text[0].isupper() for line in beside) < len(beside)


def _in_order_of_pages(paragraphs: list[_Paragraph]) -> list[_Paragraph]:
    """A paragraph that runs onto the next page comes last on its own, so that its footnotes stay there."""
    first_pages = {paragraph.lines[0].page for paragraph in paragraphs}
    parts = [part for paragraph in paragraphs for part in _parted_on(first_pages, paragraph)]
    return sorted(parts, key=lambda part: (part.lines[0].page, part.lines[-1].page))


def _parted_on(pages: set[int], paragraph: _Paragraph) -> Iterator[_Paragraph]:
    """Cut a paragraph after its last sentence on each of these pages that it runs right through.

    That lets in the paragraphs that begin on such a page, such as its footnotes.
    """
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
    """Tell whether lines are indented alike. One line alone may be the first of an ordinary paragraph."""
    if len(lines) < 2 or lines[0].indent < LEAST_INDENT:
        return False
    return all(abs(line.indent - lines[0].indent) < SAME_PLACE for line in lines)


def _borders_block(before: list[PrintedLine], ahead: list[PrintedLine]) -> bool:
    """Tell whether a block quote begins or ends between these lines, with no gap to show it."""
    last = before[-1]
    if last.text.endswith(":") and ahead[0].indent >= last.indent + LEAST_INDENT:
        return _is_block(ahead)
    is_cited = _CITED.search(" ".join(line.text for line in before[-2:]))
    is_outdented = ahead[0].indent <= last.indent - LEAST_INDENT
    has_ended = is_cited or (is_outdented and _FINISHED.search(last.text))
    return bool(has_ended) and _is_block(before)


def _split_page(page: Page, spacing: float) -> list[_Paragraph]:
    paragraphs: list[_Paragraph] = []
    for number, line in enumerate(page):
        if not paragraphs:
            paragraphs.append(_Paragraph([line], starts_column=True))
            continue
        before = paragraphs[-1].lines
        if _begins_paragraph(before, line, spacing) or _borders_block(before, page[number : number + 2]):
            is_higher_up = line.baseline < before[-1].baseline - 3 * spacing
            paragraphs.append(_Paragraph([line], starts_column=is_higher_up))
        else:
            before.append(line)
    return paragraphs


def _begins_paragraph(before: list[PrintedLine], line: PrintedLine, spacing: float) -> bool:
    last = before[-1]
    step = line.baseline - last.baseline
    is_same_row = abs(step) < 0.7 * last.size
    if is_same_row:
        return False
    if step < -spacing or step > _PARAGRAPH_GAP * max(spacing, last.size):
        return True
    if line.text[0].islower():
        return False
    if _ends_short(before[-3:], line) or _ITEM.match(line.text):
        return True
    return _differ(last.size, line.size) and bool(_FINISHED.search(last.text) or line.text[0].isdigit())


def _ends_short(before: list[PrintedLine], line: PrintedLine) -> bool:
    """Tell whether the last of the lines before had ample room for the first word of this one."""
    last = before[-1]
    left = min(other.left for other in before)
    right = max(other.right for other in before)
    width = max(right, line.right) - min(left, line.left)
    length = right - last.left if RIGHT_TO_LEFT.search(last.text) else last.right - left
    first_word = (line.right - line.left) * (len(line.text.split()[0]) + 1) / len(line.text)
    return length + first_word < _FULL_SHARE * width


def _differ(size: float, other: float) -> bool:
    return abs(size - other) > _OTHER_SIZE * max(size, other)


def _rejoined(pieces: list[_Paragraph]) -> list[_Paragraph]:
    """Join the pieces of each broken paragraph. What stood between them becomes a paragraph after it."""
    joined: list[_Paragraph] = []
    for piece in pieces:
        earlier = _continued_by(piece, joined[-_MOST_BETWEEN:])
        if earlier is not None:
            earlier.lines += piece.lines
        else:
            joined.append(piece)
    return joined


def _continued_by(piece: _Paragraph, earlier: list[_Paragraph]) -> _Paragraph | None:
    """Find the earlier paragraph that this piece continues, if any."""
    if not earlier:
        return None
    first = piece.lines[0]
    previous = earlier[-1]
    if _is_formula(first.text) and not _ENDED.search(previous.lines[-1].text):
        return previous
    if previous.lines[-1].text.endswith((":", ",")) and _is_block(piece.lines):
        return previous if _is_block(previous.lines) else None

    is_lower = first.text[0].islower()
    is_fragment = len(first.text) < _PROSE_CHARACTERS and not _FINISHED.search(first.text)
    if _CAPTION.match(first.text) or is_fragment or not (is_lower or piece.starts_column):
        return None
    candidates = []
    for paragraph in reversed(earlier):
        if not (_is_prose(paragraph) or (paragraph is previous and is_lower)):
            continue
        # A caption often lacks its full stop, and never runs on after a gap.
        if not _CAPTION.match(paragraph.lines[0].text) and not _differ(paragraph.size, piece.size):
            candidates.append(paragraph)
    if not is_lower:
        # A capital may begin a new sentence, so it can only continue the nearest prose.
        candidates = candidates[:1]
    unfinished = [paragraph for paragraph in candidates if not _FINISHED.search(paragraph.lines[-1].text)]
    if not unfinished:
        return None
    nearest = unfinished[0]
    if not is_lower:
        return nearest if _is_full(nearest) else None
    # The nearest one may be a table's last row, or a notice at the foot of the page.
    return next((paragraph for paragraph in unfinished if _is_cut(paragraph, first)), nearest)


def _is_prose(paragraph: _Paragraph) -> bool:
    return len(paragraph.lines[-1].text) >= _PROSE_CHARACTERS and len(paragraph.lines) > 1


def _is_cut(paragraph: _Paragraph, line: PrintedLine) -> bool:
    """Tell whether a paragraph was cut off by the end of the column before this line's."""
    last = paragraph.lines[-1]
    is_before = line.page - last.page == 1 or (line.page == last.page and last.baseline > line.baseline)
    return (
        is_before
        and _is_prose(paragraph)
        and _is_full(paragraph)
        and not _differ(last.right - last.left, line.right - line.left)
    )


def _is_formula(text: str) -> bool:
    """A formula that is set on a line of its own is part of the sentence that leads up to it."""
    return bool(_RELATION.search(text)) and len(re.findall(r"[^\W\d]{4,}", text)) < 3


def _is_full(paragraph: _Paragraph) -> bool:
    """Tell whether a paragraph's last line is about as long as the one before it."""
    before, last = paragraph.lines[-2:]
    return last.right - last.left > _FULL_SHARE * (before.right - before.left)


def _line_texts(lines: list[PrintedLine], words: collections.Counter[str]) -> list[str]:
    """Return the text of each line, so that together they are the paragraph.

    A hyphen at a line's end stays if the document has that compound more often than the plain word. `words`
    counts the words of the document.
    """
    parts = [lines[0].text]
    for before, line in itertools.pairwise(lines):
        broken = _BROKEN_WORD.search(before.text)
        rest = re.match(r"\w+", line.text)
        if broken and rest:
            plain_count = words[f"{broken[1]}{rest[0]}".lower()]
            compound_count = words[f"{broken[1]}-{rest[0]}".lower()]
            # Where both are as common, a small letter after the break speaks for the plain word.
            if plain_count + line.text[0].islower() > compound_count:
                parts[-1] = parts[-1][:-1]
        elif not (_UNSPACED.match(before.text[-1]) and _UNSPACED.match(line.text)):
            parts[-1] += " "
        parts.append(line.text)
    return parts
