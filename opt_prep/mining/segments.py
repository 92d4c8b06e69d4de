"""The first stage: documents are read, scanned and stored as segments, with their postings and texts."""

import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.batch import Documents
from opt_prep.base.bits import ZERO, mix
from opt_prep.base.errors import InputError
from opt_prep.base.kernels import kernel, step
from opt_prep.base.messages import without_password
from opt_prep.base.resources import reading_turn
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import Document, Text, as_text, fingerprints
from opt_prep.corpus.index import PATTERNS, WORD_PAIRS, Listed, Segment, as_bucket
from opt_prep.corpus.store import DocumentStore
from opt_prep.files.folder import FolderStore, as_buckets
from opt_prep.files.values import joined
from opt_prep.runs.stages import Stage
from opt_prep.text.conventions import conventions_of
from opt_prep.text.detection import AUTO, ENGLISH, UNDETERMINED, detect_languages, rules_for
from opt_prep.text.language import load_language
from opt_prep.text.pair_languages import have_few_stop_words, positions_by
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import scanner_for
from opt_prep.text.wording import Wording, chained, scan_wording, sentence_patterns
from opt_prep.text.words import Lexicon, Words, scan_words

# What the index knows of a document: its features, and the patterns of its sentences.
#
# A feature is a pair of neighbouring stems, or a phrase. Stems follow the document's language, and so miss a
# copy in a document of another one. A phrase is a few words as they are written, and is the same anywhere.
#
# A posting is one number. From the top: 40 bits of a feature's hash, 12 for the document within its segment,
# and 12 for the block of words where the feature first stands there.

DOCUMENT_BITS = BLOCK_BITS = 12
PLACE_BITS = DOCUMENT_BITS + BLOCK_BITS
_BLOCK_WORDS, _LAST_BLOCK = 32, (1 << BLOCK_BITS) - 1
_HASH = np.uint64(2**64 - 2**PLACE_BITS)
# The words of a phrase. Its hash decides whether it is among the one in so many that are kept.
_PHRASE_WORDS = 4
_PHRASE_SAMPLING = np.uint64(4)


def word_pair_postings(scanned: Scanned) -> Hashes:
    """Sorted. The order of a pair's two words does not matter."""
    postings = np.empty(len(scanned.words.ids), np.uint64)
    count = _list_word_pairs(scanned.words.ids, scanned.words.bounds[scanned.sentences.bounds], postings)
    return _first_in_each_document(postings[:count])


def phrase_postings(scanned: Scanned, wording: Wording, chosen: Flags) -> Hashes:
    """Sorted. Those of the chosen sentences, whose blocks are counted in stems, as those of the pairs are."""
    postings = np.empty(wording.bounds[-1], np.uint64)
    count = _list_phrases(
        wording.tokens.keys, wording.bounds, scanned.words.bounds, scanned.sentences.bounds, chosen, postings
    )
    return _first_in_each_document(postings[:count])


def pattern_postings(patterns: Hashes, documents: Ints, sizes: Ints) -> Hashes:
    """Sorted. Takes each sentence's pattern, document and bytes, which stand in place of its block."""
    postings = patterns & _HASH | (documents << BLOCK_BITS | sizes.clip(0, _LAST_BLOCK)).astype(np.uint64)
    return _first_in_each_document(postings[patterns != 0])


def features_of(postings: Hashes) -> Hashes:
    return postings >> np.uint64(PLACE_BITS)


def features_of_sums(sums: Hashes) -> Hashes:
    """The features of pairs of stems, each given as the sum of its two ids."""
    hashes = np.empty_like(sums)
    _mix_all(sums, hashes)
    return features_of(hashes)


def documents_of(places: Ints) -> Ints:
    return places >> BLOCK_BITS


def sizes_of(places: Ints) -> Ints:
    """Of the sentences of patterns. In index format 1 all count the same."""
    return np.maximum(places & _LAST_BLOCK, 1)


