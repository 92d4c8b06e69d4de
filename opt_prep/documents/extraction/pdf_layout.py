"""Printed lines in the order in which a person reads them."""

import bisect
import collections
import itertools
import re
from typing import NamedTuple

_PAGE_NUMBER = re.compile(
    r"(?i)\W*((page|p\.|seite|página) ?)?(\d{1,4}|[ivx]{1,6})( ?(of|/|von|de) ?\d{1,4})?\W*"
)
# So many rows at the top and at the foot of a page may be running heads, if this share of pages has them.
_EDGE_ROWS, _REPEATED_SHARE = 3, 0.3
_LONGEST_HEAD = 200
# Columns have at least so many lines of so many characters. Table cells have fewer.
_COLUMN_LINES, _COLUMN_CHARACTERS = 3, 20


class PrintedLine(NamedTuple):
    """Places are in points, and the baseline grows down the page. `size` is the height of the type."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    page: int = 0


Page = list[PrintedLine]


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
    return _before_gap(rows), _before_gap(rows[::-1])


def _before_gap(rows: list[Page]) -> list[Page]:
    gaps = [
        abs(row[0].baseline - after[0].baseline) > 1.5 * row[0].size
        for row, after in itertools.pairwise(rows[: _EDGE_ROWS + 1])
    ]
    is_number = len(rows) > 1 and len(rows[0]) == 1 and rows[0][0].text.isdecimal()
    return rows[: max((depth + 1 for depth, is_gap in enumerate(gaps) if is_gap), default=int(is_number))]


def in_reading_order(page: Page) -> Page:
    """Most programs draw a page in reading order. Where one goes across the columns, they are parted."""
    gutter = _find_gutter(page)
    if gutter is None:
        return page
    spanning = sorted(
        (line for line in page if line.left < gutter < line.right), key=lambda line: line.baseline
    )
    dividers = [line.baseline for line in spanning]
    bands: list[tuple[Page, Page]] = [([], []) for _ in range(len(spanning) + 1)]
    for line in page:
        if not line.left < gutter < line.right:
            bands[bisect.bisect_left(dividers, line.baseline)][line.left >= gutter].append(line)
    ordered = []
    for number, columns in enumerate(bands):
        for column in reversed(columns) if _runs_leftwards(page) else columns:
            ordered += in_reading_order(column)
        ordered += spanning[number : number + 1]
    return ordered


def _find_gutter(page: Page) -> float | None:
    """The place that the fewest lines cross, if columns of prose stand side by side there."""
    prose = [line for line in page if len(line.text) >= _COLUMN_CHARACTERS]
    lefts, rights = sorted(line.left for line in prose), sorted(line.right for line in prose)
    best, fewest = None, len(prose)
    for place in dict.fromkeys(round(left) - 1 for left in lefts):
        before, after = bisect.bisect_right(rights, place), len(prose) - bisect.bisect_left(lefts, place)
        crossing = len(prose) - before - after
        if min(before, after) >= max(_COLUMN_LINES, crossing / 2) and crossing < fewest:
            best, fewest = place, crossing
    return best


def _runs_leftwards(page: Page) -> bool:
    text = "".join(line.text[:20] for line in page[:20])
    return 2 * len(re.findall("[\u0590-\u08ff]", text)) > len(text)
