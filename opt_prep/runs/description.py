"""The format of a shard folder: the names of its files, and `run.json`, which says how its rows were made.

docs/shards.md describes the format.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

from opt_prep import __version__
from opt_prep.base import cache
from opt_prep.base.errors import InputError
from opt_prep.base.options import listed
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.schema import FORMAT_VERSION, SPLITS
from opt_prep.files import access, locations
from opt_prep.files.folder import FolderStore
from opt_prep.runs.record import DECLARED_OPTIONS, Fact, RecordedInput, RunRecord

STATE = access.STATE_FOLDER
SUCCESS = "_SUCCESS"
# Only in a finished folder without rows, so that a query finds its columns.
EMPTY = "train/empty.parquet"
RUN = f"{STATE}/run.json"
# Keeps an emptied folder recognisable on stores where empty folders do not exist.
CLEARED = f"{STATE}/cleared"
LENGTHS = f"{STATE}/lengths"
RECORDS = f"{STATE}/units"
REJECTS = f"{STATE}/rejects"
# What `mine` adds. Readers of Parquet pass over names that begin with an underscore.
COMMON = "_common.txt"
GROUPS = "_groups.jsonl"
MINING = f"{STATE}/mining"
RESULTS = f"{STATE}/results"
# The key under which a shard's footer lists the record that gave each row.
ROW_RECORDS = b"opt_prep.records"

_SHARD = re.compile(rf"(?:{'|'.join(SPLITS)})/part-(\d{{5,}})-(\d{{5,}})\.parquet")
_STATE_FILE = re.compile(r".*/(\d{5,})-(\d{5,})(?:\.\w+)*")
_PATH_OPTIONS = ("docs", "source_docs", "target_docs")
# A limit decides whether a record gives a row, but never what is in one.
_LIMITS = [name for name, option in DECLARED_OPTIONS.items() if option.about.resume == "limit"]
_DEFAULTS = {name: option.default for name, option in DECLARED_OPTIONS.items()}


class Unit(NamedTuple):
    """Up to `shard_size` consecutive records of one input. Its rows make one shard."""

    file: int
    number: int

    def __str__(self) -> str:
        return f"{self.file:05}-{self.number:05}"


def unit_count(records: int, shard_size: int) -> int:
    return (records + shard_size - 1) // shard_size


def shard_name(unit: Unit, split: str) -> str:
    return f"{split}/part-{unit}.parquet"


def rejects_name(unit: Unit) -> str:
    return f"{REJECTS}/{unit}.jsonl"


def length_name(file: int, records: int) -> str:
    """The file is empty and its name holds the length, so one listing gives the length of every input."""
    return f"{LENGTHS}/{file:05}-{records:05}"


def unit_of_shard(name: str) -> Unit | None:
    """Returns None for a file that opt-prep would not have named so."""
    match = _SHARD.fullmatch(name)
    return Unit(int(match[1]), int(match[2])) if match else None


def numbers_in(name: str) -> tuple[int, int] | None:
    """Returns the two numbers that start the name of a commit record or a length."""
    match = _STATE_FILE.fullmatch(name)
    return (int(match[1]), int(match[2])) if match else None


@dataclass(frozen=True)
class Origin:
    """The places that the command named, so that their documents can be read again."""

    inputs: list[str]
    # By option, such as `docs`.
    paths: dict[str, list[str]]
    # For `mine`, whose documents' ids are their paths: the folder that those are relative to.
    mined_in: str | None = None


def origin_of(inputs: Sequence[str], reading: ReadOptions) -> Origin | None:
    """Returns None if any of the places cannot be recorded."""
    if reading.dataset:
        from opt_prep.corpus.datasets import dataset_paths

        inputs = dataset_paths(reading)
    paths = {name: listed(getattr(reading, name)) for name in _PATH_OPTIONS if getattr(reading, name)}
    for places in (inputs, *paths.values()):
        if not all(map(can_be_recorded, places)):
            return None
    anchored_paths = {name: list(map(locations.anchored, places)) for name, places in paths.items()}
    return Origin(list(map(locations.anchored, inputs)), anchored_paths)


def can_be_recorded(location: str) -> bool:
    """A pipe cannot be read again, and a URL with a query or a user's name may hold a secret."""
    if locations.is_remote(location):
        return "?" not in location and "@" not in location
    return os.path.isdir(location) or not access.is_pipe(location)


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
        values = asdict(self)
        _hide_paths(values, store.location)
        return json.dumps(values, indent=1).encode() + b"\n"

    @classmethod
    def from_json(cls, content: bytes, store: FolderStore) -> RunDescription:
        place = store.locate(RUN)
        damaged = InputError(f"{place} is damaged; run its command again with --overwrite")
        try:
            values = json.loads(content)
            version = values["format_version"]
            run = cls._from_values(values, store) if version <= FORMAT_VERSION else None
        except (ValueError, KeyError, TypeError, AttributeError):
            raise damaged from None
        if run is None:
            raise InputError(f"{place} has format version {version}; upgrade opt-prep to read it")
        if not run._is_sound():
            raise damaged
        return run

    def description(self) -> dict[str, Any]:
        """Returns what every shard's Parquet metadata holds."""
        metadata = {
            "format_version": self.format_version,
            "algorithm": self.algorithm,
            "settings": self.settings,
            "word_tables": self.word_tables,
        }
        if self.models:
            metadata["models"] = self.models
        return metadata

    def storing(self) -> dict[str, Any]:
        """Returns the options that decide which rows and columns lie in which shard."""
        return {"shard_size": self.shard_size, "columns": self.columns, "min_score": self.min_score}

    def limits(self) -> dict[str, int]:
        options = self.settings | self.reading
        return {name: options[name] for name in _LIMITS if name in options}

    def record(self) -> RunRecord:
        """Returns the part that another command must match to resume this run."""
        versions = {
            "format": Fact(
                self.format_version, f"the format version was {self.format_version} and is now {{new}}"
            ),
            "algorithm": Fact(
                self.algorithm,
                f"the algorithm revision was {self.algorithm} ({self.written_by}) and is now {{new}}",
            ),
        }
        for name, revision in sorted(self.models.items()):
            versions[f"model {name}"] = Fact(revision, f"the model {name} had the revision {revision}")
        word_tables = Fact(
            self.word_tables, "the word tables changed, as they may with another spaCy, stemmer or Python"
        )
        return RunRecord(
            # An option that a later version added had its default value.
            options=_DEFAULTS | self.settings | self.reading | self.storing(),
            versions=versions,
            inputs=self.inputs,
            extractor=self.extractor,
            digests={"word tables": word_tables},
        )

    @classmethod
    def _from_values(cls, values: dict[str, Any], store: FolderStore) -> RunDescription:
        _restore_paths(values, store.location)
        values["inputs"] = [from_fields(RecordedInput, stored) for stored in values["inputs"]]
        if values.get("origin"):
            values["origin"] = from_fields(Origin, values["origin"])
        return from_fields(cls, values)

    def _is_sound(self) -> bool:
        return (
            isinstance(self.settings, dict)
            and isinstance(self.reading, dict)
            and isinstance(self.shard_size, int)
            and self.shard_size > 0
            and all(recorded.split in SPLITS for recorded in self.inputs)
        )


