"""The words that a language knows something about, as one hash table that kernels can search."""

import numpy as np

from opt_prep.core.arrays import Hashes
from opt_prep.jit.bits import ONE, ZERO
from opt_prep.jit.decorators import inlined, int64

# Roles, one bit each. Abbreviations are keyed as written, all others folded. An ending is keyed together
# with the letter before it.
STOP_WORD, LEFTOVER, ABBREVIATION, LEAD_IN, BEFORE_NUMBER, DANGLING, ENDING = (1 << bit for bit in range(7))
# An entry is a word's key with its roles in place of the lowest byte.
_ROLES, _SHIFT = np.uint64(0xFF), np.uint64(8)


def build_table(keys_by_role: dict[int, Hashes]) -> Hashes:
    roles: dict[int, int] = {}
    for role, keys in keys_by_role.items():
        for key in (keys >> _SHIFT).tolist():
            roles[key] = roles.get(key, 0) | role
    table = np.zeros(8 << len(roles).bit_length(), np.uint64)
    for key in sorted(roles):
        slot = key % len(table)
        while table[slot]:
            slot = (slot + 1) % len(table)
        table[slot] = key << 8 | roles[key]
    return table


@inlined
def roles_of(table: Hashes, key: np.uint64) -> int:
    mask = np.uint64(len(table) - 1)
    slot = key >> _SHIFT & mask
    while table[slot] != ZERO and table[slot] ^ key > _ROLES:
        slot = (slot + ONE) & mask
    return int64(table[slot] & _ROLES)
