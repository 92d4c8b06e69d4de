"""Sentences as they are worded: all their words, and which of them may be a name or a number."""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.base.bits import ONE, ZERO, mix
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import DIGIT, UPPER, Characters, Spelling, kind_at, new_spelling, word_key
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import Tokens, split_tokens, written_key

# What a word may be. Names and numbers are what changes from one copy of a template to the next.
PLAIN, NAME, NUMBER = range(3)
# A sentence needs so many plain words to be known without its names, and without its first word.
_LEAST_PLAIN, _PLENTY_PLAIN = 3, 8


class Wording(NamedTuple):
    """Sentence i has the words `bounds[i]:bounds[i + 1]`."""

    tokens: Tokens
    sorts: Bytes
    bounds: Ints


def scan_wording(data: Bytes, sentences: Sentences, language: Language) -> Wording:
    tokens, bounds = split_tokens(data, sentences.starts, sentences.ends, language)
    wording = Wording(tokens, np.empty(bounds[-1], np.uint8), bounds)
    _describe_words(data, language.characters, new_spelling(), tokens, wording.sorts)
    return wording


def sentence_patterns(wording: Wording) -> Hashes:
    """For each sentence, a hash that stays the same when a name or a date changes. 0 for mere numbers."""
    patterns = np.empty(len(wording.bounds) - 1, np.uint64)
    _hash_sentences(wording.tokens.keys, wording.sorts, wording.bounds, patterns)
    return patterns


@inlined
def chained(state: np.uint64, key: np.uint64) -> np.uint64:
    return mix(mix(state + ONE) ^ key)


@kernel
def _describe_words(
    data: Bytes, characters: Characters, spelling: Spelling, tokens: Tokens, sorts: Bytes
) -> None:
    """Fold each key that is not folded yet, and say of which sort each word is."""
    for word in range(len(sorts)):
        start, end = tokens.starts[word], tokens.ends[word]
        if tokens.keys[word] == written_key(data, start, end):
            tokens.keys[word] = word_key(data, start, end, characters, spelling)
        kind = kind_at(data, start, characters.kinds)[0]
        has_digit = kind == DIGIT or 48 <= data[end - 1] <= 57
        sorts[word] = NUMBER if has_digit else NAME if kind == UPPER else PLAIN


@step
def _pattern(keys: Hashes, sorts: Bytes) -> np.uint64:
    plain = numbers = 0
    for sort in sorts:
        plain, numbers = plain + (sort == PLAIN), numbers + (sort == NUMBER)
    if numbers == len(sorts):
        return ZERO
    # The first word has a capital anyway.
    opener = sorts[0] == NAME and plain < _PLENTY_PLAIN
    names_vary, state, in_gap = plain + opener >= _LEAST_PLAIN, ZERO, False
    for word in range(len(keys)):
        varies = sorts[word] == NUMBER or (sorts[word] == NAME and names_vary and not (opener and word == 0))
        if not (varies and in_gap):
            state = chained(state, ZERO if varies else keys[word])
        in_gap = varies
    return state


@kernel
def _hash_sentences(keys: Hashes, sorts: Bytes, bounds: Ints, patterns: Hashes) -> None:
    for sentence in range(len(patterns)):
        first, last = bounds[sentence], bounds[sentence + 1]
        patterns[sentence] = _pattern(keys[first:last], sorts[first:last])


# Finds the text of `--ignore` in documents, and blanks it out.

# What it costs to change, add or drop a word. A sentence may spend `_ALLOWANCE` for each of its words.
_PLAIN_COST, _NAME_COST, _NUMBER_COST, _ALLOWANCE = 10, 3, 1, 2
# A shorter sentence must match whole lines or sentences of the ignored text.
_SHORTEST_FRAGMENT = 6
# A longer sentence is not compared as a whole, which takes quadratic time.
_LONGEST_COMPARED = 200
# So many equal words are blanked out even inside another sentence.
_LEAST_RUN = 8
_MOST_PLACES = 8
_NEVER = 1 << 30


class IgnoredText(NamedTuple):
    """Its words in a row, and a hash table from each word and the one before it to the word's places."""

    keys: Hashes
    sorts: Bytes
    # Whether a line or a sentence begins with this word.
    opens: Flags
    seeds: Hashes
    places: Ints
    slot_bounds: Ints


def index_ignored(wording: Wording) -> IgnoredText:
    count = wording.bounds[-1]
    keys, opens = wording.tokens.keys[:count].copy(), np.zeros(count + 1, np.bool_)
    opens[wording.bounds] = True
    # An opening word is also found by itself.
    places = np.concatenate([np.arange(1, count), np.flatnonzero(opens[:-1])])
    seeds = np.concatenate([keys[:-1], np.zeros(opens[:-1].sum(), np.uint64)])
    _chain_all(seeds, keys[places])
    size = 2 << len(seeds).bit_length()
    slots = (seeds & np.uint64(size - 1)).astype(np.int64)
    order, bounds = np.argsort(slots, kind="stable"), arrays.offsets_of(np.bincount(slots, minlength=size))
    return IgnoredText(keys, wording.sorts[:count].copy(), opens, seeds[order], places[order], bounds)


