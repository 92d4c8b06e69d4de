"""Sentences as they are worded, for recognising text that recurs with other names and numbers.

The wording of a sentence is all its tokens, unstemmed, each marked as plain, a name or a number.
`sentence_patterns` hashes it to find templates, and `blank_out` compares it with the text of `--ignore`.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Hashes, Ints
from opt_prep.base.bits import ONE, ZERO, mix
from opt_prep.base.kernels import inlined, int64, kernel, step
from opt_prep.text.characters import (
    BLANK,
    DIGIT,
    DIGIT_0,
    DIGIT_9,
    UPPER,
    Characters,
    Spelling,
    kind_at,
    new_spelling,
    word_key,
)
from opt_prep.text.language import Language
from opt_prep.text.sentences import Sentences
from opt_prep.text.words import Tokens, split_tokens, written_key

# The sorts of words. Names and numbers are what changes from one copy of a template to the next.
PLAIN = 0
NAME = 1
NUMBER = 2

# A sentence needs so many plain words to be known without its names.
_LEAST_PLAIN_WORDS = 3
# With so many, it is also known without its first word, which may be a name.
_PLENTY_PLAIN_WORDS = 8

# What it costs to change, add or drop a word when a sentence is compared with the ignored text.
_PLAIN_COST = 10
_NAME_COST = 3
_NUMBER_COST = 1
# A sentence may cost so much for each of its words, and still be ignored.
_ALLOWANCE = 2
# A sentence of fewer words must match whole lines or sentences of the ignored text.
_SHORTEST_FRAGMENT = 6
# A sentence of more words is not compared as a whole, which takes quadratic time.
_LONGEST_COMPARED = 200
# So many equal words are blanked out even inside another sentence.
_LEAST_RUN = 8
# At most so many places in the ignored text are tried for one pair of words.
_MOST_PLACES = 8
_IMPOSSIBLE = 1 << 30


class Wording(NamedTuple):
    """Sentence i has the words `bounds[i]:bounds[i + 1]`."""

    tokens: Tokens
    sorts: Bytes
    bounds: Ints


class IgnoredText(NamedTuple):
    """Its words in a row, and a hash table from each word and the one before it to the word's places."""

    keys: Hashes
    sorts: Bytes
    # Whether a line or a sentence begins with this word.
    opens: Flags
    seeds: Hashes
    places: Ints
    slot_bounds: Ints


def scan_wording(data: Bytes, sentences: Sentences, language: Language) -> Wording:
    tokens, bounds = split_tokens(data, sentences.starts, sentences.ends, language)
    wording = Wording(tokens, np.empty(bounds[-1], np.uint8), bounds)
    _describe_words(data, language.characters, new_spelling(), tokens, wording.sorts)
    return wording


def sentence_patterns(wording: Wording) -> Hashes:
    """Hash each sentence so that a change of a name or a date changes nothing. Mere numbers give 0."""
    patterns = np.empty(len(wording.bounds) - 1, np.uint64)
    _hash_sentences(wording.tokens.keys, wording.sorts, wording.bounds, patterns)
    return patterns


def index_ignored(wording: Wording) -> IgnoredText:
    """Index the text of `--ignore` by seeds. A seed is the hash of a word and the one before it."""
    count = wording.bounds[-1]
    keys = wording.tokens.keys[:count].copy()
    opens = np.zeros(count + 1, np.bool_)
    opens[wording.bounds] = True
    # An opening word is also found by itself.
    places = np.concatenate([np.arange(1, count), np.flatnonzero(opens[:-1])])
    seeds = np.concatenate([keys[:-1], np.zeros(opens[:-1].sum(), np.uint64)])
    _chain_all(seeds, keys[places])
    size = 2 << len(seeds).bit_length()
    slots = (seeds & np.uint64(size - 1)).astype(np.int64)
    order = np.argsort(slots, kind="stable")
    bounds = arrays.offsets_of(np.bincount(slots, minlength=size))
    return IgnoredText(keys, wording.sorts[:count].copy(), opens, seeds[order], places[order], bounds)


