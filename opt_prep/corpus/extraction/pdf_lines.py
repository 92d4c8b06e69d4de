"""One page's characters as runs of words, whichever way they are turned or written."""

import bisect
import collections
import ctypes
import itertools
import math
import re
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as raw

# Printed lines in the order in which a person reads them.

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


# PDFium puts one of these for a hyphen at a line's end, and leaves out the line break.
_WORD, _RESPELLED = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?"), str.maketrans("\x02\ufffe", "--")
# It also gives them, and codes that pass for white space, for a character that has no letter.
_MARKS = re.compile("[\x02\ufffe\x0b\x0c\x1c-\x1f]")
# TeX draws an accent apart from its letter.
_ACCENTS = dict(
    zip(
        "`´ˆ˜¯˘˙¨˚˝ˇ¸˛",
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)
_ACCENT, _ACCENT_REACH = re.compile(f"[{''.join(_ACCENTS)}]"), 120
_RIGHTWARD_RUN = re.compile(r"[A-Za-z\d](?:[A-Za-z\d.,:/-]*[A-Za-z\d])?")
# A gap of so many heights of the type parts two columns, or a line from its number.
_GUTTER, _NUMBER_GAP = 1.2, 0.7
_ANSWER_SIZE, _COMPARED = 10.0, 100


def lines_of(page: Any) -> Page:
    """In the order in which they are drawn. Text at another angle than most of it comes last."""
    lines, waiting, tried = list[PrintedLine](), [0], {0}
    for turns in waiting:
        # PDFium puts the characters in order for the page as it is turned.
        page.set_rotation(90 * turns)
        characters = _TextPage(page.get_textpage(), turns)
        own = list(_each_once(_runs(list(characters.words()))))
        characters.close()
        is_main = sum(len(line.text) for line in own) > sum(len(line.text) for line in lines)
        lines = [*own, *_below(lines, own)] if is_main else [*lines, *_below(own, lines)]
        waiting += sorted(characters.other_turns - tried)
        tried |= characters.other_turns
    return lines


def typed_answers(page: Any) -> tuple[Page, bool]:
    """The text of the fields and typed notes that have no drawing of their own, and whether others have."""
    found, are_drawn, box = [], False, raw.FS_RECTF()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, number)
        kind, is_hidden = (
            raw.FPDFAnnot_GetSubtype(note),
            raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN,
        )
        if kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP) and not is_hidden:
            if raw.FPDFAnnot_HasKey(note, b"AP"):
                are_drawn = True
            elif text := _string_of(note, b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents"):
                raw.FPDFAnnot_GetRect(note, box)
                found.append(PrintedLine(text, box.left, box.right, _ANSWER_SIZE - box.top, _ANSWER_SIZE))
        raw.FPDFPage_CloseAnnot(note)
    return found, are_drawn


def _string_of(note: Any, key: bytes) -> str:
    size = raw.FPDFAnnot_GetStringValue(note, key, None, 0)
    buffer = ctypes.create_string_buffer(size)
    raw.FPDFAnnot_GetStringValue(note, key, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


class _TextPage:
    """Those of a page that is turned by so many right angles."""

    def __init__(self, characters: Any, turns: int) -> None:
        self._raw, self.close, self._turns = characters.raw, characters.close, turns
        count, self._text = characters.count_chars(), characters.get_text_range(errors="surrogatepass")
        if len(self._text) != count:
            # Places go by PDFium's own numbers of the characters.
            self._text = "".join(
                chr(min(raw.FPDFText_GetUnicode(self._raw, at), 0x10FFFF)) for at in range(count)
            )
        self._text = _MARKS.sub(
            lambda at: at[0] if raw.FPDFText_IsHyphen(self._raw, at.start()) else "\ufffd", self._text
        )
        self._box, self._x, self._y = raw.FS_RECTF(), ctypes.c_double(), ctypes.c_double()
        self.other_turns: set[int] = set()

    def words(self) -> Iterator[PrintedLine]:
        """The upright ones."""
        letters, before = self._with_accents(), (math.inf, math.inf)
        for found in _WORD.finditer(self._text):
            text, (start, end) = found[0], found.span()
            (left, right, size), baseline = self._place(start), self._baseline(start)
            # A word that goes on from the last one is upright too.
            if baseline != before[0] or left < before[1]:
                turns = round(-raw.FPDFText_GetCharAngle(self._raw, start) / (math.pi / 2)) % 4
                if turns != self._turns:
                    self.other_turns.add(turns)
                    continue
            if letters and not letters.keys().isdisjoint(range(start, end)):
                text = unicodedata.normalize(
                    "NFC", "".join(letters.get(at, self._text[at]) for at in range(start, end))
                )
            if not (text.isascii() and text.isprintable()):
                text = text.translate(_RESPELLED)
            if not text.isascii() and LEFTWARD.search(text):
                text, left, right, size = self._leftward(start, end)
            elif end - start > 1:
                last_left, last_right, _ = self._place(end - 1)
                left, right = min(left, last_left), max(right, last_right)
            before = baseline, left
            if text:
                yield PrintedLine(text, left, right, baseline, size)

    def _place(self, at: int) -> tuple[float, float, float]:
        """A character's left, right and height."""
        box = self._box
        raw.FPDFText_GetLooseCharBox(self._raw, at, box)
        if self._turns % 2:
            left, right, size = box.bottom, box.top, box.right - box.left
        else:
            left, right, size = box.left, box.right, box.top - box.bottom
        return (-right, -left, abs(size)) if self._turns > 1 else (left, right, abs(size))

    def _baseline(self, at: int) -> float:
        raw.FPDFText_GetCharOrigin(self._raw, at, self._x, self._y)
        return (-self._y.value, self._x.value, self._y.value, -self._x.value)[self._turns]

    def _with_accents(self) -> dict[int, str]:
        """By place: nothing for an accent that stands over or under a letter, and that letter with it."""
        letters: dict[int, str] = {}
        for found in _ACCENT.finditer(self._text):
            left, right, size = self._place(place := found.start())
            baseline, reach = self._baseline(place), 2 if found[0] == "`" else _ACCENT_REACH
            for at in (place + way * step for step in range(1, reach) for way in (1, -1)):
                if 0 <= at < len(self._text) and self._text[at].isalpha() and self._text[at] not in _ACCENTS:
                    own = self._place(at)
                    if own[0] < (left + right) / 2 < own[1] and abs(self._baseline(at) - baseline) < size / 2:
                        letters |= {place: "", at: self._text[at].replace("ı", "i") + _ACCENTS[found[0]]}
                        break
        return letters

    def _leftward(self, start: int, end: int) -> tuple[str, float, float, float]:
        """Versions of PDFium differ in which words they turn round, so only the places are trusted."""
        lefts, rights, sizes = zip(*map(self._place, range(start, end)), strict=True)
        # The two letters of a ligature may share a place. Lam comes first in those of Arabic.
        placed = sorted(
            zip(rights, self._text[start:end], strict=True), key=lambda at: (-round(at[0], 1), at[1] != "ل")
        )
        text = _RIGHTWARD_RUN.sub(lambda run: run[0][::-1], "".join(letter for _, letter in placed))
        return unicodedata.normalize("NFKC", text), min(lefts), max(rights), max(sizes)


def _each_once(lines: Page) -> Iterator[PrintedLine]:
    """Bold or shadowed type may be the same line again, a hair's breadth away."""
    drawn: dict[str, Page] = collections.defaultdict(list)
    for line in lines:
        shifts = (
            max(abs(line.left - each.left), abs(line.baseline - each.baseline))
            for each in drawn[line.text][-_COMPARED:]
        )
        if min(shifts, default=math.inf) >= 0.2 * line.size:
            drawn[line.text].append(line)
            yield line


def _below(lines: Page, others: Page) -> Page:
    if not (lines and others):
        return lines
    shift = max(line.baseline + 4 * line.size for line in others) - min(line.baseline for line in lines)
    return [line._replace(baseline=line.baseline + shift) for line in lines]


def _runs(words: Page) -> Page:
    if has_leftward := bool(LEFTWARD.search("".join([word.text for word in words]))):
        rows = itertools.groupby(words, lambda word: round(word.baseline / 3))
        words = [word for _, row in rows for word in sorted(row, key=lambda word: -word.left)]
    runs: list[Page] = []
    for word in words:
        if runs and _continues(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    return [line for line in map(_joined, map(_as_read, runs) if has_leftward else runs) if line.text.strip()]


def _as_read(row: Page) -> Page:
    """From the side at which most of it begins, and each stretch in another script from its own."""
    leftward, rightward = (
        sum(bool(re.search(each, word.text)) for word in row) for each in (LEFTWARD, "[A-Za-z]")
    )
    is_leftward, ordered = leftward >= max(rightward, 1), list[PrintedLine]()
    row.sort(key=lambda word: word.left, reverse=is_leftward)
    other = re.compile("^[^\u0590-\u08ff]*[A-Za-z][^\u0590-\u08ff]*$") if is_leftward else LEFTWARD
    for is_other, stretch in itertools.groupby(row, lambda word: bool(other.search(word.text))):
        ordered += list(stretch)[:: -1 if is_other else 1]
    return ordered


def _continues(run: Page, word: PrintedLine) -> bool:
    before = run[-1]
    size, gap = max(before.size, word.size), max(word.left - before.right, before.left - word.right)
    fits = gap < (_NUMBER_GAP if len(run) == 1 and before.text.isdecimal() else _GUTTER) * size
    return fits and abs(word.baseline - before.baseline) < 0.6 * size


def _joined(words: Page) -> PrintedLine:
    text = " ".join(word.text for word in words).encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return PrintedLine(
        text,
        min(word.left for word in words),
        max(word.right for word in words),
        sorted([word.baseline for word in words])[len(words) // 2],
        sorted([word.size for word in words])[(len(words) - 1) // 2],
    )
