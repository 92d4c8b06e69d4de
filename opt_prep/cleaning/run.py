"""A run of `clean`: a run of mining with one more stage, whose end is the two corpora and the log."""

import functools
import json
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from opt_prep.cleaning.items import ItemTable, find_items, is_long_enough, item_table
from opt_prep.cleaning.verdicts import Judge
from opt_prep.core.arrays import Flags
from opt_prep.core.errors import InputError, OptPrepError, UsageError
from opt_prep.core.read_options import ReadOptions
from opt_prep.documents.archives import read_member
from opt_prep.documents.in_memory import NamedTable
from opt_prep.documents.listing import Rows, open_documents_table
from opt_prep.execution.stages import NOTHING, Stage, run_stage
from opt_prep.formats.subsets import can_be_subset, subset
from opt_prep.mining.plan import MiningPlan
from opt_prep.mining.runs import MiningRun, MiningSummary
from opt_prep.mining.search import Search
from opt_prep.results.results import open_results
from opt_prep.shards import layout
from opt_prep.shards.folder import refuse_foreign
from opt_prep.storage import files, locations
from opt_prep.storage.buckets import BucketFile
from opt_prep.storage.claims import refusal_to_resume
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import refuse_to_replace

KEPT, REMOVED, LOG = "kept", "removed", "log.jsonl"
_WORK, _SUMMARY = f"{layout.STATE}/found", f"{layout.STATE}/clean.json"


@dataclass(frozen=True, kw_only=True)
class CleaningSummary:
    """`documents` equals `kept + duplicates + contaminated`, once it is `finished`."""

    documents: int = 0
    kept: int = 0
    duplicates: int = 0
    contaminated: int = 0
    items: int = 0
    items_too_short: int = 0
    items_found: int = 0
    # Those that could not be read, which are kept.
    skipped: int = 0
    finished: bool = False


def seek_items(search: Search) -> Stage:
    """Each task takes one segment of documents."""
    if not search.library or all(_hits_file(search, each).exists() for each in range(len(search.sources))):
        return NOTHING
    items = {each: search.catalogue.text(each) for each in np.flatnonzero(_are_sought(search)).tolist()}
    work = functools.partial(_seek, search, item_table(items, search.settings))
    return Stage("document", work, range(len(search.sources)))


@dataclass(frozen=True, kw_only=True)
class CleaningRun(MiningRun):
    out: FolderStore
    threshold: float

    def clean(self) -> CleaningSummary:
        refuse_foreign(self.out)
        if self.out.exists(layout.RUN):
            raise OptPrepError(f"{self.out.location} holds shards; give --out a new or empty folder")
        self.into_shards(self.out.locate(_WORK))
        stored = json.loads(self.out.read(_SUMMARY) or b"{}") if self.out.exists(layout.SUCCESS) else {}
        return CleaningSummary(**stored.get("summary", {}))

    def prepare(self, plan: MiningPlan) -> None:
        for place, _ in plan.collections[1].table_rows:
            if not can_be_subset(open_documents_table(place.location, self.reading, self.given.rows[1])):
                raise InputError(
                    f"{place.location} cannot be written again as it is; save it as CSV or Parquet"
                )
        if len(set(names := _names(plan))) < len(names):
            raise UsageError("two inputs would have one name in --out; clean them into two folders")
        outputs = [self.out.locate(name) for name in (KEPT, REMOVED, LOG)]
        refuse_to_replace(outputs, (location for each in plan.collections for location in each.locations()))
        earlier = json.loads(self.out.read(_SUMMARY) or b"{}").get("threshold", self.threshold)
        if self.how.overwrite:
            old = [f"{folder}/{name}" for folder in (KEPT, REMOVED) for name in self.out.all_files(folder)]
            self.out.remove([layout.SUCCESS, _SUMMARY, LOG, *old])
        elif earlier != self.threshold:
            raise refusal_to_resume(self.out, [f"--threshold was {earlier} and is now {self.threshold}"])

    def conclude(self, plan: MiningPlan, summary: MiningSummary) -> MiningSummary:
        if self.out.exists(layout.SUCCESS):
            return summary
        search, first = plan.search, plan.search.first_source
        self.out.put(_SUMMARY, json.dumps({"threshold": self.threshold}).encode())
        judge = Judge(
            search, open_results(search.store.location), self.threshold, is_sought := _are_sought(search)
        )
        for segment in range(len(search.sources) if search.library else 0):
            for document, item, excerpt in json.loads(_hits_file(search, segment).read(0)):
                judge.contaminate(document, item, 1.0, excerpt)
        contaminated = len(judge.verdicts)
        judge.remove_duplicates()
        goes = np.isin(np.arange(first, len(search.catalogue.ids)), list(judge.verdicts))
        run_stage(self._writing(plan, goes), self.how, self.stages)
        _write(self.out, LOG, _log_lines(search, judge))
        done = CleaningSummary(
            documents=len(goes),
            kept=int((~goes).sum()),
            duplicates=len(judge.verdicts) - contaminated,
            contaminated=contaminated,
            items=first,
            items_too_short=int((~is_sought).sum()),
            items_found=len(judge.items_found),
            skipped=len(summary.rejected),
        )
        stored = {"threshold": self.threshold, "summary": asdict(replace(done, finished=True))}
        self.out.put(_SUMMARY, json.dumps(stored).encode())
        self.out.put(layout.SUCCESS, b"")
        return summary

    def _writing(self, plan: MiningPlan, goes: Flags) -> Stage:
        documents = plan.collections[1]
        inputs = [(place, goes[number]) for number, place in enumerate(documents.document_files())]
        inputs += [(place, goes[rows.start : rows.stop]) for place, rows in documents.table_rows]
        tasks = [
            (at if isinstance(at := place.location, NamedTable) else locations.anchored(at), name, own)
            for (place, own), name in zip(inputs, _names(plan), strict=True)
        ]
        return Stage(
            "document", functools.partial(_write_input, self.out, self.reading, self.given.rows[1]), tasks
        )


