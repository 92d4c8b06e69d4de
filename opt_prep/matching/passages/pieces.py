"""What inside a passage really matches: runs of equal words, and sentences that reword each other.

The pieces are the same whichever side is the source.
"""

from typing import NamedTuple

import numpy as np

from opt_prep.base import arrays
from opt_prep.base.arrays import Bytes, Flags, Floats, Hashes, Ints, SpanSet
from opt_prep.base.bits import previous
from opt_prep.base.kernels import kernel
from opt_prep.matching.overlap import Sides
from opt_prep.matching.passages.equal_runs import Runs, equal_runs_between, runs_in_order
from opt_prep.matching.passages.exact_words import ExactWords, exact_words
from opt_prep.matching.passages.search import Passages
from opt_prep.text.characters import SPACE, kind_at
from opt_prep.text.scanned import Scanned
from opt_prep.text.words import Lexicon, place_words

# A stem that more of a passage's sentences have proposes no partners, which keeps the work linear.
_MOST_SENTENCES = 8
# Two sentences must share so many stems, and this share of the shorter one's.
LEAST_STEMS = 3
LEAST_SHARE = 0.4
# Between its first and last shared stem, each must have at least this share of them.
LEAST_DENSITY = 0.3
# So many equal words in a row are a piece anywhere in a passage. Fewer are one only in a reworded sentence.
SHORTEST_RUN = 4


class Stems(NamedTuple):
    """Sentence s has the stems `bounds[s]:bounds[s + 1]`. `words` gives the exact word that each is of."""

    ids: Hashes
    words: Ints
    bounds: Ints


class PassageText(NamedTuple):
    """Passage p has the sentences `bounds[p]:bounds[p + 1]`, of which the outer two may be cut.

    A sentence that lies in two passages is here twice. `numbers` says which of the batch's sentences each is.
    """

    bounds: Ints
    numbers: Ints
    words: ExactWords
    stems: Stems
    # By word: its bytes together with the punctuation around it, and whether ignored text stands before it.
    wide_starts: Ints
    wide_ends: Ints
    follows_ignored: Flags
    # By word: the kind of its first character, as `text.characters` has them.
    first_kinds: Bytes

    def word_bounds(self) -> Ints:
        """Passage p has the words `word_bounds()[p]:word_bounds()[p + 1]`."""
        return self.words.bounds[self.bounds]


def contents_of(side: Scanned, spans: Ints, lexicon: Lexicon) -> PassageText:
    """`spans[passage]` is a start and an end in the scanned text."""
    data = side.clean.data
    firsts = np.searchsorted(side.sentences.ends, spans[:, 0], "right")
    passages, numbers = arrays.ranges(firsts, np.searchsorted(side.sentences.starts, spans[:, 1]))
    bounds = np.searchsorted(passages, np.arange(len(spans) + 1))
    starts = np.maximum(side.sentences.starts[numbers], spans[passages, 0])
    ends = np.minimum(side.sentences.ends[numbers], spans[passages, 1])

    words = exact_words(data, starts, ends, lexicon.language.characters)
    wide_starts, wide_ends = _with_punctuation(side, words)
    for word_bounds, edges in ((words.bounds, (starts, ends)), (words.bounds[bounds], spans.T)):
        has_words = np.diff(word_bounds) > 0
        wide_starts[word_bounds[:-1][has_words]] = edges[0][has_words]
        wide_ends[word_bounds[1:][has_words] - 1] = edges[1][has_words]

    # Ignored sentences have no number here, but they have one in the whole document.
    ignored_before = (side.whole.kept[numbers] - numbers)[arrays.owners(words.bounds)]
    follows_ignored = np.diff(ignored_before, prepend=ignored_before[:1]) != 0
    stems = _stems_of(data, starts, ends, words, lexicon)
    first_kinds = np.empty(len(words.keys), np.uint8)
    _look_up_kinds(data, side.kinds, words.starts, first_kinds)
    return PassageText(bounds, numbers, words, stems, wide_starts, wide_ends, follows_ignored, first_kinds)


