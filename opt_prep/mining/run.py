"""A whole run of `mine`: into a folder of shards, or only as far as a table of candidates.

`_STAGES` lead from the documents to candidate pairs. `select` then compares those, and keeps the pairs that
have a passage. Each step leaves whole files and skips what is there, so any rank or rerun may do any of it.
"""

import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.errors import OptPrepError
from opt_prep.base.options import PathName
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import SIDES, SPLITS
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Document, as_text
from opt_prep.corpus.listing import refusal_of
from opt_prep.files import locations
from opt_prep.files.folder import DamagedFileError, FolderStore, OtherRunError, refusal_to_resume
from opt_prep.files.row_writer import write_rows
from opt_prep.files.writing import check_writable, refuse_to_replace
from opt_prep.matching.meaning import check_models
from opt_prep.matching.presets import with_files_read
from opt_prep.mining.candidates import CandidateInput, shortlist, vote_on_words
from opt_prep.mining.keeping import Addition
from opt_prep.mining.neighbours import (
    embed_documents,
    find_languages,
    find_neighbours,
    look_up_sources,
    look_up_targets,
    sort_into_cells,
)
from opt_prep.mining.options import MiningOptions
from opt_prep.mining.search import PLAN, CandidateFile, Collections, MiningPlan, Search, plan_search
from opt_prep.mining.survey import find_common_text
from opt_prep.runs import description
from opt_prep.runs.description import Origin, can_be_recorded
from opt_prep.runs.documents import CUT_SHORT, SHARES_FILE, DocumentGroup, record_run
from opt_prep.runs.inventory import verify_shards
from opt_prep.runs.options import RunOptions
from opt_prep.runs.record import refuse_foreign
from opt_prep.runs.shard_folder import clear
from opt_prep.runs.stages import Stage, Stages, run_stage

if TYPE_CHECKING:
    from opt_prep.runs.job import Summary
    from opt_prep.runs.results import Results

_log = logging.getLogger(__name__)
# What `--candidates` writes.
_CANDIDATE_TABLE = pa.schema(
    [("source_id", pa.string()), ("target_id", pa.string()), ("score", pa.float32())]
)
# The files that are needed only until the shards are finished.
_SCRATCH_ENDINGS = (".segment", ".votes", ".vectors", ".cells", ".near")
_MOST_MATCHED = 10


def _read_documents(search: Search) -> Stage:
    return search.indexer.stage()


def _add_to_index(search: Search) -> Stage:
    return Stage(None, Addition.commit, [search.addition] if search.addition else [])


# Each function says what its stage has to do, from the files that the earlier ones have left.
_STAGES = (
    _read_documents,
    _add_to_index,
    find_common_text,
    vote_on_words,
    find_languages,
    embed_documents,
    sort_into_cells,
    look_up_sources,
    look_up_targets,
    find_neighbours,
    shortlist,
)