def blank_out(
    data: Bytes, sentences: Sentences, wording: Wording, ignored: IgnoredText
) -> tuple[Bytes, Sentences]:
    """A copy of the text with spaces for what is ignored, and what is left of each sentence, if anything."""
    blanked, left = data.copy(), Sentences(sentences.starts.copy(), sentences.ends.copy(), sentences.bounds)
    marks, costs = np.zeros(wording.bounds[-1], np.bool_), np.empty(4 * _LONGEST_COMPARED, np.int64)
    _mark_sentences(wording.tokens.keys, wording.sorts, wording.bounds, ignored, costs, marks)
    _blank_marked(blanked, wording, marks, left)
    return arrays.read_only(blanked), left


@kernel
def _chain_all(earlier: Hashes, keys: Hashes) -> None:
    for index in range(len(keys)):
        earlier[index] = chained(earlier[index], keys[index])


@inlined
def _gap_cost(sort: int) -> int:
    return _PLAIN_COST if sort == PLAIN else _NAME_COST


@step
def least_cost(keys: Hashes, sorts: Bytes, ignored: IgnoredText, first: int, last: int, costs: Ints) -> int:
    """The edit distance between a sentence and the best stretch of the ignored words `first:last`."""
    anywhere, width = len(keys) >= _SHORTEST_FRAGMENT, last - first
    for column in range(width + 1):
        skipped = costs[column - 1] + _gap_cost(ignored.sorts[first + column - 1]) if column else _NEVER
        costs[column] = 0 if anywhere or ignored.opens[first + column] else skipped
    for word in range(len(keys)):
        own, diagonal = _gap_cost(sorts[word]), costs[0]
        costs[0] += own
        for column in range(1, width + 1):
            sort = ignored.sorts[first + column - 1]
            change = _NUMBER_COST if sort == NUMBER == sorts[word] else max(own, _gap_cost(sort))
            changed = diagonal + (0 if ignored.keys[first + column - 1] == keys[word] else change)
            diagonal = costs[column]
            costs[column] = min(changed, diagonal + own, costs[column - 1] + _gap_cost(sort))
    best = _NEVER
    for column in range(width + 1):
        best = min(best, costs[column]) if anywhere or ignored.opens[first + column] else best
    return best


@step
def _mark_runs(keys: Hashes, ignored: IgnoredText, word: int, place: int, marks: Flags) -> None:
    length = 0
    while word + length < len(keys) and place + length < len(ignored.keys):
        if keys[word + length] != ignored.keys[place + length]:
            break
        length += 1
    if length >= _LEAST_RUN:
        marks[word : word + length] = True


@step
def _is_variant(keys: Hashes, sorts: Bytes, ignored: IgnoredText, shift: int, costs: Ints) -> bool:
    """Whether the sentence is nearly the ignored text that begins about `shift` words in."""
    count, equal = len(keys), 0
    for word in range(max(-shift, 0), min(count, len(ignored.keys) - shift)):
        equal += keys[word] == ignored.keys[word + shift]
    if 4 * equal < count:
        return False
    slack = count // 4 + 3
    first, last = max(shift - slack, 0), min(shift + count + slack, len(ignored.keys))
    return least_cost(keys, sorts, ignored, first, last, costs) <= _ALLOWANCE * count


@step
def _mark_sentence(keys: Hashes, sorts: Bytes, ignored: IgnoredText, costs: Ints, marks: Flags) -> None:
    mask, compared = np.uint64(len(ignored.slot_bounds) - 2), -_NEVER
    for word in range(len(keys)):
        if word and marks[word] and marks[word - 1]:
            continue
        seed = chained(keys[word - 1] if word else ZERO, keys[word])
        slot, tried = int64(seed & mask), 0
        for entry in range(ignored.slot_bounds[slot], ignored.slot_bounds[slot + 1]):
            if ignored.seeds[entry] != seed:
                continue
            shift, tried = ignored.places[entry] - word, tried + 1
            if (
                len(keys) <= _LONGEST_COMPARED
                and shift != compared
                and _is_variant(keys, sorts, ignored, shift, costs)
            ):
                marks[:] = True
                return
            compared = shift
            _mark_runs(keys, ignored, max(word - 1, 0), max(word - 1, 0) + shift, marks)
            if tried == _MOST_PLACES:
                break


@kernel
def _mark_sentences(
    keys: Hashes, sorts: Bytes, bounds: Ints, ignored: IgnoredText, costs: Ints, marks: Flags
) -> None:
    for sentence in range(len(bounds) - 1):
        first, last = bounds[sentence], bounds[sentence + 1]
        _mark_sentence(keys[first:last], sorts[first:last], ignored, costs, marks[first:last])
        # What little is left would be selected with all the ignored words around it.
        if 4 * np.sum(marks[first:last]) >= 3 * (last - first):
            marks[first:last] = True


@kernel
def _blank_marked(data: Bytes, wording: Wording, marks: Flags, left: Sentences) -> None:
    """A marked word takes the punctuation after it along, and at a sentence's edge also that before it."""
    starts, ends = wording.tokens.starts, wording.tokens.ends
    for sentence in range(len(left.starts)):
        first, last = wording.bounds[sentence], wording.bounds[sentence + 1]
        start, end = left.starts[sentence], left.ends[sentence]
        while first < last and marks[first]:
            first += 1
            left.starts[sentence] = starts[first] if first < last else end
        while first < last and marks[last - 1]:
            last -= 1
            left.ends[sentence] = ends[last - 1]
        data[start : left.starts[sentence]] = 32
        data[left.ends[sentence] : end] = 32
        for word in range(first, last):
            if marks[word]:
                data[starts[word] : starts[word + 1]] = 32
