"""A segment is the file that holds some documents of an index: their list, their postings and their texts."""

import functools
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Hashes
from opt_prep.core.errors import InputError
from opt_prep.core.settings import Settings
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.documents.store import Document, as_text
from opt_prep.formats.values import joined
from opt_prep.mining import postings
from opt_prep.storage.buckets import BucketFile, as_buckets
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner
from opt_prep.text.wording import scan_wording, sentence_patterns

MOST_DOCUMENTS = 1 << postings.DOCUMENT_BITS
# Postings lie in buckets by the top bits of their hash. Bucket 0 is the list of documents.
WORD_PAIRS, PATTERNS = range(1, 4097), range(4097, 4097 + 256)
_TEXTS = PATTERNS.stop
# No UTF-8 holds this byte. It stands before each sentence of a document that was given as a list.
_SENTENCE = b"\xff"


class Listed(NamedTuple):
    """One document of a segment. One that could not be read has its `fault`, and no text."""

    id: str
    version: str
    fault: str | None
    # Of its text, in two halves.
    hash: tuple[int, int] = (0, 0)
    word_pairs: int = 0
    sentences: int = 0


@dataclass(frozen=True)
class Segment(BucketFile):
    def documents(self) -> list[Listed]:
        return [Listed(*each) for each in json.loads(self.read(0))]

    def text(self, number: int) -> Document:
        stored = self.read(_TEXTS + number)
        return stored.split(_SENTENCE)[1:] if stored.startswith(_SENTENCE) else stored

    def store_documents(
        self,
        found: Iterable[tuple[str, str, Document | InputError]],
        settings: Settings,
        *,
        searchable: bool = True,
    ) -> None:
        """Takes ids, versions and texts. Unless `searchable`, only common text can be found in it."""
        names, versions, outcomes = zip(*found, strict=True)
        documents = [b"" if isinstance(each, InputError) else each for each in outcomes]
        scanned, patterns = scan_documents(documents, settings)
        pairs = postings.word_pair_postings(scanned) if searchable else np.empty(0, np.uint64)
        listed = zip(
            names,
            versions,
            (str(each) if isinstance(each, InputError) else None for each in outcomes),
            fingerprints(scanned.data, scanned.offsets).tolist(),
            np.bincount(postings.documents_of(postings.places_of(pairs)), minlength=len(names)).tolist(),
            scanned.counts().tolist(),
            strict=True,
        )
        sentences = postings.pattern_postings(patterns, arrays.owners(scanned.sentences.bounds))
        texts = (each if isinstance(each, bytes) else _SENTENCE.join([b"", *each]) for each in documents)
        self.write(
            [
                json.dumps(list(listed)).encode(),
                *_by_hash(pairs, WORD_PAIRS),
                *_by_hash(sentences, PATTERNS),
                *texts,
            ]
        )


def scan_documents(documents: Sequence[Document], settings: Settings) -> tuple[Scanned, Hashes]:
    """With nothing ignored and no limit. Also gives each sentence's pattern."""
    scanner = scanner_for(replace(settings, ignore_text=()))
    scanned = scanner.scan(joined(list(map(as_text, documents))), "document")
    return scanned, sentence_patterns(scan_wording(scanned.clean.data, scanned.sentences, scanner.language))


def text_hash(document: Document) -> int:
    """The first half of `Listed.hash`."""
    text = as_text(document)
    return int(fingerprints(arrays.read_only(text), np.array([0, len(text)]))[0, 0])


@functools.lru_cache(maxsize=4)
def scanner_for(settings: Settings) -> Scanner:
    return Scanner(replace(settings, max_sentences=2**62), drop_stop_words=True, stem=True)


def _by_hash(sorted_postings: Hashes, buckets: range) -> list[memoryview]:
    edges = np.arange(len(buckets), dtype=np.uint64) * np.uint64(2**64 // len(buckets))
    return as_buckets(
        sorted_postings, np.append(np.searchsorted(sorted_postings, edges), len(sorted_postings))
    )