def find_candidates(search: Search, how: RunOptions, start_progress: Stages) -> None:
    """Does whatever is missing of the stages. The candidates are then in `search.candidate_files()`."""
    for make_stage in _STAGES:
        run_stage(make_stage(search), how, start_progress)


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
    """One call of `mine`. Its `stages` only show progress; the work is in `_STAGES`."""

    given: Collections
    reading: ReadOptions
    settings: Settings
    options: MiningOptions
    how: RunOptions
    stages: Stages

    def into_table(self, path: PathName) -> MiningSummary:
        """Writes only the candidates. It works in a hidden folder beside the file, and can be resumed."""
        work = Path(path).resolve().with_name(f".{Path(path).name}.mining")
        plan = self._plan(FolderStore(work))
        check_writable(path, _input_files(plan))
        if self.how.overwrite or not _can_resume(plan):
            shutil.rmtree(work, ignore_errors=True)
        plan.claim().hold()
        self._find_candidates(plan.search)
        summary = self._summary_of_search(plan.search)
        write_rows(Path(path), _CANDIDATE_TABLE, _candidate_rows(plan.search))
        shutil.rmtree(work)
        return summary

    def into_shards(self, out: PathName) -> MiningSummary:
        """Finds the candidates, selects from those that have a passage, and stores the documents' shares."""
        store = FolderStore(out)
        refuse_foreign(store)
        plan = self._plan(store)
        self._claim(plan)
        try:
            return self._mine(plan, is_searched=_is_sound(store))
        except OptPrepError:
            # The rank that finishes the folder removes files that a slower one may still be using.
            if not (self.how.ranked and _is_sound(store)):
                raise
            return self._mine(plan, is_searched=True)

    def _mine(self, plan: MiningPlan, is_searched: bool) -> MiningSummary:
        """`is_searched` says that the folder is finished and sound, so that its candidates stand."""
        search = plan.search
        if not is_searched:
            self._find_candidates(search)
            _record_search(search)
        elif search.addition and not search.addition.is_made():
            # The run was finished without this index, which is empty and so changes no pair.
            for make_stage in (_read_documents, _add_to_index):
                run_stage(make_stage(search), self.how, self.stages)
        summary = self._summary_of_search(search)
        selected = self._select(plan, summary.ignored)
        if selected.finished:
            summary = _with_shares(summary, search, self.how.jobs)
            _remove_scratch(search.store)
        return replace(
            summary,
            rows=selected.rows,
            left_out=selected.left_out,
            rejected_pairs=selected.rejected,
            resumed_rows=selected.resumed_rows,
            finished=selected.finished,
        )

    def _plan(self, store: FolderStore) -> MiningPlan:
        if self.settings.meaning != "off":
            check_models(self.settings)
        return plan_search(store, self.given, self.reading, with_files_read(self.settings), self.options)

    def _claim(self, plan: MiningPlan) -> None:
        store = plan.search.store
        if self.how.overwrite:
            replaced = (*SPLITS, description.STATE, description.COMMON)
            refuse_to_replace(map(store.locate, replaced), _input_files(plan))
            clear(store)
        if store.exists(description.RUN) and not store.exists(PLAN):
            raise refusal_to_resume(store, ["it was not written by 'opt-prep mine'"])
        plan.claim().hold()

    def _find_candidates(self, search: Search) -> None:
        try:
            find_candidates(search, self.how, self.stages)
        except DamagedFileError as error:
            raise DamagedFileError(
                f"{error}. Restore it if it belongs to a kept index; else give --overwrite"
            ) from None

    def _summary_of_search(self, search: Search) -> MiningSummary:
        """A document that could not be read stops the run here, unless such documents are to be skipped."""
        survey = search.survey()
        for fault in survey.rejected.values():
            if self.reading.on_error != "skip":
                raise refusal_of(fault)
            _log.warning("skipped: %s", fault)
        counts = [file.counts() for file in search.candidate_files()]
        return MiningSummary(
            documents=survey.documents,
            rejected=survey.rejected,
            ignored=survey.ignored,
            min_docs=survey.min_docs,
            groups=survey.groups,
            candidates=sum(count.pairs for count in counts),
            cut_short=sum(len(count.cut_short) for count in counts),
        )

    def _select(self, plan: MiningPlan, common_sentences: Sequence[str]) -> "Summary":
        """Runs `select --passages` on the candidates."""
        from opt_prep.runs.job import Job
        from opt_prep.runs.selecting import write_shards

        candidates = CandidateInput(plan, self.reading)
        indexes = [locations.anchored(index.store.location) for index in plan.indexes]
        paths = {
            "tables": list(filter(can_be_recorded, candidates.tables())),
            "indexes": list(filter(can_be_recorded, indexes)),
        }
        origin = Origin(inputs=[], paths=paths, mined_in=os.getcwd())
        settings = replace(
            self.settings,
            lang=plan.search.settings.lang,
            passages=True,
            ignore_text=(*self.settings.ignore_text, *common_sentences),
        )
        how = replace(self.how, overwrite=False)
        job = Job([candidates], settings, how.shard_size, min_score=how.min_score, needs_passage=True)
        return write_shards(job, plan.search.store.location, how, self.stages("pair"), origin)


