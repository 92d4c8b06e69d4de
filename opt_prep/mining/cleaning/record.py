"""The one record of a run of `clean`: what it was given, which files it writes, and its summary."""

import json
import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from opt_prep.base.cache import digest
from opt_prep.base.errors import OptPrepError
from opt_prep.base.messages import counted
from opt_prep.files.folder import DRAFTS, Claim, FolderStore, refusal_to_resume
from opt_prep.mining.cleaning.rows import CorpusFile
from opt_prep.mining.cleaning.scan import SCANS
from opt_prep.runs import description
from opt_prep.runs.description import changed_options
from opt_prep.runs.shard_folder import refuse_foreign

_log = logging.getLogger(__name__)
KEPT = "kept"
REMOVED = "removed"
LOG = "log.jsonl"
VERDICTS = f"{description.STATE}/verdicts"
# Rises whenever the same command would leave other files. A record of format 1 does not state it.
FORMAT = 2
_RECORD = f"{description.STATE}/clean.json"
# Format 1 kept a whole run of `mine` here, with its own record.
_FORMAT_1_WORK = f"{description.STATE}/found"
_FORMAT_1_PLAN = f"{_FORMAT_1_WORK}/{description.MINING}/plan.json"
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
    out: FolderStore
    options: dict[str, Any]
    corpus: Sequence[CorpusFile]
    # Of the benchmark and of the corpus.
    fingerprints: tuple[str, str]
    # Whether those are what format 1 would have had, which it could not with another extractor.
    are_plain: bool

    def check_folder(self) -> None:
        refuse_foreign(self.out)
        if self.out.exists(description.RUN):
            raise OptPrepError(f"{self.out.location} holds shards; give --out a new or empty folder")

    def claim(self, overwrite: bool) -> None:
        """Begins the run, or makes sure that the folder holds this very one."""
        # Listed first, since another rank writes the record before any of these.
        there = self._files_there()
        stored = self.out.read(_RECORD)
        is_format_1 = self.out.exists(_FORMAT_1_PLAN)
        written = self._written(_parsed(stored)) if stored or is_format_1 else set()
        if overwrite or not (stored or is_format_1):
            for name in sorted(there & self._outputs(self._names()) - written):
                raise OptPrepError(
                    f"{self.out.locate(name)} is not opt-prep's, and is never replaced; "
                    "move it away, or choose another --out"
                )
        if overwrite:
            self._clear(written)
        elif is_format_1:
            raise refusal_to_resume(self.out, ["an earlier version of opt-prep began it"])
        Claim(self.out, _RECORD, json.dumps(self._description()).encode(), self._changes).hold()

    def finish(self, summary: CleaningSummary) -> None:
        self.out.put(_RECORD, json.dumps(self._description() | {"summary": asdict(summary)}).encode())
        self.out.put(description.SUCCESS, b"")
        self.out.remove(self.out.entries(SCANS))

    def warn_of_other_files(self) -> None:
        others = self._files_there() - self._outputs(self._names())
        if unchecked := sorted(name for name in others if name.startswith(f"{KEPT}/")):
            _log.warning(
                "%s holds %s that this run neither wrote nor checked, such as %s",
                self.out.locate(KEPT),
                counted(len(unchecked), "file"),
                unchecked[0],
            )

    def finished_in_format_1(self) -> CleaningSummary | None:
        """Such a folder stays as it is."""
        stored = _parsed(self.out.read(_RECORD))
        if "format" in stored or "summary" not in stored or not self.out.exists(description.SUCCESS):
            return None
        if changes := self._changes_since_format_1(stored):
            raise refusal_to_resume(self.out, changes)
        _log.warning(
            "an earlier version of opt-prep finished %s, and may have put good documents into removed/. "
            "With --overwrite they are judged again",
            self.out.location,
        )
        return CleaningSummary(**stored["summary"])

    def _description(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "options": self.options,
            "inputs": self.fingerprints,
            "files": self._names(),
        }

    def _changes(self, stored: bytes) -> list[str]:
        old = _parsed(stored)
        new = json.loads(json.dumps(self._description()))
        if old.get("format") != FORMAT:
            return ["another version of opt-prep began it" if old else f"{_RECORD} is damaged"]
        changes = list(changed_options(old["options"], new["options"]))
        if (old["inputs"], old["files"]) != (new["inputs"], new["files"]):
            changes.append("the documents or the benchmark have changed")
        return changes

    def _changes_since_format_1(self, stored: dict[str, Any]) -> list[str]:
        plan = _parsed(self.out.read(_FORMAT_1_PLAN))
        old = {"duplicates": "near", "meaning": "off", "threshold": stored["threshold"]} | plan.get(
            "options", {}
        )
        new = json.loads(json.dumps(self.options))
        names = old.keys() & new.keys()
        changes = list(
            changed_options(*({name: side[name] for name in sorted(names)} for side in (old, new)))
        )
        if plan and self.are_plain and plan["documents"] != self._format_1_digest(plan["options"]):
            changes.append("the documents or the benchmark have changed")
        there = self._files_there()
        for file in self.corpus:
            if f"{KEPT}/{file.name}" not in there and (
                file.is_table or f"{REMOVED}/{file.name}" not in there
            ):
                changes.append(f"{KEPT}/{file.name} is missing")
        return changes

    def _format_1_digest(self, options: dict[str, Any]) -> str:
        keyed = {name: options[name] for name in _FORMAT_1_KEYED.split()}
        keys = [digest([fingerprint, keyed])[:24] for fingerprint in self.fingerprints]
        rows = (
            f"(Rows(every_row=True, text_columns={self.options['against_col']!a}, are_items=True), "
            f"Rows(every_row=True, text_columns={self.options['text_col']!a}, are_items=False))"
        )
        return digest([keys, [], True, rows.encode()])

    def _names(self) -> list[str]:
        return [file.name for file in self.corpus]

    def _written(self, stored: dict[str, Any]) -> set[str]:
        """What the run of this record may have written."""
        if "files" not in stored:
            # Format 1 lists no files. Each table that it wrote is in both folders.
            tables = set(self.out.all_files(KEPT)) & set(self.out.all_files(REMOVED))
            return self._outputs([*self._names(), *tables])
        # A record may come from anywhere, and must not name files outside its folder.
        return self._outputs([name for name in stored["files"] if ".." not in re.split(r"[/\\]", name)])

    def _clear(self, written: set[str]) -> None:
        """In an order that leaves a truthful folder wherever it stops."""
        self.out.remove([description.SUCCESS, *written, VERDICTS])
        for folder in (SCANS, DRAFTS):
            self.out.remove(self.out.entries(folder))
        for folder in (f"{_FORMAT_1_WORK}/train", f"{_FORMAT_1_WORK}/{description.STATE}"):
            self.out.remove([f"{folder}/{name}" for name in self.out.all_files(folder)])
        self.out.remove(
            f"{_FORMAT_1_WORK}/{name}"
            for name in (description.SUCCESS, description.COMMON, description.GROUPS)
        )
        self.out.remove([_RECORD])

    def _files_there(self) -> set[str]:
        there = {f"{folder}/{name}" for folder in (KEPT, REMOVED) for name in self.out.all_files(folder)}
        return there | {LOG} if self.out.exists(LOG) else there

    def _outputs(self, names: Sequence[str]) -> set[str]:
        return {LOG, *(f"{folder}/{name}" for folder in (KEPT, REMOVED) for name in names)}


def _parsed(stored: bytes | None) -> dict[str, Any]:
    """Empty for a file that is missing or damaged."""
    try:
        parsed = json.loads(stored or b"{}")
    except ValueError:
        return {}
    return parsed if isinstance(parsed, dict) else {}
