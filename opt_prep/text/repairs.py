"""Letters that were swapped for their doubles in another script, such as a Cyrillic о in an English word."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Int32s, Ints
from opt_prep.base.bits import (
    BLOCK,
    ONE,
    bytes_between,
    copy_bytes,
    decode,
    encode,
    find_byte,
    low_bits,
    lowest_bit,
    previous,
)
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import LOWER, MARK, SPACE, UNSPACED, UPPER, kind_at
from opt_prep.text.sentences import Sentences

# Lists of small changes to a batch of texts, and the way back from the changed texts.

NOTHING = -1
_USUAL_ROOM = 1 << 13


class Edits(NamedTuple):
    """Edit e puts the code point `points[e]`, or nothing, for the bytes `starts[e]:ends[e]`. They ascend.

    What a sticky edit removes counts to a sentence that it touches. Document d has the edits
    `bounds[d]:bounds[d + 1]`.
    """

    starts: Ints
    ends: Ints
    points: Ints
    sticky: Flags
    bounds: Ints


class Edited(NamedTuple):
    """The texts after some edits, where each edit's result lies in them, and the texts' earlier offsets."""

    data: Bytes
    offsets: Ints
    edits: Edits
    starts: Ints
    ends: Ints
    earlier_offsets: Ints


def edit(find: Callable[..., None], data: Bytes, offsets: Ints, *tables: Any) -> Edited | None:
    """Apply what the kernel `find(data, offsets, *tables, edits)` lists. None when that is nothing."""

    def fill(room: int) -> tuple[Edits, int]:
        starts, ends, points = np.empty((3, room), np.int64)
        edits = Edits(starts, ends, points, np.empty(room, np.bool_), np.zeros(len(offsets), np.int64))
        find(data, offsets, *tables, edits)
        return edits, edits.bounds[-1]

    edits = arrays.with_room(fill, _USUAL_ROOM)
    count = edits.bounds[-1]
    if not count:
        return None
    out = np.empty(offsets[-1] - offsets[0] + 4 * count, np.uint8)
    new_starts, new_ends = np.empty((2, count), np.int64)
    edited = Edited(out, np.zeros_like(offsets), edits, new_starts, new_ends, offsets)
    _apply(data, edited)
    return edited._replace(data=arrays.read_only(out[: edited.offsets[-1]]))


def spans_before(edited: Edited, spans: Sentences) -> Sentences:
    """Where ascending spans of the edited texts lay before the edits."""
    earlier = Sentences(spans.starts.copy(), spans.ends.copy(), spans.bounds)
    _map_back(edited, earlier)
    return earlier


@inlined
def add_edit(edits: Edits, count: int, start: int, end: int, point: int, sticky: bool) -> int:
    """Returns the new count. Without room it only counts, and `edit` then runs the kernel again."""
    if count < len(edits.starts):
        edits.starts[count], edits.ends[count] = start, end
        edits.points[count], edits.sticky[count] = point, sticky
    return count + 1


@kernel
def _apply(data: Bytes, edited: Edited) -> None:
    edits, out, size = edited.edits, edited.data, 0
    for document in range(len(edits.bounds) - 1):
        position, end = edited.earlier_offsets[document], edited.earlier_offsets[document + 1]
        for index in range(edits.bounds[document], edits.bounds[document + 1]):
            copy_bytes(out, size, data, position, edits.starts[index] - position)
            size += edits.starts[index] - position
            edited.starts[index] = size
            if edits.points[index] != NOTHING:
                size = encode(edits.points[index], out, size)
            edited.ends[index], position = size, edits.ends[index]
        copy_bytes(out, size, data, position, end - position)
        size += end - position
        edited.offsets[document + 1] = size


@inlined
def _is_passed(edited: Edited, index: int, place: int, is_end: bool) -> bool:
    """Whether an edit lies before a span's start or end. One that left nothing may lie just there."""
    if edited.starts[index] == place == edited.ends[index]:
        return edited.edits.sticky[index] == is_end
    return edited.ends[index] <= place


@kernel
def _map_back(edited: Edited, spans: Sentences) -> None:
    edits = edited.edits
    for document in range(len(spans.bounds) - 1):
        index, last = edits.bounds[document], edits.bounds[document + 1]
        shift = edited.earlier_offsets[document] - edited.offsets[document]
        for span in range(spans.bounds[document], spans.bounds[document + 1]):
            for is_end in (False, True):
                places = spans.ends if is_end else spans.starts
                while index < last and _is_passed(edited, index, places[span], is_end):
                    shift = edits.ends[index] - edited.ends[index]
                    index += 1
                places[span] += shift


# Characters of no width. Inside a word they are a disguise, and between words they are spaces.

_SPACE, _ZERO_WIDTH_SPACE, _BYTE_ORDER_MARK = 32, 0x200B, 0xFEFF
# In letters. Pieces shorter than the first are no words; few words are as long as the others.
_SHORTEST_MEAN_PIECE, _LONG_WORD, _LONGEST_WORD = 3, 12, 20


