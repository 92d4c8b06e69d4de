"""Which language's rules read the two documents of a pair."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Ints
from opt_prep.base.batch import Documents, PairBatch
from opt_prep.base.resources import Recent
from opt_prep.base.settings import Settings
from opt_prep.corpus.document import fingerprints
from opt_prep.text.detection import (
    AUTO,
    ENGLISH,
    UNDETERMINED,
    UNKNOWN,
    detect_languages,
    has_few_signs,
    language_of_text,
    may_be_one_language,
    rules_for,
)
from opt_prep.text.scanned import Scanned
from opt_prep.text.scanner import Scanner, scanner_for
from opt_prep.text.words import split_tokens

# The stretches of a document that are in another language than the rest of it.

# An array of the codes of languages, none of which has more than three letters.
Codes = npt.NDArray[np.str_]
CODE = "<U3"

# Prose is about half stop words of its own language. Only a sentence with fewer than this may be in another.
_FEW_STOP_WORDS = 0.25
# About two sentences. A title or a motto is no stretch.
_LEAST_BYTES = 200
# What remembering a stretch costs.
_STRETCH_BYTES = 200


class ForeignStretch(NamedTuple):
    """Its bytes are counted from the start of the document as given."""

    start: int
    end: int
    language: str


class _ToldSentence(NamedTuple):
    number: int
    language: str


# The detector is slow, and a document is in many pairs.
_known = Recent[list[ForeignStretch]](16 << 20)


def have_few_stop_words(scanned: Scanned, token_bounds: Ints) -> Flags:
    """By sentence. `token_bounds` count all words, of which `scanned.words` lacks the stop words."""
    tokens = np.diff(token_bounds)
    stop_words = tokens - np.diff(scanned.words.bounds)
    return stop_words < _FEW_STOP_WORDS * np.maximum(tokens, 1)


def foreign_stretches(documents: pa.Array, languages: Sequence[str]) -> list[list[ForeignStretch]]:
    """For each document, the stretches that are not in the language given for it. No setting changes them."""
    data, offsets = Documents(documents).content()
    hashes = fingerprints(data, offsets).tolist()
    stretches: list[list[ForeignStretch]] = [[] for _ in languages]
    missing = collections.defaultdict(list)
    for number in np.flatnonzero(np.diff(offsets) >= _LEAST_BYTES).tolist():
        known = _known.get((languages[number], documents.type, *hashes[number]))
        if known is None:
            missing[languages[number]].append(number)
        else:
            stretches[number] = known
    for language, numbers in missing.items():
        searched = _find_stretches(arrays.take(documents, np.array(numbers)), language)
        for number, new in zip(numbers, searched, strict=True):
            key = (language, documents.type, *hashes[number])
            stretches[number] = _known.put(key, new, _STRETCH_BYTES * len(new))
    return stretches


def sentence_languages(documents: pa.Array, scanned: Scanned, languages: Sequence[str]) -> Codes:
    """The language of each sentence of these scanned documents: its stretch's, or else its document's."""
    given = scanned.whole.given
    middles = ((given.starts + given.ends) // 2)[scanned.whole.kept]
    codes = np.repeat(np.array(languages, CODE), np.diff(scanned.sentences.bounds))
    for number, stretches in enumerate(foreign_stretches(documents, languages)):
        offset = scanned.offsets[number]
        for stretch in stretches:
            first, end = np.searchsorted(middles, [offset + stretch.start, offset + stretch.end])
            codes[first:end] = stretch.language
    return codes


def _find_stretches(documents: pa.Array, language: str) -> list[list[ForeignStretch]]:
    scanner = scanner_for(Settings(), language)
    scanned = scanner.scan(documents, "document")
    sentences = scanned.sentences
    _, token_bounds = split_tokens(scanned.clean.data, sentences.starts, sentences.ends, scanner.language)
    owners = arrays.owners(sentences.bounds)
    stretches: list[list[ForeignStretch]] = [[] for _ in range(len(documents))]
    in_doubt = have_few_stop_words(scanned, token_bounds)
    if scanner.lang == ENGLISH and language != ENGLISH:
        # The language has no tables, so the stop words that were counted mark the English sentences.
        in_doubt = ~in_doubt
    for run in _long_runs(scanned, in_doubt, owners):
        document = owners[run.start]
        offset = int(scanned.offsets[document])
        for first, last, foreign in _foreign_parts(scanned, run, language):
            start = int(scanned.whole.given.starts[first]) - offset
            end = int(scanned.whole.given.ends[last]) - offset
            stretches[document].append(ForeignStretch(start, end, foreign))
    return stretches


def _long_runs(scanned: Scanned, in_doubt: Flags, owners: Ints) -> Iterator[range]:
    """Neighbouring sentences of one document that are all in doubt, and long enough for a stretch."""
    joins_next = in_doubt[:-1] & in_doubt[1:] & (owners[:-1] == owners[1:])
    firsts = np.flatnonzero(in_doubt & ~np.append(False, joins_next))
    lasts = np.flatnonzero(in_doubt & ~np.append(joins_next, False))
    are_long = scanned.sentences.ends[lasts] - scanned.sentences.starts[firsts] >= _LEAST_BYTES
    return map(range, firsts[are_long].tolist(), (lasts[are_long] + 1).tolist())


def _foreign_parts(scanned: Scanned, run: range, language: str) -> Iterator[tuple[int, int, str]]:
    """The first and last sentence of each stretch in the run, and the language that most of it is in.

    A sentence of which the detector can say nothing neither makes a stretch nor ends one.
    """
    starts = scanned.sentences.starts
    ends = scanned.sentences.ends
    answers = (
        _ToldSentence(number, _language_of_prose(scanned.clean.data[starts[number] : ends[number]]))
        for number in run
    )
    told = (sentence for sentence in answers if sentence.language != UNKNOWN)
    for is_native, group in itertools.groupby(
        told, lambda told: may_be_one_language(told.language, language)
    ):
        part = list(group)
        sizes = collections.Counter[str]()
        for sentence in part:
            sizes[sentence.language] += ends[sentence.number] - starts[sentence.number]
        most_used, size = sizes.most_common(1)[0]
        if not is_native and size >= _LEAST_BYTES:
            yield part[0].number, part[-1].number, most_used


def _language_of_prose(sentence: Bytes) -> str:
    return language_of_text(sentence) if has_few_signs(sentence.tobytes()) else UNKNOWN


_Key = TypeVar("_Key")


def positions_by(keys: Iterable[_Key]) -> dict[_Key, Ints]:
    found = collections.defaultdict(list)
    for position, key in enumerate(keys):
        found[key].append(position)
    return {key: np.array(own, np.int64) for key, own in found.items()}


def by_languages(batch: PairBatch, *, for_meaning: bool = False) -> list[PairBatch]:
    """Parts whose `languages` are known.

    `for_meaning` also sets apart the English pairs that have a foreign stretch, and so need another model.
    """
    if batch.languages:
        return [batch]
    sources = detect_languages(batch.source.text)
    targets = detect_languages(batch.target.text)
    if not for_meaning and {*sources, *targets} <= {ENGLISH, UNKNOWN}:
        return [replace(batch, languages=(ENGLISH, ENGLISH))]
    languages = list(map(_languages_of_pair, sources, targets))
    are_mixed = np.zeros(len(batch), np.bool_)
    if for_meaning:
        english = np.flatnonzero([pair == (ENGLISH, ENGLISH) for pair in languages])
        for side in (batch.source, batch.target):
            stretches = foreign_stretches(arrays.take(side.text, english), [ENGLISH] * len(english))
            are_mixed[english] |= np.array(list(map(bool, stretches)), np.bool_)
    groups = positions_by(zip(languages, are_mixed.tolist(), strict=True))
    return [
        replace(batch if len(groups) == 1 else batch.take(positions), languages=pair)
        for (pair, _), positions in groups.items()
    ]


@functools.cache
def _languages_of_pair(source: str, target: str) -> tuple[str, str]:
    """A document that tells no language has that of the other. Two that may be in one language get one."""
    source = source or target or ENGLISH
    target = target or source
    if may_be_one_language(source, target):
        shared = min({source, target} - {UNDETERMINED}, default=UNDETERMINED)
        return shared, shared
    return source, target


def scan_pairs(
    batch: PairBatch, chosen: str, scanner_of: Callable[[str], Scanner]
) -> tuple[Scanned, Scanned]:
    """Each side is split by its own rules. Both share those for words, or a copy would not be equal."""
    languages = by_languages(batch)[0].languages if chosen == AUTO else None
    source, target = (rules_for(each, chosen) for each in languages or (chosen, chosen))
    words = scanner_of(ENGLISH if ENGLISH in (source, target) else min(source, target))
    return (
        scanner_of(source).scan(batch.source.text, "source", words),
        scanner_of(target).scan(batch.target.text, "target", words),
    )


def with_sentence_languages(batch: PairBatch, sides: tuple[Scanned, Scanned]) -> tuple[Scanned, Scanned]:
    """The scanned sides of a batch whose `languages` are known, with those of their sentences filled in."""
    assert batch.languages
    source, target = (
        replace(side, languages=sentence_languages(documents.text, side, [language] * len(batch)))
        for documents, side, language in zip(
            (batch.source, batch.target), sides, batch.languages, strict=True
        )
    )
    return source, target
