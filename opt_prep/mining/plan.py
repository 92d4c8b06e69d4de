"""From what `mine` is given to a search, and to the claim on the folder that it works in."""

import itertools
import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from opt_prep.core.digests import digest
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import TABLE_LAYOUT, ReadOptions
from opt_prep.core.schema import ALGORITHM_REVISION
from opt_prep.core.settings import Settings
from opt_prep.documents.index import SEGMENTS, KeptIndex, is_index, real_path
from opt_prep.documents.store import DocumentStore
from opt_prep.mining.keeping import Addition, is_outdated, language_of
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.search import Search
from opt_prep.mining.segments import Indexer
from opt_prep.shards.description import changed_options
from opt_prep.shards.layout import MINING
from opt_prep.storage.claims import Claim
from opt_prep.storage.folder import FolderStore
from opt_prep.text.scanner import scanner_for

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
    collections: list[DocumentStore]
    indexes: list[KeptIndex]
    description: bytes

    def claim(self) -> Claim:
        return Claim(self.search.store, PLAN, self.description, self._changes)

    def _changes(self, stored: bytes) -> list[str]:
        try:
            old, new = json.loads(stored), json.loads(self.description)
            changes = list(changed_options(old["options"], new["options"]))
            if old["version"] != new["version"]:
                changes.append("opt-prep or its word tables have changed")
            if not changes and old["documents"] != new["documents"]:
                changes.append("the documents or the index have changed")
        except (ValueError, KeyError, TypeError):
            return [f"{PLAN} is damaged"]
        return changes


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
    target_documents = DocumentStore(library, reading)
    source_documents = DocumentStore(given.sources, reading)
    target_key = _key(target_documents.fingerprint(), segment_options)
    source_key = _key(source_documents.fingerprint(), segment_options)
    targets = indexer.plan(target_documents, store, f"{MINING}/targets-{target_key}")
    sources = indexer.plan(source_documents, store, f"{MINING}/sources-{source_key}")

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
