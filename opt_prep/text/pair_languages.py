"""The languages of a pair: whose rules read each document, and which stretches are in another language."""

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
from opt_prep.corpus.fingerprints import fingerprints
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

# An array of the codes of languages, none of which has more than three letters.
Codes = npt.NDArray[np.str_]
CODE = "<U3"
# Prose is about half stop words of its own language. Only a sentence with fewer than this may be in another.
_FEW_STOP_WORDS = 0.25
# A stretch has at least so many bytes, about two sentences. A title or a motto is none.
_LEAST_BYTES = 200
# The memory that a remembered stretch takes.
_STRETCH_BYTES = 200

_Key = TypeVar("_Key")


class ForeignStretch(NamedTuple):
    """A part of a document in another language than the rest, in bytes of the document as given."""

    start: int
    end: int
    language: str


class PairScanners(NamedTuple):
    """Each side is split into sentences by its own rules.

    Both share the rules for words, or a copy would not be equal to its source.
    """

    source: Scanner
    target: Scanner
    words: Scanner


class _DetectedSentence(NamedTuple):
    number: int
    language: str


# The detector is slow, and a document is in many pairs.
_recent_stretches = Recent[list[ForeignStretch]](16 << 20)


def by_languages(batch: PairBatch, *, for_meaning: bool = False) -> list[PairBatch]:
    """Divide a batch into parts whose `languages` are known.

    `for_meaning` also sets apart the English pairs that have a foreign stretch, and so need another model.
    """
    if batch.languages:
        return [batch]
    sources = detect_languages(batch.source.text)
    targets = detect_languages(batch.target.text)
    if not for_meaning and {*sources, *targets} <= {ENGLISH, UNKNOWN}:
        return [replace(batch, languages=(ENGLISH, ENGLISH))]
    languages = list(map(languages_of_pair, sources, targets))
    are_mixed = np.zeros(len(batch), np.bool_)
    if not for_meaning:
        # A part of its own would cost a copy of all the others, and give the same rows.
        languages = [(rules_for(source, AUTO), rules_for(target, AUTO)) for source, target in languages]
    else:
        english = np.flatnonzero([pair == (ENGLISH, ENGLISH) for pair in languages])
        for side in (batch.source, batch.target):
            stretches = foreign_stretches(arrays.take(side.text, english), [ENGLISH] * len(english))
            are_mixed[english] |= np.array(list(map(bool, stretches)), np.bool_)
    groups = positions_by(zip(languages, are_mixed.tolist(), strict=True))
    return [
        replace(batch if len(groups) == 1 else batch.take(positions), languages=pair)
        for (pair, _), positions in groups.items()
    ]


def scan_pairs(
    batch: PairBatch, chosen: str, scanner_of: Callable[[str], Scanner]
) -> tuple[Scanned, Scanned]:
    """Scan both sides of a batch in one pair of languages, when `--lang` is `chosen`."""
    scanners = scanners_for(batch, chosen, scanner_of)
    return (
        scanners.source.scan(batch.source.text, "source", scanners.words),
        scanners.target.scan(batch.target.text, "target", scanners.words),
    )


def scanners_for(batch: PairBatch, chosen: str, scanner_of: Callable[[str], Scanner]) -> PairScanners:
    """Return the scanners of a batch in one pair of languages, when `--lang` is `chosen`."""
    languages = by_languages(batch)[0].languages if chosen == AUTO else None
    source_language, target_language = languages or (chosen, chosen)
    source = rules_for(source_language, chosen)
    target = rules_for(target_language, chosen)
    words = ENGLISH if ENGLISH in (source, target) else min(source, target)
    return PairScanners(scanner_of(source), scanner_of(target), scanner_of(words))


def with_sentence_languages(batch: PairBatch, sides: tuple[Scanned, Scanned]) -> tuple[Scanned, Scanned]:
    """Fill in the language of each sentence, for the scanned sides of a batch with known `languages`."""
    assert batch.languages
    source, target = sides
    source_language, target_language = batch.languages
    source_codes = sentence_languages(batch.source.text, source, [source_language] * len(batch))
    target_codes = sentence_languages(batch.target.text, target, [target_language] * len(batch))
    return replace(source, languages=source_codes), replace(target, languages=target_codes)


