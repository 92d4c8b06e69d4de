"""Keep the best whole sentences that fit a model's window."""

import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from opt_prep.core.arrays import offsets_of
from opt_prep.core.errors import OptPrepError, UsageError
from opt_prep.core.extras import require
from opt_prep.selection.ranking import Choice
from opt_prep.text.scanned import Scanned

# A side stops after passing over this many sentences: what fits further down is short, not good.
_MOST_MISSES = 8
_TOKENIZER_FILE = "tokenizer.json"


class Window:
    """At most `size` tokens for a source text and a target text, encoded as one pair with special tokens."""

    def __init__(self, tokenizer: str, size: int) -> None:
        self._tokenizer, self._size = _load_tokenizer(tokenizer), size
        special = self.count("", "")
        self._room = size - special
        if self._room < 2:
            raise UsageError(
                f"--max-tokens is {size}, but must be at least {special + 2}: "
                f"{tokenizer} adds {special} special tokens to a pair"
            )

    def count(self, source: str, target: str) -> int:
        return len(self._tokenizer.encode(source, target))

    def fit(
        self, sides: tuple[Scanned, Scanned], ranked: Sequence[Choice], k: int | None
    ) -> tuple[Choice, Choice]:
        """Of each side's ranking, the sentences that fit. Their order is that of the ranking."""
        texts = [side.texts().to_pylist() for side in sides]
        kept: list[list[list[int]]] = [[], []]
        for pair in range(len(ranked[0].bounds) - 1):
            queues = [
                _Queue(self._tokenizer, own, each.sentences[each.bounds[pair] : each.bounds[pair + 1]], k)
                for own, each in zip(texts, ranked, strict=True)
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


@functools.lru_cache(maxsize=4)
def _load_tokenizer(name: str) -> Any:
    require("tokens", "tokenizers", "huggingface_hub", "transformers")
    try:
        tokenizer = _from_file(name) or _converted(name)
    except Exception as error:  # `tokenizers` raises plain exceptions.
        cause = str(error).partition("\n")[0]
        raise OptPrepError(f"--tokenizer {name} is not a model name or folder that loads: {cause}") from None
    # Some files ask for both, which would hide the true length.
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return tokenizer


def _from_file(name: str) -> Any:
    """The model's `tokenizer.json`, if it has one. Reading it takes neither transformers nor torch."""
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


def _converted(name: str) -> Any:
    """Older models have only a vocabulary, from which transformers builds the tokenizer."""
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(name)
    if len(tokenizer) <= len(tokenizer.all_special_ids):
        raise ValueError("it has no vocabulary")
    return tokenizer.backend_tokenizer
