"""The printed lines of one PDF page, and the order in which a person reads them.

`lines_of` groups PDFium's characters into words and lines, whichever way they are turned or written.
`in_reading_order` then parts the columns.
"""

import bisect
import collections
import ctypes
import itertools
import math
import re
import statistics
import sys
import unicodedata
from collections.abc import Iterator
from typing import Any, NamedTuple

import pypdfium2.raw as raw

# The letters of Hebrew, Arabic and the other scripts that are written from right to left.
RIGHT_TO_LEFT = re.compile("[\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc]")
_LATIN = re.compile("[A-Za-z]")
_LATIN_WORD = re.compile("^[^\u0590-\u08ff]*[A-Za-z][^\u0590-\u08ff]*$")
# A page with more lines is a map or a plot, which has no order.
_MOST_LINES = 1000
# Columns have at least so many lines of so many characters. Table cells have fewer.
_COLUMN_LINES = 3
_COLUMN_CHARACTERS = 20
# In points. A margin that is further away is that of another column.
_WIDEST_INDENT = 115
# In points. Lines that begin closer together than this are aligned.
SAME_PLACE = 2

# PDFium gives \x02 or \ufffe for a hyphen at a line's end, and leaves out the line break.
_WORD = re.compile(r"[^\s\x02\ufffe]+[\x02\ufffe]?")
_AS_HYPHENS = str.maketrans("\x02\ufffe", "--")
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
_ACCENT = re.compile(f"[{''.join(_ACCENTS)}]")
# How many characters away from an accent its letter may be drawn.
_ACCENT_REACH = 120
_LEFT_TO_RIGHT_RUN = re.compile(r"[A-Za-z\d](?:[A-Za-z\d.,:/-]*[A-Za-z\d])?")
# These are in heights of the type. Such a gap parts two columns, or a line from its number.
_GUTTER = 1.2
_NUMBER_GAP = 0.7
# The words of one line differ by less in their baselines.
_BASELINE_SHIFT = 0.6
# A line that is drawn again less far away is only bold or shadowed.
_OVERPRINT_SHIFT = 0.2

# With how many earlier lines of the same text a line is compared.
_COMPARED_LINES = 100
# In points. The type size that is assumed for what was typed into a form.
_ANSWER_SIZE = 10.0


class PrintedLine(NamedTuple):
    """A line or a word on a page.

    Places are in points, and the baseline grows down the page. `size` is the height of the type.
    """

    text: str
    left: float
    right: float
    baseline: float
    size: float
    page: int = 0
    # How far it begins to the right of its column's margin.
    indent: float = 0


Page = list[PrintedLine]


def lines_of(page: Any) -> Page:
    """Return a page's lines in the order of drawing. Text at another angle than most of it comes last."""
    lines: Page = []
    # The angles at which text has been seen, in quarter turns. The list grows during the loop.
    angles = [0]
    for turns in angles:
        # PDFium puts the characters in order for the page as it is turned.
        page.set_rotation(90 * turns)
        characters = _TextPage(page.get_textpage(), turns)
        upright = list(_without_overprints(_grouped_into_lines(list(characters.words()))))
        characters.close()
        if sum(len(line.text) for line in upright) > sum(len(line.text) for line in lines):
            lines = [*upright, *_below(lines, upright)]
        else:
            lines = [*lines, *_below(upright, lines)]
        angles += sorted(characters.other_turns.difference(angles))
    return lines


def typed_answers(page: Any) -> tuple[Page, bool]:
    """Return the text of the fields and typed notes that have no drawing, and whether any others have one."""
    answers = []
    are_drawn = False
    box = raw.FS_RECTF()
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        note = raw.FPDFPage_GetAnnot(page, number)
        kind = raw.FPDFAnnot_GetSubtype(note)
        is_hidden = raw.FPDFAnnot_GetFlags(note) & raw.FPDF_ANNOT_FLAG_HIDDEN
        if kind in (raw.FPDF_ANNOT_WIDGET, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_STAMP) and not is_hidden:
            # "AP" is an annotation's appearance, and "V" a field's value.
            if raw.FPDFAnnot_HasKey(note, b"AP"):
                are_drawn = True
            else:
                text = _string_of(note, b"V" if kind == raw.FPDF_ANNOT_WIDGET else b"Contents")
                if text:
                    raw.FPDFAnnot_GetRect(note, box)
                    baseline = _ANSWER_SIZE - box.top
                    answers.append(PrintedLine(text, box.left, box.right, baseline, _ANSWER_SIZE))
        raw.FPDFPage_CloseAnnot(note)
    return answers, are_drawn