@inlined
def _may_separate(point: int) -> bool:
    """Joiners, the soft hyphen and variation selectors never do."""
    is_direction = 0x200E <= point <= 0x200F or 0x202A <= point <= 0x202E or 0x2066 <= point <= 0x2069
    is_space = point == _ZERO_WIDTH_SPACE or point == _BYTE_ORDER_MARK or point == 0x180E
    return is_direction or is_space or 0x2061 <= point <= 0x2064


@inlined
def next_invisible(data: Bytes, position: int, end: int) -> int:
    """By their first bytes. Quotes and dashes begin alike, so the third byte is looked at too."""
    while position < end:
        found = bytes_between(data, position, 0xE1, 0xEF)
        if found:
            found &= ~bytes_between(data, position, 0xE3, 0xEE) & ~(
                bytes_between(data, position, 0x90, 0x9F) >> ONE >> ONE
            )
            # Chinese commas, and other wide forms.
            found &= ~(bytes_between(data, position, 0xBC, 0xBD) >> ONE)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _run_around(data: Bytes, position: int, start: int, end: int, kinds: Bytes) -> tuple[int, int]:
    """The stretch between two visible spaces."""
    first = last = position
    while first > start and not _is_visible_space(data, previous(data, first), kinds):
        first = previous(data, first)
    while last < end and not _is_visible_space(data, last, kinds):
        last = decode(data, last)[1]
    return first, last


@inlined
def _is_visible_space(data: Bytes, position: int, kinds: Bytes) -> bool:
    return kind_at(data, position, kinds)[0] == SPACE and not _may_separate(decode(data, position)[0])


@step
def _holds_words(data: Bytes, position: int, end: int, kinds: Bytes, has_spaces: bool) -> bool:
    """Whether the invisible characters of a stretch cut it into words, and not into parts of one word."""
    letters, pieces, in_piece = 0, 0, False
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind == UNSPACED:
            return False
        if _may_separate(decode(data, position)[0]):
            in_piece = False
        elif kind > MARK:
            letters, pieces, in_piece = letters + 1, pieces + (not in_piece), True
        position = after
    if pieces < 2 or letters < _SHORTEST_MEAN_PIECE * pieces:
        return False
    if pieces == 2:
        return letters > _LONGEST_WORD
    return (
        letters > _LONGEST_WORD
        or not has_spaces
        or letters >= max(_LONG_WORD, (_SHORTEST_MEAN_PIECE + 1) * pieces)
    )


@step
def _edit_run(
    data: Bytes, position: int, end: int, kinds: Bytes, separates: bool, edits: Edits, count: int
) -> int:
    before = SPACE
    while position < end:
        point, after = decode(data, position)
        if not _may_separate(point):
            before = kind_at(data, position, kinds)[0]
        elif separates or (before == LOWER and after < end and kind_at(data, after, kinds)[0] == UPPER):
            count = add_edit(edits, count, position, after, _SPACE, False)
        elif point == _ZERO_WIDTH_SPACE or point == _BYTE_ORDER_MARK:
            # The others are marks, which a word passes over, and which may matter to how it is shown.
            count = add_edit(edits, count, position, after, NOTHING, False)
        position = after
    return count


@kernel
def find_invisible(data: Bytes, offsets: Ints, kinds: Bytes, edits: Edits) -> None:
    count = 0
    for document in range(len(offsets) - 1):
        start, end = offsets[document], offsets[document + 1]
        has_spaces = find_byte(data, start, end, _SPACE) < end
        position = next_invisible(data, start, end)
        while position < end:
            point, after = decode(data, position)
            if _may_separate(point):
                first, after = _run_around(data, position, start, end, kinds)
                separates = _holds_words(data, first, after, kinds, has_spaces)
                count = _edit_run(data, first, after, kinds, separates, edits, count)
            position = next_invisible(data, after, end)
        edits.bounds[document + 1] = count


# Latin, Greek and Cyrillic, one bit each in a set of scripts.
_SCRIPT_RANGES = (((0x41, 0x5A), (0x61, 0x7A), (0xC0, 0x24F)), ((0x370, 0x3FF),), ((0x400, 0x52F),))
_SCRIPTS = len(_SCRIPT_RANGES)
_TABLE_SIZE = 0x530
# Each group looks alike. Of several from one script, the first is the usual letter.
_DOUBLES = (
    "aαа cϲс dԁ eе hһ iιі jϳј kκк lӏ oοо pρр qԛ sѕ uυ vνѵ wԝ xχх yγуү ëё ïϊї "
    "AΑА BΒВ CϹС EΕЕ HΗН IΙІӀ JͿЈ KΚК MΜМ NΝ OΟО PΡР QԚ SЅ TΤТ WԜ XΧХ YΥУҮ ZΖ ËЁ ÏΪЇ"
)
# A script counts as the document's own when it has this share of the letters that have no double.
_OWN_SHARE = 0.9
_DISGUISED_SHARE = 0.02