def blank_out(
    data: Bytes, sentences: Sentences, wording: Wording, ignored: IgnoredText
) -> tuple[Bytes, Sentences]:
    """Return a copy of the text with spaces for what is ignored, and what remains of each sentence."""
    blanked = data.copy()
    remaining = Sentences(sentences.starts.copy(), sentences.ends.copy(), sentences.bounds)
    is_ignored = np.zeros(wording.bounds[-1], np.bool_)
    costs = np.empty(4 * _LONGEST_COMPARED, np.int64)
    _mark_sentences(wording.tokens.keys, wording.sorts, wording.bounds, ignored, costs, is_ignored)
    _blank_marked(blanked, wording, is_ignored, remaining)
    return arrays.read_only(blanked), remaining


@inlined
def chained(state: np.uint64, key: np.uint64) -> np.uint64:
    """Extend the hash of a sequence by one more key."""
    return mix(mix(state + ONE) ^ key)


@step
def least_cost(keys: Hashes, sorts: Bytes, ignored: IgnoredText, first: int, last: int, costs: Ints) -> int:
    """Return the edit distance between a sentence and the best stretch of the ignored words `first:last`.

    `costs` is scratch space for one row of the usual table, which has a column for each ignored word.
    """
    may_be_fragment = len(keys) >= _SHORTEST_FRAGMENT
    columns = last - first
    for column in range(columns + 1):
        skipped = costs[column - 1] + _gap_cost(ignored.sorts[first + column - 1]) if column else _IMPOSSIBLE
        costs[column] = 0 if may_be_fragment or ignored.opens[first + column] else skipped
    for word in range(len(keys)):
        word_gap = _gap_cost(sorts[word])
        diagonal = costs[0]
        costs[0] += word_gap
        for column in range(1, columns + 1):
            sort = ignored.sorts[first + column - 1]
            change = _NUMBER_COST if sort == NUMBER == sorts[word] else max(word_gap, _gap_cost(sort))
            changed = diagonal + (0 if ignored.keys[first + column - 1] == keys[word] else change)
            diagonal = costs[column]
            costs[column] = min(changed, diagonal + word_gap, costs[column - 1] + _gap_cost(sort))
    best = _IMPOSSIBLE
    for column in range(columns + 1):
        if may_be_fragment or ignored.opens[first + column]:
            best = min(best, costs[column])
    return best


@kernel
def _describe_words(
    data: Bytes, characters: Characters, spelling: Spelling, tokens: Tokens, sorts: Bytes
) -> None:
    """Fold each key that is not folded yet, and say of which sort each word is."""
    for word in range(len(sorts)):
        start = tokens.starts[word]
        end = tokens.ends[word]
        if tokens.keys[word] == written_key(data, start, end):
            tokens.keys[word] = word_key(data, start, end, characters, spelling)
        kind = kind_at(data, start, characters.kinds)[0]
        has_digit = kind == DIGIT or DIGIT_0 <= data[end - 1] <= DIGIT_9
        sorts[word] = NUMBER if has_digit else NAME if kind == UPPER else PLAIN


@kernel
def _hash_sentences(keys: Hashes, sorts: Bytes, bounds: Ints, patterns: Hashes) -> None:
    for sentence in range(len(patterns)):
        first = bounds[sentence]
        last = bounds[sentence + 1]
        patterns[sentence] = _pattern(keys[first:last], sorts[first:last])


@step
def _pattern(keys: Hashes, sorts: Bytes) -> np.uint64:
    """Hash the words of one sentence, with one placeholder for each run of names and numbers."""
    plain = numbers = 0
    for sort in sorts:
        plain += sort == PLAIN
        numbers += sort == NUMBER
    if numbers == len(sorts):
        return ZERO
    # The first word has a capital anyway.
    keeps_first_word = sorts[0] == NAME and plain < _PLENTY_PLAIN_WORDS
    names_vary = plain + keeps_first_word >= _LEAST_PLAIN_WORDS
    state = ZERO
    in_gap = False
    for word in range(len(keys)):
        varies = sorts[word] == NUMBER or (
            sorts[word] == NAME and names_vary and not (keeps_first_word and word == 0)
        )
        if not (varies and in_gap):
            state = chained(state, ZERO if varies else keys[word])
        in_gap = varies
    return state


@kernel
def _chain_all(earlier: Hashes, keys: Hashes) -> None:
    for index in range(len(keys)):
        earlier[index] = chained(earlier[index], keys[index])