def _stems_of(data: Bytes, starts: Ints, ends: Ints, words: ExactWords, lexicon: Lexicon) -> Stems:
    stems, stem_starts, _ = place_words(data, starts, ends, lexicon)
    word_places = arrays.owners(words.bounds) << 32 | words.starts
    stem_places = arrays.owners(stems.bounds) << 32 | stem_starts
    return Stems(stems.ids, np.searchsorted(word_places, stem_places, "right") - 1, stems.bounds)


def _with_punctuation(side: Scanned, words: ExactWords) -> tuple[Ints, Ints]:
    starts = words.starts.copy()
    ends = words.ends.copy()
    _share_out_gaps(side.clean.data, side.kinds, words.bounds, starts, ends)
    return starts, ends


@kernel
def _share_out_gaps(data: Bytes, kinds: Bytes, bounds: Ints, starts: Ints, ends: Ints) -> None:
    """Between two words of a sentence, each takes the punctuation that touches it."""
    for sentence in range(len(bounds) - 1):
        for word in range(bounds[sentence], bounds[sentence + 1] - 1):
            end = ends[word]
            start = starts[word + 1]
            while end < start and kind_at(data, end, kinds)[0] != SPACE:
                end = kind_at(data, end, kinds)[1]
            while end < start and kind_at(data, previous(data, start), kinds)[0] != SPACE:
                start = previous(data, start)
            ends[word] = end
            starts[word + 1] = start


@kernel
def _look_up_kinds(data: Bytes, kinds: Bytes, places: Ints, first_kinds: Bytes) -> None:
    for index in range(len(places)):
        first_kinds[index] = kind_at(data, places[index], kinds)[0]


def reworded_sentences(sides: tuple[PassageText, PassageText], touching: Ints) -> Ints:
    """`boxes[pair, side]` is the first word of a reworded sentence and the one after its last.

    `touching[n, side]` lists pairs of sentences that share a run of words, and so are worth comparing.
    """
    proposed = np.concatenate([_sharing_rare_stems(sides), touching])
    distinct = np.unique(proposed[:, 0] << 32 | proposed[:, 1])
    sentences = np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF])
    whole = np.stack([ranges_of(side.stems.bounds, sentences[:, n]) for n, side in enumerate(sides)], axis=1)
    pairs, stems = _shared_stems(sides, whole)

    counts = np.bincount(pairs, minlength=len(sentences))
    shorter = (whole[..., 1] - whole[..., 0]).min(axis=1)
    is_kept = (counts >= LEAST_STEMS) & (counts >= LEAST_SHARE * shorter)
    boxes = np.empty((len(sentences), 2, 2), np.int64)
    for index, side in enumerate(sides):
        firsts = whole[:, index, 1].copy()
        lasts = whole[:, index, 0].copy()
        np.minimum.at(firsts, pairs, stems[:, index])
        np.maximum.at(lasts, pairs, stems[:, index])
        is_kept &= counts >= LEAST_DENSITY * (lasts + 1 - firsts)
        boxes[:, index] = ranges_of(side.words.bounds, sentences[:, index])
        # A long part that shares nothing is the writer's own, though it stands in the same sentence.
        cut_start = is_kept & (firsts - whole[:, index, 0] > counts)
        cut_end = is_kept & (whole[:, index, 1] - 1 - lasts > counts)
        boxes[cut_start, index, 0] = side.stems.words[firsts[cut_start]]
        boxes[cut_end, index, 1] = side.stems.words[lasts[cut_end]] + 1
    return boxes[is_kept]


def ranges_of(bounds: Ints, chosen: Ints) -> Ints:
    return np.column_stack([bounds[chosen], bounds[chosen + 1]])


def _shared_stems(sides: tuple[PassageText, PassageText], boxes: Ints) -> tuple[Ints, Ints]:
    """Each pair of equal stems as `stems[n, side]`, with its box. A stem goes to the box that shares most."""
    runs = equal_runs_between(sides[0].stems.ids, sides[1].stems.ids, boxes, 1)
    owners = np.repeat(runs.boxes, runs.lengths)
    stems = runs.words()
    strengths = np.bincount(owners, minlength=len(boxes))[owners]
    is_best = np.ones(len(owners), np.bool_)
    for index, side in enumerate(sides):
        strongest = np.zeros(len(side.stems.ids), np.int64)
        np.maximum.at(strongest, stems[:, index], strengths)
        is_best &= strengths == strongest[stems[:, index]]
    return owners[is_best], stems[is_best]


