"""What the trainer and `predict` need from every architecture."""

import functools
import itertools
import logging
import re
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, Self

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray
from scipy import optimize, special
from transformers import AutoConfig, AutoTokenizer
from transformers.utils import logging as transformers_logging

from opt_prep.base.arrays import Floats, Ints
from opt_prep.base.errors import InputError
from opt_prep.base.schema import PAIR_SCORES, SIDES
from opt_prep.review.metrics import precision_at_k, recall_at_k, reciprocal_rank
from opt_prep.training.data import Classes, Pair, Split

# What a command does before it imports torch.


# One encoded pair: flat arrays by name.
Example = dict[str, NDArray[Any]]
Batch = dict[str, torch.Tensor]


class Matcher(ABC):
    """A model together with the way it reads pairs."""

    model: torch.nn.Module

    @abstractmethod
    def shorten(self, pair: Pair) -> Pair:
        """The part of the pair that the model has room for."""

    @abstractmethod
    def encode(self, pairs: Sequence[Pair]) -> list[Example]:
        """Turn shortened pairs into numbers. Each example depends on its own pair alone."""

    @abstractmethod
    def encoding_key(self) -> object:
        """A JSON value that is equal for two matchers only if `encode` is."""

    @abstractmethod
    def pad(self, examples: Sequence[Example]) -> Batch:
        """The model's inputs, as long as the batch's longest example."""

    @abstractmethod
    def save(self, folder: Path) -> None:
        """Write all that is needed to load the matcher again."""

    def fit_own_scores(self, examples: Iterable[Example]) -> None:  # noqa: B027
        """Look at the training pairs, without their labels."""

    def own_scores(self, examples: Iterable[Example]) -> Floats | None:
        """What it knows of each pair before any training, if anything."""
        return None

    def collate(self, examples: Sequence[Example]) -> Batch:
        labels = np.concatenate([example["label"] for example in examples])
        offsets = torch.tensor(np.stack([example["offsets"] for example in examples]))
        inputs = [{k: v for k, v in example.items() if k not in ("label", "offsets")} for example in examples]
        return {"labels": torch.tensor(labels, dtype=torch.long), "offsets": offsets, **self.pad(inputs)}

    def silence(self, class_count: int) -> None:
        """Make every logit 0, so that the model adds nothing to the baseline's."""
        layers = [each for each in self.model.modules() if getattr(each, "out_features", None) == class_count]
        for values in layers[-1].parameters():
            torch.nn.init.zeros_(values)

    def outputs(self, examples: Sequence[Example], batch_size: int, **flags: bool) -> Iterator[Batch]:
        """The model's outputs for each example, in evaluation mode, on the CPU."""
        self.model.eval()
        device = next(self.model.parameters()).device
        for start in range(0, len(examples), batch_size):
            batch = self.pad(examples[start : start + batch_size])
            with torch.no_grad():
                result = self.model(**{k: v.to(device) for k, v in batch.items()}, **flags)
            tensors = {k: v.float().cpu() for k, v in result.items() if torch.is_tensor(v)}
            for row in range(len(tensors["logits"])):
                yield {name: values[row] for name, values in tensors.items()}


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


# Models and tokenizers from the hub or a folder, with failures in plain words.

log = logging.getLogger(__name__)

_HUB_NAME = re.compile(r"\w[\w.-]*(/[\w.-]+)?")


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
    random = [*report["missing_keys"], *(entry[0] for entry in report["mismatched_keys"])]
    if lacking := sorted(key for key in random if key.startswith(body) and "pooler" not in key):
        log.warning(
            "%s lacks %d weight(s), such as %s; they start at random.", name, len(lacking), lacking[0]
        )
    # By default weights are saved under the names they were published with, such as BERT's
    # `LayerNorm.gamma`. The trainer skips those when it resumes or restores the best epoch.
    model.save_pretrained = functools.partial(model.save_pretrained, save_original_format=False)
    return model


