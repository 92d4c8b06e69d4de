"""A kept index as a folder of documents. docs/mining.md gives its format."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opt_prep.base.errors import InputError
from opt_prep.base.options import PathName
from opt_prep.corpus.document import Text
from opt_prep.files import access, locations
from opt_prep.files.folder import BucketFile, FolderStore

INDEX_FORMAT_VERSION = 2
MANIFEST, ADDITIONS, SEGMENTS, VECTORS = access.INDEX_MANIFEST, "additions", "segments", "vectors"
# A segment's buckets: the list of its documents, their postings by the top bits of a hash, and their texts.
WORD_PAIRS, PATTERNS = range(1, 4097), range(4097, 4097 + 256)
FIRST_TEXT = PATTERNS.stop
# In results, it follows the id of a text whose file or row now holds an unrelated one.
EARLIER_TEXT = " (earlier text)"
# No UTF-8 holds this byte. It stands before each sentence of a document that was given as a list.
_SENTENCE = b"\xff"


class Listed(NamedTuple):
    """One document of a segment. One that could not be read has its `fault`. A vacant place has no id.

    Equal hashes are the same content, and equal ids the same name. Only the same `origin`, and in a table the
    same id too, are the same place, where a later text may be a new version.
    """

    id: str
    # A file's size and time. Empty for a row.
    version: str = ""
    fault: str | None = None
    # Of its text, in two halves.
    hash: Sequence[int] = (0, 0)
    word_pairs: int = 0
    sentences: int = 0
    # Format 1 ends here. The real path of the file or table, and how the user named it or its folder.
    origin: str | None = None
    collection: str = ""
    lang: str | None = None
    length: int | None = None
    page_starts: Sequence[int] = ()
    notes: Sequence[str] = ()


@dataclass(frozen=True)
class Segment(BucketFile):
    # In an index: the real path that the index had when the segment was added. Empty in format 1.
    home: str | None = None

    def documents(self) -> list[Listed]:
        return [Listed(*each) for each in json.loads(self.read(0))]

    def text(self, number: int) -> Text:
        return _from_bucket(self.read(FIRST_TEXT + number))

    def texts(self, count: int) -> list[Text]:
        return list(map(_from_bucket, self.read_each(FIRST_TEXT, FIRST_TEXT + count)))


def _from_bucket(stored: bytes) -> Text:
    return stored.split(_SENTENCE)[1:] if stored.startswith(_SENTENCE) else stored


def as_bucket(text: Text) -> bytes:
    return text if isinstance(text, bytes) else _SENTENCE.join([b"", *text])


def real_path(location: str) -> str:
    """The same for all spellings. A URL's query may be a signature, which changes and is secret."""
    location = location.removeprefix("file://")
    return (
        locations.as_unicode(location.partition("?")[0])
        if locations.is_remote(location)
        else os.path.realpath(location)
    )


def is_index(location: str) -> bool:
    return not locations.is_web(location) and access.look_up(locations.join(location, MANIFEST)) is not None


class KeptIndex:
    """Any number of processes may read it while others add to it."""

    def __init__(self, location: PathName) -> None:
        self.store = FolderStore(location)

    def manifest(self) -> dict[str, Any]:
        manifest = self._load(MANIFEST, "format_version")
        if (version := manifest["format_version"]) not in range(1, INDEX_FORMAT_VERSION + 1):
            raise InputError(f"{self.store.location} has index format {version}; upgrade opt-prep to read it")
        return manifest

    def additions(self) -> list[dict[str, Any]]:
        """One for each command that added documents, in order. `key` stands for all that it was given."""
        count = len(self.store.entries(ADDITIONS))
        return [self._load(addition_name(number), "key", "segments") for number in range(count)]

    def segments(self, but: str | None = None) -> list[Segment]:
        """In order, without those of the additions that have this key."""
        return [
            Segment(self.store, name, addition.get("home", ""))
            for addition in self.additions()
            if addition["key"] != but
            for name in addition["segments"]
        ]

    def _load(self, name: str, *keys: str) -> dict[str, Any]:
        try:
            values = json.loads(self.store.read(name) or b"")
            if all(key in values for key in keys):
                return dict(values)
        except (ValueError, TypeError):
            pass
        raise InputError(f"{self.store.locate(name)} is missing or damaged; restore it, or make a new index")


def addition_name(number: int) -> str:
    return f"{ADDITIONS}/{number:06}.json"
