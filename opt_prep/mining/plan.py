"""From what `mine` is given to a search, and to the claim on the folder that it works in."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from opt_prep.core.digests import digest
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import ALGORITHM_REVISION
from opt_prep.core.settings import Settings
from opt_prep.documents.index import SEGMENTS, KeptIndex, is_index, real_path
from opt_prep.documents.store import DocumentStore
from opt_prep.mining.keeping import Addition, check_index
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
_REVISION = 2
# The options that decide what a segment holds.
_SCANNING = ("lang", "segmenter", "spacy_model", "lines", "markup")
_READING = ("encoding", "max_record_mb", "max_pages", "max_extract_seconds")


@dataclass(frozen=True)
class Collections:
    """As the user named them. `against` may name indexes too."""

    sources: Sequence[str]
    against: Sequence[str] = ()
    # Where the targets are kept: those of `against`, or without any the sources.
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
    against = [each for each in given.against if not is_index(each)]
    if not given.sources:
        raise UsageError("give at least one document, folder or table of documents")
    for location in filter(is_index, given.sources):
        raise UsageError(f"{location} is an index; give it as --against or --index")
    if given.index and given.against and not against:
        raise UsageError("--index would keep the documents of --against, but that names only an index")
    scanning = {name: getattr(settings, name) for name in _SCANNING}
    settings = Settings(**scanning, ignore_text=settings.ignore_text)
    chosen = scanning | {name: getattr(reading, name) for name in _READING}
    named = [*filter(is_index, given.against), *([given.index] if given.index else [])]
    indexes = [KeptIndex(each) for each in named]
    for index in indexes:
        check_index(index, settings)

    indexer = Indexer(settings, reading.on_error == "skip")
    stores = [DocumentStore(side, reading) for side in (against, given.sources)]
    keys = [digest([each.fingerprint(), chosen])[:24] for each in stores]
    targets, sources = (
        indexer.plan(documents, store, f"{MINING}/{side}-{key}")
        for side, documents, key in zip(("targets", "sources"), stores, keys, strict=True)
    )
    key = digest([keys[not against], *map(real_path, against or given.sources)])[:24]
    addition = Addition(indexes[-1], targets if against else sources, key, settings) if given.index else None
    # What this very command has added is among its own documents.
    kept = [segment for index in indexes for segment in index.segments(but=addition and addition.key)]
    sizes = [index.store.entries(SEGMENTS) for index in indexes]
    held = [(segment.name, [each.get(segment.name) for each in sizes]) for segment in kept]
    description = {
        "options": chosen | options.to_dict() | {"ignore_text": digest(settings.ignore_text)},
        "documents": digest([keys, held, bool(given.against)]),
        "version": f"{ALGORITHM_REVISION}.{_REVISION} {scanner_for(settings).tables_hash()}",
    }
    search = Search(
        store=store,
        indexer=indexer,
        targets=[*kept, *targets],
        sources=sources,
        among=not given.against,
        settings=settings,
        options=options,
        addition=addition,
    )
    return MiningPlan(search, stores, indexes, json.dumps(description).encode())
