"""A run of `clean`: it scans the corpus once, judges, and writes the two corpora and the log.

Each stage leaves whole files and does nothing where those are there, so any rank or rerun may do any of it.
"""

import collections
import functools
import itertools
import json
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, OptPrepError
from opt_prep.base.messages import shortened, without_password
from opt_prep.base.read_options import DocumentOptions, ReadOptions
from opt_prep.base.resources import ordered_map
from opt_prep.base.settings import Settings
from opt_prep.corpus.corpus import SpilledList
from opt_prep.corpus.listing import Place, refusal_of
from opt_prep.corpus.reading import outermost
from opt_prep.files.folder import BucketFile, DamagedFileError, FolderStore
from opt_prep.files.subsets import can_be_subset, subset
from opt_prep.files.writing import refuse_to_replace
from opt_prep.mining.cleaning.benchmark import HeldItem, Item, SoughtItems, choose_sought, read_items
from opt_prep.mining.cleaning.duplicates import Duplicate, DuplicateFinder, find_pairs
from opt_prep.mining.cleaning.holders import ItemSearch
from opt_prep.mining.cleaning.loss import EXCERPT_CHARACTERS, Cover
from opt_prep.mining.cleaning.record import KEPT, LOG, REMOVED, VERDICTS, CleaningRecord, CleaningSummary
from opt_prep.mining.cleaning.rows import (
    FIELD_END,
    CorpusFile,
    CorpusTable,
    file_bytes,
    fingerprint_of,
    list_corpus,
    list_places,
    needs_extractor,
)
from opt_prep.mining.cleaning.scan import CorpusScan, ScanFile, ScanTask, scan_tasks, scanned_parts
from opt_prep.mining.options import CleaningOptions
from opt_prep.runs.options import RunOptions
from opt_prep.runs.stages import Stage, Stages, run_stage

_log = logging.getLogger(__name__)
_MOST_BYTES_A_CHARACTER = 4


@dataclass(frozen=True)
class _Verdicts:
    """What the stage that judges leaves for those that write, as the four buckets of one file."""

    file: BucketFile

    def store(self, summary: CleaningSummary, file_bounds: Ints, is_removed: Flags, log: bytes) -> None:
        summary_json = json.dumps(asdict(summary)).encode()
        self.file.write([summary_json, file_bounds.tobytes(), is_removed.tobytes(), log])

    def summary(self) -> CleaningSummary:
        return CleaningSummary(**json.loads(self.file.read(0)))

    def removed_by_file(self) -> list[Flags]:
        """Returns, for each file of the corpus, whether each of its documents is removed."""
        file_bounds = self.file.numbers(1).tolist()
        is_removed = np.frombuffer(self.file.read(2), np.bool_)
        return [is_removed[first:end] for first, end in itertools.pairwise(file_bounds)]

    def log(self) -> bytes:
        return self.file.read(3)


