"""From the scan to a verdict on each document, and to the log that says why."""

import json
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from opt_prep.cleaning.benchmark import Item
from opt_prep.cleaning.candidates import find_pairs
from opt_prep.cleaning.corpus import FIELD_END, CorpusFile
from opt_prep.cleaning.duplicates import Duplicate, DuplicateFinder
from opt_prep.cleaning.loss import EXCERPT_CHARACTERS, Cover
from opt_prep.cleaning.options import CleaningOptions
from opt_prep.cleaning.scan import ScanFile, ScanTask, scanned_parts
from opt_prep.cleaning.sought import HeldItem
from opt_prep.core import arrays
from opt_prep.core.arrays import Flags, Hashes, Ints
from opt_prep.core.errors import OptPrepError
from opt_prep.core.printable import without_password
from opt_prep.core.settings import Settings
from opt_prep.core.threads import ordered_map
from opt_prep.core.wording import shortened
from opt_prep.documents.spilled import SpilledList
from opt_prep.storage.folder import FolderStore


class ScannedCorpus:
    """Its documents are numbered in input order."""

    def __init__(self, store: FolderStore, corpus: Sequence[CorpusFile], tasks: Sequence[ScanTask]) -> None:
        self._corpus = corpus
        self._parts: list[ScanFile] = []
        self.faults: dict[int, str] = {}
        self.partly_unread: list[int] = []
        self.held_items: dict[int, list[HeldItem]] = {}
        part_bounds = [0]
        file_sizes: list[int] = []
        for task in tasks:
            if task.lane:
                continue
            parts = scanned_parts(store, task.first_file)
            if parts is None:
                raise OptPrepError(f"{store.location} was removed or overwritten during this run")
            first = part_bounds[-1]
            for part in parts:
                part_bounds.append(self._add_part(part, part_bounds[-1]))
            file_sizes += [part_bounds[-1] - first] if task.files[0].is_table else [1] * len(task.files)
        self._part_bounds = np.array(part_bounds)
        self.file_bounds = arrays.offsets_of(file_sizes)

    def __len__(self) -> int:
        return int(self._part_bounds[-1])

    def hashes(self) -> Hashes:
        return np.concatenate([np.empty((0, 2), np.uint64), *(part.hashes() for part in self._parts)])

    def features(self) -> tuple[Hashes, Ints]:
        features = [np.empty(0, np.uint64)]
        sizes = [np.empty(0, np.int64)]
        for part in self._parts:
            part_features, bounds = part.features()
            features.append(part_features)
            sizes.append(np.diff(bounds))
        return np.concatenate(features), arrays.offsets_of(np.concatenate(sizes))

    def texts(self, ascending: Ints, jobs: int | None) -> Iterator[bytes]:
        for texts in ordered_map(lambda task: task[0].texts(task[1]), self._by_part(ascending), jobs):
            yield from texts

    def places(self, ascending: Ints) -> Iterator["_Whereabouts"]:
        ids = []
        for part, documents in self._by_part(ascending):
            part_ids = part.ids()
            ids += [part_ids[document] for document in documents]
        files = np.searchsorted(self.file_bounds, ascending, "right") - 1
        rows = ascending - self.file_bounds[files] + 1
        for name, number, row in zip(ids, files.tolist(), rows.tolist(), strict=True):
            file = self._corpus[number]
            yield _Whereabouts(name, without_password(file.label), row if file.is_table else None)

    def _add_part(self, part: ScanFile, first: int) -> int:
        """Returns the number of the next part's first document."""
        notes = part.notes()
        self._parts.append(part)
        self.faults |= {first + document: fault for document, fault in notes.faults}
        self.partly_unread += [first + document for document in notes.partly_unread]
        for held in notes.held_items:
            self.held_items.setdefault(first + held.text, []).append(held)
        return first + notes.documents

    def _by_part(self, ascending: Ints) -> Iterator[tuple[ScanFile, list[int]]]:
        """The parts that have some of these documents, with their numbers there."""
        edges = np.searchsorted(ascending, self._part_bounds)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            documents = ascending[edges[number] : edges[number + 1]] - self._part_bounds[number]
            yield self._parts[number], documents.tolist()


