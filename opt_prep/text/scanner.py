"""The text stage: a `Scanner` cleans one side of a batch, and splits it into sentences and words.

In real sets of pairs most documents recur, so a long one that does is kept as a `PreparedDocument`.
"""

import functools
import hashlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.base.errors import PairError, UsageError
from opt_prep.base.resources import Recent
from opt_prep.base.settings import Settings
from opt_prep.corpus.fingerprints import fingerprints
from opt_prep.text.cleaning import CleanText
from opt_prep.text.conventions import conventions_of
from opt_prep.text.detection import ENGLISH, languages_with_tables, rules_for
from opt_prep.text.language import NativeStemmer, algorithm_for, load_language, stemmer_version, tables_hash
from opt_prep.text.lines import find_blocks
from opt_prep.text.scanned import (
    AllSentences,
    PreparedDocument,
    Scanned,
    SplitBatch,
    put_together,
    take_apart,
)
from opt_prep.text.sentences import Sentences, scan_sentences
from opt_prep.text.words import Lexicon, new_lexicon, new_memo, scan_words

if TYPE_CHECKING:
    from opt_prep.text.wording import IgnoredText

# Raise this when the same tables would give a text other words or features. An older index is then scanned
# again.
_REVISION = 1
# So many sets of rules for words keep their lexicons and memos.
_LEXICONS = 6
# A stray document in another language does not earn a large memo, which takes 16 MB. So much text does.
_BYTES_FOR_LARGE_MEMO = 1 << 20
_SMALL_MEMO_SLOTS = 1 << 14

# Shorter documents are split faster than they are looked up in the cache.
_LEAST_MEAN_BYTES = 2048
# Unless this share of a batch's text has been seen before, none of it is cached.
_LEAST_RECURRING = 0.6
# The memory that an array takes beside its values.
_ARRAY_BYTES = 128


_per_thread = threading.local()
_documents = Recent[PreparedDocument](128 << 20)
# The fingerprints of recent documents: the first half of one says where its second half is stored.
_seen = np.zeros(1 << 18, np.uint64)


