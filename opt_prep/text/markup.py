"""Tags and entities of HTML and XML, and the marks of Markdown, inside ordinary text."""

import functools
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.bits import BLOCK, bytes_between, find_byte, hash_bytes, lowest_bit, previous
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import CLOSER, DIGIT, FULL_STOP, SPACE, STOP, kind_at, search_sorted
from opt_prep.text.language import build_table, roles_of
from opt_prep.text.repairs import NOTHING, Edits, add_edit

# The names of HTML's tags and entities, as tables that kernels can search.

# What a tag does to the text: nothing, a space, a line break, a paragraph break, or hide its content.
INLINE, CELL, LINE, BLOCK_TAG, HIDING = 1, 2, 4, 8, 16
_TAGS = {
    INLINE: "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr",
    CELL: "button input label td th",
    LINE: "br",
    BLOCK_TAG: "address article blockquote body caption center dd details div dl dt figcaption figure form "
    "h1 h2 h3 h4 h5 h6 header hr html iframe li link main meta ol option p pre section select summary table "
    "tbody tfoot thead title tr ul",
    HIDING: "aside footer head nav noscript script style svg",
}


class HtmlNames(NamedTuple):
    # See `vocabulary`; the roles are those above.
    tags: Hashes
    # Ascending keys of the entities' names, and their code points.
    entities: Ints
    entity_points: Ints
    # What browsers show for the references from 128 to 159.
    windows_points: Ints


@functools.cache
def html_names() -> HtmlNames:
    from html import entities, unescape

    points = {
        name[:-1]: ord(text) for name, text in entities.html5.items() if name[-1] == ";" and len(text) == 1
    }
    keys = _keys_of(list(points)).view(np.int64)
    order = np.argsort(keys)
    return HtmlNames(
        build_table(
            {role: _keys_of([*names.split(), *names.upper().split()]) for role, names in _TAGS.items()}
        ),
        keys[order],
        np.array(list(points.values()), np.int64)[order],
        np.array([ord(unescape(f"&#{number};")) for number in range(128, 160)], np.int64),
    )


def _keys_of(names: list[str]) -> Hashes:
    packed, keys = arrays.strings(names), np.empty(len(names), np.uint64)
    _hash_names(arrays.bytes_in(packed), arrays.offsets_in(packed), keys)
    return keys


@kernel
def _hash_names(data: Bytes, offsets: Ints, keys: Hashes) -> None:
    for index in range(len(keys)):
        keys[index] = hash_bytes(data, offsets[index], offsets[index + 1])


# Tags of any XML. Their names can be anything, so their form must tell them from `List<String>` or `a<b`.

_LESS, _GREATER, _SLASH, _QUESTION, _EQUALS, _QUOTE, _APOSTROPHE = b"<>/?=\"'"
_SPACE, _UNDERSCORE, _DASH, _DOT, _COLON, _BANG = b" _-.:!"
_CDATA = np.frombuffer(b"<![CDATA[", np.uint8)
_DOCTYPE = np.frombuffer(b"<!DOCTYPE ", np.uint8)
_NAME_SLOTS = 1 << 14


def new_closed_names() -> Ints:
    """Scratch space. By a name's hash: the end of the last document that closes a tag of that name."""
    return np.zeros(_NAME_SLOTS, np.int64)


@step
def note_closed_names(data: Bytes, start: int, end: int, closed_names: Ints) -> None:
    """One pass for the whole document, since a search from each opening tag would take quadratic time."""
    position = find_byte(data, start, end, _LESS)
    while position + 1 < end:
        if data[position + 1] == _SLASH:
            name_end = _name_end(data, position + 2, end)
            if position + 2 < name_end < end and data[name_end] == _GREATER:
                closed_names[_slot(data, position + 2, name_end)] = end
        position = find_byte(data, position + 1, end, _LESS)


@step
def xml_tag_end(data: Bytes, start: int, limit: int, end: int, closed_names: Ints) -> int:
    """From a `<` to after its tag, which must end before `limit`; -1 for none. `end` is the document's.

    A bare `<name>` is a tag only in a document that has `</name>` too.
    """
    if start + 1 >= limit:
        return -1
    if data[start + 1] == _BANG:
        return _declaration_end(data, start, limit)
    is_marked = data[start + 1] == _SLASH or data[start + 1] == _QUESTION
    name = start + 1 + is_marked
    name_end = _name_end(data, name, limit)
    if name_end == name:
        return -1
    attributes_end = _after_attributes(data, name_end, limit)
    position = _after_spaces(data, attributes_end, limit)
    if position < limit and (data[position] == _SLASH or data[position] == _QUESTION):
        is_marked = is_marked or data[position] == _SLASH
        position += 1
    if position == limit or data[position] != _GREATER:
        return -1
    if is_marked or attributes_end > name_end or closed_names[_slot(data, name, name_end)] == end:
        return position + 1
    return -1


