"""The text stage: one side of a batch to its sentences and words."""

import functools
import hashlib
import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from opt_prep.core import arrays
from opt_prep.core.arrays import Bytes, Hashes, Ints
from opt_prep.core.errors import PairError, UsageError
from opt_prep.core.settings import Settings
from opt_prep.documents.fingerprints import fingerprints
from opt_prep.text.cleaning.passes import CleanText
from opt_prep.text.conventions import conventions_of
from opt_prep.text.detection import ENGLISH, languages_with_tables, rules_for
from opt_prep.text.language import load_language, tables_hash
from opt_prep.text.lines import find_blocks
from opt_prep.text.recurring import SplitText, split_once
from opt_prep.text.scanned import AllSentences, Scanned
from opt_prep.text.sentences import Sentences, scan_sentences
from opt_prep.text.stemming import NativeStemmer, algorithm_for, stemmer_version
from opt_prep.text.words import Lexicon, new_lexicon, new_memo, scan_words

if TYPE_CHECKING:
    from opt_prep.text.ignoring import IgnoredText

_per_thread = threading.local()
# So many sets of rules keep their words at hand.
_LEXICONS = 6
# Rises when the same tables would give a text other words or features. An older index is then scanned again.
_REVISION = 1


@functools.lru_cache(maxsize=_LEXICONS)
def _shared_memo(word_rules: tuple[str, bool, bool]) -> Hashes:
    return new_memo()


