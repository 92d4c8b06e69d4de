"""The sentences of a passage that reword each other, as far as their shared stems tell."""

import numpy as np

from opt_prep.core import arrays
from opt_prep.core.arrays import Ints
from opt_prep.matching.pieces.contents import PassageText
from opt_prep.matching.pieces.equal_runs import equal_runs_between

# A stem that more of a passage's sentences have proposes no partners, which keeps the work linear.
_MOST_SENTENCES = 8
# Two sentences must share so many stems, and this share of the shorter one's.
LEAST_STEMS = 3
LEAST_SHARE = 0.4
# Between its first and last shared stem, each must have at least this share of them.
LEAST_DENSITY = 0.3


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