@step
def _declaration_end(data: Bytes, start: int, limit: int) -> int:
    """After a document type, or after the opening of character data, which stays text; -1 for neither."""
    if _stands_at(data, start, limit, _CDATA):
        return start + len(_CDATA)
    if not _stands_at(data, start, limit, _DOCTYPE):
        return -1
    closing = find_byte(data, start, limit, _GREATER)
    return closing + 1 if closing < limit else -1


@step
def _stands_at(data: Bytes, start: int, end: int, wanted: Bytes) -> bool:
    same = 0
    while same < len(wanted) and start + same < end and data[start + same] == wanted[same]:
        same += 1
    return same == len(wanted)


@step
def _name_end(data: Bytes, start: int, end: int) -> int:
    """`start` where no name begins."""
    position = start
    while position < end:
        byte = data[position]
        may_begin = 97 <= byte | 32 <= 122 or byte == _UNDERSCORE or byte >= 128
        may_follow = 48 <= byte <= 57 or byte == _DASH or byte == _DOT or byte == _COLON
        if not (may_begin or (may_follow and position > start)):
            break
        position += 1
    return position


@inlined
def _slot(data: Bytes, name: int, name_end: int) -> np.uint64:
    return hash_bytes(data, name, name_end) % np.uint64(_NAME_SLOTS)


@step
def _after_spaces(data: Bytes, position: int, end: int) -> int:
    while position < end and data[position] <= _SPACE:
        position += 1
    return position


@step
def _after_attributes(data: Bytes, position: int, end: int) -> int:
    """Past each `name="value"` that follows."""
    while True:
        name = _after_spaces(data, position, end)
        name_end = _name_end(data, name, end)
        equals = _after_spaces(data, name_end, end)
        if name == position or name_end == name or equals == end or data[equals] != _EQUALS:
            return position
        opening = _after_spaces(data, equals + 1, end)
        if opening == end or (data[opening] != _QUOTE and data[opening] != _APOSTROPHE):
            return position
        closing = find_byte(data, opening + 1, end, int64(data[opening]))
        if closing == end:
            return position
        position = closing + 1


(
    _MARKUP_LESS,
    _MARKUP_GREATER,
    _MARKUP_SLASH,
    _MARKUP_BANG,
    _MARKUP_DASH,
    _MARKUP_EQUALS,
    _MARKUP_QUOTE,
    _MARKUP_APOSTROPHE,
) = b"<>/!-=\"'"
_AMPERSAND, _HASH, _SEMICOLON, _X, _MARKUP_SPACE, _LINE_FEED = b"&#;x \n"
_STAR, _MARKUP_UNDERSCORE, _BACKTICK, _CLOSE_BRACKET, _OPEN, _CLOSE, _MARKUP_DOT = b"*_`]()."
_PARAGRAPH = 0x2029
# In bytes. A longer tag or link is taken for text, which also bounds the time of a search.
_LONGEST_TAG, _LONGEST_NAME = 2000, 32


@inlined
def next_markup(data: Bytes, position: int, end: int) -> int:
    while position < end:
        found = bytes_between(data, position, _MARKUP_LESS, _MARKUP_LESS) | bytes_between(
            data, position, _STAR, _STAR
        )
        found |= bytes_between(data, position, _AMPERSAND, _AMPERSAND)
        found |= bytes_between(data, position, _CLOSE_BRACKET, _BACKTICK)
        if found:
            return min(position + lowest_bit(found), end)
        position += BLOCK
    return end


@step
def _name_end_of_markup(data: Bytes, start: int, end: int) -> int:
    position, end = start, min(end, start + _LONGEST_NAME)
    while position < end and (97 <= data[position] | 32 <= 122 or 48 <= data[position] <= 57):
        position += 1
    return position


