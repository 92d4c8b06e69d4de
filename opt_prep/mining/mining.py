"""One mining run up to its candidates: what it is given, what it must index, and the order of the stages."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from opt_prep.core.digests import digest
from opt_prep.core.errors import UsageError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import ALGORITHM_REVISION
from opt_prep.core.settings import Settings
from opt_prep.documents.collection import DocumentCollection
from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.stages import run_stage
from opt_prep.mining.index import SEGMENTS, Addition, KeptIndex, is_index
from opt_prep.mining.indexing import Indexer, SegmentTask, refusal_of, segment_tasks
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.search import Search, Survey
from opt_prep.mining.segments import Segment, scanner_for
from opt_prep.shards.description import changed_options
from opt_prep.shards.layout import MINING
from opt_prep.storage.folder import FolderStore

_log = logging.getLogger(__name__)
PLAN = f"{MINING}/plan.json"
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


class Mining:
    """Its files lie in the hidden folder of `store`. Every process that is given the same makes the same."""

    def __init__(
        self,
        store: FolderStore,
        given: Collections,
        reading: ReadOptions,
        settings: Settings,
        options: MiningOptions,
    ) -> None:
        self._store, self._skip = store, reading.on_error == "skip"
        scanning = {name: getattr(settings, name) for name in _SCANNING}
        self._settings = Settings(**scanning, ignore_text=settings.ignore_text)
        self._options = scanning | {name: getattr(reading, name) for name in _READING}
        self._tasks: list[SegmentTask] = []
        self._addition: tuple[KeptIndex, int, Addition] | None = None
        self.collections: list[DocumentCollection] = []
        for location in filter(is_index, given.sources):
            raise UsageError(f"{location} is an index; give it as --against or --index")
        self.indexes = [KeptIndex(each) for each in given.against if is_index(each)]
        for index in self.indexes:
            index.check(self._settings)
        targets = [segment for index in self.indexes for segment in index.segments(index.additions())]
        against, kept = [each for each in given.against if not is_index(each)], given.index
        if kept and given.against and not against:
            raise UsageError("--index would keep the documents of --against, but that names only an index")
        if against:
            targets += [segment for part in self._plan(against, reading, kept, "targets") for segment in part]
        earlier, sources = self._plan(given.sources, reading, None if against else kept, "sources")
        self.search = Search(store, [*targets, *earlier], sources, not given.against, self._settings, options)
        self.plan: dict[str, Any] = {
            "options": self._options | options.to_dict() | {"ignore_text": digest(settings.ignore_text)},
            "documents": digest(
                [[each.name for each in side] for side in (self.search.targets, sources)]
                + [bool(given.against)]
            ),
            "among": not given.against,
            "version": f"{ALGORITHM_REVISION} {scanner_for(self._settings).tables_hash()}",
        }

    def changes(self) -> list[str]:
        """Claims the folder. Why the run that it holds, if any, cannot be resumed."""
        if not self._store.exists(PLAN):
            self._store.create(PLAN, json.dumps(self.plan).encode())
        try:
            old = json.loads(self._store.read(PLAN) or b"")
            changes = list(changed_options(old["options"], self.plan["options"]))
            changes += ["opt-prep or its word tables have changed"] * (old["version"] != self.plan["version"])
            return changes or ["the documents or the index have changed"] * (
                old["documents"] != self.plan["documents"]
            )
        except (ValueError, KeyError, TypeError):
            return [f"{PLAN} is damaged"]

    def run(self, how: RunOptions, stages: Stages) -> None:
        """Whatever is missing."""
        run_stage(Indexer(self._settings, self._skip), self._tasks, how, stages("document"))
        if self._addition:
            index, number, addition = self._addition
            index.add(number, addition)
        self.search.run(how, stages)

    def survey(self) -> Survey:
        """Only this run's documents count as rejected, not those that an index lacks from before."""
        survey = self.search.survey()
        names = {name for task in self._tasks for name in task.names} if survey.rejected else set()
        survey = survey._replace(
            rejected={name: fault for name, fault in survey.rejected.items() if name in names}
        )
        for fault in survey.rejected.values():
            if not self._skip:
                raise refusal_of(fault)
            _log.warning("skipped: %s", fault)
        return survey

    def _plan(
        self, given: Sequence[str], reading: ReadOptions, kept: PathName | None, side: str
    ) -> tuple[list[Segment], list[Segment]]:
        """The segments that the kept index had before, and those of the documents that it lacks."""
        documents = DocumentCollection(given, reading)
        self.collections.append(documents)
        names = documents.names()
        key = digest([documents.fingerprint(names), self._options])[:24]
        if kept is None:
            self._tasks += (tasks := segment_tasks(documents, names, self._store, f"{MINING}/{side}-{key}"))
            return [], [task.segment for task in tasks]
        self.indexes.append(index := KeptIndex(kept))
        index.create(self._settings)
        index.check(self._settings)
        additions = index.additions(before=key)
        earlier = index.segments(additions)
        known = {each[:2] for segment in earlier for each in segment.documents() if not each.fault}
        new = [name for name in names if not known or (name, documents.version(name)) not in known]
        if len(new) < len(names):
            _log.info("%s has %s of these documents already", kept, f"{len(names) - len(new):,}")
        self._tasks += (
            tasks := segment_tasks(documents, new, index.store, f"{SEGMENTS}/{len(additions):06}-{key}")
        )
        if tasks:
            self._addition = index, len(additions), Addition(key, [task.segment.name for task in tasks])
        return earlier, [task.segment for task in tasks]
