"""Changes to a kept index: its lock, adding the documents of a run, and removing documents.

A run works on its own segments, so what it adds never changes its pairs. A removal takes every version of a
document, and never guesses between two documents.
"""

import collections
import contextlib
import itertools
import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Flags, Ints
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, OptPrepError, UsageError
from opt_prep.base.messages import counted, shortened
from opt_prep.base.options import PathName
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Document, as_text
from opt_prep.corpus.index import (
    FIRST_TEXT,
    INDEX_FORMAT_VERSION,
    MANIFEST,
    PATTERNS,
    SEGMENTS,
    VECTORS,
    WORD_PAIRS,
    KeptIndex,
    Segment,
    addition_name,
    real_path,
)
from opt_prep.corpus.reading import outermost
from opt_prep.files import access, locations
from opt_prep.files.folder import DRAFTS, START_OVER, FolderStore
from opt_prep.mining.catalogue import Catalogue, is_file, moved_path
from opt_prep.mining.segments import documents_of, places_of, write_segment
from opt_prep.text.detection import AUTO
from opt_prep.text.scanner import scanner_for

_LOCK = f"{access.STATE_FOLDER}/lock"
_MOST_CHOICES_SHOWN = 20
_SHOWN_CHARACTERS = 50
_TAG_DIGITS = 8
_log = logging.getLogger(__name__)


def holds_index(index: KeptIndex) -> bool:
    """False for a new or empty folder. Any other that is no index is refused."""
    place = index.store.location
    try:
        names = index.store.entries().keys() - {access.STATE_FOLDER, "lost+found"}
    except NotADirectoryError:
        names = {place}
    if names and MANIFEST not in names:
        raise UsageError(f"{place} is no index of opt-prep; give --index a new or empty folder")
    return bool(names)


def language_of(index: KeptIndex, settings: Settings) -> str:
    """The `--lang` to use with it, since an index keeps the one that it was made for."""
    if not holds_index(index):
        return settings.lang
    language = str(index.manifest().get("lang"))
    if settings.lang not in (AUTO, language):
        raise UsageError(f"{index.store.location} was made for the language {language}; give that as --lang")
    return language


def is_outdated(index: KeptIndex, settings: Settings) -> bool:
    """Whether its documents were split into other words than they would be now."""
    return index.store.exists(MANIFEST) and (
        index.manifest().get("word_tables") != scanner_for(settings).tables_hash()
    )


def turn_to_add(location: PathName | None, is_ranked: bool) -> contextlib.AbstractContextManager[None]:
    """The lock that a run of `mine` holds from before it looks at its index until its end.

    Ranks must not wait for each other, and a lock on another store would outlast a killed run. So those take
    none, and `Addition.commit` refuses them if another command has added meanwhile.
    """
    if not location:
        return contextlib.nullcontext()
    index = KeptIndex(location)
    if is_ranked or locations.is_remote(index.store.location):
        return contextlib.nullcontext()
    # Somebody else's folder gets no lock file.
    holds_index(index)
    return turn_on(index)


def turn_on(index: KeptIndex) -> contextlib.AbstractContextManager[None]:
    """Takes a turn on the index: only one command at a time is inside this block."""
    return _marked(index.store) if locations.is_remote(index.store.location) else _locked(index.store)


