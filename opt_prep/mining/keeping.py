"""Changes to a kept index. A run works on its own segments, so what it adds never changes its pairs."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from opt_prep.core.arrays import Flags
from opt_prep.core.errors import InputError, UsageError
from opt_prep.core.settings import Settings
from opt_prep.documents import index as kept
from opt_prep.documents.index import KeptIndex, Listed, Segment
from opt_prep.mining import postings
from opt_prep.mining.catalogue import Catalogue
from opt_prep.mining.segments import write_segment
from opt_prep.storage import files
from opt_prep.storage.folder import DRAFTS
from opt_prep.text.detection import AUTO
from opt_prep.text.scanner import scanner_for


def language_of(index: KeptIndex, settings: Settings) -> str:
    """The `--lang` to use with it, since an index keeps the one that it was made for."""
    place = index.store.location
    try:
        names = index.store.entries().keys() - {files.STATE_FOLDER, "lost+found"}
    except NotADirectoryError:
        names = {place}
    if not names:
        return settings.lang
    if kept.MANIFEST not in names:
        raise UsageError(f"{place} is no index of opt-prep; give --index a new or empty folder")
    if (manifest := index.manifest()).get("lang") != settings.lang != AUTO:
        raise UsageError(f"{place} was made for the language {manifest.get('lang')}; give that as --lang")
    return str(manifest["lang"])


def is_outdated(index: KeptIndex, settings: Settings) -> bool:
    """Whether its documents were split into other words than they would be now."""
    return index.store.exists(kept.MANIFEST) and (
        index.manifest().get("word_tables") != scanner_for(settings).tables_hash()
    )


def remove_documents(index: KeptIndex, names: Sequence[str]) -> int:
    """Every version that has one of these ids or paths, with its text. Returns how many there were."""
    index.manifest()
    wanted = {key: name for name in names for key in (name, kept.real_path(name))}
    # A killed run may have left segments that no addition lists.
    segments = [Segment(index.store, name) for name in sorted(index.store.entries(kept.SEGMENTS))]
    named = [
        [wanted.get(each.id) or (each.version and wanted.get(each.origin or "")) for each in own.documents()]
        for own in segments
    ]
    for name in sorted(set(names).difference(*named)):
        raise InputError(f"{index.store.location} has no document {name!r}, so nothing was removed")
    for segment, own in zip(segments, named, strict=True):
        if any(own):
            copy_documents(segment, segment, np.array([not each for each in own]))
    index.store.remove([*index.store.entries(DRAFTS), *index.store.entries(kept.VECTORS)])
    return sum(bool(each) for own in named for each in own)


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