@dataclass(frozen=True, kw_only=True)
class CleaningRun:
    inputs: Sequence[str]
    against: Sequence[str]
    out: FolderStore
    options: CleaningOptions
    reading: ReadOptions
    settings: Settings
    how: RunOptions
    stages: Stages

    def clean(self) -> CleaningSummary:
        record, benchmark = self._plan()
        old_summary = None if self.how.overwrite else record.finished_in_format_1()
        if old_summary:
            return old_summary
        corpus = record.corpus
        if self._verdicts.file.exists() and not self.how.overwrite:
            record.claim(overwrite=False)
        else:
            # What can be refused is refused before anything is removed or written.
            self._check_tables(corpus)
            sought = self._read_benchmark(benchmark)
            record.claim(self.how.overwrite)
            tasks = scan_tasks(corpus, self.how)
            self._scan(tasks, sought)
            self._judge(corpus, tasks, sought)
        self._write_documents(corpus)
        self._write_log()
        summary = self._verdicts.summary()
        record.finish(summary)
        record.warn_of_other_files()
        return summary

    @property
    def _verdicts(self) -> _Verdicts:
        return _Verdicts(BucketFile(self.out, VERDICTS))

    def _plan(self) -> tuple[CleaningRecord, list[Place]]:
        """Lists the corpus and the benchmark. It writes nothing, and all ranks plan the same."""
        places = list_places(self.inputs, self.reading)
        benchmark = list_places(self.against, self.reading)
        options = self.options.to_dict() | {"ignore_text": digest(self.settings.ignore_text)}
        options |= {name: getattr(self.settings, name) for name in ("lang", "markup", "meaning", "encoder")}
        options |= {
            name: getattr(self.reading, name) for name in DocumentOptions.declared() if name != "on_error"
        }
        record = CleaningRecord(
            out=self.out,
            options=options,
            corpus=list_corpus(places, self.reading),
            fingerprints=(fingerprint_of(benchmark, self.reading), fingerprint_of(places, self.reading)),
            are_plain=not needs_extractor([*benchmark, *places], self.reading),
        )
        record.check_folder()
        inputs = (outermost(place.location) for place in (*places, *benchmark))
        refuse_to_replace(map(self.out.locate, (KEPT, REMOVED, LOG)), inputs)
        return record, benchmark

    def _check_tables(self, corpus: Sequence[CorpusFile]) -> None:
        for file in corpus:
            if file.is_table:
                table = CorpusTable(file, self.reading, self.options.text_col)
                if not can_be_subset(table.table):
                    raise InputError(
                        f"{file.label} cannot be written again as it is; save it as CSV or Parquet"
                    )
                table.say_what_is_read()

    def _read_benchmark(self, benchmark: Sequence[Place]) -> SoughtItems:
        if self.settings.meaning != "off" and benchmark:
            from opt_prep.matching.meaning import check_models

            check_models(self.settings)
        return choose_sought(read_items(benchmark, self.options.against_col, self.reading), self.settings)

    def _scan(self, tasks: Sequence[ScanTask], sought: SoughtItems) -> None:
        """Reads every document once, for its hash, its features and the benchmark's items that it holds."""
        scan = CorpusScan(
            store=self.out,
            reading=self.reading,
            settings=self.settings,
            text_columns=self.options.text_col,
            needs_features=self.options.is_near,
            items=ItemSearch(sought, self.settings) if sought.items else None,
        )
        run_stage(Stage("document", scan.run, tasks), self.how, self.stages)

    def _judge(self, corpus: Sequence[CorpusFile], tasks: Sequence[ScanTask], sought: SoughtItems) -> None:
        """Decides which documents are removed. Every rank that gets here stores the same verdicts."""
        try:
            self._store_verdicts(_ScannedCorpus(self.out, corpus, tasks), sought)
        except OptPrepError as error:
            # The rank that finishes first removes the scan, which a slower one may still be reading.
            if self._verdicts.file.exists():
                return
            if isinstance(error, DamagedFileError):
                raise DamagedFileError(f"{error}; give --overwrite to start again") from None
            raise

    def _store_verdicts(self, scanned: "_ScannedCorpus", sought: SoughtItems) -> None:
        for fault in scanned.faults.values():
            if self.reading.on_error != "skip":
                raise refusal_of(fault)
            _log.warning("skipped: %s", fault)
        duplicates = find_duplicates(scanned, self.options, self.settings, self.how.jobs)
        is_removed = np.zeros(len(scanned), np.bool_)
        is_removed[[*duplicates, *scanned.held_items]] = True
        summary = replace(
            _summary_of_items(sought),
            documents=len(is_removed),
            kept=int(np.count_nonzero(~is_removed)),
            duplicates=len(duplicates),
            contaminated=len(scanned.held_items),
            items_found=len({held.item for items in scanned.held_items.values() for held in items}),
            skipped=len(scanned.faults) + int(np.count_nonzero(~is_removed[scanned.partly_unread])),
            finished=True,
        )
        log = b"".join(_log_lines(scanned, duplicates, sought.items))
        self._verdicts.store(summary, scanned.file_bounds, is_removed, log)

    def _write_documents(self, corpus: Sequence[CorpusFile]) -> None:
        """Writes each input again, divided between kept/ and removed/."""
        tasks = list(zip(corpus, self._verdicts.removed_by_file(), strict=True))
        work = functools.partial(_write_input, self.out, self.reading, self.options.text_col)
        run_stage(Stage("document", work, tasks), self.how, self.stages)

    def _write_log(self) -> None:
        if not self.out.exists(LOG):
            _publish(self.out, LOG, [self._verdicts.log()])


