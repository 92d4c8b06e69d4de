"""`Corpus`, the one way to number documents: those of files, tables, an index, a set of pairs or a run."""

import array
import json
import logging
import pickle
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import InputError
from opt_prep.base.resources import ordered_map
from opt_prep.base.schema import METADATA_KEY
from opt_prep.corpus.document import UNREAD, Document, Text, as_text
from opt_prep.corpus.extraction.kinds import extractor_version
from opt_prep.files.backends import SpillFile, using_temporary_folder
from opt_prep.files.content import read
from opt_prep.files.values import joined

# In results, it follows the id of a text whose file or row now holds an unrelated one.
EARLIER_TEXT = " (earlier text)"
# Takes a document's number and its row, and returns the row with its text.
TextReader = Callable[[int, Document], Document]
_log = logging.getLogger(__name__)
_MEMORY_BYTES = 4 << 20
_BATCH_BYTES = 8 << 20
_Item = TypeVar("_Item")


class Corpus:
    """A table of `Document` rows, which are numbered from 0 in the order in which they were added.

    A row either holds its text, or has a reader that fetches the text when it is asked for. The rows wait in
    a temporary file, so memory holds 24 bytes for each. Once it is filled, threads may share a corpus.
    """

    def __init__(self, make_again: Callable[[], "Corpus"] | None = None) -> None:
        """Only a corpus with `make_again` can be pickled. The other process calls that."""
        # For each document, the bytes of plain text that would take about as long to work through.
        self.sizes = array.array("q")
        # False if some text has to be downloaded or extracted.
        self.is_plain = True
        # The files, tables and indexes that a user named for it, which no output may replace.
        self.locations: list[str] = []
        self._make_again = make_again
        self._rows = SpilledList[tuple[Any, ...]]()
        self._readers: list[TextReader | None] = []
        self._ids: _IdIndex | None = None
        self._ids_lock = threading.Lock()

    def __reduce__(self) -> tuple[Callable[[], "Corpus"], tuple[()]]:
        if self._make_again is None:
            raise TypeError("this corpus lies in temporary files, which no other process can open")
        return self._make_again, ()

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, number: int) -> Document:
        """The row as it was added. Use `read` or `text` to be sure of its text."""
        return Document._make(self._rows[number])

    def __iter__(self) -> Iterator[Document]:
        return map(self.__getitem__, range(len(self)))

    def add(self, document: Document, reader: TextReader | None = None, size: int | None = None) -> int:
        """Returns its number. Its `size` is that of its text, or its `length`, unless one is given."""
        number = len(self)
        if size is None:
            size = len(as_text(document.text)) or document.length or 0
        self._rows.append(tuple(document))
        self._readers.append(reader)
        self.sizes.append(size)
        if self._ids is not None:
            self._ids.add(document, number)
        return number

    def read(self, number: int) -> Document:
        """The row with its text. A file that cannot be read comes with its `fault` and an empty text."""
        reader = self._readers[number]
        return reader(number, self[number]) if reader else self[number]

    def text(self, number: int) -> Text:
        return self.read(number).text

    def ids(self) -> Iterator[str]:
        return (document.id for document in self)

    def numbers_of(self, name: str) -> list[int]:
        """The documents with exactly this id and no fault, the latest first. Only an index has several."""
        with self._ids_lock:
            if self._ids is None:
                # Most corpora are never asked for an id, so the first question makes the index.
                ids = _IdIndex()
                for number, document in enumerate(self):
                    ids.add(document, number)
                self._ids = ids
            return self._ids.numbers_of(name)

    def versions(self, name: str) -> Iterator[Document]:
        """Reads the documents that a cell or a result means by this name, the latest first."""
        numbers = self.numbers_of(name) or self.numbers_of(name.removesuffix(EARLIER_TEXT).strip())
        return map(self.read, numbers)


class TextTable:
    """The texts of a corpus as the rows of `opt-prep extract`. `rejected` says what `batches` has skipped."""

    def __init__(self, corpus: Corpus, skip: bool) -> None:
        self._corpus = corpus
        self._skip = skip
        metadata = {METADATA_KEY: json.dumps({"extractor": extractor_version()})}
        self.schema = pa.schema([("id", pa.string()), ("text", pa.large_string())], metadata)
        self.rejected: dict[str, str] = {}

    def batches(self, jobs: int | None, progress: Callable[[int], object]) -> Iterator[pa.RecordBatch]:
        """Extracts the texts on `jobs` threads, and yields them in order."""
        ids: list[str] = []
        texts: list[bytes] = []
        size = 0
        documents = ordered_map(self._corpus.read, range(len(self._corpus)), jobs)
        for name, document in zip(self._corpus.ids(), documents, strict=True):
            progress(1)
            if document.fault:
                self._reject(name, document.fault)
            elif UNREAD in document.notes:
                self.rejected[name] = f"{name} {UNREAD}"
            else:
                ids.append(name)
                texts.append(as_text(document.text))
                size += len(texts[-1])
            if size >= _BATCH_BYTES:
                yield self._batch(ids, texts)
                ids = []
                texts = []
                size = 0
        if ids:
            yield self._batch(ids, texts)

    def _reject(self, name: str, fault: str) -> None:
        error = InputError(fault)
        if not self._skip:
            raise InputError(f"{error}. With --on-error skip, the other documents are written")
        self.rejected[name] = str(error)
        _log.warning("skipped: %s", error)

    def _batch(self, ids: list[str], texts: list[bytes]) -> pa.RecordBatch:
        return pa.RecordBatch.from_arrays([arrays.strings(ids), joined(texts)], schema=self.schema)


class SpilledList(Generic[_Item]):
    """A list of pickled items, which moves to a temporary file once it is large. Threads may read it."""

    def __init__(self) -> None:
        self._file = SpillFile(_MEMORY_BYTES)
        self._offsets = array.array("q", [0])
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._offsets) - 1

    def __getitem__(self, number: int) -> _Item:
        start = self._offsets[number]
        end = self._offsets[number + 1]
        with self._lock:
            self._file.seek(start)
            stored = read(self._file, end - start)
        return pickle.loads(stored)

    def append(self, item: _Item) -> None:
        self._offsets.append(self._offsets[-1] + self._file.write(pickle.dumps(item)))


class _IdIndex:
    """The numbers that each id has. A database without a name is gone however the process ends."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._execute("PRAGMA cache_size = -32768")
        self._execute("CREATE TABLE ids (id TEXT, number INTEGER, PRIMARY KEY (id, number)) WITHOUT ROWID")

    def add(self, document: Document, number: int) -> None:
        if not document.fault:
            self._execute("INSERT INTO ids VALUES (?, ?)", document.id, number)

    def numbers_of(self, name: str) -> list[int]:
        rows = self._execute("SELECT number FROM ids WHERE id = ? ORDER BY number DESC", name)
        return [number for (number,) in rows]

    def _execute(self, statement: str, *values: object) -> list[Any]:
        try:
            return self._database.execute(statement, values).fetchall()
        except sqlite3.OperationalError as error:
            # The disk is full, which is reported as for any other temporary file.
            with using_temporary_folder():
                raise OSError(error) from None
