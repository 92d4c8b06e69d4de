"""Finds markup inside ordinary text: the tags and entities of HTML and XML, and the marks of Markdown.

An HTML tag is known by its name. A tag of other XML can have any name, so its form must tell it from
`List<String>` or `a<b`.
"""

import functools
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.bits import BLOCK, bytes_between, find_byte, hash_bytes, lowest_bit, previous
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import (
    APOSTROPHE,
    BLANK,
    CLOSE_BRACKET,
    CLOSE_PARENTHESIS,
    CLOSER,
    COLON,
    DIGIT,
    DIGIT_0,
    DIGIT_9,
    DOT,
    FULL_STOP,
    HASH,
    HYPHEN,
    LINE_FEED,
    OPEN_PARENTHESIS,
    PARAGRAPH_SEPARATOR,
    SEMICOLON,
    SMALL_A,
    SMALL_Z,
    SPACE,
    STOP,
    kind_at,
    search_sorted,
)
from opt_prep.text.edits import NOTHING, Edits, add_edit
from opt_prep.text.language import build_table, roles_of

# What an HTML tag does to the text. These are roles in the sense of `roles_of`.
_INLINE = 1  # It leaves nothing.
_CELL = 2  # It becomes a space.
_LINE = 4  # It becomes a line break.
_BLOCK = 8  # It becomes a paragraph break.
_HIDING = 16  # So does this one, and its content goes too.
_TAGS = {
    _INLINE: "a abbr b bdi bdo big cite code del dfn em font i img ins kbd mark q s samp small span strike "
    "strong sub sup time tt u var wbr",
    _CELL: "button input label td th",
    _LINE: "br",
    _BLOCK: "address article blockquote body caption center dd details div dl dt figcaption figure form "
    "h1 h2 h3 h4 h5 h6 header hr html iframe li link main meta ol option p pre section select summary table "
    "tbody tfoot thead title tr ul",
    _HIDING: "aside footer head nav noscript script style svg",
}

_LESS = ord("<")
_GREATER = ord(">")
_SLASH = ord("/")
_QUESTION = ord("?")
_BANG = ord("!")
_EQUALS = ord("=")
_QUOTE = ord('"')
_AMPERSAND = ord("&")
_STAR = ord("*")
_UNDERSCORE = ord("_")
_BACKTICK = ord("`")
_SMALL_X = ord("x")
# Setting this bit lowers an ASCII letter.
_LOWER_CASE = 32
_LAST_CODE_POINT = 0x10FFFF
_CDATA = np.frombuffer(b"<![CDATA[", np.uint8)
_DOCTYPE = np.frombuffer(b"<!DOCTYPE ", np.uint8)

# A tag or an address with more bytes than this is taken for text, which also bounds the time of a search.
_LONGEST_TAG = 2000
_LONGEST_NAME = 32
_NAME_SLOTS = 1 << 14


class HtmlNames(NamedTuple):
    """The names of HTML's tags and entities, as tables that kernels can search."""

    # The hash table in which `roles_of` finds what a tag does.
    tags: Hashes
    # Ascending keys of the entities' names, and their code points.
    entities: Ints
    entity_points: Ints
    # What browsers show for the references from 128 to 159.
    windows_points: Ints


@functools.cache
def html_names() -> HtmlNames:
    from html import entities, unescape

    points = {}
    for name, text in entities.html5.items():
        if name.endswith(";") and len(text) == 1:
            points[name[:-1]] = ord(text)
    keys = _keys_of(list(points)).view(np.int64)
    order = np.argsort(keys)
    keys_by_role = {role: _keys_of([*names.split(), *names.upper().split()]) for role, names in _TAGS.items()}
    return HtmlNames(
        tags=build_table(keys_by_role),
        entities=keys[order],
        entity_points=np.array(list(points.values()), np.int64)[order],
        windows_points=np.array([ord(unescape(f"&#{number};")) for number in range(128, 160)], np.int64),
    )


