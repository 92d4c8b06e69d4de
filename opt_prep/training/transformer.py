"""Any sequence-pair classifier of transformers as a matcher.

An overlong pair is shortened to fit: the longer side loses its lowest-scored sentences first.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification, XLNetForSequenceClassification
from transformers.modeling_outputs import SequenceClassifierOutput

from opt_prep.base.errors import UsageError
from opt_prep.training.data import Classes, Pair, SelectedSentences
from opt_prep.training.matcher import (
    Batch,
    Example,
    Matcher,
    load_config,
    load_model,
    load_tokenizer,
    token_limit,
)
from opt_prep.training.options import DEFAULT_SEGMENT_LENGTH, TrainOptions

# Without `--max-length`, no pair has more tokens than this, whatever the model could read.
_LONGEST_DEFAULT_LENGTH = 4096


class TransformerMatcher(Matcher):
    """A classifier and its tokenizer, whose `model_max_length` is the length that pairs are fitted to."""

    def __init__(self, model: Any, tokenizer: Any) -> None:
        self.model: Any = model
        self.tokenizer = tokenizer

    @classmethod
    def create(cls, options: TrainOptions, classes: Classes) -> Self:
        name = str(options.model)
        config = load_config(name)
        config.id2label = {number: str(label) for label, number in classes.numbers.items()}
        config.label2id = {label: number for number, label in config.id2label.items()}
        config.problem_type = "single_label_classification"
        if config.model_type == "xlnet":
            config.mem_len = options.segment_length or DEFAULT_SEGMENT_LENGTH
            config.reuse_len = None
        elif options.segment_length:
            raise UsageError(f"--segment-length needs an XLNet model; {name} is not one")
        tokenizer = load_tokenizer(name)
        if tokenizer.pad_token is None:  # decoders such as GPT-2 have none
            tokenizer.pad_token = tokenizer.eos_token
        if getattr(config, "pad_token_id", None) is None:
            config.pad_token_id = tokenizer.pad_token_id
        _ask_for_token_types(tokenizer, config)
        model = _load_classifier(name, config)
        tokenizer.model_max_length = _max_length(options, model, tokenizer)
        return cls(model, tokenizer)

    @classmethod
    def load(cls, folder: Path) -> Self:
        return cls(_load_classifier(folder, load_config(folder)), load_tokenizer(folder))

    def shorten(self, pair: Pair) -> Pair:
        return fit_pair(pair, self.tokenizer, self.tokenizer.model_max_length)

    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        sources = [" ".join(source.sentences) for source, _ in pairs]
        targets = [" ".join(target.sentences) for _, target in pairs]
        # Joining sentences can shift a count by a token or two, hence the truncation.
        encoded = self.tokenizer(sources, targets, truncation=True, return_attention_mask=False)
        return [
            {name: np.array(rows[number], dtype=np.int32) for name, rows in encoded.items()}
            for number in range(len(pairs))
        ]

    def encoding_key(self) -> object:
        return [
            self.tokenizer.name_or_path,
            self.tokenizer.model_max_length,
            self.tokenizer.model_input_names,
        ]

    def pad(self, examples: Sequence[Example]) -> Batch:
        inputs = [{name: array.tolist() for name, array in example.items()} for example in examples]
        padded = self.tokenizer.pad(
            inputs,
            padding_side="right" if isinstance(self.model, SegmentedXLNet) else None,
            return_attention_mask=True,
        )
        batch = {name: torch.tensor(rows, dtype=torch.long) for name, rows in padded.items()}
        if self.model.config.model_type == "longformer":
            batch["global_attention_mask"] = torch.zeros_like(batch["input_ids"])
            batch["global_attention_mask"][:, 0] = 1
        return batch

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)
        if isinstance(self.model, SegmentedXLNet):  # name a class that other tools know
            self.model.config.architectures = ["XLNetForSequenceClassification"]
            self.model.config.save_pretrained(folder)


class SegmentedXLNet(XLNetForSequenceClassification):
    """XLNet that reads a long input segment by segment, with Transformer-XL's memory.

    It has XLNet's own weights. `config.mem_len` is the length of a segment and of the memory. Inputs are
    padded on the right. XLNet cannot mask its memory, and this way only a sequence's last segment holds
    padding, which no later segment reads.
    """

    def forward(  # type: ignore[override]
        self,
        input_ids: torch.Tensor,
        attention_mask: torch.Tensor,
        token_type_ids: torch.Tensor | None = None,
    ) -> SequenceClassifierOutput:
        size = self.config.mem_len or input_ids.shape[1]
        last_tokens = attention_mask.sum(dim=1) - 1
        rows = torch.arange(len(input_ids), device=input_ids.device)
        memory = None
        finished_rows = []
        summaries = []
        for start in range(0, int(last_tokens.max()) + 1, size):
            segment = (rows, slice(start, start + size))
            ends_here = last_tokens[rows] < start + size
            # The memory carries no gradient, so only a last segment needs its graph.
            with torch.set_grad_enabled(torch.is_grad_enabled() and bool(ends_here.any())):
                output = self.transformer(
                    input_ids[segment],
                    attention_mask=attention_mask[segment],
                    token_type_ids=None if token_type_ids is None else token_type_ids[segment],
                    mems=memory,
                    use_mems=True,
                )
            finished = rows[ends_here]
            finished_rows.append(finished)
            summaries.append(output.last_hidden_state[ends_here, last_tokens[finished] - start])
            rows = rows[~ends_here]
            memory = [layer[:, ~ends_here] for layer in output.mems]
        summary = torch.cat(summaries)[torch.cat(finished_rows).argsort()]
        logits = self.logits_proj(self.sequence_summary(summary[:, None]))
        return SequenceClassifierOutput(logits=logits)


def fit_pair(pair: Pair, tokenizer: Any, max_length: int) -> Pair:
    """Return the pair with as much of its best text as fits in `max_length` tokens.

    The worst sentence kept may be cut short, so no room is wasted. When scores fall with
    position, as under `--selector lead`, this is ordinary longest-first truncation.
    """
    budget = max_length - tokenizer.num_special_tokens_to_add(pair=True)
    source = _RankedSentences(pair[0], tokenizer, budget)
    target = _RankedSentences(pair[1], tokenizer, budget)
    source_room, target_room = share_budget(source.length, target.length, budget)
    return source.fitted(source_room), target.fitted(target_room)


def share_budget(source_length: int, target_length: int, budget: int) -> tuple[int, int]:
    """Return the lengths that are left after taking tokens from the longer side until both fit."""
    source = min(source_length, max(budget // 2, budget - target_length))
    return source, min(target_length, budget - source)


class _RankedSentences:
    """The best sentences of a document and where each of their tokens ends."""

    def __init__(self, document: SelectedSentences, tokenizer: Any, budget: int) -> None:
        self._document = document
        self._positions = _candidates(document, budget)
        # With the space that joins them, since it changes the tokens of byte-level vocabularies.
        first = min(self._positions, default=0)
        self._sentences = []
        for position in self._positions:
            space = "" if position == first else " "
            self._sentences.append(space + document.sentences[position])
        self._token_ends = _token_ends(self._sentences, tokenizer)
        self.length = sum(map(len, self._token_ends))

    def fitted(self, room: int) -> SelectedSentences:
        """Return the document with its best `room` tokens."""
        kept = {}
        for position, sentence, ends in zip(self._positions, self._sentences, self._token_ends, strict=True):
            if room <= 0:
                break
            kept[position] = sentence if len(ends) <= room else sentence[: ends[room - 1]]
            room -= len(ends)
        sentences = [kept[position].strip() for position in sorted(kept)]
        return replace(self._document.only(kept), sentences=sentences)


def _candidates(document: SelectedSentences, budget: int) -> list[int]:
    """Return the best positions, up to `budget` words. A word is a token or more, so no others fit."""
    positions = []
    for position in document.best_first():
        if budget <= 0:
            break
        positions.append(position)
        budget -= len(document.sentences[position].split())
    return positions


def _token_ends(sentences: list[str], tokenizer: Any) -> list[list[int]]:
    """Return, for each sentence, the character at which each of its tokens ends."""
    if not sentences:
        return []
    has_offsets = tokenizer.is_fast
    encoded = tokenizer(
        sentences, add_special_tokens=False, return_offsets_mapping=has_offsets, verbose=False
    )
    if has_offsets:
        return [[end for _, end in spans] for spans in encoded["offset_mapping"]]
    # Tokenizers written in Python give no offsets: take the tokens to be equally long.
    return [
        [len(sentence) * (number + 1) // len(ids) for number in range(len(ids))]
        for sentence, ids in zip(sentences, encoded["input_ids"], strict=True)
    ]


def _ask_for_token_types(tokenizer: Any, config: Any) -> None:
    """Have the tokenizer say which side a token is on. Many leave these token types out by default.

    The choice is saved with the tokenizer, so a run that was trained without them is loaded without them.
    """
    highest = max(tokenizer("a", "b", return_token_type_ids=True)["token_type_ids"], default=0)
    # These two only compare the types of tokens, and have no table of them.
    model_knows_them = config.model_type in ("xlnet", "funnel") or highest < (
        getattr(config, "type_vocab_size", 0) or 0
    )
    if highest and model_knows_them and "token_type_ids" not in tokenizer.model_input_names:
        tokenizer.model_input_names = [*tokenizer.model_input_names, "token_type_ids"]
        tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names


def _load_classifier(name: str | Path, config: Any) -> Any:
    is_xlnet = config.model_type == "xlnet"
    return load_model(SegmentedXLNet if is_xlnet else AutoModelForSequenceClassification, name, config)


def _max_length(options: TrainOptions, model: Any, tokenizer: Any) -> int:
    limit = token_limit(model)
    if options.max_length is None:
        return min(limit or tokenizer.model_max_length, _LONGEST_DEFAULT_LENGTH)
    shortest = tokenizer.num_special_tokens_to_add(pair=True) + 2
    if options.max_length < shortest:
        raise UsageError(f"--max-length must be at least {shortest} for {options.model}")
    if limit is not None and options.max_length > limit:
        raise UsageError(
            f"--max-length {options.max_length} is more than the {limit} tokens that {options.model} can read"
        )
    return options.max_length
