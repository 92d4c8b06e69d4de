"""The first stage of a search: a corpus is read, scanned and stored as segments, with postings and texts.

The index knows a document by its features, and by the patterns of its sentences. A feature is a pair of
neighbouring stems, or a phrase. Stems follow the document's language, and so miss a copy in a document of
another language. A phrase is a few words as they are written, and is the same in any document.

A posting is one number. From the top it has 40 bits of a feature's hash, 12 for the document within its
segment, and 12 for the block of words where the feature first stands there. The last two are its *place*.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, TypeVar

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Flags, Hashes, Ints
from opt_prep.base.batch import Documents
from opt_prep.base.bits import ZERO, mix
from opt_prep.base.kernels import kernel, step
from opt_prep.base.resources import in_groups, reading_turn
from opt_prep.base.settings import Settings
from opt_prep.corpus.corpus import Corpus
from opt_prep.corpus.document import Document, Text, as_text
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.corpus.index import PATTERNS, WORD_PAIRS, Segment, list_bucket, text_bucket
from opt_prep.corpus.listing import refusal_of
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

DOCUMENT_BITS = 12
BLOCK_BITS = 12
PLACE_BITS = DOCUMENT_BITS + BLOCK_BITS
# A corpus has about so many segments, unless those would have fewer or more bytes than this.
_USUAL_SEGMENTS = 128
FEWEST_BYTES = 2 << 20
_MOST_BYTES = 16 << 20
_MOST_DOCUMENTS = 1 << DOCUMENT_BITS
_BLOCK_WORDS = 32
_BLOCKS = 1 << BLOCK_BITS
_LAST_BLOCK = _BLOCKS - 1
_FEATURE_MASK = np.uint64(2**64 - 2**PLACE_BITS)
# A phrase has so many words. Its hash decides whether it is among the one in so many that are kept.
_PHRASE_WORDS = 4
_PHRASE_SAMPLING = np.uint64(4)
_Item = TypeVar("_Item")


class _Task(NamedTuple):
    """A segment to write, with the numbers of its documents in a corpus, or with an outdated segment."""

    segment: Segment
    source: Corpus | Segment
    numbers: Sequence[int] = ()


class SegmentContents(NamedTuple):
    """What is found in the texts of a segment: sorted postings of two kinds, and two counts by document."""

    features: Hashes
    patterns: Hashes
    word_pairs: Ints
    sentences: Ints


@dataclass
class Indexer:
    """Plans segments, and then writes them all in its `stage`."""

    settings: Settings
    # Whether a document that cannot be read is kept with its fault, in place of ending the run.
    skip: bool = False
    # Without this, only common text can be found in its segments.
    searchable: bool = True
    keeps_texts: bool = True
    _tasks: list[_Task] = field(default_factory=list)

    def plan(
        self, corpus: Corpus, store: FolderStore, stem: str, numbers: Sequence[int] | None = None
    ) -> list[Segment]:
        """The segments that will hold these documents, or all. Every process plans the same."""
        if numbers is None:
            numbers = range(len(corpus))
        room = min(max(sum(corpus.sizes) // _USUAL_SEGMENTS, FEWEST_BYTES), _MOST_BYTES)
        sizes = (corpus.sizes[number] for number in numbers)
        segments: list[Segment] = []
        for positions in in_segments(enumerate(sizes), room):
            name = f"{stem}-{len(segments):05}.segment"
            # A slice of a range takes no memory.
            members = numbers[positions[0] : positions[-1] + 1]
            if self.keeps_texts:
                segment = Segment(store, name)
            else:
                segment = _TextlessSegment(store, name, corpus=corpus, members=members)
            segments.append(segment)
            self._tasks.append(_Task(segment, corpus, members))
        return segments

    def plan_again(self, outdated: Sequence[Segment], store: FolderStore, stem: str) -> list[Segment]:
        """Segments for the documents of an index, with the words that they have now."""
        segments = []
        for number, old in enumerate(outdated):
            segments.append(Segment(store, f"{stem}-{number:05}.segment", old.home))
            self._tasks.append(_Task(segments[-1], old))
        return segments

    def stage(self) -> Stage:
        return Stage("document", self._write, range(len(self._tasks)))

    def _write(self, task_number: int) -> int:
        task = self._tasks[task_number]
        if task.segment.exists():
            return len(task.numbers)
        documents = self._read(task)
        texts = [document.text for document in documents]
        languages = languages_of(texts) if self.settings.lang == AUTO else [self.settings.lang] * len(texts)
        contents = self.contents(texts, languages)
        hashes = fingerprints(*Documents(joined(list(map(as_text, texts)))).content())
        described = [
            document._replace(
                hash=hashes[position].tolist(),
                word_pairs=int(contents.word_pairs[position]),
                sentences=int(contents.sentences[position]),
                lang=languages[position] or UNDETERMINED,
            )
            for position, document in enumerate(documents)
        ]
        kept_texts = map(text_bucket, texts if self.keeps_texts else ())
        write_segment(task.segment, described, [contents.features, contents.patterns], kept_texts)
        return len(task.numbers)

    def _read(self, task: _Task) -> list[Document]:
        if isinstance(task.source, Segment):
            reader = task.source.reader(first=0)
            return [reader(position, document) for position, document in enumerate(task.source.documents())]
        documents = []
        with reading_turn(task.source.is_plain):
            for document in map(task.source.read, task.numbers):
                if document.fault and not self.skip:
                    raise refusal_of(document.fault)
                documents.append(document._replace(length=len(as_text(document.text).decode())))
        return documents

    def contents(self, texts: Sequence[Text], languages: Sequence[str]) -> SegmentContents:
        """Scans texts in these languages. The postings number them from 0."""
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
        return SegmentContents(
            features=np.sort(np.concatenate(features), kind="stable"),
            patterns=np.sort(np.concatenate(patterns), kind="stable"),
            word_pairs=word_pairs,
            sentences=sentences,
        )


@dataclass(frozen=True, kw_only=True)
class _TextlessSegment(Segment):
    """Its texts stay in their corpus, whose files have no names that could outlast a killed run."""

    corpus: Corpus
    members: Sequence[int]

    def text(self, position: int) -> Text:
        return self.corpus.text(self.members[position])

    def texts(self, count: int) -> list[Text]:
        return list(map(self.text, range(count)))


def write_segment(
    segment: Segment, documents: list[Document], sorted_postings: Iterable[Hashes], texts: Iterable[bytes]
) -> None:
    """`sorted_postings` are two arrays: those of features, and those of patterns."""
    buckets: list[bytes | memoryview] = [list_bucket(documents)]
    for postings, bucket_range in zip(sorted_postings, (WORD_PAIRS, PATTERNS), strict=True):
        count = len(bucket_range)
        lowest_hashes = np.arange(count, dtype=np.uint64) * np.uint64(2**64 // count)
        buckets += as_buckets(postings, np.append(np.searchsorted(postings, lowest_hashes), len(postings)))
    segment.write([*buckets, *texts])


def in_segments(sized: Iterable[tuple[_Item, int]], room: int) -> Iterator[list[_Item]]:
    """Groups documents by their sizes, and no more of them than a segment can number."""
    return in_groups(sized, room, _MOST_DOCUMENTS)


def languages_of(texts: Sequence[Text]) -> list[str]:
    return detect_languages(joined(list(map(as_text, texts))))


def scan_documents(texts: Sequence[Text], settings: Settings, language: str) -> tuple[Scanned, Hashes]:
    """Scans them with nothing ignored and no limit. Also returns each sentence's pattern."""
    scanned, wording = _scan(texts, settings, language)
    return scanned, sentence_patterns(wording)


