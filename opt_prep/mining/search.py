"""What the stages of one search share: its documents, and the files that each leaves for the next."""

import functools
import itertools
import json
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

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
from opt_prep.runs.record import Fact, RunRecord, claim_folder
from opt_prep.runs.texts import DocumentGroup
from opt_prep.text.scanner import scanner_for

# Two documents by number, and about how many bytes they have.
# The margin is 0 unless they are neighbours by meaning.
CANDIDATE = np.dtype(
    [("source", "<i8"), ("target", "<i8"), ("size", "<i8"), ("score", "<f4"), ("margin", "<f4")]
)
_loading = threading.Lock()


class Survey(NamedTuple):
    """What holds for the whole collection."""

    documents: int
    rejected: dict[str, str]
    min_docs: int
    ignored: list[str]
    groups: list[DocumentGroup]
    # The sentences that many documents have copied.
    widespread: list[str]


class CandidateFile(BucketFile):
    """Bucket 0 counts the pairs and names the sources whose list was cut short. Bucket 1 has the pairs."""

    def store_pairs(self, pairs: NDArray[Any], cut_short: list[int]) -> None:
        self.write([json.dumps([len(pairs), cut_short]).encode(), pairs.tobytes()])

    def counts(self) -> tuple[int, list[int]]:
        pairs, cut_short = json.loads(self.read(0))
        return pairs, cut_short

    def pairs(self) -> NDArray[Any]:
        return np.frombuffer(self.read(1), CANDIDATE)


