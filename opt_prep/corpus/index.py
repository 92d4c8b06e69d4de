"""Reads the documents of a kept index, whose format docs/mining.md gives."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.corpus.corpus import TextReader
from opt_prep.corpus.document import Document, Text
from opt_prep.files import access, locations
from opt_prep.files.folder import BucketFile, FolderStore

INDEX_FORMAT_VERSION = 2
MANIFEST = access.INDEX_MANIFEST
SEGMENTS = "segments"
VECTORS = "vectors"
_ADDITIONS = "additions"
# A segment's buckets: the list of its documents, their postings by the top bits of a hash, and their texts.
_DOCUMENT_LIST = 0
WORD_PAIRS = range(1, 1 + 4096)
PATTERNS = range(WORD_PAIRS.stop, WORD_PAIRS.stop + 256)
FIRST_TEXT = PATTERNS.stop
_STORED_COLUMNS = Document._fields.index("notes") + 1
# No UTF-8 holds this byte. It stands before each sentence of a document that was given as a list.
_SENTENCE_MARK = b"\xff"


@dataclass(frozen=True)
class Segment(BucketFile):
    """One file of up to some thousand documents, in an index or among the working files of a search."""

    # In an index, the real path that the index had when the segment was added. It is empty in format 1.
    home: str | None = None

    def documents(self) -> list[Document]:
        """Its rows, without their texts. A vacant row, whose document was removed, has no id."""
        return [Document(*columns) for columns in json.loads(self.read(_DOCUMENT_LIST))]

    def text(self, position: int) -> Text:
        return _text_in(self.read(FIRST_TEXT + position))

    def texts(self, count: int) -> list[Text]:
        return list(map(_text_in, self.read_each(FIRST_TEXT, FIRST_TEXT + count)))

    def reader(self, first: int) -> TextReader:
        """For a corpus in which its first document has this number, and the others follow."""
        return lambda number, document: document._replace(text=self.text(number - first))


class KeptIndex:
    """Any number of processes may read it while others add to it."""

    def __init__(self, location: PathName) -> None:
        self.store = FolderStore(location)

    def manifest(self) -> dict[str, Any]:
        manifest = self._load(MANIFEST, "format_version")
        version = manifest["format_version"]
        if version not in range(1, INDEX_FORMAT_VERSION + 1):
            raise InputError(f"{self.store.location} has index format {version}; upgrade opt-prep to read it")
        return manifest

    def additions(self) -> list[dict[str, Any]]:
        """One for each command that added documents, in order. Its `key` stands for all that it was given."""
        count = len(self.store.entries(_ADDITIONS))
        return [self._load(addition_name(number), "key", "segments") for number in range(count)]

    def segments(self, but: str | None = None) -> list[Segment]:
        """All segments in order, `but` for those of the additions that have this key."""
        return [
            Segment(self.store, name, addition.get("home", ""))
            for addition in self.additions()
            if addition["key"] != but
            for name in addition["segments"]
        ]

    def _load(self, name: str, *required_keys: str) -> dict[str, Any]:
        try:
            values = json.loads(self.store.read(name) or b"")
        except ValueError:
            values = None
        if not (isinstance(values, dict) and all(key in values for key in required_keys)):
            place = self.store.locate(name)
            raise InputError(f"{place} is missing or damaged; restore it, or make a new index")
        return values


def is_index(location: str) -> bool:
    return not locations.is_web(location) and access.look_up(locations.join(location, MANIFEST)) is not None


def addition_name(number: int) -> str:
    return f"{_ADDITIONS}/{number:06}.json"


def real_path(location: str) -> str:
    """A path that is the same for all spellings. It drops a URL's query, which may be a secret signature."""
    location = location.removeprefix("file://")
    if locations.is_remote(location):
        return locations.as_unicode(location.partition("?")[0])
    return os.path.realpath(location)


def list_bucket(documents: Iterable[Document]) -> bytes:
    return json.dumps([document[:_STORED_COLUMNS] for document in documents]).encode()


def text_bucket(text: Text) -> bytes:
    return text if isinstance(text, bytes) else _SENTENCE_MARK.join([b"", *text])


def _text_in(bucket: bytes) -> Text:
    return bucket.split(_SENTENCE_MARK)[1:] if bucket.startswith(_SENTENCE_MARK) else bucket