def in_reading_order(page: Page) -> Page:
    """Order a page's lines column by column.

    Lines that span the gutter, such as a title, cut the page into bands. Each band is read one column after
    the other, and a column may have columns again.
    """
    gutter = _find_gutter(page)
    if gutter is None:
        return _downwards(page) if len(page) <= _MOST_LINES else page
    spanning = [line for line in page if line.left < gutter < line.right]
    spanning.sort(key=lambda line: line.baseline)
    dividers = [line.baseline for line in spanning]
    bands: list[tuple[Page, Page]] = [([], []) for _ in range(len(spanning) + 1)]
    for line in page:
        if not line.left < gutter < line.right:
            left_column, right_column = bands[bisect.bisect_left(dividers, line.baseline)]
            column = right_column if line.left >= gutter else left_column
            column.append(line)
    is_right_to_left = _is_right_to_left(page)
    ordered = []
    for number, columns in enumerate(bands):
        for column in reversed(columns) if is_right_to_left else columns:
            ordered += in_reading_order(column)
        ordered += spanning[number : number + 1]
    return ordered


def with_indents(page: Page) -> Page:
    """Give each line its indent. A margin is a place at which two lines of prose begin."""
    lefts = sorted(line.left for line in page if len(line.text) >= _COLUMN_CHARACTERS)
    margins = [left for left, after in itertools.pairwise(lefts) if after - left < SAME_PLACE]
    indented = []
    for line in page:
        nearest = bisect.bisect_left(margins, line.left - _WIDEST_INDENT)
        margin = margins[nearest] if nearest < len(margins) else line.left
        indented.append(line._replace(indent=max(line.left - margin, 0)))
    return indented