class _Whereabouts(NamedTuple):
    id: str
    file: str
    # From 1. None for a document that is a file.
    row: int | None


def find_duplicates(
    scanned: ScannedCorpus, options: CleaningOptions, settings: Settings, jobs: int | None
) -> dict[int, Duplicate]:
    """Among the documents that could be read and hold no item."""
    if options.duplicates == "none":
        return {}
    takes_part = np.ones(len(scanned), np.bool_)
    takes_part[[*scanned.faults, *scanned.held_items]] = False
    first_equals = _first_equals(scanned.hashes(), takes_part)
    copies = np.flatnonzero(first_equals != np.arange(len(scanned)))
    takes_part[copies] = False
    duplicates = _near_duplicates(scanned, takes_part, options, settings, jobs) if options.is_near else {}
    # A copy of a document that went goes for the same one.
    for_copies = dict(duplicates)
    firsts = np.setdiff1d(first_equals[copies], np.array(list(duplicates), np.int64))
    for first, text in zip(firsts.tolist(), scanned.texts(firsts, jobs), strict=True):
        excerpt = shortened(text[: 4 * EXCERPT_CHARACTERS + 4].decode(errors="ignore"), EXCERPT_CHARACTERS)
        for_copies[first] = Duplicate(first, Cover("exact", 1.0, excerpt, []))
    for copy, first in zip(copies.tolist(), first_equals[copies].tolist(), strict=True):
        duplicates[copy] = for_copies[first]
    return duplicates


def _first_equals(hashes: Hashes, takes_part: Flags) -> Ints:
    documents = np.flatnonzero(takes_part)
    keys = hashes[documents].view("V16").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    first_equals = np.arange(len(hashes))
    first_equals[documents] = documents[firsts[groups]]
    return first_equals


def _near_duplicates(
    scanned: ScannedCorpus, takes_part: Flags, options: CleaningOptions, settings: Settings, jobs: int | None
) -> dict[int, Duplicate]:
    candidates = find_pairs(*scanned.features(), takes_part, options)
    is_needed = np.zeros(len(scanned), np.bool_)
    is_needed[candidates.pairs] = True
    for witnesses in {group for groups in candidates.witnesses.values() for group in groups}:
        is_needed[list(witnesses)] = True
    needed = np.flatnonzero(is_needed)
    texts = SpilledList[bytes]()
    sizes = np.zeros(len(scanned), np.int64)
    for document, text in zip(needed.tolist(), scanned.texts(needed, jobs), strict=True):
        texts.append(text)
        sizes[document] = len(text)
    places = np.cumsum(is_needed) - 1
    finder = DuplicateFinder(
        candidates, lambda document: texts[places[document]], sizes, settings, options.threshold
    )
    return finder.find(jobs)


def log_lines(
    scanned: ScannedCorpus, duplicates: dict[int, Duplicate], items: Sequence[Item]
) -> Iterator[bytes]:
    removed = sorted([*duplicates, *scanned.held_items])
    named = sorted({*removed, *(duplicate.kept for duplicate in duplicates.values())})
    places = dict(zip(named, scanned.places(np.array(named, np.int64)), strict=True))
    for document in removed:
        how: Cover | HeldItem
        if document in duplicates:
            match = places[duplicates[document].kept]
            how = duplicates[document].cover
        else:
            how = max(scanned.held_items[document], key=lambda held: (held.kind == "exact", held.share))
            item = items[how.item]
            match = _Whereabouts(item.id, item.file, item.row)
        line: dict[str, Any] = {
            "id": places[document].id,
            "reason": "duplicate" if document in duplicates else "contaminated",
            "match_id": match.id,
            "share": how.share,
            "excerpt": how.excerpt.replace(FIELD_END, "\n"),
            "kind": how.kind,
            "lost": how.lost if isinstance(how, Cover) else None,
            "file": places[document].file,
            "row": places[document].row,
            "match_file": match.file,
            "match_row": match.row,
        }
        yield json.dumps(line).encode() + b"\n"