@step
def _tag_end(data: Bytes, position: int, end: int) -> int:
    """From after a tag's name to after the tag; -1 for none. `a<b and c>d` has words but no attribute."""
    if position < end and not (
        data[position] <= _MARKUP_SPACE
        or data[position] == _MARKUP_SLASH
        or data[position] == _MARKUP_GREATER
    ):
        return -1
    quote, has_words, has_values = 0, False, False
    for index in range(position, min(end, position + _LONGEST_TAG)):
        byte = data[index]
        if quote:
            quote = 0 if byte == quote else quote
        elif byte == _MARKUP_GREATER:
            return index + 1 if has_values or not has_words else -1
        elif byte == _MARKUP_LESS:
            break
        elif (byte == _MARKUP_QUOTE or byte == _MARKUP_APOSTROPHE) and data[index - 1] == _MARKUP_EQUALS:
            quote = byte
        else:
            has_words, has_values = (
                has_words or (byte > _MARKUP_SPACE and byte != _MARKUP_SLASH),
                has_values or byte == _MARKUP_EQUALS,
            )
    return -1


@step
def _after_closing_tag(data: Bytes, name: int, name_end: int, position: int, end: int) -> int:
    key = hash_bytes(data, name, name_end)
    position = find_byte(data, position, end, _MARKUP_LESS) + 1
    while position < end:
        after = _name_end_of_markup(data, position + 1, end)
        if (
            data[position] == _MARKUP_SLASH
            and after > position + 1
            and hash_bytes(data, position + 1, after) == key
        ):
            return _tag_end(data, after, end)
        position = find_byte(data, position, end, _MARKUP_LESS) + 1
    return -1


@step
def _after_comment(data: Bytes, position: int, end: int) -> int:
    for index in range(position, end):
        if (
            data[index] == _MARKUP_GREATER
            and data[index - 1] == _MARKUP_DASH
            and data[index - 2] == _MARKUP_DASH
        ):
            return index + 1
    return -1


@step
def _read_tag(data: Bytes, start: int, end: int, names: HtmlNames, may_search: bool) -> tuple[int, int, bool]:
    """Where the tag ends (-1 for none), what stands for it, and whether searches are still worth it.

    After one comment or script that is never closed, no other end is searched for, so time stays linear.
    """
    if start + 3 < end and data[start + 1] == _MARKUP_BANG:
        if data[start + 2] == _MARKUP_DASH and data[start + 3] == _MARKUP_DASH:
            after = _after_comment(data, start + 4, end) if may_search else -1
            return after, NOTHING, after >= 0
        after = find_byte(data, start, min(end, start + 4 * _LONGEST_NAME), _MARKUP_GREATER)
        is_doctype = (
            _name_end_of_markup(data, start + 2, end) == start + len("<!doctype")
            and after < end
            and data[after] == _MARKUP_GREATER
        )
        return after + 1 if is_doctype else -1, NOTHING, may_search
    name = start + 1 + (start + 1 < end and data[start + 1] == _MARKUP_SLASH)
    name_end = _name_end_of_markup(data, name, end)
    role = roles_of(names.tags, hash_bytes(data, name, name_end)) if name_end > name else 0
    after = _tag_end(data, name_end, end) if role else -1
    if (
        role == HIDING
        and after >= 0
        and name == start + 1
        and may_search
        and data[after - 2] != _MARKUP_SLASH
    ):
        closed = _after_closing_tag(data, name, name_end, after, end)
        after, may_search = max(after, closed), closed >= 0
    point = (
        NOTHING
        if role == INLINE
        else _MARKUP_SPACE
        if role == CELL
        else _LINE_FEED
        if role == LINE
        else _PARAGRAPH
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
    after = _name_end_of_markup(data, name, end)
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
        if (byte <= _MARKUP_SPACE and not is_address) or byte == _LINE_FEED or byte == _CLOSE_BRACKET:
            break
        is_address = (
            is_address
            or byte == _MARKUP_SLASH
            or byte == _HASH
            or (byte == _MARKUP_DOT and data[index - 1] > 57)
        )
        depth += int64(byte == _OPEN) - int64(byte == _CLOSE)
        if depth == 0:
            return index + 1 if is_address else -1
    return -1


@step
def _read_emphasis(data: Bytes, first: int, start: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Where a run of such marks ends, and whether it hides a sentence's end or stands inside a word."""
    after = first
    while after < end and (
        data[after] == _STAR or data[after] == _MARKUP_UNDERSCORE or data[after] == _BACKTICK
    ):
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
            if byte == _MARKUP_LESS:
                after, point, may_search = _read_tag(data, position, end, names, may_search)
                if after < 0 and any_xml:
                    after = xml_tag_end(data, position, min(end, position + _LONGEST_TAG), end, closed_names)
                    # Nothing says whether such a tag parts two words, and most do.
                    point = _MARKUP_SPACE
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
