"""A whole run of `mine`: into a folder of shards, or only as far as a table of candidates."""

import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.errors import OptPrepError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SPLITS
from opt_prep.core.settings import Settings
from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions
from opt_prep.formats.row_writer import write_rows
from opt_prep.matching.presets import with_files_read
from opt_prep.mining.candidate_input import CandidateInput
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.plan import PLAN, Collections, MiningPlan, plan_search
from opt_prep.mining.recording import LISTED, listed_candidates, record_search
from opt_prep.mining.search import Search
from opt_prep.mining.segments import refusal_of
from opt_prep.mining.stages import add_to_index, find_candidates, read_documents
from opt_prep.results.record import CUT_SHORT, SHARES_FILE, DocumentGroup
from opt_prep.shards import layout
from opt_prep.shards.description import Origin
from opt_prep.shards.folder import clear, refuse_foreign
from opt_prep.shards.origin import can_be_recorded
from opt_prep.shards.verifying import verify_shards
from opt_prep.similarity.meaning import check_models
from opt_prep.storage import locations
from opt_prep.storage.buckets import DamagedFileError
from opt_prep.storage.claims import OtherRunError, refusal_to_resume
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import check_writable, refuse_to_replace

_log = logging.getLogger(__name__)
# What is needed only until the shards are finished.
_SCRATCH = (".segment", ".votes", ".vectors")
_MOST_MATCHED = 10


@dataclass(frozen=True, kw_only=True)
class MiningSummary:
    """What `mine` found. With shards, `candidates` equals `rows + left_out + rejected_pairs`."""

    # Those of an index included.
    documents: int
    # For each document that was skipped, why.
    rejected: dict[str, str]
    # The common sentences, and in how many documents each stands at least.
    ignored: list[str]
    min_docs: int
    groups: list[DocumentGroup]
    candidates: int
    # How many sources had more candidates than `top`.
    cut_short: int
    rows: int = 0
    left_out: int = 0
    rejected_pairs: int = 0
    resumed_rows: int = 0
    finished: bool = True
    # The ids of the documents that match most, with their shares, and what was not read of any.
    most_matched: list[tuple[str, float]] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)