def _input_files(plan: MiningPlan) -> Iterator[str]:
    for collection in plan.collections:
        yield from collection.locations()


def _can_resume(plan: MiningPlan) -> bool:
    try:
        return plan.claim().check()
    except OtherRunError:
        return False


def _is_sound(store: FolderStore) -> bool:
    """Whether the folder is finished and whole, so that no document need be read again."""
    if not store.exists(description.SUCCESS):
        return False
    state = verify_shards(store.location)
    return state.finished and not state.faults and not state.rejected


def _candidate_rows(search: Search) -> Iterator[pa.RecordBatch]:
    for file in search.candidate_files():
        pairs = file.pairs()
        ids = [arrays.strings(search.catalogue.names(pairs[side])) for side in SIDES]
        yield pa.RecordBatch.from_arrays([*ids, arrays.numbers(pairs["score"])], schema=_CANDIDATE_TABLE)


def _record_search(search: Search) -> None:
    """Stores the documents, candidates and groups in the form that `Results` reads."""
    # Earlier versions of a document, and vacant places, have no row in the results.
    row_of_document = np.cumsum(search.catalogue.current) - 1

    def candidates_of(file: CandidateFile) -> pa.RecordBatch:
        pairs = file.pairs()
        rows = [arrays.numbers(row_of_document[pairs[side]]) for side in SIDES]
        return pa.RecordBatch.from_arrays(rows, list(SIDES))

    survey = search.survey()
    candidates = map(candidates_of, search.candidate_files())
    record_run(search.store, _documents(search), candidates, survey.groups, survey.ignored)


def _documents(search: Search) -> Iterator[Document]:
    """Yields the current documents of the search, as its results describe them."""
    catalogue = search.catalogue
    cut_short = {number for file in search.candidate_files() for number in file.counts().cut_short}
    for segment, first, end in catalogue.spans():
        index_name = None if segment.home is None else os.path.basename(segment.home) or "index"
        side = "both" if search.among else "source"
        if first < search.first_peer:
            side = "target"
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


def _with_shares(summary: MiningSummary, search: Search, jobs: int | None) -> MiningSummary:
    """Adds the documents that match most, and the notes on documents. Any rank may get here, and again."""
    from opt_prep.runs.results import open_results

    results = open_results(search.store.location)
    if "passages" not in results.shards.schema.names:
        return summary
    _store_shares(results, search, jobs)
    table = results.run_documents.table
    ids = table["id"].to_pylist()
    matched = arrays.values_of(results.tally.shares["matched"].combine_chunks(), np.float64)
    is_in_library = np.array([side == "target" for side in table["side"].to_pylist()], np.bool_)
    matched = np.where(is_in_library, 0, matched)
    best = np.argsort(-matched, kind="stable")[:_MOST_MATCHED].tolist()
    most_matched = [(ids[row], float(matched[row])) for row in best if matched[row]]
    notes_by_id = {}
    for name, notes in zip(ids, table["notes"].to_pylist(), strict=True):
        # The summary counts the sources that were cut short, and does not name them.
        other_notes = [note for note in notes if note != CUT_SHORT]
        if other_notes:
            notes_by_id[name] = other_notes
    return replace(summary, most_matched=most_matched, notes=notes_by_id)


def _store_shares(results: "Results", search: Search, jobs: int | None) -> None:
    """Works out how much of each document matches, while the segments still hold the texts."""
    from opt_prep.runs.tally import Tally

    shards = results.shards
    # A run that goes on under a higher limit has more rows than its first tally knew.
    rows = sum(shards.rows.values())
    if shards.store.exists(SHARES_FILE) and len(Tally.stored_in(shards).own_matched) == rows:
        return
    document_of_row = np.flatnonzero(search.catalogue.current)
    needed = np.flatnonzero(results.coverer.needs_text()).tolist()
    texts = ((row, search.catalogue.corpus.text(document_of_row[row])) for row in needed)
    results.coverer.tally(texts, jobs).store_in(shards)


def _remove_scratch(store: FolderStore) -> None:
    store.remove(name for name in store.entries(description.MINING) if name.endswith(_SCRATCH_ENDINGS))