class _TextPage:
    """The characters of a page that is turned by so many right angles."""

    def __init__(self, characters: Any, turns: int) -> None:
        self._raw = characters.raw
        self.close = characters.close
        self._turns = turns
        # The other angles at which `words` has met text.
        self.other_turns: set[int] = set()
        # PDFium writes its answers into these.
        self._box = raw.FS_RECTF()
        self._x = ctypes.c_double()
        self._y = ctypes.c_double()

        count = characters.count_chars()
        text = characters.get_text_range(errors="surrogatepass")
        if len(text) != count:
            # Places go by PDFium's own numbers of the characters.
            codes = (raw.FPDFText_GetUnicode(self._raw, index) for index in range(count))
            text = "".join(chr(min(code, sys.maxunicode)) for code in codes)
        self._text = _MARKS.sub(self._hyphen_or_unreadable, text)

    def words(self) -> Iterator[PrintedLine]:
        """Yield the words that are upright as the page is turned."""
        accented = self._with_accents()
        last_baseline = math.inf
        last_left = math.inf
        for match in _WORD.finditer(self._text):
            text = match[0]
            start, end = match.span()
            left, right, size = self._extent(start)
            baseline = self._baseline(start)
            # A word that goes on from the last one is upright too.
            if baseline != last_baseline or left < last_left:
                turns = round(-raw.FPDFText_GetCharAngle(self._raw, start) / (math.pi / 2)) % 4
                if turns != self._turns:
                    self.other_turns.add(turns)
                    continue
            if accented and not accented.keys().isdisjoint(range(start, end)):
                text = "".join(accented.get(index, self._text[index]) for index in range(start, end))
                text = unicodedata.normalize("NFC", text)
            if not (text.isascii() and text.isprintable()):
                text = text.translate(_AS_HYPHENS)
            if not text.isascii() and RIGHT_TO_LEFT.search(text):
                text, left, right, size = self._right_to_left_word(start, end)
            elif end - start > 1:
                final_left, final_right, _ = self._extent(end - 1)
                left = min(left, final_left)
                right = max(right, final_right)
            last_baseline = baseline
            last_left = left
            if text:
                yield PrintedLine(text, left, right, baseline, size)

    def _hyphen_or_unreadable(self, mark: re.Match[str]) -> str:
        return mark[0] if raw.FPDFText_IsHyphen(self._raw, mark.start()) else "\ufffd"

    def _extent(self, index: int) -> tuple[float, float, float]:
        """Return a character's left edge, right edge and height, as the page is turned."""
        box = self._box
        raw.FPDFText_GetLooseCharBox(self._raw, index, box)
        if self._turns % 2:
            left = box.bottom
            right = box.top
            size = abs(box.right - box.left)
        else:
            left = box.left
            right = box.right
            size = abs(box.top - box.bottom)
        return (-right, -left, size) if self._turns > 1 else (left, right, size)

    def _baseline(self, index: int) -> float:
        raw.FPDFText_GetCharOrigin(self._raw, index, self._x, self._y)
        by_turns = (-self._y.value, self._x.value, self._y.value, -self._x.value)
        return by_turns[self._turns]

    def _with_accents(self) -> dict[int, str]:
        """Return the replacements, by index, that move each loose accent onto its letter."""
        replacements: dict[int, str] = {}
        for accent in _ACCENT.finditer(self._text):
            letter = self._letter_under(accent.start())
            if letter is not None:
                replacements[accent.start()] = ""
                replacements[letter] = self._text[letter].replace("ı", "i") + _ACCENTS[accent[0]]
        return replacements

    def _letter_under(self, accent: int) -> int | None:
        """Find the letter that an accent stands over or under, nearest in the text first."""
        left, right, size = self._extent(accent)
        middle = (left + right) / 2
        baseline = self._baseline(accent)
        # A grave accent is mostly a quotation mark or a sign in code, so only its neighbours are tried.
        reach = 2 if self._text[accent] == "`" else _ACCENT_REACH
        for distance in range(1, reach):
            for index in (accent + distance, accent - distance):
                character = self._text[index] if 0 <= index < len(self._text) else ""
                if not character.isalpha() or character in _ACCENTS:
                    continue
                letter_left, letter_right, _ = self._extent(index)
                if letter_left < middle < letter_right and abs(self._baseline(index) - baseline) < size / 2:
                    return index
        return None

    def _right_to_left_word(self, start: int, end: int) -> tuple[str, float, float, float]:
        """Return the text, left edge, right edge and height of a word in a script such as Arabic.

        Versions of PDFium differ in which words they turn round, so only the letters' places are trusted.
        """
        lefts, rights, sizes = zip(*map(self._extent, range(start, end)), strict=True)
        letters = self._text[start:end]
        # The two letters of a ligature may share a place. Lam comes first in those of Arabic.
        order = sorted(
            range(len(letters)), key=lambda index: (-round(rights[index], 1), letters[index] != "ل")
        )
        text = "".join(letters[index] for index in order)
        text = _LEFT_TO_RIGHT_RUN.sub(lambda run: run[0][::-1], text)
        return unicodedata.normalize("NFKC", text), min(lefts), max(rights), max(sizes)


