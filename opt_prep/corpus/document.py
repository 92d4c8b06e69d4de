"""What a document is, wherever it came from: its columns, its text, and the hash of its text."""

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

# A text, or its sentences, in UTF-8.
Text = bytes | list[bytes]
# The note on a file that is listed among the documents although nothing can be read of it.
UNREAD = "is in a format that cannot be read; save it as .docx, .pdf or .txt"
# The hash's constants are hexadecimal digits of pi.
_HIGH_SEED = np.uint64(0xC0AC29B7C97C50DD)
_LOW_SEED = np.uint64(0x3F84D5B5B5470917)
_HIGH_MASK = np.uint64(0x9216D5D98979FB1B)
_LOW_MASK = np.uint64(0xD1310BA698DFB5AC)
_HASH_DIGITS = 32


class Document(NamedTuple):
    """One row of a `Corpus`. A column keeps its default until some stage has learnt its value.

    Equal hashes mean the same content, and equal ids the same name. Only the same `origin`, and in a table
    the same id too, mean the same place, where a later text may be a new version.

    An index stores the columns from `id` to `notes` by position, so their order must stay.
    """

    # For a file, its path as the user spelled it.
    id: str
    # A file's size and time. It is empty for a row of a table.
    version: str = ""
    # Why it could not be read.
    fault: str | None = None
    # The `fingerprints` of its text.
    hash: Sequence[int] = (0, 0)
    # How many different pairs of neighbouring words it has, and how many sentences.
    word_pairs: int = 0
    sentences: int = 0
    # The real path of its file or table. Index format 1 has none of the columns from here on.
    origin: str | None = None
    # The file, folder, table or index by which the user named it.
    collection: str = ""
    lang: str | None = None
    # These two are in code points. Only a PDF has pages.
    length: int | None = None
    page_starts: Sequence[int] = ()
    # Which parts of it could not be read, and whatever else a reader of the results should know.
    notes: Sequence[str] = ()
    # Its role in a run: "source", "target", or "both" if the documents were compared with each other.
    side: str | None = None
    # For a file, where it is opened.
    location: str = ""
    text: Text = b""


def as_text(text: Text) -> bytes:
    return text if isinstance(text, bytes) else b"\n\n".join(text)


def as_columns(texts: Sequence[Text]) -> tuple[pa.Array, pa.Array | None]:
    """A column of the plain texts, and one of the lists of sentences if any document is such a list."""
    plain = joined([text if isinstance(text, bytes) else b"" for text in texts])
    if all(isinstance(text, bytes) for text in texts):
        return plain, None
    return plain, sentence_lists([text if isinstance(text, list) else None for text in texts])


def as_texts(column: pa.Array) -> list[Any]:
    """Each cell as a `Text`, or None."""
    binary = pa.list_(pa.large_binary()) if is_list(column.type) else pa.large_binary()
    return column.cast(binary).to_pylist()


def fingerprints(data: Bytes, offsets: Ints) -> Hashes:
    """A 128-bit hash, as two numbers, of each document `data[offsets[d]:offsets[d + 1]]`.

    It tells equal texts, and stands in for a missing id. It is not cryptographic.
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