@dataclass(frozen=True)
class Addition:
    """The documents of these segments are to be in the index. `key` stands for all that the run was given."""

    index: KeptIndex
    segments: Sequence[Segment]
    key: str
    settings: Settings
    # The names of the segments that other runs had added when this one was planned.
    compared_with: Sequence[str]

    def is_made(self) -> bool:
        return any(addition["key"] == self.key for addition in self.index.additions())

    def commit(self) -> int:
        """Adds the documents that are new or changed, as one step of progress. It is safe to do again."""
        manifest = {
            "format_version": INDEX_FORMAT_VERSION,
            "lang": self.settings.lang,
            "word_tables": scanner_for(self.settings).tables_hash(),
        }
        self.index.store.create(MANIFEST, json.dumps(manifest, indent=1).encode())
        is_done = False
        while not is_done:
            is_done = self._commit_as(len(self.index.additions()))
        return 1

    def _commit_as(self, number: int) -> bool:
        """Tries to be the addition with this number, and returns False if another command has taken it.

        In this way each addition has seen all those before it.
        """
        store = self.index.store
        earlier = self.index.segments()
        catalogue = Catalogue([*earlier, *self.segments])
        lacking, previous = _lacking(catalogue, first_new=int(catalogue.bounds[len(earlier)]))
        if not lacking.any() and self.is_made():
            return True
        if lacking.any():
            self._refuse_unseen()
        names = []
        for segment, first, end in catalogue.spans():
            if lacking[first:end].any():
                name_end = segment.name.rpartition("-")[2]
                name = f"{SEGMENTS}/{number:06}-{self.key}-{name_end}"
                _copy_documents(segment, Segment(store, name), lacking[first:end])
                names.append(name)
        manifest = self.index.manifest()
        if manifest["format_version"] < INDEX_FORMAT_VERSION:
            manifest["format_version"] = INDEX_FORMAT_VERSION
            store.put(MANIFEST, json.dumps(manifest).encode())
        addition = {"key": self.key, "segments": names, "home": real_path(store.location)}
        store.create(addition_name(number), json.dumps(addition).encode())
        if self.index.additions()[number]["key"] != self.key:
            store.remove(names)
            return False
        _log_changes(store.location, catalogue, previous)
        return True

    def _refuse_unseen(self) -> None:
        """Neither run would have the pairs between its documents and the other's."""
        if [segment.name for segment in self.index.segments(but=self.key)] != list(self.compared_with):
            raise OptPrepError(
                f"another command added to {self.index.store.location} meanwhile, so this one added nothing.",
                START_OVER,
            )


def remove_documents(index: KeptIndex, names: Sequence[str], table: str | None = None) -> int:
    """Removes all that the names mean, or else nothing. Returns how many versions there were."""
    index.manifest()
    with turn_on(index):
        catalogue = Catalogue(_all_segments(index))
        finder = _Finder(index.store.location, catalogue, names, table)
        is_removed = np.zeros(len(catalogue.corpus), np.bool_)
        for name in names:
            is_removed[finder.versions_of(name)] = True
        # The oldest go first, so that after a kill a name still finds what is left of its document.
        for segment, first, end in catalogue.spans():
            if is_removed[first:end].any():
                index.store.remove(index.store.entries(VECTORS))
                _copy_documents(segment, segment, ~is_removed[first:end])
        index.store.remove(index.store.entries(DRAFTS))
    return int(is_removed.sum())


@contextlib.contextmanager
def _locked(store: FolderStore) -> Iterator[None]:
    """The system ends this lock with its process, however that ends."""
    import filelock

    lock = filelock.FileLock(store.locate(_LOCK))
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            _log.info("Another command is changing %s. Waiting for it.", store.location)
            lock.acquire()
    except (OSError, NotImplementedError) as error:
        raise OptPrepError(f"cannot lock the index {store.location} to change it: {error}") from None
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def _marked(store: FolderStore) -> Iterator[None]:
    """Another store has no locks, but lets only one of several commands create a file."""
    name = f"{_LOCK}.json"
    mark = json.dumps({"token": os.urandom(8).hex()}).encode()
    store.create(name, mark)
    if store.read(name) != mark:
        raise OptPrepError(
            f"another command is changing {store.location}; try again when it has ended. "
            f"If it was killed, delete {store.locate(name)}"
        )
    try:
        yield
    finally:
        store.remove([name])


def _lacking(catalogue: Catalogue, first_new: int) -> tuple[Flags, Ints]:
    """Which new documents differ from the index's last text in their place, and those last texts."""
    previous = np.full(len(catalogue.corpus), -1)
    np.maximum.at(previous, catalogue.places[:first_new], np.arange(first_new))
    lacking = (previous < 0) | (catalogue.hashes[previous] != catalogue.hashes).any(axis=1)
    lacking[:first_new] = False
    lacking[list(catalogue.faults)] = False
    return lacking, previous[lacking & (previous >= 0)]


