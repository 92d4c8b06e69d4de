"""Sentences of one document that have the same set of words."""

import numpy as np

from opt_prep.core.arrays import Hashes, Ints
from opt_prep.jit.bits import ONE, ZERO
from opt_prep.jit.decorators import inlined, kernel
from opt_prep.similarity.terms import SideTerms


def find_originals(side: SideTerms, word_ids: Hashes) -> Ints:
    """For each sentence, the first in its document with the same words. One without words repeats nothing."""
    count = len(side.term_bounds) - 1
    table = np.full(4 << int(np.diff(side.bounds).max()).bit_length(), -1, np.int64)
    originals = np.empty(count, np.int64)
    _fill_originals(side, word_ids, table, np.empty(count, np.uint64), originals)
    return originals


@inlined
def _signature(side: SideTerms, sentence: int, word_ids: Hashes) -> np.uint64:
    signature = ZERO
    for term in side.terms[side.term_bounds[sentence] : side.term_bounds[sentence + 1]]:
        signature += word_ids[term]
    return signature


@kernel
def _fill_originals(
    side: SideTerms, word_ids: Hashes, table: Ints, signatures: Hashes, originals: Ints
) -> None:
    mask = np.uint64(len(table) - 1)
    for document in range(len(side.bounds) - 1):
        first = side.bounds[document]
        for sentence in range(first, side.bounds[document + 1]):
            signature = signatures[sentence] = _signature(side, sentence, word_ids)
            slot = signature & mask
            # Entries of earlier documents count as free.
            while table[slot] >= first and signatures[table[slot]] != signature:
                slot = (slot + ONE) & mask
            if table[slot] < first or signature == ZERO:
                table[slot] = sentence
            originals[sentence] = table[slot]