class Scanner:
    """Splits documents of one language under fixed settings. Threads may share it."""

    def __init__(
        self, settings: Settings, language: str = ENGLISH, *, drop_stop_words: bool = True, stem: bool = True
    ) -> None:
        """`language` counts only under `--lang auto`."""
        self.lang = rules_for(language, settings.lang)
        known = languages_with_tables()
        if self.lang not in known:
            raise UsageError(f"--lang is {self.lang!r}, but must be auto or one of {', '.join(known)}")
        self.language = load_language(self.lang)
        self._settings = settings
        self._word_rules = self.lang, drop_stop_words, stem
        # Threads may lose each other's additions, which does no harm.
        self._scanned_bytes = 0
        self._spacy = None
        if settings.segmenter == "spacy":
            from opt_prep.text.spacy_sentences import SpacySegmenter

            self._spacy = SpacySegmenter(self.lang, settings.spacy_model, self.language)
        self._ignored = self._read_ignored() if settings.ignore_text else None

    def scan(self, documents: pa.Array, side: str, for_words: "Scanner | None" = None) -> Scanned:
        """Scan strings, or lists of sentences.

        `side` names the documents in errors. Another scanner, `for_words`, may give the rules for words.
        """
        from_lists = pa.types.is_list(documents.type) or pa.types.is_large_list(documents.type)
        offsets = arrays.offsets_in(documents)
        data = arrays.bytes_in(documents.values if from_lists else documents)
        word_scanner = for_words or self
        if from_lists:
            # Each sentence is cleaned by itself, so that its bounds stay.
            sentence_offsets = arrays.offsets_in(documents.values)[offsets[0] : offsets[-1] + 1]
            bounds = offsets - offsets[0]
            offsets = sentence_offsets[bounds]
            clean = self.clean(data, sentence_offsets)
            hashes = fingerprints(data, offsets)
            split = self._find_words(clean.data, _end_to_end(clean.offsets, bounds), word_scanner)
            shown = _end_to_end(clean.shown_offsets, bounds)
            given = _end_to_end(sentence_offsets, bounds)
        else:
            clean = self.clean(data, offsets)
            hashes = fingerprints(data, offsets)
            split = self._split_with_cache(clean.data, clean.offsets, hashes, word_scanner)
            shown = clean.in_shown(split.whole)
            given = clean.in_given(shown)
        self._check_length(split.whole, side)
        clean.data = split.data
        return Scanned(
            data=data,
            offsets=offsets,
            fingerprints=hashes,
            clean=clean,
            sentences=split.sentences,
            words=split.words,
            whole=AllSentences(given, shown, split.whole, split.kept),
            from_lists=from_lists,
            kinds=self.language.characters.kinds,
            lang=word_scanner.lang,
        )

    def clean(self, data: Bytes, offsets: Ints) -> CleanText:
        # The rows of the published recipes must stay comparable from one release to the next.
        any_xml = self._settings.preset == "default"
        return CleanText(data, offsets, self.language, self._settings.markup == "auto", any_xml)

    def tables_hash(self) -> str:
        """Return a hash that changes when an upgrade would change sentences or words."""
        spacy = self._spacy.version if self._spacy else ""
        parts = tables_hash(self.language), stemmer_version(self.lang), spacy, _REVISION
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def lexicon(self) -> Lexicon:
        """Return the calling thread's lexicon, since a stemmer serves only one thread."""
        if not hasattr(_per_thread, "lexicons"):
            _per_thread.lexicons = functools.lru_cache(_LEXICONS)(_new_lexicon)
        lexicon, _stemmer = _per_thread.lexicons(*self._word_rules)
        if self._scanned_bytes < _BYTES_FOR_LARGE_MEMO:
            return lexicon
        return lexicon._replace(memo=_large_memo(self._word_rules))

    def word_ids(self, words: Sequence[str]) -> Hashes:
        """Return the id of each word, or 0 for a stop word and for anything that is not one word."""
        texts = arrays.strings([f"{word} " for word in words])
        offsets = arrays.offsets_in(texts)
        scanned = scan_words(arrays.bytes_in(texts), offsets[:-1], offsets[1:], self.lexicon())
        first_ids = np.append(scanned.ids, np.uint64(0))[scanned.bounds[:-1]]
        is_one_word = np.diff(scanned.bounds) == 1
        return first_ids * is_one_word

    def ignored_spans(self, documents: pa.Array) -> list[Ints]:
        """Return, for each text, the starts and ends of what is ignored in it, in code points."""
        scanned = self.scan(documents, "document")
        offsets = scanned.clean.offsets
        unblanked = self.clean(scanned.data, scanned.offsets).data
        is_blank = np.append(scanned.clean.data != unblanked, False)
        continues_blank = np.append(False, is_blank[1:] & is_blank[:-1])
        continues_blank[offsets] = False
        starts = np.flatnonzero(is_blank & ~continues_blank)
        ends = np.flatnonzero(is_blank[:-1] & ~continues_blank[1:]) + 1
        spans = np.stack([scanned.given_places(starts, False), scanned.given_places(ends, True)], axis=1)
        return np.split(spans, np.searchsorted(starts, offsets[1:-1]))

    def _split_with_cache(
        self, data: Bytes, offsets: Ints, hashes: Hashes, word_scanner: "Scanner"
    ) -> SplitBatch:
        """Split cleaned documents, and take those that recur from the cache, by their fingerprints."""
        sizes = np.diff(offsets)
        are_short = sizes.sum() <= _LEAST_MEAN_BYTES * len(sizes)
        if are_short or sizes @ _note_seen(hashes) < _LEAST_RECURRING * sizes.sum():
            return self._find_words(data, self._find_sentences(data, offsets), word_scanner)

        keys = [(self, word_scanner, *fingerprint) for fingerprint in hashes.tolist()]
        documents = {}
        missing = {}
        for number, key in enumerate(keys):
            cached = _documents.get(key)
            if cached is None:
                missing[key] = number
            else:
                documents[key] = cached

        if missing:
            numbers = list(missing.values())
            texts = [data[offsets[number] : offsets[number + 1]] for number in numbers]
            new_data = arrays.read_only(np.concatenate(texts))
            new_offsets = arrays.offsets_of(sizes[numbers])
            split = self._find_words(new_data, self._find_sentences(new_data, new_offsets), word_scanner)
            for number, key in enumerate(missing):
                document = take_apart(split, new_data, new_offsets, number)
                size = sum(array.nbytes + _ARRAY_BYTES for array in document)
                documents[key] = _documents.put(key, document, size)
        return put_together([documents[key] for key in keys], data, offsets)

    def _find_sentences(self, data: Bytes, offsets: Ints) -> Sentences:
        # spaCy is left to itself unless it is told otherwise.
        lines = "wrap" if self._spacy and self._settings.lines == "auto" else self._settings.lines
        blocks = find_blocks(data, offsets, self.language, lines)
        if self._spacy:
            by_block = self._spacy.scan(data, blocks.offsets)
        else:
            by_block = scan_sentences(data, blocks.offsets, self.language)
        return by_block._replace(bounds=by_block.bounds[blocks.bounds])

    def _find_words(self, data: Bytes, whole: Sentences, word_scanner: "Scanner") -> SplitBatch:
        """Blank out what is ignored, and find the words of the sentences that remain."""
        sentences = whole
        kept = np.arange(len(whole.starts))
        if self._ignored:
            from opt_prep.text.wording import blank_out, scan_wording

            wording = scan_wording(data, whole, self.language)
            data, remaining = blank_out(data, whole, wording, self._ignored)
            # A sentence that was given empty is not an ignored one.
            kept = np.flatnonzero((remaining.ends > remaining.starts) | (whole.ends == whole.starts))
            sentences = Sentences(
                remaining.starts[kept], remaining.ends[kept], np.searchsorted(kept, remaining.bounds)
            )
        word_scanner._scanned_bytes += int((sentences.ends - sentences.starts).sum())
        words = scan_words(data, sentences.starts, sentences.ends, word_scanner.lexicon())
        return SplitBatch(data, whole, sentences, kept, words)

    def _read_ignored(self) -> "IgnoredText":
        from opt_prep.text.wording import index_ignored, scan_wording

        data = arrays.read_only("\n".join(self._settings.ignore_text).encode())
        clean = self.clean(data, np.array([0, len(data)]))
        blocks = find_blocks(clean.data, clean.offsets, self.language, "break")
        sentences = scan_sentences(clean.data, blocks.offsets, self.language)
        return index_ignored(scan_wording(clean.data, sentences, self.language))

    def _check_length(self, sentences: Sentences, side: str) -> None:
        counts = np.diff(sentences.bounds)
        limit = self._settings.max_sentences
        too_many = counts[counts > limit]
        if len(too_many):
            cause = f"the {side} has {too_many[0]:,} sentences, over the limit of {limit:,}"
            raise PairError(f"{cause}; --max-sentences raises it")


