"""An index that is kept: a folder to which documents are added, so that they need not be read again."""

import json
import logging
from collections.abc import Sequence
from typing import NamedTuple

from opt_prep.core.errors import InputError, OptPrepError, UsageError
from opt_prep.core.options import PathName
from opt_prep.core.settings import Settings
from opt_prep.mining.segments import Segment, scanner_for
from opt_prep.storage import files, locations
from opt_prep.storage.folder import FolderStore

_log = logging.getLogger(__name__)
INDEX_FORMAT_VERSION = 1
_MANIFEST, _ADDITIONS, SEGMENTS = "opt-prep-index.json", "additions", "segments"


class Addition(NamedTuple):
    """The documents that one command added. `key` stands for all that it was given."""

    key: str
    segments: list[str]


def is_index(location: str) -> bool:
    return not locations.is_web(location) and files.look_up(locations.join(location, _MANIFEST)) is not None


class KeptIndex:
    """Nothing in it is ever rewritten, so any number of processes may read it while one adds to it."""

    def __init__(self, location: PathName) -> None:
        self.store = FolderStore(location)

    def create(self, settings: Settings) -> None:
        """Unless it is there."""
        try:
            names = self.store.entries().keys() - {files.STATE_FOLDER, "lost+found"}
        except NotADirectoryError:
            names = {self.store.location}
        if names and _MANIFEST not in names:
            raise UsageError(
                f"{self.store.location} is no index of opt-prep; give --index a new or empty folder"
            )
        if not names:
            manifest = {
                "format_version": INDEX_FORMAT_VERSION,
                "lang": settings.lang,
                "word_tables": scanner_for(settings).tables_hash(),
            }
            self.store.create(_MANIFEST, json.dumps(manifest, indent=1).encode())

    def check(self, settings: Settings) -> None:
        manifest, place = self._load(_MANIFEST, "format_version"), self.store.location
        if manifest["format_version"] != INDEX_FORMAT_VERSION:
            raise InputError(
                f"{place} has index format {manifest['format_version']}; upgrade opt-prep to read it"
            )
        if manifest.get("lang") != settings.lang:
            raise UsageError(f"{place} was made for the language {manifest.get('lang')}; give that as --lang")
        if manifest.get("word_tables") != scanner_for(settings).tables_hash():
            _log.warning("%s was made with other word tables, so a few matches may be missed", place)

    def additions(self, before: str | None = None) -> list[Addition]:
        """In order, up to the one with this key. They are numbered without gaps."""
        found = []
        for number in range(len(self.store.entries(_ADDITIONS))):
            stored = self._load(_addition_name(number), "key", "segments")
            if stored["key"] == before:
                break
            found.append(Addition(stored["key"], stored["segments"]))
        return found

    def segments(self, additions: Sequence[Addition]) -> list[Segment]:
        return [Segment(self.store, name) for addition in additions for name in addition.segments]

    def add(self, number: int, addition: Addition) -> None:
        """The commit, once its segments are whole."""
        self.store.create(_addition_name(number), json.dumps(addition._asdict()).encode())
        if self._load(_addition_name(number), "key")["key"] != addition.key:
            raise OptPrepError(
                f"another command added to {self.store.location} meanwhile; run again with --overwrite"
            )

    def _load(self, name: str, *keys: str) -> dict:
        try:
            values = json.loads(self.store.read(name) or b"")
            if all(key in values for key in keys):
                return dict(values)
        except (ValueError, TypeError):
            pass
        raise InputError(f"{self.store.locate(name)} is missing or damaged; restore it, or make a new index")


def _addition_name(number: int) -> str:
    return f"{_ADDITIONS}/{number:06}.json"