def new_closed_names() -> Ints:
    """Make scratch space that holds, by a name's hash, the end of the last document to close such a tag."""
    return np.zeros(_NAME_SLOTS, np.int64)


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
    """List the edits that remove the markup of each document. `any_xml` also takes tags that HTML lacks."""
    count = 0
    for document in range(len(offsets) - 1):
        start = offsets[document]
        end = offsets[document + 1]
        may_search = True
        position = next_markup(data, start, end)
        _note_closed_names(data, position, end, closed_names)
        while position < end:
            byte = data[position]
            after = -1
            if byte == _LESS:
                after, point, may_search = _read_html_tag(data, position, end, names, may_search)
                if after < 0 and any_xml:
                    after = _xml_tag_end(data, position, min(end, position + _LONGEST_TAG), end, closed_names)
                    # Nothing says whether such a tag parts two words, and most do.
                    point = BLANK
                if after >= 0:
                    count = add_edit(edits, count, position, after, point, False)
            elif byte == _AMPERSAND:
                after, point = _read_entity(data, position, end, names)
                count = _add_entity(edits, count, position, after, point, kinds)
            elif byte == CLOSE_BRACKET:
                after = _after_link_target(data, position, end)
                if after >= 0:
                    count = add_edit(edits, count, position, after, NOTHING, True)
            else:
                after, hides = _read_emphasis(data, position, start, end, kinds)
                if hides:
                    count = add_edit(edits, count, position, after, NOTHING, True)
            position = next_markup(data, max(after, position + 1), end)
        edits.bounds[document + 1] = count


@inlined
def next_markup(data: Bytes, position: int, end: int) -> int:
    """Find the next byte that may begin markup: `<`, `*`, `&`, or one from `]` to the backtick."""
    while position < end:
        candidates = bytes_between(data, position, _LESS, _LESS) | bytes_between(data, position, _STAR, _STAR)
        candidates |= bytes_between(data, position, _AMPERSAND, _AMPERSAND)
        candidates |= bytes_between(data, position, CLOSE_BRACKET, _BACKTICK)
        if candidates:
            return min(position + lowest_bit(candidates), end)
        position += BLOCK
    return end


def _keys_of(names: list[str]) -> Hashes:
    packed = arrays.strings(names)
    keys = np.empty(len(names), np.uint64)
    _hash_names(arrays.bytes_in(packed), arrays.offsets_in(packed), keys)
    return keys


@kernel
def _hash_names(data: Bytes, offsets: Ints, keys: Hashes) -> None:
    for index in range(len(keys)):
        keys[index] = hash_bytes(data, offsets[index], offsets[index + 1])


# HTML.


@step
def _read_html_tag(
    data: Bytes, start: int, end: int, names: HtmlNames, may_search: bool
) -> tuple[int, int, bool]:
    """Return where a tag ends (-1 for none), the code point that stands for it, and `may_search`.

    After one comment or script that is never closed, no other end is searched for, so time stays linear.
    """
    if start + 3 < end and data[start + 1] == _BANG:
        if data[start + 2] == HYPHEN and data[start + 3] == HYPHEN:
            after = _after_comment(data, start + 4, end) if may_search else -1
            return after, NOTHING, after >= 0
        after = find_byte(data, start, min(end, start + 4 * _LONGEST_NAME), _GREATER)
        is_doctype = (
            _html_name_end(data, start + 2, end) == start + len("<!doctype")
            and after < end
            and data[after] == _GREATER
        )
        return after + 1 if is_doctype else -1, NOTHING, may_search
    name = start + 1 + (start + 1 < end and data[start + 1] == _SLASH)
    name_end = _html_name_end(data, name, end)
    role = roles_of(names.tags, hash_bytes(data, name, name_end)) if name_end > name else 0
    after = _html_tag_end(data, name_end, end) if role else -1
    if role == _HIDING and after >= 0 and name == start + 1 and may_search and data[after - 2] != _SLASH:
        closed = _after_closing_tag(data, name, name_end, after, end)
        after = max(after, closed)
        may_search = closed >= 0
    if role == _INLINE:
        point = NOTHING
    elif role == _CELL:
        point = BLANK
    elif role == _LINE:
        point = LINE_FEED
    else:
        point = PARAGRAPH_SEPARATOR
    return after, point, may_search