@dataclass(frozen=True)
class MiningRun:
    given: Collections
    reading: ReadOptions
    settings: Settings
    options: MiningOptions
    how: RunOptions
    stages: Stages

    def into_table(self, path: PathName) -> MiningSummary:
        """Works in a hidden folder beside the file, so that it can be resumed."""
        work = Path(path).resolve().with_name(f".{Path(path).name}.mining")
        plan = self._plan(FolderStore(work))
        check_writable(path, _inputs(plan))
        try:
            is_kept = not self.how.overwrite and plan.claim().check()
        except OtherRunError:
            is_kept = False
        if not is_kept:
            shutil.rmtree(work, ignore_errors=True)
        plan.claim().hold()
        self._find_candidates(plan.search)
        summary = self._summary(plan.search)
        write_rows(Path(path), LISTED, listed_candidates(plan.search))
        shutil.rmtree(work)
        return summary

    def into_shards(self, out: PathName) -> MiningSummary:
        store = FolderStore(out)
        refuse_foreign(store)
        plan = self._plan(store)
        if self.how.overwrite:
            refuse_to_replace(map(store.locate, (*SPLITS, layout.STATE, layout.COMMON)), _inputs(plan))
            clear(store)
        if store.exists(layout.RUN) and not store.exists(PLAN):
            raise refusal_to_resume(store, ["it was not written by 'opt-prep mine'"])
        plan.claim().hold()
        try:
            return self._write_shards(plan, _is_sound(store))
        except OptPrepError:
            # The rank that finishes the folder removes files that a slower one may still be using.
            if not (self.how.ranked and _is_sound(store)):
                raise
            return self._write_shards(plan, is_done=True)

    def _plan(self, store: FolderStore) -> MiningPlan:
        if self.settings.meaning != "off":
            check_models(self.settings)
        return plan_search(store, self.given, self.reading, with_files_read(self.settings), self.options)

    def _find_candidates(self, search: Search) -> None:
        try:
            find_candidates(search, self.how, self.stages)
        except DamagedFileError as error:
            raise DamagedFileError(
                f"{error}. Restore it if it belongs to a kept index; else give --overwrite"
            ) from None

    def _write_shards(self, plan: MiningPlan, is_done: bool) -> MiningSummary:
        from opt_prep.execution.job import Job
        from opt_prep.execution.runs import write_shards

        search, store, how = plan.search, plan.search.store, replace(self.how, overwrite=False)
        if not is_done:
            self._find_candidates(search)
            record_search(search)
        elif search.addition and not search.addition.is_made():
            # The run was finished without this index, which is empty and so changes no pair.
            find_candidates(search, self.how, self.stages, [read_documents, add_to_index])
        summary = self._summary(search)
        pairs = CandidateInput(plan, self.reading)
        indexes = [locations.anchored(each.store.location) for each in plan.indexes]
        places = {"tables": pairs.tables(), "indexes": indexes}
        origin = Origin(
            [], {name: list(filter(can_be_recorded, own)) for name, own in places.items()}, os.getcwd()
        )
        settings = replace(
            self.settings,
            lang=search.settings.lang,
            passages=True,
            ignore_text=(*self.settings.ignore_text, *summary.ignored),
        )
        job = Job([pairs], settings, how.shard_size, min_score=how.min_score, needs_passage=True)
        done = write_shards(job, store.location, how, self.stages("pair"), origin)
        if done.finished:
            summary = self._conclude(plan, summary)
            store.remove(name for name in store.entries(layout.MINING) if name.endswith(_SCRATCH))
        counts = {name: getattr(done, name) for name in ("rows", "left_out", "resumed_rows", "finished")}
        return replace(summary, rejected_pairs=done.rejected, **counts)

    def _conclude(self, plan: MiningPlan, summary: MiningSummary) -> MiningSummary:
        """What follows the shards, while the texts are still at hand. Any rank may get here, and again."""
        from opt_prep.results.results import open_results
        from opt_prep.results.tally import Tally

        results, search = open_results(plan.search.store.location), plan.search
        if "passages" not in results.shards.schema.names:
            return summary
        # A run that goes on under a higher limit has more rows than its first tally knew.
        rows = sum(results.shards.rows.values())
        if (
            not results.shards.store.exists(SHARES_FILE)
            or len(Tally.stored_in(results.shards).own_matched) != rows
        ):
            numbers, coverer = np.flatnonzero(search.catalogue.current), results.coverer
            texts = (
                (row, search.catalogue.text(numbers[row]))
                for row in np.flatnonzero(coverer.needs_text()).tolist()
            )
            coverer.tally(texts).store_in(results.shards)
        table, shares = (
            results.run_documents.table,
            arrays.values_of(results.tally.shares["matched"].combine_chunks(), np.float64),
        )
        shares[[side == "target" for side in table["side"].to_pylist()]] = 0
        best = [row for row in np.argsort(-shares, kind="stable")[:_MOST_MATCHED].tolist() if shares[row]]
        noted = zip(table["id"].to_pylist(), table["notes"].to_pylist(), strict=True)
        return replace(
            summary,
            most_matched=[(table["id"][row].as_py(), float(shares[row])) for row in best],
            notes={
                name: own for name, notes in noted if (own := [each for each in notes if each != CUT_SHORT])
            },
        )

    def _summary(self, search: Search) -> MiningSummary:
        survey, counts = search.survey(), [file.counts() for file in search.candidate_files()]
        for fault in survey.rejected.values():
            if self.reading.on_error != "skip":
                raise refusal_of(fault)
            _log.warning("skipped: %s", fault)
        return MiningSummary(
            **{name: value for name, value in survey._asdict().items() if name != "widespread"},
            candidates=sum(pairs for pairs, _ in counts),
            cut_short=sum(len(cut) for _, cut in counts),
        )


def _is_sound(store: FolderStore) -> bool:
    """Whether no document need be read again."""
    if not store.exists(layout.SUCCESS):
        return False
    found = verify_shards(store.location)
    return found.finished and not found.faults and not found.rejected


def _inputs(plan: MiningPlan) -> Iterator[str]:
    return (location for each in plan.collections for location in each.locations())
