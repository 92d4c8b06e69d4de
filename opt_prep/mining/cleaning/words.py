"""The hashes by which `clean` finds texts that may match.

Phrases and features are hashes of runs of exact words. A `LetterTable` finds texts by their letters and
digits alone, whatever stands between those.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.base.bits import ONE, ZERO, decode, mix
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.base.settings import Settings
from opt_prep.files.values import joined
from opt_prep.matching.passages.exact_words import ExactWords, exact_words
from opt_prep.text.characters import MARK, Characters
from opt_prep.text.scanner import scanner_for

# A phrase is so many words in a row.
PHRASE_WORDS = 4
# A text's features are hashes of so many words. It keeps the least of each window of such hashes.
_FEATURE_WORDS = 5
_WINDOW = 16
_BASE = np.uint64(0x9E3779B97F4A7C15)

# A shorter text is not sought by its letters.
FEWEST_LETTERS = 8
# A text is looked up by so many letters from its middle, since many may begin or end alike.
_ANCHOR_LETTERS = 24


class WordedTexts(NamedTuple):
    """Text t is `data[offsets[t]:offsets[t + 1]]`, after cleaning."""

    data: Bytes
    offsets: Ints
    words: ExactWords

    def span(self, text: int) -> tuple[int, int]:
        """Its first word, and the one after its last."""
        return int(self.words.bounds[text]), int(self.words.bounds[text + 1])

    def spelled(self, first: int, end: int) -> str:
        """These words as they are written."""
        if end <= first:
            return ""
        return self.data[self.words.starts[first] : self.words.ends[end - 1]].tobytes().decode()


class _Letters(NamedTuple):
    """Room for one document: the hash of its first n letters, and where the nth stands."""

    hashes: Hashes
    places: Ints


class LetterTable(NamedTuple):
    """Slot s of the anchors' hashes has the entries `bounds[s]:bounds[s + 1]`."""

    width: int
    # Powers of the base, by which a run's hash follows from two of `_Letters`.
    powers: Hashes
    bounds: Ints
    anchors: Hashes
    hashes: Hashes
    lengths: Ints
    # The place of each entry's text among those that are sought.
    numbers: Ints


class _Hits(NamedTuple):
    documents: Ints
    numbers: Ints
    starts: Ints
    ends: Ints


class LetterMatch(NamedTuple):
    """Sought text `number` is `spelling[start:end]`. That is the document, perhaps without its markup."""

    document: int
    number: int
    spelling: bytes
    start: int
    end: int


def split_words(texts: Sequence[bytes], settings: Settings) -> WordedTexts:
    """Split texts into words, without disguises, the text of `--ignore`, or markup that the settings drop."""
    scanner = scanner_for(settings)
    column = joined(texts)
    if settings.ignore_text:
        clean = scanner.scan(column, "document").clean
    else:
        clean = scanner.clean(arrays.bytes_in(column), arrays.offsets_in(column))
    offsets = clean.offsets
    words = exact_words(clean.data, offsets[:-1], offsets[1:], scanner.language.characters, True)
    return WordedTexts(clean.data, offsets, words)


def with_markup_as_text(settings: Settings) -> Settings:
    """The settings for duplicates. The tags of a template or XML are lost with their document too."""
    return replace(settings, markup="none")


def phrase_hashes(keys: Hashes) -> Hashes:
    """The hash of the phrase that begins at each word, except the last few."""
    hashes = np.empty(max(len(keys) - PHRASE_WORDS + 1, 0), np.uint64)
    _hash_runs(keys, PHRASE_WORDS, hashes)
    return hashes


def words_in_phrases(is_chosen: Flags, words: int) -> Flags:
    """Given a flag for each phrase of so many words, which of the words lie in a chosen one."""
    is_inside = np.zeros(words, np.bool_)
    for offset in range(PHRASE_WORDS):
        is_inside[offset : offset + len(is_chosen)] |= is_chosen
    return is_inside


def are_among(hashes: Hashes, ascending: Hashes) -> Flags:
    """As `np.isin`, but quicker, since the second array is sorted already."""
    if not len(ascending):
        return np.zeros(len(hashes), np.bool_)
    return ascending.take(np.searchsorted(ascending, hashes), mode="clip") == hashes