def _string_of(note: Any, key: bytes) -> str:
    size = raw.FPDFAnnot_GetStringValue(note, key, None, 0)
    buffer = ctypes.create_string_buffer(size)
    raw.FPDFAnnot_GetStringValue(note, key, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return " ".join(buffer.raw[:-2].decode("utf-16-le", "replace").split())


def _grouped_into_lines(words: Page) -> Page:
    has_right_to_left = bool(RIGHT_TO_LEFT.search("".join([word.text for word in words])))
    if has_right_to_left:
        rows = itertools.groupby(words, lambda word: round(word.baseline / 3))
        words = [word for _, row in rows for word in sorted(row, key=lambda word: -word.left)]
    runs: list[Page] = []
    for word in words:
        if runs and _continues(runs[-1], word):
            runs[-1].append(word)
        else:
            runs.append([word])
    if has_right_to_left:
        runs = [_as_read(run) for run in runs]
    return [line for line in map(_joined, runs) if line.text.strip()]


def _continues(run: Page, word: PrintedLine) -> bool:
    """Tell whether a word belongs to the same line as the words before it."""
    before = run[-1]
    size = max(before.size, word.size)
    gap = max(word.left - before.right, before.left - word.right)
    may_be_line_number = len(run) == 1 and before.text.isdecimal()
    widest_gap = _NUMBER_GAP if may_be_line_number else _GUTTER
    return gap < widest_gap * size and abs(word.baseline - before.baseline) < _BASELINE_SHIFT * size


def _as_read(row: Page) -> Page:
    """Order a line's words in the direction of most of them, and each stretch of the others in theirs."""
    right_to_left_words = sum(bool(RIGHT_TO_LEFT.search(word.text)) for word in row)
    latin_words = sum(bool(_LATIN.search(word.text)) for word in row)
    is_right_to_left = right_to_left_words >= max(latin_words, 1)
    row.sort(key=lambda word: word.left, reverse=is_right_to_left)
    other_script = _LATIN_WORD if is_right_to_left else RIGHT_TO_LEFT
    ordered: Page = []
    for is_other, stretch in itertools.groupby(row, lambda word: bool(other_script.search(word.text))):
        words = list(stretch)
        ordered += reversed(words) if is_other else words
    return ordered


def _joined(words: Page) -> PrintedLine:
    text = " ".join(word.text for word in words)
    return PrintedLine(
        # This joins the halves of surrogate pairs, and drops a half that stands alone.
        text=text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore"),
        left=min(word.left for word in words),
        right=max(word.right for word in words),
        baseline=statistics.median_high([word.baseline for word in words]),
        size=statistics.median_low([word.size for word in words]),
    )


def _without_overprints(lines: Page) -> Iterator[PrintedLine]:
    """Drop a line that only repeats another a hair's breadth away, as bold or shadowed type may."""
    drawn: dict[str, Page] = collections.defaultdict(list)
    for line in lines:
        shifts = (
            max(abs(line.left - other.left), abs(line.baseline - other.baseline))
            for other in drawn[line.text][-_COMPARED_LINES:]
        )
        if min(shifts, default=math.inf) >= _OVERPRINT_SHIFT * line.size:
            drawn[line.text].append(line)
            yield line


def _below(lines: Page, others: Page) -> Page:
    """Move the lines down until they stand well below all the others."""
    if not (lines and others):
        return lines
    shift = max(line.baseline + 4 * line.size for line in others) - min(line.baseline for line in lines)
    return [line._replace(baseline=line.baseline + shift) for line in lines]


def _downwards(lines: Page) -> Page:
    """Put each line before those that stand under it. Lines side by side stay in the order of drawing."""
    ordered: Page = []
    lowest = -math.inf
    for line in lines:
        place = len(ordered)
        if line.baseline < lowest - line.size:
            places_under = (index for index, other in enumerate(ordered) if _stands_over(line, other))
            place = next(places_under, place)
        ordered.insert(place, line)
        lowest = max(lowest, line.baseline)
    return ordered


def _stands_over(line: PrintedLine, other: PrintedLine) -> bool:
    shared = min(line.right, other.right) - max(line.left, other.left)
    is_above = line.baseline < other.baseline - line.size
    return is_above and 2 * shared > min(line.right - line.left, other.right - other.left)


def _find_gutter(page: Page) -> float | None:
    """Find the place that the fewest lines cross, if columns of prose stand side by side there."""
    prose = [line for line in page if len(line.text) >= _COLUMN_CHARACTERS]
    lefts = sorted(line.left for line in prose)
    rights = sorted(line.right for line in prose)
    gutter = None
    fewest_crossing = len(prose)
    for place in dict.fromkeys(round(left) - 1 for left in lefts):
        on_left = bisect.bisect_right(rights, place)
        on_right = len(prose) - bisect.bisect_left(lefts, place)
        crossing = len(prose) - on_left - on_right
        if min(on_left, on_right) >= max(_COLUMN_LINES, crossing / 2) and crossing < fewest_crossing:
            gutter = place
            fewest_crossing = crossing
    return gutter


def _is_right_to_left(page: Page) -> bool:
    text = "".join(line.text[:20] for line in page[:20])
    return 2 * len(RIGHT_TO_LEFT.findall(text)) > len(text)
