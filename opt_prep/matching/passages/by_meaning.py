"""What meaning adds to the search by words: passages, and the sentences in them that say the same."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Ints
from opt_prep.matching.links_by_meaning import similarities_of, transport_links
from opt_prep.matching.meaning import Meaning, Submatrix
from opt_prep.matching.overlap import Sides
from opt_prep.matching.passages.rewrites import CLOSE_COPY, Rewrites, find_rewrites
from opt_prep.matching.passages.search import COPY, Passages, are_turned
from opt_prep.text.scanned import Scanned

# In bytes: a copy this long always keeps its own edges, and a rewrite beside one must be as long.
_LONG_COPY = 400
# Rewritten passages are joined over so many bytes, which is a sentence or two.
_GAP = 300
# A passage that is this much of a rewrite stays as it is.
_MOST_OF_IT = 0.85
# Two sentences need this similarity of their own, whatever their order says.
LEAST_SIMILARITY = 0.1
# A rewrite that shares this much of its words needs no model to pair its sentences.
_NEARLY_EQUAL = 0.9


@dataclass(frozen=True, order=True)
class _Match:
    """Bytes of the scanned texts. `share` is that of equal words, or NaN once meaning has had a part."""

    start: int
    end: int
    other_start: int
    other_end: int
    share: float = np.nan
    is_summary: bool = False

    @property
    def is_long_copy(self) -> bool:
        return self.share >= COPY and self.end - self.start >= _LONG_COPY

    def overlaps(self, other: "_Match") -> bool:
        return self.start < other.end and other.start < self.end

    def overlaps_in_target(self, other: "_Match") -> bool:
        return self.other_start < other.other_end and other.other_start < self.other_end

    def around(self, other: "_Match") -> "_Match":
        return _Match(
            start=min(self.start, other.start),
            end=max(self.end, other.end),
            other_start=min(self.other_start, other.other_start),
            other_end=max(self.other_end, other.other_end),
            is_summary=self.is_summary or other.is_summary,
        )


class SameMeaning(NamedTuple):
    """`sentences[n, side]` say the same, and lie in a rewrite that has these log odds."""

    sentences: Ints
    odds: Floats


def with_meaning(passages: Passages, meaning: Meaning) -> tuple[Passages, SameMeaning]:
    """The search treats its two sides differently, so the documents decide which is the first."""
    is_turned = are_turned(meaning.sides)
    of_turned = is_turned[passages.pairs]
    forth, same_forth = _search(passages.chosen(~of_turned), meaning, np.flatnonzero(~is_turned))
    back, same_back = _search(
        passages.chosen(of_turned).turned(), meaning.turned(), np.flatnonzero(is_turned)
    )
    same = SameMeaning(
        sentences=np.concatenate([same_forth.sentences, same_back.sentences[:, ::-1]]),
        odds=np.concatenate([same_forth.odds, same_back.odds]),
    )
    return forth.beside(back.turned()), same


def _search(passages: Passages, meaning: Meaning, pairs: Ints) -> tuple[Passages, SameMeaning]:
    rewrites = find_rewrites(meaning, pairs)
    return _with_rewrites(passages, rewrites, meaning.sides), _same_sentences(rewrites, meaning)


def _same_sentences(rewrites: Rewrites, meaning: Meaning) -> SameMeaning:
    sentences = [np.empty((0, 2), np.int64)]
    odds = [np.empty(0)]
    for run in np.flatnonzero(rewrites.shared_words < _NEARLY_EQUAL).tolist():
        top, bottom, left, right = rewrites.blocks[run].tolist()
        submatrix = Submatrix(int(rewrites.pairs[run]), slice(top, bottom), slice(left, right))
        with_encoder = meaning.is_full and rewrites.shared_words[run] < CLOSE_COPY
        rows, columns, similarities = transport_links(
            meaning, [submatrix], similarities_of(meaning, with_encoder)
        )
        sentences.append(np.column_stack([rows, columns])[similarities >= LEAST_SIMILARITY])
        odds.append(np.full(len(sentences[-1]), rewrites.odds[run]))
    return SameMeaning(np.concatenate(sentences), np.concatenate(odds))


def _with_rewrites(passages: Passages, rewrites: Rewrites, sides: Sides) -> Passages:
    """Adds the rewrites, and loses no passage. Those that are new or have grown get the similarity NaN."""
    matches: dict[int, list[_Match]] = {pair: [] for pair in rewrites.pairs.tolist()}
    is_touched = np.isin(passages.pairs, rewrites.pairs)
    for pair, spans, share, is_summary in zip(*passages.chosen(is_touched), strict=True):
        (start, end), (other_start, other_end) = spans.tolist()
        matches[pair].append(_Match(start, end, other_start, other_end, share, is_summary))
    source, target = (side.sentences for side in sides)
    for pair, (top, bottom, left, right) in zip(rewrites.pairs.tolist(), rewrites.blocks, strict=True):
        run = _Match(source.starts[top], source.ends[bottom - 1], target.starts[left], target.ends[right - 1])
        for part in _free_parts(run, matches[pair], sides):
            matches[pair] = _absorbing(part, matches[pair])
    joined = [(pair, match) for pair, of_pair in matches.items() for match in _joined(sorted(of_pair))]
    spans = [(match.start, match.end, match.other_start, match.other_end) for _, match in joined]
    changed = Passages(
        pairs=np.array([pair for pair, _ in joined], np.int64),
        spans=np.array(spans, np.int64).reshape(-1, 2, 2),
        similarities=np.array([match.share for _, match in joined]),
        is_summary=np.array([match.is_summary for _, match in joined], np.bool_),
    )
    return passages.chosen(~is_touched).beside(changed)


def _free_parts(run: _Match, matches: list[_Match], sides: Sides) -> Iterator[_Match]:
    """The parts of a rewrite beside the long copies in it, and beside passages that match something else."""
    overlapping = sorted(filter(run.overlaps, matches))
    inside = list(filter(run.overlaps_in_target, overlapping))
    obstacles = [match for match in overlapping if match.is_long_copy or match not in inside]
    if not obstacles:
        yield run
        return
    before_run = _Match(0, run.start, 0, run.other_start)
    after_run = _Match(run.end, 0, run.other_end, 0)
    for before, after in itertools.pairwise([before_run, *obstacles, after_run]):
        target_start = before.other_end if before in inside else run.other_start
        target_end = after.other_start if after in inside else run.other_end
        source = _whole_sentences(sides[0], before.end, after.start)
        target = _whole_sentences(sides[1], target_start, target_end)
        if source and target:
            yield _Match(*source, *target)


def _whole_sentences(side: Scanned, start: int, end: int) -> tuple[int, int] | None:
    """The span of the sentences between two places, if it is long enough to be a passage."""
    sentences = side.sentences
    first = np.searchsorted(sentences.starts, start)
    last = np.searchsorted(sentences.ends, end, "right") - 1
    if first > last or sentences.ends[last] - sentences.starts[first] < _LONG_COPY:
        return None
    return int(sentences.starts[first]), int(sentences.ends[last])


def _absorbing(run: _Match, matches: list[_Match]) -> list[_Match]:
    """The rewrite takes in the passages that it overlaps, unless those explain most of it already."""
    overlapping = list(filter(run.overlaps, matches))
    sizes = [min(match.end, run.end) - max(match.start, run.start) for match in overlapping]
    copied = sum(size for size, match in zip(sizes, overlapping, strict=True) if match.share >= COPY)
    length = run.end - run.start
    if max(sizes, default=0) >= _MOST_OF_IT * length or 2 * copied > length:
        return matches
    apart = [match for match in matches if match not in overlapping]
    return [*apart, functools.reduce(_Match.around, overlapping, run)]


def _joined(matches: list[_Match]) -> list[_Match]:
    """Joins each rewrite with a near neighbour that is no copy. The matches are in the source's order."""
    joined = matches[:1]
    for match in matches[1:]:
        last = joined[-1]
        follows_in_target = last.other_start <= match.other_start < last.other_end + _GAP
        is_near = match.start - last.end < _GAP and follows_in_target
        has_rewrite = np.isnan(last.share) or np.isnan(match.share)
        has_copy = last.share >= COPY or match.share >= COPY
        if is_near and has_rewrite and not has_copy:
            joined[-1] = last.around(match)
        else:
            joined.append(match)
    return joined