def sample_features(words: ExactWords) -> tuple[Hashes, Ints]:
    """Winnowing (Schleimer et al. 2003): two texts that share 20 words in a row share a feature.

    Text t has the features `bounds[t]:bounds[t + 1]`. The first of them is a hash of all its words.
    """
    features = np.empty(len(words.keys) + len(words.bounds), np.uint64)
    bounds = np.zeros(len(words.bounds), np.int64)
    scratch = np.empty(np.diff(words.bounds).max(initial=0), np.uint64)
    _sample_texts(words.keys, words.bounds, scratch, features, bounds)
    return features[: bounds[-1]].copy(), bounds


def letter_table(sought: Sequence[bytes], settings: Settings) -> LetterTable:
    """Index the sought texts for `find_letters`. A text of under `FEWEST_LETTERS` is left out."""
    characters = scanner_for(settings).language.characters
    numbers = []
    prefix_hashes = []
    for data, offsets in _spellings(sought, settings):
        letters = _room_for_letters(offsets)
        for number in range(len(sought)):
            count = _spell_one(data, offsets[number], offsets[number + 1], characters, letters)
            if count >= FEWEST_LETTERS:
                numbers.append(number)
                prefix_hashes.append(letters.hashes[: count + 1].copy())
    lengths = np.array([len(hashes) - 1 for hashes in prefix_hashes], np.int64)
    width = int(lengths.min(initial=_ANCHOR_LETTERS))
    powers = np.append(np.uint64(1), np.full(lengths.max(initial=width), _BASE).cumprod())

    def hashes_up_to(places: Ints) -> Hashes:
        return np.array(
            [hashes[place] for hashes, place in zip(prefix_hashes, places, strict=True)], np.uint64
        )

    anchor_starts = (lengths - width) // 2
    anchors = hashes_up_to(anchor_starts + width) - hashes_up_to(anchor_starts) * powers[width]
    size = 16 << len(numbers).bit_length()
    slots = np.empty(len(anchors), np.int64)
    _fill_slots(anchors, size, slots)
    order = np.argsort(slots, kind="stable")
    return LetterTable(
        width=width,
        powers=powers,
        bounds=arrays.offsets_of(np.bincount(slots, minlength=size)),
        anchors=anchors[order],
        hashes=hashes_up_to(lengths)[order],
        lengths=lengths[order],
        numbers=np.array(numbers, np.int64)[order],
    )


def find_letters(documents: Sequence[bytes], table: LetterTable, settings: Settings) -> Iterator[LetterMatch]:
    """Find the table's texts in these documents. A place may come twice."""
    characters = scanner_for(settings).language.characters
    for data, offsets in _spellings(documents, settings):
        hits = _all_hits(data, offsets, characters, table)
        spelled = -1
        for document, number, start, end in zip(*(column.tolist() for column in hits), strict=True):
            if document != spelled:
                spelled = document
                first = int(offsets[document])
                spelling = data[first : offsets[document + 1]].tobytes()
            yield LetterMatch(document, number, spelling, start - first, end - first)


@step
def _roll(keys: Hashes, length: int, hashes: Hashes) -> np.uint64:
    """Hashes each run of this length. Returns the hash of all the keys."""
    power = ONE
    for _ in range(length):
        power *= _BASE
    state = ZERO
    whole = ZERO
    for word in range(len(keys)):
        whole = whole * _BASE + keys[word]
        state = state * _BASE + keys[word]
        if word >= length:
            state -= keys[word - length] * power
        if word >= length - 1:
            hashes[word - length + 1] = mix(state)
    return mix(whole)


@kernel
def _hash_runs(keys: Hashes, length: int, hashes: Hashes) -> None:
    _roll(keys, length, hashes)


@step
def _winnow(hashes: Hashes, features: Hashes, count: int) -> int:
    """Adds the least hash of each window, unless it is that of the window before. Overwrites `hashes`."""
    windows = len(hashes)
    reach = 1
    # Each pass doubles the stretch whose least hash stands at its start.
    while reach < _WINDOW and windows > 1:
        shift = min(reach, windows - 1)
        windows -= shift
        for place in range(windows):
            hashes[place] = min(hashes[place], hashes[place + shift])
        reach *= 2
    previous = ZERO
    for place in range(windows):
        features[count] = hashes[place]
        count += hashes[place] != previous
        previous = hashes[place]
    return count


