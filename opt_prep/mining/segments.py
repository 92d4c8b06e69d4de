"""The first stage: documents are read, scanned and stored as segments, with their postings and texts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Hashes
from opt_prep.core.errors import InputError
from opt_prep.core.settings import Settings
from opt_prep.documents.document import Document, Text, as_text
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.documents.index import PATTERNS, WORD_PAIRS, Listed, Segment, as_bucket
from opt_prep.documents.store import DocumentStore
from opt_prep.execution.stages import Stage
from opt_prep.formats.values import joined
from opt_prep.mining import postings
from opt_prep.storage.buckets import as_buckets
from opt_prep.storage.folder import FolderStore
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import scanner_for
from opt_prep.text.wording import scan_wording, sentence_patterns

_Item = TypeVar("_Item")
_MOST_DOCUMENTS = 1 << postings.DOCUMENT_BITS
# A collection has about so many segments, unless those would be smaller or larger than this.
_USUAL_SEGMENTS, FEWEST_BYTES, _MOST_BYTES = 128, 2 << 20, 16 << 20


@dataclass
class Indexer:
    """Unless `searchable`, only common text can be found in its segments."""

    settings: Settings
    skip: bool = False
    searchable: bool = True
    _parts: list[tuple[Segment, DocumentStore, Sequence[int]]] = field(default_factory=list)

    def plan(
        self, documents: DocumentStore, store: FolderStore, stem: str, numbers: Sequence[int] | None = None
    ) -> list[Segment]:
        """The segments that will hold these documents, or all. Every process plans the same."""
        numbers = range(len(documents)) if numbers is None else numbers
        room = min(max(sum(documents.sizes) // _USUAL_SEGMENTS, FEWEST_BYTES), _MOST_BYTES)
        segments: list[Segment] = []
        for own in in_segments(enumerate(documents.sizes[number] for number in numbers), room):
            segments.append(Segment(store, f"{stem}-{len(segments):05}.segment"))
            self._parts.append((segments[-1], documents, numbers[own[0] : own[-1] + 1]))
        return segments

    def stage(self) -> Stage:
        return Stage("document", self._store, range(len(self._parts)))

    def _store(self, part: int) -> int:
        segment, documents, numbers = self._parts[part]
        if segment.exists():
            return len(numbers)
        listed, texts = zip(*(self._read(documents, number) for number in numbers), strict=True)
        scanned, patterns = scan_documents(texts, self.settings)
        pairs = postings.word_pair_postings(scanned) if self.searchable else np.empty(0, np.uint64)
        counted = zip(
            listed,
            fingerprints(scanned.data, scanned.offsets).tolist(),
            np.bincount(postings.documents_of(postings.places_of(pairs)), minlength=len(texts)).tolist(),
            scanned.counts().tolist(),
            strict=True,
        )
        write_segment(
            segment,
            [each._replace(hash=key, word_pairs=many, sentences=long) for each, key, many, long in counted],
            (pairs, postings.pattern_postings(patterns, arrays.owners(scanned.sentences.bounds))),
            map(as_bucket, texts),
        )
        return len(numbers)

    def _read(self, documents: DocumentStore, number: int) -> tuple[Listed, Text]:
        member, fault = documents.members[number], None
        try:
            document = documents.load(member)
        except InputError as error:
            if not self.skip:
                raise refusal_of(str(error)) from None
            document, fault = Document(b""), str(error)
        place, entry = member.place, member.place.entry if member.place and not member.document else None
        return Listed(
            member.id,
            f"{entry.size} {entry.version}" if entry else "",
            fault,
            origin=documents.origin(place) if place else "",
            collection=place.collection if place else "",
            lang=self.settings.lang,
            length=len(as_text(document.text).decode()),
            page_starts=document.page_starts,
            notes=document.notes,
        ), document.text


def write_segment(
    segment: Segment, listed: list[Listed], sorted_postings: Iterable[Hashes], texts: Iterable[bytes]
) -> None:
    """Takes the postings of pairs of words, and those of patterns."""
    buckets: list[bytes | memoryview] = [json.dumps(listed).encode()]
    for own, numbers in zip(sorted_postings, (WORD_PAIRS, PATTERNS), strict=True):
        edges = np.arange(len(numbers), dtype=np.uint64) * np.uint64(2**64 // len(numbers))
        buckets += as_buckets(own, np.append(np.searchsorted(own, edges), len(own)))
    segment.write([*buckets, *texts])


def scan_documents(texts: Sequence[Text], settings: Settings) -> tuple[Scanned, Hashes]:
    """With nothing ignored and no limit. Also gives each sentence's pattern."""
    scanner = scanner_for(replace(settings, ignore_text=()))
    scanned = scanner.scan(joined(list(map(as_text, texts))), "document")
    return scanned, sentence_patterns(scan_wording(scanned.clean.data, scanned.sentences, scanner.language))


def refusal_of(fault: str) -> InputError:
    return InputError(f"{fault}. With --on-error skip, the other documents are used")


def in_segments(sized: Iterable[tuple[_Item, int]], room: int) -> Iterator[list[_Item]]:
    held: list[_Item] = []
    used = 0
    for item, size in sized:
        held.append(item)
        if (used := used + size) >= room or len(held) == _MOST_DOCUMENTS:
            yield held
            held, used = [], 0
    if held:
        yield held