class Scanner:
    """Splits documents of one language under fixed settings. Threads may share it."""

    def __init__(
        self, settings: Settings, language: str = ENGLISH, *, drop_stop_words: bool = True, stem: bool = True
    ) -> None:
        """`language` counts only under `--lang auto`."""
        self.lang = rules_for(language, settings.lang)
        if self.lang not in (known := languages_with_tables()):
            raise UsageError(f"--lang is {self.lang!r}, but must be auto or one of {', '.join(known)}")
        self.language = load_language(self.lang)
        self._settings = settings
        self._word_rules = self.lang, drop_stop_words, stem
        self._spacy = None
        if settings.segmenter == "spacy":
            from opt_prep.text.spacy_sentences import SpacySegmenter

            self._spacy = SpacySegmenter(self.lang, settings.spacy_model, self.language)
        self._ignored = self._read_ignored() if settings.ignore_text else None

    def tables_hash(self) -> str:
        """Changes when an upgrade would change sentences or words."""
        spacy = self._spacy.version if self._spacy else ""
        parts = tables_hash(self.language), stemmer_version(self.lang), spacy, _REVISION
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    def scan(self, documents: pa.Array, side: str, for_words: "Scanner | None" = None) -> Scanned:
        """Scan strings, or lists of sentences. Another scanner may give the rules for words."""
        from_lists = pa.types.is_list(documents.type) or pa.types.is_large_list(documents.type)
        offsets = arrays.offsets_in(documents)
        data = arrays.bytes_in(documents.values if from_lists else documents)
        for_words = for_words or self
        if from_lists:
            # Each sentence is cleaned by itself, so that its bounds stay.
            edges, bounds = (
                arrays.offsets_in(documents.values)[offsets[0] : offsets[-1] + 1],
                offsets - offsets[0],
            )
            clean, offsets = self.clean(data, edges), edges[bounds]
            whole, shown, given = (
                Sentences(each[:-1], each[1:], bounds) for each in (clean.offsets, clean.shown_offsets, edges)
            )
            hashes, found = fingerprints(data, offsets), self._with_words(clean.data, whole, for_words)
        else:
            clean, hashes = self.clean(data, offsets), fingerprints(data, offsets)
            found = split_once(
                lambda text, edges: self._with_words(text, self._split(text, edges), for_words),
                (self, for_words),
                clean.data,
                clean.offsets,
                hashes,
            )
            shown = clean.in_shown(found.whole)
            given = clean.in_given(shown)
        self._check_length(found.whole, side)
        clean.data = found.data
        return Scanned(
            data=data,
            offsets=offsets,
            fingerprints=hashes,
            clean=clean,
            sentences=found.sentences,
            words=found.words,
            whole=AllSentences(given, shown, found.kept),
            from_lists=from_lists,
            kinds=self.language.characters.kinds,
            lang=for_words.lang,
        )

    def ignored_spans(self, documents: pa.Array) -> list[Ints]:
        """For each text, the starts and ends of what is ignored in it, in code points."""
        scanned = self.scan(documents, "document")
        offsets, plain = scanned.clean.offsets, self.clean(scanned.data, scanned.offsets).data
        is_blank = np.append(scanned.clean.data != plain, False)
        goes_on = np.append(False, is_blank[1:] & is_blank[:-1])
        goes_on[offsets] = False
        starts, ends = np.flatnonzero(is_blank & ~goes_on), np.flatnonzero(is_blank[:-1] & ~goes_on[1:]) + 1
        spans = np.stack([scanned.given_places(starts, False), scanned.given_places(ends, True)], axis=1)
        return np.split(spans, np.searchsorted(starts, offsets[1:-1]))

    def word_ids(self, words: Sequence[str]) -> Hashes:
        """0 for a stop word, and for anything that is not one word."""
        texts = arrays.strings([f"{word} " for word in words])
        edges = arrays.offsets_in(texts)
        found = scan_words(arrays.bytes_in(texts), edges[:-1], edges[1:], self.lexicon())
        return np.append(found.ids, np.uint64(0))[found.bounds[:-1]] * (np.diff(found.bounds) == 1)

    def clean(self, data: Bytes, offsets: Ints) -> CleanText:
        # The rows of the published recipes must stay comparable from one release to the next.
        any_xml = self._settings.preset == "default"
        return CleanText(data, offsets, self.language, self._settings.markup == "auto", any_xml)

    def _read_ignored(self) -> "IgnoredText":
        from opt_prep.text.ignoring import index_ignored
        from opt_prep.text.wording import scan_wording

        data = arrays.read_only("\n".join(self._settings.ignore_text).encode())
        clean = self.clean(data, np.array([0, len(data)]))
        blocks = find_blocks(clean.data, clean.offsets, self.language, "break")
        return index_ignored(
            scan_wording(clean.data, scan_sentences(clean.data, blocks.offsets, self.language), self.language)
        )

    def _with_words(self, data: Bytes, whole: Sentences, for_words: "Scanner") -> SplitText:
        sentences, kept = whole, np.arange(len(whole.starts))
        if self._ignored:
            from opt_prep.text.ignoring import blank_out
            from opt_prep.text.wording import scan_wording

            data, left = blank_out(data, whole, scan_wording(data, whole, self.language), self._ignored)
            kept = np.flatnonzero((left.ends > left.starts) | (whole.ends == whole.starts))
            sentences = Sentences(left.starts[kept], left.ends[kept], np.searchsorted(kept, left.bounds))
        words = scan_words(data, sentences.starts, sentences.ends, for_words.lexicon())
        return SplitText(data, whole, sentences, kept, words)

    def _split(self, data: Bytes, offsets: Ints) -> Sentences:
        # spaCy is left to itself unless it is told otherwise.
        lines = "wrap" if self._spacy and self._settings.lines == "auto" else self._settings.lines
        blocks = find_blocks(data, offsets, self.language, lines)
        if self._spacy:
            found = self._spacy.scan(data, blocks.offsets)
        else:
            found = scan_sentences(data, blocks.offsets, self.language)
        return found._replace(bounds=found.bounds[blocks.bounds])

    def lexicon(self) -> Lexicon:
        """This thread's own."""
        if not hasattr(_per_thread, "lexicons"):
            _per_thread.lexicons = functools.lru_cache(_LEXICONS)(_new_lexicon)
        return _per_thread.lexicons(*self._word_rules)[0]

    def _check_length(self, sentences: Sentences, side: str) -> None:
        counts, limit = np.diff(sentences.bounds), self._settings.max_sentences
        for index in np.flatnonzero(counts > limit)[:1]:
            cause = f"the {side} has {counts[index]:,} sentences, over the limit of {limit:,}"
            raise PairError(f"{cause}; --max-sentences raises it")


def _new_lexicon(lang: str, drop_stop_words: bool, stem: bool) -> tuple[Lexicon, NativeStemmer]:
    """The lexicon works for as long as its stemmer lives."""
    stemmer, memo = (
        NativeStemmer(algorithm_for(lang) if stem else None),
        _shared_memo((lang, drop_stop_words, stem)),
    )
    cut_endings = stem and bool(conventions_of(lang).endings)
    return new_lexicon(load_language(lang), drop_stop_words, stemmer.calls, memo, cut_endings), stemmer


@functools.lru_cache(maxsize=32)
def scanner_for(settings: Settings, language: str = ENGLISH) -> Scanner:
    """One for whole documents of any length, which gives their stems."""
    return Scanner(replace(settings, max_sentences=2**62), language)
