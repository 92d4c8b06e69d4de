"""The plan of a search for copies: its documents, and the files that each stage leaves for the next.

Documents are numbered in this order:

    library    those known to be first: the inputs and indexes of --against
    peers      the earlier sources that --index holds, and then the sources themselves

The *sources* are the documents that the command was given to check, and the *targets* are all before them.
Between two peers, nothing says who was first.
"""

import functools
import itertools
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from opt_prep.base.arrays import Ints
from opt_prep.base.cache import digest
from opt_prep.base.errors import InputError, UsageError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import TABLE_LAYOUT, ReadOptions
from opt_prep.base.schema import ALGORITHM_REVISION
from opt_prep.base.settings import Settings
from opt_prep.corpus.index import SEGMENTS, WORD_PAIRS, KeptIndex, Segment, is_index, real_path
from opt_prep.corpus.listing import DocumentInputs, list_inputs
from opt_prep.files.folder import BucketFile, Claim, FolderStore
from opt_prep.mining.catalogue import Catalogue, partitions
from opt_prep.mining.keeping import Addition, is_outdated, language_of
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.segments import Indexer
from opt_prep.mining.votes import TARGET_BITS
from opt_prep.runs.description import MINING
from opt_prep.runs.documents import DocumentGroup
from opt_prep.runs.record import Fact, RunRecord, claim_folder
from opt_prep.text.scanner import scanner_for

PLAN = f"{MINING}/plan.json"
CANDIDATE = np.dtype(
    [
        ("source", "<i8"),
        ("target", "<i8"),
        # About how many bytes the two have.
        ("size", "<i8"),
        ("score", "<f4"),
        # 0 unless they are neighbours by meaning.
        ("margin", "<f4"),
    ]
)
# Rises whenever the stages would leave other files.
_REVISION = 5
# The options that decide what a segment holds.
_SCANNING_OPTIONS = ("lang", "segmenter", "spacy_model", "lines", "markup")
_READING_OPTIONS = ("encoding", "max_record_mb", "max_pages", "max_extract_seconds", *TABLE_LAYOUT)
_loading_catalogue = threading.Lock()


class Survey(NamedTuple):
    """What holds for the whole collection."""

    documents: int
    # For each document that could not be read, why.
    rejected: dict[str, str]
    # In how many documents a common sentence stands at least, and those sentences.
    min_docs: int
    ignored: list[str]
    groups: list[DocumentGroup]
    # The sentences that many documents have copied. Unlike the common ones, they still make matches.
    widespread: list[str]


class CandidateCounts(NamedTuple):
    pairs: int
    # The sources that had more candidates than they may keep.
    cut_short: list[int]


class CandidateFile(BucketFile):
    """The candidates of one segment of sources. Bucket 0 has their counts, and bucket 1 the pairs."""

    def store_pairs(self, pairs: NDArray[Any], cut_short: list[int]) -> None:
        self.write([json.dumps(CandidateCounts(len(pairs), cut_short)).encode(), pairs.tobytes()])

    def counts(self) -> CandidateCounts:
        return CandidateCounts(*json.loads(self.read(0)))

    def pairs(self) -> NDArray[Any]:
        return np.frombuffer(self.read(1), CANDIDATE)


@dataclass(frozen=True, kw_only=True)
class Search:
    """What the stages of one search share. It can be pickled."""

    store: FolderStore
    indexer: Indexer
    targets: Sequence[Segment] = ()
    # So many of the targets' segments are the library. The others hold peers of the sources.
    library: int = 0
    sources: Sequence[Segment]
    # Whether the sources are also compared with each other.
    among: bool = True
    settings: Settings
    options: MiningOptions
    addition: Addition | None = None
    # The score that a candidate needs, in place of the usual one.
    least: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the indexer. Later stages need no inputs, which another process would open again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "indexer"}

    @property
    def catalogue(self) -> Catalogue:
        """All documents. It is there once the first stage has written their segments."""
        with _loading_catalogue:
            return self._catalogue

    @property
    def first_source(self) -> int:
        return int(self.catalogue.bounds[len(self.targets)])

    @property
    def first_peer(self) -> int:
        """The number of the first document after the library, and so 0 without a library."""
        return int(self.catalogue.bounds[self.library])

    @functools.cached_property
    def distinct_in_library(self) -> int:
        return int(self.catalogue.is_distinct[: self.first_peer].sum())

    @functools.cached_property
    def distinct_peers(self) -> int:
        return self.catalogue.distinct() - self.distinct_in_library

    @property
    def survey_file(self) -> BucketFile:
        return BucketFile(self.store, f"{MINING}/survey")

    def survey(self) -> Survey:
        stored = Survey(*json.loads(self.survey_file.read(0)))
        return stored._replace(groups=[DocumentGroup(*group) for group in stored.groups])

    def settings_without_templates(self) -> Settings:
        """Returns its settings, which then also ignore the common sentences that the survey has found."""
        return replace(self.settings, ignore_text=(*self.settings.ignore_text, *self.survey().ignored))

    def word_partitions(self) -> list[range]:
        """Divides the buckets of the pairs of words into ranges that can each be sorted in memory."""
        return partitions(WORD_PAIRS, int(self.catalogue.word_pairs.sum()))

    def candidate_files(self) -> list[CandidateFile]:
        """Returns one for each segment of sources."""
        return [
            CandidateFile(self.store, f"{MINING}/{number:05}.pairs") for number in range(len(self.sources))
        ]

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        catalogue = Catalogue([*self.targets, *self.sources], self.library)
        if len(catalogue.corpus) >= 2**TARGET_BITS:
            raise InputError(f"one run takes at most {2**TARGET_BITS - 1:,} documents; mine them in parts")
        return catalogue


