"""What stands around the text of a page: running heads, page numbers and line numbers."""

import collections
import itertools
import re
import statistics

from opt_prep.documents.extraction.pdf_layout import Page, PrintedLine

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
