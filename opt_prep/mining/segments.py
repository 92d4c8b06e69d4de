"""The first stage: documents are read, scanned and stored as segments, with their postings and texts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Hashes, Ints
from opt_prep.core.batch import Documents
from opt_prep.core.errors import InputError
from opt_prep.core.printable import without_password
from opt_prep.core.settings import Settings
from opt_prep.core.threads import reading_turn
from opt_prep.documents.document import Document, Text, as_text
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.documents.index import PATTERNS, WORD_PAIRS, Listed, Segment, as_bucket
from opt_prep.documents.store import DocumentStore
from opt_prep.execution.stages import Stage
from opt_prep.formats.values import joined
from opt_prep.mining import postings
from opt_prep.storage.buckets import as_buckets
from opt_prep.storage.folder import FolderStore
from opt_prep.text.conventions import conventions_of
from opt_prep.text.detection import AUTO, ENGLISH, UNDETERMINED, detect_languages, rules_for
from opt_prep.text.language import load_language
from opt_prep.text.pair_languages import positions_by
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import scanner_for
from opt_prep.text.stretches import have_few_stop_words
from opt_prep.text.wording import Wording, scan_wording, sentence_patterns
from opt_prep.text.words import Lexicon, Words, scan_words

_Item = TypeVar("_Item")
_MOST_DOCUMENTS = 1 << postings.DOCUMENT_BITS
# A collection has about so many segments, unless those would be smaller or larger than this.
_USUAL_SEGMENTS, FEWEST_BYTES, _MOST_BYTES = 128, 2 << 20, 16 << 20


@dataclass(frozen=True, kw_only=True)
class _TextlessSegment(Segment):
    """Its texts stay in their store, whose files have no names that could outlast a killed run."""

    held: DocumentStore
    numbers_there: Sequence[int]

    def text(self, number: int) -> Text:
        return self.held.load(self.held.members[self.numbers_there[number]]).text

    def texts(self, count: int) -> list[Text]:
        return list(map(self.text, range(count)))


class _Contents(NamedTuple):
    """What is found in the texts of a segment: sorted postings of two kinds, and two counts by document."""

    features: Hashes
    patterns: Hashes
    word_pairs: Ints
    sentences: Ints


@dataclass
class Indexer:
    """Unless `searchable`, only common text can be found in its segments."""

    settings: Settings
    skip: bool = False
    searchable: bool = True
    keeps_texts: bool = True
    _parts: list[tuple[Segment, DocumentStore | Segment, Sequence[int]]] = field(default_factory=list)

    def plan(
        self, documents: DocumentStore, store: FolderStore, stem: str, numbers: Sequence[int] | None = None
    ) -> list[Segment]:
        """The segments that will hold these documents, or all. Every process plans the same."""
        numbers = range(len(documents)) if numbers is None else numbers
        room = min(max(sum(documents.sizes) // _USUAL_SEGMENTS, FEWEST_BYTES), _MOST_BYTES)
        segments: list[Segment] = []
        for own in in_segments(enumerate(documents.sizes[number] for number in numbers), room):
            name, part = f"{stem}-{len(segments):05}.segment", numbers[own[0] : own[-1] + 1]
            textless = _TextlessSegment(store, name, held=documents, numbers_there=part)
            segments.append(Segment(store, name) if self.keeps_texts else textless)
            self._parts.append((segments[-1], documents, part))
        return segments

    def plan_again(self, kept: Sequence[Segment], store: FolderStore, stem: str) -> list[Segment]:
        """Segments for the documents of an index, with the words that they have now."""
        segments = [
            Segment(store, f"{stem}-{number:05}.segment", each.home) for number, each in enumerate(kept)
        ]
        self._parts += ((new, old, ()) for new, old in zip(segments, kept, strict=True))
        return segments

    def stage(self) -> Stage:
        return Stage("document", self._store, range(len(self._parts)))

    def _store(self, part: int) -> int:
        segment, documents, numbers = self._parts[part]
        if segment.exists():
            return len(numbers)
        if isinstance(documents, Segment):
            read = [(each, documents.text(number)) for number, each in enumerate(documents.documents())]
        else:
            with reading_turn(documents.is_plain):
                read = [self._read(documents, number) for number in numbers]
        listed, texts = zip(*read, strict=True)
        languages = languages_of(texts) if self.settings.lang == AUTO else [self.settings.lang] * len(texts)
        contents = self._contents(texts, languages)
        hashes = fingerprints(*Documents(joined(list(map(as_text, texts)))).content())
        described = [
            document._replace(
                hash=hashes[number].tolist(),
                word_pairs=int(contents.word_pairs[number]),
                sentences=int(contents.sentences[number]),
                lang=languages[number] or UNDETERMINED,
            )
            for number, document in enumerate(listed)
        ]
        kept_texts = map(as_bucket, texts if self.keeps_texts else ())
        write_segment(segment, described, [contents.features, contents.patterns], kept_texts)
        return len(numbers)

    def _contents(self, texts: Sequence[Text], languages: Sequence[str]) -> _Contents:
        features = [np.empty(0, np.uint64)]
        patterns = []
        word_pairs = np.zeros(len(texts), np.int64)
        sentences = np.zeros(len(texts), np.int64)
        by_rules = positions_by(rules_for(language, self.settings.lang) for language in languages)
        for rules, documents in by_rules.items():
            scanned, wording = _scan([texts[number] for number in documents], self.settings, rules)
            spans = scanned.sentences
            sentences[documents] = scanned.counts()
            owners = documents[arrays.owners(spans.bounds)]
            patterns.append(
                postings.pattern_postings(sentence_patterns(wording), owners, spans.ends - spans.starts)
            )
            if self.searchable:
                pairs = postings.renumbered(postings.word_pair_postings(scanned), documents)
                word_pairs += np.bincount(
                    postings.documents_of(postings.places_of(pairs)), minlength=len(texts)
                )
                features += [pairs, postings.renumbered(_phrases(scanned, wording, self.settings), documents)]
        # A stable sort merges runs that are sorted already.
        return _Contents(
            features=np.sort(np.concatenate(features), kind="stable"),
            patterns=np.sort(np.concatenate(patterns), kind="stable"),
            word_pairs=word_pairs,
            sentences=sentences,
        )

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
            origin=documents.origin(member),
            collection=without_password(place.collection) if place else "",
            length=len(as_text(document.text).decode()),
            page_starts=document.page_starts,
            notes=document.notes,
        ), document.text


def write_segment(
    segment: Segment, listed: list[Listed], sorted_postings: Iterable[Hashes], texts: Iterable[bytes]
) -> None:
    """Takes the postings of features, and those of patterns."""
    buckets: list[bytes | memoryview] = [json.dumps(listed).encode()]
    for own, numbers in zip(sorted_postings, (WORD_PAIRS, PATTERNS), strict=True):
        edges = np.arange(len(numbers), dtype=np.uint64) * np.uint64(2**64 // len(numbers))
        buckets += as_buckets(own, np.append(np.searchsorted(own, edges), len(own)))
    segment.write([*buckets, *texts])


def languages_of(texts: Sequence[Text]) -> list[str]:
    return detect_languages(joined(list(map(as_text, texts))))


def scan_documents(texts: Sequence[Text], settings: Settings, language: str) -> tuple[Scanned, Hashes]:
    """With nothing ignored and no limit. Also gives each sentence's pattern."""
    scanned, wording = _scan(texts, settings, language)
    return scanned, sentence_patterns(wording)