@step
def _html_name_end(data: Bytes, start: int, end: int) -> int:
    position = start
    end = min(end, start + _LONGEST_NAME)
    while position < end and (
        SMALL_A <= data[position] | _LOWER_CASE <= SMALL_Z or DIGIT_0 <= data[position] <= DIGIT_9
    ):
        position += 1
    return position


@step
def _html_tag_end(data: Bytes, position: int, end: int) -> int:
    """Go from the end of a tag's name to the end of the tag, or return -1.

    `a<b and c>d` is no tag, because it has words but no attribute with a value.
    """
    if position < end and not (
        data[position] <= BLANK or data[position] == _SLASH or data[position] == _GREATER
    ):
        return -1
    quote = 0
    has_words = False
    has_values = False
    for index in range(position, min(end, position + _LONGEST_TAG)):
        byte = data[index]
        if quote:
            quote = 0 if byte == quote else quote
        elif byte == _GREATER:
            return index + 1 if has_values or not has_words else -1
        elif byte == _LESS:
            break
        elif (byte == _QUOTE or byte == APOSTROPHE) and data[index - 1] == _EQUALS:
            quote = byte
        else:
            has_words = has_words or (byte > BLANK and byte != _SLASH)
            has_values = has_values or byte == _EQUALS
    return -1


@step
def _after_closing_tag(data: Bytes, name: int, name_end: int, position: int, end: int) -> int:
    """Return the end of the next tag that closes the one named `data[name:name_end]`, or -1."""
    key = hash_bytes(data, name, name_end)
    position = find_byte(data, position, end, _LESS) + 1
    while position < end:
        after = _html_name_end(data, position + 1, end)
        if data[position] == _SLASH and after > position + 1 and hash_bytes(data, position + 1, after) == key:
            return _html_tag_end(data, after, end)
        position = find_byte(data, position, end, _LESS) + 1
    return -1


@step
def _after_comment(data: Bytes, position: int, end: int) -> int:
    for index in range(position, end):
        if data[index] == _GREATER and data[index - 1] == HYPHEN and data[index - 2] == HYPHEN:
            return index + 1
    return -1


@step
def _read_entity(data: Bytes, start: int, end: int, names: HtmlNames) -> tuple[int, int]:
    """Return where an entity ends, and its code point, which is negative if this is no entity."""
    name = start + 1 + (start + 1 < end and data[start + 1] == HASH)
    after = _html_name_end(data, name, end)
    if after == name or after == end or data[after] != SEMICOLON:
        return after, -1
    if name > start + 1:
        point = _number_in(data, name, after)
        return after + 1, names.windows_points[point - 128] if 128 <= point < 160 else point
    entry = search_sorted(names.entities, int64(hash_bytes(data, name, after)))
    return after + 1, names.entity_points[entry] if entry >= 0 else -1


@step
def _number_in(data: Bytes, start: int, end: int) -> int:
    """Return the code point that `233` or `xE9` stands for, or -1 for anything else."""
    base = 16 if data[start] | _LOWER_CASE == _SMALL_X else 10
    value = 0
    for index in range(start + (base == 16), end):
        if data[index] <= DIGIT_9:
            digit = int64(data[index]) - DIGIT_0
        else:
            digit = int64(data[index] | _LOWER_CASE) - SMALL_A + 10
        if digit >= base or value > _LAST_CODE_POINT:
            return -1
        value = value * base + digit
    return value if 0 < value <= _LAST_CODE_POINT and not 0xD800 <= value <= 0xDFFF else -1


@step
def _add_entity(edits: Edits, count: int, start: int, end: int, point: int, kinds: Bytes) -> int:
    """Add the edit for an entity. One that means a space stays with the sentence before it."""
    if 0 <= point < len(kinds) and kinds[point] == SPACE:
        count = add_edit(edits, count, start, end, NOTHING, True)
        start = end
    return add_edit(edits, count, start, end, point, False) if point >= 0 else count


# Other XML.


@step
def _note_closed_names(data: Bytes, start: int, end: int, closed_names: Ints) -> None:
    """Note the names of all closing tags. A search from each opening tag would take quadratic time."""
    position = find_byte(data, start, end, _LESS)
    while position + 1 < end:
        if data[position + 1] == _SLASH:
            name_end = _xml_name_end(data, position + 2, end)
            if position + 2 < name_end < end and data[name_end] == _GREATER:
                closed_names[_name_slot(data, position + 2, name_end)] = end
        position = find_byte(data, position + 1, end, _LESS)


