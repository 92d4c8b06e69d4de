"""Changes to a kept index. A run works on its own segments, so what it adds never changes its pairs."""

import contextlib
import itertools
import json
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from opt_prep.core.arrays import Flags, Ints
from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.options import PathName
from opt_prep.core.settings import Settings
from opt_prep.core.wording import counted
from opt_prep.documents import index as kept
from opt_prep.documents.index import KeptIndex, Listed, Segment
from opt_prep.mining import postings
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.segments import write_segment
from opt_prep.storage import files, locations
from opt_prep.storage.claims import START_OVER
from opt_prep.storage.folder import FolderStore
from opt_prep.text.detection import AUTO
from opt_prep.text.scanner import scanner_for

_log = logging.getLogger(__name__)
_LOCK = f"{files.STATE_FOLDER}/lock"


def holds_index(index: KeptIndex) -> bool:
    """False for a new or empty folder. Any other that is no index is refused."""
    place = index.store.location
    try:
        names = index.store.entries().keys() - {files.STATE_FOLDER, "lost+found"}
    except NotADirectoryError:
        names = {place}
    if names and kept.MANIFEST not in names:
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
    return index.store.exists(kept.MANIFEST) and (
        index.manifest().get("word_tables") != scanner_for(settings).tables_hash()
    )


def turn_to_add(location: PathName | None, is_ranked: bool) -> contextlib.AbstractContextManager[None]:
    """For a run of `mine`, from before it looks at its index until its end.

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
    """Only one command at a time is inside this block."""
    return _marked(index.store) if locations.is_remote(index.store.location) else _locked(index.store)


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
        """Adds the documents that are new or changed. Every rank may do this, and again."""
        manifest = {
            "format_version": kept.INDEX_FORMAT_VERSION,
            "lang": self.settings.lang,
            "word_tables": scanner_for(self.settings).tables_hash(),
        }
        self.index.store.create(kept.MANIFEST, json.dumps(manifest, indent=1).encode())
        while not self._commit_as(len(self.index.additions())):
            pass
        return 1

    def _commit_as(self, number: int) -> bool:
        """False if another command has taken that number. So each addition has seen all those before it."""
        store = self.index.store
        earlier = self.index.segments()
        catalogue = Catalogue([*earlier, *self.segments])
        bounds = catalogue.bounds[len(earlier) :]
        lacking, previous = _lacking(catalogue, int(bounds[0]))
        if not lacking.any() and self.is_made():
            return True
        if lacking.any():
            self._refuse_unseen()
        names = []
        for segment, (first, end) in zip(self.segments, itertools.pairwise(bounds), strict=True):
            if lacking[first:end].any():
                names.append(f"{kept.SEGMENTS}/{number:06}-{self.key}-{segment.name.rpartition('-')[2]}")
                copy_documents(segment, Segment(store, names[-1]), lacking[first:end])
        manifest = self.index.manifest()
        if manifest["format_version"] < kept.INDEX_FORMAT_VERSION:
            manifest["format_version"] = kept.INDEX_FORMAT_VERSION
            store.put(kept.MANIFEST, json.dumps(manifest).encode())
        addition = {"key": self.key, "segments": names, "home": kept.real_path(store.location)}
        store.create(kept.addition_name(number), json.dumps(addition).encode())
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


def _lacking(catalogue: Catalogue, first_new: int) -> tuple[Flags, Ints]:
    """Which new documents differ from the index's last text in their place, and those last texts."""
    previous = np.full(len(catalogue.ids), -1)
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
            example = catalogue.ids[int(documents[0])]
            _log.info("%s: %s %s, such as %r", location, what, counted(len(documents), "document"), example)


def copy_documents(segment: Segment, to: Segment, wanted: Flags) -> None:
    """The others leave their places vacant."""
    listed = segment.documents()
    texts = segment.read_each(kept.FIRST_TEXT, kept.FIRST_TEXT + len(wanted))
    for number in np.flatnonzero(~wanted):
        listed[number] = Listed("")
        texts[number] = b""
    kept_postings = []
    for buckets in (kept.WORD_PAIRS, kept.PATTERNS):
        stored = segment.numbers(buckets.start, buckets.stop)
        kept_postings.append(stored[wanted[postings.documents_of(postings.places_of(stored))]])
    write_segment(to, listed, kept_postings, texts)
