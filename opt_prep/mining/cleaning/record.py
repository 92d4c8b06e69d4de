"""The folder of a run of `clean`: its record, which of its files are opt-prep's, and its summary.

The record lists the files that the run writes, so that --overwrite removes those and no others.
"""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from opt_prep.base.cache import digest
from opt_prep.base.errors import OptPrepError
from opt_prep.base.messages import counted
from opt_prep.files.folder import DRAFTS, FolderStore, refusal_to_resume
from opt_prep.mining.cleaning.rows import CorpusFile
from opt_prep.mining.cleaning.scan import SCANS
from opt_prep.runs import description
from opt_prep.runs.record import Fact, RunRecord, claim_folder, refuse_foreign

_log = logging.getLogger(__name__)
KEPT = "kept"
REMOVED = "removed"
LOG = "log.jsonl"
VERDICTS = f"{description.STATE}/verdicts"
# Rises whenever the same command would leave other files. A record of format 1 does not state it.
_FORMAT = 2
_RECORD = f"{description.STATE}/clean.json"
_INPUTS_CHANGED = "the documents or the benchmark have changed"
# Format 1 kept a whole run of `mine` here, with its own record.
_FORMAT_1_WORK = f"{description.STATE}/found"
_FORMAT_1_PLAN = f"{_FORMAT_1_WORK}/{description.MINING}/plan.json"
# The options that were part of its hash of the inputs.
_FORMAT_1_KEYED = (
    "lang segmenter spacy_model lines markup encoding max_record_mb max_pages max_extract_seconds "
    "input_format delimiter header quoting sheet"
)


@dataclass(frozen=True, kw_only=True)
class CleaningSummary:
    """`documents` equals `kept + duplicates + contaminated`, once it is `finished`."""

    documents: int = 0
    kept: int = 0
    duplicates: int = 0
    contaminated: int = 0
    items: int = 0
    items_too_short: int = 0
    # Those that are the same in many rows, such as an instruction.
    items_shared: int = 0
    items_found: int = 0
    # For each column of the benchmark, how many of its items were sought.
    sought: dict[str, int] = field(default_factory=dict)
    # Those that are kept although they could not be read, or not wholly.
    skipped: int = 0
    finished: bool = False