def from_fields(kind: Any, values: Mapping[str, Any]) -> Any:
    """Makes a dataclass from stored values, and passes over those that a later version added."""
    names = {declared.name for declared in fields(kind)}
    return kind(**{name: value for name, value in values.items() if name in names})


def _hide_paths(values: dict[str, Any], folder: str) -> None:
    """Makes the local paths in `run.json` relative to its folder, since shards get handed on to others.

    The whole paths go into the user's cache, so that a folder that is moved still finds its inputs.
    """
    whole_paths: dict[str, str] = {}
    real_folder = None if locations.is_remote(folder) else os.path.realpath(folder)

    def hidden(path: str) -> str:
        if not os.path.isabs(path):
            return path
        # A relative path that leads through the root would spell out the whole path.
        if real_folder and _top_folder(real_folder) == _top_folder(path):
            relative = os.path.relpath(path, real_folder)
        else:
            relative = f"unknown-{len(whole_paths)}/{os.path.basename(path)}"
        whole_paths[relative] = path
        return relative

    _change_paths(values, hidden)
    if whole_paths:
        cache.store("places", values["token"], json.dumps(whole_paths).encode())


def _restore_paths(values: dict[str, Any], folder: str) -> None:
    """Undoes `_hide_paths`. Earlier releases stored whole paths, which stay as they are."""
    whole_paths = json.loads(cache.load("places", values.get("token")) or b"{}")
    real_folder = os.path.realpath(folder)
    # A folder that was copied together with its inputs finds the copies.
    inputs_came_along = all(os.path.exists(os.path.join(folder, relative)) for relative in whole_paths)

    def restored(relative: str) -> str:
        if not inputs_came_along and os.path.exists(whole_paths.get(relative, "")):
            return whole_paths[relative]
        if locations.is_remote(relative):
            return relative
        return os.path.normpath(os.path.join(real_folder, relative))

    _change_paths(values, restored)


def _top_folder(path: str) -> list[str]:
    return path.split(os.sep)[:2]


def _change_paths(values: dict[str, Any], change: Callable[[str], str]) -> None:
    """Applies `change` to every path in the values of `run.json`, in place."""

    def changed(location: str) -> str:
        scheme, member, chain = locations.split_url(location)
        if chain:
            # In `zip://member::archive`, only the archive has a path.
            return f"{scheme}{member}::{changed(chain.removeprefix('::'))}"
        return change(location)

    origin = values.get("origin") or {}
    path_lists = [values.get("tables"), values.get("document_folders"), origin.get("inputs")]
    path_lists += origin.get("paths", {}).values()
    for paths in path_lists:
        if paths:
            paths[:] = map(changed, paths)
    if origin.get("mined_in"):
        origin["mined_in"] = change(origin["mined_in"])
