"""A run of `clean`: it scans the corpus once, judges, and writes the two corpora and the log.

Each stage leaves whole files and does nothing where those are there, so any rank or rerun may do any of it.
"""

import collections
import functools
import json
import logging
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from opt_prep.cleaning.benchmark import read_items
from opt_prep.cleaning.corpus import (
    CorpusFile,
    CorpusTable,
    file_bytes,
    fingerprint_of,
    list_corpus,
    list_places,
    needs_extractor,
)
from opt_prep.cleaning.holders import ItemSearch
from opt_prep.cleaning.options import CleaningOptions
from opt_prep.cleaning.record import KEPT, LOG, REMOVED, VERDICTS, CleaningRecord, CleaningSummary
from opt_prep.cleaning.scan import CorpusScan, ScanTask, scan_tasks
from opt_prep.cleaning.sought import SoughtItems, choose_sought
from opt_prep.cleaning.verdicts import ScannedCorpus, find_duplicates, log_lines
from opt_prep.core.arrays import Flags
from opt_prep.core.digests import digest
from opt_prep.core.errors import InputError, OptPrepError
from opt_prep.core.read_options import DocumentOptions, ReadOptions
from opt_prep.core.settings import Settings
from opt_prep.documents.archives import outermost
from opt_prep.documents.listing import Place
from opt_prep.execution.progress import Stages
from opt_prep.execution.run_options import RunOptions
from opt_prep.execution.stages import Stage, run_stage
from opt_prep.formats.subsets import can_be_subset, subset
from opt_prep.mining.segments import refusal_of
from opt_prep.storage.buckets import BucketFile, DamagedFileError
from opt_prep.storage.folder import FolderStore
from opt_prep.storage.writing import refuse_to_replace

_log = logging.getLogger(__name__)
_SUMMARY, _FILE_BOUNDS, _GOES, _LOG_LINES = range(4)


