"""What a document is, wherever it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Hashes, Ints
from opt_prep.base.batch import Documents
from opt_prep.base.bits import folded_product, load_eight, load_up_to_eight, mix
from opt_prep.base.kernels import kernel, step
from opt_prep.files.values import is_list, joined, sentence_lists

# UTF-8: a text, or its sentences.
Text = bytes | list[bytes]


class Document(NamedTuple):
    text: Text
    # In code points, for a PDF.
    page_starts: Sequence[int] = ()
    # What could not be read.
    notes: Sequence[str] = ()
    # None until it has been scanned.
    lang: str | None = None


def as_text(text: Text) -> bytes:
    return text if isinstance(text, bytes) else b"\n\n".join(text)


def as_columns(texts: Sequence[Text]) -> tuple[pa.Array, pa.Array | None]:
    """The plain texts, and the lists if any document is a list of sentences."""
    plain = joined([each if isinstance(each, bytes) else b"" for each in texts])
    lists = [each if isinstance(each, list) else None for each in texts]
    return plain, sentence_lists(lists) if any(each is not None for each in lists) else None


def as_texts(column: pa.Array) -> list[Any]:
    """Each cell as a `Text`, or None."""
    return column.cast(pa.list_(pa.large_binary()) if is_list(column.type) else pa.large_binary()).to_pylist()


# 128-bit hashes of documents, which stand in for missing ids. Not cryptographic.

# Hexadecimal digits of pi.
_A, _B = np.uint64(0xC0AC29B7C97C50DD), np.uint64(0x3F84D5B5B5470917)
_C, _D = np.uint64(0x9216D5D98979FB1B), np.uint64(0xD1310BA698DFB5AC)


def fingerprints(data: Bytes, offsets: Ints) -> Hashes:
    """Two numbers for each of the documents `data[offsets[d]:offsets[d + 1]]`."""
    hashes = np.empty((len(offsets) - 1, 2), np.uint64)
    _hash_documents(data, offsets, hashes)
    return hashes


def document_ids(documents: Documents, hashes: Hashes | None = None) -> pa.Array:
    """Those that the input gives, or else the fingerprints. Pass `hashes` if they are known."""
    if documents.ids is not None and not documents.ids.null_count:
        return documents.ids
    digits = hex_digits(fingerprints(*documents.content()) if hashes is None else hashes)
    return digits if documents.ids is None else documents.ids.fill_null(digits)


def hex_digits(hashes: Hashes) -> pa.Array:
    return arrays.text(hashes.astype(">u8").tobytes().hex().encode(), np.arange(len(hashes) + 1) * 32)


@step
def _hash_document(data: Bytes, position: int, end: int) -> tuple[np.uint64, np.uint64]:
    high, low = _A ^ np.uint64(end - position), _B
    while position < end:
        if position + 16 <= end:
            first, second = load_eight(data, position), load_eight(data, position + 8)
        else:
            first = load_up_to_eight(data, position, end - position)
            second = load_up_to_eight(data, position + 8, end - position - 8)
        high = folded_product(first ^ _C, second ^ high)
        low = folded_product(second ^ _D, first ^ low)
        position += 16
    return mix(high), mix(low)


@kernel
def _hash_documents(data: Bytes, offsets: Ints, hashes: Hashes) -> None:
    for document in range(len(hashes)):
        hashes[document, 0], hashes[document, 1] = _hash_document(
            data, offsets[document], offsets[document + 1]
        )
