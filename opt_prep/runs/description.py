"""What a folder's rows were made from, and whether another command would make the same rows."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from opt_prep import __version__
from opt_prep.base import cache
from opt_prep.base.errors import InputError
from opt_prep.base.options import flag, listed
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import FORMAT_VERSION, SPLITS
from opt_prep.base.settings import Settings
from opt_prep.corpus.datasets import dataset_paths
from opt_prep.files import access, locations
from opt_prep.files.access import STATE_FOLDER as STATE
from opt_prep.files.folder import FolderStore

# The names inside a shard folder. docs/shards.md describes them.

SUCCESS = "_SUCCESS"
# Only in a finished folder without rows, so that a query finds its columns.
EMPTY = "train/empty.parquet"
RUN = f"{STATE}/run.json"
# Keeps an emptied folder recognisable on stores where empty folders do not exist.
CLEARED = f"{STATE}/cleared"
LENGTHS, RECORDS, REJECTS = (f"{STATE}/{name}" for name in ("lengths", "units", "rejects"))
# What `mine` adds. Readers of Parquet pass over names that begin with an underscore.
COMMON, GROUPS, MINING = "_common.txt", "_groups.jsonl", f"{STATE}/mining"
RESULTS = f"{STATE}/results"
# The key under which a shard's footer lists the record that gave each row.
ROW_RECORDS = b"opt_prep.records"

_SHARD = re.compile(rf"(?:{'|'.join(SPLITS)})/part-(\d{{5,}})-(\d{{5,}})\.parquet")
_STATE_FILE = re.compile(r".*/(\d{5,})-(\d{5,})(?:\.\w+)*")


class Unit(NamedTuple):
    """Up to `shard_size` consecutive records of one input."""

    file: int
    number: int

    def __str__(self) -> str:
        return f"{self.file:05}-{self.number:05}"


def shard_name(unit: Unit, split: str) -> str:
    return f"{split}/part-{unit}.parquet"


def rejects_name(unit: Unit) -> str:
    return f"{REJECTS}/{unit}.jsonl"


def length_name(file: int, records: int) -> str:
    """The name says it all, so one listing gives the length of every input."""
    return f"{LENGTHS}/{file:05}-{records:05}"


def unit_of_shard(name: str) -> Unit | None:
    """None for a file that opt-prep would not have named so."""
    match = _SHARD.fullmatch(name)
    return Unit(int(match[1]), int(match[2])) if match else None


def numbers_in(name: str) -> tuple[int, int] | None:
    """The two numbers that start the name of a record or a length."""
    match = _STATE_FILE.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


def unit_count(records: int, shard_size: int) -> int:
    return -(-records // shard_size)


# The local paths in `run.json`. A folder of shards gets handed on, so it holds none in full.
#
# It holds the way from the folder to each. The user's cache has the paths, for a folder that moves.


def hide_paths(values: dict[str, Any], folder: str) -> None:
    known: dict[str, str] = {}
    real = None if locations.is_remote(folder) else os.path.realpath(folder)

    def hidden(path: str) -> str:
        if not os.path.isabs(path):
            return path
        way = f"unknown-{len(known)}/{os.path.basename(path)}"
        # A way through the root would spell out the whole path.
        if real and _top(real) == _top(path):
            way = os.path.relpath(path, real)
        known[way] = path
        return way

    _change_paths(values, hidden)
    if known:
        cache.store("places", values["token"], json.dumps(known).encode())


def restore_paths(values: dict[str, Any], folder: str) -> None:
    """Earlier releases stored whole paths, which stay as they are."""
    known = json.loads(cache.load("places", values.get("token")) or b"{}")

    real = os.path.realpath(folder)

    def restored(way: str) -> str:
        if not is_moved and os.path.exists(known.get(way, "")):
            return known[way]
        return way if locations.is_remote(way) else os.path.normpath(os.path.join(real, way))

    # A folder that was copied together with its inputs finds the copies.
    is_moved = all(os.path.exists(os.path.join(folder, way)) for way in known)
    _change_paths(values, restored)


def _top(path: str) -> list[str]:
    return path.split(os.sep)[:2]


def _change_paths(values: dict[str, Any], change: Callable[[str], str]) -> None:
    def changed(location: str) -> str:
        scheme, member, chain = locations.split_url(location)
        return f"{scheme}{member}::{changed(chain[2:])}" if chain else change(location)

    origin = values.get("origin") or {}
    for paths in (
        values.get("tables"),
        values.get("document_folders"),
        origin.get("inputs"),
        *origin.get("paths", {}).values(),
    ):
        (paths or [])[:] = map(changed, paths or [])
    if origin.get("mined_in"):
        origin["mined_in"] = change(origin["mined_in"])


_DECLARED = Settings.declared() | ReadOptions.declared()
# A limit decides whether a record gives a row, but never what is in one.
_LIMITS = [name for name, each in _DECLARED.items() if each.about.resume == "limit"]
_FREE_TO_CHANGE = {name for name, each in _DECLARED.items() if each.about.resume != "compared"}
_CONTENTS = {
    "ignore_text": "the text of --ignore has changed",
    "ranker": "the content of --ranker has changed",
}
_DEFAULTS = {name: each.default for name, each in _DECLARED.items()}


def from_fields(kind: Any, values: Mapping[str, Any]) -> Any:
    """A dataclass from stored values, less those that a later version added."""
    return kind(**{each.name: values[each.name] for each in fields(kind) if each.name in values})


@dataclass(frozen=True)
class RecordedInput:
    name: str
    split: str
    # None for a stream.
    fingerprint: str | None
    # What its reader's offsets run up to: bytes or rows. None when that is not known.
    size: int | None


@dataclass(frozen=True)
class Origin:
    """The places that the command named, so that their documents can be read again."""

    inputs: list[str]
    # By option, such as `docs`.
    paths: dict[str, list[str]]
    # For `mine`, whose documents' ids are their paths: the folder that those are relative to.
    mined_in: str | None = None


@dataclass(frozen=True, kw_only=True)
class RunDescription:
    """The content of `run.json`."""

    format_version: int
    algorithm: int
    settings: dict[str, Any]
    word_tables: str
    reading: dict[str, Any]
    shard_size: int
    # None for all.
    columns: list[str] | None
    inputs: list[RecordedInput]
    min_score: float | None = None
    # Whether pairs without a passage are left out, as `mine` does.
    needs_passage: bool = False
    # None for a pipe, for a URL that may hold a secret, and in release 0.1.
    origin: Origin | None = None
    # Where the local inputs lay, so that no command writes over them. Release 0.1 did not record this.
    tables: list[str] | None = None
    document_folders: list[str] = field(default_factory=list)
    # The versions that turned document files into text, if the inputs name such files.
    extractor: str | None = None
    # The revision of each model that the settings may use.
    models: dict[str, str] = field(default_factory=dict)
    written_by: str = f"opt-prep {__version__}"
    # Tells apart two runs, even on streams, which have no fingerprints. Commits expect it to come last.
    token: str = field(default_factory=lambda: os.urandom(8).hex())

    def to_json(self, store: FolderStore) -> bytes:
        hide_paths(values := asdict(self), store.location)
        return json.dumps(values, indent=1).encode() + b"\n"

    @classmethod
    def from_json(cls, content: bytes, store: FolderStore) -> RunDescription:
        place = store.locate(RUN)
        try:
            values = json.loads(content)
            version = values["format_version"]
            if version <= FORMAT_VERSION:
                restore_paths(values, store.location)
                values["inputs"] = [from_fields(RecordedInput, each) for each in values["inputs"]]
                values["origin"] = values.get("origin") and from_fields(Origin, values["origin"])
                run = from_fields(cls, values)
                if run._is_sound():
                    return run
                raise ValueError
        except (ValueError, KeyError, TypeError, AttributeError):
            raise InputError(f"{place} is damaged; run its command again with --overwrite") from None
        raise InputError(f"{place} has format version {version}; upgrade opt-prep to read it")

    def description(self) -> dict[str, Any]:
        """What every shard's Parquet metadata holds."""
        names = ("format_version", "algorithm", "settings", "word_tables")
        return {name: getattr(self, name) for name in names} | (
            {"models": self.models} if self.models else {}
        )

    def storing(self) -> dict[str, Any]:
        """The options that decide which rows and columns lie in which shard."""
        return {name: getattr(self, name) for name in ("shard_size", "columns", "min_score")}

    def limits(self) -> dict[str, int]:
        options = self.settings | self.reading
        return {name: options[name] for name in _LIMITS if name in options}

    def changes_since(self, old: RunDescription) -> list[str]:
        """Why this run's rows might differ from the old one's."""
        options = list(changed_options(old._options(), self._options()))
        # Another revision may bundle the same files in another way.
        changes = [
            *options,
            *(_changed_inputs(old.inputs, self.inputs) if old.algorithm == self.algorithm else ()),
        ]
        if len(changes) > len(options) and old.extractor and self.extractor not in (None, old.extractor):
            changes.append(f"the extractor of documents was {old.extractor} and is now {self.extractor}")
        if old.format_version != self.format_version:
            changes.append(f"the format version was {old.format_version} and is now {self.format_version}")
        if old.algorithm != self.algorithm:
            changes.append(
                f"the algorithm revision was {old.algorithm} ({old.written_by}) and is now {self.algorithm}"
            )
        for name in sorted(old.models.keys() & self.models.keys()):
            if old.models[name] != self.models[name]:
                changes.append(f"the model {name} had the revision {old.models[name]}")
        if old.word_tables != self.word_tables and not options:
            changes.append("the word tables changed, as they may with another spaCy, stemmer or Python")
        return changes

    def _options(self) -> dict[str, Any]:
        # An option that a later version added had its default value.
        options = _DEFAULTS | self.settings | self.reading
        # Through JSON, so that tuples equal the lists that they are stored as.
        return json.loads(json.dumps(options | self.storing()))

    def _is_sound(self) -> bool:
        return (
            isinstance(self.settings, dict)
            and isinstance(self.reading, dict)
            and isinstance(self.shard_size, int)
            and self.shard_size > 0
            and all(each.split in SPLITS for each in self.inputs)
        )