def features_of_text(text: str, settings: Settings, languages: Iterable[str]) -> Hashes:
    """The features that this text has in a document of any of these languages, in ascending order."""
    parts = [np.empty(0, np.uint64)]
    for language in languages:
        scanned, wording = _scan([text.encode()], settings, language)
        parts += [word_pair_postings(scanned), _phrases(scanned, wording, settings)]
    return np.unique(features_of(np.concatenate(parts)))


def word_pair_postings(scanned: Scanned) -> Hashes:
    """The sorted postings of all pairs of neighbouring stems. The order within a pair does not matter."""
    postings = np.empty(len(scanned.words.ids), np.uint64)
    count = _list_word_pairs(scanned.words.ids, scanned.words.bounds[scanned.sentences.bounds], postings)
    return _first_in_each_document(postings[:count])


def phrase_postings(scanned: Scanned, wording: Wording, chosen: Flags) -> Hashes:
    """The sorted postings of the phrases in the chosen sentences. Their blocks too are counted in stems."""
    postings = np.empty(wording.bounds[-1], np.uint64)
    count = _list_phrases(
        wording.tokens.keys, wording.bounds, scanned.words.bounds, scanned.sentences.bounds, chosen, postings
    )
    return _first_in_each_document(postings[:count])


def pattern_postings(patterns: Hashes, documents: Ints, sizes: Ints) -> Hashes:
    """Sorted postings from each sentence's pattern, document and bytes, which stand in place of a block."""
    places = documents << BLOCK_BITS | sizes.clip(0, _LAST_BLOCK)
    postings = patterns & _FEATURE_MASK | places.astype(np.uint64)
    return _first_in_each_document(postings[patterns != 0])