@dataclass(frozen=True, kw_only=True)
class CleaningRun:
    inputs: Sequence[str]
    against: Sequence[str]
    out: FolderStore
    options: CleaningOptions
    reading: ReadOptions
    settings: Settings
    how: RunOptions
    stages: Stages

    def clean(self) -> CleaningSummary:
        record, benchmark = self._plan()
        if not self.how.overwrite and (summary := record.finished_in_format_1()):
            return summary
        sought = None
        if self.how.overwrite or not self._verdicts.exists():
            # What can be refused is refused before anything is removed or written.
            self._check_tables(record.corpus)
            sought = self._read_benchmark(benchmark)
        record.claim(self.how.overwrite)
        if sought is not None:
            self._scan_and_judge(record.corpus, sought)
        self._write(record.corpus)
        summary = CleaningSummary(**json.loads(self._verdicts.read(_SUMMARY)))
        record.finish(summary)
        record.warn_of_other_files()
        return summary

    @property
    def _verdicts(self) -> BucketFile:
        return BucketFile(self.out, VERDICTS)

    def _plan(self) -> tuple[CleaningRecord, list[Place]]:
        """Writes nothing. Every rank plans the same."""
        places = list_places(self.inputs, self.reading)
        benchmark = list_places(self.against, self.reading)
        options = self.options.to_dict() | {"ignore_text": digest(self.settings.ignore_text)}
        options |= {name: getattr(self.settings, name) for name in ("lang", "markup", "meaning", "encoder")}
        options |= {
            name: getattr(self.reading, name) for name in DocumentOptions.declared() if name != "on_error"
        }
        record = CleaningRecord(
            out=self.out,
            options=options,
            corpus=list_corpus(places, self.reading),
            fingerprints=(fingerprint_of(benchmark, self.reading), fingerprint_of(places, self.reading)),
            are_plain=not needs_extractor([*benchmark, *places], self.reading),
        )
        record.check_folder()
        inputs = (outermost(place.location) for place in (*places, *benchmark))
        refuse_to_replace(map(self.out.locate, (KEPT, REMOVED, LOG)), inputs)
        return record, benchmark

    def _check_tables(self, corpus: Sequence[CorpusFile]) -> None:
        for file in corpus:
            if file.is_table:
                table = CorpusTable(file, self.reading, self.options.text_col)
                if not can_be_subset(table.table):
                    raise InputError(
                        f"{file.label} cannot be written again as it is; save it as CSV or Parquet"
                    )
                table.say_what_is_read()

    def _read_benchmark(self, benchmark: Sequence[Place]) -> SoughtItems:
        if self.settings.meaning != "off" and benchmark:
            from opt_prep.similarity.meaning import check_models

            check_models(self.settings)
        return choose_sought(read_items(benchmark, self.options.against_col, self.reading), self.settings)

    def _scan_and_judge(self, corpus: Sequence[CorpusFile], sought: SoughtItems) -> None:
        tasks = scan_tasks(corpus, self.how)
        scan = CorpusScan(
            store=self.out,
            reading=self.reading,
            settings=self.settings,
            text_columns=self.options.text_col,
            needs_features=self.options.is_near,
            items=ItemSearch(sought, self.settings) if sought.items else None,
        )
        run_stage(Stage("document", scan.run, tasks), self.how, self.stages)
        try:
            self._judge(corpus, tasks, sought)
        except OptPrepError as error:
            # The rank that finishes first removes the scan, which a slower one may still be reading.
            if self._verdicts.exists():
                return
            if isinstance(error, DamagedFileError):
                raise DamagedFileError(f"{error}; give --overwrite to start again") from None
            raise

    def _judge(self, corpus: Sequence[CorpusFile], tasks: Sequence[ScanTask], sought: SoughtItems) -> None:
        scanned = ScannedCorpus(self.out, corpus, tasks)
        for fault in scanned.faults.values():
            if self.reading.on_error != "skip":
                raise refusal_of(fault)
            _log.warning("skipped: %s", fault)
        duplicates = find_duplicates(scanned, self.options, self.settings, self.how.jobs)
        goes = np.zeros(len(scanned), np.bool_)
        goes[[*duplicates, *scanned.held_items]] = True
        summary = replace(
            _summary_of_items(sought),
            documents=len(goes),
            kept=int(np.count_nonzero(~goes)),
            duplicates=len(duplicates),
            contaminated=len(scanned.held_items),
            items_found=len({held.item for items in scanned.held_items.values() for held in items}),
            skipped=len(scanned.faults) + int(np.count_nonzero(~goes[scanned.partly_unread])),
            finished=True,
        )
        log = b"".join(log_lines(scanned, duplicates, sought.items))
        self._verdicts.write(
            [json.dumps(asdict(summary)).encode(), scanned.file_bounds.tobytes(), goes.tobytes(), log]
        )

    def _write(self, corpus: Sequence[CorpusFile]) -> None:
        bounds = self._verdicts.numbers(_FILE_BOUNDS).tolist()
        goes = np.frombuffer(self._verdicts.read(_GOES), np.bool_)
        tasks = [(file, goes[bounds[number] : bounds[number + 1]]) for number, file in enumerate(corpus)]
        work = functools.partial(_write_input, self.out, self.reading, self.options.text_col)
        run_stage(Stage("document", work, tasks), self.how, self.stages)
        if not self.out.exists(LOG):
            _publish(self.out, LOG, [self._verdicts.read(_LOG_LINES)])


def _summary_of_items(sought: SoughtItems) -> CleaningSummary:
    uses = collections.Counter(sought.uses)
    columns = collections.Counter(
        f"{item.column} with its options" if use == "with options" else item.column
        for item, use in zip(sought.items, sought.uses, strict=True)
        if use in ("alone", "with options")
    )
    if sought.items and not columns:
        _log.warning("no item of --against could be sought: each is too short, or is the same in many rows")
    return CleaningSummary(
        items=len(sought.items),
        items_too_short=uses["too short"],
        items_shared=uses["shared"],
        sought=dict(columns),
    )


def _write_input(
    out: FolderStore, reading: ReadOptions, text_columns: Sequence[str], task: tuple[CorpusFile, Flags]
) -> int:
    """The task has a flag for each document of the file that goes."""
    file, goes = task
    for folder, wanted in ((KEPT, ~goes), (REMOVED, goes)):
        name = f"{folder}/{file.name}"
        if file.is_table and not out.exists(name):
            _publish(out, name, subset(CorpusTable(file, reading, text_columns).table, wanted))
        elif wanted.any() and not out.exists(name):
            _publish(out, name, [file_bytes(file, reading)])
    return len(goes)


def _publish(out: FolderStore, name: str, blocks: Iterable[bytes]) -> None:
    with out.draft() as draft:
        for block in blocks:
            draft.write(block)
        out.publish(draft, name)
