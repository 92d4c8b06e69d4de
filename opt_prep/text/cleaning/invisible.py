"""Characters of no width. Inside a word they are a disguise, and between words they are spaces."""

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, find_byte
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import lowest_bit
from opt_prep.jit.utf8 import decode, previous
from opt_prep.text.characters import LOWER, MARK, SPACE, UNSPACED, UPPER
from opt_prep.text.cleaning.edits import NOTHING, Edits, add_edit
from opt_prep.text.spans import kind_at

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