def _sharing_rare_stems(sides: tuple[PassageText, PassageText]) -> Ints:
    """The pairs of sentences of one passage that share at least two rare stems."""
    source_keys, source_sentences = _rare_stems(sides[0])
    target_keys, target_sentences = _rare_stems(sides[1])
    sources, targets = arrays.ranges(
        np.searchsorted(target_keys, source_keys), np.searchsorted(target_keys, source_keys, "right")
    )
    pairs, counts = np.unique(source_sentences[sources] << 32 | target_sentences[targets], return_counts=True)
    pairs = pairs[counts >= 2]
    return np.column_stack([pairs >> 32, pairs & 0xFFFFFFFF])


def _rare_stems(side: PassageText) -> tuple[np.ndarray, Ints]:
    """Ascending keys, one for each stem in each passage, with the sentence that holds it."""
    sentences = arrays.owners(side.stems.bounds)
    keys = side.stems.ids + arrays.owners(side.bounds)[sentences].astype(np.uint64)
    order = np.argsort(keys, kind="stable")
    keys = keys[order]
    sentences = sentences[order]
    is_first = np.ones(len(keys), np.bool_)
    is_first[1:] = (keys[1:] != keys[:-1]) | (sentences[1:] != sentences[:-1])
    keys = keys[is_first]
    holders = np.unique(keys, return_counts=True)[1]
    is_rare = np.repeat(holders <= _MOST_SENTENCES, holders)
    return keys[is_rare], sentences[is_first][is_rare]


class Pieces(NamedTuple):
    """`words[piece, side]` is the first word of a piece and the one after its last, in `PassageText`.

    A piece is a run of equal words, or else two sentences that say the same. The equal words inside those two
    are pieces too.
    """

    passages: Ints
    words: Ints
    is_equal: Flags

    def chosen(self, which: Ints | Flags) -> "Pieces":
        return Pieces(self.passages[which], self.words[which], self.is_equal[which])

    def on_side(self, side: int) -> SpanSet:
        """The words of one side that lie in any piece."""
        return SpanSet(self.words[:, side, 0], self.words[:, side, 1])

    def spans(self, sides: tuple[PassageText, PassageText]) -> Ints:
        """`spans[piece, side]` is a start and an end in the scanned text."""
        spans = np.empty_like(self.words)
        for index, side in enumerate(sides):
            spans[:, index, 0] = side.wide_starts[self.words[:, index, 0]]
            spans[:, index, 1] = side.wide_ends[self.words[:, index, 1] - 1]
        return spans


class Matches(NamedTuple):
    """All that the search knows of a batch's passages."""

    sides: Sides
    passages: Passages
    contents: tuple[PassageText, PassageText]
    pieces: Pieces
    # By passage: the log odds that a model gives its best rewrite, or minus infinity.
    odds: Floats
    is_translated: Flags

    def words_in_pieces(self) -> Ints:
        """By passage and side."""
        counts = []
        for index, side in enumerate(self.contents):
            bounds = side.word_bounds()
            counts.append(self.pieces.on_side(index).overlap(bounds[:-1], bounds[1:]))
        return np.column_stack(counts)

    def text(self, passage: int, side: int) -> str:
        start, end = self.passages.spans[passage, side]
        return self.sides[side].clean.data[start:end].tobytes().decode()