@kernel
def _mark_sentences(
    keys: Hashes, sorts: Bytes, bounds: Ints, ignored: IgnoredText, costs: Ints, is_ignored: Flags
) -> None:
    """Flag the words to ignore in every sentence."""
    for sentence in range(len(bounds) - 1):
        first = bounds[sentence]
        last = bounds[sentence + 1]
        _mark_sentence(keys[first:last], sorts[first:last], ignored, costs, is_ignored[first:last])
        # Once three quarters are ignored, the rest goes too. It would be selected with the ignored words.
        if 4 * np.sum(is_ignored[first:last]) >= 3 * (last - first):
            is_ignored[first:last] = True


@step
def _mark_sentence(keys: Hashes, sorts: Bytes, ignored: IgnoredText, costs: Ints, is_ignored: Flags) -> None:
    """Flag a whole sentence that is nearly some ignored text, or else its long runs of ignored words.

    Each seed that the two share suggests a shift: how far into the ignored text the sentence begins.
    """
    mask = np.uint64(len(ignored.slot_bounds) - 2)
    last_shift = -_IMPOSSIBLE
    for word in range(len(keys)):
        if word and is_ignored[word] and is_ignored[word - 1]:
            continue
        seed = chained(keys[word - 1] if word else ZERO, keys[word])
        slot = int64(seed & mask)
        tried = 0
        for entry in range(ignored.slot_bounds[slot], ignored.slot_bounds[slot + 1]):
            if ignored.seeds[entry] != seed:
                continue
            shift = ignored.places[entry] - word
            tried += 1
            if (
                len(keys) <= _LONGEST_COMPARED
                and shift != last_shift
                and _is_variant(keys, sorts, ignored, shift, costs)
            ):
                is_ignored[:] = True
                return
            last_shift = shift
            _mark_runs(keys, ignored, max(word - 1, 0), max(word - 1, 0) + shift, is_ignored)
            if tried == _MOST_PLACES:
                break


@step
def _is_variant(keys: Hashes, sorts: Bytes, ignored: IgnoredText, shift: int, costs: Ints) -> bool:
    """Whether the sentence is nearly the ignored text that begins about `shift` words in."""
    count = len(keys)
    equal = 0
    for word in range(max(-shift, 0), min(count, len(ignored.keys) - shift)):
        equal += keys[word] == ignored.keys[word + shift]
    if 4 * equal < count:
        return False
    slack = count // 4 + 3
    first = max(shift - slack, 0)
    last = min(shift + count + slack, len(ignored.keys))
    return least_cost(keys, sorts, ignored, first, last, costs) <= _ALLOWANCE * count


@step
def _mark_runs(keys: Hashes, ignored: IgnoredText, word: int, place: int, is_ignored: Flags) -> None:
    length = 0
    while word + length < len(keys) and place + length < len(ignored.keys):
        if keys[word + length] != ignored.keys[place + length]:
            break
        length += 1
    if length >= _LEAST_RUN:
        is_ignored[word : word + length] = True


@inlined
def _gap_cost(sort: int) -> int:
    return _PLAIN_COST if sort == PLAIN else _NAME_COST


@kernel
def _blank_marked(data: Bytes, wording: Wording, is_ignored: Flags, remaining: Sentences) -> None:
    """Overwrite the flagged words with spaces, and trim each sentence to what remains.

    A flagged word takes the punctuation after it along, and at a sentence's edge also that before it.
    """
    starts = wording.tokens.starts
    ends = wording.tokens.ends
    for sentence in range(len(remaining.starts)):
        first = wording.bounds[sentence]
        last = wording.bounds[sentence + 1]
        start = remaining.starts[sentence]
        end = remaining.ends[sentence]
        while first < last and is_ignored[first]:
            first += 1
            remaining.starts[sentence] = starts[first] if first < last else end
        while first < last and is_ignored[last - 1]:
            last -= 1
            remaining.ends[sentence] = ends[last - 1]
        data[start : remaining.starts[sentence]] = BLANK
        data[remaining.ends[sentence] : end] = BLANK
        for word in range(first, last):
            if is_ignored[word]:
                data[starts[word] : starts[word + 1]] = BLANK