def renumbered(postings: Hashes, documents: Ints) -> Hashes:
    """With `documents[d]` in place of each document d."""
    own = documents_of(places_of(postings))
    return postings ^ ((own ^ documents[own]) << BLOCK_BITS).astype(np.uint64)


def places_of(postings: Hashes, first_document: int = 0) -> Ints:
    """Document and block in one number, with the documents counted from this one."""
    return (postings & ~_HASH).view(np.int64) + (first_document << BLOCK_BITS)


def _first_in_each_document(postings: Hashes) -> Hashes:
    postings.sort()
    owners, firsts = postings >> np.uint64(BLOCK_BITS), np.ones(len(postings), np.bool_)
    np.not_equal(owners[1:], owners[:-1], out=firsts[1:])
    return postings[firsts]


@kernel
def _list_word_pairs(words: Hashes, bounds: Ints, postings: Hashes) -> int:
    count = 0
    for document in range(len(bounds) - 1):
        for word in range(bounds[document], bounds[document + 1] - 1):
            # The blocks of a very long document start again from 0, which only blurs where a match is.
            block = (word - bounds[document]) // _BLOCK_WORDS % (1 << BLOCK_BITS)
            postings[count] = mix(words[word] + words[word + 1]) & _HASH | np.uint64(
                document << BLOCK_BITS | block
            )
            count += 1
    return count


@step
def _phrase_hash(tokens: Hashes, first: int) -> np.uint64:
    state = ZERO
    for token in range(first, first + _PHRASE_WORDS):
        state = chained(state, tokens[token])
    return state


@kernel
def _list_phrases(
    tokens: Hashes, token_bounds: Ints, stem_bounds: Ints, documents: Ints, chosen: Flags, postings: Hashes
) -> int:
    count = 0
    for document in range(len(documents) - 1):
        for sentence in range(documents[document], documents[document + 1]):
            if not chosen[sentence]:
                continue
            length = token_bounds[sentence + 1] - token_bounds[sentence]
            stems = stem_bounds[sentence + 1] - stem_bounds[sentence]
            stems_before = stem_bounds[sentence] - stem_bounds[documents[document]]
            for place in range(length - _PHRASE_WORDS + 1):
                phrase = _phrase_hash(tokens, token_bounds[sentence] + place)
                if phrase % _PHRASE_SAMPLING == ZERO:
                    block = (stems_before + place * stems // length) // _BLOCK_WORDS % (1 << BLOCK_BITS)
                    postings[count] = phrase & _HASH | np.uint64(document << BLOCK_BITS | block)
                    count += 1
    return count


@kernel
def _mix_all(numbers: Hashes, mixed: Hashes) -> None:
    for index in range(len(numbers)):
        mixed[index] = mix(numbers[index])


_Item = TypeVar("_Item")
_MOST_DOCUMENTS = 1 << DOCUMENT_BITS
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
            patterns.append(pattern_postings(sentence_patterns(wording), owners, spans.ends - spans.starts))
            if self.searchable:
                pairs = renumbered(word_pair_postings(scanned), documents)
                word_pairs += np.bincount(documents_of(places_of(pairs)), minlength=len(texts))
                features += [pairs, renumbered(_phrases(scanned, wording, self.settings), documents)]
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
        parts += [word_pair_postings(scanned), _phrases(scanned, wording, settings)]
    return np.unique(features_of(np.concatenate(parts)))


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
        return phrase_postings(scanned, wording, have_few_stop_words(scanned, wording.bounds))
    conventions = conventions_of(scanned.lang)
    if conventions.respelled or conventions.dotless_i:
        # Documents in other languages do not spell its words in this way.
        wording = scan_wording(scanned.clean.data, scanned.sentences, load_language(ENGLISH))
    return phrase_postings(scanned, wording, np.ones(len(scanned.sentences.starts), np.bool_))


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
