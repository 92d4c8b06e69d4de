"""The hash of a document's text, which tells equal texts and stands in for a missing id."""

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.batch import Documents
from opt_prep.base.bits import folded_product, load_eight, load_up_to_eight, mix
from opt_prep.base.kernels import kernel, step

# The hash's constants are hexadecimal digits of pi.
_HIGH_SEED = np.uint64(0xC0AC29B7C97C50DD)
_LOW_SEED = np.uint64(0x3F84D5B5B5470917)
_HIGH_MASK = np.uint64(0x9216D5D98979FB1B)
_LOW_MASK = np.uint64(0xD1310BA698DFB5AC)
_HASH_DIGITS = 32


def fingerprints(data: Bytes, offsets: Ints) -> Hashes:
    """A 128-bit hash, as two numbers, of each document `data[offsets[d]:offsets[d + 1]]`.

    It is not cryptographic.
    """
    hashes = np.empty((len(offsets) - 1, 2), np.uint64)
    _hash_documents(data, offsets, hashes)
    return hashes


def document_ids(documents: Documents, hashes: Hashes | None = None) -> pa.Array:
    """The ids that the input gives, or else the fingerprints. Pass `hashes` if they are known."""
    if documents.ids is not None and not documents.ids.null_count:
        return documents.ids
    if hashes is None:
        hashes = fingerprints(*documents.content())
    digits = hex_digits(hashes)
    return digits if documents.ids is None else documents.ids.fill_null(digits)


def hex_digits(hashes: Hashes) -> pa.Array:
    digits = hashes.astype(">u8").tobytes().hex().encode()
    return arrays.text(digits, np.arange(len(hashes) + 1) * _HASH_DIGITS)


@step
def _hash_document(data: Bytes, position: int, end: int) -> tuple[np.uint64, np.uint64]:
    high = _HIGH_SEED ^ np.uint64(end - position)
    low = _LOW_SEED
    while position < end:
        if position + 16 <= end:
            first = load_eight(data, position)
            second = load_eight(data, position + 8)
        else:
            first = load_up_to_eight(data, position, end - position)
            second = load_up_to_eight(data, position + 8, end - position - 8)
        high = folded_product(first ^ _HIGH_MASK, second ^ high)
        low = folded_product(second ^ _LOW_MASK, first ^ low)
        position += 16
    return mix(high), mix(low)


@kernel
def _hash_documents(data: Bytes, offsets: Ints, hashes: Hashes) -> None:
    for document in range(len(hashes)):
        high, low = _hash_document(data, offsets[document], offsets[document + 1])
        hashes[document, 0] = high
        hashes[document, 1] = low
