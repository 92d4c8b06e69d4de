"""Printed lines in the order in which a person reads them."""

import bisect
import itertools
import math
import re
from typing import NamedTuple

LEFTWARD = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
# A page with more is a map or a plot, which has no order.
_MOST_LINES = 1000
# Columns have at least so many lines of so many characters. Table cells have fewer.
_COLUMN_LINES, _COLUMN_CHARACTERS = 3, 20
# In points. A margin that is further away is that of another column.
_WIDEST_INDENT = 115
SAME_PLACE = 2


class PrintedLine(NamedTuple):
    """Places are in points, and the baseline grows down the page. `size` is the height of the type."""

    text: str
    left: float
    right: float
    baseline: float
    size: float
    page: int = 0
    # How far it begins to the right of its column's margin.
    indent: float = 0


Page = list[PrintedLine]


def in_reading_order(page: Page) -> Page:
    """Most programs draw a page in reading order. Where one goes across the columns, they are parted."""
    gutter = _find_gutter(page)
    if gutter is None:
        return _downwards(page) if len(page) <= _MOST_LINES else page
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


def with_indents(page: Page) -> Page:
    """A margin is a place at which two lines of prose begin."""
    lefts = sorted(line.left for line in page if len(line.text) >= _COLUMN_CHARACTERS)
    margins = [left for left, after in itertools.pairwise(lefts) if after - left < SAME_PLACE]
    indented = []
    for line in page:
        nearest = bisect.bisect_left(margins, line.left - _WIDEST_INDENT)
        margin = margins[nearest] if nearest < len(margins) else line.left
        indented.append(line._replace(indent=max(line.left - margin, 0)))
    return indented


def _downwards(lines: Page) -> Page:
    """Each line comes before those that stand under it. Lines side by side stay in the order of drawing."""
    ordered, lowest = list[PrintedLine](), -math.inf
    for line in lines:
        under = (place for place, each in enumerate(ordered) if _stands_over(line, each))
        ordered.insert(
            next(under, len(ordered)) if line.baseline < lowest - line.size else len(ordered), line
        )
        lowest = max(lowest, line.baseline)
    return ordered


def _stands_over(line: PrintedLine, other: PrintedLine) -> bool:
    shared = min(line.right, other.right) - max(line.left, other.left)
    is_above = line.baseline < other.baseline - line.size
    return is_above and 2 * shared > min(line.right - line.left, other.right - other.left)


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
    return 2 * len(LEFTWARD.findall(text)) > len(text)