def _log_changes(location: str, catalogue: Catalogue, previous: Ints) -> None:
    is_unrelated = catalogue.current[previous]
    for documents, what in (
        (previous[~is_unrelated], "replaced the earlier version of"),
        (previous[is_unrelated], "kept an earlier, unrelated text under the name of"),
    ):
        if len(documents):
            example = catalogue.corpus[int(documents[0])].id
            _log.info("%s: %s %s, such as %r", location, what, counted(len(documents), "document"), example)


def _copy_documents(segment: Segment, to: Segment, wanted: Flags) -> None:
    """Writes a segment with only the `wanted` documents. The others leave their rows vacant."""
    documents = segment.documents()
    texts = segment.read_each(FIRST_TEXT, FIRST_TEXT + len(wanted))
    for position in np.flatnonzero(~wanted):
        documents[position] = Document("")
        texts[position] = b""
    kept_postings = []
    for buckets in (WORD_PAIRS, PATTERNS):
        postings = segment.numbers(buckets.start, buckets.stop)
        kept_postings.append(postings[wanted[documents_of(places_of(postings))]])
    write_segment(to, documents, kept_postings, texts)


class _Version(NamedTuple):
    """One text in the index, with its number and its row in the corpus."""

    number: int
    row: Document
    # The path of its file or table as it was recorded, and if that has moved together with the index.
    path: str
    moved_path: str
    # The same number for all that are surely one document.
    document: int

    @property
    def paths(self) -> tuple[str, str]:
        return self.path, self.moved_path

    @property
    def short_name(self) -> str:
        """What stays when its folder moves."""
        return self.file_name if is_file(self.row) else self.row.id

    @property
    def exact_name(self) -> str:
        """A name that no other document has, which a refusal offers."""
        tag = digest([self.row.origin, self.row.id, *self.row.hash])[:_TAG_DIGITS]
        return f"{self.row.id}@{tag}"

    @property
    def file_name(self) -> str:
        return locations.base_name(self.path)

    @property
    def path_end(self) -> tuple[str, str]:
        """The names of its folder and of its file or table."""
        return locations.base_name(locations.parent(self.path)), self.file_name

    def short_names(self) -> set[str]:
        """A file that was reached through a symbolic link has two short names."""
        if is_file(self.row):
            return {self.short_name, locations.base_name(self.row.id)}
        return {self.short_name}

    def is_gone(self) -> bool:
        """Whether its file or table may have moved. No other store is asked."""
        return not any(locations.is_remote(path) or os.path.exists(outermost(path)) for path in self.paths)


def _all_segments(index: KeptIndex) -> list[Segment]:
    """All segments in order, even those that a killed run has left and no addition lists."""
    homes = {segment.name: segment.home for segment in index.segments()}
    here = real_path(index.store.location)
    return [
        Segment(index.store, name, homes.get(name, here)) for name in sorted(index.store.entries(SEGMENTS))
    ]