@step
def _xml_tag_end(data: Bytes, start: int, limit: int, end: int, closed_names: Ints) -> int:
    """Go from a `<` to the end of its tag, which must come before `limit`, or return -1.

    `end` is that of the document. A bare `<name>` is a tag only in a document that has `</name>` too.
    """
    if start + 1 >= limit:
        return -1
    if data[start + 1] == _BANG:
        return _declaration_end(data, start, limit)
    is_marked = data[start + 1] == _SLASH or data[start + 1] == _QUESTION
    name = start + 1 + is_marked
    name_end = _xml_name_end(data, name, limit)
    if name_end == name:
        return -1
    attributes_end = _after_attributes(data, name_end, limit)
    position = _after_spaces(data, attributes_end, limit)
    if position < limit and (data[position] == _SLASH or data[position] == _QUESTION):
        is_marked = is_marked or data[position] == _SLASH
        position += 1
    if position == limit or data[position] != _GREATER:
        return -1
    if is_marked or attributes_end > name_end or closed_names[_name_slot(data, name, name_end)] == end:
        return position + 1
    return -1


@step
def _declaration_end(data: Bytes, start: int, limit: int) -> int:
    """Pass a document type, or the opening of character data, which stays text. Return -1 for neither."""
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
def _xml_name_end(data: Bytes, start: int, end: int) -> int:
    """Return where the name ends, which is `start` if none begins there."""
    position = start
    while position < end:
        byte = data[position]
        may_begin = SMALL_A <= byte | _LOWER_CASE <= SMALL_Z or byte == _UNDERSCORE or byte >= 128
        may_follow = DIGIT_0 <= byte <= DIGIT_9 or byte == HYPHEN or byte == DOT or byte == COLON
        if not (may_begin or (may_follow and position > start)):
            break
        position += 1
    return position


@inlined
def _name_slot(data: Bytes, name: int, name_end: int) -> np.uint64:
    return hash_bytes(data, name, name_end) % np.uint64(_NAME_SLOTS)


@step
def _after_spaces(data: Bytes, position: int, end: int) -> int:
    while position < end and data[position] <= BLANK:
        position += 1
    return position


@step
def _after_attributes(data: Bytes, position: int, end: int) -> int:
    """Pass every `name="value"` that follows."""
    while True:
        name = _after_spaces(data, position, end)
        name_end = _xml_name_end(data, name, end)
        equals = _after_spaces(data, name_end, end)
        if name == position or name_end == name or equals == end or data[equals] != _EQUALS:
            return position
        opening = _after_spaces(data, equals + 1, end)
        if opening == end or (data[opening] != _QUOTE and data[opening] != APOSTROPHE):
            return position
        closing = find_byte(data, opening + 1, end, int64(data[opening]))
        if closing == end:
            return position
        position = closing + 1


# Markdown.


@step
def _after_link_target(data: Bytes, bracket: int, end: int) -> int:
    """Go from the closing bracket of `[text](address)` to its end. Return -1 if no address follows."""
    if bracket + 1 == end or data[bracket + 1] != OPEN_PARENTHESIS:
        return -1
    depth = 0
    is_address = False
    for index in range(bracket + 1, min(end, bracket + _LONGEST_TAG)):
        byte = data[index]
        if (byte <= BLANK and not is_address) or byte == LINE_FEED or byte == CLOSE_BRACKET:
            break
        is_address = (
            is_address or byte == _SLASH or byte == HASH or (byte == DOT and data[index - 1] > DIGIT_9)
        )
        depth += int64(byte == OPEN_PARENTHESIS) - int64(byte == CLOSE_PARENTHESIS)
        if depth == 0:
            return index + 1 if is_address else -1
    return -1


@step
def _read_emphasis(data: Bytes, first: int, start: int, end: int, kinds: Bytes) -> tuple[int, bool]:
    """Return where a run of `*`, `_` and backticks ends, and whether it hides a stop or splits a word."""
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