@dataclass(frozen=True, kw_only=True)
class Search:
    """The sources' segments follow the targets'. It can be pickled."""

    store: FolderStore
    indexer: Indexer
    targets: Sequence[Segment] = ()
    # So many of those hold the documents that are known to be first. The others are rivals of the sources.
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
        """Later stages need no inputs, which another process would open again."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__ if name != "indexer"}

    @property
    def catalogue(self) -> Catalogue:
        with _loading:
            return self._catalogue

    @property
    def first_source(self) -> int:
        return int(self.catalogue.bounds[len(self.targets)])

    @property
    def first_rival(self) -> int:
        return int(self.catalogue.bounds[self.library])

    @functools.cached_property
    def part_sizes(self) -> tuple[int, int]:
        """How many different documents are in the library, and how many are not."""
        library = int(self.catalogue.is_distinct[: self.first_rival].sum())
        return library, self.catalogue.distinct() - library

    @property
    def survey_file(self) -> BucketFile:
        return BucketFile(self.store, f"{MINING}/survey")

    def survey(self) -> Survey:
        stored = Survey(*json.loads(self.survey_file.read(0)))
        return stored._replace(groups=[DocumentGroup(*each) for each in stored.groups])

    def word_partitions(self) -> list[range]:
        return partitions(WORD_PAIRS, int(self.catalogue.word_pairs.sum()))

    def candidate_files(self) -> list[CandidateFile]:
        """One for each segment of sources."""
        return [
            CandidateFile(self.store, f"{MINING}/{number:05}.pairs") for number in range(len(self.sources))
        ]

    @functools.cached_property
    def _catalogue(self) -> Catalogue:
        catalogue = Catalogue([*self.targets, *self.sources], self.library)
        if len(catalogue.corpus) >> TARGET_BITS:
            raise InputError(f"one run takes at most {2**TARGET_BITS - 1:,} documents; mine them in parts")
        return catalogue


# From what `mine` is given to a search, and to the claim on the folder that it works in.

PLAN = f"{MINING}/plan.json"
# Rises whenever the stages would leave other files.
_REVISION = 4
# The options that decide what a segment holds.
_SCANNING = ("lang", "segmenter", "spacy_model", "lines", "markup")
_READING = ("encoding", "max_record_mb", "max_pages", "max_extract_seconds", *TABLE_LAYOUT)


@dataclass(frozen=True)
class Collections:
    """As the user named them. The `library` is known to be first, and may name indexes too."""

    sources: Sequence[str]
    library: Sequence[str] = ()
    # Whether the sources are also compared with each other.
    among: bool = True
    # Where the sources are kept, or the library if they are not compared with each other.
    index: PathName | None = None


@dataclass(frozen=True)
class MiningPlan:
    search: Search
    collections: list[DocumentInputs]
    indexes: list[KeptIndex]
    description: bytes

    def claim(self) -> Claim:
        return claim_folder(self.search.store, PLAN, self.description, _read_record)


def _read_record(content: bytes) -> RunRecord:
    stored = json.loads(content)
    return RunRecord(
        options=stored["options"],
        versions={"version": Fact(stored["version"], "opt-prep or its word tables have changed")},
        digests={"documents": Fact(stored["documents"], "the documents or the index have changed")},
    )


def plan_search(
    store: FolderStore, given: Collections, reading: ReadOptions, settings: Settings, options: MiningOptions
) -> MiningPlan:
    """Writes nothing. Every process that is given the same plans the same."""
    library, indexes = _library_and_indexes(given)
    for index in indexes:
        settings = replace(settings, lang=language_of(index, settings))
    meaning: dict[str, Any] = {}
    if settings.meaning != "off":
        meaning = {"meaning": settings.meaning, "encoder": settings.encoder}
    scanning = {name: getattr(settings, name) for name in _SCANNING}
    settings = Settings(**scanning, **meaning, ignore_text=settings.ignore_text)
    segment_options = scanning | {name: getattr(reading, name) for name in _READING}

    indexer = Indexer(settings, reading.on_error == "skip")
    target_documents = list_inputs(library, reading)
    source_documents = list_inputs(given.sources, reading)
    target_corpus = target_documents.read()
    source_corpus = source_documents.read()
    target_key = _key(target_documents.fingerprint(), segment_options)
    source_key = _key(source_documents.fingerprint(), segment_options)
    targets = indexer.plan(target_corpus, store, f"{MINING}/targets-{target_key}")
    sources = indexer.plan(source_corpus, store, f"{MINING}/sources-{source_key}")

    addition_key = None
    if given.index and given.among:
        addition_key = _key(source_key, *map(real_path, given.sources))
    elif given.index:
        addition_key = _key(target_key, *map(real_path, library))
    # What this very command has added is among its own documents.
    indexed = [index.segments(but=addition_key) for index in indexes]
    addition = None
    if addition_key:
        compared_with = [segment.name for segment in indexed[-1]]
        added = sources if given.among else targets
        addition = Addition(indexes[-1], added, addition_key, settings, compared_with)

    # `forget` changes a segment's size.
    sizes = [index.store.entries(SEGMENTS) for index in indexes]
    index_state = [
        (segment.name, [size_of.get(segment.name) for size_of in sizes])
        for segment in itertools.chain(*indexed)
    ]
    description = {
        "options": segment_options
        | meaning
        | options.to_dict()
        | {"ignore_text": digest(settings.ignore_text)},
        "documents": digest([[target_key, source_key], index_state, given.among]),
        "version": f"{ALGORITHM_REVISION}.{_REVISION} {scanner_for(settings).tables_hash()}",
    }

    for number, index in enumerate(indexes):
        if is_outdated(index, settings):
            indexed[number] = indexer.plan_again(indexed[number], store, f"{MINING}/index-{number}")
    # An index of earlier sources does not say who was first.
    rivals = indexed.pop() if given.index and given.among else []
    firsts = [*itertools.chain(*indexed), *targets]
    search = Search(
        store=store,
        indexer=indexer,
        targets=[*firsts, *rivals],
        library=len(firsts),
        sources=sources,
        among=given.among,
        settings=settings,
        options=options,
        addition=addition,
    )
    return MiningPlan(search, [target_documents, source_documents], indexes, json.dumps(description).encode())


def _library_and_indexes(given: Collections) -> tuple[list[str], list[KeptIndex]]:
    """What the library names besides indexes, and all indexes. That of `--index` is the last."""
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


def _key(*parts: object) -> str:
    return digest(parts)[:24]
