"""Compiled steps that find where a JSON value ends, and check its syntax on the way (RFC 8259).

Each returns a place beyond `end` for a value that is malformed. NaN, which pandas and Python write for a
missing value, is allowed and is null.
"""

import numpy as np

from opt_prep.core.arrays import Bytes
from opt_prep.jit.bits import BLOCK, bytes_between, load_up_to_eight
from opt_prep.jit.decorators import inlined, step
from opt_prep.jit.intrinsics import lowest_bit

# Kinds of value. An absent member is null too.
NULL, BOOLEAN, WHOLE, FRACTION, STRING, LIST, OBJECT = range(7)

QUOTE, BACKSLASH, COMMA, COLON, SPACE, LETTER_U = b'"\\,: u'
# In ASCII a closing bracket stands two places after its opening one.
OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT = b"[]{}"
_MINUS, _PLUS, _POINT, _ZERO, _NINE, _E, _TAB, _FEED, _RETURN = b"-+.09e\t\n\r"
_NULL, _NAN, _TRUE, _FALSE = (
    np.uint64(int.from_bytes(word, "little")) for word in (b"null", b"NaN", b"true", b"false")
)
# What each byte stands for after a backslash, and as a hexadecimal digit; -1 for nothing.
ESCAPES, _DIGITS = np.full((2, 256), -1, np.int32)
ESCAPES[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_DIGITS[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inlined
def skip_space(data: Bytes, position: int, end: int) -> int:
    while position < end and (
        data[position] == SPACE
        or data[position] == _FEED
        or data[position] == _RETURN
        or data[position] == _TAB
    ):
        position += 1
    return position


@inlined
def code_unit(data: Bytes, position: int, end: int) -> int:
    """The value of the `\\uXXXX` that stands here, or a negative number."""
    if position + 6 > end or data[position] != BACKSLASH or data[position + 1] != LETTER_U:
        return -1
    value = 0
    for offset in range(2, 6):
        value = value << 4 | _DIGITS[data[position + offset]]
    return value


@step
def string_end(data: Bytes, position: int, end: int) -> int:
    """From an opening quote to just after the closing one."""
    position += 1
    while position < end:
        found = bytes_between(data, position, QUOTE, QUOTE) | bytes_between(data, position, 0, SPACE - 1)
        found |= bytes_between(data, position, BACKSLASH, BACKSLASH)
        if not found:
            position += BLOCK
            continue
        position += lowest_bit(found)
        if data[position] == QUOTE:
            return position + 1
        if data[position] != BACKSLASH or position + 1 >= end:
            break
        if ESCAPES[data[position + 1]] < 0 and code_unit(data, position, end) < 0:
            break
        position += 2
    return end + 1


@step
def after_key(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """From where a member begins: where its key ends, and where its value begins."""
    if position >= end or data[position] != QUOTE:
        return end + 1, end + 1
    after = string_end(data, position, end)
    colon = skip_space(data, after, end)
    return after, skip_space(data, colon + 1, end) if colon < end and data[colon] == COLON else end + 1


@inlined
def _digits_end(data: Bytes, start: int, end: int) -> int:
    position = start
    while position < end and _ZERO <= data[position] <= _NINE:
        position += 1
    return position if position > start else end + 1


@step
def _number_end(data: Bytes, position: int, end: int) -> tuple[int, int]:
    position += data[position] == _MINUS
    whole = position + 1 if position < end and data[position] == _ZERO else _digits_end(data, position, end)
    position = _digits_end(data, whole + 1, end) if whole < end and data[whole] == _POINT else whole
    if position < end and data[position] | 32 == _E:
        signed = position + 1 < end and (data[position + 1] == _MINUS or data[position + 1] == _PLUS)
        position = _digits_end(data, position + 1 + signed, end)
    return position, WHOLE if position == whole else FRACTION


@step
def _scalar_end(data: Bytes, position: int, end: int) -> tuple[int, int]:
    """Where a value that is no container ends, and its kind."""
    if data[position] == QUOTE:
        return string_end(data, position, end), STRING
    if load_up_to_eight(data, position, min(end - position, 3)) == _NAN:
        return position + 3, NULL
    word = load_up_to_eight(data, position, min(end - position, 4))
    if word == _NULL or word == _TRUE:
        return position + 4, NULL if word == _NULL else BOOLEAN
    if load_up_to_eight(data, position, min(end - position, 5)) == _FALSE:
        return position + 5, BOOLEAN
    return _number_end(data, position, end)


@step
def _container_end(data: Bytes, position: int, end: int, brackets: Bytes) -> tuple[int, int]:
    """Where a list or object ends, and how deep it is nested. `brackets` holds those that are open."""
    depth, deepest, wants_value = 0, 0, True
    while position < end:
        byte, next_member = data[position], False
        if wants_value and (byte == OPEN_LIST or byte == OPEN_OBJECT):
            brackets[depth] = byte
            depth, deepest, position = depth + 1, max(deepest, depth + 1), skip_space(data, position + 1, end)
            wants_value = next_member = position < end and data[position] != byte + 2
        elif wants_value:
            position, wants_value = skip_space(data, _scalar_end(data, position, end)[0], end), False
        elif byte == COMMA:
            position, wants_value, next_member = skip_space(data, position + 1, end), True, True
        elif byte != brackets[depth - 1] + 2:
            break
        elif depth == 1:
            return position + 1, deepest
        else:
            depth, position = depth - 1, skip_space(data, position + 1, end)
        if next_member and brackets[depth - 1] == OPEN_OBJECT:
            position = after_key(data, position, end)[1]
    return end + 1, deepest


@step
def value_end(data: Bytes, position: int, end: int, brackets: Bytes) -> tuple[int, int, int]:
    """Where the value that starts here ends, its kind, and how deep it is nested."""
    if position >= end:
        return end + 1, NULL, 0
    if data[position] == OPEN_LIST or data[position] == OPEN_OBJECT:
        after, depth = _container_end(data, position, end, brackets)
        return after, LIST if data[position] == OPEN_LIST else OBJECT, depth
    after, kind = _scalar_end(data, position, end)
    return after, kind, 0
