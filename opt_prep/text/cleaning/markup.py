"""Tags and entities of HTML and XML, and the marks of Markdown, inside ordinary text."""

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import BLOCK, bytes_between, find_byte, hash_bytes
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.jit.intrinsics import lowest_bit
from opt_prep.jit.utf8 import previous
from opt_prep.text.characters import CLOSER, DIGIT, FULL_STOP, SPACE, STOP
from opt_prep.text.cleaning.edits import NOTHING, Edits, add_edit
from opt_prep.text.cleaning.html_names import CELL, HIDING, INLINE, LINE, HtmlNames
from opt_prep.text.cleaning.xml_tags import note_closed_names, xml_tag_end
from opt_prep.text.folding import search_sorted
from opt_prep.text.spans import kind_at
from opt_prep.text.vocabulary import roles_of

_LESS, _GREATER, _SLASH, _BANG, _DASH, _EQUALS, _QUOTE, _APOSTROPHE = b"<>/!-=\"'"
_AMPERSAND, _HASH, _SEMICOLON, _X, _SPACE, _LINE_FEED = b"&#;x \n"
_STAR, _UNDERSCORE, _BACKTICK, _CLOSE_BRACKET, _OPEN, _CLOSE, _DOT = b"*_`]()."
_PARAGRAPH = 0x2029
# In bytes. A longer tag or link is taken for text, which also bounds the time of a search.
_LONGEST_TAG, _LONGEST_NAME = 2000, 32


@inlined
def next_markup(data: Bytes, position: int, end: int) -> int:
    while position < end:
        found = bytes_between(data, position, _LESS, _LESS) | bytes_between(data, position, _STAR, _STAR)
        found |= bytes_between(data, position, _AMPERSAND, _AMPERSAND)
        found |= bytes_between(data, position, _CLOSE_BRACKET, _BACKTICK)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _name_end(data: Bytes, start: int, end: int) -> int:
    position, end = start, min(end, start + _LONGEST_NAME)
    while position < end and (97 <= data[position] | 32 <= 122 or 48 <= data[position] <= 57):
        position += 1
    return position


@step
def _tag_end(data: Bytes, position: int, end: int) -> int:
    """From after a tag's name to after the tag; -1 for none. `a<b and c>d` has words but no attribute."""
    if position < end and not (
        data[position] <= _SPACE or data[position] == _SLASH or data[position] == _GREATER
    ):
        return -1
    quote, has_words, has_values = 0, False, False
    for index in range(position, min(end, position + _LONGEST_TAG)):
        byte = data[index]
        if quote:
            quote = 0 if byte == quote else quote
        elif byte == _GREATER:
            return index + 1 if has_values or not has_words else -1
        elif byte == _LESS:
            break
        elif (byte == _QUOTE or byte == _APOSTROPHE) and data[index - 1] == _EQUALS:
            quote = byte
        else:
            has_words, has_values = (
                has_words or (byte > _SPACE and byte != _SLASH),
                has_values or byte == _EQUALS,
            )
    return -1


@step
def _after_closing_tag(data: Bytes, name: int, name_end: int, position: int, end: int) -> int:
    key = hash_bytes(data, name, name_end)
    position = find_byte(data, position, end, _LESS) + 1
    while position < end:
        after = _name_end(data, position + 1, end)
        if data[position] == _SLASH and after > position + 1 and hash_bytes(data, position + 1, after) == key:
            return _tag_end(data, after, end)
        position = find_byte(data, position, end, _LESS) + 1
    return -1


@step
def _after_comment(data: Bytes, position: int, end: int) -> int:
    for index in range(position, end):
        if data[index] == _GREATER and data[index - 1] == _DASH and data[index - 2] == _DASH:
            return index + 1
    return -1


@step
def _read_tag(data: Bytes, start: int, end: int, names: HtmlNames, may_search: bool) -> tuple[int, int, bool]:
    """Where the tag ends (-1 for none), what stands for it, and whether searches are still worth it.

    After one comment or script that is never closed, no other end is searched for, so time stays linear.
    """
    if start + 3 < end and data[start + 1] == _BANG:
        if data[start + 2] == _DASH and data[start + 3] == _DASH:
            after = _after_comment(data, start + 4, end) if may_search else -1
            return after, NOTHING, after >= 0
        after = find_byte(data, start, min(end, start + 4 * _LONGEST_NAME), _GREATER)
        is_doctype = (
            _name_end(data, start + 2, end) == start + len("<!doctype")
            and after < end
            and data[after] == _GREATER
        )
        return after + 1 if is_doctype else -1, NOTHING, may_search
    name = start + 1 + (start + 1 < end and data[start + 1] == _SLASH)
    name_end = _name_end(data, name, end)
    role = roles_of(names.tags, hash_bytes(data, name, name_end)) if name_end > name else 0
    after = _tag_end(data, name_end, end) if role else -1
    if role == HIDING and after >= 0 and name == start + 1 and may_search and data[after - 2] != _SLASH:
        closed = _after_closing_tag(data, name, name_end, after, end)
        after, may_search = max(after, closed), closed >= 0
    point = (
        NOTHING if role == INLINE else _SPACE if role == CELL else _LINE_FEED if role == LINE else _PARAGRAPH
    )
    return after, point, may_search