def changed_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> Iterator[str]:
    for name in {**old, **new}:
        if name not in _FREE_TO_CHANGE and old.get(name) != new.get(name):
            was, now = _shown(old.get(name)), _shown(new.get(name))
            yield _CONTENTS.get(name) or f"{flag(name)} was {was} and is now {now}"


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not set"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _changed_inputs(old: list[RecordedInput], new: list[RecordedInput]) -> Iterator[str]:
    old_names, new_names = ([each.name for each in inputs] for inputs in (old, new))
    if old_names != new_names:
        gone, added = sorted({*old_names} - {*new_names}), sorted({*new_names} - {*old_names})
        yield from (f"the input {name} is no longer given" for name in gone)
        yield from (f"the input {name} is new" for name in added)
        if not gone and not added:
            yield "the inputs come in another order or number"
        return
    for before, now in zip(old, new, strict=True):
        if before.fingerprint != now.fingerprint:
            yield f"the input {now.name} has changed"
        if before.split != now.split:
            yield f"the split of {now.name} was {before.split} and is now {now.split}"


# Which places of a command may be recorded, so that its documents can be read again.

_PATH_OPTIONS = ("docs", "source_docs", "target_docs")


def origin_of(inputs: Sequence[str], reading: ReadOptions) -> Origin | None:
    inputs = dataset_paths(reading) if reading.dataset else inputs
    paths = {name: listed(getattr(reading, name) or ()) for name in _PATH_OPTIONS}
    if not all(map(can_be_recorded, [*inputs, *(each for own in paths.values() for each in own)])):
        return None
    anchored = {name: list(map(locations.anchored, own)) for name, own in paths.items() if own}
    return Origin(list(map(locations.anchored, inputs)), anchored)


def can_be_recorded(location: str) -> bool:
    if locations.is_remote(location):
        return not any(mark in location for mark in "?@")
    return os.path.isdir(location) or not access.is_pipe(location)