def _are_sought(search: Search) -> Flags:
    return np.array(
        [is_long_enough(search.catalogue.text(each)) for each in range(search.first_source)], np.bool_
    )


def _hits_file(search: Search, segment: int) -> BucketFile:
    return BucketFile(search.store, f"{layout.MINING}/{segment:05}.items")


def _seek(search: Search, table: ItemTable, segment: int) -> int:
    first, end = search.catalogue.bounds[len(search.targets) + segment :][:2].tolist()
    if not (file := _hits_file(search, segment)).exists():
        found = find_items(search.sources[segment].texts(end - first), table, search.settings)
        file.write(
            [json.dumps([(first + text, item, excerpt) for (text, item), excerpt in found.items()]).encode()]
        )
    return end - first


def _names(plan: MiningPlan) -> list[str]:
    """Each input's path from the folder that holds them all. A table in memory becomes Parquet."""
    places = [*plan.collections[1].document_files(), *(place for place, _ in plan.collections[1].table_rows)]
    paths = {at: locations.normalised(at) for at, *_ in places if not isinstance(at, NamedTable)}
    shared = locations.shared_folder(list(paths.values()))

    def name_of(location: str) -> str:
        if isinstance(location, NamedTable):
            return f"{location}.parquet"
        return locations.relative(paths[location], shared) if shared else locations.base_name(paths[location])

    return [name_of(each.location) for each in places]


def _write_input(out: FolderStore, reading: ReadOptions, rows: Rows, task: tuple[str, str, Any]) -> int:
    """`goes` is one flag for a document file, and one for each row of a table."""
    location, name, goes = task
    if goes.ndim:
        table = open_documents_table(location, reading, rows)
        _write(out, f"{KEPT}/{name}", subset(table, ~goes))
        _write(out, f"{REMOVED}/{name}", subset(table, goes))
    else:
        _write(out, f"{REMOVED if goes else KEPT}/{name}", _whole(location, reading))
    return goes.size


def _whole(location: str, reading: ReadOptions) -> Iterator[bytes]:
    member = read_member(location, reading.max_record_mb)
    yield files.read_bytes(location) if member is None else member


def _write(out: FolderStore, name: str, blocks: Iterator[bytes]) -> None:
    if not out.exists(name):
        with out.draft() as draft:
            for block in blocks:
                draft.write(block)
            out.publish(draft, name)


def _log_lines(search: Search, judge: Judge) -> Iterator[bytes]:
    ids = search.catalogue.ids
    for document, (reason, match, share, excerpt) in sorted(judge.verdicts.items()):
        entry = {
            "id": ids[document],
            "reason": reason,
            "match_id": ids[match],
            "share": share,
            "excerpt": excerpt,
        }
        yield json.dumps(entry).encode() + b"\n"
