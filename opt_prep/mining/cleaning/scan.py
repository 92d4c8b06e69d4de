"""The one scan of the corpus. Each few megabytes leave a file with all that the verdicts need of them."""

import functools
import itertools
import json
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Hashes, Ints
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.resources import available_cores, ordered_map
from opt_prep.base.settings import Settings
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.corpus.listing import refusal_of
from opt_prep.corpus.reading import DocumentReader
from opt_prep.files.access import STATE_FOLDER
from opt_prep.files.folder import BucketFile, FolderStore
from opt_prep.files.table import CHUNK_BYTES
from opt_prep.mining.cleaning.benchmark import HeldItem
from opt_prep.mining.cleaning.holders import ItemSearch
from opt_prep.mining.cleaning.rows import CorpusDocument, CorpusFile, CorpusTable, read_file
from opt_prep.mining.cleaning.words import sample_features, split_words, with_markup_as_text
from opt_prep.mining.segments import in_segments
from opt_prep.runs.options import RunOptions

SCANS = f"{STATE_FOLDER}/scans"
# The buckets of a scan file.
_NOTES, _IDS, _HASHES, _FEATURE_BOUNDS, _FEATURES, _TEXT_BOUNDS, _TEXTS = range(7)
# Ranks and workers share a table in lanes of about this size. Each must find all of its records.
_LANE_BYTES = 64 << 20
_MOST_LANES = 16


class ScanNotes(NamedTuple):
    """What the scan noted about one part, whose documents are numbered from 0."""

    documents: int
    faults: list[tuple[int, str]]
    partly_unread: list[int]
    held_items: list[HeldItem]


class ScanFile(BucketFile):
    """What the scan stored of one part of the corpus."""

    def notes(self) -> ScanNotes:
        notes = ScanNotes(*json.loads(self.read(_NOTES)))
        return notes._replace(held_items=list(map(HeldItem._make, notes.held_items)))

    def ids(self) -> list[str]:
        return json.loads(self.read(_IDS))

    def hashes(self) -> Hashes:
        """Two numbers for each document, which only equal ones share."""
        return self.numbers(_HASHES).reshape(-1, 2)

    def features(self) -> tuple[Hashes, Ints]:
        return self.numbers(_FEATURES), self.numbers(_FEATURE_BOUNDS).astype(np.int64)

    def texts(self, documents: Sequence[int]) -> list[bytes]:
        data = self.read(_TEXTS)
        bounds = self.numbers(_TEXT_BOUNDS).tolist()
        return [data[bounds[document] : bounds[document + 1]] for document in documents]


class ScanTask(NamedTuple):
    """One table or some document files, from this place in the corpus. It takes every `lanes`th part."""

    first_file: int
    files: Sequence[CorpusFile]
    lane: int = 0
    lanes: int = 1
    threads: int | None = 1


def scan_tasks(corpus: Sequence[CorpusFile], how: RunOptions) -> list[ScanTask]:
    """Cut the scan into tasks. The parts that they leave are the same however the work is shared out."""
    tasks: list[ScanTask] = []
    total_size = sum(file.size for file in corpus)
    cores = how.jobs or available_cores()
    for are_tables, group in itertools.groupby(enumerate(corpus), lambda numbered: numbered[1].is_table):
        if not are_tables:
            for numbers in in_segments(((number, file.size) for number, file in group), CHUNK_BYTES):
                tasks.append(ScanTask(numbers[0], corpus[numbers[0] : numbers[-1] + 1]))
            continue
        for number, file in group:
            lanes = min(file.size // _LANE_BYTES + 1, _MOST_LANES) if how.ranked or how.scheduler else 1
            # A table that is most of the corpus must keep most of the cores busy by itself.
            part_of_corpus = file.size / total_size if file.size else 1 / len(corpus)
            threads = 1 if how.scheduler else math.ceil(cores * part_of_corpus / lanes)
            tasks += (ScanTask(number, [file], lane, lanes, threads) for lane in range(lanes))
    return tasks


def scanned_parts(store: FolderStore, first_file: int) -> list[ScanFile] | None:
    """The parts of the input that begins with this file. None until a task has come to its end."""
    count = store.read(_count_name(first_file))
    return [_part_file(store, first_file, part) for part in range(int(count))] if count else None


@dataclass(frozen=True, kw_only=True)
class CorpusScan:
    """Runs the tasks of the scan. It can be pickled, so that workers can run them."""

    store: FolderStore
    reading: ReadOptions
    settings: Settings
    text_columns: Sequence[str]
    needs_features: bool
    items: ItemSearch | None

    def run(self, task: ScanTask) -> int:
        """Scan the task's parts that are not stored yet, and return the number of their documents."""
        parts = scanned_parts(self.store, task.first_file)
        if parts is not None and all(part.exists() for part in parts[task.lane :: task.lanes]):
            return 0

        def scan_part(numbered: tuple[int, Callable[[], list[CorpusDocument]]]) -> int:
            part, read = numbered
            file = _part_file(self.store, task.first_file, part)
            if part % task.lanes != task.lane or file.exists():
                return 0
            return self._scan(read(), file)

        counts = list(ordered_map(scan_part, enumerate(self._readers(task)), task.threads, ahead=1))
        self.store.put(_count_name(task.first_file), str(len(counts)).encode())
        return sum(counts)

    def _readers(self, task: ScanTask) -> Iterator[Callable[[], list[CorpusDocument]]]:
        """For each part, the function that gives its documents."""
        if task.files[0].is_table:
            table = CorpusTable(task.files[0], self.reading, self.text_columns)
            yield from (functools.partial(table.documents, chunk) for chunk in table.chunks())
        else:
            reader = DocumentReader(self.reading)
            yield lambda: [read_file(file, reader, self.reading) for file in task.files]

    def _scan(self, documents: list[CorpusDocument], file: ScanFile) -> int:
        faults = [(number, document.fault) for number, document in enumerate(documents) if document.fault]
        if faults and self.reading.on_error != "skip":
            raise refusal_of(faults[0][1])
        texts = [document.text for document in documents]
        held_items = self.items.held_in(texts) if self.items else []
        unread = [number for number, document in enumerate(documents) if document.unread]
        features = np.empty(0, np.uint64)
        feature_bounds = np.zeros(len(texts) + 1, np.int64)
        if self.needs_features:
            whole_texts = [b"" if document.unread else document.text for document in documents]
            worded = split_words(whole_texts, with_markup_as_text(self.settings))
            features, feature_bounds = sample_features(worded.words)
        contents = list(map(_content, documents))
        data = b"".join(contents)
        offsets = arrays.offsets_of(list(map(len, contents)))
        file.write(
            [
                json.dumps(ScanNotes(len(documents), faults, unread, held_items)).encode(),
                json.dumps([document.id for document in documents]).encode(),
                fingerprints(arrays.read_only(data), offsets).tobytes(),
                feature_bounds.tobytes(),
                features.tobytes(),
                offsets.tobytes(),
                data,
            ]
        )
        return len(documents)


def _content(document: CorpusDocument) -> bytes:
    """What must be equal in two equal documents. All blank ones are."""
    if document.unread:
        return f"a file whose SHA-256 is {document.unread}".encode()
    return b"" if document.text.isspace() else document.text


def _part_file(store: FolderStore, first_file: int, part: int) -> ScanFile:
    return ScanFile(store, f"{SCANS}/{first_file:05}-{part:05}")


def _count_name(first_file: int) -> str:
    return f"{SCANS}/{first_file:05}.parts"