@dataclass(frozen=True, kw_only=True)
class CleaningRecord:
    """What one run of `clean` was given, and its dealings with the folder `out`."""

    out: FolderStore
    options: dict[str, Any]
    corpus: Sequence[CorpusFile]
    # Of the benchmark and of the corpus.
    fingerprints: tuple[str, str]
    # Whether those are what format 1 would have had, which they are not if an extractor is part of them.
    are_plain: bool

    def check_folder(self) -> None:
        refuse_foreign(self.out)
        if self.out.exists(description.RUN):
            raise OptPrepError(f"{self.out.location} holds shards; give --out a new or empty folder")

    def claim(self, overwrite: bool) -> None:
        """Begins the run, or makes sure that the folder holds this very one."""
        # Listed first, since another rank writes the record before any of these.
        files_there = self._files_there()
        stored = self.out.read(_RECORD)
        is_format_1 = self.out.exists(_FORMAT_1_PLAN)
        holds_a_run = bool(stored) or is_format_1
        old_outputs = self._outputs_of_record(_parsed(stored)) if holds_a_run else set()
        in_the_way = (files_there & _outputs_for(self._names())) - old_outputs
        if in_the_way and (overwrite or not holds_a_run):
            raise OptPrepError(
                f"{self.out.locate(min(in_the_way))} is not opt-prep's, and is never replaced; "
                "move it away, or choose another --out"
            )
        if overwrite:
            self._clear(old_outputs)
        elif is_format_1:
            raise refusal_to_resume(self.out, ["an earlier version of opt-prep began it"])
        claim_folder(self.out, _RECORD, json.dumps(self._description()).encode(), _read_record).hold()

    def finish(self, summary: CleaningSummary) -> None:
        self.out.put(_RECORD, json.dumps(self._description() | {"summary": asdict(summary)}).encode())
        self.out.put(description.SUCCESS, b"")
        self.out.remove(self.out.entries(SCANS))

    def warn_of_other_files(self) -> None:
        others = self._files_there() - _outputs_for(self._names())
        unchecked = [name for name in others if name.startswith(f"{KEPT}/")]
        if unchecked:
            _log.warning(
                "%s holds %s that this run neither wrote nor checked, such as %s",
                self.out.locate(KEPT),
                counted(len(unchecked), "file"),
                min(unchecked),
            )

    def finished_in_format_1(self) -> CleaningSummary | None:
        """Returns the summary of this run if an earlier release finished it. Such a folder stays as it is."""
        stored = _parsed(self.out.read(_RECORD))
        if "format" in stored or "summary" not in stored or not self.out.exists(description.SUCCESS):
            return None
        changes = self._changes_since_format_1(stored) + self._missing_outputs()
        if changes:
            raise refusal_to_resume(self.out, changes)
        _log.warning(
            "an earlier version of opt-prep finished %s, and may have put good documents into removed/. "
            "With --overwrite they are judged again",
            self.out.location,
        )
        return CleaningSummary(**stored["summary"])

    def _description(self) -> dict[str, Any]:
        return {
            "format": _FORMAT,
            "options": self.options,
            "inputs": self.fingerprints,
            "files": self._names(),
        }

    def _changes_since_format_1(self, stored: dict[str, Any]) -> list[str]:
        """Compares only the options that both formats have."""
        plan = _parsed(self.out.read(_FORMAT_1_PLAN))
        old_options = {"duplicates": "near", "meaning": "off", "threshold": stored["threshold"]}
        old_options |= plan.get("options", {})
        names = sorted(old_options.keys() & self.options.keys())
        old = RunRecord(options={name: old_options[name] for name in names})
        new = RunRecord(options={name: self.options[name] for name in names})
        changes = new.changes_since(old)
        if plan and self.are_plain and plan["documents"] != self._format_1_digest(plan["options"]):
            changes.append(_INPUTS_CHANGED)
        return changes

    def _format_1_digest(self, options: dict[str, Any]) -> str:
        """Returns the hash that format 1 would have stored for this run's inputs."""
        keyed = {name: options[name] for name in _FORMAT_1_KEYED.split()}
        keys = [digest([fingerprint, keyed])[:24] for fingerprint in self.fingerprints]
        rows = (
            f"(Rows(every_row=True, text_columns={self.options['against_col']!a}, are_items=True), "
            f"Rows(every_row=True, text_columns={self.options['text_col']!a}, are_items=False))"
        )
        return digest([keys, [], True, rows.encode()])

    def _missing_outputs(self) -> list[str]:
        files_there = self._files_there()
        missing = []
        for file in self.corpus:
            was_removed_whole = not file.is_table and f"{REMOVED}/{file.name}" in files_there
            if f"{KEPT}/{file.name}" not in files_there and not was_removed_whole:
                missing.append(f"{KEPT}/{file.name} is missing")
        return missing

    def _names(self) -> list[str]:
        return [file.name for file in self.corpus]

    def _outputs_of_record(self, stored: dict[str, Any]) -> set[str]:
        """Returns the files that the run of this stored record may have written."""
        if "files" not in stored:
            # Format 1 lists no files. Each table that it wrote is in both folders.
            tables = set(self.out.all_files(KEPT)) & set(self.out.all_files(REMOVED))
            return _outputs_for([*self._names(), *tables])
        # A record may come from anywhere, and must not name files outside its folder.
        return _outputs_for([name for name in stored["files"] if ".." not in re.split(r"[/\\]", name)])

    def _clear(self, outputs: set[str]) -> None:
        """Removes the old run, in an order that leaves a truthful folder wherever it stops."""
        self.out.remove([description.SUCCESS, *outputs, VERDICTS])
        for folder in (SCANS, DRAFTS):
            self.out.remove(self.out.entries(folder))
        for folder in (f"{_FORMAT_1_WORK}/train", f"{_FORMAT_1_WORK}/{description.STATE}"):
            self.out.remove([f"{folder}/{name}" for name in self.out.all_files(folder)])
        for name in (description.SUCCESS, description.COMMON, description.GROUPS):
            self.out.remove([f"{_FORMAT_1_WORK}/{name}"])
        self.out.remove([_RECORD])

    def _files_there(self) -> set[str]:
        files = {f"{folder}/{name}" for folder in (KEPT, REMOVED) for name in self.out.all_files(folder)}
        if self.out.exists(LOG):
            files.add(LOG)
        return files


def _read_record(content: bytes) -> RunRecord:
    stored = json.loads(content)
    versions = {"format": Fact(stored.get("format"), "another version of opt-prep began it")}
    if stored.get("format") != _FORMAT:
        return RunRecord(options=None, versions=versions)
    return RunRecord(
        options=stored["options"],
        versions=versions,
        digests={"inputs": Fact([stored["inputs"], stored["files"]], _INPUTS_CHANGED)},
    )


def _outputs_for(names: Sequence[str]) -> set[str]:
    """Returns the files that a run may write for inputs of these names."""
    return {LOG, *(f"{folder}/{name}" for folder in (KEPT, REMOVED) for name in names)}


def _parsed(stored: bytes | None) -> dict[str, Any]:
    """Returns an empty record for a file that is missing or damaged."""
    try:
        parsed = json.loads(stored or b"{}")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
