"""The compiled sentence scanner: documents to byte spans, in linear time."""

from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between
from opt_prep.jit.decorators import inlined, kernel, step
from opt_prep.jit.intrinsics import lowest_bit
from opt_prep.jit.utf8 import decode
from opt_prep.text.characters import FULL_STOP, MARK, SPACE, STOP
from opt_prep.text.folding import Spelling, new_spelling
from opt_prep.text.language import Language
from opt_prep.text.spans import count_line_ends, kind_at, skip_spaces, trim_spaces
from opt_prep.text.stops import read_stop

# In characters. Longer stretches without a boundary are cut at spaces.
LONGEST_SENTENCE = 1000
# In bytes. Few texts have shorter sentences on average.
SHORT_SENTENCE = 32
# Thai ends a sentence with a space, but also sets spaces inside one. In bytes, three a character.
_SHORTEST_THAI = 90
_RETURN, _PARAGRAPH, _BULLET = 13, 0x2029, ord("•")


class Sentences(NamedTuple):
    """Document d has the sentences `bounds[d]:bounds[d + 1]`, each the bytes `starts[i]:ends[i]`."""

    starts: Ints
    ends: Ints
    bounds: Ints


def scan_sentences(data: Bytes, offsets: Ints, language: Language) -> Sentences:
    """Split the documents `data[offsets[d]:offsets[d + 1]]`. No sentence starts or ends with a space."""

    def fill(room: int) -> tuple[Sentences, int]:
        found = Sentences(
            np.empty(room, np.int64), np.empty(room, np.int64), np.zeros(len(offsets), np.int64)
        )
        _scan_documents(data, offsets, language, new_spelling(), found)
        return found, found.bounds[-1]

    found = arrays.with_room(fill, int(offsets[-1] - offsets[0]) // SHORT_SENTENCE + len(offsets))
    count = found.bounds[-1]
    return Sentences(found.starts[:count], found.ends[:count], found.bounds)


@inlined
def _next_candidate(data: Bytes, position: int, end: int, stop: int) -> int:
    """The next ASCII stop, line break that may be more than wrapping, or possible stop of another script."""
    while position < end:
        wrapping = bytes_between(data, position, 33, 126) >> ONE
        wrapping |= bytes_between(data, position, 13, 13) & bytes_between(data, position, 10, 10) >> ONE
        found = bytes_between(data, position, 10, 13) & ~wrapping | bytes_between(data, position, 46, 46)
        found |= bytes_between(data, position, 33, 33) | bytes_between(data, position, 63, 63)
        found |= bytes_between(data, position, 0xD6, 0xE3) | bytes_between(data, position, 0xEF, 0xEF)
        found |= bytes_between(data, position, stop, stop) | bytes_between(data, position, 0xCD, 0xCD)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@inlined
def _has_paragraph_mark(data: Bytes, start: int, end: int) -> bool:
    while start < end:
        point, start = decode(data, start)
        if point == _PARAGRAPH:
            return True
    return False


@inlined
def _read_line_break(data: Bytes, position: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Pass the spaces from a line break on. A blank line or a bullet ends a sentence; wrapping does not."""
    after = skip_spaces(data, position, end, kinds)
    if (
        after == end
        or count_line_ends(data, position, after) > 1
        or _has_paragraph_mark(data, position, after)
    ):
        return after, True
    return after, decode(data, after)[0] == _BULLET


@inlined
def _is_thai(point: int) -> bool:
    return 0x0E01 <= point <= 0x0E4E


@inlined
def _sentence_end(data: Bytes, start: int, end: int, language: Language, spelling: Spelling) -> int:
    """Where the sentence that starts here ends, perhaps with spaces."""
    kinds, position = language.characters.kinds, start
    while True:
        position = _next_candidate(data, position, end, language.stop)
        if position == end:
            return end
        point, after = decode(data, position)
        kind, ends = kinds[point], point == _PARAGRAPH
        if point <= _RETURN:
            after, ends = _read_line_break(data, position, end, kinds)
        elif kind == STOP or kind == FULL_STOP:
            after, ends = read_stop(data, start, position, end, language, spelling)
        elif _is_thai(point) and after - start >= _SHORTEST_THAI:
            following = skip_spaces(data, after, end, kinds)
            ends = after < following < end and _is_thai(decode(data, following)[0])
        if ends:
            return after
        position = after


@step
def _piece_end(data: Bytes, start: int, end: int, kinds: Bytes) -> int:
    """The end of the longest allowed piece: at a space if there is one, never before a combining mark."""
    position, cut, length = start, start, 0
    while position < end:
        kind, after = kind_at(data, position, kinds)
        if kind == SPACE:
            cut = position
        # CRLF counts as LF does, so that line endings move no cut.
        length += data[position] != _RETURN
        if length > LONGEST_SENTENCE and (kind != MARK or length > 2 * LONGEST_SENTENCE):
            return cut if cut > start else position
        position = after
    return end


@kernel
def _scan_documents(
    data: Bytes, offsets: Ints, language: Language, spelling: Spelling, found: Sentences
) -> None:
    kinds, count = language.characters.kinds, 0
    for document in range(len(offsets) - 1):
        end = offsets[document + 1]
        start = skip_spaces(data, offsets[document], end, kinds)
        sentence_end = start
        while start < end:
            if start >= sentence_end:
                sentence_end = _sentence_end(data, start, end, language, spelling)
            cut = sentence_end
            if cut - start > LONGEST_SENTENCE:
                cut = _piece_end(data, start, cut, kinds)
            if count < len(found.starts):
                found.starts[count], found.ends[count] = start, trim_spaces(data, start, cut, kinds)
            count += 1
            start = skip_spaces(data, cut, end, kinds)
        found.bounds[document + 1] = count
