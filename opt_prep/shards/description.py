"""What a folder's rows were made from, and whether another command would make the same rows."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Any

from opt_prep import __version__
from opt_prep.core.errors import InputError
from opt_prep.core.options import flag
from opt_prep.core.read_options import ReadOptions
from opt_prep.core.schema import FORMAT_VERSION, SPLITS
from opt_prep.core.settings import Settings
from opt_prep.shards.layout import RUN
from opt_prep.shards.places import hide_paths, restore_paths
from opt_prep.storage.folder import FolderStore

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