def token_limit(model: Any) -> int | None:
    """The longest sequence that the model can read, if it has a limit."""
    positions = getattr(model.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return None
    embeddings = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding_position = getattr(embeddings, "padding_idx", None)
    if padding_position is not None:  # RoBERTa and Longformer start counting after it
        positions -= padding_position + 1
    return int(positions)


@contextmanager
def _loading(name: str | Path) -> Iterator[None]:
    """Hides reports on weights: a new classification layer is expected, not a warning."""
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


# How well a hierarchical model's sentence scores find the labelled sentences.

MODEL_RANKINGS = ("attention", "cosine")
METRICS: dict[str, Callable[[list[int], list[int]], float]] = {
    "mrr": reciprocal_rank,
    **{f"recall_at_{k}": partial(recall_at_k, k=k) for k in (1, 5, 10)},
    **{f"precision_at_{k}": partial(precision_at_k, k=k) for k in (1, 5, 10)},
}


def sentence_metrics(
    matcher: Matcher, split: Split, batch_size: int
) -> dict[str, dict[str, dict[str, float]]]:
    """By ranking and side: each metric's mean over the `pairs` that have labelled sentences on that side."""
    measured = defaultdict(list)
    labelled = (matcher.shorten(pair) for pair in split.pairs() if any(side.gold for side in pair))
    while pairs := list(itertools.islice(labelled, batch_size)):
        outputs = matcher.outputs(matcher.encode(pairs), batch_size, score_sentences=True)
        for pair, output in zip(pairs, outputs, strict=True):
            for name, side, ranking, gold in _rankings(pair, output):
                measured[name, side].append([metric(ranking, gold) for metric in METRICS.values()])
    results: dict[str, dict[str, dict[str, float]]] = {}
    for (name, side), rows in measured.items():
        means = dict(zip(METRICS, map(fmean, zip(*rows, strict=True)), strict=True))
        results.setdefault(name, {})[side] = {**means, "pairs": len(rows)}
    return results


def _rankings(pair: Pair, output: Batch) -> Iterator[tuple[str, str, list[int], list[int]]]:
    for side, document in zip(SIDES, pair, strict=True):
        if document.gold:
            scores = {
                name: output[f"{side}_{name}"][: len(document.indices)].tolist() for name in MODEL_RANKINGS
            }
            for name, values in {**scores, "selector": document.scores}.items():
                positions = replace(document, scores=values).best_first()
                yield name, side, [document.indices[position] for position in positions], document.gold


# A logistic regression on the scores that selection gives: what a matcher starts from, and has to beat.


@dataclass(frozen=True)
class Baseline:
    """`weights` has a column a class. Its rows are for the `columns`, any `own` scores, and the constant.

    `own` has a row for each pair, with the scores that a matcher gives it before any training.
    """

    columns: list[str]
    weights: list[list[float]]

    @classmethod
    def fit(cls, train: Split, classes: Classes, stored: Sequence[str], own: Floats | None = None) -> Self:
        """On standardised scores, with a penalty of half the squared weights."""
        columns = [name for name in PAIR_SCORES if name in stored]
        values = _values(_table_of(train, columns), columns, own)
        means, spreads = np.append(values.mean(0)[:-1], 0), np.append(values.std(0)[:-1] + 1e-6, 1)
        values, truth = (values - means) / spreads, class_numbers(train, classes)

        def loss(flat: Floats) -> tuple[float, Floats]:
            slopes = flat * (np.arange(len(flat)) < len(flat) - len(classes))
            logs = special.log_softmax(values @ flat.reshape(-1, len(classes)), axis=1)
            errors = np.exp(logs) - (truth[:, None] == np.arange(len(classes)))
            return slopes @ slopes / 2 - logs[np.arange(len(truth)), truth].sum(), (
                values.T @ errors
            ).ravel() + slopes

        found = optimize.minimize(loss, np.zeros(len(means) * len(classes)), jac=True, method="L-BFGS-B")
        weights = found.x.reshape(-1, len(classes)) / spreads[:, None]
        weights[-1] -= means @ weights
        return cls(columns, weights.round(6).tolist())

    def logits(self, rows: pa.RecordBatch | pa.Table, own: Floats | None = None) -> Floats:
        return _values(rows, self.columns, own) @ np.array(self.weights)

    def logits_of(self, split: Split, own: Floats | None = None) -> Floats:
        return self.logits(_table_of(split, self.columns), own)


def class_numbers(split: Split, classes: Classes) -> Ints:
    return np.array([classes.numbers[label] for label in split.values("label")], np.int64)


def scores_of(logits: Floats, truth: Ints, classes: Classes) -> dict[str, float]:
    loss = -special.log_softmax(logits, axis=1)[np.arange(len(truth)), truth].mean()
    return classes.score(truth, logits.argmax(axis=1)) | {"loss": float(loss)}


def _table_of(split: Split, columns: Sequence[str]) -> pa.Table:
    return pa.Table.from_batches(split.batches([*columns, "label"]))


def _values(rows: pa.RecordBatch | pa.Table, columns: Sequence[str], own: Floats | None) -> Floats:
    stored = (np.asarray(rows[name], np.float64) for name in columns)
    return np.column_stack([*stored, *(() if own is None else own.T), np.ones(len(rows))])