def features_of(postings: Hashes) -> Hashes:
    return postings >> np.uint64(PLACE_BITS)


def features_of_sums(sums: Hashes) -> Hashes:
    """The features of pairs of stems, each of which is given as the sum of its two ids."""
    hashes = np.empty_like(sums)
    _mix_all(sums, hashes)
    return features_of(hashes)


def places_of(postings: Hashes, first_document: int = 0) -> Ints:
    """Each posting's document and block in one number, with the documents counted from this one."""
    return (postings & ~_FEATURE_MASK).view(np.int64) + (first_document << BLOCK_BITS)


def documents_of(places: Ints) -> Ints:
    return places >> BLOCK_BITS


def sizes_of(places: Ints) -> Ints:
    """The bytes of the sentences at these places of patterns. In index format 1 all count the same."""
    return np.maximum(places & _LAST_BLOCK, 1)


def renumbered(postings: Hashes, documents: Ints) -> Hashes:
    """The postings with `documents[d]` in place of each document d."""
    old = documents_of(places_of(postings))
    return postings ^ ((old ^ documents[old]) << BLOCK_BITS).astype(np.uint64)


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
    """The document's stems, but English ones for each sentence that has clearly more English stop words.

    Such a sentence may be copied from an English document.
    """
    native = scanned.words
    english = scan_words(scanned.clean.data, scanned.sentences.starts, scanned.sentences.ends, lexicon)
    native_counts = np.diff(native.bounds)
    english_counts = np.diff(english.bounds)
    is_english = english_counts + 1 < native_counts
    counts = np.where(is_english, english_counts, native_counts)
    is_english_word = np.repeat(is_english, counts)
    ids = np.empty(len(is_english_word), np.uint64)
    ids[is_english_word] = english.ids[np.repeat(is_english, english_counts)]
    ids[~is_english_word] = native.ids[np.repeat(~is_english, native_counts)]
    return Words(ids, arrays.offsets_of(counts))


def _first_in_each_document(postings: Hashes) -> Hashes:
    """Sorts the postings, and keeps one for each feature and document."""
    postings.sort()
    without_blocks = postings >> np.uint64(BLOCK_BITS)
    is_first = np.ones(len(postings), np.bool_)
    np.not_equal(without_blocks[1:], without_blocks[:-1], out=is_first[1:])
    return postings[is_first]


@kernel
def _list_word_pairs(words: Hashes, bounds: Ints, postings: Hashes) -> int:
    count = 0
    for document in range(len(bounds) - 1):
        for word in range(bounds[document], bounds[document + 1] - 1):
            # The blocks of a very long document start again from 0, which only blurs where a match is.
            block = (word - bounds[document]) // _BLOCK_WORDS % _BLOCKS
            feature = mix(words[word] + words[word + 1]) & _FEATURE_MASK
            postings[count] = feature | np.uint64(document << BLOCK_BITS | block)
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
            for position in range(length - _PHRASE_WORDS + 1):
                phrase = _phrase_hash(tokens, token_bounds[sentence] + position)
                if phrase % _PHRASE_SAMPLING == ZERO:
                    block = (stems_before + position * stems // length) // _BLOCK_WORDS % _BLOCKS
                    postings[count] = phrase & _FEATURE_MASK | np.uint64(document << BLOCK_BITS | block)
                    count += 1
    return count


@kernel
def _mix_all(numbers: Hashes, mixed: Hashes) -> None:
    for index in range(len(numbers)):
        mixed[index] = mix(numbers[index])
