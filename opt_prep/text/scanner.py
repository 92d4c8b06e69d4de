"""The text stage: one side of a batch to its sentences and words."""

import functools
import hashlib
import logging
import threading
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.core.errors import PairError
from opt_prep.core.settings import Settings
from opt_prep.text.cleaning.passes import CleanText
from opt_prep.text.conventions import conventions_of
from opt_prep.text.excerpts import sentence_texts
from opt_prep.text.language import load_language, tables_hash
from opt_prep.text.lines import find_blocks
from opt_prep.text.plausibility import fits_language
from opt_prep.text.sentences import Sentences, scan_sentences
from opt_prep.text.spans import to_code_points
from opt_prep.text.stemming import NativeStemmer, algorithm_for, stemmer_version
from opt_prep.text.words import Lexicon, Words, new_lexicon, new_memo, scan_words

_per_thread = threading.local()


@functools.lru_cache(maxsize=2)
def _shared_memo(word_rules: tuple[str, bool, bool]) -> Hashes:
    return new_memo()


@dataclass(frozen=True)
class Scanned:
    """Document d is the bytes `data[offsets[d]:offsets[d + 1]]`. Sentences are numbered through the batch."""

    data: Bytes
    offsets: Ints
    sentences: Sentences
    words: Words
    from_lists: bool
    kinds: Bytes
    # The text as shards show it and as it was scanned, and the sentences in each.
    clean: CleanText
    shown_sentences: Sentences
    clean_sentences: Sentences

    def texts(self, chosen: Ints | slice = slice(None)) -> pa.Array:
        """These sentences as they stand in a shard."""
        spans = self.shown_sentences
        return sentence_texts(self.clean.shown, spans.starts[chosen], spans.ends[chosen], self.kinds)

    def code_point_spans(self, chosen: Ints, bounds: Ints) -> Sentences:
        """Offsets of ascending sentences into their documents; `bounds` says which document has which."""
        spans = Sentences(self.sentences.starts[chosen], self.sentences.ends[chosen], bounds)
        to_code_points(self.data, self.offsets, bounds, spans.starts, spans.ends)
        return spans

    def all_spans(self) -> Sentences:
        return self.code_point_spans(np.arange(self.sentences.bounds[-1]), self.sentences.bounds)

    def given_places(self, places: Ints, are_ends: bool) -> Ints:
        """Starts or ends in the scanned text, in any order, as code points of their documents as given."""
        distinct, order = np.unique(places, return_inverse=True)
        # As spans of one byte, each of which lies in one document.
        starts = distinct - are_ends
        spans = Sentences(starts, starts + 1, np.searchsorted(starts, self.clean.offsets))
        spans = self.clean.in_given(self.clean.in_shown(spans))
        found = spans.ends if are_ends else spans.starts
        to_code_points(self.data, self.offsets, spans.bounds, found.copy(), found)
        return found[order]


class Scanner:
    """Splits documents under fixed settings. Threads may share it."""

    def __init__(self, settings: Settings, *, drop_stop_words: bool, stem: bool) -> None:
        self.language = load_language(settings.lang)
        self._settings = settings
        self._word_rules = settings.lang, drop_stop_words, stem
        self._language_unchecked = threading.Semaphore()
        self._spacy = None
        if settings.segmenter == "spacy":
            from opt_prep.text.spacy_sentences import SpacySegmenter

            self._spacy = SpacySegmenter(settings.lang, settings.spacy_model, self.language)

    def tables_hash(self) -> str:
        """Changes when a library upgrade would change sentences or words."""
        spacy = self._spacy.version if self._spacy else ""
        parts = tables_hash(self.language), stemmer_version(self._settings.lang), spacy
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def scan(self, documents: pa.Array, side: str) -> Scanned:
        """Scan strings, or lists of sentences."""
        from_lists = pa.types.is_list(documents.type) or pa.types.is_large_list(documents.type)
        offsets = arrays.offsets_in(documents)
        data = arrays.bytes_in(documents.values if from_lists else documents)
        if from_lists:
            # Each sentence is cleaned by itself, so that its bounds stay.
            edges, bounds = (
                arrays.offsets_in(documents.values)[offsets[0] : offsets[-1] + 1],
                offsets - offsets[0],
            )
            clean, offsets = self.clean(data, edges), edges[bounds]
            scanned, shown, given = (
                Sentences(each[:-1], each[1:], bounds) for each in (clean.offsets, clean.shown_offsets, edges)
            )
        else:
            clean = self.clean(data, offsets)
            scanned = self._split(clean)
            shown = clean.in_shown(scanned)
            given = clean.in_given(shown)
        self._check_length(scanned, side)
        self._check_language(clean.data, scanned)
        words = scan_words(clean.data, scanned.starts, scanned.ends, self.lexicon())
        return Scanned(
            data, offsets, given, words, from_lists, self.language.characters.kinds, clean, shown, scanned
        )

    def clean(self, data: Bytes, offsets: Ints) -> CleanText:
        return CleanText(data, offsets, self.language, self._settings.markup == "auto")

    def _split(self, clean: CleanText) -> Sentences:
        # spaCy is left to itself unless it is told otherwise.
        lines = "wrap" if self._spacy and self._settings.lines == "auto" else self._settings.lines
        blocks = find_blocks(clean.data, clean.offsets, self.language, lines)
        if self._spacy:
            found = self._spacy.scan(clean.data, blocks.offsets)
        else:
            found = scan_sentences(clean.data, blocks.offsets, self.language)
        return found._replace(bounds=found.bounds[blocks.bounds])

    def lexicon(self) -> Lexicon:
        """This thread's lexicon, which it keeps for as long as the rules for words stay the same."""
        if getattr(_per_thread, "rules", None) != self._word_rules:
            lang, drop_stop_words, stem = self._word_rules
            _per_thread.stemmer = NativeStemmer(algorithm_for(lang) if stem else None)
            _per_thread.lexicon = new_lexicon(
                self.language,
                drop_stop_words,
                _per_thread.stemmer.calls,
                _shared_memo(self._word_rules),
                stem and bool(conventions_of(lang).endings),
            )
            _per_thread.rules = self._word_rules
        return _per_thread.lexicon

    def _check_language(self, data: Bytes, sentences: Sentences) -> None:
        """Warn once, on the first batch with enough text to tell."""
        if self._language_unchecked.acquire(blocking=False):
            fits = fits_language(data, sentences, self._settings.lang, self.language)
            if fits is None:
                self._language_unchecked.release()
            elif not fits:
                message = "the text does not look like the language %r; set --lang for better sentences"
                logging.getLogger(__name__).warning(message, self._settings.lang)

    def _check_length(self, sentences: Sentences, side: str) -> None:
        counts, limit = np.diff(sentences.bounds), self._settings.max_sentences
        for index in np.flatnonzero(counts > limit)[:1]:
            cause = f"the {side} has {counts[index]:,} sentences, over the limit of {limit:,}"
            raise PairError(f"{cause}; --max-sentences raises it")