def features_of_text(text: str, settings: Settings, languages: Iterable[str]) -> Hashes:
    """Ascending, as the documents of any of these languages have them."""
    parts = [np.empty(0, np.uint64)]
    for language in languages:
        scanned, wording = _scan([text.encode()], settings, language)
        parts += [postings.word_pair_postings(scanned), _phrases(scanned, wording, settings)]
    return np.unique(postings.features_of(np.concatenate(parts)))


def _scan(texts: Sequence[Text], settings: Settings, language: str) -> tuple[Scanned, Wording]:
    plain = replace(settings, ignore_text=(), preset="default")
    scanner = scanner_for(plain, language)
    scanned = scanner.scan(joined(list(map(as_text, texts))), "document")
    if scanner.lang != ENGLISH and settings.lang == AUTO:
        scanned = replace(scanned, words=_with_english_sentences(scanned, scanner_for(plain).lexicon()))
    return scanned, scan_wording(scanned.clean.data, scanned.sentences, scanner.language)


def _phrases(scanned: Scanned, wording: Wording, settings: Settings) -> Hashes:
    """The postings that find a copy between documents which are read by different rules.

    English sentences need none, since they have English stems in a document of any language.
    """
    if settings.lang != AUTO:
        return np.empty(0, np.uint64)
    if scanned.lang == ENGLISH:
        return postings.phrase_postings(scanned, wording, have_few_stop_words(scanned, wording.bounds))
    conventions = conventions_of(scanned.lang)
    if conventions.respelled or conventions.dotless_i:
        # Documents in other languages do not spell its words in this way.
        wording = scan_wording(scanned.clean.data, scanned.sentences, load_language(ENGLISH))
    return postings.phrase_postings(scanned, wording, np.ones(len(scanned.sentences.starts), np.bool_))


def _with_english_sentences(scanned: Scanned, lexicon: Lexicon) -> Words:
    """A sentence with more English stop words than its document's own may be copied from an English one."""
    own, english = scanned.words, scan_words(scanned.clean.data, *scanned.sentences[:2], lexicon)
    is_english = np.diff(english.bounds) + 1 < np.diff(own.bounds)
    bounds = arrays.offsets_of(np.where(is_english, np.diff(english.bounds), np.diff(own.bounds)))
    ids, chosen = np.empty(bounds[-1], np.uint64), np.repeat(is_english, np.diff(bounds))
    ids[chosen] = english.ids[np.repeat(is_english, np.diff(english.bounds))]
    ids[~chosen] = own.ids[np.repeat(~is_english, np.diff(own.bounds))]
    return Words(ids, bounds)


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
