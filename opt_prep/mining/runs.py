"""A whole run of `mine`: into a folder of shards, or only as far as a table of candidates."""

import json
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from opt_prep.core.digests import digest
from opt_prep.core.errors import OptPrepError
from opt_prep.core.options import PathName
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import SPLITS
from opt_prep.core.settings import Settings
from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions
from opt_prep.formats.row_writer import write_rows
from opt_prep.mining.candidates import LISTED, CandidateInput
from opt_prep.mining.mining import PLAN, Collections, Mining
from opt_prep.mining.mining_options import MiningOptions
from opt_prep.mining.search import Group, Survey
from opt_prep.shards import layout
from opt_prep.shards.description import Origin
from opt_prep.shards.folder import START_OVER, clear, refuse_foreign
from opt_prep.shards.origin import can_be_recorded
from opt_prep.shards.verifying import verify_shards
from opt_prep.storage import locations
from opt_prep.storage.buckets import DamagedFileError
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import check_writable, refuse_to_replace

# What is needed only until the shards are finished.
_SCRATCH = (".segment", ".votes")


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
    groups: list[Group]
    candidates: int
    # How many sources had more candidates than `top`.
    cut_short: int
    rows: int = 0
    left_out: int = 0
    rejected_pairs: int = 0
    resumed_rows: int = 0
    finished: bool = True


@dataclass(frozen=True)
class MiningRun:
    given: Collections
    reading: ReadOptions
    # With their files read.
    settings: Settings
    options: MiningOptions
    how: RunOptions
    stages: Stages

    def into_table(self, path: PathName) -> MiningSummary:
        """Works in a hidden folder beside the file, so that it can be resumed."""
        check_writable(path)
        work = Path(path).resolve().with_name(f".{Path(path).name}.mining")
        mining = self._mining(FolderStore(work))
        check_writable(path, _inputs(mining))
        if self.how.overwrite or mining.changes():
            shutil.rmtree(work, ignore_errors=True)
            mining.changes()
        self._find_candidates(mining)
        summary = _summary(mining, mining.survey())
        write_rows(
            Path(path),
            LISTED,
            (file.pairs().select(LISTED.names) for file in mining.search.candidate_files()),
        )
        shutil.rmtree(work)
        return summary

    def into_shards(self, out: PathName) -> MiningSummary:
        store = FolderStore(out)
        refuse_foreign(store)
        mining = self._mining(store)
        if self.how.overwrite:
            refuse_to_replace(map(store.locate, (*SPLITS, layout.STATE, layout.COMMON)), _inputs(mining))
            clear(store)
        foreign = store.exists(layout.RUN) and not store.exists(PLAN)
        if changes := ["it was not written by 'opt-prep mine'"] if foreign else mining.changes():
            listed = "".join(f"  {change}\n" for change in changes)
            raise OptPrepError(
                f"{out} holds another run, which this one cannot resume:\n{listed}{START_OVER}"
            )
        try:
            return self._write_shards(mining, store, _is_sound(store))
        except OptPrepError:
            # The rank that finishes the folder removes files that a slower one may still be using.
            if not (self.how.ranked and _is_sound(store)):
                raise
            return self._write_shards(mining, store, True)

    def _mining(self, store: FolderStore) -> Mining:
        return Mining(store, self.given, self.reading, self.settings, self.options)

    def _find_candidates(self, mining: Mining) -> None:
        try:
            mining.run(self.how, self.stages)
        except DamagedFileError as error:
            raise DamagedFileError(
                f"{error}. Restore it if it belongs to a kept index; else give --overwrite"
            ) from None

    def _write_shards(self, mining: Mining, store: FolderStore, is_done: bool) -> MiningSummary:
        from opt_prep.execution.job import Job
        from opt_prep.execution.runs import write_shards

        search = mining.search
        if not is_done:
            self._find_candidates(mining)
        survey = mining.survey()
        if not is_done:
            store.put(layout.COMMON, "".join(f"{line}\n" for line in survey.ignored).encode())
            store.put(
                layout.GROUPS, "".join(json.dumps(group._asdict()) + "\n" for group in survey.groups).encode()
            )
        tables = [locations.anchored(table) for each in mining.collections for table in each.tables]
        shelf = None if is_done else search.catalogue.shelf
        pairs = CandidateInput(
            "the candidates",
            "mined",
            self.reading.split,
            self.reading,
            search.candidate_files(),
            shelf,
            digest([mining.plan]),
            tables,
            os.getcwd(),
        )
        settings = replace(
            self.settings, passages=True, ignore_text=(*self.settings.ignore_text, *survey.ignored)
        )
        job = Job([pairs], settings, self.how.shard_size, min_score=self.how.min_score, needs_passage=True)
        places = {
            "tables": tables,
            "indexes": [locations.anchored(each.store.location) for each in mining.indexes],
        }
        origin = Origin(
            [], {name: list(filter(can_be_recorded, own)) for name, own in places.items()}, os.getcwd()
        )
        done = write_shards(
            job, store.location, replace(self.how, overwrite=False), self.stages("pair"), origin
        )
        if done.finished:
            store.remove(name for name in store.entries(layout.MINING) if name.endswith(_SCRATCH))
        return replace(
            _summary(mining, survey),
            rows=done.rows,
            left_out=done.left_out,
            rejected_pairs=done.rejected,
            resumed_rows=done.resumed_rows,
            finished=done.finished,
        )


def _is_sound(store: FolderStore) -> bool:
    """Whether no document need be read again."""
    if not store.exists(layout.SUCCESS):
        return False
    found = verify_shards(store.location)
    return found.finished and not found.faults and not found.rejected


def _inputs(mining: Mining) -> Iterator[str]:
    return (location for each in mining.collections for location in each.locations)


def _summary(mining: Mining, survey: Survey) -> MiningSummary:
    counts = [file.counts() for file in mining.search.candidate_files()]
    return MiningSummary(
        documents=survey.documents,
        rejected=survey.rejected,
        ignored=survey.ignored,
        min_docs=survey.least,
        groups=survey.groups,
        candidates=sum(pairs for pairs, _ in counts),
        cut_short=sum(cut for _, cut in counts),
    )