class _Finder:
    """Works out which documents of an index some names mean. A name is a path, an id or an exact name.

    The *namesakes* of a name are the versions whose file name or id it could stand for. They are the only
    ones, with the other versions of their documents, that are held in memory.
    """

    def __init__(self, location: str, catalogue: Catalogue, names: Sequence[str], table: str | None) -> None:
        self._location = location
        self._catalogue = catalogue
        self._table = table
        self._namesakes: dict[str, list[_Version]] = {key: [] for name in names for key in _keys_of(name)}
        self._documents: dict[int, list[_Version]] = collections.defaultdict(list)
        for version in _versions_in(catalogue):
            for key in version.short_names():
                if key in self._namesakes:
                    self._namesakes[key].append(version)
                    self._documents[version.document] = []
        # A version may have been added under another name, through a symbolic link.
        for version in _versions_in(catalogue):
            if version.document in self._documents:
                self._documents[version.document].append(version)
        groups = np.arange(len(catalogue.corpus))
        for versions in filter(None, self._namesakes.values()):
            groups[[version.number for version in versions]] = versions[-1].number
        # Namesakes that have one number here have much the same text, wherever they lay.
        self._lineages = catalogue.last_versions_in(groups)

    def versions_of(self, name: str) -> list[int]:
        """The numbers of all versions of the one document with this name. Raises `InputError` otherwise."""
        namesakes = [version for key in _keys_of(name) for version in self._namesakes[key]]
        documents = {version.document for version in namesakes if version.exact_name == name}
        if not documents:
            named = [version for version in namesakes if self._is_named(version, name)]
            if not named:
                where = f" from {self._table}" if self._table else ""
                raise InputError(f"{self._location} has no document {name!r}{where}, so nothing was removed")
            moved = [
                other for other in namesakes if any(self._may_have_moved(version, other) for version in named)
            ]
            documents = {version.document for version in (*named, *moved)}
            if not self._are_one_that_moved(documents):
                raise self._refusal(name, documents)
        return [version.number for document in documents for version in self._documents[document]]

    def _is_named(self, version: _Version, name: str) -> bool:
        if self._table:
            return version.row.id == name and real_path(self._table) in version.paths
        if is_file(version.row):
            return (
                os.path.normpath(version.row.id) == os.path.normpath(name) or real_path(name) in version.paths
            )
        return version.row.id == name

    def _may_have_moved(self, version: _Version, other: _Version) -> bool:
        """Whether two namesakes may be one document, before and after its folder was moved or renamed."""
        if version.short_name != other.short_name or version.file_name != other.file_name:
            return False
        if version.paths == other.paths:
            return False
        has_same_path_end = version.path_end == other.path_end
        has_same_text = self._are_related(version, other)
        if has_same_path_end and has_same_text:
            return True
        earlier = version if version.number < other.number else other
        return (has_same_path_end or has_same_text) and earlier.is_gone()

    def _are_related(self, version: _Version, other: _Version) -> bool:
        return bool(self._lineages[version.number] == self._lineages[other.number])

    def _are_one_that_moved(self, documents: set[int]) -> bool:
        """Only if all signs agree: the end of the path, the text, and that the earlier places are empty."""
        histories = [self._documents[document] for document in sorted(documents)]
        for earlier, later in itertools.pairwise(histories):
            before = earlier[-1]
            after = later[0]
            if not (
                before.path_end == after.path_end and self._are_related(before, after) and before.is_gone()
            ):
                return False
        return True

    def _refusal(self, name: str, documents: set[int]) -> InputError:
        choices = []
        for document in sorted(documents)[:_MOST_CHOICES_SHOWN]:
            version = self._documents[document][-1]
            words = as_text(self._catalogue.corpus.text(version.number)).decode().split()
            opening = shortened(" ".join(words), _SHOWN_CHARACTERS)
            choices.append(f"  {version.exact_name}  from {version.path or 'a table'}: {opening!r}")
        return InputError(
            f"{name!r} may mean {len(documents):,} documents of {self._location}, so nothing was removed. "
            "Give those that should go by these names, or give a row's --table:",
            *choices,
        )


def _keys_of(name: str) -> set[str]:
    """The short names that a path, an id or an exact name may stand for."""
    without_tag = name.rpartition("@")[0] or name
    return {name, without_tag, *map(locations.base_name, (name, without_tag, real_path(name)))}


def _versions_in(catalogue: Catalogue) -> Iterator[_Version]:
    files_of_format_1: dict[str, int] = {}
    for segment, first, end in catalogue.spans():
        here = real_path(segment.store.location)
        for number in range(first, end):
            row = catalogue.corpus[number]
            if not row.id:
                continue
            # A file is one document whatever it held, but a table's id may have been used again.
            document = int(catalogue.identities[number] if is_file(row) else catalogue.successors[number])
            origin = row.origin or ""
            if row.origin is None and is_file(row):
                origin = real_path(row.id)
                document = files_of_format_1.setdefault(origin, document)
            moved = moved_path(origin, segment.home, here) if origin else ""
            yield _Version(number, row, origin, moved, document)
