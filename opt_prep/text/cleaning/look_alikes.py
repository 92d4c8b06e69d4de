"""Letters that were swapped for their doubles in another script, such as a Cyrillic о in an English word."""

from typing import NamedTuple

import numpy as np

from opt_prep.core.arrays import Bytes, Int32s, Ints
from opt_prep.jit.bits import BLOCK, ONE, bytes_between, low_bits
from opt_prep.jit.decorators import inlined, int64, kernel, step
from opt_prep.jit.utf8 import decode
from opt_prep.text.characters import MARK
from opt_prep.text.cleaning.edits import Edits, add_edit
from opt_prep.text.spans import kind_at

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
