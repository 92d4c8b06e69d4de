"""From scores to the sentences that a row keeps."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from opt_prep.base.arrays import offsets_of
from opt_prep.base.errors import UsageError
from opt_prep.base.settings import Settings
from opt_prep.matching.comparison import Choice, Comparison, Scores, rank
from opt_prep.matching.overlap import Sides
from opt_prep.matching.presets import load_tokenizer, preset_for
from opt_prep.matching.selectors import BLIND_SELECTORS

# Keep the best whole sentences that fit a model's window.

# A side stops after passing over this many sentences: what fits further down is short, not good.
_MOST_MISSES = 8

# How many sentences each side may keep. None for any number.
SentenceLimits = tuple[int | None, int | None]


class Window:
    """At most `size` tokens for a source text and a target text, encoded as one pair with special tokens."""

    def __init__(self, tokenizer: str, size: int) -> None:
        self._tokenizer, self._size = load_tokenizer(tokenizer), size
        special = self.count("", "")
        self._room = size - special
        if self._room < 2:
            raise UsageError(
                f"--max-tokens is {size}, but must be at least {special + 2}: "
                f"{tokenizer} adds {special} special tokens to a pair"
            )

    def count(self, source: str, target: str) -> int:
        return len(self._tokenizer.encode(source, target))

    def fit(self, sides: Sides, ranked: Sequence[Choice], limits: SentenceLimits) -> tuple[Choice, Choice]:
        """Of each side's ranking, the sentences that fit. Their order is that of the ranking."""
        texts = [side.texts().to_pylist() for side in sides]
        kept: list[list[list[int]]] = [[], []]
        for pair in range(len(ranked[0].bounds) - 1):
            queues = [
                _Queue(self._tokenizer, own, each.sentences[each.bounds[pair] : each.bounds[pair + 1]], k)
                for own, each, k in zip(texts, ranked, limits, strict=True)
            ]
            self._fill(*queues)
            for own, queue in zip(kept, queues, strict=True):
                own.append(queue.kept)
        source, target = (
            Choice(np.fromiter(itertools.chain(*own), np.int64), offsets_of(list(map(len, own))))
            for own in kept
        )
        return source, target

    def _fill(self, source: "_Queue", target: "_Queue") -> None:
        """The sides take turns. Sentences are counted one by one, and then once more as they will be read."""
        # The source's first sentence must leave the target room for one, where any two fit.
        reserve = target.shortest()
        if source.shortest() + reserve > self._room:
            reserve = min(reserve, self._room // 2)
        room, turns = self._room, []
        while not (source.done and target.done):
            for queue in (source, target):
                if (size := queue.take(room - reserve)) is not None:
                    room -= size
                    turns.append(queue)
                reserve = 0
        while turns and self.count(source.text(), target.text()) > self._size:
            turns.pop().kept.pop()


class _Queue:
    """One document's sentences, best first. Only those that come up are tokenized."""

    def __init__(self, tokenizer: Any, texts: list[str], ranking: np.ndarray, k: int | None) -> None:
        self.kept: list[int] = []
        self.done = False
        self._tokenizer, self._texts, self._ranking = tokenizer, texts, ranking
        self._k = len(ranking) if k is None else k
        self._sizes: dict[int, int] = {}
        self._waiting = self._candidates()

    def shortest(self) -> int:
        """The size of the shortest of its best sentences."""
        return min(map(self._size, self._ranking[: min(self._k, _MOST_MISSES)].tolist()), default=0)

    def take(self, room: int) -> int | None:
        """Keep the next sentence that fits, and return its size."""
        for sentence in self._waiting:
            if (size := self._size(sentence)) <= room:
                self.kept.append(sentence)
                return size
        self.done = True
        return None

    def text(self) -> str:
        return " ".join(filter(None, (self._texts[sentence] for sentence in sorted(self.kept))))

    def _candidates(self) -> Iterator[int]:
        """The k best; or more, for as long as none has fitted."""
        for place, sentence in enumerate(self._ranking):
            if self.kept and (place >= self._k or place - len(self.kept) >= _MOST_MISSES):
                return
            yield int(sentence)

    def _size(self, sentence: int) -> int:
        if sentence not in self._sizes:
            # With the space that joins it, which byte-level tokenizers make part of the first word.
            text = " " + self._texts[sentence]
            self._sizes[sentence] = len(self._tokenizer.encode(text, add_special_tokens=False))
        return self._sizes[sentence]


def rank_sides(
    comparison: Comparison, scores: Scores, settings: Settings, limits: SentenceLimits = (None, None)
) -> tuple[Choice, Choice]:
    """Each side's best sentences, best first."""
    skip_repeats = preset_for(settings).skip_repeats and settings.selector not in BLIND_SELECTORS
    source, target = (
        rank(values, side.sentences.bounds, k, originals if skip_repeats else None)
        for values, side, originals, k in zip(
            (scores.source, scores.target), comparison.sides, comparison.originals, limits, strict=True
        )
    )
    return source, target


def window_for(settings: Settings) -> Window | None:
    """Takes resolved settings."""
    return Window(str(settings.tokenizer), settings.max_tokens) if settings.max_tokens else None


def choose(comparison: Comparison, scores: Scores, settings: Settings) -> tuple[Choice, Choice]:
    """The sentences that each side keeps, in document order. Takes resolved settings."""
    limits, window = settings.counts(), window_for(settings)
    source, target = rank_sides(comparison, scores, settings, (None, None) if window else limits)
    if window:
        source, target = window.fit(comparison.sides, (source, target), limits)
    if settings.invert:
        source = _others(source, comparison.sides[0].sentences.bounds)
        target = _others(target, comparison.sides[1].sentences.bounds)
        if window:
            # From the start, as a model that truncates reads: the runners-up would be a selection again.
            source, target = window.fit(comparison.sides, (source, target), (None, None))
    return Choice(np.sort(source.sentences), source.bounds), Choice(np.sort(target.sentences), target.bounds)


def _others(choice: Choice, sentence_bounds: np.ndarray) -> Choice:
    others = np.ones(sentence_bounds[-1], np.bool_)
    others[choice.sentences] = False
    return Choice(np.flatnonzero(others), sentence_bounds - choice.bounds)
