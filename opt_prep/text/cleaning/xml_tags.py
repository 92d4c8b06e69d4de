"""Tags of any XML. Their names can be anything, so their form must tell them from `List<String>` or `a<b`."""

import numpy as np

from opt_prep.core.arrays import Bytes, Ints
from opt_prep.jit.bits import find_byte, hash_bytes
from opt_prep.jit.decorators import inlined, int64, step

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