class Doubles(NamedTuple):
    """By code point: the set of its one script, and its double in each script, or 0."""

    scripts: Bytes
    doubles: Int32s


def _build() -> Doubles:
    tables = Doubles(np.zeros(_TABLE_SIZE, np.uint8), np.zeros((_TABLE_SIZE, _SCRIPTS), np.int32))
    for script, ranges in enumerate(_SCRIPT_RANGES):
        for low, high in ranges:
            tables.scripts[low : high + 1] = 1 << script
    for group in _DOUBLES.split():
        points = list(map(ord, group))
        for point in reversed(points):
            tables.doubles[points, int(tables.scripts[point]).bit_length() - 1] = point
    return tables


DOUBLES = _build()


@step
def has_mixed_word(data: Bytes, start: int, end: int) -> bool:
    """Whether an ASCII letter touches a Greek or Cyrillic one. Blocks overlap, so no two are parted."""
    for position in range(start, end, BLOCK - 2):
        inside = low_bits(end - position)
        leads = bytes_between(data, position, 0xCD, 0xD4) & inside
        if leads:
            latin = (bytes_between(data, position, 97, 122) | bytes_between(data, position, 65, 90)) & inside
            if leads & (latin << ONE | latin >> ONE >> ONE):
                return True
    return False


@inlined
def _could_be(point: int, tables: Doubles) -> int:
    """The set of scripts in which a letter could stand. All for what is in none."""
    if point >= _TABLE_SIZE or not tables.scripts[point]:
        return (1 << _SCRIPTS) - 1
    found = int64(tables.scripts[point])
    for script in range(_SCRIPTS):
        found |= (tables.doubles[point, script] != 0) << script
    return found


@step
def _own_script(data: Bytes, position: int, end: int, tables: Doubles) -> tuple[int, bool]:
    """The script with the most letters that have no double, and whether it has nearly all of them."""
    latin = greek = cyrillic = 0
    while position < end:
        point, position = decode(data, position)
        scripts = _could_be(point, tables)
        latin, greek, cyrillic = latin + (scripts == 1), greek + (scripts == 2), cyrillic + (scripts == 4)
    most = max(latin, greek, cyrillic)
    return 0 if most == latin else 1 if most == greek else 2, most >= _OWN_SHARE * (latin + greek + cyrillic)


@step
def _read_word(data: Bytes, position: int, end: int, kinds: Bytes, tables: Doubles) -> tuple[int, int, int]:
    """Where it ends, the scripts that it uses, and those in which all of it could be written."""
    used, possible = 0, (1 << _SCRIPTS) - 1
    while position < end and kind_at(data, position, kinds)[0] >= MARK:
        point, position = decode(data, position)
        used |= tables.scripts[point] if point < _TABLE_SIZE else 0
        possible &= _could_be(point, tables)
    return position, used, possible


@step
def _is_disguised(data: Bytes, position: int, end: int, kinds: Bytes, tables: Doubles) -> bool:
    """Whether too many words hold doubles from another script for these to be slips."""
    words = mixed = 0
    while position < end:
        after, used, possible = _read_word(data, position, end, kinds, tables)
        words, mixed = words + (used != 0), mixed + (used & (used - 1) != 0 and possible != 0)
        position = after if after > position else decode(data, position)[1]
    return mixed >= _DISGUISED_SHARE * words


@inlined
def _meant_script(used: int, possible: int, own: int, is_only: bool) -> int:
    """-1 for a word that stays. One in a single script stays, unless a disguise is all that it can be."""
    is_mixed = used & (used - 1) != 0
    if possible >> own & 1 and (is_mixed or is_only):
        return own
    for script in range(_SCRIPTS if is_mixed else 0):
        if (possible & used) >> script & 1:
            return script
    return -1


@step
def _respell(
    data: Bytes, position: int, end: int, script: int, tables: Doubles, edits: Edits, count: int
) -> int:
    while position < end:
        point, after = decode(data, position)
        if point < _TABLE_SIZE and tables.scripts[point] and tables.scripts[point] != 1 << script:
            count = add_edit(edits, count, position, after, int64(tables.doubles[point, script]), False)
        position = after
    return count


@kernel
def find_look_alikes(data: Bytes, offsets: Ints, kinds: Bytes, tables: Doubles, edits: Edits) -> None:
    """A document in which no word mixes scripts is left as it is."""
    count = 0
    for document in range(len(offsets) - 1):
        position, end = offsets[document], offsets[document + 1]
        if has_mixed_word(data, position, end):
            own, is_only = _own_script(data, position, end, tables)
            is_only = is_only and _is_disguised(data, position, end, kinds, tables)
            while position < end:
                after, used, possible = _read_word(data, position, end, kinds, tables)
                script = _meant_script(used, possible, own, is_only)
                if script >= 0:
                    count = _respell(data, position, after, script, tables, edits, count)
                position = after if after > position else decode(data, position)[1]
        edits.bounds[document + 1] = count
