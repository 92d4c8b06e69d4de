"""From scores to the sentences that a row keeps: the k best, or the best that fit a model's window."""

import functools
import hashlib
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opt_prep.base import cache
from opt_prep.base.arrays import Ints, offsets_of
from opt_prep.base.errors import OptPrepError, UsageError, require
from opt_prep.base.settings import Settings
from opt_prep.matching.comparison import Choice, Comparison, Scores, rank
from opt_prep.matching.overlap import Sides
from opt_prep.matching.presets import LOADED, preset_for
from opt_prep.matching.selectors import BLIND_SELECTORS

# How many sentences each side may keep. None stands for any number.
SentenceLimits = tuple[int | None, int | None]
_NO_LIMITS: SentenceLimits = (None, None)
# A side stops after passing over this many sentences: what fits further down is short, not good.
_MOST_MISSES = 8
# Beside a query there is no other side to use the room, so the search goes on for longer.
_MOST_MISSES_BESIDE_QUERY = 32
# In characters. A longer run without a space, as in Chinese, may be cut anywhere.
_LONGEST_WORD = 24
_TOKENIZER_FILE = "tokenizer.json"

# The definitions of the tokenizers that were given as objects, by the names that they got.
_definitions: dict[str, bytes] = {}


def choose(comparison: Comparison, scores: Scores, settings: Settings) -> tuple[Choice, Choice]:
    """Return the sentences that each side keeps, in document order. The settings must be resolved."""
    window = window_for(settings)
    if window:
        rankings = rank_sides(comparison, scores, settings)
        source, target = window.fit(comparison.sides, rankings, settings.counts())
    else:
        source, target = rank_sides(comparison, scores, settings, settings.counts())
    if settings.invert:
        source = _complement(source, comparison.sides[0].sentences.bounds)
        target = _complement(target, comparison.sides[1].sentences.bounds)
        if window:
            # From the start, as a model that truncates reads: the runners-up would be a selection again.
            source, target = window.fit(comparison.sides, (source, target), _NO_LIMITS)
    return Choice(np.sort(source.sentences), source.bounds), Choice(np.sort(target.sentences), target.bounds)


def rank_sides(
    comparison: Comparison, scores: Scores, settings: Settings, limits: SentenceLimits = _NO_LIMITS
) -> tuple[Choice, Choice]:
    """Return each side's best sentences, best first."""
    skip_repeats = preset_for(settings).skip_repeats and settings.selector not in BLIND_SELECTORS

    def rank_side(side: int) -> Choice:
        originals = comparison.originals[side] if skip_repeats else None
        return rank(scores.side(side), comparison.sides[side].sentences.bounds, limits[side], originals)

    return rank_side(0), rank_side(1)


def window_for(settings: Settings) -> "Window | None":
    """Return the window of `--max-tokens`, if that is given. The settings must be resolved."""
    return Window(str(settings.tokenizer), settings.max_tokens) if settings.max_tokens else None


def name_of_loaded(tokenizer: Any) -> str:
    """Name a tokenizer object by a hash of its content, since settings hold only plain values.

    Other processes find it under that name in the cache.
    """
    backend = getattr(tokenizer, "backend_tokenizer", tokenizer)
    if not hasattr(backend, "to_str"):
        raise UsageError(
            f"--tokenizer is a {type(tokenizer).__name__}, but a loaded one must be a fast tokenizer"
        )
    return _remember_tokenizer(backend.to_str())


