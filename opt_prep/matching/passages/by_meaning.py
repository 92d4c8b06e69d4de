"""What meaning adds to the search by words: passages, and the sentences in them that say the same."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from opt_prep.base.arrays import Floats, Ints
from opt_prep.matching.links import similarities_of, transport_links
from opt_prep.matching.meaning import Meaning, Tile
from opt_prep.matching.overlap import Sides
from opt_prep.matching.passages.rewrites import CLOSE_COPY, Rewrites, find_rewrites
from opt_prep.matching.passages.search import COPY, Passages, are_turned

# Adds rewrites to the passages that words have found, none of which is lost.

# In bytes: a copy this long always keeps its own edges, and a rewrite beside one must be as long.
_LONG_COPY = 400
# Rewritten passages are joined over so many bytes, which is a sentence or two.
_GAP = 300
# A passage that is this much of a rewrite stays as it is.
_MOST_OF_IT = 0.85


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

    def with_(self, other: "_Match") -> "_Match":
        return _Match(
            start=min(self.start, other.start),
            end=max(self.end, other.end),
            other_start=min(self.other_start, other.other_start),
            other_end=max(self.other_end, other.other_end),
            is_summary=self.is_summary or other.is_summary,
        )


def with_rewrites(passages: Passages, rewrites: Rewrites, sides: Sides) -> Passages:
    """Those that are new or have grown have NaN as their similarity."""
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
    """Its whole sentences beside the long copies in it, and beside the passages that go elsewhere."""
    met = sorted(each for each in matches if each.start < run.end and run.start < each.end)
    inside = [each for each in met if each.other_start < run.other_end and run.other_start < each.other_end]
    walls = [each for each in met if each.is_long_copy or each not in inside]
    if not walls:
        yield run
        return
    corners = _Match(0, run.start, 0, run.other_start), _Match(run.end, 0, run.other_end, 0)
    for before, after in itertools.pairwise([corners[0], *walls, corners[1]]):
        left = before.other_end if before in inside else run.other_start
        right = after.other_start if after in inside else run.other_end
        edges = []
        for side, start, end in (
            (sides[0].sentences, before.end, after.start),
            (sides[1].sentences, left, right),
        ):
            first, last = np.searchsorted(side.starts, start), np.searchsorted(side.ends, end, "right") - 1
            if first <= last and side.ends[last] - side.starts[first] >= _LONG_COPY:
                edges += [int(side.starts[first]), int(side.ends[last])]
        if len(edges) == 4:
            yield _Match(edges[0], edges[1], edges[2], edges[3])


def _absorbing(run: _Match, matches: list[_Match]) -> list[_Match]:
    met = [each for each in matches if each.start < run.end and run.start < each.end]
    covered = [min(each.end, run.end) - max(each.start, run.start) for each in met]
    copied = sum(size for size, each in zip(covered, met, strict=True) if each.share >= COPY)
    if max(covered, default=0) >= _MOST_OF_IT * (run.end - run.start) or 2 * copied > run.end - run.start:
        return matches
    for each in met:
        run = run.with_(each)
    return [*(each for each in matches if each not in met), run]


def _joined(matches: list[_Match]) -> list[_Match]:
    found = matches[:1]
    for match in matches[1:]:
        last = found[-1]
        is_near = (
            match.start - last.end < _GAP and last.other_start <= match.other_start < last.other_end + _GAP
        )
        may_join = np.isnan(last.share + match.share) and not (last.share >= COPY or match.share >= COPY)
        found[-1:] = [last.with_(match)] if is_near and may_join else [last, match]
    return found


# Two sentences need this similarity of their own, whatever their order says.
LEAST_SIMILARITY = 0.1
# A rewrite that shares this much of its words needs no model to pair its sentences.
_COPY = 0.9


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
    return with_rewrites(passages, rewrites, meaning.sides), _same_sentences(rewrites, meaning)


def _same_sentences(rewrites: Rewrites, meaning: Meaning) -> SameMeaning:
    sentences = [np.empty((0, 2), np.int64)]
    odds = [np.empty(0)]
    for run in np.flatnonzero(rewrites.shared_words < _COPY).tolist():
        top, bottom, left, right = rewrites.blocks[run].tolist()
        tile = Tile(int(rewrites.pairs[run]), slice(top, bottom), slice(left, right))
        with_encoder = meaning.is_full and rewrites.shared_words[run] < CLOSE_COPY
        rows, columns, similarities = transport_links(
            meaning, [tile], similarities_of(meaning, 1, with_encoder)
        )
        sentences.append(np.column_stack([rows, columns])[similarities >= LEAST_SIMILARITY])
        odds.append(np.full(len(sentences[-1]), rewrites.odds[run]))
    return SameMeaning(np.concatenate(sentences), np.concatenate(odds))
