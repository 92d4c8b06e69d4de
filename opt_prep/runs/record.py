"""The record of a run, by which `select`, `mine` and `clean` claim a folder and resume their work in it.

Whichever process comes first stores the record. All other work is files that appear whole or not at all. A
later command compares its own record with the stored one. If the two would give the same files, it keeps
those that are there and makes the rest. Otherwise it is refused, with a list of what has changed.

Each command stores its record in a format of its own, and gives `claim_folder` the function that reads it.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from opt_prep.base.errors import OptPrepError
from opt_prep.base.options import flag
from opt_prep.base.read_options import ReadOptions
from opt_prep.base.settings import Settings
from opt_prep.files.access import STATE_FOLDER
from opt_prep.files.folder import Claim, FolderStore

DECLARED_OPTIONS = Settings.declared() | ReadOptions.declared()
_FREE_TO_CHANGE = {name for name, option in DECLARED_OPTIONS.items() if option.about.resume != "compared"}
# These are recorded by their content, which is too long to show.
_CONTENT_CHANGES = {
    "ignore_text": "the text of --ignore has changed",
    "ranker": "the content of --ranker has changed",
}


@dataclass(frozen=True)
class RecordedInput:
    name: str
    split: str
    # None for a stream.
    fingerprint: str | None
    # What its reader's offsets run up to: bytes or rows. None when that is not known.
    size: int | None


class Fact(NamedTuple):
    """A value that must stay the same, and what to say if it does not. `{new}` stands for the new value."""

    value: object
    if_changed: str


@dataclass(frozen=True, kw_only=True)
class RunRecord:
    """Everything that decides which files a run leaves. Facts are compared if both runs have them."""

    # None in a format that this version cannot read.
    options: Mapping[str, Any] | None
    # The versions of formats, algorithms and models.
    versions: Mapping[str, Fact] = field(default_factory=dict)
    inputs: Sequence[RecordedInput] = ()
    # The libraries that read the document files. They are part of the inputs' fingerprints.
    extractor: str | None = None
    # Hashes that may also follow from an option or a version. They are named only if nothing else differs.
    digests: Mapping[str, Fact] = field(default_factory=dict)

    def changes_since(self, old: RunRecord) -> list[str]:
        """Says why this run's files might differ from those of the old one. Empty if it may keep them."""
        changes = []
        if old.options is not None and self.options is not None:
            changes += _changed_options(old.options, self.options)
        changed_versions = _changed_facts(old.versions, self.versions)
        if changed_versions:
            # Another version may divide the same files into other inputs, so those are not compared.
            return changes + changed_versions
        changed_inputs = _changed_inputs(old.inputs, self.inputs)
        changes += changed_inputs
        if changed_inputs and old.extractor and self.extractor not in (None, old.extractor):
            changes.append(f"the extractor of documents was {old.extractor} and is now {self.extractor}")
        return changes or _changed_facts(old.digests, self.digests)


def claim_folder(store: FolderStore, name: str, content: bytes, read: Callable[[bytes], RunRecord]) -> Claim:
    """Returns the claim of a run whose record is `content`, to be stored under `name`. It writes nothing.

    `Claim.check` then says whether the folder holds this run already, and `Claim.hold` stores the record if
    there is none. Both refuse a folder that holds another run.
    """
    return Claim(store, name, content, functools.partial(_changes, name, content, read))


def refuse_foreign(store: FolderStore) -> None:
    """Refuses a folder that is neither empty nor opt-prep's."""
    try:
        names = store.entries().keys() - {"lost+found"}
    except NotADirectoryError:
        raise OptPrepError(
            f"{store.location} is a file or lies below one; give --out a new or empty folder"
        ) from None
    if names and STATE_FOLDER not in names:
        raise OptPrepError(
            f"{store.location} holds files that opt-prep did not write, such as {min(names)}. "
            "They are never replaced: give --out a new or empty folder."
        )


def _changes(name: str, content: bytes, read: Callable[[bytes], RunRecord], stored: bytes) -> list[str]:
    new = read(content)
    try:
        return new.changes_since(read(stored))
    except OptPrepError:
        raise
    except (ValueError, KeyError, TypeError, AttributeError):
        return [f"{name} is damaged"]


def _changed_options(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    # Through JSON, so that tuples equal the lists that they are stored as.
    old, new = json.loads(json.dumps([old, new]))
    changes = []
    for name in {**old, **new}:
        if name in _FREE_TO_CHANGE or old.get(name) == new.get(name):
            continue
        if name in _CONTENT_CHANGES:
            changes.append(_CONTENT_CHANGES[name])
        else:
            changes.append(f"{flag(name)} was {_shown(old.get(name))} and is now {_shown(new.get(name))}")
    return changes


def _shown(value: object) -> str:
    if value is None or value == []:
        return "not set"
    return ",".join(map(str, value)) if isinstance(value, list) else str(value)


def _changed_facts(old: Mapping[str, Fact], new: Mapping[str, Fact]) -> list[str]:
    return [
        fact.if_changed.replace("{new}", str(new[name].value))
        for name, fact in old.items()
        if name in new and fact.value != new[name].value
    ]


def _changed_inputs(old: Sequence[RecordedInput], new: Sequence[RecordedInput]) -> list[str]:
    old_names = [recorded.name for recorded in old]
    new_names = [recorded.name for recorded in new]
    changes = []
    if old_names != new_names:
        changes += [f"the input {name} is no longer given" for name in sorted({*old_names} - {*new_names})]
        changes += [f"the input {name} is new" for name in sorted({*new_names} - {*old_names})]
        return changes or ["the inputs come in another order or number"]
    for before, now in zip(old, new, strict=True):
        if before.fingerprint != now.fingerprint:
            changes.append(f"the input {now.name} has changed")
        if before.split != now.split:
            changes.append(f"the split of {now.name} was {before.split} and is now {now.split}")
    return changes