def find_pieces(sides: tuple[PassageText, PassageText], by_meaning: Ints) -> Pieces:
    """Sorted by passage and by place in the source.

    `by_meaning[n, side]` lists pairs of the sides' sentences that a model has found to say the same.
    """
    passages = np.stack([ranges_of(side.word_bounds(), np.arange(len(side.bounds) - 1)) for side in sides], 1)
    long_runs = equal_runs_between(sides[0].words.keys, sides[1].words.keys, passages, SHORTEST_RUN)
    equal = _as_boxes(long_runs.words(), sides)
    sentences = _paired_sentences(sides, long_runs, by_meaning)
    short = _short_runs(sides, sentences)
    equal = np.concatenate([equal, short[~_are_covered(short, equal).all(axis=1)]])
    # If all of one sentence stands in the other, the rest of that other was added and not reworded.
    sentences = sentences[~_are_covered(sentences, equal).any(axis=1)]

    words = np.concatenate([sentences, equal])
    is_equal = np.arange(len(words)) >= len(sentences)
    pieces = Pieces(np.searchsorted(passages[:, 0, 1], words[:, 0, 0], "right"), words, is_equal)
    return pieces.chosen(np.lexsort((words[:, 1, 0], is_equal, words[:, 0, 0])))


def _paired_sentences(sides: tuple[PassageText, PassageText], long_runs: Runs, by_meaning: Ints) -> Ints:
    """Their words, as boxes. Where meaning and stems pair the same two sentences, these count whole."""
    sentence_of = [arrays.owners(side.words.bounds) for side in sides]
    run_words = long_runs.words()
    touching = np.column_stack([sentence_of[side][run_words[:, side]] for side in (0, 1)])
    by_stems = reworded_sentences(sides, touching)
    paired = sentence_of[0][by_stems[:, 0, 0]] << 32 | sentence_of[1][by_stems[:, 1, 0]]
    by_stems = by_stems[~np.isin(paired, by_meaning[:, 0] << 32 | by_meaning[:, 1])]
    whole = np.stack([ranges_of(side.words.bounds, by_meaning[:, n]) for n, side in enumerate(sides)], axis=1)
    return np.concatenate([by_stems, whole[(whole[..., 1] > whole[..., 0]).all(axis=1)]])


def _short_runs(sides: tuple[PassageText, PassageText], sentences: Ints) -> Ints:
    """The equal words of paired sentences. A lone stop word counts only if it is in the same place."""
    source_keys = sides[0].words.keys
    target_keys = sides[1].words.keys
    shift = np.array([0, len(source_keys)])
    in_order = runs_in_order(np.concatenate([source_keys, target_keys]), sentences + shift[:, None])
    in_order_words = in_order.words() - shift

    moved = equal_runs_between(source_keys, target_keys, sentences, 1)
    moved_words = moved.words()
    has_stem = np.zeros(len(moved_words), np.bool_)
    is_new = np.ones(len(moved_words), np.bool_)
    for index, side in enumerate(sides):
        has_stem |= np.isin(moved_words[:, index], side.stems.words)
        is_new &= ~np.isin(moved_words[:, index], in_order_words[:, index])
    is_kept = is_new & (has_stem | np.repeat(moved.lengths > 1, moved.lengths))
    words = np.concatenate([in_order_words, moved_words[is_kept]])
    distinct = np.unique(words[:, 0] << 32 | words[:, 1])
    return _as_boxes(np.column_stack([distinct >> 32, distinct & 0xFFFFFFFF]), sides)


def _as_boxes(words: Ints, sides: tuple[PassageText, PassageText]) -> Ints:
    """Joins pairs of equal words that follow each other on both sides, within a passage and its kept text."""
    words = words[np.lexsort((words[:, 0], words[:, 1] - words[:, 0]))]
    begins = np.ones(len(words), np.bool_)
    begins[1:] = (np.diff(words, axis=0) != 1).any(axis=1)
    for index, side in enumerate(sides):
        begins |= side.follows_ignored[words[:, index]] | np.isin(words[:, index], side.word_bounds())
    firsts = np.flatnonzero(begins)
    lengths = np.diff(firsts, append=len(words))
    return np.stack([words[firsts], words[firsts] + lengths[:, None]], axis=2)


def _are_covered(boxes: Ints, others: Ints) -> Flags:
    """By box and side: whether all its words lie in the other boxes."""
    are_covered = np.empty((len(boxes), 2), np.bool_)
    for side in (0, 1):
        starts, ends = boxes[:, side].T
        covered = SpanSet(others[:, side, 0], others[:, side, 1])
        are_covered[:, side] = covered.overlap(starts, ends) == ends - starts
    return are_covered
