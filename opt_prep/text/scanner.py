"""The text stage: one side of a batch to its sentences and words."""

import functools
import hashlib
import itertools
import threading
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.base.errors import PairError, UsageError
from opt_prep.base.resources import Recent
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import fingerprints
from opt_prep.text.characters import conventions_of
from opt_prep.text.cleaning import CleanText
from opt_prep.text.detection import ENGLISH, languages_with_tables, rules_for
from opt_prep.text.language import NativeStemmer, algorithm_for, load_language, stemmer_version, tables_hash
from opt_prep.text.lines import find_blocks
from opt_prep.text.scanned import AllSentences, Scanned
from opt_prep.text.sentences import Sentences, scan_sentences
from opt_prep.text.words import Lexicon, Words, new_lexicon, new_memo, scan_words

if TYPE_CHECKING:
    from opt_prep.text.wording import IgnoredText

# Spares the scanner the documents that it has split before. In real sets of pairs, most of them recur.

# Shorter documents are split faster than they are looked up.
_LEAST_MEAN_BYTES = 2048
# Unless this share of a batch's text has been seen before, none of it is kept.
_LEAST_RECURRING = 0.6
_ARRAY_BYTES = 128


class SplitText(NamedTuple):
    """`data` has blanks for what is ignored. `sentences` are those `kept` of `whole`, less the blanks."""

    data: Bytes
    whole: Sentences
    sentences: Sentences
    kept: Ints
    words: Words


class _SplitDocument(NamedTuple):
    """Its part of a `SplitText`, counted from its own start."""

    # The rows are starts and ends; for the kept ones, also their numbers and counts of words.
    whole: Ints
    kept: Ints
    ids: Hashes
    # Empty when nothing in it is ignored.
    blanked: Bytes


_documents = Recent[_SplitDocument](128 << 20)
# The first half of a hash says where the second lies. A newcomer overwrites.
_seen = np.zeros(1 << 18, np.uint64)


def split_once(
    split: Callable[[Bytes, Ints], SplitText], rules: Hashable, data: Bytes, offsets: Ints, hashes: Hashes
) -> SplitText:
    """`split(data, offsets)`, whose result for a document must follow from its hash and the `rules`."""
    sizes = np.diff(offsets)
    if sizes.sum() <= _LEAST_MEAN_BYTES * len(sizes) or sizes @ _see(hashes) < _LEAST_RECURRING * sizes.sum():
        return split(data, offsets)
    keys = [(rules, *each) for each in hashes.tolist()]
    found = {key: own for key in keys if (own := _documents.get(key))}
    if new := {key: place for place, key in enumerate(keys) if key not in found}:
        text = arrays.read_only(np.concatenate([data[offsets[at] : offsets[at + 1]] for at in new.values()]))
        edges = arrays.offsets_of(sizes[list(new.values())])
        for key, own in zip(new, _apart(split(text, edges), text, edges), strict=True):
            found[key] = _documents.put(key, own, sum(each.nbytes + _ARRAY_BYTES for each in own))
    return _together([found[key] for key in keys], data, offsets)


def _see(hashes: Hashes) -> Flags:
    """Which of them have been seen before, in another batch or just before them."""
    slots = hashes[:, 0] % len(_seen)
    found, _seen[slots] = _seen[slots] == hashes[:, 1], hashes[:, 1]
    found[1:] |= slots[1:] == slots[:-1]
    return found


def _apart(found: SplitText, data: Bytes, offsets: Ints) -> Iterator[_SplitDocument]:
    """They are copies, so that none holds on to the batch's memory."""
    whole, sentences, words = found.whole, found.sentences, found.words
    all_spans = np.stack(whole[:2]) - offsets[arrays.owners(whole.bounds)]
    kept = np.stack([*sentences[:2], found.kept, np.diff(words.bounds)])
    kept[:3] -= np.stack([offsets, offsets, whole.bounds])[:, arrays.owners(sentences.bounds)]
    edges = np.stack([whole.bounds, sentences.bounds, words.bounds[sentences.bounds], offsets], axis=1)
    for starts, ends in itertools.pairwise(edges.tolist()):
        in_whole, in_kept, in_words, in_data = map(slice, starts, ends)
        is_blanked = found.data is not data and not np.array_equal(found.data[in_data], data[in_data])
        blanked = found.data[in_data if is_blanked else slice(0)]
        yield _SplitDocument(
            all_spans[:, in_whole].copy(), kept[:, in_kept].copy(), words.ids[in_words].copy(), blanked.copy()
        )


def _together(documents: Sequence[_SplitDocument], data: Bytes, offsets: Ints) -> SplitText:
    all_spans, kept, ids, blanked = zip(*documents, strict=True)
    all_bounds, bounds = (arrays.offsets_of([each.shape[1] for each in own]) for own in (all_spans, kept))
    whole = np.ascontiguousarray(np.concatenate(all_spans, axis=1))
    whole += offsets[arrays.owners(all_bounds)]
    starts, ends, numbers, counts = np.ascontiguousarray(np.concatenate(kept, axis=1))
    owners = arrays.owners(bounds)
    if any(map(len, blanked)):
        data = data.copy()
        for start, own in zip(offsets.tolist(), blanked, strict=False):
            data[start : start + len(own)] = own
    return SplitText(
        arrays.read_only(data),
        Sentences(whole[0], whole[1], all_bounds),
        Sentences(starts + offsets[owners], ends + offsets[owners], bounds),
        numbers + all_bounds[owners],
        Words(np.concatenate(ids), arrays.offsets_of(counts)),
    )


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
        from opt_prep.text.wording import index_ignored, scan_wording

        data = arrays.read_only("\n".join(self._settings.ignore_text).encode())
        clean = self.clean(data, np.array([0, len(data)]))
        blocks = find_blocks(clean.data, clean.offsets, self.language, "break")
        return index_ignored(
            scan_wording(clean.data, scan_sentences(clean.data, blocks.offsets, self.language), self.language)
        )

    def _with_words(self, data: Bytes, whole: Sentences, for_words: "Scanner") -> SplitText:
        sentences, kept = whole, np.arange(len(whole.starts))
        if self._ignored:
            from opt_prep.text.wording import blank_out, scan_wording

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
