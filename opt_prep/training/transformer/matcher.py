"""Any sequence-pair classifier of transformers as a matcher."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from transformers import AutoModelForSequenceClassification

from opt_prep.core.errors import UsageError
from opt_prep.training.data.labels import Classes
from opt_prep.training.data.pairs import Pair
from opt_prep.training.matcher import Batch, Example, Matcher
from opt_prep.training.pretrained import load_config, load_model, load_tokenizer, token_limit
from opt_prep.training.train_options import DEFAULT_SEGMENT_LENGTH, TrainOptions
from opt_prep.training.transformer.fitting import fit_pair
from opt_prep.training.transformer.xlnet import SegmentedXLNet

LONGEST_DEFAULT_LENGTH = 4096


class TransformerMatcher(Matcher):
    """The tokenizer's `model_max_length` is the length that pairs are fitted to."""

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
        sources, targets = ([" ".join(pair[side].sentences) for pair in pairs] for side in (0, 1))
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
        inputs = [{k: v.tolist() for k, v in e.items()} for e in examples]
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


def _ask_for_token_types(tokenizer: Any, config: Any) -> None:
    """They tell the model which side a token is on, but many tokenizers leave them out by default.

    The choice is saved with the tokenizer, so a run that was trained without them is loaded without them.
    """
    highest = max(tokenizer("a", "b", return_token_type_ids=True)["token_type_ids"], default=0)
    # These two only compare the types of tokens, and have no table of them.
    known = config.model_type in ("xlnet", "funnel") or highest < (getattr(config, "type_vocab_size", 0) or 0)
    if highest and known and "token_type_ids" not in tokenizer.model_input_names:
        tokenizer.model_input_names = [*tokenizer.model_input_names, "token_type_ids"]
        tokenizer.init_kwargs["model_input_names"] = tokenizer.model_input_names


def _load_classifier(name: str | Path, config: Any) -> Any:
    is_xlnet = config.model_type == "xlnet"
    return load_model(SegmentedXLNet if is_xlnet else AutoModelForSequenceClassification, name, config)


def _max_length(options: TrainOptions, model: Any, tokenizer: Any) -> int:
    limit = token_limit(model)
    if options.max_length is None:
        return min(limit or tokenizer.model_max_length, LONGEST_DEFAULT_LENGTH)
    shortest = tokenizer.num_special_tokens_to_add(pair=True) + 2
    if options.max_length < shortest:
        raise UsageError(f"--max-length must be at least {shortest} for {options.model}")
    if limit is not None and options.max_length > limit:
        raise UsageError(
            f"--max-length {options.max_length} is more than the {limit} tokens that {options.model} can read"
        )
    return options.max_length