class Window:
    """At most `size` tokens for a source text and a target text, encoded as one pair with special tokens."""

    def __init__(self, tokenizer: str, size: int) -> None:
        self._tokenizer = _load_tokenizer(tokenizer)
        self._size = size
        special = self.count("", "")
        self._room = size - special
        if self._room < 2:
            raise UsageError(
                f"--max-tokens is {size}, but must be at least {special + 2}: "
                f"{tokenizer} adds {special} special tokens to a pair"
            )

    def count(self, source: str, target: str) -> int:
        return len(self._tokenizer.encode(source, target))

    def fit(self, sides: Sides, rankings: Sequence[Choice], limits: SentenceLimits) -> tuple[Choice, Choice]:
        """Return the sentences of each side's ranking that fit, in the order of that ranking."""
        source_texts = sides[0].texts().to_pylist()
        target_texts = sides[1].texts().to_pylist()
        source_kept = []
        target_kept = []
        for pair in range(len(rankings[0].bounds) - 1):
            source = _Queue(self._tokenizer, source_texts, rankings[0].of_document(pair), limits[0])
            target = _Queue(self._tokenizer, target_texts, rankings[1].of_document(pair), limits[1])
            self._fill(source, target)
            source_kept.append(source.kept)
            target_kept.append(target.kept)
        return _as_choice(source_kept), _as_choice(target_kept)

    def fit_beside(self, query: str, texts: list[str], ranking: list[int], k: int | None) -> list[int]:
        """Return up to k sentences of a ranking that fit beside a whole query, in the document's order.

        The best one is among them. If that does not fit, there are none.
        """
        self._room_beside(query)
        kept = ranking[:1]
        room = self._size - self.count(query, _joined(texts, kept))
        if room < 0:
            return []
        misses = 0
        for sentence in ranking[1:]:
            if len(kept) == k or misses == _MOST_MISSES_BESIDE_QUERY:
                break
            size = _size_when_joined(self._tokenizer, texts[sentence])
            if size <= room:
                kept.append(sentence)
                room -= size
            else:
                misses += 1
        # The joined text can have more tokens than its sentences had one by one.
        while self.count(query, _joined(texts, kept)) > self._size:
            kept.pop()
        return sorted(kept)

    def excerpts_beside(self, query: str, text: str) -> list[str]:
        """Cut a text into parts that each fit beside a whole query. They overlap by half."""
        room = self._room_beside(query)
        tokens = self._tokenizer.encode(text, add_special_tokens=False).offsets
        last = max(len(tokens) - room, 0)
        excerpts = []
        for first in [*range(0, last, max(room // 2, 1)), last]:
            start, _ = tokens[first]
            _, end = tokens[min(first + room, len(tokens)) - 1]
            excerpt = _whole_words(text, start, end)
            # By itself a part can have more tokens than it had inside the text.
            while self.count(query, excerpt) > self._size:
                end -= 1
                excerpt = _whole_words(text, start, end)
            if excerpt:
                excerpts.append(excerpt)
        if not excerpts:
            raise self._no_room_beside(query)
        return excerpts

    def _room_beside(self, query: str) -> int:
        room = self._size - self.count(query, "")
        if room < 1:
            raise self._no_room_beside(query)
        return room

    def _no_room_beside(self, query: str) -> UsageError:
        return UsageError(
            f"--max-tokens is {self._size}, which leaves the document no room: "
            f"the query and the special tokens take {self.count(query, '')}"
        )

    def _fill(self, source: "_Queue", target: "_Queue") -> None:
        """Let the sides take turns until the window is full."""
        # The source's first sentence must leave the target room for one, where any two fit.
        reserve = target.shortest()
        if source.shortest() + reserve > self._room:
            reserve = min(reserve, self._room // 2)
        room = self._room
        turns = []
        while not (source.done and target.done):
            for queue in (source, target):
                size = queue.take(room - reserve)
                if size is not None:
                    room -= size
                    turns.append(queue)
                reserve = 0
        # The joined texts can have more tokens than their sentences had one by one.
        while turns and self.count(source.text(), target.text()) > self._size:
            turns.pop().kept.pop()


class _Queue:
    """One document's sentences, best first. Only those that come up are tokenized."""

    def __init__(self, tokenizer: Any, texts: list[str], ranking: Ints, k: int | None) -> None:
        self.kept: list[int] = []
        self.done = False
        self._tokenizer = tokenizer
        self._texts = texts
        self._ranking = ranking
        self._k = len(ranking) if k is None else k
        self._sizes: dict[int, int] = {}
        self._waiting = self._candidates()

    def shortest(self) -> int:
        """Return the size of the shortest of its best sentences."""
        best = self._ranking[: min(self._k, _MOST_MISSES)].tolist()
        return min(map(self._size, best), default=0)

    def take(self, room: int) -> int | None:
        """Keep the next sentence that fits, and return its size."""
        for sentence in self._waiting:
            size = self._size(sentence)
            if size <= room:
                self.kept.append(sentence)
                return size
        self.done = True
        return None

    def text(self) -> str:
        return _joined(self._texts, self.kept)

    def _candidates(self) -> Iterator[int]:
        """Yield the k best sentences, or more for as long as none has fitted."""
        for place, sentence in enumerate(self._ranking):
            misses = place - len(self.kept)
            if self.kept and (place >= self._k or misses >= _MOST_MISSES):
                return
            yield int(sentence)

    def _size(self, sentence: int) -> int:
        if sentence not in self._sizes:
            self._sizes[sentence] = _size_when_joined(self._tokenizer, self._texts[sentence])
        return self._sizes[sentence]


def _size_when_joined(tokenizer: Any, sentence: str) -> int:
    """Count it with the space before it, which byte-level tokenizers make part of the first word."""
    return len(tokenizer.encode(" " + sentence, add_special_tokens=False))


def _joined(texts: list[str], kept: list[int]) -> str:
    return " ".join(texts[sentence] for sentence in sorted(kept) if texts[sentence])


def _whole_words(text: str, start: int, end: int) -> str:
    """Return `text[start:end]`, less a broken word at either end where a space is near."""
    first_space = text.find(" ", max(start - 1, 0), min(start + _LONGEST_WORD, end))
    if start > 0 and first_space >= 0:
        start = first_space + 1
    last_space = text.rfind(" ", max(end - _LONGEST_WORD, start + 1), end + 1)
    if end < len(text) and last_space >= 0:
        end = last_space
    return text[start:end].strip()


def _as_choice(documents: list[list[int]]) -> Choice:
    sentences = np.fromiter(itertools.chain(*documents), np.int64)
    return Choice(sentences, offsets_of([len(document) for document in documents]))


def _complement(choice: Choice, sentence_bounds: Ints) -> Choice:
    """Return the sentences that were not chosen."""
    is_left = np.ones(sentence_bounds[-1], np.bool_)
    is_left[choice.sentences] = False
    return Choice(np.flatnonzero(is_left), sentence_bounds - choice.bounds)


@functools.lru_cache(maxsize=4)
def _load_tokenizer(name: str) -> Any:
    """Load the tokenizer of a model's name, a file, a folder, or a name from `name_of_loaded`."""
    require("tokens", "tokenizers", "huggingface_hub", "transformers")
    try:
        if name.startswith(LOADED):
            tokenizer = _remembered_tokenizer(name)
        else:
            tokenizer = _tokenizer_from_file(name) or _tokenizer_from_vocabulary(name)
    except Exception as error:  # `tokenizers` raises plain exceptions.
        cause = str(error).partition("\n")[0]
        raise OptPrepError(f"--tokenizer {name} is not a model name or folder that loads: {cause}") from None
    # Some files ask for both, which would hide the true length.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


@functools.lru_cache(maxsize=4)
def _remember_tokenizer(definition: str) -> str:
    # transformers sets these with each call, and they do not change a count.
    content = json.dumps(json.loads(definition) | {"truncation": None, "padding": None}).encode()
    name = LOADED + hashlib.sha256(content).hexdigest()[:16]
    _definitions[name] = content
    cache.store("tokenizer", name, content)
    return name


def _remembered_tokenizer(name: str) -> Any:
    from tokenizers import Tokenizer

    content = _definitions.get(name) or cache.load("tokenizer", name)
    if content is None:
        raise ValueError(
            "it was given as an object on another machine; save it, and select again with its folder"
        )
    return Tokenizer.from_buffer(content)


def _tokenizer_from_file(name: str) -> Any:
    """Read the model's `tokenizer.json`, if it has one. That takes neither transformers nor torch."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError
    from tokenizers import Tokenizer

    path = Path(name)
    if path.is_dir():
        path /= _TOKENIZER_FILE
    elif not path.exists():
        try:
            path = Path(hf_hub_download(name, _TOKENIZER_FILE))
        except EntryNotFoundError:
            return None
    return Tokenizer.from_file(str(path)) if path.exists() else None


def _tokenizer_from_vocabulary(name: str) -> Any:
    """Older models have only a vocabulary, from which transformers builds the tokenizer."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary")
    return tokenizer.backend_tokenizer
