"""Shortens an overlong pair: the longer side loses its lowest-scored sentences first."""

from dataclasses import replace
from typing import Any

from opt_prep.training.data.pairs import Pair, SelectedSentences


def fit_pair(pair: Pair, tokenizer: Any, max_length: int) -> Pair:
    """The pair with as much of its best text as fits in `max_length` tokens.

    The worst sentence kept may be cut short, so no room is wasted. When scores fall with
    position, as under `--selector lead`, this is ordinary longest-first truncation.
    """
    budget = max_length - tokenizer.num_special_tokens_to_add(pair=True)
    source, target = (_RankedSentences(document, tokenizer, budget) for document in pair)
    source_room, target_room = share_budget(source.length, target.length, budget)
    return source.fitted(source_room), target.fitted(target_room)


def share_budget(source_length: int, target_length: int, budget: int) -> tuple[int, int]:
    """The lengths left after taking tokens from the longer side until both fit."""
    source = min(source_length, max(budget // 2, budget - target_length))
    return source, min(target_length, budget - source)


class _RankedSentences:
    """The best sentences of a document and where each of their tokens ends."""

    def __init__(self, document: SelectedSentences, tokenizer: Any, budget: int) -> None:
        self._document = document
        self._positions = _candidates(document, budget)
        # With the space that joins them, since it changes the tokens of byte-level vocabularies.
        first = min(self._positions, default=0)
        self._sentences = [" " * (p != first) + document.sentences[p] for p in self._positions]
        self._token_ends = _token_ends(self._sentences, tokenizer)
        self.length = sum(map(len, self._token_ends))

    def fitted(self, room: int) -> SelectedSentences:
        kept = {}
        for position, sentence, ends in zip(self._positions, self._sentences, self._token_ends, strict=True):
            if room <= 0:
                break
            kept[position] = sentence if len(ends) <= room else sentence[: ends[room - 1]]
            room -= len(ends)
        sentences = [kept[position].strip() for position in sorted(kept)]
        return replace(self._document.only(kept), sentences=sentences)


def _candidates(document: SelectedSentences, budget: int) -> list[int]:
    """The best positions, up to `budget` words. A word is a token or more, so no others fit."""
    positions = []
    for position in document.best_first():
        if budget <= 0:
            break
        positions.append(position)
        budget -= len(document.sentences[position].split())
    return positions


def _token_ends(sentences: list[str], tokenizer: Any) -> list[list[int]]:
    if not sentences:
        return []
    offsets = tokenizer.is_fast
    encoded = tokenizer(sentences, add_special_tokens=False, return_offsets_mapping=offsets, verbose=False)
    if offsets:
        return [[end for _, end in spans] for spans in encoded["offset_mapping"]]
    # Tokenizers written in Python give no offsets: take the tokens to be equally long.
    return [
        [len(sentence) * (n + 1) // len(ids) for n in range(len(ids))]
        for sentence, ids in zip(sentences, encoded["input_ids"], strict=True)
    ]