@functools.lru_cache(maxsize=32)
def scanner_for(settings: Settings, language: str = ENGLISH) -> Scanner:
    """Return a shared scanner for whole documents of any length."""
    return Scanner(replace(settings, max_sentences=2**62), language)


def _end_to_end(offsets: Ints, bounds: Ints) -> Sentences:
    """Return the spans of sentences of which each begins where the last one ends."""
    return Sentences(offsets[:-1], offsets[1:], bounds)


def _new_lexicon(lang: str, drop_stop_words: bool, stem: bool) -> tuple[Lexicon, NativeStemmer]:
    """Return a lexicon and its stemmer, which must be kept for as long as the lexicon is used."""
    stemmer = NativeStemmer(algorithm_for(lang) if stem else None)
    memo = new_memo(_SMALL_MEMO_SLOTS)
    cut_endings = stem and bool(conventions_of(lang).endings)
    return new_lexicon(load_language(lang), drop_stop_words, stemmer.calls, memo, cut_endings), stemmer


@functools.lru_cache(maxsize=_LEXICONS)
def _large_memo(word_rules: tuple[str, bool, bool]) -> Hashes:
    """All threads share it."""
    return new_memo()


def _note_seen(hashes: Hashes) -> Flags:
    """Note these fingerprints, and flag those seen before, in another batch or just before them."""
    first_halves, second_halves = hashes.T
    slots = first_halves % len(_seen)
    were_seen = _seen[slots] == second_halves
    _seen[slots] = second_halves
    were_seen[1:] |= slots[1:] == slots[:-1]
    return were_seen
