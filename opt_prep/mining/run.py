"""A whole run of `mine`: into a folder of shards, or only as far as a table of candidates."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import OptPrepError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Document, as_text
from opt_prep.files import locations
from opt_prep.files.folder import DamagedFileError, FolderStore, OtherRunError, refusal_to_resume
from opt_prep.files.row_writer import write_rows
from opt_prep.files.writing import check_writable, refuse_to_replace
from opt_prep.matching.meaning import check_models
from opt_prep.matching.presets import with_files_read
from opt_prep.mining.candidates import CandidateInput, shortlist, vote_on_words
from opt_prep.mining.keeping import Addition
from opt_prep.mining.neighbours import embed_documents, find_languages, find_neighbours
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.search import PLAN, Collections, MiningPlan, Search, plan_search
from opt_prep.mining.segments import refusal_of
from opt_prep.mining.survey import find_common_text
from opt_prep.runs import description
from opt_prep.runs.description import Origin, can_be_recorded
from opt_prep.runs.inventory import verify_shards
from opt_prep.runs.options import RunOptions
from opt_prep.runs.record import refuse_foreign
from opt_prep.runs.shard_folder import clear
from opt_prep.runs.stages import Stage, Stages, run_stage
from opt_prep.runs.texts import CUT_SHORT, SHARES_FILE, DocumentGroup, record_run

# The stages of mining, in order. `select` then makes rows of the candidates.
#
# Each function says what its stage has to do, from the files that the earlier ones have left.


def read_documents(search: Search) -> Stage:
    return search.indexer.stage()


def add_to_index(search: Search) -> Stage:
    return Stage(None, Addition.commit, [search.addition] if search.addition else [])


STAGES = (
    read_documents,
    add_to_index,
    find_common_text,
    vote_on_words,
    find_languages,
    embed_documents,
    find_neighbours,
    shortlist,
)


def find_candidates(
    search: Search, how: RunOptions, shown: Stages, stages: Sequence[Callable[[Search], Stage]] = STAGES
) -> None:
    """Does whatever is missing."""
    for stage in stages:
        run_stage(stage(search), how, shown)


# What a search has found, in the form that `results` keeps.

# What `--candidates` writes.
LISTED = pa.schema([("source_id", pa.string()), ("target_id", pa.string()), ("score", pa.float32())])


def record_search(search: Search) -> None:
    # Earlier versions and vacant places have no row.
    rows, survey = np.cumsum(search.catalogue.current) - 1, search.survey()
    candidates = (
        pa.RecordBatch.from_arrays([arrays.numbers(rows[pairs[side]]) for side in SIDES], list(SIDES))
        for pairs in (file.pairs() for file in search.candidate_files())
    )
    record_run(search.store, _documents(search), candidates, survey.groups, survey.ignored)


def listed_candidates(search: Search) -> Iterator[pa.RecordBatch]:
    for pairs in (file.pairs() for file in search.candidate_files()):
        ids = [arrays.strings(search.catalogue.names(pairs[side])) for side in SIDES]
        yield pa.RecordBatch.from_arrays([*ids, arrays.numbers(pairs["score"])], schema=LISTED)


def _documents(search: Search) -> Iterator[Document]:
    """The current documents of the search, as its results describe them."""
    catalogue = search.catalogue
    cut_short = {number for file in search.candidate_files() for number in file.counts()[1]}
    for segment, first, end in catalogue.spans():
        index_name = None if segment.home is None else os.path.basename(segment.home) or "index"
        side = "target" if first < search.first_rival else "both" if search.among else "source"
        for number in range(first, end):
            if not catalogue.current[number]:
                continue
            document = catalogue.corpus[number]
            # An index of format 1 has neither lengths nor languages.
            if document.length is None:
                document = document._replace(length=len(as_text(catalogue.corpus.text(number)).decode()))
            yield document._replace(
                id=catalogue.name(number),
                collection=index_name or document.collection,
                side=side,
                lang=document.lang or search.settings.lang,
                notes=[*document.notes, CUT_SHORT] if number in cut_short else document.notes,
            )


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
            refuse_to_replace(
                map(store.locate, (*SPLITS, description.STATE, description.COMMON)), _inputs(plan)
            )
            clear(store)
        if store.exists(description.RUN) and not store.exists(PLAN):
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
        from opt_prep.runs.job import Job
        from opt_prep.runs.selecting import write_shards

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
            store.remove(name for name in store.entries(description.MINING) if name.endswith(_SCRATCH))
        counts = {name: getattr(done, name) for name in ("rows", "left_out", "resumed_rows", "finished")}
        return replace(summary, rejected_pairs=done.rejected, **counts)

    def _conclude(self, plan: MiningPlan, summary: MiningSummary) -> MiningSummary:
        """What follows the shards, while the texts are still at hand. Any rank may get here, and again."""
        from opt_prep.runs.results import Tally, open_results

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
                (row, search.catalogue.corpus.text(numbers[row]))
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
    if not store.exists(description.SUCCESS):
        return False
    found = verify_shards(store.location)
    return found.finished and not found.faults and not found.rejected


def _inputs(plan: MiningPlan) -> Iterator[str]:
    return (location for each in plan.collections for location in each.locations())
