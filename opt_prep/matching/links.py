"""The links of `--links`, which say which sentence of the target each sentence of the source became.

Sentences are compared by their grams, which are runs of four letters and survive inflection and compounding.
Each sentence finds its best partner twice: first freely, and then under a prior that favours the order which
the first round showed. No matrix is stored, so memory grows only with the text.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from opt_prep.base import arrays, schema
from opt_prep.base.arrays import Bytes, Flags, Floats, Hashes, Int32s, Ints
from opt_prep.base.bits import mix
from opt_prep.base.kernels import inlined, kernel, step
from opt_prep.matching.overlap import (
    Overlap,
    RowScratch,
    SharedTerms,
    Sides,
    compare_row,
    invert,
    new_scratch,
    weighted_words,
)
from opt_prep.matching.terms import index_terms
from opt_prep.text.characters import MARK, UNSPACED, Characters, fold, kind_at, new_spelling
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import TINY, Words

# The similarity that a link needs, under the prior for order.
_LEAST_SCORE = 0.2
# A sentence's further link must explain this share of the shorter sentence that no stronger link has.
_LEAST_NEW_SHARE = 0.07
# Added to each sentence's weight. It is small, so that the shortest sentence is still linked to its copy.
_LENGTH_PRIOR = 0.1
# Two sentences that are each other's best, and this similar, are an anchor.
_ANCHOR_SIMILARITY = 0.3
# In a pair that is wholly in order, a link between two anchors counts so many times.
_MOST_FACTOR = 2.2
# Small enough to decide only between equal sentences: the one nearer to the expected place wins.
_DISTANCE_COST = 1e-12

_LETTER_BITS = np.uint64(16)
# A window of letters is full once it has any bit from this one up.
_FULL_WINDOW_SHIFT = np.uint64(48)
_BLANK = ord(" ")


class Prior(NamedTuple):
    """The prior for order. Each field has one number for each source sentence.

    Its similarities to the target sentences from `lows` to `highs` count `factors` times. Its partner is
    `expected` so many sentences after `lows`.
    """

    lows: Ints
    highs: Ints
    factors: Floats
    expected: Floats


class Partners(NamedTuple):
    """For each sentence of one side: its best partner or -1, their similarity, and that under the prior."""

    partners: Ints
    similarities: Floats
    scores: Floats


class Links(NamedTuple):
    """Linked sentences, which are numbered through the batch."""

    sources: Ints
    targets: Ints
    similarities: Floats

    def take(self, chosen: Ints | Flags) -> "Links":
        return Links(self.sources[chosen], self.targets[chosen], self.similarities[chosen])

    def followed_by(self, other: "Links") -> "Links":
        return Links(
            np.append(self.sources, other.sources),
            np.append(self.targets, other.targets),
            np.append(self.similarities, other.similarities),
        )


def links_by_letters(sides: Sides, characters: Characters) -> Links:
    """Link the sentences of a scanned batch by their grams."""
    overlap = letter_runs(sides, characters).overlap._replace(floor=_LEAST_SCORE / _MOST_FACTOR)
    row_bounds = overlap.rows.bounds
    column_bounds = overlap.columns.bounds
    rows, columns = best_partners(overlap, no_prior(row_bounds, column_bounds))
    prior = order_prior(rows, columns, row_bounds, column_bounds)
    candidates = _candidates(*best_partners(overlap, prior))
    return candidates.take(_explain_more(overlap, candidates))


def link_column(sides: Sides, links: Links) -> pa.Array:
    """Return the column `links`, in which each pair numbers its own sentences."""
    links = links.take(np.lexsort((links.targets, links.sources)))
    list_bounds = np.searchsorted(links.sources, sides[0].sentences.bounds)
    pairs = arrays.owners(list_bounds)
    structs = arrays.structs(
        schema.LINK,
        arrays.numbers(sides[0].numbers(links.sources, pairs).astype(np.int32)),
        arrays.numbers(sides[1].numbers(links.targets, pairs).astype(np.int32)),
        arrays.numbers(links.similarities.astype(np.float32)),
    )
    return arrays.lists(structs, list_bounds)


def letter_runs(sides: Sides, characters: Characters) -> SharedTerms:
    """Compare by the weighted cosine of `weighted_words`, with grams in place of words."""
    terms = index_terms(_with_grams(sides[0], characters), _with_grams(sides[1], characters))
    return weighted_words(terms, _LENGTH_PRIOR)


def best_partners(overlap: Overlap, prior: Prior) -> tuple[Partners, Partners]:
    """Return the partners of the source sentences, and those of the target sentences."""
    rows = _no_partners(overlap.rows.bounds[-1])
    columns = _no_partners(overlap.columns.bounds[-1])
    _search_pairs(overlap, prior, new_scratch(overlap), rows, columns)
    return rows, columns


def no_prior(row_bounds: Ints, column_bounds: Ints) -> Prior:
    """Return a prior that favours nothing, and breaks ties towards the diagonal."""
    no_anchors = np.empty(0, np.int64)
    return _prior_between(no_anchors, no_anchors, np.ones(len(row_bounds) - 1), row_bounds, column_bounds)


def order_prior(rows: Partners, columns: Partners, row_bounds: Ints, column_bounds: Ints) -> Prior:
    """Return a prior that favours the links which lie between anchors that are in order on both sides.

    It takes the longest chain of such anchors, and counts as far as that chain holds all of a pair's anchors.
    """
    anchors = np.flatnonzero(rows.similarities >= _ANCHOR_SIMILARITY)
    is_mutual = columns.partners[rows.partners[anchors]] == anchors
    anchors = anchors[is_mutual]
    # Each pair's sentences come after those of the one before, so the batch's chain is every pair's.
    chain = anchors[longest_rising(rows.partners[anchors])]
    chain_lengths = np.diff(np.searchsorted(chain, row_bounds))
    anchor_counts = np.diff(np.searchsorted(anchors, row_bounds))
    share_in_order = chain_lengths / (anchor_counts + 1)
    factors = 1 + (_MOST_FACTOR - 1) * share_in_order**2
    return _prior_between(chain, rows.partners[chain], factors, row_bounds, column_bounds)


def longest_rising(values: Ints) -> Flags:
    """Return which of these distinct values form a longest rising subsequence."""
    chosen = np.zeros(len(values), np.bool_)
    _mark_chain(values, np.empty(len(values), np.int64), np.empty(len(values), np.int64), chosen)
    return chosen


def _no_partners(count: int) -> Partners:
    return Partners(np.full(count, -1, np.int64), np.zeros(count), np.zeros(count))


def _prior_between(
    sources: Ints, targets: Ints, factors: np.ndarray, row_bounds: Ints, column_bounds: Ints
) -> Prior:
    """Build a prior from the anchors before and after each row. A pair's corners stand in where it has none.

    The anchors join `sources` with `targets`. `factors` has one number for each pair.
    """
    rows = np.arange(row_bounds[-1])
    pairs = arrays.owners(row_bounds)
    # These are places among the anchors, once one is added before all sentences and one after all.
    before = np.searchsorted(sources, rows)
    after = np.searchsorted(sources, rows, "right") + 1
    sources = np.concatenate([[-1], sources, [2**62]])
    targets = np.concatenate([[-1], targets, [2**62]])
    top = np.maximum(sources[before], row_bounds[pairs] - 1)
    bottom = np.minimum(sources[after], row_bounds[pairs + 1])
    lows = np.maximum(targets[before], column_bounds[pairs] - 1)
    highs = np.minimum(targets[after], column_bounds[pairs + 1])
    return Prior(lows, highs, factors[pairs], expected=(highs - lows) * (rows - top) / (bottom - top))


def _candidates(rows: Partners, columns: Partners) -> Links:
    """Link each sentence of both sides with its best partner. The strongest links come first."""
    sources = np.flatnonzero(rows.scores >= _LEAST_SCORE)
    targets = np.flatnonzero(columns.scores >= _LEAST_SCORE)
    # Where two sentences are each other's best, the source has the link already.
    is_mutual = rows.partners[columns.partners[targets]] == targets
    targets = targets[~is_mutual]
    from_sources = Links(sources, rows.partners[sources], rows.similarities[sources])
    from_targets = Links(columns.partners[targets], targets, columns.similarities[targets])
    links = from_sources.followed_by(from_targets)
    scores = np.concatenate([rows.scores[sources], columns.scores[targets]])
    return links.take(np.lexsort((links.targets, links.sources, -scores)))


class _Taken(NamedTuple):
    """What the links so far have taken of one side: the grams of each sentence, and the sentences."""

    grams: Flags
    sentences: Flags


def _explain_more(overlap: Overlap, links: Links) -> Flags:
    """Return which links to keep, by greedy transport.

    Each link takes the shared grams that stronger links have left on both sides. It is kept if that is
    enough, or if both its sentences have no link yet.
    """
    rows = overlap.rows
    columns = overlap.columns
    source = _Taken(np.zeros(len(rows.terms), np.bool_), np.zeros(rows.bounds[-1], np.bool_))
    target = _Taken(np.zeros(len(columns.terms), np.bool_), np.zeros(columns.bounds[-1], np.bool_))
    row_places = np.full(len(overlap.weights), -1, np.int64)
    kept = np.zeros(len(links.sources), np.bool_)
    _take_links(overlap, links.sources, links.targets, row_places, source, target, kept)
    return kept


def _with_grams(side: Scanned, characters: Characters) -> Scanned:
    """Return the side with each sentence's grams as its words.

    Letters are folded, and one blank parts two words. A Chinese character counts as two letters.
    """
    starts = side.sentences.starts
    ends = side.sentences.ends
    grams = Words(np.empty(int((ends - starts + 1).sum()), np.uint64), np.zeros(len(starts) + 1, np.int64))
    _scan_sentences(side.clean.data, starts, ends, characters, new_spelling().points, grams)
    return replace(side, words=Words(grams.ids[: grams.bounds[-1]], grams.bounds))


@inlined
def _keep_if_better(best: Partners, sentence: int, other: int, similarity: float, score: float) -> None:
    if score > best.scores[sentence]:
        best.partners[sentence] = other
        best.scores[sentence] = score
        best.similarities[sentence] = similarity


@kernel
def _search_pairs(
    overlap: Overlap, prior: Prior, scratch: RowScratch, rows: Partners, columns: Partners
) -> None:
    for pair in range(len(overlap.term_bounds) - 1):
        first_term = overlap.term_bounds[pair]
        left = overlap.columns.bounds[pair]
        invert(overlap.columns, pair, first_term, overlap.term_bounds[pair + 1], scratch)
        norms = overlap.column_norms[left : overlap.columns.bounds[pair + 1]]
        for row in range(overlap.rows.bounds[pair], overlap.rows.bounds[pair + 1]):
            compare_row(overlap, first_term, row, norms, scratch)
            for index in range(len(norms)):
                if scratch.is_entry[index]:
                    column = left + index
                    similarity = scratch.values[index]
                    is_in_order = prior.lows[row] <= column <= prior.highs[row]
                    score = similarity * (prior.factors[row] if is_in_order else 1.0)
                    score -= _DISTANCE_COST * abs(column - prior.lows[row] - prior.expected[row])
                    _keep_if_better(rows, row, column, similarity, score)
                    _keep_if_better(columns, column, row, similarity, score)


@step
def _first_not_below(values: Ints, tails: Ints, count: int, value: int) -> int:
    low = 0
    high = count
    while low < high:
        middle = (low + high) >> 1
        if values[tails[middle]] < value:
            low = middle + 1
        else:
            high = middle
    return low


@kernel
def _mark_chain(values: Ints, tails: Ints, earlier: Ints, chosen: Flags) -> None:
    """Patience sorting: `tails[n]` ends the best chain of n + 1 values so far."""
    count = 0
    for index in range(len(values)):
        slot = _first_not_below(values, tails, count, values[index])
        earlier[index] = tails[slot - 1] if slot else -1
        tails[slot] = index
        count = max(count, slot + 1)
    index = tails[count - 1] if count else -1
    while index >= 0:
        chosen[index] = True
        index = earlier[index]


@step
def _free_weight(
    overlap: Overlap, row: int, column: int, row_places: Ints, source: _Taken, target: _Taken, take: bool
) -> float:
    """Return the weight of the grams that both sentences have left, and with `take` mark them as taken.

    `row_places` says where each of the row's grams stands in `overlap.rows.terms`.
    """
    rows = overlap.rows
    columns = overlap.columns
    weight = 0.0
    for column_place in range(columns.term_bounds[column], columns.term_bounds[column + 1]):
        gram = columns.terms[column_place]
        row_place = row_places[gram]
        is_shared = rows.term_bounds[row] <= row_place < rows.term_bounds[row + 1]
        if is_shared and not (source.grams[row_place] or target.grams[column_place]):
            weight += overlap.weights[gram]
            source.grams[row_place] = take
            target.grams[column_place] = take
    return weight


@kernel
def _take_links(
    overlap: Overlap,
    sources: Ints,
    targets: Ints,
    row_places: Ints,
    source: _Taken,
    target: _Taken,
    kept: Flags,
) -> None:
    for link in range(len(sources)):
        row = sources[link]
        column = targets[link]
        for place in range(overlap.rows.term_bounds[row], overlap.rows.term_bounds[row + 1]):
            row_places[overlap.rows.terms[place]] = place
        # A norm is one over the root of its sentence's weight.
        shorter_norm = max(overlap.row_norms[row], overlap.column_norms[column])
        new_share = _free_weight(overlap, row, column, row_places, source, target, False) * shorter_norm**2
        if new_share >= _LEAST_NEW_SHARE or not (source.sentences[row] or target.sentences[column]):
            _free_weight(overlap, row, column, row_places, source, target, True)
            source.sentences[row] = True
            target.sentences[column] = True
            kept[link] = True


@inlined
def _push(window: np.uint64, point: int) -> np.uint64:
    """Append a letter to the window, which holds the last four letters in one number."""
    return window << _LETTER_BITS | np.uint64((point ^ point >> 16) & 0xFFFF)


@inlined
def _emit(window: np.uint64, ids: Hashes, count: int, always: bool) -> int:
    """Store the window as a gram if it is full, or `always`. Return the new number of grams."""
    if always or window >> _FULL_WINDOW_SHIFT:
        ids[count] = mix(window) & ~TINY
        return count + 1
    return count


@step
def _scan_sentence(
    data: Bytes, position: int, end: int, characters: Characters, points: Int32s, ids: Hashes, first: int
) -> int:
    """Store one sentence's grams from `ids[first]` on, and return where they end."""
    window = np.uint64(_BLANK)
    in_word = False
    count = first
    while position < end:
        kind, after = kind_at(data, position, characters.kinds)
        letters = fold(data, position, after, characters, points) if kind >= MARK else 0
        for point in points[:letters]:
            if kind == UNSPACED:
                window = _push(window, point)
            window = _push(window, point)
        if kind < MARK and in_word:
            window = _push(window, _BLANK)
        if letters or (kind < MARK and in_word):
            count = _emit(window, ids, count, False)
            in_word = letters > 0
        position = after
    if in_word:
        return _emit(_push(window, _BLANK), ids, count, True)
    if count == first and window != _BLANK:
        # The sentence is too short for a full window.
        return _emit(window, ids, count, True)
    return count


@kernel
def _scan_sentences(
    data: Bytes, starts: Ints, ends: Ints, characters: Characters, points: Int32s, grams: Words
) -> None:
    for sentence in range(len(starts)):
        grams.bounds[sentence + 1] = _scan_sentence(
            data, starts[sentence], ends[sentence], characters, points, grams.ids, grams.bounds[sentence]
        )
