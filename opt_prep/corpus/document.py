"""What a document is, wherever it came from: its columns and its text."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import pyarrow as pa

from opt_prep.files.values import is_list, joined, sentence_lists

# A text, or its sentences, in UTF-8.
Text = bytes | list[bytes]
# The note on a file that is listed among the documents although nothing can be read of it.
UNREAD = "is in a format that cannot be read; save it as .docx, .pdf or .txt"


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
