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
from opt_prep.documents.listing import BY_ID, Rows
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
_REVISION = 3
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
    # How the tables of the library and of the sources are read.
    rows: tuple[Rows, Rows] = (BY_ID, BY_ID)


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
    library, kept_library = (
        [each for each in given.library if is_index(each) == kind] for kind in (False, True)
    )
    if not given.sources:
        raise UsageError("give at least one document, folder or table of documents")
    for location in filter(is_index, given.sources):
        raise UsageError(f"{location} is an index; give it as --against or --index")
    if given.index and not (given.among or library):
        raise UsageError("--index would keep the documents of --against, but that names only an index")
    indexes = [KeptIndex(each) for each in (*kept_library, *([given.index] if given.index else []))]
    for index in indexes:
        settings = replace(settings, lang=language_of(index, settings))
    meaning: dict[str, Any] = (
        {"meaning": settings.meaning, "encoder": settings.encoder} if settings.meaning != "off" else {}
    )
    scanning = {name: getattr(settings, name) for name in _SCANNING}
    settings = Settings(**scanning, **meaning, ignore_text=settings.ignore_text)
    chosen = scanning | {name: getattr(reading, name) for name in _READING}

    indexer = Indexer(settings, reading.on_error == "skip")
    sides = zip((library, given.sources), given.rows, strict=True)
    stores = [DocumentStore(side, reading, rows=rows) for side, rows in sides]
    keys = [digest([each.fingerprint(), chosen])[:24] for each in stores]
    targets, sources = (
        indexer.plan(documents, store, f"{MINING}/{side}-{key}")
        for side, documents, key in zip(("targets", "sources"), stores, keys, strict=True)
    )
    key = digest([keys[given.among], *map(real_path, given.sources if given.among else library)])[:24]
    addition = (
        Addition(indexes[-1], sources if given.among else targets, key, settings) if given.index else None
    )
    # What this very command has added is among its own documents.
    kept = [index.segments(but=addition.key if addition else None) for index in indexes]
    sizes = [index.store.entries(SEGMENTS) for index in indexes]
    held = [(segment.name, [each.get(segment.name) for each in sizes]) for own in kept for segment in own]
    for number, index in enumerate(indexes):
        if is_outdated(index, settings):
            kept[number] = indexer.plan_again(kept[number], store, f"{MINING}/index-{number}")
    rivals = kept.pop() if given.index and given.among else []
    firsts = [*itertools.chain(*kept), *targets]
    description = {
        "options": chosen | meaning | options.to_dict() | {"ignore_text": digest(settings.ignore_text)},
        "documents": digest([keys, held, given.among, given.rows]),
        "version": f"{ALGORITHM_REVISION}.{_REVISION} {scanner_for(settings).tables_hash()}",
    }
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
    return MiningPlan(search, stores, indexes, json.dumps(description).encode())