class _Whereabouts(NamedTuple):
    id: str
    file: str
    # From 1. None for a document that is a file.
    row: int | None


class _ScannedCorpus:
    """What the scan has stored, in parts. Documents are numbered through the corpus, in input order."""

    def __init__(self, store: FolderStore, corpus: Sequence[CorpusFile], tasks: Sequence[ScanTask]) -> None:
        self._corpus = corpus
        self._parts: list[ScanFile] = []
        self.faults: dict[int, str] = {}
        self.partly_unread: list[int] = []
        self.held_items: dict[int, list[HeldItem]] = {}
        part_bounds = [0]
        file_sizes: list[int] = []
        for task in tasks:
            # The first task of a table stands for all that share it.
            if task.lane:
                continue
            parts = scanned_parts(store, task.first_file)
            if parts is None:
                raise OptPrepError(f"{store.location} was removed or overwritten during this run")
            first = part_bounds[-1]
            for part in parts:
                part_bounds.append(self._add_part(part, part_bounds[-1]))
            if task.files[0].is_table:
                file_sizes.append(part_bounds[-1] - first)
            else:
                file_sizes += [1] * len(task.files)
        self._part_bounds = np.array(part_bounds)
        self.file_bounds = arrays.offsets_of(file_sizes)

    def __len__(self) -> int:
        return int(self._part_bounds[-1])

    def hashes(self) -> Hashes:
        return np.concatenate([np.empty((0, 2), np.uint64), *(part.hashes() for part in self._parts)])

    def features(self) -> tuple[Hashes, Ints]:
        """Returns the features of all documents end to end, and the bounds between the documents."""
        features = [np.empty(0, np.uint64)]
        sizes = [np.empty(0, np.int64)]
        for part in self._parts:
            part_features, bounds = part.features()
            features.append(part_features)
            sizes.append(np.diff(bounds))
        return np.concatenate(features), arrays.offsets_of(np.concatenate(sizes))

    def texts(self, ascending: Ints, jobs: int | None) -> Iterator[bytes]:
        def read(task: tuple[ScanFile, list[int]]) -> Iterable[bytes]:
            part, documents = task
            return part.texts(documents)

        for texts in ordered_map(read, self._by_part(ascending), jobs):
            yield from texts

    def places(self, ascending: Ints) -> Iterator[_Whereabouts]:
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
        """Yields the parts that have some of these documents, with their numbers there."""
        edges = np.searchsorted(ascending, self._part_bounds)
        for number in np.flatnonzero(np.diff(edges)).tolist():
            documents = ascending[edges[number] : edges[number + 1]] - self._part_bounds[number]
            yield self._parts[number], documents.tolist()


def find_duplicates(
    scanned: _ScannedCorpus, options: CleaningOptions, settings: Settings, jobs: int | None
) -> dict[int, Duplicate]:
    """Returns, for each duplicate, the document that stands for it. One that holds an item takes no part."""
    if options.duplicates == "none":
        return {}
    takes_part = np.ones(len(scanned), np.bool_)
    takes_part[[*scanned.faults, *scanned.held_items]] = False
    first_equals = _first_equals(scanned.hashes(), takes_part)
    copies = np.flatnonzero(first_equals != np.arange(len(scanned)))
    takes_part[copies] = False
    duplicates = _near_duplicates(scanned, takes_part, options, settings, jobs) if options.is_near else {}
    # An exact copy of a near duplicate gets the same verdict. Any other is a duplicate of its first equal.
    verdict_on_copies = dict(duplicates)
    firsts = np.setdiff1d(first_equals[copies], np.array(list(duplicates), np.int64))
    for first, text in zip(firsts.tolist(), scanned.texts(firsts, jobs), strict=True):
        beginning = text[: _MOST_BYTES_A_CHARACTER * (EXCERPT_CHARACTERS + 1)].decode(errors="ignore")
        excerpt = shortened(beginning, EXCERPT_CHARACTERS)
        verdict_on_copies[first] = Duplicate(first, Cover("exact", 1.0, excerpt, []))
    for copy, first in zip(copies.tolist(), first_equals[copies].tolist(), strict=True):
        duplicates[copy] = verdict_on_copies[first]
    return duplicates