@kernel
def _sample_texts(keys: Hashes, word_bounds: Ints, scratch: Hashes, features: Hashes, bounds: Ints) -> None:
    for text in range(len(bounds) - 1):
        text_keys = keys[word_bounds[text] : word_bounds[text + 1]]
        count = bounds[text]
        if len(text_keys):
            features[count] = _roll(text_keys, _FEATURE_WORDS, scratch)
            count = _winnow(scratch[: max(len(text_keys) - _FEATURE_WORDS + 1, 0)], features, count + 1)
        bounds[text + 1] = count


def _all_hits(data: Bytes, offsets: Ints, characters: Characters, table: LetterTable) -> _Hits:
    letters = _room_for_letters(offsets)

    def search(room: int) -> tuple[_Hits, int]:
        hits = _Hits._make(np.empty((4, room), np.int64))
        count = _search(data, offsets, characters, table, letters, hits)
        return _Hits._make(column[:count] for column in hits), count

    return arrays.with_room(search, 4 * len(offsets))


def _spellings(texts: Sequence[bytes], settings: Settings) -> Iterator[tuple[Bytes, Ints]]:
    """The texts as they are, and also without markup and disguises, in which a copy may differ."""
    column = joined(texts)
    data = arrays.bytes_in(column)
    offsets = arrays.offsets_in(column)
    yield data, offsets
    clean = scanner_for(settings).clean(data, offsets)
    if not np.array_equal(clean.data, data):
        yield clean.data, clean.offsets


def _room_for_letters(offsets: Ints) -> _Letters:
    # Three bytes may fold to as many as 18 letters. Pages that are never written cost nothing.
    size = 6 * int(np.diff(offsets).max(initial=0)) + 1
    return _Letters(np.zeros(size, np.uint64), np.empty(size, np.int64))


@step
def _spell(data: Bytes, position: int, end: int, characters: Characters, letters: _Letters) -> int:
    """Fill `letters` from the folded letters and digits of one text, and return their number."""
    count = 0
    while position < end:
        point, after = decode(data, position)
        if point < len(characters.kinds):
            for folded in characters.folds[characters.fold_bounds[point] : characters.fold_bounds[point + 1]]:
                if characters.kinds[folded] > MARK:
                    letters.hashes[count + 1] = letters.hashes[count] * _BASE + np.uint64(folded)
                    letters.places[count] = position
                    count += 1
        position = after
    return count


@kernel
def _spell_one(data: Bytes, start: int, end: int, characters: Characters, letters: _Letters) -> int:
    return _spell(data, start, end, characters, letters)


@inlined
def _slot(anchor: np.uint64, size: int) -> int:
    return int64(mix(anchor) & np.uint64(size - 1))


@kernel
def _fill_slots(anchors: Hashes, size: int, slots: Ints) -> None:
    for entry in range(len(anchors)):
        slots[entry] = _slot(anchors[entry], size)


@inlined
def _run_hash(letters: _Letters, start: int, length: int, powers: Hashes) -> np.uint64:
    return letters.hashes[start + length] - letters.hashes[start] * powers[length]


@kernel
def _search(
    data: Bytes, offsets: Ints, characters: Characters, table: LetterTable, letters: _Letters, hits: _Hits
) -> int:
    """Fill `hits`, and return their number, including those for which there is no room."""
    hit = 0
    for document in range(len(offsets) - 1):
        count = _spell(data, offsets[document], offsets[document + 1], characters, letters)
        for place in range(count - table.width + 1):
            anchor = _run_hash(letters, place, table.width, table.powers)
            slot = _slot(anchor, len(table.bounds) - 1)
            for entry in range(table.bounds[slot], table.bounds[slot + 1]):
                length = table.lengths[entry]
                start = place - (length - table.width) // 2
                fits = table.anchors[entry] == anchor and start >= 0 and start + length <= count
                if fits and _run_hash(letters, start, length, table.powers) == table.hashes[entry]:
                    if hit < len(hits.documents):
                        hits.documents[hit] = document
                        hits.numbers[hit] = table.numbers[entry]
                        hits.starts[hit] = letters.places[start]
                        hits.ends[hit] = decode(data, letters.places[start + length - 1])[1]
                    hit += 1
    return hit
