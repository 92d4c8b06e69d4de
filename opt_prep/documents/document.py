"""What a document is, wherever it came from."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from opt_prep.formats.values import is_list, joined, sentence_lists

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