@step
def _number_in(data: Bytes, start: int, end: int) -> int:
    """The value of `233` or `xE9`; negative for anything else."""
    base, value = 16 if data[start] | 32 == _X else 10, 0
    for index in range(start + (base == 16), end):
        digit = int64(data[index]) - 48 if data[index] <= 57 else int64(data[index] | 32) - 87
        if digit >= base or value > 0x10FFFF:
            return -1
        value = value * base + digit
    return value if 0 < value <= 0x10FFFF and not 0xD800 <= value <= 0xDFFF else -1


@step
def _read_entity(data: Bytes, start: int, end: int, names: HtmlNames) -> tuple[int, int]:
    """Where the entity ends, and its code point, which is negative when there is none."""
    name = start + 1 + (start + 1 < end and data[start + 1] == _HASH)
    after = _name_end(data, name, end)
    if after == name or after == end or data[after] != _SEMICOLON:
        return after, -1
    if name > start + 1:
        point = _number_in(data, name, after)
        return after + 1, names.windows_points[point - 128] if 128 <= point < 160 else point
    found = search_sorted(names.entities, int64(hash_bytes(data, name, after)))
    return after + 1, names.entity_points[found] if found >= 0 else -1


@step
def _after_link_target(data: Bytes, bracket: int, end: int) -> int:
    """From the bracket of `[text](address)` to its end; -1 when no address follows."""
    if bracket + 1 == end or data[bracket + 1] != _OPEN:
        return -1
    depth, is_address = 0, False
    for index in range(bracket + 1, min(end, bracket + _LONGEST_TAG)):
        byte = data[index]
        if (byte <= _SPACE and not is_address) or byte == _LINE_FEED or byte == _CLOSE_BRACKET:
            break
        is_address = is_address or byte == _SLASH or byte == _HASH or (byte == _DOT and data[index - 1] > 57)
        depth += int64(byte == _OPEN) - int64(byte == _CLOSE)
        if depth == 0:
            return index + 1 if is_address else -1
    return -1


@step
def _read_emphasis(data: Bytes, first: int, start: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Where a run of such marks ends, and whether it hides a sentence's end or stands inside a word."""
    after = first
    while after < end and (data[after] == _STAR or data[after] == _UNDERSCORE or data[after] == _BACKTICK):
        after += 1
    if first == start or after == first:
        return max(after, first + 1), False
    before = kind_at(data, previous(data, first), kinds)[0]
    following = kind_at(data, after, kinds)[0] if after < end else SPACE
    closes = before == STOP or before == FULL_STOP or before == CLOSER
    is_bold = after - first == 2 and data[first] == _STAR
    return after, (closes and following == SPACE) or (is_bold and before > DIGIT and following > DIGIT)


@kernel
def find_markup(
    data: Bytes,
    offsets: Ints,
    kinds: Bytes,
    names: HtmlNames,
    any_xml: bool,
    closed_names: Ints,
    edits: Edits,
) -> None:
    count = 0
    for document in range(len(offsets) - 1):
        start, end, may_search = offsets[document], offsets[document + 1], True
        position = next_markup(data, start, end)
        note_closed_names(data, position, end, closed_names)
        while position < end:
            byte, after = data[position], -1
            if byte == _LESS:
                after, point, may_search = _read_tag(data, position, end, names, may_search)
                if after < 0 and any_xml:
                    after = xml_tag_end(data, position, min(end, position + _LONGEST_TAG), end, closed_names)
                    # Nothing says whether such a tag parts two words, and most do.
                    point = _SPACE
                count = add_edit(edits, count, position, after, point, False) if after >= 0 else count
            elif byte == _AMPERSAND:
                after, point = _read_entity(data, position, end, names)
                count = _add_entity(edits, count, position, after, point, kinds)
            elif byte == _CLOSE_BRACKET:
                after = _after_link_target(data, position, end)
                count = add_edit(edits, count, position, after, NOTHING, True) if after >= 0 else count
            else:
                after, hides = _read_emphasis(data, position, start, end, kinds)
                count = add_edit(edits, count, position, after, NOTHING, True) if hides else count
            position = next_markup(data, max(after, position + 1), end)
        edits.bounds[document + 1] = count


@step
def _add_entity(edits: Edits, count: int, start: int, end: int, point: int, kinds: Bytes) -> int:
    """One that stands for a space stays with the sentence before it, as all visible text stays in one."""
    if 0 <= point < len(kinds) and kinds[point] == SPACE:
        count, start = add_edit(edits, count, start, end, NOTHING, True), end
    return add_edit(edits, count, start, end, point, False) if point >= 0 else count
