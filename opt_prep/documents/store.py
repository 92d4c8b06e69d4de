"""Documents by name, wherever they are kept."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from opt_prep.core.errors import InputError
from opt_prep.formats.table import Faults
from opt_prep.formats.values import is_list, joined, sentence_lists

# UTF-8: a text, or its sentences.
Document = bytes | list[bytes]


class DocumentStore(ABC):
    """Documents that can be looked up by name, or iterated as `(name, document)`. Threads may share one."""

    @abstractmethod
    def names(self) -> Sequence[str]:
        """Of all its documents, in a fixed order."""

    @abstractmethod
    def get(self, name: str) -> Document:
        """Raises `InputError` with the cause."""

    @abstractmethod
    def size(self, name: str) -> int:
        """About how many bytes a document has; 0 when it is not there."""

    @abstractmethod
    def fingerprint(self, names: Iterable[str]) -> str:
        """Changes when any of these documents does."""

    def __iter__(self) -> Iterator[tuple[str, Document]]:
        return ((name, self.get(name)) for name in self.names())

    def fetch(self, names: Sequence[str | None], faults: Faults) -> tuple[pa.Array, pa.Array | None]:
        """The texts, and the lists if any document is a list of sentences. None stands for a faulty row."""
        found: list[Document] = []
        for row, name in enumerate(names):
            try:
                found.append(b"" if name is None or row in faults else self.get(name))
            except InputError as error:
                faults[row] = str(error)
                found.append(b"")
        return as_columns(found)


def as_columns(documents: Sequence[Document]) -> tuple[pa.Array, pa.Array | None]:
    texts = joined([each if isinstance(each, bytes) else b"" for each in documents])
    lists = [each if isinstance(each, list) else None for each in documents]
    return texts, sentence_lists(lists) if any(each is not None for each in lists) else None


def as_documents(column: pa.Array) -> list[Any]:
    """Each cell as a `Document`, or None."""
    return column.cast(pa.list_(pa.large_binary()) if is_list(column.type) else pa.large_binary()).to_pylist()


def as_text(document: Document) -> bytes:
    return document if isinstance(document, bytes) else b"\n\n".join(document)
