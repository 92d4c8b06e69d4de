"""`Matcher`, what the trainer and `predict` need from every architecture, and the loading of its parts.

Models and tokenizers come from the hub or a folder, and a failure is reported in plain words.
"""

import functools
import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging as transformers_logging

from opt_prep.base.arrays import Floats
from opt_prep.base.errors import InputError
from opt_prep.base.schema import SIDES
from opt_prep.review.metrics import precision_at_k, recall_at_k, reciprocal_rank
from opt_prep.training.data import Pair, Split

_log = logging.getLogger(__name__)

# One encoded pair: flat arrays by name.
Example = dict[str, NDArray[Any]]
Batch = dict[str, torch.Tensor]

# The ways in which a hierarchical model scores sentences, and the measures of how well they rank them.
MODEL_RANKINGS = ("attention", "cosine")
_RANKING_METRICS: dict[str, Callable[[list[int], list[int]], float]] = {
    "mrr": reciprocal_rank,
    **{f"recall_at_{k}": partial(recall_at_k, k=k) for k in (1, 5, 10)},
    **{f"precision_at_{k}": partial(precision_at_k, k=k) for k in (1, 5, 10)},
}
_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


class Matcher(ABC):
    """A model together with the way it reads pairs."""

    model: torch.nn.Module

    @abstractmethod
    def shorten(self, pair: Pair) -> Pair:
        """Return the part of the pair that the model has room for."""

    @abstractmethod
    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        """Turn shortened pairs into numbers. Each example depends on its own pair alone."""

    @abstractmethod
    def encoding_key(self) -> object:
        """Return a JSON value that is equal for two matchers only if `encode` is."""

    @abstractmethod
    def pad(self, examples: Sequence[Example]) -> Batch:
        """Return the model's inputs, padded to the longest example."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that is needed to load the matcher again."""

    def fit_extra_scores(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Prepare `extra_scores` by looking at the training pairs, without their labels."""

    def extra_scores(self, examples: Iterable[Example]) -> Floats | None:
        """Return a row of scores for each pair that need no training, if this matcher has any."""
        return None

    def collate(self, examples: Sequence[Example]) -> Batch:
        """Make a training batch: the inputs, the labels, and the baseline's logits as `offsets`."""
        labels = np.concatenate([example["label"] for example in examples])
        offsets = torch.tensor(np.stack([example["offsets"] for example in examples]))
        inputs = []
        for example in examples:
            inputs.append(
                {name: array for name, array in example.items() if name not in ("label", "offsets")}
            )
        return {"labels": torch.tensor(labels, dtype=torch.long), "offsets": offsets, **self.pad(inputs)}

    def silence(self, class_count: int) -> None:
        """Make every logit 0, so that the model adds nothing to the baseline's."""
        layers = [
            layer for layer in self.model.modules() if getattr(layer, "out_features", None) == class_count
        ]
        for parameter in layers[-1].parameters():
            torch.nn.init.zeros_(parameter)

    def outputs(self, examples: Sequence[Example], batch_size: int, **flags: bool) -> Iterator[Batch]:
        """Yield the model's outputs for each example, in evaluation mode, on the CPU."""
        self.model.eval()
        device = next(self.model.parameters()).device
        for start in range(0, len(examples), batch_size):
            batch = self.pad(examples[start : start + batch_size])
            with torch.no_grad():
                result = self.model(**{name: value.to(device) for name, value in batch.items()}, **flags)
            tensors = {name: value.float().cpu() for name, value in result.items() if torch.is_tensor(value)}
            for row in range(len(tensors["logits"])):
                yield {name: values[row] for name, values in tensors.items()}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def load_config(name: str | Path, **overrides: Any) -> Any:
    with _loading(name):
        return AutoConfig.from_pretrained(name, trust_remote_code=False, **overrides)


def load_tokenizer(name: str | Path) -> Any:
    with _loading(name):
        # A document that contains "[SEP]" or "</s>" must not be read as two.
        tokenizer = AutoTokenizer.from_pretrained(name, split_special_tokens=True, trust_remote_code=False)
        # Without its files, transformers builds a tokenizer that knows no word.
        if len(tokenizer) <= len(tokenizer.all_special_tokens):
            raise ValueError("it has no tokenizer files")
        return tokenizer


def load_model(model_class: Any, name: str | Path, config: Any) -> Any:
    with _loading(name):
        # A classifier with another number of classes gets a new last layer.
        model, report = model_class.from_pretrained(
            name, config=config, dtype=torch.float32, ignore_mismatched_sizes=True, output_loading_info=True
        )
    body = "" if model.base_model is model else f"{model.base_model_prefix}."
    not_loaded = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    lacking = sorted(key for key in not_loaded if key.startswith(body) and "pooler" not in key)
    if lacking:
        _log.warning(
            "%s lacks %d weight(s), such as %s; they start at random.", name, len(lacking), lacking[0]
        )
    # By default weights are saved under the names they were published with, such as BERT's
    # `LayerNorm.gamma`. The trainer skips those when it resumes or restores the best epoch.
    model.save_pretrained = functools.partial(model.save_pretrained, save_original_format=False)
    return model


def token_limit(model: Any) -> int | None:
    """Return the length of the longest sequence that the model can read, if it has a limit."""
    positions = getattr(model.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_position = getattr(embeddings, "padding_idx", None)
    if padding_position is not None:  # RoBERTa and Longformer start counting after it
        positions -= padding_position + 1
    return int(positions)


def sentence_metrics(
    matcher: Matcher, split: Split, batch_size: int
) -> dict[str, dict[str, dict[str, float]]]:
    """Measure how well a hierarchical model's sentence scores find the labelled sentences.

    The result is keyed by ranking, side and metric. Each value is a mean over the pairs that have labelled
    sentences on that side, and "pairs" is their number.
    """
    measurements = defaultdict(list)
    labelled = (matcher.shorten(pair) for pair in split.pairs() if any(side.gold for side in pair))
    while True:
        pairs = list(itertools.islice(labelled, batch_size))
        if not pairs:
            break
        outputs = matcher.outputs(matcher.encode(pairs), batch_size, score_sentences=True)
        for pair, output in zip(pairs, outputs, strict=True):
            for ranking_name, side, ranking, gold in _rankings(pair, output):
                values = {name: metric(ranking, gold) for name, metric in _RANKING_METRICS.items()}
                measurements[ranking_name, side].append(values)

    results: dict[str, dict[str, dict[str, float]]] = {}
    for (ranking_name, side), rows in measurements.items():
        means = {name: fmean(row[name] for row in rows) for name in _RANKING_METRICS}
        results.setdefault(ranking_name, {})[side] = {**means, "pairs": len(rows)}
    return results


def _rankings(pair: Pair, output: Batch) -> Iterator[tuple[str, str, list[int], list[int]]]:
    """Yield the name of each ranking, its side, its sentences from the best down, and the labelled ones."""
    for side, document in zip(SIDES, pair, strict=True):
        if document.gold:
            scores = {
                name: output[f"{side}_{name}"][: len(document.indices)].tolist() for name in MODEL_RANKINGS
            }
            for name, values in {**scores, "selector": document.scores}.items():
                positions = replace(document, scores=values).best_first()
                yield name, side, [document.indices[position] for position in positions], document.gold


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    """Turn any failure into an `InputError`, and hide reports on weights: a new last layer is expected."""
    verbosity = transformers_logging.get_verbosity()
    transformers_logging.set_verbosity_error()
    try:
        yield
    except Exception as error:  # the hub, safetensors and tokenizers share no narrower base
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        if not Path(name).is_dir() and not _HUB_NAME.fullmatch(str(name)):
            cause = "there is no such folder"
        raise InputError(
            f"cannot load the model {str(name)!r}: {cause.rstrip('.')}. A model is a name on the "
            "Hugging Face hub, or a folder with config.json, weights and a tokenizer"
        ) from error
    finally:
        transformers_logging.set_verbosity(verbosity)
