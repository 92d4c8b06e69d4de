"""Changes to a kept index. A run works on its own segments, so what it adds never changes its pairs."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.core.errors import UsageError
from opt_prep.core.settings import Settings
from opt_prep.documents import index as kept
from opt_prep.documents.index import KeptIndex, Listed, Segment
from opt_prep.mining import postings
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.segments import write_segment
from opt_prep.storage import files
from opt_prep.text.scanner import scanner_for

_log = logging.getLogger(__name__)


def check_index(index: KeptIndex, settings: Settings) -> None:
    """A folder that is new or empty passes."""
    place = index.store.location
    try:
        names = index.store.entries().keys() - {files.STATE_FOLDER, "lost+found"}
    except NotADirectoryError:
        names = {place}
    if not names:
        return
    if kept.MANIFEST not in names:
        raise UsageError(f"{place} is no index of opt-prep; give --index a new or empty folder")
    if (manifest := index.manifest()).get("lang") != settings.lang:
        raise UsageError(f"{place} was made for the language {manifest.get('lang')}; give that as --lang")
    if manifest.get("word_tables") != scanner_for(settings).tables_hash():
        _log.warning("%s was made with other word tables, so a few matches may be missed", place)


@dataclass(frozen=True)
class Addition:
    """The documents of these segments are to be in the index. `key` stands for all that the run was given."""

    index: KeptIndex
    segments: Sequence[Segment]
    key: str
    settings: Settings

    def commit(self) -> int:
        """Adds those that are new or changed. If another command adds meanwhile, it looks again."""
        store, tables = self.index.store, scanner_for(self.settings).tables_hash()
        manifest = {
            "format_version": kept.INDEX_FORMAT_VERSION,
            "lang": self.settings.lang,
            "word_tables": tables,
        }
        store.create(kept.MANIFEST, json.dumps(manifest, indent=1).encode())
        while True:
            number, names = len(self.index.additions()), list[str]()
            for segment, lacking in zip(self.segments, self._lacking(), strict=True):
                if lacking.any():
                    names.append(f"{kept.SEGMENTS}/{number:06}-{self.key}-{segment.name.rpartition('-')[2]}")
                    copy_documents(segment, Segment(store, names[-1]), lacking)
            if not names:
                return 1
            if (old := self.index.manifest())["format_version"] < kept.INDEX_FORMAT_VERSION:
                store.put(
                    kept.MANIFEST, json.dumps(old | {"format_version": kept.INDEX_FORMAT_VERSION}).encode()
                )
            addition = {"key": self.key, "segments": names, "home": kept.real_path(store.location)}
            store.create(kept.addition_name(number), json.dumps(addition).encode())
            if self.index.additions()[number]["key"] == self.key:
                return 1

    def _lacking(self) -> list[Flags]:
        """For each segment, the documents whose latest version in the index has another text, or is none."""
        earlier = self.index.segments()
        catalogue = Catalogue([*earlier, *self.segments])
        first, versions = catalogue.bounds[len(earlier)], np.full(len(catalogue.ids), -1)
        np.maximum.at(versions, catalogue.successors[:first], np.arange(first))
        lacking = (versions < 0) | (catalogue.hashes[versions] != catalogue.hashes).any(axis=1)
        lacking[list(catalogue.faults)] = False
        return np.split(lacking, catalogue.bounds[len(earlier) : -1])[1:]


def copy_documents(segment: Segment, to: Segment, wanted: Flags) -> None:
    """The others leave their places vacant."""
    own = (segment.numbers(buckets.start, buckets.stop) for buckets in (kept.WORD_PAIRS, kept.PATTERNS))
    texts = segment.read_each(kept.FIRST_TEXT, kept.FIRST_TEXT + len(wanted))
    write_segment(
        to,
        [each if keep else Listed("") for each, keep in zip(segment.documents(), wanted, strict=True)],
        [each[wanted[postings.documents_of(postings.places_of(each))]] for each in own],
        [each if keep else b"" for each, keep in zip(texts, wanted, strict=True)],
    )