@dataclass(frozen=True)
class Collections:
    """The inputs as the user named them. The `library` is known to be first, and may name indexes too."""

    sources: Sequence[str]
    library: Sequence[str] = ()
    # Whether the sources are also compared with each other.
    among: bool = True
    # Where the sources are kept, or the library if they are not compared with each other.
    index: PathName | None = None


@dataclass(frozen=True)
class MiningPlan:
    """A search, with the inputs that it reads and the record by which it is resumed."""

    search: Search
    collections: list[DocumentInputs]
    indexes: list[KeptIndex]
    # The content of `plan.json`.
    record: bytes

    def claim(self) -> Claim:
        return claim_folder(self.search.store, PLAN, self.record, _read_record)


class _Collection(NamedTuple):
    """The sources, or the library's documents that are in no index."""

    inputs: DocumentInputs
    # Changes when the content of the segments would.
    key: str
    segments: list[Segment]
    # The same, but also changes with the place where the documents lie. An index knows an addition by it.
    key_in_index: str


def plan_search(
    store: FolderStore, given: Collections, reading: ReadOptions, settings: Settings, options: MiningOptions
) -> MiningPlan:
    """Lists the documents and divides them into segments. It writes nothing, and all ranks plan the same."""
    library_paths, indexes = _library_and_indexes(given)
    for index in indexes:
        settings = replace(settings, lang=language_of(index, settings))
    # Only these settings bear on the search, so the others may change without its being done again.
    scanning = {name: getattr(settings, name) for name in _SCANNING_OPTIONS}
    meaning: dict[str, Any] = {}
    if settings.meaning != "off":
        meaning = {"meaning": settings.meaning, "encoder": settings.encoder}
    settings = Settings(**scanning, **meaning, ignore_text=settings.ignore_text)
    segment_options = scanning | {name: getattr(reading, name) for name in _READING_OPTIONS}
    indexer = Indexer(settings, reading.on_error == "skip")

    def plan_collection(name: str, paths: Sequence[str]) -> _Collection:
        inputs = list_inputs(paths, reading)
        corpus = inputs.read()
        key = _key(inputs.fingerprint(), segment_options)
        segments = indexer.plan(corpus, store, f"{MINING}/{name}-{key}")
        return _Collection(inputs, key, segments, _key(key, *map(real_path, paths)))

    library = plan_collection("targets", library_paths)
    sources = plan_collection("sources", given.sources)

    # An earlier try of this very command may have added its documents to --index. They must not count twice.
    added = sources if given.among else library
    segments_by_index = [index.segments(but=added.key_in_index if given.index else None) for index in indexes]
    addition = None
    if given.index:
        compared_with = [segment.name for segment in segments_by_index[-1]]
        addition = Addition(indexes[-1], added.segments, added.key_in_index, settings, compared_with)

    ignoring = {"ignore_text": digest(settings.ignore_text)}
    record = {
        "options": segment_options | meaning | options.to_dict() | ignoring,
        "documents": digest([[library.key, sources.key], _state_of(indexes, segments_by_index), given.among]),
        "version": f"{ALGORITHM_REVISION}.{_REVISION} {scanner_for(settings).tables_hash()}",
    }

    for number, index in enumerate(indexes):
        if is_outdated(index, settings):
            prefix = f"{MINING}/index-{number}"
            segments_by_index[number] = indexer.plan_again(segments_by_index[number], store, prefix)
    peer_segments = segments_by_index.pop() if given.index and given.among else []
    library_segments = [*itertools.chain(*segments_by_index), *library.segments]
    search = Search(
        store=store,
        indexer=indexer,
        targets=[*library_segments, *peer_segments],
        library=len(library_segments),
        sources=sources.segments,
        among=given.among,
        settings=settings,
        options=options,
        addition=addition,
    )
    return MiningPlan(search, [library.inputs, sources.inputs], indexes, json.dumps(record).encode())


def pair_keys(firsts: Ints, seconds: Ints) -> Ints:
    """Packs pairs of numbers below 2**31 into one number each. The keys sort as the pairs do."""
    return firsts << 32 | seconds


def _library_and_indexes(given: Collections) -> tuple[list[str], list[KeptIndex]]:
    """Returns what the library names besides indexes, and all indexes. That of `--index` is the last."""
    if not given.sources:
        raise UsageError("give at least one document, folder or table of documents")
    for location in given.sources:
        if is_index(location):
            raise UsageError(f"{location} is an index; give it as --against or --index")
    library = []
    indexes = []
    for location in given.library:
        if is_index(location):
            indexes.append(KeptIndex(location))
        else:
            library.append(location)
    if given.index:
        if not (given.among or library):
            raise UsageError("--index would keep the documents of --against, but that names only an index")
        indexes.append(KeptIndex(given.index))
    return library, indexes


def _state_of(indexes: Sequence[KeptIndex], segments_by_index: Sequence[Sequence[Segment]]) -> list[Any]:
    """Returns the name and the size of each segment, which `forget` changes."""
    listings = [index.store.entries(SEGMENTS) for index in indexes]
    state = []
    for segment in itertools.chain(*segments_by_index):
        state.append((segment.name, [sizes.get(segment.name) for sizes in listings]))
    return state


def _read_record(content: bytes) -> RunRecord:
    stored = json.loads(content)
    return RunRecord(
        options=stored["options"],
        versions={"version": Fact(stored["version"], "opt-prep or its word tables have changed")},
        digests={"documents": Fact(stored["documents"], "the documents or the index have changed")},
    )


def _key(*parts: object) -> str:
    return digest(parts)[:24]