def sentence_languages(documents: pa.Array, scanned: Scanned, languages: Sequence[str]) -> Codes:
    """Return the language of each scanned sentence: that of its stretch, or else of its document."""
    given = scanned.whole.given
    middles = ((given.starts + given.ends) // 2)[scanned.whole.kept]
    codes = np.repeat(np.array(languages, CODE), np.diff(scanned.sentences.bounds))
    for number, stretches in enumerate(foreign_stretches(documents, languages)):
        offset = scanned.offsets[number]
        for stretch in stretches:
            first, end = np.searchsorted(middles, [offset + stretch.start, offset + stretch.end])
            codes[first:end] = stretch.language
    return codes


def foreign_stretches(documents: pa.Array, languages: Sequence[str]) -> list[list[ForeignStretch]]:
    """List each document's stretches that are not in the language given for it. No setting changes them."""
    data, offsets = Documents(documents).content()
    hashes = fingerprints(data, offsets).tolist()
    stretches: list[list[ForeignStretch]] = [[] for _ in languages]
    missing = collections.defaultdict(list)
    for number in np.flatnonzero(np.diff(offsets) >= _LEAST_BYTES).tolist():
        known = _recent_stretches.get((languages[number], documents.type, *hashes[number]))
        if known is None:
            missing[languages[number]].append(number)
        else:
            stretches[number] = known
    for language, numbers in missing.items():
        searched = _find_stretches(arrays.take(documents, np.array(numbers)), language)
        for number, new in zip(numbers, searched, strict=True):
            key = (language, documents.type, *hashes[number])
            stretches[number] = _recent_stretches.put(key, new, _STRETCH_BYTES * len(new))
    return stretches


def have_few_stop_words(scanned: Scanned, token_bounds: Ints) -> Flags:
    """Flag the sentences that may be in another language. `token_bounds` count the stop words too."""
    tokens = np.diff(token_bounds)
    stop_words = tokens - np.diff(scanned.words.bounds)
    return stop_words < _FEW_STOP_WORDS * np.maximum(tokens, 1)


def positions_by(keys: Iterable[_Key]) -> dict[_Key, Ints]:
    """Return the positions at which each distinct key stands."""
    positions = collections.defaultdict(list)
    for position, key in enumerate(keys):
        positions[key].append(position)
    return {key: np.array(places, np.int64) for key, places in positions.items()}


@functools.cache
def languages_of_pair(source: str, target: str) -> tuple[str, str]:
    """A document of unknown language gets that of the other. Two that may be in one language get one."""
    source = source or target or ENGLISH
    target = target or source
    if may_be_one_language(source, target):
        shared = min({source, target} - {UNDETERMINED}, default=UNDETERMINED)
        return shared, shared
    return source, target


def _find_stretches(documents: pa.Array, language: str) -> list[list[ForeignStretch]]:
    """Ask the detector only about long runs of sentences that have few stop words of this language."""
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
    """Find the runs of sentences in one document that are all in doubt, and long enough for a stretch."""
    joins_next = in_doubt[:-1] & in_doubt[1:] & (owners[:-1] == owners[1:])
    firsts = np.flatnonzero(in_doubt & ~np.append(False, joins_next))
    lasts = np.flatnonzero(in_doubt & ~np.append(joins_next, False))
    are_long = scanned.sentences.ends[lasts] - scanned.sentences.starts[firsts] >= _LEAST_BYTES
    return map(range, firsts[are_long].tolist(), (lasts[are_long] + 1).tolist())


def _foreign_parts(scanned: Scanned, run: range, language: str) -> Iterator[tuple[int, int, str]]:
    """Yield the first and last sentence of each stretch in a run, and the language of most of it.

    A sentence of which the detector can say nothing neither makes a stretch nor ends one.
    """
    starts = scanned.sentences.starts
    ends = scanned.sentences.ends
    detected = []
    for number in run:
        answer = _language_of_prose(scanned.clean.data[starts[number] : ends[number]])
        if answer != UNKNOWN:
            detected.append(_DetectedSentence(number, answer))
    groups = itertools.groupby(detected, lambda sentence: may_be_one_language(sentence.language, language))
    for is_native, group in groups:
        part = list(group)
        sizes = collections.Counter[str]()
        for sentence in part:
            sizes[sentence.language] += ends[sentence.number] - starts[sentence.number]
        most_used, size = sizes.most_common(1)[0]
        if not is_native and size >= _LEAST_BYTES:
            yield part[0].number, part[-1].number, most_used


def _language_of_prose(sentence: Bytes) -> str:
    return language_of_text(sentence) if has_few_signs(sentence.tobytes()) else UNKNOWN