def _first_equals(hashes: Hashes, takes_part: Flags) -> Ints:
    """Returns, for each document, the first with the same hash, which may be itself."""
    documents = np.flatnonzero(takes_part)
    keys = hashes[documents].view("V16").ravel()
    _, firsts, groups = np.unique(keys, return_index=True, return_inverse=True)
    first_equals = np.arange(len(hashes))
    first_equals[documents] = documents[firsts[groups]]
    return first_equals


def _near_duplicates(
    scanned: _ScannedCorpus, takes_part: Flags, options: CleaningOptions, settings: Settings, jobs: int | None
) -> dict[int, Duplicate]:
    """Finds candidates by their features, and reads only the texts that judging those needs."""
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


def _log_lines(
    scanned: _ScannedCorpus, duplicates: dict[int, Duplicate], items: Sequence[Item]
) -> Iterator[bytes]:
    """Yields the line of the log for each removed document, in input order."""
    removed = sorted([*duplicates, *scanned.held_items])
    named = sorted({*removed, *(duplicate.kept for duplicate in duplicates.values())})
    places = dict(zip(named, scanned.places(np.array(named, np.int64)), strict=True))
    for document in removed:
        likeness: Cover | HeldItem
        if document in duplicates:
            match = places[duplicates[document].kept]
            likeness = duplicates[document].cover
        else:
            likeness = max(scanned.held_items[document], key=lambda held: (held.kind == "exact", held.share))
            item = items[likeness.item]
            match = _Whereabouts(item.id, item.file, item.row)
        line: dict[str, Any] = {
            "id": places[document].id,
            "reason": "duplicate" if document in duplicates else "contaminated",
            "match_id": match.id,
            "share": likeness.share,
            "excerpt": likeness.excerpt.replace(FIELD_END, "\n"),
            "kind": likeness.kind,
            "lost": likeness.lost if isinstance(likeness, Cover) else None,
            "file": places[document].file,
            "row": places[document].row,
            "match_file": match.file,
            "match_row": match.row,
        }
        yield json.dumps(line).encode() + b"\n"


def _summary_of_items(sought: SoughtItems) -> CleaningSummary:
    uses = collections.Counter(sought.uses)
    columns = collections.Counter(
        f"{item.column} with its options" if use == "with options" else item.column
        for item, use in zip(sought.items, sought.uses, strict=True)
        if use in ("alone", "with options")
    )
    if sought.items and not columns:
        _log.warning("no item of --against could be sought: each is too short, or is the same in many rows")
    return CleaningSummary(
        items=len(sought.items),
        items_too_short=uses["too short"],
        items_shared=uses["shared"],
        sought=dict(columns),
    )


def _write_input(
    out: FolderStore, reading: ReadOptions, text_columns: Sequence[str], task: tuple[CorpusFile, Flags]
) -> int:
    """The task has a file, and whether each of its documents is removed."""
    file, is_removed = task
    for folder, wanted in ((KEPT, ~is_removed), (REMOVED, is_removed)):
        name = f"{folder}/{file.name}"
        if file.is_table and not out.exists(name):
            _publish(out, name, subset(CorpusTable(file, reading, text_columns).table, wanted))
        elif wanted.any() and not out.exists(name):
            _publish(out, name, [file_bytes(file, reading)])
    return len(is_removed)


def _publish(out: FolderStore, name: str, blocks: Iterable[bytes]) -> None:
    with out.draft() as draft:
        for block in blocks:
            draft.write(block)
        out.publish(draft, name)
